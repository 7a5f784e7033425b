"""`parity-run check-driver`."""

import json
import os
import tempfile
from argparse import Namespace
from collections import Counter
from typing import Any

from parity_run.engines.command import driver_command
from parity_run.engines.protocol import UnavailableError
from parity_run.errors import UsageError
from parity_run.report.text import encodable, for_log
from parity_run.sessions.driver.examination import Examination


def main(arguments: Namespace) -> int:
    options, counts = _options(arguments.options), Counter[str]()
    with tempfile.TemporaryDirectory(prefix="parity-run-") as scratch:
        try:
            command = driver_command(tuple(arguments.program), os.getcwd())
            examination = Examination(command, options, arguments.timeout, scratch)
            for rule, verdict, remark in examination.findings():
                counts[verdict] += 1
                print(encodable(for_log(f"{verdict:<8}{rule}{': ' if remark else ''}{remark}")), flush=True)
        except UnavailableError as error:
            raise UsageError(str(error)) from None
    print(f"{counts['ok']} ok, {counts['FAILED']} failed, {counts['refused']} refused and so unchecked")
    if not counts["FAILED"] and not examination.runs:
        print("It ran none of these models. Check a driver that takes only its own model with a suite.")
    return 0 if examination.runs and not counts["FAILED"] else 1


def _options(text: str) -> dict[str, Any]:
    try:
        options = json.loads(text)
    except ValueError:
        options = None
    if not isinstance(options, dict):
        raise UsageError("""--options: expected a JSON object, such as '{"optimize": false}'""")
    return options
