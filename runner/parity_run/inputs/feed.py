"""All the inputs of one model at one point, for each step."""

import re
from collections.abc import Callable
from dataclasses import replace

from parity_run import limits
from parity_run.errors import UnusableError, did_you_mean
from parity_run.graph.signature import Port, Signature
from parity_run.inputs.golden import GoldenFile
from parity_run.inputs.names import carries, input_specs
from parity_run.inputs.sizes import Sizes, use_written_sizes
from parity_run.inputs.supply import GeneratedInput, Given, GivenInput, StoredInput, supply_for
from parity_run.jobs import Job, Point
from parity_run.spec import Input
from parity_run.tensors import Tensors

_NOTHING_WRITTEN = Input()
_RATE_INPUT = re.compile(r"(?i)(sr|fs|sampl(e|ing)[_-]?(rate|freq(uency)?))(:0)?")


class Feed:
    """Making one, and each method, raises UnusableError where the suite does not fit the model."""

    def __init__(
        self,
        job: Job,
        signature: Signature,
        point: Point,
        recording: bool = False,
        scratch: str | None = None,
    ) -> None:
        """While `recording`, an input that the golden file lacks is made, to be stored.

        `scratch` is the folder of the worker that this runs in.
        """
        model = job.model
        self._job, self._model, self._place = job, model, job.origin.place
        self._recording, self._scratch = recording, scratch
        self.point = point
        self.sizes = Sizes(point.dims, self._place("dims"))
        self.carries = carries(model.carry, signature, job.origin)
        self.golden = GoldenFile(point.path(point.golden), signature) if point.golden else None
        self.stored: list[str] = []
        """The inputs that the golden file supplies."""
        self._specs = input_specs(model, signature, job.origin)
        self._streamed = [name for name, written in self._specs.items() if written.spec.window]
        self._first: dict[str, GeneratedInput] = {}
        self._later: dict[str, GeneratedInput] = {}
        self.preprocessed = self._preprocess(signature)
        for port in signature.inputs:
            self._about(port.name, self._add, port)
        self._check_sample_rate()
        self._default_to_a_batch_of_one()
        self.shapes = {name: self._about(name, supply.shape, 0) for name, supply in self._first.items()}
        self.steps = self._count_steps()
        self._check_later_steps_are_run()
        self._check_dims_are_used(signature)

    @property
    def dims(self) -> dict[str, int]:
        return {
            name: size for name, size in self.point.dims if isinstance(size, int) and name in self.sizes.used
        }

    @property
    def rates(self) -> dict[str, int]:
        """Of each input that has one: how many of its values make a second."""
        rates = {}
        for name, supply in self._first.items():
            spec = self.spec_of(name)
            if rate := supply.recording[1] if supply.recording else (spec.sine or spec).rate:
                rates[name] = rate
        return rates

    def spec_of(self, name: str) -> Input:
        return self._specs[name].spec if name in self._specs else _NOTHING_WRITTEN

    def is_recording(self, name: str) -> bool:
        return self._first[name].recording is not None

    def begin_step(self, step: int, previous_outputs: object) -> bool:
        """Return True if `step` exists. The suite fixes the number of steps, whatever the outputs are."""
        return step < self.steps

    def at(self, step: int) -> Tensors:
        """After step 0, without the inputs that are carried."""
        supplies = self._later if step else self._first
        return {name: self._about(name, supply.at, step) for name, supply in supplies.items()}

    def pins(self, symbol: str | None = None) -> dict[str, tuple[int | str, ...]]:
        """The shapes of step 0, in which the dimension `symbol` keeps its name."""
        pins: dict[str, tuple[int | str, ...]] = dict(self.shapes)
        if symbol is None:
            return pins
        for name, supply in self._first.items():
            for dims in filter(None, (supply.dims, supply.port.shape)):
                pins[name] = tuple(
                    str(dim) if dim == symbol else size for dim, size in zip(dims, pins[name], strict=True)
                )
        return pins

    def position(self, step: int) -> str:
        """Words for where a step lies, such as `step 40, hello.wav at 1.280 s`."""
        in_files = [
            supply.position(step) for supply in self._first.values() if supply.steps or self.point.sample
        ]
        return ", ".join(dict.fromkeys(filter(None, [f"step {step}" if self.steps > 1 else None, *in_files])))

    def _preprocess(self, signature: Signature) -> dict[str, Given]:
        sample, golden = self.point.sample, self.golden
        if not (self._model.preprocess and sample):
            return {}
        names = [port.name for port in signature.inputs]
        if golden and self.point.is_as_stored and all(golden.input(name, 0) is not None for name in names):
            return {}
        from parity_run.inputs.preprocess import preprocessed

        try:
            return preprocessed(self._job, signature, self.point, self._scratch)
        except UnusableError as error:
            raise UnusableError(f"{self._place('preprocess')}: on {sample}, {error}") from None

    def _add(self, port: Port) -> None:
        name, golden = port.name, self.golden
        spec = self.spec_of(name)
        stored = golden.input(name, 0) if golden else None
        if spec.window and name in self.carries:
            raise UnusableError("it is carried, so only its first window would be fed. Remove one of the two")
        given = self.preprocessed.get(name)
        later: GeneratedInput
        if given and (stored is None or self.point.written_first):
            later = self._first[name] = GivenInput(port, spec, self.sizes, self.point, given)
        elif golden and stored is not None and not self._overrules(spec, port, stored.shape):
            later = self._first[name] = StoredInput(port, golden, stored, self.sizes, self.point)
            self.stored.append(name)
        elif golden and stored is None and not (name in self._specs or self._recording):
            raise UnusableError(
                f"{golden.path} does not hold it. Store it there, or describe it under `inputs`"
            )
        else:
            later = self._first[name] = supply_for(port, spec, self.sizes, self.point)
            if first := spec.first:
                shape = spec.shape if first.shape is None else first.shape
                first = replace(first, shape=shape, dtype=first.dtype or spec.dtype)
                self._first[name] = supply_for(port, first, self.sizes, self.point)
        if name not in self.carries:
            self._later[name] = later
        elif later.steps:  # only its first value is fed, so it does not say how many steps there are
            later.steps = None
        if later.steps and name not in self._streamed:
            self._streamed.append(name)

    def _check_sample_rate(self) -> None:
        recordings = [supply.recording for supply in self._first.values() if supply.recording]
        for name in filter(_RATE_INPUT.fullmatch, self._first) if recordings else ():
            fed = self._about(name, self._first[name].at, 0)
            for path, rate in recordings:
                if fed.size == 1 and fed.item() != rate:
                    raise UnusableError(
                        f'{self._place(f"inputs.{name}")}: {path} is sampled at {rate} Hz, and "{name}" '
                        f"is {fed.item()}. Resample the file, or write `{name}: {{fill: {rate}}}`"
                    )

    def _default_to_a_batch_of_one(self) -> None:
        for supply in self._first.values():
            batch = supply.dims[0] if supply.dims else None
            if batch not in self.sizes.dims and self.sizes.of(batch) is None:
                self.sizes.bind([batch], [1])

    def _overrules(self, spec: Input, port: Port, stored: tuple[int, ...]) -> bool:
        """Whether what the suite writes for an input takes the place of the stored one."""
        if not (self.point.written_first and self.golden):
            return False
        turns = self.golden.turns
        other_length = not self._streamed and turns not in (0, self._model.steps or turns)
        if spec.generators or spec.first or other_length:
            return True
        if spec.shape is not None:
            written = [self.sizes.of(dim) for dim in spec.shape]
        else:
            written = [self.sizes.of(dim) if dim in self.sizes.dims else None for dim in port.shape or ()]
        return any(size not in (None, real) for size, real in zip(written[::-1], stored[::-1], strict=False))

    def _about[A, T](self, name: str, action: Callable[[A], T], argument: A) -> T:
        """Its error gains the place of that input."""
        try:
            return action(argument)
        except UnusableError as error:
            key = self._specs[name].key if name in self._specs else f"inputs.{name}"
            raise UnusableError(f"{self._place(key)}: {error}") from None

    def _count_steps(self) -> int:
        """A stream is never cut short: beside `window`, `steps` is only the least that it must last."""
        windows = {supply.steps for supply in (*self._first.values(), *self._later.values()) if supply.steps}
        turns = self.golden.turns if self.golden else 0
        written = self._model.steps or 0
        steps = max(windows, default=0) or (turns if self._streamed else 0) or written or turns or 1
        problem = ""
        if len(windows) > 1:
            problem = f"the streamed inputs last for different numbers of steps: {sorted(windows)}"
        elif windows and written > steps:
            problem = f"the suite says {written}, and the file ends after {steps} windows"
        elif turns and (turns != steps or written > turns) and not self.point.written_first:
            asked = f"the streamed file has {steps} windows" if windows else f"the suite says {written}"
            problem = f"{asked}, and the golden file has {turns} turns"
        elif steps > limits.STEPS:
            problem = f"{steps:,} are over the limit of {limits.STEPS:,}"
        if problem:
            raise UnusableError(f"{self._place('steps')}: {problem}")
        return steps

    def _check_later_steps_are_run(self) -> None:
        # One short clip among the samples, or a stored call beside a stream, leaves the other cases to do it.
        if self.steps > 1 or (
            self._streamed and (self.point.sample or any(name in self.stored for name in self._streamed))
        ):
            return
        advice = "The file fits in one window" if self._streamed else "Add `steps`"
        if self.carries:
            raise UnusableError(f"{self._place('carry')}: nothing is carried in a single call. {advice}")
        for key, spec in self._specs.values():
            if spec.first:
                raise UnusableError(f"{self._place(key)}: a single call gets only `first`. {advice}")

    def _check_dims_are_used(self, signature: Signature) -> None:
        """Or a case named for a size would not have run at it."""
        if self.sizes.used.issuperset(self.sizes.dims):
            return
        # A stored input keeps its own size, which is not to be reported as the written one.
        sizes = Sizes(self.point.dims, self._place("dims")) if self.stored else self.sizes
        use_written_sizes(sizes, self._job, signature)
        for name in self._job.origin.own_dims:
            if name not in sizes.used | self.sizes.used:
                named = {dim for port in signature.inputs for dim in port.shape or () if isinstance(dim, str)}
                hint = " A written `shape` overrides it." if name in named else did_you_mean(name, named)
                inputs = "; ".join(map(str, signature.inputs[:8]))
                problem = f"no input depends on it.{hint or f' The inputs are {inputs}.'}"
                raise UnusableError(f"{self._place(f'dims.{name}')}: {problem}")
