"""Generates candidate input settings for a model, with the most likely first."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice

from parity_run.graph.analysis import dimensions
from parity_run.graph.analysis.container_outputs import list_container_outputs
from parity_run.graph.analysis.dimensions import DynamicDim, Role, get_dynamic_dim
from parity_run.graph.analysis.input_usage import InputUsage
from parity_run.graph.analysis.names import has_word
from parity_run.graph.analysis.state import State, find_states
from parity_run.graph.signature import PLAIN_DTYPES, Port, Signature
from parity_run.scaffold.candidate import CandidateSettings
from parity_run.scaffold.heuristics.carry import build_carry_settings
from parity_run.scaffold.heuristics.values import (
    ValueGuess,
    format_step_offset,
    guess_decoder_values,
    guess_values,
)
from parity_run.scalars import scalar
from parity_run.value_types import Size

DEFAULT_STEPS = 8
_MAX_SIZE_ASSIGNMENTS = 60
_MAX_DYNAMIC_ELEMENTS = 2**22  # a matrix with two signal lengths would take a gigabyte
_NEW_TOKEN = Role("one new token a step", (1,))
_LENGTH_ROLES = (dimensions.TOKENS, dimensions.FRAMES, dimensions.SIGNAL, dimensions.CHUNK, _NEW_TOKEN)


def needs_settings(signature: Signature) -> bool:
    """Return True if the default inputs and outputs are not enough to test the model."""
    return bool(list_container_outputs(signature) or next(iter_proposals(signature, {})).settings)


def iter_proposals(signature: Signature, usages: Mapping[str, InputUsage]) -> Iterator[CandidateSettings]:
    """Yield the candidates. Those without state come last, in case the detected state is not state."""
    states = find_states(signature)
    if any(state.growing_axis is not None for state in states):
        yield from _Proposer(signature, usages, states, past=0).iter_candidates()
        # Some exports reject an empty cache.
        yield from _Proposer(signature, usages, states, past=1).iter_candidates()
    if states:  # also covers a cache that turns out not to grow
        yield from _Proposer(signature, usages, states, past=None).iter_candidates()
    single = _Proposer(signature, usages, [], past=None)
    uniform = _Proposer(signature, usages, [], past=None)
    uniform.roles = dict.fromkeys(uniform.roles, dimensions.UNIFORM)
    for candidate in chain(single.iter_candidates(), uniform.iter_candidates()):
        if states:
            candidate.warnings.append(
                f'carrying "{states[0].input.name}" as state fails, so one call is checked'
            )
        yield candidate


class _Proposer:
    """Generates the candidates for one choice of state inputs and of the initial cache length."""

    def __init__(
        self,
        signature: Signature,
        usages: Mapping[str, InputUsage],
        states: Sequence[State],
        past: int | None,
    ) -> None:
        """`past` is the number of tokens in a growing cache at the first step, or None if no cache grows."""
        self._ports, self._usages, self._past = signature.inputs, usages, past or 0
        self._states = {state.input: state for state in states}
        self._carry = build_carry_settings(states, signature)
        self._growing: set[DynamicDim] = set()
        for state in states:
            if past is not None and state.growing_axis is not None:
                self._growing.add(get_dynamic_dim(state.input, state.growing_axis))
        self._cache_dependents: dict[Port, ValueGuess] = {}
        """The inputs that depend on the length of a growing cache, such as the attention mask."""
        for port in self._ports:
            if (
                self._growing
                and port not in self._states
                and (guess := guess_decoder_values(port, self._past))
            ):
                self._cache_dependents[port] = guess
        self.roles = dimensions.assign_roles(self._ports, usages, states)
        if self._growing:
            self.roles = dict(self._iter_decoder_roles())
        self._length = self._find_main_length()

    def _iter_decoder_roles(self) -> Iterator[tuple[DynamicDim, Role]]:
        """Yield the roles of the dimensions that do not grow. The decoder's own sequence has one token."""
        is_decoder_dim: dict[DynamicDim, bool] = {}
        for port in self._ports:
            axes = range(len(port.shape or ()))
            if port in self._cache_dependents and "shape" in self._cache_dependents[port].spec:
                axes = axes[:-1]  # the last axis grows
            is_decoder_input = port not in self._states and not has_word(
                port.name, "encoder|cross|memory|past"
            )
            for axis in axes:
                dynamic_dim = get_dynamic_dim(port, axis)
                is_decoder_dim[dynamic_dim] = is_decoder_dim.get(dynamic_dim, False) or is_decoder_input
        for dynamic_dim, role in self.roles.items():
            if dynamic_dim not in is_decoder_dim or dynamic_dim in self._growing:
                continue
            if role in (dimensions.TOKENS, dimensions.FRAMES, dimensions.IMAGE):
                role = _NEW_TOKEN if is_decoder_dim[dynamic_dim] else dimensions.TOKENS
            yield dynamic_dim, role

    def iter_candidates(self) -> Iterator[CandidateSettings]:
        for sizes in islice(dimensions.iter_size_assignments(self.roles), _MAX_SIZE_ASSIGNMENTS):
            if all(
                self._count_dynamic_elements(port, sizes) <= _MAX_DYNAMIC_ELEMENTS for port in self._ports
            ):
                yield self._build_candidate(sizes)

    def _count_dynamic_elements(self, port: Port, sizes: Mapping[DynamicDim, int]) -> int:
        """Return the product of the sizes of the dynamic dimensions of `port`."""
        return math.prod(sizes.get(get_dynamic_dim(port, axis), 1) for axis in range(len(port.shape or ())))

    def _build_candidate(self, sizes: Mapping[DynamicDim, int]) -> CandidateSettings:
        candidate = CandidateSettings(is_decoder=bool(self._growing), roles=self.roles)
        if self._states:
            candidate.set_value(("steps",), DEFAULT_STEPS)
            carried = "cache" if self._growing else "state"
            candidate.set_value(("carry",), self._carry, f"each engine feeds back its own {carried}")
        self._set_dims(candidate, sizes)
        for port in self._ports:
            self._set_input(candidate, port, sizes)
        if self._growing:
            self._merge_cache_inputs(candidate)
        return candidate

    def _set_dims(self, candidate: CandidateSettings, sizes: Mapping[DynamicDim, int]) -> None:
        leading = {port.shape[0] for port in self._ports if port.shape}
        for name, size in sizes.items():
            role = self.roles[name]
            if isinstance(name, str) and not (role == dimensions.BATCH and size == 1 and name in leading):
                candidate.set_value(("dims", name), size, "" if self._growing else role.description)
        for name in sorted(name for name in self._growing if isinstance(name, str)):
            start = "cannot start empty" if self._past else "starts empty"
            candidate.set_value(("dims", name), format_step_offset(self._past))
            candidate.comments[("dims",)] = f"one new token a step; the cache {start}"

    def _guess_values(self, port: Port, sizes: Mapping[DynamicDim, int]) -> ValueGuess:
        if port in self._cache_dependents:
            return self._cache_dependents[port]
        if state := self._states.get(port):
            is_cache = self._growing and (state.is_constant or state.growing_axis is not None)
            return ValueGuess({}, "") if is_cache else ValueGuess({"fill": 0}, "state starts at zero")
        length = self._resolve_size(*self._length, sizes) if self._length else None
        return guess_values(port, self._usages.get(port.name, InputUsage()), length)

    def _set_input(self, candidate: CandidateSettings, port: Port, sizes: Mapping[DynamicDim, int]) -> None:
        guess = self._guess_values(port, sizes)
        spec, reason = guess.spec, guess.reason
        if guess.is_length and self._length:
            candidate.length_inputs[port.name] = get_dynamic_dim(*self._length)
        axes = range(len(port.shape or ()))
        unnamed = [(port.name, axis) for axis in axes if (port.shape or ())[axis] is None]
        if "shape" in spec:
            shape = [*(self._resolve_size(port, axis, sizes) for axis in axes[:-1]), spec["shape"][-1]]
            spec = spec | {"shape": shape}
        elif port.shape is None and port.dtype in PLAIN_DTYPES:
            spec, reason = {"shape": [1, 64], **spec}, "the model does not say its shape: write it here"
        elif any(axis > 0 or sizes.get((name, axis)) != 1 for name, axis in unnamed):
            spec = {"shape": [self._resolve_size(port, axis, sizes) for axis in axes], **spec}
            roles = [self.roles[dynamic_dim] for dynamic_dim in unnamed if dynamic_dim in self.roles]
            descriptions = [role.description for role in roles if role != dimensions.BATCH]
            reason = "; ".join(filter(None, [", ".join(dict.fromkeys(descriptions)), reason]))
        if spec or reason:
            candidate.set_value(("inputs", port.name), spec, reason)

    def _resolve_size(self, port: Port, axis: int, sizes: Mapping[DynamicDim, int]) -> Size:
        """Return a size for `shape`, by name if possible, so that a change in `dims` affects all inputs."""
        dim, dynamic_dim = (port.shape or ())[axis], get_dynamic_dim(port, axis)
        if isinstance(dim, int) or (dim and scalar(dim) == dim):
            return dim
        return format_step_offset(self._past) if dynamic_dim in self._growing else sizes.get(dynamic_dim, 1)

    def _find_main_length(self) -> tuple[Port, int] | None:
        """Return the first non-state input of rank 2 or more, and its first length axis, or else axis 1."""
        for port in self._ports:
            axes = range(len(port.shape or ()))
            if len(axes) > 1 and port not in self._states:
                lengths = [
                    axis for axis in axes if self.roles.get(get_dynamic_dim(port, axis)) in _LENGTH_ROLES
                ]
                return port, lengths[0] if lengths else 1
        return None

    def _merge_cache_inputs(self, candidate: CandidateSettings) -> None:
        """Replace the identical settings of all cache inputs with one wildcard entry."""
        specs = candidate.settings.get("inputs", {})
        names = [port.name for port in self._states]
        prefix = os.path.commonprefix(names)  # noqa: RUF071
        covered = [port.name for port in self._ports if port.name.startswith(prefix)]
        if (
            covered == names
            and names[0] in specs
            and all(specs.get(name) == specs[names[0]] for name in names)
        ):
            candidate.set_value(("inputs", f"{prefix}*"), specs[names[0]], "the cache, which grows")
            for name in names:
                del specs[name]
