"""A unit of work: one model and its cases, as frozen data that any process or machine can run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from parity_run.check_registry import CHECKS, CheckTraits, Kind
from parity_run.files import near_name
from parity_run.results import CaseResult, Fault, Outcome
from parity_run.shell import command_line
from parity_run.spec import Engine, Model, Source


class Download(NamedTuple):
    """A file and where to get it."""

    path: str
    source: Source


class Obstacle(NamedTuple):
    """Why a model's or an engine's file cannot be used."""

    reason: str
    missing: bool = True
    """A missing file skips its cases; anything else, such as a wrong checksum, is an error."""
    of_data: bool = False
    """What is missing is the model's data. That skips only while the model is missing too."""

    @classmethod
    def no_file(cls, path: str) -> Obstacle:
        return cls(f"no model file at {path}.{near_name(path)}")


class Sample(NamedTuple):
    """A file, or one line of a text file."""

    name: str
    path: str
    line: tuple[int, int] | None = None
    """Its offset and length, in bytes."""

    def __str__(self) -> str:
        return f"line {self.name} of {os.path.basename(self.path)}" if self.line else self.path

    def put_in(self, path: str) -> str:
        """At the start of a path `{sample}` is its file, and elsewhere its name."""
        rest = path.removeprefix("{sample}")
        return ("" if rest == path else self.path) + rest.replace("{sample}", self.name)


class Point(NamedTuple):
    """One set of inputs."""

    dims: tuple[tuple[str, int | str], ...] = ()
    seed: int = 0
    sample: Sample | None = None
    golden: str | None = None
    """The golden file that the inputs come from. It may still hold `{sample}`."""
    written_first: bool = False
    """But not those for which the suite writes other values or sizes."""

    @property
    def swept(self) -> tuple[object, ...]:
        """What tells it from the other points of a sweep."""
        return self.dims, self.seed, self.sample

    @property
    def is_as_stored(self) -> bool:
        """With every input that its golden file holds."""
        return bool(self.golden) and not self.written_first

    def path(self, written: str) -> str:
        return self.sample.put_in(written) if self.sample else written


class Case(NamedTuple):
    name: str
    kind: Kind
    engine: str | None = None
    points: tuple[Point, ...] = ()
    """More than one only where sizes are sampled."""
    whole_set: bool = False
    """It runs its point on each of the job's `samples`, and gives one verdict."""

    @property
    def traits(self) -> CheckTraits:
        """Return the registry's entry for this kind of case."""
        return CHECKS[self.kind]

    def on(self, sample: Sample) -> Case:
        """Of a data set: on that sample alone."""
        return self._replace(points=(self.points[0]._replace(sample=sample),), whole_set=False)

    def name_for(self, sample: Sample) -> str:
        """Of a data set: the name by which `-k` selects that sample alone."""
        return f"{self.name.removesuffix(']')},sample={sample.name}]"


@dataclass(frozen=True)
class Origin:
    """Where a model's settings were written."""

    file: str = ""
    line: int = 0
    command: str = ""
    """The command that runs its suite."""
    places: Mapping[str, str] = field(default_factory=dict)
    """A key such as `inputs.x` to the `file:line` that wrote it."""
    own_dims: tuple[str, ...] = ()
    """The `dims` that are not from `defaults`, which may size what only some models have."""

    def place(self, key: str) -> str:
        """The start of a message about one of the model's keys."""
        entry = f"{self.file}:{self.line}" if self.line else self.file
        return f"{self.places.get(key, entry)}: {key}"


@dataclass(frozen=True)
class Job:
    suite: str
    name: str
    model: Model
    """With absolute paths, the `checks` that apply, and all its engines, the reference first."""
    cases: tuple[Case, ...]
    """The selected cases."""
    points: tuple[Point, ...]
    """Every point of the model, selected or not, so that `load` does not depend on the selection."""
    origin: Origin
    obstacles: Mapping[str, Obstacle] = field(default_factory=dict)
    """By path: what planning or fetching already found in the way."""
    displaced: str | None = None
    """The label that would have been the reference. Its parity keeps the tolerance of the one that is."""
    samples: Sequence[Sample] = ()
    """Those of a data set. `points` has only the first."""
    guessed: bool = False
    """No user wrote its `inputs` and `dims`, so probes may vary them."""
    unselected: tuple[Case, ...] = ()
    """The rest of its entry's cases, which a cure must leave green too."""

    @property
    def id(self) -> str:
        return f"{self.suite}.{self.name}"

    @property
    def engines(self) -> Mapping[str, Engine]:
        return self.model.engines

    @property
    def reference(self) -> str:
        return self.model.reference

    @property
    def downloads(self) -> list[Download]:
        named = [(self.model.path, self.model.source)]
        named += [(engine.path, engine.source) for engine in self.engines.values() if engine.path]
        return [Download(path, source) for path, source in named if source]

    @property
    def model_paths(self) -> set[str]:
        """The model's file, and those of its engines."""
        return {self.model.path, *map(self.path_of, self.engines)}

    def id_of(self, case: Case) -> str:
        return f"{self.id}.{case.name}"

    def path_of(self, label: str) -> str:
        return self.engines[label].path or self.model.path

    def get_required_labels(self, case: Case) -> list[str]:
        """Return the labels of the engines that `case` needs, the one under test first."""
        if case.engine is None:
            return list(self.engines)
        return [case.engine, self.reference] if case.traits.expected_from == "reference" else [case.engine]

    def with_engine(self, engine: Engine) -> Job:
        """In the place of the one that has its label, or after the others."""
        return replace(self, model=replace(self.model, engines={**self.engines, engine.label: engine}))

    def with_obstacles(self, found: Mapping[str, Obstacle]) -> Job:
        return replace(self, obstacles={**self.obstacles, **found}) if found else self

    def result(self, case: Case, outcome: Outcome, message: str, **details: Any) -> CaseResult:
        case_id = self.id_of(case)
        if case.points and not case.whole_set and (sample := case.points[0].sample):
            details.setdefault("sample", sample.name)
        return CaseResult(
            case_id,
            self.suite,
            self.name,
            case.name,
            case.kind,
            case.engine,
            outcome,
            message,
            self.origin.file,
            self.origin.line,
            self.command_for(case_id),
            **details,
        )

    def command_for(self, case_id: str) -> str:
        return f"{self.origin.command} -k {command_line([_keyword(case_id)])}"


@dataclass(frozen=True)
class JobOptions:
    """How a run treats each of its jobs."""

    strict: bool = False
    offline: bool = False
    exit_first: bool = False
    sketches: bool = False
    """Keep plot summaries of passing outputs too."""
    record: Literal["new", "replace"] | None = None
    """Write the golden file, and check nothing."""


@dataclass(frozen=True)
class Precautions:
    """What the earlier attempts at a job have taught."""

    isolated: frozenset[str] = frozenset()
    """Labels that run in a process of their own, since they may take a worker down."""
    timed_out: Mapping[int, Fault] = field(default_factory=dict)
    """Loads and runs that are not to be waited for again."""

    @classmethod
    def isolating(cls, job: Job) -> Precautions:
        """Each engine runs in a guest, whose death is only an exception."""
        return cls(frozenset(job.engines))


def _keyword(text: str) -> str:
    """`text` as a single word of a `-k` expression."""
    if text.isprintable() and not text.startswith("-") and not any(mark in text for mark in ' ()"'):
        return text
    return '"' + text.replace('"', '""') + '"'
