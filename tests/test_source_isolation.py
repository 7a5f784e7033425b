"""User code of one engine or model cannot affect another engine or model."""

import importlib
import json
import os
import sys
from functools import partial

import numpy as np
import psutil
import pytest

import parity_run
from building import build
from parity_run import ParityError, assert_parity
from waiting import wait_until

DOUBLE = "(float[2,3] x) => (float[2,3] y) { y = Add(x, x) }"
NET = """
class Net:
    scale = %s

    def __call__(self, x):
        return x * self.scale

model = Net()
"""
EXPORT = """
import builtins, os
import numpy as np
from net import model

def load_source():
    return lambda x: np.abs(model(x)) + getattr(builtins, "offset", 0) + int(os.environ.get("OFFSET", 0))

def load_modified():
    %s
    return load_source()
"""
MODIFICATIONS = {
    "object": "model.scale = 3",
    "numpy": "np.abs = np.negative",
    "builtins": "builtins.offset = 1",
    "environment": "os.environ['OFFSET'] = '1'",
}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def create_engine(function, use="function", file="export.py", **keys):
    return {"use": use, "call": f"{file}:{function}", **keys}


def create_entry(name, source, candidate=None, **keys):
    engines = {"source": source, "candidate": candidate or {"use": "ort"}}
    return {
        "name": name,
        "path": "m.onnx",
        "checks": "parity",
        "reference": "source",
        "engines": engines,
    } | keys


@pytest.fixture
def run_entries(tmp_path, run):
    """Return a function that runs suite entries in one worker, and returns their cases in order."""
    build(tmp_path / "m.onnx", DOUBLE)
    (tmp_path / "net.py").write_text(NET % 2)
    return lambda *entries: list(run(json.dumps({"models": entries})).values())


def get_outcomes(cases):
    return [case.outcome for case in cases]


@pytest.fixture(params=["forked", "spawned"])
def engine_keys(request, tmp_path):
    """Engine keys for each start method. An interpreter that starts a thread is never forked."""
    if request.param == "forked":
        return {}
    (directory := tmp_path / "site").mkdir()
    (directory / "sitecustomize.py").write_text(
        "import threading\n"
        "threading.Thread(target=threading.Event().wait, name='library', daemon=True).start()\n"
    )
    return {"env": {"PYTHONPATH": str(directory)}}


@pytest.mark.parametrize(
    ("modification", "outcome"),
    [*((code, "failed") for code in MODIFICATIONS.values()), ("pass", "passed")],
    ids=[*MODIFICATIONS, "control"],
)
def test_candidate_does_not_modify_reference(tmp_path, run_entries, engine_keys, modification, outcome):
    (tmp_path / "export.py").write_text(EXPORT % modification)
    source, modified = (create_engine(name, **engine_keys) for name in ("load_source", "load_modified"))
    assert get_outcomes(run_entries(create_entry("m", source, modified))) == [outcome]


@pytest.mark.needs("python3.10")
def test_engines_are_isolated_in_python_3_10(tmp_path, run_entries, python310):
    (tmp_path / "export.py").write_text(EXPORT % MODIFICATIONS["object"])
    source, modified = (
        create_engine(name, python=str(python310)) for name in ("load_source", "load_modified")
    )
    cases = run_entries(create_entry("modified", source, modified), create_entry("control", source, source))
    assert get_outcomes(cases) == ["failed", "passed"]


@pytest.mark.parametrize("worker_count", [1, 2])
def test_entries_that_share_a_file_do_not_share_its_objects(tmp_path, cli, worker_count):
    build(tmp_path / "m.onnx", DOUBLE)
    (tmp_path / "net.py").write_text(NET % 1)
    (tmp_path / "export.py").write_text(
        "from net import model\n"
        "def load_correct():\n    model.scale = 2\n    return model\n"
        "def load_wrong():\n    return model\n"
    )
    models = [create_entry(name, create_engine(f"load_{name}")) for name in ("correct", "wrong")]
    (tmp_path / "s.yaml").write_text(json.dumps({"models": models}))
    cli("s.yaml", "-j", worker_count, "--json", "r.json")
    correct, wrong = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert (correct["outcome"], wrong["outcome"]) == ("passed", "failed")
    assert wrong["diagnosis"]["verdict"] == "files"


