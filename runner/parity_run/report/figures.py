"""What each figure shows. `page/plots.js` has a function for each `type`, which draws and decides nothing.

A mark is `good` only where it is known to be accepted, `bad` where it is known not to be, and else `plain`.
"""

import math
from typing import Any

from parity_run.report.summary import must_be_equal
from parity_run.report.text import one_line
from parity_run.results import (
    HIGHER_IS_BETTER,
    CaseResult,
    Diagnosis,
    OutputResult,
    Sketch,
    Spread,
    share_used,
)

Figure = dict[str, Any]

MOST_GRAPH_NODES = 60
MOST_RANKED = 10
ROLES = {
    "rounding": "amplifies",
    "nondeterministic": "varies",
    "model": "at fault in the file",
    "files": "the two part here",
}
"""What a diagnosis's nodes do, by verdict, where they do not simply fail."""
NODE_TONES = {"right": "good", "wrong": "bad", "failed": "bad", "unchecked": "plain"}


def values(output: OutputResult, sketch: Sketch, engine: str, reference: str) -> Figure | None:
    """Drawn twice: the engine's values against the reference's, and their difference."""
    if sketch.differences is None or not (sketch.points or sketch.non_finite_points):
        return None
    exact, outside = must_be_equal(output), set(sketch.outside)
    limited = exact or bool(sketch.allowed or outside)
    key = {"bad": "unequal" if exact else "outside"} if outside or sketch.non_finite else {}
    # Within its band, a point can still be what fails another criterion.
    accepted = limited and not (output.problem and output.criteria)
    key |= {"good": "equal" if exact else "inside"} if accepted else {}
    return {
        "type": "values",
        "engine": engine,
        "reference": reference,
        "whole": exact,
        "moduli": output.dtype.startswith("complex"),
        "points": [
            [trusted, got, difference, int(position in outside)]
            for position, ((trusted, got), difference) in enumerate(
                zip(sketch.points, sketch.differences, strict=False)
            )
        ],
        "nonFinite": sketch.non_finite_points,
        "allowed": sketch.allowed,
        "inside": "good" if accepted else "plain",
        "key": key,
        "elements": math.prod(output.shape),
    }


def histogram(output: OutputResult, sketch: Sketch) -> Figure | None:
    elements, non_finite = math.prod(output.shape), sketch.non_finite
    if output.problem == "non-finite" and sketch.differences is None:
        non_finite = elements - sketch.equal - sum(count for _, count in sketch.histogram)
    if elements < 2 or not (sketch.histogram or non_finite):
        return None
    return {"type": "histogram", "bins": sketch.histogram, "equal": sketch.equal, "nonFinite": non_finite}


def error_map(output: OutputResult, sketch: Sketch) -> Figure | None:
    axes = [f"index on axis {axis}" for axis, size in enumerate(output.shape) if size > 1]
    hides_non_finite = output.problem == "non-finite" and not sketch.non_finite_blocks
    if not axes or hides_non_finite or not (any(map(any, sketch.error_map)) or sketch.non_finite_blocks):
        return None
    return {
        "type": "errorMap",
        "rows": sketch.error_map,
        "extent": sketch.map_extent,
        "axes": axes[-2:],
        "overlaid": len(axes) > 2,
        "nonFinite": sketch.non_finite_blocks,
    }


def steps(case: CaseResult) -> Figure | None:
    if len(case.step_errors) < 2:
        return None
    failed = case.failed_step
    errors = case.step_errors + ([None] if failed == len(case.step_errors) else [])  # it stopped there
    bars = []
    for step, error in enumerate(errors):
        accepted = error is not None and (not case.red if failed is None else step < failed)
        tone = "bad" if step == failed else "good" if accepted and not case.expected else "plain"
        bars.append([_rounded(error), tone, f"step {step}"])
    return {
        "type": "series",
        "caption": "Largest error at each step",
        "x": "step",
        "y": "absolute error",
        "bars": bars,
        "key": {"good": "accepted", "bad": f"first to fail: step {failed}", "plain": "other steps"},
    }


def step_shares(case: CaseResult) -> Figure | None:
    """The tolerance differs from element to element, so only a share of it can be held against one line."""
    if len(case.step_shares) < 2:
        return None
    wrong = set(case.wrong_steps)
    return {
        "type": "series",
        "caption": "Share of the tolerance, step by step",
        "x": "step",
        "y": "error ÷ tolerance",
        "bars": [
            [_rounded(share), "bad" if step in wrong else "good", f"step {step}"]
            for step, share in enumerate(case.step_shares)
        ],
        "limit": [1, "tolerance"],
        "key": {"good": "agrees", "bad": "disagrees"},
    }


