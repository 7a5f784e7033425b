"""Write a directory that reproduces the failure on the reduced graph, and run it before publishing it."""

import math
import os
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml

from parity_run.diagnose.core.builder import DiagnosisBuilder
from parity_run.diagnose.core.causes import list_differing_outputs
from parity_run.diagnose.core.comparator import Comparator
from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Evidence, Finding
from parity_run.diagnose.core.formatter import format_sharing_warning
from parity_run.diagnose.core.subgraph_runner import RUN_ERRORS, SubgraphRunner
from parity_run.diagnose.reproducer import bug_report
from parity_run.diagnose.reproducer.env_references import describe_variables, replace_values_with_references
from parity_run.diagnose.reproducer.output_directory import publish_directory
from parity_run.engines import BASELINE
from parity_run.graph.external_data import embed_external_data, iter_stored_tensors
from parity_run.graph.index import Subgraph
from parity_run.inputs.golden import write_turns
from parity_run.plan import Selection, make_plan
from parity_run.results import CaseResult, Diagnosis, Fault, OutputResult
from parity_run.sessions.model_files import open_model
from parity_run.sessions.prepare import prepared
from parity_run.spec import Engine, Variable
from parity_run.suite import load_suite
from parity_run.tensors import Tensors
from parity_run.value_types import as_written


