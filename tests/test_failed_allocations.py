"""An allocation beyond the address space is a fault of the engine. A smaller one is a lack of memory."""

import json
import sys

import pytest

from building import build
from conftest import ROOT

NEGATE = "(float[N,3] x) => (float[N,3] y) { y = Neg(x) }"
PAD_TO_PETABYTES = """(float[N,M] x) => (float[?,?] y) <int64[4] pads = {0, 0, 33554432, 33554432}> {
    y = Pad(x, pads) }"""
MESSAGES = {
    "rust": "memory allocation of {bytes} bytes failed",
    "numpy": "Unable to allocate {binary} for an array with shape (3, 5) and data type float32",
    "ort": "BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer of size {bytes}",
    "openvino": "Exception from src/cpu_memory.cpp:271:\nFailed to allocate {bytes} bytes of memory",
    "torch": "DefaultCPUAllocator: can't allocate memory: you tried to allocate {bytes} bytes. Error code 12",
    "cuda": "CUDA out of memory. Tried to allocate {binary}. GPU 0 has a total capacity of 79.10 GiB",
}
PETABYTES = {"bytes": 2**52, "binary": "4.00 PiB"}
GIGABYTES = {"bytes": 2**39, "binary": "512. GiB"}
DRIVER = """
import os, runpy, sys

class FailingDriver(runpy.run_path(sys.argv[1])["Driver"]):
    def run(self, request, contents):
        if sys.argv[2] == "raise":
            raise RuntimeError(sys.argv[3])
        print(sys.argv[3], file=sys.stderr, flush=True)
        os._exit(134)

FailingDriver().serve()
"""


def create_suite(engine, check="smoke", **keys):
    entry = {"path": "m.onnx", "dims": {"N": 1}, "checks": check, "timeout": 60, "engines": {"mine": engine}}
    return json.dumps({"models": [entry | keys]})


@pytest.fixture
def create_function_engine(tmp_path):
    """Return a function that writes a candidate, which executes `statement` before it negates `x`."""
    build(tmp_path / "m.onnx", NEGATE)

    def write_candidate(statement):
        source = f"import os\nimport numpy as np\ndef run(x):\n    {statement}\n    return -x\n"
        (tmp_path / "f.py").write_text(f"{source}def load(): return run")
        return {"use": "function", "call": "f.py:load"}

    return write_candidate


@pytest.mark.parametrize(
    ("use", "kind"), [("tract", "crash"), ("ort", "refused"), ("onnx-reference", "refused")]
)
def test_real_engine_that_allocates_petabytes_fails(tmp_path, run, use, kind):
    build(tmp_path / "m.onnx", PAD_TO_PETABYTES)
    case = run(create_suite({"use": use}, dims={"N": 1, "M": 1}))["smoke[mine]"]
    assert (case.red, case.fault.kind, case.fault.stage) == (True, kind, "run")
    assert "lack of memory" not in case.message


def test_expect_matches_the_abort_of_an_oversized_allocation(tmp_path, run):
    build(tmp_path / "m.onnx", PAD_TO_PETABYTES)
    engine = {"use": "tract", "expect": {"run_error": "memory allocation of"}}
    case = run(create_suite(engine, dims={"N": 1, "M": 1}))["smoke[mine]"]
    assert (case.outcome, case.expected) == ("passed", True)


@pytest.mark.parametrize("library", MESSAGES)
@pytest.mark.parametrize(("size", "kind"), [(PETABYTES, "refused"), (GIGABYTES, "memory")])
def test_error_is_classified_by_the_requested_size(run, create_function_engine, library, size, kind):
    engine = create_function_engine(f"raise RuntimeError({MESSAGES[library].format(**size)!r})")
    assert run(create_suite(engine))["smoke[mine]"].fault.kind == kind


@pytest.mark.parametrize(
    ("mode", "size", "kind"),
    [
        ("raise", PETABYTES, "refused"),
        ("exit", PETABYTES, "crash"),
        ("raise", GIGABYTES, "memory"),
        ("exit", GIGABYTES, "memory"),
    ],
)
def test_driver_fault_is_classified_by_the_requested_size(tmp_path, run, mode, size, kind):
    build(tmp_path / "m.onnx", NEGATE)
    (tmp_path / "driver.py").write_text(DRIVER)
    arguments = [
        tmp_path / "driver.py",
        ROOT / "docs/examples/driver.py",
        mode,
        MESSAGES["rust"].format(**size),
    ]
    engine = {"use": "command", "command": [sys.executable, *map(str, arguments)]}
    assert run(create_suite(engine))["smoke[mine]"].fault.kind == kind


@pytest.mark.parametrize(
    ("statement", "outcome", "kind"),
    [
        ("np.empty(2**50, 'f')", "failed", "refused"),
        ("os.write(2, b'memory allocation of %d bytes failed' % 2**52); os._exit(134)", "error", "crash"),
        ("os.write(2, b'memory allocation of %d bytes failed' % 2**33); os._exit(134)", "passed", None),
        ("raise MemoryError", "passed", None),
        (f"raise RuntimeError({MESSAGES['ort'].format(bytes=2**46)!r})", "error", "memory"),
        (
            "os.write(2, b'memory allocation of 4096 bytes failed'); os.kill(os.getpid(), 11)",
            "error",
            "crash",
        ),
        (
            "os.write(2, b'memory allocation of 4096 bytes failed' + b'\\nok' * 9); os._exit(1)",
            "error",
            "crash",
        ),
    ],
)
def test_probe_is_dropped_only_for_a_lack_of_memory(run, create_function_engine, statement, outcome, kind):
    engine = create_function_engine(f"if len(x) > 1: {statement}")
    case = run(create_suite(engine, "probe", dims={}))["probe[mine]"]
    assert (case.outcome, case.fault and case.fault.kind) == (outcome, kind)


def test_memory_error_in_a_reused_subprocess_is_not_retried_forever(tmp_path, run):
    """`env` puts the engine in a subprocess, which has loaded the first model when the second one fails."""
    build(tmp_path / "first.onnx", NEGATE)
    build(tmp_path / "second.onnx", NEGATE.replace("Neg", "Tanh"))
    engines = {"faulty": {"fault": "memory", "env": {"UNUSED": "1"}}}
    defaults = {"dims": {"N": 1}, "checks": "parity", "engines": engines}
    models = [{"path": "first.onnx"}, {"path": "second.onnx"}]
    first, second = run(json.dumps({"defaults": defaults, "models": models})).values()
    assert (first.outcome, second.fault.kind) == ("passed", "memory")
