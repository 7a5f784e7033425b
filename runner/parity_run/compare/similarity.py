"""The cosine similarity of each pair of vectors in two tensors, however many and long they are."""

import math
from collections.abc import Iterator

import numpy as np

from parity_run.compare.tensors import BLOCK, block_pairs, finite_or_zero, spans, widen
from parity_run.tensors import Array


def similarities(got: Array, reference: Array, leading: int, masks_from: float) -> Iterator[Array]:
    """The scores of some vectors at a time, in order. The first `leading` axes count the vectors.

    Shared masks are left out where that lowers the score, so very large values that differ still count.
    """
    counted, length = reference.shape[:leading], math.prod(reference.shape[leading:])
    for span in spans(counted, max(1, BLOCK // length)):
        scores = _scores(got[span], reference[span], length, math.inf)
        if masks_from < math.inf:
            scores = np.minimum(scores, _scores(got[span], reference[span], length, masks_from))
        yield scores


def _scores(got: Array, reference: Array, length: int, masks_from: float) -> Array:
    """Two vectors of zeros score 1, and one alone 0."""
    # Only the squares of doubles can overflow or vanish.
    units = _peaks(got, reference, length, masks_from) if reference.real.itemsize == 8 else 1.0
    sums = np.zeros((3, reference.size // length))
    for pair in _pieces(got, reference, length, masks_from):
        ours, theirs = pair / units
        sums += (ours * theirs).sum(axis=1), (ours * ours).sum(axis=1), (theirs * theirs).sum(axis=1)
    dot, our_square, their_square = sums
    norms = np.sqrt(our_square * their_square)
    return np.where(norms, np.clip(dot / norms, -1, 1), our_square == their_square)


def _peaks(got: Array, reference: Array, length: int, masks_from: float) -> Array:
    """Each vector's largest magnitude, or 1 for one of zeros."""
    peaks = np.zeros((2, reference.size // length, 1))
    for pair in _pieces(got, reference, length, masks_from):
        peaks = np.maximum(peaks, np.abs(pair).max(axis=2, keepdims=True))
    return np.where(peaks, peaks, 1)


def _pieces(got: Array, reference: Array, length: int, masks_from: float) -> Iterator[Array]:
    """Doubles indexed by [side, vector, element], with zeros for what is left out."""
    for _, ours, theirs in block_pairs(got, reference):
        pair = finite_or_zero(np.array([widen(ours), widen(theirs)]).view(np.float64))
        if masks_from < math.inf:
            pair[:, (pair >= masks_from).all(axis=0) | (pair <= -masks_from).all(axis=0)] = 0
        yield pair.reshape(2, reference.size // length, -1)
