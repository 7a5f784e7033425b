"""Holds what `speed` reports against a plain warmed benchmark, when idle and with another core busy.

python benchmarks/timings.py
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import workloads
import yaml

PLAIN = [sys.executable, Path(__file__).with_name("peers") / "warmed.py"]
OURS = [Path(sys.executable).with_name("parity-run"), "timed.yaml", "--json", "timed.json"]


def run(command, folder):
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=600).stdout


def reported(folder):
    run(OURS, folder)
    return json.loads((folder / "timed.json").read_text())["cases"]


def offsets(case, tract, ort):
    pairs = (
        (case["engine_seconds"], tract),
        (case["reference_seconds"], ort),
        (case["time_ratio"], tract / ort),
    )
    return " ".join(f"{ours / plain - 1:+.0%}" for ours, plain in pairs)


def main():
    with tempfile.TemporaryDirectory() as name:
        workloads.real(folder := Path(name), copies=1)
        suite = yaml.safe_load((folder / "suite.yaml").read_text()) | {"defaults": {"checks": "speed"}}
        (folder / "timed.yaml").write_text(yaml.safe_dump(suite))
        plain, idle = json.loads(run(PLAIN, folder)), reported(folder)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinning:
            try:
                busy = reported(folder)
            finally:
                spinning.kill()
    print("| Model | Plain: tract, ORT, ms | `speed` is off by: tract, ORT, ratio | With a core busy |")
    print("|---|--:|--:|--:|")
    for (tract, ort), *cases in zip(plain, idle, busy, strict=True):
        cells = [f"{tract * 1000:.3g}, {ort * 1000:.3g}", *(offsets(case, tract, ort) for case in cases)]
        print(f"| {cases[0]['model'].removesuffix('_0')} |", *(f"{cell} |" for cell in cells))


if __name__ == "__main__":
    main()
