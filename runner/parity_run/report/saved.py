"""Runs that `--json` saved: their schema, reading them, and joining shards into the whole run."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from parity_run.errors import UsageError, some
from parity_run.report.summary import group, model_of
from parity_run.results import CaseResult, Changes, Difference, Run, Shard


@cache
def _adapter() -> TypeAdapter[Run]:
    return TypeAdapter(Run)


def results_schema() -> dict[str, Any]:
    # Reading the docstrings is slow, so only this asks for it. A dataclass takes no `config`; a list does.
    definitions = TypeAdapter(list[Run], config={"use_attribute_docstrings": True}).json_schema()["$defs"]
    schema = {"$defs": definitions, **definitions.pop("Run")}
    schema["required"].insert(0, "version")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def read_run(path: Path) -> Run:
    advice = "Give a file that `parity-run --json` wrote."
    try:
        # pydantic's own parser refuses lone surrogates, which file names and engines' messages can hold.
        data = json.loads(path.read_bytes(), parse_constant=_refuse)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}. {advice}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: is not JSON: {error}. {advice}") from error
    if not isinstance(data, dict) or "version" not in data:
        raise UsageError(f"{path}: is not the record of a run. {advice}")
    try:
        return _adapter().validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UsageError(f"{path}: {where}: {first['msg']}. {advice}") from error


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON number")


def merge(runs: Sequence[Run]) -> Run:
    """One run out of all the shards of a run, or out of whole runs that share no case."""
    if not runs:
        raise UsageError("No results to report. Give the files that `parity-run --json` wrote.")
    cases = [case for run in runs for case in run.cases]
    shards = [run.shard for run in runs if run.shard]
    if shards:
        if len(shards) < len(runs):
            raise UsageError("Some of these results are shards and some are whole runs. Report them apart.")
        _check_shards(shards)
        cases = _in_order(cases, shards[0].models)
    if repeated := _repeated([case.id for case in cases]):
        raise UsageError(f"These cases are in the results twice: {some(repeated, 3)}. Give each run once.")
    seconds = [run.seconds for run in runs]
    return Run(
        started=min((run.started for run in runs if run.started), default=""),
        seconds=max(seconds) if shards else sum(seconds),  # shards run side by side
        environment=_environment(runs),
        interrupted=any(run.interrupted for run in runs),
        changes=_changes([run.changes for run in runs if run.changes]),
        cases=cases,
        models={model: record for run in runs for model, record in run.models.items()},
    )


def _changes(parts: list[Changes]) -> Changes | None:
    if not parts:
        return None
    differences: dict[tuple[str, str | None, str | None], Difference] = {}
    for one in (difference for part in parts for difference in part.differences):
        key = one.what, one.then, one.now
        differences.setdefault(key, Difference(*key)).models += one.models
    cases = [change for part in parts for change in part.cases]
    return Changes(min(part.since for part in parts), cases, list(differences.values()))


def _check_shards(shards: list[Shard]) -> None:
    count = shards[0].count
    names = [f"{shard.index}/{shard.count}" for shard in shards]
    if any(shard.count != count or not 1 <= shard.index <= count for shard in shards):
        raise UsageError(f"Shards {some(names, 8)} are not of one split. Give the shards of one run.")
    if repeated := _repeated(names):
        raise UsageError(f"Shard {some(repeated, 8)} is repeated. Give each shard once.")
    if len(shards) < count:
        given = {shard.index for shard in shards}
        first = next(index for index in range(1, count + 1) if index not in given)
        raise UsageError(
            f"Shard {first}/{count} is missing: only {len(shards)} of {count} were given. "
            "A part of a run says nothing of the whole, so give them all."
        )
    for shard in shards:
        if differing := sorted(set(shard.models) ^ set(shards[0].models)):
            raise UsageError(
                f"Shards {names[0]} and {shard.index}/{count} did not select the same models: "
                f"{some(differing, 3)}. Run every shard with the same suites, files and options."
            )
        if shard.cases != shards[0].cases:
            raise UsageError(
                f"Shards {names[0]} and {shard.index}/{count} did not select the same cases. Run every shard "
                "with the same release, suites, files, options and PARITY_RUN_ENGINE."
            )


def _in_order(cases: list[CaseResult], models: list[str]) -> list[CaseResult]:
    ran = group(cases, model_of)
    if missing := [model for model in models if model not in ran]:
        raise UsageError(
            f"No shard ran {some(missing, 3)}. Run every shard with the same suites, files and options."
        )
    return [case for model in dict.fromkeys([*models, *ran]) for case in ran[model]]


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _environment(runs: Sequence[Run]) -> dict[str, str]:
    """Where the machines differ, every value is kept."""
    environments = [run.environment for run in runs]
    return {
        name: " / ".join(dict.fromkeys(other[name] for other in environments if name in other))
        for environment in environments
        for name in environment
    }
