"""The keys under `engines` that every runtime has. Each runtime states its own in its `options`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated, Any, Literal

from parity_run.engines import runtime_for
from parity_run.engines.protocol import ChangeOptionPath, PrepareStep, Pulse, Runtime
from parity_run.errors import UnusableError
from parity_run.spec.outputs import UNWRITTEN_TOLERANCE, Tolerance
from parity_run.spec.source import Source
from parity_run.spec.speed import WrittenSpeed
from parity_run.value_types import (
    FLAG,
    NUMBER,
    Bounds,
    FilePath,
    Many,
    MappingOr,
    Name,
    OneOrMore,
    Pattern,
    ReadBy,
    Section,
    Whole,
    Word,
    Words,
    also,
    as_written,
    flag_or,
)

NOT_KEYS = ("label", "options")
"""The fields of `Engine` that a suite does not write as such."""
PROGRAM_KEYS = ("python", "launcher", "command", "folder")
"""They name a program of the machine that runs the job, and a bare name is looked for on its PATH."""
RELEASE = r"^[0-9][0-9A-Za-z.-]*$"
Release = Annotated[str, Bounds(pattern=RELEASE), also(NUMBER)]


def _variable(name: Any) -> Any:
    if isinstance(name, str) and not re.fullmatch(r"[^=\0]+", name):
        raise ValueError("expected the name of a variable. Write `NAME: value`")
    return name


def _check_env_is_mapping(env: Any) -> Any:
    if isinstance(env, str):  # the default message would quote the text, which may hold a secret
        raise ValueError("expected a mapping. Write `NAME: value`")
    return env


VariableName = Annotated[str, ReadBy(_variable)]


@dataclass(frozen=True)
class Variable(Section):
    """An entry of `env` whose value is not in the suite. It has exactly one of these keys."""

    from_: VariableName | None = None
    """The environment variable that holds the value, on the machine that runs the job."""
    unset: bool = False
    """Removes an inherited variable from the engine's process."""

    def __post_init__(self) -> None:
        if bool(self.from_) == self.unset:
            raise ValueError("expected either `from: NAME` or `unset: true`")


@dataclass(frozen=True)
class When(Section):
    """Where an expectation applies. All that is written must hold."""

    os: Many[Literal["linux", "macos", "windows"]] | None = None
    """The operating system."""
    arch: Many[Literal["x86_64", "amd64", "aarch64", "arm64"]] | None = None
    """The processor."""
    version: Annotated[Name, also(NUMBER)] | None = None
    """The engine's release, as a range such as `<0.23.9` or as `0.22`."""

    def __post_init__(self) -> None:
        if self.version:
            from parity_run.releases import release_range

            release_range(self.version)


@dataclass(frozen=True)
class Mismatch(Section):
    """A known difference. Also written `true`."""

    within: Tolerance | None = None
    """A bound, so that the case fails when the difference gets worse. An unwritten `rel` is 0 here."""


@dataclass(frozen=True)
class Expect(Section):
    """A known failure. It passes while it happens as written, and is announced when it no longer does."""

    load_error: OneOrMore[Pattern] = ()
    """Regular expressions, of which one must match the engine's own message."""
    run_error: OneOrMore[Pattern] = ()
    """The same, for a failure while running."""
    mismatch: Annotated[Mismatch | None, flag_or(), also(FLAG)] = None
    """Excuses differing finite values, and nothing else."""
    reason: str = ""
    """Why, for the report."""
    when: When | None = None
    """Where this entry applies. Default: everywhere."""


@dataclass(frozen=True)
class Lock(Section):
    """The release that your own project has locked."""

    lock: FilePath
    """A Cargo.lock or package-lock.json."""
    of: Name | None = None
    """Where that holds several releases: the crate or package whose dependency is meant."""


