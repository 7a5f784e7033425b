"""Formats candidate settings as commented YAML, quoting any name or path that needs it."""

from collections.abc import Iterator
from typing import Any

import yaml

from parity_run.report.text import for_log, one_line, shorten
from parity_run.scaffold.candidate import CandidateSettings, KeyPath

_COMMENT_COLUMN = 44
_KEY_ORDER = (
    "name",
    "path",
    "golden",
    "seed",
    "steps",
    "dims",
    "carry",
    "inputs",
    "cut",
    "outputs",
    "engines",
)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        """Use double quotes for unprintable text, since only that style keeps it on one line."""
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')


def format_entry(candidate: CandidateSettings) -> list[str]:
    """Return the unindented lines of one item of `models`."""
    first, *rest = format_settings(candidate)
    comments = [f"# Warning: {shorten(_sanitize_comment(text), 300)}" for text in candidate.warnings]
    return [f"- {first}", *(f"  {line}" for line in (*comments, *rest))]


def format_settings(candidate: CandidateSettings) -> list[str]:
    ordered = {key: candidate.settings[key] for key in _KEY_ORDER if key in candidate.settings}
    return list(_format_section(ordered, (), candidate.comments))


def _format_section(
    section: dict[str, Any], parent_keys: KeyPath, comments: dict[KeyPath, str]
) -> Iterator[str]:
    """Yield the lines of `section`. A nested mapping takes one line, unless it has `expect` or comments."""
    for key, value in section.items():
        keys, start = (*parent_keys, key), f"{'  ' * len(parent_keys)}{format_flow(key)}:"
        is_block = isinstance(value, dict) and (
            "expect" in value or any((*keys, name) in comments for name in value)
        )
        line = start if is_block else f"{start} {format_flow(value)}"
        yield (
            f"{line:<{_COMMENT_COLUMN - 2}}  # {_sanitize_comment(comments[keys])}"
            if keys in comments
            else line
        )
        if is_block:
            yield from _format_section(value, keys, comments)


def format_flow(value: Any) -> str:
    """Return `value` as one line of flow-style YAML."""
    listed = yaml.dump(
        [value], Dumper=_Dumper, default_flow_style=True, sort_keys=False, allow_unicode=True, width=2**30
    )
    return listed[1:-2]


def _sanitize_comment(text: str) -> str:
    return for_log(one_line(text)).replace("\ufeff", "")
