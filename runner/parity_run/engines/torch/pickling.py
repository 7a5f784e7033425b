"""The modules that refuse to be pickled."""

from typing import Any

import torch


def reduce(value: Any) -> Any:
    if isinstance(value, torch.nn.Module) and torch.nn.utils.parametrize.is_parametrized(value):
        return object.__new__, (type(value),), vars(value)  # as with weight_norm
    return NotImplemented
