"""`speed`. No test here depends on how quick the machine is: the limits are far from any real time."""

import json
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run.checks.speed.budget import Figures
from parity_run.checks.speed.stopwatch import Times, measure
from parity_run.spec import Speed

AUDIO = "(float[1,T] x) => (float[1,T] y) { y = Neg(x) }"
FEATURES = "(float[1,80,50] x) => (float[1,80,50] y) { y = Neg(x) }"
UNKNOWN = "(float[4,2,2] x) => (float[4] y) { y = Det(x) }"


def suite(keys):
    return f"models: [{{path: m.onnx, checks: [parity], {keys}}}]"


def test_a_budget_that_holds_reports_warmed_figures(tmp_path, run):
    build(tmp_path / "m.onnx")
    cases = run(suite("speed: {max_ratio: 1e6, max_seconds: 100}"))
    assert list(cases) == ["parity[tract]", "speed[tract]"]
    case = cases["speed[tract]"]
    own, reference = case.timings
    assert (case.outcome, own.engine, reference.engine) == ("passed", "tract", "ort")
    assert case.time_ratio == own.median / reference.median
    assert own.low <= own.median <= own.high
    assert own.runs >= 5
    assert own.load_seconds > 0
    assert not case.compared


def test_each_broken_limit_is_named_and_the_engine_s_own_wins(tmp_path, run):
    build(tmp_path / "m.onnx", AUDIO)
    keys = "dims: {T: 8}, inputs: {x: {rate: 8}}, speed: {max_ratio: 1e-6, max_seconds: 1e-9, realtime: 1e-9}"
    case = run(suite(keys + ", engines: {tract: {speed: {max_seconds: 100}}}"))["speed[tract]"]
    assert case.outcome == "failed"
    assert "over max_ratio: 1e-06 and realtime: 1e-09, in 3 measurements" in case.message


def test_only_the_engine_with_a_budget_is_timed(tmp_path, run):
    build(tmp_path / "m.onnx")
    cases = run(suite("engines: {ort: {speed: {max_seconds: 100}}, tract: {}}"))
    assert list(cases) == ["parity[tract]", "speed[ort]"]
    assert (cases["speed[ort]"].outcome, cases["speed[ort]"].time_ratio) == ("passed", None)


def test_the_reference_has_no_ratio(tmp_path, cli):
    (tmp_path / "s.yaml").write_text(suite("engines: {ort: {speed: {max_ratio: 2}}}"))
    done = cli("validate", "s.yaml")
    assert done.returncode == 2
    assert "this is the reference" in done.stderr


@pytest.mark.parametrize(
    ("graph", "keys", "seconds"),
    [
        (AUDIO, "inputs: {x: {file: a.wav}}", 0.5),
        (AUDIO, "inputs: {x: {file: a.wav, window: 1000, hop: 800}}", 0.1),
        (AUDIO, "dims: {T: 4000}, inputs: {x: {sine: true}}", 0.25),
        (AUDIO, "dims: {T: 100}, inputs: {x: {rate: 50}}", 2),
        (AUDIO, "samples: '*.wav', inputs: {x: {file: '{sample}'}}", 1),
        (FEATURES, "inputs: {x: {rate: 100, axis: 1}}", 0.8),
    ],
)
def test_realtime_takes_the_length_from_the_rate(tmp_path, run, graph, keys, seconds):
    build(tmp_path / "m.onnx", graph)
    for name, frames in (("a", 4000), ("b", 8000)):
        soundfile.write(tmp_path / f"{name}.wav", np.linspace(-0.5, 0.5, frames), 8000)
    case = run(suite(f"speed: {{realtime: 1e6}}, {keys}"))["speed[tract]"]
    assert case.outcome == "passed"
    assert case.engine_seconds / case.realtime == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("keys", "words"), [("{}", "no input has a rate"), ("{rate: 100}", "which one is time")]
)
def test_realtime_never_guesses_a_length(tmp_path, run, keys, words):
    build(tmp_path / "m.onnx", FEATURES)
    case = run(suite(f"speed: {{realtime: 1e6}}, inputs: {{x: {keys}}}"))["speed[tract]"]
    assert case.outcome == "error"
    assert words in case.message


