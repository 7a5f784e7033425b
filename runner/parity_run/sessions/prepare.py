"""An engine's `prepare`: the edits of a model file that come before its load."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from parity_run.engines import BASELINE
from parity_run.engines.protocol import PREPARE_STEPS
from parity_run.errors import UnusableError
from parity_run.sessions.connection import Connection
from parity_run.sessions.faults import EngineError
from parity_run.sessions.model_files import ModelFile, beside_weights, discard, saved
from parity_run.sessions.requests import Request, fold_model
from parity_run.spec import Engine

Pins = Mapping[str, Sequence[int | str]]
"""Input to shape. A name stays symbolic, as a pulsed dimension must."""


class Preparation(NamedTuple):
    """What became of an engine's `prepare`."""

    steps: frozenset[str] = frozenset()
    own_steps: frozenset[str] = frozenset()
    """Those that its runtime does as it loads."""
    edited: bool = False
    """Whether it is given another file than the user's."""
    rules: tuple[str, ...] = ()
    """The rewrites that fired."""
    cut: bool = False
    """Whether it started from a cut graph, and not from the user's file."""

    def notes(self, label: str) -> list[str]:
        """For which file a result holds."""
        notes, start = [], "the graph as it was cut" if self.cut else "the original file"
        if self.edited:
            notes.append(
                f"{label}: this holds only for the file as edited by {_in_order(self.steps)}, "
                "not for the original. `parity-run prepare` writes that file"
            )
        elif self.own_steps:
            notes.append(
                f"{label}: this holds for {start}, where the loader does "
                f"{_in_order(self.own_steps)}. `parity-run prepare` shows how"
            )
        elif self.steps:
            notes.append(f"{label}: this holds for {start}")
        if "rewrite" in self.steps:
            notes.append(f"{label}: rewrite rules that fired: {', '.join(self.rules) or 'none'}")
        return notes


def _in_order(steps: frozenset[str]) -> str:
    return f"[{', '.join(step for step in PREPARE_STEPS if step in steps)}]"


def prepared(
    connection: Connection, file: ModelFile, pins: Pins, all_in_file: bool = False
) -> tuple[ModelFile, Preparation]:
    """The file after the engine's `prepare`. With `all_in_file`, no step is left to its runtime."""
    steps = frozenset[str](connection.engine.prepare)
    own_steps = frozenset[str]() if all_in_file else steps & connection.library().own_steps
    unedited = Preparation(steps, own_steps, cut=file.cut)
    if not steps or (steps == own_steps and file.onnx):
        return file, unedited
    if not file.onnx:
        raise UnusableError(f"{file.path} is not ONNX, so it cannot be cut or prepared")
    from parity_run.graph import edits
    from parity_run.graph.protos import read_model

    model = read_model(file.path)
    if "pin" in steps:
        edits.pin_input_shapes(model, pins)
    if "drop_shape_hints" in steps:
        edits.drop_shape_hints(model)
    rules = _rewrite(model) if "rewrite" in steps else []
    if not rules and steps - {"rewrite"} == own_steps:
        return file, unedited
    path = beside_weights(connection.host, file)
    try:
        if "fold" in steps:
            from parity_run.graph.fold import fold_constants

            fold_constants(model, partial(_optimised, connection, path, pins))
            if "rewrite" in steps:
                rules += _rewrite(model)  # it now knows more constants and sizes
            if "drop_shape_hints" in steps - own_steps:
                edits.drop_shape_hints(model)  # folding writes new ones
        return saved(model, path), unedited._replace(edited=True, rules=tuple(dict.fromkeys(rules)))
    except BaseException:
        discard(path, copy_of=file)
        raise


def _rewrite(model: Any) -> list[str]:
    from parity_run.graph.rewrites import rewrite_model

    return rewrite_model(model)


def _optimised(connection: Connection, path: str, pins: Pins, model: Any) -> Any:
    """What the baseline makes of `model`. The files on the way are named after `path`, and so go with it."""
    from parity_run.graph.protos import read_model

    source, target = saved(model, path), f"{path}.folded"
    request = Request(fold_model, path, target, bool(source.signature.external_files))
    baseline = connection.using(Engine.named(BASELINE))
    try:
        options = baseline.create_call_options("prepare", pins)
        baseline.transport.call(request, options)
    except EngineError as error:
        # These are not this engine's words, so no `expect` may match them.
        fault = baseline.redact_fault(error.fault, (path,))
        detail = f"{baseline.engine.runtime.title} could not fold the model: {fault.text or fault.detail}"
        raise EngineError(replace(fault, text="", detail=detail)) from None
    optimised = read_model(target)
    os.remove(target)
    return optimised
