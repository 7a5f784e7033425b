"""Any Python callable on numpy arrays, as the source that a model file must agree with."""

import platform
from dataclasses import dataclass, replace
from typing import Any

from parity_run.engines.protocol import ChangeOptionPath, LoadRequest, Runtime, Session, Stage
from parity_run.user_code import Target
from parity_run.value_types import Function, Section


@dataclass(frozen=True)
class FunctionOptions(Section):
    call: Function
    """As `file.py:name`, a function without arguments that returns the callable. Runs that file."""


class UserCodeError(Exception):
    """What the user's code raised, with their line."""


class PythonFunction(Runtime[Any]):
    package = ""
    options: type[Any] = FunctionOptions
    reads_onnx = False
    runs_source = True
    shares_a_process = False
    helpful_steps = ()

    def release(self) -> str:
        return f"Python {platform.python_version()}"

    def with_paths(self, options: Any, change: ChangeOptionPath) -> Any:
        target = Target.of(options.call)
        return replace(options, call=str(target._replace(file=change("call", target.file))))

    def own_errors(self) -> tuple[type[Exception], ...]:
        return (UserCodeError,)

    def open(self, request: LoadRequest[Any], stage: Stage) -> Session:
        from parity_run.engines.function.session import FunctionSession

        return FunctionSession(request)

    def save(self, source: Any, folder: str) -> str:
        from parity_run.engines.function.transfer import save

        return save(source, folder)
