"""An export in training mode differs from its source, even on an engine that runs it as for inference."""

from parity_run.graph.analysis.source_locations import find_module_path
from parity_run.graph.index import GraphIndex
from parity_run.graph.operators import count_operators
from parity_run.graph.protos import read_model


def outputs_in_training_mode(path: str) -> dict[str, str]:
    """Each output of the file that depends on such a node, and what to tell of it."""
    if not count_operators(path).keys() & {"Dropout", "BatchNormalization"}:
        return {}
    graph_index = GraphIndex(read_model(path))
    found: dict[str, str] = {}
    outputs = {port.name for port in graph_index.model.graph.output}
    for index in sorted(graph_index.training_nodes):
        module = find_module_path(graph_index.nodes[index])
        where = f'{graph_index.nodes[index].op_type} "{graph_index.node_names[index]}"' + (
            f" in {module}" if module else ""
        )
        for name in (
            outputs.intersection(
                graph_index.list_outputs(
                    {index} | graph_index.find_descendants(graph_index.node_outputs[index])
                )
            )
            - found.keys()
        ):
            found[name] = (
                f"the file was exported in training mode, as {where} shows. An engine may ignore that, "
                "and the next may not. Call .eval() before the export"
            )
        if found.keys() == outputs:
            break
    return found
