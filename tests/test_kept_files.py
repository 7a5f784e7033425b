"""No run costs the user a file, a report or a secret."""

import json
import os
import resource
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

import parity_run
from building import FAULTS, WEIGHTS, build

FORMATS = ["junit", "json", "html", "markdown"]
X = np.ones((1, 4), np.float32)


@pytest.fixture(autouse=True)
def suite(tmp_path):
    build(tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx}]")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("command", [["run"], ["diagnose", "--nodes"]])
@pytest.mark.parametrize("target", ["m.onnx.data", "to-model", "to-base", "notes.txt"])
def test_a_report_replaces_no_other_kind_of_file(tmp_path, cli, command, target):
    model = onnx.load(tmp_path / "m.onnx")
    onnx.save(
        model, tmp_path / "m.onnx", save_as_external_data=True, location="m.onnx.data", size_threshold=0
    )
    (tmp_path / "base.yaml").write_text("defaults: {seed: 1}")
    (tmp_path / "s.yaml").write_text("extends: base.yaml\nmodels: [{path: m.onnx}]")
    (tmp_path / "to-model").symlink_to("m.onnx")
    (tmp_path / "to-base").symlink_to("base.yaml")
    (tmp_path / "notes.txt").write_text('{"version": 1, "mine": true}')
    before = contents(tmp_path)
    done = cli(*command, "s.yaml", "--json", target)
    assert (done.returncode, "was kept" in done.stderr, contents(tmp_path)) == (2, True, before)


@pytest.mark.parametrize(
    "keys",
    [
        "path: data",
        "path: m.onnx, golden: data",
        "path: m.onnx, inputs: {x: {file: data}}",
        "path: m.onnx, samples: data, inputs: {x: {file: '{sample}'}}",
    ],
)
@pytest.mark.parametrize("content", ["", "## ✅ parity-run: 1 passed"])
def test_a_file_that_the_run_reads_is_kept_whatever_it_holds(tmp_path, cli, keys, content):
    (tmp_path / "s.yaml").write_text(f"models: [{{{keys}}}]")
    (tmp_path / "data").write_text(content, "utf-8")
    done = cli("s.yaml", "--markdown", "data")
    assert (done.returncode, "already reads" in done.stderr) == (2, True)
    assert (tmp_path / "data").read_text("utf-8") == content


