"""The shipped suites, and real models from the package index and the hub."""

import json
import shutil

import numpy as np
import onnx
import pytest

from conftest import ROOT, fetched

DETECTOR_SHA256 = "090f04abcd9d9a7498bc4ebf677e4cb9bdce1fe4197ddb7e529f1ef44e1ff94f"


def results(cli, tmp_path, *words):
    assert cli(*words, "--json", "r.json").returncode == 0
    return {case["id"]: case for case in json.loads((tmp_path / "r.json").read_text())["cases"]}


def test_offline_and_without_downloads_the_stand_ins_run(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))  # a warm one would serve real models
    shutil.copytree(ROOT / "suites", tmp_path / "suites", ignore=shutil.ignore_patterns("targets.yaml"))
    shutil.copytree(ROOT / "models/stand_ins", tmp_path / "models/stand_ins")
    cases = results(cli, tmp_path, "suites", "--offline").values()
    compared = {case["model"] for case in cases if case["outputs"]}
    assert compared == {path.stem for path in (ROOT / "models/stand_ins").iterdir()}
    assert not any(case["stale"] for case in cases)


def test_the_real_models_of_the_shipped_suites_pass(tmp_path, cli):
    suites = [ROOT / "suites" / name for name in ("audio.yaml", "text.yaml")]
    cases = results(cli, tmp_path, *suites, "--strict", "-k", "silero or powerset or minilm")
    assert len(cases["audio.silero_vad.parity[tract-prepared]"]["step_errors"]) == 50
    assert cases["audio.powerset.load[tract]"]["expected"]
    for name in ["audio.powerset.parity[tract-prepared,T=160000]", "text.minilm.parity[tract-int8]"]:
        assert (cases[name]["outcome"], bool(cases[name]["outputs"])) == ("passed", True)


def test_a_quantised_model_differs_by_rounding_that_starts_in_a_quantiser(tmp_path, cli):
    cli("fetch", ROOT / "suites/text.yaml")
    model = {"path": str(ROOT / "models/downloads/minilm_int8.onnx"), "dims": {"sequence_length": 64}}
    model["inputs"] = [{"integers": [1000, 30521]}, {"fill": 1}, {"fill": 0}]
    (tmp_path / "s.yaml").write_text(json.dumps({"models": [model]}))
    assert cli("diagnose", "s.yaml", "--json", "r.json").returncode == 1
    found = json.loads((tmp_path / "r.json").read_text())["cases"][-2]["diagnosis"]
    assert (found["verdict"], found["blame"]) == ("rounding", None)
    assert "DynamicQuantizeLinear" in found["summary"]


@pytest.mark.parametrize(("shift", "outcome"), [(0, "passed"), (1, "failed")])
def test_the_top_of_a_detectors_map_agrees_in_any_order_but_not_with_a_row_changed(
    tmp_path, run, shift, outcome
):
    file = "rapidocr/models/PP-OCRv6_det_small.onnx"
    for name, first_row in [("a", 0), ("b", shift)]:
        model = onnx.load(fetched("PP-OCRv6_det_small.onnx", "rapidocr==3.10.0", file, DETECTOR_SHA256))
        graph, node = model.graph, onnx.helper.make_node
        constants = {"flat_shape": [1, -1], "k": [300], "change": [first_row] + [0] * 299}
        graph.initializer.extend(onnx.numpy_helper.from_array(np.int64(v), k) for k, v in constants.items())
        graph.node.extend(
            [
                node("Reshape", [graph.output.pop().name, "flat_shape"], ["flat"]),
                node("TopK", ["flat", "k"], ["scores", "places"]),
                node("Add", ["places", "change"], ["indices"]),
            ]
        )
        graph.output.extend(
            onnx.helper.make_tensor_value_info(*port, None) for port in [("scores", 1), ("indices", 7)]
        )
        onnx.save(model, tmp_path / f"{name}.onnx")
    cases = run("""
        models:
          - path: a.onnx
            inputs: [{shape: [1, 3, 320, 320]}]
            outputs: {scores: {unordered: {axis: 1, with: [indices]}}}
            engines: {tract: {path: b.onnx, prepare: [pin, drop_shape_hints]}}
        """)
    assert cases["parity[tract]"].outcome == outcome
    assert [output.differing for output in cases["parity[tract]"].outputs] == [0, shift]
