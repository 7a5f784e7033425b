"""Find the first submodule in which an export diverges from its source model, and that submodule's nodes.

The first unmatched checkpoint shows where the source computes something that the file does not. The file may
also compute something extra before that, which appears as nodes that lead to no matched checkpoint.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from parity_run.diagnose.export.matching import CheckpointMatcher
from parity_run.engines.protocol import Checkpoint, SourceCall
from parity_run.graph.analysis.source_locations import find_module_path
from parity_run.graph.index import GraphIndex

_MIN_ERROR_RATIO = 10
"""A fault multiplies the upstream error by at least this factor."""
_MAX_WRAPPERS = 2
_MAX_NODES = 24


class Divergence(NamedTuple):
    call: SourceCall
    """The call of the submodule at fault."""
    nodes: list[int]
    checkpoint: Checkpoint
    """The first checkpoint that the file does not reproduce."""
    distance: float
    agreeing_count: int
    """The number of earlier checkpoints that the file reproduces."""
    is_gradual: bool
    """True if the error at `checkpoint` is hardly larger than the upstream error."""
    uncalled_path: str | None
    """The path of a submodule that has nodes at the divergence, but that the source does not call."""
    has_scopes: bool
    """True if the file records which submodule each node belongs to."""
    fused: SourceCall | None
    """The call of the next submodule, if the exporter fused it with `call`."""


def find_divergence(
    graph_index: GraphIndex, matcher: CheckpointMatcher, outputs: Sequence[str]
) -> Divergence | None:
    index = matcher.find_first_unmatched(outputs)
    if index is None:
        return None
    unmatched, checkpoints = matcher.checkpoints[index], matcher.checkpoints
    calls = {
        call.path: call
        for checkpoint in reversed(checkpoints)
        for call in (*checkpoint.begun, checkpoint.maker)
    }
    scopes = _map_node_scopes(graph_index, calls.keys())
    fused = _find_fused_call(checkpoints, index, scopes)
    if fused:
        scopes = {node: unmatched.maker.path if path == fused.path else path for node, path in scopes.items()}
    unconfirmed = _find_unconfirmed_nodes(graph_index, matcher, index, outputs)
    producers = _find_checkpoint_producers(
        graph_index, unmatched, [node for node in unconfirmed if node in scopes], scopes
    )
    path, uncalled = unmatched.maker.path, None
    if producers:
        path = scopes[producers[0]]
    nodes = list(takewhile(lambda node: _is_within(scopes[node], path), producers))
    if path not in calls:
        uncalled = path
        while path not in calls:
            path = path.rpartition(".")[0]
    distance = matcher.compute_min_distance(index + 1 if fused else index)
    return Divergence(
        unmatched.maker if path == unmatched.maker.path else calls[path],
        nodes[:_MAX_NODES],
        unmatched,
        distance,
        agreeing_count=sum(map(bool, matcher.matches[:index])),
        is_gradual=distance < _MIN_ERROR_RATIO * matcher.compute_upstream_noise(index),
        uncalled_path=uncalled,
        has_scopes=bool(scopes),
        fused=fused if path == unmatched.maker.path else None,
    )


def _find_fused_call(
    checkpoints: Sequence[Checkpoint], index: int, scopes: dict[int, str]
) -> SourceCall | None:
    if index + 1 == len(checkpoints) or checkpoints[index].enters is not None:
        return None
    first, second = checkpoints[index : index + 2]
    consumes_first = second.maker.may_be_fused and second.sources == first.sources | 1 << index
    paths_with_nodes = {first.maker.path, second.maker.path}.intersection(scopes.values())
    return second.maker if consumes_first and first.maker.has_weights and len(paths_with_nodes) < 2 else None


def _find_unconfirmed_nodes(
    graph_index: GraphIndex, matcher: CheckpointMatcher, unmatched_index: int, outputs: Sequence[str]
) -> list[int]:
    """Return the non-static ancestors of `outputs` that lead to no matched checkpoint."""
    dynamic_nodes = set(range(len(graph_index.nodes))) - graph_index.static_nodes
    reliable_matches = (
        matches
        for index, matches in enumerate(matcher.matches)
        if index < unmatched_index or matcher.is_informative(index)
    )
    confirmed = graph_index.find_ancestors(
        (name for matches in reliable_matches for name in matches), dynamic_nodes
    )
    return sorted(set(graph_index.find_ancestors(outputs, dynamic_nodes)).difference(confirmed))


def _find_checkpoint_producers(
    graph_index: GraphIndex, checkpoint: Checkpoint, nodes: list[int], scopes: dict[int, str]
) -> list[int]:
    """Return the `nodes` that should have produced `checkpoint`."""
    anchor = checkpoint.maker.path if checkpoint.enters is None else checkpoint.enters
    first = next((index for index, node in enumerate(nodes) if _is_within(scopes[node], anchor)), None)
    if first is None:
        return []
    # Take only consecutive nodes, since later ones belong to another call of the submodule.
    anchor_nodes = list(takewhile(lambda node: _is_within(scopes[node], anchor), nodes[first:]))
    ancestors = set(graph_index.find_ancestors(graph_index.list_outputs(anchor_nodes)))
    earlier = [node for node in nodes[:first] if node in ancestors]
    return earlier + anchor_nodes if checkpoint.enters is None else earlier


def _is_within(path: str, outer: str) -> bool:
    return not outer or path == outer or path.startswith(f"{outer}.")


def _map_node_scopes(graph_index: GraphIndex, called: Collection[str]) -> dict[int, str]:
    """Map each node to its submodule's path in the source. Return {} if the file's paths do not match."""
    recorded = {
        index: path
        for index, node in enumerate(graph_index.nodes)
        if (path := find_module_path(node)) is not None
    }
    source_paths = _map_exported_paths(called)

    def strip_wrappers(count: int) -> dict[int, str]:
        return {
            index: _resolve_source_path(".".join(path.split(".")[count:]), source_paths)
            for index, path in recorded.items()
        }

    def count_called(scopes: dict[int, str]) -> int:
        return sum(path in called for path in scopes.values() if path)

    # The model may have been exported inside a wrapper, whose name then starts each path.
    best = max(map(strip_wrappers, range(_MAX_WRAPPERS + 1)), key=count_called)
    return best if count_called(best) or len(called) == 1 else {}


def _map_exported_paths(called: Collection[str]) -> dict[str, str]:
    """Map each path that a file may record to the path in the source.

    The TorchScript exporter omits containers that are not called.
    """
    shortened = {}
    for path in called:
        parts = path.split(".")
        kept = [
            part
            for index, part in enumerate(parts)
            if ".".join(parts[: index + 1]) in called or part.isdigit() or parts[index + 1].isdigit()
        ]
        shortened[".".join(kept)] = path
    return shortened | {path: path for path in called}


def _resolve_source_path(path: str, source_paths: Mapping[str, str]) -> str:
    """Map `path` to the source's path. The TorchScript exporter numbers repeated calls, as in `relu_1`."""
    exported_path = source_path = ""
    for part in path.split("."):
        exported_path = f"{exported_path}.{part}".lstrip(".")
        if (
            exported_path not in source_paths
            and (unnumbered := re.sub(r"_\d+$", "", exported_path)) in source_paths
        ):
            exported_path = unnumbered
        source_path = source_paths.get(exported_path, f"{source_path}.{part}".lstrip("."))
    return source_path
