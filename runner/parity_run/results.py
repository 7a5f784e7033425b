"""The one record of a run. Every report is made from it, and `--json` stores it whole.

Floats here are always finite, since JSON has no others: a measurement that has no finite value is None.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from parity_run.check_registry import CHECKS, CheckTraits, Kind

Outcome = Literal["passed", "failed", "error", "skipped"]
Problem = Literal["missing", "extra", "shape", "dtype", "non-finite", "values"]
ProbeStatus = Literal["agreed", "inconclusive", "dropped", "expected", "failed"]
Element = bool | int | float | str

HIGHER_IS_BETTER = ("cosine", "argmax", "rbo")
ChangeKind = Literal["new failure", "lost", "drift", "slower", "fixed"]

NOT_RUN = "not run: -x stopped the run at its first failure"
UNFINISHED = "not finished: the run was interrupted"


@dataclass
class Worst:
    """The element that is furthest out of tolerance."""

    index: list[int]
    """Its position in the tensor."""
    got: Element
    """The engine's value. NaN and the infinities are written as text."""
    reference: Element
    """The trusted value."""


@dataclass
class Sketch:
    """A summary of two tensors, of bounded size, from which plots are drawn."""

    points: list[tuple[float, float]]
    """A sample of (reference, got) pairs of finite values, with the worst among them."""
    band: tuple[float, float] | None
    """The (abs, rel) that applied, if any did."""
    histogram: list[tuple[int, int]]
    """(e, count) for absolute errors in [10^e, 10^(e+1)). Equal elements are not counted."""
    equal: int
    """How many elements are equal, or an accepted NaN on both sides."""
    error_map: list[list[float]]
    """The largest absolute error in each block: one row for a signal, several for an image or matrix."""
    map_extent: tuple[int, int]
    """The rows and columns of the tensor that the map covers."""
    differences: list[float] | None = None
    """got - reference at each point, taken before rounding; of complex values, its modulus. Null in results
    of 0.1.0, whose points have four digits."""
    outside: list[int] = field(default_factory=list)
    """The positions in `points` of those beyond `abs` and `rel`, or of the integers that are unequal."""
    allowed: list[tuple[float, float]] = field(default_factory=list)
    """The corners of the band over the points, as (reference, allowed error), where there is such a band."""
    non_finite: int = 0
    """How many elements fail as a NaN or an unmatched infinity."""
    non_finite_points: list[tuple[Element, Element]] = field(default_factory=list)
    """The first of them, as (reference, got)."""
    non_finite_blocks: list[tuple[int, int]] = field(default_factory=list)
    """The (row, column) of each block of the map that holds one."""


@dataclass
class OutputResult:
    """One output, compared."""

    name: str
    """The output's name in the model."""
    problem: Problem | None = None
    """Why it does not agree; null when it does. `values` means that only finite values differ."""
    message: str = ""
    """The problem in words, naming the output."""
    shape: list[int] = field(default_factory=list)
    """The reference's shape."""
    dtype: str = ""
    """The reference's element type."""
    elements: int = 0
    """How many elements were compared."""
    differing: int = 0
    """How many of them are out of tolerance."""
    max_abs: float | None = None
    """The largest absolute difference between finite elements."""
    max_rel: float | None = None
    """The largest relative one, over max(|got|, |reference|, 1e-8)."""
    worst: Worst | None = None
    """The worst element of an output that does not agree."""
    tolerance: str = ""
    """The tolerance that applied, as YAML."""
    tolerance_used: float | None = None
    """The share of the tolerance that the output uses: above 1 it fails."""
    criteria: dict[str, float] = field(default_factory=dict)
    """The measured value of each other criterion, such as `cosine`."""
    decided_by: str | None = None
    """The one of `criteria` that uses most of its allowance; null where `abs` and `rel` use more."""
    warning: str = ""
    """Why a pass proves little, if so."""
    sketch: Sketch | None = None
    """What the plots are drawn from."""
    passing: dict[str, Any] | None = None
    """A `tolerance` under which it would pass, where the message offers one."""
    advice: str = ""
    """The words at the end of `message` that offer it."""

    @property
    def compared_elements(self) -> int:
        """`elements`, or 0 if no element is finite. NaNs that a golden file stores count in `elements`."""
        return self.elements if self.max_abs is not None or self.dtype == "string" else 0

    def withdraw_advice(self) -> None:
        self.message, self.passing, self.advice = self.message.removesuffix(self.advice), None, ""


