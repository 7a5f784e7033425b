"""Detect and report defects of the model file, for which no engine is to blame."""

from typing import Any

from parity_run.diagnose.core.builder import DiagnosisBuilder, describe_nodes
from parity_run.diagnose.core.findings import Finding, ModelDefect
from parity_run.diagnose.core.subgraph_runner import SubgraphRunner
from parity_run.graph.external_data import embed_external_data
from parity_run.graph.index import GraphIndex, Subgraph
from parity_run.graph.inline import inline_functions
from parity_run.graph.nodes import iter_graphs

_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")


def find_validity_defect(runner: SubgraphRunner, subgraph: Subgraph) -> Finding[ModelDefect] | None:
    """Return a defect if `subgraph` is not valid ONNX. Every engine is expected to run valid ONNX."""
    model = runner.build_model(subgraph)
    embed_external_data(model, runner.directory)
    for port in (*model.graph.input, *model.graph.value_info, *model.graph.output):
        if port.name in runner.values and port.type.tensor_type.HasField("shape"):
            declared = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
            actual = list(runner.values[port.name].shape)
            if not _matches_declared_shape(declared, actual):
                return Finding(ModelDefect.WRONG_DECLARED_SHAPE, tensor=port.name, actual_shape=actual)
    return run_onnx_checker(model)


def run_onnx_checker(model: Any) -> Finding[ModelDefect] | None:
    import onnx

    try:
        checked = onnx.shape_inference.infer_shapes(
            model.SerializeToString(), check_type=True, strict_mode=True
        )
        del checked.graph.output[:]  # the checker requires output shapes, which inference may not find
        onnx.checker.check_model(checked)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return Finding(ModelDefect.CHECKER_ERROR, error=" ".join(str(error).split("\n\n")[0].split()))
    return None


def find_private_operator(runner: SubgraphRunner, subgraph: Subgraph) -> Finding[ModelDefect] | None:
    """Return a defect for an operator in a non-standard domain, which ONNX's checker does not report."""
    model = runner.build_model(subgraph)
    inline_functions(model)
    nodes = (node for graph in iter_graphs(model.graph) for node in graph.node)
    private = next((node for node in nodes if node.domain not in _STANDARD_DOMAINS), None)
    if private is None:
        return None
    return Finding(ModelDefect.PRIVATE_OPERATOR, domain=private.domain, op=private.op_type)


def _matches_declared_shape(declared: list[int], actual: list[int]) -> bool:
    """Return True if `actual` matches `declared`, in which a size that is not positive is dynamic."""
    if len(declared) != len(actual):
        return False
    return all(
        declared_size <= 0 or declared_size == size
        for declared_size, size in zip(declared, actual, strict=True)
    )


def report_training_mode(graph_index: GraphIndex, builder: DiagnosisBuilder) -> None:
    """Report nodes in training mode, whatever else was found: an engine or a workaround can hide them."""
    defect = Finding(
        ModelDefect.TRAINING_MODE, nodes=describe_nodes(graph_index, sorted(graph_index.training_nodes))
    )
    reported = {
        name for diagnosis in builder.diagnoses if diagnosis.verdict == "model" for name in diagnosis.nodes
    }
    if defect.nodes and reported.isdisjoint(node.name for node in defect.nodes):
        report_defect(defect, builder)


def report_defect(defect: Finding[ModelDefect], builder: DiagnosisBuilder) -> None:
    child_builder = builder.create_child()
    child_builder.set_conclusion(defect)
    builder.add_child(child_builder)
