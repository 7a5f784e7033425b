"""Format findings as the messages of a diagnosis."""

import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from parity_run.diagnose.core.findings import (
    Conclusion,
    Evidence,
    Finding,
    FindingKind,
    ModelDefect,
    NamedNode,
    NodeProblem,
    Oracle,
    StopReason,
)
from parity_run.engines import WITNESSES
from parity_run.engines.protocol import Checkpoint, SourceCall
from parity_run.errors import some
from parity_run.report.text import plural
from parity_run.results import CaseResult, Fault, LayerError, NodeCheck

MAX_LISTED_LAYERS = 5
_MAX_LISTED_NAMES = 4
_BUDGET_HINT = "`parity-run diagnose` has more; `--budget` sets it."
_FAULT_VERBS = {"refused": "fails", "crash": "crashes", "timeout": "hangs"}


def format_finding(finding: Finding[FindingKind]) -> str:
    message = MESSAGES[finding.kind]
    return message if isinstance(message, str) else message(**finding.values)


def format_sharing_warning(weight_count: int, has_inputs: bool) -> str:
    """Return a warning that names the user's data in a reproducer, or "" if it contains none."""
    contents = []
    if weight_count:
        contents.append(f"weights or constants of your model ({plural(weight_count, 'number')})")
    if has_inputs:
        contents.append("data from your inputs")
    return f"It holds {' and '.join(contents)}: look before you share it." if contents else ""


def _format_node(node: NamedNode | LayerError) -> str:
    return f'{node.op} "{node.name}"'


def _format_nodes(nodes: Sequence[NamedNode]) -> str:
    names = list(map(_format_node, nodes))
    if len(names) > _MAX_LISTED_NAMES:
        return f"{len(names)} nodes, from {names[0]} to {names[-1]}"
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _format_failing_nodes(nodes: Sequence[NamedNode]) -> str:
    return f"{_format_nodes(nodes)} alone" if len(nodes) == 1 else f"{_format_nodes(nodes)}, taken together"


def _format_layer_nodes(nodes: Sequence[NamedNode]) -> str:
    return some(list(map(_format_node, nodes)), MAX_LISTED_LAYERS)


def _format_location(nodes: Sequence[NamedNode]) -> str:
    return f" at {_format_nodes(nodes)}" if nodes else ""


def _format_fault(fault: Fault) -> str:
    return f"{fault.engine} {_FAULT_VERBS[fault.kind]} at stage {fault.stage}"


def _format_sizes(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def _format_oracles(oracles: Sequence[Oracle]) -> str:
    return " and ".join(f"{label} ({version})" if version else label for label, version in oracles)


def _format_subject(oracle: Oracle) -> str:
    """Format `oracle` to start a sentence. A one-word label is a runtime name and keeps its case."""
    text = _format_oracles([oracle])
    return text[0].upper() + text[1:] if " " in text.partition(" (")[0] else text


def _format_percentage(error: float | None) -> str:
    return "not finite" if error is None else f"{error * 100:.3g}%"


def _format_difference(tensor: str, error: float | None) -> str:
    if error is None:
        return f'"{tensor}" has another shape, or a NaN or infinity on one side'
    return f'"{tensor}" differs by {_format_percentage(error)}'


def _format_yaml_value(value: object) -> str:
    return f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)


def _format_submodule(call: SourceCall) -> str:
    return f"{call.path} ({call.kind})" if call.path else f"the model's own code ({call.kind})"


def _format_state_counts(checks: Sequence[NodeCheck]) -> str:
    counts = Counter[str](check.state for check in checks)
    return ", ".join(f"{counts[state]} {state}" for state in ("right", "wrong", "failed", "unchecked"))


def _format_node_checks(
    candidate: str,
    reference: str | None,
    cumulative: bool,
    checks: Sequence[NodeCheck],
    completed_steps: int = 1,
    step_count: int = 1,
    nodes: Sequence[NamedNode] = (),
) -> str:
    """Summarize `diagnose --nodes`. `reference` is None if the expected values are from a golden file."""
    mode = "with errors flowing on" if cumulative else "each alone"
    if step_count > 1:
        mode += f" over {completed_steps} of {step_count} steps"
    counts = _format_state_counts(checks)
    return f"nodes of {candidate} against {reference or 'the golden file'}, {mode}: {counts}."


def _format_isolated_checks(checks: Sequence[NodeCheck]) -> str:
    text = f"Each node alone, on the reference's inputs: {_format_state_counts(checks)}."
    if any(check.state == "wrong" for check in checks):
        return f"{text} Rounding explains those, or they do no harm."
    return text


