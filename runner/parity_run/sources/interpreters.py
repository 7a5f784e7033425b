"""The Python versions in which an engine can run, and the installed interpreters. None is downloaded."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from parity_run.sources.failures import FetchError
from parity_run.sources.index import run_installer

MIN_MINOR_VERSION = 10
"""The modules that run in an engine's interpreter require Python 3.10."""
MAX_MINOR_VERSION = sys.version_info.minor + 1
PYTHON_VERSION_RANGE = f"Python 3.{MIN_MINOR_VERSION} to 3.{MAX_MINOR_VERSION}"

_QUERY_TIMEOUT_SECONDS = 30
# Prints the minor and patch version, the executable, and the other properties that select a wheel.
_QUERY_SCRIPT = """\
import json, os, platform, sys, sysconfig
is_free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
abi = [sys.implementation.name, platform.machine(), sys.maxsize, is_free_threaded]
print(json.dumps([sys.version_info[1:3], os.path.realpath(sys.executable), abi]))
"""


class PythonInstallation(NamedTuple):
    minor_version: int
    patch_version: int
    executable: str

    @property
    def version(self) -> str:
        return f"3.{self.minor_version}.{self.patch_version}"


CURRENT_PYTHON = PythonInstallation(sys.version_info.minor, sys.version_info.micro, sys.executable)


def list_python_versions() -> list[str]:
    """Return the versions for which wheels are searched: the running one, then the others, newest first."""
    minor_versions = range(MAX_MINOR_VERSION, MIN_MINOR_VERSION - 1, -1)
    others = [f"3.{minor}" for minor in minor_versions if minor != CURRENT_PYTHON.minor_version]
    return [CURRENT_PYTHON.version, *others]


def find_other_pythons() -> list[PythonInstallation]:
    """Return one working interpreter for each other supported minor version, newest first.

    Each has the implementation and architecture of the running one, for which the installers select wheels.
    """
    _, current_abi = _query_interpreter(sys.executable)
    installations = []
    for executable in _list_executables():
        try:
            installation, abi = _query_interpreter(executable)
        except OSError, ValueError, subprocess.SubprocessError:
            continue
        if abi == current_abi and installation.minor_version != CURRENT_PYTHON.minor_version:
            installations.append(installation)
    newest_patches = {installation.minor_version: installation for installation in sorted(installations)}
    return list(reversed(newest_patches.values()))


def run_uv_offline(arguments: list[str], search_path: str | None = None) -> str:
    """Run uv without network access, cache or user settings. `search_path` replaces PATH."""
    from uv import find_uv_bin

    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("UV_") or name == "UV_PYTHON_INSTALL_DIR"
    }
    if search_path is not None:
        variables["PATH"] = search_path
    options = ["--no-config", "--offline", "--no-cache", "--no-python-downloads"]
    return run_installer([find_uv_bin(), *options, *arguments], variables)


def _list_executables() -> list[str]:
    """Return the paths of the supported interpreters that uv finds on PATH, in pyenv and in its own store."""
    # A pyenv shim starts only the versions that the working directory selects, so search its targets.
    pyenv_root = Path(os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"))
    directories = [directory for directory in os.get_exec_path() if Path(directory) != pyenv_root / "shims"]
    directories += map(str, sorted(pyenv_root.glob("versions/*/bin")))
    arguments = ["python", "list", "--only-installed", "--output-format=json"]
    try:
        entries = json.loads(run_uv_offline(arguments, os.pathsep.join(directories)))
    except FetchError as error:
        raise FetchError(f"cannot list the installed Python interpreters: {error}") from None
    return [
        entry["path"]
        for entry in entries
        if entry["version_parts"]["major"] == 3 and entry["version_parts"]["minor"] >= MIN_MINOR_VERSION
    ]


def _query_interpreter(executable: str) -> tuple[PythonInstallation, object]:
    """Start `executable`, and return its installation and ABI.

    The installation has the resolved path, since a shim or a `python3` link can later start another version.
    """
    output = subprocess.check_output(
        [os.path.abspath(executable), "-I", "-S", "-c", _QUERY_SCRIPT],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        timeout=_QUERY_TIMEOUT_SECONDS,
    )
    (minor_version, patch_version), resolved_path, abi = json.loads(output)
    return PythonInstallation(minor_version, patch_version, resolved_path), abi
