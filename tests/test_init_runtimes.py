"""`init` on a runtime that another package registers."""

import os

import yaml

from building import build

RUNTIME = '''
from parity_run.engines import Runtime, Session


class Echo(Session):
    def run(self, inputs):
        return list(inputs.values())


class Picky(Runtime):
    """Runs an Identity whose sizes are fixed."""

    package = "picky"

    def release(self):
        return "picky 1.0"

    def open(self, request, stage):
        if not all(isinstance(size, int) for size in request.inputs[0].shape):
            raise ValueError("cannot load\\nsizes are open")
        if request.outputs[0].name != "y":
            raise ValueError("at node #7\\nsome detail\\nno kernel for {z}")
        return Echo()
'''


def test_another_packages_runtime_gets_a_prepare_or_an_expectation(cli, tmp_path, monkeypatch):
    (metadata := tmp_path / "site/picky-1.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: picky\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[parity_run.runtimes]\npicky = picky:Picky\n")
    (tmp_path / "site/picky.py").write_text(RUNTIME)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    build(tmp_path / "open.onnx", "(float[N,4] x) => (float[N,4] y) { y = Identity(x) }")
    build(tmp_path / "never.onnx", "(float[1,4] x) => (float[1,4] z) { z = Identity(x) }")
    (suite := tmp_path / "suite.yaml").write_text("defaults: {engines: {picky: {}}}\n")

    done = cli("init", "open.onnx", "never.onnx", "-o", suite)

    assert done.returncode == 0, done.stderr
    cured, refused = (entry["engines"] for entry in yaml.safe_load(suite.read_text())["models"])
    assert cured == {"picky": {"prepare": ["pin"]}}
    assert "# without this: sizes are open" in suite.read_text()
    expect = {"load_error": [r"at node #\d+[\s\S]*no kernel for \{z\}"], "reason": "no kernel for {z}"}
    assert refused == {"picky": {"expect": expect}}
    assert cli(suite).returncode == 0