def share_used(outputs: list[OutputResult]) -> float | None:
    """The largest share of its tolerance that one uses; None if one is wrong in a way that has no share."""
    if any(output.problem and output.tolerance_used is None for output in outputs):
        return None
    return max(
        (output.tolerance_used for output in outputs if output.tolerance_used is not None), default=None
    )


@dataclass
class Fault:
    """An engine's failure to load or run a model."""

    engine: str
    """The engine's label."""
    kind: Literal["refused", "crash", "timeout", "memory", "unavailable", "header"]
    """`refused` is an error that the engine raised; `header` is a file that is not ONNX."""
    stage: str
    """Where it happened: header, start, prepare, parse, pin, type, transform, optimise or run."""
    text: str = ""
    """The engine's own message or panic text, without backtrace or path. `expect` matches this alone."""
    detail: str = ""
    """What parity-run knows beside that, such as the signal."""

    def __str__(self) -> str:
        verb = {"crash": "crashed", "timeout": "timed out", "memory": "was killed"}.get(self.kind, "failed")
        what = "is not available" if self.kind == "unavailable" else f"{verb} at stage {self.stage}"
        said = f"{self.text} ({self.detail})" if self.text and self.detail else self.text or self.detail
        return f"{self.engine} {what}: {said}"


@dataclass
class EngineStatus:
    """Whether one engine loads a model."""

    engine: str
    """The engine's label."""
    fault: Fault | None = None
    """Why it does not; null when it does."""


@dataclass
class Coverage:
    """How much of the graph a `cut` leaves to be checked."""

    checked: int
    """Nodes that the compared tensors depend on."""
    total: int
    """Nodes in the whole graph."""

    def __str__(self) -> str:
        return f"cut: {self.checked} of {self.total} nodes checked; the rest went unchecked"


@dataclass
class Extent:
    """How much a case compared, over all its steps, samples and sampled sizes."""

    elements: dict[str, int]
    """The total number of compared elements of each output. Shared NaNs under `allow_nan` do not count."""
    steps: int
    """The total number of steps."""
    max_steps: int
    """The number of steps of the longest stream."""
    sizes: int = 1
    """The number of sampled sizes."""
    nonempty_steps: dict[str, int] = field(default_factory=dict)
    """For each output, the total number of steps at which at least one element was compared."""


def sum_extents(extents: Iterable[Extent | None]) -> Extent | None:
    """Return the total of `extents`, with `sizes` left at 1, or None if all of them are None."""
    parts = [extent for extent in extents if extent]
    if not parts:
        return None
    elements, nonempty_steps = Counter[str](), Counter[str]()
    for part in parts:
        elements.update(part.elements)
        nonempty_steps.update(part.nonempty_steps)
    steps, max_steps = sum(part.steps for part in parts), max(part.max_steps for part in parts)
    return Extent(dict(elements), steps, max_steps, nonempty_steps=dict(nonempty_steps))


@dataclass
class Spread:
    """One criterion over the samples of a data set. Each sample counts with its worst output."""

    criterion: str
    """Such as `cosine`, or `max_abs` for the largest absolute difference."""
    mean: float
    """Over all samples."""
    ranked: list[float]
    """The values from the worst to the best: all of them, or 101 at evenly spaced ranks."""


@dataclass
class DataSetResult:
    """The verdict on `samples` with `pass`. Every sample was read, run and compared."""

    samples: int
    """How many were compared."""
    agreeing: int
    """How many of them are within the tolerance."""
    needed: float
    """The share that must agree."""
    spreads: list[Spread] = field(default_factory=list)
    """The one that decided comes first."""
    worst: list[str] = field(default_factory=list)
    """The names of the worst samples, the very worst first."""


