"""TensorFlow: a frozen GraphDef, or a SavedModel's signature."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parity_run.engines.protocol import LoadRequest, Runtime, Session, Stage, UnsupportedError
from parity_run.graph.signature import Port
from parity_run.value_types import Name, Section

if TYPE_CHECKING:
    from parity_run.tensors import Array, Tensors


@dataclass(frozen=True)
class TensorFlowOptions(Section):
    signature: Name = "serving_default"
    """The SavedModel's signature."""


class TensorFlow(Runtime[TensorFlowOptions]):
    package = "tensorflow"
    options = TensorFlowOptions
    install_hint = "Install parity-run[tensorflow]."
    reads_onnx = False
    own_formats = "a GraphDef or a SavedModel"
    shares_a_process = False
    helpful_steps = ()

    def release(self) -> str:
        import tensorflow as tf

        return f"tensorflow {tf.__version__}"

    def open(self, request: LoadRequest[TensorFlowOptions], stage: Stage) -> Session:
        return TensorFlowSession(request, stage)


class TensorFlowSession(Session):
    def __init__(self, request: LoadRequest[TensorFlowOptions], stage: Stage) -> None:
        import tensorflow as tf

        stage("parse")
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            inputs, outputs = self._read(request)
        stage("load")
        self._inputs = {port.name: self._tensor(port.name, inputs) for port in request.inputs}
        self._outputs = [self._tensor(port.name, outputs) for port in request.outputs]

    def _read(self, request: LoadRequest[TensorFlowOptions]) -> tuple[dict[str, str], dict[str, str]]:
        """The names under which inputs and outputs are known, and the tensor that each stands for."""
        import tensorflow as tf

        path = request.path.removesuffix("saved_model.pb")
        if not os.path.isdir(path):
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(path).read_bytes()), name="")
            made = [tensor.name for node in self._session.graph.get_operations() for tensor in node.outputs]
            names = {name.removesuffix(":0"): name for name in made} | {name: name for name in made}
            return names, names
        signatures = tf.compat.v1.saved_model.load(self._session, ["serve"], path).signature_def
        key = request.options.signature
        if key not in signatures:
            raise UnsupportedError(f'the SavedModel has no signature "{key}", only {", ".join(signatures)}')
        inputs, outputs = signatures[key].inputs, signatures[key].outputs
        return {name: inputs[name].name for name in inputs}, {name: outputs[name].name for name in outputs}

    def _tensor(self, name: str, known: dict[str, str]) -> Any:
        if name not in known:
            some = ", ".join(sorted(set(known.values()) if len(known) > 20 else known)[:20])
            raise UnsupportedError(f'the graph has no "{name}". Under `names`, map it to one such as {some}')
        return self._session.graph.get_tensor_by_name(known[name])

    def run(self, inputs: "Tensors") -> "list[Array]":
        import numpy as np

        feeds = {tensor: inputs[name] for name, tensor in self._inputs.items()}
        return [np.asarray(output) for output in self._session.run(self._outputs, feeds)]

    def facts(self) -> list[Port]:
        return [
            Port(tensor.name, tensor.dtype.name, None if tensor.shape.rank is None else tuple(tensor.shape))
            for tensor in self._outputs
        ]

    def operators(self) -> dict[str, int]:
        graph = self._session.graph.as_graph_def()
        nested = (node for function in graph.library.function for node in function.node_def)
        return Counter(node.op for node in (*graph.node, *nested))
