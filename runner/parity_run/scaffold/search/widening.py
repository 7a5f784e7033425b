"""Widens working settings to more sizes and masks, since probes never change what a suite specifies."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import count

from parity_run.graph.analysis.dimensions import BATCH, FRAMES, IMAGE, Role
from parity_run.graph.analysis.names import has_word
from parity_run.scaffold.candidate import CandidateSettings
from parity_run.scaffold.search.trials import Trial, TrialRunner

_MAX_SWEPT_DIMS = 2
"""Limits the input configurations, which are the product of the lists of sizes."""
_SLOW_SECONDS = 1
"""No length is doubled once the baseline takes this long, which also bounds the memory use."""


def relax_masks(candidate: CandidateSettings, runner: TrialRunner) -> None:
    """Replace each all-ones mask with random values if it is an integer mask, or else with right padding.

    An integer mask that must start with a 1 also gets right padding.
    """
    for port in runner.signature.inputs:
        keys = ("inputs", port.name)
        spec = candidate.settings.get("inputs", {}).get(port.name) or {}
        if candidate.is_decoder or spec.get("fill") != 1 or not has_word(port.name, "masks?"):
            continue
        if len(port.shape or ()) < 2 or port.name in candidate.length_inputs:
            continue
        rest = {key: value for key, value in spec.items() if key != "fill"}
        left_padded, right_padded = rest | {"padding": "left"}, rest | {"padding": "right"}
        if not _runs_with(candidate, port.name, right_padded, runner):
            continue
        if "float" not in port.dtype and all(
            _runs_with(candidate, port.name, other, runner) for other in (left_padded, rest)
        ):
            candidate.set_value(keys, rest, "left open: random here, and padded at each end by probes")
        else:
            candidate.set_value(keys, right_padded, "a mask that hides the end")


def _runs_with(candidate: CandidateSettings, name: str, spec: dict[str, object], runner: TrialRunner) -> bool:
    changed = deepcopy(candidate)
    changed.set_value(("inputs", name), spec)
    return runner.try_run(changed) is not None


def vary_sizes(candidate: CandidateSettings, runner: TrialRunner) -> None:
    """Leave the batch size unconstrained, and list a short and a long length at which the baseline runs."""
    default = runner.try_run(candidate)
    if not default:
        return
    roles = _name_dynamic_dims(candidate, runner)
    sweep = _Sweep(candidate, runner, default)
    for role, names in roles.items():
        if role == IMAGE and len(names) == 1:  # a line of text, or a spectrogram
            role = role._replace(long_size=FRAMES.long_size)
        is_independent = (
            len(names) > 1 and not candidate.is_decoder and sum(sweep.add([name], role) for name in names)
        )
        if not is_independent:
            sweep.add(names, role)
    if any(isinstance(sizes, list) for sizes in candidate.settings.get("dims", {}).values()):
        candidate.settings.pop("seed", None)  # any list already limits the stored inputs to `golden`


class _Sweep:
    """Finds sizes for each dimension in turn, with the earlier ones at their largest, costliest size."""

    def __init__(self, candidate: CandidateSettings, runner: TrialRunner, default: Trial) -> None:
        self._candidate, self._runner = candidate, runner
        self._largest, self._seconds = deepcopy(candidate), default.seconds
        self._outputs = default.steps[0].keys()
        self._swept_count = 0

    def add(self, names: Sequence[str], role: Role) -> bool:
        """List other sizes for the dimensions `names`, which are kept equal. Return False if none works."""
        first, *others = names
        default = self._candidate.settings["dims"][first]
        if role != BATCH and self._swept_count == _MAX_SWEPT_DIMS:
            return False
        if role == BATCH:
            sizes = [default + 1 if self._try_size(names, default + 1) else default]
        else:
            short = (size for size in (default // 4 | 1, default - 1, default // 2) if 1 < size < default)
            sizes = [next((size for size in short if self._try_size(names, size)), default)]
            sizes.append(self._find_longest(names, default, role))
        if not set(sizes) - {default}:
            return False
        self._swept_count += role != BATCH
        # The default size comes first, since probes start from the first size.
        comment = "" if self._candidate.is_decoder else f"{role.description}: list those that you use"
        self._candidate.set_value(("dims", first), list(dict.fromkeys([default, *sizes])), comment)
        for name in others:
            self._candidate.set_value(("dims", name), first, comment and "the two must be equal")
        self._largest.settings["dims"] |= dict.fromkeys(names, max(default, *sizes))
        return True

    def _find_longest(self, names: Sequence[str], size: int, role: Role) -> int:
        """Return the largest working length. Doubling keeps it a multiple of any stride in the model."""
        while size < role.long_size and self._seconds < _SLOW_SECONDS:
            longer = 2 * size
            trial = self._try_size(names, longer)
            if not trial and longer > role.long_size:  # the model's limit may lie between the two
                longer = role.long_size
                trial = self._try_size(names, longer)
            if not trial:
                break
            size, self._seconds = longer, trial.seconds
        return size

    def _try_size(self, names: Sequence[str], size: int) -> Trial | None:
        changed = deepcopy(self._largest)
        changed.settings["dims"] |= dict.fromkeys(names, size)
        trial = self._runner.try_run(changed)
        return trial if trial and trial.steps[0].keys() >= self._outputs else None


def _name_dynamic_dims(candidate: CandidateSettings, runner: TrialRunner) -> dict[Role, list[str]]:
    """Name the unnamed dynamic dimensions, and return the names in `dims` to vary, by role.

    A number in a `shape` can be neither a list nor unconstrained.
    """
    used_names = {dim for port in runner.signature.inputs for dim in port.shape or ()}
    configured = candidate.settings.get("inputs", {})
    roles: dict[Role, list[str]] = defaultdict(list)
    new_names: dict[tuple[Role, int], str] = {}
    counts: Counter[tuple[str, Role]] = Counter()
    leading = set()
    for dynamic_dim, role in candidate.roles.items():
        if role != BATCH and not role.long_size:
            continue
        if isinstance(dynamic_dim, str):
            if dynamic_dim in candidate.settings.get("dims", {}):
                roles[role].append(dynamic_dim)
            continue
        input_name, axis = dynamic_dim
        shape = (configured.get(input_name) or {}).get("shape")
        if candidate.is_decoder or not shape:
            continue
        key = role, counts[input_name, role]
        counts[input_name, role] += 1
        if key not in new_names:
            name = new_names[key] = next(name for name in _iter_dim_names(role) if name not in used_names)
            used_names.add(name)
            candidate.set_value(("dims", name), shape[axis], role.description)
            roles[role].append(name)
        shape[axis] = new_names[key]
        if role == BATCH and axis == 0 and candidate.settings["dims"][shape[axis]] == 1:
            leading.add(shape[axis])
        for length_input, length in candidate.length_inputs.items():
            if length == dynamic_dim and length_input in configured:
                configured[length_input]["fill"] = shape[axis]
    for name in leading:  # an unconfigured leading dimension defaults to 1
        del candidate.settings["dims"][name]
        roles[BATCH].remove(name)
    if not candidate.settings.get("dims", True):
        del candidate.settings["dims"]
    return {role: names for role, names in roles.items() if names}


def _iter_dim_names(role: Role) -> Iterator[str]:
    yield from role.names
    yield from (f"{role.names[0]}{number}" for number in count(2))
