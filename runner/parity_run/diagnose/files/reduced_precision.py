"""Diagnose a quantized or float16 file: rank its layers by error, and find a set to keep in float."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Literal

import numpy as np

from parity_run.compare.distance import compute_relative_error, sum_squares
from parity_run.diagnose.core.builder import describe_nodes
from parity_run.diagnose.core.findings import Conclusion, Evidence, Finding, NamedNode
from parity_run.diagnose.files.exclusion import PassingSet, Score, iter_passing_sets
from parity_run.diagnose.files.file_pair import (
    MAX_ROUNDING_ERROR,
    FileComparison,
    FilePair,
    run_layers,
)
from parity_run.diagnose.files.trials import Side, Trials
from parity_run.graph.index import GraphIndex
from parity_run.graph.quantization import splice
from parity_run.graph.quantization.layers import Layer, LayerPairing
from parity_run.results import LayerError
from parity_run.tensors import Array, Tensors

RANKED_SAMPLES = 8
"""The number of samples for the ranking. A layer's error averages many elements, so it converges fast."""
_EFFECT_SAMPLES = 3
_EFFECT_BUDGET_FRACTION = 0.5


class ReducedPrecisionSearch:
    def __init__(
        self,
        pair: FilePair,
        trials: Trials,
        use_baseline: bool,
        get_budget_fraction_used: Callable[[], float],
    ) -> None:
        """With `use_baseline`, test the sets of layers on the baseline, since the candidate is unreliable."""
        self._pair, self._trials, self._get_budget_fraction_used = pair, trials, get_budget_fraction_used
        self._use_baseline = use_baseline
        self._create_side = trials.plain if use_baseline else trials.own
        self._pairing = pair.pair_by_name()
        self._ranked: list[Layer] = []

    def iter_comparisons(self, precision: Literal["quantised", "float16"]) -> Iterator[FileComparison]:
        """Yield the result after each stage of the search. Each supersedes the previous one."""
        pairing, points = self._pairing, self._trials.points[:RANKED_SAMPLES]
        layers = [
            layer
            for layer in pairing.layers
            if layer.precision != "full" and not pairing.inherits_input_precision(layer)
        ]
        self._pair.capture_first(self._pair.inputs)
        errors = _measure_layer_errors(self._pair, pairing, layers, self._iter_inputs())
        self._ranked = list(dict.fromkeys([*errors, *layers]))
        records = [self._create_layer_error(layer, error) for layer, error in errors.items()]
        evidence = (
            [Finding(Evidence.LAYER_ERRORS, layers=records, sample_count=len(points))] if records else []
        )
        candidate = self._pair.case.candidate.label
        ranking = FileComparison(
            Finding(Conclusion.LAYERS_RANKED, candidate=candidate, precision=precision), evidence, records
        )
        yield ranking
        passing = None
        for passing in iter_passing_sets(self._ranked, self._run_trial, self._rank_by_effect):
            yield self._with_exclusion(ranking, precision, passing)
        if not passing:
            changed = self._find_changed_float_layer()
            conclusion = Finding(
                Conclusion.FAILS_WITH_ALL_FLOAT_LAYERS,
                candidate=candidate,
                precision=precision,
                layer_count=len(records),
                nodes=changed,
            )
            if changed:
                evidence = [*evidence, Finding(Evidence.FLOAT_LAYER_DIFFERS, nodes=changed)]
            yield FileComparison(conclusion, evidence, records)

    def _find_changed_float_layer(self) -> list[NamedNode]:
        pairing = self._pairing
        layers = [layer for layer in pairing.layers if layer.precision == "full"]
        exact = [
            layer
            for layer in layers
            if pairing.quantized_tensors.isdisjoint(pairing.list_first_names((*layer.inputs, *layer.outputs)))
        ]
        errors = _measure_layer_errors(self._pair, pairing, exact, [self._pair.inputs])
        changed = next((layer for layer in exact if errors.get(layer, 0) > MAX_ROUNDING_ERROR), None)
        return describe_nodes(pairing.first, pairing.list_variable_nodes(changed)) if changed else []

    def _iter_inputs(self) -> Iterator[Tensors]:
        """Yield the failing inputs, and then the first step's inputs of further samples."""
        yield self._pair.inputs
        for point in self._trials.points[1:RANKED_SAMPLES]:
            yield self._trials.feed(point).at(0)

    @contextmanager
    def _load_with_float_layers(self, layers: Collection[Layer]) -> Iterator[Side]:
        model = splice.build_mixed_precision_model(self._pairing, set(layers))
        with self._pair.write_temporary(model) as file, closing(self._create_side(file)) as side:
            yield side

    def _run_trial(self, layers: Sequence[Layer]) -> Score:
        with self._load_with_float_layers(layers) as side:
            return self._trials.score(side, self._trials.reference)

    def _rank_by_effect(self) -> list[Layer]:
        """Sort the layers by the output error when only that layer is not in float, as far as time allows."""
        points, effects = self._trials.points[:_EFFECT_SAMPLES], {}
        for layer in self._ranked:
            if self._get_budget_fraction_used() > _EFFECT_BUDGET_FRACTION:
                break
            with self._load_with_float_layers(set(self._ranked) - {layer}) as side:
                effects[layer] = self._trials.distance(side, self._trials.reference, points)
        return sorted(self._ranked, key=lambda layer: -effects.get(layer, 0))

    def _create_layer_error(self, layer: Layer, error: float) -> LayerError:
        (node,) = describe_nodes(self._pairing.first, [self._pairing.find_main_node(layer)])
        return LayerError(node.name, node.op, error if math.isfinite(error) else None)

    def _with_exclusion(
        self, ranking: FileComparison, precision: str, passing: PassingSet[Layer]
    ) -> FileComparison:
        """Return `ranking` with the conclusion that the case passes when `passing.layers` are in float."""
        case, pairing, score = self._pair.case, self._pairing, passing.score
        layers = sorted(passing.layers, key=pairing.find_main_node)
        conclusion = Finding(
            Conclusion.PASSES_WITH_FLOAT_LAYERS,
            candidate=case.candidate.label,
            precision=precision,
            layer_count=len(ranking.layers),
            baseline=case.baseline.label if self._use_baseline else None,
            nodes=describe_nodes(pairing.first, map(pairing.find_main_node, layers)),
        )
        engine = self._create_side(case.file).connection.label
        evidence = [
            *ranking.evidence,
            Finding(
                Evidence.EXCLUSION_TESTED,
                engine=engine,
                agreeing_count=score.agreeing_count,
                sample_count=score.tried_count,
            ),
        ]
        if not passing.minimal:
            evidence.append(Finding(Evidence.EXCLUSION_NOT_MINIMAL))
        if names := self._get_names_to_exclude(layers):
            evidence.append(Finding(Evidence.EXCLUSION_ARGUMENT, precision=precision, names=names))
        else:
            evidence.append(Finding(Evidence.EXCLUSION_HAS_UNNAMED_NODES))
        return FileComparison(conclusion, evidence, ranking.layers, names)

    def _get_names_to_exclude(self, layers: Sequence[Layer]) -> list[str]:
        """Return the node names of `layers` for the quantizer, or [] if one is missing or ambiguous."""
        pairing = self._pairing
        names = list(dict.fromkeys(name for layer in layers for name in pairing.list_names_to_exclude(layer)))
        uses = Counter(node.name for node in pairing.first.nodes)
        are_usable = all(name and uses[name] <= 1 for name in names) and all(
            pairing.first.nodes[pairing.find_main_node(layer)].name for layer in layers
        )
        return names if are_usable else []


