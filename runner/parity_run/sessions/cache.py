"""Keeps each engine's last session, so that it is not loaded again, and no more than that, for memory."""

from collections.abc import Callable
from typing import NamedTuple

from parity_run.sessions.hosted import HostedSession


class _Held(NamedTuple):
    key: object
    session: HostedSession


class SessionCache:
    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}

    def get(self, label: str, key: object, load: Callable[[], HostedSession]) -> HostedSession:
        """The label's session, which is loaded anew unless the last was loaded under an equal key."""
        if label in self._held and self._held[label].key != key:
            self._held.pop(label).session.close()
        if label not in self._held:
            self._held[label] = _Held(key, load())
        return self._held[label].session

    def sessions(self) -> list[HostedSession]:
        return [held.session for held in self._held.values()]

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].session.close()
