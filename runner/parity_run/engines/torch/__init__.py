"""A live PyTorch module, as the source that its export must agree with."""

import sys
from dataclasses import dataclass
from typing import Annotated, Any

from parity_run.engines.function import PythonFunction
from parity_run.engines.protocol import LoadRequest, Session, Stage
from parity_run.value_types import Bounds, Count, Function, Section


@dataclass(frozen=True)
class TorchOptions(Section):
    call: Function
    """As `file.py:name`, a function without arguments that returns the `torch.nn.Module`. Runs that file."""
    threads: Annotated[Count, Bounds(le=1024)] = 1
    """Threads for one operator."""


class Torch(PythonFunction):
    package = "torch"
    title = "PyTorch"
    options = TorchOptions
    install_hint = "Install torch, or name an interpreter that has it under the engine's `python`."

    def release(self) -> str:
        import torch

        return f"torch {torch.__version__}"

    def open(self, request: LoadRequest[Any], stage: Stage) -> Session:
        from parity_run.engines.torch.session import TorchSession

        return TorchSession(request)

    def save(self, source: Any, folder: str) -> str:
        from parity_run.engines.function.transfer import save
        from parity_run.engines.torch.pickling import reduce

        return save(source, folder, reduce)


def takes_tensors(source: object) -> bool:
    """Whether it is a module or a method of one. Whoever holds one has imported torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(getattr(source, "__self__", source), torch.nn.Module)
