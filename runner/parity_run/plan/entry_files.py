"""The files that an entry names, each found from the suite that wrote it."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from parity_run.errors import UnusableError
from parity_run.jobs import Obstacle, Sample
from parity_run.plan import paths
from parity_run.spec import Model
from parity_run.spec.engine import PROGRAM_KEYS, Engine, Lock
from parity_run.spec.model import Keys
from parity_run.suite import Entry, SuiteError
from parity_run.suite.problems import SuiteProblem


class NamedFile(NamedTuple):
    """One model of an entry."""

    name: str
    path: str
    from_glob: bool = False
    why_missing: str | None = None


def model_files(entry: Entry) -> list[NamedFile]:
    written, given = entry.model.path, entry.model.name
    try:
        path = paths.expand(written)
    except paths.UnsetVariableError as error:
        return [NamedFile(given or _fallback_name(written), written, why_missing=str(error))]
    folder = paths.folder_of(entry.place_of("path").file)
    found = None if entry.model.source else paths.matches(path, folder)
    whole = paths.absolute(path, folder)
    if found is None:
        return [NamedFile(given or paths.stem(whole) or "model", whole)]
    if not found:
        return [NamedFile(given or _fallback_name(path), whole, True, f"no file matches {whole}")]
    return [
        NamedFile(f"{given}_{name}" if given else name, match, from_glob=True)
        for name, match in zip(paths.match_names(path, found), found, strict=True)
    ]


def _fallback_name(written: str) -> str:
    if re.search(r"[*?]", written):
        return os.path.splitext(written)[0]
    return re.sub(r"[${}]", "", paths.stem(written)) or "model"


class EntryFiles:
    """The other files of one model. What cannot be named is noted in `obstacles`."""

    def __init__(self, entry: Entry, file: NamedFile) -> None:
        self._entry, self._file = entry, file
        self._unresolved = {file.path} if file.why_missing else set[str]()
        self.obstacles = {file.path: Obstacle(file.why_missing)} if file.why_missing else {}

    def resolved(self, model: Model) -> Model:
        """With absolute paths. A file whose path stays unknown cannot be fetched, and loses its source."""
        model = model.with_paths(self._resolve)
        for label, engine in model.engines.items():
            if isinstance(engine.version, Lock):
                locked = replace(engine, version=self._locked_version(engine, engine.version))
                model = replace(model, engines=model.engines | {label: locked})
        if not self._unresolved:
            return model
        engines = {
            label: replace(engine, source=None) if engine.path in self._unresolved else engine
            for label, engine in model.engines.items()
        }
        return replace(model, engines=engines, source=None if self._file.why_missing else model.source)

    def samples(self) -> Sequence[Sample]:
        written, blocks = self._entry.model.samples, self._file.path
        if not written:
            return ()
        keys = ("samples", "lines" if written.lines else "files")
        folder = paths.folder_of(self._entry.place_of(*keys).file)
        named = [written.lines] if written.lines else written.files
        patterns = [pattern for path in named if (pattern := self._expanded(keys, path, blocks))]
        if len(patterns) < len(named):
            return ()
        from parity_run.plan.samples import file_samples, line_samples

        try:
            if written.lines:
                return line_samples(paths.absolute(patterns[0], folder))
            return file_samples(patterns, folder, any_format=bool(self._entry.model.preprocess))
        except UnusableError as error:
            self._lacks(keys, str(error), blocks)
            return ()

    def _locked_version(self, engine: Engine, lock: Lock) -> str:
        """Here and not in a worker, so that a cluster and a reproducer get the release itself."""
        from parity_run.plan.locks import LockError, locked_version

        place = self._entry.place_of("engines", engine.label, "version", "lock")
        try:
            path = paths.absolute(paths.expand(lock.lock), paths.folder_of(place.file))
            return locked_version(path, engine.runtime, lock.of)
        except (LockError, paths.UnsetVariableError) as error:
            raise SuiteError([SuiteProblem(place, str(error))]) from None

    def _resolve(self, keys: Keys, written: str) -> str:
        path = self._expanded(keys, written, blocks=written if keys[0] == "engines" else self._file.path)
        if path is None:
            self._unresolved.add(written)
            return written
        on_search_path = keys[-1] in PROGRAM_KEYS and "/" not in path
        if on_search_path or path.startswith("{sample}"):
            return path
        return paths.absolute(path, paths.folder_of(self._entry.place_of(*keys).file))

    def _expanded(self, keys: Keys, written: str, blocks: str) -> str | None:
        try:
            path = paths.expand(written)
        except paths.UnsetVariableError as error:
            self._lacks(keys, str(error), blocks)
            return None
        model = self._file.path
        return path.replace("{dir}", os.path.dirname(model)).replace("{stem}", paths.stem(model))

    def _lacks(self, keys: Keys, reason: str, blocks: str) -> None:
        of_data = blocks == self._file.path
        problem = SuiteProblem(self._entry.place_of(*keys), reason)
        self.obstacles.setdefault(blocks, Obstacle(str(problem), missing=of_data, of_data=of_data))
