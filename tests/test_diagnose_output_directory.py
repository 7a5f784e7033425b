"""The output directory of reproducers, in which user changes are never overwritten."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parity_run.diagnose.reproducer.output_directory import publish_directory


def create_reproducer(directory, text):
    directory.mkdir()
    (directory / "model.onnx").write_text(text)
    return directory


@settings(max_examples=40)
@given(case_id=st.text() | st.sampled_from(["../../x", "/etc", "..", "a" * 999, "\ud800"]))
def test_any_case_id_maps_to_a_direct_child_of_the_root(tmp_path_factory, case_id):
    root = tmp_path_factory.mktemp("top")
    directory = publish_directory(create_reproducer(root / "made", "new"), root / "out", case_id)
    assert list((root / "out").iterdir()) == [directory]
    assert (directory / "model.onnx").read_text() == "new"


def test_unmodified_reproducer_is_replaced(tmp_path):
    first = publish_directory(create_reproducer(tmp_path / "a", "old"), tmp_path / "out", "s.m.parity[tract]")
    assert (
        publish_directory(create_reproducer(tmp_path / "b", "new"), tmp_path / "out", "s.m.parity[tract]")
        == first
    )
    assert (first / "model.onnx").read_text() == "new"
    assert (
        publish_directory(create_reproducer(tmp_path / "c", "other"), tmp_path / "out", "s.m-parity.tract")
        != first
    )


@pytest.mark.parametrize("modified_file", ["model.onnx", "notes.txt", ".parity-run"])
def test_modified_reproducer_is_kept(tmp_path, modified_file):
    first = publish_directory(create_reproducer(tmp_path / "a", "old"), tmp_path / "out", "case")
    (first / modified_file).write_text("mine")
    second = publish_directory(create_reproducer(tmp_path / "b", "new"), tmp_path / "out", "case")
    assert ((first / modified_file).read_text(), (second / "model.onnx").read_text()) == ("mine", "new")


def test_symlink_at_the_target_path_is_not_followed(tmp_path):
    path = publish_directory(create_reproducer(tmp_path / "a", "old"), tmp_path / "out", "case")
    path.symlink_to(path.rename(tmp_path / "kept"))
    assert publish_directory(create_reproducer(tmp_path / "b", "new"), tmp_path / "out", "case") != path
    assert (tmp_path / "kept/model.onnx").read_text() == "old"
