"""A model that tract has loaded, whole or pulsed."""

import inspect
import json
import math
import re
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from parity_run.engines.protocol import Session, SizeOutputsError, Stage, StreamPlan, UnsupportedError
from parity_run.engines.tract import stages
from parity_run.engines.tract.stages import TractRequest
from parity_run.engines.tract.values import READS_SIZES, to_array, to_value
from parity_run.graph.signature import Port
from parity_run.tensors import Array, Tensors, native, zero_extended

RELEASE = stages.RELEASE

_KINDS = {"f": "float", "i": "int", "u": "uint"}


class OutputStream(NamedTuple):
    """How one output of a pulsed model flows."""

    axis: int
    delay: int
    frames: int
    """How many each pulse gives."""


class TractSession(Session):
    def __init__(self, request: TractRequest, stage: Stage) -> None:
        self._request = request
        model = stages.typed_model(request, stage)
        self._inputs = self._input_order(model)
        self._read(model)
        stage("optimise")
        self._runnable = stages.runnable(stages.optimised(model, request), request)

    def _input_order(self, model: Any) -> list[str]:
        """By position, but by name in an NNEF archive that has the model's names."""
        given = [port.name for port in self._request.inputs]
        # With too few inputs tract reads past its arguments.
        if model.input_count() != len(given):
            raise UnsupportedError(
                f"tract finds {model.input_count()} inputs, and the model has {len(given)}"
            )
        if self._request.onnx:
            return given
        own = [model.input_name(position) for position in range(len(given))]
        return own if set(own) == set(given) else given

    def _read(self, model: Any) -> None:
        """Keep what cannot be asked once the model is consumed."""
        self._facts: list[str] = []
        if stages.OLD:
            self._facts = [str(model.output_fact(at)) for at in range(model.output_count())]
        sizes = [position for position, fact in enumerate(self._facts) if re.search(r"\bTDim\b", fact)]
        # A cast would work out a size that the release itself leaves as a symbol, and so hide that.
        symbolic = any(re.search(r"TDim.*TDim .*[A-Za-z]", fact) for fact in self._facts)
        if sizes and not READS_SIZES and not symbolic:
            raise SizeOutputsError(sizes)

    def run(self, inputs: Tensors) -> list[Array]:
        return self._call(self._runnable, inputs)

    def _call(self, target: Any, inputs: Tensors) -> list[Array]:
        if self._request.options.precision == "f16":
            inputs = {
                name: x.astype(np.float16) if x.dtype == np.float32 else x for name, x in inputs.items()
            }
        return [
            to_array(value) for value in target.run([to_value(name, inputs[name]) for name in self._inputs])
        ]

    def facts(self) -> list[Port]:
        facts = self._facts or map(str, self._runnable.output_facts())
        return [_port(port.name, fact) for port, fact in zip(self._request.outputs, facts, strict=False)]

    def operators(self) -> dict[str, int]:
        profiled = self._runnable
        if stages.OLD:
            profiled = stages.optimised(stages.typed_model(self._request, lambda _: None), self._request)
        nothing = [None] * len(inspect.signature(profiled.profile_json).parameters)
        return Counter(node["op_name"] for node in json.loads(profiled.profile_json(*nothing))["nodes"])


class PulsedSession(TractSession):
    """Takes a whole signal, streams it followed by zeros, and gives each output without its delay."""

    def _read(self, model: Any) -> None:
        super()._read(model)
        inputs, outputs, delays = (
            to_array(model.property(f"pulse.{key}")).tolist()
            for key in ("input_axes", "output_axes", "delay")
        )
        # What does not stream has the axis -1.
        self._axes = {name: axis for name, axis in zip(self._inputs, inputs, strict=True) if axis >= 0}
        self._streams = {
            position: OutputStream(axis, delay, int(str(model.output_fact(position)).split(",")[axis]))
            for position, (axis, delay) in enumerate(zip(outputs, delays, strict=True))
            if axis >= 0
        }
        self._whole: TractSession | None = None

    @property
    def _chunk(self) -> int:
        assert self._request.options.pulse
        return self._request.options.pulse.size

    def plan_stream(self, inputs: Tensors) -> StreamPlan:
        """A stream has no end, so only the model that is not pulsed can tell how many frames count."""
        if not self._whole:
            options = replace(self._request.options, pulse=None, via=None)
            self._whole = TractSession(replace(self._request, options=options), lambda _: None)
        whole = self._whole.run(inputs)
        lengths = {position: whole[position].shape[stream.axis] for position, stream in self._streams.items()}
        needed = [math.ceil(inputs[name].shape[axis] / self._chunk) for name, axis in self._axes.items()]
        for position, stream in self._streams.items():
            needed.append(math.ceil((lengths[position] + stream.delay) / stream.frames))
        return StreamPlan(self._axes, max([1, *needed]), lengths)

    def stream(self, inputs: Tensors, plan: StreamPlan) -> list[Array]:
        state = self._runnable.spawn_state()
        chunks = {
            name: np.split(zero_extended(inputs[name], axis, plan.pulses * self._chunk), plan.pulses, axis)
            for name, axis in self._axes.items()
        }
        results = [
            self._call(state, inputs | {name: native(parts[at]) for name, parts in chunks.items()})
            for at in range(plan.pulses)
        ]
        outputs = results[-1]
        for position, (axis, delay, _) in self._streams.items():
            joined = np.concatenate([result[position] for result in results], axis)
            outputs[position] = joined.take(range(delay, delay + plan.lengths[position]), axis)
        return outputs


def _port(name: str, fact: str) -> Port:
    """A fact reads like `batch,3,f32`, and old releases append a constant's value."""
    typed = re.match(
        r"(?:(.*?),)??(?:q?([fiu])(8|16|32|64)|(bool|tdim|string))(?:$|[^\w,])", fact, re.I | re.A
    )
    if not typed:
        return Port(name)
    sizes, kind, bits, other = typed.groups()
    dtype = _KINDS[kind.lower()] + bits if kind else other.lower().replace("tdim", "int64")
    dims = re.split(r",(?![^()]*\))", sizes) if sizes else []
    return Port(name, dtype, tuple(int(dim) if dim.isdigit() else dim for dim in dims))
