"""The small models that the shipped suites run with no network."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

MODELS = Path(__file__).parent.parent / "models"
STAND_INS = sorted((MODELS / "stand_ins").glob("*.onnx"))


def test_the_committed_files_are_what_the_script_builds(tmp_path):
    subprocess.run([sys.executable, MODELS / "build_stand_ins.py", tmp_path], check=True, timeout=120)
    assert sorted(path.name for path in tmp_path.iterdir()) == [path.name for path in STAND_INS]
    stale = [path.name for path in STAND_INS if onnx.load(path) != onnx.load(tmp_path / path.name)]
    assert not stale, "run python models/build_stand_ins.py"


@pytest.mark.parametrize("path", STAND_INS, ids=lambda path: path.stem)
def test_another_input_moves_most_outputs_out_of_the_default_tolerance(path):
    session = onnxruntime.InferenceSession(path)
    (declared,) = session.get_inputs()
    shape = [{"B": 1, "T": 200, "H": 64, "W": 64}.get(size, size) for size in declared.shape]
    noises = np.random.default_rng(0).uniform(-1, 1, [2, *shape]).astype(np.float32)
    one, other = (session.run(None, {declared.name: noise})[0] for noise in noises)
    assert np.isfinite(one).all()
    assert np.isclose(one, other, rtol=1e-2, atol=1e-3).mean() < 0.5
