"""`preprocess`: has the user's function make a sample's inputs, in a process of its own.

So its imports, its crash and its endless loop cost the worker nothing, and are never charged to an engine.
"""

import os
from contextlib import suppress

from parity_run.errors import UnusableError, did_you_mean, some
from parity_run.graph.signature import Signature
from parity_run.inputs.files import read_line
from parity_run.inputs.names import carries, input_specs
from parity_run.inputs.preprocess_child import UNNAMED, Request, Returned
from parity_run.inputs.supply import Given
from parity_run.jobs import Job, Point
from parity_run.process.child import Child, ChildDiedError
from parity_run.tensors import Tensors
from parity_run.user_code import Target

_IMPORT_SECONDS = 120

_children: dict[object, Child] = {}
"""At most one, which serves all samples of one job."""


def preprocessed(job: Job, signature: Signature, point: Point, scratch: str | None) -> dict[str, Given]:
    """By input. Raises UnusableError, whose words follow `on <sample>,`."""
    assert job.model.preprocess and point.sample
    target, sample = Target.of(job.model.preprocess), point.sample
    request = Request(target, read_line(sample) if sample.line else sample.path, point.seed)
    steps, each_step = _ask(request, job.model.timeout, scratch)
    specs = input_specs(job.model, signature, job.origin)
    written = [name for name, (_, spec) in specs.items() if spec.generators or spec.first]
    carried = carries(job.model.carry, signature, job.origin)
    inputs = [port.name for port in signature.inputs]
    needed = [name for name in inputs if name not in written and name not in carried]
    if UNNAMED in steps[0]:
        if len(needed) != 1:
            raise UnusableError(
                f"{target.name} returned a bare array. Return a dict with: {some(inputs, 12)}"
            )
        steps = [{needed[0]: step[UNNAMED]} if UNNAMED in step else step for step in steps]
    _check_names(steps[0], target.name, inputs, needed, written)
    position = str(sample) if sample.line else os.path.basename(sample.path)
    given = {}
    for name in filter(steps[0].__contains__, inputs):
        fed = steps[:1] if name in carried else steps
        if lacking := [at for at, step in enumerate(fed) if name not in step]:
            raise UnusableError(f'{target.name} gave no "{name}" for step {lacking[0]}')
        origin = f"what {target.name} returned for {sample}"
        given[name] = Given([step[name] for step in fed], origin, position, each_step)
    return given


def _check_names(
    first: Tensors, function: str, inputs: list[str], needed: list[str], written: list[str]
) -> None:
    """A misspelt name must not leave an input to be generated. One that is of no use is dropped."""
    surplus = [name for name in first if name not in inputs]
    for name in inputs:
        if name in first and name in written:
            raise UnusableError(f'{function} returned "{name}", which `inputs` gives too. Remove one')
        if name in needed and name not in first:
            raise UnusableError(
                f'{function} returned no "{name}", only: {some(list(first), 12) or "nothing"}. '
                "Return it, or give its values under `inputs`"
            )
    unfed = [name for name in inputs if name not in first]
    for name in surplus:
        hint = did_you_mean(name, unfed, 0.8)
        if hint or unfed == inputs:
            raise UnusableError(f'{function} returned "{name}", and the model has no such input.{hint}')
    if unfed == inputs:
        raise UnusableError(f"{function} returned no input")


def _ask(request: Request, seconds: float, scratch: str | None) -> Returned:
    key: object = request.target
    with suppress(OSError):  # the child will tell
        key = request.target, os.stat(request.target.file).st_mtime_ns
    if key not in _children:
        close_child()
        _children[key] = Child("parity_run.inputs.preprocess_child", inside=scratch)
        _answer(_children[key], request._replace(argument=None), max(seconds, _IMPORT_SECONDS))
    return _answer(_children[key], request, seconds)


def _answer(child: Child, request: Request, seconds: float) -> Returned:
    child.limit(seconds)
    child.send(request)
    try:
        answer: Returned | str = child.receive()
    except ChildDiedError as error:
        answer = f"{request.target.name} did not end after {seconds:g} s. If it is only slow, raise `timeout`"
        if child.limit(None):
            printed = error.death.log.strip().rpartition("\n")[2][-500:]
            answer = f"{request.target.name} ended its process, with status {error.death.status}"
            answer += f". It last printed: {printed}" if printed else ""
        close_child()
    if not child.limit(None):
        close_child()
    if isinstance(answer, str):
        raise UnusableError(answer)
    return answer


def close_child() -> None:
    """End the subprocess, so that the next job does not inherit the state of the user's modules."""
    while _children:
        _children.popitem()[1].close()
