# yaml-language-server: $schema=../schemas/suite.schema.json
# The same models on each build that can ship.
# See docs/guides/test-a-rust-build.md and docs/guides/test-in-a-browser.md for what each needs.
name: targets
defaults:
  timeout: 300
  engines:
    tract-native:
      use: command
      command: [../drivers/rust/dist/native/parity-run-tract]
      made_by: drivers/rust/build.sh native
      prepare: [pin]
    tract-wasm:
      use: command
      command: [../drivers/rust/dist/wasm/parity-run-tract.wasm]
      made_by: drivers/rust/build.sh wasm
      prepare: [pin]
    tract-wasm-simd:
      use: command
      command: [../drivers/rust/dist/wasm-simd/parity-run-tract.wasm]
      made_by: drivers/rust/build.sh wasm-simd
      prepare: [pin]
    tract-arm:
      use: command
      command: [qemu-aarch64, -cpu, cortex-a76, ../drivers/rust/dist/aarch64/parity-run-tract]
      made_by: apt-get install qemu-user gcc-aarch64-linux-gnu && drivers/rust/build.sh aarch64
      prepare: [pin]
    web-wasm: {use: ort-web}
    # With the default layout, NHWC, some convolutions are wrong: see docs/guides/test-in-a-browser.md.
    web-gpu: {use: ort-web, backend: webgpu, layout: NCHW}
    openvino: {precision: f32}                # its own choice, bf16 on many processors, misses the tolerance
models:
  - name: silero_vad
    path: ../models/downloads/silero_vad.onnx
    source:
      wheel: silero-vad==6.3
      file: silero_vad/data/silero_vad.onnx
      sha256: f6f4407b41e05e277e7f5cfd9b9ae957b1dfe763c6076a934734c0b448e09b31
    tags: [audio]
    inputs:
      input: {shape: [1, 576], sine: {hz: 220, rate: 16000, amplitude: 0.2}}
      state: {shape: [2, 1, 128], fill: 0}
      sr: {fill: 16000}
    steps: 10
    carry: {stateN: state}

  - name: powerset
    path: ../models/downloads/powerset.onnx
    source:
      hf: onnx-community/pyannote-segmentation-3.0
      file: onnx/model.onnx
      revision: 733a93b6473d019a773298e08cefa686894b1854
      sha256: 057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25
    tags: [audio]
    inputs:
      input_values: {shape: [1, 1, 16000]}
    engines:
      tract-native: &prepared {prepare: [pin, drop_shape_hints, fold]}
      tract-wasm: *prepared
      tract-wasm-simd: *prepared
      tract-arm: *prepared
      openvino: *prepared

  # The batch is fixed, since probes of larger ones take minutes under emulation.
  - {path: ../models/stand_ins/resnet34_stand_in.onnx, tags: [audio, stand-in], dims: {B: 1, T: 200}}
  - {path: ../models/stand_ins/campplus_stand_in.onnx, tags: [audio, stand-in], dims: {B: 1, T: 200}}
  - path: ../models/stand_ins/ecapa_stand_in.onnx
    tags: [audio, stand-in]
    dims: {B: 1, T: 200}
    engines:
      web-gpu:
        expect: {when: {version: "1.31"}, mismatch: true, reason: on SwiftShader it is far off for inputs as large as 100}
  - {path: ../models/stand_ins/streaming_stand_in.onnx, tags: [audio, stand-in], dims: {T: 200}}
  - {path: ../models/stand_ins/unet_detector_stand_in.onnx, tags: [ocr, stand-in], dims: {B: 1, H: 64, W: 64}}
  - {path: ../models/stand_ins/crnn_stand_in.onnx, tags: [ocr, stand-in], dims: {W: 100}}
