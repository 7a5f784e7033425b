"""Golden files: stored inputs and outputs, for one call or several."""

import os
import re
import shutil
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from parity_run.errors import UnusableError
from parity_run.files import is_glob, replacing
from parity_run.graph.signature import Signature
from parity_run.inputs.files import read_npy, reading, suffix_of
from parity_run.tensors import Array, Tensors, native

RECORDED = b"parity-run record"
_NUMBERED = re.compile(r"(input|output)_([0-9]+)\.pb")
_ZIP64_VERSION = 45
_Readers = dict[str, Callable[[], Array]]


class Member(NamedTuple):
    """One member of an .npz file."""

    info: zipfile.ZipInfo
    name: str
    """The tensor's name, without the step prefix."""
    step: int | None

    @classmethod
    def from_info(cls, info: zipfile.ZipInfo) -> Member:
        name = info.filename.removesuffix(".npy")
        if match := re.fullmatch(r"turn_([0-9]{1,9})/(.+)", name, re.S):
            return cls(info, match[2], int(match[1]))
        return cls(info, name, None)

    @property
    def is_marked(self) -> bool:
        """Whether its comment shows that `record` wrote its current content."""
        return self.info.comment == _format_mark(self.info)

    def has_name_in(self, names: Collection[str]) -> bool:
        return any(self.name in _spellings(name) for name in names)


class GoldenFile:
    """Tensors are read when they are asked for."""

    def __init__(self, path: str, signature: Signature) -> None:
        if not os.path.exists(path) and is_glob(path):
            raise UnusableError(f"no golden file matches {path}")
        if not os.path.exists(path):
            raise UnusableError(f"the golden file {path} does not exist. `parity-run record` writes it.")
        self.path = path
        self._plain: _Readers = {}
        self._turns: dict[int, _Readers] = {}
        self._archive: zipfile.ZipFile | None = None
        self.surplus: list[str] = []
        """Files that are outputs by their name, beyond those that the model has."""
        self.recorded = False
        """`record` wrote it. The user may have appended members since."""
        self._members: list[Member] = []
        with reading(path):
            if os.path.isdir(path):
                self._index_folder(signature)
            elif suffix_of(path) == ".json":
                self._index_polygraphy()
            else:
                self._index_archive()
        if sorted(self._turns) != list(range(len(self._turns))):
            raise UnusableError(f"the turns of {path} are not numbered from turn_0 without a gap")

    @property
    def turns(self) -> int:
        """0 where no name has a turn."""
        return len(self._turns)

    def input(self, name: str, turn: int) -> Array | None:
        return self._read(name, self._turns.get(turn, {}), self._plain)

    def output(self, name: str, turn: int, last: bool) -> Array | None:
        """What has no turn in its name belongs to the last."""
        return self._read(name, self._turns.get(turn, {}), self._plain if last else {})

    def unmatched(self, names: Iterable[str]) -> list[str]:
        """Stored tensors that are none of these."""
        known = {spelling for name in names for spelling in _spellings(name)}
        stored = dict.fromkeys(name for readers in (self._plain, *self._turns.values()) for name in readers)
        return [name for name in stored if name not in known]

    def find_recorded_names(self) -> set[str]:
        """Return the stored names that were inputs or outputs when `record` wrote the file."""
        if not self.recorded:
            return set()
        marked = [member for member in self._members if member.info.comment.startswith(RECORDED)]
        return {member.name for member in marked or self._members}

    def find_user_members(self, model_names: Collection[str]) -> list[Member]:
        """Return the members of a recorded file that the user may have appended or modified."""
        if any(member.info.comment.startswith(RECORDED) for member in self._members):
            return [member for member in self._members if not member.is_marked]
        # Before version 0.3, `record` marked no member. It wrote each of `model_names` once per step, with
        # zip64 headers and the default timestamp.
        first_by_filename = {member.info.filename: member for member in reversed(self._members)}
        return [
            member
            for member in self._members
            if member is not first_by_filename[member.info.filename]
            or not member.has_name_in(model_names)
            or member.info.date_time != zipfile.ZipInfo().date_time
            or member.info.extract_version < _ZIP64_VERSION
        ]

    def close(self) -> None:
        if self._archive:
            self._archive.close()

    def _read(self, name: str, *sources: _Readers) -> Array | None:
        for readers in sources:
            for spelling in _spellings(name):
                if spelling in readers:
                    with reading(self.path):
                        return readers[spelling]()
        return None

    def _index_archive(self) -> None:
        self._archive = archive = zipfile.ZipFile(self.path)
        self.recorded = archive.comment == RECORDED

        def read(member: str) -> Array:
            with archive.open(member) as stream:
                return read_npy(stream)

        self._members = [Member.from_info(info) for info in archive.infolist()]
        for member in self._members:
            readers = self._plain if member.step is None else self._turns.setdefault(member.step, {})
            readers[member.name] = partial(read, member.info.filename)

    def _index_polygraphy(self) -> None:
        from parity_run.inputs.polygraphy_json import read_outputs

        iterations = read_outputs(self.path)
        if len(iterations) == 1:
            (self._plain,) = iterations
        else:
            self._turns = dict(enumerate(iterations))

    def _index_folder(self, signature: Signature) -> None:
        from parity_run.graph.protos import read_tensor

        files = sorted(os.listdir(self.path))
        first = _first_number(files, signature)
        for file in files:
            if not file.endswith(".pb") or file.startswith("."):
                continue
            name, values = read_tensor(os.path.join(self.path, file))
            if numbered := _NUMBERED.fullmatch(file):
                ports = signature.inputs if numbered[1] == "input" else signature.outputs
                if not any(port.name == name for port in ports):
                    if int(numbered[2]) - first < len(ports):
                        name = ports[int(numbered[2]) - first].name
                    elif numbered[1] == "output":
                        self.surplus.append(name or file)
            self._plain[name or file.removesuffix(".pb")] = partial(native, values)


