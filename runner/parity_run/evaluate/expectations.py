"""An engine's `expect`: which entry applies here, and whether a failure is the one that it names."""

import platform
from collections.abc import Iterable
from typing import Literal

from parity_run import limits
from parity_run.errors import UnusableError
from parity_run.results import Fault
from parity_run.spec import Expect, When

ErrorKey = Literal["load_error", "run_error"]
ExpectKey = ErrorKey | Literal["mismatch"]

_SYSTEMS = {"darwin": "macos"}
_PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}
_NOTHING = Expect()


class Expectation:
    def __init__(self, entries: Iterable[Expect], release: str | None) -> None:
        """Nothing is expected of an engine that has no release, since it cannot be had."""
        applying = (entry for entry in entries if release and _applies(entry.when, release))
        self.entry = next(applying, _NOTHING)

    @property
    def reason(self) -> str:
        """To append to a message."""
        return f" ({self.entry.reason})" if self.entry.reason else ""

    def has(self, key: ExpectKey) -> bool:
        return self.entry.mismatch is not None if key == "mismatch" else bool(self._patterns(key))

    def covers(self, key: ErrorKey, fault: Fault) -> bool:
        """Only the engine's own words count."""
        if not self.has(key) or not fault.text:
            return False
        import regex  # `re` has no time-out

        for pattern in self._patterns(key):
            try:
                if regex.search(pattern, fault.text, timeout=limits.PATTERN_SECONDS):
                    return True
            except TimeoutError:
                raise UnusableError(
                    f"expect.{key}: the pattern {pattern!r} is too complex. Simplify it"
                ) from None
        return False

    def contrast(self, key: ErrorKey) -> str:
        """To append to the message of a failure that is not covered."""
        if not self.has(key):
            return ""
        return f"\nThe suite expects another {key}, matching: {' or '.join(self._patterns(key))}"

    def _patterns(self, key: ErrorKey) -> tuple[str, ...]:
        return self.entry.load_error if key == "load_error" else self.entry.run_error


def _applies(when: When | None, release: str) -> bool:
    if when is None:
        return True
    system = platform.system().lower()
    if when.os is not None and _SYSTEMS.get(system, system) not in when.os:
        return False
    if when.arch is not None and _processor(platform.machine()) not in map(_processor, when.arch):
        return False
    if when.version is None:
        return True
    from parity_run.releases import release_range

    return release_range(when.version).contains(release.split()[-1])


def _processor(name: str) -> str:
    return _PROCESSORS.get(name.lower(), name.lower())
