"""`launcher` and `env` change one engine's process, and nothing that they start outlives it."""

import json
import platform
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

from building import build
from waiting import wait_until

pytestmark = pytest.mark.needs("shell")

# One child stays in its group and keeps the engine's pipes. One leaves its session, and one its environment.
LEAVES_CHILDREN = f"""
sleep 600 & echo $! >> "$0.pids"
('{sys.executable}' -c 'import os, time; os.setsid(); time.sleep(600)' & echo $! >> "$0.pids")
env -i sleep 600 & echo $! >> "$0.pids"
echo $$ >> "$0.pids"
exec "$@"
"""


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def suite(engines, **keys):
    return json.dumps({"models": [{"path": "m.onnx", "engines": engines, **keys}]})


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def await_the_end_of(pid_file):
    pids = [int(word) for word in pid_file.read_text().split()]
    assert len(pids) >= 4
    wait_until(lambda: all(map(is_gone, pids)), seconds=20)


@pytest.fixture(autouse=True)
def model(tmp_path):
    build(tmp_path / "m.onnx")


def test_each_label_has_its_own_launcher_and_variables(tmp_path, run):
    script(
        tmp_path / "tell",
        'echo "a banner"; echo "$1 $WHO $ORT_DISABLE_TELEMETRY" >> "$0.log"; shift; exec "$@"',
    )
    engines = {
        "a": {"use": "tract", "launcher": ["./tell", "two words"], "env": {"WHO": "$HOME"}},
        "b": {"use": "ort", "launcher": ["./tell", 1], "env": {"WHO": 2, "ORT_DISABLE_TELEMETRY": 0}},
    }
    cases = run(suite(engines))
    assert [case.message for case in cases.values() if case.outcome != "passed"] == []
    assert sorted((tmp_path / "tell.log").read_text().splitlines()) == ["1 2 1", "two words $HOME 1"]


def test_env_alone_reaches_that_engine_and_no_other(run):
    engines = {"broken": {"use": "tract", "env": {"PYTHONHOME": "/nowhere"}}, "tract": {}}
    cases = run(suite(engines))
    assert cases["parity[broken]"].fault.kind == "unavailable"
    assert cases["parity[tract]"].outcome == "passed"


def test_nothing_starts_until_the_suite_runs(tmp_path, cli):
    script(tmp_path / "base/mark", 'touch "$0.ran"; exec "$@"')
    (tmp_path / "base/base.yaml").write_text("defaults: {engines: {tract: {launcher: [./mark]}}}")
    (tmp_path / "s.yaml").write_text("extends: base/base.yaml\nmodels: [{path: m.onnx}]")
    for command in ("validate", "list", "fetch"):
        assert cli(command, "s.yaml").returncode == 0
    assert not (tmp_path / "base/mark.ran").exists()
    assert cli("s.yaml").returncode == 0
    assert (tmp_path / "base/mark.ran").exists()


@pytest.mark.parametrize(
    ("launcher", "words"),
    [
        (["no-such-launcher"], "cannot start no-such-launcher"),
        (["sh", "-c", "echo unknown CPU >&2; exit 3"], "exit status 3; it last printed: unknown CPU"),
        (["echo"], "echo cannot run it"),
    ],
)
def test_a_launcher_that_fails_is_an_error_that_no_expectation_excuses(run, launcher, words):
    case = run(suite({"tract": {"launcher": launcher, "expect": {"load_error": "."}}}))["load[tract]"]
    assert case.outcome == "error"
    assert words in case.message


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"launcher": "qemu -cpu Haswell"}, "as a list"), ({"env": {"A=1": "2"}}, "name of a variable")],
)
def test_a_command_in_one_string_is_refused(tmp_path, cli, keys, words):
    (tmp_path / "s.yaml").write_text(suite({"tract": keys}))
    done = cli("validate", "s.yaml")
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.parametrize(("fault", "kind"), [(None, None), ("abort", "crash"), ("hang", "timeout")])
def test_no_process_outlives_its_engine(tmp_path, cli, fault, kind):
    script(tmp_path / "leave", LEAVES_CHILDREN)
    engines = {"faulty": {"launcher": ["./leave"], "fault": fault}}
    (tmp_path / "s.yaml").write_text(suite(engines, checks="smoke", timeout=3 if fault == "hang" else 30))
    cli("s.yaml", "--no-diagnose", "--engine", "faulty", "--json", "r.json")
    (case,) = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert (case["fault"] and case["fault"]["kind"]) == kind
    await_the_end_of(tmp_path / "leave.pids")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_a_run_that_is_stopped(tmp_path, how):
    script(tmp_path / "leave", LEAVES_CHILDREN)
    engine = {"launcher": ["./leave"], "fault": "hang", "pid_file": str(tmp_path / "stuck")}
    (tmp_path / "s.yaml").write_text(suite({"faulty": engine}))
    command = [sys.executable, "-m", "parity_run", "s.yaml", "--no-diagnose"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as parent:
        try:
            wait_until((tmp_path / "stuck").exists)
        finally:
            parent.send_signal(how)
    await_the_end_of(tmp_path / "leave.pids")


@pytest.mark.needs("qemu")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates this machine's own Python")
def test_int8_saturates_on_an_emulated_haswell(tmp_path, run):
    """Without VNNI, ONNX Runtime adds pairs of products in 16 bits."""
    graph = "(uint8[1,16] x) => (int32[1,16] y) { y = MatMulInteger(x, w) }"
    build(tmp_path / "m.onnx", graph, w=np.full((16, 16), 127, np.int8))
    haswell = {"use": "ort", "launcher": ["qemu-x86_64", "-cpu", "Haswell"]}
    engines = {"haswell": haswell, "cured": haswell | {"session": {"session.x64quantprecision": "1"}}}
    cases = run(suite(engines, reference="onnx-reference", inputs={"x": {"fill": 255}}, checks="parity"))
    worst = cases["parity[haswell]"].outputs[0].worst
    assert (worst.got, worst.reference) == (8 * 32767, 16 * 255 * 127)
    assert cases["parity[cured]"].outcome == "passed"
