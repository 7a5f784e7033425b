"""A probe as a change of a model's settings: applied to a job, kept in a result, and shown as YAML."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from parity_run.compare.tolerance import as_yaml
from parity_run.graph.signature import Signature, read_signature
from parity_run.inputs.names import input_specs
from parity_run.jobs import Case, Job, Point
from parity_run.results import CaseResult
from parity_run.spec import Input, Ramp
from parity_run.value_types import as_written

Keys = dict[str, Any]
"""Settings as plain data that JSON can hold, so NaN is the text `.nan`."""


@dataclass(frozen=True)
class Probe:
    kind: str
    """In words, such as `a batch of 3`. Probes of one kind are reported as one."""
    inputs: Mapping[str, Keys] = field(default_factory=dict)
    """For each input that changes: a `shape`, or a generator that takes the place of its own."""
    dims: Mapping[str, int] = field(default_factory=dict)
    growth: float = 1
    """How many times as large as the usual input it is."""
    may_give_nan: bool = False

    @property
    def resizes(self) -> bool:
        return bool(self.dims) or any("shape" in keys for keys in self.inputs.values())

    def applied(self, job: Job, signature: Signature, point: Point) -> tuple[Job, Point]:
        if self.inputs:
            specs = {name: one.spec for name, one in input_specs(job.model, signature, job.origin).items()}
            for name, keys in self.inputs.items():
                specs[name] = _changed(specs.get(name, Input()), keys)
            job = replace(job, model=replace(job.model, inputs=specs))
        dims = tuple(sorted({**dict(point.dims), **self.dims}.items()))
        return job, point._replace(dims=dims, written_first=bool(point.golden))

    def recorded(self, point: Point) -> Keys:
        """For `CaseResult.probe`."""
        return {"dims": {**dict(point.dims), **self.dims}, "inputs": dict(self.inputs)}


Trial = list[Probe]
"""Probes with one aim. The first that the reference takes is the one that is made."""


def as_parity(job: Job, case: Case, result: CaseResult) -> tuple[Job, Case]:
    """The job and the parity case that run on the very inputs of a red probe."""
    probe = Probe("", **(result.probe or {}))
    job, point = probe.applied(job, read_signature(job.model.path), case.points[0])
    return replace(job, points=(point,)), case._replace(kind="parity", points=(point,))


def _changed(spec: Input, keys: Keys) -> Input:
    changes: Keys = {} if keys.keys() <= {"shape"} else dict.fromkeys(spec.generators)
    for key, value in keys.items():
        if key == "ramp":
            changes[key] = Ramp(*value)
        else:
            changes[key] = tuple(value) if isinstance(value, list) else value
    return replace(spec, **changes)


def pinning_yaml(probe: Probe, job: Job, signature: Signature, point: Point) -> list[str]:
    """The lines that make `parity` run on a probe's inputs. Where nothing was written, they are whole."""
    probed, point = probe.applied(job, signature, point)
    specs = input_specs(probed.model, signature, job.origin)
    written = {name: as_written(one.spec) for name, one in specs.items()}
    keys: Keys = {"dims": dict(point.dims)}
    if job.guessed:
        keys |= {"inputs": written, "steps": job.model.steps, "carry": as_written(job.model.carry)}
    elif probe.inputs and isinstance(job.model.inputs, tuple):
        keys["inputs"] = written  # names cannot be added to a list, so they take its place
    else:
        keys["inputs"] = {name: written[name] for name in probe.inputs}
    return [f"{key}: {flow(value)}" for key, value in keys.items() if value]


def flow(value: Any) -> str:
    """YAML on one line. A worker has no YAML library."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, float):
        return as_yaml(value)
    if not isinstance(value, str):
        return json.dumps(value)
    is_word = re.fullmatch(r"\.nan|[A-Za-z_][\w.+]*", value, re.ASCII)
    if is_word and value.lower() not in ("true", "false", "null", "yes", "no", "on", "off"):
        return value
    escaped = value.encode("unicode_escape").decode().replace('"', '\\"')
    return f'"{escaped}"'
