"""Replaces a call of a local function, or an `If`, with the nodes of the function or of one branch."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import chain, count, repeat
from typing import TYPE_CHECKING, Any

from parity_run.errors import UnusableError
from parity_run.graph.nodes import iter_bodies, iter_graphs
from parity_run.graph.protos import pb

if TYPE_CHECKING:
    from onnx import FunctionProto, GraphProto, ModelProto, NodeProto

_MAX_INLINED_NODES = 1_000_000


def inline_functions(model: ModelProto) -> bool:
    """Inline either all local functions of `model` or none, and return True if they were inlined.

    Standard operators are not expanded, even those that ONNX defines by a function. `onnx.inliner` is not
    used, because it drops attribute defaults and so changes the result.
    """
    functions = {(item.domain, item.name, item.overload): item for item in model.functions}
    if not functions or not any(_get_callee(node) in functions for node in _iter_nodes(model.graph)):
        return False
    if not _are_opsets_compatible(model):
        return False  # the model is invalid, which the engines report
    _check_size(model.graph, functions)
    counter = count()
    for graph in iter_graphs(model.graph):  # this also visits the bodies that inlining adds
        node_index = 0
        while node_index < len(graph.node):
            call = graph.node[node_index]
            if _get_callee(call) in functions:
                prefix = f"{call.op_type}#{next(counter)}/"
                _replace_node(
                    graph, node_index, _instantiate_function(call, functions[_get_callee(call)], prefix)
                )
            else:
                node_index += 1
    for opset in (opset for function in model.functions for opset in function.opset_import):
        if all(opset.domain != known.domain for known in model.opset_import):
            model.opset_import.append(opset)
    del model.functions[:]
    return True


def _iter_nodes(graph: Any) -> Iterator[NodeProto]:
    return (node for body in iter_graphs(graph) for node in body.node)


def _are_opsets_compatible(model: ModelProto) -> bool:
    """Return True if each operator in a local function has the same definition in the model's opset."""
    versions = {opset.domain: opset.version for opset in model.opset_import}
    for function in model.functions:
        for opset in function.opset_import:
            if (version := versions.setdefault(opset.domain, opset.version)) == opset.version:
                continue
            for name in {node.op_type for node in _iter_nodes(function) if node.domain == opset.domain}:
                if _get_since_version(name, opset.domain, opset.version) != _get_since_version(
                    name, opset.domain, version
                ):
                    return False
    return True


def _get_since_version(operator: str, domain: str, opset: int) -> int | None:
    from onnx import defs

    try:
        return int(defs.get_schema(operator, opset, domain).since_version)
    except defs.SchemaError:
        return None


def _get_callee(node: NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def _check_size(graph: GraphProto, functions: Mapping[Any, Any]) -> None:
    """Reject recursive functions, and nested calls that expand exponentially from a tiny file."""

    def list_callees(owner: Any) -> list[Any]:
        return [_get_callee(node) for node in _iter_nodes(owner)]

    callees, sizes = {key: list_callees(function) for key, function in functions.items()}, dict[Any, int]()
    try:
        for key in TopologicalSorter(callees).static_order():
            sizes[key] = 1 + sum(sizes[callee] for callee in callees.get(key, ()))
    except CycleError:
        raise UnusableError("a local function of the model calls itself, which ONNX forbids") from None
    if sum(sizes.get(key, 0) for key in list_callees(graph)) > _MAX_INLINED_NODES:
        raise UnusableError(f"the model's local functions come to over {_MAX_INLINED_NODES:,} nodes")


def _instantiate_function(call: NodeProto, function: FunctionProto, prefix: str) -> GraphProto:
    """Return the body of `function` as a graph that uses the tensors and attributes of `call`."""
    body = pb.GraphProto(node=function.node)
    names = dict(zip(function.input, chain(call.input, repeat("")), strict=False)) | {"": ""}
    for inner, outer in zip(function.output, call.output, strict=False):
        if outer and inner in names:
            body.node.add(op_type="Identity", input=[inner], output=[alias := f"{inner}/{len(body.node)}"])
            names[alias] = outer
        elif outer:
            names[inner] = outer
    graphs = list(iter_graphs(body))
    for graph in graphs:
        _rename_tensors(graph, lambda name: names.get(name, prefix + name))
    attributes = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}
    for node in (node for graph in graphs for node in graph.node):
        node.name = node.name and prefix + node.name
        for index, attribute in reversed(list(enumerate(node.attribute))):
            if attribute.ref_attr_name in attributes:
                name = attribute.name
                attribute.CopyFrom(attributes[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                del node.attribute[index]
    return body


def inline_branch(graph: GraphProto, node_index: int, condition: bool) -> None:
    """Replace the `If` at `node_index` with the nodes of the branch that `condition` selects."""
    owner = graph.node[node_index]
    branch_name = "then_branch" if condition else "else_branch"
    body = next(attribute.g for attribute in owner.attribute if attribute.name == branch_name)
    for port, name in zip(body.output, owner.output, strict=True):
        if name and name != port.name:
            body.node.add(op_type="Identity", input=[port.name], output=[name])
    _replace_node(graph, node_index, body)


def _replace_node(graph: GraphProto, node_index: int, body: GraphProto) -> None:
    graph.initializer.extend(body.initializer)
    graph.sparse_initializer.extend(body.sparse_initializer)
    graph.value_info.extend(body.value_info)
    for index, node in enumerate(body.node, node_index + 1):
        graph.node.insert(index, node)
    del graph.node[node_index]


def make_names_unique(graph: GraphProto) -> None:
    """Rename tensors in bodies so that no two graphs define the same name. Those of `graph` are kept."""
    _rename_bodies(graph, ChainMap(), _collect_defined_names(graph))


def _rename_bodies(graph: GraphProto, outer: ChainMap[str, str], used_names: set[str]) -> None:
    for body in (body for node in graph.node for body in iter_bodies(node)):
        renamed = outer.new_child()
        for name in sorted(_collect_defined_names(body)):
            numbered = (f"{name}/{number}" for number in count(len(used_names)))
            renamed[name] = (
                next(new for new in numbered if new not in used_names) if name in used_names else name
            )
            used_names.add(renamed[name])
        _rename_tensors(body, partial(_get_new_name, renamed))
        _rename_bodies(body, renamed, used_names)


def _get_new_name(renamed: Mapping[str, str], name: str) -> str:
    return renamed.get(name, name)


def _rename_tensors(graph: GraphProto, new_name: Callable[[str], str]) -> None:
    """Rename the tensors of `graph`, but not those in its bodies."""
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    for item in (*graph.input, *graph.output, *graph.value_info, *graph.initializer, *sparse):
        item.name = new_name(item.name)
    for node in graph.node:
        node.input[:] = map(new_name, list(node.input))
        node.output[:] = map(new_name, list(node.output))


def _collect_defined_names(graph: GraphProto) -> set[str]:
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    declared = {item.name for item in (*graph.input, *graph.initializer, *sparse)}
    return declared.union(*(node.output for node in graph.node)) - {""}
