"""What Windows and macOS need, as far as any system can show it."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run.plan import Selection, make_plan
from parity_run.process.child import Child
from parity_run.shell import command_line
from parity_run.suite import load_suites

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


@linux_only
def test_record_closes_the_file_before_it_replaces_it(tmp_path, cli):
    build(tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx, golden: g.npz}]")
    np.savez(tmp_path / "g.npz", x=np.ones((1, 4), np.float32))
    (tmp_path / "sitecustomize.py").write_text(
        "import glob, os, sys\n"
        "def as_windows(event, arguments):\n"
        "    if event == 'os.rename' and str(arguments[1]).endswith('g.npz'):\n"
        "        open('watched', 'w').close()\n"
        "        if str(arguments[1]) in map(os.path.realpath, glob.glob('/proc/self/fd/*')):\n"
        "            raise PermissionError(13, 'in use')\n"
        "sys.addaudithook(as_windows)\n"
    )
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    done = cli("record", "s.yaml", "--force", env=os.environ | {"PYTHONPATH": path})
    assert (done.returncode, "keeping the stored x" in done.stdout) == (0, True)
    assert (tmp_path / "watched").exists()


@linux_only
def test_a_childs_folder_is_unmapped_before_it_is_removed(monkeypatch):
    child, remove, mapped = Child("parity_run.sessions.transports.in_process"), shutil.rmtree, []

    def look_and_remove(folder, **options):
        mapped.append(folder in Path("/proc/self/maps").read_text())
        remove(folder, **options)

    assert child.scratch in Path("/proc/self/maps").read_text()
    monkeypatch.setattr(shutil, "rmtree", look_and_remove)
    child.close()
    assert mapped == [False]


def test_a_rerun_command_suits_the_shells_of_windows(tmp_path, monkeypatch):
    monkeypatch.setattr("parity_run.shell.sys", SimpleNamespace(platform="win32"))
    monkeypatch.chdir(tmp_path)
    Path("my s.yaml").write_text("{name: s, models: [{path: m.onnx}]}")
    (job,) = make_plan(load_suites([Path("my s.yaml")]), Selection(strict=True)).jobs
    assert job.command_for("s.m.parity[tract]") == 'parity-run "my s.yaml" --strict -k "s.m.parity[tract]"'
    words = ["C:\\suites\\s.yaml", "a&b", "a,b", "--engine=v0.22", "$(x)", 'it\'s "so"']
    assert command_line(words) == """C:\\suites\\s.yaml "a&b" "a,b" "--engine=v0.22" '$(x)' 'it''s "so"'"""


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell's rules")
@given(st.lists(st.text()))
def test_a_posix_shell_gets_the_same_words(words):
    assert shlex.split(command_line(words)) == words


def test_report_expands_a_pattern_that_the_shell_left(tmp_path, cli):
    shards = Path(__file__).parent / "release_0_1"
    whole = cli("report", shards / "shard_1.json", shards / "shard_2.json")
    expanded = cli("report", shards / "shard_*.json")
    assert whole.stdout and (expanded.returncode, expanded.stdout) == (whole.returncode, whole.stdout)
    done = cli("report", "none*.json")
    assert (done.returncode, "none*.json" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["record", "s.yaml"], "would both write"),
        (["record", "list.yaml"], "are one file here"),
        (["s.yaml", "--json", "out", "--junit", "OUT"], "already reads or writes"),
    ],
)
def test_on_macos_names_that_differ_in_case_are_one_file(tmp_path, words, told):
    build(tmp_path / "m.onnx")
    suite = "models: [{path: m.onnx, golden: g.npz}, {name: b, path: m.onnx, golden: G.npz}]"
    (tmp_path / "s.yaml").write_text(suite)
    (tmp_path / "list.yaml").write_text("models: [{path: m.onnx, golden: [g.npz, G.npz]}]")
    code = (
        "import types; from parity_run import cli, files; "
        "files.sys = types.SimpleNamespace(platform='darwin'); raise SystemExit(cli.main())"
    )
    done = subprocess.run([sys.executable, "-c", code, *words], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, told in done.stderr) == (2, True)


def test_telemetry_is_turned_off_by_call_too_since_older_releases_for_windows_ignore_the_variable():
    code = (
        "import onnxruntime; from parity_run.engines.ort.library import library; "
        "onnxruntime.disable_telemetry_events = lambda: print('off'); library()"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "off"
