"""The process in which the user's `preprocess` runs."""

import os
import random
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple, NoReturn

import numpy as np

from parity_run import limits, user_code
from parity_run.engines import seed_imported_libraries
from parity_run.errors import UnusableError
from parity_run.process.channel import Channel
from parity_run.tensors import Array, Tensors, native
from parity_run.user_code import Target

UNNAMED = ""
"""The name of an array that was returned bare."""


class Request(NamedTuple):
    target: Target
    argument: str | None
    """A path or a line. With None the file is only imported."""
    seed: int


class Returned(NamedTuple):
    steps: list[Tensors]
    each_step: bool = False
    """The function gave one value for each step, and not one for all."""


def serve(channel: Channel, scratch: str) -> NoReturn:
    """Each answer is a Returned, or the words for what went wrong."""
    load = cache(user_code.load)
    while True:
        request: Request = channel.receive()
        os.ftruncate(2, 0)  # so that the log holds the words of this call alone
        try:
            function = load(request.target)
            channel.send(Returned([]) if request.argument is None else _call(function, request))
        except UnusableError as error:
            channel.send(str(error))
        except (Exception, SystemExit) as error:
            channel.send(f"{request.target.name} {user_code.raised(error, request.target)}")


def _call(function: Callable[..., Any], request: Request) -> Returned:
    # So that a random crop is the same in whichever worker makes it, and again in diagnosis.
    random.seed(request.seed)
    np.random.seed(request.seed % 2**32)
    seed_imported_libraries(request.seed)
    value, name = function(request.argument), request.target.name
    is_list_of_steps = isinstance(value, list | tuple) and all(isinstance(item, Mapping) for item in value)
    if not (isinstance(value, Iterator) or is_list_of_steps):
        return Returned([_tensors(value, name)])
    steps, size = [], 0
    for item in value:
        steps.append(_tensors(item, name))
        size += sum(array.nbytes for array in steps[-1].values())
        if len(steps) > limits.STEPS or size > limits.TENSOR_BYTES:
            most = f"{limits.STEPS:,} steps or {limits.TENSOR_BYTES >> 30} GiB"
            raise UnusableError(f"{name} gave more than the limit of {most}")
    if not steps:
        raise UnusableError(f"{name} gave no step")
    return Returned(steps, each_step=True)


def _tensors(value: Any, function: str) -> Tensors:
    if isinstance(value, Mapping):
        return {str(key): _array(item, f'{function} returned a "{key}" that') for key, item in value.items()}
    if not hasattr(value, "__array__"):
        found = "None" if value is None else f"a {type(value).__name__}"
        raise UnusableError(f"{function} returned {found}. Return a dict from input names to arrays")
    return {UNNAMED: _array(value, f"{function} returned a value that")}


def _array(value: Any, subject: str) -> Array:
    """A copy, since a generator may fill one buffer again and again."""
    array = np.asarray(value).copy()
    if array.dtype.kind == "f" and not hasattr(value, "__array__"):
        array = array.astype(np.float32)  # Python's own numbers, for which no precision was chosen
    is_text = array.dtype.kind == "O" and all(isinstance(item, str) for item in array.flat)
    if array.dtype.kind not in "biufcUS" and not is_text:
        raise UnusableError(f"{subject} is not an array of numbers or texts")
    return native(array)
