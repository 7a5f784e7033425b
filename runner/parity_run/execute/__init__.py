"""Runs jobs in worker processes, so that an engine's abort or hang costs only its own cases."""

from parity_run.process.pool import Pool


def new_pool(size: int | None = None) -> Pool:
    """Of workers that run engines. No process starts until it is warmed or given work."""
    return Pool(f"{__name__}.worker", size)
