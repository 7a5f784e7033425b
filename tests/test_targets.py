"""The builds that ship: the Rust drivers that `.ci/drivers` makes, and onnxruntime-web."""

import json
import os
import re
import shutil

import numpy as np
import pytest
import yaml

from building import FAULTS, build
from conftest import ROOT
from parity_run.jobs import JobOptions
from parity_run.pipeline import NO_DIAGNOSIS
from parity_run.plan import Selection

DIST = ROOT / "drivers/rust/dist"
TRACT_BUILDS = {
    "native": [DIST / "native/parity-run-tract"],
    "wasm": [DIST / "wasm/parity-run-tract.wasm"],
    "arm": ["qemu-aarch64", "-cpu", "cortex-a76", DIST / "aarch64/parity-run-tract"],
}
TARGETS = list(yaml.safe_load((ROOT / "suites/targets.yaml").read_text())["defaults"]["engines"])
NATIVE = f"{{use: command, command: ['{DIST}/native/parity-run-tract']}}"


@pytest.fixture
def cases(cli, tmp_path):
    """Of a suite's text or file, by name, with diagnosis."""

    def run_suite(suite, *words, **options):
        if isinstance(suite, str):
            (tmp_path / "s.yaml").write_text(suite)
        cli("s.yaml" if isinstance(suite, str) else suite, *words, "--json", "r.json", **options)
        return {case["name"]: case for case in json.loads((tmp_path / "r.json").read_text())["cases"]}

    return run_suite


def test_a_target_whose_program_is_missing_is_an_error_with_the_command_that_makes_it(cases, tmp_path):
    (tmp_path / "suites").mkdir()
    shutil.copy(ROOT / "suites/targets.yaml", tmp_path / "suites")
    shutil.copytree(ROOT / "models/stand_ins", tmp_path / "models/stand_ins")
    bare = os.environ | {"PATH": str(tmp_path), "PARITY_RUN_CACHE": str(tmp_path / "cache")}
    found = cases(tmp_path / "suites/targets.yaml", "-k", "streaming and load", env=bare)
    advice = {
        "tract-native": "drivers/rust/build.sh native",
        "tract-wasm": "drivers/rust/build.sh wasm",
        "tract-arm": "drivers/rust/build.sh aarch64",
        "web-wasm": "Install Node.js",
    }
    for label, words in advice.items():
        assert found[f"load[{label}]"]["outcome"] == "error"
        assert words in found[f"load[{label}]"]["message"]


@pytest.mark.needs("drivers")
@pytest.mark.parametrize("target", TRACT_BUILDS)
def test_each_build_of_the_tract_driver_keeps_the_protocol(cli, target):
    done = cli("check-driver", "--", *TRACT_BUILDS[target])
    assert done.stdout.endswith(" ok, 0 failed, 0 refused and so unchecked\n"), done.stdout


@pytest.mark.needs("drivers")
@pytest.mark.parametrize("program", ["relu", "relu.wasm"])
def test_a_panic_in_rust_is_a_crash_in_its_own_words(run, tmp_path, program):
    build(tmp_path / "m.onnx", "(float[2] x) => (float[2] y) { y = Relu(x) }")
    np.save(tmp_path / "nan.npy", np.float32([1, np.nan]))
    found = run(f"""
        defaults:
          engines: {{mine: {{use: command, command: ['{DIST}/examples/{program}']}}}}
          checks: parity
        models:
          - {{name: nan, path: m.onnx, inputs: [{{file: nan.npy}}]}}
          - {{name: fine, path: m.onnx}}
    """)
    fault = found["nan.parity[mine]"].fault
    assert (fault.kind, fault.text) == ("crash", "the input holds NaN")
    assert "relu.rs:" in fault.detail
    assert found["fine.parity[mine]"].outcome == "passed"


@pytest.mark.needs("drivers")
def test_a_layout_bug_in_the_glue_is_red_and_blamed(cases, tmp_path):
    build(tmp_path / "m.onnx", "(float[1,3,4] x) => (float[1,3,4] y) { y = Tanh(x) }")
    buggy = f"{{use: command, command: ['{DIST}/examples/layout_bug']}}"
    found = cases(f"models: [{{path: m.onnx, checks: parity, engines: {{right: {NATIVE}, buggy: {buggy}}}}}]")
    assert (found["parity[right]"]["outcome"], found["parity[buggy]"]["outcome"]) == ("passed", "failed")
    assert found["parity[buggy]"]["diagnosis"]["blame"] == "buggy"


