"""Turns what a caller of the Python API holds in memory into the entry of a suite."""

import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from parity_run.engines import runtime_for, runtime_of_source
from parity_run.errors import UsageError
from parity_run.graph.signature import HeaderError, Port, read_signature
from parity_run.process.pool import Pool
from parity_run.tensors import Array

_KEYS_THAT_SHAPE_INPUTS = {"dims", "golden", "samples", "preprocess", "steps", "carry"}


def leaves_inputs_to_guess(inputs: Any, settings: Mapping[str, Any]) -> bool:
    return inputs is None and _KEYS_THAT_SHAPE_INPUTS.isdisjoint(settings)


def model_entry(
    pool: Pool, model: Any, inputs: Any, settings: Mapping[str, Any], scratch: Path
) -> dict[str, Any]:
    """Arrays, and a model that is not a file, are written under `scratch`."""
    path = _model_path(model, scratch)
    entry = {**plain(settings), "path": path}
    if not isinstance(settings.get("reference"), str | None):
        entry |= _keys_for_source(settings["reference"], entry.get("engines") or {}, scratch)
    ports = None
    with suppress(HeaderError):  # the run itself tells of a file that is missing or is not ONNX
        ports = read_signature(path).inputs
    if inputs is not None:
        return entry | {"inputs": _specs(inputs, ports or (), scratch)}
    if ports is None or not leaves_inputs_to_guess(inputs, settings):
        return entry
    from parity_run.scaffold.dispatch import infer_inputs

    (draft,) = infer_inputs(pool, [Path(path)])
    for doubt in draft.warnings:
        warnings.warn(f"guessed inputs: {doubt}", stacklevel=3)  # at the call of assert_parity
    return draft.settings | entry


def _keys_for_source(source: Any, engines: Any, scratch: Path) -> dict[str, Any]:
    """Those that make a live model the reference. Its label is the name of its runtime."""
    if not callable(source) or isinstance(source, type):
        found = f"the class {source.__name__}" if isinstance(source, type) else type(source).__name__
        raise UsageError(f"reference: expected an engine's label, a module or a callable, not {found}.")
    label = runtime_of_source(source)
    if not (isinstance(engines, Mapping) and isinstance(engines.get(label) or {}, Mapping)):
        raise UsageError("engines: expected a mapping from each label to its keys.")
    try:
        call = runtime_for(label).save(source, str(scratch))
    except Exception as error:
        raise UsageError(
            f"reference: it runs in a process of its own, and cannot be pickled: {error}. Leave that part "
            f'out, or build the model in a file: engines={{"{label}": {{"call": "export.py:build"}}}}, '
            f'reference="{label}"'
        ) from error
    return {"reference": label, "engines": {**engines, label: {**(engines.get(label) or {}), "call": call}}}


def settings_like_examples(
    entry: Mapping[str, Any], inputs: Any, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Made inputs for probes to start from, where the caller gave a live model and nothing but arrays.

    Those are as a rule the arrays that the export traced, on which it cannot be wrong.
    """
    if (
        inputs is None
        or not callable(settings.get("reference"))
        or not leaves_inputs_to_guess(None, settings)
    ):
        return {}
    if isinstance(inputs, Mapping):
        given = list(inputs.values())
    else:
        given = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if any(isinstance(value, Mapping) for value in given):
        return {}
    ports, specs = read_signature(entry["path"]).inputs, entry["inputs"]
    if not isinstance(specs, Mapping):
        specs = dict(zip((port.name for port in ports), specs, strict=False))
    dims: dict[str, int] = {}
    alike = dict(specs)
    for port in ports:
        if port.name in specs and (keys := _values_like(example := np.load(specs[port.name]["file"]), port)):
            alike[port.name] = keys | {"shape": _shape_like(example, port, dims)}
    return {"inputs": alike, "dims": dims} if alike != specs else {}


def _values_like(example: Array, port: Port) -> dict[str, Any]:
    """Nothing for what is more likely a setting than data, and is best kept."""
    if port.shape is None or len(port.shape) != example.ndim or example.dtype.kind not in "biuf":
        return {}
    is_open = not all(isinstance(dim, int) for dim in port.shape)
    finite = example[np.isfinite(example)]
    if not finite.size or not (is_open or (example.dtype.kind == "f" and example.size > 1)):
        return {}
    low, high = finite.min().item(), finite.max().item()
    if np.isin(example, (0, 1)).all():  # a mask: random ones could hide a whole row
        return {"fill": example.flat[0].item()}
    if low == high:
        return {"fill": low}
    return {"uniform" if example.dtype.kind == "f" else "integers": [low, high]}


def _shape_like(example: Array, port: Port, dims: dict[str, int]) -> list[int | str]:
    """It keeps the file's names, whose sizes are added to `dims`."""
    return [
        dim if isinstance(dim, str) and dims.setdefault(dim, size) == size else size
        for dim, size in zip(port.shape or (), example.shape, strict=True)
    ]


def _model_path(model: Any, scratch: Path) -> str:
    if isinstance(model, str | os.PathLike):
        return os.path.expanduser(model)
    if not (hasattr(model, "SerializeToString") and hasattr(model, "graph")):
        raise UsageError(f"model: expected a path or an onnx.ModelProto, not {type(model).__name__}.")
    path = scratch / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return str(path)


def _specs(inputs: Any, ports: tuple[Port, ...], scratch: Path) -> Any:
    def spec(position: int, name: str, value: Any, port: Port | None) -> Any:
        if isinstance(value, Mapping):
            return plain(value)
        array, file = as_array(value, f"inputs: {name}"), scratch / f"input_{position}.npy"
        np.save(file, array, allow_pickle=False)
        # float64 is only numpy's default, and every engine gets the same rounded values.
        rounded = array.dtype.name == "float64" and port is not None and port.dtype in ("float16", "float32")
        return {"file": str(file), "cast": rounded}

    if isinstance(inputs, Mapping):
        named = {port.name: port for port in ports}
        return {name: spec(at, name, inputs[name], named.get(name)) for at, name in enumerate(inputs)}
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    return [spec(at, str(at), value, dict(enumerate(ports)).get(at)) for at, value in enumerate(values)]


def as_array(value: Any, what: str) -> Array:
    try:
        # A PyTorch tensor may be on a GPU or part of a graph, and `force` undoes both.
        array = np.asarray(value.numpy(force=True) if hasattr(value, "detach") else value)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{what}: cannot be made a numpy array: {error}") from error
    if array.dtype.kind in "OT" and all(isinstance(item, str) for item in array.flat):
        return np.array(array.tolist(), str).reshape(array.shape)
    if array.dtype.kind not in "biufcUS":
        raise UsageError(f"{what}: expected numbers, truth values or strings, not {array.dtype} values.")
    return array


def plain(value: Any) -> Any:
    """`value` as YAML would have given it: no paths, tuples or numpy numbers."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
