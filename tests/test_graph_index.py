"""The queries of the graph index."""

import onnx.parser
import pytest

from parity_run.graph.index import GraphIndex, Subgraph

MODEL = """
<ir_version: 8, opset_import: ["": 17]>
g (float[N] x, bool c, float[1] overridable) => (float[N] y) <float[1] w = {2}, float[1] overridable = {3}> {
    a = Mul(x, negated)
    negated = Neg(w)
    size = Shape(x)
    y = If(c) <
        then_branch = t () => (float[N] t) { k = Constant<value_float = 5.0>() t = Add(a, k) },
        else_branch = e () => (float[N] e) { e = Mul(a, w) }
    >
}
"""


@pytest.fixture
def graph():
    return GraphIndex(onnx.parser.parse_model(MODEL))


def get_operators(graph, indices):
    return {graph.nodes[index].op_type for index in indices}


def test_nodes_are_sorted_topologically_and_named_by_their_index_in_the_file(graph):
    index = graph.producer_indices["a"]
    assert graph.producer_indices["negated"] < index
    assert graph.node_names[index] == "Mul#0"


def test_a_node_consumes_what_its_bodies_capture(graph):
    assert graph.node_inputs[graph.producer_indices["y"]] == ["a", "c", "w"]
    assert get_operators(graph, graph.find_descendants(["negated"])) == {"Mul", "If"}


def test_the_search_for_ancestors_stops_at_the_given_tensors(graph):
    assert get_operators(graph, graph.find_ancestors(["y"])) == {"Neg", "Mul", "If"}
    assert get_operators(graph, graph.find_ancestors(["y"], stop_at={"negated"})) == {"Mul", "If"}


def test_shapes_are_static_but_not_constant(graph):
    assert get_operators(graph, graph.constant_nodes) == {"Neg"}
    assert get_operators(graph, graph.static_nodes) == {"Neg", "Shape"}


def test_a_restricted_subgraph_outputs_what_the_removed_nodes_consumed(graph):
    whole = Subgraph(graph.find_ancestors(["y"]), ("y",))
    assert graph.restrict_to_nodes(whole, graph.find_ancestors(["a"])).outputs == ("a",)


def test_a_body_sees_the_outer_scope_but_not_its_sibling(graph):
    _, then_branch, else_branch = graph.iter_scopes()
    assert then_branch.get_producer("a").op_type == "Mul"
    assert then_branch.get_constant("w").tolist() == [2]
    assert then_branch.get_constant("k") == 5
    assert else_branch.get_constant("k") is None


def test_an_overridable_initializer_is_not_a_constant(graph):
    assert graph.get_constant("overridable") is None


def test_uses_and_dependent_tensors_include_those_in_bodies(graph):
    (addition, _), _ = uses = graph.get_uses("a")
    assert [(use.node.op_type, use.input_index) for use in uses] == [("Add", 0), ("Mul", 0)]
    assert graph.get_operand_values(addition, 1) == [5]
    assert graph.find_dependent_tensors(["x"], {"Shape"}) == {"x", "a", "t", "e", "y"}
