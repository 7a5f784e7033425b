"""Wheels from the package index that the user has configured. They are unpacked, and nothing is built.

Each installer reads its own settings, and none is translated: the two differ in which index wins.
"""

import errno
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from parity_run.addresses import without_secrets
from parity_run.sources.failures import FetchError, last_words

LONGEST_SECONDS = 1800

_UV_INDEXES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
# These are about the user's own environment, which is not the one in question.
_UV_PROJECT_SETTINGS = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_REQUIRE_HASHES")
_PIP_WITHOUT_PROJECT = {
    "PIP_CONSTRAINT": os.devnull,
    "PIP_REQUIRE_HASHES": "0",
    "PIP_REQUIRE_VIRTUALENV": "0",
}
# pip's --python-version selects wheels, but pip evaluates environment markers for its own interpreter.
# PEP 508 defines those markers by the two functions that this script replaces. Running pip in the target
# interpreter instead would lose this environment's pip.conf, keyring and SOCKS support.
_PIP_SCRIPT = """\
import platform, runpy, sys
version = (*sys.argv.pop(1).split("."), "0")[:3]
platform.python_version_tuple = lambda: version
platform.python_version = lambda: ".".join(version)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""
_RESOLUTION_FAILURE = re.compile(
    "No solution found|No matching distribution found|ResolutionImpossible|requires a different Python"
)
_PIP_LOG_FAILED_REQUEST = re.compile(r"Could not fetch URL \S+: (?!404 ).*")
_PIP_LOG_PACKAGE_LINK = re.compile("Found link|none of the wheel's tags|Link requires a different Python")


class NoSuchReleaseError(FetchError):
    """The installer found no set of wheels that satisfies the requirements for one Python version."""


def uv_indexes() -> list[str]:
    """The variables that give uv an index, without their secrets. With none, pip is the installer."""
    return [f"{name}={without_secrets(os.environ[name])}" for name in _UV_INDEXES if os.environ.get(name)]


def unpack_wheels(requirements: list[str], directory: Path, python_version: str, *, to_run: bool) -> None:
    """Unpack the wheels for `python_version` into `directory`, with their dependencies if `to_run`."""
    arguments = ["install", "--quiet", "--target", str(directory), *requirements]
    if not to_run:
        arguments.append("--no-deps")
    if uv_indexes():
        run_uv([*arguments, "--link-mode=copy"], python_version)
        return
    if not to_run:
        arguments.append("--ignore-requires-python")
    run_pip([*arguments, "--no-user", "--no-compile"], python_version)


def run_pip(arguments: list[str], python_version: str) -> str:
    """Run a pip command on the wheels for `python_version`, which need not be installed."""
    command = [sys.executable, "-P", "-c", _PIP_SCRIPT, python_version, *arguments]
    command += ["--only-binary=:all:", "--python-version", python_version]
    command += ["--no-input", "--disable-pip-version-check", "--retries=2", "--timeout=30"]
    with tempfile.TemporaryDirectory(prefix="parity-run-") as directory:
        log_file = Path(directory, "pip.log")
        try:
            return run_installer([*command, "--log", str(log_file)], os.environ | _PIP_WITHOUT_PROJECT)
        except NoSuchReleaseError as error:
            # pip reports an unreachable index as a missing package. Only its log has the cause.
            log = log_file.read_text("utf-8", "replace")
            failure = _PIP_LOG_FAILED_REQUEST.search(log)
            if not failure:
                raise
            cause = last_words(failure[0].removesuffix(" - skipping"))
            if _PIP_LOG_PACKAGE_LINK.search(log):  # pip tolerates a failed index if another one responds
                raise NoSuchReleaseError(f"{error} {cause}") from None
            raise FetchError(f"the request to the package index failed: {cause}") from None


def run_uv(arguments: list[str], python_version: str) -> str:
    """Run a `uv pip` command on the wheels for `python_version`, which need not be installed."""
    from uv import find_uv_bin

    environment = {name: value for name, value in os.environ.items() if name not in _UV_PROJECT_SETTINGS}
    with tempfile.TemporaryDirectory(prefix="parity-run-") as no_project:  # whose overrides would apply
        settings = ["--only-binary=:all:", "--project", no_project]
        settings += ["--python", sys.executable, "--python-version", python_version]
        return run_installer([find_uv_bin(), "pip", *arguments, *settings], environment)


def run_installer(command: list[str], environment: dict[str, str] | None = None) -> str:
    """Run pip or uv to its end, and return what it printed. If it fails, raise what it said."""
    try:
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=LONGEST_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise FetchError(f"it was not done after {LONGEST_SECONDS} s") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace")
        if f"[Errno {errno.ENOSPC}]" in said or f"(os error {errno.ENOSPC})" in said:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        kind = NoSuchReleaseError if _RESOLUTION_FAILURE.search(said) else FetchError
        raise kind(last_words(said) or f"exit code {done.returncode}")
    return done.stdout.decode(errors="replace")
