"""Which `prepare` steps would change nothing in one engine's file, so that a search can leave them out."""

from collections.abc import Collection
from functools import cached_property

from parity_run.errors import UnusableError
from parity_run.evaluate.open_job import OpenJob
from parity_run.graph.signature import HeaderError
from parity_run.sessions.names import NameMap
from parity_run.sessions.prepare import Pins


class IdleSteps:
    """Each fact is worked out when it is first needed."""

    def __init__(self, open_job: OpenJob, label: str) -> None:
        self._open_job, self._label = open_job, label
        self._fires: dict[bool, bool] = {}

    def is_idle(self, step: str, steps: Collection[str]) -> bool:
        """Whether `steps` come to the same without `step`."""
        try:
            if step == "pin":
                inputs = self._open_job.files.of(self._label).signature.inputs
                return all(port.shape == tuple(self._pins.get(port.name, ())) for port in inputs)
            if step == "rewrite" and "fold" not in steps:  # folding may give a rule what it needs
                return not self._a_rule_fires(pinned="pin" in steps)
        except UnusableError, HeaderError, OSError:
            return False  # the try will tell of it
        return False

    @cached_property
    def _pins(self) -> Pins:
        job = self._open_job.job
        return NameMap(job.engines[self._label].names).for_file(self._open_job.feed(job.points[0]).pins())

    def _a_rule_fires(self, pinned: bool) -> bool:
        from parity_run.graph.edits import pin_input_shapes
        from parity_run.graph.protos import read_model
        from parity_run.graph.rewrites import rewrite_model

        file = self._open_job.files.of(self._label)
        if pinned not in self._fires and file.onnx:
            model = read_model(file.path)
            pin_input_shapes(model, self._pins if pinned else {})
            self._fires[pinned] = bool(rewrite_model(model))
        return self._fires.get(pinned, False)
