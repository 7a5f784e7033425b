"""Plans a run whose targets include model files. Each becomes its own suite, with inferred inputs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from parity_run.plan import Plan, Selection, make_plan
from parity_run.plan.paths import flatten
from parity_run.process.pool import Pool
from parity_run.report.text import one_line
from parity_run.scaffold.candidate import CandidateSettings
from parity_run.scaffold.dispatch import infer_inputs
from parity_run.scaffold.model_paths import format_model_path
from parity_run.scaffold.writing.yaml_text import format_settings
from parity_run.shell import command_line
from parity_run.suite import Suite, suite_from_data


def plan_with_models(
    pool: Pool,
    suites: Sequence[Suite],
    models: Sequence[Path],
    targets: Sequence[Path],
    selection: Selection,
    log: Callable[[str, bool], None],
) -> Plan:
    """Plan `suites` and `models`, which together are the command's `targets`.

    `log` receives each message, and whether it is a warning.
    """
    distinct = list({os.path.realpath(model): model for model in models}.values())
    names = _assign_suite_names(distinct, suites)
    guessed = []
    for model, candidate in zip(distinct, infer_inputs(pool, distinct), strict=True):
        _log_candidate(model, candidate, log)
        suite = suite_from_data(
            {"models": [{"path": format_model_path(model), **candidate.settings}]}, str(model)
        )
        # A name with a numeric suffix is reproducible only with the same targets.
        command = "" if names[model] == model.stem else _format_command(targets, selection)
        guessed.append(replace(suite, name=names[model], command=command))
    plan = make_plan([*suites, *guessed], selection)
    bare = set(names.values())
    return replace(plan, jobs=[replace(job, guessed=job.suite in bare) for job in plan.jobs])


def _assign_suite_names(models: Sequence[Path], suites: Sequence[Suite]) -> dict[Path, str]:
    """Name each model's suite after the file's stem, with a numeric suffix if that name is in use."""
    used_names = {flatten(suite.name) for suite in suites}
    names = {}
    for model in models:
        choices = chain([model.stem], (f"{model.stem}_{number}" for number in count(2)))
        names[model] = next(name for name in choices if flatten(name) not in used_names)
        used_names.add(flatten(names[model]))
    return names


def _log_candidate(model: Path, candidate: CandidateSettings, log: Callable[[str, bool], None]) -> None:
    display_name = one_line(str(model))
    if candidate.settings:
        heading = (
            f"{display_name}: guessed these inputs, and loads as shipped. `parity-run init` writes a suite."
        )
        log("\n    ".join([heading, *format_settings(candidate)]), False)
    for text in (*candidate.warnings, *candidate.failures):
        log(f"{display_name}: warning: {text}", True)


def _format_command(targets: Sequence[Path], selection: Selection) -> str:
    first, *others = map(str, targets)
    arguments = [f"./{other}" if other.startswith("-") else other for other in others]
    return f"{selection.command(first)} {command_line(arguments)}".rstrip()
