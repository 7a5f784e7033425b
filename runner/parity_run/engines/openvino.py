"""OpenVINO."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

from parity_run.engines.protocol import (
    LoadRequest,
    Runtime,
    Script,
    Session,
    Stage,
    UnavailableError,
    UnsupportedError,
)
from parity_run.graph.signature import Port
from parity_run.value_types import Bounds, Count, Name, Section

if TYPE_CHECKING:
    from parity_run.tensors import Array, Tensors

_PRECISIONS = ("bf16", "f16", "f32")
"""The least exact comes first."""
_CHOOSERS = ("AUTO", "HETERO", "MULTI", "BATCH")
"""Devices that stand for others."""
_PLACE_IN_SOURCE = r"(?m)^(Exception from|Check '.*' failed at) \S+:\d+:\n"
_REPORT_HEADING = r"(?m)^(FrontEnd API failed with \w+:|Model wasn't fully converted\.|Summary:)\s+(-- )?"
_SCRIPT = """\
model = openvino.Core().compile_model("model.onnx", {device!a}, {properties!a})
outputs = list(model(list(inputs.values())).to_tuple())"""


@dataclass(frozen=True)
class OpenVinoOptions(Section):
    precision: Literal["f32", "f16", "bf16"] | None = None
    """What it computes in. Default: what it picks itself, which is bf16 or f16 on many processors."""
    device: Name = "CPU"
    """Such as `GPU`, `NPU` or `GPU.1`."""
    threads: Annotated[Count, Bounds(le=1024)] = 1
    """Threads for one run on the CPU."""

    def properties(self) -> dict[str, object]:
        found: dict[str, object] = {}
        if self.precision:
            found["INFERENCE_PRECISION_HINT"] = self.precision
        if self.precision == "f32":  # or it would still quantise some activations
            found["EXECUTION_MODE_HINT"] = "ACCURACY"
        if self.device == "CPU":  # with pinning, every worker would take the same core
            found |= {"INFERENCE_NUM_THREADS": self.threads, "ENABLE_CPU_PINNING": False}
        return found


class OpenVinoError(Exception):
    pass


class OpenVino(Runtime[OpenVinoOptions]):
    package = "openvino"
    title = "OpenVINO"
    options = OpenVinoOptions
    install_hint = "Install parity-run with its `openvino` extra."
    own_formats = "the .xml file of its own format"
    npm_package = "openvino-node"
    shares_a_process = False  # it brings a pool of threads, and can change how the processor treats denormals

    def release(self) -> str:
        return f"openvino {_library().get_version().partition('-')[0]}"

    def open(self, request: LoadRequest[OpenVinoOptions], stage: Stage) -> Session:
        with _in_its_own_words():
            return OpenVinoSession(request, stage)

    def own_errors(self) -> tuple[type[Exception], ...]:
        return (OpenVinoError,)

    def is_own_format(self, path: str) -> bool:
        return path.lower().endswith(".xml")

    def plainest(self) -> OpenVinoOptions:
        return OpenVinoOptions(precision="f32")

    def fallbacks(self, options: OpenVinoOptions, other_release: bool) -> Iterator[OpenVinoOptions]:
        if options.precision != "f32":
            yield replace(options, precision="f32")

    def script(self, options: OpenVinoOptions, release: str) -> Script:
        imports = 'import sys\n\nsys.modules["openvino_telemetry"] = None\nimport openvino'
        return Script(imports, _SCRIPT.format(device=options.device, properties=options.properties()))


class OpenVinoSession(Session):
    def __init__(self, request: LoadRequest[OpenVinoOptions], stage: Stage) -> None:
        options = request.options
        _check_device(options.device)
        stage("parse")
        model = _core().read_model(request.path)
        self._inputs = _input_names(model, request)
        self._outputs = _output_positions(model, request)
        self._ports = request.outputs
        stage("optimise")
        self._compiled = _core().compile_model(model, options.device, options.properties())
        _check_precision(self._compiled, options)
        self._request = self._compiled.create_infer_request()

    def run(self, inputs: "Tensors") -> "list[Array]":
        with _in_its_own_words():
            self._request.reset_state()
            outputs = self._request.infer([inputs[name] for name in self._inputs]).to_tuple()  # as copies
        return [outputs[position] for position in self._outputs]

    def details(self) -> dict[str, str]:
        devices = self._compiled.get_property("EXECUTION_DEVICES")
        details = {"device": devices if isinstance(devices, str) else " and ".join(devices)}
        in_use = set(self._of_each_layer("runtimePrecision"))
        # The layers inside an If or a Loop are not listed. A device that stands for others does not tell.
        with suppress(RuntimeError):
            in_use.add(self._compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name())
        if lowest := next((precision for precision in _PRECISIONS if precision in in_use), None):
            details["precision"] = lowest
        return details

    def facts(self) -> list[Port]:
        outputs = (self._compiled.output(position) for position in self._outputs)
        return [_port(port.name, output) for port, output in zip(self._ports, outputs, strict=True)]

    def operators(self) -> dict[str, int]:
        return Counter(self._of_each_layer("layerType"))

    def _of_each_layer(self, key: str) -> list[str]:
        """Of the graph that really runs."""
        layers = (layer.get_rt_info() for layer in self._compiled.get_runtime_model().get_ops())
        return [layer[key].astype(str) for layer in layers if key in layer]


@cache
def _library() -> Any:
    # Its import would send an analytics event. Without that package it takes a stub of its own.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


@contextmanager
def _in_its_own_words() -> Iterator[None]:
    """With the reason first: each layer of the library puts its own file and line before it."""
    try:
        yield
    except RuntimeError as error:
        raise OpenVinoError(re.sub(_REPORT_HEADING, "", re.sub(_PLACE_IN_SOURCE, "", str(error)))) from None


@cache
def _core() -> Any:
    return _library().Core()


@cache
def _check_device(device: str) -> None:
    """`AUTO:GPU,CPU` would take the CPU where there is no GPU."""
    chooser, _, listed = device.partition(":")
    wanted = re.findall(r"(?:^|,)([\w.]+)", listed) if chooser in _CHOOSERS else [device]
    for name in wanted:
        if name == "CPU":  # listing the others starts their drivers
            continue
        available = _core().available_devices
        if not any(name in (one, one.partition(".")[0], f"{one}.0") for one in available):
            raise UnavailableError(f"OpenVINO has no device {name} here, only {', '.join(available)}")


def _check_precision(compiled: Any, options: OpenVinoOptions) -> None:
    """It takes another without a word where the device lacks the one that is asked for."""
    if options.precision in ("f16", "bf16"):
        picked = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        if picked != options.precision:
            raise UnavailableError(
                f"this {options.device} has no {options.precision}, and {picked} would have run in its place"
            )


def _input_names(model: Any, request: LoadRequest[OpenVinoOptions]) -> list[str]:
    """Ours, in its order. It drops an input that nothing reads, and can lose an input's name."""
    ours = [port.name for port in request.inputs]
    if request.onnx and len(model.inputs) == len(ours):
        return ours
    names = [next((name for name in ours if name in port.get_names()), None) for port in model.inputs]
    if None in names:
        theirs = ", ".join(port.get_node().get_friendly_name() for port in model.inputs)
        raise UnsupportedError(f"OpenVINO finds the inputs {theirs}, and the model has {', '.join(ours)}")
    return [name for name in names if name is not None]


def _output_positions(model: Any, request: LoadRequest[OpenVinoOptions]) -> list[int]:
    """Of ours, among its outputs."""
    if request.onnx and len(model.outputs) == len(request.outputs):
        return list(range(len(request.outputs)))
    positions = {name: position for position, port in enumerate(model.outputs) for name in port.get_names()}
    for port in request.outputs:
        if port.name not in positions:
            raise UnsupportedError(f'OpenVINO finds no output "{port.name}", only {", ".join(positions)}')
    return [positions[port.name] for port in request.outputs]


def _port(name: str, output: Any) -> Port:
    shape, kind = output.get_partial_shape(), output.get_element_type()
    dtype = "string" if kind.get_type_name() == "string" else kind.to_dtype().name
    if shape.rank.is_dynamic:
        return Port(name, dtype)
    return Port(name, dtype, tuple(size.get_length() if size.is_static else None for size in shape))
