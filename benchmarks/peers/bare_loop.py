"""One process that loads and runs each engine once. It has no isolation and writes no report."""

import work  # isort: skip - turns telemetry off
import onnxruntime

for model in work.MODELS:
    session = onnxruntime.InferenceSession(model["path"])
    work.assert_parity(session, work.load_on_tract(model), work.inputs_of(model["inputs"]))
