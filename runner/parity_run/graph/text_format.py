"""Writes small models that are given in ONNX's text format."""

from collections.abc import Mapping
from pathlib import Path

import onnx
import onnx.parser

from parity_run.tensors import Array


def write_model(path: Path, graph: str, initializers: Mapping[str, Array]) -> None:
    """Write `graph` in versions of ONNX that every engine reads, and `initializers` as external data."""
    model = onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["": 13]> g {graph}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in initializers.items()
    )
    onnx.save(model, path, save_as_external_data=True, location=f"{path.stem}.data", size_threshold=0)
