"""The task of writing a prepared model, as a worker performs it."""

import os
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from parity_run.errors import UnusableError, UsageError, some
from parity_run.graph.signature import HeaderError, Port, Signature, read_signature
from parity_run.jobs import Job, JobOptions, Precautions
from parity_run.process.tasks import Task
from parity_run.results import Coverage
from parity_run.ship.choice import weights_beside

if TYPE_CHECKING:  # the parent makes the task, and needs no numpy
    from parity_run.evaluate.open_job import OpenJob
    from parity_run.sessions.host import Host
    from parity_run.sessions.prepare import Pins


class Written(NamedTuple):
    signature: Signature
    edited: bool
    """By `prepare`."""
    rules: tuple[str, ...]
    coverage: Coverage | None
    loader_code: str | None
    """Where the original file will do, if it is loaded like this."""


Answer = Written | UnusableError | UsageError


@dataclass
class WritePrepared(Task["Host", Answer]):
    job: Job
    label: str
    options: JobOptions
    target: Path

    def perform(self, state: Host, send: Callable[[Answer], None]) -> Answer:
        from parity_run.checks.file_errors import on_disk
        from parity_run.evaluate.open_job import OpenJob
        from parity_run.sessions.faults import EngineError

        obstacles = {**self.job.obstacles, **on_disk(self.job)}
        for path in (self.job.model.path, self.job.path_of(self.label)):
            if path in obstacles:
                return UnusableError(obstacles[path].reason)
        try:
            with closing(OpenJob(self.job, state, self.options, Precautions.isolating(self.job))) as open_job:
                return self._write(open_job)
        except UsageError as error:
            return error
        except (UnusableError, HeaderError, EngineError, OSError) as error:
            return UnusableError(str(error))
        finally:
            state.tidy()

    def _write(self, open_job: OpenJob) -> Written:
        from parity_run.sessions.names import NameMap
        from parity_run.sessions.prepare import prepared

        connection, given = open_job.connections[self.label], open_job.files.of(self.label)
        if not given.onnx:
            raise UsageError(f"{self.label} does not run an ONNX file, so there is none to write.")
        engine = connection.engine
        pins = NameMap(engine.names).for_file(self._pins(open_job))
        file, preparation = prepared(connection, given, pins, all_in_file=True)
        if file.signature.external_files:
            from parity_run.graph.external_data import save_with_single_data_file

            save_with_single_data_file(file.path, self.target, weights_beside(self.target))
        else:
            shutil.copyfile(file.path, self.target)
        steps, code = preparation.steps - {"rewrite"}, None
        if (
            steps
            and not (preparation.rules or self.job.model.cut)
            and steps <= connection.library().own_steps
        ):
            inputs = tuple(
                Port(port.name, port.dtype, tuple(pins.get(port.name, ()))) for port in given.signature.inputs
            )
            name = os.path.basename(self.job.path_of(self.label))
            code = engine.runtime.loader_code(name, inputs, steps, engine.options)
        signature = read_signature(str(self.target))
        return Written(signature, preparation.edited, preparation.rules, open_job.files.coverage, code)

    def _pins(self, open_job: OpenJob) -> Pins:
        if not self.job.engines[self.label].is_pinned:
            return {}
        shapes: dict[str, Pins] = {}
        for case in self.job.cases:
            own = [open_job.pinned_point(point).pins[self.label] for point in case.points]
            if any(pins != own[0] for pins in own):
                raise UsageError(
                    f"`pin` fixes one shape in the file, and {self.job.id_of(case)} runs at several. "
                    "List the sizes under `dims`, and select one with -k."
                )
            if own and own[0] not in shapes.values():
                shapes[case.name] = own[0]
        if len(shapes) > 1:
            raise UsageError(
                f"`pin` fixes one shape in the file, and {self.job.id} has {len(shapes)}. "
                f"Select one with -k: {some(list(shapes), 10)}."
            )
        return next(iter(shapes.values()))
