"""The cases of one model: each check, for each engine, at each swept value."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from parity_run import limits
from parity_run.check_registry import CHECKS, CheckTraits, Kind
from parity_run.jobs import Case, Point, Sample
from parity_run.plan import paths
from parity_run.plan.size_draws import sizes_to_try
from parity_run.spec import Engine, Model, SampledSizes
from parity_run.suite import Entry, SuiteError
from parity_run.suite.problems import SuiteProblem
from parity_run.suite.rules import inputs_read_samples


class Variation(NamedTuple):
    """What sets one case of a sweep apart."""

    suffix: str
    """What its name gains, such as `,T=200`."""
    points: tuple[Point, ...]
    whole_set: bool = False


class Sweeps(NamedTuple):
    golden: list[Variation]
    others: list[Variation]


_NO_SWEEPS = Sweeps([], [Variation("", (Point(),))])


def checks_of(model: Model) -> tuple[Kind, ...]:
    """Return the configured `checks` or else the defaults, and those that a setting always adds."""
    checks = list(model.checks)
    for kind, traits in CHECKS.items():
        may_be_added = kind not in checks and (traits.keys_override_checks or not model.checks)
        if may_be_added and (traits.is_default or _is_configured(model, traits)):
            checks.append(kind)
    return tuple(checks)


def _is_configured(model: Model, traits: CheckTraits) -> bool:
    return _has_setting(model, traits.model_key) or any(
        _has_setting(engine, traits.engine_key) for engine in model.engines.values()
    )


def _has_setting(settings: Model | Engine, key: str | None) -> bool:
    return key is not None and getattr(settings, key) is not None


def sweeps_of(entry: Entry, model: Model, samples: Sequence[Sample]) -> Sweeps:
    """`model` has its absolute paths. Only what is written as a list or a glob enters a name."""
    if not (model.dims or model.golden or samples or "seed" in entry.written):
        return _NO_SWEEPS
    files = _golden_files(entry, model)
    by_sample = _by_sample(model, samples)
    others = _sweep(entry, model, by_sample, next(iter(files), None))
    first = others[0].points[0]._replace(written_first=False)
    golden: list[Variation] = []
    for path, suffix in files.items():
        if "{sample}" in path:
            whole_set = bool(samples and model.pass_share)
            golden += (
                Variation(name, (first._replace(sample=sample, golden=path),), whole_set)
                for sample, name in by_sample.items()
            )
        else:
            golden.append(Variation(suffix, (first._replace(golden=path),)))
    return Sweeps(golden, others)


def _golden_files(entry: Entry, model: Model) -> dict[str, str]:
    """Each with what the names of its cases gain. A glob that matches nothing stays, and its cases tell."""
    if not model.golden:
        return {}
    found = {path: None if "{sample}" in path else paths.matches(path, os.sep) for path in model.golden.path}
    written = entry.written["golden"]
    is_list = isinstance(written["path"] if isinstance(written, Mapping) else written, list | tuple)
    if not is_list and not any(found.values()):
        return {model.golden.path[0]: ""}
    named = paths.names_of_all({path: matched or [path] for path, matched in found.items()})
    return {path: f",set={name}" for path, name in named}


def _by_sample(model: Model, samples: Sequence[Sample]) -> dict[Sample | None, str]:
    """What the names of each one's cases gain. The first stands for a data set."""
    if not samples:
        return {None: ""}
    return {samples[0]: ""} if model.pass_share else {sample: f",sample={sample.name}" for sample in samples}


