"""Matches the tensors of a quantized or float16 model with those of its float32 source, by name.

In this package, the first model is the source and the second is the converted model.
"""

from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, NamedTuple

from parity_run.graph.index import GraphIndex
from parity_run.graph.protos import pb
from parity_run.graph.quantization.detection import is_integer_node, is_qdq_node

if TYPE_CHECKING:
    from onnx import NodeProto

_QUANTIZED_SUFFIX = "_quantized"


class QuantizationParameters(NamedTuple):
    """The initializers that map a quantized tensor's integers to real values."""

    scale_and_zero_point: tuple[str, ...]
    domain: str = ""


class Correspondence(NamedTuple):
    """The relation of a tensor of the second model to the corresponding tensor of the first."""

    first_name: str
    quantization: QuantizationParameters | None = None
    is_float16: bool = False
    is_conversion: bool = False
    """True if a QDQ node or a `Cast` produces it from another tensor with the same `first_name`."""

    @property
    def is_full_precision(self) -> bool:
        return not (self.quantization or self.is_float16)


def match_tensors_by_name(
    first: GraphIndex, second: GraphIndex, ports: Mapping[str, str], float16_tensors: Container[str]
) -> dict[str, Correspondence]:
    """Return the correspondences by their tensor names in `second`.

    `ports` maps each input and output of `second` to its name in `first`.
    """
    sources = _find_conversion_sources(first, second)
    known = {name for name, index in first.producer_indices.items() if index not in first.constant_nodes}
    first_names: dict[str, str] = {}
    for name, source in sources.items():
        tensor = name if name in known else name.removesuffix(_QUANTIZED_SUFFIX)
        if name in ports:
            first_names[source] = ports[name]
        elif tensor in known:
            first_names.setdefault(source, tensor)
    folded, parameters = _find_folded_activations(first, second), _find_quantization_parameters(second)
    correspondences = {}
    for name, source in sources.items():
        if source not in first_names or (name.endswith(_QUANTIZED_SUFFIX) and name not in parameters):
            continue
        tensor = first_names[source]
        if source in parameters and source.removesuffix(_QUANTIZED_SUFFIX) == tensor:
            tensor = folded.get(tensor, tensor)
        correspondences[name] = Correspondence(
            tensor, parameters.get(name), name in float16_tensors, is_conversion=name != source
        )
    return correspondences


def _find_conversion_sources(first: GraphIndex, second: GraphIndex) -> dict[str, str]:
    """Map each input-dependent tensor of `second` to the tensor that it is a conversion of, or to itself."""
    sources = {
        port.name: port.name for port in second.model.graph.input if port.name not in second.initializers
    }
    original_casts = [node for node in first.nodes if node.op_type == "Cast"]
    original_names = {name for node in original_casts for name in (node.name, *node.output) if name}
    for index, node in enumerate(second.nodes):
        if index in second.constant_nodes:
            continue
        is_added_cast = node.op_type == "Cast" and original_names.isdisjoint((node.name, *node.output))
        converts = is_qdq_node(node) or (is_added_cast and _is_float_cast(node, second))
        for name in second.node_outputs[index]:
            sources[name] = sources.get(node.input[0], name) if converts else name
    return sources


def _is_float_cast(node: NodeProto, graph: GraphIndex) -> bool:
    producer = graph.producer_indices.get(node.input[0])
    if producer is not None and is_integer_node(graph.nodes[producer]):
        return False
    return any(
        item.name == "to" and item.i in (pb.TensorProto.FLOAT, pb.TensorProto.FLOAT16)
        for item in node.attribute
    )


def _find_quantization_parameters(graph: GraphIndex) -> dict[str, QuantizationParameters]:
    """Return the parameters of each statically quantized tensor. Dynamically quantized ones are omitted."""
    parameters = {}
    for node in filter(is_qdq_node, graph.nodes):
        stored = tuple(name for name in node.input[1:] if name)
        if all(name in graph.initializers for name in stored):
            integers = node.output[0] if node.op_type == "QuantizeLinear" else node.input[0]
            parameters[integers] = QuantizationParameters(stored, node.domain)
    for node in graph.nodes:
        for name in node.output:
            if name.endswith(_QUANTIZED_SUFFIX) and name not in parameters:
                stem = name.removesuffix(_QUANTIZED_SUFFIX)
                stored = f"{stem}_scale", f"{stem}_zero_point"
                if all(item in graph.initializers for item in stored):
                    parameters[name] = QuantizationParameters(stored)
                elif node.input[0] in parameters:  # the node only rearranges its input's integers
                    parameters[name] = parameters[node.input[0]]
    return parameters


def _find_folded_activations(first: GraphIndex, second: GraphIndex) -> dict[str, str]:
    """Map the input to the output of each `Relu` and `Clip` that was folded into a quantization range."""
    kept = {name for node in second.nodes if node.op_type in ("Relu", "Clip") for name in node.output}
    return {
        node.input[0]: node.output[0]
        for node in first.nodes
        if node.op_type in ("Relu", "Clip") and node.output[0] not in kept
    }
