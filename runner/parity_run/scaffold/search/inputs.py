"""Tries candidate inputs on the baseline runtime until one gives outputs that can be compared."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import chain, product

from parity_run.errors import some
from parity_run.graph.analysis.container_outputs import find_tensor_cut, list_container_outputs
from parity_run.graph.analysis.input_usage import find_input_usages
from parity_run.graph.index import GraphIndex
from parity_run.graph.protos import read_model
from parity_run.graph.signature import Port, Signature, read_signature
from parity_run.jobs import Job
from parity_run.scaffold.candidate import CandidateSettings, EntryRequest, Settings
from parity_run.scaffold.heuristics.proposals import iter_proposals
from parity_run.scaffold.heuristics.suite_defaults import apply_suite_defaults, has_input_defaults
from parity_run.scaffold.jobs import build_job, has_suite_default
from parity_run.scaffold.search.golden import add_golden_data
from parity_run.scaffold.search.trials import (
    TRIAL_ERRORS,
    NanError,
    TrialRunner,
    UnsuitableInputsError,
    open_trial_runner,
)
from parity_run.scaffold.search.widening import relax_masks
from parity_run.scaffold.writing.yaml_text import format_flow
from parity_run.sessions.faults import EngineError
from parity_run.sessions.host import Host

_MAX_FACTORS = 4
_MAX_SCALARS = 3
_MAX_UNSUITABLE_RUNS = 16


def find_inputs(request: EntryRequest, host: Host) -> CandidateSettings:
    """Return the first candidate that works, or else the most likely one with a warning."""
    base = build_job(request, {})
    signature = read_signature(base.model.path)
    containers = [] if base.model.cut or base.model.outputs else list_container_outputs(signature)
    cut = find_tensor_cut(GraphIndex(read_model(base.model.path)), signature) if containers else []
    with open_trial_runner(request, host, cut) as runner:
        candidate = _InputSearch(base, runner).find_best()
        if request.with_engines and candidate.is_runnable:
            relax_masks(candidate, runner)
        if not has_suite_default(request, "golden"):
            compared = cut or base.model.cut or [port.name for port in signature.outputs]
            candidate = add_golden_data(candidate, base, compared, runner)
    if containers:
        _set_cut(candidate, cut, containers[0], request.with_engines)
    return candidate


def _set_cut(candidate: CandidateSettings, cut: list[str], containers: Port, may_edit: bool) -> None:
    """Set `cut`, or only warn if `may_edit` is False: a model without a suite is loaded unmodified."""
    reason = f'the {containers.dtype} "{containers.name}" is no tensor, so it cannot be compared'
    if not cut:
        candidate.warnings.append(f"{reason}. Write a `cut` with the tensors that it is made of")
    elif may_edit:
        candidate.set_value(("cut",), cut, reason)
    else:
        candidate.warnings.append(
            f"{reason}. `parity-run init` writes a suite with `cut: {format_flow(cut)}`, before it"
        )


class _InputSearch:
    def __init__(self, base: Job, runner: TrialRunner) -> None:
        self._base, self._runner = base, runner
        self._signature = runner.signature

    def find_best(self) -> CandidateSettings:
        candidates = self._iter_candidates()
        most_likely = next(candidates)
        if fault := self._runner.get_load_fault():
            most_likely.warnings.append(f"the inputs were not tried, since {fault}")
            return most_likely
        pending = chain([most_likely], candidates)
        errors: dict[str, Exception] = {}
        while candidate := next(pending, None):
            key = repr(candidate.settings)
            if key in errors:
                continue
            try:
                return self._evaluate(candidate)
            except TRIAL_ERRORS as error:
                errors[key] = error
                if isinstance(error, NanError):
                    positive = _use_positive_floats(candidate, self._signature)
                    pending = chain([positive], _iter_scalar_variants(candidate, self._signature), pending)
            if _exceeds_budget(list(errors.values())):
                break
        first = next(iter(errors.values()))
        most_likely.warnings.append(
            f"no guess at the inputs works, so write them yourself. With these, {first}"
        )
        return most_likely

    def _iter_candidates(self) -> Iterator[CandidateSettings]:
        """Yield the candidates that follow the suite's defaults, and then those that override them."""
        usages = find_input_usages(GraphIndex(read_model(self._base.model.path)))
        rounds = [True, False] if has_input_defaults(self._base) else [False]
        for defaults_win in rounds:
            for candidate in iter_proposals(self._signature, usages):
                apply_suite_defaults(candidate, self._base, self._signature, defaults_win)
                yield candidate

    def _evaluate(self, candidate: CandidateSettings) -> CandidateSettings:
        """Run `candidate`, and return it with warnings about its outputs. Raises one of TRIAL_ERRORS."""
        outputs = self._runner.run(candidate)
        candidate.is_runnable = True
        if outputs.find_differing_outputs(self._runner.run(candidate)):
            return self._disable_noise(candidate)
        changed = outputs.find_differing_outputs(self._runner.run(candidate, seed_offset=1))
        floats = [name for name, values in outputs.steps[0].items() if values.dtype.kind == "f"]
        insensitive = [name for name in floats if name not in changed]
        advice = "Give the model real data with `file`"
        if not changed:
            candidate.warnings.append(
                f"the outputs hardly depend on the inputs, so a pass proves little. {advice}"
            )
        elif insensitive:
            candidate.warnings.append(
                f"some outputs hardly depend on the inputs: {some(insensitive, 3)}. {advice}"
            )
        return candidate

    def _disable_noise(self, candidate: CandidateSettings) -> CandidateSettings:
        """Try zeros in short input vectors, since many models scale their random numbers by an input."""
        for port in self._signature.inputs:
            for factors in _list_zeroed_factors(candidate, port):
                deterministic = deepcopy(candidate)
                deterministic.set_value(
                    ("inputs", port.name), {"value": factors}, "the zeros turn its noise off"
                )
                with suppress(UnsuitableInputsError, EngineError):
                    if not self._runner.run(deterministic).find_differing_outputs(
                        self._runner.run(deterministic)
                    ):
                        return deterministic
        candidate.warnings.append(
            "two runs on the same inputs differ. `cut` the model before its random operators"
        )
        return candidate


