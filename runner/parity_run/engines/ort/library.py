"""The onnxruntime package, imported with its telemetry off."""

import os
from functools import cache
from typing import Any


@cache
def library() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it would send model names and hashes
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # older releases for Windows ignore the variable
    return onnxruntime


def release() -> str:
    return f"onnxruntime {library().__version__}"
