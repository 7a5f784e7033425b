"""What tests/test_runtime_contract.py must know of each runtime. A new runtime needs an entry in ENTRIES."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from conftest import ROOT


@dataclass(frozen=True)
class Failure:
    """A valid model that the runtime refuses or gets wrong, and that the reference runs."""

    model: str
    """A graph in ONNX's text format, or the name of a folder in tests/faults."""
    options: dict = field(default_factory=dict)
    """The engine's keys under which it fails."""
    keys: dict = field(default_factory=dict)
    """More keys of the model."""
    nodes: tuple[str, ...] = ("culprit",)
    """Those that diagnosis must name."""
    cure: dict | None = None
    """The engine's keys that diagnosis must find."""


@dataclass(frozen=True)
class Entry:
    failure: Failure | None
    library: str | None
    """The module that its reproducer's script runs. None where it has no script."""
    needs: tuple[str, ...] = ()
    """Names in tests/needs.py."""
    options: dict = field(default_factory=dict)
    """The keys without which it cannot run."""
    own_file: Callable[[Path], dict] | None = None
    """Where it reads no ONNX: writes its twins of the models in a folder, and gives each one's keys."""
    project: Path | None = None
    """Where another package registers it: that package's folder, which the test installs."""
    narrows: tuple[str, ...] = ()
    """The outputs of 64 bits that it computes in 32, which a case must show."""
    exempt: dict[str, str] = field(default_factory=dict)
    """A point of the contract, and why it cannot apply."""


_TENSORFLOW_TWINS = """
import sys
import tensorflow as tf

def save(name):
    open(name + ".pb", "wb").write(graph.as_graph_def().SerializeToString())

def given(name, shape, dtype="float32"):
    return tf.compat.v1.placeholder(dtype, shape, name=name)

with tf.Graph().as_default() as graph:
    x, w = given("x", [2, 3, 4]), given("w", [4])
    tf.negative(x, name="a"), tf.subtract(x, w, name="z")
save("outputs")
with tf.Graph().as_default() as graph:
    for dtype in sys.argv[1:]:
        tf.concat([given("x_" + dtype, [2], dtype)] * 2, 0, name="y_" + dtype)
save("types")
for name, shape in ("scalar", []), ("empty", [0, 2]):
    with tf.Graph().as_default() as graph:
        tf.negative(given("x", shape), name="y")
    save(name)
graph = tf.compat.v1.GraphDef(node=[{"name": "y", "op": "NoSuchOperator"}])
open("refused.pb", "wb").write(graph.SerializeToString())
"""

TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "float16",
    "int32": "int32",
    "int64": "int64",
    "uint8": "uint8",
    "bool": "bool",
}
"""Those that every runtime must take and give: numpy's name to ONNX's."""


def _tensorflow_twins(folder):
    command = [sys.executable, "-c", _TENSORFLOW_TWINS, *TYPES]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=200)
    return {file.stem: {"path": file.name} for file in folder.glob("*.pb")}


_SOURCE_TWINS = """
import {library} as library

def outputs():
    return lambda w, x: {{"a": -x, "z": x - w}}

def types():
    return lambda *inputs: [library.concatenate([x, x]) for x in inputs]

def scalar():
    return library.negative

empty = scalar

def refused():
    return library.NoSuchOperator
"""


def _source_twins(library, folder):
    (folder / "twins.py").write_text(_SOURCE_TWINS.format(library=library))
    return {name: {"call": f"twins.py:{name}"} for name in ("outputs", "types", "scalar", "empty", "refused")}


def among_others(node):
    """A graph in which the node named `culprit` makes `b` from `a`."""
    return f"(float[2,2] x) => (float[2,2] y) {{ a = Neg(x) [culprit] b = {node} y = Abs(b) }}"


_NOT_ONNX = "it reads no ONNX, so it needs a `path`, and cannot run the pieces that diagnosis cuts out"
_SOURCE = "it runs the code that `call` names, and cannot run the pieces that diagnosis cuts out"

