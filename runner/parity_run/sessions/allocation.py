"""Reads the size of a failed allocation from an engine's error message or log."""

import re
from typing import NamedTuple

_ADDRESS_SPACE_BYTES = 2**47
"""The user address space of a process on x86-64: 128 TiB."""
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
_FAILED_ALLOCATION = re.compile(
    "|".join(
        [
            r"memory allocation of \d+ bytes failed",  # Rust
            rf"Unable to allocate \d+\.?\d* (?:{'|'.join(_UNITS)}) for an array",  # numpy
            r"Failed to allocate memory for requested buffer of size \d+",  # ONNX Runtime's arena
            r"Failed to allocate \d+ bytes of memory",  # OpenVINO
            rf"[Tt]ried to allocate \d+\.?\d* (?:{'|'.join(_UNITS)})",  # PyTorch
        ]
    )
)


class FailedAllocation(NamedTuple):
    message: str
    """The part of the engine's text that states the size."""
    byte_count: float

    @property
    def exceeds_address_space(self) -> bool:
        """Return True if no amount of memory could satisfy the request."""
        return self.byte_count >= _ADDRESS_SPACE_BYTES


def find_failed_allocation(text: str) -> FailedAllocation | None:
    """Return the last failed allocation in `text` that states its size."""
    messages = _FAILED_ALLOCATION.findall(text)
    if not messages:
        return None
    number, unit = re.findall(r"(\d+\.?\d*) ?(\w*)", messages[-1])[0]
    return FailedAllocation(messages[-1], float(number) * 1024 ** _UNITS.index(unit or "bytes"))
