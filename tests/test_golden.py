"""Golden files: reading, checking against them, and `record`."""

import resource
import subprocess
import sys
import time
from functools import partial

import numpy as np
import onnx
import pytest

from building import WEIGHTS, build

TWO = "(float[2] x) => (float[2] y, float[2] z) { y = Neg(x) z = Abs(x) }"
SUM = "(float[2] x, float[2] s) => (float[2] y) { y = Add(x, s) }"
X = np.float32([1, -2])


@pytest.fixture
def golden(tmp_path, run):
    def check(stored, graph=TWO, settings="golden: g.npz"):
        build(tmp_path / "m.onnx", graph)
        np.savez(tmp_path / "g.npz", **stored)
        cases = run(f"models: [{{path: m.onnx, {settings}}}]")
        assert cases["golden[ort]"].outcome == cases["golden[tract]"].outcome
        return cases["golden[tract]"]

    return check


def test_stored_outputs_are_checked_on_stored_inputs(golden):
    assert golden({"x": X, "y": -X, "z": abs(X)}).outcome == "passed"
    wrong = golden({"x": X, "y": -X, "z": X})
    assert (wrong.outcome, wrong.message[:10]) == ("failed", 'output "z"')


def test_an_output_with_no_stored_value_fails_unless_allowed(golden):
    assert 'output "z": the golden file has no value' in golden({"x": X, "y": -X}).message
    lenient = "golden: {path: g.npz, allow_missing: true}"
    allowed = golden({"x": X, "y": -X, "zz": X}, settings=lenient)
    assert allowed.outcome == "passed"
    assert [note.rpartition(": ")[2] for note in allowed.notes] == ["z", "zz"]
    assert golden({"x": X}, settings=lenient).outcome == "failed"


def test_an_input_that_is_not_stored_must_be_described(golden):
    assert golden({"y": -X, "z": abs(X)}).outcome == "error"
    assert (
        golden({"y": -X, "z": abs(X)}, TWO, "golden: g.npz, inputs: [{value: [1, -2]}]").outcome == "passed"
    )


def test_stored_nans_and_empty_outputs_are_expected_values(golden):
    nan, empty = np.float32([np.nan, 1]), np.float32([])
    assert golden({"x": nan, "y": -nan, "z": nan}).outcome == "passed"
    assert golden({"x": X, "y": nan, "z": nan}).outcome == "failed"
    assert golden({"x": empty, "y": empty, "z": empty}, TWO.replace("2", "N")).outcome == "passed"


def test_turns(golden):
    inputs = {"turn_0/x": X, "turn_0/s": 0 * X, "turn_1/x": 2 * X, "turn_2/x": 4 * X}
    settings = "golden: g.npz, carry: {y: s}"
    assert golden({**inputs, "y": 7 * X}, SUM, settings).step_errors == [None, None, 0]
    assert golden({**inputs, "y": X}, SUM, settings).outcome == "failed"
    each = {"turn_0/y": X, "turn_1/y": 4 * X, "turn_2/y": 7 * X}
    assert golden(inputs | each, SUM, settings).failed_step == 1
    assert "has 3 turns" in golden(inputs | each, SUM, f"{settings}, steps: 2").message
    assert "without a gap" in golden({**inputs, "turn_4/x": X}, SUM, settings).message


@pytest.mark.parametrize(
    "files",
    [
        {"input_0": "", "output_0": "", "output_1": ""},
        {"first": "x", "second": "y", "third": "z"},
        {"input_0": "x", "output_1": "y", "output_0": "z"},
    ],
)
def test_folders_of_tensors(tmp_path, run, files):
    build(tmp_path / "case" / "model.onnx", TWO)
    (data := tmp_path / "case" / "model_data").mkdir()

    def outcome(**more):
        for (file, name), values in zip(files.items(), (X, -X, abs(X)), strict=True):
            onnx.save_tensor(onnx.numpy_helper.from_array(more.get(file, values), name), data / f"{file}.pb")
        return run("models: [{path: '*/model.onnx', golden: '{dir}/{stem}_data'}]")["golden[tract]"].outcome

    assert outcome() == "passed"
    assert outcome(**{list(files)[2]: X}) == "failed"
    onnx.save_tensor(onnx.numpy_helper.from_array(X), data / "output_2.pb")
    assert outcome() == "failed"


