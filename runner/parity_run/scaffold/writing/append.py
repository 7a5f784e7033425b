"""Appends entries to the text of a suite, and leaves the rest of the text unchanged."""

import codecs
import re
from collections.abc import Sequence
from typing import Any

import yaml

_BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_VALUE_END_TOKENS: Any = (
    yaml.ScalarToken,
    yaml.ValueToken,
    yaml.AliasToken,
    yaml.FlowMappingEndToken,
    yaml.FlowSequenceEndToken,
)


class LayoutError(Exception):
    """The suite's layout has no position at which an entry can be inserted safely."""


def append_entries(content: bytes, entries: Sequence[str]) -> bytes:
    """Add `entries`, the unindented lines of list items, to `models` in the valid YAML `content`."""
    bom = next((bom for bom in _BOMS if content.startswith(bom)), b"")
    encoding = _BOMS.get(bom, "utf-8")
    text = content[len(bom) :].decode(encoding)
    first_newline = re.search(r"\r\n|\r|\n", text)
    newline = first_newline[0] if first_newline else "\n"
    root: Any = yaml.compose(text, yaml.CSafeLoader)
    if root is not None and (not isinstance(root, yaml.MappingNode) or root.flow_style):
        raise LayoutError("it is not a mapping with one key to a line")
    key, models = _find_models_nodes(root)
    margin = " " * root.start_mark.column if root else ""
    indent, heading = f"{margin}  ", []
    if key is None:
        heading = [f"{margin}models:"]
        offset = (
            _find_insertion_offset(text, _find_content_end(text, root.end_mark.index), margin)
            if root
            else len(text)
        )
    elif models.start_mark.index < key.end_mark.index:
        raise LayoutError("`models` is an alias")
    elif isinstance(models, yaml.SequenceNode) and not models.flow_style:
        dash = re.compile(r"(?<=[\r\n]) *(?=-\s)").search(text, key.end_mark.index)
        assert dash, "a block list has an item"
        indent = dash[0]
        offset = _find_insertion_offset(text, _find_content_end(text, models.end_mark.index), indent)
    else:
        start, end = models.start_mark.index, models.end_mark.index
        if not re.fullmatch(r"(\[ *\]|~|null|Null|NULL)?", text[start:end]):
            raise LayoutError("`models` is a list in brackets")
        start = len(text[:start].rstrip(" "))
        text = text[:start] + text[end:]
        offset = _find_insertion_offset(text, start, margin)
    lines = [*heading, *(indent + line if line else "" for line in entries)]
    before = text[:offset] if text[:offset].endswith(("\r", "\n")) or not offset else text[:offset] + newline
    return bom + (before + "".join(line + newline for line in lines) + text[offset:]).encode(encoding)


def _find_models_nodes(root: Any) -> tuple[Any, Any]:
    """Return the YAML nodes of the key `models` and of its value, or (None, None)."""
    if root is not None:
        for key, value in root.value:
            if key.value == "models":
                return key, value
    return None, None


def _find_content_end(text: str, end: int) -> int:
    """Return the end of the last value before `end`. A YAML block's own end includes trailing comments."""
    tokens = yaml.scan(text, yaml.CSafeLoader)
    stops = (token.end_mark.index for token in tokens if isinstance(token, _VALUE_END_TOKENS))
    return int(max((stop for stop in stops if stop <= end), default=end))


def _find_insertion_offset(text: str, offset: int, indent: str) -> int:
    """Return the start of the line after `offset`, skipping comments that are indented more than `indent`."""
    if not text[:offset].endswith(("\r", "\n")):
        offset += len(re.split(r"(?<=\n)|(?<=\r)(?!\n)", text[offset:], maxsplit=1)[0])
    comments = re.compile(rf"(?:(?:[ \t]*[\r\n])*{indent} +#[^\r\n]*(?:\r\n|\r|\n|\Z))*").match(text, offset)
    return comments.end() if comments else offset
