"""What a pool's worker is asked to do, and the loop in which it answers."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from parity_run.process.channel import Channel


class Task[StateT, UpdateT]:
    """A request that is pickled to a worker, which keeps its `state` from task to task."""

    def perform(self, state: StateT, send: Callable[[UpdateT], None]) -> UpdateT:
        """Returns the last update. Earlier ones are sent, and so outlive a crash."""
        raise NotImplementedError


class Message(NamedTuple):
    update: Any
    is_last: bool


def serve_tasks(channel: Channel, state: object) -> NoReturn:
    def send(update: object) -> None:
        channel.send(Message(update, is_last=False))

    while True:
        task: Task[object, object] = channel.receive()
        channel.send(Message(task.perform(state, send), is_last=True))
        os.ftruncate(2, 0)  # so that the log holds the words of one task alone
