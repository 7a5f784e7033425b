"""The runtimes. Nothing outside this package knows one by name.

Another package adds one through the entry-point group `parity_run.runtimes`:
see docs/development/add-a-runtime.md.
"""

import sys
from functools import cache
from importlib import import_module
from typing import Any

from parity_run.engines.protocol import LoadRequest, NoOptions, Runtime, Script, Session, Stage
from parity_run.errors import InvalidSuiteError

__all__ = ["LoadRequest", "NoOptions", "Runtime", "Script", "Session", "Stage"]

_BUILT_IN = {
    "ort": "ort:Ort",
    "tract": "tract:Tract",
    "onnx-reference": "onnx_reference:OnnxReference",
    "tensorflow": "tensorflow:TensorFlow",
    "torch": "torch:Torch",
    "function": "function:PythonFunction",
    "command": "command:Command",
    "ort-web": "ort_web:OrtWeb",
    "openvino": "openvino:OpenVino",
}

DEFAULT_REFERENCE = "ort"
DEFAULT_CANDIDATE = "tract"
BASELINE = "ort"
"""At its plainest it folds graphs, tries guessed inputs, and gives the values of inner tensors."""
WITNESSES = {"unoptimised ORT": BASELINE, "onnx-reference": "onnx-reference", "the installed tract": "tract"}
"""The runtimes that diagnosis asks for a second opinion, by what it calls them. The baseline comes first."""


def is_runtime(name: str) -> bool:
    return name in _BUILT_IN or name in _from_other_packages()


@cache
def is_standalone(name: str) -> bool:
    """Whether the name alone makes an engine, as in `--engine` and `reference`."""
    return is_runtime(name) and runtime_for(name).needs_no_settings


def runtime_of_source(source: object) -> str:
    """The name of the one that runs a live model, which a caller of the API holds."""
    from parity_run.engines.torch import takes_tensors

    return "torch" if takes_tensors(source) else "function"


def seed_imported_libraries(seed: int) -> None:
    """Seed the global random generator of each runtime's library that user code has imported."""
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed % 2**64)


def standalone_names() -> list[str]:
    return [name for name in runtime_names() if is_standalone(name)]


def runtime_names(*, built_in_only: bool = False) -> list[str]:
    return list(_BUILT_IN if built_in_only else _BUILT_IN | _from_other_packages())


@cache
def runtime_for(name: str) -> Runtime[Any]:
    if name in _BUILT_IN:
        module, _, attribute = _BUILT_IN[name].partition(":")
        kind: type[Runtime[Any]] = getattr(import_module(f"{__name__}.{module}"), attribute)
        return kind()
    entry_point = _from_other_packages()[name]
    try:
        registered: type[Runtime[Any]] = entry_point.load()
        return registered()
    except Exception as error:
        raise InvalidSuiteError(
            f'the runtime "{name}" cannot be loaded from {entry_point.value}: {error!r}'
        ) from None


def get_entry_point(name: str) -> Any:
    """Return the entry point that registers the runtime `name`, or None for a built-in runtime."""
    return None if name in _BUILT_IN else _from_other_packages()[name]


@cache
def _from_other_packages() -> dict[str, Any]:
    """Asked only for a name that is not built in, since it reads every package's metadata."""
    from importlib.metadata import entry_points

    return {entry_point.name: entry_point for entry_point in entry_points(group="parity_run.runtimes")}
