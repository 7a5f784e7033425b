"""Writes a draft, checks it, and only then gives it its name."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from parity_run.errors import UnusableError, UsageError
from parity_run.files import find_existing_parent, sha256_of
from parity_run.jobs import Job, JobOptions
from parity_run.pipeline import NO_DIAGNOSIS, Pipeline
from parity_run.plan import Plan
from parity_run.process.child import ChildDiedError, ScratchError
from parity_run.process.pool import WorkerSlot
from parity_run.process.schedule import Batch, Sized
from parity_run.results import Run
from parity_run.sessions.faults import fault_of_death
from parity_run.ship.choice import check_weights_replaceable, weights_beside
from parity_run.ship.writing import Answer, WritePrepared, Written
from parity_run.sources import fetch_sources


class Shipment(NamedTuple):
    run: Run
    """The check of the file as it is shipped."""
    written: Written
    checksums: dict[Path, str]
    """Of the model's file, and then of any weights."""


class CheckFailedError(Exception):
    def __init__(self, reason: str, run: Run) -> None:
        super().__init__(reason)
        self.run = run


def ship(pipeline: Pipeline, job: Job, label: str, options: JobOptions, output: Path) -> Shipment:
    """Raises CheckFailedError, UnusableError or UsageError, and has then changed no file."""
    (job,) = fetch_sources([job], offline=options.offline, progress=True)
    target = Path(os.path.realpath(output))
    try:
        with tempfile.TemporaryDirectory(prefix=".parity-run-", dir=find_existing_parent(target)) as folder:
            draft = Path(folder, target.name)
            written = _write(pipeline, WritePrepared(job, label, options, draft))
            _check(pipeline, job, options, f"{label} fails as the suite has it")
            shipped = _as_shipped(job, label, draft, written)
            run = _check(pipeline, shipped, options, "the file fails when it is loaded with no `prepare`")
            moves = {draft: target}
            if written.signature.external_files:
                check_weights_replaceable(target)
                moves[weights_beside(draft)] = weights_beside(target)
            checksums = {final: sha256_of(file) for file, final in moves.items()}
            target.parent.mkdir(parents=True, exist_ok=True)
            for file, final in reversed(moves.items()):  # the model comes last, once its weights are there
                file.replace(final)
    except OSError as error:
        raise UsageError(f"-o {output}: cannot write there: {error.strerror}.") from None
    return Shipment(run, written, checksums)


def _write(pipeline: Pipeline, task: WritePrepared) -> Written:
    def ask(batch: Batch[WritePrepared], slot: WorkerSlot) -> Iterator[Answer]:
        yield from slot.ask(task)

    try:
        (answer,) = pipeline.pool.map(ask, [Sized(task, 0)])
    except ChildDiedError as error:
        raise UnusableError(str(fault_of_death(error.death, "the worker", "prepare", 0))) from None
    except ScratchError as error:
        raise UnusableError(str(error)) from None
    if isinstance(answer, Exception):
        raise answer
    return answer


def _as_shipped(job: Job, label: str, draft: Path, written: Written) -> Job:
    """The reference still runs the original."""
    engine = job.engines[label]
    names = {ours: theirs for ours, theirs in engine.names.items() if theirs in written.signature.names}
    cases = tuple(case for case in job.cases if case.traits.invalid_after_step not in engine.prepare)
    plain = replace(engine, prepare=(), path=str(draft), source=None, names=names)
    return replace(job.with_engine(plain), cases=cases)


def _check(pipeline: Pipeline, job: Job, options: JobOptions, reason: str) -> Run:
    run = pipeline.run(Plan([job]), options, NO_DIAGNOSIS)
    if run.interrupted:
        raise KeyboardInterrupt
    compared = any(case.traits.compares_suite_inputs and case.outcome == "passed" for case in run.cases)
    if not compared or any(case.red for case in run.cases):
        raise CheckFailedError(reason, run)
    return run
