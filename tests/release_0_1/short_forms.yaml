# The short ways to write a key in release 0.1.0. Never run.
models:
  - path: short.onnx
    inputs:
      - {normal: [1, 2], dtype: f32}
      - {normal: true}
      - {ramp: [1, 5]}
      - {sine: true}
      - {ramp: true}
    dims: {T: 8, total: step+1}
    seed: 5
    steps: 2
    carry: {present.*: past.*}
    golden: short.npz
    cut: inner
    checks: golden
    tags: one
    skip: true
    tolerance: {abs: 1e-4}
    outputs: {y: {unordered: true}}
    engines:
      tract: {prepare: fold, version: 0.20, stage: optimized, expect: {mismatch: true, when: {os: linux}}}
      ort: {providers: CUDAExecutionProvider}
