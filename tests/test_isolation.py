"""Aborts, hangs, kills and signals cost only what they must, and leave nothing behind."""

import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

from building import build, fault_entry
from parity_run.execute.memory import memory_needed
from parity_run.plan import Selection, make_plan
from parity_run.process.schedule import Schedule, Sized, largest_first
from parity_run.suite import load_suites
from waiting import wait_until

HEALTHY = "- {name: healthy, path: m.onnx}\n"
wait_for = partial(wait_until, seconds=60)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def in_a_guest(tmp_path_factory):
    """The key that gives an engine a process of its own: this interpreter, by another name."""
    (link := tmp_path_factory.mktemp("guest") / "environment").symlink_to(sys.prefix)
    return f"python: '{link / os.path.relpath(sys.executable, sys.prefix)}'"


@pytest.fixture
def hanging(tmp_path):
    """Starts a run that hangs in a load. Gives its process, and a function that waits for the stuck one."""
    started, pid_file = [], tmp_path / "pid"

    def stuck():
        pid = wait_for(lambda: pid_file.exists() and pid_file.read_text())
        pid_file.unlink()
        return psutil.Process(int(pid))

    def start(more=""):
        build(tmp_path / "m.onnx")
        engine = f"{{fault: hang, at: load, pid_file: '{pid_file}', {more}}}"
        entry = f"- {{name: hang, path: m.onnx, engines: {{faulty: {engine}}}}}\n"
        (tmp_path / "s.yaml").write_text(f"models:\n{entry}{HEALTHY}")
        (tmp_path / "temp").mkdir()
        command = [sys.executable, "-m", "parity_run", "s.yaml", "-j1", "--no-diagnose", "--json", "r.json"]
        environment = os.environ | {"TMPDIR": str(tmp_path / "temp")}
        parent = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE)
        started.append(parent)
        return parent, stuck

    yield start
    for parent in started:
        parent.kill()


def test_one_suite_of_every_trouble(tmp_path, cli):
    build(tmp_path / "m.onnx")
    (tmp_path / "garbage.onnx").write_bytes(bytes(range(100, 164)))
    (tmp_path / "pointer.onnx").write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    )
    (tmp_path / "s.yaml").write_text(
        "models:\n"
        + "".join(map(fault_entry, ["lstm_reverse", "expand_matmul", "gather_nd_negative"]))
        + fault_entry("optimiser_hang", "timeout: 1.5")
        + HEALTHY
        + "- {path: missing.onnx}\n- {path: garbage.onnx}\n- {path: pointer.onnx}\n"
    )

    def cases(*options):
        assert cli("s.yaml", "--no-diagnose", "--json", "r.json", *options).returncode == 1
        return {case["id"]: case for case in json.loads((tmp_path / "r.json").read_text())["cases"]}

    def findings(found):
        return {
            name: (case["outcome"], [out["max_abs"] for out in case["outputs"]])
            for name, case in found.items()
        }

    found, by_model = cases("-j1"), {}
    for case in found.values():
        by_model.setdefault(case["model"], []).append(case["outcome"][0])
    assert {model: "".join(letters) for model, letters in by_model.items()} == {
        "lstm_reverse": "pppfs",
        "expand_matmul": "pppfs",
        "gather_nd_negative": "pppes",
        "optimiser_hang": "ppees",
        "healthy": "ppppp",
        "missing": "sssss",
        "garbage": "pffes",
        "pointer": "pffes",
    }
    assert (
        "tract crashed at stage run: assertion failed"
        in found["s.gather_nd_negative.parity[tract]"]["message"]
    )
    assert "tract timed out at stage optimise" in found["s.optimiser_hang.load[tract]"]["message"]
    assert findings(cases("-j3", "-k", "parity and not hang")).items() <= findings(found).items()


