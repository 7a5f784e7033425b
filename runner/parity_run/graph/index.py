"""The graph index: producers, consumers, ancestors, descendants, initializers and constants."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, NamedTuple, Self

from parity_run.errors import UnusableError
from parity_run.graph.constants import decode_array, decode_constant_node, decode_numbers, get_constant_tensor
from parity_run.graph.inline import inline_functions
from parity_run.graph.nodes import collect_node_inputs, get_operator, iter_bodies
from parity_run.graph.protos import read_model
from parity_run.graph.training import find_training_nodes
from parity_run.tensors import Array

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto

_RANDOM_PREFIXES = ("Random", "Bernoulli", "Multinomial")
_COMBINING_OPERATORS = ("Concat", "Add", "Mul")
"""Operators whose output is derived from every input in the same way, not only from the first."""
_MAX_CONSTANT_HOPS = 8
"""Bounds the search for a constant operand, since a damaged graph may have a cycle."""


class Subgraph(NamedTuple):
    """A subset of a graph's nodes. The tensors that it takes from other nodes become inputs or constants."""

    nodes: tuple[int, ...]
    outputs: tuple[str, ...]
    symbolic: bool = False
    """Keep named dimensions and the model's `value_info`. Otherwise every input has its concrete shape."""
    isolated: bool = False
    """Also cut the edges between the subgraph's own nodes, so that each node runs on captured inputs."""


class Use(NamedTuple):
    """One input of one node."""

    node: NodeProto
    input_index: int


