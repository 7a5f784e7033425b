"""What a test may need beyond the `test` extra. It says so with `@pytest.mark.needs("node")`.

The test is skipped where that is missing, and fails instead under `--require-needs`.
`.ci/run` installs what the tests need, and passes that option.
"""

import importlib.util
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

_ROOT = Path(__file__).parent.parent


class Need(NamedTuple):
    programs: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    built: tuple[str, ...] = ()
    """Files that `.ci/drivers` makes."""


NEEDS = {
    "bash": Need(programs=("bash",)),
    "browser": Need(programs=("chromium",), modules=("playwright",)),
    "drivers": Need(programs=("qemu-aarch64",), built=("drivers/rust/dist/examples/layout_bug",)),
    "espeak-ng": Need(programs=("espeak-ng",)),
    "git": Need(programs=("git",)),
    "node": Need(programs=("node", "npm")),
    "opencv": Need(modules=("cv2",)),
    "openvino": Need(modules=("openvino",)),
    "polygraphy": Need(modules=("polygraphy",)),
    "python3.10": Need(programs=("python3.10",)),
    "pytorch": Need(modules=("torch", "onnxscript")),
    "qemu": Need(programs=("qemu-aarch64", "qemu-x86_64")),
    "rust": Need(programs=("cargo", "rustc")),
    "shell": Need(programs=("sh", "echo", "env", "sleep", "touch")),
    "tensorflow": Need(modules=("tensorflow",)),
    "tokenizers": Need(modules=("tokenizers",)),
}


def is_runnable(program):
    """Return True if `program` is on the PATH. A Python must also start, since a pyenv shim may not."""
    if not shutil.which(program):
        return False
    return (
        not program.startswith("python")
        or not subprocess.run([program, "-V"], capture_output=True).returncode
    )


def missing(need):
    programs = [f"{name} on the PATH" for name in need.programs if not is_runnable(name)]
    modules = [f"the Python package {name}" for name in need.modules if not importlib.util.find_spec(name)]
    built = [f"{name}, from .ci/drivers" for name in need.built if not (_ROOT / name).exists()]
    return programs + modules + built


def pytest_addoption(parser):
    parser.addoption(
        "--require-needs",
        action="store_true",
        help="fail a test that lacks what it needs, and do not skip it",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", f"needs(*names): the test needs some of {', '.join(NEEDS)}")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    names = [name for marker in item.iter_markers("needs") for name in marker.args]
    if unknown := [name for name in names if name not in NEEDS]:
        pytest.fail(f"{unknown} is not among the needs in tests/needs.py: {', '.join(NEEDS)}", pytrace=False)
    if lacking := [thing for name in names for thing in missing(NEEDS[name])]:
        message = f"needs {' and '.join(lacking)}"
        if item.config.getoption("--require-needs"):
            pytest.fail(message, pytrace=False)
        pytest.skip(message)
