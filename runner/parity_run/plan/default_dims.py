"""Finds the names under the `dims` of `defaults` that no model of a suite depends on."""

from collections.abc import Iterator, Sequence

from parity_run.errors import UnusableError, did_you_mean
from parity_run.graph.signature import HeaderError, read_signature
from parity_run.inputs.sizes import Sizes, use_written_sizes
from parity_run.jobs import Job
from parity_run.suite import Entry, Suite
from parity_run.suite.problems import SuiteProblem


def unused_dims(suite: Suite, expanded: Sequence[tuple[Entry, Job]]) -> Iterator[SuiteProblem]:
    """Silent where a model cannot be read, since that one may be what a name is for."""
    unused = {
        name: entry.place_of("dims", name)
        for entry, job in expanded
        for name in job.model.dims
        if name not in job.origin.own_dims
    }
    unsized: set[str] = set()
    for _, job in expanded:
        if not unused:
            return
        try:
            signature = read_signature(job.model.path)
            for dims in {point.dims for point in job.points}:
                sizes = Sizes(dims, "")
                use_written_sizes(sizes, job, signature)
                unused = {name: place for name, place in unused.items() if name not in sizes.used}
        except HeaderError, UnusableError:
            return
        named = {dim for port in signature.inputs for dim in port.shape or () if isinstance(dim, str)}
        unsized |= named - job.model.dims.keys()
    for name, place in unused.items():
        # A file that is extended serves other suites too, so there only a likely misspelling counts.
        if place.file == suite.file or did_you_mean(name, unsized, 0.8):
            hint = did_you_mean(name, unsized)
            yield SuiteProblem(place, f"no input of any model depends on it.{hint or ' Remove it.'}")
