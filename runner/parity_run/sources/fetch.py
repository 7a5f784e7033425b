"""Make a model's files present: download, check, and only then put in place."""

import hashlib
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from parity_run.errors import UnusableError
from parity_run.files import find_existing_parent, replacing
from parity_run.jobs import Download, Obstacle
from parity_run.sources.checksums import Member, members
from parity_run.sources.failures import FetchError, NotTriedError
from parity_run.spec import Source

Advance = Callable[[int, int | None], None]
"""Told the bytes so far, and the total where it is known."""


def fetch(download: Download, *, offline: bool, progress: bool) -> dict[str, Obstacle]:
    """Download the files that are absent, all or none. Those that are present are not touched."""
    try:
        absent = [member for member in members(download) if not member.path.exists()]
        cached = {member: _from_hub_cache(download.source, member) for member in absent}
        if offline and (lacking := [member for member in absent if not cached[member]]):
            return {
                download.path: Obstacle(f"{lacking[-1].path} is missing, and --offline forbids a download")
            }
        with ExitStack() as stack:
            copies: list[IO[bytes]] = []
            for member in absent:
                if path := cached[member]:
                    copies.append(stack.enter_context(open(path, "rb")))
                    continue
                with _progress_bar(member.path.name, progress) as advance:
                    copies.append(_download_checked(download.source, member, stack, advance))
            for member, copy in zip(absent, copies, strict=True):
                _put_in_place(copy, member.path)
    except FetchError as error:
        skips = isinstance(error, NotTriedError) or download.source.optional
        advice = "" if skips else "\nTo skip a model that cannot be had, give its source `optional: true`."
        obstacle = Obstacle(f"{member.path} is missing and cannot be downloaded: {error}{advice}", skips)
    except UnusableError as error:
        obstacle = Obstacle(str(error), missing=False)
    except OSError as error:
        obstacle = Obstacle(f"cannot write {download.path}: {error.strerror or error}", missing=False)
    else:
        return {}
    return {download.path: obstacle}


def _from_hub_cache(source: Source, member: Member) -> str | None:
    """A copy with the right checksum."""
    if not source.hf:
        return None
    from parity_run.sources import hub

    if path := hub.cached(source.hf, _name_at(source, member), source.revision):
        with suppress(OSError), open(path, "rb") as file:
            return path if _sha256(file) == member.sha256 else None
    return None


def _download_checked(source: Source, member: Member, stack: ExitStack, advance: Advance) -> IO[bytes]:
    from parity_run.sources import web

    sent = stack.enter_context(_nameless_file(member.path))
    # A transfer that is cut short under a wrong or absent length looks whole, so one mismatch proves little.
    for _ in range(2):
        encoding = _download(source, member, sent, advance)
        if (actual := _sha256(sent)) == member.sha256:
            return sent
        # Servers say `gzip` both of what they packed for the way and of a file that is stored packed.
        if encoding:
            decoded = stack.enter_context(_nameless_file(member.path))
            web.decode(sent, encoding, decoded)
            if (unpacked := _sha256(decoded)) == member.sha256:
                return decoded
            actual += f" as sent and {unpacked} unpacked"
    raise UnusableError(
        f"wrong checksum: the download for {member.path} has sha256 {actual}, but the suite says "
        f"{member.sha256}. Nothing was kept. Check the source, and update the suite if the change is meant."
    )


def _nameless_file(near: Path) -> IO[bytes]:
    """It leaves nothing behind, even after a kill."""
    return tempfile.TemporaryFile(dir=find_existing_parent(near))


def _download(source: Source, member: Member, copy: IO[bytes], advance: Advance) -> str:
    """Returns the Content-Encoding, if any."""
    from parity_run.sources import web, wheels

    if source.url:
        url = web.beside(source.url, member.companion) if member.companion else source.url
        return web.download(url, {}, copy, advance)
    if source.hf:
        from parity_run.sources import hub

        url, headers = hub.request_for(source.hf, _name_at(source, member), source.revision)
        return web.download(url, headers, copy, advance)
    assert source.wheel
    wheels.extract(source.wheel, _name_at(source, member), copy)
    return ""


def _name_at(source: Source, member: Member) -> str:
    """Within a repository or a wheel."""
    assert source.file
    folder, slash, _ = source.file.rpartition("/")
    return folder + slash + member.companion if member.companion else source.file


def _sha256(file: IO[bytes]) -> str:
    file.seek(0)
    return str(hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]


class _OvertakenError(Exception):
    """Another run, or the user, put the file there first."""


def _put_in_place(copy: IO[bytes], path: Path) -> None:
    with copy, suppress(_OvertakenError), replacing(path) as draft:
        copy.seek(0)
        with draft.open("wb") as file:
            shutil.copyfileobj(copy, file)
        if path.exists():
            raise _OvertakenError


@contextmanager
def _progress_bar(name: str, wanted: bool) -> Iterator[Advance]:
    if not (wanted and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn

    label = TextColumn("Fetching {task.description}", markup=False)
    columns = label, BarColumn(), DownloadColumn(), TransferSpeedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(name, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
