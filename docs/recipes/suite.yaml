# Save as suites/shipped.yaml. Each engine runs at the release that your project has locked.
models:
  - path: ../models/*.onnx
    engines:
      tract: {version: {lock: ../Cargo.lock}}
      # ort-web: {version: {lock: ../package-lock.json}}
