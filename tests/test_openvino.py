"""OpenVINO, beyond what tests/test_runtime_contract.py asks of every runtime."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from building import WEIGHTS, build

pytestmark = pytest.mark.needs("openvino")

WITHOUT_ANALYTICS = "import sys; sys.modules['openvino_telemetry'] = None; import openvino as ov\n"


def suite(engines, **keys):
    return json.dumps({"models": [{"path": "m.onnx", "engines": engines, **keys}]})


def python(code, folder):
    return subprocess.check_output([sys.executable, "-c", WITHOUT_ANALYTICS + code], cwd=folder, text=True)


def test_reports_name_the_precision_that_ran_and_f32_cures_a_lower_one(tmp_path, cli):
    weights = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
    build(tmp_path / "m.onnx", "(float[8,64] x) => (float[8,64] y) { y = MatMul(x, w) }", w=weights)
    code = "print(ov.Core().get_property('CPU', 'INFERENCE_PRECISION_HINT').get_type_name())"
    picked = python(code, tmp_path).strip()
    engines = {"openvino": {}, "exact": {"use": "openvino", "precision": "f32"}}
    (tmp_path / "s.yaml").write_text(suite(engines, checks="parity"))
    done = cli("s.yaml", "--json", "r.json", "--junit", "r.xml", "--html", "r.html")
    default, exact = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert (exact["outcome"], exact["details"]) == (
        "passed",
        {"exact": {"device": "CPU", "precision": "f32"}},
    )
    for text in (done.stdout, (tmp_path / "r.xml").read_text(), (tmp_path / "r.html").read_text()):
        assert f"openvino runs with device: CPU, precision: {picked}" in text
    cure = None if picked == "f32" else {"engines": {"openvino": {"precision": "f32"}}}
    assert (default["diagnosis"] and default["diagnosis"]["fix"]) == cure


def test_a_branch_does_not_hide_the_precision(tmp_path, run):
    graph = """(float[1,4] x, bool c) => (float[1,4] y) {
        y = If<then_branch=t () => (float[1,4] a) { a = MatMul(x, w) },
               else_branch=e () => (float[1,4] b) { b = MatMul(x, w) }>(c)
    }"""
    build(tmp_path / "m.onnx", graph, w=WEIGHTS)
    case = run(suite({"openvino": {}}, tolerance={"abs": 1e-5, "rel": 0}))["parity[openvino]"]
    assert (case.outcome == "passed") == (case.details["openvino"]["precision"] == "f32")


@pytest.mark.parametrize("device", ["NPU.7", "AUTO:NPU.7,CPU"])
def test_the_cpu_never_stands_in_for_a_missing_device(tmp_path, run, device):
    build(tmp_path / "m.onnx")
    case = run(suite({"openvino": {"device": device}}))["parity[openvino]"]
    assert (case.outcome, case.fault.kind) == ("error", "unavailable")
    assert "has no device NPU.7" in case.message


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_f32_never_stands_in_for_a_precision_that_the_device_lacks(tmp_path, run, precision):
    build(tmp_path / "m.onnx")
    case = run(suite({"openvino": {"precision": precision}}))["load[openvino]"]
    if case.fault:
        assert f"has no {precision}" in case.message
    else:
        assert case.details["openvino"]["precision"] == precision


@pytest.mark.parametrize(
    "graph",
    [
        "(float[4] a, float[4] b) => (float[4] y) { d = Dropout(a) y = Sub(d, b) }",
        "(float[4] unused, float[4] a, float[4] b) => (float[4] y) { d = Dropout(a) y = Sub(b, d) }",
        "(float[4] a, float[4] b) => (float[4] y, float[4] z) { z = Identity(a) y = Identity(b) }",
    ],
)
def test_inputs_are_bound_rightly_where_it_renames_or_drops_one(tmp_path, run, graph):
    build(tmp_path / "m.onnx", graph)
    cases = run(suite({"openvino": {"precision": "f32"}}, checks=["parity", "repeat", "facts"]))
    assert [case.message for case in cases.values() if case.outcome != "passed"] == []


def test_its_own_format_is_compared_with_the_onnx(tmp_path, run):
    build(tmp_path / "m.onnx")
    build(tmp_path / "other.onnx", w=[[1.0] * 4] * 4)
    python(
        "for n in 'm', 'other': ov.save_model(ov.Core().read_model(n + '.onnx'), n + '.xml', False)", tmp_path
    )
    engines = {
        name: {"use": "openvino", "precision": "f32", "path": f"{name}.xml"} for name in ("m", "other")
    }
    cases = run(suite(engines))
    assert (cases["parity[m]"].outcome, cases["parity[other]"].outcome) == ("passed", "failed")


def test_its_analytics_are_never_imported(tmp_path, cli):
    build(tmp_path / "m.onnx")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/openvino_telemetry.py").write_text("import os; os.abort()")
    path = os.pathsep.join([str(tmp_path / "site"), os.environ["PYTHONPATH"]])
    (tmp_path / "s.yaml").write_text(suite({"openvino": {"precision": "f32"}}))
    assert cli("s.yaml", env=os.environ | {"PYTHONPATH": path}).returncode == 0
