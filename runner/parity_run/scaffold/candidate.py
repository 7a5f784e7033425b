"""The request for a model's suite entry, and the candidate settings that a search builds for it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from parity_run.graph.analysis.dimensions import DynamicDim, Role

Settings = dict[str, Any]
"""Suite keys as plain data, to be written as YAML."""
KeyPath = tuple[str, ...]


@dataclass
class CandidateSettings:
    settings: Settings = field(default_factory=dict)
    comments: dict[KeyPath, str] = field(default_factory=dict)
    """The YAML comment that explains each setting."""
    is_decoder: bool = False
    """True if the model has a growing KV cache."""
    roles: dict[DynamicDim, Role] = field(default_factory=dict)
    """The role that was assumed for each dynamic dimension."""
    length_inputs: dict[str, DynamicDim] = field(default_factory=dict)
    """The inputs that are filled with the size of a dimension, each with that dimension."""
    is_runnable: bool = False
    """True if the baseline runtime ran the model with these settings."""
    warnings: list[str] = field(default_factory=list)
    """Warnings about the inputs, which are also written into the entry as comments."""
    findings: list[str] = field(default_factory=list)
    """Messages about a run of the entry."""
    failures: list[str] = field(default_factory=list)
    """The reasons why a run of the entry fails."""

    def set_value(self, keys: KeyPath, value: Any, comment: str = "") -> None:
        section = self.settings
        for key in keys[:-1]:
            section = section.setdefault(key, {})
        section[keys[-1]] = value
        if comment:
            self.comments[keys] = comment


class EntryRequest(NamedTuple):
    """A request for the suite entry of one model."""

    entry: Settings
    """The entry's `path`, and its `name` if it needs one."""
    suite_file: str
    suite: Settings
    """The keys of the target suite, without `models`."""
    with_engines: bool
    """Also search for the settings with which each engine loads the model, and run the entry."""
