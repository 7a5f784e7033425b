"""Finds the state inputs of a model and the outputs that feed them, from the signature alone."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from parity_run.graph.analysis.names import has_word, split_words
from parity_run.graph.signature import Port, Signature

_DIRECTION_WORDS = frozenset(
    "in input inputs init initial old past prev previous "  # noqa: SIM905
    "final n new next out output outputs present updated".split()
)
_CACHE_WORDS = "past|cache|cached|kv"
CONSTANT_CACHE_WORDS = "encoder|cross"


class State(NamedTuple):
    input: Port
    output: Port

    @property
    def is_constant(self) -> bool:
        """True for a cache of the encoder's output, which later steps pass through or return empty."""
        return has_word(self.input.name, _CACHE_WORDS) and has_word(self.input.name, CONSTANT_CACHE_WORDS)

    @property
    def growing_axis(self) -> int | None:
        """The axis along which a KV cache grows: a dynamic non-batch dimension that the output renames."""
        input_shape, output_shape = self.input.shape or (), self.output.shape
        if self.is_constant or not has_word(self.input.name, _CACHE_WORDS):
            return None
        axes = []
        for axis, dim in enumerate(input_shape):
            if isinstance(dim, int) or has_word(dim, "batch"):
                continue
            if not output_shape or (
                not isinstance(output_shape[axis], int) and (dim is None or dim != output_shape[axis])
            ):
                axes.append(axis)
        lengths = [axis for axis in axes if has_word(input_shape[axis], r"past|seq\w*|len\w*")]
        beyond_batch = [axis for axis in axes if axis > 0]  # by default, axis 0 is the batch
        return max(lengths or beyond_batch, default=None)


def find_states(signature: Signature) -> list[State]:
    """Return the states in input order, or none if every input would be state."""
    inputs, outputs = signature.inputs, signature.outputs
    by_name = _pair_ports(inputs, outputs, lambda port: _strip_direction_words(port.name))
    # Exports with numbered ports put the signal first, then the states in the same order on both sides.
    by_shape = _pair_ports(
        [port for port in inputs[1:] if port not in by_name and port.shape != inputs[0].shape],
        [port for port in outputs[1:] if port not in by_name.values()],
        lambda port: port.shape if port.dtype.startswith("float") and len(port.shape or ()) > 2 else None,
    )
    pairs = by_name | by_shape
    states = [State(port, pairs[port]) for port in inputs if port in pairs]
    states = [state for state in states if _is_state(state, inputs[0])]
    return states if len(states) < len(inputs) else []


def _is_state(state: State, main_input: Port) -> bool:
    """Return False for pairs such as `audio_in` and `audio_out`, or `input_lengths` and `output_lengths`."""
    name = state.input.name
    if has_word(name, f"{_CACHE_WORDS}|state|h|c|memory"):
        return True
    if state.input == main_input:
        return False
    if has_word(state.output.name, "n|new|next|present|updated") or has_word(name, "states|hidden"):
        return True
    return state.input.shape != main_input.shape and not has_word(name, "lens?|lengths?|masks?")


def _pair_ports(
    inputs: Sequence[Port], outputs: Sequence[Port], key: Callable[[Port], object]
) -> dict[Port, Port]:
    """Pair inputs with outputs in order, for each `key` that equally many inputs and outputs have."""
    pairs = {}
    outputs_by_key = _group_ports(outputs, key)
    for shared, group in _group_ports(inputs, key).items():
        if not shared or len(group) != len(outputs_by_key[shared]):
            continue
        for port, output in zip(group, outputs_by_key[shared], strict=True):
            if _can_feed(output, port):
                pairs[port] = output
    return pairs


def _group_ports(ports: Sequence[Port], key: Callable[[Port], object]) -> defaultdict[object, list[Port]]:
    groups = defaultdict(list)
    for port in ports:
        groups[key(port)].append(port)
    return groups


def _strip_direction_words(name: str) -> tuple[str, ...]:
    """Return the words of `name`, except those that distinguish a step's input from its output."""
    name = re.sub(r"^([hc])(_?0|n)$", r"\1", re.sub(r"(?i)key_values", "", name))
    return tuple(word for word in split_words(name) if word not in _DIRECTION_WORDS)


def _can_feed(output: Port, port: Port) -> bool:
    if output.dtype != port.dtype or port.shape is None or output.name == port.name:
        return False
    if output.shape is None:
        return True
    if len(output.shape) != len(port.shape):
        return False
    sizes = zip(output.shape, port.shape, strict=True)
    return all(
        output_size == input_size
        for output_size, input_size in sizes
        if isinstance(output_size, int) and isinstance(input_size, int)
    )
