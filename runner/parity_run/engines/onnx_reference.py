"""ONNX's own evaluator: slow, but written apart from the other runtimes."""

from typing import TYPE_CHECKING, Any

from parity_run.engines.evaluator_gaps import doubts_in, settle
from parity_run.engines.protocol import Build, LoadRequest, NoOptions, Runtime, Script, Session, Stage
from parity_run.graph.operators import count_operators
from parity_run.graph.signature import Port, read_signature

if TYPE_CHECKING:
    from parity_run.tensors import Tensors


class OnnxReference(Runtime[NoOptions]):
    package = "onnx"
    starts_slowly = True
    helpful_steps = ()

    def release(self) -> str:
        import onnx.reference

        return f"onnx {onnx.__version__}"

    def open(self, request: LoadRequest[NoOptions], stage: Stage) -> Session:
        return EvaluatorSession(request, stage)

    def build(self, options: NoOptions) -> Build:
        return Build(("onnx", "numpy", "ml_dtypes"))

    def script(self, options: NoOptions, release: str) -> Script:
        body = 'outputs = onnx.reference.ReferenceEvaluator("model.onnx").run(None, inputs)'
        return Script("import onnx.reference", body)


class EvaluatorSession(Session):
    def __init__(self, request: LoadRequest[NoOptions], stage: Stage) -> None:
        import onnx.reference

        self._request = request
        stage("parse")
        model = onnx.load(request.path, format="protobuf")
        stage("load")
        self._doubts = doubts_in(model)
        self._evaluator = onnx.reference.ReferenceEvaluator(model, new_ops=_for_older_opsets(model))

    def run(self, inputs: "Tensors") -> list[Any]:
        import numpy as np

        # Some of its operators write into their inputs, which the other engines share.
        copies = {name: array.copy() for name, array in inputs.items()}
        names = self._evaluator.output_names
        telling = [name for doubt in self._doubts for name in doubt.tensors]
        with np.errstate(all="ignore"):
            values: Any = self._evaluator.run([*names, *telling], copies)
        outputs, told = values[: len(names)], dict(zip(telling, values[len(names) :], strict=True))
        for doubt in self._doubts:
            settle(doubt, told)
        return [output if isinstance(output, list) else np.asarray(output) for output in outputs]

    def facts(self) -> list[Port]:
        import onnx

        onnx.shape_inference.infer_shapes_path(self._request.path, self._request.scratch)
        return list(read_signature(self._request.scratch).outputs)

    def operators(self) -> dict[str, int]:
        return count_operators(self._request.path)


def _for_older_opsets(model: Any) -> list[Any]:
    """Two operators that it lacks or gets wrong in older opsets, where they mean what they mean later."""
    from onnx.defs import get_schema
    from onnx.reference.ops.op_batch_normalization import BatchNormalization_14
    from onnx.reference.ops.op_dequantize_linear import DequantizeLinear_19

    opset = next((one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), 0)
    later: dict[str, Any] = {}
    if opset < 19:
        later["DequantizeLinear"] = DequantizeLinear_19
    if 7 <= opset < 14:  # its own mixes the batch's statistics into the stored ones
        later["BatchNormalization"] = BatchNormalization_14
    return [type(name, (kind,), {"op_schema": get_schema(name, 19)}) for name, kind in later.items()]
