"""The highest-ranked positions in each row of a tensor, however long its rows are."""

from collections.abc import Iterator

import numpy as np

from parity_run.compare.tensors import BLOCK, spans, widen
from parity_run.tensors import Array


def rankings(got: Array, reference: Array, depth: int) -> Iterator[tuple[Array, Array, Array]]:
    """For some rows at a time: where each starts as a flat position, and its top `depth` in both tensors.

    Of equal values the earlier ranks higher. NaN ranks last, and a row of nothing else is left out.
    """
    got, reference = np.atleast_2d(got, reference)
    length = reference.shape[-1]
    done = 0
    for span in spans(reference.shape[:-1], max(1, BLOCK // length)):
        ours, _ = _top(got[span].reshape(-1, length), depth)
        theirs, ranked = _top(reference[span].reshape(-1, length), depth)
        if ranked.any():
            yield (done + np.flatnonzero(ranked)) * length, ours[ranked], theirs[ranked]
        done += len(ranked)


def _top(rows: Array, depth: int) -> tuple[Array, Array]:
    """Each row's best columns in order, and whether it holds any number at all."""
    values = np.empty((len(rows), 0))
    columns = np.empty((len(rows), 0), np.intp)
    ranked = np.zeros(len(rows), bool)
    for start in range(0, rows.shape[1], BLOCK):
        piece = widen(rows[:, start : start + BLOCK])
        ranked |= ~np.isnan(piece).all(axis=1)
        piece = np.fmax(np.abs(piece) if piece.dtype.kind == "c" else piece, -np.inf)
        best = _best_columns(piece, depth)
        values = np.hstack([values, np.take_along_axis(piece, best, axis=1)])
        columns = np.hstack([columns, start + best])
        order = np.argsort(-values, axis=1, kind="stable")[:, :depth]
        values, columns = (
            np.take_along_axis(values, order, axis=1),
            np.take_along_axis(columns, order, axis=1),
        )
    return columns, ranked


def _best_columns(rows: Array, depth: int) -> Array:
    """The columns of each row's `depth` highest values, from left to right, found without a sort."""
    depth = min(depth, rows.shape[1])
    if depth == 1:
        first: Array = rows.argmax(axis=1, keepdims=True)
        return first
    last = np.partition(rows, -depth, axis=1)[:, [-depth]]
    above, level = rows > last, rows == last
    room = depth - above.sum(axis=1, keepdims=True)
    columns: Array = np.nonzero(above | (level & (level.cumsum(axis=1) <= room)))[1]
    return columns.reshape(-1, depth)
