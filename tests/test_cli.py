"""The commands, their exit codes, and the files that they write."""

import json
import os
import resource
import subprocess
import sys

import pytest
from uv import find_uv_bin

from building import WEIGHTS, build
from conftest import ROOT


@pytest.fixture(autouse=True)
def suites(tmp_path):
    build(tmp_path / "m.onnx")
    build(tmp_path / "other.onnx", w=-WEIGHTS)
    (tmp_path / "good.yaml").write_text("defaults: {timeout: 50}\nmodels: [{path: m.onnx, seed: [1, 2]}]")
    (tmp_path / "bad.yml").write_text("models: [{path: m.onnx, engines: {tract: {path: other.onnx}}}]")


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["good.yaml"], 0, "6 passed, 0 failed, 0 skipped"),
        ([".", "--no-diagnose"], 1, "Rerun: parity-run bad.yml -k 'bad.m.parity[tract]'"),
        (["good.yaml", "-k", "load"], 0, "nothing was compared"),
        (["good.yaml", "-k", "nothing"], 5, "No case was selected"),
        (["good.yml"], 2, 'Did you mean "good.yaml"'),
        (["good.yaml", "--engine", "trakt"], 2, 'Did you mean "tract"'),
        (["good.yaml", "-j", "0"], 2, "from 1"),
        (["good.yaml", "--junit", "m.onnx/junit.xml"], 2, "cannot write there"),
        (["--junit", "good.yaml", "bad.yml"], 2, "looks like a suite"),
        (["validate", "."], 0, "2 models, 11 cases"),
        (["list", "good.yaml", "-k", "seed=2", "-v"], 0, "good.m.parity[tract,seed=2]\n"),
        (["list", "-v", "good.yaml"], 0, "timeout: 50"),
        (["record", "good.yaml"], 2, "No selected model has a golden file"),
        (["--version"], 0, "parity-run 0."),
        (["--help"], 0, "exit codes"),
        ([], 2, "usage"),
    ],
)
def test_exit_codes_and_words(tmp_path, cli, words, code, said):
    done = cli(*words)
    assert (done.returncode, said in done.stdout + done.stderr) == (code, True)
    assert "\x1b" not in done.stdout
    assert (tmp_path / "good.yaml").exists()


def test_the_engine_can_come_from_the_environment(cli):
    done = cli("list", "bad.yml", env=os.environ | {"PARITY_RUN_ENGINE": "onnx-reference"})
    assert done.stdout.split() == [f"bad.m.{kind}[onnx-reference]" for kind in ("load", "parity", "probe")]


def test_after_the_first_failure_the_rest_does_not_look_passed(tmp_path, cli):
    assert cli("bad.yml", "good.yaml", "-x", "-j1", "--no-diagnose", "--json", "r.json").returncode == 1
    cases = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert {case["outcome"] for case in cases if case["suite"] == "good"} == {"skipped"}


def test_an_earlier_report_is_gone_even_when_the_suite_is_invalid(tmp_path, cli):
    assert cli("good.yaml", "--junit", "out/junit.xml").returncode == 0
    (tmp_path / "good.yaml").write_text("models: [{}]")
    assert cli("good.yaml", "--junit", "out/junit.xml").returncode == 2
    assert not list((tmp_path / "out").iterdir())


def test_a_report_that_does_not_fit_on_the_disk_is_not_left_in_part(tmp_path, cli):
    full = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))  # noqa: E731
    done = cli("good.yaml", "--html", "out/r.html", preexec_fn=full)
    assert (done.returncode, "cannot write there" in done.stderr, "6 passed" in done.stdout) == (
        2,
        True,
        True,
    )
    assert not list((tmp_path / "out").iterdir())


def test_the_parent_imports_no_engine_and_nothing_slow(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "parity_run", "good.yaml", "--junit", "j.xml"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"onnxruntime", "tract", "onnx", "numpy", "rich", "multiprocessing"}


def test_a_built_wheel_runs_outside_the_checkout(tmp_path, cli):
    uv = [find_uv_bin(), "--quiet"]
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path / "dist", ROOT], check=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    subprocess.run(
        [*uv, "pip", "install", "--no-deps", "-p", sys.executable, "--target", tmp_path / "site", wheel],
        check=True,
    )
    installed = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = [sys.executable, "-c", "import parity_run; print(parity_run.__file__)"]
    assert subprocess.check_output(where, env=installed, text=True).startswith(str(tmp_path))
    assert cli("good.yaml", "--html", "r.html", env=installed).returncode == 0
    assert json.loads(cli("schema", env=installed).stdout)["title"] == "parity-run suite"
