"""`--baseline` and `--fail-on`: a gate that goes wrong slowly turns red."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import parity_run
from building import build
from parity_run import UsageError, write_report

ADD = "(float[4] x) => (float[4] y, float[4] z) { y = Add(x, b) z = Neg(x) }"
ENTRY = "{path: m.onnx, checks: [load, parity], %s}"
AGAINST_OTHER = ENTRY % "engines: {other: {use: ort, path: other.onnx}}"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("m.onnx", ADD, b=1.0)


def suite(*entries, file="s.yaml"):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text("models:\n" + "".join(f"- {entry}\n" for entry in entries))
    return file


def save(*targets, **options):
    write_report("json", parity_run.run(*targets, diagnose=0, **options), "base.json")


def against(*targets, **options):
    return parity_run.run(*targets, baseline="base.json", diagnose=0, **options)


def changed(run):
    return {(change.kind, change.case) for change in run.changes.cases}


def test_nothing_changed_is_green_and_says_so(cli):
    cli(suite(ENTRY % ""), "--json", "base.json")
    done = cli("s.yaml", "--baseline", "base.json", "--fail-on", "lost,drift,slower")
    assert (done.returncode, done.stdout.splitlines()[0].rpartition(": ")[2]) == (0, "no case changed")


def test_a_suite_moved_to_a_subfolder_is_lost_in_every_report(cli):
    for name in "ab":
        suite(ENTRY.replace("m.onnx", "../m.onnx") % "", file=f"suites/{name}.yaml")
    cli("suites", "--json", "base.json")
    os.mkdir("suites/old")
    shutil.move("suites/b.yaml", "suites/old")
    assert cli("suites", "--strict", "--baseline", "base.json").returncode == 0
    reports = "--junit=r.xml", "--html=r.html", "--markdown=r.md", "--json=r.json"
    done = cli("suites", "--baseline", "base.json", "--fail-on", "lost", *reports)
    assert done.returncode == 1
    assert done.stdout.splitlines()[1].startswith("  lost b.m.parity[tract]: it was compared")
    failed = [
        case.get("classname")
        for case in ElementTree.parse("r.xml").iter("testcase")
        if case.findall("failure")
    ]
    assert failed == ["b.m"]
    for file in ("r.xml", "r.html", "r.md"):
        assert ": 1 lost" in Path(file).read_text("utf-8")
    assert cli("report", "r.json").stdout.splitlines()[:2] == done.stdout.splitlines()[:2]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("steps: 3, skip: for now", "now is not: for now"),
        ("steps: 3, outputs: {z: {ignore: true}}", "now are not: z"),
        ("steps: 2", "on 3 steps, and now on 2"),
    ],
)
def test_a_setting_that_checks_less_is_lost(keys, words):
    save(suite(ENTRY % "steps: 3"))
    run = against(suite(ENTRY % keys), fail_on="lost")
    (case,) = (case for case in run.cases if case.red)
    assert (case.id, case.failed_on) == ("s.m.parity[tract]", ["lost"])
    assert words in case.message


def test_an_engine_variable_left_in_place_is_lost(cli):
    cli(suite(ENTRY % ""), "--json", "base.json")
    command = "s.yaml", "--baseline", "base.json", "--fail-on", "lost"
    assert cli(*command, env=os.environ | {"PARITY_RUN_ENGINE": "ort"}).returncode == 1
    assert cli(*command, "-k", "ort").returncode == 0


@pytest.mark.parametrize("cut", ["exit_first", "interrupted"])
def test_a_run_that_was_cut_short_is_no_gate(cut):
    build("other.onnx", ADD, b=2.0)
    entries = AGAINST_OTHER, *(ENTRY % f"name: later{number}" for number in range(3))
    run = parity_run.run(suite(*entries), diagnose=0, jobs=1, exit_first=cut == "exit_first")
    run.interrupted = cut == "interrupted"
    write_report("json", run, "base.json")
    with pytest.raises(UsageError, match="cut short"):
        against("s.yaml", fail_on="lost")
    assert against("s.yaml").changes


def test_a_glob_that_lost_files_is_lost():
    os.mkdir("clips")
    for name in "abc":
        np.save(f"clips/{name}.npy", np.ones(4, "f"))
    save(suite(ENTRY % "samples: clips, inputs: {x: {file: '{sample}'}}"))
    os.remove("clips/b.npy")
    run = against("s.yaml", fail_on=["lost"])
    assert (run.exit_code, changed(run)) == (1, {("lost", "s.m.parity[tract,sample=b]")})
    assert [(one.what, one.now) for one in run.changes.differences] == [("file clips/b.npy", None)]


def test_a_data_set_that_lost_samples_is_lost():
    os.mkdir("clips")
    for name in "abc":
        np.save(f"clips/{name}.npy", np.ones(4, "f"))
    save(suite(ENTRY % "samples: {files: clips/*.npy, pass: 1}, inputs: {x: {file: '{sample}'}}"))
    os.remove("clips/b.npy")
    (change,) = against("s.yaml").changes.cases
    assert (change.kind, change.message) == ("lost", "it was compared on 3 samples, and now on 2")


@pytest.mark.parametrize(
    ("then", "now", "drifts"), [(1e-5, 6e-4, True), (0, 6e-4, True), (1e-4, 6e-4, False), (0, 1e-6, False)]
)
def test_drift_is_tenfold_and_over_a_hundredth_of_the_tolerance(then, now, drifts):
    build("other.onnx", ADD, b=1.0 + then)
    save(suite(AGAINST_OTHER))
    build("other.onnx", ADD, b=1.0 + now)
    assert against("s.yaml").exit_code == 0
    run = against("s.yaml", fail_on="drift")
    assert (run.exit_code, changed(run)) == ((1, {("drift", "s.m.parity[other]")}) if drifts else (0, set()))
    assert [one.what for one in run.changes.differences] == ["file other.onnx"]


def test_new_failures_and_fixes():
    build("other.onnx", ADD, b=1.0)
    save(suite(AGAINST_OTHER))
    build("other.onnx", ADD, b=2.0)
    assert changed(against("s.yaml")) == {("new failure", "s.m.parity[other]")}
    save("s.yaml")
    assert changed(against("s.yaml")) == set()
    build("other.onnx", ADD, b=1.0)
    assert changed(against("s.yaml")) == {("fixed", "s.m.parity[other]")}


def test_tags_and_shards_narrow_the_baseline_and_one_shard_tells_of_a_model_that_is_gone():
    entries = [ENTRY % f"name: {name}, tags: [{tag}]" for name, tag in zip("abcd", "xyxy", strict=True)]
    save(suite(*entries))
    assert changed(against("s.yaml", tags="x")) == set()
    suite(*entries[:3])
    assert changed(against("s.yaml", tags="x")) == set()
    assert changed(against("s.yaml", tags="y")) == {("lost", "s.d.parity[tract]")}
    found = [change for index in (1, 2) for change in changed(against("s.yaml", shard=(index, 2)))]
    assert found == [("lost", "s.d.parity[tract]")]
    suite(entries[0], entries[2].replace("[x]", "[y]"))
    assert changed(against("s.yaml", tags="x")) == {("lost", "s.c.parity[tract]")}


def test_settings_that_differ_are_named_and_secrets_are_not_stored():
    source = "source: {url: 'https://me:hunter2@example.invalid/m?key=hunter2', sha256: %s}"
    digest = parity_run.run(suite(ENTRY % "")).models["s.m"].files[0].sha256
    save(suite(ENTRY % f"{source % digest}, engines: {{tract: {{env: {{TOKEN: hunter2}}}}}}"))
    assert "hunter2" not in Path("base.json").read_text()
    run = against(suite(ENTRY % "tolerance: {abs: 0.5}"))
    assert ("tolerance.abs", None, "0.5") in [
        (one.what, one.then, one.now) for one in run.changes.differences
    ]


def test_results_of_the_first_release_are_a_baseline(cli):
    old = next(
        path
        for path in (Path(__file__).parent / "release_0_1").rglob("*.json")
        if '"cases"' in path.read_text()
    )
    compared = [case["id"] for case in json.loads(old.read_text())["cases"] if case["outputs"]]
    run = parity_run.run(suite(ENTRY % ""), baseline=old, changed=True)
    assert compared
    assert changed(run) >= {("lost", case) for case in compared if "parity" in case}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fail_on": "lost"}, "needs --baseline"),
        ({"changed": True}, "needs --baseline"),
        ({"baseline": "none.json"}, "cannot be read"),
        ({"baseline": "none.json", "fail_on": "lots"}, 'Did you mean "lost"'),
    ],
)
def test_a_wrong_call(options, words):
    with pytest.raises(UsageError, match=words):
        parity_run.run(suite(ENTRY % ""), **options)


def test_the_baseline_is_never_written_over(cli):
    cli(suite(ENTRY % ""), "--json", "base.json")
    before = Path("base.json").read_bytes()
    assert cli("s.yaml", "--baseline", "base.json", "--json", "base.json").returncode == 2
    assert Path("base.json").read_bytes() == before