@dataclass
class ProbeRecord:
    """One input that a `probe` case attempted."""

    description: str
    """The kind of input, such as `a batch of 3`. Several probes can have the same description."""
    status: ProbeStatus
    """`inconclusive`: out of tolerance, but within the reference's rounding noise. `dropped`: not a valid
    test, such as an input that the reference rejects. `expected`: a failure that `expect` covers."""
    input_digest: str | None = None
    """A checksum of the input values at every probed step, without carried state. Null if nothing was fed."""
    tolerance_used: float | None = None
    """The largest fraction of its tolerance that an output uses. Null if it was not measured."""
    max_abs: float | None = None
    """The largest absolute difference between finite elements. Null if it was not measured."""
    reason: str = ""
    """Why the probe is `inconclusive` or `dropped`."""


@dataclass
class Timing:
    """One engine's warmed calls, in seconds. Over several steps each figure is the mean of the steps'."""

    engine: str
    """The engine's label."""
    median: float
    """Of one call."""
    low: float
    """A quarter of the calls were quicker."""
    high: float
    """A quarter of the calls were slower."""
    runs: int
    """How many calls were timed."""
    load_seconds: float
    """How long the one load took."""


@dataclass
class NodeCheck:
    """One node's result in a node-by-node check."""

    name: str
    """The node's name, or one made from its operator and position."""
    op: str
    """Its operator."""
    state: Literal["right", "wrong", "failed", "unchecked"]
    """`failed` means that the engine could not run it."""
    max_abs: float | None = None
    """The largest absolute difference in its outputs."""
    message: str = ""
    """Why it is not right."""


@dataclass
class GraphNode:
    """A node of the reduced graph."""

    name: str
    """As in `Diagnosis.nodes`."""
    op: str
    """Its operator."""
    after: list[str] = field(default_factory=list)
    """The names of the nodes whose outputs it reads."""


@dataclass
class NodeSource:
    """Where a node came from, as far as the exporter recorded it."""

    node: str
    """As in `Diagnosis.nodes`."""
    module: str = ""
    """The path of the submodule that made it, such as `encoder.layer.0`."""
    file: str = ""
    """The user's source file, on the machine that exported the model."""
    line: int = 0
    """The line in it."""
    code: str = ""
    """What stands on that line."""


@dataclass
class LayerError:
    """What one layer of a quantised or float16 file adds by itself."""

    name: str
    """Its node in the float file."""
    op: str
    """That node's operator."""
    error: float | None
    """The norm of the error in its outputs over that of their values; null for a NaN or an overflow."""


Verdict = Literal["node", "interaction", "rounding", "nondeterministic", "model", "files", "unknown"]


@dataclass
class Diagnosis:
    """The cause of a failed case."""

    verdict: Verdict
    """One node fails by itself; nodes fail only together; small differences are amplified; runs differ; the
    file is at fault; two files, or a source model and its export, part at `nodes`."""
    blame: str | None = None
    """The label of the engine that is wrong, which may be the reference."""
    nodes: list[str] = field(default_factory=list)
    """The nodes at fault, or those that amplify."""
    reproducer: str | None = None
    """A folder with model.onnx, io.npz, suite.yaml and a bug report."""
    fix: dict[str, Any] | None = None
    """Model settings that were tried and make the case pass."""
    summary: str = ""
    """The finding in one sentence."""
    evidence: list[str] = field(default_factory=list)
    """What was shown or ruled out, and what the reproducer holds."""
    graph: list[GraphNode] = field(default_factory=list)
    """The reduced graph, in order."""
    node_checks: list[NodeCheck] = field(default_factory=list)
    """The error at each node, in order, where that was measured."""
    sources: list[NodeSource] = field(default_factory=list)
    """Where `nodes` came from."""
    layers: list[LayerError] = field(default_factory=list)
    """Of a quantised or float16 file, the worst first."""
    nodes_to_exclude: list[str] = field(default_factory=list)
    """`nodes` as the quantiser calls them. With them in float, the case was run and passes."""
    others: list["Diagnosis"] = field(default_factory=list)
    """Further causes of the same failure. Their own `others` are empty."""


