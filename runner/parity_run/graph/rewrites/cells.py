"""Decomposes `LSTM`, `GRU` and `RNN` into a `Scan`, for the features that tract ignores or rejects."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from parity_run.graph.nodes import get_attribute, get_input, get_int_attribute, get_string_attribute
from parity_run.graph.protos import pb
from parity_run.graph.rewrites.recurrent import (
    DEFAULT_ACTIVATIONS,
    has_custom_activations,
    has_shared_constant_state,
    has_short_sequences,
)
from parity_run.graph.rewrites.replacement import Replacement
from parity_run.graph.rewrites.scope import Scope

if TYPE_CHECKING:
    from onnx import NodeProto

_FLOAT = pb.TensorProto.FLOAT
_GATE_COUNTS = {"LSTM": 4, "GRU": 3, "RNN": 1}
# The supported activations, each with the names of its parameters.
_PARAMETERS = {
    "Sigmoid": (),
    "Tanh": (),
    "Relu": (),
    "Softsign": (),
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
}


class _Activation(NamedTuple):
    op_type: str
    parameters: dict[str, float]

    def apply(self, new: Replacement, data: str) -> str:
        return new.add(self.op_type, data, **self.parameters)


class _Step(NamedTuple):
    """The operands of one time step. Gates are indexed in ONNX's order."""

    node: NodeProto
    activations: list[_Activation]
    from_input: list[str]
    """For each gate, the projection of the input plus its bias."""
    from_state: Callable[[int, str], str]
    """Given a gate index and a state, adds the projection of that state plus its bias."""


