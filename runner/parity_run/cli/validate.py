"""`parity-run validate`."""

from argparse import Namespace

from parity_run.cli.selection import plan_for
from parity_run.report.text import plural


def main(arguments: Namespace) -> int:
    plan = plan_for(arguments)
    print(f"valid: {plural(len(plan.jobs), 'model')}, {plural(plan.case_count, 'case')}")
    return 0
