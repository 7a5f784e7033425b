"""The code that runs in the user's interpreter (`python`, `version`) works on Python 3.10."""

import re
import subprocess
import tomllib

import grimp
import pytest

import parity_run
from building import WEIGHTS, build, fault_entry, stacked_convolutions
from conftest import ROOT

RUNNER = ROOT / "runner"
MOCKED_LIBRARIES = [
    "cloudpickle",
    "openvino",
    "tensorflow",
    "torch",
    "torch.overrides",
    "torch.utils.weak",
    "wasmtime",
]


def expand_braces(pattern):
    if not (match := re.search(r"\{(.*?)\}", pattern)):
        return [pattern]
    return [pattern.replace(match[0], choice) for choice in match[1].split(",")]


def get_python310_modules():
    """Return the modules of parity-run whose ruff target version is 3.10."""
    targets = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["per-file-target-version"]
    patterns = [path for key, target in targets.items() if target == "py310" for path in expand_braces(key)]
    files = [file for pattern in patterns for file in ROOT.glob(pattern) if file.is_relative_to(RUNNER)]
    return {
        ".".join(file.relative_to(RUNNER).with_suffix("").parts).removesuffix(".__init__") for file in files
    }


def test_python310_modules_import_only_each_other():
    modules = get_python310_modules()
    graph = grimp.build_graph("parity_run", exclude_type_checking_imports=True, cache_dir=None)
    imported = {name for module in modules for name in graph.find_modules_directly_imported_by(module)}
    parent_packages = {module.rpartition(".")[0] for module in modules} - {""}
    entry_points = {"parity_run.process.boot", "parity_run.sessions.transports.in_process"}
    assert (imported | parent_packages | entry_points) - modules == set()


@pytest.mark.needs("python3.10")
def test_python310_imports_each_module(python310):
    """The large libraries are mocked, since this test is about our own syntax and imports."""
    program = (
        "import importlib, sys, unittest.mock\n"
        "assert sys.version_info[:2] == (3, 10)\n"
        f"for library in {MOCKED_LIBRARIES}:\n"
        "    sys.modules[library] = unittest.mock.MagicMock(__file__=library)\n"
        "for module in sys.argv[1:]:\n"
        "    importlib.import_module(module)\n"
    )
    command = [python310, "-c", program, *sorted(get_python310_modules())]
    completed = subprocess.run(command, cwd=RUNNER, capture_output=True, text=True, timeout=240)
    assert completed.returncode == 0, completed.stderr


@pytest.mark.needs("python3.10")
@pytest.mark.parametrize("runtime", ["ort", "tract", "onnx-reference", "faulty"])
def test_an_engine_in_python310_passes_a_correct_model_and_fails_a_changed_one(
    tmp_path, run, python310, runtime
):
    build(tmp_path / "m.onnx")
    build(tmp_path / "changed.onnx", w=WEIGHTS + 1)
    cases = run(f"""
        models:
          - path: m.onnx
            engines:
              same: {{use: {runtime}, python: '{python310}'}}
              changed: {{use: {runtime}, python: '{python310}', path: changed.onnx}}
    """)
    outcomes = [cases[name].outcome for name in ("parity[same]", "probe[same]", "parity[changed]")]
    assert outcomes == ["passed", "passed", "failed"]


@pytest.mark.needs("python3.10")
def test_a_function_and_a_pulsed_engine_run_in_python310(tmp_path, run, python310):
    stacked_convolutions(tmp_path / "stream.onnx")
    build(tmp_path / "neg.onnx", "(float[4] x) => (float[4] y) { y = Neg(x) }")
    (tmp_path / "source.py").write_text(
        "import sys\ndef build():\n    assert sys.version_info[:2] == (3, 10)\n    return lambda x: -x\n"
    )
    cases = run(f"""
        models:
          - path: stream.onnx
            dims: {{T: 12}}
            engines: {{tract: {{pulse: {{symbol: T, size: 4}}, python: '{python310}'}}}}
          - path: neg.onnx
            engines: {{function: {{call: 'source.py:build', python: '{python310}'}}}}
    """)
    assert cases["stream.parity[tract]"].outcome == cases["neg.parity[function]"].outcome == "passed"


@pytest.mark.needs("python3.10")
def test_diagnosis_finds_the_node_of_an_engine_in_python310(tmp_path, monkeypatch, python310):
    monkeypatch.chdir(tmp_path)
    entry = fault_entry("lstm_reverse", f"engines: {{tract: {{python: '{python310}'}}}}")
    (tmp_path / "s.yaml").write_text(f"models:\n{entry}")
    [case] = [case for case in parity_run.run(tmp_path / "s.yaml").cases if case.red]
    assert (case.diagnosis.blame, list(case.diagnosis.nodes)) == ("tract", ["n11"])
