import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import psutil
import pytest

import parity_run
from building import FAULTS, WEIGHTS, build
from parity_run import ParityError, UsageError, assert_parity, compare_arrays
from parity_run.report import FORMATS

SCALED = (
    "(float[N,3] x, float scale, int64[1] n) => (float[N,3] y, int64[1] m) { y = Mul(x, scale) m = Neg(n) }"
)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("m.onnx")


def script(tmp_path, text):
    (tmp_path / "script.py").write_text(textwrap.dedent(text))
    return subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE, text=True)


def test_the_public_names():
    assert parity_run.__all__ == [
        *("CaseResult", "Comparison", "ParityError", "Run", "UsageError"),
        *("assert_parity", "compare_arrays", "run", "write_report"),
    ]
    assert all(getattr(parity_run, name).__name__ == name for name in parity_run.__all__)
    assert not hasattr(parity_run, "assert_parrity")


def test_a_script_with_no_guard_is_left_as_it_was(tmp_path):
    process = script(
        tmp_path,
        """
        import gc, os, signal, sys
        before = set(sys.modules)
        import parity_run
        print(*set(sys.modules) - before)

        def state():
            handlers = [signal.getsignal(number) for number in signal.valid_signals()]
            return handlers, dict(os.environ), gc.isenabled(), gc.get_freeze_count(), os.getcwd()

        before = state()
        print(parity_run.assert_parity("m.onnx").exit_code, state() == before)
        print({"onnx", "onnxruntime", "tract"} & set(sys.modules))
        """,
    )
    assert process.communicate(timeout=120)[0].splitlines() == ["parity_run", "0 True", "set()"]


def test_ctrl_c_propagates_and_leaves_no_worker(tmp_path):
    process = script(
        tmp_path,
        f"""
        import parity_run, sys
        try:
            parity_run.assert_parity({str(FAULTS / "optimiser_hang/model.onnx")!r}, dims={{}}, checks="load")
        except KeyboardInterrupt:
            import psutil
            print("interrupted", psutil.Process().children())
        """,
    )
    parent = psutil.Process(process.pid)
    while not any(child.cpu_times().user > 1 for child in parent.children()):
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.1)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[0] == "interrupted []\n"


def test_arrays_of_any_layout_reach_the_engines_unchanged_also_from_a_thread():
    x = np.asfortranarray(np.arange(6).reshape(2, 3).astype(">f4"))[::-1]
    model = onnx.load(build("scaled.onnx", SCALED))
    with ThreadPoolExecutor() as threads:
        run = threads.submit(assert_parity, model, {"n": [7], "scale": 0.1, "x": x}).result()
    y, m = next(case for case in run.cases if case.compared).outputs
    assert sorted(got for _, got in y.sketch.points) == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5])
    assert (y.shape, m.sketch.points) == ([2, 3], [(-7, -7)])


def test_a_mismatch_raises_with_the_run(tmp_path):
    engines = {"tract": {"path": build(tmp_path / "other.onnx", w=WEIGHTS + 1)}}
    with pytest.raises(ParityError, match=r'FAILED .*parity\[tract\]\noutput "y": 4 of 4') as raised:
        assert_parity(tmp_path / "m.onnx", np.full((1, 4), 0.1), engines=engines, diagnose=0)
    assert raised.value.run.counts["failed"] == 1
    assert "Rerun" not in str(raised.value)
    with pytest.warns(UserWarning, match="all zeros would have passed"):
        assert_parity("m.onnx", [{"fill": 0.1}], engines=engines, tolerance={"abs": np.float32(3)})


@pytest.mark.parametrize(
    ("model", "settings", "said"),
    [
        ("m.onx", {}, "no model file at .*m.onnx"),
        ("m.onnx", {"skip": "later"}, "nothing was compared"),
        ("m.onnx", {"checks": ["load"]}, "nothing was compared"),
        ("m.onnx", {"outputs": {"y": {"ignore": True}}}, "FAILED"),
        ("m.onnx", {"inputs": {"z": np.zeros((1, 4))}}, "ERROR"),
        ("m.onnx", {"inputs": {"x": np.zeros((4, 4))}}, "\ninputs.x: the array has the shape"),
    ],
)
def test_it_never_passes_without_comparing(model, settings, said):
    with pytest.raises(ParityError, match=said):
        assert_parity(model, diagnose=0, **settings)


def test_a_wrong_call_is_a_usage_error():
    with pytest.raises(UsageError, match=r'^assert_parity: .*"tolerence". Did you mean "tolerance"'):
        assert_parity("m.onnx", tolerence={"abs": 1})
    with pytest.raises(UsageError, match="expected a path or an onnx"):
        assert_parity(b"m.onnx")
    with pytest.raises(UsageError, match="inputs: x: expected numbers"):
        assert_parity("m.onnx", {"x": None})
    with pytest.raises(UsageError, match='"atol"'):
        compare_arrays([1.0], [1.0], atol=1)
    with pytest.raises(UsageError, match="no such file"):
        parity_run.run("absent.yaml")
    with pytest.raises(UsageError, match="shard"):
        parity_run.run("absent.yaml", shard=(0, 2))


def test_run_selects_and_its_result_makes_a_report(tmp_path):
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx, tags: small}, {path: absent.onnx}]")
    run = parity_run.run("s.yaml", tags="small", engines="tract", keywords="not load")
    assert [(case.id, case.outcome) for case in run.cases] == [
        ("s.m.parity[tract]", "passed"),
        ("s.m.probe[tract]", "passed"),
    ]
    assert repr(run).startswith("<Run: 2 passed, 0 failed")
    for format in FORMATS:
        parity_run.write_report(format, run, tmp_path / format)
        assert "2 passed" in (text := (tmp_path / format).read_text("utf-8")) or "parity[tract]" in text


def test_a_comparison_is_true_only_where_values_agree():
    ones = np.ones((2, 3), np.float32)
    assert compare_arrays(ones.astype(">f4"), np.asfortranarray(ones) + 1e-4)
    assert compare_arrays(1.5, 1.0, abs=0.6)
    assert compare_arrays(np.array(["a"], object), ["a"])
    assert not compare_arrays(ones + 1e-4, ones, preset="close")
    assert not compare_arrays(ones, ones.T)
    assert not compare_arrays([np.nan], [np.nan], allow_nan=True)
    assert not compare_arrays([], [])
    assert "got 2.0, expected 1.0" in repr(compare_arrays([1.0, 2.0], [1.0, 1.0]))


def test_a_run_is_true_only_where_it_would_exit_with_zero(tmp_path):
    build(tmp_path / "m.onnx")
    (suite := tmp_path / "s.yaml").write_text("models: [{path: m.onnx, outputs: {y: {shape: [9]}}}]")
    assert [bool(parity_run.run(suite, keywords=words)) for words in ("load", "parity", "none")] == [
        True,
        False,
        False,
    ]
