"""Reruns a probe with other rounding, to sample the reference's noise. This happens only after a mismatch."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from parity_run.checks.probe.reference import Reference
from parity_run.compare.noise.model import NoiseLevel
from parity_run.compare.noise.perturbation import (
    InputPerturbation,
    are_close,
    list_perturbations,
    replace_zeros,
)
from parity_run.engines import BASELINE
from parity_run.errors import UnusableError
from parity_run.evaluate.point_run import PointRun
from parity_run.graph.noise import insert_rounding_noise
from parity_run.sessions.faults import EngineError
from parity_run.sessions.hosted import HostedSession
from parity_run.sessions.model_files import ModelFile, discard, edited, open_model
from parity_run.spec import Engine
from parity_run.tensors import Tensors

_INPUT_SAMPLE_COUNT = 4
_GRAPH_SAMPLE_COUNT = 16
_MAX_FAILURES = 4


class Sample(NamedTuple):
    """The outputs of two runs that differ only in rounding."""

    perturbed: Tensors
    unperturbed: Tensors
    is_graph_edited: bool = False
    """The runs are of a graph with inserted noise, not of the reference itself."""


class NoiseSampler:
    """Each candidate has its own, since a session's random numbers depend on its earlier runs."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self._open_job = reference, reference.open_job
        self._sessions: dict[NoiseLevel, HostedSession | None] = {}
        self._files: list[tuple[str, ModelFile]] = []

    def sample_inputs(self, run: PointRun) -> Iterator[Sample]:
        """Yield runs of the reference on perturbed float inputs, at the current step of `run`."""
        return self._sample_reference(run, list_perturbations(_INPUT_SAMPLE_COUNT))

    def sample_graph(self, run: PointRun, level: NoiseLevel) -> Iterator[Sample]:
        """Yield runs of the unoptimized baseline with perturbed inputs and intermediate tensors.

        Nothing is yielded if the baseline cannot run the model.
        """
        session = self._get_session(level)
        # The first run serves as the unperturbed one, which saves loading the model without noise.
        first = self._reference.rerun(run, session, dict, level) if session else {}
        if session and first:
            for perturbed in self._run_perturbed(
                run, session, list_perturbations(_GRAPH_SAMPLE_COUNT), level
            ):
                yield Sample(perturbed, first, is_graph_edited=True)
                first = _fill_non_finite(first, perturbed)

    def sample_more_inputs(self, run: PointRun) -> Iterator[Sample]:
        """Yield the samples that replace those of `sample_graph`. None repeats one of `sample_inputs`."""
        return self._sample_reference(run, list_perturbations(_GRAPH_SAMPLE_COUNT, start=_INPUT_SAMPLE_COUNT))

    def sample_unoptimized_inputs(self, run: PointRun, unoptimized: Tensors) -> Iterator[Sample]:
        """Yield runs of the unoptimized reference on perturbed inputs, each paired with `unoptimized`."""
        if (session := self._reference.unoptimized_session) and self._has_float_inputs(run):
            perturbations = list_perturbations(_GRAPH_SAMPLE_COUNT)
            for perturbed in self._run_perturbed(run, session, perturbations, "unoptimized"):
                yield Sample(perturbed, unoptimized)

    def close(self) -> None:
        for session in filter(None, self._sessions.values()):
            session.close()
        for path, source in self._files:
            discard(path, source)

    def _has_float_inputs(self, run: PointRun) -> bool:
        return any(values.dtype.kind == "f" for values in run.get_inputs(self._reference.label).values())

    def _sample_reference(self, run: PointRun, perturbations: list[InputPerturbation]) -> Iterator[Sample]:
        label = self._reference.label
        if self._has_float_inputs(run):
            for perturbed in self._run_perturbed(run, run.get_session(label), perturbations, "inputs"):
                yield Sample(perturbed, run.get_outputs(label))

    def _run_perturbed(
        self, run: PointRun, session: HostedSession, perturbations: list[InputPerturbation], key: object
    ) -> Iterator[Tensors]:
        """Yield the outputs for each of `perturbations`. A run that fails is skipped."""
        label, include_zeros = self._reference.label, True
        # A graph that tests for zero changes its result next to zero, and that is not rounding.
        if any(values.dtype.kind == "f" and not values.all() for values in run.get_inputs(label).values()):
            nonzero_outputs = self._reference.rerun(run, run.get_session(label), replace_zeros, "nonzero")
            include_zeros = are_close(nonzero_outputs, run.get_outputs(label))
        failure_count = 0
        for perturbation in perturbations:
            perturb = partial(perturbation.apply, include_zeros=include_zeros)
            if outputs := self._reference.rerun(run, session, perturb, (key, perturbation)):
                yield outputs
            elif (failure_count := failure_count + 1) == _MAX_FAILURES:
                return

    def _get_session(self, level: NoiseLevel) -> HostedSession | None:
        if level not in self._sessions:
            self._sessions[level] = None
            with suppress(EngineError, UnusableError):
                self._sessions[level] = self._open_session(level)
        return self._sessions[level]

    def _open_session(self, level: NoiseLevel) -> HostedSession:
        job, host, label = self._open_job.job, self._open_job.host, self._reference.label
        engine, source = Engine.plainest(BASELINE, BASELINE), self._open_job.files.of(label)
        if source.onnx:
            engine = replace(engine, names=job.engines[label].names)
        else:
            source = open_model(host, job.model.path)
        file = edited(host, source, partial(insert_rounding_noise, level=level))
        self._files.append((file.path, source))
        return HostedSession(self._open_job.connections[label].using(engine), file)


def _fill_non_finite(outputs: Tensors, other: Tensors) -> Tensors:
    """Return `outputs` with the elements of `other` wherever they are NaN or infinite."""
    filled = dict(outputs)
    for name, values in outputs.items():
        is_float = isinstance(values, np.ndarray) and values.dtype.kind in "fc"
        if is_float and name in other and other[name].shape == values.shape:
            filled[name] = np.where(np.isfinite(values), values, other[name])
    return filled
