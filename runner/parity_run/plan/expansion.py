"""Expands one entry of a suite into a job for each model file that it names."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from parity_run.engines import DEFAULT_CANDIDATE, DEFAULT_REFERENCE, is_standalone, standalone_names
from parity_run.errors import UsageError, did_you_mean
from parity_run.jobs import Job, Origin
from parity_run.plan.cases import cases_of, checks_of, points_of, sweeps_of
from parity_run.plan.entry_files import EntryFiles, model_files
from parity_run.plan.selection import Selection
from parity_run.spec import Engine
from parity_run.suite import Entry, Suite
from parity_run.suite.problems import Place, SuiteProblem

_PLACED = ("inputs", "outputs", "carry", "dims", "cut", "golden", "steps", "preprocess")


class Expanded(NamedTuple):
    job: Job
    """With all its cases."""
    from_glob: bool


def jobs_of(suite: Suite, entry: Entry, selection: Selection, command: str) -> Iterator[Expanded]:
    reference = selection.reference or entry.model.reference
    engines = _engines(entry, reference, selection)
    checks, origin = checks_of(entry.model), _origin(suite, entry, command)
    for file in model_files(entry):
        files = EntryFiles(entry, file)
        model = replace(entry.model, path=file.path, reference=reference, engines=engines, checks=checks)
        model = files.resolved(model)
        samples = files.samples()
        sweeps = sweeps_of(entry, model, samples)
        job = Job(
            suite.name,
            file.name.replace(".", "_"),  # a dot would move the line between package and class in a dashboard
            model,
            cases_of(entry, model, sweeps),
            points_of(sweeps),
            origin,
            files.obstacles,
            _displaced(entry, reference, engines),
            samples if model.pass_share else (),
        )
        yield Expanded(job, file.from_glob)


def _engines(entry: Entry, reference: str, selection: Selection) -> dict[str, Engine]:
    """The reference first. A runtime that needs no settings is added where it is only named."""
    written, former = entry.model.engines, entry.model.reference
    if reference not in written and not is_standalone(reference):
        hint = did_you_mean(reference, [*written, *standalone_names()])
        message = f'--reference: this model has no engine "{reference}".{hint}'
        raise UsageError(str(SuiteProblem(entry.place, message)))  # the option is wrong, not the suite
    engines = {reference: written.get(reference) or Engine.named(reference), **written}
    added = [label for label in selection.engines if is_standalone(label)]
    if len(engines) == 1 or written.keys() <= {former}:
        default = DEFAULT_REFERENCE if former == DEFAULT_CANDIDATE else DEFAULT_CANDIDATE
        added.insert(0, default if default != reference else former)
        if engines[reference].runtime.runs_source:  # the export is then under test too
            added.insert(0, DEFAULT_REFERENCE)
    removed: frozenset[str] = getattr(entry.written.get("engines"), "removed", frozenset())
    for label in added:
        if label not in engines and label not in removed:
            engines[label] = Engine.named(label)
    return engines


def _displaced(entry: Entry, reference: str, engines: dict[str, Engine]) -> str | None:
    """A pair of engines keeps its tolerance when they change roles."""
    if entry.model.reference != reference:
        return entry.model.reference
    usual = engines.get(DEFAULT_REFERENCE)
    # Beside `golden`, the reference's tolerance is meant for its own case.
    if entry.model.golden or (usual and usual.tolerance.is_written):
        return None
    return DEFAULT_REFERENCE


def _origin(suite: Suite, entry: Entry, command: str) -> Origin:
    """With the lines of the keys that only the model's file can show to be wrong."""
    places: dict[str, Place] = {}
    for key in _PLACED:
        if (written := entry.written.get(key)) is not None:
            places[key] = entry.place_of(key)
            places |= {f"{key}.{name}": place for name, place in getattr(written, "places", {}).items()}
    for label, engine in entry.model.engines.items():
        for key in ("names", "path"):
            if getattr(engine, key):
                places[f"engines.{label}.{key}"] = entry.place_of("engines", label, key)
    own_dims = (name for name in entry.model.dims if not entry.place_of("dims", name).is_in_defaults)
    lines = {key: place.file_and_line for key, place in places.items()}
    return Origin(suite.file, entry.place.line, command, lines, tuple(own_dims))
