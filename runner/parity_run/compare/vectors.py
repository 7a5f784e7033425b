"""Which elements of a tensor make up one vector, for the criteria that judge vectors and not elements."""

import math
from collections.abc import Mapping

import numpy as np

from parity_run.errors import UnusableError
from parity_run.spec import Argmax, Cosine, Rbo
from parity_run.tensors import Array

LOWEST_RANK_OF_A_MAP = 4


def has_single_elements(setting: object, shape: tuple[int, ...]) -> bool:
    """Whether this criterion would meet vectors of one element, which have no direction and no ranking."""
    if not isinstance(setting, Cosine | Argmax | Rbo):
        return False
    if math.prod(shape) == 1:
        return True
    if not isinstance(setting, Rbo) and setting.axis is not None:
        return -len(shape) <= setting.axis < len(shape) and shape[setting.axis] == 1
    return math.prod(shape[1:] or shape) == 1 if isinstance(setting, Cosine) else shape[-1] == 1


def check_axes(name: str, criteria: Mapping[str, object], shape: tuple[int, ...]) -> None:
    """Refuses an axis that the output lacks, and a missing one that cannot be guessed."""
    for key, setting in criteria.items():
        if not isinstance(setting, Cosine | Argmax):
            continue
        if setting.axis is not None and not -len(shape) <= setting.axis < len(shape):
            raise UnusableError(
                f'output "{name}": `{key}` names axis {setting.axis}, and the shape is {list(shape)}. '
                "Count the axis from 0, or give this output a tolerance of its own"
            )
        if isinstance(setting, Argmax) and setting.axis is None and _is_a_map(shape):
            raise UnusableError(
                f'output "{name}": `argmax` cannot tell which axis of {list(shape)} holds the classes. '
                f"Write `argmax: {{min: {setting.min:g}, axis: 1}}` for NCHW, or `axis: -1` for NHWC"
            )


def _is_a_map(shape: tuple[int, ...]) -> bool:
    return len(shape) >= LOWEST_RANK_OF_A_MAP and math.prod(shape[1:-1]) > 1


def with_axis_last(tensor: Array, axis: int | None) -> Array:
    return tensor if axis is None else np.moveaxis(tensor, axis, -1)


def position_before_move(position: int, tensor: Array, axis: int | None) -> int:
    """The flat position in `tensor` of the element that lies at `position` once `axis` is last."""
    if axis is None:
        return position
    index = list(np.unravel_index(position, with_axis_last(tensor, axis).shape))
    along = index.pop()
    index.insert(axis % tensor.ndim, along)
    return int(np.ravel_multi_index(index, tensor.shape))
