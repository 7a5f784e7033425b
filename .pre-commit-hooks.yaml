- id: parity-run-validate
  name: validate parity-run suites
  description: Check suite files without loading a model.
  entry: parity-run validate
  language: python
  language_version: python3.14
  files: ^suites/.*\.ya?ml$
  require_serial: true
