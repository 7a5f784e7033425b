"""What a probe's result says."""

from collections.abc import Iterable

from parity_run.checks.probe.openings import Openings
from parity_run.checks.probe.settings import Keys, Probe, pinning_yaml
from parity_run.errors import some

_MOST_NAMES = 3


def listed(probes: Iterable[Probe]) -> str:
    return "; ".join(dict.fromkeys(probe.kind for probe in probes))


def about_failure(probe: Probe, problem: str, openings: Openings) -> str:
    """Which input did it, how to keep that input, and how to rule it out."""
    job, signature, point = openings.job, openings.signature, openings.feed.point
    names = [f'"{name}"' for name in probe.inputs]
    where = f" in {some(names, _MOST_NAMES)}" if names else ""
    entry = "a suite's entry" if job.guessed else "the model's entry"
    usual = _usual(probe, openings)
    return "\n".join(
        [
            f"on {probe.kind}{where}: {problem}",
            f"To pin this input, write in {entry}:",
            *(f"  {line}" for line in pinning_yaml(probe, job, signature, point)),
            "If real inputs never look like that, write what they do look like in the place of this:",
            *(f"  {line}" for line in pinning_yaml(usual, job, signature, point)),
        ]
    )


def _usual(probe: Probe, openings: Openings) -> Probe:
    """With the usual values spelled out, for all that the probe changes."""
    feed = openings.feed
    dims = {name: feed.sizes.of(name) or 1 for name in probe.dims}
    inputs: dict[str, Keys] = {}
    for port in openings.signature.inputs:
        if port.name not in probe.inputs:
            continue
        if "shape" in probe.inputs[port.name]:
            inputs[port.name] = {"shape": list(feed.shapes[port.name])}
        elif openings.specs[port.name].generators:
            inputs[port.name] = {}
        elif port in openings.masks:
            inputs[port.name] = {"fill": 1}
        else:
            inputs[port.name] = {"uniform": [-1, 1]} if "float" in port.dtype else {"integers": [0, 1]}
    return Probe("", inputs, dims)
