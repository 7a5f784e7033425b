# yaml-language-server: $schema=../schemas/suite.schema.json
name: text
defaults:
  timeout: 120
models:
  - name: minilm
    path: ../models/downloads/minilm.onnx
    source:
      hf: Xenova/all-MiniLM-L6-v2
      file: onnx/model.onnx
      revision: 751bff37182d3f1213fa05d7196b954e230abad9
      sha256: 759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e
    tags: [embedding]
    dims: {sequence_length: 64}
    inputs:
      input_ids: {integers: [1000, 30521]}    # the vocabulary without its special and unused tokens
      attention_mask: {fill: 1}
      token_type_ids: {fill: 0}
    engines:
      tract: {}
      tract-int8:                             # the quantised file on tract, against the float one on ORT
        use: tract
        path: ../models/downloads/minilm_int8.onnx
        source:
          hf: Xenova/all-MiniLM-L6-v2
          file: onnx/model_quantized.onnx
          revision: 751bff37182d3f1213fa05d7196b954e230abad9
          sha256: afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1
        tolerance: {cosine: 0.97}
