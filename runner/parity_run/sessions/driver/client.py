"""Our end of the driver protocol, which docs/reference/protocol.md describes.

Nothing that a driver says is trusted.
"""

import json
import math
import os
import shutil
import signal
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from parity_run.engines.driver import DriverCommand
from parity_run.engines.protocol import UnavailableError
from parity_run.graph.signature import PLAIN_DTYPES, Port
from parity_run.process.program import Program
from parity_run.tensors import Array, Tensors, dtype_name

PROTOCOL = 1
DTYPES = PLAIN_DTYPES - {"string", "complex64", "complex128"}

_LONGEST_LINE = 2**24
_LONGEST_DETAIL = 500
_SHOWN_BYTES = 120
_SHOWN_LOG_LINES = 20
_SHOWN_LOG_CHARACTERS = 2000

Message = dict[str, Any]


class RefusalError(Exception):
    """The driver answered with an error, in its own words, and goes on."""


class DriverFailedError(Exception):
    """The driver is no longer of use, and has been stopped."""

    def __init__(self, reason: str, program: Program, status: int | None, timed_out: bool) -> None:
        self.reason, self.timed_out = reason, timed_out
        self._log, self.recent_log = program.log(), program.log(of_last_talk=True)
        self.status = status
        """Where it ended by itself."""

    @property
    def end_of_log(self) -> str:
        """To append to a message."""
        lines = self._log.strip()[-_SHOWN_LOG_CHARACTERS:].splitlines()[-_SHOWN_LOG_LINES:]
        return "; its log ends with:" + "".join(f"\n  {line}" for line in lines) if lines else ""

    def __str__(self) -> str:
        return self.reason + self.end_of_log


class _BadAnswerError(Exception):
    """The answer is not one that the protocol allows."""


class Ran(NamedTuple):
    outputs: list[Array]
    seconds: float | None
    """By the driver's own clock."""


class Client:
    """One running driver. Each request raises RefusalError, UnavailableError or DriverFailedError."""

    def __init__(
        self, command: DriverCommand, variables: Mapping[str, str | None], inside: str, seconds: float
    ) -> None:
        """Its scratch folder is made `inside` that one. Raises UnavailableError."""
        try:
            scratch = tempfile.mkdtemp(dir=inside)
            temporary = {"TMPDIR": scratch} if command.own_temporary_folder else {}
            self._program = Program(command.words, command.folder, {**temporary, **variables}, scratch)
        except OSError as error:
            raise UnavailableError(
                f"cannot start {error.filename or command.words[0]}: {error.strerror}"
            ) from None
        self.seconds = seconds
        """How long each request may take."""
        self._outputs = 0
        self._progress = ""

    def hello(self, **more: Any) -> str:
        """The engine's name and version."""
        answer, _ = self.request({"op": "hello", "protocol": PROTOCOL, **more})
        return f"{answer['name']} {answer['version']}"

    def load(
        self,
        files: Mapping[str, str],
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        options: Mapping[str, Any],
        **more: Any,
    ) -> dict[str, str]:
        """`files` are name to path, the model first. Returns the details for reports."""
        for port in (*inputs, *outputs):
            if port.dtype != "undefined":
                _check_carried(port.name, port.dtype)
        request = {
            "op": "load",
            "files": [{"name": name, "bytes": os.path.getsize(path)} for name, path in files.items()],
            "inputs": [port._asdict() for port in inputs],
            "outputs": [port.name for port in outputs],
            "options": options,
        }
        self._outputs = len(outputs)
        answer, _ = self.request(request | more, list(files.values()))
        return {name: _as_text(value) for name, value in (answer.get("details") or {}).items() if value != []}

    def run(self, inputs: Tensors, **more: Any) -> Ran:
        described, contents = [], []
        for name, array in inputs.items():
            dtype = dtype_name(array)
            _check_carried(name, dtype)
            described.append({"name": name, "dtype": dtype, "shape": array.shape, "bytes": array.nbytes})
            contents.append(_bytes_of(np.ascontiguousarray(array, array.dtype.newbyteorder("<"))))
        answer, outputs = self.request({"op": "run", "inputs": described, **more}, contents)
        return Ran(outputs, answer.get("seconds"))

    def request(
        self, line: Message, contents: Sequence[str | memoryview] = ()
    ) -> tuple[Message, list[Array]]:
        """Each of `contents` is a file's path or the bytes themselves."""
        try:
            answer, tensors = self._program.talk(lambda: self._exchange(line, contents), self.seconds)
        except TimeoutError:
            reason = f"no end after {self.seconds:g} s{self._progress}"
            raise self._failure(reason, timed_out=True) from None
        except EOFError:
            status = self._program.status()
            raise self._failure(_ending(status) + self._progress, status) from None
        except _BadAnswerError as error:
            raise self._failure(f"it broke the protocol: {error}") from None
        except OSError as error:
            raise self._failure(f"the request could not be sent: {error}") from None
        if answer.get("error") is None:
            return answer, tensors
        raise (UnavailableError if answer.get("unavailable") else RefusalError)(answer["error"])

    def finish(self) -> None:
        """End its input, upon which it must exit quietly. Raises DriverFailedError."""
        self._program.input.close()
        try:
            surplus = self._program.talk(self._program.output.read1, self.seconds)
        except TimeoutError, EOFError:
            surplus = b""
        if surplus:
            raise self._failure(f"it wrote more than its answers: {surplus[:_SHOWN_BYTES]!r}")
        status = self._program.status()
        if status != 0:
            raise self._failure("it does not exit" if status is None else _ending(status))
        self.close()

    def close(self) -> None:
        self._program.close()

    def _failure(self, reason: str, status: int | None = None, timed_out: bool = False) -> DriverFailedError:
        failure = DriverFailedError(reason, self._program, status, timed_out)
        self.close()
        return failure

    def _exchange(self, line: Message, contents: Sequence[str | memoryview]) -> tuple[Message, list[Array]]:
        self._progress = ""
        self._send(line, contents)
        answer = self._read_line()
        if answer.get("error") is not None:
            _need(isinstance(answer["error"], str), '"error" must be text', answer)
        elif line["op"] == "hello":
            _check_hello(answer)
        elif line["op"] == "load":
            _need(isinstance(answer.get("details") or {}, dict), '"details" must be an object', answer)
        elif line["op"] == "run":
            _check_run(answer, self._outputs)
            return answer, [self._read_tensor(output) for output in answer["outputs"]]
        return answer, []

    def _send(self, line: Message, contents: Sequence[str | memoryview]) -> None:
        pipe = self._program.input
        pipe.write(json.dumps(line).encode() + b"\n")
        for content in contents:
            if isinstance(content, str):
                with open(content, "rb") as file:
                    shutil.copyfileobj(file, pipe)
            else:
                pipe.write(content)
        pipe.flush()

    def _read_line(self) -> Message:
        start = self._program.output.peek(1)
        if not start:
            raise EOFError
        # Garbage need not have an end of line to wait for.
        _need(start.lstrip(b" \t")[:1] in b"{", "expected a line with a JSON object", start)
        self._progress = ", in the middle of a line"
        line = self._program.output.readline(_LONGEST_LINE)
        if not line.endswith(b"\n"):
            _need(len(line) < _LONGEST_LINE, f"a line has at most {_LONGEST_LINE} bytes", line)
            raise EOFError
        try:
            answer = json.loads(line.decode(), parse_constant=int)  # which refuses NaN, as JSON does
        except ValueError, RecursionError:
            answer = None
        _need(isinstance(answer, dict), "expected a line with a JSON object", line)
        return dict(answer)

    def _read_tensor(self, output: Message) -> Array:
        try:
            array = np.empty(output["shape"], np.dtype(output["dtype"]).newbyteorder("<"))
        except ValueError, MemoryError:
            raise _BadAnswerError(f"no memory can hold the output {_shown(output)}") from None
        content, filled = _bytes_of(array), 0
        while filled < len(content):
            self._progress = f", when it had sent {filled} of an output's {len(content)} bytes"
            count = self._program.output.readinto1(content[filled:])
            if not count:
                raise EOFError
            filled += count
        _need(array.dtype != bool or not (array.view("u1") > 1).any(), "a bool must be 0 or 1", output)
        return array


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view("u1").data


