"""What `use: command` adds to a driver's own time, for a load of MiniLM and 100 runs.

    parity-run fetch suites/text.yaml
    python benchmarks/driver_overhead.py drivers/rust/dist/native/parity-run-tract

Alone, the driver reads its requests from a file. Through parity-run, the same go through the sessions that a
worker uses, and processor time is that of both sides together.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from parity_run.engines.command import CommandOptions, driver_command
from parity_run.graph.signature import read_signature
from parity_run.sessions.connection import Connection
from parity_run.sessions.host import Host
from parity_run.sessions.hosted import HostedSession
from parity_run.sessions.model_files import open_model
from parity_run.spec import Engine

MODEL = Path(__file__).resolve().parent.parent / "models/downloads/minilm.onnx"
RUNS, REPEATS, TOKENS = 100, 3, 16
SIGNATURE = read_signature(str(MODEL))
INPUTS = {port.name: np.ones((1, TOKENS), port.dtype) for port in SIGNATURE.inputs}


def message(op, contents=(), **keys):
    return json.dumps({"op": op, **keys}).encode() + b"\n" + b"".join(contents)


def write_requests(path):
    files = [{"name": MODEL.name, "bytes": MODEL.stat().st_size}]
    ports = [port._asdict() for port in SIGNATURE.inputs]
    outputs = [port.name for port in SIGNATURE.outputs]
    load = message("load", [MODEL.read_bytes()], files=files, inputs=ports, outputs=outputs, options={})
    inputs = [
        {"name": n, "dtype": x.dtype.name, "shape": x.shape, "bytes": x.nbytes} for n, x in INPUTS.items()
    ]
    run = message("run", [x.tobytes() for x in INPUTS.values()], inputs=inputs)
    path.write_bytes(message("hello", protocol=1) + load + run * RUNS)


def alone(command, scratch):
    with open(scratch / "requests", "rb") as requests:
        subprocess.run(command, stdin=requests, stdout=subprocess.DEVNULL, check=True)


def through_parity_run(command, scratch):
    host = Host(str(scratch))
    connection = Connection(host, Engine("mine", CommandOptions(command, folder=os.getcwd()), "command"), 600)
    session = HostedSession(connection, open_model(host, str(MODEL)))
    for _ in range(RUNS):
        session.run(INPUTS)
    connection.transport.close()


def measured(work, *arguments):
    """Seconds of processor time, with that of ended children, and seconds on the clock."""
    processor, clock = sum(os.times()[:4]), time.perf_counter()
    work(*arguments)
    return sum(os.times()[:4]) - processor, time.perf_counter() - clock


def main():
    command = driver_command(tuple(sys.argv[1:]), os.getcwd()).words
    with tempfile.TemporaryDirectory() as folder:
        write_requests(Path(folder, "requests"))
        times = [
            [measured(way, command, Path(folder)) for way in (alone, through_parity_run)]
            for _ in range(REPEATS)
        ]
    for position, name in enumerate(("processor", "clock")):
        own, ours = (statistics.median(pair[way][position] for pair in times) for way in (0, 1))
        print(f"{name}: alone {own:.2f} s, through parity-run {ours:.2f} s, {ours / own - 1:+.1%}")


if __name__ == "__main__":
    main()
