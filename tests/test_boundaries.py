"""Boundaries that import-linter cannot see: runtimes' names, and what is imported when."""

import ast
import re
import subprocess
import sys

import pytest

from building import build
from conftest import ROOT
from parity_run.engines import runtime_for, runtime_names

PACKAGE = ROOT / "runner/parity_run"
ALLOWED = re.compile(
    r"Check that .* the same numbers on .* and other engines\."  # the product's description
    r"|.*PyTorch checkpoint.*|pkg\.torch\..*|.*-packages.*torch.*"  # what is found in files
    r"|ORT_DISABLE_TELEMETRY"  # set for every child, since any code in it may import that library
)


def runtime_words():
    """Each runtime's name, title and package. `onnx`, `command` and `function` have other meanings too."""
    names = runtime_names(built_in_only=True)
    words = {word for name in names for word in (name, runtime_for(name).title, runtime_for(name).package)}
    return words - {"", "command", "function", "onnx"}


def lines_that_name_a_runtime(source):
    """In names and strings. Comments and docstrings may say which runtime a reason comes from."""
    # `_` and a change of case end a word too, as in `use_ort` and `OrtOptions`.
    words = "|".join(re.sub(r"[- ]", "[-_ ]?", word) for word in sorted(runtime_words()))
    pattern = re.compile(rf"(?<![a-z])({words})(?![a-z])", re.I)
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    lines = set()
    for node in nodes:
        if isinstance(node, ast.Constant) and node in docstrings:
            continue
        for _, value in ast.iter_fields(node):
            if isinstance(value, str) and not ALLOWED.fullmatch(value):
                spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", value)
                if pattern.search(value) or pattern.search(spaced):
                    lines.add(node.lineno)
    return sorted(lines)


def test_no_code_outside_engines_names_a_runtime():
    files = [file for file in PACKAGE.rglob("*.py") if PACKAGE / "engines" not in file.parents]
    assert len(files) > 100
    found = [
        f"{file.relative_to(PACKAGE)}:{line}"
        for file in files
        for line in lines_that_name_a_runtime(file.read_text("utf-8"))
    ]
    assert not found, "ask the engine's runtime, or use a constant of parity_run.engines"


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ('use == "ort"', True),
        ('f"unoptimised ORT gave {x}"', True),
        ("from parity_run.engines.tract import options", True),
        ("from parity_run.engines import onnx_reference", True),
        ("def f(use_tract): pass", True),
        ("x = PlainOrtOptions()", True),
        ('print("ONNX Runtime")', True),
        ("sorted(report.extract(port))", False),
        ('"""As tract does."""\nx = 1  # for ORT', False),
    ],
)
def test_what_counts_as_naming_one(source, named):
    assert bool(lines_that_name_a_runtime(source)) == named


def test_the_format_and_the_runtimes_load_without_any_library():
    program = (
        "import sys, parity_run.spec, parity_run.engines as engines\n"
        "[engines.runtime_for(name) for name in engines.runtime_names(built_in_only=True)]\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    heavy = {"pydantic", "pydantic_core", "numpy", "onnx", "onnxruntime", "tract", "tensorflow", "torch"}
    assert not heavy & set(loaded.stdout.split())


def test_a_worker_imports_neither_pydantic_nor_onnx(tmp_path, cli, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "def note(event, arguments):\n"
        "    if event == 'import' and 'boot.py' in sys.orig_argv[1]:\n"
        f"        with open({str(tmp_path / 'imports')!r}, 'a') as file:\n"
        "            print(arguments[0], file=file)\n"
        "sys.addaudithook(note)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    build(tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text(
        "models: [{path: m.onnx, tolerance: {cosine: 0.9}, engines: {tract: {prepare: pin}, faulty: {}}}]"
    )
    assert cli("s.yaml").returncode == 0
    imported = {name.partition(".")[0] for name in (tmp_path / "imports").read_text().split()}
    assert {"onnxruntime", "tract"} <= imported
    assert not imported & {"pydantic", "pydantic_core", "onnx", "google", "yaml"}
