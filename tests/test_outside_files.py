"""Models as other tools leave them."""

import hashlib
import os
import re

import onnx
import pytest

from building import build
from parity_run.graph.signature import HeaderError, read_signature


@pytest.mark.parametrize("form", ["onnxtxt", "textproto", "json"])
def test_a_model_in_a_text_format_is_told_how_to_convert(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(build("binary.onnx")), "m.txt", format=form)
    with pytest.raises(HeaderError, match="ONNX written as text") as refusal:
        read_signature("m.txt")
    exec(re.search(r"Convert it: (.*)\.$", str(refusal.value))[1], {"onnx": onnx, "FILE": "m.txt"})
    assert read_signature("model.onnx") == read_signature("binary.onnx")


def into_cache(file, cache, shared):
    """As huggingface_hub links a snapshot's file: to its repository's blob, and that to the shared store."""
    name = hashlib.sha256(file.read_bytes()).hexdigest()
    blob = cache / "models--org--net/blobs" / name
    stored = cache / "blobs" / name[:2] / name if shared else blob
    for path in (blob, stored):
        path.parent.mkdir(parents=True, exist_ok=True)
    file.rename(stored)
    if shared:
        blob.symlink_to(os.path.relpath(stored, blob.parent))
    file.symlink_to(os.path.relpath(blob, file.parent))


@pytest.fixture
def snapshot(tmp_path):
    path = build(tmp_path / "hub/models--org--net/snapshots/main/onnx/m.onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path, path.with_name("w.bin")


@pytest.mark.parametrize("shared", [(True, True), (False, True), (True, False)])
def test_external_weights_in_the_hubs_shared_store_are_used(tmp_path, run, snapshot, shared):
    for file, is_shared in zip(snapshot, shared, strict=True):
        into_cache(file, tmp_path / "hub", is_shared)
    engines = "{tract: {}, pinned: {use: tract, prepare: [pin, fold]}}"
    cases = run(f"models: [{{path: '{snapshot[0]}', engines: {engines}}}]")
    assert {case.outcome for case in cases.values()} == {"passed"} and "parity[pinned]" in cases


def test_weights_that_lead_out_of_the_models_cache_are_refused(tmp_path, run, snapshot):
    into_cache(snapshot[0], tmp_path / "hub", shared=True)
    into_cache(snapshot[1], tmp_path / "other", shared=True)
    assert "lie outside its folder" in run(f"models: [{{path: '{snapshot[0]}'}}]")["parity[tract]"].message
