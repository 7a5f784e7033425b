"""Reads what Polygraphy saves: for each iteration, names and the base64 of their .npy files."""

import base64
import io
import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from parity_run import limits
from parity_run.errors import UnusableError, did_you_mean, some
from parity_run.inputs.files import read_npy, reading
from parity_run.tensors import Array

_FORM = "It must be what `polygraphy run --save-inputs` writes. For other JSON, write `preprocess`"


def read_input(path: str, name: str) -> list[Array]:
    """The input's value in each iteration."""
    with reading(path):
        saved = _load(path)
        iterations = saved if isinstance(saved, list) else [saved]
        if not iterations or not all(isinstance(iteration, dict) for iteration in iterations):
            raise UnusableError(f"{path} holds no inputs. {_FORM}")
        for iteration in iterations:
            if name not in iteration:
                hint = did_you_mean(name, iteration) or f" It has: {some(list(iteration), 12) or 'none'}."
                raise UnusableError(f'{path} has no input "{name}".{hint}')
        return [_array(iteration[name], name, path) for iteration in iterations]


def read_outputs(path: str) -> list[dict[str, Callable[[], Array]]]:
    """For each iteration, what reads each output."""
    match _load(path):
        case {"lst": [[_, [_, *_] as iterations]]}:
            return [
                {name: partial(_array, lazy["values"], name, path) for name, lazy in one["outputs"].items()}
                for one in iterations
            ]
        case {"lst": [_, _, *_] as runners}:
            names = some([str(name) for name, _ in runners], 4)
            raise UnusableError(f"{path} holds several runners: {names}. Save only the one that you trust")
    raise UnusableError(f"{path} holds no outputs. It must be what `polygraphy run --save-outputs` writes")


def _load(path: str) -> Any:
    if os.path.getsize(path) > limits.TENSOR_BYTES:
        raise UnusableError(f"{path} is over the limit of {limits.TENSOR_BYTES >> 30} GiB")
    with open(path, "rb") as stream:
        return json.load(stream, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f'the key "{key}" is repeated')
        table[key] = value
    return table


def _array(saved: Any, name: str, path: str) -> Array:
    match saved:
        case {"array": str(encoded)}:
            return read_npy(io.BytesIO(base64.b64decode(encoded, validate=True)))
        case {"tensor": str()}:
            raise UnusableError(f'"{name}" in {path} is a pickled tensor, which is never read. Save an array')
    raise UnusableError(f'"{name}" in {path} is not a saved array. {_FORM}')
