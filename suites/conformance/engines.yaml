# yaml-language-server: $schema=../../schemas/suite.schema.json
# ONNX's own node tests on every engine. Write them first: python models/export_conformance.py
# benchmarks/conformance.py makes the table in docs/reference/conformance.md from it. For one engine:
# parity-run suites/conformance/engines.yaml --engine tract-wasm --no-diagnose
name: onnx-engines
models:
  - path: ../../models/downloads/conformance/*/model.onnx
    golden: "{dir}/test_data_set_0"
    checks: [golden]
    tolerance: {rel: 1e-3, abs: 1e-7}         # ONNX's own default
    timeout: 60
    engines:
      ort: {}
      tract: {}
      tract-native:
        use: command
        command: [../../drivers/rust/dist/native/parity-run-tract]
        made_by: drivers/rust/build.sh native
      tract-wasm:
        use: command
        command: [../../drivers/rust/dist/wasm/parity-run-tract.wasm]
        made_by: drivers/rust/build.sh wasm
      tract-wasm-simd:
        use: command
        command: [../../drivers/rust/dist/wasm-simd/parity-run-tract.wasm]
        made_by: drivers/rust/build.sh wasm-simd
      tract-arm:
        use: command
        command: [qemu-aarch64, -cpu, cortex-a76, ../../drivers/rust/dist/aarch64/parity-run-tract]
        made_by: apt-get install qemu-user gcc-aarch64-linux-gnu && drivers/rust/build.sh aarch64
      web-wasm: {use: ort-web}
      web-gpu: {use: ort-web, backend: webgpu}
      openvino: {precision: f32}
