"""Runs jobs on a Dask cluster whose workers share no disk with us."""

from collections.abc import Generator, Sequence

from parity_run.errors import UsageError
from parity_run.jobs import Job, JobOptions
from parity_run.results import CaseResult


def run_on_cluster(address: str, jobs: Sequence[Job], options: JobOptions) -> Generator[CaseResult]:
    """Raises UsageError where the cluster cannot be used at all. Later trouble makes cases errors."""
    try:
        import distributed
    except ImportError:
        raise UsageError(
            '--cluster needs Dask. In your copy of parity-run, run `pip install ".[cluster]"`, '
            'or anywhere `pip install "dask[distributed]"`.'
        ) from None
    from parity_run.execute.cluster.dispatch import Dispatch

    if not jobs:
        return
    try:
        client = distributed.Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"--cluster: cannot reach a Dask scheduler: {error}. "
            "Give the address that `dask scheduler` prints, such as tcp://10.0.0.1:8786."
        ) from None
    with client:
        dispatch = Dispatch(client, jobs, options)
        try:
            yield from dispatch.results()
        finally:
            dispatch.stop()
