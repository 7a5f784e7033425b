"""Queries the user's package index for the versions of a package, across the supported Python versions."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

from packaging.version import Version

from parity_run.sources.index import NoSuchReleaseError, run_pip, run_uv, uv_indexes
from parity_run.sources.interpreters import PYTHON_VERSION_RANGE, list_python_versions


def releases_of(package: str) -> list[Version]:
    """Return the final versions with a wheel for this platform and any supported Python, oldest first.

    Raises FetchError if there is none.
    """
    versions: set[Version] = set()
    errors = []
    for python_version in list_python_versions():
        try:
            if not uv_indexes():
                listing = json.loads(run_pip(["index", "versions", "--json", package], python_version))
                versions.update(map(Version, listing["versions"]))
                continue
            while True:  # uv has no list command, so each call resolves one version that is not yet known
                requirement = package + ",".join(f"!={version.public}" for version in versions)
                versions.add(_resolve_with_uv(requirement, python_version, "--prerelease=disallow"))
        except NoSuchReleaseError as error:
            errors.append(error)
    if not versions:
        raise create_no_wheel_error(errors[0])
    return sorted(versions)


def resolve_series(package: str, series: str) -> Version:
    """Return the newest version in `series`, such as "1.22", that has a wheel for any supported Python.

    A pre-release is returned only if the series has no final version. Raises FetchError if it has neither.
    """
    versions: list[Version] = []
    errors = []
    for python_version in list_python_versions():
        requirement = f"{package}=={series}.*"
        if finals := [version for version in versions if not version.is_prerelease]:
            # The installer may download the wheel that it selects, so only a newer one may match.
            requirement += f",>={finals[-1].public},!={finals[-1].public}"
        try:
            versions.append(_resolve_version(requirement, python_version))
        except NoSuchReleaseError as error:
            errors.append(error)
    if not versions:
        raise create_no_wheel_error(errors[0])
    return max(versions, key=lambda version: (not version.is_prerelease, version))


def is_installable(requirements: list[str], python_version: str) -> bool:
    """Return True if `requirements` and their dependencies have wheels for `python_version`."""
    with suppress(NoSuchReleaseError):
        (_compile_with_uv if uv_indexes() else _dry_run_with_pip)(requirements, python_version)
        return True
    return False


def create_no_wheel_error(installer_error: NoSuchReleaseError) -> NoSuchReleaseError:
    """Return the error for a failure on every Python version. `installer_error` is the running one's."""
    return NoSuchReleaseError(
        f"found no installable wheel for {PYTHON_VERSION_RANGE} on this platform. "
        f"For Python {list_python_versions()[0]} the installer reports: {installer_error}"
    )


def _resolve_version(requirement: str, python_version: str) -> Version:
    if uv_indexes():
        return _resolve_with_uv(requirement, python_version)
    # Unlike `pip index`, this reads the [install] section of pip.conf, as the installation will.
    report = json.loads(_dry_run_with_pip([requirement], python_version, "--no-deps"))
    return Version(report["install"][0]["metadata"]["version"])


def _resolve_with_uv(requirement: str, python_version: str, *options: str) -> Version:
    pin = _compile_with_uv([requirement], python_version, "--no-deps", *options)
    return Version(pin.rpartition("==")[2].split()[0])


def _compile_with_uv(requirements: list[str], python_version: str, *options: str) -> str:
    with tempfile.TemporaryDirectory(prefix="parity-run-") as directory:
        input_file = Path(directory, "requirements.in")
        input_file.write_text("\n".join(requirements))
        return run_uv(["compile", str(input_file), "--no-header", "--no-annotate", *options], python_version)


def _dry_run_with_pip(requirements: list[str], python_version: str, *options: str) -> str:
    with tempfile.TemporaryDirectory(prefix="parity-run-") as directory:
        report_file = Path(directory, "report.json")
        arguments = ["install", "--quiet", "--dry-run", "--no-user", "--target", directory]
        run_pip([*arguments, "--report", str(report_file), *options, *requirements], python_version)
        return report_file.read_text("utf-8")