def test_every_size_must_keep_the_budget(tmp_path, run):
    """One sample of audio cannot be run in real time, and a million can."""
    build(tmp_path / "m.onnx", AUDIO)
    keys = "dims: {T: [1000000, 1]}, inputs: {x: {rate: 1000000000}}, speed: {realtime: 500}"
    case = run(suite(keys))["speed[tract]"]
    assert (case.outcome, case.dims) == ("failed", {"T": 1})


def test_an_engine_that_does_not_load_is_not_quick(tmp_path, run):
    build(tmp_path / "m.onnx", UNKNOWN)
    assert run(suite("speed: true"))["speed[tract]"].outcome == "error"
    excused = run(suite("speed: true, engines: {tract: {expect: {load_error: Det}}}"))
    assert excused["speed[tract]"].outcome == "skipped"


def test_only_a_ratio_needs_the_reference(tmp_path, run):
    build(tmp_path / "m.onnx", UNKNOWN)
    assert run(suite("reference: tract, speed: {max_seconds: 100}"))["speed[ort]"].outcome == "passed"
    assert run(suite("reference: tract, speed: {max_ratio: 1e6}"))["speed[ort]"].outcome == "error"


def test_the_table_has_a_ratio_only_from_warmed_runs(tmp_path, cli):
    build(tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text(suite("speed: true"))
    timed = cli("s.yaml", "--json", "r.json")
    results = json.loads((tmp_path / "r.json").read_text())
    assert f"{results['cases'][-1]['time_ratio']:.2f}x" in timed.stdout
    results["cases"] = [results["cases"][0] | {"time_ratio": 8.05}]
    (tmp_path / "cold.json").write_text(json.dumps(results))
    assert "8.05" not in cli("report", "cold.json").stdout


def test_a_baseline_shows_a_slowdown_and_no_timing_is_reused(tmp_path, cli):
    build(tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text(suite("speed: true"))
    cli("s.yaml", "--json", "r.json")
    results = json.loads((tmp_path / "r.json").read_text())
    results["cases"][-1] |= {"engine_seconds": 1e-9, "time_ratio": 1e-6}
    (tmp_path / "r.json").write_text(json.dumps(results))
    done = cli("s.yaml", "--baseline", "r.json", "--changed", "--fail-on", "slower", "--json", "now.json")
    parity, speed = json.loads((tmp_path / "now.json").read_text())["cases"]
    assert (done.returncode, parity["reused"], speed["reused"]) == (1, True, False)
    assert speed["failed_on"] == ["slower"]
    (tmp_path / "s.yaml").write_text(suite("seed: 0"))
    assert "it was timed, and now is not" in cli("s.yaml", "--baseline", "r.json").stdout


def test_engines_take_turns():
    order = []

    def engine(label):
        return lambda: order.append(label) or [1.0, 3.0]

    times = measure({label: engine(label) for label in "ab"}, 0)
    assert sum(one != other for one, other in pairwise(order)) == 9
    assert times["a"][:3] == (2.0, 2.0, 2.0)


seconds = st.floats(1e-6, 10)


@given(seconds, st.lists(st.floats(1, 1000), min_size=2, max_size=2), st.randoms())
def test_a_minority_of_slow_calls_moves_no_median(true, slowdowns, random):
    calls = [true] * 3 + [true * factor for factor in slowdowns]
    random.shuffle(calls)
    assert Times.of([[call] for call in calls]).median == pytest.approx(true)


@given(seconds, seconds, st.floats(1, 100), st.floats(1, 100))
def test_noise_in_one_measurement_changes_no_verdict(own, reference, own_noise, reference_noise):
    def figures(*medians):
        return Figures(*(Times(median, median, median, 5) for median in medians), None)

    true, budget = figures(own, reference), Speed(max_ratio=2, max_seconds=0.1)
    noisy = figures(own * own_noise, reference * reference_noise)
    assert noisy.with_quicker(true).broken(budget) == true.broken(budget)
