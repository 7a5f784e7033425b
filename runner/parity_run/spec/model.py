"""The keys of a model, and of the suite that lists it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from parity_run import limits
from parity_run.check_registry import Kind
from parity_run.engines import DEFAULT_REFERENCE
from parity_run.spec.engine import Engine
from parity_run.spec.inputs import Input, SampledSizes, Values
from parity_run.spec.outputs import UNWRITTEN_TOLERANCE, Output, Tolerance
from parity_run.spec.source import Source
from parity_run.spec.speed import WrittenSpeed
from parity_run.user_code import Target
from parity_run.value_types import (
    FLAG,
    TEXT,
    TEXTS,
    Bounds,
    Count,
    FilePath,
    Function,
    Many,
    MappingOr,
    Name,
    OneOrMore,
    ReadBy,
    Real,
    Section,
    Size,
    Whole,
    also,
    as_written,
    short_for,
)

Keys = tuple[str | int, ...]
"""The way from a model to one of its settings, such as `("inputs", "x", "file")`."""
ChangePath = Callable[[Keys, str], str]


@dataclass(frozen=True)
class Golden(Section):
    """Stored inputs and outputs. Also written as the path alone."""

    path: OneOrMore[FilePath]
    """An .npz file or a folder of .pb files; a glob or a list gives a case each. It may hold `{sample}`."""
    allow_missing: bool = False
    """An output with no stored value is listed as unchecked, and does not fail."""


@dataclass(frozen=True)
class Samples(Section):
    """Real data. Also written as `files` alone."""

    files: Many[FilePath] = ()
    """Globs, files or folders."""
    lines: FilePath | None = None
    """A UTF-8 text file. Each line that is not blank is a sample."""
    pass_: Annotated[Real, Bounds(gt=0, le=1)] | None = None
    """The share of the samples that must agree, which makes them all one case."""

    def __post_init__(self) -> None:
        if self.files and self.lines:
            raise ValueError("write files or lines, not both")


@dataclass(frozen=True)
class Carry(Section):
    """An output that is fed back. Also written as the input's name alone."""

    to: Name
    """The input that it becomes at the next step."""
    once: bool = False
    """Keep the first step's value."""


def _reason(value: Any) -> Any:
    word = str(value).strip().lower()
    if value is None or word in ("false", "no", "off", "0", ""):
        return None
    return "skipped" if word == "true" else value


@dataclass(frozen=True, kw_only=True)
class Defaults(Section):
    """Settings that lie under every model's: mappings merge, lists are replaced, and `null` removes."""

    inputs: Annotated[dict[str, Input] | tuple[Input, ...], MappingOr()] = field(default_factory=dict)
    """By name (`*` is a wildcard), or a list in the model's order."""
    dims: dict[str, Annotated[SampledSizes | OneOrMore[Size], MappingOr()]] = field(default_factory=dict)
    """Sizes by name: a number, `step`, `NAME+N`, a list (one case each), or `{min, max, samples}`."""
    seed: OneOrMore[Whole] = (0,)
    """Seeds the random inputs. A list gives one case each."""
    samples: Annotated[Samples | None, short_for("files", lists_too=True), also(TEXT, TEXTS)] = None
    """One case each, or with `pass` one for all. `preprocess` reads them, or `file: "{sample}"`."""
    preprocess: Function | None = None
    """`file.py:name`: your function from a sample's path or line to `{input: array}`, or to one a step."""
    tolerance: Tolerance = UNWRITTEN_TOLERANCE
    """How close floats must be."""
    outputs: dict[str, Output] = field(default_factory=dict)
    """By name (`*` is a wildcard)."""
    cut: OneOrMore[Name] = ()
    """Inner tensors to compare instead of the outputs."""
    reference: Name = DEFAULT_REFERENCE
    """The label that is trusted."""
    engines: dict[Name, Engine] = field(default_factory=dict)
    """Label to settings. Every label but the reference is a candidate. Default: `tract`."""
    golden: Annotated[Golden | None, short_for("path", lists_too=True), also(TEXT, TEXTS)] = None
    """Stored tensors, which supply the inputs too. `{dir}` and `{stem}` stand for the model file's."""
    steps: Annotated[Count, Bounds(le=limits.STEPS)] | None = None
    """How many calls in a row. Default 1, or the golden file's turns. Beside `window`: the least number."""
    carry: dict[str, Annotated[Carry, short_for("to"), also(TEXT)]] = field(default_factory=dict)
    """Output to the input that it feeds at the next step. `*` stands for the same text on both sides."""
    checks: OneOrMore[Kind] = ()
    """The kinds of case. Default: status, load, parity, probe; golden with a `golden`; facts with `ops`."""
    speed: WrittenSpeed = None
    """Adds a `speed` case for each candidate, whatever `checks` says."""
    timeout: Annotated[Real, Bounds(gt=0, le=1e6)] = 300
    """Seconds for one load or run."""
    tags: Many[Name] = ()
    """Labels for `--tag`."""
    skip: Annotated[str | None, ReadBy(_reason), also(FLAG)] = None
    """The reason to skip this model."""


