"""The step loop, with inputs that depend on the previous outputs."""

import numpy as np
import pytest

from parity_run.errors import UnusableError
from parity_run.evaluate.step_loop import StepLoop, run_steps
from parity_run.inputs.names import CarriedFrom


class GreedyProvider:
    """Feeds the last token of the engine `reference` to all engines, until that token is `end_token`."""

    def __init__(self, end_token):
        self.carries = {"cache": CarriedFrom("new_cache", once=False)}
        self._end_token, self._token = end_token, np.array(1)

    def begin_step(self, step, previous_outputs):
        if step:
            self._token = previous_outputs["reference"]["next_token"]
        return self._token != self._end_token

    def at(self, step):
        return {"token": self._token} | ({} if step else {"cache": np.array(0)})


def decode(inputs, factor):
    return {"next_token": inputs["token"] * factor, "new_cache": inputs["cache"] + factor}


def test_outputs_determine_the_next_inputs_and_the_step_count():
    steps = run_steps(GreedyProvider(end_token=8), "reference", lambda inputs, _: decode(inputs, 2))
    assert [(step.inputs["token"], step.inputs["cache"]) for step in steps] == [(1, 0), (2, 2), (4, 4)]


def test_candidate_receives_the_reference_tokens_and_its_own_state():
    loop, candidate_inputs = StepLoop(GreedyProvider(end_token=8)), []
    for _ in loop:
        candidate_inputs.append(loop.get_inputs("candidate"))
        for label, factor in (("reference", 2), ("candidate", 3)):
            loop.record_outputs(label, decode(loop.get_inputs(label), factor))
    assert [(inputs["token"], inputs["cache"]) for inputs in candidate_inputs] == [(1, 0), (2, 3), (4, 6)]


def test_missing_carried_output_is_an_error():
    steps = run_steps(GreedyProvider(end_token=8), "reference", lambda *_: {"next_token": np.array(2)})
    next(steps)
    with pytest.raises(UnusableError, match='reference does not return "new_cache"'):
        next(steps)