@pytest.mark.parametrize("guest", [False, True], ids=["worker", "guest"])
@pytest.mark.parametrize("at", ["load", "run"])
@pytest.mark.parametrize(("fault", "kind"), [("refuse", "refused"), ("abort", "crash"), ("hang", "timeout")])
def test_a_fault_costs_only_the_cases_of_its_own_engine(tmp_path, run, in_a_guest, fault, kind, at, guest):
    build(tmp_path / "m.onnx")
    engine = f"{{fault: {fault}, at: {at}, {in_a_guest if guest else ''}}}"
    timeout = 1 if fault == "hang" else 60
    cases = run(f"models: [{{path: m.onnx, timeout: {timeout}, engines: {{faulty: {engine}, tract: {{}}}}}}]")
    assert cases.pop("probe[faulty]").outcome == "skipped"
    red = [name for name, case in cases.items() if case.outcome != "passed"]
    assert red == (["load[faulty]", "parity[faulty]"] if at == "load" else ["parity[faulty]"])
    found = cases[red[0]].fault
    assert (found.engine, found.kind, found.stage) == ("faulty", kind, at)


def test_an_abort_costs_only_its_own_case_of_a_model(tmp_path, run):
    build(tmp_path / "m.onnx")
    cases = run("models: [{path: m.onnx, seed: [0, 1], engines: {faulty: {fault: abort}, tract: {}}}]")
    outcomes = [case.outcome for case in cases.values()]
    assert outcomes == ["passed"] * 4 + ["error"] * 2 + ["passed"] * 2 + ["skipped", "passed"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_with_reports_in_which_nothing_unfinished_passed(tmp_path, hanging, stop):
    parent, stuck = hanging()
    worker = stuck()
    parent.send_signal(stop)
    assert b"10 cases not finished" in parent.communicate(timeout=30)[0]
    assert parent.returncode == 130
    record = json.loads((tmp_path / "r.json").read_text())
    assert record["interrupted"]
    assert {case["outcome"] for case in record["cases"]} == {"error"}
    assert not alive(worker)
    assert not list((tmp_path / "temp").iterdir())


@pytest.mark.parametrize("guest", [False, True], ids=["worker", "guest"])
def test_nothing_outlives_a_parent_that_is_killed(tmp_path, hanging, in_a_guest, guest):
    parent, stuck = hanging(in_a_guest if guest else "")
    stuck()
    family = psutil.Process(parent.pid).children(recursive=True)
    parent.kill()
    wait_for(lambda: not any(map(alive, family)))
    assert not list((tmp_path / "temp").iterdir())


@pytest.mark.parametrize(("ending", "kind"), [(signal.SIGKILL, "memory"), (signal.SIGSEGV, "crash")])
def test_a_death_counts_once_it_happens_in_a_fresh_process(tmp_path, hanging, ending, kind):
    parent, stuck = hanging()
    for _ in range(2):
        (victim := stuck()).send_signal(ending)
        wait_for(lambda victim=victim: not alive(victim))
    assert parent.wait(60) == 1
    cases = {case["id"]: case for case in json.loads((tmp_path / "r.json").read_text())["cases"]}
    fault = cases["s.hang.load[faulty]"]["fault"]
    assert (fault["engine"], fault["kind"], fault["stage"]) == ("faulty", kind, "load")
    assert cases["s.healthy.parity[tract]"]["outcome"] == "passed"


def test_a_worker_that_was_damaged_earlier_does_not_fail_the_next_model(tmp_path, run, pipeline):
    build(tmp_path / "m.onnx")
    run(f"models:\n{HEALTHY}")
    os.kill(pipeline.pool._idle[0].pid, signal.SIGSEGV)
    assert {case.outcome for case in run(f"models:\n{HEALTHY}").values()} == {"passed"}


def test_large_models_go_first_and_no_more_at_once_than_memory_holds(tmp_path):
    for name, megabytes in [("a", 0), ("b", 100), ("c", 200), ("d", 20)]:
        with (tmp_path / f"{name}.onnx").open("wb") as file:
            file.truncate(megabytes * 2**20)
    (tmp_path / "s.yaml").write_text("models: [{path: '*.onnx'}]")
    jobs = make_plan(load_suites([tmp_path / "s.yaml"]), Selection()).jobs
    work = largest_first(Sized(Path(job.path_of("tract")).stem, memory_needed(job)) for job in jobs)
    schedule = Schedule(work, 8, free_memory=lambda: 1500 * 2**20)
    batches = [schedule.take() for _ in range(3)]
    assert [batch.items for batch in batches] == [["c"], ["d"], ["a"]]
    schedule.finish(batches[0])
    assert (schedule.take().items, schedule.take()) == (["b"], None)
