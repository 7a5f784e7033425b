"""One job's model, opened on its engines. Each loads it once for each shape that it is pinned to."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol, cast

from parity_run.errors import UnusableError
from parity_run.evaluate.engine_files import EngineFiles
from parity_run.evaluate.expectations import Expectation
from parity_run.graph.signature import HeaderError
from parity_run.inputs.feed import Feed
from parity_run.jobs import Job, JobOptions, Point, Precautions
from parity_run.results import Fault
from parity_run.sessions.cache import SessionCache
from parity_run.sessions.connection import Connection
from parity_run.sessions.faults import EngineError, header_fault
from parity_run.sessions.host import Host
from parity_run.sessions.hosted import HostedSession
from parity_run.sessions.prepare import Pins, Preparation
from parity_run.tensors import Tensors


class PinnedPoint(NamedTuple):
    pins: dict[str, Pins]
    """By label."""
    dims: dict[str, int]


class Closeable(Protocol):
    def close(self) -> None: ...


class OpenJob:
    def __init__(self, job: Job, host: Host, options: JobOptions, precautions: Precautions) -> None:
        """Raises HeaderError."""
        self.job, self.host, self.options = job, host, options
        if job.model.preprocess:
            from parity_run.inputs.preprocess import close_child

            host.job_cleanup.callback(close_child)
        self.files = EngineFiles(job, host)
        self.signature = self.files.signature
        self.connections = {
            label: Connection(
                host,
                engine,
                job.model.timeout,
                position=position,
                isolated=label in precautions.isolated,
                offline=options.offline,
                timed_out=precautions.timed_out,
            )
            for position, (label, engine) in enumerate(job.engines.items())
        }
        self.fails_somewhere: dict[tuple[str, str], bool] = {}
        """By label and kind of case, once searched: whether any point shows the expected failure."""
        self.first_run: tuple[dict[str, Tensors], dict[str, float]] = {}, {}
        """By label, the outputs and seconds of a single call at the first point, from which probes start."""
        self._shared_states: dict[object, Closeable] = {}
        self._sessions = SessionCache()
        self._pinned_points: dict[Point, PinnedPoint] = {}
        self._loads: dict[tuple[str, str], Fault | float] = {}
        """By label and pins: the fault, or the seconds that loading took."""
        self._preparations: dict[tuple[str, str], Preparation] = {}

    def feed(self, point: Point) -> Feed:
        feed = Feed(self.job, self.signature, point, bool(self.options.record), self.host.scratch)
        pinned = [label for label, engine in self.job.engines.items() if engine.is_pinned]
        if pinned:
            pins = {label: self.pins(label, feed) for label in pinned}
            self._pinned_points[point] = PinnedPoint(pins, feed.dims)
        return feed

    def pinned_point(self, point: Point) -> PinnedPoint:
        """Without reading the point's input files once more."""
        if point not in self._pinned_points:
            self.feed(point)
        return self._pinned_points[point]

    def pins(self, label: str, feed: Feed) -> Pins:
        engine = self.job.engines[label]
        if not engine.is_pinned:
            return {}
        return feed.pins(engine.pulse.symbol if engine.pulse else None)

    def session(self, label: str, pins: Pins) -> HostedSession:
        """Raises EngineError. A load that failed is not tried again."""
        key = repr(pins)
        earlier = self._loads.get((label, key))
        if isinstance(earlier, Fault):
            raise EngineError(earlier)
        return self._sessions.get(label, key, partial(self._load, label, pins))

    def try_load(self, label: str, pins: Pins) -> Fault | float:
        """The fault, or the seconds that loading took, now or before."""
        if (label, repr(pins)) not in self._loads:
            with suppress(EngineError):
                self.session(label, pins)
        return self._loads[label, repr(pins)]

    def _load(self, label: str, pins: Pins) -> HostedSession:
        key = label, repr(pins)
        try:
            session = HostedSession(self.connections[label], self.files.of(label), pins)
        except HeaderError as error:
            self._loads[key] = fault = header_fault(label, str(error))
            raise EngineError(fault) from None
        except EngineError as error:
            self._loads[key] = error.fault
            raise
        self._loads[key], self._preparations[key] = session.load_seconds, session.preparation
        return session

    def preparation_notes(self, label: str, pins: Pins) -> list[str]:
        """Once the label has loaded its file: whether that was the original."""
        return self._preparations.get((label, repr(pins)), Preparation()).notes(label)

    def load_side_by_side(self, labels: Iterable[str], feed: Feed) -> None:
        """Have one runtime load on a second core while another loads on this one."""
        engines = [self.job.engines[label] for label in labels]
        beside = next((engine for engine in engines if engine.runtime.loads_in_a_thread), None)
        if not beside or "fold" in beside.prepare:  # folding takes the baseline, which may be the other
            return
        here = next((engine for engine in engines if engine.use != beside.use), None)
        if not here:
            return

        def load(label: str) -> None:
            with suppress(UnusableError, OSError):  # the case that needs it meets the same error
                self.try_load(label, self.pins(label, feed))

        with suppress(HeaderError, UnusableError, OSError):
            self.files.of(beside.label)
        thread = threading.Thread(target=load, args=[beside.label])
        thread.start()
        load(here.label)
        thread.join()

    def expectation(self, label: str) -> Expectation:
        entries = self.job.engines[label].expect
        return Expectation(entries, self.connections[label].release if entries else None)

    def versions(self, *labels: str) -> dict[str, str]:
        return {label: release for label in labels if (release := self.connections[label].release)}

    def details(self, *labels: str) -> dict[str, dict[str, str]]:
        return {label: details for label in labels if (details := self.connections[label].details)}

    def get_shared_state[T: Closeable](self, factory: Callable[[OpenJob], T]) -> T:
        """Return `factory(self)`, which is created once for all cases and is closed with the job."""
        if factory not in self._shared_states:
            self._shared_states[factory] = factory(self)
        return cast(T, self._shared_states[factory])

    def close(self) -> None:
        for state in self._shared_states.values():
            state.close()
        self._sessions.close()
