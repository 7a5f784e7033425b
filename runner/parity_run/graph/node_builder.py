"""Appends single-output nodes to a graph, and generates their output names."""

from itertools import count
from typing import Any

from parity_run.graph.protos import pb


class NodeBuilder:
    def __init__(self, graph: Any, prefix: str) -> None:
        """Append to `graph`. No other tensor name in the model may have the form `prefix/<number>`."""
        self.graph, self._prefix, self._indices = graph, prefix, count(1)

    def create_name(self) -> str:
        return f"{self._prefix}/{next(self._indices)}"

    def append(self, op_type: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """Append a node and return its output name. An attribute is an int, float, list of ints or tensor."""
        output = output or self.create_name()
        add_attribute = self.graph.node.add(op_type=op_type, input=inputs, output=[output]).attribute.add
        for name, value in attributes.items():
            match value:
                case int():
                    add_attribute(name=name, type=pb.AttributeProto.INT, i=value)
                case float():
                    add_attribute(name=name, type=pb.AttributeProto.FLOAT, f=value)
                case list():
                    add_attribute(name=name, type=pb.AttributeProto.INTS, ints=value)
                case _:
                    add_attribute(name=name, type=pb.AttributeProto.TENSOR, t=value)
        return output

    def append_constant(self, **fields: Any) -> str:
        """Append a `Constant` whose `TensorProto` has `fields`."""
        return self.append("Constant", value=pb.TensorProto(**fields))

    def append_integers(self, *values: int) -> str:
        return self.append_constant(data_type=pb.TensorProto.INT64, dims=[len(values)], int64_data=values)

    def append_scalar(self, value: float, element_type: int) -> str:
        scalar = self.append_constant(data_type=pb.TensorProto.DOUBLE, double_data=[value])
        return self.append("Cast", scalar, to=element_type)
