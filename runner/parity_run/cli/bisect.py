"""`parity-run bisect`."""

from argparse import Namespace

from parity_run.bisection import Trial, bisect
from parity_run.cli.selection import plan_for
from parity_run.errors import UnusableError, UsageError, some
from parity_run.pipeline import Pipeline
from parity_run.report.text import encodable, for_log, headline, one_line


def main(arguments: Namespace) -> int:
    if len(arguments.engine or ()) != 1:
        raise UsageError("Name the one engine whose releases are searched with --engine.")
    with Pipeline(arguments.jobs) as pipeline:
        jobs = plan_for(arguments, pipeline).jobs
        try:
            found = bisect(pipeline, jobs, arguments.engine[0], arguments.good, arguments.bad, _tell)
        except UnusableError as error:
            _say(f"Nothing was found: {str(error).rstrip('.')}.")
            return 1
    failures = found.first_bad.failures
    _say(f"\nFailing there: {some([case.id for case in failures], 10)}")
    if len({found.last_good.python_version, found.first_bad.python_version} - {None}) == 2:
        _say(
            f"The interpreter also changes between these releases, from Python "
            f"{found.last_good.python_version} to {found.first_bad.python_version}."
        )
    _say(f"Last good release: {found.last_good.release}")
    if found.stepped_over:
        releases = ", ".join(trial.release for trial in found.stepped_over)
        _say(f"Not to be had, though the failure may have begun there: {releases}")
    _say(f"First bad release: {found.first_bad.release}")
    return 0


def _tell(trial: Trial) -> None:
    if fault := trial.unavailable:
        _say(f"{trial.release} cannot be had: {one_line(fault.detail or fault.text)}")
    elif trial.failures:
        _say(f"{trial.release} fails {trial.failures[0].id}: {headline(trial.failures[0])}")
    else:
        _say(f"{trial.release} passes")


def _say(text: str) -> None:
    print(encodable(for_log(text)), flush=True)
