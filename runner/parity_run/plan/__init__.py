"""Expands suites into jobs. It looks at which files exist, and loads no model."""

from parity_run.plan.selection import Selection
from parity_run.plan.suites import Plan, make_plan

__all__ = ["Plan", "Selection", "make_plan"]
