"""`parity`: compares an engine's outputs with the reference's."""

from typing import Any

from parity_run.checks.core.agreement import Agreement
from parity_run.results import CaseResult, Outcome, OutputResult
from parity_run.tensors import Tensors, dtype_name


class ParityCheck(Agreement):
    def observe(self) -> None:
        label, reference = self.label, self.job.reference
        got, trusted = self.run.get_comparable_outputs(label, reference)
        problems = [*self.rules.present(got, label), *self.rules.present(trusted, reference)]
        self.judge(got, trusted, [*problems, *self._in_training_mode(got)])

    def _in_training_mode(self, got: Tensors) -> list[OutputResult]:
        """Against a source model, since an engine that ignores the mode would agree with it."""
        files = [label for label in self.labels if not self.job.engines[label].runtime.runs_source]
        if len(files) != 1:
            return []
        return [
            OutputResult(name, "values", f'output "{name}": {why}', dtype=dtype_name(got[name]))
            for name, why in self.open_job.files.in_training_mode(files[0]).items()
            if name in self.rules.names and name in got
        ]

    def result(self, outcome: Outcome, message: str, **details: Any) -> CaseResult:
        result = super().result(outcome, message, reference=self.job.reference, **details)
        result.reference_seconds = self.run.seconds.get(self.job.reference)
        return result
