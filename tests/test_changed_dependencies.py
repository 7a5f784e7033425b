"""`--changed` reruns a model after an edit to a plug-in's code or to indirectly located weights."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import onnx
import pytest

import parity_run
from building import WEIGHTS, build
from parity_run import write_report
from site_path import python_path_with

WEIGHTS_DIRECTORY = "session.model_external_initializers_file_folder_path"
PLUGIN = """\
from parity_run.engines import Runtime, Session, runtime_for
from parity_run.engines.protocol import Build
from dataclasses import replace

class OffsetSession(Session):
    def __init__(self, request, stage):
        ort = runtime_for("ort")
        self.session = ort.open(replace(request, options=ort.plainest()), stage)

    def run(self, inputs):
        {statement}
        return [values + OFFSET for values in self.session.run(inputs)]

class Offset(Runtime):
    package = ""

    def release(self):
        return "offset 1.0"

    def open(self, request, stage):
        return OffsetSession(request, stage)

    def build(self, options):
        return Build(("onnxruntime",))
"""
CONSTANT = "OFFSET = 0"
PLUGIN_LAYOUTS = {
    "module": {"offset.py": PLUGIN.format(statement=CONSTANT)},
    "package": {
        "offset/__init__.py": PLUGIN.format(statement="from .inner.constants import OFFSET"),
        "offset/inner/constants.py": CONSTANT,
    },
    "sibling modules": {
        "offset.py": PLUGIN.format(statement="import os, offset_a as a; OFFSET = a.OFFSET"),
        "offset_a.py": "from offset_b import OFFSET",
        "offset_b.py": CONSTANT,
    },
    "base class in a namespace package": {
        "offset.py": "import importlib\nclass Offset(importlib.import_module('base.runtime').Offset): pass",
        "base/runtime.py": PLUGIN.format(statement=CONSTANT),
    },
}


def install_plugin(directory, files):
    metadata = {
        "offset-1.0.dist-info/METADATA": "Name: offset\nVersion: 1.0\n",
        "offset-1.0.dist-info/entry_points.txt": "[parity_run.runtimes]\noffset = offset:Offset\n",
        "offset-1.0.dist-info/RECORD": "".join(f"{name},,\n" for name in files),
    }
    for name, text in (files | metadata).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def break_plugin(directory, files):
    for name, text in files.items():
        (directory / name).write_text(text.replace(CONSTANT, "OFFSET = 10"))


@pytest.fixture
def run_plugin_suite(tmp_path):
    """Return a function that runs the suite against its first run, and returns (outcome, reused)."""
    build(tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx, checks: parity, engines: {offset: {}}}]")

    def run_suite(python_path, python=sys.executable):
        has_baseline = (tmp_path / "base.json").exists()
        report = "new.json" if has_baseline else "base.json"
        command = [python, "-m", "parity_run", "s.yaml", "--no-diagnose", "--json", report]
        command += ["--baseline", "base.json", "--changed"] if has_baseline else []
        env = os.environ | {"PYTHONPATH": python_path_with(python_path)}
        subprocess.run(command, cwd=tmp_path, env=env, timeout=240, check=False)
        (case,) = json.loads((tmp_path / report).read_text())["cases"]
        return case["outcome"], case["reused"]

    return run_suite


@pytest.mark.parametrize("layout", PLUGIN_LAYOUTS)
def test_edit_to_plugin_code_reruns(tmp_path, run_plugin_suite, layout):
    install_plugin(site := tmp_path / "site", PLUGIN_LAYOUTS[layout])
    assert run_plugin_suite(site) == ("passed", False)
    (site / "unrelated.py").touch()
    site = site.rename(tmp_path / "moved")
    assert run_plugin_suite(site) == ("passed", True)
    break_plugin(site, PLUGIN_LAYOUTS[layout])
    assert run_plugin_suite(site) == ("failed", False)


def test_edit_to_sibling_module_in_site_packages_reruns(tmp_path, run_plugin_suite):
    venv.create(prefix := tmp_path / "venv", symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": str(prefix), "platbase": str(prefix)})
    site, python = Path(paths["purelib"]), Path(paths["scripts"], "python")
    (site / "parent.pth").write_text("\n".join(sys.path))
    install_plugin(site, files := PLUGIN_LAYOUTS["sibling modules"])
    assert run_plugin_suite(tmp_path / "none", python) == ("passed", False)
    assert run_plugin_suite(tmp_path / "none", python) == ("passed", True)
    break_plugin(site, files)
    assert run_plugin_suite(tmp_path / "none", python) == ("failed", False)


def test_plugin_in_zip_archive_is_never_reused(tmp_path, run_plugin_suite):
    install_plugin(tmp_path / "site", PLUGIN_LAYOUTS["module"])
    archive = shutil.make_archive(tmp_path / "plugin", "zip", tmp_path / "site")
    assert [run_plugin_suite(archive) for _ in range(2)] == [("passed", False)] * 2


def build_external_model(location, weights_path):
    """Write models/m.onnx, whose weights have `location`, and store the weights at `weights_path`."""
    model = onnx.load(build("models/m.onnx"))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    Path("models/m.onnx").write_bytes(model.SerializeToString())
    Path(weights_path).parent.mkdir(exist_ok=True)
    Path(weights_path).write_bytes(WEIGHTS.tobytes())


def save_baseline(session):
    engine = {"use": "ort", "path": "models/m.onnx", "session": session}
    model = {"path": str(build("inline.onnx")), "checks": "parity", "engines": {"external": engine}}
    Path("s.yaml").write_text(json.dumps({"models": [model]}))
    write_report("json", run := parity_run.run("s.yaml", diagnose=0), "base.json")
    return run


def run_changed():
    (case,) = parity_run.run("s.yaml", baseline="base.json", changed=True, diagnose=0).cases
    return case.outcome, case.reused


@pytest.mark.parametrize(
    ("location", "weights_path", "session"),
    [
        ("inner/../w.data", "models/w.data", {}),
        ("../models/w.data", "models/w.data", {}),
        ("w.data", "store/w.data", {WEIGHTS_DIRECTORY: "store"}),
        ("w.data", "store/w.data", {WEIGHTS_DIRECTORY: "models/../store"}),
    ],
)
def test_edit_to_external_weights_reruns(tmp_path, monkeypatch, location, weights_path, session):
    monkeypatch.chdir(tmp_path)
    os.makedirs("models/inner")
    build_external_model(location, weights_path)
    save_baseline(session)
    assert run_changed() == ("passed", True)
    Path(weights_path).write_bytes((-WEIGHTS).tobytes())
    assert run_changed() == ("failed", False)


def test_weights_outside_model_directory_are_not_hashed_and_prevent_reuse(tmp_path, monkeypatch):
    """ONNX Runtime rejects this location now, but the versions that `version` can install may accept it."""
    monkeypatch.chdir(tmp_path)
    build_external_model("../w.data", "w.data")
    record = save_baseline({}).models["s.inline"]
    assert ([file.path for file in record.files], record.fingerprint) == (
        ["inline.onnx", "models/m.onnx"],
        None,
    )


@pytest.mark.parametrize(
    ("session", "is_reused"),
    [
        ({"session.node_partition_config_file": "partition.json"}, False),
        ({"session.x64quantprecision": 1}, True),
    ],
)
def test_session_entry_that_names_another_file_prevents_reuse(tmp_path, monkeypatch, session, is_reused):
    monkeypatch.chdir(tmp_path)
    build("models/m.onnx")
    save_baseline(session)
    assert run_changed() == ("passed", is_reused)
