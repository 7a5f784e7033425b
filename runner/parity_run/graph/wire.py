"""Reads the protobuf wire format directly, which skips tensor data and needs no `import onnx`.

Callers use the field numbers of onnx.proto.
"""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager

Bytes = bytes | mmap.mmap


@contextmanager
def map_file(path: str) -> Iterator[Bytes]:
    """Provide the contents of `path`: a small file is read, and a large one is memory-mapped."""
    with open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size < 2**18:
            yield file.readall()
        else:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                yield data


def iter_fields(data: Bytes, offset: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Yield (number, start, end) for each length-delimited field, and (-number, value, 0) for each varint."""
    while offset < end:
        key = data[offset]
        key, offset = (key, offset + 1) if key < 128 else _read_varint(data, offset)
        wire_type = key & 7
        if key < 8 or wire_type not in (0, 1, 2, 5):
            raise ValueError("not a protobuf field")
        if wire_type & 1:
            offset += 8 if wire_type == 1 else 4
            continue
        value = data[offset]
        value, offset = (value, offset + 1) if value < 128 else _read_varint(data, offset)
        if wire_type == 0:
            yield -(key >> 3), value, 0
        elif (offset := offset + value) <= end:
            yield key >> 3, offset - value, offset
    if offset > end:
        raise ValueError("a field runs past its message")


def _read_varint(data: Bytes, offset: int) -> tuple[int, int]:
    """Return the varint at `offset`, and the offset that follows it."""
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[offset] & 127) << shift
        offset += 1
        if data[offset - 1] < 128:
            return value, offset
    raise ValueError("an integer is too long")
