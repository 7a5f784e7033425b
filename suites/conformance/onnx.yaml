# yaml-language-server: $schema=../../schemas/suite.schema.json
# ONNX's own node tests on tract. Write them first: python models/export_conformance.py
# Then: parity-run suites/conformance/onnx.yaml --engine tract --no-diagnose
# Many fail, since tract does not cover all of ONNX: see docs/reference/conformance.md.
name: onnx
models:
  - path: ../../models/downloads/conformance/*/model.onnx
    golden: "{dir}/test_data_set_0"
    checks: [golden]
    tolerance: {rel: 1e-3, abs: 1e-7}         # ONNX's own default
    timeout: 20
