"""How much memory a job takes, judged before it runs."""

import math
import os
import re
from contextlib import suppress

from parity_run.errors import UnusableError
from parity_run.graph.signature import Dim, HeaderError, Port, Signature, read_signature
from parity_run.jobs import Job

_COPIES = 3
"""How many times its files' size an engine takes while it loads them."""
_PROBE_COPIES = 4
"""A probe's tensors lie beside the usual ones and the last probe's."""
_PROCESS_BYTES = 2**27
"""Python with numpy and a runtime."""
_NEGLIGIBLE_TENSORS = 2**24
_LARGEST_SEARCHED = 2**16
"""A smaller file is searched before it is parsed, since a suite may have thousands."""
_LONG_AXIS = 32
_LONG_AXIS_IN_A_FILE = re.compile(rb"\x0a(?:\x02\x08[\x20-\x7f]|[\x03-\x0a]\x08[\x80-\xff])")
"""How protobuf encodes a dimension of that length or more."""


def memory_needed(job: Job) -> int:
    paths = [job.path_of(label) for label in job.engines]
    may_be_large = _writes_large_sizes(job)
    sizes, tensors = {}, 0
    for path in set(paths):
        sizes[path], signature = _size_with_weights(path, may_be_large)
        if signature:
            tensors = max(tensors, _tensor_bytes(job, signature))
    if tensors < _NEGLIGIBLE_TENSORS:
        tensors = 0
    elif any(case.traits.varies_inputs for case in job.cases):
        tensors *= _PROBE_COPIES
    return sum(_COPIES * sizes[path] + tensors for path in paths)


def memory_for_search(job: Job) -> int:
    """Diagnosis runs each engine in a guest, and its worker holds the graph and the tensors once more."""
    return 2 * memory_needed(job) + (len(job.engines) + 1) * _PROCESS_BYTES


def _writes_large_sizes(job: Job) -> bool:
    sizes = [size for point in job.points for _, size in point.dims]
    inputs = job.model.inputs
    for spec in inputs if isinstance(inputs, tuple) else inputs.values():
        if spec.file:
            return True
        sizes += spec.shape or ()
    return any(isinstance(size, int) and size >= _LONG_AXIS for size in sizes)


def _size_with_weights(path: str, needs_signature: bool) -> tuple[int, Signature | None]:
    """The signature is read only where it may tell of much memory."""
    size, signature = 0, None
    with suppress(OSError, ValueError, HeaderError):
        size = os.path.getsize(path)
        if size < _LARGEST_SEARCHED and not needs_signature:
            with open(path, "rb", buffering=0) as file:
                data = file.readall()
            if b"location" not in data and not _LONG_AXIS_IN_A_FILE.search(data):
                return size, None
        signature = read_signature(path)
        for name in signature.external_files:
            size += os.path.getsize(os.path.join(os.path.dirname(path), name))
    return size, signature


def _tensor_bytes(job: Job, signature: Signature) -> int:
    """Of the inputs and outputs of one run, with each dimension at its largest."""
    from parity_run.inputs.names import input_specs
    from parity_run.inputs.sizes import Sizes

    dims: dict[str, int | str] = {}
    for point in job.points:
        for name, size in point.dims:
            known = dims.get(name, 0)
            dims[name] = max(size, known) if isinstance(size, int) and isinstance(known, int) else size
    sizes = Sizes(dims.items(), "")

    def bytes_of(port: Port, shape: tuple[Dim, ...] | None) -> tuple[int, bool]:
        """The least that it takes, and whether that is all."""
        lengths = [sizes.of(size, job.model.steps or 0) for size in shape or ()]
        bits = re.search(r"\d+", port.dtype)
        elements = math.prod(max(length or 1, 1) for length in lengths)
        return elements * (int(bits[0]) if bits else 8) // 8, shape is not None and None not in lengths

    try:
        specs = {
            name: written.spec for name, written in input_specs(job.model, signature, job.origin).items()
        }
        inputs = []
        for port in signature.inputs:
            spec = specs.get(port.name)
            written = tuple(spec.shape) if spec and spec.shape else None
            sizes.bind(port.shape, written or ())
            stored = _file_bytes(job, spec.file) if spec and spec.file else 0
            inputs.append(max(bytes_of(port, written or port.shape)[0], stored))
        outputs = [bytes_of(port, port.shape) for port in signature.outputs]
    except UnusableError:  # the job's cases will tell of it
        return 0
    # An output whose size nothing states is taken to be as large as the largest input.
    return sum(inputs) + sum(least if is_all else max([least, *inputs]) for least, is_all in outputs)


def _file_bytes(job: Job, written: str) -> int:
    """Of the largest, where there is one for each sample."""
    paths = {point.path(written) for point in job.points}
    return max((os.path.getsize(path) for path in paths if os.path.isfile(path)), default=0)
