"""The seam between parity-run and a runtime: open a file, then run it.

This file and each runtime's also run in the user's own interpreter, so they keep to Python 3.10.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar

from parity_run.graph.signature import Port
from parity_run.value_types import Count, Name, Section

if TYPE_CHECKING:  # your process reads this file too, and needs no numpy
    from parity_run.tensors import Array, Tensors

OptionsT = TypeVar("OptionsT")

Stage = Callable[[str], None]
"""Told each stage as it begins, so that a failure is charged to it."""
ChangeOptionPath = Callable[[str, str], str]
"""From a key and a path under it to the path that takes its place."""
PrepareStep = Literal["pin", "drop_shape_hints", "rewrite", "fold"]
PREPARE_STEPS: tuple[PrepareStep, ...] = ("pin", "drop_shape_hints", "rewrite", "fold")


@dataclass(frozen=True)
class NoOptions(Section):
    """For a runtime that has no keys of its own."""


@dataclass(frozen=True)
class Pulse(Section):
    """Run the model chunk by chunk along one dimension."""

    symbol: Name
    """The name of the streaming dimension."""
    size: Count
    """The length of a chunk: a multiple of the model's stride."""


@dataclass(frozen=True)
class LoadRequest(Generic[OptionsT]):
    """What to load."""

    path: str
    options: OptionsT
    inputs: tuple[Port, ...]
    """In the file's order. Those of a pinned model have the pinned shapes."""
    outputs: tuple[Port, ...]
    prepare: frozenset[str]
    """The steps that are left to the runtime, of those that its `own_steps` names."""
    scratch: str
    """A path that the runtime may use for a file, or as the start of a file's name."""
    onnx: bool = True
    """False for a file in the runtime's own format."""


class StreamPlan(NamedTuple):
    """How a pulsed model takes one signal."""

    axes: dict[str, int]
    """The streaming axis of each input that has one."""
    pulses: int
    """How many it takes to get every output's last frame."""
    lengths: dict[int, int]
    """The frames of each streaming output, by its position."""


class Script(NamedTuple):
    """The part of a reproducer's script that runs `model.onnx` with nothing but the runtime and numpy."""

    imports: str
    body: str
    """It finds the arrays in the dictionary `inputs`, and leaves a list in `outputs`."""
    left_out: tuple[str, ...] = ()
    """The options that it does not apply."""


class SourceCall(NamedTuple):
    """One call of a part of a source model."""

    path: str
    """As exporters record it in the nodes. Empty for the model itself."""
    kind: str
    file: str = ""
    line: int = 0
    has_weights: bool = False
    may_be_fused: bool = False
    """Whether exporters fold such a part into the weights of the one before it."""


class Checkpoint(NamedTuple):
    """A tensor that a source model hands from one of its parts to another."""

    maker: SourceCall
    values: "Array"
    sources: int
    """A bit for each earlier checkpoint that the values come from, by its position."""
    begun: tuple[SourceCall, ...]
    """The calls that began since the checkpoint before."""
    enters: str | None = None
    """The part that the maker is about to call with it. Without one, the maker returns it."""
    output: int | None = None
    """Where it is an output of the model: its position."""


class Build(NamedTuple):
    """All that an engine's results depend on, beside its options and the processor."""

    modules: tuple[str, ...]
    """The packages that it imports."""
    variables: tuple[str, ...] = ()
    """How the environment variables that it reads begin."""
    weights_directory: str | None = None
    """The directory that it reads external weights from, if that is not the model's directory."""


class Session:
    """A loaded model. Only `run` is needed, and a run never depends on an earlier one."""

    def run(self, inputs: "Tensors") -> "list[Array]":
        """Inputs are C-ordered, native and in the request's order. Outputs are in its order too."""
        raise NotImplementedError

    def details(self) -> Mapping[str, object]:
        """What reports should show of this load, such as the device and the precision that really run."""
        return {}

    def facts(self) -> list[Port]:
        """The type and shape that the engine infers for each output."""
        raise UnsupportedError("this runtime does not tell what it infers")

    def operators(self) -> dict[str, int]:
        """How often each operator occurs in the graph that the engine runs."""
        raise UnsupportedError("this runtime does not tell which operators it runs")

    def checkpoints(self, inputs: "Tensors") -> list[Checkpoint]:
        """Of a runtime that `runs_source`: what passes between the model's parts in one run, in order."""
        return []

    def plan_stream(self, inputs: "Tensors") -> StreamPlan:
        """Only where the runtime's `pulse` gives one."""
        raise NotImplementedError

    def stream(self, inputs: "Tensors", plan: StreamPlan) -> "list[Array]":
        """Run a whole signal, followed by zeros, chunk by chunk. The outputs are without their delay."""
        raise NotImplementedError


