"""Reads the source location that PyTorch's exporters record for a node, without importing PyTorch.

The dynamo exporter writes scopes and a stack trace into each node's `metadata_props`. The TorchScript
exporter writes the scopes into the node's name, and with `verbose=True` a stack trace into its `doc_string`.
"""

import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from onnx import NodeProto

_SCOPES = "pkg.torch.onnx.name_scopes"
_STACK = "pkg.torch.onnx.stack_trace"
_PYTHON_FRAME = re.compile(r'^ *File "(.+)", line (\d{1,9}), in .*(?:\n {4}(.*))?', re.M)
_SCRIPT_FRAME = re.compile(r"^(.+\.py)\((\d{1,9})\): ", re.M)
_IN_EXPORTER = re.compile(r"(?:^|-packages[/\\])torch[/\\]|^<")


class SourceLine(NamedTuple):
    file: str
    line: int
    code: str = ""


def find_source_line(node: NodeProto) -> SourceLine | None:
    """Return the innermost frame of the node's stack trace that is outside PyTorch."""
    innermost_first = [
        *reversed(_PYTHON_FRAME.findall(_get_metadata(node, _STACK))),
        *((file, line, "") for file, line in _SCRIPT_FRAME.findall(node.doc_string)),
    ]
    for file, line, code in innermost_first:
        if not _IN_EXPORTER.search(file):
            return SourceLine(file, int(line), code.strip())
    return None


def find_module_path(node: NodeProto) -> str | None:
    """Return the node's module as `named_modules` names it: "" for the root, or None if none was recorded.

    The TorchScript exporter numbers the later calls of one module, as in `relu_1`, and that suffix is kept.
    """
    if scopes := _get_metadata(node, _SCOPES):
        modules: list[str] = re.findall(r"'([^']*)'", scopes)[:-1]  # the last scope is the operation
        return modules[-1] if modules else ""
    if not node.name.startswith("/"):
        return None
    path: list[str] = []
    for scope in node.name.split("/")[1:-1]:
        # The items of a Sequential repeat its name: /encoder/encoder.0 is encoder.0.
        if path and scope.startswith(f"{path[-1]}."):
            path.pop()
        path.append(scope)
    return ".".join(path)


def _get_metadata(node: NodeProto, key: str) -> str:
    return next((entry.value for entry in node.metadata_props if entry.key == key), "")
