"""Runs a case on its own data and criterion, with any file on any engine, until it cannot pass any more."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from parity_run.checks.dataset.verdict import fewest_to_agree
from parity_run.compare.distance import compute_relative_error, sum_squares
from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.files.exclusion import Score
from parity_run.diagnose.files.file_pair import ReferenceFile
from parity_run.evaluate.step_loop import run_steps
from parity_run.inputs.feed import Feed
from parity_run.jobs import Point
from parity_run.sessions.cache import SessionCache
from parity_run.sessions.connection import Connection
from parity_run.sessions.hosted import HostedSession
from parity_run.sessions.model_files import ModelFile
from parity_run.tensors import Tensors

_MOST_KEPT_BYTES = 2**28


class Side:
    """One file on one engine."""

    def __init__(self, connection: Connection, file: ModelFile) -> None:
        self.connection, self.file = connection, file
        self.kept: dict[Point, list[Tensors]] = {}
        self._sessions = SessionCache()

    def run_steps(self, feed: Feed) -> Iterator[Tensors]:
        """Yield the outputs of each step of `feed`."""
        label, pins = self.connection.label, feed.pins(None) if self.connection.engine.is_pinned else {}
        load = partial(HostedSession, self.connection, self.file, pins, confirm=False)
        session = self._sessions.get(label, pins, load)
        for step in run_steps(feed, label, lambda inputs, _: session.run(inputs)):
            yield step.outputs

    def close(self) -> None:
        self._sessions.close()


class _Outcome(NamedTuple):
    agrees: bool
    excusable: bool = True


class Trials:
    def __init__(self, case: FailingCase, first: ReferenceFile) -> None:
        self._case, self._rules, job = case, case.rules, case.job
        self.points = _points(case)
        """Those that are most likely to fail come first."""
        share = job.model.pass_share if case.cases[0].whole_set else None
        self._most_misses = len(self.points) - fewest_to_agree(share, len(self.points)) if share else 0
        self._feeds: dict[Point, Feed] = {}
        self._room = _MOST_KEPT_BYTES
        self.plain_first = self._plain(first.file, first.names)
        self.plain_second = self.plain(case.file)
        self.reference = self._own(job.reference, case.open_job.files.of(job.reference))
        self.suspect = self.own(case.file)

    def close(self) -> None:
        for side in (self.plain_first, self.plain_second, self.reference, self.suspect):
            side.close()

    def plain(self, file: ModelFile) -> Side:
        """In the place of the suspect's file."""
        return self._plain(file, self._case.job.engines[self._case.candidate.label].names)

    def own(self, file: ModelFile) -> Side:
        return self._own(self._case.candidate.label, file)

    def _plain(self, file: ModelFile, names: Mapping[str, str]) -> Side:
        baseline = self._case.baseline
        engine = replace(baseline.engine, names=dict(names))
        return Side(replace(baseline, engine=engine), file)

    def _own(self, label: str, file: ModelFile) -> Side:
        """A pulsed engine's outputs cannot be held against those of a whole run as they are."""
        engine = self._case.job.engines[label]
        if engine.pulse:
            return self._plain(file, engine.names)
        return Side(self._case.open_job.connections[label], file)

    def feed(self, point: Point) -> Feed:
        if point in self._feeds:
            return self._feeds[point]
        feed = self._case.open_job.feed(point)
        if self._has_room(feed.steps * _bytes(feed.at(0))):
            self._feeds[point] = feed
        return feed

    def score(self, side: Side, trusted: Side) -> Score:
        missed: list[Point] = []
        tried, passed = 0, True
        for point in self.points:
            outcome, tried = self._outcome(side, trusted, point), tried + 1
            if not outcome.agrees:
                missed.append(point)
            if not outcome.excusable or len(missed) > self._most_misses:
                passed = False
                break
        self.points = list(dict.fromkeys([*missed, *self.points]))
        return Score(passed, tried - len(missed), tried)

    def agrees(self, side: Side, trusted: Side, point: Point) -> bool:
        return self._outcome(side, trusted, point).agrees

    def distance(self, side: Side, trusted: Side, points: list[Point]) -> float:
        """The relative error of the output that differs most."""
        sums = {name: np.zeros(2) for name in self._rules.names}
        for point in points:
            for got, wanted in self._outputs(side, trusted, point):
                for name in sums.keys() & got.keys() & wanted.keys():
                    sums[name] += sum_squares(got[name], wanted[name])
        return max(map(compute_relative_error, sums.values()), default=0.0)

    def _outcome(self, side: Side, trusted: Side, point: Point) -> _Outcome:
        problems = set()
        for got, wanted in self._outputs(side, trusted, point):
            results = self._rules.compare(got, wanted, stored=False, advise=False)
            problems |= {one.problem for one in (*results, *self._rules.present(got, "")) if one.problem}
        return _Outcome(not problems, problems <= {"values"})

    def _outputs(self, side: Side, trusted: Side, point: Point) -> Iterator[tuple[Tensors, Tensors]]:
        feed = self.feed(point)
        return zip(side.run_steps(feed), self._trusted(trusted, feed, point), strict=True)

    def _trusted(self, side: Side, feed: Feed, point: Point) -> Iterator[Tensors]:
        if point in side.kept:
            yield from side.kept[point]
            return
        kept = []
        for outputs in side.run_steps(feed):
            if self._has_room(_bytes(outputs)):
                kept.append(outputs)
            yield outputs
        if len(kept) == feed.steps:
            side.kept[point] = kept

    def _has_room(self, size: int) -> bool:
        self._room -= size
        return self._room > 0


def _points(case: FailingCase) -> list[Point]:
    examined, data_set = case.cases[0], case.result.data_set
    if not examined.whole_set:
        return list(dict.fromkeys([case.point, *examined.points]))
    ranks = {name: rank for rank, name in enumerate(data_set.worst if data_set else [case.result.sample])}
    samples = sorted(case.job.samples, key=lambda sample: ranks.get(sample.name, len(ranks)))
    return [case.point._replace(sample=sample) for sample in samples]


def _bytes(tensors: Tensors) -> int:
    return sum(array.nbytes for array in tensors.values() if isinstance(array, np.ndarray))
