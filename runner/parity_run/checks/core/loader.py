"""Imports the implementation of a check when its first case runs."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, cast

from parity_run.check_registry import CHECKS, Kind
from parity_run.checks.core.step_check import StepCheck
from parity_run.evaluate.open_job import OpenJob
from parity_run.jobs import Case
from parity_run.results import CaseResult

CheckFunction = Callable[[OpenJob, Case], CaseResult]


def load_step_check(kind: Kind) -> type[StepCheck]:
    """Return the class that implements `kind`, whose scope must be `sweep`."""
    return cast(type[StepCheck], _import_implementation(kind))


def load_check_function(kind: Kind) -> CheckFunction:
    """Return the function that implements `kind`, whose scope must not be `sweep`."""
    return cast(CheckFunction, _import_implementation(kind))


@cache
def _import_implementation(kind: Kind) -> Any:
    module, _, name = CHECKS[kind].implementation.partition(":")
    return getattr(import_module(f"parity_run.checks.{module}"), name)