def _sweep(
    entry: Entry, model: Model, by_sample: Mapping[Sample | None, str], golden: str | None
) -> list[Variation]:
    dims = sorted(model.dims.items())
    listed = {name: sizes for name, sizes in dims if isinstance(sizes, tuple)}
    sampled = {name: sizes for name, sizes in dims if isinstance(sizes, SampledSizes)}
    swept = [name for name in listed if isinstance(entry.written["dims"][name], list | tuple)]
    seed_swept = isinstance(entry.written.get("seed"), list | tuple)
    draws = max((sizes.samples for sizes in sampled.values()), default=1)
    if math.prod(map(len, listed.values())) * len(model.seed) * len(by_sample) * draws > limits.CASES:
        raise too_many_cases(entry)
    has_samples = None not in by_sample
    # Stored inputs are one point, so a sweep makes its own, unless only the golden files hold the samples.
    if (swept or sampled or has_samples or seed_swept) and (not has_samples or inputs_read_samples(model)):
        golden = None
    written_first = bool(golden and (model.inputs or model.dims or model.steps))
    sweep = []
    for sizes, sample, seed in product(product(*listed.values()), by_sample, model.seed):
        chosen = dict(zip(listed, sizes, strict=True))
        suffix = "".join(f",{dim}={chosen[dim]}" for dim in swept) + by_sample[sample]
        if seed_swept:
            suffix += f",seed={seed}"
        points = (
            Point(tuple(sorted({**chosen, **drawn}.items())), seed, sample, golden, written_first)
            for drawn in _draws(sampled, seed)
        )
        sweep.append(Variation(suffix, tuple(points), bool(sample and model.pass_share)))
    return sweep


def _draws(sampled: Mapping[str, SampledSizes], seed: int) -> list[dict[str, int]]:
    """Several dimensions rise together, from all at their smallest to all at their largest."""
    drawn = {name: sizes_to_try(sizes, f"{seed} {name}") for name, sizes in sampled.items()}
    count = max(map(len, drawn.values()), default=1)
    return [{name: sizes[at * len(sizes) // count] for name, sizes in drawn.items()} for at in range(count)]


def points_of(sweeps: Sweeps) -> tuple[Point, ...]:
    variations = (*sweeps.others, *sweeps.golden)
    return tuple(dict.fromkeys(point for variation in variations for point in variation.points))


def cases_of(entry: Entry, model: Model, sweeps: Sweeps) -> tuple[Case, ...]:
    """`model` has its checks and all its engines."""
    if max(map(len, sweeps)) * len(model.engines) > limits.CASES:
        raise too_many_cases(entry)
    cases: list[Case] = []
    for kind, traits in CHECKS.items():
        if kind not in model.checks:
            continue
        if traits.scope == "model":
            cases.append(Case(kind, kind))
            continue
        sweep = sweeps.golden if traits.expected_from == "golden" else sweeps.others
        for label in _select_labels(entry, model, kind):
            cases += _create_engine_cases(kind, label, sweep)
    return tuple(cases)


def _select_labels(entry: Entry, model: Model, kind: Kind) -> list[str]:
    """Return the labels of the engines that get cases of `kind`."""
    traits = CHECKS[kind]
    candidates = [label for label in model.engines if label != model.reference]
    if not (traits.is_default or kind in entry.model.checks or _has_setting(model, traits.model_key)):
        labels = []
    elif traits.expected_from == "reference":
        labels = candidates
    elif traits.is_timed:  # the reference is timed in the case of each candidate
        labels = candidates or [model.reference]
    else:
        labels = list(model.engines)
    return [
        label
        for label, engine in model.engines.items()
        if label in labels or _has_setting(engine, traits.engine_key)
    ]


def _create_engine_cases(kind: Kind, label: str, sweep: list[Variation]) -> Iterator[Case]:
    scope = CHECKS[kind].scope
    if scope == "sweep":
        for suffix, points, whole_set in sweep:
            yield Case(f"{kind}[{label}{suffix}]", kind, label, points, whole_set)
    else:
        yield Case(f"{kind}[{label}]", kind, label, sweep[0].points[:1] if scope == "first_point" else ())


def too_many_cases(entry: Entry) -> SuiteError:
    return SuiteError([SuiteProblem(entry.place, f"over the limit of {limits.CASES:,} cases in one run.")])
