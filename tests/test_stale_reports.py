"""Which earlier reports a command removes when it produces no results."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

import parity_run
from building import build
from conftest import ROOT
from waiting import wait_until

FORMATS = ["junit", "json", "html", "markdown"]
REPORT_OPTIONS = [word for name in FORMATS for word in (f"--{name}", f"out/{name}")]
INVALID_SUITE = "models: [{}]"
PYTEST_JUNIT = (
    '<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests">'
    '<testsuite name="parity-run" errors="0" failures="0" skipped="0" tests="0" /></testsuites>'
)


@pytest.fixture(scope="module")
def passed_run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("passed")
    build(directory / "m.onnx")
    (directory / "s.yaml").write_text("models: [{path: m.onnx, checks: parity}]")
    run = parity_run.run(directory / "s.yaml")
    for name in FORMATS:
        parity_run.write_report(name, run, directory / "out" / name)
    return directory


@pytest.fixture(autouse=True)
def earlier_reports(tmp_path, passed_run_directory):
    shutil.copytree(passed_run_directory, tmp_path, dirs_exist_ok=True)


def snapshot_tree(directory):
    return {
        path.relative_to(directory).as_posix(): path.is_file()
        and (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_mode)
        for path in directory.rglob("*")
    }


@pytest.mark.parametrize(
    "command",
    [
        "s.yaml --changed",
        "s.yaml --fail-on lost",
        "s.yaml --baseline missing.json",
        "s.yaml --baseline m.onnx",
        "s.yaml --baseline out/json",
        "s.yaml --engine trakt",
        "s.yaml --reference trakt",
        "s.yaml -k (parity",
        "s.yaml --shard 3/2",
        "missing.yaml",
        "invalid.yaml --changed",
        "invalid.yaml -k (parity",
        "invalid.yaml --baseline missing.json",
        "diagnose s.yaml --changed",
        "report missing.json",
    ],
)
def test_usage_error_changes_no_file(tmp_path, cli, command):
    (tmp_path / "invalid.yaml").write_text(INVALID_SUITE)
    before = snapshot_tree(tmp_path)
    assert cli(*command.split(), *REPORT_OPTIONS).returncode == 2
    assert snapshot_tree(tmp_path) == before


def test_rejected_report_path_changes_no_file_and_creates_no_directory(tmp_path, cli):
    before = snapshot_tree(tmp_path)
    done = cli("s.yaml", "--junit", "out/junit", "--markdown", "new/summary.md", "--json", "out/html")
    assert (done.returncode, snapshot_tree(tmp_path)) == (2, before)


def test_unreachable_cluster_changes_no_file(tmp_path, cli):
    (tmp_path / "out/junit").chmod(0o600)
    before = snapshot_tree(tmp_path)
    environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{not_listening.getsockname()[1]}"
        done = cli("s.yaml", "--cluster", address, *REPORT_OPTIONS, env=environment)
    assert (done.returncode, snapshot_tree(tmp_path)) == (2, before)


@pytest.mark.parametrize(
    "suite",
    [
        INVALID_SUITE,
        "models: [",
        "models: [{path: m.onnx, reference: trakt}]",
        "models: [{path: '${MODEL}'}]",
    ],
)
def test_invalid_suite_removes_reports_and_keeps_saved_results(tmp_path, cli, suite):
    (tmp_path / "s.yaml").write_text(suite)
    expected = {"json": snapshot_tree(tmp_path / "out")["json"]}
    done = cli("s.yaml", *REPORT_OPTIONS, env=os.environ | {"MODEL": "https://example.invalid/m.onnx"})
    assert (done.returncode, snapshot_tree(tmp_path / "out")) == (2, expected)


def test_reports_of_version_0_1_are_recognized(tmp_path, cli):
    shutil.copy(ROOT / "tests/release_0_1/diagnosed.json", tmp_path / "out/json")
    (tmp_path / "out/junit").write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<testsuites name="parity-run" tests="0" failures="0" errors="0" time="0.000" />\n'
    )
    before = snapshot_tree(tmp_path / "out")
    assert cli("s.yaml", *REPORT_OPTIONS).returncode == 0
    after = snapshot_tree(tmp_path / "out")
    assert [name for name in FORMATS if after[name] == before[name]] == []


@pytest.mark.parametrize("suite", [INVALID_SUITE, "models: [{path: m.onnx}]"])
def test_junit_file_of_another_tool_is_kept(tmp_path, cli, suite):
    (tmp_path / "s.yaml").write_text(suite)
    (tmp_path / "out/junit").write_text(PYTEST_JUNIT)
    assert cli("s.yaml", "--junit", "out/junit").returncode == 2
    assert (tmp_path / "out/junit").read_text() == PYTEST_JUNIT


def test_write_report_keeps_the_junit_file_of_another_tool(tmp_path):
    (tmp_path / "out/junit").write_text(PYTEST_JUNIT)
    with pytest.raises(parity_run.UsageError):
        parity_run.write_report("junit", parity_run.run(tmp_path / "s.yaml"), tmp_path / "out/junit")
    assert (tmp_path / "out/junit").read_text() == PYTEST_JUNIT


def stop_hanging_run(directory, stop_signal):
    engine = {"fault": "hang", "pid_file": str(directory / "hanging")}
    (directory / "s.yaml").write_text(
        json.dumps({"models": [{"path": "m.onnx", "engines": {"faulty": engine}}]})
    )
    command = [sys.executable, "-m", "parity_run", "s.yaml", *REPORT_OPTIONS]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until((directory / "hanging").exists)
        finally:
            process.send_signal(stop_signal)


def test_killed_run_leaves_saved_results_and_no_stale_report(tmp_path):
    expected = {"json": snapshot_tree(tmp_path / "out")["json"]}
    stop_hanging_run(tmp_path, signal.SIGKILL)
    assert snapshot_tree(tmp_path / "out") == expected


def test_interrupted_run_writes_new_results(tmp_path):
    stop_hanging_run(tmp_path, signal.SIGINT)
    assert json.loads((tmp_path / "out/json").read_text())["interrupted"]
    assert sorted(os.listdir(tmp_path / "out")) == sorted(FORMATS)
