# Every key of release 0.1.0. It is read and never run, so the files that it names do not exist.
name: everything
extends: [base.yaml]
defaults:
  seed: [3, 4]
models:
  - name: generators
    path: a.onnx
    source: {hf: org/name, file: onnx/a.onnx, revision: v1, sha256: &sum abababababababababababababababababababababababababababababababab, with: {a.data: *sum}}
    inputs:
      filled: {shape: [1, T], dtype: float16, fill: 2.5}
      listed: {value: [[1, 2], [3, 4]]}
      even: {uniform: [-2, 3]}
      noise: {normal: {mean: 1, std: 2}}
      ids: {integers: [1, 9]}
      tone: {sine: {hz: 220, rate: 8000, amplitude: 0.5}}
      rising: {ramp: {start: 1, stop: 5}}
      stepping: {ramp: {start: 1, step: 2}}
    dims: {T: [8, 16], H: {min: 2, max: 64, samples: 3}}
    tolerance: {abs: 0.5, rel: 0.25, rule: max}
    outputs:
      y: {tolerance: {preset: close}, shape: [1, T], dtype: float32, allow_nan: true, allow_cast: true}
      boxes: {unordered: {axis: 1, with: [scores]}}
      scores: {tolerance: {outliers: 0.125, ulp: 4}}
      logits: {tolerance: {cosine: 0.99, argmax: 0.9, rbo: {min: 0.5, p: 0.8, depth: 5}}}
      "debug*": {ignore: true}
    cut: [inner]
    checks: [status, load, parity, smoke, repeat, facts]
    timeout: 12.5
    tags: [audio, slow]
    skip: not today
  - name: stream
    path: b.onnx
    source: {url: "https://example.org/b.onnx", sha256: *sum}
    samples: clips/*.wav
    inputs:
      audio: {file: "{sample}", cast: true, channel: mean, rate: 16000, window: 512, hop: 256}
      state: {first: {fill: 1}}
    steps: 7
    carry: {state_out: {to: state, once: true}}
    golden: {path: "{dir}/{stem}.npz", allow_missing: true}
  - name: engines
    path: c.onnx
    source: {wheel: package==1.0, file: package/c.onnx, sha256: *sum}
    reference: plain
    engines:
      plain: {use: ort, optimization: disabled, providers: [CUDAExecutionProvider], threads: 2}
      half:
        use: tract
        prepare: [pin, drop_shape_hints, fold]
        precision: f16
        via: nnef
        runtime: metal
        tolerance: {abs: 0.125}
        ops: {Conv: 2, If: 0}
        expect:
          - {load_error: [one, two], reason: old, when: {os: [linux, macos], arch: [aarch64], version: <0.23.9}}
          - {run_error: [three]}
          - {mismatch: {within: {abs: 0.75}}}
      pulsed: {use: tract, version: 0.22.1, stage: typed, pulse: {symbol: T, size: 4}}
      other:
        use: onnx-reference
        python: venv/bin/python
        path: other.onnx
        source: {url: "https://example.org/other.onnx", sha256: *sum}
        names: {x: input}
      tensorflow: {path: saved, signature: predict}
