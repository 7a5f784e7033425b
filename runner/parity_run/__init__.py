"""Check that an ONNX model gives the same numbers on ONNX Runtime, tract and other engines.

PYTEST_DONT_REWRITE: or pytest warns whenever this was imported before it loads our plug-in.
"""

# Every worker and every pytest run imports this file, so it imports nothing, not even `typing`.
TYPE_CHECKING = False

__version__ = "0.3.0"
__all__ = [
    "CaseResult",
    "Comparison",
    "ParityError",
    "Run",
    "UsageError",
    "assert_parity",
    "compare_arrays",
    "run",
    "write_report",
]

if TYPE_CHECKING:
    from parity_run.api import Comparison, ParityError, assert_parity, compare_arrays, run
    from parity_run.errors import UsageError
    from parity_run.report import write_report
    from parity_run.results import CaseResult, Run
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module("parity_run.api"), name)

    def __dir__():
        return [*__all__, "__version__"]
