"""`parity-run list`."""

from argparse import Namespace
from typing import Any

import yaml

from parity_run.addresses import public_url
from parity_run.cli.selection import plan_for
from parity_run.jobs import Job
from parity_run.report.text import encodable, for_log, one_line
from parity_run.scalars import scalar


def main(arguments: Namespace) -> int:
    plan, lines = plan_for(arguments), []
    for job in plan.jobs:
        lines += [one_line(job.id_of(case)) for case in job.cases]
        if arguments.verbose:
            lines += [f"    {line}" for line in _settings(job).splitlines()]
    if lines:
        print(encodable(for_log("\n".join(lines))))
    return 0 if plan.jobs or (plan.shard and plan.shard.models) else 5


def _settings(job: Job) -> str:
    settings: dict[str, Any] = {"path": job.model.path, "reference": job.reference} | job.model.written()
    for engine in settings.get("engines", {}).values():
        for name, value in engine.get("env", {}).items():
            if isinstance(value, str):  # it may be a secret, and this output goes into CI logs
                engine["env"][name] = "(hidden)"
    return yaml.dump(
        _plain(settings),
        Dumper=yaml.CSafeDumper,
        default_flow_style=None,
        sort_keys=False,
        allow_unicode=True,
    )


def _plain(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _plain(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, key) for item in value]
    if key == "url":
        return public_url(value)
    return scalar(value) if key in ("fill", "value") else value
