"""Pure functions that say whether two tensors agree. Nothing here knows of engines, files or suites."""

from parity_run.compare.alone import check_alone, same_bits
from parity_run.compare.judge import compare_tensors
from parity_run.compare.unordered import align_rows

__all__ = ["align_rows", "check_alone", "compare_tensors", "same_bits"]
