# yaml-language-server: $schema=../schemas/suite.schema.json
# The eight real models of the benchmark.
models:
  - path: ../models/downloads/silero_vad.onnx
    source:
      wheel: silero-vad==6.3
      file: silero_vad/data/silero_vad.onnx
      sha256: f6f4407b41e05e277e7f5cfd9b9ae957b1dfe763c6076a934734c0b448e09b31
    inputs: &silero {input: {shape: [1, 576]}, state: {shape: [2, 1, 128], fill: 0}, sr: {fill: 16000}}
    engines: &pinned {tract: {prepare: [pin]}}
  - path: ../models/downloads/silero_vad_16k_op15.onnx
    source:
      wheel: silero-vad==6.3
      file: silero_vad/data/silero_vad_16k_op15.onnx
      sha256: 59892301a48e373121ff29ef512598b4e5ff7ebba1a461e05d490fb3c21b354b
    inputs: *silero
    engines: &bare {tract: {prepare: [pin, drop_shape_hints]}}
  - path: ../models/downloads/silero_vad_16k_sequence.onnx
    source:
      wheel: silero-vad==6.3
      file: silero_vad/data/silero_vad_16k_sequence.onnx
      sha256: b8918bcf4e9e13870dd43a6eda22ab4faaa0afcb22b9c7cd6bc85900d30cffca
    inputs: {input: {shape: [16, 576]}}
    engines: *bare
  - path: ../models/downloads/PP-OCRv6_det_small.onnx
    source:
      wheel: rapidocr==3.10.0
      file: rapidocr/models/PP-OCRv6_det_small.onnx
      sha256: 090f04abcd9d9a7498bc4ebf677e4cb9bdce1fe4197ddb7e529f1ef44e1ff94f
    inputs: [{shape: [1, 3, 320, 320]}]
    engines: *bare
  - path: ../models/downloads/PP-OCRv6_rec_small.onnx
    source:
      wheel: rapidocr==3.10.0
      file: rapidocr/models/PP-OCRv6_rec_small.onnx
      sha256: 6f327246b50388f3c176ae304bd95767ea6dc0c9ae92153ef8cbe210b3c14884
    inputs: [{shape: [1, 3, 48, 320]}]
    engines: *bare
  - path: ../models/downloads/ocr_classifier.onnx
    source:
      wheel: rapidocr==3.10.0
      file: rapidocr/models/ch_ppocr_mobile_v2.0_cls_mobile.onnx
      sha256: e47acedf663230f8863ff1ab0e64dd2d82b838fceb5957146dab185a89d6215c
    inputs: [{shape: [1, 3, 48, 192]}]
    engines: *pinned
  - path: ../models/downloads/magika.onnx
    source:
      wheel: magika==1.0.3
      file: magika/models/standard_v3_3/model.onnx
      sha256: fe2d2eb49c5f88a9e0a6c048e15d6ffdf86235519c2afc535044de433169ec8c
    inputs: {bytes: {integers: [0, 255]}}
    engines: *bare
  - path: ../models/downloads/minilm.onnx
    source:
      hf: Xenova/all-MiniLM-L6-v2
      file: onnx/model.onnx
      revision: 751bff37182d3f1213fa05d7196b954e230abad9
      sha256: 759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e
    dims: {sequence_length: 64}
    inputs: {input_ids: {integers: [1000, 30521]}, attention_mask: {fill: 1}, token_type_ids: {fill: 0}}
