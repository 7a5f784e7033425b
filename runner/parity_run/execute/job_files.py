"""The files that a job reads, and the same job on a machine that has them in another place."""

import glob
import os
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from parity_run.files import lies_in, stays_inside
from parity_run.graph.signature import HeaderError, list_external_files
from parity_run.jobs import Job, Point, Sample
from parity_run.spec.engine import PROGRAM_KEYS
from parity_run.spec.model import Keys
from parity_run.user_code import Target


def files_of(job: Job, weights: bool = True) -> list[str]:
    """Those that are on this disk. Nothing else leaves the machine."""
    model = job.model
    if model.skip:
        return []
    found: list[str] = []
    for path in job.model_paths:
        found += [path, *find_external_weights(path).paths] if weights else [path]
    for path in job.model_paths - {model.path}:  # a runtime's own format may be a folder
        found += _files_under(path)
    found += (path for engine in job.engines.values() for path in engine.files)
    found += promised(job)
    if model.preprocess:
        found.append(Target.of(model.preprocess).file)
    found += _data_files(job)
    return [path for path in dict.fromkeys(found) if os.path.isfile(path)]


def _data_files(job: Job) -> list[str]:
    model = job.model
    inputs = [part.file for _, spec in model.keyed_inputs for part in spec.parts if part.file]
    of_data_set = (point._replace(sample=sample) for sample in job.samples for point in job.points)
    found: dict[str, None] = {}
    samples: dict[str, None] = {}
    for point in chain(job.points, of_data_set):
        found.update(dict.fromkeys(map(point.path, inputs)))
        if point.golden and (golden := point.path(point.golden)) not in found:
            found.update(dict.fromkeys([golden, *glob.glob(os.path.join(glob.escape(golden), "*.pb"))]))
        if point.sample and model.preprocess:
            samples[point.sample.path] = None
    return [*found, *samples, *chain.from_iterable(map(_files_under, samples))]


def _files_under(path: str) -> list[str]:
    return [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]


def promised(job: Job) -> dict[str, str]:
    """The files that the job's sources stand for, each with its checksum."""
    if not job.downloads:
        return {}
    from parity_run.sources.checksums import members

    return {str(member.path): member.sha256 for download in job.downloads for member in members(download)}


def moved(job: Job, there: Callable[[str], str]) -> Job:
    """An engine's `python` and `launcher` stay: they name programs of the machine that runs the job."""

    def change(keys: Keys, path: str) -> str:
        return path if keys[-1] in PROGRAM_KEYS or path.startswith("{sample}") else there(path)

    def sample(old: Sample) -> Sample:
        return old._replace(path=there(old.path))

    def point(old: Point) -> Point:
        golden = old.golden and change(("golden",), old.golden)
        return old._replace(sample=old.sample and sample(old.sample), golden=golden)

    return replace(
        job,
        model=replace(job.model.with_paths(change), path=there(job.model.path)),
        cases=tuple(case._replace(points=tuple(map(point, case.points))) for case in job.cases),
        points=tuple(map(point, job.points)),
        samples=tuple(map(sample, job.samples)),
        obstacles={there(path): obstacle for path, obstacle in job.obstacles.items()},
    )


class ExternalWeights(NamedTuple):
    paths: list[str]
    is_complete: bool
    """False if the model also names a location that may resolve outside the weights directory."""


def find_external_weights(model_path: str, directory: str | None = None) -> ExternalWeights:
    """Resolve the external data locations of a model against `directory`, by default the model's own."""
    try:
        locations = list_external_files(model_path)
    except HeaderError:
        return ExternalWeights([], is_complete=True)
    directory = directory or os.path.dirname(model_path)
    # A model must not make us send or hash a file outside that directory.
    inside = [location for location in locations if _resolves_inside(location, directory)]
    paths = {os.path.normpath(os.path.join(directory, location)) for location in inside}
    return ExternalWeights(sorted(paths), is_complete=len(inside) == len(locations))


def _resolves_inside(location: str, directory: str) -> bool:
    if stays_inside(location):
        return True
    if "\0" in location:
        return False
    # ONNX Runtime resolves `..` after symbolic links and onnx before them, so both results must be one file.
    path = os.path.join(directory, location)
    return lies_in(path, directory) and os.path.realpath(path) == os.path.realpath(os.path.normpath(path))