@pytest.mark.parametrize(("scale", "outcome"), [(2, "passed"), (3, "failed")])
@pytest.mark.parametrize("uses_pythonpath", [False, True])
def test_engines_import_their_own_directory(tmp_path, run_entries, scale, outcome, uses_pythonpath):
    """`net` is imported during the first call, after both engines have been loaded."""
    keys = {"env": {"PYTHONPATH": os.pathsep.join(str(tmp_path / name) for name in "ab")}}
    engines = []
    for name, net_scale in (("a", 2), ("b", scale)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "net.py").write_text(NET % net_scale)
        (tmp_path / name / "export.py").write_text("def load(): return lambda x: __import__('net').model(x)")
        engines.append(create_engine("load", file=f"{name}/export.py", **(keys if uses_pythonpath else {})))
    assert get_outcomes(run_entries(create_entry("m", *engines))) == [outcome]


def test_later_run_imports_an_edited_module(tmp_path, run_entries):
    (tmp_path / "export.py").write_text("from net import model\ndef load(): return model")
    entry = create_entry("m", create_engine("load"))
    assert get_outcomes(run_entries(entry)) == ["passed"]
    (tmp_path / "net.py").write_text(NET % 30)
    assert get_outcomes(run_entries(entry)) == ["failed"]


def test_diagnosis_builds_the_source_from_unmodified_modules(tmp_path):
    """A second call of `load` in one process would return a source that agrees with the file."""
    build(tmp_path / "m.onnx", DOUBLE)
    (tmp_path / "net.py").write_text(NET % 0)
    (tmp_path / "export.py").write_text("from net import model\ndef load(): model.scale += 1; return model")
    (tmp_path / "s.yaml").write_text(json.dumps({"models": [create_entry("m", create_engine("load"))]}))
    (case,) = parity_run.run(tmp_path / "s.yaml", jobs=1, diagnose=200).cases
    assert (case.outcome, case.diagnosis.verdict) == ("failed", "files")


def test_live_callable_uses_the_module_that_the_caller_imported(tmp_path, monkeypatch):
    model, x, models = build(tmp_path / "m.onnx", DOUBLE), np.ones((2, 3), np.float32), {}
    for scale in (3, 2):
        (directory := tmp_path / f"scale_{scale}").mkdir()
        (directory / "live_net.py").write_text(NET % scale)
        monkeypatch.syspath_prepend(directory)
        models[scale] = importlib.import_module("live_net")
        del sys.modules["live_net"]
    check = partial(assert_parity, model, x, engines={"ort": {}}, checks="parity", diagnose=0)
    monkeypatch.setitem(sys.modules, "live_net", models[2])
    assert check(reference=models[2].model)
    monkeypatch.setitem(sys.modules, "live_net", models[3])  # `sys.path` still leads to the other file
    with pytest.raises(ParityError) as raised:
        check(reference=models[3].model)
    assert get_outcomes(raised.value.run.cases) == ["failed"]


FAULTS = """
import os, pathlib, subprocess, sys, time

def load_source():
    with pathlib.Path(__file__).with_name("loads").open("a") as file:
        file.write("x")
    return lambda x: 2 * x

def load_faulty():
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"], start_new_session=True)
    with pathlib.Path(__file__).with_name("pids").open("a") as file:
        print(os.getpid(), helper.pid, file=file)
    return lambda x: %s
"""


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("expression", "kind", "detail"),
    [("os._exit(7)", "crash", "exit status 7"), ("time.sleep(99)", "timeout", ""), ("2 * x", None, "")],
)
def test_candidate_exit_spares_reference_and_leaves_no_process(
    tmp_path, run_entries, engine_keys, expression, kind, detail
):
    (tmp_path / "export.py").write_text(FAULTS % expression)
    source, faulty = (create_engine(name, **engine_keys) for name in ("load_source", "load_faulty"))
    cases = run_entries(
        create_entry("m", source, faulty, seed=[0, 1], timeout=2 if kind == "timeout" else 60)
    )
    faults = [case.fault and (case.fault.engine, case.fault.kind) for case in cases]
    assert faults == [kind and ("candidate", kind)] * 2
    assert all(detail in case.fault.detail for case in cases if case.fault)
    assert (tmp_path / "loads").read_text() == "x"
    pids = list(map(int, (tmp_path / "pids").read_text().split()))
    wait_until(lambda: not any(map(is_running, pids)), seconds=60)


