"""ONNX Runtime as users configure it. Each setting is shown to change what runs."""

import json
import os
import re
import shutil
from pathlib import Path

import onnx
import onnxruntime
import pytest

from building import build
from parity_run.engines.ort.options import OrtOptions
from parity_run.execute.job_files import files_of, moved
from parity_run.plan import Selection, make_plan
from parity_run.suite import SuiteError, load_suites

CPU = "CPUExecutionProvider"


def suite(engines, **keys):
    return json.dumps({"models": [{"path": "m.onnx", "engines": engines, **keys}]})


def test_a_session_entry_reaches_the_session(tmp_path, run):
    build(tmp_path / "m.onnx")
    attributes = {"execution_mode": "parallel", "enable_mem_pattern": False, "inter_op_num_threads": 2}
    engines = {
        "exact": {"use": "ort", "session": attributes, "provider_options": {CPU: {"use_arena": 0}}},
        "no-cpu": {"use": "ort", "session": {"session.disable_cpu_ep_fallback": True}},
    }
    cases = run(suite(engines))
    assert cases["parity[exact]"].max_abs == 0
    assert "disabled fallback to the CPU" in cases["load[no-cpu]"].message


def test_provider_options_go_to_the_first_provider_or_to_the_one_named():
    options = OrtOptions(providers=("A", "B", CPU), provider_options={"x": "1", "B": {"y": "2"}})
    assert [options.options_of(name) for name in options.providers] == [{"x": "1"}, {"y": "2"}, {}]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"session": {"enable_mem_patern": True}}, 'Did you mean "enable_mem_pattern"'),
        ({"session": {"graph_optimization_level": 0}}, "write the engine's `optimization`"),
        ({"session": {"execution_mode": "fast"}}, "sequential or parallel"),
        ({"provider_options": {"CUDAExecutionProvider": {"device_id": 1}}}, "not among the `providers`"),
    ],
)
def test_a_setting_that_would_be_passed_over_is_refused(tmp_path, keys, words):
    (tmp_path / "s.yaml").write_text(suite({"ort": keys}))
    with pytest.raises(SuiteError, match=words):
        load_suites([tmp_path / "s.yaml"])


def load_session_keys(directory, *keys):
    (directory / "s.yaml").write_text(suite({"ort": {"session": dict.fromkeys(keys, 1)}}))
    load_suites([directory / "s.yaml"])


@pytest.mark.parametrize(
    ("key", "intended"),
    [
        ("session.x64quantprecison", "session.x64quantprecision"),
        ("session.x64_quant_precision", "session.x64quantprecision"),
        ("sesion.disable_prepacking", "session.disable_prepacking"),
        ("Session.DisablePrepacking", "session.disable_prepacking"),
        ("session.disable_prepack", "session.disable_prepacking"),
        ("session.disable_cpu_fallback", "session.disable_cpu_ep_fallback"),
        ("session.intra_op_allow_spinning", "session.intra_op.allow_spinning"),
        ("session.enable_gelu_approximation", "optimization.enable_gelu_approximation"),
        ("ep.context_enabled", "ep.context_enable"),
        ("ep.cuda.use_tf23", "ep.cuda.use_tf32"),
    ],
)
def test_near_miss_of_a_session_key_is_rejected(tmp_path, key, intended):
    with pytest.raises(SuiteError, match=f'Did you mean "{intended}"'):
        load_session_keys(tmp_path, key)
    load_session_keys(tmp_path, intended)


@pytest.mark.parametrize(
    "key",
    [
        "session.enable_quant_qdq",  # removed from ONNX Runtime
        "session.use_memory_mapped_ort_model",
        "session.some_future_option",
        "ep.cann.use_arena",
        "ep.cudaexecutionprovider.use_tf32",
        "my_operator.log_id",
    ],
)
def test_valid_or_unrelated_session_key_is_accepted(tmp_path, key):
    load_session_keys(tmp_path, key)


