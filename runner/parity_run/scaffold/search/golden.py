"""Sets an entry's `golden` to the data in the model's directory, if that data matches the model."""

import os
from collections.abc import Sequence
from glob import glob
from typing import Any, NamedTuple

from parity_run.errors import UnusableError
from parity_run.evaluate.output_rules import fits
from parity_run.graph.analysis.state import find_states
from parity_run.graph.signature import Signature
from parity_run.inputs.golden import GoldenFile
from parity_run.jobs import Job
from parity_run.scaffold.candidate import CandidateSettings
from parity_run.scaffold.heuristics.carry import build_carry_settings
from parity_run.scaffold.heuristics.suite_defaults import apply_suite_defaults
from parity_run.scaffold.model_paths import TEST_DATA_SETS, list_golden_files
from parity_run.scaffold.search.trials import TrialRunner


class _GoldenData(NamedTuple):
    name: str
    step_count: int
    is_complete: bool
    """True if the data has a value for every compared output."""


def add_golden_data(
    proposal: CandidateSettings, base: Job, compared: Sequence[str], runner: TrialRunner
) -> CandidateSettings:
    """Return settings with `golden`. Suitable inputs in `proposal` are kept, so that they are tested too."""
    directory = os.path.dirname(base.model.path)
    matching, warnings = [], []
    for name in list_golden_files(base.model.path):
        try:
            matching.append(_validate_golden(os.path.join(directory, name), compared, runner.signature))
        except UnusableError as error:
            warnings.append(f"{name} lies beside the model and is not used: {error}")
    candidate = proposal
    if matching:
        golden = _build_golden_setting(matching, directory)
        if _can_keep_inputs(proposal, compared, runner):
            candidate.set_value(("golden",), golden, "stored beside the model")
            if not base.model.seed[1:]:
                candidate.set_value(
                    ("seed",),
                    list(base.model.seed),
                    "as a list, so that the other cases make their own inputs",
                )
        else:
            candidate = _build_golden_only(golden, matching, base, runner)
    candidate.warnings += warnings
    return candidate


def _can_keep_inputs(proposal: CandidateSettings, compared: Sequence[str], runner: TrialRunner) -> bool:
    # The golden outputs are valid only for the number of steps that was stored.
    if proposal.warnings or "steps" in proposal.settings:
        return False
    trial = runner.try_run(proposal)
    return trial is not None and trial.steps[0].keys() >= set(compared)


def _validate_golden(path: str, compared: Sequence[str], signature: Signature) -> _GoldenData:
    """Read the golden data at `path`. Raises UnusableError if it does not match the model."""
    golden = GoldenFile(path, signature)
    stored = {port: golden.input(port.name, 0) for port in signature.inputs}
    outputs = {name: golden.output(name, max(golden.turns - 1, 0), last=True) for name in compared}
    present = {name: values for name, values in outputs.items() if values is not None}
    stored |= {port: present[port.name] for port in signature.outputs if port.name in present}
    for port, values in stored.items():
        if values is None:
            raise UnusableError(f'it lacks the input "{port.name}"')
        expected = [dim if isinstance(dim, int) else None for dim in port.shape or ()]
        if port.shape is not None and not fits(values.shape, expected):
            raise UnusableError(f"it has the shape {list(values.shape)} for {port}")
    if not present:
        raise UnusableError("it holds none of the outputs. To feed its inputs, name it under `file`")
    return _GoldenData(os.path.basename(path), golden.turns, is_complete=len(present) == len(compared))


def _build_golden_setting(matching: Sequence[_GoldenData], directory: str) -> Any:
    names = [stored.name for stored in matching]
    sets = glob(TEST_DATA_SETS, root_dir=directory)
    if len(sets) > 1 and set(sets) <= set(names):
        names = [*(name for name in names if name not in sets), TEST_DATA_SETS]
    paths = [f"{{dir}}/{name}" for name in names]
    path = paths if len(paths) > 1 else paths[0]
    return path if all(stored.is_complete for stored in matching) else {"path": path, "allow_missing": True}


def _build_golden_only(
    golden: Any, matching: Sequence[_GoldenData], base: Job, runner: TrialRunner
) -> CandidateSettings:
    """Return settings in which `golden` also provides the inputs."""
    candidate = CandidateSettings()
    candidate.set_value(("golden",), golden, "stored beside the model; it gives the inputs too")
    states = find_states(runner.signature)
    if states and all(stored.step_count > 1 for stored in matching):
        candidate.set_value(
            ("carry",), build_carry_settings(states, runner.signature), "each engine feeds back its own state"
        )
    elif states:
        candidate.warnings.append(
            f'the stored data is of one call, so "{states[0].input.name}" is not carried as state'
        )
    apply_suite_defaults(candidate, base, runner.signature, prefer_defaults=False)
    candidate.is_runnable = runner.try_run(candidate) is not None
    return candidate