class Reproducer:
    def __init__(
        self,
        case: FailingCase,
        runner: SubgraphRunner,
        subgraph: Subgraph,
        cause_index: int = 0,
        comparator: Comparator | None = None,
        fault: Fault | None = None,
        timeout: float | None = None,
    ) -> None:
        """Pass `comparator` for a mismatch, or `fault` and `timeout` for a fault."""
        self._case, self._runner, self._subgraph = case, runner, subgraph
        self._comparator, self._fault, self._timeout = comparator, fault, timeout
        self._directory = Path(case.host.new_path())
        self._model_path = self._directory / "model.onnx"
        self._inputs = runner.get_inputs(subgraph)
        self._weight_count = 0
        self._actual: Tensors = {}
        self._expected = {name: runner.values[name] for name in subgraph.outputs if name in runner.values}
        if comparator:
            self._actual, self._expected = runner.run_pair(case.candidate, case.reference, subgraph)
        self._failure: CaseResult | None = None
        self._engines: Sequence[Engine] = ()
        """The candidate and the reference, as written in `suite.yaml`."""
        paths = map(os.path.realpath, (case.job.origin.file, case.job.model.path))
        self._origin = ascii([*paths, as_written(case.job.model.inputs) or None]) + "+" * cause_index

    def reproduce(self) -> bool:
        """Write the model, inputs and suite, run them, and return True if the failure recurs.

        If possible, `prepare` is applied to the file, so that the engine's maintainers need not repeat it.
        """
        model = self._runner.build_model(self._subgraph)
        embed_external_data(model, self._runner.directory)
        self._weight_count = sum(math.prod(tensor.dims) for tensor in iter_stored_tensors(model))
        self._directory.mkdir()
        write_turns(str(self._directory / "io.npz"), [self._inputs], several=False)
        unprepared, candidate = model.SerializeToString(), self._case.candidate.engine
        self._model_path.write_bytes(unprepared)
        if candidate.prepare:
            with suppress(*RUN_ERRORS):
                self._prepare_model()
                if self._fails_on(replace(candidate, prepare=())):
                    return True
            self._model_path.write_bytes(unprepared)
        return self._fails_on(candidate)

    def _prepare_model(self) -> None:
        """Apply the candidate's `prepare` steps to the file with the baseline, which has no native steps."""
        candidate = self._case.candidate
        editor = candidate.using(replace(Engine.named(BASELINE), prepare=candidate.engine.prepare))
        pins = self._runner.get_pins(candidate.engine, self._subgraph)
        prepared_file, _ = prepared(editor, open_model(candidate.host, str(self._model_path)), pins)
        self._model_path.write_bytes(Path(prepared_file.path).read_bytes())

    def _fails_on(self, candidate: Engine) -> bool:
        """Return True if the suite fails again on `candidate`.

        The suite has `env` only if the failure needs it, and never has the values, which may be secrets.
        """
        engines = [candidate, self._case.reference.engine]
        if self._run_suite([replace(engine, env={}) for engine in engines], {}):
            return True
        has_env = any(engine.env for engine in engines)
        return has_env and self._run_suite(*replace_values_with_references(engines, os.environ))

    def _run_suite(self, engines: Sequence[Engine], environment: Mapping[str, str]) -> bool:
        """Write the suite for `engines`, run it as if in `environment`, and return True if it fails again."""
        self._engines = engines
        # The suite's name is unique, so that several reproducers can run together.
        name = f"reproducer_{zlib.crc32(ascii(self._case.result.id + self._origin).encode()):08x}"
        suite = self._directory / "suite.yaml"
        content = {"name": name, "models": [self._build_model_entry(*engines)]}
        comments = "".join(f"# {line}\n" for line in self._describe_variables())
        suite.write_text(comments + yaml.safe_dump(content, sort_keys=False), "ascii")
        (job,) = make_plan([load_suite(suite)], Selection()).jobs
        for engine in job.engines.values():
            values = engine.resolve_env(environment).items()
            env = {name: Variable(unset=True) if value is None else value for name, value in values}
            job = job.with_engine(replace(engine, env=env))
        self._failure = next(filter(self._is_same_failure, self._case.run_job(job)), None)
        return self._failure is not None

    def _describe_variables(self) -> list[str]:
        return describe_variables([self._case.candidate.engine, self._case.reference.engine], self._engines)

    def _is_same_failure(self, result: CaseResult) -> bool:
        if not result.red:
            return False
        if fault := self._fault:
            return result.fault is not None and self._case.is_same_fault(result.fault, fault)
        return bool(list_differing_outputs(result))

    def _build_model_entry(self, candidate: Engine, reference: Engine) -> dict[str, Any]:
        """Return the model's entry in `suite.yaml`."""
        fault = self._fault
        entry: dict[str, Any] = {
            "path": self._model_path.name,
            "inputs": [{"file": "io.npz"} for _ in self._inputs],
            "reference": reference.label,
            "engines": {engine.label: _get_effective_settings(engine) for engine in (reference, candidate)},
            "checks": ["load", "parity", "smoke"] if fault and fault.stage == "run" else ["load", "parity"],
        }
        if self._timeout and fault and fault.kind == "timeout":
            entry["timeout"] = math.ceil(self._timeout)
        if self._comparator:
            entry["outputs"] = {
                name: {
                    "tolerance": as_written(self._comparator.get_tolerance(name, values)),
                    "allow_nan": True,
                }
                for name, values in self._expected.items()
            }
        return entry

    def publish(self, builder: DiagnosisBuilder, root: Path) -> None:
        if not self._failure:
            builder.add_evidence(Finding(Evidence.NOT_REPRODUCED))
            return
        has_inputs = bool(self._inputs)
        sharing_warning = format_sharing_warning(self._weight_count, has_inputs)
        self._write_report_files(builder.diagnosis, self._failure, sharing_warning)
        try:
            builder.set_reproducer(
                str(publish_directory(self._directory, root, self._case.result.id, self._origin))
            )
        except OSError as error:
            builder.add_evidence(Finding(Evidence.REPRODUCER_UNWRITABLE, error=error))
        else:
            builder.add_evidence(
                Finding(Evidence.REPRODUCED, weight_count=self._weight_count, has_inputs=has_inputs)
            )

    def _write_report_files(self, diagnosis: Diagnosis, failure: CaseResult, sharing_warning: str) -> None:
        """Write the outputs, the script and the bug report, all for the engine that is blamed."""
        case = self._case
        connection, expected, actual = case.candidate, self._expected, self._actual
        if diagnosis.blame == case.reference.label:
            connection, expected, actual = case.reference, actual, expected
        tensors = {f"expected/{name}": values for name, values in expected.items()}
        tensors |= {f"actual/{name}": values for name, values in actual.items()}
        write_turns(str(self._directory / "io.npz"), [tensors | self._inputs], several=False)
        model = open_model(case.host, str(self._model_path))
        engine, version = connection.engine, str(connection.release)
        script = bug_report.build_script(engine.runtime.script(engine.options, version), model.signature)
        if script:
            settings = next(
                suite_engine.written() for suite_engine in self._engines if suite_engine.label == engine.label
            )
            process_keys = (key for key in ("launcher", "env") if key in settings)
            script = script._replace(left_out=(*script.left_out, *process_keys))
            (self._directory / "reproduce.py").write_text(script.text, "utf-8")
        python_version = connection.library().python_version
        report = bug_report.format_report(
            diagnosis,
            failure,
            self._list_differences(),
            version,
            model,
            script,
            sharing_warning,
            self._describe_variables(),
            python_version,
        )
        (self._directory / "report.md").write_text(report, "utf-8", "backslashreplace")

    def _list_differences(self) -> list[OutputResult]:
        return (
            list(self._comparator.find_mismatches(self._actual, self._expected).values())
            if self._comparator
            else []
        )


def _get_effective_settings(engine: Engine) -> dict[str, Any]:
    """Return the settings of `engine` without those that a reproducer's suite would reject as ineffective."""
    settings = replace(engine, ops=None).written()
    for (*parents, key), _ in engine.runtime.find_ignored_options(engine.options):
        del reduce(getitem, parents, settings)[key]
    return settings
