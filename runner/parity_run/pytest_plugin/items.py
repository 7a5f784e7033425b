"""A suite as pytest sees it: a file of models, each with a test item for each case."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from parity_run.defaults import REPRODUCERS
from parity_run.errors import UsageError
from parity_run.jobs import Case, Job, JobOptions
from parity_run.pipeline import DiagnosisOptions
from parity_run.plan import Selection, make_plan
from parity_run.pytest_plugin.run_ahead import RunAhead
from parity_run.report.text import case_body, for_log, measurements, one_line
from parity_run.results import CaseResult
from parity_run.suite import load_suites

_RUN_AHEAD = pytest.StashKey[RunAhead]()


class SuiteCollector(pytest.File):
    def collect(self) -> Iterator[ModelCollector]:
        here = Path.cwd()
        file = self.path.relative_to(here) if self.path.is_relative_to(here) else self.path
        try:
            plan = make_plan(load_suites([file]), Selection(strict=self.config.getoption("parity_strict")))
        except UsageError as error:
            raise self.CollectError(for_log(str(error))) from None
        for job in plan.jobs:
            yield ModelCollector.from_parent(self, name=one_line(job.name), job=job)


class ModelCollector(pytest.Collector):
    def __init__(self, *, job: Job, **node: Any) -> None:
        super().__init__(**node)
        self.job = job

    def collect(self) -> Iterator[CaseItem]:
        for case in self.job.cases:
            # pytest 9.2 parses an id that is given as text, brackets and all, and `--lf` needs that form.
            name = one_line(case.name)
            yield CaseItem.from_parent(
                self, name=name, nodeid=f"{self.nodeid}::{name}", job=self.job, case=case
            )


class CaseItem(pytest.Item):
    """An `error` is raised while it is set up, so that pytest too tells errors from failures."""

    result: CaseResult | None = None

    def __init__(self, *, job: Job, case: Case, **node: Any) -> None:
        super().__init__(**node)
        self.job, self.case = job, case
        self.extra_keyword_matches.add(job.id_of(case))  # the `-k` of a rerun command

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, max(self.job.origin.line - 1, 0), one_line(self.job.id_of(self.case))

    def setup(self) -> None:
        self.result = result = _run_ahead_of(self.session).result(self.job, self.case)
        if result.outcome == "error":
            pytest.fail(for_log(case_body(result)), pytrace=False)
        if result.outcome == "skipped":
            pytest.skip(for_log(result.message))

    def runtest(self) -> None:
        result = self.result
        assert result
        told = [] if result.red else [case_body(result)]
        self.add_report_section("call", "stdout", for_log("\n".join([*told, *measurements(result, 20), ""])))
        if result.red:
            pytest.fail(for_log(case_body(result)), pytrace=False)
        doubts = [case_body(result)] if result.stale else [output.warning for output in result.outputs]
        for doubt in filter(None, doubts):
            self.warn(pytest.PytestWarning(for_log(doubt)))


class _Reports:
    """Cases run ahead of their items, so pytest would charge one item with the time of many."""

    @pytest.hookimpl(hookwrapper=True)  # pytest 7 may come with a pluggy that has no `wrapper`
    def pytest_runtest_makereport(self, item: pytest.Item) -> Any:
        report = (yield).get_result()
        if isinstance(item, CaseItem) and item.result:
            report.duration = item.result.seconds if report.when == "call" else 0.0
            if report.skipped and isinstance(report.longrepr, tuple):
                report.longrepr = (str(item.path), item.job.origin.line, report.longrepr[2])


def _run_ahead_of(session: pytest.Session) -> RunAhead:
    config = session.config
    if _RUN_AHEAD not in config.stash:
        items = [item for item in dict.fromkeys(session.items) if isinstance(item, CaseItem)]
        config.stash[_RUN_AHEAD] = run_ahead = RunAhead(
            [(item.job, item.case) for item in items],
            config.getoption("parity_jobs"),
            JobOptions(strict=config.getoption("parity_strict"), offline=config.getoption("parity_offline")),
            DiagnosisOptions(config.getoption("parity_diagnose"), config.invocation_params.dir / REPRODUCERS),
            ahead=not hasattr(config, "workerinput"),
        )
        config.add_cleanup(run_ahead.close)
        config.pluginmanager.register(_Reports())
    return config.stash[_RUN_AHEAD]
