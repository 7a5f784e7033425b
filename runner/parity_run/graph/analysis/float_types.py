"""Finds the float tensors that a graph computes by rounding.

ONNX's shape inference is not used: it is slow to import, and stops at the first contrib operator.
"""

from typing import TYPE_CHECKING, NamedTuple

from parity_run.graph.nodes import get_attributes, iter_bodies
from parity_run.graph.operators import parse_operators
from parity_run.graph.protos import pb

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto

_FLOAT = pb.TensorProto.FLOAT
_FLOAT_TYPES = pb.TensorProto.FLOAT16, _FLOAT, pb.TensorProto.DOUBLE

_ROUNDING_OPERATORS = parse_operators(
    "Acos Acosh Add Asin Asinh Atan Atanh Attention AveragePool BatchNormalization BiasGelu Celu Conv "
    "ConvTranspose Cos Cosh CumSum DeformConv Det DFT Div DynamicQuantizeLSTM DynamicQuantizeMatMul "
    "Einsum Elu EmbedLayerNormalization Erf Exp FastGelu FusedConv FusedGemm FusedMatMul Gelu Gemm "
    "GlobalAveragePool GlobalLpPool GridSample GroupNormalization GroupQueryAttention GRU HardSigmoid "
    "HardSwish InstanceNormalization LayerNormalization LeakyRelu Log LogSoftmax LpNormalization LpPool "
    "LRN LSTM MatMul MatMulIntegerToFloat MatMulNBits Mean MeanVarianceNormalization Mish Mul "
    "MultiHeadAttention Pow PRelu QAttention QuickGelu Reciprocal ReduceL1 ReduceL2 ReduceLogSum "
    "ReduceLogSumExp ReduceMean ReduceProd ReduceSum ReduceSumSquare Resize RMSNormalization RNN RoiAlign "
    "RotaryEmbedding Selu Sigmoid SimplifiedLayerNormalization Sin Sinh SkipLayerNormalization "
    "SkipSimplifiedLayerNormalization Softmax Softplus Softsign Sqrt STFT Sub Sum Swish Tan Tanh"
)
_EXACT_OPERATORS = parse_operators(
    "Abs Ceil Clip Compress Concat DepthToSpace Dropout Expand Flatten Floor Gather GatherElements "
    "GatherND GlobalMaxPool Identity Max MaxPool Min Neg Pad Range ReduceMax ReduceMin Relu Reshape Round "
    "ScatterElements ScatterND Sign Slice SpaceToDepth Split Squeeze Tile TopK Transpose Trilu Unsqueeze "
    "Where"
)
"""Operators that select or move values, and keep their type."""
_UNIFORM_OUTPUTS = parse_operators("GRU LSTM RNN Split")
"""Operators whose outputs all have one type. For the others, only the first output's type is derived."""
_TYPE_INPUTS = {
    "CastLike": 1,
    "DequantizeLinear": 1,
    "EmbedLayerNormalization": 2,
    "MatMulIntegerToFloat": 2,
    "QAttention": 2,
    "Where": 1,
}
"""The index of the input whose type the output has, where it is not 0."""
_SYMMETRIC_OPERATORS = parse_operators("Add Concat Div Einsum MatMul Max Min Mul Sub Sum")
"""All inputs of these have one type, so any input restores it after an unknown operator."""


class TensorScope(NamedTuple):
    """The tensors that are visible in one graph. Sibling bodies may use one name for different tensors."""

    types: dict[str, int]
    """The known element types."""
    variable: set[str]
    """The tensors that depend on the inputs' values."""
    scalars: set[str]
    """The constants with one element."""
    rounded: set[str]
    """The variable floats that this graph's own nodes compute by rounding."""


def list_tensor_scopes(graph: GraphProto) -> list[TensorScope]:
    """Return the scope of `graph` and of each nested body, in the order of `iter_graphs`."""
    return _collect_scopes(graph, TensorScope({}, set(), set(), set()))


def _collect_scopes(graph: GraphProto, outer: TensorScope) -> list[TensorScope]:
    scope = _create_scope(graph, outer)
    scopes = [scope]
    for node in graph.node:
        bodies, derived = list(iter_bodies(node)), _derive_types(node, scope.types)
        for body in bodies:
            body_scopes = _collect_scopes(body, scope)
            scopes += body_scopes
            if node.op_type in ("If", "Loop", "Scan"):
                found = [
                    body_scopes[0].types.get(port.name) for port in body.output[node.op_type == "Loop" :]
                ]
                derived = dict(zip(node.output, found, strict=False))
        scope.types.update((name, found) for name, found in derived.items() if name and found)
        if bodies or (node.op_type not in ("Shape", "Size") and not scope.variable.isdisjoint(node.input)):
            scope.variable.update(filter(None, node.output))
            if node.op_type in _ROUNDING_OPERATORS:
                scope.rounded.update(name for name in node.output if scope.types.get(name) in _FLOAT_TYPES)
    return scopes


def _create_scope(graph: GraphProto, outer: TensorScope) -> TensorScope:
    """Return the declarations of `graph`, with the tensors of `outer` that it does not shadow."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    inputs = {port.name for port in graph.input} - constants.keys()
    local = inputs | constants.keys() | {name for node in graph.node for name in node.output}
    types = {name: element_type for name, element_type in outer.types.items() if name not in local}
    for port in (*graph.input, *graph.value_info, *graph.output):
        if element_type := port.type.tensor_type.elem_type:
            types[port.name] = element_type
    types.update((name, tensor.data_type) for name, tensor in constants.items())
    for node in graph.node:
        if node.op_type == "Constant" and node.output and node.attribute:
            constants[node.output[0]] = node.attribute[0].t
    scalars = {name for name, tensor in constants.items() if all(size == 1 for size in tensor.dims)}
    return TensorScope(types, (outer.variable - local) | inputs, (outer.scalars - local) | scalars, set())


def _derive_types(node: NodeProto, types: dict[str, int]) -> dict[str, int | None]:
    op_type, attributes = node.op_type, get_attributes(node)
    derived: list[int | None] = []
    if op_type == "Cast" and "to" in attributes:
        derived = [attributes["to"].i]
    elif op_type in ("Constant", "ConstantOfShape") and "value" in attributes:
        derived = [attributes["value"].t.data_type]
    elif op_type == "Constant" and attributes.keys() & {"value_float", "value_floats"}:
        derived = [_FLOAT]
    elif op_type in _SYMMETRIC_OPERATORS:
        derived = [next((types[name] for name in node.input if name in types), None)]
    elif op_type in _ROUNDING_OPERATORS or op_type in _EXACT_OPERATORS or op_type in _TYPE_INPUTS:
        index = _TYPE_INPUTS.get(op_type, 0)
        derived = [types.get(name) for name in node.input[index : index + 1]]
        derived *= len(node.output) if op_type in _UNIFORM_OUTPUTS else 1
    return dict(zip(node.output, derived, strict=False))
