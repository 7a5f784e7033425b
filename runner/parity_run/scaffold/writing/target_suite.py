"""The suite that `init` appends to, which may not exist yet."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

import yaml

from parity_run import files
from parity_run.errors import UsageError
from parity_run.jobs import Job
from parity_run.plan import Selection, make_plan, paths
from parity_run.report.text import printable
from parity_run.scaffold.candidate import EntryRequest, Settings
from parity_run.scaffold.model_paths import format_model_path
from parity_run.scaffold.writing.append import LayoutError, append_entries
from parity_run.suite import SuiteError, suite_from_data
from parity_run.suite.document import read_document
from parity_run.suite.problems import SuiteProblem


class TargetSuite:
    def __init__(self, path: Path | None) -> None:
        """Read the suite at `path`, which is None for standard output. Raises UsageError if it is invalid."""
        self._path, self._file = path, str(path or "suite.yaml")
        if path and path.exists() and not path.is_file():
            raise UsageError(f"-o {path}: that is a folder or a device. Name a suite file.")
        self._content = self._read()
        self._data = self._parse(self._content)
        is_blank = isinstance(self._data, dict) and not any(
            self._data[key] for key in self._data if key != "name"
        )
        jobs = [] if is_blank else self._plan_jobs(self._data)
        self.models = {os.path.realpath(job.model.path): job.name for job in jobs}
        """The name of each of the suite's models, by its real path."""
        self._names = {paths.flatten(job.name) for job in jobs}

    def create_request(self, model: Path) -> EntryRequest:
        """Return the request for the entry of `model`, and reserve a unique name for it."""
        # A printed entry may be saved in any directory, so an absolute path stays absolute.
        directory = None if model.is_absolute() and not self._path else os.getcwd()
        entry = {"path": format_model_path(model, paths.folder_of(self._file) if self._path else directory)}
        for named in _iter_named_entries(entry, model):
            name = self._plan_jobs({"models": [named]})[0].name
            if paths.flatten(name) not in self._names:
                break
        self._names.add(paths.flatten(name))
        self.models[os.path.realpath(model)] = name
        suite_keys = {key: value for key, value in self._data.items() if key != "models"}
        return EntryRequest(named, self._file, suite_keys, with_engines=True)

    def add_entries(self, lines: Sequence[str], entry_count: int) -> None:
        """Append `entry_count` entries from `lines`, or raise UsageError and leave the file unchanged."""
        assert self._path
        try:
            content = append_entries(self._content, lines)
            self._verify_appended(self._parse(content), entry_count)
            if self._read() != self._content:
                raise LayoutError("it was changed in the meantime")
            if self._path.exists() and not os.access(self._path, os.W_OK):
                raise LayoutError("it is read-only")
            with files.replacing(self._path) as temporary:
                temporary.write_bytes(content)
        except (LayoutError, SuiteError, OSError, yaml.YAMLError) as error:
            raise UsageError(f"{self._path}: cannot add to it safely: {error}") from None

    def _verify_appended(self, data: Any, entry_count: int) -> None:
        self._plan_jobs(data)
        before = {**self._data, "models": self._data.get("models") or []}
        if data | {"models": data["models"][:-entry_count]} != before:
            raise LayoutError("that would change the meaning of what it holds")

    def _read(self) -> bytes:
        try:
            return self._path.read_bytes() if self._path and self._path.exists() else b""
        except OSError as error:
            raise UsageError(f"-o {self._path}: cannot read it: {error.strerror}.") from None

    def _parse(self, content: bytes) -> Any:
        with suppress(yaml.YAMLError):
            if len(list(islice(yaml.scan(content, yaml.CSafeLoader), 3))) < 3:  # empty, or only comments
                return {}
        problems: list[SuiteProblem] = []
        data = read_document(content, self._file, problems)
        if problems:
            raise SuiteError(problems)
        return data

    def _plan_jobs(self, data: Any) -> Sequence[Job]:
        return make_plan([suite_from_data(data, self._file)], Selection()).jobs


def _iter_named_entries(entry: Settings, model: Path) -> Iterator[Settings]:
    """Yield `entry` named by the file's stem, then also by its directory, then also with a number."""
    yield entry
    qualified_name = printable(f"{model.absolute().parent.name}_{model.stem}")
    yield {"name": qualified_name, **entry}
    for number in count(2):
        yield {"name": f"{qualified_name}_{number}", **entry}
