"""Digests of input tensors, which identify a probe across runs."""

import zlib

import numpy as np

from parity_run.tensors import Tensors, dtype_name, native


def compute_checksum(inputs: Tensors) -> int:
    """Return the CRC-32 of the names, dtypes, shapes and values of `inputs`, independent of their order."""
    checksum = 0
    for name in sorted(inputs):
        values = native(inputs[name])
        checksum = zlib.crc32(ascii((name, dtype_name(values), values.shape)).encode(), checksum)
        if dtype_name(values) == "string":
            checksum = zlib.crc32(ascii(values.tolist()).encode(), checksum)
        else:
            checksum = zlib.crc32(values.reshape(-1).view(np.uint8).data, checksum)
    return checksum
