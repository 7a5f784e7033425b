"""Find where a simplified, converted or re-exported file diverges from the first file.

Names are unreliable here, so tensors are matched by value. No tensor matches downstream of a real difference.
Two tensors that differ still correspond if substituting the first file's value for the second's makes later
tensors match again.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from parity_run.compare.distance import compute_relative_error, sum_squares
from parity_run.diagnose.core.builder import describe_nodes
from parity_run.diagnose.core.findings import Conclusion, Evidence, Finding, NamedNode
from parity_run.diagnose.core.formatter import MAX_LISTED_LAYERS
from parity_run.diagnose.core.subgraph_runner import RUN_ERRORS, SubgraphRunner
from parity_run.diagnose.files.file_pair import (
    MAX_ROUNDING_ERROR,
    FileComparison,
    FilePair,
)
from parity_run.graph.index import GraphIndex, Subgraph
from parity_run.graph.quantization.correspondence import Correspondence
from parity_run.graph.quantization.layers import Layer, LayerPairing
from parity_run.tensors import Array, Tensors

_PRECHECK_SIZE = 64
_MAX_SUBSTITUTIONS = 8
_MAX_ATTEMPTS = 24
_MAX_CANDIDATES_PER_TENSOR = 2


class _Difference(NamedTuple):
    nodes: list[NamedNode]
    """The layer's nodes in the first file."""
    second_nodes: list[NamedNode]
    tensor: str
    error: float | None
    """The relative error, or None if the shapes differ or only one side has a NaN or infinity."""
    fails_outputs: bool
    """True if this difference alone makes the model's outputs fail."""


class TensorMatcher:
    def __init__(self, pair: FilePair) -> None:
        self._pair, self._first, self._second = pair, pair.first.graph_index, pair.second.graph_index
        self._expected, self._actual = pair.capture_first(pair.inputs), dict(pair.capture_second(pair.inputs))
        self._names_by_shape = defaultdict(list)
        for name in _list_dynamic_tensors(self._first, self._expected):
            self._names_by_shape[self._expected[name].shape].append(name)
        self._outputs = {
            name: first_name
            for name, first_name in pair.ports.items()
            if name in self._second.producer_indices
        }
        self._matches = {
            name: first_name for name, first_name in pair.ports.items() if name not in self._outputs
        }
        self._matches |= self._match_tensors(self._actual)
        self._substitutions: dict[str, str] = {}
        while len(self._substitutions) < _MAX_SUBSTITUTIONS and self._try_substitution():
            pass

    def build_pairing(self, match_names: bool = False) -> LayerPairing:
        """Pair the files' layers. `match_names` also pairs unmatched tensors of equal name and shape."""
        matches = dict(self._matches)
        if match_names:
            unmatched = set(
                self._second.list_outputs(
                    self._second.find_ancestors(self._list_unmatched_outputs(), stop_at=matches)
                )
            )
            named = unmatched.intersection(
                _list_dynamic_tensors(self._first, self._expected), self._actual
            ) - set(matches.values())
            matches |= {
                name: name for name in named if self._actual[name].shape == self._expected[name].shape
            }
        matches |= self._substitutions | self._outputs
        return LayerPairing(
            self._first, self._second, {name: Correspondence(tensor) for name, tensor in matches.items()}
        )

    def compare_files(self) -> FileComparison:
        pairing, unconfirmed = self.build_pairing(), {*self._substitutions, *self._list_unmatched_outputs()}
        layers = self._pair.filter_captured_layers(
            pairing, (item for item in pairing.layers if unconfirmed & set(item.outputs))
        )
        differences = [found for layer in layers for found in self._find_difference(pairing, layer)]
        differences.sort(key=lambda item: not item.fails_outputs)
        tensors = _list_dynamic_tensors(self._first, self._expected)
        matched = set(self._matches.values()).intersection(tensors)
        evidence = [
            *_collect_evidence(differences),
            Finding(Evidence.TENSORS_MATCHED, matched_count=len(matched), tensor_count=len(tensors)),
        ]
        candidate, reference = self._pair.case.candidate.label, self._pair.case.job.reference
        if not differences:  # each layer agrees when it is given the same inputs
            conclusion = Finding(Conclusion.FILES_DRIFT, candidate=candidate, reference=reference)
        else:
            conclusion = Finding(
                Conclusion.FILES_DIVERGE, candidate=candidate, reference=reference, nodes=differences[0].nodes
            )
        return FileComparison(conclusion, evidence)

    def _find_difference(self, pairing: LayerPairing, layer: Layer) -> Iterator[_Difference]:
        """Yield the first difference that `layer` adds; none if it only propagates or amplifies an error."""
        results = self._pair.run_isolated_layers(pairing, [layer])
        for name, tensor in zip(layer.outputs, pairing.list_first_names(layer.outputs), strict=True):
            actual, expected = results[name], self._expected[tensor]
            fails_outputs = self._fails_with(tensor, actual)
            if not _is_close(actual, expected) or (fails_outputs and name in self._outputs):
                error = compute_relative_error(sum_squares(actual, expected))
                second_nodes = [
                    index for index in layer.second_nodes if index not in self._second.constant_nodes
                ] or layer.second_nodes
                yield _Difference(
                    describe_nodes(self._first, pairing.list_variable_nodes(layer)),
                    describe_nodes(self._second, second_nodes),
                    tensor,
                    error if math.isfinite(error) else None,
                    fails_outputs,
                )
                return

    def _fails_with(self, tensor: str, actual: Array) -> bool:
        """Return True if the first file's outputs fail when `tensor` has the value `actual`."""
        pair = self._pair
        try:
            values = self._expected | self._run_descendants(pair.first, {tensor: actual})
        except RUN_ERRORS:
            return True
        actual_outputs, expected_outputs = (
            pair.first_names.for_suite(item) for item in (values, self._expected)
        )
        return any(
            item.problem
            for item in pair.case.rules.compare(actual_outputs, expected_outputs, stored=True, advise=False)
        )

    def _run_descendants(self, runner: SubgraphRunner, overrides: Tensors) -> Tensors:
        """Return `overrides` and the tensors that are computed from them."""
        graph_index = runner.graph_index
        nodes = sorted(
            graph_index.find_descendants(overrides)
            - {graph_index.producer_indices[name] for name in overrides}
        )
        outputs = tuple(name for name in graph_index.list_outputs(nodes) if name in runner.values)
        if not outputs:
            return overrides
        return overrides | runner.run(self._pair.case.baseline, Subgraph(tuple(nodes), outputs), overrides)

    def _match_tensors(self, values: Tensors) -> dict[str, str]:
        """Match `values` with equal first-file tensors, preferring the same name, then unused ones."""
        matches, taken = {}, set(self._matches.values())
        for name in _list_dynamic_tensors(self._second, values):
            actual = values[name]
            if name in self._matches:
                continue
            same_shape = (
                [self._outputs[name]] if name in self._outputs else self._names_by_shape[actual.shape]
            )
            close = [
                tensor
                for tensor in same_shape
                if tensor in self._expected and _is_close(actual, self._expected[tensor])
            ]
            if close and (
                name in close or name in self._outputs or (actual.size and (actual != actual.flat[0]).any())
            ):
                matches[name] = min(close, key=lambda tensor: (tensor != name, tensor in taken))
                taken.add(matches[name])
        return matches

    def _list_unmatched_outputs(self) -> list[str]:
        return [name for name in self._outputs if name not in self._matches]

    def _try_substitution(self) -> bool:
        for name, tensor in islice(self._iter_candidates(), _MAX_ATTEMPTS):
            substitutions = self._substitutions | {name: tensor}
            with suppress(*RUN_ERRORS):
                overrides = {
                    second_name: self._expected[first_name]
                    for second_name, first_name in substitutions.items()
                }
                values = self._run_descendants(self._pair.second, overrides)
                new_matches = self._match_tensors(
                    {key: array for key, array in values.items() if key not in overrides}
                )
                if set(new_matches.values()) - {tensor} or new_matches.keys() & self._outputs:
                    self._substitutions, self._actual = substitutions, self._actual | values
                    self._matches |= new_matches | {name: tensor}
                    return True
        return False

    def _iter_candidates(self) -> Iterator[tuple[str, str]]:
        """Yield pairs of a second-file and a first-file tensor that may correspond, after the last match."""
        first, second, outputs = self._first, self._second, self._list_unmatched_outputs()
        first_tensors = first.list_outputs(
            first.find_ancestors(map(self._outputs.__getitem__, outputs), stop_at=set(self._matches.values()))
        )
        second_tensors = second.list_outputs(second.find_ancestors(outputs, stop_at=self._matches))
        unmatched = [
            name
            for name in _list_dynamic_tensors(second, self._actual, second_tensors)
            if name not in self._matches | self._outputs
        ]
        for tensor in _list_dynamic_tensors(first, self._expected, first_tensors):
            expected, op = self._expected[tensor], first.nodes[first.producer_indices[tensor]].op_type
            same_shape = [
                name
                for name in unmatched
                if (self._actual[name].shape, self._actual[name].dtype) == (expected.shape, expected.dtype)
            ]
            earliest = same_shape[:_MAX_CANDIDATES_PER_TENSOR]
            earliest.sort(key=lambda name: second.nodes[second.producer_indices[name]].op_type != op)
            for name in dict.fromkeys([*([tensor] if tensor in same_shape else []), *earliest]):
                yield name, tensor


