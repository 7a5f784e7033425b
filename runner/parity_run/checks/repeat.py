"""`repeat`: checks that two runs on the same inputs return identical bits."""

from collections.abc import Iterator

from parity_run.checks.core.single_engine import SingleEngineCheck
from parity_run.compare import same_bits
from parity_run.tensors import Tensors


class RepeatCheck(SingleEngineCheck):
    def problems(self, outputs: Tensors) -> Iterator[str]:
        again = self.run.rerun_step(self.label)
        for name, first in outputs.items():
            if not same_bits(first, again[name]):
                yield f'output "{name}": two runs of {self.label} on the same inputs differ'
        if not self.run.step and not any(first.size for first in outputs.values()):
            yield "nothing was compared: every output is empty"

    def passed(self) -> str:
        return f"two runs of {self.label} give the same bits"