class GraphIndex:
    """An index of one graph: the main graph of `model`, or a `body` of a node in the graph of `parent`.

    Each table is built on first use, so the model must not be edited while the index is in use.
    There are three groups of queries:

    - By node index. A node with bodies (`If`, `Loop`, `Scan`) is one node that consumes what they capture.
    - By name, following ONNX's scoping: a name that this graph does not define is looked up in `parent`.
    - By name, over this graph and all nested bodies as if they were one graph.
    """

    def __init__(self, model: ModelProto, body: GraphProto | None = None, parent: Self | None = None) -> None:
        self.model, self.parent = model, parent
        self.graph = model.graph if body is None else body

    @classmethod
    def read_inlined(cls, path: str) -> Self:
        """Read and index the model at `path`, with its local functions inlined."""
        model = read_model(path)
        if model.functions:
            with suppress(UnusableError):  # then the calls remain opaque nodes
                inline_functions(model)
        return cls(model)

    @cached_property
    def initializers(self) -> dict[str, TensorProto]:
        return {tensor.name: tensor for tensor in self.graph.initializer}

    @cached_property
    def sparse_initializers(self) -> dict[str, SparseTensorProto]:
        return {tensor.values.name: tensor for tensor in self.graph.sparse_initializer}

    # Queries by node index

    @cached_property
    def _file_indices(self) -> list[int]:
        """The index in the file of each of `nodes`.

        ONNX requires a topological order, but some exporters violate it and the engines accept that.
        """
        nodes = self.graph.node
        producers = {name: index for index, node in enumerate(nodes) for name in node.output}
        dependencies = {
            index: [producers[name] for name in names if name in producers]
            for index, names in enumerate(self._inputs_in_file_order)
        }
        if all(earlier < index for index in dependencies for earlier in dependencies[index]):
            return list(dependencies)
        return list(TopologicalSorter(dependencies).static_order())

    @cached_property
    def _inputs_in_file_order(self) -> list[list[str]]:
        return [sorted(collect_node_inputs(node)) for node in self.graph.node]

    @cached_property
    def nodes(self) -> list[NodeProto]:
        """The nodes in topological order, which defines the node indices. Raises CycleError."""
        return [self.graph.node[index] for index in self._file_indices]

    @cached_property
    def node_names(self) -> list[str]:
        """A unique name for each node. A missing or duplicate name gets the node's index in the file."""
        counts = Counter(node.name for node in self.nodes)
        return [
            node.name if node.name and counts[node.name] == 1 else f"{node.name or node.op_type}#{index}"
            for index, node in zip(self._file_indices, self.nodes, strict=True)
        ]

    @cached_property
    def node_inputs(self) -> list[list[str]]:
        return [self._inputs_in_file_order[index] for index in self._file_indices]

    @cached_property
    def node_outputs(self) -> list[list[str]]:
        return [[name for name in node.output if name] for node in self.nodes]

    @cached_property
    def producer_indices(self) -> dict[str, int]:
        return {name: index for index, names in enumerate(self.node_outputs) for name in names}

    @cached_property
    def training_nodes(self) -> set[int]:
        """The `Dropout` and `BatchNormalization` nodes in training mode, and the nodes that contain one."""
        return find_training_nodes(self.nodes, self.initializers)

    @cached_property
    def random_nodes(self) -> set[int]:
        """The nodes whose outputs differ between runs on the same inputs."""
        dropouts = {
            index for index in self.training_nodes if self.nodes[index].op_type != "BatchNormalization"
        }
        return {index for index, node in enumerate(self.nodes) if _is_random(node)} | dropouts

    @cached_property
    def constant_nodes(self) -> set[int]:
        """The nodes that depend on no model input."""
        return self._propagate_constants(())

    @cached_property
    def static_nodes(self) -> set[int]:
        """The nodes that depend on the shapes of the model inputs at most, and not on their values."""
        return self._propagate_constants(("Shape", "Size"))

    def _propagate_constants(self, source_operators: Container[str]) -> set[int]:
        known, found = {*self.initializers, *self.sparse_initializers}, set()
        for index, node in enumerate(self.nodes):
            is_foldable = index not in self.random_nodes and known.issuperset(self.node_inputs[index])
            if is_foldable or node.op_type in source_operators:
                known.update(self.node_outputs[index])
                found.add(index)
        return found

    def list_outputs(self, nodes: Iterable[int]) -> list[str]:
        return [name for index in nodes for name in self.node_outputs[index]]

    def list_inputs(self, nodes: Iterable[int]) -> list[str]:
        return list(dict.fromkeys(name for index in nodes for name in self.node_inputs[index]))

    def find_ancestors(
        self, tensors: Iterable[str], within: Container[int] | None = None, stop_at: Container[str] = ()
    ) -> tuple[int, ...]:
        """Return the nodes that `tensors` depend on, sorted.

        The search visits only the nodes `within`, and does not follow a node input that is in `stop_at`.
        """
        found, pending = set(), list(tensors)
        while pending:
            index = self.producer_indices.get(pending.pop())
            if index is not None and index not in found and (within is None or index in within):
                found.add(index)
                inputs = self.node_inputs[index]
                pending += [name for name in inputs if name not in stop_at] if stop_at else inputs
        return tuple(sorted(found))

    def find_descendants(self, tensors: Iterable[str]) -> set[int]:
        """Return the nodes that depend on `tensors`."""
        reached, found = set(tensors), set()
        for index, names in enumerate(self.node_inputs):
            if not reached.isdisjoint(names):
                reached.update(self.node_outputs[index])
                found.add(index)
        return found

    def prune_to_outputs(self, subgraph: Subgraph, outputs: Collection[str]) -> Subgraph:
        """Return the part of `subgraph` that computes `outputs`."""
        nodes = self.find_ancestors(outputs, set(subgraph.nodes))
        return subgraph._replace(nodes=nodes, outputs=tuple(outputs))

    def restrict_to_nodes(self, subgraph: Subgraph, nodes: Iterable[int]) -> Subgraph:
        """Return the part of `subgraph` that is in `nodes`.

        Tensors that the removed nodes consumed become outputs, so the remaining nodes are used as before.
        """
        kept = set(nodes).intersection(subgraph.nodes)
        required = {*subgraph.outputs, *self.list_inputs(set(subgraph.nodes) - kept)}
        outputs = [name for name in self.list_outputs(sorted(kept)) if name in required]
        return self.prune_to_outputs(subgraph._replace(nodes=tuple(kept)), outputs)

    # Queries by name, following ONNX's scoping

    @cached_property
    def _producers(self) -> dict[str, NodeProto]:
        return {name: node for node in self.graph.node for name in node.output if name}

    @cached_property
    def _input_names(self) -> set[str]:
        return {port.name for port in self.graph.input}

    def find_scope(self, name: str) -> Self:
        """Return the index of the innermost graph that defines `name`, or else that of the main graph."""
        if (
            not self.parent
            or name in self._producers
            or name in self.initializers
            or name in self._input_names
        ):
            return self
        return self.parent.find_scope(name)

    def get_producer(self, name: str) -> NodeProto | None:
        return self.find_scope(name)._producers.get(name)

    def get_constant(self, name: str) -> Array | None:
        """Return the value of `name` if the file stores it and no caller can override it, or else None."""
        scope = self.find_scope(name)
        if name in scope.initializers:
            is_overridable = name in scope._input_names and self.model.ir_version >= 4
            return None if is_overridable else decode_array(scope.initializers[name])
        node = scope._producers.get(name)
        return decode_constant_node(node) if node and get_operator(node) == "Constant" else None

    # Queries by name, over this graph and all nested bodies

    @cached_property
    def _bodies(self) -> dict[int, list[Self]]:
        """The indexes of the bodies of each node that has any, by the node's index in the file."""
        bodies = defaultdict(list)
        for index, node in enumerate(self.graph.node):
            for body in iter_bodies(node):
                bodies[index].append(type(self)(self.model, body, self))
        return dict(bodies)

    def iter_scopes(self) -> Iterator[Self]:
        """Yield this index and those of all nested bodies, in the order of `iter_graphs`."""
        yield self
        for bodies in self._bodies.values():
            for body in bodies:
                yield from body.iter_scopes()

    @cached_property
    def all_nodes(self) -> list[NodeProto]:
        """The nodes in file order, each preceded by the nodes of its bodies."""
        nodes = []
        for index, node in enumerate(self.graph.node):
            for body in self._bodies.get(index, ()):
                nodes += body.all_nodes
            nodes.append(node)
        return nodes

    @cached_property
    def _all_producers(self) -> dict[str, NodeProto]:
        return {name: node for scope in self.iter_scopes() for name, node in scope._producers.items()}

    @cached_property
    def all_constants(self) -> dict[str, TensorProto]:
        """The initializers, including overridable ones, and the tensors of `Constant` nodes."""
        constants = {}
        for scope in self.iter_scopes():
            constants.update(scope.initializers)
            for node in scope.graph.node:
                if node.op_type == "Constant" and node.output and (tensor := get_constant_tensor(node)):
                    constants[node.output[0]] = tensor
        return constants

    @cached_property
    def _uses(self) -> dict[str, list[Use]]:
        uses = defaultdict(list)
        for scope in self.iter_scopes():
            for node in scope.graph.node:
                for input_index, name in enumerate(node.input):
                    uses[name].append(Use(node, input_index))
        return uses

    def get_uses(self, name: str) -> list[Use]:
        """Return the consumers of `name`, once for each input that names it."""
        return self._uses.get(name, [])

    def trace_uses(self, name: str, through: Container[str]) -> Iterator[Use]:
        """Yield the uses of `name`, and of the tensors that the operators `through` derive from it."""
        tensors, seen = [name], {name}
        for tensor in tensors:
            for use in self.get_uses(tensor):
                yield use
                node, input_index = use
                if node.op_type in through and (not input_index or node.op_type in _COMBINING_OPERATORS):
                    tensors += [output for output in node.output if output and output not in seen]
                    seen.update(node.output)

    @cached_property
    def _body_edges(self) -> dict[str, list[str]]:
        """The edges into the inputs of each body and out of its outputs."""
        edges = defaultdict[str, list[str]](list)
        for scope in self.iter_scopes():
            for index, bodies in scope._bodies.items():
                node = scope.graph.node[index]
                for body in bodies:
                    for name in node.input:
                        edges[name].extend(body._input_names)
                    for port in body.graph.output:
                        edges[port.name].extend([*node.output, *body._input_names])
        return edges

    def find_dependent_tensors(self, tensors: Iterable[str], stop_operators: Container[str] = ()) -> set[str]:
        """Return `tensors` and all tensors that depend on them by a path without `stop_operators`."""
        found, pending = set[str](), list(tensors)
        while pending:
            if (name := pending.pop()) and name not in found:
                found.add(name)
                pending += self._body_edges.get(name, ())
                for node, _ in self.get_uses(name):
                    pending += () if node.op_type in stop_operators else node.output
        return found

    def get_operand_dims(self, node: NodeProto, input_index: int) -> list[int]:
        """Return the shape of a constant input of `node`, or an empty list if that input is not constant."""
        tensor = self._trace_constant(node, input_index, ("Cast", "DequantizeLinear", "Identity"))
        return list(tensor.dims) if tensor else []

    def get_operand_values(self, node: NodeProto, input_index: int) -> list[int | float]:
        """Return the elements of a constant input of `node`, or an empty list if they cannot be read."""
        through = ("Cast", "Expand", "Identity", "Reshape", "Unsqueeze")
        tensor = self._trace_constant(node, input_index, through)
        return decode_numbers(tensor) if tensor else []

    def _trace_constant(
        self, node: NodeProto, input_index: int, through: Container[str]
    ) -> TensorProto | None:
        name = node.input[input_index] if 0 <= input_index < len(node.input) else ""
        for _ in range(_MAX_CONSTANT_HOPS):
            producer = self._all_producers.get(name)
            if not (producer and producer.op_type in through and producer.input):
                break
            name = producer.input[0]
        return self.all_constants.get(name)


def _is_random(node: NodeProto) -> bool:
    children = (child for body in iter_bodies(node) for child in body.node)
    return node.op_type.startswith(_RANDOM_PREFIXES) or any(map(_is_random, children))
