"""Pairs the probes of two runs by their inputs, since another version may generate other probes."""

from parity_run.errors import some
from parity_run.results import CaseResult, ProbeRecord

_MAX_DESCRIPTIONS = 3


def is_compared(probe: ProbeRecord) -> bool:
    """Return True if `probe` has a verdict on values. An expected `run_error` has no `max_abs`."""
    return probe.status == "agreed" or (probe.status in ("expected", "failed") and probe.max_abs is not None)


def has_compared_probe(case: CaseResult) -> bool:
    """Return True if any probe of `case` was compared. Results before 0.3.0 have no probe records."""
    return case.compared or any(map(is_compared, case.probes or ()))


def pair_probes(previous: CaseResult, current: CaseResult) -> list[tuple[ProbeRecord, ProbeRecord]]:
    """Return each probe that `previous` compared, with the probe of `current` that has identical inputs."""
    # Where two probes have identical inputs, the one that was compared sorts last and is kept.
    by_digest = {probe.input_digest: probe for probe in sorted(current.probes or (), key=is_compared)}
    return [
        (probe, by_digest[probe.input_digest])
        for probe in previous.probes or ()
        if probe.input_digest and probe.input_digest in by_digest and is_compared(probe)
    ]


def describe_lost_probes(previous: CaseResult, current: CaseResult) -> str:
    """List the inputs that `previous` compared and `current` has no verdict on, or return an empty string."""
    lost = [probe for _, probe in pair_probes(previous, current) if not is_compared(probe)]
    if not lost:
        return ""
    descriptions = list(dict.fromkeys(f"{probe.description} ({probe.status})" for probe in lost))
    reason = next((f". Reason: {probe.reason}" for probe in lost if probe.reason), "")
    return f"these probes were compared, and now are not: {some(descriptions, _MAX_DESCRIPTIONS)}{reason}"
