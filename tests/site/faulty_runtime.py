"""A runtime for tests: the baseline, with whatever fault its options ask for.

    engines: {faulty: {fault: abort, at: load, op: Tanh}}

The folder beside this file registers it as an installer would, and tests/site_path.py puts both on the path.
"""

import os
import time
from dataclasses import dataclass, replace
from typing import Literal

from parity_run.engines import BASELINE, Runtime, Session, runtime_for
from parity_run.graph.operators import count_operators

_ERROR_NODES = {"wrong": ("Add", 1.0), "floor": ("Max", 3e-7)}


@dataclass(frozen=True)
class FaultyOptions:
    fault: Literal["wrong", "floor", "refuse", "abort", "hang", "memory"] | None = None
    """`wrong` adds 1 to the first output of each `op`, which must be float32. `floor` clips it at 3e-7."""
    at: Literal["load", "run"] = "run"
    """When it refuses, aborts or hangs."""
    op: str = "Tanh"
    """A model without this operator shows no fault."""
    careful: bool = False
    """The fallback, under which the fault does not show."""
    curable: bool = True
    """Whether `careful` helps."""
    pid_file: str | None = None
    """Where it writes the id of its process as it starts to hang."""
    enabled_by: str | None = None
    """An environment variable. The fault shows only if it is set to something other than `off`."""


class FaultyError(Exception):
    pass


class Faulty(Runtime):
    package = "onnxruntime"
    options = FaultyOptions
    helpful_steps = ()

    def release(self):
        runtime_for(BASELINE).release()
        return "faulty 1.0"

    def open(self, request, stage):
        return FaultySession(request, stage)

    def own_errors(self):
        return (FaultyError, *runtime_for(BASELINE).own_errors())

    def fallbacks(self, options, other_release):
        return [] if options.careful else [replace(options, careful=True)]


class FaultySession(Session):
    def __init__(self, request, stage):
        self._options = options = request.options
        is_cured = options.careful and options.curable
        shows = options.fault and not is_cured and options.op in count_operators(request.path)
        is_enabled = not options.enabled_by or os.environ.get(options.enabled_by, "off") != "off"
        self._fault = options.fault if shows and is_enabled else None
        stage("load")
        self._fail_at("load")
        path = request.path
        if self._fault in _ERROR_NODES:
            path = _with_wrong_operator(path, options.op, request.scratch, *_ERROR_NODES[self._fault])
        baseline = runtime_for(BASELINE)
        self._session = baseline.open(replace(request, path=path, options=baseline.plainest()), stage)

    def run(self, inputs):
        self._fail_at("run")
        return self._session.run(inputs)

    def _fail_at(self, moment):
        if self._options.at != moment:
            return
        if self._fault == "refuse":
            raise FaultyError(f"told to refuse {self._options.op}")
        if self._fault == "memory":
            raise MemoryError
        if self._fault == "abort":
            os.abort()
        if self._fault == "hang":
            if self._options.pid_file:
                with open(self._options.pid_file, "w") as file:
                    file.write(str(os.getpid()))
            time.sleep(3600)


def _with_wrong_operator(path, op, target, error_op, error_operand):
    import onnx

    model, nodes = onnx.load(path, format="protobuf"), []
    for node in model.graph.node:
        nodes.append(node)
        if node.op_type == op:
            name = node.output[0]
            node.output[0] = f"{name}/right"
            nodes.append(onnx.helper.make_node("Constant", [], [f"{name}/error"], value_float=error_operand))
            nodes.append(onnx.helper.make_node(error_op, [f"{name}/right", f"{name}/error"], [name]))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, target, format="protobuf")
    return target
