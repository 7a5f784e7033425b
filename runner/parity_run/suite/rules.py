"""Rules between the keys of one model, which hold only once its defaults are merged."""

import re
from collections.abc import Iterator

from parity_run.engines import is_standalone, standalone_names
from parity_run.errors import did_you_mean
from parity_run.inputs.names import keys_over
from parity_run.spec import Engine, Model, SampledSizes
from parity_run.spec.model import Keys

BrokenRule = tuple[Keys, str]
"""The keys that lead to the mistake, and a message."""

_STEP = re.compile(r"step\s*([+-]\s*\d+)?")


def broken_rules(model: Model) -> Iterator[BrokenRule]:
    for label, engine in model.engines.items():
        for keys, message in (*_engine_rules(model, engine), *_step_rules(model, engine)):
            yield ("engines", label, *keys), message
    if model.reference not in model.engines and not is_standalone(model.reference):
        hint = did_you_mean(model.reference, [*model.engines, *standalone_names()])
        yield ("reference",), f'"{model.reference}" is not among the engines.{hint}'
    if "golden" in model.checks and not model.golden:
        yield ("checks",), "the golden check needs a `golden` file."
    if model.source and re.search(r"[*?]", model.path):
        yield ("source",), "a source gives one file, so `path` cannot be a glob."
    yield from _sample_rules(model)
    may_have_turns = (
        model.golden
        or model.preprocess
        or any(file.lower().endswith(".json") for file in _input_files(model))
    )
    if not model.streams and (model.steps == 1 or not (model.steps or may_have_turns)):
        yield from _single_call_rules(model)


def find_ineffective_settings(model: Model) -> Iterator[BrokenRule]:
    """Yield the settings that have no effect on `model`. A skipped model is exempt."""
    if model.skip:
        return
    for label, engine in model.engines.items():
        if engine.ops and model.checks and "facts" not in model.checks:
            yield (
                ("engines", label, "ops"),
                "`ops` has no effect without the `facts` check. Add it to `checks`.",
            )
        for keys, message in engine.runtime.find_ignored_options(engine.options):
            yield ("engines", label, *keys), message
    if model.cut:
        compared = {key for name in model.cut for key in keys_over(model.outputs, name)}
        for key, output in model.outputs.items():
            if output.tolerance.is_written and key not in compared:
                message = f'"{key}" is not compared, since `cut` does not list it.'
                yield ("outputs", key, "tolerance"), f"{message} Add it there, or remove this tolerance."


def inputs_read_samples(model: Model) -> bool:
    return bool(model.preprocess) or any("{sample}" in file for file in _input_files(model))


def _input_files(model: Model) -> list[str]:
    return [part.file for _, spec in model.keyed_inputs for part in spec.parts if part.file]


def _sample_rules(model: Model) -> Iterator[BrokenRule]:
    samples, golden = model.samples, model.golden.path if model.golden else ()
    golden_by_sample = any("{sample}" in path for path in golden)
    if golden_by_sample and (len(golden) > 1 or re.search(r"[*?]", golden[0])):
        yield ("golden",), "a sample has one golden file, so {sample} cannot be part of a list or a glob."
    if not samples:
        if model.preprocess:
            yield ("preprocess",), "it needs `samples` to work on."
        elif inputs_read_samples(model) or golden_by_sample:
            yield ("golden" if golden_by_sample else "inputs",), "{sample} needs `samples`."
        return
    if not (samples.files or samples.lines):
        yield ("samples",), "say where they are, with `files` or `lines`."
    if not (inputs_read_samples(model) or golden_by_sample):
        yield ("samples",), 'no input reads them. Give one `file: "{sample}"`, or write `preprocess`.'
    if samples.lines and any(path.startswith("{sample}") for path in golden):
        yield ("golden",), "a line has no path to start with. Write a folder first: gold/{sample}.npz."
    if samples.pass_ and any(isinstance(sizes, SampledSizes) for sizes in model.dims.values()):
        yield ("samples", "pass"), "a data set does not go with sampled sizes. List the sizes under `dims`."


def _single_call_rules(model: Model) -> Iterator[BrokenRule]:
    if model.carry:
        yield ("carry",), "nothing is carried in a single call. Add `steps`, of 2 or more."
    for key, spec in model.keyed_inputs:
        if spec.first:
            yield ("inputs", key, "first"), "a single call gets only `first`. Add `steps`, of 2 or more."


def _engine_rules(model: Model, engine: Engine) -> Iterator[BrokenRule]:
    if engine.label == model.reference and engine.speed and engine.speed.max_ratio:
        yield ("speed", "max_ratio"), "this is the reference, which the others' times are divided by."
    if engine.version and engine.python:
        yield ("python",), "write version or python, not both."
    if engine.version and not (engine.runtime.package or engine.runtime.starts_a_program):
        yield ("version",), f"{engine.use} has no releases. Name an interpreter under `python`."
    runs_source = engine.runtime.runs_source
    if runs_source and engine.path:
        yield ("path",), f"{engine.use} runs the model that `call` returns, and reads no file."
    for key, value in (("source", engine.source), ("names", engine.names and not runs_source)):
        if value and not engine.path:
            yield (key,), "this goes with the engine's own `path`."
    if len(set(engine.names.values())) < len(engine.names):
        yield ("names",), "two of the model's names stand for one in that file."
    if not (engine.runtime.reads_onnx or engine.path or runs_source):
        yield (), f"{engine.use} needs the `path` of {engine.runtime.own_formats}."
    if not engine.runtime.reads_onnx and (engine.prepare or model.cut):
        yield (), f"prepare and cut edit ONNX graphs, which {engine.use} does not run."
    for expect in engine.expect:
        if not (expect.load_error or expect.run_error or expect.mismatch or expect.when):
            yield ("expect",), "say what is expected: load_error, run_error or mismatch."


def _step_rules(model: Model, engine: Engine) -> Iterator[BrokenRule]:
    several_steps = model.steps is not None and model.steps > 1
    if engine.pulse and (several_steps or model.streams):
        yield ("pulse",), "pulse streams one whole signal, so it does not go with steps or windows."
    is_pulsed_reference = engine.pulse and engine.label == model.reference
    if is_pulsed_reference and any(other.pulse for other in model.engines.values() if other is not engine):
        message = "a pulsed engine is compared with a whole run, so the reference cannot be pulsed too."
        yield ("pulse",), message
    if engine.is_pinned and several_steps and _grows(model):
        yield ("prepare",), "pin fixes the input shapes, but here they grow with `step`. Remove pin."


def _grows(model: Model) -> bool:
    sizes = [size for _, spec in model.keyed_inputs for size in spec.shape or ()]
    sizes += [size for written in model.dims.values() if isinstance(written, tuple) for size in written]
    return "step" not in model.dims and any(_STEP.fullmatch(str(size)) for size in sizes)
