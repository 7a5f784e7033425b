"""Measures the cost of one process for each model's user code: `python benchmarks/isolation.py`."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx
import onnx.parser

MODEL_COUNTS = (1, 40)
GRAPH = "(float[1,16] x) => (float[1,16] y) { y = Tanh(x) }"
USER_CODE = """
import numpy as np
def encode(line): return {"x": np.ones((1, 16), np.float32)}
def build_function(): return lambda x: np.tanh(x)
def build_torch():
    import torch
    return torch.nn.Tanh().eval()
"""
ENTRY_KEYS = {
    use: {"reference": use, "engines": {use: {"call": f"source.py:build_{use}"}, "ort": {}}}
    for use in ("function", "torch")
} | {"preprocess": {"samples": {"lines": "lines.txt"}, "preprocess": "source.py:encode"}}


def measure_suite(directory, keys, model_count):
    """Return the seconds of the faster of two runs of `model_count` entries with `keys`, on one worker."""
    models = [
        {"name": f"m{index}", "path": "m.onnx", "checks": "parity"} | keys for index in range(model_count)
    ]
    (directory / "suite.yaml").write_text(json.dumps({"models": models}))
    command, durations = [sys.executable, "-m", "parity_run", "suite.yaml", "-q", "-j1"], []
    for _ in range(2):
        start = time.perf_counter()
        subprocess.run(command, cwd=directory, check=True, capture_output=True, timeout=900)
        durations.append(time.perf_counter() - start)
    return min(durations)


def main():
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "source.py").write_text(USER_CODE)
        (directory / "lines.txt").write_text("1\n")
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {GRAPH}')
        onnx.save(model, directory / "m.onnx")
        for title, keys in ENTRY_KEYS.items():
            figures = (f"{measure_suite(directory, keys, count):.1f} |" for count in MODEL_COUNTS)
            print(f"| `{title}` |", *figures, flush=True)


if __name__ == "__main__":
    main()
