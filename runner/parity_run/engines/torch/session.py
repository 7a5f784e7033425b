"""Runs a module as the user left it: in its mode, on its device, without gradients."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch

from parity_run.engines.function.session import FunctionSession
from parity_run.engines.protocol import Checkpoint, LoadRequest, UnsupportedError
from parity_run.errors import some
from parity_run.tensors import Array, Tensors

_MOST_NAMED = 3


class TorchSession(FunctionSession):
    def __init__(self, request: LoadRequest[Any]) -> None:
        self._threads = request.options.threads
        super().__init__(request)
        modules = self._modules()
        self._training = {path: module for path, module in modules.items() if module.training}
        if changed := [path for path, module in self._training.items() if _depends_on_mode(module)]:
            named = [f"{path or 'the model'} ({type(modules[path]).__name__})" for path in changed]
            raise UnsupportedError(
                f"the module is in training mode, which changes {some(named, _MOST_NAMED)}. "
                "Call .eval() on it, before the export too"
            )
        weights = (weight for module in modules.values() for weight in module.parameters(recurse=False))
        self._device = next((weight.device for weight in weights), torch.device("cpu"))

    def reseed_generators(self) -> None:
        super().reseed_generators()
        torch.default_generator.seed()

    def _modules(self) -> dict[str, Any]:
        """By path. A plain function on tensors has none."""
        module = getattr(self.source, "__self__", self.source)
        return dict(module.named_modules()) if isinstance(module, torch.nn.Module) else {}

    def details(self) -> Mapping[str, object]:
        mode = {"mode": "training (no .eval())"} if self._training else {}
        return mode | ({} if self._device.type == "cpu" else {"device": str(self._device)})

    def entry_point(self) -> Callable[..., Any]:
        return self.source.forward if isinstance(self.source, torch.nn.Module) else self.source

    def why_unfed(self, parameter: str) -> str:
        takers = [path for path, module in self._modules().items() if path and _takes(module, parameter)]
        where = f", such as one in {some(takers, _MOST_NAMED)}" if takers else ""
        return (
            f"Tracing drops an input that only decides a branch{where}. "
            "If it is not meant to be an input, give that parameter a default"
        )

    def argument(self, array: Array) -> Any:
        return torch.from_numpy(array.copy()).to(self._device)

    def results(self, inputs: Tensors) -> list[tuple[Any, str]]:
        torch.set_num_threads(self._threads)
        # No exporter sees this shortcut, which leaves other values at padded positions.
        if hasattr(torch.backends, "mha"):
            torch.backends.mha.set_fastpath_enabled(False)
        with torch.no_grad():
            return super().results(inputs)

    def checkpoints(self, inputs: Tensors) -> list[Checkpoint]:
        from parity_run.engines.torch.recorder import Recorder

        with Recorder(self._modules()) as recorder:
            results = self.results(inputs)
        return recorder.ending_with([value for value, _ in results])


def _takes(module: Any, parameter: str) -> bool:
    return inspect.ismethod(module.forward) and parameter in inspect.signature(module.forward).parameters


def _depends_on_mode(module: Any) -> bool:
    """Whether its code reads `training`. A module that does not computes the same in both modes."""
    if isinstance(module, torch.jit.ScriptModule):
        return True
    kinds = [kind for kind in type(module).__mro__ if kind not in torch.nn.Module.__mro__]
    methods = (
        inspect.unwrap(one) for kind in kinds for one in vars(kind).values() if inspect.isfunction(one)
    )
    return any("training" in method.__code__.co_names for method in methods if inspect.isfunction(method))
