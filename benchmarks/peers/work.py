"""What every peer needs: the list of models, their inputs, and a way to load one on tract."""

import ctypes
import json
import os
from functools import cache

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import tract

with open("models.json") as listing:
    MODELS = json.load(listing)
FACT_TYPES = {"float32": "f32", "int64": "i64", "int32": "i32"}
onnx_loader = tract.onnx()


@cache
def inputs_of(file):
    return dict(np.load(file))


def load_on_tract(model):
    if "drop_shape_hints" in model["prepare"]:
        pointer, options = ctypes.c_void_p(), b'{"ignore_value_info": true}'
        path = model["path"].encode()
        tract.check(
            tract.lib.tract_onnx_load_with_options(onnx_loader.ptr, path, options, ctypes.byref(pointer))
        )
        parsed = tract.InferenceModel(pointer)
        for position in range(parsed.output_count()):
            parsed.set_output_fact(position, None)
    else:
        parsed = onnx_loader.load(model["path"])
    if "pin" in model["prepare"]:
        for position, array in enumerate(inputs_of(model["inputs"]).values()):
            parsed.set_input_fact(position, ",".join([*map(str, array.shape), FACT_TYPES[array.dtype.name]]))
    return parsed.into_model().into_runnable()


def assert_parity(session, runnable, inputs):
    for got, expected in zip(runnable.run(list(inputs.values())), session.run(None, inputs), strict=True):
        np.testing.assert_allclose(got.to_numpy(), expected, rtol=1e-2, atol=1e-3)
