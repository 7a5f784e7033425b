"""The step loop: runs a model for several steps, in which each engine feeds back its own state."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

from parity_run.errors import UnusableError
from parity_run.inputs.names import CarriedFrom
from parity_run.tensors import Tensors


class InputProvider(Protocol):
    """Supplies the inputs that all engines share, and decides when the loop ends.

    A provider whose inputs depend on earlier outputs has state, so it serves only one loop.
    """

    @property
    def carries(self) -> Mapping[str, CarriedFrom]:
        """Return the inputs that each engine takes from its own previous outputs."""

    def begin_step(self, step: int, previous_outputs: Mapping[str, Tensors], /) -> bool:
        """Return False to end the loop before `step`.

        `previous_outputs` has the outputs of the previous step by engine label, and is empty at step 0.
        The loop then releases them, so the provider must keep what `at` needs.
        """

    def at(self, step: int, /) -> Tensors:
        """Return the inputs of `step`, without the carried ones after step 0. Raises UnusableError."""


class StepLoop:
    """Iterates over the step indices, and holds only the tensors of the current step.

    At each step, call `get_inputs` and `record_outputs` for every engine that is to take the next step.
    """

    def __init__(self, provider: InputProvider) -> None:
        self._provider = provider
        self.step = -1
        self.step_outputs: dict[str, Tensors] = {}
        """The outputs of the current step, by engine label."""
        self._shared_inputs: Tensors | None = None
        self._states: dict[str, Tensors] = {}

    def __iter__(self) -> Iterator[int]:
        while self._provider.begin_step(self.step + 1, self.step_outputs):
            self._update_states()
            self.step += 1
            self.step_outputs, self._shared_inputs = {}, None
            yield self.step

    def get_shared_inputs(self) -> Tensors:
        """Return the provider's inputs for the current step, which are created on first use."""
        if self._shared_inputs is None:
            self._shared_inputs = self._provider.at(self.step)
        return self._shared_inputs

    def get_inputs(self, label: str) -> Tensors:
        """Return the shared inputs of the current step, with the carried state of the engine `label`."""
        inputs = self.get_shared_inputs() | self._states.get(label, {})
        for name, carried in self._provider.carries.items():
            if name not in inputs:
                raise UnusableError(f'{label} does not return "{carried.output}", which is to be carried')
        return inputs

    def record_outputs(self, label: str, outputs: Tensors) -> None:
        """Store what the engine `label` returned at the current step."""
        self.step_outputs[label] = outputs

    def _update_states(self) -> None:
        for label, outputs in self.step_outputs.items():
            state = self._states.setdefault(label, {})
            for name, carried in self._provider.carries.items():
                if carried.output in outputs and not (carried.once and self.step > 0):
                    state[name] = outputs[carried.output]


class StepTensors(NamedTuple):
    inputs: Tensors
    outputs: Tensors


def run_steps(
    provider: InputProvider, label: str, run_model: Callable[[Tensors, int], Tensors]
) -> Iterator[StepTensors]:
    """Yield the tensors of each step of one engine. `run_model` receives the inputs and the step index."""
    loop = StepLoop(provider)
    for step in loop:
        inputs = loop.get_inputs(label)
        outputs = run_model(inputs, step)
        loop.record_outputs(label, outputs)
        yield StepTensors(inputs, outputs)
