"""Environments for other releases of a runtime. The real tract comes from the configured package index."""

import os
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from parity_run.engines import Runtime, runtime_for
from parity_run.errors import UnusableError
from parity_run.sources.environments import interpreter_for

DEMO = type("Demo", (Runtime,), {"package": "demo"})()
MAKE = [
    sys.executable,
    "-c",
    "from parity_run.sources.environments import interpreter_for\n"
    "from parity_run.engines import Runtime\n"
    "print(interpreter_for(type('Demo', (Runtime,), {'package': 'demo'})(), '1.2', offline=False))",
]


@pytest.fixture(autouse=True)
def environments(tmp_path, monkeypatch):
    monkeypatch.setenv("PARITY_RUN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "environments"


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    """A folder of tiny wheels in place of an index."""
    for name in os.environ:
        if name.startswith(("PIP_", "UV_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    folder = tmp_path / "shelf"
    folder.mkdir()
    for name, version in [("numpy", "1.0"), *(("demo", v) for v in ["1.2.0", "1.2.3", "1.20.0"])]:
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            info = f"{name}-{version}.dist-info"
            wheel.writestr(f"{name}.py", "")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", folder.as_uri())
    return folder


def release(python, package):
    code = f"import numpy, {package}, importlib.metadata as m; print(m.version('{package}'))"
    return subprocess.check_output([python, "-c", code], text=True, timeout=60).strip()


def test_an_older_tract_is_made_once_and_kept():
    python = interpreter_for(runtime_for("tract"), "0.22.1", offline=False)
    assert release(python, "tract") == "0.22.1"
    assert interpreter_for(runtime_for("tract"), "0.22.1", offline=True) == python


@pytest.mark.parametrize(("version", "found"), [("1.2", "1.2.3"), ("1.2.0", "1.2.0")])
def test_two_numbers_mean_the_newest_of_a_series(shelf, monkeypatch, version, found):
    (shelf / "constraints.txt").write_text("demo==1.20.0")
    monkeypatch.setenv("PIP_CONSTRAINT", str(shelf / "constraints.txt"))
    monkeypatch.setenv("UV_CONSTRAINT", str(shelf / "constraints.txt"))
    assert release(interpreter_for(DEMO, version, offline=False), "demo") == found


def test_offline_makes_nothing(shelf, environments):
    with pytest.raises(UnusableError, match="Run once without --offline"):
        interpreter_for(DEMO, "1.2", offline=True)
    assert not environments.exists()


def test_an_unknown_release_says_which_there_are(shelf, environments):
    with pytest.raises(UnusableError, match=r"demo 9\.9: .*1\.2\.3"):
        interpreter_for(DEMO, "9.9", offline=False)
    assert not any(path.is_dir() for path in environments.iterdir())


@pytest.mark.parametrize("version", ["", "latest", "../1", "1.2 --pre", "1.2.*"])
def test_only_a_release_number_is_taken(shelf, version):
    with pytest.raises(UnusableError, match="is not a release"):
        interpreter_for(DEMO, version, offline=False)


def test_two_runs_at_once_share_one_environment(shelf):
    runs = [subprocess.Popen(MAKE, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    (python,) = {run.communicate(timeout=240)[0].strip() for run in runs}
    assert release(python, "demo") == "1.2.3"


def test_a_kill_midway_does_not_spoil_the_next_run(shelf, environments):
    asked = threading.Event()

    class KillsTheRun(BaseHTTPRequestHandler):
        def do_GET(self):
            parent = psutil.Process(run.pid)
            for process in [parent, *parent.children(recursive=True)]:
                process.kill()
            asked.set()

    with HTTPServer(("127.0.0.1", 0), KillsTheRun) as server:
        server.timeout = 60
        index = {"PIP_NO_INDEX": "0", "PIP_INDEX_URL": f"http://127.0.0.1:{server.server_port}"}
        with subprocess.Popen(MAKE, env=os.environ | index) as run:
            server.handle_request()
    assert asked.is_set()
    python = interpreter_for(DEMO, "1.2", offline=False)
    assert release(python, "demo") == "1.2.3"
    assert [path for path in environments.iterdir() if path.is_dir()] == [python.parent.parent]