@pytest.mark.needs("drivers", "node", "browser", "openvino")
@pytest.mark.parametrize("label", TARGETS)
def test_the_shipped_suite_passes_on_each_target(pipeline, label):
    plan = pipeline.plan([ROOT / "suites/targets.yaml"], Selection(engines=(label,), strict=True))
    found = pipeline.run(plan, JobOptions(strict=True), NO_DIAGNOSIS).cases
    assert [case.message for case in found if case.outcome != "passed"] == []
    compared = {case.model for case in found if case.engine == label and case.compared}
    assert compared == {
        "silero_vad",
        "powerset",
        *(path.stem for path in (ROOT / "models/stand_ins").iterdir()),
    }


@pytest.mark.needs("drivers")
def test_the_first_suite_of_the_rust_page_passes(run, tmp_path):
    build(tmp_path / "model.onnx")
    (tmp_path / "drivers").symlink_to(ROOT / "drivers")
    page = (ROOT / "docs/guides/test-a-rust-build.md").read_text("utf-8")
    found = run(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    assert {case.outcome for case in found.values()} == {"passed"}
    assert found["parity[native]"].versions["native"].startswith("tract 0.23.")


@pytest.mark.needs("node", "browser")
def test_a_wrong_convolution_on_webgpu_is_named_blamed_and_cured(cases):
    engines = "{gpu: {use: ort-web, backend: webgpu, version: 1.31.1}, cpu: {use: ort-web, version: 1.31.1}}"
    suite = f"models: [{{path: '{FAULTS}/webgpu_conv/model.onnx', checks: parity, engines: {engines}}}]"
    found = cases(suite, "--budget", "200")
    assert (found["parity[cpu]"]["outcome"], found["parity[gpu]"]["outcome"]) == ("passed", "failed")
    assert int(found["parity[gpu]"]["details"]["gpu"]["webgpu_nodes"]) > 0
    diagnosis = found["parity[gpu]"]["diagnosis"]
    assert (diagnosis["blame"], diagnosis["nodes"]) == ("gpu", ["n3"])
    assert diagnosis["fix"] == {"engines": {"gpu": {"layout": "NCHW"}}}


@pytest.mark.needs("node", "browser")
def test_a_fallback_to_the_cpu_never_passes_as_webgpu(run, tmp_path):
    build(tmp_path / "none.onnx", "(float[2,2] x) => (float y) { y = Det(x) }")
    build(tmp_path / "some.onnx", "(float[2,2] x) => (float y) { a = Tanh(x) y = Det(a) }")
    found = run("""
        defaults: {engines: {gpu: {use: ort-web, backend: webgpu}}, checks: parity}
        models:
          - {path: none.onnx, engines: {gpu: {expect: {load_error: WebGPU}}}}
          - {path: some.onnx}
    """)
    assert found["none.parity[gpu]"].outcome == "error"
    assert "no node of the model would run on WebGPU" in found["none.parity[gpu]"].message
    assert found["some.parity[gpu]"].outcome == "passed"
    told = found["some.parity[gpu]"].details["gpu"]
    assert (told["webgpu_nodes"], told["cpu_nodes"], told["cpu_operators"]) == ("1", "1", "Det")


@pytest.mark.needs("node")
def test_ort_web_takes_another_release_and_says_what_it_lacks(cases, tmp_path):
    build(tmp_path / "m.onnx")
    suite = """
models:
  - path: m.onnx
    checks: parity
    engines:
      old: {use: ort-web, version: 1.22.0}
      unknown: {use: ort-web, version: 0.0.7}
      gpu: {use: ort-web, backend: webgpu, browser: no-such-browser}
"""
    found = cases(suite)
    assert found["parity[old]"]["outcome"] == "passed", found["parity[old]"]["message"]
    assert found["parity[old]"]["versions"]["old"] == "onnxruntime-web 1.22.0"
    assert "cannot make an environment with onnxruntime-web 0.0.7" in found["parity[unknown]"]["message"]
    assert "cannot start no-such-browser" in found["parity[gpu]"]["message"]
    offline = cases(suite, "--offline")
    assert offline["parity[old]"]["outcome"] == "passed"
    assert "--offline forbids" in offline["parity[unknown]"]["message"]