@dataclass(frozen=True)
class Engine(Section):
    """One way to run the model."""

    label: str
    options: Any
    use: Name
    """The runtime. Default: the label."""
    prepare: Many[PrepareStep] = ()
    """Fix the input shapes; drop the file's inner shapes; rewrite nodes; fold constants and settled `If`s."""
    expect: Many[Expect] = ()
    """Known failures. Of a list, the first entry that applies counts."""
    tolerance: Tolerance = UNWRITTEN_TOLERANCE
    """Wins over the model's, in this engine's own cases."""
    speed: WrittenSpeed = None
    """Adds a `speed` case for this engine. Each limit wins over the model's."""
    path: FilePath | None = None
    """Another file for this engine: ONNX, or one of its runtime's own formats."""
    source: Source | None = None
    """Where to get that file."""
    names: dict[str, Name] = field(default_factory=dict)
    """The model's input and output names to those in that file, where they differ."""
    version: Annotated[Lock | Release, MappingOr()] | None = None
    """Another release of the runtime, such as `0.22.1`, which is installed once and kept. Starts programs."""
    python: FilePath | None = None
    """An interpreter of your own that has the runtime. Starts that program."""
    launcher: Words = ()
    """A program and its arguments, such as an emulator, that the engine runs under. Starts that program."""
    env: Annotated[
        dict[VariableName, Annotated[Variable | Word, MappingOr()]], ReadBy(_check_env_is_mapping)
    ] = field(default_factory=dict)
    """Variables for the engine's process. Text is passed as written. They can change what it runs."""
    ops: dict[str, Whole] | None = None
    """Operator name to its count in the graph that this engine runs, nested graphs included."""

    @staticmethod
    @cache
    def named(use: str) -> Engine:
        """What a runtime's name alone stands for."""
        return Engine(use, runtime_for(use).options(), use)

    @classmethod
    def plainest(cls, label: str, use: str) -> Engine:
        """The installed runtime, changing the graph as little as it can."""
        runtime = runtime_for(use)
        return cls(label, runtime.plainest(), use, prepare=runtime.plainest_steps)

    @property
    def runtime(self) -> Runtime[Any]:
        return runtime_for(self.use)

    @property
    def wanted_release(self) -> str | None:
        """`version`, in which planning has put the release in the place of a lock."""
        assert not isinstance(self.version, Lock)
        return self.version

    @property
    def is_pinned(self) -> bool:
        return "pin" in self.prepare

    @property
    def runs_a_program(self) -> bool:
        """Whether a program or a library of the user's is involved, or variables that may name one."""
        return bool(self.python or self.launcher or self.env or self.files)

    @property
    def pulse(self) -> Pulse | None:
        return self.runtime.pulse(self.options)

    @property
    def in_full_precision(self) -> Engine | None:
        """Where this engine runs a float32 model in half precision: the same, without that."""
        options = self.runtime.in_full_precision(self.options)
        return None if options is None else replace(self, options=options)

    def resolve_env(self, environment: Mapping[str, str]) -> dict[str, str | None]:
        """Return the values of `env`, with None for `unset`. Raises UnusableError for a missing `from`."""
        values: dict[str, str | None] = {}
        for name, value in self.env.items():
            if isinstance(value, str):
                values[name] = value
            elif value.from_ and not environment.get(value.from_):
                raise UnusableError(f"env.{name}: the environment variable {value.from_} is unset or empty")
            else:
                values[name] = environment[value.from_] if value.from_ else None
        return values

    def may_share_faults_with(self, other: Engine) -> bool:
        return self.use == other.use or self.runtime.may_be_built_on(other.use)

    def with_paths(self, change: ChangeOptionPath) -> Engine:
        """With `change` made to each file and program that it names."""
        changed: dict[str, Any] = {}
        if self.path:
            changed["path"] = change("path", self.path)
        if self.python:
            changed["python"] = change("python", self.python)
        if self.launcher:
            changed["launcher"] = (change("launcher", self.launcher[0]), *self.launcher[1:])
        options = self.runtime.with_paths(self.options, change)
        if options is not self.options:
            changed["options"] = options
        return replace(self, **changed) if changed else self

    @property
    def files(self) -> list[str]:
        """The paths that its runtime's options name."""
        named: list[str] = []

        def note(key: str, path: str) -> str:
            named.append(path)
            return path

        self.runtime.with_paths(self.options, note)
        return named

    def written(self) -> dict[str, Any]:
        """Its keys as a suite has them."""
        common = {key: value for key, value in as_written(self).items() if key not in NOT_KEYS}
        own: dict[str, Any] = as_written(self.options)
        return common | own
