"""Reads tensors from the user's files, and fits them to an input without losing anything."""

import io
import math
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from parity_run import limits
from parity_run.errors import UnusableError, did_you_mean
from parity_run.files import near_name
from parity_run.inputs.generators import converted
from parity_run.jobs import Sample
from parity_run.tensors import Array, dtype_name, native, type_name

Target = Sequence[int | None] | None
"""The sizes that are known of an input's shape."""

TENSOR_SUFFIXES = (".npy", ".npz", ".pb")
CAST_ADVICE = "To allow that, add `cast: true` beside `file`"


def check_size(shape: Sequence[int], itemsize: int) -> None:
    if math.prod(filter(None, shape)) * itemsize > limits.TENSOR_BYTES:
        raise UnusableError(
            f"the shape {list(shape)} is over the limit of {limits.TENSOR_BYTES >> 30} GiB a tensor"
        )


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turns what a damaged or missing file raises into a message."""
    if not os.path.exists(path):
        raise UnusableError(f"{path} does not exist.{near_name(path)}")
    try:
        yield
    except UnusableError, MemoryError:
        raise
    except Exception as error:  # numpy, zipfile and each decompressor raise kinds of their own
        raise UnusableError(f"cannot read {path}: {error}") from None


def read_npy(stream: IO[bytes]) -> Array:
    start = io.BytesIO(stream.read(2**14))  # holds any header that numpy takes, whatever length it claims
    version = np.lib.format.read_magic(start)
    header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, _, dtype = header(start)
    if not dtype.itemsize:
        raise ValueError("its header is damaged: the elements have no size")
    if dtype.hasobject or dtype.kind in "VMm":
        raise ValueError("it holds Python objects or records, which are never unpickled. Save plain arrays")
    check_size(shape, dtype.itemsize)
    stream.seek(0)
    return native(np.lib.format.read_array(stream, allow_pickle=False))


def read_tensor_file(path: str, name: str) -> Array:
    """Of a file that has one of `TENSOR_SUFFIXES`."""
    with reading(path):
        if suffix_of(path) == ".npz":
            return _read_member(path, name)
        if suffix_of(path) == ".pb":
            from parity_run.graph.protos import read_tensor

            return native(read_tensor(path)[1])
        with open(path, "rb") as stream:
            return read_npy(stream)


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def read_line(sample: Sample) -> str:
    assert sample.line
    offset, length = sample.line
    with reading(sample.path), open(sample.path, "rb") as stream:
        stream.seek(offset)
        return stream.read(length).decode()


def _read_member(path: str, name: str) -> Array:
    with zipfile.ZipFile(path) as archive:
        names = [member.removesuffix(".npy") for member in archive.namelist()]
        if name not in names:
            hint = did_you_mean(name, names) or f" It has: {', '.join(names[:12])}."
            raise UnusableError(f'{path} has no member "{name}".{hint}')
        with archive.open(archive.namelist()[names.index(name)]) as stream:
            return read_npy(stream)


def as_type(
    values: Array, dtype: np.dtype[Any], origin: str, cast: bool = False, advice: str = CAST_ADVICE
) -> Array:
    if values.dtype == dtype:
        return values
    wanted = type_name(dtype)
    problem = f"{origin} holds {dtype_name(values)}, and the input is {wanted}"
    if {values.dtype.kind, dtype.kind} & {"O", "c"}:
        raise UnusableError(problem)
    result = converted(values, dtype)
    with np.errstate(invalid="ignore"):
        kept = np.array_equal(result.astype(values.dtype), values, equal_nan=True)
    if not (kept or cast):
        raise UnusableError(f"{problem}, which would change its values. {advice}")
    return result


def fitted(values: Array, target: Target, origin: str) -> Array:
    """With axes of length 1 added or removed to give the input's rank. Nothing is cut or padded."""
    if target is None:
        return values
    shape = list(values.shape)
    if values.ndim == 1 and len(target) > 1:
        axis = max((axis for axis, size in enumerate(target) if size != 1), default=len(target) - 1)
        shape = [values.size if at == axis else 1 for at in range(len(target))]
    while len(shape) > len(target) and shape[0] == 1:
        del shape[0]
    shape = [1] * (len(target) - len(shape)) + shape
    if len(shape) != len(target) or any(
        want not in (None, size) for want, size in zip(target, shape, strict=True)
    ):
        shown = ", ".join("?" if size is None else str(size) for size in target)
        raise UnusableError(f"{origin} has the shape {list(values.shape)}, and the input needs [{shown}]")
    return values.reshape(shape)
