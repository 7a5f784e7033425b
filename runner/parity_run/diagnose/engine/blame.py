"""Decide which engine to blame for a mismatch or a fault on a reduced subgraph, by running oracles."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from parity_run.compare.distance import compute_rms_error
from parity_run.diagnose.core.builder import describe_nodes
from parity_run.diagnose.core.comparator import Comparator
from parity_run.diagnose.core.failing_case import FailingCase, describe_oracle, have_same_settings
from parity_run.diagnose.core.findings import Blame, Evidence, Finding, ModelDefect
from parity_run.diagnose.core.subgraph_runner import RUN_ERRORS, SubgraphRunner
from parity_run.diagnose.engine.ignored_attributes import find_ignored_attributes
from parity_run.diagnose.engine.model_defects import find_private_operator, find_validity_defect
from parity_run.graph.index import Subgraph
from parity_run.results import Fault, OutputResult
from parity_run.sessions.connection import Connection
from parity_run.sessions.faults import EngineError
from parity_run.spec import Engine

_MIN_DISTANCE_RATIO = 10
"""An oracle that agrees with neither engine votes for one that is this many times closer to it."""
_QUANTIZED_DTYPES = ("int8", "uint8", "int16", "uint16")


class _Vote(NamedTuple):
    evidence: Finding[Evidence]
    wrong_engine: str | None = None
    is_independent: bool = True
    """False if the voting oracle may share faults with the engine that it supports."""


def assign_mismatch_blame(
    case: FailingCase, runner: SubgraphRunner, subgraph: Subgraph, comparator: Comparator
) -> Blame:
    """Decide which engine is wrong on `subgraph`, from the oracles' votes or else the engines' own results.

    An oracle's vote for its own runtime does not count, since the two share their faults. If the votes that
    count are divided, no engine is blamed.
    """
    if explanation := _find_undefined_cast(runner, subgraph) or _find_float16_limitation(
        case, runner, subgraph, comparator
    ):
        return Blame(None, [explanation])
    evidence: list[Finding[Evidence]] = []
    if _are_one_step_apart(runner, subgraph, comparator, case.candidate, case.reference):
        if len(subgraph.nodes) > 1:  # an engine may fuse them into one integer kernel, which rounds less
            return Blame(
                None, [Finding(Evidence.ONE_QUANTIZATION_STEP), Finding(Evidence.FUSED_QUANTIZATION_STEP)]
            )
        evidence.append(Finding(Evidence.ONE_QUANTIZATION_STEP))
    wrong_engines: set[str] = set()
    for oracle in case.wait_for_oracles():
        if not any(
            _is_duplicate_oracle(oracle.engine, engine.engine) for engine in (case.candidate, case.reference)
        ):
            vote = _get_vote(case, runner, subgraph, comparator, oracle)
            evidence.append(vote.evidence)
            if vote.wrong_engine and vote.is_independent:
                wrong_engines.add(vote.wrong_engine)
    if wrong_engines != {case.candidate.label} and (
        contradiction := _find_self_contradiction(case, runner, subgraph, comparator)
    ):
        evidence.append(contradiction)
        wrong_engines.add(contradiction.values["engine"])
    if len(wrong_engines) == 1 and (case.uses_suite_reference or case.candidate.label in wrong_engines):
        return Blame(wrong_engines.pop(), evidence)
    return Blame(None, [*evidence, Finding(Evidence.BLAME_UNDECIDED)])


def _get_vote(
    case: FailingCase, runner: SubgraphRunner, subgraph: Subgraph, comparator: Comparator, oracle: Connection
) -> _Vote:
    description, distances = describe_oracle(oracle), {}
    try:
        for engine in (case.candidate, case.reference):
            actual, oracle_outputs = runner.run_pair(engine, oracle, subgraph)
            distances[engine] = {
                name: compute_rms_error(actual[name], oracle_outputs[name])
                for name in comparator.find_mismatches(actual, oracle_outputs)
            }
    except RUN_ERRORS as error:
        return _Vote(
            Finding(Evidence.ORACLE_FAILS, oracle=description, known_limitation=_get_known_limitation(error))
        )
    if not any(distances.values()):
        return _Vote(Finding(Evidence.ORACLE_BETWEEN_ENGINES, oracle=description))
    for right, wrong in ((case.candidate, case.reference), (case.reference, case.candidate)):
        if all(
            _MIN_DISTANCE_RATIO * value < distances[wrong].get(name, 0)
            for name, value in distances[right].items()
        ):
            kind = Evidence.ORACLE_MUCH_CLOSER if distances[right] else Evidence.ORACLE_AGREES
            if distances[right] and _are_one_step_apart(runner, subgraph, comparator, right, oracle):
                kind = Evidence.ORACLE_WITHIN_ONE_STEP
            evidence = Finding(kind, oracle=description, right=right.label, wrong=wrong.label)
            is_independent = not right.engine.may_share_faults_with(oracle.engine)
            return _Vote(evidence, wrong.label, is_independent)
    return _Vote(Finding(Evidence.ORACLE_FAR_FROM_BOTH, oracle=description))


def _get_known_limitation(error: Exception) -> str:
    """Return the message of `error` if parity-run rejected the graph, not the runtime, and otherwise ""."""
    if isinstance(error, EngineError) and error.fault.kind == "refused" and not error.fault.text:
        return error.fault.detail
    return ""


def _are_one_step_apart(
    runner: SubgraphRunner, subgraph: Subgraph, comparator: Comparator, first: Connection, second: Connection
) -> bool:
    mismatches = comparator.find_mismatches(*runner.run_pair(first, second, subgraph))
    return bool(mismatches) and all(
        _is_one_quantization_step(runner, name, result) for name, result in mismatches.items()
    )


def _find_self_contradiction(
    case: FailingCase, runner: SubgraphRunner, subgraph: Subgraph, comparator: Comparator
) -> Finding[Evidence] | None:
    """Return evidence that an engine is wrong from its own results, which no faulty oracle can affect."""
    if case.stream_dimension:
        return None
    for engine, other in ((case.candidate, case.reference), (case.reference, case.candidate)):
        with suppress(*RUN_ERRORS):
            if ignored := find_ignored_attributes(runner, subgraph, comparator, engine, other):
                (node,) = describe_nodes(runner.graph_index, [ignored[0].node])
                return Finding(
                    Evidence.IGNORES_ATTRIBUTES,
                    engine=engine.label,
                    other_engine=other.label,
                    attributes=[item.name for item in ignored],
                    node=node,
                )
            if len(subgraph.nodes) > 1 and _contradicts_itself(case, runner, subgraph, comparator, engine):
                return Finding(Evidence.CONTRADICTS_ITSELF, engine=engine.label)
    return None


def _contradicts_itself(
    case: FailingCase, runner: SubgraphRunner, subgraph: Subgraph, comparator: Comparator, engine: Connection
) -> bool:
    """Return True if `engine` matches the baseline on each isolated node, but not on `subgraph`."""
    if _get_vote(case, runner, subgraph, comparator, case.baseline).wrong_engine != engine.label:
        return False
    outputs = tuple(name for name in runner.graph_index.list_outputs(subgraph.nodes) if name in runner.values)
    isolated = runner.run(engine, Subgraph(subgraph.nodes, outputs, isolated=True))
    return all(
        _is_one_quantization_step(runner, name, result)
        for name, result in comparator.find_mismatches(isolated, runner.values).items()
    )


def _is_duplicate_oracle(oracle: Engine, engine: Engine) -> bool:
    """Return True if `oracle` has the settings of `engine`, ignoring `prepare` if the oracle has its own."""
    if oracle.prepare:
        engine = replace(engine, prepare=oracle.prepare)
    return have_same_settings(oracle, engine)


def _find_undefined_cast(runner: SubgraphRunner, subgraph: Subgraph) -> Finding[Evidence] | None:
    """Return evidence of a float-to-integer cast that is out of range, which ONNX leaves undefined.

    Runtimes agree on such a cast only because they inherit the processor's behavior.
    """
    for index in subgraph.nodes:
        node = runner.graph_index.nodes[index]
        if node.op_type in ("Cast", "CastLike") and {node.input[0], node.output[0]} <= runner.values.keys():
            source, result = runner.values[node.input[0]], runner.values[node.output[0]]
            if source.dtype.kind == "f" and result.dtype.kind in "iu" and (np.trunc(source) != result).any():
                return Finding(Evidence.UNDEFINED_CAST, op=node.op_type, dtype=str(result.dtype))
    return None


def _find_float16_limitation(
    case: FailingCase, runner: SubgraphRunner, subgraph: Subgraph, comparator: Comparator
) -> Finding[Evidence] | None:
    """Return evidence that a float16 engine agrees with the other engine when it runs in float32.

    Every oracle runs in float32, so none can distinguish a fault from a limitation of float16.
    """
    for engine, other in ((case.candidate, case.reference), (case.reference, case.candidate)):
        if full_precision := engine.engine.in_full_precision:
            with suppress(*RUN_ERRORS):
                if not comparator.find_mismatches(
                    *runner.run_pair(case.connect(full_precision), other, subgraph)
                ):
                    return Finding(Evidence.AGREES_IN_FULL_PRECISION, engine=engine.label)
    return None


def _is_one_quantization_step(runner: SubgraphRunner, name: str, difference: OutputResult) -> bool:
    """Return True if `difference` is one step of a quantized tensor, or of a DequantizeLinear output."""
    if (
        difference.problem != "values"
        or difference.max_abs is None
        or name not in runner.graph_index.producer_indices
    ):
        return False
    node = runner.graph_index.nodes[runner.graph_index.producer_indices[name]]
    if difference.dtype in _QUANTIZED_DTYPES:
        return difference.max_abs == 1
    if node.op_type != "DequantizeLinear" or not {name, node.input[0]} <= runner.values.keys():
        return False
    step_count, value_range = (
        np.ptp(runner.values[tensor].astype(float)) for tensor in (node.input[0], name)
    )
    return bool(step_count and difference.max_abs < 1.5 * value_range / step_count)


def list_other_oracles(case: FailingCase) -> list[Connection]:
    """Return the oracles whose settings differ from the candidate's."""
    return [oracle for oracle in case.oracles if not have_same_settings(oracle.engine, case.candidate.engine)]


