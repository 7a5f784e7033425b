"""Check statically that each finding has the values that its message takes, which mypy cannot do."""

import ast
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import pytest

import parity_run.diagnose
from parity_run.diagnose.core.findings import FindingKind
from parity_run.diagnose.core.formatter import MESSAGES

KINDS = {str(kind): kind for enum in get_args(FindingKind.__value__) for kind in enum}


def find_kinds(expression: ast.AST) -> list[str]:
    names = (ast.unparse(node) for node in ast.walk(expression) if isinstance(node, ast.Attribute))
    return [name for name in names if name in KINDS]


def find_constructions() -> Iterator[tuple[str, list[str], str]]:
    """Yield the kind, the value names and the source location of each `Finding(...)` call."""
    for path in sorted(Path(parity_run.diagnose.__file__).parent.rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        assignments = [node for node in nodes if isinstance(node, ast.Assign)]
        for call in nodes:
            if isinstance(call, ast.Call) and ast.unparse(call.func) == "Finding":
                (argument,) = call.args
                assigned = [
                    assignment.value
                    for assignment in assignments
                    if ast.unparse(assignment.targets[0]) == ast.unparse(argument)
                ]
                for expression in (argument, *assigned):
                    for kind in find_kinds(expression):
                        yield kind, [keyword.arg for keyword in call.keywords], f"{path.name}:{call.lineno}"


def test_every_kind_has_a_message():
    assert set(MESSAGES) == set(KINDS.values())


def test_every_kind_is_constructed():
    assert {kind for kind, _, _ in find_constructions()} == set(KINDS)


def test_every_construction_passes_the_parameters_of_its_message():
    for kind, names, location in find_constructions():
        message = MESSAGES[KINDS[kind]]
        signature = inspect.Signature() if isinstance(message, str) else inspect.signature(message)
        try:
            signature.bind(**dict.fromkeys(names))
        except TypeError as error:
            pytest.fail(f"{location}: {kind}: {error}")
