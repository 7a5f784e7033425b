"""Linux on Arm has no wheel of tract."""

import json
import os
import tomllib

import pytest
from packaging.requirements import Requirement

from building import build
from conftest import ROOT
from site_path import python_path_with


@pytest.mark.parametrize(
    ("machine", "wanted"),
    [("x86_64", True), ("AMD64", True), ("arm64", True), ("aarch64", False), ("ARM64", False)],
)
def test_tract_is_required_only_where_it_has_a_wheel(machine, wanted):
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (tract,) = (one for one in map(Requirement, required) if one.name == "tract")
    assert tract.marker.evaluate({"platform_machine": machine}) == wanted


@pytest.mark.parametrize("target", ["s.yaml", "m.onnx"])
def test_its_cases_say_to_use_the_driver_and_the_others_run(tmp_path, cli, target):
    build(tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx}]")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/tract.py").write_text("raise ModuleNotFoundError(\"No module named 'tract'\")")
    environment = os.environ | {"PYTHONPATH": python_path_with(tmp_path / "site")}
    done = cli(target, "--engine", "tract", "--engine", "onnx-reference", "--json", "r.json", env=environment)
    cases = {case["name"]: case for case in json.loads((tmp_path / "r.json").read_text())["cases"]}
    assert (done.returncode, cases["parity[onnx-reference]"]["outcome"]) == (1, "passed")
    assert cases["parity[tract]"]["outcome"] == "error"
    assert "build the tract driver" in cases["parity[tract]"]["message"]
