"""The file that an engine is given: the user's own, or an edited copy in scratch space."""

import glob
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from parity_run.errors import UnusableError
from parity_run.graph.signature import Signature, read_signature
from parity_run.sessions.external_data import locate_external_data
from parity_run.sessions.host import Host

Edit = Callable[[Any], object]
"""Changes a parsed model in place."""


class ModelFile(NamedTuple):
    path: str
    signature: Signature
    onnx: bool = True
    """False for a runtime's own format, whose signature is taken to be the model's."""
    cut: bool = False


def open_model(host: Host, path: str) -> ModelFile:
    """Raises HeaderError."""
    file = ModelFile(path, read_signature(path))
    folder = os.path.dirname(path)
    if not any(os.path.islink(os.path.join(folder, name)) for name in file.signature.external_files):
        return file
    # Engines refuse weights that are links out of the model's folder, as a Hugging Face cache has them.
    return ModelFile(shutil.copyfile(path, beside_weights(host, file)), file.signature)


def edited(host: Host, file: ModelFile, *edits: Edit) -> ModelFile:
    from parity_run.graph.protos import read_model

    if not file.onnx:
        raise UnusableError(f"{file.path} is not ONNX, so it cannot be cut or prepared")
    model = read_model(file.path)
    for edit in edits:
        edit(model)
    return saved(model, beside_weights(host, file))


def saved(model: Any, path: str) -> ModelFile:
    with open(path, "wb") as target:
        target.write(model.SerializeToString())
    return ModelFile(path, read_signature(path))


def beside_weights(host: Host, file: ModelFile) -> str:
    """A free name for a model, in a folder of the host's that has this one's external weights."""
    path = host.new_path()
    folder, name = os.path.dirname(file.path), f"{os.path.basename(path)}.onnx"
    if not file.signature.external_files:
        return f"{path}.onnx"
    if folder.startswith(host.scratch):
        return os.path.join(folder, name)
    for weights in file.signature.external_files:
        target = os.path.join(path, weights)
        source = locate_external_data(file.path, weights)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        shutil.copyfile(source, target)  # a hard link would make onnx refuse the user's own file
    return os.path.join(path, name)


def discard(path: str, copy_of: ModelFile) -> None:
    """Remove what `beside_weights` made for `path`, and the files whose names start with it."""
    folder = os.path.dirname(path)
    if copy_of.signature.external_files and folder != os.path.dirname(copy_of.path):
        shutil.rmtree(folder, ignore_errors=True)
        return
    for made in glob.glob(f"{glob.escape(path)}*"):
        with suppress(OSError):  # what is still open goes with the job's other files
            os.remove(made)
