"""pytest asks for one case at a time. To keep every core busy, the models that come next run with it."""

import time
from collections.abc import Iterable
from dataclasses import replace

from parity_run.jobs import Case, Job, JobOptions
from parity_run.pipeline import DiagnosisOptions, Listener, Pipeline
from parity_run.plan import Plan
from parity_run.results import CaseResult

_FIRST_WAVE = 4
"""Models for each worker. Each wave is twice the last, so results come early and `-x` wastes little."""


class RunAhead:
    def __init__(
        self,
        selected: Iterable[tuple[Job, Case]],
        workers: int | None,
        options: JobOptions,
        diagnosis: DiagnosisOptions,
        ahead: bool,
    ) -> None:
        """`ahead` is false in an xdist worker, which is not told which models it will get."""
        self._pipeline = Pipeline(workers if ahead else 1)
        self._options, self._diagnosis = options, diagnosis
        self._size = _FIRST_WAVE * self._pipeline.pool.size if ahead else 1
        self._growth = 2 if ahead else 1
        # By identity, since two suites may have one name.
        jobs: dict[int, Job] = {}
        cases: dict[int, list[Case]] = {}
        for job, case in selected:
            jobs[id(job)] = job
            cases.setdefault(id(job), []).append(case)
        self._waiting = {key: replace(job, cases=tuple(cases[key])) for key, job in jobs.items()}
        self._results: dict[tuple[int, str], CaseResult] = {}

    def result(self, job: Job, case: Case) -> CaseResult:
        if (id(job), case.name) not in self._results:
            self._run(self._wave_from(id(job)))
        return self._results[id(job), case.name]

    def close(self) -> None:
        self._pipeline.close()

    def _wave_from(self, first: int) -> dict[str, int]:
        """Each job's id, which a plan may hold only once, to its key."""
        wave = {self._waiting[first].id: first}
        for key, job in self._waiting.items():
            if len(wave) >= self._size:
                break
            wave.setdefault(job.id, key)
        self._size *= self._growth
        return wave

    def _run(self, wave: dict[str, int]) -> None:
        last_result = time.monotonic()

        def advance(case: CaseResult) -> None:
            nonlocal last_result
            last_result = time.monotonic()

        plan = Plan([self._waiting[key] for key in wave.values()])
        run = self._pipeline.run(plan, self._options, self._diagnosis, Listener(advance))
        if run.interrupted:
            raise KeyboardInterrupt
        # What follows the last result is diagnosis, whose budget is for the whole session.
        left = self._diagnosis.seconds - (time.monotonic() - last_result)
        self._diagnosis = self._diagnosis._replace(seconds=max(left, 0))
        for case in run.cases:
            self._results[wave[f"{case.suite}.{case.model}"], case.name] = case
        for key in wave.values():
            del self._waiting[key]
