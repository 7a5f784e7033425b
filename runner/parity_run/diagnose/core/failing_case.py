"""The context of a search: a model file, its inputs, the candidate, the reference and the oracles."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from typing import Any, Self

import numpy as np

from parity_run.checks.probe.settings import as_parity
from parity_run.checks.run_job import run_job
from parity_run.diagnose.core.causes import Cause, compute_fault_key
from parity_run.diagnose.core.findings import Evidence, Finding, Oracle
from parity_run.diagnose.core.subgraph_runner import SubgraphRunner
from parity_run.engines import BASELINE, WITNESSES
from parity_run.errors import UnusableError
from parity_run.evaluate.open_job import OpenJob
from parity_run.evaluate.output_rules import OutputRules
from parity_run.evaluate.point_run import PointRun
from parity_run.graph.protos import read_model
from parity_run.graph.signature import PLAIN_DTYPES, Port
from parity_run.jobs import Job, JobOptions, Point, Precautions
from parity_run.results import CaseResult, Fault
from parity_run.sessions.connection import Connection
from parity_run.sessions.host import Host
from parity_run.sessions.hosted import HostedSession
from parity_run.sessions.model_files import edited
from parity_run.sessions.names import NameMap
from parity_run.spec import Engine
from parity_run.tensors import Array, Tensors

_MIN_TIMEOUT = 10


class FailingCase:
    """A failed case, opened so that a search can run it and its subgraphs.

    Tensor names are those of the candidate's file. Every engine runs in a subprocess.
    """

    def __init__(self, cause: Cause, host: Host, offline: bool, fault: Fault | None = None) -> None:
        """Open the first case of `cause`.

        With a `fault`, the candidate is the engine that failed, even if that is the suite's reference.
        """
        job, self.cases, self.result = cause.job, tuple(cause.cases), cause.results[0]
        if self.result.probe:
            job, case = as_parity(job, self.cases[0], self.result)
            self.cases, self.result = (case,), replace(self.result, kind=case.kind)
        self.job = job
        self.host, self.fault = host, fault
        self._options = JobOptions(offline=offline)
        label = fault.engine if fault else str(self.result.engine)
        self.open_job = OpenJob(job, host, self._options, Precautions.isolating(job))
        self.file = self.open_job.files.of(label)
        if not self.file.onnx:
            raise UnusableError(f"the file of {label} is not ONNX, and only ONNX graphs can be taken apart")
        self.names = NameMap(job.engines[label].names)
        self._timeout = max(job.model.timeout, _MIN_TIMEOUT)
        self.candidate = self.connect(job.engines[label])
        same_file = job.path_of(job.reference) == job.path_of(label)
        runs_source = job.engines[job.reference].runtime.runs_source
        self.uses_suite_reference = label != job.reference and same_file and not runs_source
        """If False, `reference` is a substitute for the suite's reference, and cannot be blamed."""
        self.reference = self.connect(
            job.engines[job.reference] if self.uses_suite_reference else _create_fallback_reference(label)
        )
        self.oracles = [self.connect(Engine.plainest(name, use)) for name, use in WITNESSES.items()]
        self.baseline = self.oracles[0]
        self._runners: list[SubgraphRunner] = []
        self._sessions: list[HostedSession] = []
        self._graph_names: set[str] = set()
        self._startup_executor = ThreadPoolExecutor(2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.wait_for_oracles()
        for runner in self._runners:
            runner.close()
        for session in self._sessions:
            session.close()
        self.open_job.close()

    @property
    def rules(self) -> OutputRules:
        return OutputRules(self.job, self.open_job.signature, self.candidate.label, self.job.reference)

    @property
    def stream_dimension(self) -> str | None:
        """The name of the dimension along which the candidate or the reference is pulsed, if any."""
        pulse = self.candidate.engine.pulse or self.reference.engine.pulse
        return pulse.symbol if pulse else None

    def connect(self, engine: Engine) -> Connection:
        """Return a connection that runs subgraphs on `engine`, without its settings for the whole file."""
        subgraph_engine = Engine(
            engine.label,
            engine.options,
            engine.use,
            prepare=engine.prepare,
            version=engine.version,
            python=engine.python,
            launcher=engine.launcher,
            env=engine.env,
        )
        return Connection(self.host, subgraph_engine, self._timeout, offline=self._options.offline)

    def set_reference(self, oracle: Connection) -> None:
        self.reference = self.connect(replace(oracle.engine, label=f"{oracle.engine.use}-witness"))
        self.uses_suite_reference = False

    def run_job(self, job: Job) -> list[CaseResult]:
        return list(self.iter_results(job))

    def iter_results(self, job: Job) -> Generator[CaseResult]:
        """Run `job` and yield its results. Closing the generator skips the remaining cases."""
        yield from run_job(job, self.host, self._options, Precautions.isolating(job))

    def limit_timeouts(self, capture_seconds: float) -> None:
        """Derive the engines' timeout from the duration of a normal run.

        A subgraph may hang an engine although the full model does not, which must not exhaust the budget.
        """
        typical_seconds = (
            capture_seconds + (self.result.engine_seconds or 0) + (self.result.reference_seconds or 0)
        )
        self._timeout = min(max(self.job.model.timeout, _MIN_TIMEOUT), _MIN_TIMEOUT + 20 * typical_seconds)
        for connection in (self.candidate, self.reference, *self.oracles):
            connection.timeout = self._timeout

    def start_slow_oracles(self) -> None:
        """Start the slow oracles, which take about a second, and import onnx in background threads."""
        in_use = self.candidate.engine.use, self.reference.engine.use
        for oracle in self.oracles:
            if oracle.engine.runtime.starts_slowly and oracle.engine.use not in in_use:
                self._startup_executor.submit(oracle.library)
        self._startup_executor.submit(import_module, "onnx")  # for workarounds and the checker

    def wait_for_oracles(self) -> list[Connection]:
        self._startup_executor.shutdown()
        return self.oracles

    def create_runner(self, model: Any = None) -> SubgraphRunner:
        """Return a runner for the candidate's file, or for a `model` derived from that file."""
        if self.file.signature.external_files and not self.file.path.startswith(self.host.scratch):
            self.file = edited(self.host, self.file)  # a copy, next to a copy of its external data
        runner = SubgraphRunner(self.host, self.file, model or read_model(self.file.path))
        self._runners.append(runner)
        graph_index = runner.graph_index
        self._graph_names.update(
            graph_index.producer_indices, *graph_index.node_inputs, (node.name for node in graph_index.nodes)
        )
        return runner

    def load_full_model(self, connection: Connection) -> HostedSession:
        self._sessions.append(HostedSession(connection, self.file, confirm=False))
        return self._sessions[-1]

    def is_same_fault(self, first: Fault, second: Fault) -> bool:
        return compute_fault_key(first, self._graph_names) == compute_fault_key(second, self._graph_names)

    @property
    def point(self) -> Point:
        """The input configuration that fails. With sampled sizes, it has the smallest failing sizes."""
        points, sizes = self.cases[0].points or self.job.points, self.result.dims
        point = next((point for point in points if sizes.items() <= dict(point.dims).items()), points[0])
        return point._replace(dims=tuple((name, sizes.get(name, size)) for name, size in point.dims))

    def create_inputs(self) -> tuple[Tensors, list[Finding[Evidence]]]:
        """Return the inputs of the failed step, and evidence about their origin.

        After a mismatch, the carried state is the reference's.
        """
        label = self.reference.label if self.uses_suite_reference and not self.fault else self.candidate.label
        try:
            run = PointRun(self.open_job, self.open_job.feed(self.point))
            for step in run:
                if step == (self.result.failed_step or 0):
                    break
                run.get_outputs(label)
            inputs = self.names.for_file(run.get_inputs(label))
        except UnusableError:
            if not self.fault or self.fault.stage == "run":
                raise
            ones = {port.name: _create_ones(port) for port in self.file.signature.inputs}
            return ones, [Finding(Evidence.ONES_AS_INPUTS)]
        return inputs, [Finding(Evidence.STEP_EXAMINED, step=run.step, engine=label)] if run.step else []


def describe_oracle(connection: Connection) -> Oracle:
    return Oracle(connection.label, connection.release)


def have_same_settings(first: Engine, second: Engine) -> bool:
    return replace(first, label=second.label) == second


def _create_fallback_reference(candidate: str) -> Engine:
    label = f"{BASELINE}-unoptimised"
    return Engine.plainest(f"{label}-2" if label == candidate else label, BASELINE)


def _create_ones(port: Port) -> Array:
    if port.dtype not in PLAIN_DTYPES - {"string"}:
        raise UnusableError(f"no values can be made up for the input {port}")
    shape = []
    for axis, dim in enumerate(port.shape or ()):
        dynamic_size = 1 if axis == 0 else 64
        shape.append(dim if isinstance(dim, int) else dynamic_size)
    return np.ones(shape, port.dtype)