def test_session_keys_of_the_installed_library_are_accepted(tmp_path):
    library = Path(onnxruntime.capi.onnxruntime_pybind11_state.__file__).read_bytes()
    keys = re.findall(rb"\0((?:session|optimization|mlas|ep)\.[a-z0-9_.]*[a-z0-9])(?=\0)", library)
    assert b"session.x64quantprecision" in keys
    load_session_keys(tmp_path, *map(bytes.decode, keys))


def test_an_ort_file_is_compared_with_its_onnx(tmp_path, run):
    for name, more in (("m", {}), ("other", {"w": [[1.0] * 4] * 4})):
        settings = onnxruntime.SessionOptions()
        settings.optimized_model_filepath = str(tmp_path / f"{name}.ort")
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        onnxruntime.InferenceSession(build(tmp_path / f"{name}.onnx", **more), settings, [CPU])
    engines = {"mobile": {"use": "ort", "path": "m.ort"}, "stale": {"use": "ort", "path": "other.ort"}}
    cases = run(suite(engines))
    assert (cases["parity[mobile]"].outcome, cases["parity[stale]"].outcome) == ("passed", "failed")


@pytest.mark.needs("python3.10")
def test_custom_operators_come_from_a_library_beside_the_suite_that_names_it(tmp_path, run, python310):
    """onnxruntime-extensions has no wheel for Python 3.14."""
    [library] = python310.parents[1].glob("lib/*/site-packages/onnxruntime_extensions/_extensions_pydll*.so")
    (tmp_path / "base").mkdir()
    shutil.copy(library, tmp_path / "base/ops.so")
    (tmp_path / "base/base.yaml").write_text(
        f"defaults: {{engines: {{ort: {{custom_ops: ops.so, python: '{python310}'}}}}}}"
    )
    graph = "(float[4] x) => (float[4] y, float[4] z) { y, z = ai.onnx.contrib.NegPos(x) }"
    model = onnx.load(build(tmp_path / "m.onnx", graph))
    model.opset_import.add(domain="ai.onnx.contrib", version=1)
    onnx.save(model, tmp_path / "m.onnx")
    cases = run(f"""
        extends: base/base.yaml
        models:
          - path: m.onnx
            engines:
              with: {{use: ort, custom_ops: [base/ops.so], python: '{python310}'}}
              without: {{use: ort}}
    """)
    assert cases["parity[with]"].outcome == "passed"
    assert cases["load[without]"].outcome == "failed"


@pytest.mark.parametrize("library", ["absent.so", "m.onnx"])
def test_a_library_that_does_not_load_is_an_error_that_no_expectation_excuses(tmp_path, run, library):
    build(tmp_path / "m.onnx")
    case = run(suite({"it": {"use": "ort", "custom_ops": library, "expect": {"load_error": "."}}}))[
        "load[it]"
    ]
    assert case.outcome == "error"
    assert library in case.message


def test_a_library_goes_to_a_cluster_and_a_launcher_does_not(tmp_path):
    for name in ("m.onnx", "ops.so", "wrap"):
        build(tmp_path / name)
    (tmp_path / "s.yaml").write_text(suite({"ort": {"custom_ops": "ops.so", "launcher": ["./wrap"]}}))
    (job,) = make_plan(load_suites([tmp_path / "s.yaml"]), Selection()).jobs
    assert sorted(map(os.path.basename, files_of(job))) == ["m.onnx", "ops.so"]
    engine = moved(job, lambda path: f"/there{path}").engines["ort"]
    assert (engine.files, engine.launcher) == ([f"/there{tmp_path}/ops.so"], (f"{tmp_path}/wrap",))


@pytest.mark.needs("python3.10")
@pytest.mark.parametrize("version", ["1.17.3", "1.18.0"])
def test_a_release_that_needs_numpy_1_gets_it(tmp_path, run, version):
    build(tmp_path / "m.onnx")
    case = run(suite({"old": {"use": "ort", "version": version}}))["parity[old]"]
    assert (case.outcome, case.versions["old"]) == ("passed", f"onnxruntime {version}")
