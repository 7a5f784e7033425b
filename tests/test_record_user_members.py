"""`record --force` on a recorded file to which the user has added members."""

import io
import shutil
import zipfile

import numpy as np
import pytest

from building import build
from conftest import ROOT

ONE_OUTPUT = "(float[2] x) => (float[2] y) { y = Neg(x) }"
TWO_OUTPUTS = "(float[2] x) => (float[2] y, float[2] z) { y = Abs(x) z = Neg(x) }"
SUITE = "models: [{path: m.onnx, golden: g.npz, checks: golden}]"

pytestmark = pytest.mark.filterwarnings("ignore:Duplicate name")


def serialize_array(values):
    stream = io.BytesIO()
    np.save(stream, np.float32(values))
    return stream.getvalue()


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def append_members(path, members):
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            with archive.open(name, "w") as stream:
                stream.write(content)


def remove_member_comments(path):
    """Convert the file to the format of versions before 0.3."""
    with zipfile.ZipFile(path, "a") as archive:
        for info in archive.infolist():
            info.comment = b""
        archive.comment = archive.comment  # makes zipfile rewrite the central directory


@pytest.fixture
def record(tmp_path, cli):
    def record_graph(graph, suite=SUITE):
        build(tmp_path / "m.onnx", graph)
        (tmp_path / "suite.yaml").write_text(suite)
        return cli("record", "suite.yaml", "--force").returncode

    return record_graph


@pytest.mark.parametrize("legacy", [False, True])
def test_appended_members_are_kept_and_do_not_fail_the_case(tmp_path, record, run, legacy):
    assert record(ONE_OUTPUT) == 0
    if legacy:
        remove_member_comments(tmp_path / "g.npz")
    appended = {"labels.npy": serialize_array([1, 2]), "notes/README.txt": b"from the test set"}
    append_members(tmp_path / "g.npz", appended)
    for _ in range(2):
        assert record(TWO_OUTPUTS) == 0
        assert appended.items() <= read_members(tmp_path / "g.npz").items()
    assert {case.outcome for case in run(SUITE).values()} == {"passed"}


def test_members_appended_to_a_file_of_version_0_1_are_kept(tmp_path, cli):
    shutil.copytree(ROOT / "tests/release_0_1", tmp_path, dirs_exist_ok=True)
    paths = [tmp_path / "one_turn.npz", tmp_path / "three_turns.npz"]
    for path in paths:
        append_members(path, {"labels.npy": serialize_array([1, 2])})
    before = [read_members(path) for path in paths]
    assert cli("record", "recorded.yaml", "--force").returncode == 0
    assert [read_members(path) for path in paths] == before


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("name", ["y.npy", "z.npy"], ids=["duplicate", "new output"])
def test_appended_output_is_not_replaced(tmp_path, record, name, legacy):
    record(ONE_OUTPUT)
    if legacy:
        remove_member_comments(tmp_path / "g.npz")
    append_members(tmp_path / "g.npz", {name: serialize_array([1, 2])})
    before = (tmp_path / "g.npz").read_bytes()
    assert (record(TWO_OUTPUTS), (tmp_path / "g.npz").read_bytes()) == (1, before)


def test_modified_input_is_kept_and_is_not_replaced_by_the_suite(tmp_path, record):
    record(ONE_OUTPUT)
    path = tmp_path / "g.npz"
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as source, zipfile.ZipFile(path, "w") as target:
        target.comment = source.comment
        target.writestr(source.getinfo("y.npy"), source.read("y.npy"))
        target.writestr(source.getinfo("x.npy"), serialize_array([3, 4]))
    assert record(ONE_OUTPUT) == 0
    expected = {"x.npy": serialize_array([3, 4]), "y.npy": serialize_array([-3, -4])}
    assert read_members(path) == expected
    assert record(ONE_OUTPUT, "models: [{path: m.onnx, golden: g.npz, inputs: {x: {fill: 1}}}]") == 1
    assert read_members(path) == expected


def test_member_of_a_removed_step_is_not_dropped(tmp_path, record):
    suite = "models: [{path: m.onnx, golden: g.npz, carry: {y: x}, steps: %d}]"
    assert [record(ONE_OUTPUT, suite % step_count) for step_count in (4, 3)] == [0, 0]
    append_members(tmp_path / "g.npz", {"turn_2/labels.npy": serialize_array([1, 2])})
    before = (tmp_path / "g.npz").read_bytes()
    assert (record(ONE_OUTPUT, suite % 2), (tmp_path / "g.npz").read_bytes()) == (1, before)


@pytest.mark.parametrize(("legacy", "expected"), [(False, set()), (True, {"z.npy"})])
def test_recorded_output_that_the_model_lost_fails_until_recorded_again(
    tmp_path, record, run, legacy, expected
):
    record(TWO_OUTPUTS)
    if legacy:
        remove_member_comments(tmp_path / "g.npz")
    build(tmp_path / "m.onnx", without_z := ONE_OUTPUT.replace("Neg", "Abs"))
    assert run(SUITE)["golden[ort]"].outcome == "failed"
    assert record(without_z) == 0
    assert read_members(tmp_path / "g.npz").keys() - {"x.npy", "y.npy"} == expected
    assert run(SUITE)["golden[ort]"].outcome == "passed"
