"""What every runtime must do, through the command line. tests/runtime_contracts.py describes each one."""

import json
import os
import re
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import pytest

from building import FAULTS, build
from parity_run.engines import runtime_for, runtime_names
from runtime_contracts import ENTRIES, TYPES
from site_path import python_path_with

OUTPUTS = "(float[2,3,4] x, float[4] w) => (float[2,3,4] z, float[2,3,4] a) { a = Neg(x) z = Sub(x, w) }"
LIBRARIES = {entry.library for entry in ENTRIES.values() if entry.library}


def save(path, graph):
    """With the domains that the graph's operators are in."""
    model = onnx.load(build(path, graph))
    known = {opset.domain for opset in model.opset_import}
    for domain in sorted({node.domain for node in model.graph.node} - known):
        model.opset_import.add(domain=domain, version=1)
    onnx.save(model, path)


def known_answers():
    """Each model's graph, and its inputs and outputs as numpy works them out."""
    x, w = np.arange(24, dtype="float32").reshape(2, 3, 4), np.float32([1, 2, 4, 8])
    inputs = ", ".join(f"{kind}[2] x_{dtype}" for dtype, kind in TYPES.items())
    outputs = ", ".join(f"{kind}[4] y_{dtype}" for dtype, kind in TYPES.items())
    nodes = " ".join(f"y_{dtype} = Concat<axis=0>(x_{dtype}, x_{dtype})" for dtype in TYPES)
    # Values that a narrower type would lose.
    extreme = {"float64": 1 + 2**-40, "int32": 2**31 - 1, "int64": 2**62 + 1, "uint8": 255}
    typed = {}
    for dtype in TYPES:
        pair = np.array([0, extreme.get(dtype, 1)], dtype)
        typed |= {f"x_{dtype}": pair, f"y_{dtype}": np.tile(pair, 2)}
    # The second turn shows a session that keeps something of the first.
    turns = {
        f"turn_{turn}/{name}": values
        for turn, given in enumerate([x, x * 2])
        for name, values in {"x": given, "w": w, "z": given - w, "a": -given}.items()
    }
    nothing = np.zeros((0, 2), "float32")
    return {
        "outputs": (OUTPUTS, turns),
        "types": (f"({inputs}) => ({outputs}) {{ {nodes} }}", typed),
        "scalar": ("(float x) => (float y) { y = Neg(x) }", {"x": np.float32(2), "y": np.float32(-2)}),
        "empty": ("(float[0,2] x) => (float[0,2] y) { y = Neg(x) }", {"x": nothing, "y": nothing}),
    }


