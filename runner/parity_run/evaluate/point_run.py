"""The step loop of one input configuration, on the engines of an open job."""

from parity_run.evaluate.open_job import OpenJob
from parity_run.evaluate.step_loop import StepLoop
from parity_run.inputs.feed import Feed
from parity_run.results import Fault
from parity_run.sessions.faults import EngineError
from parity_run.sessions.hosted import HostedSession
from parity_run.sessions.pulses import whole_run_like
from parity_run.tensors import Tensors


class PointRun(StepLoop):
    """Runs each engine on demand. Every method raises EngineError if an engine fails."""

    def __init__(self, open_job: OpenJob, feed: Feed, variant: str | None = None) -> None:
        """`variant` distinguishes the inputs of `feed` from other inputs at the same point."""
        super().__init__(feed)
        self.open_job, self.feed = open_job, feed
        self.name = feed.point, variant
        self.seconds: dict[str, float] = {}
        """The total run time so far, by engine label."""
        self._faults: dict[str, Fault] = {}

    def get_session(self, label: str) -> HostedSession:
        return self.open_job.session(label, self.open_job.pins(label, self.feed))

    def get_outputs(self, label: str) -> Tensors:
        """Return the outputs of the current step. An engine runs once per step, and never after a fault."""
        if label in self._faults:
            raise EngineError(self._faults[label])
        if label not in self.step_outputs:
            inputs = self.get_inputs(label)
            try:
                session = self.get_session(label)
                self.record_outputs(label, session.run(inputs, (self.name, self.step)))
            except EngineError as error:
                self._faults[label] = error.fault
                raise
            self.seconds[label] = self.seconds.get(label, 0.0) + session.run_seconds
        return self.step_outputs[label]

    def rerun_step(self, label: str) -> Tensors:
        """Run the current step again, and return the outputs without recording them."""
        return self.get_session(label).run(self.get_inputs(label), (self.name, self.step, "again"))

    def get_comparable_outputs(self, label: str, reference: str) -> tuple[Tensors, Tensors]:
        """Return the outputs of `label` and `reference`, on the same signal even if one is pulsed."""
        engines = self.open_job.job.engines
        if engines[label].pulse:
            return self._run_pulsed_and_batch(label, reference)
        if engines[reference].pulse:
            expected, actual = self._run_pulsed_and_batch(reference, label)
            return actual, expected
        # The reference runs first, so that inputs which both engines reject are attributed to it.
        expected = self.get_outputs(reference)
        return self.get_outputs(label), expected

    def _run_pulsed_and_batch(self, pulsed_label: str, batch_label: str) -> tuple[Tensors, Tensors]:
        """Return the outputs of a pulsed engine, and of one that receives the same signal in one call."""

        def run_batch(inputs: Tensors) -> Tensors:
            shapes = {name: array.shape for name, array in inputs.items()}
            pins = shapes if self.open_job.job.engines[batch_label].is_pinned else {}
            return self.open_job.session(batch_label, pins).run(inputs, (self.name, pulsed_label))

        unpadded, streamed = self.get_outputs(batch_label), self.get_outputs(pulsed_label)
        session = self.get_session(pulsed_label)
        return streamed, whole_run_like(session, self.get_inputs(batch_label), unpadded, run_batch)
