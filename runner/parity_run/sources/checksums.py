"""Which files a source stands for, and whether they are the ones that it promises."""

from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from parity_run.errors import UnusableError
from parity_run.files import sha256_of
from parity_run.jobs import Download, Obstacle


class Member(NamedTuple):
    """One file of a model."""

    path: Path
    sha256: str
    companion: str | None = None
    """Its name under `with`; None for the model file itself."""


def members(download: Download) -> list[Member]:
    """The companions, then the model: put in place in this order, a model never appears without them."""
    model = Path(download.path)
    names = {PureWindowsPath(name).as_posix(): sha256 for name, sha256 in download.source.with_.items()}
    companions = [Member(model.parent / name, sha256, name) for name, sha256 in names.items()]
    return [*companions, Member(model, download.source.sha256)]


def verify(download: Download) -> Obstacle | None:
    """Hash the files on disk. Engines agree happily on damaged weights, so only this can tell."""
    try:
        for member in members(download):
            actual = sha256_of(member.path)
            if actual != member.sha256:
                raise UnusableError(
                    f"wrong checksum: {member.path} has sha256 {actual}, but the suite says {member.sha256}. "
                    "Delete the file to fetch it again, or update the suite if the change is meant."
                )
    except FileNotFoundError as error:
        return Obstacle(f"{error.filename} is missing. Run `parity-run fetch` on the suite to download it.")
    except OSError as error:
        return Obstacle(f"cannot read {member.path}: {error.strerror}", missing=False)
    except UnusableError as error:
        return Obstacle(str(error), missing=False)
    return None
