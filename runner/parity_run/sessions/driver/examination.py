"""Holds a driver to the protocol, one rule at a time, on small models whose answers numpy knows."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from parity_run.engines.driver import DriverCommand
from parity_run.engines.protocol import UnavailableError
from parity_run.graph.signature import read_signature
from parity_run.graph.text_format import write_model
from parity_run.sessions.driver.client import Client, DriverFailedError, RefusalError
from parity_run.tensors import Array, Tensors

_ONNX_NAMES = {"float32": "float", "float64": "double"}
_TYPES = ("float16", "float64", "int8", "uint8", "int32", "int64", "bool")
_UNKNOWN_KEY = {"of_a_later_version": [1]}


class Finding(NamedTuple):
    rule: str
    verdict: Literal["ok", "refused", "FAILED"]
    """An engine may refuse a model. The rule then goes unchecked."""
    remark: str = ""


class _BrokenRuleError(Exception):
    pass


class Examination:
    def __init__(
        self, command: DriverCommand, options: Mapping[str, Any], seconds: float, scratch: str
    ) -> None:
        self._options, self._scratch = options, scratch
        self._start = partial(Client, command, {}, scratch, seconds)
        self._client: Client | None = None
        self._release = ""
        self.runs = 0
        """How many gave the right answer."""

    def findings(self) -> Iterator[Finding]:
        """Raises UnavailableError where the program cannot be started."""
        try:
            greeting = self._finding("answers hello", lambda client: None)
            if greeting.verdict != "ok":
                yield greeting
                return
            yield greeting._replace(remark=self._release)
            for rule, check in self._rules().items():
                yield self._finding(rule, check)
        finally:
            self._stop()

    def _rules(self) -> dict[str, Callable[[Client], None]]:
        return {
            "loads a model, and runs it several times": self._runs,
            "answers an unknown op with an error, and goes on": self._unknown_op,
            "ignores keys that it does not know": self._unknown_keys,
            "goes on after a file that is no model": self._no_model,
            "replaces a model by the next": self._replaces,
            "binds inputs by name, and keeps the order of outputs": self._order,
            "carries a scalar": partial(self._relu, shape=()),
            "carries an empty tensor": partial(self._relu, shape=(0, 2)),
            "carries a tensor that fills the pipe": partial(self._relu, shape=(3, 2**18)),
            "takes open sizes": self._open_sizes,
            "takes external weights": self._external_weights,
            **{f"carries {dtype}": partial(self._type, dtype=dtype) for dtype in _TYPES},
            "exits at the end of its input": self._exits,
        }

    def _finding(self, rule: str, check: Callable[[Client], None]) -> Finding:
        """A driver that breaks a rule is started anew, so that one mistake does not break them all."""
        client = self._client = self._client or self._start()
        try:
            self._release = client.hello()
            try:
                check(client)
                finding = Finding(rule, "ok")
            except (RefusalError, UnavailableError) as refusal:
                finding = Finding(rule, "refused", str(refusal).strip().partition("\n")[0])
            if self._client:
                client.hello()  # anything that it sent too much shows here
            return finding
        except (RefusalError, UnavailableError) as error:
            reason = f"it answers hello with an error: {error}"
        except (DriverFailedError, _BrokenRuleError) as error:
            reason = str(error)
        self._stop()
        return Finding(rule, "FAILED", reason)

    def _stop(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _exits(self, client: Client) -> None:
        client.finish()
        self._stop()

    def _runs(self, client: Client) -> None:
        x = self._load_relu(client, (2, 3))
        for given in (x, -x, x):
            self._expect(client, {"x": given}, [np.maximum(given, 0)])

    def _relu(self, client: Client, shape: tuple[int, ...] = (2, 3), **more: Any) -> None:
        x = self._load_relu(client, shape, **more)
        self._expect(client, {"x": x}, [np.maximum(x, 0)], **more)

    def _unknown_op(self, client: Client) -> None:
        try:
            client.request({"op": "of a later version"})
        except RefusalError:
            self._relu(client)
        else:
            raise _BrokenRuleError('its answer has no "error"')

    def _unknown_keys(self, client: Client) -> None:
        self._relu(client)
        try:
            client.hello(**_UNKNOWN_KEY)
            self._relu(client, (2, 3), **_UNKNOWN_KEY)
        except RefusalError as error:
            raise _BrokenRuleError(f"it refuses a request that has one: {error}") from None

    def _no_model(self, client: Client) -> None:
        path = Path(self._scratch, "no-model.onnx")
        path.write_bytes(b'{"op": "hello", "protocol": 1}\n' * 3)
        with suppress(RefusalError, UnavailableError):
            client.load({path.name: str(path)}, (), (), self._options)
        self._relu(client)

    def _replaces(self, client: Client) -> None:
        self._relu(client)
        self._order(client)
        self._relu(client)

    def _order(self, client: Client) -> None:
        graph = "(float[2] x, float[2] w) => (float[2] z, float[2] a) { a = Neg(x) z = Sub(x, w) }"
        self._load(client, graph)
        x, w = np.array([[1, 2], [4, 16]], "float32")
        self._expect(client, {"w": w, "x": x}, [x - w, -x])

    def _open_sizes(self, client: Client) -> None:
        self._load(client, "(float[N,2] x) => (float[N,2] y) { y = Relu(x) }")
        for x in (_signed((1, 2)), _signed((3, 2))):
            self._expect(client, {"x": x}, [np.maximum(x, 0)])

    def _external_weights(self, client: Client) -> None:
        """A Relu again, so that an engine that knows nothing else passes."""
        x = _signed((4,))
        self._load(client, "(float[4] x) => (float[4] y) { y = Max(x, w) }", {"w": np.maximum(x, 0)})
        self._expect(client, {"x": x}, [np.maximum(x, 0)])

    def _type(self, client: Client, dtype: str) -> None:
        name = _ONNX_NAMES.get(dtype, dtype)
        self._load(client, f"({name}[2] x) => ({name}[4] y) {{ y = Concat<axis=0>(x, x) }}")
        x = np.array([0, 100], dtype)
        self._expect(client, {"x": x}, [np.tile(x, 2)])

    def _load_relu(self, client: Client, shape: tuple[int, ...], **more: Any) -> Array:
        """Returns an input for it."""
        tensor = f"float{list(shape)}" if shape else "float"
        self._load(client, f"({tensor} x) => ({tensor} y) {{ y = Relu(x) }}", **more)
        return _signed(shape)

    def _load(self, client: Client, graph: str, external: Tensors | None = None, **more: Any) -> None:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            write_model(path := Path(folder, "model.onnx"), graph, external or {})
            inputs, outputs, weights = read_signature(str(path))
            files = {name: os.path.join(folder, name) for name in (path.name, *weights)}
            client.load(files, inputs, outputs, self._options, **more)

    def _expect(self, client: Client, inputs: Tensors, expected: list[Array], **more: Any) -> None:
        for position, (got, right) in enumerate(
            zip(client.run(inputs, **more).outputs, expected, strict=True)
        ):
            if got.dtype != right.dtype or not np.array_equal(got, right):
                raise _BrokenRuleError(f"output {position} is {_shown(got)}, and should be {_shown(right)}")
        self.runs += 1


def _signed(shape: tuple[int, ...]) -> Array:
    """Small whole numbers, which any precision holds."""
    return np.resize(np.array([3, -1, 2, 5, -4, 7, 6], "float32"), shape)


def _shown(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)} {np.array2string(array.ravel(), threshold=8)}"
