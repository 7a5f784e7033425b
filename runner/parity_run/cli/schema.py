"""`parity-run schema`."""

import json
from argparse import Namespace

from parity_run.report.saved import results_schema
from parity_run.suite.schema import suite_schema


def main(arguments: Namespace) -> int:
    print(json.dumps(suite_schema() if arguments.which == "suite" else results_schema(), indent=1))
    return 0
