"""Detects a case that compares less than it did in the baseline."""

import re
from collections.abc import Iterator

from parity_run.baseline.probes import describe_lost_probes, has_compared_probe
from parity_run.errors import some
from parity_run.report.text import headline
from parity_run.results import CaseResult, Extent

MIN_ELEMENT_FRACTION = 0.5
"""Element counts can depend on the data, as a detector's do, so a smaller decrease is not a loss."""
_MAX_NAMES = 5


def describe_loss(previous: CaseResult, current: CaseResult | None) -> str:
    """Return what `previous` compared and `current` does not, or an empty string."""
    if previous.timings and not (current and current.timings):
        return "it was timed, and now is not"
    previous_extent = _get_extent(previous)
    if previous_extent is None:
        return ""
    if current is None:
        return "it was compared, and is no longer in the run"
    current_extent = _get_extent(current)
    if current_extent is None:
        return f"it was compared, and now is not: {headline(current)}"
    if outputs := sorted(previous_extent.elements.keys() - current_extent.elements.keys()):
        return f"these outputs were compared, and now are not: {some(outputs, _MAX_NAMES)}"
    for unit, previous_count, current_count in _pair_counts(
        previous, current, previous_extent, current_extent
    ):
        if current_count < previous_count:
            return f"it was compared on {previous_count:,} {unit}, and now on {current_count:,}"
    if previous.traits.varies_inputs:
        return describe_lost_probes(previous, current)
    for name, previous_count in previous_extent.elements.items():
        if (current_count := current_extent.elements[name]) < MIN_ELEMENT_FRACTION * previous_count:
            remainder = f"{current_count:,}" if current_count else "none: it is empty or has no finite value"
            return f'output "{name}" was compared on {previous_count:,} elements, and now on {remainder}'
    for name, previous_count in previous_extent.nonempty_steps.items():
        if (current_count := current_extent.nonempty_steps.get(name, previous_count)) < previous_count:
            return f'output "{name}" was compared in {previous_count:,} calls, and now in {current_count:,}'
    return ""


def _pair_counts(
    previous: CaseResult, current: CaseResult, previous_extent: Extent, current_extent: Extent
) -> Iterator[tuple[str, int, int]]:
    """Yield (unit, previous count, current count) for each count that must not decrease."""
    if previous.data_set:
        yield "samples", previous.data_set.samples, current.data_set.samples if current.data_set else 1
    if not previous.traits.varies_inputs:  # another number of steps is another input
        yield "sampled sizes", previous_extent.sizes, current_extent.sizes
        yield "steps", previous_extent.max_steps, current_extent.max_steps
        yield "steps in total", previous_extent.steps, current_extent.steps
    if current.coverage and (not previous.coverage or previous.coverage.total == current.coverage.total):
        node_count = previous.coverage.checked if previous.coverage else current.coverage.total
        yield "nodes", node_count, current.coverage.checked


def _get_extent(case: CaseResult) -> Extent | None:
    """Return how much `case` compared, or None if it compared nothing."""
    if case.traits.varies_inputs and not has_compared_probe(case):
        return None
    return case.extent or (_infer_extent(case) if case.compared else None)


def _infer_extent(case: CaseResult) -> Extent:
    """Return a lower bound for results before 0.3.0, which describe only one sample, size and step."""
    steps = len(case.step_errors) or 1
    elements = {output.name: output.compared_elements for output in case.outputs if output.dtype}
    return Extent(elements, steps, steps, _parse_size_count(case))


def _parse_size_count(case: CaseResult) -> int:
    """Read the number of compared sizes from the message of a result before 0.3.0."""
    sizes = re.search(r"^Sizes tried: [^=]*=([\d, ]+)", case.message, re.MULTILINE)
    # The list includes the sizes with an expected error, which were not compared.
    if not sizes or case.expected:
        return 1
    skipped = re.search(r"at (\d+) of \d+ sizes the model does not load", "\n".join(case.notes))
    return len(sizes[1].split(",")) - (int(skipped[1]) if skipped else 0)