@dataclass
class CaseResult:
    """One case."""

    id: str
    """`suite.model.name`, the same in every run."""
    suite: str
    """The suite's name."""
    model: str
    """The model's name."""
    name: str
    """The case's name, such as `parity[tract,T=200]`."""
    kind: Kind
    """The kind of check."""
    engine: str | None
    """The label under test; null for `status`."""
    outcome: Outcome
    """`failed`: the check did not hold. `error`: a crash, time-out, bad checksum or unusable input."""
    message: str
    """What happened. The first line stands alone."""
    file: str = ""
    """The suite file."""
    line: int = 0
    """The model's line in it."""
    rerun: str = ""
    """The command that runs this case alone."""
    seconds: float = 0.0
    """Wall time spent on the case."""
    reference: str | None = None
    """The label that it was compared with."""
    versions: dict[str, str] = field(default_factory=dict)
    """Label to the runtime and release that really ran, such as `tract 0.23.9`."""
    details: dict[str, dict[str, str]] = field(default_factory=dict)
    """Label to what that engine tells of how it ran the model, such as its device and precision."""
    seed: int | None = None
    """The seed of its inputs."""
    dims: dict[str, int] = field(default_factory=dict)
    """The sizes that it ran at; of sampled ones, the smallest that fail."""
    sample: str | None = None
    """The name of the sample that it ran on; of a data set, the one that the measurements are from."""
    data_set: DataSetResult | None = None
    """Set where the case is one verdict over all samples."""
    probe: dict[str, Any] | None = None
    """Of a red `probe`: the `dims` and the changes under `inputs` that make its input."""
    probes: list[ProbeRecord] | None = None
    """Of `probe`: every attempted input, in order. Null if it did not run, and in results before 0.3.0."""
    blame: str | None = None
    """Of a failed `probe`: the reference's label, if the engine agrees with the unoptimized reference."""
    expected: bool = False
    """The suite expects this failure, so the case passes or is skipped."""
    stale: bool = False
    """The suite expects a failure that no longer happens, and should be updated."""
    notes: list[str] = field(default_factory=list)
    """What a reader must know even of a pass, such as outputs that went unchecked."""
    fault: Fault | None = None
    """The engine failure behind the outcome."""
    statuses: list[EngineStatus] = field(default_factory=list)
    """Of `status`: each engine's."""
    outputs: list[OutputResult] = field(default_factory=list)
    """Measurements, from the first step that fails or else the worst."""
    extent: Extent | None = None
    """How much was compared; of `probe`, on the default input. Null if nothing was, and before 0.3.0."""
    step_errors: list[float | None] = field(default_factory=list)
    """Of a run in several steps: the largest absolute difference at each."""
    step_shares: list[float | None] = field(default_factory=list)
    """The largest share of its tolerance that an output uses at each step. Empty in results of 0.1.0."""
    wrong_steps: list[int] = field(default_factory=list)
    """Every step at which an output disagrees. Empty in results of 0.1.0."""
    failed_step: int | None = None
    """The first step that differs, counted from 0."""
    engine_seconds: float | None = None
    """The engine's run time, not warmed; of `load`, its load time; of `speed`, the median of a call."""
    reference_seconds: float | None = None
    """The reference's run time."""
    time_ratio: float | None = None
    """Of `speed`: the first over the second. Results of 0.1.0 have one from cold calls, which says little."""
    timings: list[Timing] = field(default_factory=list)
    """Of `speed`: the engine's, and then the reference's."""
    realtime: float | None = None
    """Of `speed` with `realtime`: the seconds taken for each second of audio."""
    coverage: Coverage | None = None
    """Set when the model was cut."""
    host: str | None = None
    """The cluster worker that ran it."""
    diagnosis: Diagnosis | None = None
    """The cause, once diagnosed."""
    reused: bool = False
    """`--changed` took this pass over from the baseline, and did not run it."""
    failed_on: list[ChangeKind] = field(default_factory=list)
    """The changes since the baseline for which `--fail-on` made it red. The check itself did not fail."""

    @property
    def traits(self) -> CheckTraits:
        """Return the registry's entry for this kind of case."""
        return CHECKS[self.kind]

    @property
    def is_timing(self) -> bool:
        """Whether its times are of warmed runs, and are what it judges."""
        return self.traits.is_timed

    def revise_outputs(self, revise: Callable[[OutputResult], None]) -> None:
        """The case's message quotes those of its outputs, and changes with them."""
        for output in self.outputs:
            quoted = output.message
            revise(output)
            self.message = self.message.replace(quoted, output.message)

    @property
    def red(self) -> bool:
        return self.outcome in ("failed", "error")

    @property
    def compared(self) -> bool:
        """Whether values were really held against a reference or a golden file."""
        return self.traits.expected_from is not None and bool(self.outputs)

    @property
    def max_abs(self) -> float | None:
        errors = [*(output.max_abs for output in self.outputs), *self.step_errors]
        return max((error for error in errors if error is not None), default=None)

    @property
    def deciding(self) -> tuple[str, float] | None:
        """The criterion that decided and its value, unless that was a plain difference."""
        return deciding(self.outputs)


