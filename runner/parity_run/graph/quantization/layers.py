"""Partitions two versions of one model, at their corresponding tensors, into equivalent layers."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from parity_run.graph.index import GraphIndex
from parity_run.graph.protos import pb
from parity_run.graph.quantization.correspondence import Correspondence
from parity_run.graph.quantization.detection import is_integer_node, is_qdq_node

Precision = Literal["full", "qdq", "integer", "float16"]
"""`qdq` is a float operator between `DequantizeLinear` and `QuantizeLinear` nodes."""

# ONNX Runtime's quantizer quantizes these operators only if their input is already quantized.
_INHERITING = frozenset(
    {"Relu", "Clip", "MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Resize", "Slice"}
)
_INHERITING_BY_PRECISION = {"qdq": ("AveragePool", "TopK"), "integer": ("GlobalAveragePool",)}
# It quantizes these operators even if they have no weights.
_QUANTIZED_WITHOUT_WEIGHTS = _INHERITING | {
    *("Add", "Mul", "MatMul", "Gemm", "Concat", "Split", "Where", "Pad", "Gather", "GatherElements", "TopK"),
    *("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool", "CumSum"),
}
_QUANTIZER_SUFFIXES = ("_quant", "_Q4", "_Q8")


class Layer(NamedTuple):
    first_nodes: tuple[int, ...]
    """The layer's nodes in the first model, including those that produce its constants."""
    second_nodes: tuple[int, ...]
    inputs: tuple[str, ...]
    """The tensors of the second model that the layer consumes and that have a correspondence."""
    outputs: tuple[str, ...]
    precision: Precision = "full"


class LayerPairing:
    def __init__(
        self, first: GraphIndex, second: GraphIndex, correspondences: Mapping[str, Correspondence]
    ) -> None:
        """Build the layers. The keys of `correspondences` are tensor names of `second`."""
        self.first, self.second, self.correspondences = first, second, correspondences
        self.shared_tensors = {match.first_name for match in correspondences.values()}
        """The tensors of the first model that have a corresponding tensor in the second."""
        self.quantized_tensors = {
            match.first_name for match in correspondences.values() if match.quantization
        }
        produced = (
            [name for name in names if name in correspondences and not correspondences[name].is_conversion]
            for names in second.node_outputs
        )
        layers = [self._build_layer(outputs) for outputs in produced if outputs]
        self.layers = sorted(
            (layer for layer in layers if layer.first_nodes), key=lambda layer: layer.first_nodes[-1]
        )

    def list_first_names(self, second_names: Iterable[str]) -> list[str]:
        return [self.correspondences[name].first_name for name in second_names]

    def list_variable_nodes(self, layer: Layer) -> list[int]:
        """Return the layer's nodes in the first model that depend on an input, or all if none does."""
        return [index for index in layer.first_nodes if index not in self.first.constant_nodes] or list(
            layer.first_nodes
        )

    def find_main_node(self, layer: Layer) -> int:
        """Return the first model's node whose name the layer kept, or else the first that is not static."""
        variable_nodes, kept_names = (
            self.list_variable_nodes(layer),
            set(self.list_names_to_exclude(layer)) - {""},
        )
        return min(
            variable_nodes,
            key=lambda index: (
                self.first.nodes[index].name not in kept_names,
                index in self.first.static_nodes,
            ),
        )

    def inherits_input_precision(self, layer: Layer) -> bool:
        """Return True if the quantizer leaves `layer` in float whenever its input is in float."""
        op_type = self.first.nodes[self.find_main_node(layer)].op_type
        inheriting = _INHERITING_BY_PRECISION.get(layer.precision)
        return inheriting is not None and (op_type in _INHERITING or op_type in inheriting)

    def list_names_to_exclude(self, layer: Layer) -> list[str]:
        """Return the quantizer's names for the layer's nodes, which it may have split or fused beforehand."""
        nodes = [
            self.second.nodes[index]
            for index in layer.second_nodes
            if index not in self.second.constant_nodes
        ]
        renamed = [
            node.name.removesuffix(suffix)
            for node in nodes
            for suffix in _QUANTIZER_SUFFIXES
            if node.name.endswith(suffix)
        ]
        if layer.precision == "integer" and renamed:
            return renamed
        return [node.name for node in nodes if not is_qdq_node(node)]

    def _build_layer(self, outputs: list[str]) -> Layer:
        second = self.second.find_ancestors(outputs, stop_at=self.correspondences)
        first = self.first.find_ancestors(self.list_first_names(outputs), stop_at=self.shared_tensors)
        consumed = (
            name
            for index in second
            for name in (*self.second.nodes[index].input, *self.second.node_inputs[index])
        )
        inputs = dict.fromkeys(
            name for name in consumed if name in self.correspondences and name not in outputs
        )
        layer = Layer(first, second, tuple(inputs), tuple(outputs))
        return layer._replace(precision=self._classify_precision(layer))

    def _classify_precision(self, layer: Layer) -> Precision:
        nodes = [self.second.nodes[index] for index in layer.second_nodes]
        correspondences = [self.correspondences[name] for name in (*layer.inputs, *layer.outputs)]
        if any(map(is_integer_node, nodes)) or any(match.quantization for match in correspondences):
            return "integer"
        if any(map(is_qdq_node, nodes)):
            return "qdq"
        if any(match.is_float16 for match in correspondences):
            return "float16"
        weights = (self.second.initializers.get(name) for name in nodes[-1].input[:2])
        has_float_weights = any(tensor and tensor.data_type == pb.TensorProto.FLOAT for tensor in weights)
        op_type = nodes[-1].op_type
        if op_type not in _QUANTIZED_WITHOUT_WEIGHTS or (has_float_weights and op_type not in _INHERITING):
            return "full"
        has_quantized_input = not self.quantized_tensors.isdisjoint(self.list_first_names(layer.inputs))
        return (
            "qdq"
            if has_quantized_input
            and self.correspondences[layer.outputs[0]].first_name in self.quantized_tensors
            else "full"
        )
