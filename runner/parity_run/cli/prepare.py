"""`parity-run prepare`."""

import textwrap
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from parity_run.cli.selection import plan_for
from parity_run.engines.protocol import PREPARE_STEPS
from parity_run.errors import UnusableError, some
from parity_run.jobs import Job, JobOptions
from parity_run.pipeline import Pipeline
from parity_run.plan import Selection
from parity_run.report.terminal import print_run
from parity_run.report.text import encodable, for_log
from parity_run.ship.choice import check_output, chosen
from parity_run.ship.shipment import CheckFailedError, Shipment, ship
from parity_run.value_types import as_written

_MOST_PORTS = 4


def main(arguments: Namespace) -> int:
    output, options = arguments.output, JobOptions(strict=True, offline=arguments.offline)
    with Pipeline(1) as pipeline:
        pipeline.warm()
        job, label = chosen(plan_for(arguments, pipeline).jobs)
        check_output(output, pipeline.plan(arguments.targets, Selection()).jobs)
        try:
            shipment = ship(pipeline, job, label, options, output)
        except (CheckFailedError, UnusableError) as error:
            if isinstance(error, CheckFailedError):
                print_run(error.run, 0)
            earlier = f" The {output} that is there is an earlier one." if output.exists() else ""
            _say(f"Nothing was written: {str(error).rstrip('.')}.{earlier}")
            return 1
    print_run(shipment.run, 0)
    _say("\n".join(_lines(job, label, shipment, output)))
    return 0


def _lines(job: Job, label: str, shipment: Shipment, output: Path) -> Iterator[str]:
    engine, written = job.engines[label], shipment.written
    if written.loader_code:
        yield "\nThe original file passes too, where it is loaded like this:\n"
        yield textwrap.indent(written.loader_code, "    ")
    _, *weights = shipment.checksums
    yield f"\nWrote {output}, which {label} passes with no `prepare`."
    if written.edited:
        yield f"  steps: {', '.join(step for step in PREPARE_STEPS if step in engine.prepare)}"
    elif not written.coverage:
        yield "  It is the original graph, which needed no edit."
    if written.rules:
        yield f"  rules that fired: {', '.join(written.rules)}"
    if cut := written.coverage:
        yield f"  cut: it holds {cut.checked} of the model's {cut.total} nodes. The rest is yours to compute"
    yield f"  inputs: {some(list(map(str, written.signature.inputs)), _MOST_PORTS) or 'none'}"
    yield f"  outputs: {some([port.name for port in written.signature.outputs], _MOST_PORTS)}"
    if keys := as_written(engine.options):
        yield f"  The check also used these keys, which the file does not hold: {', '.join(keys)}"
    for path in weights:
        yield f"  Its weights are in {path.name}, which must stay beside it under that name."
    for path, checksum in shipment.checksums.items():
        yield f"SHA-256 {checksum}  {path.name}"


def _say(text: str) -> None:
    print(encodable(for_log(text)))
