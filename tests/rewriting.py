"""Build a model, rewrite it, and run it on the real engines. As a script, this runs tract."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def draw_normal(*shape):
    return np.random.default_rng([7, *shape]).normal(size=shape).astype(np.float32)


def create_int64(*values):
    return np.array(values, np.int64)


def build_model(graph, opset=17, functions="", **weights):
    """Build a model from `graph`, in ONNX's text format, without output shapes."""
    import onnx.parser

    header = f'<ir_version: 9, opset_import: ["": {opset}, "ai.onnx.ml": 3, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} g {graph} {functions}")
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    for port in model.graph.output:
        port.type.tensor_type.ClearField("shape")
    return model


def rewrite_copy(model):
    """Return a rewritten copy of the model, and the names of the applied rules."""
    from parity_run.graph.protos import pb
    from parity_run.graph.rewrites import rewrite_model

    copy = pb.ModelProto.FromString(model.SerializeToString())
    return copy, rewrite_model(copy)


def run_on_ort(model, inputs):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def outputs_agree(got, wanted, tolerance):
    return len(got) == len(wanted) and all(
        (a.shape, a.dtype) == (b.shape, b.dtype) and np.allclose(a, b, tolerance, tolerance, equal_nan=True)
        for a, b in zip(got, wanted, strict=True)
    )


def run_on_tract(model, inputs, folder):
    """Return the outputs or tract's error message. tract runs in a subprocess, since it may abort."""
    (path := Path(folder) / "model.onnx").write_bytes(model.SerializeToString())
    command, job = [sys.executable, __file__], pickle.dumps((str(path), inputs))
    done = subprocess.run(command, input=job, capture_output=True, timeout=120)
    return done.stderr.decode(errors="replace") if done.returncode else pickle.loads(done.stdout)


def _run_tract():
    os.environ["RUST_BACKTRACE"] = "0"
    import tract

    path, inputs = pickle.load(sys.stdin.buffer)
    outputs = tract.onnx().load(path).into_model().into_runnable().run(list(inputs.values()))
    pickle.dump([np.array(output.to_numpy()) for output in outputs], sys.stdout.buffer)


if __name__ == "__main__":
    _run_tract()
