"""`diagnose --nodes` for two files: compare each node of the first with its layer in the second."""

from parity_run.diagnose.core.builder import DiagnosisBuilder, describe_nodes
from parity_run.diagnose.core.comparator import Comparator
from parity_run.diagnose.core.findings import Conclusion, Evidence, Finding, NodeProblem
from parity_run.diagnose.core.formatter import format_finding
from parity_run.diagnose.files.file_pair import FilePair
from parity_run.diagnose.files.rewritten import TensorMatcher
from parity_run.graph.quantization import splice
from parity_run.graph.quantization.layers import Layer, LayerPairing
from parity_run.results import NodeCheck
from parity_run.tensors import Tensors


def compare_every_node(pair: FilePair, builder: DiagnosisBuilder, cumulative: bool) -> None:
    """Compare the nodes at the failed step. Fused nodes share the result of their layer."""
    case, graph_index = pair.case, pair.first.graph_index
    pairing = (
        pair.pair_by_name() if pair.reduced_precision else TensorMatcher(pair).build_pairing(match_names=True)
    )
    expected = pair.capture_first(pair.inputs)
    layers = pair.filter_captured_layers(pairing, pairing.layers)
    results = (
        _run_layers_in_sequence(pair, pairing, layers)
        if cumulative
        else pair.run_isolated_layers(pairing, layers)
    )
    comparator = Comparator(case, case.rules.names)
    outputs = {first_name: second_name for second_name, first_name in pair.ports.items()}
    unmatched = format_finding(Finding(NodeProblem.NO_CORRESPONDING_NODE))
    checks = {
        index: NodeCheck(graph_index.node_names[index], node.op_type, "unchecked", message=unmatched)
        for index, node in enumerate(graph_index.nodes)
        if index not in graph_index.constant_nodes
    }
    for layer in layers:
        tensors = {outputs.get(item, item): item for item in pairing.list_first_names(layer.outputs)}
        actual = {
            outputs.get(
                pairing.correspondences[item].first_name, pairing.correspondences[item].first_name
            ): results[item]
            for item in layer.outputs
        }
        compared = comparator.compare(
            actual, {name: expected[item] for name, item in tensors.items()}
        ).values()
        problem = next((item.message for item in compared if item.problem), "")
        max_abs = max((item.max_abs for item in compared if item.max_abs is not None), default=None)
        for index in pairing.list_variable_nodes(layer):
            if index not in checks or checks[index].state != "wrong":
                op = graph_index.nodes[index].op_type
                checks[index] = NodeCheck(
                    graph_index.node_names[index], op, "wrong" if problem else "right", max_abs, problem
                )
    sorted_checks = [checks[index] for index in sorted(checks)]
    wrong_nodes = describe_nodes(
        graph_index, (index for index in sorted(checks) if checks[index].state == "wrong")
    )
    builder.set_node_checks(sorted_checks)
    builder.set_conclusion(
        Finding(
            Conclusion.FILE_NODES_CHECKED,
            candidate=case.candidate.label,
            reference=case.job.reference,
            cumulative=cumulative,
            checks=sorted_checks,
            nodes=wrong_nodes,
        )
    )
    step, step_count = case.result.failed_step or 0, case.open_job.feed(case.point).steps
    builder.add_evidence(
        Finding(
            Evidence.FILES_RAN_ON_BASELINE, baseline=case.baseline.label, step=step, step_count=step_count
        )
    )


def _run_layers_in_sequence(pair: FilePair, pairing: LayerPairing, layers: list[Layer]) -> Tensors:
    with pair.load_temporary(splice.build_layer_outputs_model(pairing, layers)) as session:
        results = session.run(pair.case.names.for_file(pair.inputs))
    return {name: results[splice.get_result_name(name)] for layer in layers for name in layer.outputs}