def assign_fault_blame(
    case: FailingCase, fault: Fault, runner: SubgraphRunner, subgraph: Subgraph
) -> Blame | Finding[ModelDefect]:
    """Blame the failing engine if `subgraph` is valid ONNX that an oracle runs, or return a model defect."""
    if runner.graph_index.training_nodes.intersection(subgraph.nodes):
        return Finding(ModelDefect.TRAINING_MODE)
    private = find_private_operator(runner, subgraph)
    if defect := None if private else find_validity_defect(runner, subgraph):
        return defect
    running, failing = [], []
    for oracle in list_other_oracles(case):
        runtime, is_same_runtime = oracle.engine.runtime, oracle.engine.use == case.candidate.engine.use
        # Only the runtime that defines a private operator has to run it.
        if (is_same_runtime and not runtime.vouches_for_itself) or (private and not is_same_runtime):
            continue
        try:
            runner.run(oracle, subgraph)
        except RUN_ERRORS:
            failing.append(describe_oracle(oracle))
            continue
        running.append(describe_oracle(oracle))
        # One oracle that accepts the inputs without checking them does not prove them valid.
        if runtime.checks_inputs or fault.stage != "run" or len(running) > 1:
            evidence = Finding(Evidence.RUNS_ON_ORACLES, oracles=running, is_standard=not private)
            return Blame(fault.engine, [evidence])
    return private or Blame(None, [Finding(Evidence.FAILS_ON_ORACLES, oracles=failing)])