def test_record_writes_once_and_replaces_only_when_told(tmp_path, cli, run):
    suite = "models: [{path: m.onnx, golden: '{stem}.npz', steps: 3, carry: {y: x}}]"
    build(tmp_path / "m.onnx")
    missing = run(suite)["golden[ort]"]
    assert (missing.outcome, "parity-run record" in missing.message) == ("error", True)
    assert cli("record", "suite.yaml").returncode == 0
    assert {case.outcome for case in run(suite).values()} == {"passed"}

    recorded = (tmp_path / "m.npz").read_bytes()
    build(tmp_path / "m.onnx", w=WEIGHTS * 2)
    assert "--force" in cli("record", "suite.yaml").stdout
    assert (tmp_path / "m.npz").read_bytes() == recorded
    assert run(suite)["golden[tract]"].outcome == "failed"
    assert cli("record", "suite.yaml", "--force").returncode == 0
    assert run(suite)["golden[tract]"].outcome == "passed"


def test_record_refuses_a_nan_and_keeps_the_old_file(tmp_path, cli):
    build(tmp_path / "m.onnx", "(float[2] x) => (float[2] y) { y = Sqrt(x) }")
    np.savez(tmp_path / "g.npz", x=X)
    before = (tmp_path / "g.npz").read_bytes()
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx, golden: g.npz}]")
    done = cli("record", "s.yaml", "--force")
    assert (done.returncode, "allow_nan" in done.stdout) == (1, True)
    assert (tmp_path / "g.npz").read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["g.npz", "m.onnx", "s.yaml"]


def test_what_the_suite_writes_wins_outside_the_golden_case_and_the_rest_is_kept(tmp_path, run, cli):
    build(tmp_path / "m.onnx", SUM.replace("2", "N"))
    np.savez(tmp_path / "g.npz", x=X, s=X, y=2 * X)
    cases = run("models: [{path: m.onnx, golden: g.npz, dims: {N: 5}}]")
    assert [
        (cases[name].outputs[0].shape, cases[name].dims) for name in ("golden[ort]", "parity[tract]")
    ] == [
        ([2], {}),
        ([5], {"N": 5}),
    ]
    cases = run("models: [{path: m.onnx, golden: g.npz, seed: 1, inputs: {s: {fill: .nan}}}]")
    assert (cases["golden[tract]"].outcome, cases["parity[tract]"].outcome) == ("passed", "failed")
    (tmp_path / "suite.yaml").write_text("models: [{path: m.onnx, golden: g.npz, inputs: {s: {fill: 1}}}]")
    np.savez(tmp_path / "g.npz", x=X)
    assert "keeping the stored x" in cli("record", "suite.yaml", "--force").stdout
    np.testing.assert_array_equal(np.load(tmp_path / "g.npz")["y"], X + 1)


def test_a_model_that_lost_a_recorded_output_fails(tmp_path, run, cli):
    build(tmp_path / "m.onnx", TWO)
    (tmp_path / "suite.yaml").write_text(suite := "models: [{path: m.onnx, golden: g.npz}]")
    cli("record", "suite.yaml")
    build(tmp_path / "m.onnx", "(float[2] x) => (float[2] y) { y = Neg(x) }")
    assert run(suite)["golden[tract]"].message == 'output "z": it is stored, and the model lacks it'


def test_settings_that_no_case_checks_are_pointed_out(tmp_path, run):
    build(tmp_path / "m.onnx", TWO)
    np.savez(tmp_path / "g.npz", x=X)
    policy = "defaults: {checks: parity, dims: {T: [1, 2]}, engines: {tract: {ops: {Neg: 9}}}}"
    (tmp_path / "policy.yaml").write_text(policy)
    cases = run("""
        extends: policy.yaml
        models: [{path: m.onnx, golden: g.npz}]
        """)
    case = cases["parity[tract,T=2]"]
    assert (len(case.notes), case.dims) == (3, {})


def test_a_full_disk_or_a_kill_midway_keeps_the_old_file(tmp_path, cli):
    build(tmp_path / "m.onnx")
    np.savez(tmp_path / "g.npz", x=np.ones((1, 4), "f"))
    before = (tmp_path / "g.npz").read_bytes()
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx, golden: g.npz, steps: 1000000}]")
    full = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (10_000, 10_000))
    assert cli("record", "s.yaml", "--force", preexec_fn=full).returncode == 1
    assert not list(tmp_path.glob(".*"))
    command = [sys.executable, "-m", "parity_run", "record", "s.yaml", "--force"]
    with subprocess.Popen(command, cwd=tmp_path) as recording:
        while not list(tmp_path.glob(".*")) and recording.poll() is None:
            time.sleep(0.01)
        recording.kill()
    assert recording.returncode == -9
    assert (tmp_path / "g.npz").read_bytes() == before
