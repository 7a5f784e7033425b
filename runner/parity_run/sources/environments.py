"""Environments that hold another release of a runtime, each made once and kept."""

import hashlib
import os
import re
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from parity_run.engines import Runtime
from parity_run.engines.driver import DriverRuntime
from parity_run.engines.protocol import UnavailableError
from parity_run.errors import UnusableError
from parity_run.files import cache_folder
from parity_run.sources.failures import FetchError
from parity_run.sources.index import NoSuchReleaseError, unpack_wheels, uv_indexes
from parity_run.sources.interpreters import (
    CURRENT_PYTHON,
    PythonInstallation,
    find_other_pythons,
    list_python_versions,
    run_uv_offline,
)
from parity_run.sources.release_list import create_no_wheel_error, is_installable, resolve_series


class MissingPythonError(FetchError):
    """The version has wheels, but only for Python versions that are not installed."""


def interpreter_for(runtime: Runtime[Any], version: str, *, offline: bool) -> Path:
    """The Python of an environment with that release: "0.22.1" exactly, or the newest "0.22"."""
    requirements = [_requirement(runtime.package, version), *runtime.also_needs(version)]

    def fill(environment: Path) -> None:
        try:
            _create_environment(runtime, version, environment)
        except MissingPythonError:
            raise
        except FetchError as error:
            raise FetchError(f"{error}\n{runtime.no_wheel_hint}".strip()) from None

    # The key omits the interpreter that `fill` selects, so that a lookup starts no subprocess.
    # The running Python is the first choice, and another index may hold another build.
    base = f"{sys.base_prefix} {sys.version} {sysconfig.get_platform()} {requirements} {uv_indexes()}"
    return _python_of(_kept(runtime.package, version, base, fill, offline))


def read_python_version(environment: Path) -> str:
    """Return the version of the interpreter from which `environment` was created."""
    return _read_configuration(environment)["version_info"]


def get_site_packages(environment: Path) -> Path:
    """Return the package directory of `environment`, whose name depends on its Python version."""
    short_version = ".".join(read_python_version(environment).split(".")[:2])
    variables = {"base": str(environment), "py_version_short": short_version}
    return Path(sysconfig.get_path("purelib", "venv", variables))


def folder_for(runtime: DriverRuntime[Any], version: str, *, offline: bool) -> Path:
    """The folder in which a runtime that starts a program has installed that release."""

    def fill(folder: Path) -> None:
        folder.mkdir()
        runtime.install(version, str(folder))

    return _kept(runtime.package, version, sysconfig.get_platform(), fill, offline)


def _kept(package: str, version: str, base: str, fill: Callable[[Path], None], offline: bool) -> Path:
    """`base` is whatever else the content depends on. `fill` makes the folder that it is given."""
    name = f"{package}-{version}-{hashlib.sha256(base.encode()).hexdigest()[:8]}"
    home = cache_folder() / "environments" / name
    if _is_made(home):
        return home
    if offline:
        problem = f"{package} {version} is not in {home.parent}"
        if home.is_dir():
            problem = f"the Python interpreter of the cached environment {home} no longer exists"
        raise UnusableError(f"{problem}, and --offline forbids a download. Run once without --offline.")
    try:
        _make(home, fill)
    except (FetchError, UnavailableError, OSError) as error:
        raise UnusableError(f"cannot make an environment with {package} {version}: {error}") from None
    return home


def _is_made(home: Path) -> bool:
    """Return True if `home` exists and, if it is a virtual environment, its base interpreter does too."""
    if not (home / "pyvenv.cfg").exists():
        return home.is_dir()
    # On Windows the environment's executable is not a link, and outlives the base interpreter.
    return _python_of(home).exists() and os.path.isdir(_read_configuration(home).get("home", ""))


def _read_configuration(environment: Path) -> dict[str, str]:
    text = (environment / "pyvenv.cfg").read_text("utf-8", "replace")
    return dict(re.findall(r"^(\S+) = (.*)$", text, re.MULTILINE))


def _is_series(version: str) -> bool:
    return bool(re.fullmatch(r"[0-9]+(\.[0-9]+)?", version))


def _requirement(package: str, version: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9-]*", package):
        raise UnusableError(f"{package!r} is not the name of a package")
    if _is_series(version):
        return f"{package}=={version}.*"
    if re.fullmatch(r"[0-9]+(\.[0-9]+)+([.-]?(a|alpha|b|beta|rc|post|dev)\.?[0-9]+)*", version):
        return f"{package}=={version}"
    raise UnusableError(f'version {version!r} of {package} is not a release, such as "0.22.1" or "0.22"')


def _python_of(home: Path) -> Path:
    return home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def _make(home: Path, fill: Callable[[Path], None]) -> None:
    """Build it under another name and rename it, so that an environment at `home` is always whole."""
    import shutil

    from filelock import FileLock

    home.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{home}.lock"):
        if _is_made(home):
            return
        for remains in (home, *home.parent.glob(f"{home.name}.draft-*")):  # of a run that was killed
            shutil.rmtree(remains, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=f"{home.name}.draft-", dir=home.parent) as draft:
            fill(environment := Path(draft, "environment"))
            environment.rename(home)


def _create_environment(runtime: Runtime[Any], version: str, environment: Path) -> None:
    """Install `version` for the running Python, or else for the newest installed one that has its wheels."""
    if _is_series(version):  # otherwise the installer selects an older patch that has a wheel for its Python
        version = resolve_series(runtime.package, version).public
    requirements = [f"{runtime.package}=={version}", *runtime.also_needs(version)]
    try:
        return _install_requirements(requirements, CURRENT_PYTHON, environment)
    except NoSuchReleaseError as error:
        no_wheel_error = create_no_wheel_error(error)
    installations = find_other_pythons()
    for installation in installations:
        with suppress(NoSuchReleaseError):
            return _install_requirements(requirements, installation, environment)
    installed_versions = {f"3.{installation.minor_version}" for installation in installations}
    compatible_versions = [
        python_version
        for python_version in list_python_versions()[1:]
        if python_version not in installed_versions and is_installable(requirements, python_version)
    ]
    if not compatible_versions:
        raise no_wheel_error
    raise MissingPythonError(
        f"{runtime.package} {version} requires Python {' or '.join(compatible_versions)}, "
        "and no such interpreter was found. Add one to PATH, "
        f"or install one with `uv python install {compatible_versions[0]}`."
    )


def _install_requirements(requirements: list[str], python: PythonInstallation, environment: Path) -> None:
    """Replace `environment` with a virtual environment of `python` that contains `requirements`."""
    run_uv_offline(["venv", "--clear", "--relocatable", "--python", python.executable, str(environment)])
    unpack_wheels(requirements, get_site_packages(environment), python.version, to_run=True)
