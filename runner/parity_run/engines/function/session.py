"""Builds the user's callable, and runs it in the place of the model file."""

import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from parity_run import user_code
from parity_run.engines.function import UserCodeError
from parity_run.engines.function.binding import Binding, leaves, outputs_in_order
from parity_run.engines.function.imports import is_installed
from parity_run.engines.protocol import LoadRequest, Session, UnavailableError, UnsupportedError
from parity_run.errors import UnusableError
from parity_run.tensors import Array, Tensors


class FunctionSession(Session):
    def __init__(self, request: LoadRequest[Any]) -> None:
        self._target = user_code.Target.of(request.options.call)
        self._outputs = request.outputs
        self.source = self._build()
        self._binding = self.bind([port.name for port in request.inputs])

    def _build(self) -> Callable[..., Any]:
        target = self._target
        self.reseed_generators()
        try:
            build = user_code.load(target)
        except UnusableError as error:
            raise UnavailableError(str(error)) from None
        if needed := Binding(build, []).unfed:
            raise UnavailableError(
                f'{target} takes "{needed[0]}". `call` names a function without arguments, which returns '
                "the model"
            )
        source = self._called(f"{target.name}()", build, (), {})
        if not callable(source):
            raise UnavailableError(f"{target} must return the model, and returns {type(source).__name__}")
        return source  # type: ignore[no-any-return]

    def reseed_generators(self) -> None:
        """Seed the global random generators from entropy, as a new interpreter does.

        Forks inherit their state, so two engines would otherwise draw identical unseeded weights.
        """
        if "numpy.random" in sys.modules:
            np.random.seed()

    def bind(self, names: list[str]) -> Binding:
        binding = Binding(self.entry_point(), names)
        if binding.unfed:
            raise UnsupportedError(
                f'it needs "{binding.unfed[0]}", and the file\'s inputs are {", ".join(names) or "none"}. '
                f"{self.why_unfed(binding.unfed[0])}"
            )
        if binding.untaken:
            raise UnsupportedError(
                f'it has no parameter for the file\'s input "{binding.untaken[0]}". Return a wrapper that '
                "takes each input by itself"
            )
        return binding

    def entry_point(self) -> Callable[..., Any]:
        """What has the parameters."""
        return self.source

    def why_unfed(self, parameter: str) -> str:
        return "Give that parameter a default, or export it as an input"

    def argument(self, array: Array) -> Any:
        return array.copy()  # the user's code may write into it

    def run(self, inputs: Tensors) -> list[Array]:
        return [_as_array(value, dtype) for value, dtype in self.results(inputs)]

    def results(self, inputs: Tensors) -> list[tuple[Any, str]]:
        """What it returns, in the order of the file's outputs, each with the type that the file has."""
        args, kwargs = self._binding.arguments({name: self.argument(one) for name, one in inputs.items()})
        returned = self._called("it", self.source, args, kwargs)
        values = outputs_in_order(dict(leaves(returned)), [port.name for port in self._outputs])
        dtypes = dict(enumerate(port.dtype for port in self._outputs))
        return [(value, dtypes.get(position, "")) for position, value in enumerate(values)]

    def _called(self, who: str, function: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> Any:
        try:
            return function(*args, **kwargs)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            # A model from the API lies in other files than the one that `call` names.
            files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
            own = next((file for file in reversed(files) if not is_installed(file)), self._target.file)
            words = user_code.raised(error, self._target._replace(file=own))
            raise UserCodeError(f"{who} {words}") from None
        finally:
            sys.stdout.flush()


def _as_array(value: Any, dtype: str) -> Array:
    if hasattr(value, "detach"):
        value = value.numpy(force=True)
    if type(value) is float and dtype in ("float16", "float32"):  # Python's own numbers have no width
        return np.array(value, dtype)
    return np.asarray(value)
