"""`parity-run SUITE`."""

import gc
import signal
import sys
from argparse import Namespace
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from parity_run.cli.report_files import (
    claiming_reports,
    publish,
    remove_stale_reports,
    restoring_reports_on_usage_error,
    spare,
)
from parity_run.errors import InvalidSuiteError
from parity_run.pipeline import DiagnosisOptions, Follower, Listener, Pipeline

if TYPE_CHECKING:
    from parity_run.baseline.digests import Digests
    from parity_run.plan import Plan


def main(arguments: Namespace) -> int:
    verbosity = arguments.verbose - arguments.quiet
    with ExitStack() as stack:
        pipeline = stack.enter_context(Pipeline(arguments.jobs, arguments.cluster))
        read = [*arguments.targets, arguments.baseline] if arguments.baseline else arguments.targets
        with claiming_reports(arguments, read) as reports:
            digests = None
            if arguments.changed:  # there may be nothing to run
                digests = _start_hashing(arguments.baseline, stack)
            else:
                pipeline.warm()
            # Imported only now, while another core is at work.
            from parity_run.cli.selection import plan_for
            from parity_run.jobs import JobOptions
            from parity_run.report.terminal import Progress

            try:
                plan = plan_for(arguments, pipeline)
            except InvalidSuiteError:
                _validate_options(arguments)  # a usage error takes precedence, and changes no file
                raise
            if not arguments.changed:
                pipeline.warm(len(plan.jobs))
            spare(plan.jobs, reports)
            history = _history(arguments, plan, digests)
        stack.enter_context(restoring_reports_on_usage_error(reports))
        remove_stale_reports(reports)  # before the run, which may be killed
        if arguments.cluster:
            _make_way_for_dask()
        options = JobOptions(
            strict=arguments.strict,
            offline=arguments.offline,
            exit_first=arguments.exit_first,
            sketches="html" in reports or "json" in reports,
        )
        progress = Progress(plan.case_count, verbosity)
        listener = Listener(
            progress.advance, progress.say, partial(stack.enter_context, progress), verbosity >= 0
        )
        run = pipeline.run(plan, options, _diagnosis(arguments), listener, history)
        for stop in (signal.SIGINT, signal.SIGTERM):  # what is left is quick, and the reports are wanted
            signal.signal(stop, signal.SIG_IGN)
    return publish(run, reports, verbosity, node_tables=arguments.nodes)


def _validate_options(arguments: Namespace) -> None:
    """Raise UsageError for the options that can be validated without a suite."""
    from parity_run.plan import Plan
    from parity_run.plan.keywords import compile_keywords

    compile_keywords(arguments.keywords)
    _history(arguments, Plan([]), None)


def _start_hashing(baseline: Path | None, stack: ExitStack) -> Digests:
    from parity_run.baseline.digests import Digests
    from parity_run.baseline.head_start import large_files_of

    sys.setswitchinterval(0.0002)  # or its threads would mostly wait for this one to let go
    digests = stack.enter_context(closing(Digests()))
    digests.start(large_files_of(baseline) if baseline else ())
    return digests


def _history(arguments: Namespace, plan: Plan, digests: Digests | None) -> Follower | None:
    """Only saved results need the digests of files."""
    if not (arguments.json or arguments.baseline or arguments.fail_on or arguments.changed):
        return None
    from parity_run.baseline.history import History, HistoryOptions
    from parity_run.cli.selection import selection_of

    options = HistoryOptions(
        arguments.baseline, tuple(arguments.fail_on), arguments.changed, bool(arguments.cluster)
    )
    return History(options, plan, selection_of(arguments), digests)


def _diagnosis(arguments: Namespace) -> DiagnosisOptions:
    if arguments.nodes:
        return DiagnosisOptions(arguments.budget, nodes="cumulative" if arguments.cumulative else "alone")
    return DiagnosisOptions(0 if arguments.no_diagnose else arguments.budget, arguments.out)


def _make_way_for_dask() -> None:
    import logging

    logging.disable(logging.ERROR)  # it logs tracebacks for trouble that the cases tell of
    gc.enable()  # its client makes cycles that hold the bytes it has sent
