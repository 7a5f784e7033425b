"""Real versions of ONNX Runtime and tract that have no wheel for Python 3.14, from the configured index."""

import json
import re
import shutil
from pathlib import Path

import pytest

import parity_run
from building import build

pytestmark = pytest.mark.needs("python3.10")

# The attention window of ONNX Runtime 1.22 is one element too long, which shows from step 32 on.
SLIDING_WINDOW = Path(__file__).parent / "situations/gqa_sliding_window"


def get_parity_case(run):
    (case,) = (case for case in run.cases if case.kind == "parity")
    return case


def write_suite(directory, engine):
    build(directory / "m.onnx")
    model = {"path": "m.onnx", "checks": ["parity"], "engines": {"old": engine}}
    (suite := directory / "s.yaml").write_text(json.dumps({"models": [model]}))
    return suite


def test_a_fault_of_ort_1_22_gets_a_reproducer_that_names_its_python(tmp_path):
    run = parity_run.run(SLIDING_WINDOW / "old_wheel.yaml", reproducers=tmp_path, diagnose=600)
    case = get_parity_case(run)
    assert (case.outcome, case.versions["old"]) == ("failed", "onnxruntime 1.22.1")
    assert case.diagnosis.blame == "old"
    reproducer = Path(case.diagnosis.reproducer)
    assert re.search(r"^Python 3\.1[0-3]\.", (reproducer / "report.md").read_text(), re.MULTILINE)
    repeated = get_parity_case(parity_run.run(reproducer / "suite.yaml", offline=True, diagnose=0))
    assert (repeated.outcome, repeated.versions["old"]) == ("failed", "onnxruntime 1.22.1")


@pytest.mark.parametrize(
    ("runtime", "version", "expected"),
    [
        ("ort", "1.22", "onnxruntime 1.22.1"),
        ("ort", {"lock": "package-lock.json"}, "onnxruntime 1.22.1"),
        ("tract", "0.21.7", "tract 0.21.7"),
    ],
)
def test_each_form_of_version_runs(tmp_path, runtime, version, expected):
    lock = {"packages": {"node_modules/onnxruntime-node": {"version": "1.22.1"}}}
    (tmp_path / "package-lock.json").write_text(json.dumps(lock))
    suite = write_suite(tmp_path, {"use": runtime, "version": version})
    case = get_parity_case(parity_run.run(suite, diagnose=0))
    assert (case.outcome, case.versions["old"]) == ("passed", expected)


def test_changed_reuses_a_pass_until_the_environment_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("PARITY_RUN_CACHE", str(tmp_path / "cache"))
    suite, baseline = write_suite(tmp_path, {"use": "ort", "version": "1.22.1"}), tmp_path / "baseline.json"

    def is_reused():
        case = get_parity_case(parity_run.run(suite, baseline=baseline, changed=True, offline=True))
        assert case.outcome == "passed"
        return case.reused

    parity_run.write_report("json", parity_run.run(suite), baseline)
    assert is_reused()
    for pattern in ("pyvenv.cfg", "**/site-packages/onnxruntime/__init__.py"):
        (file,) = tmp_path.glob(f"cache/environments/*/{pattern}")
        original = file.read_bytes()
        file.write_bytes(original + b"\n")
        assert not is_reused()
        file.write_bytes(original)


def test_bisect_from_1_22_to_1_24_finds_the_change_of_the_attention_window(tmp_path, cli):
    """With 1.22.1 as the reference, the version that fixed the window is the first to fail."""
    shutil.copy(SLIDING_WINDOW / "model.onnx", tmp_path)
    suite = (SLIDING_WINDOW / "old_wheel.yaml").read_text()
    (tmp_path / "s.yaml").write_text(suite.replace("engines: {", "reference: old\n    engines: {ort: {}, "))
    process = cli("bisect", "s.yaml", "-k", "parity", "--engine", "ort", "--good", "1.22", "--bad", "1.24.1")
    assert process.returncode == 0, process.stdout + process.stderr
    interpreter_note, *versions = process.stdout.splitlines()[-3:]
    assert versions == ["Last good release: onnxruntime 1.23.2", "First bad release: onnxruntime 1.24.1"]
    assert re.search(r"from Python 3\.1[0-3]\.", interpreter_note)
