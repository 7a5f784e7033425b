"""How the cases of a run differ from those of an earlier one."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from parity_run.baseline.losses import describe_loss
from parity_run.baseline.probes import is_compared, pair_probes
from parity_run.report.text import headline
from parity_run.results import CaseResult, Change
from parity_run.units import format_duration

GROWTH = 10
LEAST_SHARE = 0.01
"""An error that uses less of its tolerance is no drift, however much it grew."""
MAX_AGREEMENT_DECREASE = Fraction(2, 100)
SLOWDOWN = 1.5


def changes_of(
    earlier: Sequence[CaseResult], current: Mapping[str, CaseResult], same_processor: bool
) -> Iterator[Change]:
    """`earlier` are the baseline's cases that this run answers for."""
    was_red = {then.id for then in earlier if then.red and not then.failed_on}
    for now in current.values():
        if now.red and now.id not in was_red:
            yield Change("new failure", now.id, headline(now))
        elif now.outcome == "passed" and now.id in was_red:
            yield Change("fixed", now.id, headline(now))
    for then in earlier:
        found = current.get(then.id)
        if found and found.red:
            continue
        if loss := describe_loss(then, found):
            yield Change("lost", then.id, loss)
        if found and (drift := _describe_drift(then, found)):
            yield Change("drift", then.id, drift)
        if found and (slowdown := _slowdown(then, found, same_processor)):
            yield Change("slower", then.id, slowdown)


def _describe_drift(previous: CaseResult, current: CaseResult) -> str:
    if previous.traits.varies_inputs:
        return _describe_probe_drift(previous, current)
    old, new = previous.data_set, current.data_set
    if not (old and new and old.samples and new.samples):
        return _drift(previous, current)
    decrease = Fraction(old.agreeing, old.samples) - Fraction(new.agreeing, new.samples)
    if decrease <= MAX_AGREEMENT_DECREASE:
        # After an accepted decrease, the largest difference is that of a sample that newly disagrees.
        return "" if decrease > 0 else _drift(previous, current)
    return (
        f"the agreement fell from {old.agreeing:,} of {old.samples:,} samples "
        f"to {new.agreeing:,} of {new.samples:,}"
    )


def _describe_probe_drift(previous: CaseResult, current: CaseResult) -> str:
    """Use the probe records, since the `outputs` of the two results may come from different inputs."""
    for old, new in pair_probes(previous, current):
        if is_compared(new) and _exceeds_drift_threshold(old.max_abs, new.max_abs, new.tolerance_used):
            return (
                f"on {new.description}, the largest difference grew from {old.max_abs:.2g} to "
                f"{new.max_abs:.2g}, and uses {new.tolerance_used:.0%} of the tolerance"
            )
    return ""


def _exceeds_drift_threshold(old_error: float | None, new_error: float | None, used: float | None) -> bool:
    """Return True if the error grew by `GROWTH` and the `used` fraction of the tolerance is significant."""
    if old_error is None or not new_error or used is None:
        return False
    return new_error >= GROWTH * old_error and used > LEAST_SHARE


def _drift(then: CaseResult, now: CaseResult) -> str:
    """Over several steps only the largest error counts, since the runs may have kept different steps."""
    if not (then.compared and now.compared):
        return ""
    before = {output.name: output.max_abs for output in then.outputs}
    for output in sorted(now.outputs, key=lambda output: -(output.tolerance_used or 0)):
        old, new = (
            (then.max_abs, now.max_abs) if now.step_errors else (before.get(output.name), output.max_abs)
        )
        share = output.tolerance_used or 0
        if _exceeds_drift_threshold(old, new, share):
            grew = f"the largest difference grew from {old:.2g} to {new:.2g}"
            return f'{grew}, and "{output.name}" uses {share:.0%} of its tolerance'
    return ""


def _slowdown(then: CaseResult, now: CaseResult, same_processor: bool) -> str:
    """Against the reference where there is one, which takes out the machine and its load."""
    if not (now.timings and then.timings and then.engine_seconds and now.engine_seconds):
        return ""
    previous_time, current_time = format_duration(then.engine_seconds), format_duration(now.engine_seconds)
    times = f"a call took {previous_time}, and now takes {current_time}"
    takes_longer = now.engine_seconds > SLOWDOWN * then.engine_seconds
    if not (then.time_ratio and now.time_ratio):
        return times if takes_longer and same_processor else ""
    # A reference that got faster raises the ratio too.
    if now.time_ratio > SLOWDOWN * then.time_ratio and (takes_longer or not same_processor):
        return f"{times}: {now.time_ratio:.2f} times the reference's, up from {then.time_ratio:.2f}"
    return ""