def _measure_layer_errors(
    pair: FilePair, pairing: LayerPairing, layers: Sequence[Layer], inputs: Iterable[Tensors]
) -> dict[Layer, float]:
    """Return the error that each layer adds when it gets the float file's tensors, largest first.

    One run of each file measures all layers. The first file's tensors must have been captured.
    """
    sums = {layer: np.zeros(2) for layer in pair.filter_captured_layers(pairing, layers)}
    if not sums:
        return {}
    clipped = _find_clipped_tensors(pairing.first)
    with pair.load_temporary(splice.build_isolated_layers_model(pairing, sums, pair.first.values)) as session:
        for step_inputs in inputs:
            values = pair.capture_first(step_inputs)
            results = run_layers(session, sums, values)
            for layer, total in sums.items():
                for name, tensor in zip(layer.outputs, pairing.list_first_names(layer.outputs), strict=True):
                    actual, expected = results[name], values[tensor]
                    if tensor in clipped and expected.size:
                        clip_output = values[clipped[tensor]]
                        actual, expected = _clip_like(actual, expected, clip_output), clip_output
                    total += sum_squares(actual, expected)
    errors = {layer: compute_relative_error(total) for layer, total in sums.items()}
    return dict(sorted(errors.items(), key=lambda item: -item[1]))


def _find_clipped_tensors(graph_index: GraphIndex) -> dict[str, str]:
    """Map the input of each Relu and Clip to its output, if that node is the input's only consumer."""
    consumer_counts = Counter(name for names in graph_index.node_inputs for name in names)
    consumer_counts.update(port.name for port in graph_index.model.graph.output)
    nodes = (node for node in graph_index.nodes if node.op_type in ("Relu", "Clip"))
    return {node.input[0]: node.output[0] for node in nodes if consumer_counts[node.input[0]] == 1}


def _clip_like(actual: Array, clip_input: Array, clip_output: Array) -> Array:
    """Clip `actual` to the bounds that turned `clip_input` into `clip_output`.

    Clipped values have no effect, and large ones would hide the error in the others.
    """
    low, high = clip_output.min(), clip_output.max()
    return np.clip(
        actual, low if clip_input.min() < low else -np.inf, high if clip_input.max() > high else np.inf
    )