def _exceeds_budget(errors: list[Exception]) -> bool:
    """Return True after a timeout or too many complete runs. Rejected inputs are cheap and do not count."""
    if any(isinstance(error, EngineError) and error.fault.kind == "timeout" for error in errors):
        return True
    return sum(isinstance(error, UnsuitableInputsError) for error in errors) >= _MAX_UNSUITABLE_RUNS


def _list_zeroed_factors(candidate: CandidateSettings, port: Port) -> list[list[int]]:
    """Return each way to zero elements of a short vector of ones, with the fewest zeros first."""
    is_ones = candidate.settings.get("inputs", {}).get(port.name) == {"fill": 1}
    if not is_ones or "float" not in port.dtype or not port.shape or len(port.shape) > 1:
        return []
    (count,) = port.shape
    if not isinstance(count, int) or count > _MAX_FACTORS:
        return []
    choices = [list(factors) for factors in product((1, 0), repeat=count) if 0 in factors]
    return sorted(choices, key=lambda factors: factors.count(0))


def _use_positive_floats(candidate: CandidateSettings, signature: Signature) -> CandidateSettings:
    """Return a copy of `candidate` with positive floats, for a model that takes a logarithm or a root."""
    candidate = deepcopy(candidate)
    for port, spec in _find_random_float_inputs(candidate, signature).items():
        candidate.set_value(("inputs", port.name), spec | {"uniform": [0.1, 1]}, "negative values give NaN")
    return candidate


def _iter_scalar_variants(candidate: CandidateSettings, signature: Signature) -> Iterator[CandidateSettings]:
    """Yield copies with other values for float scalars, which are often limits or rates outside [-1, 1]."""
    random_inputs = _find_random_float_inputs(candidate, signature)
    scalars = [port for port in random_inputs if port.shape is not None and set(port.shape) <= {1}]
    if not 0 < len(scalars) <= _MAX_SCALARS:
        return
    for numbers in product((1, 1000), repeat=len(scalars)):
        changed = deepcopy(candidate)
        for port, number in zip(scalars, numbers, strict=True):
            changed.set_value(("inputs", port.name), {"fill": number}, "noise here gives NaN: check this")
        yield changed


def _find_random_float_inputs(candidate: CandidateSettings, signature: Signature) -> dict[Port, Settings]:
    """Return the float inputs for which `candidate` configures no values, each with its settings."""
    specs = {port: candidate.settings.get("inputs", {}).get(port.name) or {} for port in signature.inputs}
    return {port: spec for port, spec in specs.items() if "float" in port.dtype and spec.keys() <= {"shape"}}
