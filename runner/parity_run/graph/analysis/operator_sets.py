"""Classes of operators that determine which inputs are useful or safe to probe."""

from parity_run.graph.operators import parse_operators

COMPARISONS = parse_operators("Equal Greater GreaterOrEqual Less LessOrEqual")
TREES = parse_operators("TreeEnsembleClassifier TreeEnsembleRegressor")
DECISIONS = COMPARISONS | parse_operators("If NonMaxSuppression Where")
NAN_TESTS = TREES | parse_operators("Equal Imputer IsNaN")
QUANTIZED = parse_operators(
    "ConvInteger DequantizeLinear DynamicQuantizeLinear DynamicQuantizeLSTM DynamicQuantizeMatMul "
    "MatMulInteger MatMulNBits QLinearConv QLinearMatMul QuantizeLinear"
)
SHAPE_ONLY = parse_operators("Shape Size")
"""Operators whose outputs do not depend on the values of their input."""
DATA_MOVEMENT = parse_operators(
    "ArrayFeatureExtractor Cast CastLike Concat Expand Flatten Gather Identity Reshape Slice Split Squeeze "
    "Tile Transpose Unsqueeze"
)
SCALE_PRESERVING = DATA_MOVEMENT | parse_operators("Abs Neg ReduceMax ReduceMean ReduceMin Relu")
"""Operators for which a threshold on the output is also a threshold on the input."""
NAN_PROPAGATING = SCALE_PRESERVING | parse_operators(
    "Add Clip Div Exp Log Max Min Mul Pow ReduceSum Scaler Sqrt Sub Tanh"
)
BOUNDED = (
    COMPARISONS | SHAPE_ONLY | parse_operators("ArgMax ArgMin NonMaxSuppression NonZero Sigmoid Softmax Tanh")
)
"""Operators whose outputs do not grow with the values of their input."""
PRODUCTS = parse_operators("Einsum Gemm MatMul MatMulInteger")
ATTENTIONS = parse_operators("Attention GroupQueryAttention MultiHeadAttention")
SIZE_OPERANDS = {
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "Loop": (0,),
    "OneHot": (1,),
    "Pad": (1,),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "Tile": (1,),
    "Upsample": (1,),
}
"""The indices of the inputs whose values determine an operator's output size or run time."""
SIZED_BY_VALUES = frozenset(SIZE_OPERANDS)
