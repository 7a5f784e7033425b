"""One engine of a job, with its transport and the options of its calls."""

import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from parity_run.errors import UnusableError
from parity_run.results import Fault
from parity_run.sessions.faults import EngineError, cleaned, mask_env_values
from parity_run.sessions.host import Host
from parity_run.sessions.requests import Library
from parity_run.sessions.transports.base import CallOptions, Transport
from parity_run.spec import Engine


@dataclass(eq=False)
class Connection:
    host: Host
    engine: Engine
    timeout: float
    position: int = 0
    """The index of the label among the engines of its job."""
    isolated: bool = True
    """Use a subprocess, even if the engine could run in this process."""
    offline: bool = False
    timed_out: Mapping[int, Fault] = field(default_factory=dict)
    """The faults of the operations that timed out in an earlier attempt."""
    details: dict[str, str] = field(default_factory=dict, init=False)
    """What the engine reported about its last load."""

    @property
    def label(self) -> str:
        return self.engine.label

    @cached_property
    def transport(self) -> Transport:
        """Return the engine's transport. Raises EngineError if its version cannot be installed."""
        try:
            return self.host.get_transport(self.engine, isolated=self.isolated, offline=self.offline)
        except UnusableError as error:
            raise EngineError(Fault(self.label, "unavailable", "start", detail=str(error))) from None

    def library(self) -> Library:
        """Return the runtime's installation, after starting it if necessary. Raises EngineError."""
        transport, engine = self.transport, self.engine
        key = transport, engine.use
        if key not in self.host.libraries:
            options = CallOptions(engine.runtime, self.label, self.position, "start", self.timeout)
            try:
                self.host.libraries[key] = transport.start_engine(options)
            except EngineError as error:
                raise EngineError(mask_env_values(error.fault, engine.resolve_env(os.environ))) from None
        return self.host.libraries[key]

    @property
    def release(self) -> str | None:
        """Return the runtime's name and version, or None if the engine is not available."""
        try:
            return self.library().release
        except EngineError:
            return None

    def create_call_options(self, stage: str, key: object = None) -> CallOptions:
        """Return the options of the call that `key` distinguishes from the label's other calls.

        Raises EngineError if that call timed out in an earlier attempt.
        """
        operation = zlib.crc32(ascii((self.label, stage, key)).encode())
        if operation in self.timed_out:
            raise EngineError(self.timed_out[operation])
        return CallOptions(self.engine.runtime, self.label, self.position, stage, self.timeout, operation)

    def redact_fault(self, fault: Fault, paths: tuple[str, ...]) -> Fault:
        """Return `fault` as reports may show it: without the values of `env`, a backtrace or `paths`."""
        directories = [directory for directory in map(os.path.dirname, paths) if len(directory) > 1]
        masked = mask_env_values(fault, self.engine.resolve_env(os.environ))
        return cleaned(masked, (*paths, *directories, self.host.scratch))

    def using(self, engine: Engine) -> Connection:
        """Return a connection to `engine` whose time and failures are attributed to this label."""
        return replace(self, engine=replace(engine, label=self.label))