def _first_number(files: list[str], signature: Signature) -> int:
    """Some sets count from 1: no file has 0, and the last input and output have their numbers."""
    numbered = {(found[1], int(found[2])) for file in files if (found := _NUMBERED.fullmatch(file))}
    last = {("input", len(signature.inputs)), ("output", len(signature.outputs))}
    return int(last <= numbered and all(number for _, number in numbered))


def as_identifier(name: str) -> str:
    """Tools that store tensors under identifiers turn `.` and `-` into `_`."""
    return name.replace(".", "_").replace("-", "_")


def _spellings(name: str) -> tuple[str, ...]:
    return name, as_identifier(name)


def _format_mark(info: zipfile.ZipInfo) -> bytes:
    """Return the comment of a recorded member. It has the CRC, since zip tools keep a comment on update."""
    return b"%s %08x" % (RECORDED, info.CRC)


def write_turns(
    path: str,
    turns: Iterable[Tensors],
    several: bool,
    recorded: bool = False,
    retained: Sequence[Member] = (),
) -> None:
    """Write an .npz file atomically, holding one step in memory at a time.

    `recorded` marks the file and its tensors as written by `record`. The `retained` members of the file
    at `path` are copied unchanged, and take precedence over tensors with the same member name.
    """
    retained_filenames = {member.info.filename for member in retained}
    with replacing(Path(path)) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.comment = RECORDED if recorded else b""
        for turn, tensors in enumerate(turns):
            for name, values in tensors.items():
                info = zipfile.ZipInfo(f"turn_{turn}/{name}.npy" if several else f"{name}.npy")
                if info.filename in retained_filenames:
                    continue
                with archive.open(info, "w", force_zip64=True) as stream:
                    plain = values.astype(str) if values.dtype.kind == "O" else values
                    np.lib.format.write_array(stream, plain, allow_pickle=False)
                if recorded:
                    info.comment = _format_mark(info)
        if retained:
            _copy_members(path, retained, archive)


def _copy_members(path: str, members: Sequence[Member], target: zipfile.ZipFile) -> None:
    # zipfile warns of duplicate names, which the user's file may have.
    with zipfile.ZipFile(path) as source, warnings.catch_warnings(action="ignore"):
        for member in members:
            with reading(path):
                reader = source.open(member.info)
            with reader, target.open(copy(member.info), "w") as writer:
                shutil.copyfileobj(reader, writer)
