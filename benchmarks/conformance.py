"""Prints the table of docs/reference/conformance.md: ONNX's node tests on every engine.

It also asks whether parity-run judges them as a plain script that calls tract does. That script is the first
half of this file, and shares no code with parity-run. It needs `fork`.

    python models/export_conformance.py
    drivers/rust/build.sh
    python benchmarks/conformance.py
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import tract
import yaml

ROOT = Path(__file__).resolve().parent.parent
TESTS = ROOT / "models" / "downloads" / "conformance"
SUITE = ROOT / "suites" / "conformance" / "engines.yaml"
SECONDS = 20
VERDICTS = ["right", "wrong", "refused", "crashed"]
FAULT_VERDICTS = {"refused": "refused", "crash": "crashed", "timeout": "crashed", "memory": "crashed"}
FIRST_EXIT_CODE = 10  # a child reports its verdict by its exit code


def stored(test, kind):
    data = test / "test_data_set_0"
    files = [data / f"{kind}_{index}.pb" for index in range(len(list(data.glob(f"{kind}_*.pb"))))]
    return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def as_array(tensor):
    try:
        tensor.datum_type()
    except tract.TractError, ValueError:  # sizes have a type of tract's own
        tensor = tensor.convert_to(tract.DatumType.I64)
    return tensor.to_numpy()


def agree(got, expected):
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(got, expected)
    return np.allclose(got.astype("f8"), expected.astype("f8"), rtol=1e-3, atol=1e-7, equal_nan=True)


def judge(test):
    try:
        runnable = tract.onnx().load(test / "model.onnx").into_model().into_runnable()
        got = [as_array(tensor) for tensor in runnable.run(stored(test, "input"))]
    except tract.TractError:
        return "refused"
    expected = stored(test, "output")
    return "right" if len(got) == len(expected) and all(map(agree, got, expected, strict=True)) else "wrong"


def judge_and_exit(test):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # tract's panics
    sys.exit(FIRST_EXIT_CODE + VERDICTS.index(judge(test)))


def plain_verdict(test):
    child = multiprocessing.get_context("fork").Process(target=judge_and_exit, args=[test])
    child.start()
    child.join(SECONDS)
    child.kill()
    child.join()
    if child.exitcode < 0:
        return "crashed"
    if child.exitcode < FIRST_EXIT_CODE:
        sys.exit(f"The plain script itself failed on {test}")
    return VERDICTS[child.exitcode - FIRST_EXIT_CODE]


def verdict_of(case):
    if case["outcome"] == "passed":
        return "right"
    if fault := case.get("fault"):
        return FAULT_VERDICTS.get(fault["kind"], "not run")
    return "wrong" if case["outcome"] == "failed" else "not run"


def cases_of(label, folder):
    results = folder / f"{label}.json"
    if not results.exists():
        print(f"Running {label}", file=sys.stderr)
        command = [sys.executable, "-m", "parity_run", SUITE, "--engine", label, "--no-diagnose"]
        if subprocess.run([*command, "--json", results], stdout=subprocess.DEVNULL).returncode not in (0, 1):
            results.unlink(missing_ok=True)
            sys.exit(f"The run of {label} did not finish")
    cases = [case for case in json.loads(results.read_bytes())["cases"] if case["engine"] == label]
    if not any(case["outcome"] == "passed" for case in cases):
        results.unlink()
        sys.exit(cases[0]["message"])
    return {case["model"]: case for case in cases}


def print_row(name, release, verdicts):
    counts = Counter(verdicts)
    print(f"| {name} | {release} |", *(f"{counts[verdict]:,} |" for verdict in [*VERDICTS, "not run"]))


def print_differences(title, first, second):
    """Returns their number."""
    names = [name for name in first if first[name] != second.get(name)]
    print(f"\n{title}: {len(names)}")
    for name in names:
        print(f"- {name}: {first[name]}, {second.get(name)}")
    return len(names)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save each engine's results, and reuse them")
    keep = parser.parse_args().keep
    if not TESTS.is_dir():
        sys.exit("Write the tests first: python models/export_conformance.py")
    os.environ["RUST_BACKTRACE"] = "0"
    labels = yaml.safe_load(SUITE.read_text())["models"][0]["engines"]
    with tempfile.TemporaryDirectory() as scratch:
        cases = {label: cases_of(label, keep or Path(scratch)) for label in labels}
    verdicts = {label: {name: verdict_of(case) for name, case in cases[label].items()} for label in labels}
    plain = {test.name: plain_verdict(test) for test in sorted(TESTS.iterdir())}

    print(f"{len(plain):,} tests of onnx {onnx.__version__}\n")
    print("| Engine | Release | Right | Wrong | Refused | Crashed or hung | Not run |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for label in labels:
        release = next(case["versions"][label] for case in cases[label].values() if case.get("versions"))
        print_row(f"`{label}`", release, verdicts[label].values())
    print_row("Plain script", f"tract {tract.version()}", plain.values())
    for label in ("tract-wasm", "tract-wasm-simd", "tract-arm"):
        print_differences(f"tract-native against {label}", verdicts["tract-native"], verdicts[label])
    return 1 if print_differences("The plain script against tract", plain, verdicts["tract"]) else 0


if __name__ == "__main__":
    sys.exit(main())
