"""Rules for nodes that create or change shapes."""

import math
from typing import TYPE_CHECKING

from parity_run.graph.nodes import get_attribute, get_input, get_int_attribute, get_string_attribute
from parity_run.graph.protos import pb
from parity_run.graph.rewrites.replacement import INT64_MAX, Replacement, build_tensor
from parity_run.graph.rewrites.scope import Scope, Shape

if TYPE_CHECKING:
    from onnx import NodeProto


def default_fill(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Set the `value` of `ConstantOfShape` to its default, a float32 zero."""
    if not get_attribute(node, "value"):
        new.add_original(node.input, value=build_tensor([0], pb.TensorProto.FLOAT))


def squeeze_without_axes(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Set the `axes` of a `Squeeze`. The shape must be fixed: a dynamic size may be 1 in only some runs."""
    if scope.opset >= 13 or get_attribute(node, "axes"):
        return
    shape = scope.get_shape(node.input[0])
    if shape is None or None in shape:
        return
    if axes := [axis for axis, size in enumerate(shape) if size == 1]:
        new.add_original(node.input, axes=axes)
    else:
        new.add("Identity", node.input[0])
        new.finish()


def squeeze_unsorted_axes(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Sort the `axes` of a `Squeeze`."""
    axes = scope.get_int_list(node, "axes", 1)
    if not axes:
        return
    if min(axes) < 0 <= max(axes):
        if not (shape := scope.get_shape(node.input[0])):
            return
        axes = [axis + len(shape) if axis < 0 else axis for axis in axes]
    if axes != sorted(axes):
        new.add_with_axes("Squeeze", node.input[0], sorted(axes))
        new.finish()


def open_flatten(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Replace a `Flatten` over two or more dynamic dimensions with a `Reshape`."""
    [data], shape = node.input, scope.get_shape(node.input[0])
    if shape is None or shape.count(None) < 2:
        return
    split = get_int_attribute(node, "axis", 1)
    left, right = range(len(shape))[:split], range(len(shape))[split:]
    rows, columns = _count_fixed_elements(shape[:split]), _count_fixed_elements(shape[split:])
    if rows or columns:
        new.add("Reshape", data, new.add_constant([rows or -1, columns or -1]))
    else:
        # Without `allowzero` a 0 copies the input's size, which is correct only if that size is 0.
        if scope.opset < 14 and (split % len(shape) != 1 or not _count_fixed_elements(shape[2:])):
            return
        target = new.add(
            "Concat", _add_element_count(new, data, left), _add_element_count(new, data, right), axis=0
        )
        new.add("Reshape", data, target, allowzero=1 if scope.opset >= 14 else None)
    new.finish()


def _count_fixed_elements(shape: Shape) -> int:
    """Return the element count of `shape`, or 0 if it has a dynamic dimension."""
    return math.prod(size or 0 for size in shape)


def _add_element_count(new: Replacement, data: str, axes: range) -> str:
    """Multiply the sizes along `axes` with `Mul`, since tract cannot track sizes through `ReduceProd`."""
    count = new.add_sizes(data, [axes[0]])
    for axis in axes[1:]:
        count = new.add("Mul", count, new.add_sizes(data, [axis]))
    return count


def negative_pads(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Split a `Pad` with negative `pads` into a non-negative `Pad` and `Slice` nodes."""
    pads = scope.get_int_list(node, "pads", 1)
    if not pads or min(pads) >= 0 or get_string_attribute(node, "mode", "constant") != "constant":
        return
    half = len(pads) // 2
    axes = scope.get_int_list(node, "axes", 3) if get_input(node, 3) else list(range(half))
    if axes is None or 2 * len(axes) != len(pads):
        return
    data, added = new.generate_name("padded"), [max(pad, 0) for pad in pads]
    if get_attribute(node, "pads"):
        new.add_original(node.input, [data], pads=added)
    else:
        new.add_original([node.input[0], new.add_constant(added), *node.input[2:]], [data])
    for axis, before, after in zip(axes, pads[:half], pads[half:], strict=True):
        if before < 0 or after < 0:
            data = new.add_slice(data, axis, max(-before, 0), after if after < 0 else INT64_MAX)
    new.set_last_output(node.output[0])


def stft_of_matrix(node: NodeProto, scope: Scope, new: Replacement) -> None:
    """Add the last axis that ONNX requires of a real signal. PyTorch omits it, and ORT accepts that."""
    if len(scope.get_shape(node.input[0]) or ()) == 2:
        new.add_original([new.add_with_axes("Unsqueeze", node.input[0], [2]), *node.input[1:]])
