"""A plain warmed benchmark: each engine by itself, in a tight loop. Prints the median seconds, as JSON."""

import json
import statistics
import timeit
from functools import partial

import work  # isort: skip - turns telemetry off
import onnxruntime


def median_seconds(call):
    once = min(timeit.repeat(call, number=1, repeat=3))
    return statistics.median(timeit.repeat(call, number=1, repeat=max(9, int(0.5 / once))))


def on_tract(runnable, inputs):
    return [output.to_numpy() for output in runnable.run(list(inputs.values()))]


def medians(model):
    inputs, options = work.inputs_of(model["inputs"]), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model["path"], options)
    return [
        median_seconds(partial(on_tract, work.load_on_tract(model), inputs)),
        median_seconds(partial(session.run, None, inputs)),
    ]


print(json.dumps([medians(model) for model in work.MODELS]))
