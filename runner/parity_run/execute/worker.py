"""What a worker of the pool runs. Its imports pass while the parent reads the suite."""

from contextlib import suppress
from typing import NoReturn

import numpy.random  # noqa: F401 - for the first job, like the lines below

import parity_run.checks.parity
import parity_run.checks.run_job  # noqa: F401
from parity_run.engines import DEFAULT_CANDIDATE, DEFAULT_REFERENCE, runtime_for
from parity_run.process.channel import Channel
from parity_run.process.tasks import serve_tasks
from parity_run.sessions.host import Host

for _name in (DEFAULT_CANDIDATE, DEFAULT_REFERENCE):
    with suppress(ImportError):
        runtime_for(_name).release()


def serve(channel: Channel, scratch: str) -> NoReturn:
    serve_tasks(channel, Host(scratch))