def test_source_keeps_threads_that_the_interpreter_started(tmp_path, run_entries, engine_keys):
    (tmp_path / "export.py").write_text(
        "import threading\n"
        "def load(): return lambda x: x * (1 + any(one.name == 'library' for one in threading.enumerate()))"
    )
    cases = run_entries(create_entry("m", create_engine("load", **engine_keys)))
    assert get_outcomes(cases) == ["passed" if engine_keys else "failed"]


@linux_only
def test_fork_server_is_reused_and_replaced_after_its_exit(tmp_path, run_entries):
    (tmp_path / "export.py").write_text(
        "import os, pathlib\n"
        "def load():\n"
        "    with pathlib.Path(__file__).with_name('pids').open('a') as file:\n"
        "        print(os.getppid(), file=file)\n"
        "    return lambda x: 2 * x\n"
    )
    entries = [create_entry(name, create_engine("load")) for name in "ab"]
    assert get_outcomes(run_entries(*entries)) == ["passed"] * 2
    (server_pid,) = set(map(int, (tmp_path / "pids").read_text().split()))
    server = psutil.Process(server_pid)
    assert server.parent().ppid() == os.getpid()
    server.kill()
    wait_until(lambda: not is_running(server_pid), seconds=60)
    assert get_outcomes(run_entries(*entries)) == ["passed"] * 2


TORCH_EXPORT = """
import torch

def load_source():
    return lambda x: torch.tanh(x)

def load_patched():
    torch.tanh = torch.sigmoid
    return load_source()

def load_unseeded():
    return torch.nn.Linear(3, 3).eval()

def load_seeded():
    torch.manual_seed(0)
    return load_unseeded()
"""


@pytest.mark.needs("pytorch")
@pytest.mark.parametrize(
    ("source", "candidate", "outcome"),
    [
        ("source", "patched", "failed"),
        ("source", "source", "passed"),
        ("unseeded", "unseeded", "failed"),
        ("seeded", "seeded", "passed"),
    ],
)
def test_torch_engines_share_no_global_state(tmp_path, run_entries, source, candidate, outcome):
    (tmp_path / "export.py").write_text(TORCH_EXPORT)
    engines = (create_engine(f"load_{name}", "torch") for name in (source, candidate))
    assert get_outcomes(run_entries(create_entry("m", *engines))) == [outcome]


def create_preprocess_entry(directory, name):
    """Return an entry whose largest difference is the magnitude of a negative input."""
    build(directory / "relu.onnx", DOUBLE.replace("Add(x, x)", "Relu(x)"))
    build(directory / "abs.onnx", DOUBLE.replace("Add(x, x)", "Abs(x)"))
    (directory / "lines.txt").write_text("only\n")
    keys = {"path": "relu.onnx", "samples": {"lines": "lines.txt"}, "preprocess": "prep.py:encode"}
    return create_entry(name, {"use": "ort"}, {"use": "ort", "path": "abs.onnx"}, **keys)


def test_models_do_not_share_preprocess_state(tmp_path, run_entries):
    (tmp_path / "prep.py").write_text(
        "import numpy as np\n"
        "generator = np.random.default_rng(0)\n"
        "def encode(line): return -generator.random((2, 3), np.float32)"
    )
    first, second = run_entries(*(create_preprocess_entry(tmp_path, name) for name in "ab"))
    assert first.max_abs == second.max_abs > 0


def test_later_run_imports_an_edited_preprocess_module(tmp_path, run_entries):
    (tmp_path / "prep.py").write_text(
        "import numpy as np\nfrom net import model\ndef encode(line): return model(np.ones((2, 3), 'f'))"
    )
    entry = create_preprocess_entry(tmp_path, "m")
    assert get_outcomes(run_entries(entry)) == ["passed"]
    (tmp_path / "net.py").write_text(NET % -2)
    assert get_outcomes(run_entries(entry)) == ["failed"]


@pytest.mark.needs("pytorch")
def test_preprocess_seeds_torch(tmp_path, run_entries):
    (tmp_path / "prep.py").write_text("import torch\ndef encode(line): return -torch.rand(2, 3)")
    first, second = run_entries(*(create_preprocess_entry(tmp_path, name) for name in "ab"))
    assert first.max_abs == second.max_abs > 0
