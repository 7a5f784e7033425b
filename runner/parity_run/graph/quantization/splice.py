"""Builds models from the layers of two versions of one model. Neither may have external data."""

from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from parity_run.graph.edits import remove_unused_nodes
from parity_run.graph.index import GraphIndex
from parity_run.graph.nodes import iter_bodies
from parity_run.graph.protos import pb
from parity_run.graph.quantization.correspondence import Correspondence
from parity_run.graph.quantization.layers import Layer, LayerPairing
from parity_run.graph.signature import DTYPE_CODES
from parity_run.tensors import Tensors, dtype_name

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto


def qualify_first_name(name: str) -> str:
    """Return the name that a tensor or node of the first model has in a spliced model."""
    return f"first file/{name}"


def get_result_name(name: str) -> str:
    """Return the name of the output that holds a tensor of the second model in the first model's type."""
    return f"result/{name}"


def build_isolated_layers_model(
    pairing: LayerPairing, layers: Iterable[Layer], values: Tensors
) -> ModelProto:
    """Build a model that runs each of the second model's `layers` on the tensors of the first model.

    `values` provides the element types of those tensors.
    """
    second, nodes, results = pairing.second, [], []
    inputs_used: dict[str, None] = {}
    for layer_index, layer in enumerate(layers):
        names = {name: f"{layer_index}/{name}" for name in second.list_outputs(layer.second_nodes)}
        for name in layer.inputs:
            match = pairing.correspondences[name]
            inputs_used[match.first_name] = None
            conversions, names[name] = _convert_input(pairing, name, f"{layer_index}/in/")
            nodes += conversions
        for index in layer.second_nodes:
            nodes.append(_copy_renamed(second.nodes[index], lambda name: names.get(name, name)))  # noqa: B023
            nodes[-1].name = ""
        for name in layer.outputs:
            nodes += _convert_output(pairing, name, names[name])
            results.append(get_result_name(name))
    model = _build_model(second.model, nodes)
    for name in inputs_used:
        port = model.graph.input.add(name=qualify_first_name(name))
        port.type.tensor_type.elem_type = DTYPE_CODES[dtype_name(values[name])]
    model.graph.output.extend(pb.ValueInfoProto(name=name) for name in results)
    return _prune_and_sort(model)


def build_layer_outputs_model(pairing: LayerPairing, layers: Iterable[Layer]) -> ModelProto:
    """Build a copy of the second model whose outputs are the results of `layers`."""
    outputs = [name for layer in layers for name in layer.outputs]
    results = [node for name in outputs for node in _convert_output(pairing, name, name)]
    model = _build_model(pairing.second.model, [*pairing.second.nodes, *results])
    model.graph.input.extend(pairing.second.model.graph.input)
    model.graph.output.extend(pb.ValueInfoProto(name=get_result_name(name)) for name in outputs)
    return _prune_and_sort(model)


def build_mixed_precision_model(pairing: LayerPairing, excluded: Collection[Layer]) -> ModelProto:
    """Build the model that ONNX Runtime's quantizer or float16 converter gives with `excluded` left in float.

    Every other layer keeps its weights and ranges, as it does when the calibration is the same.
    """
    first, second, matches = pairing.first, pairing.second, pairing.correspondences
    float_layers, still_reduced = _propagate_exclusion(pairing, excluded)
    sources = {match.first_name: name for name, match in matches.items() if not match.is_conversion}
    exact = {tensor: name for tensor, name in sources.items() if matches[name].is_full_precision}
    replaced = [name for layer in float_layers for name in layer.outputs]
    exact |= {tensor: qualify_first_name(tensor) for tensor in pairing.list_first_names(replaced)}
    aliases = {
        name: exact[match.first_name]
        for name, match in matches.items()
        if match.is_full_precision
        and match.first_name in exact
        and (match.first_name not in still_reduced or not match.is_conversion)
    }
    aliases = {name: other for name, other in aliases.items() if name != other}
    nodes = [
        _copy_renamed(node, lambda name: aliases.get(name, name))
        for node in second.nodes
        if all(name not in aliases and name not in replaced for name in node.output)
    ]
    nodes += (
        _build_encode_node(matches[name], exact[matches[name].first_name], name)
        for name in replaced
        if name not in aliases
    )
    ports = [port.name for port in second.model.graph.output]
    nodes += (_build_node("Identity", [aliases[name]], name) for name in ports if name in aliases)

    consumed = {matches[name].first_name: name for layer in float_layers for name in layer.inputs}
    restored_nodes = sorted({index for layer in float_layers for index in layer.first_nodes})
    input_names = {}
    for tensor in pairing.shared_tensors.intersection(first.list_inputs(restored_nodes)):
        name = consumed.get(tensor, sources[tensor])
        if tensor in exact and tensor not in still_reduced:
            input_names[tensor] = exact[tensor]
        elif matches[name].is_full_precision:
            input_names[tensor] = aliases.get(name, name)
        else:
            input_names[tensor] = get_result_name(name)
            nodes.append(_build_decode_node(matches[name], name, input_names[tensor]))
    for index in restored_nodes:
        nodes.append(
            _copy_renamed(first.nodes[index], lambda name: input_names.get(name, qualify_first_name(name)))
        )
        nodes[-1].name = qualify_first_name(first.node_names[index])
        nodes[-1].output[:] = [name and qualify_first_name(name) for name in first.nodes[index].output]

    model = _build_model(second.model, nodes)
    for name in first.initializers.keys() & set(first.list_inputs(restored_nodes)):
        model.graph.initializer.add().CopyFrom(first.initializers[name])
        model.graph.initializer[-1].name = qualify_first_name(name)
    domains = {item.domain for item in model.opset_import}
    model.opset_import.extend(item for item in first.model.opset_import if item.domain not in domains)
    model.graph.input.extend(second.model.graph.input)
    model.graph.output.extend(second.model.graph.output)
    model.graph.value_info.extend(second.model.graph.value_info)
    return _prune_and_sort(model)