def by_concern(outputs: list[OutputResult]) -> list[OutputResult]:
    """Those that disagree, then those that use most of their tolerance."""
    return sorted(outputs, key=lambda output: (not output.problem, -(output.tolerance_used or 0)))


def deciding(outputs: list[OutputResult]) -> tuple[str, float] | None:
    for output in by_concern(outputs)[:1]:
        if output.decided_by:
            return output.decided_by, output.criteria[output.decided_by]
    return None


@dataclass
class Shard:
    """Which part of a split run this is."""

    index: int
    """Counted from 1."""
    count: int
    """How many shards make the whole."""
    models: list[str]
    """`suite.model` of every selected model, in all shards together, in order."""
    cases: str = ""
    """A digest of the ids of every selected case, in all shards together. Empty in results of 0.1.0."""


@dataclass
class FileRecord:
    """A file that a model's cases read."""

    path: str
    """From the folder of its suite."""
    size: int
    """In bytes."""
    sha256: str
    """Of its content."""


@dataclass
class ModelRecord:
    """What one model's cases were made from."""

    files: list[FileRecord]
    """The model, its weights, inputs, samples and golden files."""
    settings: dict[str, str]
    """Each key after merging, such as `engines.tract.prepare`. A long or private value is a digest."""
    tags: list[str]
    """Its tags."""
    fingerprint: str | None = None
    """A digest of all that its results depend on. Null where they are never to be reused."""


@dataclass
class Change:
    """How one case differs from the baseline."""

    kind: ChangeKind
    """`lost` was compared and now is not, or on less. `drift` is an error that grew tenfold, or a dataset's
    agreement that fell by more than two percentage points."""
    case: str
    """Its id."""
    message: str
    """The change in words."""


@dataclass
class Difference:
    """A release, setting or file that is not the baseline's."""

    what: str
    """Its name."""
    then: str | None
    """Null where it is new."""
    now: str | None
    """Null where it is gone."""
    models: list[str] = field(default_factory=list)
    """Those of which that holds; none where it is the machine's."""


@dataclass
class Changes:
    """What changed since the run that `--baseline` named."""

    since: str
    """When that run began."""
    cases: list[Change]
    """The cases whose results changed."""
    differences: list[Difference]
    """What may have caused that."""


@dataclass(kw_only=True)
class Run:
    """The results of one run of parity-run."""

    version: Literal[1] = 1
    """The version of this format."""
    started: str = ""
    """When the run began, in ISO 8601."""
    seconds: float = 0.0
    """Its wall time."""
    environment: dict[str, str] = field(default_factory=dict)
    """The versions of parity-run and Python, the platform and the CPU."""
    interrupted: bool = False
    """The run was stopped by a signal; its unfinished cases are errors."""
    shard: Shard | None = None
    """Set by `--shard`."""
    changes: Changes | None = None
    """Set by `--baseline`."""
    cases: list[CaseResult]
    """Every selected case, in the order of the suites."""
    models: dict[str, ModelRecord] = field(default_factory=dict)
    """By `suite.model`."""

    @property
    def counts(self) -> Counter[Outcome]:
        return Counter(case.outcome for case in self.cases)

    @property
    def exit_code(self) -> int:
        if self.interrupted:
            return 130
        if any(case.red for case in self.cases):
            return 1
        return 0 if self.cases or (self.shard and self.shard.models) else 5
