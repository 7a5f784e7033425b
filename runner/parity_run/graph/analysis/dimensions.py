"""Classifies each dynamic dimension, and lists the sizes to try for it, with realistic ones first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from parity_run.graph.analysis.input_usage import InputUsage
from parity_run.graph.analysis.names import has_word
from parity_run.graph.analysis.state import State
from parity_run.graph.signature import Port

DynamicDim = str | tuple[str, int]
"""The name of a dimension, or (input name, axis) if it is unnamed."""


class Role(NamedTuple):
    """The meaning of a dynamic dimension. All dimensions with one role get the same size."""

    description: str
    sizes: tuple[int, ...]
    long_size: int = 0
    """The size from which a length counts as long, or 0 if the role is not a length."""
    names: tuple[str, ...] = ("length",)
    """The names to give its dimensions if the model does not name them."""


BATCH = Role("a batch", (1, 2), names=("batch",))
CHANNELS = Role("channels", (1, 3, 2, 4, 80))
IMAGE = Role("an image's side", (320, 224, 256, 512, 384, 640, 128, 96, 64, 48, 32, 28), 640, ("H", "W"))
VOLUME = Role("a volume's side", (32, 64, 16, 96), 64, ("D", "H", "W"))
SIGNAL = Role("a signal's length", (16000, 16384, 48000, 160000, 4096, 1024, 512, 256, 128, 64), 640000)
CHUNK = Role("a chunk of a stream", (512, 1024, 256, 480, 160, 128, 1536, 16000, 64), 4000)
FRAMES = Role("frames", (200, 256, 128, 64, 3000, 1500, 32, 16, 1), 4000, ("frames",))
FEATURES = Role("features", (80, 64, 128, 256, 40, 512, 768, 1024))
TOKENS = Role("a sequence's length", (64, 128, 77, 32, 16, 8, 512, 1), 4000)
UNIFORM = Role("all open sizes alike, as a last resort", (16, 2, 1))

_ROLES_BY_NAME = {
    r"batch\w*|bs|b": BATCH,
    r"channels?": CHANNELS,
    r"height|width": IMAGE,
    r"frames?": FRAMES,
    r"features?|mels?": FEATURES,
}
_SEQUENCE_WORDS = r"seq\w*|tokens?|t|time|len\w*|steps?"


def get_dynamic_dim(port: Port, axis: int) -> DynamicDim:
    dim = (port.shape or ())[axis]
    return dim if isinstance(dim, str) else (port.name, axis)


def assign_roles(
    ports: Sequence[Port], usages: Mapping[str, InputUsage], states: Sequence[State]
) -> dict[DynamicDim, Role]:
    """Return the role of each dynamic dimension of `ports`.

    If inputs share a dimension name, token ids take precedence over floats, and a higher rank over a lower.
    """
    recurrent = {state.input for state in states if not state.is_constant}
    roles: dict[DynamicDim, Role] = {}
    only_vectors = all(len(port.shape or ()) < 2 for port in ports)

    def get_precedence(port: Port) -> tuple[bool, bool, bool]:
        return port in recurrent, len(port.shape or ()) < 2, not _has_token_ids(port)

    for port in sorted(ports, key=get_precedence):
        for axis, dim in enumerate(port.shape or ()):
            if isinstance(dim, int):
                continue
            role = (
                BATCH if port in recurrent else _classify_dim(port, axis, usages.get(port.name, InputUsage()))
            )
            if role == BATCH and port.shape == (None,) and only_vectors:
                role = TOKENS
            elif role == SIGNAL and states:
                role = CHUNK
            roles.setdefault(get_dynamic_dim(port, axis), role)
    return roles


def _has_token_ids(port: Port) -> bool:
    return not port.dtype.startswith("float") and len(port.shape or ()) < 3


def _classify_dim(port: Port, axis: int, usage: InputUsage) -> Role:
    shape = port.shape or ()
    dim, rank, last = shape[axis], len(shape), axis == len(shape) - 1
    if axis == 1 and usage.channel_count:
        return Role("the channels of the first convolution", (usage.channel_count,))
    if last and usage.feature_count:
        return Role("the width of the first layer", (usage.feature_count,))
    for pattern, role in _ROLES_BY_NAME.items():
        if has_word(dim, pattern):
            return role
    if axis == 0:
        return TOKENS if has_word(dim, _SEQUENCE_WORDS) or (rank == 1 and dim is not None) else BATCH
    if _has_token_ids(port) or (rank > 2 and has_word(dim, r"seq\w*|tokens?")):
        return TOKENS
    if rank == 2:
        return SIGNAL
    if rank == 3 and last:
        channel_count = usage.channel_count or shape[1]
        if isinstance(channel_count, int) and channel_count > 2:
            return FRAMES
        return FEATURES if has_word(shape[1], f"{_SEQUENCE_WORDS}|frames?") else SIGNAL
    if rank == 3:
        return (
            FRAMES
            if isinstance(shape[2], int) or usage.feature_count or has_word(dim, _SEQUENCE_WORDS)
            else CHANNELS
        )
    channels_last = shape[-1] in (1, 3, 4) or has_word(shape[-1], "channels?|c")
    if axis == (rank - 1 if channels_last else 1):
        return CHANNELS
    return IMAGE if rank == 4 else VOLUME


def iter_size_assignments(roles: Mapping[DynamicDim, Role]) -> Iterator[dict[DynamicDim, int]]:
    """Yield every assignment of sizes to `roles`, in order of distance from each role's first size."""
    distinct = list(dict.fromkeys(roles.values()))
    for distance in range(1 + sum(len(role.sizes) - 1 for role in distinct)):
        for sizes in _iter_at_distance(distinct, distance):
            yield {dynamic_dim: sizes[role] for dynamic_dim, role in roles.items()}


def _iter_at_distance(roles: Sequence[Role], distance: int) -> Iterator[dict[Role, int]]:
    if not roles:
        if distance == 0:
            yield {}
        return
    for index, size in enumerate(roles[0].sizes[: distance + 1]):
        for rest in _iter_at_distance(roles[1:], distance - index):
            yield {roles[0]: size, **rest}
