"""Rules for LSTM, GRU and RNN."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

from parity_run.graph.nodes import (
    get_attribute,
    get_input,
    get_int_attribute,
    get_operator,
    get_string_attribute,
)
from parity_run.graph.rewrites.replacement import Replacement
from parity_run.graph.rewrites.scope import Scope

if TYPE_CHECKING:
    from onnx import NodeProto

DEFAULT_ACTIVATIONS = {"LSTM": ("Sigmoid", "Tanh", "Tanh"), "GRU": ("Sigmoid", "Tanh"), "RNN": ("Tanh",)}

# Input indices of the recurrent operators.
_SEQUENCE, _LENGTHS, _HIDDEN, _CELL = 0, 4, 5, 6
# Bounds the comparison of two states' ancestors. Exporters build a zero state from a few nodes.
_MAX_COMPARED_PAIRS = 200


def has_custom_activations(node: NodeProto) -> bool:
    attribute = get_attribute(node, "activations")
    pairs = zip(attribute.strings if attribute else (), cycle(DEFAULT_ACTIVATIONS[node.op_type]))
    return any(name.lower() != default.lower().encode() for name, default in pairs)


def has_short_sequences(node: NodeProto, scope: Scope) -> bool:
    """Return True if `sequence_lens` may end a sequence before the last time step."""
    if not get_input(node, _LENGTHS):
        return False
    lengths = scope.get_constant(node.input[_LENGTHS])
    steps = scope.get_size(node.input[_SEQUENCE], 0)
    return lengths is None or set(lengths.flat) != {steps}


def has_shared_constant_state(node: NodeProto, scope: Scope) -> bool:
    """Return True for an LSTM that tract fails on because both initial states are the same constant."""
    outputs_cell = len(node.output) == 3 and node.output[2]
    if not outputs_cell or get_string_attribute(node, "direction", "forward") == "bidirectional":
        return False
    hidden, cell = get_input(node, _HIDDEN), get_input(node, _CELL)
    constant = all(not name or scope.get_constant(name) is not None for name in (hidden, cell))
    equivalent = not hidden or not cell or _are_equivalent(scope, hidden, cell)
    return constant and equivalent and (scope.get_size(node.input[_SEQUENCE], 1) or 0) > 1


def batch_first_recurrence(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Convert `layout` 1 to `layout` 0 between `Transpose` nodes. The later rules require `layout` 0."""
    if get_int_attribute(node, "layout", 0) != 1:
        return
    inputs = [
        new.add("Transpose", name, perm=[1, 0, 2]) if name and index in (_SEQUENCE, _HIDDEN, _CELL) else name
        for index, name in enumerate(node.input)
    ]
    inner = [name and new.generate_name("time_first") for name in node.output]
    new.add_original(inputs, inner, layout=0)
    for index, output in enumerate(node.output):
        if output:
            new.add("Transpose", inner[index], perm=[1, 0, 2] if index else [2, 0, 1, 3])
            new.set_last_output(output)


def reverse_recurrence(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Replace a reverse layer with the second half of a bidirectional one.

    Unlike flipping the sequence, this is correct for any `sequence_lens` and needs no fixed size.
    """
    if get_string_attribute(node, "direction", "forward") != "reverse":
        return
    # These lists may be shorter than the activations, and then cannot be repeated.
    if get_attribute(node, "activation_alpha") or get_attribute(node, "activation_beta"):
        return
    inputs = [
        new.add("Concat", name, name, axis=0) if name and index not in (_SEQUENCE, _LENGTHS) else name
        for index, name in enumerate(node.input)
    ]
    changed: dict[str, Any] = {"direction": "bidirectional"}
    if activations := get_attribute(node, "activations"):
        per_direction = len(DEFAULT_ACTIVATIONS[node.op_type])
        changed["activations"] = list(activations.strings[:per_direction]) * 2
    both = [name and new.generate_name("both_ways") for name in node.output]
    new.add_original(inputs, both, **changed)
    for index, output in enumerate(node.output):
        if output:
            new.add_slice(both[index], 0 if index else 1, 1, 2)
            new.set_last_output(output)


def missing_initial_state(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Add explicit zeros as the initial state of a layer whose batch size is dynamic."""
    states = (_HIDDEN, _CELL) if node.op_type == "LSTM" else (_HIDDEN,)
    missing = [index for index in states if not get_input(node, index)]
    hidden_size = get_int_attribute(node, "hidden_size", 0)
    if not missing or not hidden_size or scope.opset < 9 or not _has_dynamic_batch(node, scope):
        return
    if not (element_type := scope.get_element_type(node.input[1])):
        return
    batch = new.add_sizes(node.input[_SEQUENCE], [1])
    directions = new.add_constant(
        [2 if get_string_attribute(node, "direction", "forward") == "bidirectional" else 1]
    )
    shape = new.add("Concat", directions, batch, new.add_constant([hidden_size]), axis=0)
    zeros = new.add_filled(shape, 0, element_type)
    count = max(len(node.input), states[-1] + 1)
    new.add_original([zeros if index in missing else get_input(node, index) for index in range(count)])


def shared_initial_state(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Negate an LSTM's initial cell state twice if it equals the hidden state and the batch size is not 1.

    tract fails if both states are one tensor. It merges equal nodes and drops `Identity`, so neither a copy
    nor an `Identity` would keep them distinct.
    """
    hidden, cell = get_input(node, _HIDDEN), get_input(node, _CELL)
    if not hidden or not cell or not _are_equivalent(scope, hidden, cell):
        return
    if scope.get_constant(cell) is None and scope.get_size(node.input[_SEQUENCE], 1) != 1:
        new.add_original(
            [*node.input[:_CELL], new.add("Neg", new.add("Neg", cell)), *node.input[_CELL + 1 :]]
        )


def _has_dynamic_batch(node: NodeProto, scope: Scope) -> bool:
    return scope.get_size(node.input[_SEQUENCE], 1) is None


def _are_equivalent(scope: Scope, first: str, second: str) -> bool:
    """Return True if the same operators compute `first` and `second` from the same tensors."""
    pending = [(first, second)]
    for _ in range(_MAX_COMPARED_PAIRS):
        if not pending:
            return True
        first, second = pending.pop()
        if first == second:
            continue
        first_value, second_value = scope.get_constant(first), scope.get_constant(second)
        if first_value is not None and second_value is not None:
            if first_value.tolist() != second_value.tolist():
                return False
            continue
        first_node, second_node = scope.get_producer(first), scope.get_producer(second)
        if (
            first_node is None
            or second_node is None
            or _describe_computation(first_node, first) != _describe_computation(second_node, second)
        ):
            return False
        pending += zip(first_node.input, second_node.input, strict=True)
    return False


def _describe_computation(node: NodeProto, output: str) -> tuple[Any, ...]:
    return get_operator(node), list(node.attribute), len(node.input), list(node.output).index(output)
