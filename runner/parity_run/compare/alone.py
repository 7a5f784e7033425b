"""Checks on one engine's outputs that need no reference."""

import numpy as np

from parity_run.compare.tensors import as_text, block_pairs, blocks, element, index_of, is_float
from parity_run.tensors import Array, type_name


def check_alone(name: str, got: Array, *, allow_nan: bool = False) -> str | None:
    """What is wrong with an output that is empty or not finite. `allow_nan` does not excuse infinities."""
    if not got.size:
        return f'output "{name}": it is empty, with shape {list(got.shape)}'
    if not is_float(got):
        return None
    count = first = start = 0
    for block in blocks(got):
        wrong = np.isinf(block) if allow_nan else ~np.isfinite(block)
        if not count:
            first = start + int(wrong.argmax())
        count += int(np.count_nonzero(wrong))
        start += block.size
    if not count:
        return None
    what = "infinite" if allow_nan else "NaN or infinite"
    return (
        f'output "{name}": {count:,} of {got.size:,} elements are {what}; '
        f"the first is at {index_of(got, first)}: {element(got, first)}"
    )


def same_bits(a: Array, b: Array) -> bool:
    """Whether two tensors are the same in shape, type and every bit, whatever their layout in memory."""
    if a.shape != b.shape or type_name(a.dtype) != type_name(b.dtype):
        return False
    if type_name(a.dtype) == "string":
        return all(np.array_equal(as_text(ours), as_text(theirs)) for _, ours, theirs in block_pairs(a, b))
    return all(
        ours.tobytes() == theirs.astype(ours.dtype, copy=False).tobytes()
        for _, ours, theirs in block_pairs(a, b)
    )