@dataclass(frozen=True, kw_only=True)
class Model(Defaults):
    """One model, or one for each match of a glob."""

    name: Name | None = None
    """Default: the file's stem."""
    path: FilePath
    """The ONNX file, relative to the suite. `${VAR}`, `${VAR:-default}`, `~` and globs expand."""
    source: Source | None = None
    """Where to get it when it is missing."""

    @property
    def keyed_inputs(self) -> list[tuple[str | int, Input]]:
        """Each with its name, or with its position where they are a list."""
        if isinstance(self.inputs, dict):
            return [(name, spec) for name, spec in self.inputs.items()]
        return [(position, spec) for position, spec in enumerate(self.inputs)]

    @property
    def streams(self) -> bool:
        """Whether some input is read window by window."""
        return any(spec.window for _, spec in self.keyed_inputs)

    @property
    def pass_share(self) -> float | None:
        """Set where the samples are one data set."""
        return self.samples.pass_ if self.samples else None

    def written(self) -> dict[str, Any]:
        """Its keys as a suite has them."""
        keys: dict[str, Any] = as_written(replace(self, engines={}))
        if self.engines:
            keys["engines"] = {label: engine.written() for label, engine in self.engines.items()}
        return keys

    def with_paths(self, change: ChangePath) -> Model:
        """With `change` made to each file that it names, but for its own `path` and its `samples`."""
        engines = {label: _engine_with_paths(engine, change) for label, engine in self.engines.items()}
        if not (self.golden or self.inputs or self.preprocess) and engines == self.engines:
            return self
        golden = self.golden and _golden_with_paths(self.golden, change)
        preprocess = self.preprocess and function_with_path(self.preprocess, ("preprocess",), change)
        specs = [_input_with_paths(spec, ("inputs", key), change) for key, spec in self.keyed_inputs]
        inputs = dict(zip(self.inputs, specs, strict=True)) if isinstance(self.inputs, dict) else tuple(specs)
        return replace(self, golden=golden, preprocess=preprocess, inputs=inputs, engines=engines)


def function_with_path(written: str, keys: Keys, change: ChangePath) -> str:
    file, name = Target.of(written)
    return str(Target(change(keys, file), name))


def _golden_with_paths(golden: Golden, change: ChangePath) -> Golden:
    return replace(golden, path=tuple(change(("golden", "path"), path) for path in golden.path))


def _input_with_paths(spec: Input, keys: Keys, change: ChangePath) -> Input:
    spec = _with_file(spec, keys, change)
    return replace(spec, first=_with_file(spec.first, (*keys, "first"), change)) if spec.first else spec


def _with_file[ValuesT: Values](values: ValuesT, keys: Keys, change: ChangePath) -> ValuesT:
    return replace(values, file=change((*keys, "file"), values.file)) if values.file else values


def _engine_with_paths(engine: Engine, change: ChangePath) -> Engine:
    return engine.with_paths(lambda key, path: change(("engines", engine.label, key), path))


@dataclass(frozen=True)
class SuiteFile(Section):
    """A parity-run suite."""

    name: Name | None = None
    """Default: the file's stem."""
    extends: Many[FilePath] = ()
    """Suite files whose `defaults` lie under ours."""
    defaults: Defaults | None = None
    """Any model key but `name`, `path` and `source`."""
    models: tuple[Model, ...] = ()
    """The models to check."""
