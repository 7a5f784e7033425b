"""A run at a glance: the matrix of models by engine, the groups of like cases, and the last line."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from parity_run.report.text import detail_lines, headline, plural, remarks
from parity_run.results import CaseResult, OutputResult, Run, deciding

Tone = Literal["bad", "warn", "good", "quiet"]

TONES: dict[str, Tone] = {
    "error": "bad",
    "failed": "bad",
    "stale": "warn",
    "expected": "warn",
    "no load": "warn",
    "skipped": "quiet",
    "passed": "good",
    "runs": "good",
    "loads": "good",
}
"""Every result that a cell can show. Of a cell's cases, the one that comes first here speaks for all."""

FIGURES = (
    "After a result: the largest difference or what else decided, and any warmed time over the reference's."
)

PROBLEMS = {
    "non-finite": "NaN/inf",
    "shape": "shape",
    "dtype": "type",
    "missing": "missing",
    "extra": "extra",
}
"""What stands in place of a difference, where no number tells how wrong an output is."""


class Cell(NamedTuple):
    """One engine's cases of one model."""

    result: str
    difference: str = ""
    tolerance_used: float | None = None
    time_ratio: float | None = None
    samples: str = ""
    """How many there were, and of a data set how many agree."""
    reused: bool = False

    @property
    def tone(self) -> Tone:
        return TONES[self.result]

    @property
    def figures(self) -> str:
        ratio = "" if self.time_ratio is None else f"{self.time_ratio:.2f}x"
        measured = " ".join(filter(None, (self.difference, ratio, "(reused)" if self.reused else "")))
        return ", ".join(filter(None, (self.samples, measured)))


class Row(NamedTuple):
    """One model."""

    name: str
    cells: dict[str, Cell]
    cases: list[CaseResult]

    @property
    def green(self) -> bool:
        return all(cell.tone == "good" for cell in self.cells.values())

    @property
    def urgency(self) -> int:
        """Sorts errors and failures first."""
        return min(list(TONES).index(cell.result) for cell in self.cells.values())


def group(cases: Iterable[CaseResult], key: Callable[[CaseResult], str]) -> dict[str, list[CaseResult]]:
    groups: dict[str, list[CaseResult]] = {}
    for case in cases:
        groups.setdefault(key(case), []).append(case)
    return groups


def model_of(case: CaseResult) -> str:
    return f"{case.suite}.{case.model}"


def result_of(case: CaseResult) -> str:
    """A key of `TONES`. Only a case that held values against others is `passed`."""
    if case.red:
        return case.outcome
    if case.stale:
        return "stale"
    if case.expected:
        return "expected"
    if case.outcome == "skipped":
        return "skipped"
    if case.traits.expected_from:
        return "passed"
    return "runs" if case.traits.runs_model else "loads"


def rows(run: Run) -> list[Row]:
    return [Row(name, _cells(cases), cases) for name, cases in group(run.cases, model_of).items()]


def engines(matrix: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(label for row in matrix for label in row.cells))


def columns(matrix: list[Row], fits: Callable[[list[str]], bool]) -> list[str]:
    """The engines that get a column: all if they fit, or else those that at least half of the models have."""
    labels = engines(matrix)
    if fits(labels):
        return labels
    chosen: list[str] = []
    for label, models in Counter(label for row in matrix for label in row.cells).most_common():
        if 2 * models < len(matrix) or not fits([*chosen, label]):
            break
        chosen.append(label)
    return [label for label in labels if label in chosen]


def _cells(cases: list[CaseResult]) -> dict[str, Cell]:
    cells = {
        status.engine: Cell("no load" if status.fault else "loads")
        for case in cases
        for status in case.statuses
    }
    by_engine = group(cases, lambda case: case.engine or "")
    of_no_engine = by_engine.pop("", [])
    cells |= {label: cell_of(own) for label, own in by_engine.items()}
    # `status` has a column only where the row would otherwise be empty or hide a failure.
    hidden = any(case.red for case in of_no_engine) and all(cell.tone != "bad" for cell in cells.values())
    if hidden or not cells:
        cells["(status)"] = cell_of(of_no_engine)
    return cells


