"""What a caller names: suite files, folders of them, and bare models."""

import os
from collections.abc import Sequence
from pathlib import Path

from parity_run.addresses import is_address, public_url
from parity_run.errors import UsageError
from parity_run.files import near_name
from parity_run.graph.signature import HeaderError, read_signature
from parity_run.suite.load import Suite, load_suite
from parity_run.suite.problems import SuiteError, SuiteProblem

SUFFIXES = (".yaml", ".yml")


def load_suites(targets: Sequence[Path]) -> list[Suite]:
    """Suite files and folders of them. Raises one SuiteError with the problems of all."""
    files = {os.path.realpath(file): file for target in targets for file in suite_files(target)}
    suites: list[Suite] = []
    problems: list[SuiteProblem] = []
    for file in files.values():
        try:
            suites.append(load_suite(file))
        except SuiteError as error:
            problems += error.problems
    if problems:
        raise SuiteError(problems)
    return suites


def suite_files(target: Path) -> list[Path]:
    """The file itself, or the suites that lie directly in a folder."""
    if is_address(str(target)):
        address = public_url(str(target))
        raise UsageError(f"{address} is an address. Download it, or write a suite with a `source`.")
    if not target.exists():
        raise UsageError(f"{target}: no such file or folder.{near_name(str(target))}")
    if not target.is_dir():
        return [target]
    files = sorted(
        path for path in target.iterdir() if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
    )
    if not files:
        raise UsageError(f"{target}: the folder holds no .yaml or .yml suite.")
    return files


def is_model(target: Path) -> bool:
    """By its suffix, or where that says nothing, by its content."""
    if not target.is_file() or target.suffix.lower() in SUFFIXES:
        return False
    try:
        return target.suffix.lower() == ".onnx" or bool(read_signature(str(target)))
    except HeaderError:
        return False
