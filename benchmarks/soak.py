"""Runs a suite of healthy, aborting and hanging models many times: python benchmarks/soak.py [RUNS]

Every run must give the same outcomes and differences, and leave no process or temporary file behind.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import psutil

FAULTS = Path(__file__).resolve().parent.parent / "tests" / "faults"
MODELS = ["slice_of_slice", "gather_nd_negative", "lstm_reverse", "optimiser_hang", "scatter_reduction"]


def entry(name):
    inputs = {"*": {"file": str(FAULTS / name / "inputs.npz")}}
    timeout = 0.5 if "hang" in name else 60
    return {"name": name, "path": str(FAULTS / name / "model.onnx"), "inputs": inputs, "timeout": timeout}


def one_run(folder, number):
    scratch, turn = folder / "temporary", number % len(MODELS)
    scratch.mkdir(exist_ok=True)
    (folder / "soak.yaml").write_text(json.dumps({"models": [*map(entry, MODELS[turn:] + MODELS[:turn])]}))
    command = [sys.executable, "-m", "parity_run", "soak.yaml", "--no-diagnose", "--json", "r.json"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    jobs = f"-j{1 + number % 4}"
    done = subprocess.run([*command, jobs], cwd=folder, env=environment, capture_output=True, timeout=120)
    processes = [one for one in psutil.process_iter(["cmdline"]) if str(scratch) in str(one.info["cmdline"])]
    if left := [*processes, *scratch.iterdir()]:
        sys.exit(f"Run {number} left {left}")
    cases = json.loads((folder / "r.json").read_bytes())["cases"]
    found = [(case["id"], case["outcome"], [out["max_abs"] for out in case["outputs"]]) for case in cases]
    return repr((done.returncode, sorted(found)))


def main():
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    with tempfile.TemporaryDirectory() as folder:
        seen = Counter(one_run(Path(folder), number) for number in range(runs))
    print(f"{runs} runs gave {len(seen)} distinct result(s), and left nothing behind")
    return len(seen) != 1


if __name__ == "__main__":
    sys.exit(main())
