"""The base class of the checks that validate one engine's outputs without expected values."""

from collections.abc import Iterator

from parity_run.checks.core.step_check import StepCheck
from parity_run.tensors import Tensors


class SingleEngineCheck(StepCheck):
    def problems(self, outputs: Tensors) -> Iterator[str | None]:
        raise NotImplementedError

    def observe(self) -> str | None:
        outputs = self.run.get_outputs(self.label)
        if not self.rules.names:
            return "nothing was checked: every output is ignored"
        if absent := [problem.message for problem in self.rules.present(outputs, self.label)]:
            return "\n".join(absent)
        problems = list(self.problems({name: outputs[name] for name in self.rules.names}))
        problems += (one.message for one in self.rules.declared(outputs, self.run.feed.sizes, self.run.step))
        return "\n".join(filter(None, problems))
