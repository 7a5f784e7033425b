"""Edits a graph so that every run perturbs its intermediate tensors, as another engine's rounding would."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol

import numpy as np

from parity_run.errors import UnusableError
from parity_run.graph.analysis.float_types import TensorScope, list_tensor_scopes
from parity_run.graph.inline import inline_functions
from parity_run.graph.node_builder import NodeBuilder
from parity_run.graph.nodes import iter_graphs
from parity_run.graph.protos import get_standard_opset, pb
from parity_run.graph.random_nodes import append_uniform_noise
from parity_run.tensors import Tensors

_FLOAT, _DOUBLE = pb.TensorProto.FLOAT, pb.TensorProto.DOUBLE
_LIMITS: dict[int, np.finfo[Any]] = {
    pb.TensorProto.FLOAT16: np.finfo(np.float16),
    _FLOAT: np.finfo(np.float32),
    _DOUBLE: np.finfo(np.float64),
}
_TYPES_BY_SIZE = {2: pb.TensorProto.FLOAT16, 4: _FLOAT, 8: _DOUBLE}
_SCORE_INPUTS = {"ArgMax": 0, "ArgMin": 0, "NonMaxSuppression": 1, "TopK": 0}
_ERROR_SCALES = {
    **dict.fromkeys(("Celu", "Elu", "Erf", "LogSoftmax", "Selu", "Sigmoid", "Softplus", "Tanh"), "one"),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), "one"),
    **dict.fromkeys(("BiasGelu", "FastGelu", "Gelu", "Mish", "QuickGelu", "Swish"), "input"),
    **dict.fromkeys(("DFT", "STFT"), "peak"),
}
"""What an operator's error is relative to, where that is not the output element.

