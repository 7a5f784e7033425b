"""What a job is reckoned to take, and what happens where memory is short all the same."""

import json
import sys
from functools import partial

import numpy as np
import pytest

from building import build
from parity_run.execute.memory import memory_for_search, memory_needed
from parity_run.plan import Selection, make_plan
from parity_run.suite import load_suites

MIB = 2**20
FREE = "(float[N,M] x) => (float[N,M] y) { y = Relu(x) }"


def job_for(folder, graph, settings="", checks="parity"):
    build(folder / "m.onnx", graph)
    (folder / "s.yaml").write_text(f"models: [{{path: m.onnx, checks: {checks}, {settings}}}]")
    return make_plan(load_suites([folder / "s.yaml"]), Selection()).jobs[0]


@pytest.mark.parametrize(
    ("graph", "settings", "tensor_mib"),
    [
        ("(float[4,4] x) => (float[4,4] y) { y = Relu(x) }", "", 0),
        ("(float[4096,4096] x) => (float[4096,4096] y) { y = Relu(x) }", "", 128),
        ("(float16[64,64,64,64] x) => (double[64,64,64,64] y) { y = Cast<to=11>(x) }", "", 160),
        (FREE, "dims: {N: [1, 4096, 2], M: 4096}", 128),
        (FREE, "dims: {N: {min: 1, max: 4096}, M: N}", 128),
        (FREE, "inputs: {x: {shape: [4096, 4096]}}", 128),
        ("(float[N,M] x) => (float[A,B] y) { y = Relu(x) }", "dims: {N: 4096, M: 4096}", 128),
        (FREE, "inputs: {x: {file: x.npy}}", 32),
        (FREE, "inputs: {misspelt: {shape: [4096]}}", 0),
    ],
)
def test_each_engine_is_reckoned_with_the_inputs_and_outputs(tmp_path, graph, settings, tensor_mib):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "f4", (2048, 2048))
    assert memory_needed(job_for(tmp_path, graph, settings)) // MIB == 2 * tensor_mib


def test_probes_are_reckoned_with_their_copies(tmp_path):
    job = job_for(tmp_path, FREE, "dims: {N: 4096, M: 4096}", checks="[parity, probe]")
    assert memory_needed(job) // MIB == 2 * 4 * 128


def test_a_search_is_reckoned_with_its_guests(tmp_path):
    assert memory_for_search(job_for(tmp_path, FREE, "dims: {N: 4096, M: 4096}")) // MIB == 512 + 3 * 128


SHORT = """
import os, pathlib, signal, psutil

def run(x):
    tries = pathlib.Path(__file__).with_name("tries")
    with tries.open("a") as file:
        file.write("x")
    if len(tries.read_text()) in {fatal}:
        os.kill({victim}, signal.SIGKILL)
        os._exit(1)
    return x.clip(0) + {error}

def build():
    return run
"""
GUEST, WORKER = "os.getpid()", "psutil.Process().parents()[1].pid"  # the fork server is between them
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it relies on SIGKILL and RLIMIT_AS")


@pytest.fixture
def cases_of(tmp_path, cli):
    def run(entries, *words, **options):
        build(tmp_path / "m.onnx", FREE)
        defaults = "defaults: {checks: parity, dims: {N: 2, M: 2}}"
        (tmp_path / "s.yaml").write_text(f"{defaults}\nmodels: [{entries}]")
        cli("s.yaml", "--json", "r.json", *words, **options)
        cases = json.loads((tmp_path / "r.json").read_text())["cases"]
        by_id = {case["id"]: case for case in cases}
        assert len(by_id) == len(cases)
        return by_id

    return run


KILLING = "{name: short, path: m.onnx, engines: {function: {call: 'short.py:build'}}}"
OTHER = "{name: other, path: m.onnx}"


@linux_only
@pytest.mark.parametrize(
    ("victim", "fatal", "jobs", "outcome"),
    [
        (GUEST, [1], 2, "passed"),
        (GUEST, [1], 1, "error"),
        (WORKER, [1, 2], 2, "passed"),
        (WORKER, range(99), 2, "error"),
    ],
)
def test_what_is_killed_beside_other_jobs_runs_again_alone(tmp_path, cases_of, victim, fatal, jobs, outcome):
    (tmp_path / "short.py").write_text(SHORT.format(victim=victim, fatal=fatal, error=0))
    cases = cases_of(f"{KILLING}, {OTHER}", "-j", jobs, "--no-diagnose")
    case = cases["s.short.parity[function]"]
    assert (case["outcome"], "lack of memory" in case["message"]) == (outcome, outcome == "error")
    assert cases["s.other.parity[tract]"]["outcome"] == "passed"


@linux_only
def test_what_does_not_fit_alone_is_an_error_that_says_so(cases_of):
    import resource

    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (3 * 2**30, 3 * 2**30))
    large = "{name: large, path: m.onnx, dims: {N: 30000, M: 30000}}"
    cases = cases_of(f"{large}, {OTHER}", "-j2", "--no-diagnose", preexec_fn=limit)
    case = cases["s.large.parity[tract]"]
    assert (case["outcome"], "lack of memory" in case["message"]) == ("error", True)
    assert cases["s.other.parity[tract]"]["outcome"] == "passed"


@linux_only
@pytest.mark.parametrize(("jobs", "ends_early"), [(1, True), (2, False)])
def test_a_search_whose_worker_is_killed_beside_others_runs_again(tmp_path, cases_of, jobs, ends_early):
    (tmp_path / "short.py").write_text(SHORT.format(victim=WORKER, fatal=[3], error=1))
    cases = cases_of(f"{KILLING}, {KILLING.replace('short,', 'second,')}", "-j", jobs)
    assert len((tmp_path / "tries").read_text()) >= 3
    assert ("ended early" in json.dumps(cases)) == ends_early