def _as_text(detail: Any) -> str:
    parts = detail if isinstance(detail, list) else [detail]
    return " ".join(part if isinstance(part, str) else json.dumps(part) for part in parts)[:_LONGEST_DETAIL]


def _ending(status: int | None) -> str:
    if status is None:
        return "it closed its pipes"
    if status >= 0:
        return f"exit status {status}"
    return next((known.name for known in signal.Signals if known == -status), "a signal")


def _check_carried(name: str, dtype: str) -> None:
    """No fault of the engine, so not a refusal."""
    if dtype not in DTYPES:
        raise UnavailableError(f'the driver protocol cannot carry "{name}", which is of the type {dtype}')


def _check_hello(answer: Message) -> None:
    _need(answer.get("protocol") == PROTOCOL, f'"protocol" must be {PROTOCOL}', answer)
    for key in ("name", "version"):
        text = answer.get(key)
        _need(isinstance(text, str) and bool(text.strip()), f'"{key}" must be text', answer)


def _check_run(answer: Message, count: int) -> None:
    outputs, seconds = answer.get("outputs"), answer.get("seconds")
    _need(isinstance(outputs, list) and len(outputs) == count, f'"outputs" must be a list of {count}', answer)
    is_time = seconds is None or (type(seconds) in (int, float) and 0 <= seconds < 1e9)
    _need(is_time, '"seconds" must be a number from 0 up', answer)
    for output in answer["outputs"]:
        _need(isinstance(output, dict), "an output must be an object", output)
        dtype, shape = output.get("dtype"), output.get("shape")
        _need(isinstance(dtype, str) and dtype in DTYPES, '"dtype" must be a name such as float32', output)
        are_sizes = isinstance(shape, list) and all(type(size) is int and size >= 0 for size in shape)
        _need(are_sizes and len(shape) <= 64, '"shape" must be a list of sizes', output)
        fitting = math.prod(shape) * np.dtype(dtype).itemsize
        _need(output.get("bytes") == fitting, '"bytes" must fit the type and the shape', output)


def _need(holds: bool, rule: str, sent: object) -> None:
    if not holds:
        raise _BadAnswerError(f"{rule}; it sent {_shown(sent)}")


def _shown(sent: object) -> str:
    text = repr(sent[:_SHOWN_BYTES])[1:] if isinstance(sent, bytes) else json.dumps(sent)
    return text[: 2 * _SHOWN_BYTES]
