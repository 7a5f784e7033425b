"""Adapts candidate settings to the `defaults` of the target suite."""

from collections.abc import Collection
from typing import Literal

from parity_run.errors import UnusableError
from parity_run.graph.signature import Port, Signature
from parity_run.inputs.names import keys_by_name
from parity_run.jobs import Job
from parity_run.scaffold.candidate import CandidateSettings


def has_input_defaults(base: Job) -> bool:
    """Return True if the suite's defaults configure inputs. `base` is the job of an empty entry."""
    model = base.model
    return bool(model.dims or model.steps or model.inputs or isinstance(model.inputs, tuple))


def apply_suite_defaults(
    candidate: CandidateSettings, base: Job, signature: Signature, prefer_defaults: bool
) -> None:
    """Override the defaults that are invalid for this model.

    If `prefer_defaults` is set, also remove the guessed settings that a valid default covers.
    """
    model = base.model
    if prefer_defaults and model.steps and model.steps > 1:
        candidate.settings.pop("steps", None)
    if candidate.is_decoder:
        prefer_defaults = False  # a decoder's sizes and masks must follow the cache
        _remove_pin(candidate, base)
    if prefer_defaults:
        for name in model.dims:
            candidate.settings.get("dims", {}).pop(name, None)
    if isinstance(model.inputs, dict):
        _apply_section_defaults(candidate, base, "inputs", model.inputs, signature.inputs, prefer_defaults)
    elif prefer_defaults:
        candidate.settings.pop("inputs", None)
    _apply_section_defaults(candidate, base, "outputs", model.outputs, signature.outputs, prefer_defaults)
    _apply_section_defaults(candidate, base, "carry", model.carry, signature.outputs, prefer_defaults)
    candidate.settings = {key: value for key, value in candidate.settings.items() if value != {}}


def _apply_section_defaults(
    candidate: CandidateSettings,
    base: Job,
    section: Literal["inputs", "outputs", "carry"],
    default_keys: Collection[str],
    ports: Collection[Port],
    prefer_defaults: bool,
) -> None:
    names = [port.name for port in ports]
    for key in default_keys:
        try:
            covered = keys_by_name([key], names, section, base.origin)
        except UnusableError:
            candidate.set_value((section, key), None, "the defaults name it, and this model lacks it")
            continue
        if prefer_defaults:
            for name in covered:
                candidate.settings.get(section, {}).pop(name, None)


def _remove_pin(candidate: CandidateSettings, base: Job) -> None:
    for label, engine in base.engines.items():
        if engine.is_pinned:
            steps = [step for step in engine.prepare if step != "pin"]
            candidate.set_value(("engines", label), {"prepare": steps}, "a cache that grows cannot be pinned")