def spread(engine: str, cases: list[CaseResult]) -> Figure:
    """How near to its tolerance each of an engine's cases comes."""
    bars = []
    for case in cases:
        wrong = any(output.problem for output in case.outputs)
        tone = "bad" if wrong else "good" if case.outcome == "passed" else "plain"
        bars.append((_rounded(share_used(case.outputs)), tone, one_line(case.name)))
    bars.sort(key=lambda bar: (bar[1] == "bad", math.inf if bar[0] is None else bar[0]))
    return {
        "type": "series",
        "caption": f"{engine}: {sum(tone == 'bad' for _, tone, _ in bars)} of {len(bars)} cases disagree",
        "x": "cases, from best to worst",
        "y": "error ÷ tolerance",
        "bars": bars,
        "limit": [1, "tolerance"],
        "key": {"good": "agrees", "bad": "disagrees", "plain": "did not finish"},
    }


def data_set_spread(spread: Spread, samples: int) -> Figure:
    """Plain, since one criterion alone does not say whether a sample agrees."""
    name = "largest difference" if spread.criterion == "max_abs" else spread.criterion
    is_likeness = spread.criterion in HIGHER_IS_BETTER
    best_first = spread.ranked[::-1]
    return {
        "type": "series",
        "caption": f"{name}: worst {spread.ranked[0]:.6g}, mean {spread.mean:.6g}",
        "x": f"{'samples' if len(best_first) >= samples else '% of the samples'}, from best to worst",
        "y": f"1 - {name}" if is_likeness else name,
        "bars": [
            (_rounded(max(1 - value, 0) if is_likeness else value), "plain", f"{name} {value:.6g}")
            for value in best_first
        ],
        "key": {"plain": "sample"},
    }


def node_errors(diagnosis: Diagnosis) -> Figure | None:
    if not diagnosis.node_checks:
        return None
    return {
        "type": "series",
        "caption": "Largest error at each node",
        "x": "node, in graph order",
        "y": "absolute error",
        "bars": _node_bars(diagnosis),
        "key": {"good": "right", "bad": "wrong or failed", "plain": "unchecked"},
    }


def node_ranking(diagnosis: Diagnosis) -> Figure | None:
    """Wrong nodes come first, since one can be wrong by a NaN that no error counts."""
    bars = [bar for bar in _node_bars(diagnosis) if bar[0] or bar[1] == "bad"]
    if len(bars) < 2:
        return None
    bars.sort(key=lambda bar: (bar[1] != "bad", -(bar[0] or 0)))
    return {
        "type": "ranking",
        "caption": "The worst nodes",
        "x": "largest absolute error",
        "bars": bars[:MOST_RANKED],
        "key": {"good": "right", "bad": "wrong or failed", "plain": "unchecked"},
    }


def layer_ranking(diagnosis: Diagnosis) -> Figure | None:
    """Those to leave in float are shown wherever they rank."""
    named = set(diagnosis.nodes)
    bars = [
        (
            _rounded(layer.error),
            "bad" if layer.name in named else "plain",
            one_line(f"{layer.name} ({layer.op})"),
        )
        for rank, layer in enumerate(diagnosis.layers)
        if rank < MOST_RANKED or layer.name in named
    ]
    if not bars:
        return None
    return {
        "type": "ranking",
        "caption": "The error that each layer adds by itself",
        "x": "relative error",
        "bars": bars[: 2 * MOST_RANKED],
        "key": {"bad": "leave in float", "plain": "other layers"},
    }


def _node_bars(diagnosis: Diagnosis) -> list[tuple[float | None, str, str]]:
    return [
        (_rounded(check.max_abs), NODE_TONES[check.state], one_line(f"{check.name} ({check.op})"))
        for check in diagnosis.node_checks
    ]


def graph(diagnosis: Diagnosis, case: CaseResult) -> Figure | None:
    if not diagnosis.graph:
        return None
    named = set(diagnosis.nodes)
    first = next((n for n, node in enumerate(diagnosis.graph) if node.name in named), 0)
    start = max(0, min(first - MOST_GRAPH_NODES // 2, len(diagnosis.graph) - MOST_GRAPH_NODES))
    shown = diagnosis.graph[start : start + MOST_GRAPH_NODES]
    positions = {node.name: position for position, node in enumerate(shown)}
    blameless = "fails here" if case.fault else "differs here"
    return {
        "type": "graph",
        "size": len(diagnosis.graph),
        "role": ROLES.get(diagnosis.verdict, "at fault" if diagnosis.blame else blameless),
        "nodes": [
            {
                "name": one_line(node.name),
                "op": one_line(node.op),
                "after": [positions[name] for name in node.after if name in positions],
                "marked": node.name in named,
            }
            for node in shown
        ],
    }


def _rounded(value: float | None) -> float | None:
    rounded = math.nan if value is None else float(f"{value:.4g}")
    return rounded if math.isfinite(rounded) else None