class Runtime(Generic[OptionsT]):
    """One way to run models. Its module is cheap to import: the methods import the library.

    `release`, `own_steps`, `own_errors` and `open` are called in the process that runs the engine.
    """

    package: str
    """What `version` installs. Empty where there is nothing to install."""
    title = ""
    """Its name in a sentence, where that is not the name that suites use."""
    options: type[Any] = NoOptions
    """A frozen dataclass of its own keys in a suite."""
    install_hint = ""
    """What to tell a user who lacks the library."""
    no_wheel_hint = ""
    """What to tell one whose `version` cannot be installed."""
    reads_onnx = True
    runs_source = False
    """Whether it runs what the model's file was exported from. The file only names its inputs and outputs.

    Each of its sessions has a process of its own, which may be a fork of one that has called `release`.
    """
    own_formats = ""
    """In words, the other files that it reads."""
    shares_a_process = True
    """Whether it can run inside a worker, beside other runtimes."""
    starts_a_program = False
    """Whether its engine is a program, as it is for a `DriverRuntime`."""
    crates: tuple[str, ...] = ()
    """Those that make up the engine in a Cargo.lock. The first that is there stands for it."""
    npm_package = ""
    """What stands for it in a package-lock.json."""
    loads_in_a_thread = False
    """Whether loading is slow and frees Python's lock, so that a spare core can do it."""
    starts_slowly = False
    """Whether importing it takes so long that, as a witness, it is started ahead of need."""
    vouches_for_itself = True
    """Whether it is a witness against its own other settings and releases, where those refuse a graph."""
    checks_inputs = False
    """Whether inputs that it takes are sure to be valid."""
    helpful_steps: tuple[PrepareStep, ...] = PREPARE_STEPS
    """The `prepare` steps that may cure a failure."""
    plainest_steps: tuple[PrepareStep, ...] = ()
    """Those that it gets as a witness."""

    def release(self) -> str:
        """The library and its version, such as `tract 0.23.9`. Raises ImportError where it is missing."""
        raise NotImplementedError

    def also_needs(self, version: str) -> list[str]:
        """The requirements that `version` installs beside the package."""
        return ["numpy"]

    def with_paths(self, options: OptionsT, change: ChangeOptionPath) -> OptionsT:
        """With `change` made to each path in the options. `.` stands for the folder of the key's suite.

        So they resolve from the suite that wrote them, and those that are files go to a cluster.
        """
        return options

    def find_ignored_options(self, options: OptionsT) -> Iterable[tuple[tuple[str, ...], str]]:
        """Yield the key path of each option that the library would silently ignore, and an error message."""
        return ()

    def open(self, request: LoadRequest[OptionsT], stage: Stage) -> Session:
        raise NotImplementedError

    def own_errors(self) -> tuple[type[Exception], ...]:
        """The exceptions whose text is the engine's own words, which `expect` may match."""
        return (Exception,)

    def own_steps(self) -> frozenset[str]:
        """The `prepare` steps that it does itself. The others reach it as an edited file."""
        return frozenset()

    def is_own_format(self, path: str) -> bool:
        """Whether an engine's `path` is not to be read as ONNX."""
        return not self.reads_onnx

    def may_be_built_on(self, use: str) -> bool:
        """Whether it may share another runtime's code, and so its faults. That one is no witness for it."""
        return False

    def plainest(self) -> OptionsT:
        """The options under which it changes the graph least."""
        options: OptionsT = self.options()
        return options

    def fallbacks(self, options: OptionsT, other_release: bool) -> Iterable[OptionsT]:
        """Options that may cure a failure, the mildest first. `other_release` is not the installed one."""
        return ()

    def in_full_precision(self, options: OptionsT) -> OptionsT | None:
        """Where these options run a float32 model in half precision: the same, without that."""
        return None

    def pulse(self, options: OptionsT) -> Pulse | None:
        """Where these options stream the input."""
        return None

    def key_lines(self, message: str) -> list[str]:
        """The parts of an error message that tell it from others, word for word and in their order."""
        lines = message.splitlines()
        return [line.strip() for line in lines[:1] + lines[-1:]]

    def gist(self, message: str) -> str:
        """The reason that an error message gives, in one line."""
        lines = self.key_lines(message)
        return lines[-1] if lines else ""

    def build(self, options: OptionsT) -> Build | None:
        """None where more is involved, such as a GPU or a user's code. Then `--changed` always reruns it."""
        return None

    def script(self, options: OptionsT, release: str) -> Script | None:
        """Without one, a reproducer is run through its suite alone."""
        return None

    def save(self, source: Any, folder: str) -> str:
        """Of one that `runs_source`: write a live model into the folder, and give the `call` for it."""
        raise NotImplementedError

    def loader_code(
        self, name: str, inputs: tuple[Port, ...], steps: frozenset[str], options: OptionsT
    ) -> str | None:
        """How a program loads the file `name` and does these of `own_steps`. `inputs` are as pinned."""
        return None

    def fold(self, path: str, target: str, external: bool) -> None:
        """Of the baseline only: write the model with its constants and settled `If`s folded."""
        raise NotImplementedError

    @property
    def needs_no_settings(self) -> bool:
        keys = fields(self.options)
        required = any(key.default is MISSING and key.default_factory is MISSING for key in keys)
        return self.reads_onnx and not required


class UnavailableError(Exception):
    """This machine or release lacks what the settings ask for."""


class UnsupportedError(Exception):
    """A limit of the runtime, in our words and not its own."""


class SizeOutputsError(Exception):
    """Some outputs can be read only if the graph first casts them to uint64."""

    def __init__(self, positions: Iterable[int]) -> None:
        self.positions = tuple(positions)
