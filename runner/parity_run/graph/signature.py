"""Validates a model file's header and reads its inputs and outputs, without importing onnx."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from parity_run.graph.wire import Bytes, iter_fields, map_file

Dim = int | str | None

DTYPES = dict(
    enumerate(
        "undefined float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 "  # noqa: SIM905
        "complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 "
        "float4e2m1 float8e8m0 uint2 int2".split()
    )
)
DTYPE_CODES = {name: code for code, name in DTYPES.items()}
PLAIN_DTYPES = frozenset(DTYPES[code] for code in range(1, 16))
"""The element types that numpy can represent."""

_MAX_SCANNED_BYTES = 2**22
_NON_TENSOR_TYPES = {4: "sequence", 5: "map", 8: "sparse tensor", 9: "optional"}
_EXTERNAL_DATA_PATHS = {
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "entry"},
}
"""For each message type, the field numbers that lead to a tensor's `external_data`."""
_TEXT_FORMATS = {
    "onnxtxt": rb"<\s*(ir_version|opset_import|producer_\w+|domain|model_version|doc_string)\s*:",
    "textproto": rb"(ir_version|producer_name)\s*:|(graph|opset_import)\s*:?\s*\{",
    "json": rb'\{\s*"(ir_version|irVersion)"',
}
"""A pattern for the start of each text format, by the format's name in `onnx.load`."""
_MAGIC_NUMBERS = {
    b"version https://git-lfs": "it is a Git LFS pointer. Run `git lfs pull` to get the model",
    b"<": "it is an HTML or XML page. Download the raw file, not the page that shows it",
    b"PK\x03\x04": "it is a zip archive, perhaps a PyTorch checkpoint. Unpack it, or export it to ONNX",
    b"\x1f\x8b": "it is a gzip archive. Unpack it",
    b"{": "it is JSON text, perhaps a server's error message",
    b"\x89HDF": "it is an HDF5 file, perhaps from Keras. Export it to ONNX",
}


class HeaderError(Exception):
    """The file is not an ONNX model."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"ONNX header validation failed for {path}: {cause}.")


class Port(NamedTuple):
    """A model input or output. `shape` is None for an unknown rank, and an unnamed dimension is None."""

    name: str
    dtype: str = "undefined"
    shape: tuple[Dim, ...] | None = None

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.name}: {self.dtype}"
        return (
            f"{self.name}: {self.dtype}[{','.join('?' if dim is None else str(dim) for dim in self.shape)}]"
        )


class Signature(NamedTuple):
    inputs: tuple[Port, ...]
    """The inputs that are not also initializers."""
    outputs: tuple[Port, ...]
    external_files: tuple[str, ...] = ()
    """The external data files, relative to the model's directory."""

    @property
    def names(self) -> list[str]:
        return [port.name for port in (*self.inputs, *self.outputs)]


def read_signature(path: str) -> Signature:
    """Read the signature of the model at `path`. Raises HeaderError."""
    try:
        with map_file(path) as data:
            return _parse_or_explain(data, path)
    except OSError as error:
        raise HeaderError(path, "it is a folder" if os.path.isdir(path) else str(error.strerror)) from None


def list_external_files(path: str) -> tuple[str, ...]:
    """Return the model's external data files. A small model without the word `location` is not parsed."""
    with suppress(OSError), map_file(path) as data:
        if len(data) < _MAX_SCANNED_BYTES and data.find(b"location") < 0:
            return ()
    return read_signature(path).external_files


