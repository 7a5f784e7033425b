"""Exact graph rewrites for nodes that an engine rejects or computes incorrectly.

A rule applies only if the model then computes the same result for every input that it accepted before. Every
remaining tensor keeps its name, type and value. docs/reference/rewrites.md lists the rules.
"""

from typing import TYPE_CHECKING

from parity_run.graph.inline import inline_functions
from parity_run.graph.rewrites import cells, indexing, numerics, products, ranges, recurrent, shapes
from parity_run.graph.rewrites.rule import Rule, apply_rules

if TYPE_CHECKING:
    from onnx import ModelProto

_RECURRENT = ("LSTM", "GRU", "RNN")

# The rules run in this order, and each sees the results of the earlier ones.
RULES = (
    Rule(("ConstantOfShape",), (1, 1), shapes.default_fill),
    Rule(("SequenceAt",), (2, 2), indexing.split_sequence),
    Rule(("Upsample",), (1, 2), indexing.nearest_upsample),
    Rule(("ai.onnx.ml.Scaler",), (1, 1), numerics.scaler),
    Rule(("Squeeze",), (1, 2), shapes.squeeze_without_axes),
    Rule(("Squeeze",), (1, 2), shapes.squeeze_unsorted_axes),
    Rule(("Flatten",), (1, 1), shapes.open_flatten),
    Rule(("Pad",), (1, 4), shapes.negative_pads),
    Rule(("STFT",), (2, 4), shapes.stft_of_matrix),
    Rule(("Slice",), (5, 5), indexing.open_flip),
    Rule(("GatherND", "ScatterND"), (2, 3), indexing.negative_indices),
    Rule(("Range",), (3, 3), ranges.descending_range),
    Rule(("Range",), (3, 3), ranges.repeated_range),
    Rule(("Mul",), (2, 2), ranges.range_times_size),
    Rule(("Less", "LessOrEqual", "Greater", "GreaterOrEqual"), (2, 2), ranges.open_causal_mask),
    Rule(_RECURRENT, (3, 8), recurrent.batch_first_recurrence),
    Rule(_RECURRENT, (3, 8), cells.recurrence_as_scan),
    Rule(_RECURRENT, (3, 8), recurrent.reverse_recurrence),
    Rule(_RECURRENT, (3, 8), recurrent.missing_initial_state),
    Rule(("LSTM",), (3, 8), recurrent.shared_initial_state),
    Rule(("Expand", "Tile"), (2, 2), products.expand_before_matmul),
    Rule(("LogSoftmax",), (1, 1), numerics.stable_log_softmax),
    Rule(("Softplus",), (1, 1), numerics.stable_softplus),
)


def rewrite_model(model: ModelProto) -> list[str]:
    """Rewrite `model` in place, and return the names of the applied rules. External data is not read."""
    inlined = ["local_functions"] if inline_functions(model) else []
    return inlined + apply_rules(model, RULES)
