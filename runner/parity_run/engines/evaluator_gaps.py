"""What ONNX's evaluator takes without a word and then does not compute, as read from its source in onnx 1.24.

tract ignores some of the same attributes, so that the two would agree on a wrong result.
"""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from parity_run.engines.protocol import UnsupportedError

if TYPE_CHECKING:
    from parity_run.tensors import Tensors

_USUAL_ACTIVATIONS = {"LSTM": [b"sigmoid", b"tanh", b"tanh"], "GRU": [b"sigmoid", b"tanh"]}
_RECURRENT = ("LSTM", "GRU", "RNN")
_OVER_AN_AXIS = ("Softmax", "LogSoftmax", "Hardmax")
_ONE_AXIS_SINCE = 13
"""Before this opset they work on all the axes from `axis` on, and `axis` is 1 by default."""
_SEQUENCE_LENS = 4


class Doubt(NamedTuple):
    """A node that is computed rightly only for some inputs."""

    node: Any
    tensors: list[str]
    """Those whose values tell."""


def doubts_in(model: Any) -> list[Doubt]:
    """Raises UnsupportedError for a node that is computed wrongly, or of which no run could tell."""
    opset = next((one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), 0)
    doubts = []
    for node, is_nested in _all_nodes(model):
        if ignored := _ignored(node):
            raise _refusal(node, ignored)
        if tensors := _telling(node, opset):
            if is_nested:
                raise _refusal(node, _in_doubt(node))
            doubts.append(Doubt(node, tensors))
    return doubts


def settle(doubt: Doubt, values: "Tensors") -> None:
    """Raises UnsupportedError where the node was computed wrongly for these values."""
    node, shape = doubt.node, values[doubt.tensors[0]].shape
    if node.op_type in _RECURRENT:
        is_right = bool((values[doubt.tensors[1]] == shape[_number(node, "layout", 0)]).all())
    else:
        meant = shape[_number(node, "axis", 1) :]
        taken = meant[0] if _attribute(node, "axis") else shape[-1]
        is_right = 0 in shape or math.prod(meant) == taken
    if not is_right:
        raise _refusal(node, _in_doubt(node))


def _ignored(node: Any) -> str | None:
    if node.op_type in _RECURRENT:
        if _attribute(node, "clip"):
            return "`clip`"
        if _number(node, "input_forget", 0):
            return "`input_forget`"
        usual, written = _USUAL_ACTIVATIONS.get(node.op_type), _attribute(node, "activations")
        if usual and written and [name.lower() for name in written.strings] not in (usual, 2 * usual):
            return "`activations`"
    if node.op_type == "BatchNormalization" and not _number(node, "spatial", 1):
        return "`spatial`"
    if node.op_type == "TreeEnsemble" and _number(node, "post_transform", 0):
        return "`post_transform`"
    return None


def _telling(node: Any, opset: int) -> list[str]:
    if node.op_type in _RECURRENT and len(node.input) > _SEQUENCE_LENS and node.input[_SEQUENCE_LENS]:
        return [node.input[0], node.input[_SEQUENCE_LENS]]
    if node.op_type in _OVER_AN_AXIS and opset < _ONE_AXIS_SINCE and _number(node, "axis", 1) != -1:
        return [node.input[0]]
    return []


def _in_doubt(node: Any) -> str:
    return (
        "`sequence_lens`"
        if node.op_type in _RECURRENT
        else f"what `axis` means before opset {_ONE_AXIS_SINCE}"
    )


def _refusal(node: Any, ignored: str) -> UnsupportedError:
    which = f'{node.op_type} "{node.name}"' if node.name else node.op_type
    return UnsupportedError(f"ONNX's evaluator ignores {ignored}, so its result for {which} would be wrong")


def _all_nodes(model: Any) -> Iterator[tuple[Any, bool]]:
    """Each with whether it lies in a body or a function."""
    waiting = [(model.graph, False), *((function, True) for function in model.functions)]
    while waiting:
        graph, is_nested = waiting.pop()
        for node in graph.node:
            yield node, is_nested
            waiting += [(attribute.g, True) for attribute in node.attribute if attribute.HasField("g")]


def _attribute(node: Any, name: str) -> Any:
    return next((attribute for attribute in node.attribute if attribute.name == name), None)


def _number(node: Any, name: str, default: int) -> int:
    attribute = _attribute(node, name)
    return default if attribute is None else int(attribute.i)
