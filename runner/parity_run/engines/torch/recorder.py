"""Records the tensors that enter and leave each submodule in one run, and which come from which."""

import inspect
import os
import re
import traceback
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from parity_run.engines.function.binding import leaves
from parity_run.engines.protocol import Checkpoint, SourceCall

_TORCH = os.path.join(os.path.dirname(torch.__file__), "")
_IN_PLACE = re.compile(r".*[^_]_|__(setitem|iadd|isub|imul|itruediv|iand|ior)__")
_ONLY_FIRST_COUNTS = {"to", "type_as", "expand_as", "view_as", "reshape_as"}
_NONE_COUNTS = {"zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones", "new_full"}


class _Lineage(NamedTuple):
    checkpoints: int = 0
    """A bit for each that the values come from."""
    recorded: bool = False
    """Whether these very values are one."""


class Recorder(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, modules: Mapping[str, Any]) -> None:
        super().__init__()
        self._modules = {
            path: one for path, one in modules.items() if path and not isinstance(one, torch.jit.ScriptModule)
        }
        self._lineage = WeakIdKeyDictionary()
        self._checkpoints: list[Checkpoint] = []
        self._calls = [_call_of("", modules[""]) if modules else SourceCall("", "")]
        """Those under way, the outermost first."""
        self._begun: list[SourceCall] = []
        """Those that began since the last checkpoint."""
        self._hooks: list[Any] = []

    def __enter__(self) -> "Recorder":
        for path, module in self._modules.items():
            self._hooks += [
                module.register_forward_pre_hook(partial(self._enter, path), with_kwargs=True, prepend=True),
                module.register_forward_hook(self._leave),
            ]
        super().__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        for hook in self._hooks:
            hook.remove()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if name in _NONE_COUNTS:
            return result
        read = _tensors(args[:1] if name in _ONLY_FIRST_COUNTS else (args, kwargs))
        lineage = _Lineage(self._sources(read))
        if _IN_PLACE.fullmatch(name) or (kwargs or {}).get("inplace"):
            for changed in _tensors([args[:1], [one._base for one in _tensors(args[:1])]]):
                self._lineage[changed] = _Lineage(lineage.checkpoints | self._sources([changed]))
        for made in _tensors(result):
            if not any(made is one for one in read):
                self._lineage[made] = lineage
        return result

    def _sources(self, tensors: Iterable[Any]) -> int:
        bits = 0
        for tensor in tensors:
            bits |= self._lineage.get(tensor, _Lineage()).checkpoints
        return bits

    def _enter(self, path: str, module: Any, args: Any, kwargs: Any) -> None:
        for tensor in _tensors((args, kwargs)):
            self._record_if_new(tensor, enters=path)
        self._calls.append(_call_of(path, module))
        self._begun.append(self._calls[-1])

    def _leave(self, module: Any, args: Any, returned: Any) -> None:
        for tensor in _tensors(returned):
            self._record_if_new(tensor)
        self._calls.pop()

    def _record_if_new(self, tensor: Any, enters: str | None = None) -> None:
        lineage = self._lineage.get(tensor, _Lineage())
        if not lineage.recorded and tensor.layout == torch.strided and not tensor.is_nested:
            self._lineage[tensor] = _Lineage(lineage.checkpoints | 1 << len(self._checkpoints), True)
            self._record(tensor, lineage.checkpoints, enters)

    def _record(self, tensor: Any, sources: int, enters: str | None, output: int | None = None) -> None:
        plain = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        values = plain.numpy(force=True).copy()  # a later operation may work in place
        call = self._calls[-1]
        self._checkpoints.append(Checkpoint(call, values, sources, tuple(self._begun), enters, output))
        self._begun = []

    def ending_with(self, outputs: list[Any]) -> list[Checkpoint]:
        for position, tensor in enumerate(outputs):
            if isinstance(tensor, torch.Tensor):
                self._record(tensor, self._sources([tensor]), None, position)
        return self._checkpoints


def _tensors(value: Any) -> list[Any]:
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def _call_of(path: str, module: Any) -> SourceCall:
    return SourceCall(
        path,
        type(module).__name__,
        *_place_of(module),
        has_weights=next(module.parameters(), None) is not None,
        may_be_fused=isinstance(module, torch.nn.modules.batchnorm._BatchNorm),
    )


def _place_of(module: Any) -> tuple[str, int]:
    """The start of its `forward`. For one of PyTorch's own, the line that calls it."""
    code = getattr(inspect.unwrap(module.forward), "__code__", None)
    if code and not code.co_filename.startswith(_TORCH):
        return code.co_filename, code.co_firstlineno
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "forward" and not frame.f_code.co_filename.startswith(_TORCH):
            return frame.f_code.co_filename, line
    return "", 0
