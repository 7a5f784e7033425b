"""`smoke`: checks that an engine's outputs are finite, not empty and of the declared shapes."""

from collections.abc import Iterator

from parity_run.checks.core.single_engine import SingleEngineCheck
from parity_run.compare import check_alone
from parity_run.evaluate.output_rules import fits
from parity_run.tensors import Tensors


class SmokeCheck(SingleEngineCheck):
    def problems(self, outputs: Tensors) -> Iterator[str | None]:
        for name, got in outputs.items():
            yield check_alone(name, got, allow_nan=self.rules.of(name).allow_nan)
        if "drop_shape_hints" in self.engine.prepare:
            return
        for port in self.open_job.signature.outputs:
            if port.name in outputs and port.shape and self.rules.of(port.name).shape is None:
                shape = outputs[port.name].shape
                if not fits(shape, [dim if isinstance(dim, int) else None for dim in port.shape]):
                    yield f'output "{port.name}": the shape is {list(shape)}, and the model declares {port}'

    def passed(self) -> str:
        return f"{self.label} runs, and its outputs are finite, not empty and of the declared shapes"