class Subject:
    """One runtime in a folder of its own, under the label `it`. Runs are shared among its tests."""

    def __init__(self, name, folder):
        self.name, self.folder, self.entry = name, folder, ENTRIES[name]
        self.environment = os.environ | {"PYTHONPATH": python_path_with(folder / "site")}
        if self.entry.project:
            pip = ["-m", "pip", "install", "-q", "--no-deps", "--target", "site", self.entry.project]
            done = self.python(*pip)
            assert done.returncode == 0, done.stderr

    def python(self, *words):
        command = [sys.executable, *map(str, words)]
        options = {"capture_output": True, "text": True, "timeout": 240}
        return subprocess.run(command, cwd=self.folder, env=self.environment, **options)

    def cases(self, *words):
        (record := self.folder / "r.json").unlink(missing_ok=True)
        done = self.python("-m", "parity_run", *words, "-j1", "--json", record)
        assert record.exists(), done.stderr
        assert "Traceback" not in done.stdout + done.stderr
        return {f"{case['model']}.{case['name']}": case for case in json.loads(record.read_text())["cases"]}

    def run(self, models, *options):
        (self.folder / "s.yaml").write_text(json.dumps({"models": models}))
        return self.cases("s.yaml", *options)

    def engine(self, **keys):
        return {"use": self.name, **self.entry.options, **keys}

    def must(self, point):
        if point in self.entry.exempt:
            pytest.skip(f"{point} cannot apply to {self.name}: {self.entry.exempt[point]}")

    @cached_property
    def plain_cases(self):
        answers = known_answers()
        for name, (graph, tensors) in answers.items():
            save(self.folder / f"{name}.onnx", graph)
            np.savez(self.folder / f"{name}.npz", **tensors)
        save(self.folder / "refused.onnx", "(float[2] x) => (float[2] y) { y = nowhere.NoSuchOperator(x) }")
        own = self.entry.own_file(self.folder) if self.entry.own_file else {}

        def model(file, more=None, others=None, **keys):
            engines = {"it": self.engine(**own.get(file, {}), **(more or {}))} | (others or {})
            return {"path": f"{file}.onnx", "engines": engines, **keys}

        exact = {"checks": "golden", "tolerance": {"abs": 0, "rel": 0}}
        expect = {"expect": {"load_error": "NoSuchOperator"}}
        others = {"right": {"use": "faulty"}, "wrong": {"use": "faulty", "fault": "wrong", "op": "Neg"}}
        models = [
            *(model(name, golden=f"{name}.npz", **exact) for name in answers),
            model("refused", checks="load"),
            model("refused", expect, name="expected", checks="load"),
            model("outputs", others=others, name="trusted", reference="it", checks="parity"),
        ]
        return self.run(models, "--no-diagnose")

    def failing_model(self, **more):
        failure = self.entry.failure
        if (FAULTS / failure.model[:100]).is_dir():
            inputs = {"*": {"file": str(FAULTS / failure.model / "inputs.npz")}}
            model = {"path": str(FAULTS / failure.model / "model.onnx"), "inputs": inputs}
        else:
            save(self.folder / "failing.onnx", failure.model)
            model = {"path": "failing.onnx"}
        engines = {"it": self.engine(**failure.options | more)}
        return model | {"name": "m", "checks": "parity", "engines": engines} | failure.keys

    @cached_property
    def diagnosed(self):
        case = self.run([self.failing_model()], "--out", "reproducers")["m.parity[it]"]
        assert case["outcome"] in ("failed", "error"), case["message"]
        return case

    @property
    def reproducer(self):
        assert self.diagnosed["diagnosis"]["reproducer"], self.diagnosed["diagnosis"]
        return self.folder / self.diagnosed["diagnosis"]["reproducer"]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(name, marks=[pytest.mark.needs(*entry.needs)] if entry.needs else [])
        for name, entry in ENTRIES.items()
    ],
)
def subject(request, tmp_path_factory):
    return Subject(request.param, tmp_path_factory.mktemp(request.param))


def test_every_registered_runtime_has_an_entry():
    installed_here = {name for name, entry in ENTRIES.items() if entry.project}
    assert set(runtime_names()) | installed_here == set(ENTRIES), "see tests/runtime_contracts.py"


@pytest.mark.parametrize("name", [name for name, entry in ENTRIES.items() if not entry.project])
def test_a_runtime_is_exempt_only_from_what_it_does_not_offer(name):
    runtime, cannot = runtime_for(name), set()
    if not runtime.needs_no_settings:
        cannot.add("--engine")
    if not runtime.reads_onnx:
        cannot |= {"diagnosis", "reproducer"}
    options = runtime.options(**ENTRIES[name].options)
    if not runtime.helpful_steps and not list(runtime.fallbacks(options, other_release=False)):
        cannot.add("cure")
    if runtime.script(options, "") is None:
        cannot.add("script")
    assert set(ENTRIES[name].exempt) <= cannot


@pytest.mark.parametrize(
    ("model", "count"), [("outputs", 2), ("types", len(TYPES)), ("scalar", 1), ("empty", 1)]
)
def test_it_gives_exactly_the_known_answer(subject, model, count):
    case = subject.plain_cases[f"{model}.golden[it]"]
    narrowed = subject.entry.narrows if model == "types" else ()
    assert case["outcome"] == ("failed" if narrowed else "passed"), case["message"]
    assert {output["name"] for output in case["outputs"] if output["problem"]} == set(narrowed)
    assert len(case["outputs"]) == count
    assert re.search(r"\d", case["versions"]["it"])


def test_it_refuses_an_unknown_operator_at_load_in_words_that_expect_can_match(subject):
    case = subject.plain_cases["refused.load[it]"]
    assert (case["outcome"], case["fault"]["kind"]) == ("failed", "refused")
    assert "NoSuchOperator" in case["fault"]["text"]
    expected = subject.plain_cases["expected.load[it]"]
    assert (expected["outcome"], expected["expected"]) == ("passed", True)


