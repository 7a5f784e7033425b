"""`parity-run diagnose`: a run with more time for diagnosis, or with `--nodes` a check of every node."""

from argparse import Namespace

from parity_run.cli import run
from parity_run.errors import UsageError


def main(arguments: Namespace) -> int:
    if arguments.cumulative and not arguments.nodes:
        raise UsageError("--cumulative goes with --nodes.")
    return run.main(arguments)
