"""Rules that decompose an operator into its formula. The results differ from the operator's by rounding."""

from typing import TYPE_CHECKING

from parity_run.graph.nodes import get_attribute, get_int_attribute, get_operator
from parity_run.graph.protos import pb
from parity_run.graph.rewrites.replacement import Replacement
from parity_run.graph.rewrites.scope import Scope

if TYPE_CHECKING:
    from onnx import NodeProto

# In float16 each node of the formula would round, whereas the operator rounds once.
_WIDE_FLOATS = (pb.TensorProto.FLOAT, pb.TensorProto.DOUBLE)


def stable_log_softmax(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Compute `LogSoftmax` by subtracting the log of the sum, since log(softmax) is -inf on underflow."""
    [data] = node.input
    shape, axis = scope.get_shape(data), get_int_attribute(node, "axis", -1 if scope.opset >= 13 else 1)
    if (
        scope.get_element_type(data) not in _WIDE_FLOATS
        or scope.opset < 7
        or (scope.opset < 13 and not shape)
    ):
        return
    # Before opset 13 the operator spans all axes from `axis` on.
    axes = [axis] if scope.opset >= 13 else list(range(len(shape or ()))[axis:])
    if axes:
        shifted = new.add("Sub", data, new.add_with_axes("ReduceMax", data, axes))
        new.add("Sub", shifted, new.add("Log", new.add_with_axes("ReduceSum", new.add("Exp", shifted), axes)))
        new.finish()


def stable_softplus(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Compute `Softplus` as Relu(x) + Softplus(-|x|), in which no exponential overflows."""
    [data] = node.input
    if not _is_negated_magnitude(scope, data) and scope.get_element_type(data) == pb.TensorProto.FLOAT:
        tail = new.add("Softplus", new.add("Neg", new.add("Abs", data)))
        new.add("Add", new.add("Relu", data), tail)
        new.finish()


def _is_negated_magnitude(scope: Scope, name: str) -> bool:
    for expected in ("Neg", "Abs"):
        node = scope.get_producer(name)
        if node is None or get_operator(node) != expected or not node.input:
            return False
        name = node.input[0]
    return True


def scaler(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Compute scikit-learn's `Scaler` on float32 rows as (x - offset) * scale."""
    [data], offset, scale = node.input, get_attribute(node, "offset"), get_attribute(node, "scale")
    if not offset or not scale or scope.opset < 7 or scope.get_element_type(data) != pb.TensorProto.FLOAT:
        return
    # At other ranks, ORT applies the parameters along axis 1 instead of the last axis.
    if len(scope.get_shape(data) or ()) in (1, 2):
        centered = new.add("Sub", data, new.add_constant(list(offset.floats), pb.TensorProto.FLOAT))
        new.add("Mul", centered, new.add_constant(list(scale.floats), pb.TensorProto.FLOAT))
        new.finish()
