"""Fetch and verify model files. Importing this is cheap: the rest loads where a model has a source."""

from collections.abc import Iterable

from parity_run.jobs import Job, Obstacle


def fetch_sources(jobs: Iterable[Job], *, offline: bool, progress: bool) -> list[Job]:
    """Download what is missing. The jobs come back with what cannot be had among their obstacles."""
    tried: dict[str, dict[str, Obstacle]] = {}
    fetched = []
    for job in jobs:
        downloads = [] if job.model.skip else job.downloads
        for download in downloads:
            from parity_run.sources.fetch import fetch

            if repr(download) not in tried:
                tried[repr(download)] = fetch(download, offline=offline, progress=progress)
            job = job.with_obstacles(tried[repr(download)])
        fetched.append(job)
    return fetched