ENTRIES = {
    "ort": Entry(
        Failure(
            "ort_cast_div_mul",
            keys={"reference": "onnx-reference"},
            nodes=("n8", "n9", "n10"),
            cure={"optimization": "disabled"},
        ),
        library="onnxruntime",
    ),
    "tract": Entry(
        Failure(
            "(float[N] x) => (int64[1] y) { a = Neg(x) [culprit] y = Shape(a) }",
            keys={"dims": {"N": 3}},
            cure={"prepare": ["pin"]},
        ),
        library="tract",
    ),
    "onnx-reference": Entry(
        Failure(
            """(float[1,1,4,4] x) => (float[1,1,2,2] y) <float[1,5] boxes = {0, 0, 0, 3, 3}> {
                a = Neg(x) [culprit] b = MaxRoiPool<pooled_shape=[2, 2]>(a, boxes) y = Abs(b) }"""
        ),
        library="onnx.reference",
        exempt={"cure": "it has no options, and no `prepare` step changes what it can run"},
    ),
    "tensorflow": Entry(
        None,
        library=None,
        needs=("tensorflow",),
        own_file=_tensorflow_twins,
        exempt=dict.fromkeys(("--engine", "diagnosis", "cure", "reproducer", "script"), _NOT_ONNX),
    ),
    "torch": Entry(
        None,
        library=None,
        needs=("pytorch",),
        options={"call": "twins.py:outputs"},
        own_file=partial(_source_twins, "torch"),
        exempt=dict.fromkeys(("--engine", "diagnosis", "cure", "reproducer", "script"), _SOURCE),
    ),
    "function": Entry(
        None,
        library=None,
        options={"call": "twins.py:outputs"},
        own_file=partial(_source_twins, "numpy"),
        exempt=dict.fromkeys(("--engine", "diagnosis", "cure", "reproducer", "script"), _SOURCE),
    ),
    "command": Entry(
        Failure(
            "(float[N] x) => (float[N] y) { a = Neg(x) [culprit] b = Tanh(a) y = Abs(b) }",
            options={"options": {"fault": "refuse-open-sizes"}},
            keys={"dims": {"N": 3}},
            cure={"prepare": ["pin"]},
        ),
        library=None,
        options={"command": [sys.executable, str(ROOT / "tests/faulty_driver.py"), "", "load"]},
        exempt={"--engine": "it needs its `command`", "script": "the engine is the user's own program"},
    ),
    "ort-web": Entry(
        Failure(
            "ort_cast_div_mul",
            keys={"reference": "onnx-reference"},
            nodes=("n8", "n9", "n10"),
            cure={"optimization": "disabled"},
        ),
        library=None,
        needs=("node",),
        exempt={"script": "a script in Python cannot run it"},
    ),
    "openvino": Entry(
        Failure(
            "(float[N,1] x) => (float[N] y) { a = Neg(x) [culprit] y = Squeeze(a) }",
            keys={"dims": {"N": 3}},
            cure={"prepare": ["pin"]},
        ),
        library="openvino",
        needs=("openvino",),
        narrows=("y_float64", "y_int64"),
    ),
    "faulty": Entry(
        Failure(among_others("Tanh(a)"), options={"fault": "wrong"}, cure={"careful": True}),
        library=None,
        exempt={"script": "it has none, so its reproducer is run through the suite alone"},
    ),
    "opencv": Entry(
        # It lacks the operator, which `fold` takes out since it reads only constants.
        Failure(
            """(float[2,1] x) => (float[2,1] y) <float[2,1] a = {1, 2}, int64[1] lengths = {2}> {
                [culprit] b = ReverseSequence(a, lengths)
                y = Add(x, b)
            }""",
            cure={"prepare": ["fold"]},
        ),
        library="cv2",
        needs=("opencv",),
        project=ROOT / "docs/examples/opencv",
    ),
}
