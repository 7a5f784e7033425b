"""Any program that speaks the driver protocol."""

import json
import os
import shutil
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from parity_run.engines.driver import DriverCommand, DriverRuntime
from parity_run.engines.protocol import ChangeOptionPath, UnavailableError
from parity_run.value_types import Bounds, FilePath, Published, ReadBy, Section, Words


def _plain(value: Any) -> Any:
    """Without the line numbers that a suite's mappings and lists carry."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


_AnyMapping = Annotated[
    dict[str, Any], ReadBy(_plain), Published(lambda schema: schema | {"additionalProperties": {}})
]


@dataclass(frozen=True)
class CommandOptions(Section):
    command: Annotated[Words, Bounds(min_length=1)]
    """The program and its arguments, or a `.wasm` file. No shell reads them. Starts that program."""
    options: _AnyMapping = field(default_factory=dict)
    """Sent to the program with each model. A value that reads as JSON, such as `false`, is sent as that."""
    folder: FilePath = "."
    """Where the program starts, relative to the suite."""
    made_by: str = ""
    """The command that builds the program. It is shown when the program does not start, and never run."""


class Command(DriverRuntime[CommandOptions]):
    package = ""
    options = CommandOptions
    own_formats = "any file that the driver reads"

    def program_key(self, options: CommandOptions) -> Hashable:
        return options.command, options.folder

    def with_paths(self, options: CommandOptions, change: ChangeOptionPath) -> CommandOptions:
        key = "command" if options.folder == "." else "folder"  # whose suite it is relative to
        return replace(options, folder=change(key, os.path.join(options.folder, "")))

    def command(self, options: CommandOptions, installed: str | None) -> DriverCommand:
        return driver_command(options.command, options.folder)

    def load_options(self, options: CommandOptions) -> dict[str, Any]:
        return {key: _as_json(value) for key, value in options.options.items()}

    def start_advice(self, options: CommandOptions) -> str:
        return f"To make it, run: {options.made_by}" if options.made_by else ""

    def may_be_built_on(self, use: str) -> bool:
        return use != "onnx-reference"  # which nobody ships

    def is_own_format(self, path: str) -> bool:
        return not path.lower().endswith(".onnx")


def driver_command(words: tuple[str, ...], folder: str) -> DriverCommand:
    """Raises UnavailableError."""
    program, *arguments = words
    path = os.path.normpath(os.path.join(folder, program))
    if program.lower().endswith(".wasm"):
        from parity_run.engines.command.wasm import hosted

        if arguments:
            raise UnavailableError(f"{program} can take no arguments. Give it `options`")
        return DriverCommand(hosted(path), folder)
    if os.path.dirname(program):
        return DriverCommand((path, *arguments), folder)
    if os.path.isfile(path) and not shutil.which(program):
        raise UnavailableError(f"{program} is not on PATH. For the file in {folder}, write ./{program}")
    return DriverCommand(words, folder)


def _as_json(value: Any) -> Any:
    """A suite holds every value as text."""
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    try:
        read = json.loads(value)
        json.dumps(read, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return value
    return read