def _propagate_exclusion(pairing: LayerPairing, excluded: Collection[Layer]) -> tuple[list[Layer], set[str]]:
    """Return the layers that end up in float, and the tensors that all consumers still get rounded."""
    float_layers, float_tensors = [], set[str]()
    still_reduced = {match.first_name for match in pairing.correspondences.values() if match.is_float16}
    for layer in pairing.layers:
        inputs, outputs = pairing.list_first_names(layer.inputs), pairing.list_first_names(layer.outputs)
        if layer in excluded or (
            pairing.inherits_input_precision(layer) and not float_tensors.isdisjoint(inputs[:1])
        ):
            float_layers.append(layer)
            float_tensors.update(outputs)
        elif layer.precision != "full":
            float_tensors.difference_update(inputs)
            still_reduced.update(outputs, inputs if layer.precision == "qdq" else ())
    return float_layers, still_reduced


def _convert_input(pairing: LayerPairing, name: str, prefix: str) -> tuple[list[NodeProto], str]:
    """Return the nodes that derive the tensor `name` from the first model's, and their output's name."""
    match, source = (
        pairing.correspondences[name],
        qualify_first_name(pairing.correspondences[name].first_name),
    )
    if not match.is_full_precision:
        return [_build_encode_node(match, source, prefix + name)], prefix + name
    if not match.is_conversion:
        return [], source
    node = pairing.second.nodes[pairing.second.producer_indices[name]]
    upstream = pairing.correspondences.get(node.input[0])
    if not upstream or upstream.is_full_precision:
        return [], source
    reduced = f"{prefix}coarse/{name}"
    return [
        _build_encode_node(upstream, source, reduced),
        _build_decode_node(upstream, reduced, prefix + name),
    ], prefix + name


def _convert_output(pairing: LayerPairing, name: str, source: str) -> list[NodeProto]:
    """Return the nodes that produce the result for `name`.

    They include any quantization that follows the tensor, because its range may replace a `Relu`.
    """
    match = pairing.correspondences[name]
    if match.is_full_precision and match.first_name in pairing.quantized_tensors:
        reduced = next(
            item
            for item in pairing.correspondences.values()
            if item.first_name == match.first_name and item.quantization
        )
        return [
            _build_encode_node(reduced, source, f"coarse/{name}"),
            _build_decode_node(reduced, f"coarse/{name}", get_result_name(name)),
        ]
    return [_build_decode_node(match, source, get_result_name(name))]


def _build_encode_node(match: Correspondence, source: str, target: str) -> NodeProto:
    if match.quantization:
        return _build_node(
            "QuantizeLinear",
            [source, *match.quantization.scale_and_zero_point],
            target,
            match.quantization.domain,
        )
    return _build_cast(source, target, pb.TensorProto.FLOAT16)


def _build_decode_node(match: Correspondence, source: str, target: str) -> NodeProto:
    if match.quantization:
        return _build_node(
            "DequantizeLinear",
            [source, *match.quantization.scale_and_zero_point],
            target,
            match.quantization.domain,
        )
    return (
        _build_cast(source, target, pb.TensorProto.FLOAT)
        if match.is_float16
        else _build_node("Identity", [source], target)
    )


def _build_cast(source: str, target: str, to: int) -> NodeProto:
    node = _build_node("Cast", [source], target)
    node.attribute.add(name="to", type=pb.AttributeProto.INT, i=to)
    return node


def _build_node(op_type: str, inputs: list[str], output: str, domain: str = "") -> NodeProto:
    return pb.NodeProto(op_type=op_type, input=inputs, output=[output], domain=domain)


def _copy_renamed(node: NodeProto, rename: Callable[[str], str]) -> NodeProto:
    copy = pb.NodeProto()
    copy.CopyFrom(node)
    _rename_tensors(copy, rename)
    return copy


def _rename_tensors(node: NodeProto, rename: Callable[[str], str]) -> None:
    for names in (node.input, node.output):
        names[:] = [name and rename(name) for name in names]
    for body in iter_bodies(node):
        for item in (*body.input, *body.output, *body.initializer, *body.value_info):
            item.name = rename(item.name)
        for child in body.node:
            _rename_tensors(child, rename)


def _build_model(source: ModelProto, nodes: list[NodeProto]) -> ModelProto:
    model = pb.ModelProto(
        ir_version=max(source.ir_version, 4), opset_import=source.opset_import, functions=source.functions
    )
    model.graph.name = "spliced"
    model.graph.node.extend(nodes)
    model.graph.sparse_initializer.extend(source.graph.sparse_initializer)
    for tensor in source.graph.initializer:
        model.graph.initializer.add().CopyFrom(tensor)
    return model


def _prune_and_sort(model: ModelProto) -> ModelProto:
    remove_unused_nodes(model.graph)
    sorted_nodes = pb.GraphProto(node=GraphIndex(model).nodes).node
    del model.graph.node[:]
    model.graph.node.extend(sorted_nodes)
    return model