def recurrence_as_scan(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Replace a recurrent node with a `Scan` if tract's native operator cannot run it correctly."""
    if not (
        has_custom_activations(node)
        or has_short_sequences(node, scope)
        or has_shared_constant_state(node, scope)
    ):
        return
    directions = {"forward": [0], "reverse": [1], "bidirectional": [0, 1]}.get(
        get_string_attribute(node, "direction", "forward")
    )
    activations = _parse_activations(node, len(directions or ()))
    if not directions or not activations or not _can_decompose(node, scope):
        return
    mask = _add_sequence_mask(node, new) if get_input(node, 4) else None
    direction_outputs = [
        _add_direction(node, new, direction, is_reverse, activations[direction], mask)
        for direction, is_reverse in enumerate(directions)
    ]
    for index, output in enumerate(node.output):
        if output:
            axis = 0 if index else 1
            new.add(
                "Concat",
                *(
                    new.add_with_axes("Unsqueeze", direction[index], [axis])
                    for direction in direction_outputs
                ),
                axis=axis,
            )
            new.set_last_output(output)


def _can_decompose(node: NodeProto, scope: Scope) -> bool:
    """Return True if a `Scan` can express `node`.

    ONNX does not specify what `clip` and `input_forget` apply to. Peepholes are too rare to support.
    """
    if get_attribute(node, "clip") or get_int_attribute(node, "input_forget", 0) or get_input(node, 7):
        return False
    if not get_int_attribute(node, "hidden_size", 0):
        return False
    return scope.opset >= 11 and scope.get_element_type(node.input[1]) == _FLOAT


def _parse_activations(node: NodeProto, direction_outputs: int) -> list[list[_Activation]] | None:
    """Return the activations of each direction.

    Return None if one is unsupported, or if only some of their parameters are given.
    """
    per_direction = len(DEFAULT_ACTIVATIONS[node.op_type])
    attribute = get_attribute(node, "activations")
    names = [name.decode(errors="replace") for name in attribute.strings] if attribute else []
    names = names or list(DEFAULT_ACTIVATIONS[node.op_type]) * direction_outputs
    if len(names) != per_direction * direction_outputs or not set(names) <= set(_PARAMETERS):
        return None
    activations = [_Activation(name, {}) for name in names]
    for parameter in ("alpha", "beta"):
        parameterized = [item for item in activations if parameter in _PARAMETERS[item.op_type]]
        values = get_attribute(node, f"activation_{parameter}")
        if parameterized and node.op_type == "RNN":
            return None  # ORT's RNN has other defaults, and reads the list by direction
        if parameterized and values:
            if len(values.floats) != len(parameterized):
                return None
            for activation, value in zip(parameterized, values.floats, strict=True):
                activation.parameters[parameter] = value
    return [
        activations[direction * per_direction : (direction + 1) * per_direction]
        for direction in range(direction_outputs)
    ]


def _add_sequence_mask(node: NodeProto, new: Replacement) -> str:
    """Add a mask of shape [time, batch, 1] that is true within the length of each sequence."""
    steps = new.add("Gather", new.add("Shape", node.input[0]), new.add_constant(0))
    times = new.add(
        "Cast", new.add("Range", new.add_constant(0), steps, new.add_constant(1)), to=pb.TensorProto.INT32
    )
    return new.add(
        "Less",
        new.add_with_axes("Unsqueeze", times, [1, 2]),
        new.add_with_axes("Unsqueeze", node.input[4], [0, 2]),
    )


def _add_direction(
    node: NodeProto,
    new: Replacement,
    direction: int,
    is_reverse: int,
    activations: list[_Activation],
    mask: str | None,
) -> list[str]:
    """Add the `Scan` for one direction, and return its outputs, which have no direction axis."""
    gates, size = _GATE_COUNTS[node.op_type], get_int_attribute(node, "hidden_size", 0)

    def select_direction(input_index: int) -> str:
        return new.add("Gather", node.input[input_index], new.add_constant(direction))

    def add_projection(writer: Replacement, data: str, weights: str, bias: str | None) -> str:
        result = writer.add("MatMul", data, weights)
        return writer.add("Add", result, bias) if bias else result

    def split_gates(input_index: int) -> list[str]:
        stacked = new.add("Transpose", select_direction(input_index), perm=[1, 0])
        return [new.add_slice(stacked, 1, gate * size, (gate + 1) * size) for gate in range(gates)]

    biases: list[str | None] = [None for _ in range(2 * gates)]
    if get_input(node, 3):
        stacked = select_direction(3)
        biases = [new.add_slice(stacked, 0, index * size, (index + 1) * size) for index in range(2 * gates)]
    scanned = [
        add_projection(new, node.input[0], weights, biases[gate])
        for gate, weights in enumerate(split_gates(1))
    ]
    recurrence = split_gates(2)
    initial = [
        select_direction(index) if get_input(node, index) else _add_zero_state(node, new)
        for index in (5, 6)[: 2 if gates == 4 else 1]
    ]

    body = new.create_body()
    states = [new.generate_name("state") for _ in initial]
    items = [new.generate_name("gate") for _ in scanned]
    inputs = dict.fromkeys((*states, *items), _FLOAT)
    step = _Step(
        node,
        activations,
        items,
        lambda gate, state: add_projection(body, state, recurrence[gate], biases[gates + gate]),
    )
    updated = _CELLS[node.op_type](body, step, *states)
    emitted = updated[0]
    if mask:
        inputs[is_valid := new.generate_name("within")] = pb.TensorProto.BOOL
        scanned.append(mask)
        emitted = body.add("Where", is_valid, emitted, body.add_constant(0, _FLOAT))
        updated = [body.add("Where", is_valid, *pair) for pair in zip(updated, states, strict=True)]
    outputs = dict.fromkeys((*updated, body.add("Identity", emitted)), _FLOAT)
    *final, sequence = new.add_with_outputs(
        "Scan",
        [*initial, *scanned],
        len(outputs),
        body=body.build_graph(inputs, outputs),
        num_scan_inputs=len(scanned),
        scan_input_directions=[is_reverse] * len(scanned),
        scan_output_directions=[is_reverse],
    )
    if mask:
        # As in ORT, the final state of an empty sequence is zero instead of its initial state.
        lengths = new.add_with_axes("Unsqueeze", node.input[4], [1])
        is_nonempty = new.add("Greater", lengths, new.add_constant(0, pb.TensorProto.INT32))
        final = [new.add("Where", is_nonempty, state, new.add_constant(0, _FLOAT)) for state in final]
    return [sequence, *final]


def _add_zero_state(node: NodeProto, new: Replacement) -> str:
    size = new.add_constant([get_int_attribute(node, "hidden_size", 0)])
    return new.add_filled(new.add("Concat", new.add_sizes(node.input[0], [1]), size, axis=0), 0, _FLOAT)


def _add_gate(new: Replacement, step: _Step, gate: int, activation: int, state: str) -> str:
    total = new.add("Add", step.from_input[gate], step.from_state(gate, state))
    return step.activations[activation].apply(new, total)


def _add_rnn_cell(new: Replacement, step: _Step, hidden: str) -> list[str]:
    return [_add_gate(new, step, 0, 0, hidden)]


def _add_gru_cell(new: Replacement, step: _Step, hidden: str) -> list[str]:
    update, reset = _add_gate(new, step, 0, 0, hidden), _add_gate(new, step, 1, 0, hidden)
    if get_int_attribute(step.node, "linear_before_reset", 0):
        total = new.add("Add", step.from_input[2], new.add("Mul", reset, step.from_state(2, hidden)))
        candidate = step.activations[1].apply(new, total)
    else:
        candidate = _add_gate(new, step, 2, 1, new.add("Mul", reset, hidden))
    blended = new.add("Mul", new.add("Sub", new.add_constant(1, _FLOAT), update), candidate)
    return [new.add("Add", blended, new.add("Mul", update, hidden))]


def _add_lstm_cell(new: Replacement, step: _Step, hidden: str, cell: str) -> list[str]:
    input_gate, output, forget = (_add_gate(new, step, gate, 0, hidden) for gate in range(3))
    cell = new.add(
        "Add", new.add("Mul", forget, cell), new.add("Mul", input_gate, _add_gate(new, step, 3, 1, hidden))
    )
    return [new.add("Mul", output, step.activations[2].apply(new, cell)), cell]


_CELLS: dict[str, Callable[..., list[str]]] = {
    "RNN": _add_rnn_cell,
    "GRU": _add_gru_cell,
    "LSTM": _add_lstm_cell,
}