def test_as_the_reference_it_tells_right_from_wrong(subject):
    right, wrong = (subject.plain_cases[f"trusted.parity[{label}]"] for label in ("right", "wrong"))
    assert (right["reference"], right["outcome"], wrong["outcome"]) == ("it", "passed", "failed")


def test_its_name_alone_serves_in_options_and_as_the_reference(subject):
    subject.must("--engine")
    save(subject.folder / "m.onnx", OUTPUTS)
    other = "tract" if subject.name == "ort" else "ort"
    chosen = subject.cases("m.onnx", "--engine", subject.name, "--reference", other)
    assert chosen[f"m.parity[{subject.name}]"]["outcome"] == "passed"
    trusted = subject.run([{"path": "m.onnx", "reference": subject.name, "engines": {other: {}}}])
    case = trusted[f"m.parity[{other}]"]
    assert (case["outcome"], case["reference"]) == ("passed", subject.name)


def test_diagnosis_blames_it_and_finds_the_nodes(subject):
    subject.must("diagnosis")
    diagnosis = subject.diagnosed["diagnosis"]
    assert diagnosis["blame"] == "it", diagnosis
    assert diagnosis["nodes"] == list(subject.entry.failure.nodes)


def test_diagnosis_finds_a_cure_that_works(subject):
    subject.must("cure")
    cure = subject.entry.failure.cure
    assert subject.diagnosed["diagnosis"]["fix"] == {"engines": {"it": cure}}
    assert subject.run([subject.failing_model(**cure)])["m.parity[it]"]["outcome"] == "passed"


def test_its_reproducer_fails_again_in_the_same_way(subject):
    subject.must("reproducer")
    again = subject.cases(subject.reproducer / "suite.yaml", "--no-diagnose")["model.parity[it]"]

    def manner(case):
        return case["outcome"], case["fault"] and (case["fault"]["engine"], case["fault"]["kind"])

    assert manner(again) == manner(subject.diagnosed)
    assert (subject.reproducer / "reproduce.py").exists() == bool(subject.entry.library)


def test_the_script_of_its_reproducer_runs_it_and_no_other_engine(subject):
    subject.must("script")
    done = subject.python("-X", "importtime", subject.reproducer / "reproduce.py")
    imported = set(re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.M))
    assert imported & {*LIBRARIES, "parity_run"} == {subject.entry.library}
    fault = subject.diagnosed["fault"]
    assert bool(done.returncode) == bool(fault), done.stderr[-1000:]


def test_its_script_gives_the_known_answer(subject):
    subject.must("script")
    save(subject.folder / "model.onnx", OUTPUTS)
    program = f"""
import os, numpy as np
from parity_run.engines import runtime_for
runtime = runtime_for({subject.name!r})
script = runtime.script(runtime.options(**{subject.entry.options!r}), runtime.release())
x, w = np.arange(24, dtype="float32").reshape(2, 3, 4), np.float32([1, 2, 4, 8])
names = {{"os": os, "np": np, "inputs": {{"x": x, "w": w}}}}
exec(script.imports + "\\n" + script.body, names)
np.testing.assert_array_equal(names["outputs"], [x - w, -x], strict=True)
"""
    done = subject.python("-c", program)
    assert done.returncode == 0, done.stderr


@pytest.mark.needs("opencv")
def test_a_runtime_of_another_package_runs_in_another_release_and_in_your_own_interpreter(tmp_path):
    """Neither environment has the package that registers the runtime."""
    subject = Subject("opencv", tmp_path)
    build(tmp_path / "m.onnx")
    (link := tmp_path / "environment").symlink_to(sys.prefix)
    python = str(link / Path(sys.executable).relative_to(sys.prefix))
    engines = {"old": subject.engine(version="4.12"), "own": subject.engine(python=python)}
    cases = subject.run([{"path": "m.onnx", "engines": engines}], "--no-diagnose")
    assert [case["message"] for case in cases.values() if case["outcome"] != "passed"] == []
    assert cases["m.parity[old]"]["versions"]["old"].startswith("opencv 4.12.")