def _collect_evidence(differences: list[_Difference]) -> Iterator[Finding[Evidence]]:
    """Yield the evidence for `differences`, of which the first is the cause."""
    for cause in differences[:1]:
        yield Finding(Evidence.CORRESPONDING_NODES, nodes=cause.second_nodes)
        yield Finding(Evidence.LAYER_OUTPUT_DIFFERS, tensor=cause.tensor, error=cause.error)
        if cause.fails_outputs:
            yield Finding(Evidence.LAYER_FAILS_OUTPUTS)
    for other in differences[1:MAX_LISTED_LAYERS]:
        yield Finding(
            Evidence.OTHER_LAYER_DIFFERS,
            nodes=other.nodes,
            tensor=other.tensor,
            error=other.error,
            fails_outputs=other.fails_outputs,
        )


def _list_dynamic_tensors(
    graph_index: GraphIndex, values: Tensors, candidates: Iterable[str] | None = None
) -> list[str]:
    """Return the captured tensors that depend on the input values, in topological order."""
    names = graph_index.producer_indices if candidates is None else candidates
    return [
        name
        for name in names
        if name in values and graph_index.producer_indices[name] not in graph_index.static_nodes
    ]


def _is_close(actual: Array, expected: Array) -> bool:
    """Return True if the tensors are equal within rounding, relative to each element or to their median.

    A strided sample is compared first, which rejects most pairs.
    """
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    stride = expected.size // _PRECHECK_SIZE | 1
    sample = np.abs(expected.flat[::stride])
    sample = sample[np.isfinite(sample) & (sample > 0)]
    absolute_tolerance = MAX_ROUNDING_ERROR * float(np.median(sample)) if sample.size else 0.0
    return all(
        np.allclose(actual_values, expected_values, MAX_ROUNDING_ERROR, absolute_tolerance, equal_nan=True)
        for actual_values, expected_values in (
            (actual.flat[::stride], expected.flat[::stride]),
            (actual, expected),
        )
    )
