"""Builds the nodes that replace one node."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from parity_run.graph.nodes import iter_graphs
from parity_run.graph.protos import pb

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto, TensorProto

INT64_MAX = 2**63 - 1


class NameGenerator:
    """Generates names that no node or tensor of the model has."""

    def __init__(self, model: ModelProto) -> None:
        self._used_names: set[str] = set()
        self._counts: dict[str, int] = {}
        for graph in iter_graphs(model.graph):
            self._used_names.update(
                item.name for item in (*graph.input, *graph.initializer, *graph.value_info)
            )
            self._used_names.update(initializer.values.name for initializer in graph.sparse_initializer)
            for node in graph.node:
                self._used_names.update((node.name, *node.output))

    def generate(self, base_name: str) -> str:
        name = base_name
        while name in self._used_names:
            self._counts[base_name] = self._counts.get(base_name, 0) + 1
            name = f"{base_name}_{self._counts[base_name]}"
        self._used_names.add(name)
        return name


class Replacement:
    """The nodes that a rule writes, in topological order. Without any, the original node is kept.

    The `add` methods return the name of the tensor that they produce, and hide the differences between
    opsets.
    """

    def __init__(self, original: NodeProto, opset: int, names: NameGenerator) -> None:
        self.nodes: list[NodeProto] = []
        self._original, self._opset, self._names = original, opset, names

    def generate_name(self, role: str) -> str:
        """Return a new name that starts with the original node's, so that engine messages can be traced."""
        stem = self._original.name or next(filter(None, self._original.output), "")
        return self._names.generate(f"{stem}/{role}")

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        return self.add_with_outputs(op_type, inputs, 1, **attributes)[0]

    def add_with_outputs(
        self, op_type: str, inputs: Sequence[str], count: int, **attributes: Any
    ) -> list[str]:
        from onnx import helper

        outputs = [self.generate_name(op_type) for _ in range(count)]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, outputs[0], **attributes))
        return outputs

    def create_body(self) -> Replacement:
        """Return a builder for the body of a `Scan`, which `build_graph` then turns into a graph."""
        return Replacement(self._original, self._opset, self._names)

    def build_graph(self, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> GraphProto:
        """Return the nodes as a graph. `inputs` and `outputs` map names to element types."""
        graph = pb.GraphProto(name=self.generate_name("body"), node=self.nodes)
        for ports, types in ((graph.input, inputs), (graph.output, outputs)):
            for name, element_type in types.items():
                ports.add(name=name).type.tensor_type.elem_type = element_type
        return graph

    def finish(self) -> None:
        """Give the last node the name and the first output of the original node."""
        self.nodes[-1].name, self.nodes[-1].output[0] = self._original.name, self._original.output[0]

    def add_original(
        self, inputs: Sequence[str], outputs: Sequence[str] | None = None, **attributes: Any
    ) -> None:
        """Add a copy of the original node with other `inputs` or `outputs`, and with `attributes` set."""
        from onnx import helper

        node = pb.NodeProto()
        node.CopyFrom(self._original)
        node.input[:] = inputs
        node.output[:] = self._original.output if outputs is None else outputs
        del node.attribute[:]
        node.attribute.extend(item for item in self._original.attribute if item.name not in attributes)
        node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
        self.nodes.append(node)

    def set_last_output(self, output: str) -> None:
        """Make the last node produce `output`, which is an output of the original node."""
        self.nodes[-1].output[0] = output

    def add_constant(self, values: Any, element_type: int = pb.TensorProto.INT64) -> str:
        return self.add("Constant", value=build_tensor(values, element_type))

    def add_filled(self, shape: str, value: int, element_type: int) -> str:
        return self.add("ConstantOfShape", shape, value=build_tensor([value], element_type))

    def add_sizes(self, data: str, axes: Sequence[int]) -> str:
        """Add nodes that compute the sizes of `data` along `axes`, as a vector."""
        return self.add("Gather", self.add("Shape", data), self.add_constant(axes))

    def add_concrete_sizes(self, sizes: str) -> str:
        """Cast `sizes` to float64 and back, which is exact, so that tract stops treating them as symbols."""
        return self.add("Cast", self.add("Cast", sizes, to=pb.TensorProto.DOUBLE), to=pb.TensorProto.INT64)

    def add_with_axes(self, op_type: str, data: str, axes: Sequence[int]) -> str:
        """Add a `Squeeze`, an `Unsqueeze`, or a reduction with `keepdims`, along `axes`."""
        axes_are_input = self._opset >= (13 if op_type in ("Squeeze", "Unsqueeze", "ReduceSum") else 18)
        if axes_are_input:
            return self.add(op_type, data, self.add_constant(axes))
        return self.add(op_type, data, axes=list(axes))

    def add_slice(self, data: str, axis: int, start: int, end: int) -> str:
        if self._opset < 10:
            return self.add("Slice", data, starts=[start], ends=[end], axes=[axis])
        return self.add(
            "Slice", data, self.add_constant([start]), self.add_constant([end]), self.add_constant([axis])
        )


def build_tensor(values: Any, element_type: int) -> TensorProto:
    from onnx import helper, numpy_helper

    return numpy_helper.from_array(np.asarray(values, helper.tensor_dtype_to_np_dtype(element_type)))
