"""From a file to a runnable model, in each of tract's releases from 0.21 on."""

import ctypes
import re
from functools import cache
from typing import Any

import tract

from parity_run.engines.protocol import LoadRequest, Stage, UnavailableError, UnsupportedError
from parity_run.engines.tract.options import TractOptions
from parity_run.graph.signature import Port

TractRequest = LoadRequest[TractOptions]

RELEASE = f"tract {tract.version().removesuffix('-pre')}"  # as the wheel of 0.22.1 calls itself
OLD = not hasattr(tract, "Tensor")  # 0.21 and 0.22
IGNORES_HINTS = hasattr(tract.lib, "tract_onnx_load_with_options")

_onnx = cache(tract.onnx)


def typed_model(request: TractRequest, stage: Stage) -> Any:
    """The model after every transform that the options ask for, not yet optimised."""
    options = request.options
    if not options.optimises and not OLD:
        raise UnavailableError(f'{RELEASE} runs only optimised graphs. For `stage`, set version: "0.22"')
    if options.runtime and OLD:
        raise UnavailableError(f"{RELEASE} has no choice of `runtime`, which came with 0.23")
    stage("parse")
    model = _from_onnx(request, stage) if request.onnx else _read_nnef(request.path)
    if OLD and options.stage != "typed":
        model.declutter()
    stage("transform")
    if pulse := options.pulse:
        if OLD:
            model.pulse(pulse.symbol, pulse.size)
        else:
            model.transform(tract.Pulse(pulse.size, symbol=pulse.symbol))
    if options.precision == "f16" and OLD:
        model.f32_to_f16()
    elif options.precision == "f16":
        model.transform("f32_to_f16")
    if options.via == "nnef":
        archive = f"{request.scratch}.nnef.tar"
        _nnef().write_model_to_tar(model, archive)
        model = _read_nnef(archive)
    return model


def optimised(model: Any, request: TractRequest) -> Any:
    """Before 0.23 this is a step of its own. From then on it is part of `runnable`."""
    if OLD and request.options.optimises:
        model.optimize()
    return model


def runnable(model: Any, request: TractRequest) -> Any:
    name = request.options.runtime
    if not name:
        return model.into_runnable()
    try:
        runtime = tract.runtime_for_name(name)
    except tract.TractError as error:
        raise UnavailableError(f"{RELEASE} cannot use the runtime {name} here: {error}") from None
    if "gpu" in name and runtime.name() in ("default", "cpu"):
        raise UnavailableError(f"the runtime {name} found no GPU, and the CPU would have run in its place")
    return runtime.prepare(model)


def _from_onnx(request: TractRequest, stage: Stage) -> Any:
    if "drop_shape_hints" in request.prepare:
        pointer, options = ctypes.c_void_p(), b'{"ignore_value_info": true}'
        load = tract.lib.tract_onnx_load_with_options
        tract.check(load(_onnx().ptr, request.path.encode(), options, ctypes.byref(pointer)))
        model = tract.InferenceModel(pointer)
        for position in range(model.output_count()):
            model.set_output_fact(position, None)
    else:
        model = _onnx().model_for_path(request.path) if OLD else _onnx().load(request.path)
    if "pin" in request.prepare:
        stage("pin")
        for position, port in enumerate(request.inputs):
            model.set_input_fact(position, _fact(port))
    stage("type")
    return model.into_typed() if OLD else model.into_model()


def _fact(port: Port) -> str:
    if not (number := re.fullmatch(r"(?:(f)loat|(i)nt|(u)int)(\d+)|(bool)", port.dtype)):
        raise UnsupportedError(f'tract cannot pin "{port.name}", which is of type {port.dtype}')
    return ",".join([*map(str, port.shape or ()), "".join(filter(None, number.groups()))])


def _nnef() -> Any:
    nnef = tract.nnef().with_onnx().with_pulse().with_tract_extra().with_extended_identifier_syntax()
    if hasattr(nnef, "with_tract_transformers"):
        nnef = nnef.with_tract_transformers()
    return nnef.with_tract_core() if OLD else nnef


def _read_nnef(path: str) -> Any:
    return _nnef().model_for_path(path) if OLD else _nnef().load(path)
