"""Follows one run: notes what it reads, takes over passes, and holds its results against the baseline."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from parity_run.baseline.changes import changes_of
from parity_run.baseline.differences import differences_of
from parity_run.baseline.digests import Digests
from parity_run.baseline.records import Recorder
from parity_run.baseline.reuse import take_over
from parity_run.defaults import CHANGES_TO_FAIL_ON
from parity_run.errors import UsageError, did_you_mean
from parity_run.jobs import Job
from parity_run.plan import Plan, Selection
from parity_run.plan.keywords import compile_keywords
from parity_run.results import NOT_RUN, CaseResult, Change, Changes, ModelRecord, Run


class HistoryOptions(NamedTuple):
    baseline: Path | None = None
    fail_on: tuple[str, ...] = ()
    changed: bool = False
    """Take over the baseline's passes where nothing has changed."""
    on_cluster: bool = False


class History:
    """One of a `Pipeline`'s followers. Without a baseline it only notes what the run reads."""

    def __init__(
        self, options: HistoryOptions, plan: Plan, selection: Selection, digests: Digests | None = None
    ) -> None:
        """Raises UsageError. `digests` may have begun to hash."""
        _check(options)
        self._options, self._plan, self._selection = options, plan, selection
        self._digests = digests or Digests()
        self._jobs: Sequence[Job] = ()
        self._recorder: Recorder | None = None
        self._records: dict[str, ModelRecord] = {}
        self._baseline: Run | None = None
        if options.baseline:
            from parity_run.report.saved import read_run

            self._baseline = read_run(options.baseline)
            if options.fail_on and _was_cut_short(self._baseline):
                raise UsageError(
                    f"{options.baseline}: that run was cut short, so --fail-on would miss changes in the "
                    "cases that it did not reach. Give the results of a whole run."
                )
            is_empty = all(case.outcome == "skipped" for case in self._baseline.cases)
            if options.fail_on and is_empty and not _is_same_shard(self._baseline, plan):
                raise UsageError(
                    f"{options.baseline}: that run has no cases, or only skipped ones, so --fail-on cannot "
                    "detect any change. Give the results of a run that executed the suites' cases."
                )

    def before(self, jobs: Sequence[Job]) -> tuple[Sequence[Job], list[CaseResult]]:
        self._jobs = jobs
        self._recorder = recorder = Recorder(jobs, self._digests)
        if not (self._baseline and self._options.changed):
            return jobs, []
        earlier = {case.id: case for case in self._baseline.cases}
        left, reused = [], []
        for job in jobs:
            record, old = recorder.record(job), self._baseline.models.get(job.id)
            if record.fingerprint and old and old.fingerprint == record.fingerprint:
                self._records[job.id] = record
                job, results = take_over(job, earlier)
                reused += results
            if job.cases:
                left.append(job)
        return left, reused

    def after(self, run: Run) -> None:
        if self._recorder and not run.interrupted:
            run.models = self._final_records(self._recorder)
        if self._recorder:
            self._recorder.close()
        if self._baseline and not run.interrupted:
            self._compare(self._baseline, run)

    def _final_records(self, recorder: Recorder) -> dict[str, ModelRecord]:
        """A fingerprint is kept only where it is sure to describe what the engines ran."""
        records = {job.id: self._records.get(job.id) or recorder.record(job) for job in self._jobs}
        doubtful = self._options.on_cluster or recorder.software_was_written_to()
        for job in self._jobs:
            if doubtful or recorder.was_written_to(job):
                records[job.id] = replace(records[job.id], fingerprint=None)
        return records

    def _compare(self, baseline: Run, run: Run) -> None:
        current = {case.id: case for case in run.cases}
        stopped = {case.id for case in run.cases if case.message == NOT_RUN}
        earlier = [case for case in self._in_scope(baseline) if case.id not in stopped]
        same_processor = baseline.environment.get("cpu") == run.environment.get("cpu")
        changes = list(changes_of(earlier, current, same_processor))
        run.changes = Changes(baseline.started, changes, differences_of(baseline, run))
        by_id = {case.id: case for case in earlier}
        for change in changes:
            if change.kind in self._options.fail_on:
                if change.case not in current:
                    current[change.case] = _in_place_of(by_id[change.case])
                    run.cases.append(current[change.case])
                _fail(current[change.case], change)

    def _in_scope(self, baseline: Run) -> list[CaseResult]:
        """The baseline's cases that `-k`, `--tag` and `--shard` select. `--engine` leaves none out."""
        wanted, tags = compile_keywords(self._selection.keywords), set(self._selection.tags)
        here = {job.id for job in self._plan.jobs}
        shard = self._plan.shard
        elsewhere = set(shard.models) - here if shard else set()

        def answers_for(model: str) -> bool:
            if model in here or model in elsewhere:
                return model in here
            if tags and (model not in baseline.models or tags.isdisjoint(baseline.models[model].tags)):
                return False
            if not shard or baseline.shard:
                return True
            # A model that is gone is dealt by its name, so that one shard tells of it.
            return zlib.crc32(model.encode(errors="replace")) % shard.count == shard.index - 1

        return [
            case for case in baseline.cases if wanted(case.id) and answers_for(f"{case.suite}.{case.model}")
        ]


def _check(options: HistoryOptions) -> None:
    for kind in options.fail_on:
        if kind not in CHANGES_TO_FAIL_ON:
            choices = ", ".join(CHANGES_TO_FAIL_ON)
            raise UsageError(
                f'--fail-on: "{kind}" is not one of {choices}.{did_you_mean(kind, CHANGES_TO_FAIL_ON)}'
            )
    if not options.baseline and (options.fail_on or options.changed):
        option = "--changed" if options.changed else "--fail-on"
        raise UsageError(f"{option} needs --baseline, with what an earlier run's --json wrote.")
    if options.changed and options.on_cluster:
        raise UsageError(
            "--changed does not go with --cluster: the workers' processors and builds are not known."
        )


def _was_cut_short(run: Run) -> bool:
    return run.interrupted or any(case.message == NOT_RUN for case in run.cases)


def _is_same_shard(baseline: Run, plan: Plan) -> bool:
    """Return True if `baseline` is this shard of a nonempty run. Surplus shards are validly empty."""
    old, new = baseline.shard, plan.shard
    return bool(old and new and old.models and (old.index, old.count) == (new.index, new.count))


def _in_place_of(gone: CaseResult) -> CaseResult:
    return CaseResult(gone.id, gone.suite, gone.model, gone.name, gone.kind, gone.engine, "skipped", "")


def _fail(case: CaseResult, change: Change) -> None:
    case.outcome, case.failed_on = "failed", [*case.failed_on, change.kind]
    case.message = f"{change.kind} since the baseline: {change.message}\n{case.message}".rstrip()
