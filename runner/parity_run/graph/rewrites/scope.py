"""The properties of a graph's tensors that hold for every valid input, which a rule may rely on."""

from collections.abc import Callable, Container, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Self

from parity_run.graph.analysis.shape_inference import infer_tensor_types, is_fixed_dim
from parity_run.graph.index import GraphIndex
from parity_run.graph.nodes import get_attribute, get_input, get_operator
from parity_run.graph.protos import get_standard_opset, pb

if TYPE_CHECKING:
    from onnx import NodeProto, TensorShapeProto, TypeProto

Shape = tuple[int | None, ...]
"""A dynamic dimension is None."""

DATA_MOVEMENT_OPERATORS = {
    *("Identity", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze"),
    *("Expand", "Tile", "Slice", "Split", "Gather", "GatherElements", "GatherND"),
}
"""Operators whose output elements are all elements of their first input."""


class Scope(GraphIndex):
    """A graph index with inferred types. Inference runs on the first query for a type or shape."""

    @cached_property
    def opset(self) -> int:
        return get_standard_opset(self.model)

    @cached_property
    def _operators(self) -> list[str]:
        return [get_operator(node) for node in self.graph.node]

    def find_nodes(self, operators: Container[str]) -> Iterator[tuple[int, NodeProto]]:
        """Yield each node of one of `operators`, with its index in `graph.node`."""
        nodes = self.graph.node
        return ((index, nodes[index]) for index, name in enumerate(self._operators) if name in operators)

    def trace_producer(self, name: str, should_skip: Callable[[NodeProto], bool]) -> NodeProto | None:
        """Follow first inputs backward from `name`, and return the first producer that is not skipped."""
        seen = set()
        while (node := self.get_producer(name)) is not None and should_skip(node):
            seen.add(name)
            if (name := get_input(node, 0)) in seen:
                return None
        return node

    def get_int_list(self, node: NodeProto, name: str, input_index: int) -> list[int] | None:
        """Return a list that is the attribute `name` in early opsets and a constant input in later ones."""
        if attribute := get_attribute(node, name):
            return list(attribute.ints)
        values = self.get_constant(get_input(node, input_index))
        return None if values is None else [int(value) for value in values.flat]

    @cached_property
    def _types_by_scope(self) -> dict[Self, dict[str, TypeProto.Tensor]]:
        if self.parent:
            return self.parent._types_by_scope
        return dict(zip(self.iter_scopes(), infer_tensor_types(self.model), strict=True))

    def _get_type(self, name: str) -> TypeProto.Tensor:
        return self._types_by_scope[self.find_scope(name)].get(name) or pb.TypeProto.Tensor()

    def get_element_type(self, name: str) -> int:
        """Return the `TensorProto.DataType` of `name`, or 0 if it is unknown."""
        return self._get_type(name).elem_type

    def get_shape(self, name: str) -> Shape | None:
        """Return the shape of `name`, or None if its rank is unknown."""
        if not (tensor_type := self._get_type(name)).HasField("shape"):
            return None
        return tuple(dim.dim_value if is_fixed_dim(dim) else None for dim in tensor_type.shape.dim)

    def _get_dim(self, name: str, axis: int) -> TensorShapeProto.Dimension:
        dims = self._get_type(name).shape.dim
        return dims[axis] if -len(dims) <= axis < len(dims) else pb.TensorShapeProto.Dimension()

    def get_size(self, name: str, axis: int) -> int | None:
        """Return the size of `name` along `axis`, or None if that dimension is dynamic."""
        return dim.dim_value if is_fixed_dim(dim := self._get_dim(name, axis)) else None

    def get_dim_name(self, name: str, axis: int) -> str:
        """Return the inferred name of a dimension, or "". Dimensions with one name are equal in every run."""
        return self._get_dim(name, axis).dim_param
