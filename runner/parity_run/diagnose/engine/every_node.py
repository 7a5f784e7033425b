"""`diagnose --nodes`: checks every node of a case at every step, and searches for no cause."""

import time
from collections import Counter

from parity_run.diagnose.core.builder import DiagnosisBuilder, describe_nodes
from parity_run.diagnose.core.comparator import Comparator
from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Conclusion, Evidence, Finding
from parity_run.diagnose.engine.node_checker import NodeChecker
from parity_run.evaluate.step_loop import StepLoop
from parity_run.graph.index import GraphIndex
from parity_run.inputs.golden import GoldenFile, as_identifier
from parity_run.tensors import Tensors


def check_every_node(case: FailingCase, builder: DiagnosisBuilder, cumulative: bool) -> None:
    """Check each node at each step, on the state of the reference or, with `cumulative`, of the candidate."""
    runner, feed = case.create_runner(), case.open_job.feed(case.point)
    checker = NodeChecker(runner, case, Comparator(case, case.rules.names), cumulative)
    nodes = range(len(runner.graph_index.nodes))
    golden = feed.golden if case.result.traits.expected_from == "golden" else None
    source = case.baseline if case.reference.engine.pulse else case.reference
    candidate_label, reference_label = case.candidate.label, case.reference.label
    carried = {one.output: case.names.in_file(one.output) for one in feed.carries.values()}
    loop = StepLoop(feed)
    for step in loop:
        inputs = case.names.for_file(loop.get_inputs(reference_label))
        started = time.monotonic()
        runner.capture(inputs, [source], case.stream_dimension)
        case.limit_timeouts(time.monotonic() - started)
        expected = (
            _read_golden_values(golden, runner.graph_index, step, step == feed.steps - 1)
            if golden
            else runner.values
        )
        if golden and not cumulative:
            runner.values |= expected
        candidate_inputs = case.names.for_file(loop.get_inputs(candidate_label)) if cumulative else None
        checker.check_nodes(nodes, expected, candidate_inputs, step if feed.steps > 1 else None)
        checks, reference_name = checker.get_checks(nodes), None if golden else source.label
        builder.set_node_checks(checks)
        wrong = describe_nodes(
            runner.graph_index, (index for index in nodes if checks[index].state in ("wrong", "failed"))
        )
        builder.set_conclusion(
            Finding(
                Conclusion.NODES_CHECKED,
                candidate=candidate_label,
                reference=reference_name,
                cumulative=cumulative,
                checks=checks,
                completed_steps=step + 1,
                step_count=feed.steps,
                nodes=wrong,
            )
        )
        for name in carried.values():
            if name not in runner.values:
                output = case.names.in_suite(name) or name
                builder.add_evidence(
                    Finding(Evidence.MISSING_CARRIED_OUTPUT, engine=source.label, output=output)
                )
                return
        for label, values in (
            (reference_label, runner.values),
            (candidate_label, runner.values | checker.candidate_values),
        ):
            loop.record_outputs(label, {output: values[name] for output, name in carried.items()})


def _read_golden_values(golden: GoldenFile, graph_index: GraphIndex, step: int, last: bool) -> Tensors:
    """Return the golden values at `step`. A name that fits several tensors applies only to an exact match."""
    unmatched = set(golden.unmatched(()))
    spellings = Counter(as_identifier(name) for name in graph_index.producer_indices)
    unambiguous_names = (
        name
        for name in graph_index.producer_indices
        if name in unmatched or spellings[as_identifier(name)] == 1
    )
    return {
        name: array for name in unambiguous_names if (array := golden.output(name, step, last)) is not None
    }