def test_an_empty_file_or_an_earlier_report_is_replaced(tmp_path, cli):
    options = [word for format in FORMATS for word in (f"--{format}", format)]
    for format in FORMATS:
        (tmp_path / format).touch()
    assert [cli("s.yaml", *options).returncode for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("option", ["--html", "--json"])
def test_a_forgotten_file_name_does_not_cost_a_shard(tmp_path, cli, option):
    for n in (1, 2):
        cli("s.yaml", "--shard", f"{n}/2", "--json", f"{n}.json")
    before = contents(tmp_path)
    assert (cli("report", option, "1.json", "2.json").returncode, contents(tmp_path)) == (2, before)
    assert [cli("report", option, "all", "1.json", "2.json").returncode for _ in range(2)] == [0, 0]


def test_write_report_replaces_only_its_own_format(tmp_path):
    run = parity_run.run(tmp_path / "s.yaml")
    for format in FORMATS * 2:
        parity_run.write_report(format, run, tmp_path / format)
    before = contents(tmp_path)
    for format in FORMATS:
        for other in before.keys() - {format}:
            with pytest.raises(parity_run.UsageError, match="was kept"):
                parity_run.write_report(format, run, tmp_path / other)
    assert contents(tmp_path) == before


def test_models_of_one_name_have_a_reproducer_each_and_a_rerun_has_the_same(tmp_path, cli):
    def reproducer(folder):
        cli(f"{folder}/s.yaml", "--json", "r.json", "--junit", "junit.xml")
        cases = json.loads((tmp_path / "r.json").read_text())["cases"]
        (case,) = (case for case in cases if case["diagnosis"])
        assert case["id"] == "s.model.parity[tract]"
        attached = [line for line in (tmp_path / "junit.xml").read_text().split("\n") if "ATTACHMENT" in line]
        assert ["/report.md]]" in line for line in attached] == [True]
        assert (tmp_path / case["diagnosis"]["reproducer"] / "report.md").exists()
        return case["diagnosis"]["reproducer"]

    for folder in "ab":
        shutil.copytree(FAULTS / "lstm_reverse", tmp_path / folder)
        (tmp_path / folder / "s.yaml").write_text(
            "models: [{path: model.onnx, inputs: {'*': {file: inputs.npz}}}]"
        )
    assert reproducer("a") == reproducer("a") != reproducer("b")


def test_each_call_on_a_model_in_memory_has_its_own_reproducer(tmp_path):
    folders = set()
    for _ in range(2):
        with pytest.raises(parity_run.ParityError) as raised:
            parity_run.assert_parity(
                onnx.load(FAULTS / "lstm_reverse/model.onnx"),
                {"*": {"file": FAULTS / "lstm_reverse/inputs.npz"}},
                reproducers=tmp_path / "out",
            )
        folders |= {Path(case.diagnosis.reproducer) for case in raised.value.run.cases if case.diagnosis}
    assert (len(folders), set((tmp_path / "out").iterdir())) == (2, folders)


@pytest.mark.parametrize(
    ("stored", "keys"),
    [
        ({"x": X, "y": X}, ""),
        ({"x": X, "labels": X}, ""),
        ({"x": X}, "inputs: {x: {fill: 2}}"),
        ({"turn_0/x": X, "turn_1/x": X}, "carry: {y: x}, steps: 2"),
    ],
)
def test_record_keeps_values_that_it_did_not_write(tmp_path, cli, stored, keys):
    np.savez(tmp_path / "g.npz", **stored)
    (tmp_path / "s.yaml").write_text(f"models: [{{path: m.onnx, golden: g.npz, {keys}}}]")
    before = contents(tmp_path)
    done = cli("record", "s.yaml", "--force")
    assert (done.returncode, "did not write it" in done.stdout, contents(tmp_path)) == (1, True, before)


def test_record_adds_outputs_to_a_file_of_inputs(tmp_path, cli):
    np.savez(tmp_path / "g.npz", x=X)
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx, golden: g.npz}]")
    assert cli("record", "s.yaml", "--force").returncode == 0
    with np.load(tmp_path / "g.npz") as stored:
        np.testing.assert_array_equal(stored["x"], X)
        np.testing.assert_allclose(stored["y"], np.tanh(X @ WEIGHTS), atol=1e-5)


@pytest.mark.parametrize("closed", [False, True], ids=["reader gone", "closed"])
@pytest.mark.parametrize(("weights", "code"), [(WEIGHTS, 0), (-WEIGHTS, 1)], ids=["green", "red"])
def test_the_report_and_the_verdict_do_not_need_a_reader(tmp_path, closed, weights, code):
    build(tmp_path / "other.onnx", w=weights)
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx, engines: {tract: {path: other.onnx}}}]")
    source, sink = os.pipe()
    os.close(source)
    done = subprocess.run(
        [sys.executable, "-m", "parity_run", "s.yaml", "-v", "--no-diagnose", "--json", "r.json"],
        cwd=tmp_path,
        stdout=sink,
        stderr=sink,
        preexec_fn=partial(os.closerange, 0, 3) if closed else None,
        timeout=240,
    )
    os.close(sink)
    outcomes = [case["outcome"] for case in json.loads((tmp_path / "r.json").read_text())["cases"]]
    assert (done.returncode, outcomes.count("passed"), outcomes.count("failed")) == (
        code,
        3 if code else 5,
        code,
    )


def test_no_room_for_temporary_files_is_an_error_of_the_cases(tmp_path, cli):
    (tmp_path / "scratch").mkdir()
    options = {
        "preexec_fn": partial(resource.setrlimit, resource.RLIMIT_FSIZE, (16, 16)),
        "env": os.environ | {"TMPDIR": str(tmp_path / "scratch"), "PYTHONDONTWRITEBYTECODE": "1"},
    }
    done = cli("s.yaml", **options)
    assert (done.returncode, "set TMPDIR" in done.stdout) == (1, True)
    done = cli("init", "m.onnx", **options)
    assert (done.returncode, "set TMPDIR" in done.stderr) == (2, True)
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("command", ["run", "init", "report", "validate"])
def test_an_address_in_place_of_a_file_is_shown_without_its_secrets(cli, command):
    done = cli(command, "https://me:SECRET@example.invalid/m.onnx?token=SECRET")
    assert (done.returncode, "example.invalid" in done.stderr, "SECRET" in done.stderr) == (2, True, False)
