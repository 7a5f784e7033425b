"""A runtime whose engine is a driver: a program that speaks the protocol of docs/reference/protocol.md."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from parity_run.engines.protocol import OptionsT, Runtime, UnavailableError


class DriverCommand(NamedTuple):
    words: tuple[str, ...]
    folder: str
    """Where it starts."""
    own_temporary_folder: bool = False
    """Whether it gets a TMPDIR that is removed with it."""


class DriverRuntime(Runtime[OptionsT]):
    """It has no `release` and no `open`, since `sessions/driver/` asks the driver."""

    starts_a_program = True
    default_version: str | None = None
    """What `install` gets where the suite has no `version`."""

    def install(self, version: str, folder: str) -> None:
        """Fill an empty folder, which is then moved into the cache. Raises UnavailableError."""
        raise UnavailableError("it runs a program of your own, so it has no `version`")

    def program_key(self, options: OptionsT) -> Hashable:
        """Equal for options that one running driver can serve."""
        raise NotImplementedError

    def command(self, options: OptionsT, installed: str | None) -> DriverCommand:
        """`installed` is the folder that `install` filled. It has no time limit. Raises UnavailableError."""
        raise NotImplementedError

    def load_options(self, options: OptionsT) -> dict[str, Any]:
        """The `options` of a `load` request."""
        raise NotImplementedError

    def start_advice(self, options: OptionsT) -> str:
        """What to tell a user whose driver does not start."""
        return ""
