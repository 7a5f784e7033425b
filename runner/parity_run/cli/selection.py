"""From a command's arguments to its plan."""

import os
import sys
from argparse import Namespace

from parity_run.pipeline import Pipeline
from parity_run.plan import Plan, Selection
from parity_run.report.text import for_log


def plan_for(arguments: Namespace, pipeline: Pipeline | None = None) -> Plan:
    """Without a pipeline, one is kept only for as long as bare models' inputs are guessed."""
    if pipeline is None:
        with Pipeline() as own:
            return plan_for(arguments, own)

    def tell(text: str, is_warning: bool) -> None:
        if is_warning or not arguments.quiet:
            remark(text)

    return pipeline.plan(arguments.targets, selection_of(arguments), tell)


def selection_of(arguments: Namespace) -> Selection:
    engines = arguments.engine
    if not engines and arguments.command != "validate":
        engines = os.environ.get("PARITY_RUN_ENGINE", "").split()
    return Selection(
        keywords=arguments.keywords,
        tags=tuple(arguments.tag),
        engines=tuple(engines or ()),
        reference=arguments.reference,
        shard=arguments.shard,
        strict=arguments.strict,
    )


def remark(text: str) -> None:
    print(for_log(text), file=sys.stderr, flush=True)
