"""The two parsed model files of a case, and the tensors that the baseline computes from them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Conclusion, Evidence, Finding
from parity_run.diagnose.core.subgraph_runner import SubgraphRunner
from parity_run.engines import BASELINE
from parity_run.errors import UnusableError
from parity_run.evaluate.engine_files import EngineFiles
from parity_run.graph.external_data import embed_external_data
from parity_run.graph.index import GraphIndex
from parity_run.graph.protos import get_standard_opset, read_model
from parity_run.graph.quantization import splice
from parity_run.graph.quantization.correspondence import match_tensors_by_name
from parity_run.graph.quantization.detection import has_float16, is_quantized
from parity_run.graph.quantization.layers import Layer, LayerPairing
from parity_run.results import LayerError
from parity_run.sessions.external_data import locate_external_data
from parity_run.sessions.hosted import HostedSession
from parity_run.sessions.model_files import ModelFile, saved
from parity_run.sessions.names import NameMap
from parity_run.spec import Engine
from parity_run.tensors import Tensors

MAX_ROUNDING_ERROR = 1e-4
"""The relative difference up to which two float32 tensors count as equal."""
_MAX_MODEL_BYTES = 2**31 - 2**26
"""The size limit of one ONNX file, less a margin."""


class FileComparison(NamedTuple):
    """The result so far of comparing two files layer by layer."""

    conclusion: Finding[Conclusion]
    evidence: Sequence[Finding[Evidence]] = ()
    layers: Sequence[LayerError] = ()
    nodes_to_exclude: Sequence[str] = ()


class ReferenceFile(NamedTuple):
    file: ModelFile
    names: Mapping[str, str]


def get_reference_file(case: FailingCase) -> ReferenceFile:
    """Return the reference's model file. For a source model, that is its export."""
    reference = case.job.engines[case.job.reference]
    if not reference.runtime.runs_source:
        return ReferenceFile(case.open_job.files.of(reference.label), reference.names)
    job = case.job.with_engine(Engine.plainest(reference.label, BASELINE))
    return ReferenceFile(EngineFiles(job, case.host).of(reference.label), {})


class FilePair:
    """Two files of one model. `first` is the reference's, and `second` is the candidate's."""

    def __init__(self, case: FailingCase, reference_file: ReferenceFile, exit_stack: ExitStack) -> None:
        self.case, self.first_names = case, NameMap(reference_file.names)
        first, second = _read_with_initializers(reference_file.file), _read_with_initializers(case.file)
        if is_quantized(GraphIndex(second)):
            first = _match_opset(first, second)
        self.first, self.second = (self._create_runner(model, exit_stack) for model in (first, second))
        graph = second.graph
        suite_names = {port.name: case.names.in_suite(port.name) for port in (*graph.input, *graph.output)}
        first_ports = {
            port.name for port in (*first.graph.input, *first.graph.output)
        } - self.first.graph_index.initializers.keys()
        ports = {
            name: self.first_names.in_file(suite_name)
            for name, suite_name in suite_names.items()
            if suite_name
        }
        self.ports = {name: first_name for name, first_name in ports.items() if first_name in first_ports}
        """Maps each input and output of the second file to its name in the first."""
        self.inputs = case.names.for_suite(case.create_inputs()[0])
        """The failing inputs, keyed by their names in the suite."""

    def _create_runner(self, model: Any, exit_stack: ExitStack) -> SubgraphRunner:
        signature = self.case.file.signature._replace(external_files=())
        runner = SubgraphRunner(self.case.host, ModelFile("", signature), model)
        exit_stack.callback(runner.close)
        return runner

    @cached_property
    def reduced_precision(self) -> Literal["quantised", "float16"] | None:
        first, second = self.first.graph_index, self.second.graph_index
        if is_quantized(second) and not is_quantized(first):
            return "quantised"
        return "float16" if has_float16(second) and not has_float16(first) else None

    def capture_first(self, inputs: Tensors) -> Tensors:
        self.first.capture(self.first_names.for_file(inputs), [self.case.baseline])
        return self.first.values

    def capture_second(self, inputs: Tensors) -> Tensors:
        self.second.capture(self.case.names.for_file(inputs), [self.case.baseline])
        return self.second.values

    def pair_by_name(self) -> LayerPairing:
        float16_names = {port.name for port in self.case.file.signature.inputs if port.dtype == "float16"}
        if has_float16(self.second.graph_index):
            float16_names |= {
                name for name, array in self.capture_second(self.inputs).items() if array.dtype == np.float16
            }
        first, second = self.first.graph_index, self.second.graph_index
        return LayerPairing(first, second, match_tensors_by_name(first, second, self.ports, float16_names))

    @contextmanager
    def write_temporary(self, model: Any) -> Iterator[ModelFile]:
        file = saved(model, f"{self.case.host.new_path()}.onnx")
        try:
            yield file
        finally:
            with suppress(OSError):
                os.remove(file.path)

    @contextmanager
    def load_temporary(self, model: Any) -> Iterator[HostedSession]:
        with self.write_temporary(model) as file:
            session = HostedSession(self.case.baseline, file, confirm=False)
            try:
                yield session
            finally:
                session.close()

    def filter_captured_layers(self, pairing: LayerPairing, layers: Iterable[Layer]) -> list[Layer]:
        """Return the `layers` whose inputs and outputs were all captured in the first file."""
        known = self.first.values.keys()
        return [
            layer
            for layer in layers
            if known >= set(pairing.list_first_names((*layer.inputs, *layer.outputs)))
        ]

    def run_isolated_layers(self, pairing: LayerPairing, layers: Sequence[Layer]) -> Tensors:
        """Run each of the second file's `layers` on the first file's tensors, and return their outputs."""
        with self.load_temporary(
            splice.build_isolated_layers_model(pairing, layers, self.first.values)
        ) as session:
            return run_layers(session, layers, self.first.values)


def run_layers(session: HostedSession, layers: Iterable[Layer], values: Tensors) -> Tensors:
    results = session.run({splice.qualify_first_name(name): array for name, array in values.items()})
    return {name: results[splice.get_result_name(name)] for layer in layers for name in layer.outputs}


def _match_opset(model: Any, other: Any) -> Any:
    """Convert `model` to the opset of `other` if that is newer.

    A quantizer upgrades an opset that is too old for it, and layers of both must fit in one file.
    """
    opset, target_opset = get_standard_opset(model), get_standard_opset(other)
    if opset >= target_opset:
        return model
    from onnx import version_converter

    with suppress(RuntimeError, version_converter.ConvertError):  # most operators are unchanged
        return version_converter.convert_version(model, target_opset)
    return model


def _read_with_initializers(file: ModelFile) -> Any:
    paths = [file.path, *(locate_external_data(file.path, name) for name in file.signature.external_files)]
    if sum(map(os.path.getsize, paths)) > _MAX_MODEL_BYTES:
        raise UnusableError("files of more than 2 GB are not compared layer by layer")
    model = read_model(file.path)
    embed_external_data(model, os.path.dirname(file.path))
    return model
