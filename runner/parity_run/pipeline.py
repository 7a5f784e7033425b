"""Plan, execute, diagnose: the one path that the command line, the API and pytest all take.

The stages are imported by the methods that call them, so that the first worker starts before them.
"""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, Self

from parity_run.defaults import DIAGNOSIS_SECONDS, REPRODUCERS
from parity_run.execute import new_pool

if TYPE_CHECKING:
    from parity_run.jobs import Job, JobOptions
    from parity_run.plan import Plan, Selection
    from parity_run.results import CaseResult, Run


class DiagnosisOptions(NamedTuple):
    seconds: float = DIAGNOSIS_SECONDS
    """For the whole run; 0 turns diagnosis off."""
    reproducers: Path = Path(REPRODUCERS)
    nodes: Literal["alone", "cumulative"] | None = None
    """Check every node of every compared case, and search for no cause."""


NO_DIAGNOSIS = DiagnosisOptions(seconds=0)


class Listener(NamedTuple):
    """Hears of a run as it goes."""

    advance: Callable[[CaseResult], None] = lambda case: None
    say: Callable[[str], None] = lambda text: None
    start: Callable[[], object] = lambda: None
    """Called once the downloads, which draw bars of their own, are over."""
    shows_downloads: bool = False


_NOBODY = Listener()


class Follower(Protocol):
    """A feature that takes part in a whole run."""

    def before(self, jobs: Sequence[Job]) -> tuple[Sequence[Job], list[CaseResult]]:
        """Once the files are fetched: the jobs that are left to run, and the results of the rest."""

    def after(self, run: Run) -> None:
        """Once the record has every case."""


class Pipeline:
    """Keeps its workers from run to run, until it is closed."""

    def __init__(self, workers: int | None = None, cluster: str | None = None) -> None:
        """`cluster` is the address of a Dask scheduler, whose workers then fetch and run the models."""
        self.pool = new_pool(workers)
        self._cluster = cluster

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.pool.close()

    def warm(self, jobs: int = 1) -> None:
        """For a caller that is about to run so many jobs, and has other work to do first."""
        if not self._cluster:
            self.pool.warm(jobs)

    def plan(
        self,
        targets: Sequence[Path],
        selection: Selection,
        tell: Callable[[str, bool], None] = lambda text, is_warning: None,
    ) -> Plan:
        """Of suites, folders of them, and bare models. `tell` hears what was guessed for a bare model."""
        from parity_run.plan import make_plan
        from parity_run.suite import is_model, load_suites

        models = [target for target in targets if is_model(target)]
        suites = load_suites([target for target in targets if target not in models])
        if not models:
            return make_plan(suites, selection)
        from parity_run.scaffold.bare_models import plan_with_models

        return plan_with_models(self.pool, suites, models, targets, selection, tell)

    def run(
        self,
        plan: Plan,
        options: JobOptions,
        diagnosis: DiagnosisOptions,
        listener: Listener = _NOBODY,
        follower: Follower | None = None,
    ) -> Run:
        """After Ctrl-C this returns too, with the run marked as interrupted."""
        from parity_run.execute.run_record import empty_run, in_suite_order
        from parity_run.sources import fetch_sources

        run, started = empty_run(plan.shard), time.perf_counter()
        jobs = plan.jobs
        results: list[CaseResult] = []
        try:
            if not self._cluster:
                jobs = fetch_sources(jobs, offline=options.offline, progress=listener.shows_downloads)
            listener.start()
            to_run, results = follower.before(jobs) if follower else (jobs, results)
            for result in results:
                listener.advance(result)
            with closing(self._execute(to_run, options, listener)) as coming:
                for result in coming:
                    results.append(result)
                    listener.advance(result)
                    if options.exit_first and result.red:
                        break
            self._diagnose(jobs, results, options, diagnosis, listener)
        except KeyboardInterrupt:
            run.interrupted = True
        run.cases = in_suite_order(jobs, results, exit_first=options.exit_first and not run.interrupted)
        if follower:
            follower.after(run)
        run.seconds = time.perf_counter() - started
        return run

    def _execute(self, jobs: Sequence[Job], options: JobOptions, listener: Listener) -> Generator[CaseResult]:
        if self._cluster:
            from parity_run.execute.cluster import run_on_cluster

            return run_on_cluster(self._cluster, jobs, options)
        from parity_run.execute.local import run_jobs

        return run_jobs(self.pool, jobs, options, listener.say)

    def _diagnose(
        self,
        jobs: Sequence[Job],
        results: Sequence[CaseResult],
        options: JobOptions,
        diagnosis: DiagnosisOptions,
        listener: Listener,
    ) -> None:
        """Give results their `diagnosis`, once all verdicts are in. No outcome changes."""
        red = {f"{result.suite}.{result.model}" for result in results if result.red}
        if not diagnosis.nodes and not (red and diagnosis.seconds > 0):
            return
        from parity_run.diagnose import check_nodes, diagnose_failures
        from parity_run.sources import fetch_sources

        if diagnosis.nodes:
            cumulative = diagnosis.nodes == "cumulative"
            check_nodes(self.pool, jobs, results, options, seconds=diagnosis.seconds, cumulative=cumulative)
            return
        jobs = [job for job in jobs if job.id in red]
        if self._cluster:  # the search runs here, and so far only the cluster's workers have the sources
            jobs = fetch_sources(jobs, offline=options.offline, progress=False)
        diagnose_failures(
            self.pool,
            jobs,
            results,
            options,
            seconds=diagnosis.seconds,
            reproducer_directory=diagnosis.reproducers,
            log=listener.say,
        )
