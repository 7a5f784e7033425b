"""The manual's driver, with a fault on demand: `python faulty_driver.py [FAULT [OP]]`.

The fault shows in the request `OP`, by default `run`, of models that have a Tanh. The option `fault` wins.
"""

import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

Driver = runpy.run_path(str(Path(__file__).parent.parent / "docs/examples/driver.py"))["Driver"]
FAULT, OP = [*sys.argv[1:], *["", "run"][len(sys.argv) - 1 :]]


def say(content):
    os.write(1, content)


def log(line):
    print(line, file=sys.stderr, flush=True)


def note_process(pid):
    if file := os.environ.get("DRIVER_PIDS"):
        with open(file, "a") as pids:
            print(pid, file=pids)


def start_a_daemon():
    """It leaves our session, and holds our pipes."""
    note_process(
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"], start_new_session=True).pid
    )


class FaultyDriver(Driver):
    fault, loads = FAULT, 0

    def hello(self, request, contents):
        return self.spoilt("hello", *super().hello(request, contents))

    def load(self, request, contents):
        options, self.loads = request["options"], self.loads + 1
        self.fault = options.get("fault", FAULT) if b"Tanh" in contents[0] else ""
        if self.fault == "refuse-open-sizes":
            self.fault = (
                "refuse" if any(isinstance(one["shape"][0], str) for one in request["inputs"]) else ""
            )
        super().load(request, contents)
        details = {"pid": os.getpid(), "folder": os.getcwd(), "options": json.dumps(options)}
        details |= {"inputs": json.dumps(request["inputs"]), "variable": os.environ.get("VARIABLE", "")}
        return self.spoilt("load", {"details": details}, [])

    def run(self, request, contents):
        return self.spoilt("run", *super().run(request, contents))

    def spoilt(self, op, answer, contents):
        if op != OP or not self.fault:
            return answer, contents
        log(f"first words\nabout to {self.fault}")
        line = json.dumps(answer).encode() + b"\n"
        match self.fault:
            case "abort":
                start_a_daemon()
                os.abort()
            case "abort-when-used" if self.loads > 1:
                os.abort()
            case "panic":
                log("panicked at src/glue.rs:7:1:\nindex out of bounds")
                os._exit(101)
            case "exit":
                os._exit(0)
            case "hang":
                start_a_daemon()
                time.sleep(99)
            case "garbage":
                say(b"Loading... \xff")
                time.sleep(99)
            case "stop-short":
                say(line + b"".join(contents)[:-1])
                os._exit(0)
            case "send-less":
                return answer, [b"".join(contents)[:-1]]
            case "send-more":
                return answer, [*contents, b"\0"]
            case "no-outputs":
                return {"outputs": []}, []
            case "refuse":
                return {"error": "Tanh is not for me"}, []
            case "unavailable":
                return {"error": "Tanh is not for me", "unavailable": True}, []
            case "wrong":
                return answer, [bytes(len(content)) for content in contents]
            case "timed":
                return answer | {"seconds": 1234}, contents
        return answer, contents


note_process(os.getpid())
FaultyDriver().serve()
