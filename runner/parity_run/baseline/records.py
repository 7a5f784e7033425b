"""What a run notes of each model, so that a later one can tell what changed."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from parity_run.addresses import without_secrets
from parity_run.baseline.digests import Digests
from parity_run.baseline.software import Software
from parity_run.execute.job_files import files_of, find_external_weights, moved
from parity_run.jobs import Job
from parity_run.plan.paths import folder_of
from parity_run.results import FileRecord, ModelRecord

_LONGEST_VALUE = 80
_PRIVATE_KEYS = {"env", "launcher", "command", "options", "provider_options"}
"""What may hold a secret, and is stored only as a digest."""


class Recorder:
    """It starts to hash at once, in threads."""

    def __init__(self, jobs: Sequence[Job], digests: Digests) -> None:
        self._digests = digests
        self._software = Software(self._digests)
        self._files: dict[str, list[str]] = {}
        self._has_all_files: dict[str, bool] = {}
        for job in jobs:
            self._files[job.id], self._has_all_files[job.id] = _list_files(job)
        self._engine_digests: dict[str, str | None] = {}
        digests.keep_only({path for files in self._files.values() for path in files})
        for files in self._files.values():
            self._digests.start(files)
        engines = {repr(engine): engine for job in jobs for engine in job.engines.values()}
        self._software.start(list(engines.values()))

    @cached_property
    def _common(self) -> str:
        """Not before it is needed: it waits for all hashing, which the workers need not do."""
        return _digest(self._software.common())

    def record(self, job: Job) -> ModelRecord:
        folder = folder_of(job.origin.file)
        portable = moved(job, lambda path: _relative(path, folder))
        digests = {path: self._digests.of(path) for path in self._files[job.id]}
        files = [FileRecord(_relative(path, folder), *digest) for path, digest in digests.items() if digest]
        written = portable.model.written()
        record = ModelRecord(files, dict(_flattened(written)), list(job.model.tags))
        engines = [self._engine_digest(job, label) for label in job.engines]
        is_fully_hashed = self._has_all_files[job.id] and len(files) == len(digests)
        if None in engines or not is_fully_hashed or job.obstacles or job.model.preprocess:
            return record
        settings = written, portable.points, portable.samples, job.displaced, job.origin.own_dims
        return replace(record, fingerprint=_digest([self._common, engines, files, settings]))

    def was_written_to(self, job: Job) -> bool:
        """Whether the engines may have read other bytes than were hashed."""
        return any(map(self._digests.was_written_to, self._files[job.id]))

    def software_was_written_to(self) -> bool:
        return self._software.was_written_to()

    def close(self) -> None:
        self._digests.close()

    def _engine_digest(self, job: Job, label: str) -> str | None:
        engine = job.engines[label]
        key = repr(engine)
        if not self._engine_digests.get(key):  # another release may have been installed since
            facts = self._software.of_engine(engine)
            self._engine_digests[key] = None if facts is None else _digest(facts)
        return self._engine_digests[key]


def _list_files(job: Job) -> tuple[list[str], bool]:
    """Return the files that `job` reads, and whether they include all of its external weights."""
    if job.model.skip:
        return [], True
    weights = [find_external_weights(path) for path in job.model_paths]
    for label, engine in job.engines.items():
        build = engine.runtime.build(engine.options)
        if build and build.weights_directory and "\0" not in build.weights_directory:
            weights.append(
                find_external_weights(job.path_of(label), os.path.realpath(build.weights_directory))
            )
    weight_files = (path for found in weights for path in found.paths if os.path.isfile(path))
    return sorted({*files_of(job, weights=False), *weight_files}), all(found.is_complete for found in weights)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _relative(path: str, folder: str) -> str:
    """From the suite's folder, so that another checkout gives the same."""
    if path.startswith(folder + os.sep):
        return path[len(folder) + 1 :].replace(os.sep, "/")
    on_one_drive = os.path.isabs(path) and os.path.splitdrive(path)[0] == os.path.splitdrive(folder)[0]
    return os.path.relpath(path, folder).replace(os.sep, "/") if on_one_drive else path


def _flattened(settings: dict[str, Any], above: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict) and value and key not in _PRIVATE_KEYS:
            yield from _flattened(value, f"{above}{key}.")
            continue
        text = without_secrets(value if isinstance(value, str) else json.dumps(value, default=str))
        if len(text) > _LONGEST_VALUE or key in _PRIVATE_KEYS:
            text = f"(digest {_digest(value)[:12]})"
        yield f"{above}{key}", text
