"""Rules for the inputs of a matrix product."""

from typing import TYPE_CHECKING

from parity_run.graph.nodes import get_operator
from parity_run.graph.protos import pb
from parity_run.graph.rewrites.replacement import Replacement
from parity_run.graph.rewrites.scope import Scope

if TYPE_CHECKING:
    from onnx import NodeProto

_PRODUCTS = {"MatMul", "Gemm", "Einsum", "Conv"}
# tract moves a broadcast past these operators, so it reaches a product that follows them.
_TRANSPARENT_OPERATORS = {
    *("Identity", "Dropout", "Cast", "Transpose", "Squeeze", "Unsqueeze", "Reshape", "Flatten"),
    *("Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Reciprocal", "Sqrt", "Exp", "Log", "Erf"),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"),
    *("Sigmoid", "Relu", "LeakyRelu", "HardSwish", "Gelu"),
}
_NUMERIC_TYPES = {getattr(pb.TensorProto, name) for name in ("FLOAT16", "FLOAT", "DOUBLE", "INT32", "INT64")}


def expand_before_matmul(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Broadcast by multiplying with ones, because tract drops a broadcast that a product consumes."""
    if scope.opset < 9 or not _feeds_product(scope, node.output[0]):
        return
    data, sizes = node.input
    shape, element_type = scope.get_shape(data), scope.get_element_type(data)
    is_identity = shape is not None and None not in shape and shape == scope.get_shape(node.output[0])
    if element_type not in _NUMERIC_TYPES or is_identity:
        return
    if node.op_type == "Expand" or _is_broadcast(node, scope):
        new.add("Mul", data, new.add_filled(sizes, 1, element_type))
        new.finish()


def _is_broadcast(tile: NodeProto, scope: Scope) -> bool:
    """Return True if `tile` repeats only axes of size 1."""
    shape, repeats = scope.get_shape(tile.input[0]), scope.get_int_list(tile, "repeats", 1)
    if shape is None or repeats is None or len(shape) != len(repeats):
        return False
    return all(1 in pair for pair in zip(shape, repeats, strict=True))


def _feeds_product(scope: Scope, name: str) -> bool:
    seen, pending = {name}, [name]
    while pending:
        name = pending.pop()
        for consumer, _ in scope.get_uses(name):
            if get_operator(consumer) in _PRODUCTS and name in consumer.input[:2]:
                return True
            if get_operator(consumer) in _TRANSPARENT_OPERATORS and consumer.input[0] == name:
                pending += set(consumer.output[:1]) - seen
                seen.update(consumer.output[:1])
    return False
