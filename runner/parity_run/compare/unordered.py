"""Pairs the rows of outputs whose order means nothing, such as a detector's boxes.

It only reorders: the usual comparison then gives the verdict, so no pairing can make wrong rows pass.
"""

import itertools
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from parity_run.compare.pairs import UNPAIRED, complete
from parity_run.compare.row_index import Effort, RowIndex, TooAlikeError
from parity_run.compare.rows import Rows
from parity_run.compare.scale import scale_of
from parity_run.compare.tensors import as_text, is_float, widen
from parity_run.compare.tolerance import PRESETS, Band, resolve
from parity_run.errors import UnusableError
from parity_run.spec import Tolerance
from parity_run.tensors import Array, type_name

COLUMNS_TRIED = 16


def align_rows(
    got: Sequence[Array], reference: Sequence[Array], axis: int, tolerances: Sequence[Tolerance]
) -> list[Array]:
    """`got` with its rows in the reference's order, paired so that as many as possible agree.

    A row is one position along `axis` in all the tensors together. A negative axis counts from the end of
    the first tensor. Rows that agree with none are paired with the nearest that is left. Where
    nearness cannot change the verdict, a near row will do for the nearest.
    """
    axis = _checked_axis(reference, axis)
    pairs = list(zip(got, reference, tolerances, strict=True))
    if any(ours.shape != theirs.shape or _family(ours) != _family(theirs) for ours, theirs, _ in pairs):
        return list(got)
    with np.errstate(all="ignore"):
        choices = [_tables(ours, theirs, axis, written) for ours, theirs, written in pairs if theirs.size]
        if not choices:
            return list(got)
        attempts, effort = [], Effort()
        roughly = all(map(_needs_every_row, tolerances))
        for tables in itertools.product(*choices):
            attempts.append(_pair(sorted(tables, key=lambda table: table.got.shape[0]), effort, roughly))
            if UNPAIRED not in attempts[-1]:
                break
        partners = min(attempts, key=lambda attempt: np.count_nonzero(attempt == UNPAIRED))
        if UNPAIRED in partners:
            _pair_the_rest(partners, tables, effort, roughly)
    return [np.take(tensor, partners, axis) for tensor in got]


def _checked_axis(tensors: Sequence[Array], axis: int) -> int:
    shapes = ", ".join(str(list(tensor.shape)) for tensor in tensors)
    counted = axis + tensors[0].ndim if axis < 0 else axis
    if not all(0 <= counted < tensor.ndim for tensor in tensors):
        raise UnusableError(
            f"unordered: there is no axis {axis} in outputs of shape {shapes}. "
            "Name the axis along which the rows lie, counted from 0."
        )
    if len({tensor.shape[counted] for tensor in tensors}) > 1:
        raise UnusableError(
            f"unordered: outputs of shape {shapes} differ in length along axis {axis}. "
            "Those named under `with` must have one row for each of the first's."
        )
    return counted


def _family(tensor: Array) -> str:
    """Tensors of one family can be paired; whether their types may differ is for the comparison to say."""
    return "float" if is_float(tensor) and tensor.dtype.kind != "c" else type_name(tensor.dtype)


def _tables(got: Array, reference: Array, axis: int, written: Tolerance) -> list[Rows]:
    """One table for each way in which this output can pass."""
    ours, theirs = (
        np.ascontiguousarray(np.moveaxis(side, axis, -1).reshape(-1, side.shape[axis]))
        for side in (got, reference)
    )
    if not is_float(reference):
        # Numbering the distinct values keeps strings and large integers exact as doubles.
        flat = [
            as_text(side.ravel()) if _family(side) == "string" else side.ravel() for side in (ours, theirs)
        ]
        numbers = widen(np.unique(np.concatenate(flat), return_inverse=True)[1]).reshape(2, *theirs.shape)
        return [Rows(numbers[0], numbers[1], Band(0.0, 0.0))]
    scale = scale_of(reference)
    band, _, criteria, _ = resolve(written, got, reference, scale)
    if band is None and "ulp" not in criteria:
        band = Band(0.0, 0.0)  # A criterion of the whole tensor says nothing of one row: nearness decides.
    types = got.dtype, reference.dtype
    table = Rows(widen(ours), widen(theirs), band, scale.peak, criteria.get("ulp"), types)
    if band and band.rule == "max":
        return [table._replace(band=Band(band.abs, 0.0)), table]
    return [table]


def _needs_every_row(written: Tolerance) -> bool:
    """Whether the output passes just when all its rows agree, however near or far their partners lie."""
    outliers = written.outliers or (written.preset and PRESETS[written.preset][2])
    return not outliers and written.criteria.keys() <= {"ulp"}


def _pair(tables: Sequence[Rows], effort: Effort, roughly: bool) -> Array:
    """For each of the reference's rows, the row of `got` that agrees with it, or UNPAIRED."""
    partners = _pair_by_sorting(tables)
    if UNPAIRED in partners:
        index = RowIndex(tables, np.arange(len(partners)), effort, agreeing=True)
        hopeful = index.may_agree()
        index.pair_nearest(partners, np.flatnonzero(hopeful & (partners == UNPAIRED)), roughly)
        complete(partners, np.flatnonzero(hopeful & (partners == UNPAIRED)), index.neighbours)
    return partners


def _pair_the_rest(partners: Array, tables: Sequence[Rows], effort: Effort, roughly: bool) -> None:
    index = RowIndex(tables, _free(partners), effort, agreeing=False)
    if not roughly:
        index.pair_nearest(partners, np.flatnonzero(partners == UNPAIRED), roughly)
        return
    # The comparison fails whatever these rows are paired with, so there is no cause to refuse.
    with suppress(TooAlikeError):
        index.pair_nearest(partners, np.flatnonzero(partners == UNPAIRED), roughly)
    ours, theirs = _sorted_rows(tables)
    partners[theirs[partners[theirs] == UNPAIRED]] = ours[np.isin(ours, _free(partners))]


def _free(partners: Array) -> Array:
    return np.setdiff1d(np.arange(len(partners)), partners)


def _sorted_rows(tables: Sequence[Rows]) -> tuple[Array, Array]:
    """The order of `got`'s rows, and of the reference's."""
    columns = [(table, column) for table in tables for column in _some_columns(table)]
    ours = np.lexsort([table.got[column].real for table, column in columns])
    theirs = np.lexsort([table.reference[column].real for table, column in columns])
    return ours, theirs


def _some_columns(table: Rows) -> range:
    width = table.got.shape[0]
    return range(0, width, -(-width // COLUMNS_TRIED))


def _pair_by_sorting(tables: Sequence[Rows]) -> Array:
    """A quick start that settles most rows: the first with the first in sorted order, and so on."""
    ours, theirs = _sorted_rows(tables)
    good = np.all([table.agree(ours, theirs) for table in tables], axis=0)
    # Sorting by several columns can bring strangers together, whom a wide tolerance would accept.
    if sum(len(table.got) for table in tables) > 1:
        good &= sum(table.distance(ours, theirs) for table in tables) < 1e-4
    partners = np.full(len(ours), UNPAIRED)
    partners[theirs[good]] = ours[good]
    return partners
