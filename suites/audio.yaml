# yaml-language-server: $schema=../schemas/suite.schema.json
name: audio
defaults:
  timeout: 120
models:
  - name: silero_vad
    path: ../models/downloads/silero_vad.onnx
    source:
      wheel: silero-vad==6.3
      file: silero_vad/data/silero_vad.onnx
      sha256: f6f4407b41e05e277e7f5cfd9b9ae957b1dfe763c6076a934734c0b448e09b31
    tags: [vad]
    inputs:
      input: {shape: [1, 576], sine: {hz: 220, rate: 16000, amplitude: 0.2}}
      state: {shape: [2, 1, 128], fill: 0}
      sr: {fill: 16000}
    steps: 50                                 # each engine feeds back its own state
    carry: {stateN: state}
    engines:
      tract:
        expect:
          when: {version: "<0.24"}
          load_error: ['Source node without a determined fact']
          reason: the export leaves dimensions of its inputs unnamed
      tract-prepared: {use: tract, prepare: [pin]}

  - name: powerset
    path: ../models/downloads/powerset.onnx
    source:
      hf: onnx-community/pyannote-segmentation-3.0
      file: onnx/model.onnx
      revision: 733a93b6473d019a773298e08cefa686894b1854
      sha256: 057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25
    tags: [segmentation]
    dims: {T: [16000, 160000]}
    inputs:
      input_values: {shape: [1, 1, T]}
    engines:
      tract:
        expect:
          when: {version: "<0.24"}
          load_error: ['Failed analyse for node #\d+ "/sincnet/wav_norm1d/InstanceNormalization"']
          reason: the export leaves the number of channels open, and InstanceNorm needs it to be 1
      tract-prepared: {use: tract, prepare: [pin, drop_shape_hints, fold]}

  # The next three entries have not been tried against the real files. Each skips when its file cannot be had.
  - name: wespeaker_resnet34
    path: ../models/downloads/voxceleb_resnet34.onnx
    source:
      hf: Wespeaker/wespeaker-voxceleb-resnet34
      file: voxceleb_resnet34.onnx
      sha256: 9fea6516d7ad6bf0a76c7689f5a49b65d330fad6dde96c91bb4435ffbfe056a1
      optional: true
    tags: [speaker]
    inputs: [{shape: [1, 200, 80]}]
    engines:
      tract: {prepare: [pin, drop_shape_hints, fold]}

  - name: wespeaker_campplus
    path: ../models/downloads/voxceleb_campplus.onnx
    source:
      hf: Wespeaker/wespeaker-voxceleb-campplus
      file: voxceleb_CAM++.onnx
      sha256: b50810498b5bcf5773d086f6993d344476bd0c88b566a41e8d801aaf8461efad
      optional: true
    tags: [speaker]
    inputs: [{shape: [1, 200, 80]}]
    engines:
      tract: {prepare: [pin, drop_shape_hints, fold]}

  - name: ecapa                               # your own export
    path: ${ECAPA_ONNX:-../models/downloads/ecapa.onnx}
    tags: [speaker]
    inputs: [{shape: [1, 200, 80]}]
    engines:
      tract: {prepare: [pin, drop_shape_hints, fold]}

  # Small models with random weights, which need no network: see models/README.md.
  - path: ../models/stand_ins/resnet34_stand_in.onnx
    tags: [speaker, stand-in]
    dims: {T: 200}

  - path: ../models/stand_ins/campplus_stand_in.onnx
    tags: [speaker, stand-in]
    dims: {T: 200}

  - path: ../models/stand_ins/ecapa_stand_in.onnx
    tags: [speaker, stand-in]
    dims: {T: 200}

  - path: ../models/stand_ins/streaming_stand_in.onnx
    tags: [streaming, stand-in]
    dims: {T: [23, 200]}                      # 23 is not a multiple of the pulse
    engines:
      tract: {}
      tract-pulsed: {use: tract, pulse: {symbol: T, size: 4}}