def _parse_or_explain(data: Bytes, path: str) -> Signature:
    """Parse the signature, or raise a HeaderError that says what kind of file `data` is."""
    try:
        return _parse_model(data)
    except (ValueError, IndexError, RecursionError):
        head = data[:512]
    if not head:
        raise HeaderError(path, "the file is empty")
    text = head.lstrip(b"\xef\xbb\xbf \t\r\n")
    for name, start in _TEXT_FORMATS.items():
        if re.match(start, re.sub(rb"(?m)^#.*\s*", b"", text)):
            raise HeaderError(
                path,
                "it is ONNX written as text, and engines read only the binary form. "
                f'Convert it: onnx.save(onnx.load(FILE, format="{name}"), "model.onnx")',
            )
    for magic, cause in _MAGIC_NUMBERS.items():
        if text.startswith(magic):
            raise HeaderError(path, cause)
    if head[257:262] == b"ustar":
        raise HeaderError(path, "it is a tar archive. Unpack it")
    if head[0] == 8 and head[1:2] < b"\x20":
        raise HeaderError(path, "it starts like a model but is cut short or damaged. Get the file again")
    raise HeaderError(path, f"it is some other kind of file (it starts with the bytes {head[:8].hex(' ')})")


def _parse_model(data: Bytes) -> Signature:
    inputs, outputs, initializers, external = [], [], set(), list[str]()
    model_fields = list(iter_fields(data, 0, len(data)))
    graphs = [(start, end) for number, start, end in model_fields if number == 7]
    numbers = {number for number, _, _ in model_fields}
    ir_version = max((value for number, value, _ in model_fields if number == -1), default=0)
    if not graphs or not (8 in numbers or 0 < ir_version < 3):  # operator sets came with IR version 3
        raise ValueError("not a model")
    for graph in graphs:
        for number, start, end in iter_fields(data, *graph):
            if number == 11:
                inputs.append(_parse_port(data, start, end))
            elif number == 12:
                outputs.append(_parse_port(data, start, end))
            elif number == 5:
                for field, first, last in iter_fields(data, start, end):
                    if field == 8:
                        initializers.add(data[first:last].decode())
                    elif field == 13:
                        external += _iter_locations(data, "entry", first, last)
            elif number in _EXTERNAL_DATA_PATHS["graph"] and data.find(b"location", start, end) >= 0:
                external += _iter_locations(data, _EXTERNAL_DATA_PATHS["graph"][number], start, end)
            if number == 15:  # a sparse initializer has the name of its values
                for values in (span for field, *span in iter_fields(data, start, end) if field == 1):
                    initializers.update(
                        data[a:b].decode() for field, a, b in iter_fields(data, *values) if field == 8
                    )
    for number, start, end in model_fields:
        external += _iter_locations(data, "function", start, end) if number == 25 else ()
    required_inputs = tuple(port for port in inputs if port.name not in initializers)
    return Signature(required_inputs, tuple(outputs), tuple(dict.fromkeys(external)))


def _iter_locations(data: Bytes, kind: str, offset: int, end: int) -> Iterator[str]:
    """Yield the external data files of the tensors in the message of type `kind` at `offset`."""
    if kind == "entry":
        entry = {number: data[start:stop] for number, start, stop in iter_fields(data, offset, end)}
        yield from [entry.get(2, b"").decode()] if entry.get(1) == b"location" else []
        return
    for number, start, stop in iter_fields(data, offset, end):
        if number in _EXTERNAL_DATA_PATHS[kind]:
            yield from _iter_locations(data, _EXTERNAL_DATA_PATHS[kind][number], start, stop)


def _parse_port(data: Bytes, offset: int, end: int) -> Port:
    name, dtype, shape = "", "undefined", None
    for number, start, stop in iter_fields(data, offset, end):
        if number == 1:
            name = data[start:stop].decode()
        elif number == 2:
            for kind, first, last in iter_fields(data, start, stop):
                dtype = _NON_TENSOR_TYPES.get(kind, dtype)
                for field, value, limit in iter_fields(data, first, last) if kind == 1 else ():
                    if field == -1:
                        dtype = DTYPES.get(value) or f"ONNX type {value}"
                    elif field == 2:
                        shape = tuple(
                            [_parse_dim(data, a, b) for n, a, b in iter_fields(data, value, limit) if n == 1]
                        )
    return Port(name, dtype, shape)


def _parse_dim(data: Bytes, offset: int, end: int) -> Dim:
    for number, value, stop in iter_fields(data, offset, end):
        if number == -1:
            return value if value < 2**63 else None
        if number == 2:
            name = data[value:stop].decode()
            return None if name in ("", "?", "-1", "None") else name
    return None
