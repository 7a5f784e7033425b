"""From suites to the jobs of one run: names made unique, cases selected, shards dealt."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from parity_run import limits
from parity_run.check_registry import CHECKS
from parity_run.errors import UsageError, did_you_mean
from parity_run.jobs import Case, Job
from parity_run.plan.cases import too_many_cases
from parity_run.plan.default_dims import unused_dims
from parity_run.plan.expansion import jobs_of
from parity_run.plan.keywords import Matcher, compile_keywords
from parity_run.plan.paths import flatten
from parity_run.plan.selection import Selection
from parity_run.results import Shard
from parity_run.suite import Entry, Suite, SuiteError
from parity_run.suite.problems import Place, SuiteProblem


@dataclass(frozen=True)
class Plan:
    jobs: Sequence[Job]
    shard: Shard | None = None

    @property
    def case_count(self) -> int:
        return sum(len(job.cases) for job in self.jobs)


class _Dealt(NamedTuple):
    job: Job
    turn: int
    """Deals it to a shard, and does not depend on which files are there."""


def make_plan(suites: Sequence[Suite], selection: Selection) -> Plan:
    wanted = compile_keywords(selection.keywords)
    dealt = list(_expand(suites, selection))
    labels = {label for job, _ in dealt for label in job.engines}
    for label in selection.engines:
        if dealt and label not in labels:
            raise UsageError(f'--engine: no model has an engine "{label}".{did_you_mean(label, labels)}')
    narrowed = (_Dealt(_narrowed(job, selection, wanted), turn) for job, turn in dealt)
    dealt = [one for one in narrowed if one.job.cases]
    jobs = [job for job, _ in dealt]
    if selection.shard is None:
        return Plan(jobs)
    index, count = selection.shard
    ids = sorted(job.id_of(case) for job in jobs for case in job.cases)
    shard = Shard(index, count, [job.id for job in jobs], hashlib.sha256(ascii(ids).encode()).hexdigest())
    return Plan([job for job, turn in dealt if turn % count == index - 1], shard)


def _narrowed(job: Job, selection: Selection, wanted: Matcher) -> Job:
    """With only the selected cases."""
    cases = job.cases
    if selection.tags and set(selection.tags).isdisjoint(job.model.tags):
        cases = ()
    if selection.engines:
        cases = tuple(case for case in cases if case.engine in selection.engines)
    if selection.keywords:
        names_samples = "sample=" in selection.keywords.lower()
        cases = tuple(chosen for case in cases for chosen in _wanted(job, case, wanted, names_samples))
    if cases is job.cases:
        return job
    selected = {case.name for case in cases}
    return replace(job, cases=cases, unselected=tuple(one for one in job.cases if one.name not in selected))


def _wanted(job: Job, case: Case, wanted: Matcher, names_samples: bool) -> Iterator[Case]:
    """The samples of a data set become cases of their own where the keywords ask for them by name."""
    if wanted(job.id_of(case)):
        yield case
    elif case.whole_set and names_samples:
        alone = (case.on(sample)._replace(name=case.name_for(sample)) for sample in job.samples)
        yield from (one for one in alone if wanted(job.id_of(one)))


def _expand(suites: Sequence[Suite], selection: Selection) -> Iterator[_Dealt]:
    problems: list[SuiteProblem] = []
    named: dict[str, Place] = {}
    cases = 0
    for suite in suites:
        command = suite.command or selection.command(suite.file)
        expanded: list[tuple[Entry, Job]] = []
        for turn, entry in enumerate(suite.entries, _number_of(suite.name)):
            try:
                for job, from_glob in jobs_of(suite, entry, selection, command):
                    expanded.append((entry, job))
                    problems += [*_repeated_names(job, entry, named), *_nothing_to_run(job, entry)]
                    cases += len(job.cases)
                    if cases > limits.CASES:
                        raise too_many_cases(entry)
                    yield _Dealt(job, _number_of(job.id) if from_glob else turn)
            except SuiteError as error:
                problems += error.problems
                if cases > limits.CASES:
                    raise
        if not problems:
            problems += unused_dims(suite, expanded)
    if problems:
        raise SuiteError(problems)


def _number_of(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))


def _nothing_to_run(job: Job, entry: Entry) -> Iterator[SuiteProblem]:
    compares = any(CHECKS[kind].expected_from == "reference" for kind in job.model.checks)
    if compares and not any(case.traits.runs_model for case in job.cases):
        message = f"no engine is left to compare with {job.reference}. Add one, or write other `checks`."
        yield SuiteProblem(entry.place_of("engines"), message)


def _repeated_names(job: Job, entry: Entry, named: dict[str, Place]) -> Iterator[SuiteProblem]:
    if (flat := flatten(job.id)) in named:
        first = named[flat]
        message = f'the name "{job.id}" is repeated (punctuation aside): see {first.file}:{first.line}.'
        yield SuiteProblem(
            entry.place_of("name"), f"{message} Give each model and each suite a `name` of its own."
        )
    named.setdefault(flat, entry.place)
    seen: set[str] = set()
    for case in job.cases:
        if (flat := flatten(case.name)) in seen:
            yield SuiteProblem(entry.place, f'the case "{case.name}" is repeated (punctuation aside).')
            return
        seen.add(flat)
