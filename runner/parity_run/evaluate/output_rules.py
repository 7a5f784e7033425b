"""What the suite says about each output, and the comparison of two sets of outputs under it."""

from collections.abc import Iterator, Mapping

import numpy as np

from parity_run.compare import align_rows, compare_tensors
from parity_run.errors import UnusableError
from parity_run.graph.signature import Signature
from parity_run.inputs.names import carries, keys_by_name, keys_over, lacks
from parity_run.inputs.sizes import Sizes
from parity_run.jobs import Job
from parity_run.results import OutputResult
from parity_run.spec import Output, Tolerance
from parity_run.tensors import Array, Tensors, dtype_name

_NOTHING_WRITTEN = Output()


class OutputRules:
    """For one engine's outputs."""

    def __init__(self, job: Job, signature: Signature, label: str, reference: str | None = None) -> None:
        model = job.model
        self._model, self._origin = model, job.origin
        outputs = [port.name for port in signature.outputs]
        computed = list(dict.fromkeys(model.cut or outputs))
        self._keys = keys_by_name(model.outputs, [*computed, *outputs], "outputs", job.origin)
        self._rules = {name: model.outputs[key] for name, key in self._keys.items()}
        self._known = {*computed, *outputs}
        self.names = [name for name in computed if not self.of(name).ignore]
        """The outputs to check."""
        if model.cut:
            carried = carries(model.carry, signature, job.origin).values()
            self._check_declared_are_computed({*computed, *(one.output for one in carried)})
        own = job.engines[label].tolerance
        if reference and label == job.displaced and job.engines[reference].tolerance.is_written:
            own = job.engines[reference].tolerance
        self._tolerance = own.over(model.tolerance)
        self._tolerances: dict[str, Tolerance] = {}
        self.half = any(job.engines[one].in_full_precision for one in (label, reference) if one)
        """Whether one of the two runs in half precision."""

    def _check_declared_are_computed(self, computed: set[str]) -> None:
        effective = {key for name, key in self._keys.items() if name in computed}
        for name, key in self._keys.items():
            if key not in effective and self.of(name).is_declared:
                raise UnusableError(
                    f'{self._origin.place(f"outputs.{key}")}: `cut` leaves "{name}" uncomputed, so its shape '
                    "and type cannot be checked. Remove them, or list it under `cut` too"
                )

    def of(self, name: str) -> Output:
        return self._rules.get(name, _NOTHING_WRITTEN)

    def tolerance(self, name: str) -> Tolerance:
        """Unlike an output's other settings, it lies over that of each pattern that covers the name."""
        if name not in self._tolerances:
            tolerance = self._tolerance
            for key in keys_over(self._model.outputs, name):
                tolerance = self._model.outputs[key].tolerance.over(tolerance)
            self._tolerances[name] = tolerance
        return self._tolerances[name]

    def present(self, outputs: Tensors, whose: str) -> Iterator[OutputResult]:
        """A failure for each output that is missing or extra."""
        for name in self.names:
            if name not in outputs:
                yield OutputResult(name, "missing", f'output "{name}": {whose} does not return it')
            elif not isinstance(outputs[name], np.ndarray):
                raise UnusableError(
                    f'output "{name}" is a sequence, map or optional, which parity-run does not compare. '
                    "Set `ignore: true` on it, or `cut` before it"
                )
        for name in outputs:
            if name not in self._known:
                yield OutputResult(
                    name, "extra", f'output "{name}": {whose} returns it, and the model does not'
                )

    def declared(self, outputs: Tensors, sizes: Sizes, step: int) -> Iterator[OutputResult]:
        """A failure for each output that lacks the `shape` or `dtype` that the suite writes."""
        for name, rule in self._rules.items():
            if not rule.is_declared:
                continue
            if not isinstance(outputs.get(name), np.ndarray):
                if rule.ignore and not self._model.cut:  # `present` tells of the others
                    problem = "the suite declares its shape or type, and no such tensor is returned"
                    yield OutputResult(name, "missing", f'output "{name}": {problem}')
            elif problem := _wrong_shape(rule, outputs[name], sizes, step):
                yield OutputResult(name, "shape", f'output "{name}": {problem}')
            elif problem := self._wrong_type(rule, outputs[name]):
                yield OutputResult(name, "dtype", f'output "{name}": {problem}')

    def _wrong_type(self, rule: Output, got: Array) -> str:
        dtype = dtype_name(got)
        if rule.dtype in (None, dtype) or (self.half and (dtype, rule.dtype) == ("float16", "float32")):
            return ""
        return f"the type is {dtype}, and the suite says {rule.dtype}"

    def compare(
        self,
        got: Tensors,
        trusted: Tensors,
        stored: bool,
        bound: Tolerance | None = None,
        sketch: bool = False,
        advise: bool = True,
    ) -> list[OutputResult]:
        """Of the outputs that both have. `bound` takes the place of every tolerance, for integers too."""
        names = [name for name in self.names if name in got and name in trusted]
        if bound is not None:
            got, trusted = dict(got), dict(trusted)
            for name in names:
                got[name], trusted[name] = _as_floats(got[name], trusted[name])
        tolerances = {name: self.tolerance(name) if bound is None else bound for name in names}
        got = self._aligned(got, trusted, tolerances)
        return [
            compare_tensors(
                name,
                got[name],
                trusted[name],
                tolerances[name],
                allow_nan=self.of(name).allow_nan,
                stored=stored,
                allow_cast=self.half or self.of(name).allow_cast,
                sketch=sketch,
                advise=advise,
            )
            for name in names
        ]

    def align(self, actual: Tensors, expected: Tensors) -> Tensors:
        """Return `actual` with the rows of `unordered` outputs in the order of `expected`."""
        names = [name for name in self.names if name in actual and name in expected]
        return self._aligned(actual, expected, {name: self.tolerance(name) for name in names})

    def _aligned(self, got: Tensors, trusted: Tensors, tolerances: Mapping[str, Tolerance]) -> Tensors:
        moved: set[str] = set()
        for name, rule in self._rules.items():
            if not rule.unordered or name not in tolerances or name in moved:
                continue
            place = self._origin.place(f"outputs.{self._keys[name]}")
            group = list(dict.fromkeys([name, *rule.unordered.with_]))
            for other in group:
                if other not in self._known:
                    raise UnusableError(f"{place}: {lacks('output', other, self.names)}")
                if other in moved:
                    raise UnusableError(f'{place}: "{other}" is in two sets of unordered outputs')
            group = [other for other in group if other in tolerances]
            aligned = align_rows(
                [got[other] for other in group],
                [trusted[other] for other in group],
                rule.unordered.axis,
                [tolerances[other] for other in group],
            )
            got = got | dict(zip(group, aligned, strict=True))
            moved.update(group)
        return got


def _wrong_shape(rule: Output, got: Array, sizes: Sizes, step: int) -> str:
    if rule.shape is None:
        return ""
    wanted = [sizes.of(size, step) for size in rule.shape]
    if fits(got.shape, wanted):
        return ""
    shown = (written if size is None else size for written, size in zip(rule.shape, wanted, strict=True))
    return f"the shape is {list(got.shape)}, and the suite says [{', '.join(map(str, shown))}]"


def fits(shape: tuple[int, ...], wanted: list[int | None]) -> bool:
    return len(shape) == len(wanted) and all(
        want in (None, size) for size, want in zip(shape, wanted, strict=True)
    )


def _as_floats(got: Array, trusted: Array) -> tuple[Array, Array]:
    if trusted.dtype.kind not in "iub" or got.shape != trusted.shape or got.dtype != trusted.dtype:
        return got, trusted
    ours, theirs = got.astype(np.float64), trusted.astype(np.float64)
    # Where a float cannot tell neighbours apart, the exact difference is held against zero.
    large = abs(theirs) >= 2**52
    difference = np.asarray(got.astype(object) - trusted.astype(object), np.float64)
    return np.where(large, difference, ours), np.where(large, 0.0, theirs)
