"""`parity-run bisect`: the first release of an engine in which the selected cases fail."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from parity_run.errors import UnusableError, UsageError
from parity_run.jobs import Job, JobOptions
from parity_run.pipeline import NO_DIAGNOSIS, Pipeline
from parity_run.plan import Plan
from parity_run.results import CaseResult, Fault
from parity_run.sources.environments import interpreter_for, read_python_version
from parity_run.sources.failures import FetchError
from parity_run.sources.interpreters import PYTHON_VERSION_RANGE
from parity_run.sources.release_list import releases_of


class Trial(NamedTuple):
    """The cases on one release."""

    release: str
    """With the package's name."""
    failures: list[CaseResult]
    unavailable: Fault | None = None
    """Why the release cannot be had, in which case nothing is known of it."""
    python_version: str | None = None
    """The version of the interpreter that ran the cases."""


class Finding(NamedTuple):
    last_good: Trial
    stepped_over: list[Trial]
    """Those between the two."""
    first_bad: Trial


def bisect(
    pipeline: Pipeline, jobs: Sequence[Job], label: str, good: str, bad: str, tell: Callable[[Trial], None]
) -> Finding:
    """Raises UnusableError where the ends are not as they were said to be, or a case cannot be run."""
    jobs = [job for job in jobs if not job.model.skip]
    package = _package(jobs, label)
    releases = _from_good_to_bad(package, good, bad)
    trials: dict[Version, Trial] = {}

    def attempt(release: Version) -> Trial:
        trials[release] = _trial(pipeline, jobs, label, package, release)
        tell(trials[release])
        return trials[release]

    def fails(release: Version) -> bool | None:
        trial = attempt(release)
        return None if trial.unavailable else bool(trial.failures)

    first = _available(attempt(releases[0]), "--good")
    if first.failures:
        raise UnusableError(
            f"--good: {first.failures[0].id} fails on {first.release} too. "
            "Name an earlier release, or select other cases with -k"
        )
    last = _available(attempt(releases[-1]), "--bad")
    if not last.failures:
        raise UnusableError(f"--bad: every selected case passes on {last.release}")
    jobs = _with_only(jobs, {case.id for case in last.failures})
    before, after = narrowed(releases, fails)
    between = [trials[release] for release in releases if before < release < after]
    return Finding(trials[before], between, trials[after])


def narrowed[T](releases: Sequence[T], fails: Callable[[T], bool | None]) -> tuple[T, T]:
    """One that passes and the next known to fail, given that the first passes and the last fails.

    `fails` gives None for a release that cannot be had.
    """
    left = list(releases)
    while len(left) > 2:
        middle = len(left) // 2
        verdict = fails(left[middle])
        if verdict is None:
            del left[middle]
        else:
            left = left[: middle + 1] if verdict else left[middle:]
    return left[0], left[1]


def _package(jobs: Sequence[Job], label: str) -> str:
    runtimes = {job.engines[label].use: job.engines[label].runtime for job in jobs}
    if not runtimes:
        raise UsageError("No case was selected. `parity-run list` shows them.")
    if len(runtimes) > 1:
        raise UsageError(
            f"{label} stands for several runtimes: {', '.join(runtimes)}. Select models with -k."
        )
    (runtime,) = runtimes.values()
    if runtime.starts_a_program:
        raise UsageError(f"{label} runs a program, and bisect searches only the releases of Python packages.")
    return runtime.package


def _from_good_to_bad(package: str, good: str, bad: str) -> list[Version]:
    ends = {"--good": _parsed("--good", good), "--bad": _parsed("--bad", bad)}
    try:
        listed = releases_of(package)
    except FetchError as error:
        raise UnusableError(f"cannot list the releases of {package}: {error}") from None
    oldest, newest = (_resolved(option, version, package, listed) for option, version in ends.items())
    if oldest >= newest:
        raise UsageError(
            f"--good must be an earlier release than --bad, and {oldest} is not before {newest}."
        )
    return [oldest, *(release for release in listed if oldest < release < newest), newest]


def _parsed(option: str, text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise UsageError(f'{option}: "{text}" is not a release, such as 0.22.1 or 0.22.') from None


def _resolved(option: str, version: Version, package: str, listed: Sequence[Version]) -> Version:
    """As under `version`, one or two numbers stand for the newest of their series."""
    if len(version.release) > 2:
        return version
    series = [one for one in listed if one.release[: len(version.release)] == version.release]
    if not series:
        raise UsageError(
            f"{option}: the index has no wheel of {package} {version} for {PYTHON_VERSION_RANGE} "
            f"on this platform. The available versions range from {listed[0]} to {listed[-1]}."
        )
    return series[-1]


def _available(trial: Trial, option: str) -> Trial:
    if trial.unavailable:
        raise UnusableError(f"{option}: {trial.release} cannot be had. Name another release")
    return trial


def _with_only(jobs: Sequence[Job], ids: set[str]) -> list[Job]:
    jobs = [replace(job, cases=tuple(case for case in job.cases if job.id_of(case) in ids)) for job in jobs]
    return [job for job in jobs if job.cases]


def _trial(pipeline: Pipeline, jobs: Sequence[Job], label: str, package: str, release: Version) -> Trial:
    """A failure that the suite expects counts like any other."""
    exact = f"{release}{'.0' * (3 - len(release.release))}"  # fewer numbers would stand for a series
    jobs = [
        job.with_engine(replace(job.engines[label], version=exact, python=None, expect=())) for job in jobs
    ]
    run, name = pipeline.run(Plan(jobs), JobOptions(), NO_DIAGNOSIS), f"{package} {release}"
    if run.interrupted:
        raise KeyboardInterrupt
    # A case with a prerequisite is skipped only for a failure that another case shows.
    failures = [
        case for case in run.cases if case.red or (case.outcome == "skipped" and not case.traits.prerequisite)
    ]
    for case in failures:
        own = case.fault if case.fault and case.fault.engine == label else None
        if own and (own.kind == "unavailable" or own.stage == "start"):
            return Trial(name, [], own)
        if case.outcome != "failed" and not own:  # the file, an input or the reference, but not the release
            raise UnusableError(f"{case.id} cannot be run: {case.message}")
    try:
        python = interpreter_for(jobs[0].engines[label].runtime, exact, offline=True)
    except UnusableError:  # no selected case starts the engine, so its environment was not created
        return Trial(name, failures)
    return Trial(name, failures, python_version=read_python_version(python.parent.parent))