def cell_of(cases: list[CaseResult]) -> Cell:
    """Beside a failure stand only the figures of what is wrong, never those of an output that agrees."""
    # A probe that was left out takes nothing from the verdict of the other cases.
    telling = [case for case in cases if not (case.traits.prerequisite and case.outcome == "skipped")]
    results = {result_of(case) for case in (telling if any(case.compared for case in telling) else cases)}
    result = next(result for result in TONES if result in results)
    ratio = next((case.time_ratio for case in cases if case.is_timing), None)
    failing = [case for case in cases if case.red] or [case for case in cases if case.expected]
    outputs = [
        output for case in failing or cases for output in case.outputs if output.problem or not failing
    ]
    if words := _in_words(outputs):
        return Cell(result, words, None, ratio, _samples(cases))
    errors = [output.max_abs for output in outputs]
    for case in failing or cases:
        # A step's error is the largest of all its outputs, right or wrong.
        if not failing or (case.outputs and all(output.problem for output in case.outputs)):
            errors += case.step_errors
    error = max((error for error in errors if error is not None), default=None)
    shares = [output.tolerance_used for output in outputs if output.tolerance_used is not None]
    difference = "" if error is None else f"{error:.1e}" if error else "0"
    difference = _criterion(failing or cases, outputs) or difference
    reused = all(case.reused for case in cases)
    return Cell(result, difference, max(shares, default=None), ratio, _samples(cases), reused)


def _criterion(cases: list[CaseResult], outputs: list[OutputResult]) -> str:
    """What decided and its value, unless that was a plain difference. Of a data set, the mean."""
    for case in cases:
        if case.data_set and case.data_set.spreads:
            spread = case.data_set.spreads[0]
            return "" if spread.criterion == "max_abs" else f"mean {spread.criterion} {spread.mean:.6g}"
    decided = deciding(outputs)
    return f"{decided[0]} {decided[1]:.6g}" if decided else ""


def _samples(cases: list[CaseResult]) -> str:
    if data_sets := [case.data_set for case in cases if case.data_set]:
        worst = min(data_sets, key=lambda one: one.agreeing / one.samples)
        return f"{worst.agreeing:,}/{worst.samples:,} samples"
    count = len({case.sample for case in cases if case.sample and case.compared})
    return f"{count:,} samples" if count > 1 else ""


def must_be_equal(output: OutputResult) -> bool:
    return not output.dtype.startswith(("float", "bfloat", "complex"))


def _in_words(outputs: list[OutputResult]) -> str:
    problems = {output.problem for output in outputs}
    for problem, word in PROBLEMS.items():
        if problem in problems:
            return word
    unequal = [output.differing for output in outputs if output.problem and must_be_equal(output)]
    return f"{max(unequal):,} unequal" if unequal else ""


def skips(run: Run) -> dict[str, list[str]]:
    """Each reason for a skip, with the models that it applies to."""
    skipped = (case for case in run.cases if case.outcome == "skipped")
    return _models_by((case.message.strip(), case) for case in skipped)


def notes(run: Run) -> dict[str, list[str]]:
    """Each remark on a case that is not red, with its models. A red case carries its own."""
    return _models_by(
        (remark, case) for case in run.cases if not case.red for remark in remarks(case) + _excuse(case)
    )


def details(run: Run) -> dict[str, list[str]]:
    """How the engines ran, with the models of which that holds."""
    return _models_by((line, case) for case in run.cases for line in detail_lines(case))


def _excuse(case: CaseResult) -> list[str]:
    """An expected load failure is told by the skips that follow from it, and any other here."""
    excused = case.expected and case.outcome == "passed" and case.traits.runs_model
    return [f"{case.name}: {headline(case)}"] if excused else []


def _models_by(pairs: Iterable[tuple[str, CaseResult]]) -> dict[str, list[str]]:
    models: dict[str, dict[str, None]] = {}
    for text, case in pairs:
        models.setdefault(text, {})[model_of(case)] = None
    return {text: list(names) for text, names in models.items()}


def versions(run: Run) -> str:
    """The runtimes that really ran, then the rest of the environment."""
    runtimes = dict.fromkeys(version for case in run.cases for version in case.versions.values())
    return ", ".join([*runtimes, *(f"{name} {value}" for name, value in run.environment.items())])


def count_inconclusive_probes(case: CaseResult) -> int:
    """Return the number of inputs of `case` whose mismatch the reference's rounding noise explains."""
    return sum(record.status == "inconclusive" for record in case.probes or ())


def verdict(run: Run) -> tuple[str, Tone]:
    """The run in one line."""
    counts = run.counts
    parts = [f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped")]
    if counts["error"]:
        parts.insert(2, plural(counts["error"], "error"))
    caveats = []
    if stale := sum(case.stale for case in run.cases):
        caveats.append(plural(stale, "stale expectation"))
    if inconclusive := sum(map(count_inconclusive_probes, run.cases)):
        caveats.append(plural(inconclusive, "inconclusive probe"))
    if not any(case.compared for case in run.cases):
        caveats.append("nothing was compared")
    if run.interrupted:
        caveats.append("the run was interrupted")
    shard = f" (shard {run.shard.index}/{run.shard.count})" if run.shard else ""
    if reused := sum(case.reused for case in run.cases):
        parts[0] += f" ({reused} reused)"
    line = "; ".join([f"{', '.join(parts)} in {run.seconds:.2f} s{shard}", *caveats])
    return line, "bad" if run.exit_code in (1, 130) else "warn" if caveats else "good"
