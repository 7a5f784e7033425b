"""Builds the same job from candidate settings that a run of the suite would."""

from parity_run.jobs import Job
from parity_run.plan import Selection
from parity_run.plan.expansion import jobs_of
from parity_run.scaffold.candidate import EntryRequest, Settings
from parity_run.suite import Suite, suite_from_data


def build_job(request: EntryRequest, settings: Settings) -> Job:
    """Return the job of the requested entry with `settings`. Raises SuiteError."""
    suite = _build_suite(request, settings)
    return next(jobs_of(suite, suite.entries[0], Selection(), command="")).job


def has_suite_default(request: EntryRequest, key: str) -> bool:
    """Return True if the suite's `defaults` set `key`, even to its default value."""
    suite = suite_from_data({**request.suite, "models": [request.entry]}, request.suite_file)
    return suite.entries[0].written.get(key) is not None


def _build_suite(request: EntryRequest, settings: Settings) -> Suite:
    """Return a suite with only this entry, overriding the defaults that would disable `parity`."""
    entry = {**request.entry, "skip": None, "checks": None, "golden": None, **settings}
    return suite_from_data({**request.suite, "models": [entry]}, request.suite_file)