def _format_agreement(candidate: str, reference: str, first_nan: NamedNode | None, step: int) -> str:
    agreement = f"{candidate} and {reference} agree"
    if first_nan:
        return f"{agreement}, and both give NaN. The first is made by {_format_node(first_nan)}"
    if step:
        return (
            f"{agreement} at this step when they start from the same state, so the difference comes in with "
            "the state. `parity-run diagnose --nodes` checks every step"
        )
    return f"{agreement} when the graph is run again with only the outputs that differed"


def _format_unconfirmed_golden(candidate: str, oracle: str, engines_agree: bool, recorded: bool) -> str:
    """Describe a golden file that no engine matches. `recorded` means that `parity-run record` wrote it."""
    if not engines_agree:
        return f"{oracle} gives neither the stored values nor those of {candidate}"
    agreement = f"{candidate} and {oracle} agree with each other, and not with the stored values"
    if recorded:
        return f"{agreement}, so the golden file may be stale"
    return (
        f"{agreement}. If those come from the source model, the export differs from it, or the inputs were "
        "prepared in another way"
    )


def _format_partial_workaround(
    engine: str, settings: Mapping[str, Any], failures: Sequence[CaseResult]
) -> str:
    change = ", ".join(f"`{key}: {_format_yaml_value(value)}`" for key, value in settings.items())
    names = some([result.name for result in failures], _MAX_LISTED_NAMES)
    first = failures[0]
    reason = ", since the outputs differ" if first.compared else ""
    if first.fault and first.fault.kind in _FAULT_VERBS:
        reason = f", since {_format_fault(first.fault)}"
    return (
        f"With {change} on {engine} this failure is gone, but that only gets further: "
        f"{names} {'is' if len(failures) == 1 else 'are'} red{reason}."
    )


def _format_export_divergence(
    source: str, call: SourceCall, fused: SourceCall | None, nodes: Sequence[NamedNode] = ()
) -> str:
    alternative = f" or {_format_submodule(fused)}, which the exporter fused" if fused else ""
    return f"the export first differs from {source} in {_format_submodule(call)}{alternative}."


def _format_checkpoint(call: SourceCall, checkpoint: Checkpoint, distance: float) -> str:
    producer = checkpoint.maker
    subject = "It" if producer.path == call.path else f"Then {_format_submodule(producer)}"
    verb = "returns" if checkpoint.enters is None else f"calls {checkpoint.enters} with"
    start = f"{subject} {verb} a {checkpoint.values.dtype}{list(checkpoint.values.shape)}"
    if math.isinf(distance):
        return f"{start}, and the file has nothing like it."
    return f"{start}, and the nearest in the file is {_format_percentage(distance)} off."


def _format_layer_errors(layers: Sequence[LayerError], sample_count: int) -> str:
    worst = [f"{_format_node(layer)} {_format_percentage(layer.error)}" for layer in layers]
    samples = f", on {sample_count} samples" if sample_count > 1 else ""
    return f"The error that each layer adds by itself{samples}: {', '.join(worst[:MAX_LISTED_LAYERS])}."


def _format_exclusion_trial(engine: str, agreeing_count: int, sample_count: int) -> str:
    result = f"{agreeing_count:,} of {sample_count:,} samples" if sample_count > 1 else "the outputs"
    return f"That was tested on {engine}, with those layers taken from the float file: {result} agree."


def _format_exclusion_argument(precision: str, names: Sequence[str]) -> str:
    is_quantized = precision == "quantised"
    verb, key = ("Quantise", "nodes_to_exclude") if is_quantized else ("Convert", "node_block_list")
    return f"{verb} again as before, adding {key}={json.dumps(names, ensure_ascii=False)}"


