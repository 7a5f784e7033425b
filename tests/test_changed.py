"""`--changed` takes over a pass only where nothing that could change it has."""

import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import parity_run
from building import build
from parity_run import write_report
from parity_run.baseline import software

GRAPH = "(float[4] x, float[4] k) => (float[4] y) { s = Add(x, k) y = Mul(s, w) }"
SUITE = """\
extends: policy.yaml
models:
  - path: m.onnx
    samples: clips
    inputs: {x: {file: "{sample}"}, k: {file: k.npy}}
    golden: g.npz
    engines: {tract: {}, other: {use: ort, path: other.onnx}}
  - path: other.onnx
"""
FILES = ("m.onnx", "m.data", "other.onnx", "k.npy", "clips/a.npy", "g.npz")


def make(folder):
    ones = np.ones(4, "f")
    (folder / "clips").mkdir(parents=True)
    model = onnx.load(build(folder / "other.onnx", GRAPH, w=ones))
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    np.save(folder / "k.npy", ones)
    np.save(folder / "clips/a.npy", ones)
    np.savez(folder / "g.npz", x=ones, k=ones, y=2 * ones)
    (folder / "policy.yaml").write_text("defaults: {seed: 1}")
    (folder / "s.yaml").write_text(SUITE)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    make(folder := tmp_path_factory.mktemp("changed") / "original")
    run = parity_run.run(folder / "s.yaml")
    assert run.exit_code == 0
    write_report("json", run, folder / "base.json")
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "checkout"))


def rerun(folder, **options):
    return parity_run.run(
        folder / "s.yaml", baseline=folder / "base.json", changed=True, diagnose=0, **options
    )


def reused(run):
    """The models of which any case was taken over."""
    return {case.model for case in run.cases if case.reused}


def test_another_checkout_reuses_everything_and_is_the_next_baseline(folder):
    for _ in range(2):
        run = rerun(folder, fail_on="lost,drift")
        assert all(case.reused and case.engine_seconds is None for case in run.cases)
        assert {case.file for case in run.cases} == {str(folder / "s.yaml")}
        assert (run.exit_code, run.changes.cases, run.changes.differences) == (0, [], [])
        write_report("json", run, folder / "base.json")


@settings(max_examples=15)
@given(st.sampled_from(FILES), st.integers(0, 10**6), st.integers(0, 7))
def test_any_one_bit_of_any_file_reruns_its_models(original, tmp_path_factory, name, position, bit):
    folder = Path(shutil.copytree(original, tmp_path_factory.mktemp("bit") / "checkout"))
    before, content = (folder / name).stat(), bytearray((folder / name).read_bytes())
    content[position % len(content)] ^= 1 << bit
    (folder / name).write_bytes(content)
    os.utime(folder / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert reused(rerun(folder)) == (set() if name == "other.onnx" else {"other"})


@pytest.mark.parametrize("name", FILES)
def test_every_file_that_a_model_reads_is_recorded(original, name):
    (record,) = (
        one
        for one in json.loads((original / "base.json").read_text())["models"]["s.m"]["files"]
        if one["path"] == name
    )
    assert record["size"] == (original / name).stat().st_size


@pytest.mark.parametrize(
    "defaults",
    ["seed: 2", "seed: 1, tolerance: {abs: 0}", "seed: 1, steps: 2", "seed: 1, engines: {ort: {threads: 2}}"],
)
def test_a_setting_in_a_file_that_is_extended_reruns(folder, defaults):
    (folder / "policy.yaml").write_text(f"defaults: {{{defaults}}}")
    assert reused(rerun(folder)) == set()


def test_another_reference_or_a_further_sample_reruns(folder):
    assert reused(rerun(folder, reference="tract")) == set()
    shutil.copy(folder / "k.npy", folder / "clips/b.npy")
    assert reused(rerun(folder)) == {"other"}


def test_another_processor_or_a_variable_that_an_engine_reads_reruns(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TRACT_CPU_ISA", "-avx512f")
        assert reused(rerun(folder)) == set()
    monkeypatch.setattr(software, "_processor", lambda: "another")
    assert reused(rerun(folder)) == set()


@pytest.mark.parametrize("package", ["parity_run", "tract"])
def test_other_code_of_the_same_release_reruns(folder, tmp_path, cli, package):
    site = tmp_path / "site"
    shutil.copytree(Path(importlib.util.find_spec(package).origin).parent, site / package)
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])}
    command = folder / "s.yaml", "--baseline", folder / "base.json", "--changed"
    assert "reused" in cli(*command, env=env).stdout
    with (site / package / "__init__.py").open("a") as file:
        file.write("# patched\n")
    assert "reused" not in cli(*command, env=env).stdout


def test_red_skipped_and_stale_cases_and_a_users_program_are_never_reused(folder):
    build(folder / "wrong.onnx", GRAPH, w=np.zeros(4, "f"))
    (folder / "s.yaml").write_text(f"""\
defaults: {{checks: parity}}
models:
  - {{name: red, path: other.onnx, engines: {{tract: {{path: wrong.onnx}}}}}}
  - {{name: skipped, path: other.onnx, skip: true}}
  - {{name: stale, path: other.onnx, engines: {{tract: {{expect: {{mismatch: true}}}}}}}}
  - {{name: own, path: other.onnx, engines: {{tract: {{python: '{sys.executable}'}}}}}}
  - {{name: plugged, path: other.onnx, engines: {{faulty: {{}}}}}}
  - {{name: sound, path: other.onnx}}
""")
    write_report("json", parity_run.run(folder / "s.yaml", diagnose=0), folder / "base.json")
    run = rerun(folder)
    assert (run.exit_code, reused(run)) == (1, {"sound"})


def test_a_case_that_the_baseline_did_not_select_is_run(folder):
    write_report("json", parity_run.run(folder / "s.yaml", keywords="load"), folder / "base.json")
    assert {case.kind for case in rerun(folder).cases if case.reused} == {"load"}
