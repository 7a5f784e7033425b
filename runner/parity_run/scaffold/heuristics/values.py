"""Guesses meaningful values for an input from its name, its type and its usage in the graph."""

from typing import NamedTuple

from parity_run.graph.analysis.input_usage import InputUsage
from parity_run.graph.analysis.names import has_word
from parity_run.graph.signature import Port
from parity_run.scaffold.candidate import Settings
from parity_run.value_types import Size


class ValueGuess(NamedTuple):
    spec: Settings
    """The input's keys in the suite."""
    reason: str
    is_length: bool = False


def guess_values(port: Port, usage: InputUsage, length: Size | None) -> ValueGuess:
    """Return the guess for `port`, which is empty if random values suffice.

    `length` is the length of the main input.
    """
    name, is_integer = port.name, "int" in port.dtype
    is_scalar = port.shape is not None and all(dim == 1 for dim in port.shape)
    is_low_rank = port.shape is not None and len(port.shape) < 2
    if port.dtype != "bool" and not is_integer and not port.dtype.startswith("float"):
        return ValueGuess({}, "")
    if has_word(name, "masks?"):
        return ValueGuess({"fill": 0 if has_word(name, "pad|padding") else 1}, "a mask that hides nothing")
    if is_integer and has_word(name, "positions?|pos") and not is_scalar:
        return ValueGuess({"ramp": True}, "positions count up")
    if is_integer and usage.index_range:
        return ValueGuess(
            {"integers": [0, min(usage.index_range[1], _get_max_value(port.dtype))]},
            "spans the table that it indexes",
        )
    if is_integer and is_low_rank and length is not None and has_word(name, r"lens?|lengths?"):
        return ValueGuess({"fill": length}, "the length of the main input", is_length=True)
    if is_scalar and usage.compared_value is not None:
        return ValueGuess({"fill": usage.compared_value}, "the graph compares it with this")
    if is_scalar and (
        has_word(name, "sr|fs") or (has_word(name, "sample|sampling") and has_word(name, "rate"))
    ):
        return ValueGuess({"fill": 16000}, "a usual sample rate")
    if is_scalar and (hertz := _guess_frequency_bound(name)):
        return ValueGuess({"fill": hertz}, "an end of the voice's range, in Hz")
    if has_word(name, "scales?|speed|temperature|gain|penalty") and (
        is_low_rank or is_scalar or has_word(name, "factor")
    ):
        return ValueGuess({"fill": 1}, "a neutral factor")
    if has_word(name, "sizes?|shape") and port.shape and port.shape[-1] == 2:
        return ValueGuess({"fill": 320}, "an image's height and width")
    if is_integer and usage.is_divisor:
        return ValueGuess({"integers": [1, 9]}, "a divisor, so never zero")
    if port.dtype in ("uint8", "int8"):
        return ValueGuess(
            {"integers": [0, 255] if port.dtype == "uint8" else [-128, 127]}, "every value of a byte"
        )
    if is_integer and is_scalar:
        return ValueGuess({"fill": 1}, "nothing says what it means: check this")
    if is_integer:
        return ValueGuess({}, "nothing says what it means, so 0 or 1: write its range if you can")
    return ValueGuess({}, "")


def _guess_frequency_bound(name: str) -> int | None:
    is_frequency = has_word(name, r"f|freq\w*|hz|pitch")
    if has_word(name, "fmin|min|low" if is_frequency else "fmin"):
        return 50
    return 2000 if has_word(name, "fmax|max|high" if is_frequency else "fmax") else None


def guess_decoder_values(port: Port, past: int) -> ValueGuess | None:
    """Return the guess for an input that depends on a growing cache, which starts with `past` tokens."""
    if has_word(port.name, "encoder|cross"):
        return None
    if has_word(port.name, "use") and has_word(port.name, "cache|past"):
        return ValueGuess({"fill": True, "first": {"fill": False}}, "the first step has no cache yet")
    if has_word(port.name, "masks?") and port.shape and not isinstance(port.shape[-1], int):
        shape = [*port.shape[:-1], format_step_offset(past + 1)]
        return ValueGuess({"shape": shape, "fill": 1}, "covers the cache and the new token")
    if "int" in port.dtype and has_word(port.name, "positions?|pos|offset|past"):
        return ValueGuess({"fill": format_step_offset(past)}, "the new token's position")
    return None


def format_step_offset(offset: int) -> str:
    return f"step+{offset}" if offset else "step"


def _get_max_value(dtype: str) -> int:
    bits = int(dtype.partition("int")[2])
    if dtype.startswith("int"):
        bits -= 1  # for the sign
    return (1 << bits) - 1
