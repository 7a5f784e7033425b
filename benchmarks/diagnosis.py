"""How long does a whole run take to find two faulty nodes in the middle of MiniLM?

It is timed in turn with a bare script that compares the unchanged MiniLM once.

    parity-run fetch suites/text.yaml
    python benchmarks/diagnosis.py [--rounds N]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

MINILM = Path(__file__).resolve().parent.parent / "models" / "downloads" / "minilm.onnx"
MIDDLE = "/encoder/layer.2/output/LayerNorm/Add_1_output_0"
SUITE = """\
models:
  - path: planted.onnx
    dims: {sequence_length: 64}
    inputs:
      input_ids: {integers: [1000, 30521]}
      attention_mask: {fill: 1}
      token_type_ids: {fill: 0}
    engines:
      tract: {prepare: [pin]}  # with named dimensions, tract hangs on these two nodes
"""
BARE = """\
import sys
import numpy as np, onnxruntime, tract

ids = np.random.default_rng(0).integers(1000, 30521, (1, 64))
inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
(expected,) = onnxruntime.InferenceSession(sys.argv[1]).run(None, inputs)
(got,) = tract.onnx().load(sys.argv[1]).into_model().into_runnable().run(list(inputs.values()))
np.testing.assert_allclose(got.to_numpy(), expected, atol=1e-3, rtol=1e-2)
"""


def plant(source, target):
    """Add a branch whose Expand and MatMul tract gets wrong together, though each is right alone."""
    model = onnx.load(source)
    graph, node = model.graph, onnx.helper.make_node
    position = next(at for at, maker in enumerate(graph.node) if MIDDLE in maker.output)
    graph.node[position].output[0] = "before"
    weights = np.random.default_rng(0).normal(0, 0.02, (5, 384)).astype(np.float32)
    for name, values in {"wide": np.int64([1, 64, 5]), "weights": weights}.items():
        graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    planted = [
        node("ReduceMax", ["before"], ["peak"], "peak", axes=[2]),
        node("Expand", ["peak", "wide"], ["spread"], "expand"),
        node("MatMul", ["spread", "weights"], ["mixed"], "matmul"),
        node("Add", ["before", "mixed"], [MIDDLE], "join"),
    ]
    for offset, new in enumerate(planted, 1):
        graph.node.insert(position + offset, new)
    onnx.save(model, target)


def seconds(command, folder, exit_code):
    environment, started = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}, time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    if done.returncode != exit_code:
        sys.exit(f"{command} ended with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return time.perf_counter() - started


def one_round(folder):
    bare = seconds([sys.executable, "-c", BARE, MINILM], folder, 0)
    whole = seconds([sys.executable, "-m", "parity_run", "suite.yaml", "--json", "r.json"], folder, 1)
    cases = json.loads((folder / "r.json").read_text())["cases"]
    found = next(case for case in cases if case["kind"] == "parity")["diagnosis"]
    if (found["nodes"], found["blame"]) != (["expand", "matmul"], "tract") or not found["reproducer"]:
        sys.exit(f"The planted nodes were not found: {found}")
    return bare, whole


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as name:
        plant(MINILM, (folder := Path(name)) / "planted.onnx")
        (folder / "suite.yaml").write_text(SUITE)
        times = [one_round(folder) for _ in range(1 + rounds)][1:]  # the first warms the file cache
    bare, whole = map(statistics.median, zip(*times, strict=True))
    print(f"bare script {bare:.2f} s, parity-run with diagnosis {whole:.2f} s: {whole / bare:.1f} times")


if __name__ == "__main__":
    main()
