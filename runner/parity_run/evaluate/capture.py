"""Captures intermediate tensors, by running a copy of the model that has them as outputs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from parity_run.engines import BASELINE
from parity_run.errors import UnusableError
from parity_run.evaluate.open_job import OpenJob
from parity_run.graph.edits import cut_at_tensors
from parity_run.graph.signature import PLAIN_DTYPES, Port
from parity_run.sessions.faults import EngineError
from parity_run.sessions.hosted import HostedSession
from parity_run.sessions.model_files import edited, open_model
from parity_run.spec import Engine
from parity_run.tensors import Tensors, dtype_name


def list_capturable(ports: Mapping[str, Port]) -> tuple[str, ...]:
    """Return the names in `ports` whose inferred type numpy can represent."""
    return tuple(name for name, port in ports.items() if port.dtype in PLAIN_DTYPES)


def capture_tensors(
    session: HostedSession, names: Sequence[str], inputs: Tensors, key: object = None
) -> Tensors:
    """Run `session`, whose outputs are the tensors `names` in that order, and return their values.

    Sequences, maps and types that numpy lacks are omitted. `key` identifies the run. Raises EngineError.
    """
    outputs = zip(names, session.run(inputs, key).values(), strict=False)
    return {
        name: values
        for name, values in outputs
        if isinstance(values, np.ndarray) and dtype_name(values) in PLAIN_DTYPES
    }


class ModelCapture:
    """Captures a fixed set of tensors of a job's model on the baseline runtime, which loads it once."""

    def __init__(self, open_job: OpenJob, names: Sequence[str]) -> None:
        """`names` are distinct, and may include inputs of the model."""
        job, host = open_job.job, open_job.host
        input_names = {port.name for port in open_job.signature.inputs}
        self._names = tuple(names)
        self._computed_names = [name for name in names if name not in input_names]
        self._session: HostedSession | None = None
        if not self._computed_names:
            return
        connection = open_job.connections[job.reference].using(Engine.plainest(BASELINE, BASELINE))
        with suppress(EngineError, UnusableError):
            cut = partial(cut_at_tensors, names=self._computed_names)
            self._session = HostedSession(connection, edited(host, open_model(host, job.model.path), cut))

    def capture(self, inputs: Tensors, key: object) -> Tensors:
        """Return the tensors' values for `inputs`, omitting those that the baseline cannot compute."""
        tensors = {name: inputs[name] for name in self._names if name in inputs}
        if self._session:
            with suppress(EngineError):
                tensors |= capture_tensors(self._session, self._computed_names, inputs, (self._names, key))
        return tensors

    def close(self) -> None:
        if self._session:
            self._session.close()
