"""YAML to the dataclasses of `spec`, with errors that carry a line number."""

from parity_run.suite.load import Entry, Suite, load_suite, suite_from_data
from parity_run.suite.problems import SuiteError
from parity_run.suite.targets import is_model, load_suites

__all__ = ["Entry", "Suite", "SuiteError", "is_model", "load_suite", "load_suites", "suite_from_data"]
