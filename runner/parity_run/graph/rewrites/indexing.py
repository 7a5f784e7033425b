"""Rules for nodes that select elements."""

from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from parity_run.graph.nodes import (
    get_attribute,
    get_input,
    get_int_attribute,
    get_operator,
    get_string_attribute,
)
from parity_run.graph.rewrites.replacement import INT64_MAX, Replacement
from parity_run.graph.rewrites.scope import DATA_MOVEMENT_OPERATORS, Scope

if TYPE_CHECKING:
    from onnx import NodeProto

_NONNEGATIVE_OPERATORS = {"NonZero", "ArgMax", "ArgMin", "Shape", "Size", "NonMaxSuppression"}


def negative_indices(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Add the size of the axis to the negative indices of `GatherND` and `ScatterND`."""
    data, indices = node.input[:2]
    if not _may_be_negative(scope, indices):
        return
    if not (shape := scope.get_shape(indices)) or not (depth := shape[-1]):
        return
    first = get_int_attribute(node, "batch_dims", 0)
    known = (scope.get_shape(data) or ())[first : first + depth]
    fixed = len(known) == depth and None not in known
    sizes = (
        new.add_constant(known)
        if fixed
        else new.add_concrete_sizes(new.add_sizes(data, range(first, first + depth)))
    )
    negative = new.add("Less", indices, new.add_constant(0))
    wrapped = new.add("Where", negative, new.add("Add", indices, sizes), indices)
    new.add_original([data, wrapped, *node.input[2:]])


def _may_be_negative(scope: Scope, name: str) -> bool:
    seen, pending = {name}, [name]
    while pending:
        name = pending.pop()
        if (values := scope.get_constant(name)) is not None:
            if values.dtype.kind != "i" or (values < 0).any():
                return True
            continue
        if (sources := _find_sign_sources(scope, scope.get_producer(name))) is None:
            return True
        pending += sources - seen
        seen |= sources
    return False


def _find_sign_sources(scope: Scope, node: NodeProto | None) -> set[str] | None:
    """Return the inputs whose non-negativity implies that of the output, or None if there are none."""
    if node is None:
        return None
    if get_operator(node) in _NONNEGATIVE_OPERATORS or _wraps_negatives(scope, node):
        return set()
    if get_operator(node) in DATA_MOVEMENT_OPERATORS:
        return set(node.input[:1])
    if get_operator(node) == "Range":
        return {get_input(node, 0), get_input(node, 2)}
    return set(node.input) if get_operator(node) == "Concat" else None


def _wraps_negatives(scope: Scope, node: NodeProto) -> bool:
    """Return True for `Where(x < 0, …, x)`, which normalizes indices as `negative_indices` does."""
    condition = scope.get_producer(get_input(node, 0)) if get_operator(node) == "Where" else None
    if (
        condition is None
        or get_operator(condition) != "Less"
        or get_input(condition, 0) != get_input(node, 2)
    ):
        return False
    return scope.get_int_list(condition, "", 1) == [0]


def split_sequence(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Replace a `SequenceAt` with a constant index into a `SplitToSequence` by a `Gather` or a `Slice`."""
    split, position = scope.get_producer(node.input[0]), scope.get_constant(node.input[1])
    if split is None or get_operator(split) != "SplitToSequence" or position is None or position.size != 1:
        return
    data, axis, index = get_input(split, 0), get_int_attribute(split, "axis", 0), int(position.item())
    if not get_input(split, 1):
        new.add(
            "Gather",
            data,
            new.add_constant([index] if get_int_attribute(split, "keepdims", 1) else index),
            axis=axis,
        )
    elif bounds := _find_part_bounds(scope, split, index):
        new.add_slice(data, axis, *bounds)
    else:
        return
    new.finish()


def _find_part_bounds(scope: Scope, split: NodeProto, index: int) -> tuple[int, int] | None:
    lengths = scope.get_constant(split.input[1])
    if lengths is None or lengths.ndim > 1:
        return None
    if lengths.ndim == 1:
        parts = list(pairwise(accumulate(lengths.tolist(), initial=0)))
        return parts[index] if -len(parts) <= index < len(parts) else None
    length, size = int(lengths), scope.get_size(split.input[0], get_int_attribute(split, "axis", 0))
    if length < 1 or (size is None and index < 0):
        return None
    if size is None:
        return index * length, min((index + 1) * length, INT64_MAX)
    starts = range(0, size, length)
    return (starts[index], min(starts[index] + length, size)) if -len(starts) <= index < len(starts) else None


def nearest_upsample(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Replace an `Upsample` of fixed sizes by integer factors with `Gather`. Its opsets have no `Resize`."""
    attribute = get_attribute(node, "scales")
    scales = np.array(attribute.floats) if attribute else scope.get_constant(get_input(node, 1))
    if get_string_attribute(node, "mode", "nearest") != "nearest" or scales is None:
        return
    data, shape = node.input[0], scope.get_shape(node.input[0])
    if shape is None or scales.shape != (len(shape),):
        return
    scaled_axes = {axis: float(scale) for axis, scale in enumerate(scales) if scale != 1}
    if not all(scale > 1 and scale.is_integer() and shape[axis] for axis, scale in scaled_axes.items()):
        return
    for axis, scale in scaled_axes.items():
        data = new.add(
            "Gather", data, new.add_constant(np.arange(shape[axis] or 0).repeat(int(scale))), axis=axis
        )
    if not scaled_axes:
        new.add("Identity", data)
    new.finish()


def open_flip(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Replace a `Slice` that reverses a whole dynamic axis with a `Gather`."""
    if scope.opset < 11 or scope.get_int_list(node, "steps", 4) != [-1]:
        return
    ends, axes = scope.get_int_list(node, "ends", 2), scope.get_int_list(node, "axes", 3)
    if scope.get_int_list(node, "starts", 1) != [-1] or not ends or ends[0] > -INT64_MAX or not axes:
        return
    data, axis = node.input[0], axes[0]
    if scope.get_size(data, axis) is None:
        size = new.add("Gather", new.add("Shape", data), new.add_constant(axis))
        ascending = new.add("Range", new.add_constant(0), size, new.add_constant(1))
        new.add("Gather", data, new.add("Sub", new.add_constant(-1), ascending), axis=axis)
        new.finish()
