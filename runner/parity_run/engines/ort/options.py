"""ONNX Runtime's keys in a suite."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from parity_run.errors import did_you_mean
from parity_run.value_types import Bounds, Count, FilePath, Many, MappingOr, Name, OneOrMore, Section, Word

Level = Literal["disabled", "basic", "extended", "all"]

CPU = "CPUExecutionProvider"
LEVELS: dict[Level, str] = {
    "all": "ORT_ENABLE_ALL",
    "extended": "ORT_ENABLE_EXTENDED",
    "basic": "ORT_ENABLE_BASIC",
    "disabled": "ORT_DISABLE_ALL",
}
_FLAGS = {"true": "1", "false": "0", "1": "1", "0": "0"}
_SWITCHES = ("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse", "use_deterministic_compute")
_MODES = {"sequential": 0, "parallel": 1}
_OWN_KEYS = {"graph_optimization_level": "optimization", "intra_op_num_threads": "threads"}


@dataclass(frozen=True)
class OrtOptions(Section):
    optimization: Level = "all"
    """How far it optimises the graph."""
    providers: OneOrMore[Name] = (CPU,)
    """Execution providers, of which the first must really run nodes."""
    threads: Annotated[Count, Bounds(le=1024)] = 1
    """Threads for one operator."""
    provider_options: dict[Name, Annotated[dict[Name, Word] | Word, MappingOr()]] = field(
        default_factory=dict
    )
    """Those of the first provider. Under a provider's name, those of that one."""
    session: dict[Name, Word] = field(default_factory=dict)
    """Configuration entries, such as `session.x64quantprecision`, and attributes of `SessionOptions`."""
    custom_ops: Many[FilePath] = ()
    """Libraries of custom operators. Runs their code."""

    def __post_init__(self) -> None:
        """ONNX Runtime would pass over each of these mistakes."""
        for name, value in self.provider_options.items():
            if isinstance(value, dict) and name not in self.providers:
                raise ValueError(f'provider_options: "{name}" is not among the `providers`. Add it there')
        self.attributes()

    def options_of(self, provider: str) -> dict[str, str]:
        found: dict[str, str] = {}
        for name, value in self.provider_options.items():
            if isinstance(value, dict):
                found |= value if name == provider else {}
            elif provider == self.providers[0]:
                found[name] = value
        return found

    def entries(self) -> dict[str, str]:
        """Of `session`, the configuration entries. Only `1` turns one on."""
        return {key: _FLAGS.get(value.lower(), value) for key, value in self.session.items() if "." in key}

    def attributes(self) -> dict[str, int]:
        """Of `session`, the attributes."""
        return {key: _attribute(key, value.lower()) for key, value in self.session.items() if "." not in key}


def _attribute(key: str, value: str) -> int:
    if key in _SWITCHES:
        if value not in _FLAGS:
            raise ValueError(f"session: {key} is true or false")
        return _FLAGS[value] == "1"
    if key == "execution_mode":
        if value.removeprefix("ort_") not in _MODES:
            raise ValueError(f"session: {key} is sequential or parallel")
        return _MODES[value.removeprefix("ort_")]
    if key == "inter_op_num_threads":
        if not value.isdecimal() or int(value) > 1024:
            raise ValueError(f"session: {key} is a whole number up to 1024")
        return int(value)
    if key in _OWN_KEYS:
        raise ValueError(f"session: for {key}, write the engine's `{_OWN_KEYS[key]}`")
    known = (*_SWITCHES, "execution_mode", "inter_op_num_threads")
    raise ValueError(
        f'session: "{key}" is not an attribute that can be set.{did_you_mean(key, known)} '
        "A configuration entry has a dot, as in session.x64quantprecision"
    )
