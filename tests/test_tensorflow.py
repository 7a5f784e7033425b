"""A TensorFlow graph as the reference for its ONNX export."""

import subprocess
import sys

import numpy as np
import pytest

from building import WEIGHTS, build

EXPORT = """
import numpy as np, tensorflow as tf
weights = np.load("w.npy")
with tf.Graph().as_default() as graph:
    tf.tanh(tf.compat.v1.placeholder(tf.float32, [1, 4], name="in") @ weights, name="out")
open("frozen.pb", "wb").write(graph.as_graph_def().SerializeToString())
module = tf.Module()
module.w = tf.Variable(weights)
call = tf.function(lambda x: {"y": tf.tanh(x @ module.w)}, input_signature=[tf.TensorSpec([1, 4], name="x")])
tf.saved_model.save(module, "saved", signatures=call)
"""


@pytest.mark.needs("tensorflow")
def test_a_graph_passes_against_its_twin_and_fails_against_one_changed_weight(tmp_path, run):
    np.save(tmp_path / "w.npy", WEIGHTS)
    subprocess.run([sys.executable, "-c", EXPORT], cwd=tmp_path, check=True, capture_output=True, timeout=200)
    changed = WEIGHTS.copy()
    changed[2, 1] += 0.5
    build(tmp_path / "twins" / "same.onnx")
    build(tmp_path / "twins" / "changed.onnx", w=changed)
    cases = run("""
        defaults: {reference: tensorflow, checks: [parity, facts], engines: {tract: {}}}
        models:
          - name: frozen
            path: twins/*.onnx
            engines: {tensorflow: {path: frozen.pb, names: {x: "in:0", y: out}}}
          - {name: saved, path: twins/*.onnx, engines: {tensorflow: {path: saved, ops: {Tanh: 1}}}}
          - {name: unmapped, path: twins/same.onnx, engines: {tensorflow: {path: frozen.pb}}}
          - {name: unsigned, path: twins/same.onnx, engines: {tensorflow: {path: saved, signature: other}}}
        """)
    for kind in ("frozen", "saved"):
        assert cases[f"{kind}_same.parity[tract]"].outcome == "passed"
        assert cases[f"{kind}_same.facts[tensorflow]"].outcome == "passed"
        assert cases[f"{kind}_changed.parity[tract]"].outcome == "failed"
    assert "Under `names`" in cases["unmapped.parity[tract]"].message
    assert 'no signature "other"' in cases["unsigned.parity[tract]"].message
