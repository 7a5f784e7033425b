"""Detects fill values: constants such as -100 that a model assigns or adds to its masked elements.

Their magnitude alone does not distinguish them from data, so they must also be isolated and nearly constant.
"""

import math
from typing import NamedTuple

import numpy as np

from parity_run.compare.bounds import Bounds, find_neighbors, merge_bounds, to_native_float
from parity_run.compare.tensors import blocks
from parity_run.tensors import Array

MIN_FILL_MAGNITUDE = 32.0
"""Excludes one-hot values, ReLU6 and the floors of natural logarithms."""
MIN_GAP_RATIO = 4.0
"""The minimum ratio of a fill's magnitude to the largest magnitude of the data."""
MAX_FILL_COUNT = 4
MIN_REPEAT_COUNT = 3
"""The number of elements from which a negative fill need not be a round number, as in -10,000 / sqrt(32)."""

# As fractions of a cluster's largest magnitude. No value may lie between the two.
CLUSTER_START, CLUSTER_GAP_START = 0.75, 0.7
# An additive mask deviates from its constant by a score. These bound the score as a fraction of the
# constant, and as a multiple of the data's peak, which may be that of a single unmasked element.
MAX_DEVIATION_FRACTION, MAX_DEVIATION_RATIO = 0.02, 256
# Float32 errors as fractions of a large value: of one operation, of an approximated sigmoid (tract and
# ONNX Runtime differ by 2**-21), and of a long sum.
OPERATION_ERROR, SATURATION_ERROR, ACCUMULATION_ERROR = 2.0**-22, 2.0**-20, 2.0**-18


class Cluster(NamedTuple):
    """Elements of one sign and of similar magnitude."""

    is_negative: bool
    magnitudes: Bounds
    is_repeated: bool


class Fills(NamedTuple):
    data: Bounds
    """Of the values that are not fills."""
    threshold: float
    """A magnitude between the data's and the fills'."""
    rounding_error: float
    """The absolute error to allow in the data, in case the fills are computed results after all."""


def find_fills(tensor: Array, block_bounds: list[Bounds]) -> Fills | None:
    """Return the fills among the values that `block_bounds` cover, or None if there are none.

    Clusters are removed from the largest magnitude down. The last removal that leaves only data decides.
    """
    data = merge_bounds(block_bounds)
    clusters: list[Cluster] = []
    fills = None
    while data.peak >= MIN_FILL_MAGNITUDE and len(clusters) < MAX_FILL_COUNT:
        is_negative = -data.low >= data.high
        if not (is_negative or _is_round(Bounds(data.high, data.high), math.inf)):
            break  # Decided without reading the tensor.
        if not (removal := _remove_cluster(tensor, block_bounds, is_negative, data.peak)):
            break
        cluster, block_bounds = removal
        clusters.append(cluster)
        if not _is_fill(cluster, math.inf):
            break
        data = merge_bounds(block_bounds)
        fills = _classify_clusters(clusters, data) or fills
    return fills


def _remove_cluster(
    tensor: Array, block_bounds: list[Bounds], is_negative: bool, peak: float
) -> tuple[Cluster, list[Bounds]] | None:
    """Return the cluster that ends at `peak` and the blocks' bounds without it. None if it has no gap."""
    sign, gap_start = -1 if is_negative else 1, CLUSTER_GAP_START * peak
    lowest, element_count, remaining = peak, 0, []
    for block, (low, high) in zip(blocks(tensor), block_bounds, strict=True):
        if low < -gap_start if is_negative else high >= gap_start:
            values = to_native_float(block)
            below, above = find_neighbors(values, sign * gap_start)
            innermost, next_value = (below, above) if is_negative else (above, below)
            if not CLUSTER_START * peak <= sign * innermost <= peak:
                return None
            lowest = min(lowest, sign * innermost)
            if element_count < MIN_REPEAT_COUNT:
                first, last = sorted((innermost, sign * peak))
                element_count += int(np.count_nonzero((values >= first) & (values <= last)))
            if low <= next_value <= high and sign * next_value < lowest:
                low, high = (next_value, high) if is_negative else (low, next_value)
            else:
                low, high = Bounds()
        remaining.append(Bounds(low, high))
    return Cluster(is_negative, Bounds(lowest, peak), element_count >= MIN_REPEAT_COUNT), remaining


def _classify_clusters(clusters: list[Cluster], data: Bounds) -> Fills | None:
    """Return `clusters` as fills if each is one beside `data`."""
    lowest = min(cluster.magnitudes.low for cluster in clusters)
    if lowest < max(MIN_FILL_MAGNITUDE, MIN_GAP_RATIO * data.peak):
        return None
    max_deviation = MAX_DEVIATION_RATIO * data.peak
    if not all(_is_fill(cluster, max_deviation) for cluster in clusters):
        return None
    rounding_error = max(_estimate_rounding_error(cluster, data, max_deviation) for cluster in clusters)
    # Data within that error may be a computed zero, as beside the peak of a spectrum, and has no scale.
    return Fills(data, lowest / 2, rounding_error) if data.peak > rounding_error else None


def _is_fill(cluster: Cluster, max_deviation: float) -> bool:
    low, high = cluster.magnitudes
    is_constant = cluster.is_repeated and high - low <= max_deviation
    return (cluster.is_negative and is_constant) or _is_round(cluster.magnitudes, max_deviation)


def _estimate_rounding_error(fill: Cluster, data: Bounds, max_deviation: float) -> float:
    """Return the absolute error of `data` if `fill` is a computed result. A round negative value is none."""
    magnitude = fill.magnitudes.high
    if fill.is_negative:
        return 0.0 if _is_round(fill.magnitudes, max_deviation) else ACCUMULATION_ERROR * magnitude
    # As in 100 * sigmoid(x), whose values near 0 are no more exact than those near 100.
    may_be_saturated = data.low >= -OPERATION_ERROR * magnitude
    return (SATURATION_ERROR if may_be_saturated else OPERATION_ERROR) * magnitude


def _is_round(magnitudes: Bounds, max_deviation: float) -> bool:
    """Return True if all `magnitudes` are near one number that has one significant digit, or only nines."""
    rounded = f"{magnitudes.high:.0e}"
    constants = (float(rounded), float(rounded) - 1) if rounded.startswith("1") else (float(rounded),)
    return any(
        max(constant - magnitudes.low, magnitudes.high - constant)
        <= min(max_deviation, MAX_DEVIATION_FRACTION * magnitudes.high)
        for constant in constants
    )
