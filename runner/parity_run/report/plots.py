"""Which figures a model or a case gets, under which headings, and which of them the page has room for."""

import json
from typing import Any, NamedTuple

from parity_run.report import figures
from parity_run.report.figures import Figure
from parity_run.report.summary import Row, group
from parity_run.report.text import one_line, plural
from parity_run.results import CaseResult, OutputResult, Sketch, by_concern

Section = dict[str, Any]

MOST_OUTPUTS = 4
LEAST_FOR_SPREAD = 5
ROUNDED_VALUES = "These results hold the values to four digits only, so the values are not plotted."


class Drawn(NamedTuple):
    models: dict[str, list[Section]]
    """By the model's name."""
    cases: dict[str, list[Section]]
    """By the case's id."""


def exist(case: CaseResult) -> bool:
    diagnosed = case.diagnosis and (
        case.diagnosis.graph or case.diagnosis.node_checks or case.diagnosis.layers
    )
    return bool(diagnosed or len(case.step_errors) > 1 or any(output.sketch for output in case.outputs))


def within(rows: list[Row], room: int) -> Drawn:
    """The cases that fit in `room` bytes: a failure of each model, its others, then the narrowest passes."""
    queue = []
    for row in rows:
        for position, case in enumerate(filter(exist, row.cases)):
            used = max((output.tolerance_used or 0 for output in case.outputs), default=0)
            queue.append(((0, position) if case.red else (1, -used), case))
    chosen = {}
    for _, case in sorted(queue, key=lambda entry: entry[0]):
        sections = of_case(case)
        room -= len(json.dumps(sections, separators=(",", ":")))
        if room < 0:
            break
        chosen[case.id] = sections
    return Drawn({row.name: of_model(row) for row in rows}, chosen)


def of_model(row: Row) -> list[Section]:
    compared = [case for case in row.cases if case.compared]
    spreads = [
        figures.spread(one_line(engine), cases)
        for engine, cases in group(compared, lambda case: case.engine or "").items()
        if len(cases) >= LEAST_FOR_SPREAD
    ]
    return _section("Across the cases", *spreads)


def of_case(case: CaseResult) -> list[Section]:
    sections = []
    if data_set := case.data_set:
        sections += _section(
            f"Over the data set: {data_set.agreeing:,} of {plural(data_set.samples, 'sample')} agree",
            *(figures.data_set_spread(spread, data_set.samples) for spread in data_set.spreads),
            note=f"The other plots are of the worst sample, {one_line(case.sample or '')}.",
        )
    if diagnosis := case.diagnosis:
        sections += _section(
            "In the graph",
            figures.graph(diagnosis, case),
            figures.layer_ranking(diagnosis),
            figures.node_ranking(diagnosis),
            figures.node_errors(diagnosis),
        )
        sections += _section("Further causes", *(figures.graph(other, case) for other in diagnosis.others))
    sections += _section("Through the run", figures.step_shares(case), figures.steps(case))
    sketched = [(output, output.sketch) for output in by_concern(case.outputs) if output.sketch]
    for output, sketch in sketched[:MOST_OUTPUTS]:
        sections += _of_output(case, output, sketch)
    if rest := sketched[MOST_OUTPUTS:]:
        sections += _section("Other outputs", note=f"Not plotted: {plural(len(rest), 'more output')}.")
    return sections


def _of_output(case: CaseResult, output: OutputResult, sketch: Sketch) -> list[Section]:
    reference = "golden" if case.traits.expected_from == "golden" else one_line(case.reference or "reference")
    verdict = "disagrees" if output.problem else "agrees"
    notes = [ROUNDED_VALUES] if sketch.differences is None else []
    if output.problem == "non-finite":
        notes.append("It fails on a NaN or an infinity, however well its finite values agree.")
    elif output.criteria:
        notes.append(f"It is judged by {one_line(output.tolerance)}.")
    return _section(
        f"Output {one_line(output.name)} {verdict}{_which_step(case)}",
        figures.values(output, sketch, one_line(case.engine or "got"), reference),
        figures.histogram(output, sketch),
        figures.error_map(output, sketch),
        note=" ".join(notes),
    )


def _which_step(case: CaseResult) -> str:
    """A case keeps the outputs of one step."""
    if not case.step_errors:
        return ""
    if case.failed_step is not None and case.failed_step < len(case.step_errors):
        return f" at step {case.failed_step}, the first to fail"
    error = max((output.max_abs for output in case.outputs if output.max_abs is not None), default=None)
    if case.step_errors.count(error) == 1:
        return f" at step {case.step_errors.index(error)}, the worst"
    return " at the worst step"


def _section(title: str, *drawn: Figure | None, note: str = "") -> list[Section]:
    shown = [figure for figure in drawn if figure]
    return [{"title": title, "note": note, "figures": shown}] if shown or note else []
