"""The file that each engine of a job loads: the model's or its own, after any `cut`, before `prepare`."""

from functools import partial
from typing import Any

from parity_run.errors import UnusableError
from parity_run.graph.signature import Port, Signature
from parity_run.inputs.names import carries, lacks
from parity_run.jobs import Job
from parity_run.results import Coverage
from parity_run.sessions.host import Host
from parity_run.sessions.model_files import ModelFile, edited, open_model
from parity_run.sessions.names import NameMap
from parity_run.spec import Engine


class EngineFiles:
    def __init__(self, job: Job, host: Host) -> None:
        """Raises HeaderError."""
        self._job, self._host = job, host
        self._model = open_model(host, job.model.path)
        self.signature = self._model.signature
        """The model's own."""
        self.coverage: Coverage | None = None
        """Set once a file was cut."""
        self._made: dict[tuple[str, str, bool], ModelFile] = {}
        self._training: dict[str, dict[str, str]] = {}

    def of(self, label: str) -> ModelFile:
        """Raises HeaderError."""
        engine = self._job.engines[label]
        key = self._job.path_of(label), repr(engine.names), engine.runtime.runs_source
        if key not in self._made:
            file = self._open(engine)
            if self._job.model.cut and not self._is_cut_already(engine, file):
                file = edited(self._host, file, partial(self._cut, NameMap(engine.names)))._replace(cut=True)
            self._made[key] = file
        return self._made[key]

    def in_training_mode(self, label: str) -> dict[str, str]:
        """The outputs that the export of an engine's file left so, and what to tell of each."""
        from parity_run.evaluate.training_mode import outputs_in_training_mode

        file = self.of(label)
        if file.path not in self._training:
            self._training[file.path] = outputs_in_training_mode(file.path) if file.onnx else {}
        return NameMap(self._job.engines[label].names).for_suite(self._training[file.path])

    def _open(self, engine: Engine) -> ModelFile:
        path, cut_names = self._job.path_of(engine.label), self._job.model.cut
        if path == self._job.model.path and not (engine.names or engine.runtime.runs_source):
            return self._model
        place, ours = self._job.origin.place(f"engines.{engine.label}.names"), self.signature.names
        for name in engine.names:
            if name not in ours and name not in cut_names:
                raise UnusableError(f"{place}: {lacks('input or output', name, ours)}")
        if engine.runtime.is_own_format(path):
            return ModelFile(path, _renamed(self.signature, NameMap(engine.names)), onnx=False)
        file = open_model(self._host, path)
        theirs = file.signature.names
        for name, target in engine.names.items():
            if target not in theirs and name not in cut_names:
                raise UnusableError(f"{place}: in {path}, {lacks('input or output', target, theirs)}")
        return file

    def _is_cut_already(self, engine: Engine, file: ModelFile) -> bool:
        """Then the engine's own file is loaded as it is, and says nothing of how much the cut leaves out."""
        outputs = [port.name for port in file.signature.outputs]
        is_own = self._job.path_of(engine.label) != self._job.model.path
        return is_own and file.onnx and outputs == self._outputs_of_cut(NameMap(engine.names))

    def _outputs_of_cut(self, names: NameMap) -> list[str]:
        """Carried outputs stay too, since later steps need them."""
        job = self._job
        fed_back = carries(job.model.carry, self.signature, job.origin).values()
        kept = [*job.model.cut, *(carried.output for carried in fed_back)]
        return list(dict.fromkeys(map(names.in_file, kept)))

    def _cut(self, names: NameMap, model: Any) -> None:
        from parity_run.graph.edits import cut_at_tensors

        job, outputs = self._job, self._outputs_of_cut(names)
        try:
            coverage = cut_at_tensors(model, [names.in_file(name) for name in job.model.cut], outputs)
        except UnusableError as error:
            raise UnusableError(f"{job.origin.place('cut')}: {error}") from None
        self.coverage = self.coverage or coverage


def _renamed(signature: Signature, names: NameMap) -> Signature:
    def renamed(ports: tuple[Port, ...]) -> tuple[Port, ...]:
        return tuple(port._replace(name=names.in_file(port.name)) for port in ports)

    return Signature(renamed(signature.inputs), renamed(signature.outputs))