MESSAGES: dict[FindingKind, str | Callable[..., str]] = {
    Conclusion.NOT_STARTED: f"the time for diagnosis ran out before this case. {_BUDGET_HINT}",
    Conclusion.NO_WORKER: lambda error: str(error),
    Conclusion.NO_PROGRESS: "the search did not get far.",
    Conclusion.NO_FAILING_SUBGRAPH: "no part of the graph was seen to fail in the same way.",
    Conclusion.NO_EXPLAINING_SUBGRAPH: "no part of the graph was found that explains the difference.",
    Conclusion.SMALLEST_SUBGRAPH: lambda subgraph: (
        f"the smallest graph found that fails has {_format_nodes(subgraph)}."
    ),
    Conclusion.ENGINE_FAILS: lambda fault, nodes: (
        f"{_format_fault(fault)} on {_format_failing_nodes(nodes)}."
    ),
    Conclusion.ENGINE_FAILS_WITHOUT_NODES: lambda fault: (
        f"{_format_fault(fault)} whatever the nodes: the cause is in the inputs' types and shapes, or the "
        "opset."
    ),
    Conclusion.ENGINES_DIFFER: lambda candidate, reference, blame, nodes: (
        (f"{blame} is wrong" if blame else f"{candidate} and {reference} differ")
        + f" on {_format_failing_nodes(nodes)}."
    ),
    Conclusion.NONDETERMINISTIC: lambda nodes: (
        f"the outputs depend on chance, through {_format_nodes(nodes)}."
    ),
    Conclusion.ROUNDING_ACCUMULATES: lambda nodes: (
        f"no node is at fault: rounding grows, from {_format_nodes(nodes)} on."
    ),
    Conclusion.NODES_CHECKED: _format_node_checks,
    Conclusion.SOURCE_MODEL_FAILS: lambda source: (
        f"{source} runs the source model, so the cause is in that code or its inputs, and in no node."
    ),
    Conclusion.EXPORT_DIFFERS: lambda source: f"the model's file does not compute what {source} does.",
    Conclusion.EXPORT_DIVERGES: _format_export_divergence,
    Conclusion.EXPORT_DRIFTS: lambda source, call, distance: (
        f"the export drifts from {source} little by little, as rounding does, and is "
        f"{_format_percentage(distance)} off in {_format_submodule(call)}. No submodule stands out."
    ),
    Conclusion.FILES_DIFFER: lambda candidate, reference: (
        f"the file of {candidate} differs from that of {reference}."
    ),
    Conclusion.FILES_DIVERGE: lambda candidate, reference, nodes: (
        f"the file of {candidate} parts from that of {reference} at {_format_layer_nodes(nodes)}."
    ),
    Conclusion.FILES_DRIFT: lambda candidate, reference: (
        f"no node of the file of {candidate} differs by itself from that of {reference}: rounding grows."
    ),
    Conclusion.FILE_NODES_CHECKED: lambda candidate, reference, cumulative, checks, nodes: (
        _format_node_checks(f"the file of {candidate}", f"the file of {reference}", cumulative, checks)
    ),
    Conclusion.LAYERS_RANKED: lambda candidate, precision: (
        f"the file of {candidate} loses too much as a {precision} model. The search ended before it found "
        "layers to leave in float."
    ),
    Conclusion.PASSES_WITH_FLOAT_LAYERS: lambda candidate, precision, layer_count, baseline, nodes: (
        f"the file of {candidate} loses too much as a {precision} model. With {len(nodes)} of its "
        f"{layer_count} layers in float, it passes{f' on {baseline}' if baseline else ''}."
    ),
    Conclusion.FAILS_WITH_ALL_FLOAT_LAYERS: lambda candidate, precision, layer_count, nodes: (
        f"the file of {candidate} fails even with all its {layer_count} {precision} layers in float."
    ),
    # A model defect states what is wrong with the file, and what to change in the export.
    ModelDefect.WRONG_DECLARED_SHAPE: lambda tensor, actual_shape, nodes=(): (
        f'the file is not valid ONNX{_format_location(nodes)}: "{tensor}" is declared with another shape '
        f"than it has, {actual_shape}. Export it again with that size open, or remove the stale shape."
    ),
    ModelDefect.CHECKER_ERROR: lambda error, nodes=(): (
        f"the file is not valid ONNX{_format_location(nodes)}: {error.rstrip('.')}. Export it again, and "
        "check it with `onnx.checker.check_model(path, full_check=True)`."
    ),
    ModelDefect.PRIVATE_OPERATOR: lambda domain, op, nodes=(): (
        f"the file uses {domain}.{op}{_format_location(nodes)}, which is no part of ONNX, so no other engine "
        "has to run it. Export it with standard operators, and without one runtime's optimisations."
    ),
    ModelDefect.UNSUPPORTED_SIZES: lambda runs_at, fails_at, nodes=(): (
        f"the file leaves {' and '.join(runs_at)} open, and runs at {_format_sizes(runs_at)}, but at "
        f"{_format_sizes(fails_at)} even {next(iter(WITNESSES))} fails{_format_location(nodes)}. If tracing "
        "froze the size, take it from the tensor's shape and export again; if the model needs it, declare it "
        "or narrow `dims`. `pin` only hides this."
    ),
    ModelDefect.TRAINING_MODE: lambda nodes=(): (
        f"the file was exported in training mode, which shows{_format_location(nodes)}. Engines differ in "
        "whether they heed that. Switch the model to evaluation, as with `model.eval()`, and export it again."
    ),
    # A stop reason is a clause without a final period, because it can also be part of SEARCH_STOPPED.
    StopReason.NO_OTHER_RUNTIME: (
        "no other runtime runs this model, so there is nothing to hold its pieces against"
    ),
    StopReason.NO_INTERMEDIATE_TENSORS: "no engine runs this graph with its inner tensors laid open",
    StopReason.OUT_OF_MEMORY: "there is too little memory",
    StopReason.FAULT_OUTSIDE_ENGINE: lambda fault: (
        f"{'A lack of memory' if fault.kind == 'memory' else 'A failure of `prepare`'} need not be the fault "
        f"of {fault.engine}, so no search was made"
    ),
    StopReason.TIMEOUT_NOT_REPRODUCED: lambda engine: (
        f"{engine} does finish when it is tried again. Raise `timeout`"
    ),
    StopReason.MISMATCH_NOT_REPRODUCED: _format_agreement,
    StopReason.FAILS_ON_REFERENCE: lambda candidate, reference: (
        f"the case fails too when {reference} runs the file of {candidate}. Most likely the two files differ"
    ),
    StopReason.GOLDEN_UNCONFIRMED: _format_unconfirmed_golden,
    StopReason.SEARCH_ERROR: lambda error: str(error),
    StopReason.INTERNAL_ERROR: lambda error: f"parity-run itself failed: {error!r}. Please report this",
    Evidence.ONES_AS_INPUTS: "The suite gives no usable inputs, so ones stood in for them.",
    Evidence.STEP_EXAMINED: lambda step, engine: (
        f"Step {step} was examined, with the state that {engine} had by then."
    ),
    Evidence.MISSING_CARRIED_OUTPUT: lambda engine, output: (
        f'{engine} gives no "{output}" to carry to the next step.'
    ),
    Evidence.MINIMAL: "With any one of these nodes taken out, that no longer happens.",
    Evidence.FAILS_WITHOUT_NODES: "It fails in the same way on a graph that only hands those inputs on.",
    Evidence.NEEDS_SYMBOLIC_SHAPES: (
        "It takes the file's named dimensions or shape hints: with real shapes alone it is gone."
    ),
    Evidence.INSIDE_BRANCH: lambda node_name: (
        f'The search went on inside the branch that If "{node_name}" takes.'
    ),
    Evidence.STAYS_IN_BRANCH: "What differs there does not reach the branch's outputs.",
    Evidence.REDUCED_DIFFERENCE: lambda output: f"On the reduced graph, {output.message}.",
    Evidence.REACHES_OUTPUTS: "That difference is enough to fail the model's outputs.",
    Evidence.HARMLESS_DIFFERENCE: lambda nodes: (
        f"The engines also differ, harmlessly, on {_format_nodes(nodes)}."
    ),
    Evidence.SIMILAR_FAILURES: lambda nodes: f"The same happens on {_format_nodes(nodes)}.",
    Evidence.MORE_CAUSES: "It still fails without the nodes that are named here, so there are more causes.",
    Evidence.UNEXPLAINED_OUTPUTS: lambda outputs: (
        "What was found does not explain all of the difference in "
        f"{some([f'"{name}"' for name in outputs], _MAX_LISTED_NAMES)}."
    ),
    Evidence.NODES_CHECKED_IN_ISOLATION: _format_isolated_checks,
    Evidence.INTERMITTENT_FAILURE: "That graph does not fail every time, so nobody is blamed.",
    Evidence.RUNS_DIFFER: lambda engine, tensor: (
        f'Two runs of {engine} on the same inputs differ in "{tensor}".'
    ),
    Evidence.RANDOM_VALUES_DIFFER: "The engines draw different numbers there.",
    Evidence.ROUNDING_EXPLAINS: lambda nodes: f"Rounding explains a difference on {_format_nodes(nodes)}.",
    Evidence.NEAR_ROUNDING: "Nobody is blamed, since some tens of rounding steps would do as much.",
    Evidence.NOISE_MEASURED: lambda engine, tensor, noise, difference: (
        f'Disturbing {engine} by one rounding step at each node moves "{tensor}" by {noise:.2g}. '
        f"The engines differ there by {difference:.2g} (both RMS)."
    ),
    Evidence.LONG_SUM: lambda term_count: (
        f"A sum of up to {term_count:,} terms is rounded once a term, so it was disturbed more."
    ),
    Evidence.ONE_QUANTIZATION_STEP: "The engines are one step of the quantised values apart, and no more.",
    Evidence.FUSED_QUANTIZATION_STEP: (
        "Nobody is blamed, since nodes that are run as one may round that much otherwise."
    ),
    Evidence.UNDEFINED_CAST: lambda op, dtype: (
        f"Nobody is blamed, since ONNX leaves a {op} of values that {dtype} cannot hold undefined."
    ),
    Evidence.AGREES_IN_FULL_PRECISION: lambda engine: (
        f"Nobody is blamed, since {engine} agrees in float32: float16 may be unable to hold the values."
    ),
    Evidence.ORACLE_FAILS: lambda oracle, known_limitation: (
        _format_subject(oracle)
        + (f" abstains: {known_limitation}." if known_limitation else " cannot run this graph.")
    ),
    Evidence.ORACLE_BETWEEN_ENGINES: lambda oracle: f"{_format_subject(oracle)} lies between the two.",
    Evidence.ORACLE_FAR_FROM_BOTH: lambda oracle: f"{_format_subject(oracle)} is near neither.",
    Evidence.ORACLE_AGREES: lambda oracle, right, wrong: (
        f"{_format_subject(oracle)} agrees with {right}, and not with {wrong}."
    ),
    Evidence.ORACLE_WITHIN_ONE_STEP: lambda oracle, right, wrong: (
        f"{_format_subject(oracle)} is one quantisation step from {right}, and far from {wrong}."
    ),
    Evidence.ORACLE_MUCH_CLOSER: lambda oracle, right, wrong: (
        f"{_format_subject(oracle)} is over ten times nearer to {right} than to {wrong}."
    ),
    Evidence.IGNORES_ATTRIBUTES: lambda engine, other_engine, attributes, node: (
        f"{engine} ignores {' and '.join(f'`{name}`' for name in attributes)} of {_format_node(node)}: with "
        f"that taken away its output stays the same, while that of {other_engine} changes, and the two agree."
    ),
    Evidence.CONTRADICTS_ITSELF: lambda engine: (
        f"{engine} contradicts itself: node by node, it gives the values of the others."
    ),
    Evidence.RUNS_ON_ORACLES: lambda oracles, is_standard: (
        f"The graph {'is valid ONNX, and it ' if is_standard else ''}runs on {_format_oracles(oracles)}."
    ),
    Evidence.FAILS_ON_ORACLES: lambda oracles: (
        f"Nobody is blamed, since it fails on {_format_oracles(oracles)} too. The model or its inputs may be "
        "at fault."
    ),
    Evidence.BLAME_UNDECIDED: "That does not settle which engine is wrong.",
    Evidence.NO_WORKAROUND: lambda tried_count: (
        f"No cure was found among the settings that were tried ({tried_count})."
    ),
    Evidence.PARTIAL_WORKAROUND: _format_partial_workaround,
    Evidence.POSSIBLE_CUT: lambda tensor, compared_count, node_count: (
        f"Not a cure, and not tried: `cut: [{json.dumps(tensor)}]` would compare {compared_count} of the "
        f"{node_count} nodes, and leave the rest unchecked."
    ),
    Evidence.REPRODUCED: lambda weight_count, has_inputs: (
        f"The reproducer was run, and fails again. {format_sharing_warning(weight_count, has_inputs)}".strip()
    ),
    Evidence.NOT_REPRODUCED: "There is no reproducer: written out as a suite, the graph did not fail again.",
    Evidence.REPRODUCER_UNWRITABLE: lambda error: (
        f"The reproducer cannot be written: {error}. `--out` names another folder."
    ),
    Evidence.NO_TIME_TO_MINIMIZE: (
        "Time ran out before the graph was as small as it can be. `--budget` gives more."
    ),
    Evidence.NO_TIME_TO_SEARCH_AGAIN: "There was no time to search again without those nodes.",
    Evidence.NO_TIME_FOR_WORKAROUNDS: "There was no time to try every cure.",
    Evidence.SEARCH_INCOMPLETE: "The search was cut short. `--budget` gives it more time.",
    Evidence.OUT_OF_TIME: f"The time for diagnosis ran out. {_BUDGET_HINT}",
    Evidence.WORKER_DIED: "The search ended early, most likely for lack of memory.",
    Evidence.SEARCH_STOPPED: lambda reason: f"The search went no further: {format_finding(reason)}.",
    Evidence.TRACEBACK: lambda text: text,
    Evidence.EXPORT_FAILS_ON_BASELINE: lambda baseline: (
        f"The case fails too when {baseline} runs the model's file."
    ),
    Evidence.SOURCE_MODEL_RUNS: lambda source, call, fused: (
        f"With these inputs {source} runs, and {_format_export_divergence(source, call, fused)}"
        + (f" See {call.file}:{call.line}." if call.file else "")
    ),
    Evidence.CHECKPOINT_DIFFERS: _format_checkpoint,
    Evidence.EARLIER_CHECKPOINTS_AGREE: lambda count: (
        f"The file agrees on {plural(count, 'tensor')} that the submodules pass before that."
    ),
    Evidence.UNCALLED_SUBMODULE: lambda source, path: (
        f"The file runs {path} there, which {source} does not call for these inputs."
    ),
    Evidence.NO_NODE_SCOPES: "The file does not tell which nodes stand for it.",
    Evidence.NO_NODES_FOR_SUBMODULE: "The file has no node for that work.",
    Evidence.INSPECT_SUBMODULE: lambda call: (
        f"Look {f'at {call.file}:{call.line}' if call.file else 'there'} for a size or a branch that tracing "
        "froze, or for weights that changed since."
    ),
    Evidence.FILES_FAIL_ON_BASELINE: lambda baseline: f"The case fails too when {baseline} runs both files.",
    Evidence.FILES_RAN_ON_BASELINE: lambda baseline, step, step_count: (
        f"Both files ran on {baseline}{f', at step {step} alone' if step_count > 1 else ''}."
    ),
    Evidence.ENGINE_ALSO_DEVIATES: lambda candidate, baseline: (
        f"Besides, on its own file {candidate} is further from {baseline} than the files are from each "
        "other. To find out why, check that file as a model of its own."
    ),
    Evidence.LAYER_ERRORS: _format_layer_errors,
    Evidence.FLOAT_LAYER_DIFFERS: lambda nodes: (
        f"The files also differ at {_format_layer_nodes(nodes)}, which is in float in both."
    ),
    Evidence.EXCLUSION_TESTED: _format_exclusion_trial,
    Evidence.EXCLUSION_NOT_MINIMAL: "Fewer may do: the search ended before it had tried without each.",
    Evidence.EXCLUSION_HAS_UNNAMED_NODES: (
        "Some of these nodes have no name of their own. To exclude them, name them in the float file."
    ),
    Evidence.EXCLUSION_ARGUMENT: _format_exclusion_argument,
    Evidence.CORRESPONDING_NODES: lambda nodes: f"There the second file has {_format_layer_nodes(nodes)}.",
    Evidence.LAYER_OUTPUT_DIFFERS: lambda tensor, error: (
        f"From the same inputs, {_format_difference(tensor, error)}."
    ),
    Evidence.LAYER_FAILS_OUTPUTS: "That difference alone makes the outputs fail.",
    Evidence.OTHER_LAYER_DIFFERS: lambda nodes, tensor, error, fails_outputs: (
        f"They also part at {_format_layer_nodes(nodes)}: {_format_difference(tensor, error)}, "
        + ("which also makes the outputs fail." if fails_outputs else "which alone does no harm.")
    ),
    Evidence.TENSORS_MATCHED: lambda matched_count, tensor_count: (
        f"{matched_count:,} of the first file's {tensor_count:,} tensors were matched by their values."
    ),
    NodeProblem.RANDOM_OUTPUTS: "its values are random",
    NodeProblem.NOT_STREAMING: "it does not work on streams alone",
    NodeProblem.EMPTY_OUTPUTS: "its outputs are empty",
    NodeProblem.UNKNOWN_INPUT: lambda tensor: f'no value is known of its input "{tensor}"',
    NodeProblem.UNKNOWN_OUTPUT: lambda tensor: f'no value is known of its output "{tensor}"',
    NodeProblem.NO_CORRESPONDING_NODE: "nothing in the other file was matched with it",
    NodeProblem.FAILED: lambda message, step: message if step is None else f"step {step}: {message}",
}
"""The message for each kind of finding: a string, or a function of the finding's values."""
