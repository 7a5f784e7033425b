"""Rules for Range."""

from collections.abc import Container
from typing import TYPE_CHECKING

from parity_run.graph.nodes import get_attribute, get_input, get_int_attribute, get_operator
from parity_run.graph.protos import pb
from parity_run.graph.rewrites.replacement import Replacement
from parity_run.graph.rewrites.scope import DATA_MOVEMENT_OPERATORS, Scope

if TYPE_CHECKING:
    from onnx import NodeProto

_SIZE_TYPES = (pb.TensorProto.INT64, pb.TensorProto.INT32, pb.TensorProto.FLOAT, pb.TensorProto.DOUBLE)


def repeated_range(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Reuse an earlier `Range` of data-dependent length for a `Range` that counts up to that length.

    tract may run the second one before it knows the length. A float32 `Range` is itself exact only up to
    2**24.
    """
    if not _counts_from_zero(scope, node) or not (source := _find_size_source(scope, node.input[1])):
        return
    element_type, length = scope.get_element_type(node.output[0]), scope.get_dim_name(*source)
    if not element_type or not length:
        return
    for _, earlier in scope.find_nodes(("Range",)):
        if earlier.output == node.output:
            return
        if _counts_from_zero(scope, earlier) and scope.get_dim_name(earlier.output[0], 0) == length:
            # A limit that is itself a size is known before the run, and tract tracks it.
            if not _find_size_source(scope, earlier.input[1]):
                new.add("Cast", earlier.output[0], to=element_type)
                new.finish()
            return


def _counts_from_zero(scope: Scope, node: NodeProto) -> bool:
    start, step = scope.get_constant(get_input(node, 0)), scope.get_constant(get_input(node, 2))
    return start is not None and step is not None and (start.tolist(), step.tolist()) == (0, 1)


def _find_size_source(scope: Scope, name: str) -> tuple[str, int] | None:
    """Return (tensor, axis) if `name` is `Gather(Shape(tensor), axis)` or a cast of it, or else None."""
    node = scope.trace_producer(
        name, lambda node: get_operator(node) == "Cast" and get_int_attribute(node, "to", 0) in _SIZE_TYPES
    )
    if node is None or get_operator(node) != "Gather":
        return None
    shape, axis = scope.get_producer(get_input(node, 0)), scope.get_constant(get_input(node, 1))
    if shape is None or get_operator(shape) != "Shape" or axis is None or axis.size != 1:
        return None
    if get_int_attribute(shape, "start", 0) or get_attribute(shape, "end"):
        return None
    return get_input(shape, 0), int(axis.item())


def range_times_size(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Make a dynamic size that multiplies a `Range` concrete, since tract cannot multiply by a symbol."""
    for index, (size, other) in enumerate((node.input, reversed(node.input))):
        producer = scope.get_producer(size)
        if (
            producer is None
            or get_operator(producer) != "Gather"
            or not (source := _find_size_source(scope, size))
        ):
            continue
        if _is_from_range(scope, other) and scope.get_size(*source) is None:
            inputs = list(node.input)
            inputs[index] = new.add_concrete_sizes(size)
            new.add_original(inputs)
            return


def open_causal_mask(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Pass a comparison of two dynamic `Range` outputs through a lookup in [false, true].

    tract treats the comparison as a symbolic expression, and assumes that it depends on a single axis.
    """
    if not all(_is_from_range(scope, name, ("Add", "Sub", "Cast")) for name in node.input):
        return
    shape = scope.get_shape(node.output[0])
    if (shape is None or None in shape) and not _is_looked_up(scope, node.output[0]):
        new.add_original(node.input, [compared := new.generate_name("compared")])
        indices = new.add("Cast", compared, to=pb.TensorProto.INT32)
        new.add("Gather", new.add_constant([False, True], pb.TensorProto.BOOL), indices)
        new.set_last_output(node.output[0])


def _is_looked_up(scope: Scope, name: str) -> bool:
    for expected, index in (("Cast", 0), ("Gather", 1)):
        consumers = [use.node for use in scope.get_uses(name)]
        if (
            len(consumers) != 1
            or get_operator(consumers[0]) != expected
            or get_input(consumers[0], index) != name
        ):
            return False
        name = next(iter(consumers[0].output), "")
    return True


def _is_from_range(scope: Scope, name: str, also_through: Container[str] = ()) -> bool:
    node = scope.trace_producer(
        name, lambda node: get_operator(node) in DATA_MOVEMENT_OPERATORS or get_operator(node) in also_through
    )
    return node is not None and get_operator(node) == "Range"


def descending_range(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Replace a `Range` with a negative step by `start` minus an ascending `Range`."""
    start, limit, _ = node.input
    step = scope.get_constant(node.input[2])
    if step is None or step.shape or step.dtype.name not in ("int32", "int64") or step >= 0:
        return
    element_type = pb.TensorProto.INT64 if step.dtype.name == "int64" else pb.TensorProto.INT32
    zero, stride = new.add_constant(0, element_type), new.add_constant(-step, element_type)
    new.add("Sub", start, new.add("Range", zero, new.add("Sub", start, limit), stride))
    new.finish()
