"""A model that ONNX Runtime has loaded."""

import os
from typing import TYPE_CHECKING, Any

from parity_run.engines.ort import providers
from parity_run.engines.ort.library import library
from parity_run.engines.ort.options import CPU, LEVELS, OrtOptions
from parity_run.engines.protocol import LoadRequest, Session, Stage, UnavailableError
from parity_run.graph.operators import count_operators
from parity_run.graph.signature import Port

if TYPE_CHECKING:
    from parity_run.tensors import Array, Tensors

_DTYPES = {"float": "float32", "double": "float64"}


class OrtSession(Session):
    def __init__(self, request: LoadRequest[OrtOptions], stage: Stage) -> None:
        self._request = request
        self._providers = list(request.options.providers)
        self._names = [port.name for port in request.outputs]
        self._details: dict[str, str] = {}
        if self._providers != [CPU]:
            providers.check_available(self._providers)
        stage("load")
        self._session = self._open(session_options(request.options))
        if self._providers != [CPU]:
            self._details = providers.in_use(self._session, self._providers)

    def _open(self, settings: Any) -> Any:
        if self._providers != [CPU]:
            settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options = [self._request.options.options_of(provider) for provider in self._providers]
        return library().InferenceSession(
            self._request.path, settings, self._providers, options, enable_fallback=0
        )

    def run(self, inputs: "Tensors") -> "list[Array]":
        return list(self._session.run(self._names, inputs))

    def details(self) -> dict[str, str]:
        return self._details

    def facts(self) -> list[Port]:
        inferred = {output.name: output for output in self._session.get_outputs()}
        return [_port(inferred[name]) for name in self._names]

    def operators(self) -> dict[str, int]:
        settings = session_options(self._request.options)
        save_to(settings, self._request.scratch, external=True)
        self._open(settings)
        return count_operators(self._request.scratch)


def session_options(options: OrtOptions) -> Any:
    ort = library()
    settings = ort.SessionOptions()
    settings.log_severity_level = 4
    settings.intra_op_num_threads = options.threads
    settings.graph_optimization_level = getattr(ort.GraphOptimizationLevel, LEVELS[options.optimization])
    settings.enable_cpu_mem_arena = False  # an arena keeps the largest tensors' memory, and is slow to make
    for name, value in options.attributes().items():
        setattr(settings, name, type(getattr(settings, name))(value))
    for key, text in options.entries().items():
        settings.add_session_config_entry(key, text)
    for path in options.custom_ops:
        _register(settings, path)
    return settings


def _register(settings: Any, path: str) -> None:
    """A library that does not load says nothing of the model, so no `expect` may excuse it."""
    if not os.path.isfile(path):
        raise UnavailableError(f"custom_ops: there is no library at {path}")
    try:
        settings.register_custom_ops_library(path)
    except Exception as error:
        raise UnavailableError(f"custom_ops: {error}") from None


def save_to(settings: Any, path: str, external: bool) -> None:
    settings.optimized_model_filepath = path
    if external:
        weights = os.path.basename(path) + ".data"
        settings.add_session_config_entry("session.optimized_model_external_initializers_file_name", weights)


def _port(output: Any) -> Port:
    element = output.type.removeprefix("tensor(").removesuffix(")")
    # An unknown rank looks like a scalar.
    return Port(output.name, _DTYPES.get(element, element), tuple(output.shape) or None)
