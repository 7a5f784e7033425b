"""Times features through the command line, the API and pytest, on small and large inputs.

pip install -e '.[bench]'
python benchmarks/fronts.py [DRIVER]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx
import onnx.parser
import workloads
import yaml

FRONTS = {
    "Command line": ["-m", "parity_run", "{}", "-q"],
    "API": ["-c", "import parity_run, sys; sys.exit(parity_run.run('{}').exit_code)"],
    "pytest": ["-m", "pytest", "-q", "-p", "no:cacheprovider", "{}"],
}
GRAPHS = {
    "tanh": "(float[1,16] x) => (float[1,16] y) { y = Tanh(x) }",
    "rows": "(float[N,85] x) => (float[N,85] y) { y = Tanh(x) }",
}
CODE = """
import numpy as np
def encode(line): return {"x": np.full((1, 16), int(line) / 1e4, np.float32)}
def build(): return lambda x: np.tanh(x)
"""


def suites(folder, driver):
    """By title: the entries of a small and of a large suite."""
    (folder / "code_of_user.py").write_text(CODE)
    for name, graph in GRAPHS.items():
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {graph}')
        onnx.save(model, folder / f"{name}.onnx")
    workloads.real(folder, copies=1)
    real = yaml.safe_load((folder / "probed.yaml").read_text())["models"]
    tiny, minilm = {"path": "tanh.onnx", "checks": "parity"}, real[-1] | {"checks": "parity"}

    def data_set(count):
        (folder / f"{count}.txt").write_text("\n".join(map(str, range(count))))
        return [
            tiny | {"samples": {"lines": f"{count}.txt", "pass": 1}, "preprocess": "code_of_user.py:encode"}
        ]

    def rows(count):
        keys = {"path": "rows.onnx", "dims": {"N": count}, "outputs": {"y": {"unordered": {"axis": 0}}}}
        return [tiny | keys]

    def both(keys):
        return [tiny | keys], [minilm | keys]

    source = {"reference": "own", "engines": {"own": {"use": "function", "call": "code_of_user.py:build"}}}
    yield "Default checks with probes: Silero, 8 real models", (real[:1], real)
    yield "Parity alone: 1 tiny model, 1,000", ([tiny], [tiny | {"name": f"m{n}"} for n in range(1000)])
    yield "A data set with `preprocess`: 10 lines, 10,000", (data_set(10), data_set(10_000))
    yield "A function as the reference: 1 call, 1,000", ([tiny | source], [tiny | source | {"steps": 1000}])
    yield "`unordered`: 10 rows, 25,200", (rows(10), rows(25_200))
    yield "`rewrite`: a tiny model, MiniLM", both({"engines": {"tract": {"prepare": ["pin", "rewrite"]}}})
    yield "`speed`: the same", both({"speed": True})
    if driver:
        yield "`command`: the same", both({"engines": {"own": {"use": "command", "command": [driver]}}})


def seconds(front, suite, folder):
    command = [sys.executable, *(word.replace("{}", suite) for word in front)]
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=300)
    return time.perf_counter() - started


def main():
    driver = os.path.abspath(sys.argv[1]) if sys.argv[1:] else None
    print("| Work |", *(f"{name} |" for name in FRONTS))
    print("|---|" + "--:|" * len(FRONTS))
    with tempfile.TemporaryDirectory() as name:
        for title, sizes in suites(folder := Path(name), driver):
            files = ["small.yaml", "large.yaml"]
            for file, entries in zip(files, sizes, strict=True):
                (folder / file).write_text(yaml.safe_dump({"models": entries}))
            cells = (
                ", ".join(f"{min(seconds(front, file, folder) for _ in range(2)):.1f}" for file in files)
                for front in FRONTS.values()
            )
            print(f"| {title} |", *(f"{cell} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
