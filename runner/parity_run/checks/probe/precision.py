"""Determines whether a model file computes in float32, so that probes may change the range of values."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from parity_run.compare.distance import compute_error, compute_magnitude
from parity_run.graph.analysis import operator_sets
from parity_run.graph.operators import count_operators
from parity_run.graph.quantization.detection import computes_in_16_bits
from parity_run.graph.signature import Signature
from parity_run.sessions.model_files import ModelFile
from parity_run.tensors import Tensors

if TYPE_CHECKING:  # it needs protobuf, which is slow to import
    from parity_run.graph.index import GraphIndex

_MAX_FLOAT32_ERROR = 2.0**-15
"""As a fraction of an output's peak: 256 rounding steps of float32, and 1/32 of one of float16."""


def uses_half_precision(signature: Signature, has_cast: bool, read_graph: Callable[[], GraphIndex]) -> bool:
    """Return True if an ONNX model uses 16-bit floats. `read_graph` is called only if it has a `Cast`."""
    if any(port.dtype in ("float16", "bfloat16") for port in signature.inputs):
        return True
    return has_cast and computes_in_16_bits(read_graph())


def has_reduced_precision(file: ModelFile) -> bool:
    """Return True if the ONNX `file` is quantized or uses 16-bit floats."""
    counts = count_operators(file.path)
    if not operator_sets.QUANTIZED.isdisjoint(counts):
        return True
    return uses_half_precision(file.signature, "Cast" in counts, partial(_read_graph, file.path))


def _read_graph(path: str) -> GraphIndex:
    from parity_run.graph.index import GraphIndex

    return GraphIndex.read_inlined(path)


def agree_in_float32(outputs: list[tuple[Tensors, Tensors]]) -> bool:
    """Return True if the (actual, expected) `outputs` have floats, all as close as only float32 makes them.

    This is the evidence for a file that is not ONNX, whose precision cannot be read.
    """
    has_floats = False
    for actual, expected in outputs:
        for name, values in expected.items():
            if values.dtype.kind not in "fc":
                continue
            if name not in actual or actual[name].shape != values.shape:
                return False
            peak = compute_magnitude(values).max(initial=0)
            if compute_error(actual[name], values).max(initial=0) > _MAX_FLOAT32_ERROR * peak:
                return False
            has_floats |= bool(peak)
    return has_floats
