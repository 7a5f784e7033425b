"""Times parity-run and its peers as whole commands, in turn, on the same models and inputs.

"with probes" is the default run, which tries further inputs. Every other command tries one input a model.
"--changed" has a baseline in which nothing differs.

pip install -e '.[bench]'
python benchmarks/speed.py [--rounds N] [--seconds S] [WORKLOAD ...]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import workloads

PEERS = Path(__file__).with_name("peers")
OURS = Path(sys.executable).with_name("parity-run")
PLAIN = [OURS, "suite.yaml", "--junit", "j.xml"]
PYTEST = [
    sys.executable,
    "-m",
    "pytest",
    "-q",
    "-p",
    "no:cacheprovider",
    "-c",
    os.devnull,
    "--junitxml=pytest.xml",
]
XDIST = [*PYTEST, "-p", "xdist", "-n", "logical", PEERS / "harness.py"]
COMMANDS = {
    "parity-run": PLAIN,
    "--changed": [*PLAIN, "--baseline", "baseline.json", "--changed"],
    "with probes": [OURS, "probed.yaml", "--junit", "j.xml"],
    "bare loop": [sys.executable, PEERS / "bare_loop.py"],
    "two bare halves": [sys.executable, PEERS / "bare_halves.py"],
    "Polygraphy": [sys.executable, PEERS / "with_polygraphy.py"],
    "pytest": [*PYTEST, PEERS / "harness.py"],
    "xdist": XDIST,
    "xdist, shared loads": ["env", "SHARE_LOADS=1", *XDIST],
}
RIVALS = ("Polygraphy", "pytest", "xdist", "xdist, shared loads")
"""The quickest of these is the best peer."""
RATIOS = [
    ("best peer", "parity-run"),
    ("best peer", "--changed"),
    ("best peer", "with probes"),
    ("bare loop", "parity-run"),
    ("parity-run", "two bare halves"),
]
WORKLOADS = {
    "silero": partial(workloads.real, models=1, copies=1),
    "real": workloads.real,
    "small": partial(workloads.small, count=1000),
    "many": partial(workloads.small, count=10_000),
}
# Other packages' pytest plug-ins would slow the peers down, and so would compiling at every start.
ENVIRONMENT = os.environ | {
    "ORT_DISABLE_TELEMETRY": "1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTHONDONTWRITEBYTECODE": "",
}


def seconds(command, folder):
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=900)
    taken = time.perf_counter() - started
    reused_nothing = "--changed" in command and " reused)" not in done.stdout
    if done.returncode or "nothing was compared" in done.stdout or reused_nothing:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return taken


def medians(make, names, rounds, seconds_each):
    times = {name: [] for name in names}
    with tempfile.TemporaryDirectory() as folder:
        make(Path(folder))
        if "--changed" in names:  # this also reads every file once
            seconds([*PLAIN, "--json", "baseline.json"], folder)
        for _ in range(rounds):
            for name in names:
                if sum(times[name]) < seconds_each:
                    times[name].append(seconds(COMMANDS[name], folder))
    return {name: statistics.median(found) for name, found in times.items()}


def print_table(columns, rows):
    print("| Work |", *(f"{column} |" for column in columns))
    print("|---|" + "--:|" * len(columns))
    for workload, cells in rows.items():
        print(f"| {workload} |", *(f"{cell} |" for cell in cells))
    print()


def ratios(times):
    times = times | {"best peer": min(times[name] for name in RIVALS)}
    return [f"{times[above] / times[below]:.2f}x" for above, below in RATIOS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=7, help="the most runs of one command on one workload")
    parser.add_argument("--seconds", type=float, default=10, help="it runs no more once it has taken so long")
    arguments = parser.parse_args()
    # This does not count. It compiles every command's modules, and brings them into the file cache.
    medians(WORKLOADS["silero"], COMMANDS, 1, arguments.seconds)
    found = {}
    for workload in arguments.workloads:
        print(f"Timing {workload}", file=sys.stderr, flush=True)
        names = ["parity-run"] if workload == "many" else COMMANDS
        found[workload] = medians(WORKLOADS[workload], names, arguments.rounds, arguments.seconds)
    many = found.pop("many", None)
    print_table(COMMANDS, {work: [f"{one:.2f}" for one in times.values()] for work, times in found.items()})
    print_table([" / ".join(pair) for pair in RATIOS], {work: ratios(times) for work, times in found.items()})
    if many:
        print(f"10,000 small models take {many['parity-run']:.1f} s.")
    if many and "small" in found:
        print(f"That is {many['parity-run'] / found['small']['parity-run']:.1f} times as long as 1,000.")


if __name__ == "__main__":
    main()