Kernels approximate a saturating function to an absolute error, which a gated activation multiplies by its
input. A Fourier transform spreads its error over all bins, including those that symmetry makes 0.
"""
type _Bounds = tuple[float | None, float | None]
_OUTPUT_RANGES: dict[str, _Bounds] = {
    **dict.fromkeys(("HardSigmoid", "Sigmoid", "Softmax"), (0, 1)),
    **dict.fromkeys(("Cos", "Erf", "LpNormalization", "Sin", "Softsign", "Tanh"), (-1, 1)),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), (-1, 1)),
    "Cosh": (1, None),
    "LogSoftmax": (None, 0),
    "Softplus": (0, None),
}
"""Consumers such as `Log` and `Sqrt` rely on these ranges, so the noise must not leave them."""
_INPUT_DOMAINS: dict[str, _Bounds] = {"Acos": (-1, 1), "Acosh": (1, None), "Asin": (-1, 1), "Sqrt": (0, None)}
"""Noise can move an input out of these, and the resulting NaN would hide the noise of all descendants."""
_CORRECTLY_ROUNDED = frozenset({"Add", "Div", "Mul", "Sub"})
"""IEEE 754 requires the exact result of these wherever it is representable."""
_TIE_STEPS = 8
_MIN_TIE_NOISE = 1e-30


class NoiseAmplitudes(Protocol):
    """The members of `compare.noise.model.NoiseLevel` that the edit uses."""

    @property
    def quantization_steps(self) -> float: ...

    def compute_amplitude(self, epsilon: float) -> float: ...


def insert_rounding_noise(model: Any, level: NoiseAmplitudes) -> None:
    """Perturb the tensors that depend on the inputs' values, in the main graph and in all bodies.

    The noise is seeded, so the n-th run of a new session always draws the same values.
    """
    if model.functions:
        with suppress(UnusableError):  # then the function bodies are not perturbed
            inline_functions(model)
    opset = get_standard_opset(model)
    if opset < 9:  # `Where` is missing, and the model may have no standard operators at all
        return
    graphs = list(enumerate(zip(iter_graphs(model.graph), list_tensor_scopes(model.graph), strict=True)))
    for index, (graph, scope) in reversed(graphs):  # bodies first, since editing copies the nodes
        _NoiseInserter(scope, opset, level, f"parity_run/noise/{index}").edit_graph(graph)


def insert_noise_factors(model: Any, amplitudes: Mapping[str, float], values: Tensors) -> None:
    """Multiply each tensor of `amplitudes` in the main graph by seeded factors within its amplitude of 1.

    `values` are captured values of those tensors, which give their types.
    """
    graph, opset, edited = model.graph, get_standard_opset(model), pb.GraphProto()
    for node in graph.node:
        edited.node.append(node)
        edited.node[-1].output[:] = [f"{name}/exact" if name in amplitudes else name for name in node.output]
        for name in (name for name in node.output if name in amplitudes):
            exact, factor = f"{name}/exact", f"{name}/factor"
            bounds, seed = (1 - amplitudes[name], 1 + amplitudes[name]), len(edited.node) + 1
            element_type = _TYPES_BY_SIZE[values[name].itemsize]
            append_uniform_noise(
                edited, opset, exact, factor, bounds=bounds, element_type=element_type, seed=seed
            )
            edited.node.add(op_type="Mul", input=[exact, factor], output=[name])
    del graph.node[:]
    graph.node.extend(edited.node)


class _NoiseInserter:
    """Edits the nodes of one graph, but not those of its bodies."""

    def __init__(self, scope: TensorScope, opset: int, level: NoiseAmplitudes, prefix: str) -> None:
        self._scope, self._opset, self._level = scope, opset, level
        self._builder = NodeBuilder(pb.GraphProto(), prefix)
        self._append, self._append_scalar = self._builder.append, self._builder.append_scalar

    def edit_graph(self, graph: Any) -> None:
        for node in graph.node:
            self._perturb_inputs(node)
            rounded = {
                name: self._builder.create_name() for name in node.output if name in self._scope.rounded
            }
            node.output[:] = [rounded.get(name, name) for name in node.output]
            self._builder.graph.node.append(node)
            for name, unperturbed in rounded.items():
                self._perturb_output(node, unperturbed, name)
        del graph.node[:]
        graph.node.extend(self._builder.graph.node)

    def _perturb_output(self, node: Any, unperturbed: str, output: str) -> None:
        """Append nodes that compute `output` from `unperturbed`, which `node` produces.

        Elements that the noise could overflow, such as a mask of the lowest float, stay unchanged.
        """
        element_type = self._scope.types[output]
        limits = _LIMITS[element_type]
        amplitude = self._level.compute_amplitude(float(limits.eps))
        magnitude = self._append("Abs", unperturbed)
        scale = self._append_error_scale(node, magnitude, element_type)
        error = self._append("Mul", self._draw(unperturbed, amplitude, element_type), scale)
        perturbed = self._append("Add", unperturbed, error)
        perturbed = self._clamp(perturbed, _get_output_range(node), element_type, including=unperturbed)
        condition = self._append("Less", magnitude, self._append_scalar(float(limits.max) / 2, element_type))
        if node.op_type in _CORRECTLY_ROUNDED:
            condition = self._append("And", condition, self._append_inexact_mask(node, element_type))
        self._append("Where", condition, perturbed, unperturbed, output=output)

    def _clamp(self, values: str, bounds: _Bounds, element_type: int, including: str = "") -> str:
        """Return `values` limited to `bounds`, which are widened to contain the tensor `including`."""
        for bound, limit_op, widen_op in zip(bounds, ("Max", "Min"), ("Min", "Max"), strict=True):
            if bound is not None:
                limit = self._append_scalar(bound, element_type)
                limit = self._append(widen_op, including, limit) if including else limit
                values = self._append(limit_op, values, limit)
        return values

    def _append_inexact_mask(self, node: Any, element_type: int) -> str:
        """Return a mask of the elements that the arithmetic `node` may have rounded."""
        if element_type == _DOUBLE:
            # There is no wider type. The result is exact if it and both operands have float32's precision.
            precision = _LIMITS[_FLOAT].nmant + 1
            masks = [self._append_precision_mask(name, precision) for name in (*node.input, *node.output)]
            return self._append("Or", self._append("Or", *masks[:2]), masks[2])
        result = self._append(node.op_type, *(self._append("Cast", name, to=_DOUBLE) for name in node.input))
        return self._append_precision_mask(result, _LIMITS[element_type].nmant + 1)

    def _append_precision_mask(self, doubles: str, bit_count: int) -> str:
        """Return a mask of the `doubles` that have more than `bit_count` significant bits.

        It rounds by Veltkamp splitting, since ONNX Runtime may remove a `Cast` to float16.
        """
        factor = 2.0 ** (_LIMITS[_DOUBLE].nmant + 1 - bit_count) + 1
        scaled = self._append("Mul", doubles, self._append_scalar(factor, _DOUBLE))
        rounded = self._append("Sub", scaled, self._append("Sub", scaled, doubles))
        return self._append(
            "Or", self._append("Less", rounded, doubles), self._append("Less", doubles, rounded)
        )

    def _append_error_scale(self, node: Any, magnitude: str, element_type: int) -> str:
        """Return the tensor that the rounding error of an output with this `magnitude` is relative to."""
        match _ERROR_SCALES.get(node.op_type):
            case "one":
                return self._append("Add", magnitude, self._append_scalar(1, element_type))
            case "input":
                return self._append("Abs", node.input[0])
            case "peak":
                return self._append("ReduceMax", magnitude)
        # A tensor of integers is a count or a mask, which no engine rounds. All floats from 1/eps on are
        # integers, so they are no evidence of that.
        max_count = self._append_scalar(1 / float(_LIMITS[element_type].eps) - 1, element_type)
        has_fraction = self._append("Less", self._append("Floor", magnitude), magnitude)
        is_inexact = self._append("Or", has_fraction, self._append("Less", max_count, magnitude))
        inexact_count = self._append("ReduceSum", self._append("Cast", is_inexact, to=_FLOAT))
        factor = self._append("Cast", self._append("Sign", inexact_count), to=element_type)
        return self._append("Mul", magnitude, factor)

    def _perturb_inputs(self, node: Any) -> None:
        index = _SCORE_INPUTS.get(node.op_type, 0)
        element_type = self._scope.types.get(node.input[index]) if index < len(node.input) else None
        if element_type not in _LIMITS:
            return
        steps, source = self._level.quantization_steps, node.input[index]
        if node.op_type in _SCORE_INPUTS:
            node.input[index] = self._break_ties(node, source, element_type)
        elif node.op_type in _INPUT_DOMAINS and source in self._scope.variable:
            node.input[index] = self._clamp(source, _INPUT_DOMAINS[node.op_type], element_type)
        elif steps and node.op_type == "QuantizeLinear" and node.input[1] in self._scope.scalars:
            error = self._append("Mul", node.input[1], self._draw(source, steps, element_type))
            node.input[index] = self._append("Add", source, error)

    def _break_ties(self, node: Any, scores: str, element_type: int) -> str:
        """Return the name of the perturbed `scores`.

        A sigmoid or softmax saturates to equal scores, and is accurate only to a step of its best score.
        """
        attributes = {attribute.name: attribute.i for attribute in node.attribute}
        axis = attributes.get("axis", 0 if node.op_type.startswith("Arg") else -1)
        reduction = "ReduceMin" if node.op_type == "ArgMin" or attributes.get("largest") == 0 else "ReduceMax"
        if self._opset >= 18:
            best = self._append(reduction, scores, self._builder.append_integers(axis))
        else:
            best = self._append(reduction, scores, axes=[axis])
        amplitude = _TIE_STEPS * float(_LIMITS[element_type].eps)
        error = self._append("Mul", best, self._draw(scores, amplitude, element_type))
        error = self._append("Add", error, self._draw(scores, _MIN_TIE_NOISE, element_type))
        return self._append("Add", scores, error)

    def _draw(self, like: str, amplitude: float, element_type: int) -> str:
        name = self._builder.create_name()
        seed = zlib.crc32(name.encode()) >> 8  # consecutive seeds would give correlated first values
        bounds = -amplitude, amplitude
        append_uniform_noise(
            self._builder.graph, self._opset, like, name, bounds=bounds, element_type=element_type, seed=seed
        )
        return name


def _get_output_range(node: Any) -> _Bounds:
    """Return the lower and upper bound of the outputs of `node`. None means unbounded."""
    attributes = {attribute.name: attribute.f for attribute in node.attribute}
    if node.op_type in ("Celu", "Elu"):
        return -attributes.get("alpha", 1), None
    if node.op_type == "Selu":
        return -attributes.get("alpha", 1.67326319) * attributes.get("gamma", 1.05070102), None
    return _OUTPUT_RANGES.get(node.op_type, (None, None))
