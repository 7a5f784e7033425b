"""Embeds a model's external data, or gathers it into one file."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from google.protobuf.message import Message

from parity_run.errors import UnusableError
from parity_run.files import lies_in
from parity_run.graph.nodes import iter_graphs
from parity_run.graph.protos import pb, read_model

if TYPE_CHECKING:
    from onnx import ModelProto, TensorProto

_PAGE_BYTES = 4096
_CHUNK_BYTES = 2**24


def iter_stored_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Yield the initializers and the tensor attributes of the main graph and of all bodies."""
    for graph in iter_graphs(model.graph):
        yield from graph.initializer
        yield from (item.t for node in graph.node for item in node.attribute if item.HasField("t"))


def embed_external_data(model: ModelProto, directory: str) -> None:
    """Load the external data in `directory` into `model`, so that it can be saved as one file."""
    for tensor in iter_stored_tensors(model):
        if entries := {entry.key: entry.value for entry in tensor.external_data}:
            path = os.path.join(directory, entries["location"])
            if not lies_in(path, directory):
                raise UnusableError(
                    f'the weights "{entries["location"]}" lie outside the folder of the model'
                )
            with open(path, "rb") as file:
                file.seek(int(entries.get("offset", 0)))
                tensor.raw_data = file.read(int(entries.get("length", -1)))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")


def save_with_single_data_file(source: str, target: Path, data_file: Path) -> None:
    """Save the model at `source` as `target`, and the external data that it still uses as `data_file`.

    `data_file` must be in the directory of `target`.
    """
    model, directory = read_model(source), os.path.dirname(source)
    copied: dict[tuple[str, ...], tuple[int, int]] = {}
    with data_file.open("wb") as output:
        for tensor in _iter_tensors(model):
            if entries := {entry.key: entry.value for entry in tensor.external_data}:
                region = entries.get("location", ""), entries.get("offset", "0"), entries.get("length", "")
                if region not in copied:  # tensors that share a region keep sharing it
                    copied[region] = _append_region(output, directory, *region)
                del tensor.external_data[:]
                for key, value in zip(
                    ("location", "offset", "length"), (data_file.name, *copied[region]), strict=True
                ):
                    tensor.external_data.add(key=key, value=str(value))
    target.write_bytes(model.SerializeToString())


def _append_region(output: BinaryIO, directory: str, name: str, offset: str, length: str) -> tuple[int, int]:
    """Copy a region of the file `name` to the end of `output`, and return its new offset and its length."""
    path = os.path.join(directory, name)
    if not lies_in(path, directory):
        raise UnusableError(f'the weights "{name}" lie outside the folder of the model')
    if not offset.isdecimal() or (length and not length.isdecimal()):
        raise UnusableError(f'the model gives a wrong offset or length for weights in "{name}"')
    available = os.path.getsize(path) - int(offset)
    size = int(length) if length else available
    if not 0 <= size <= available:
        raise UnusableError(f'the weights "{name}" are cut short. Get the file again')
    output.write(bytes(-output.tell() % (_PAGE_BYTES if size >= _PAGE_BYTES else 64)))  # aligned for mmap
    start = output.tell()
    with open(path, "rb") as source:
        source.seek(int(offset))
        for copied_bytes in range(0, size, _CHUNK_BYTES):
            output.write(source.read(min(_CHUNK_BYTES, size - copied_bytes)))
    return start, size


def _iter_tensors(message: Any) -> Iterator[TensorProto]:
    """Yield every tensor in `message`, also in bodies, attributes, functions and sparse tensors."""
    for field, value in message.ListFields():
        if field.message_type:
            for item in [value] if isinstance(value, Message) else value:
                yield from [item] if isinstance(item, pb.TensorProto) else _iter_tensors(item)
