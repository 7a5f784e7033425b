"""Lays one set of settings over another."""

from collections.abc import Mapping
from typing import Any

from parity_run.suite.document import Items, Table


def lay_over(under: Any, over: Any, keys: tuple[str, ...] = ()) -> Any:
    """Mappings merge by key; lists, one input's spec, a source and a preset are replaced; null removes."""
    if isinstance(over, list) and keys[-1:] != ("value",):
        return _without_nulls(over, keys)
    if not isinstance(over, Mapping):
        return over
    merged = Table()
    if isinstance(under, Table) and not _is_replaced(keys):
        merged.update(under)
        merged.places.update(under.places)
        merged.removed = under.removed
    if keys[-1:] == ("tolerance",) and over.get("preset"):
        merged = Table()  # a limit from below would override the preset's own
    places = getattr(over, "places", {})
    changes = {**dict.fromkeys(getattr(over, "removed", ())), **over}
    nulls = {key for key, value in changes.items() if value is None}
    merged.removed = merged.removed.difference(changes) | nulls
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
            merged.places.pop(key, None)
            continue
        merged[key] = lay_over(merged.get(key), value, (*keys, key))
        if key in places:
            merged.places[key] = places[key]
    return merged


def _without_nulls(items: list[Any], keys: tuple[str, ...]) -> Items:
    """A list whose mappings lack the keys that are null."""
    copy = Items()
    copy.extend(lay_over(None, item, (*keys, "")) for item in items)
    copy.places = getattr(items, "places", {})
    return copy


def _is_replaced(keys: tuple[str, ...]) -> bool:
    match keys:
        case ("inputs", _) | ("source",) | ("engines", _, "source"):
            return True
    return False
