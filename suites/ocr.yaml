# yaml-language-server: $schema=../schemas/suite.schema.json
name: ocr
defaults:
  timeout: 120
models:
  # This entry has not been tried against the real file. It skips when the file cannot be had.
  - name: craft
    path: ../models/downloads/craft_mlt_25k.onnx
    source:
      hf: xberg-io/sceptre-craft_mlt_25k
      file: craft_mlt_25k.onnx
      sha256: 159f5ffecde90d567f54da3e449fb0eba54a1da791c429c3509984dcfd7f684e
      optional: true
    tags: [detector]
    inputs: [{shape: [1, 3, 64, 64]}]         # a square canvas
    engines:
      tract: {prepare: [pin, drop_shape_hints]}

  - name: recogniser                          # your own; skips unless the variable is set
    path: ${OCR_RECOGNISER_ONNX}
    tags: [recogniser]
    inputs: [{shape: [1, 3, 48, 320]}]
    engines:
      tract: {prepare: [pin, drop_shape_hints]}

  # Small models with random weights, which need no network: see models/README.md.
  - path: ../models/stand_ins/unet_detector_stand_in.onnx
    tags: [detector, stand-in]
    dims: {H: 64, W: 64}
    engines:
      tract:
        expect:
          when: {version: "<0.24"}
          load_error: ['Failed analyse for node #\d+ "Concat_\d+"']
          reason: a skip connection fits only at sizes that are multiples of 8, which tract cannot assume
      tract-prepared: {use: tract, prepare: [pin]}

  - path: ../models/stand_ins/crnn_stand_in.onnx
    tags: [recogniser, stand-in]
    dims: {W: [100, 320]}
