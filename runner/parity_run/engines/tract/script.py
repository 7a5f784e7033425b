"""The lines of a reproducer's script that run tract."""

import re

from parity_run.engines.protocol import Pulse, Script
from parity_run.engines.tract.options import TractOptions

_WHOLE_RUN = "outputs = [x.to_numpy() for x in model.into_runnable().run(list(inputs.values()))]"
_PULSE_PROPERTIES = """\
axes = model.property("pulse.input_axes").to_numpy().view("int64")
joins = model.property("pulse.output_axes").to_numpy().view("int64")
print("delay:", model.property("pulse.delay").to_numpy().view("int64"))"""
_PULSED_RUN = """\
state, pulses = model.into_runnable().spawn_state(), []
for at in range(0, next(iter(inputs.values())).shape[axes[0]] - {last}, {size}):
    chunk = [x.take(range(at, at + {size}), axis) for x, axis in zip(inputs.values(), axes)]
    pulses.append([x.to_numpy() for x in state.run(chunk)])
outputs = [np.concatenate(parts, axis) for parts, axis in zip(zip(*pulses), joins)]"""
_HALF_INPUTS = 'inputs = {k: x.astype("float16") if x.dtype == "float32" else x for k, x in inputs.items()}'


def script_for(options: TractOptions, release: str) -> Script:
    old = bool(re.match(r"tract 0\.2[12]\.", release))
    if old:
        lines = ['model = tract.onnx().model_for_path("model.onnx").into_typed()']
    else:
        lines = ['model = tract.onnx().load("model.onnx").into_model()']
    if old and options.stage != "typed":
        lines.append("model.declutter()")
    if options.pulse:
        lines += [_pulse_line(options.pulse, old), _PULSE_PROPERTIES]
    if options.precision == "f16":
        lines += ["model.f32_to_f16()" if old else 'model.transform("f32_to_f16")', _HALF_INPUTS]
    if old and options.optimises:
        lines.append("model.optimize()")
    if options.pulse:
        lines.append(_PULSED_RUN.format(size=options.pulse.size, last=options.pulse.size - 1))
    else:
        lines.append(_WHOLE_RUN)
    written = {"runtime": options.runtime, "via": options.via}
    return Script("import tract", "\n".join(lines), tuple(key for key, value in written.items() if value))


def _pulse_line(pulse: Pulse, old: bool) -> str:
    if old:
        return f"model.pulse({pulse.symbol!a}, {pulse.size})"
    return f"model.transform(tract.Pulse({pulse.size}, symbol={pulse.symbol!a}))"
