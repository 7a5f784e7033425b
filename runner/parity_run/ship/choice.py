"""Which model and engine the file is for, and where it may go."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from parity_run.errors import UnusableError, UsageError, some
from parity_run.execute.job_files import files_of, promised
from parity_run.files import identity_of
from parity_run.graph.signature import HeaderError, list_external_files
from parity_run.jobs import Job


def chosen(jobs: Sequence[Job]) -> tuple[Job, str]:
    """The one selected model, with only the cases and points of its one engine, and that engine's label."""
    pairs = {
        (job.id, case.engine): (job, case.engine)
        for job in jobs
        for case in job.cases
        if case.engine and case.traits.compares_suite_inputs and not job.model.skip
    }
    if not pairs:
        raise UsageError(
            "No parity or golden case is selected, so the file would go unchecked. "
            "`parity-run list` shows the cases. A model with `skip` has none."
        )
    models = list(dict.fromkeys(name for name, _ in pairs))
    if len(models) > 1:
        raise UsageError(f"One file holds one model. Select one with -k: {some(models, 10)}.")
    job, _ = next(iter(pairs.values()))
    labels = [label for _, label in pairs]
    labels = [label for label in labels if label != job.reference] or labels
    labels = [label for label in labels if job.engines[label].prepare] or labels
    if len(labels) > 1:
        raise UsageError(f"{job.id} has several engines. Select one with --engine: {some(labels, 10)}.")
    (label,) = labels
    cases = tuple(case for case in job.cases if case.engine == label)
    points = tuple(dict.fromkeys(point for case in cases for point in case.points))
    # A failure that the suite expects is still no file to ship.
    return replace(job.with_engine(replace(job.engines[label], expect=())), cases=cases, points=points), label


def weights_beside(model: Path) -> Path:
    return model.with_name(f"{model.name}.data")


def check_output(output: Path, jobs: Iterable[Job]) -> None:
    """`jobs` are all those of the suite, selected or not."""
    real = Path(os.path.realpath(output))
    if {output.suffix.lower(), real.suffix.lower()} != {".onnx"}:
        raise UsageError(f"-o {output}: the file is ONNX, so give it a name that ends in .onnx.")
    written = [real, weights_beside(real)]
    for path in written:
        if path.exists() and not path.is_file():
            raise UsageError(f"-o {output}: {path} is there, and is not a file.")
    for job in jobs:
        for read in _read_by(job):
            if any(_is_same_file(read, path) for path in written):
                raise UsageError(f"-o {output}: {job.id} reads {read}. Write to another file.")


def check_weights_replaceable(target: Path) -> None:
    """Raise UsageError if writing the weights file of `target` could change another model's weights."""
    weights = weights_beside(target)
    advice = "Write to another file or directory"
    for other in sorted(target.parent.iterdir()) if target.parent.is_dir() else ():
        if identity_of(other) != identity_of(target) and _references_weights(other, weights):
            raise UsageError(f"-o {target}: {other.name} keeps its weights in {weights.name}. {advice}.")
    if os.path.lexists(weights) and not _references_weights(target, weights):
        raise UsageError(
            f"-o {target}: {weights.name} exists and does not belong to a model named {target.name}, "
            f"so it may hold another model's weights. {advice}, or remove {weights.name}."
        )


def _references_weights(model: Path, weights: Path) -> bool:
    """Return True if `model` is an ONNX file, under any suffix, with external data in `weights`."""
    try:
        locations = list_external_files(str(model)) if model.is_file() else ()
    except HeaderError:
        return False
    return any(_is_same_file(str(model.parent / location), weights) for location in locations)


def _read_by(job: Job) -> list[str]:
    unskipped = replace(job, model=replace(job.model, skip=None))
    with suppress(UnusableError, ValueError):  # a name that no file can have
        return [*promised(unskipped), *files_of(unskipped)]
    return list(job.model_paths)


def _is_same_file(one: str, other: Path) -> bool:
    """A file system may ignore case, and a download may be still to come."""
    with suppress(OSError, ValueError):
        return other.samefile(one)
    return "\0" not in one and os.path.realpath(one) == str(other)
