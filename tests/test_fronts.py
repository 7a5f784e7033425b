"""One suite gives the same outcomes however it is run, and parsers that are not ours read them."""

import hashlib
import json
import shutil
import subprocess
import sys

import junitparser
import pytest

import parity_run
from building import WEIGHTS, build, fault_entry
from clusters import LocalDask, serving

pytestmark = pytest.mark.xdist_group("fronts")

SUITE = """
models:
- {{path: good.onnx}}
- {{path: absent.onnx}}
- {{name: wrong, path: good.onnx, engines: {{tract: {{path: other.onnx}}}}}}
- {{name: known, path: good.onnx, engines: {{tract: {{path: other.onnx, expect: {{mismatch: true}}}}}}}}
- {{path: fetched.onnx, source: {{url: "{url}", sha256: {sha256}}}}}
"""
RESULTS = {
    "good": ["passed"] * 5,
    "absent": ["skipped"] * 5,
    "wrong": ["passed"] * 3 + ["failed", "skipped"],
    "known": ["passed"] * 5,
    "fetched": ["passed"] * 5,
    "gather_nd_negative": ["passed"] * 3 + ["error", "skipped"],
}
NAMES = ("status", "load[ort]", "load[tract]", "parity[tract]", "probe[tract]")
OUTCOMES = {
    f"s.{model}.{name}": outcome
    for model, outcomes in RESULTS.items()
    for name, outcome in zip(NAMES, outcomes, strict=True)
}


def write_suite(folder, url):
    build(folder / "other.onnx", w=WEIGHTS + 1)
    sha256 = hashlib.sha256(build(folder / "good.onnx").read_bytes()).hexdigest()
    (folder / "s.yaml").write_text(SUITE.format(url=url, sha256=sha256) + fault_entry("gather_nd_negative"))


@pytest.fixture
def suite(tmp_path):
    with serving(build(tmp_path / "good.onnx").read_bytes(), lambda port: True) as url:
        write_suite(tmp_path, url)
        yield tmp_path / "s.yaml"


def in_json(path):
    return {case["id"]: case["outcome"] for case in json.loads(path.read_text())["cases"]}


def in_junit(path):
    words = {junitparser.Failure: "failed", junitparser.Error: "error", junitparser.Skipped: "skipped"}
    return {
        f"{case.classname}.{case.name}": words[type(case.result[0])] if case.result else "passed"
        for suite in junitparser.JUnitXml.fromfile(str(path))
        for case in suite
    }


def test_the_command_line_and_its_junit_in_python(suite, cli, tmp_path):
    assert cli(suite, "--no-diagnose", "--json", "r.json", "--junit", "r.xml").returncode == 1
    assert in_json(tmp_path / "r.json") == in_junit(tmp_path / "r.xml") == OUTCOMES


@pytest.mark.needs("node")
def test_its_junit_in_a_parser_from_npm(suite, cli, tmp_path):
    npm = shutil.which("npm")
    flags = ["--prefix=.", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", "--no-save"]
    subprocess.run([npm, "install", *flags, "junit2json@4.0.0"], cwd=tmp_path, check=True, timeout=200)
    cli(suite, "--no-diagnose", "--junit", "r.xml")
    program = """
        import { parse } from "junit2json";
        import { readFileSync } from "node:fs";
        console.log(JSON.stringify(await parse(readFileSync("r.xml", "utf8"))));
    """
    root = json.loads(subprocess.check_output(["node", "--input-type=module", "-e", program], cwd=tmp_path))
    (found,) = root["testsuite"]
    cases = {f"{case['classname']}.{case['name']}": case for case in found["testcase"]}
    words = {"failure": "failed", "error": "error", "skipped": "skipped"}
    outcomes = {
        name: next((word for element, word in words.items() if element in case), "passed")
        for name, case in cases.items()
    }
    assert outcomes == OUTCOMES
    assert (root["tests"], root["failures"], root["errors"], found["skipped"]) == (30, 1, 1, 7)
    assert "s.yaml:5\nRerun: parity-run " in cases["s.wrong.parity[tract]"]["failure"][0]["inner"]


def test_the_api(suite):
    run = parity_run.run(suite, diagnose=0)
    assert ({case.id: case.outcome for case in run.cases}, run.exit_code) == (OUTCOMES, 1)


def test_pytest_on_two_processes(suite, tmp_path):
    command = [sys.executable, "-m", "pytest", "s.yaml", "-n", "2", "--parity-diagnose=0", "--junitxml=r.xml"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=240).returncode == 1
    assert {
        name.replace("s.yaml", "s"): word for name, word in in_junit(tmp_path / "r.xml").items()
    } == OUTCOMES


def test_three_merged_shards(suite, cli, tmp_path):
    for shard in "123":
        cli(suite, "--no-diagnose", "--shard", f"{shard}/3", "--json", f"{shard}.json")
    assert cli("report", "3.json", "1.json", "2.json", "--json", "r.json").returncode == 1
    assert list(in_json(tmp_path / "r.json").items()) == list(OUTCOMES.items())


def test_a_cluster_that_loses_a_worker_midway(cli, tmp_path):
    lost = []

    def kill_the_first_caller(port):
        if lost:
            return True
        lost.append(cluster.worker_at(port))
        lost[0].kill()
        return False

    model = build(tmp_path / "good.onnx").read_bytes()
    with LocalDask(tmp_path / "dask") as cluster, serving(model, kill_the_first_caller) as url:
        write_suite(tmp_path, url)
        cluster.add_workers(2)
        done = cli("s.yaml", "--no-diagnose", "--cluster", cluster.address, "--json", "r.json")
        assert [worker.poll() is None for worker in cluster.workers].count(True) == len(lost) == 1
    assert (done.returncode, done.stderr, in_json(tmp_path / "r.json")) == (1, "", OUTCOMES)
    cases = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert all(case["host"].startswith("tcp://127.0.0.1:") for case in cases)
