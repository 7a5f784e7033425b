"""The reference's side of a job's probes, which all its candidates share."""

import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from parity_run.checks.probe.digest import compute_checksum
from parity_run.checks.probe.openings import Openings
from parity_run.checks.probe.settings import Probe
from parity_run.errors import UnusableError
from parity_run.evaluate.open_job import OpenJob
from parity_run.evaluate.point_run import PointRun
from parity_run.evaluate.step_loop import run_steps
from parity_run.graph.analysis import operator_sets
from parity_run.graph.analysis.value_dependence import find_decisions
from parity_run.inputs.feed import Feed
from parity_run.sessions.faults import EngineError
from parity_run.sessions.hosted import HostedSession
from parity_run.tensors import Tensors

if TYPE_CHECKING:
    from parity_run.evaluate.capture import ModelCapture
    from parity_run.graph.analysis.value_dependence import Decision

_MOST_KEPT_BYTES = 2**28

Change = Callable[[Tensors], Tensors]


class Reference:
    def __init__(self, open_job: OpenJob, openings: Openings, shared: bool) -> None:
        """It is `shared` where there are several candidates, for which its outputs are then kept."""
        self.open_job, self.openings = open_job, openings
        self.label = open_job.job.reference
        self.kept: dict[tuple[object, int], Tensors] = {}
        self.checksums: dict[object, dict[int, int]] = {}
        """The checksum of each probe's inputs, by run name and step."""
        self._room = _MOST_KEPT_BYTES if shared else 0
        self._opened = ExitStack()

    def run_of(self, probe: Probe) -> ProbeRun:
        """Raises UnusableError."""
        openings = self.openings
        if not (probe.inputs or probe.dims):
            return ProbeRun(self, openings.feed, None)
        job, point = probe.applied(openings.job, openings.signature, openings.feed.point)
        feed = Feed(job, openings.signature, point, scratch=self.open_job.host.scratch)
        return ProbeRun(self, feed, repr((probe.dims, probe.inputs)))

    def keep(self, key: tuple[object, int], outputs: Tensors) -> None:
        size = sum(getattr(values, "nbytes", 0) for values in outputs.values())
        if key not in self.kept and size < self._room:
            self.kept[key] = outputs
            self._room -= size

    @cached_property
    def decisions(self) -> list[Decision]:
        openings = self.openings
        if not openings.has_any(operator_sets.DECISIONS if openings.values else frozenset({"If"})):
            return []
        return find_decisions(openings.graph, [port.name for port in openings.values])

    def decided(self, run: PointRun) -> Tensors:
        """The decisions' tensors at the current step."""
        return self._decision_capture.capture(run.get_inputs(self.label), run.name)

    def run_unoptimized(self, run: PointRun) -> Tensors:
        """Return the outputs without optimization at the current step of `run`, or none if it cannot."""
        session = self.unoptimized_session
        return self.rerun(run, session, dict, "unoptimized") if session else {}

    def close(self) -> None:
        self._opened.close()

    def rerun(self, run: PointRun, session: HostedSession, change: Change, key: object) -> Tensors:
        """Return the outputs of `session` on the changed inputs of `run`, or none if it fails.

        It starts at the first step, since rounding accumulates in the state. `key` identifies the run.
        """

        def run_model(inputs: Tensors, step: int) -> Tensors:
            return session.run(change(inputs), (run.name, step, key))

        try:
            return next(islice(run_steps(run.feed, self.label, run_model), run.step, None)).outputs
        except EngineError:
            return {}

    @cached_property
    def unoptimized_session(self) -> HostedSession | None:
        """None where the runtime has no plainer way to run the model."""
        engine, open_job = self.open_job.job.engines[self.label], self.open_job
        if not engine.runtime.needs_no_settings:
            return None
        plainest = replace(engine, options=engine.runtime.plainest())
        if plainest.options in (engine.options, engine.runtime.options()):
            return None
        connection = open_job.connections[self.label].using(plainest)
        pins = open_job.pins(self.label, self.openings.feed)
        try:
            session = HostedSession(connection, open_job.files.of(self.label), pins)
        except EngineError:
            return None
        self._opened.callback(session.close)
        return session

    @cached_property
    def _decision_capture(self) -> ModelCapture:
        from parity_run.evaluate.capture import ModelCapture

        capture = ModelCapture(self.open_job, [decision.tensor for decision in self.decisions])
        self._opened.callback(capture.close)
        return capture


class ProbeRun(PointRun):
    """The reference runs once for all candidates, and what `parity` has run is not run again."""

    def __init__(self, reference: Reference, feed: Feed, variant: str | None) -> None:
        super().__init__(reference.open_job, feed, variant)
        self._reference = reference
        self._is_first = variant is None and feed.point == reference.open_job.job.points[0]
        self._checksums = reference.checksums.setdefault(self.name, {})

    def get_inputs(self, label: str) -> Tensors:
        inputs = super().get_inputs(label)
        if self.name[1] is not None and self.step not in self._checksums:
            self._checksums[self.step] = compute_checksum(self.get_shared_inputs())
        return inputs

    def get_input_digest(self, max_steps: int) -> str | None:
        """Return the result of `compute_input_digest`, or None if nothing was fed."""
        return self.compute_input_digest(max_steps) if self._checksums else None

    def compute_input_digest(self, max_steps: int) -> str | None:
        """Return a digest of the inputs of the first `max_steps` steps, or None if they cannot be generated.

        It includes the steps that were not reached, so it does not depend on the outcome of the probe.
        """
        try:
            checksums = [
                self._checksums[step] if step in self._checksums else compute_checksum(self.feed.at(step))
                for step in range(min(self.feed.steps, max_steps))
            ]
        except UnusableError:
            return None
        return f"{zlib.crc32(ascii(checksums).encode()):08x}"

    def get_outputs(self, label: str) -> Tensors:
        first_outputs, first_seconds = self.open_job.first_run
        if self._is_first and label in first_outputs and not self.open_job.job.engines[label].pulse:
            self.record_outputs(label, first_outputs[label])
            self.seconds[label] = first_seconds[label]
        if label != self._reference.label or label in self.step_outputs:
            return super().get_outputs(label)
        key = self.name, self.step
        if key in self._reference.kept:
            self.record_outputs(label, self._reference.kept[key])
        outputs = super().get_outputs(label)
        self._reference.keep(key, outputs)
        return outputs
