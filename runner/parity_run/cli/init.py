"""`parity-run init`."""

import os
import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from parity_run.cli.selection import remark
from parity_run.errors import UsageError
from parity_run.files import near_name
from parity_run.graph.signature import HeaderError, read_signature
from parity_run.pipeline import Pipeline
from parity_run.report.text import plural
from parity_run.scaffold.candidate import CandidateSettings, EntryRequest
from parity_run.scaffold.dispatch import find_entries
from parity_run.scaffold.writing.target_suite import TargetSuite
from parity_run.scaffold.writing.yaml_text import format_entry


def main(arguments: Namespace) -> int:
    for model in arguments.models:
        _check_is_onnx(model)
    suite = TargetSuite(arguments.output)
    requests: dict[Path, EntryRequest] = {}
    for model in arguments.models:
        if name := suite.models.get(os.path.realpath(model)):
            remark(f'{model}: already in the suite, as "{name}"')
        else:
            requests[model] = suite.create_request(model)
    if not requests:
        return 0
    drafts = _find_entries(requests, arguments.jobs)
    lines = [line for draft in drafts for line in format_entry(draft)]
    if arguments.output:
        _add(suite, lines, len(drafts))
        remark(f"{arguments.output}: added {plural(len(drafts), 'model')}")
    else:
        _print(lines)
    return 1 if any(draft.failures for draft in drafts) else 0


def _find_entries(requests: dict[Path, EntryRequest], workers: int | None) -> list[CandidateSettings]:
    """Tells of each as it comes."""
    drafts = []
    with (
        Pipeline(workers) as pipeline,
        closing(find_entries(pipeline.pool, list(requests.values()))) as coming,
    ):
        for (model, request), draft in zip(requests.items(), coming, strict=True):
            draft.settings |= request.entry
            drafts.append(draft)
            for text in draft.findings:
                remark(f"{model}: {text}")
            for text in draft.warnings:
                remark(f"{model}: warning: {text}")
            for text in draft.failures:
                remark(f"{model}: the entry does not pass: {text}")
    return drafts


def _add(suite: TargetSuite, lines: list[str], count: int) -> None:
    try:
        suite.add_entries(lines, count)
    except UsageError as error:
        _print(lines)
        raise UsageError(f"{error}\nThe entries were printed instead: add them yourself.") from None


def _check_is_onnx(model: Path) -> None:
    if not model.exists():
        raise UsageError(f"{model}: no such file.{near_name(str(model))}")
    try:
        read_signature(str(model))
    except HeaderError as error:
        raise UsageError(str(error)) from None


def _print(lines: list[str]) -> None:
    """As UTF-8, which a suite is, whatever the terminal's encoding."""
    sys.stdout.buffer.write("".join(["models:\n", *(f"  {line}\n" for line in lines)]).encode())
    sys.stdout.flush()
