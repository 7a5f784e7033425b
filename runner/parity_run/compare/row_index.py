"""Finds the rows of `got` that lie near one of the reference's, without comparing it with them all.

Similar rows are kept in groups, each with the range of its values in every column. A group is passed over
only where those ranges prove that none of its rows would do. Equal rows are kept once.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from parity_run import limits
from parity_run.compare.pairs import UNPAIRED
from parity_run.compare.rows import Rows
from parity_run.errors import UnusableError
from parity_run.tensors import Array

SMALLEST_GROUP = 64
_LEADING_COLUMNS = 8
"""Rows are grouped by so many columns: those that tell them apart best."""
_ROUGH_GROUPS = 3
"""How many more groups a rough search reads, once it has found a row."""
_COST_OF_A_LOOKUP = 2000
"""In values compared."""
_FAR = 1e150


class TooAlikeError(UnusableError):
    def __init__(self) -> None:
        super().__init__(
            f"unordered: pairing these rows would compare over {limits.PAIRING_VALUES:,} values, since too "
            "many have no clear partner. Compare fewer rows, or give the output `abs` and `rel` alone, "
            "with no `outliers` and no criterion such as `cosine`"
        )


class Effort:
    """Counts the values compared, and not seconds, so that the limit is the same on every machine."""

    def __init__(self) -> None:
        self.spent = 0

    def spend(self, values: int) -> None:
        self.spent += values
        if self.spent > limits.PAIRING_VALUES:
            raise TooAlikeError

    def paced(self, rows: Array) -> Iterator[int]:
        """Each row. Refuses early where the first ones show that the limit will not do for all."""
        before = self.spent
        for done, row in enumerate(rows.tolist(), 1):
            yield row
            spent = self.spent - before
            # On average a row has half as many free rows to choose from as the first.
            foreseen = spent / done * len(rows) / 2
            if spent > limits.PAIRING_VALUES / 32 and foreseen > limits.PAIRING_VALUES:
                raise TooAlikeError


class RowIndex:
    def __init__(self, tables: Sequence[Rows], rows: Array, effort: Effort, *, agreeing: bool) -> None:
        """Over these `rows` of `got`. With `agreeing`, it finds only rows that agree."""
        self._effort, self._agreeing = effort, agreeing
        self._copies, first_copies, copy_counts = _equal_together(tables, rows)
        rows = self._copies[first_copies]
        keys = np.concatenate([_keys(table.got[:, rows]) for table in tables])
        self._centres = np.concatenate([_keys(table.reference) for table in tables])
        peaks = np.concatenate([np.full(len(table.got), table.peak) for table in tables])
        self._weights = 1 / np.maximum(peaks, np.finfo(float).tiny)[:, None]
        units = np.where(peaks > 0, peaks, 1e-3)
        if agreeing:
            reach = np.concatenate([table.reach(table.reference) for table in tables])
            units = np.clip(np.median(reach[:, :: -(-reach.shape[1] // 256)], axis=1), units * 1e-6, units)
        scaled = np.where(np.abs(keys) < _FAR, keys, 0) / units[:, None]
        self._leading = np.argsort(-scaled.std(axis=1))[:_LEADING_COLUMNS]
        self._size = max(SMALLEST_GROUP, math.isqrt(len(rows)) // 3)
        order = _grouped(scaled[self._leading], np.arange(len(rows)), self._size)
        self._starts = np.arange(0, len(rows), self._size)
        keys = keys[:, order]
        self._lows = np.minimum.reduceat(keys, self._starts, axis=1)
        self._highs = np.maximum.reduceat(keys, self._starts, axis=1)
        self._leading_keys = keys[self._leading]
        self._leading_ranges = self._lows[self._leading], self._highs[self._leading]
        if agreeing:
            centres, reach = self._centres[self._leading], reach[self._leading]
            self._least, self._most = centres - reach, centres + reach
        # From here on a row is known by its place in this order, in which a group lies together in memory.
        self._first_copies, self._copy_counts = first_copies[order], copy_counts[order]
        self._tables = [table._replace(got=table.got.take(rows[order], axis=1)) for table in tables]

    def may_agree(self) -> Array:
        """False for those of the reference's rows that one column alone shows to agree with none."""
        columns = zip(np.sort(self._leading_keys), self._least, self._most, strict=True)
        met = [keys.searchsorted(least) < keys.searchsorted(most, "right") for keys, least, most in columns]
        return np.asarray(np.all(met, axis=0))

    def neighbours(self, row: int, mask: Array) -> Array:
        """The rows in the mask that agree with this one of the reference's."""
        places = self._places(np.flatnonzero(self._within_reach(row)))
        rows, owners = self._rows_at(places)
        self._effort.spend(_COST_OF_A_LOOKUP + len(rows))
        wanted = np.zeros(len(places), bool)
        wanted[owners[mask[rows]]] = True
        agrees = np.zeros(len(places), bool)
        agrees[places.searchsorted(self._agreeing_among(places[wanted], row))] = True
        return rows.compress(agrees[owners] & mask[rows])

    def _rows_at(self, places: Array) -> tuple[Array, Array]:
        """Every copy of the rows at these places, and for each its position in `places`."""
        counts = self._copy_counts[places]
        owners = np.repeat(np.arange(len(places)), counts)
        offsets = self._first_copies[places] - (counts.cumsum() - counts)
        return self._copies[offsets[owners] + np.arange(len(owners))], owners

    def pair_nearest(self, partners: Array, rows: Array, roughly: bool) -> None:
        """Gives each of these reference rows in turn the nearest row that is still free."""
        copies, places = self._rows_at(np.arange(len(self._copy_counts)))
        is_free = ~np.isin(copies, partners)
        copies, left = copies[is_free], np.bincount(places[is_free], minlength=len(self._copy_counts))
        ends, free = left.cumsum(), left > 0
        counts = np.add.reduceat(free, self._starts, dtype=int)
        for row in self._effort.paced(rows):
            is_open = (counts > 0) & self._within_reach(row) if self._agreeing else counts > 0
            place = self._nearest(row, np.flatnonzero(is_open), free, roughly)
            if place != UNPAIRED:
                partners[row] = copies[ends[place] - left[place]]
                left[place] -= 1
                if not left[place]:
                    free[place] = False
                    counts[place // self._size] -= 1

    def _nearest(self, row: int, groups: Array, free: Array, roughly: bool) -> int:
        self._effort.spend(_COST_OF_A_LOOKUP + len(self._starts))
        if len(groups) <= _ROUGH_GROUPS:
            return self._nearest_in(groups, row, free)[1]
        bounds = self._bounds(row, self._leading, *self._leading_ranges)[groups]
        best, groups, bounds = self._try_likeliest(row, groups, bounds, free, (math.inf, UNPAIRED))
        if roughly and best[1] != UNPAIRED:
            groups = groups[bounds.argsort()[:_ROUGH_GROUPS]]
        if len(groups) > _ROUGH_GROUPS and len(self._lows) > _LEADING_COLUMNS:
            self._effort.spend(len(groups) * len(self._lows))
            lows, highs = self._lows.take(groups, axis=1), self._highs.take(groups, axis=1)
            bounds = self._bounds(row, slice(None), lows, highs)
            best, groups, _ = self._try_likeliest(row, groups, bounds, free, best)
        return min(best, self._nearest_in(groups, row, free, best[0]))[1]

    def _try_likeliest(
        self, row: int, groups: Array, bounds: Array, free: Array, best: tuple[float, int]
    ) -> tuple[tuple[float, int], Array, Array]:
        """Reads the group with the lowest bound. Gives the best so far, and the groups that may beat it."""
        first = bounds.argmin()
        best = min(best, self._nearest_in(groups[first : first + 1], row, free, best[0]))
        closer = bounds < best[0]
        closer[first] = False
        return best, groups[closer], bounds[closer]

    def _nearest_in(
        self, groups: Array, row: int, free: Array, to_beat: float = math.inf
    ) -> tuple[float, int]:
        """The distance and the place."""
        if not groups.size:
            return math.inf, UNPAIRED
        places = self._places(groups)
        places = places[free[places]]
        if self._agreeing:
            places = self._agreeing_among(places, row)
        elif to_beat < math.inf and len(self._lows) > _LEADING_COLUMNS:
            keys = self._leading_keys.take(places, axis=1)
            self._effort.spend(keys.size)
            places = places[self._bounds(row, self._leading, keys, keys) < to_beat]
        if not places.size:
            return math.inf, UNPAIRED
        self._effort.spend(len(places) * len(self._lows))
        distances = np.asarray(sum(table.distance(places, [row]) for table in self._tables))
        nearest = distances.argmin()
        return float(distances[nearest]), int(places[nearest])

    def _agreeing_among(self, places: Array, row: int) -> Array:
        keys = self._leading_keys.take(places, axis=1)
        self._effort.spend(keys.size)
        places = places[self._within_reach(row, (keys, keys))]
        for table in self._tables:
            if places.size:
                self._effort.spend(len(places) * len(table.got))
                places = places[table.agree(places, [row])]
        return places

    def _places(self, groups: Array) -> Array:
        places: Array = (self._starts[groups, None] + np.arange(self._size)).ravel()
        return places.compress(places < len(self._copy_counts))

    def _within_reach(self, row: int, ranges: tuple[Array, Array] | None = None) -> Array:
        lows, highs = ranges or self._leading_ranges
        within: Array = ((lows <= self._most[:, row, None]) & (highs >= self._least[:, row, None])).all(
            axis=0
        )
        return within

    def _bounds(self, row: int, columns: Array | slice, lows: Array, highs: Array) -> Array:
        """For each range, a distance from the reference's row that nothing in the range is below."""
        centre = self._centres[columns, row, None]
        gaps = np.abs(np.minimum(np.maximum(centre, lows), highs) - centre)
        bounds: Array = np.minimum(gaps * self._weights[columns], 1).sum(axis=0)
        return bounds


def _equal_together(tables: Sequence[Rows], rows: Array) -> tuple[Array, Array, Array]:
    """These rows of `got` with equal ones side by side, where each run of them starts, and its length."""
    values = np.ascontiguousarray(np.concatenate([table.got[:, rows] for table in tables]).T)
    as_bytes = values.view(f"V{values[0].nbytes}").ravel()
    _, firsts, kinds, counts = np.unique(as_bytes, return_index=True, return_inverse=True, return_counts=True)
    counts = counts[firsts.argsort()]
    return rows[firsts[kinds].argsort(kind="stable")], counts.cumsum() - counts, counts


def _keys(values: Array) -> Array:
    """Finite numbers that are equal where the values are the same, and never count as further apart."""
    return np.where(np.isnan(values), _FAR, np.clip(values.real, -_FAR, _FAR))


def _grouped(keys: Array, rows: Array, size: int) -> Array:
    """The rows in an order in which each `size` of them are alike, by halving along the widest column."""
    if len(rows) <= size:
        return np.sort(rows)
    own = keys.take(rows, axis=1)
    rows = rows[own[own.std(axis=1).argmax()].argsort(kind="stable")]
    half = -(-len(rows) // size) // 2 * size
    return np.concatenate([_grouped(keys, rows[:half], size), _grouped(keys, rows[half:], size)])
