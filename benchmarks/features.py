"""Times single features as whole commands, with their peak memory: python benchmarks/features.py

It needs Linux, `parity-run fetch suites`, and `python models/export_conformance.py`.
"""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import psutil
import workloads

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "models" / "downloads"
SILERO = f"""models:
  - path: {MODELS}/silero_vad.onnx
    steps: 1000
    carry: {{stateN: state}}
    inputs: {{input: {{shape: [1, 576]}}, state: {{shape: [2, 1, 128], fill: 0}}, sr: {{fill: 16000}}}}
    engines: {{tract: {{prepare: [pin]}}}}
"""
COMMANDS = {
    "`--help`": "--help",
    "`validate`, one model": "validate silero.yaml",
    "`list`, 1,000 models": "list small/suite.yaml",
    "`init` on Silero": f"init {MODELS}/silero_vad.onnx",
    "`init` on MiniLM": f"init {MODELS}/minilm.onnx",
    "powerset with `fold`, 10 s of audio": f"{ROOT}/suites/audio.yaml -k 'powerset and prepared,T=160000'",
    "1,000 steps of Silero": "silero.yaml",
    "1,970 conformance cases": f"{ROOT}/suites/conformance/onnx.yaml --engine tract --no-diagnose",
    "1,000 small models": "small/suite.yaml",
    "7,500 small models (30,000 cases), with `--json`": "many/suite.yaml --json many.json",
    **{
        f"`report --{name}` of those": f"report many.json --{name} out.{name}"
        for name in ("junit", "markdown", "html")
    },
    "A model of 400 MB": "weights.onnx",
    "An output of 100 million floats": "output.onnx",
}


def prepare(folder):
    (folder / "silero.yaml").write_text(SILERO)
    for name, count in [("small", 1000), ("many", 7500)]:
        (folder / name).mkdir()
        workloads.small(folder / name, count)
    header = '<ir_version: 9, opset_import: ["": 18]> g '
    output = onnx.parser.parse_model(
        header + "(float[100,1000000] x) => (float[100,1000000] y) { y = Tanh(x) }"
    )
    onnx.save(output, folder / "output.onnx")
    model = onnx.parser.parse_model(header + "(float[1,10000] x) => (float[1,10000] y) { y = MatMul(x, w) }")
    weights = np.random.default_rng(0).standard_normal((10_000, 10_000), np.float32) / 100
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, folder / "weights.onnx")


def start(words, folder):
    command = [Path(sys.executable).with_name("parity-run"), *shlex.split(words)]
    return psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def seconds(words, folder):
    started = time.perf_counter()
    status = os.waitstatus_to_exitcode(os.waitpid(start(words, folder).pid, 0)[1])
    if status != ("conformance" in words):
        sys.exit(f"parity-run {words} exited with {status}")
    return time.perf_counter() - started


def peak_megabytes(words, folder):
    """Of the parent, and of the largest worker. Watching takes time, so this is a run of its own."""
    parent, peaks = start(words, folder), [0, 0]
    while parent.poll() is None:
        with suppress(psutil.Error):
            for process in (parent, *parent.children(recursive=True)):
                peaks[process != parent] = max(peaks[process != parent], process.memory_info().rss >> 20)
        time.sleep(0.005)
    return peaks


def main():
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder))
        print("| Work | Seconds | Parent, MB | Largest worker, MB |\n|---|--:|--:|--:|")
        for title, words in COMMANDS.items():
            parent, worker = peak_megabytes(words, folder)
            median = statistics.median(seconds(words, folder) for _ in range(3))
            print(f"| {title} | {median:.2f} | {parent} | {worker or ''} |", flush=True)


if __name__ == "__main__":
    main()
