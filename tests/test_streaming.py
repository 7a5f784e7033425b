"""Several calls in a row, recordings, decoders, and pulsing."""

import numpy as np
import pytest
import soundfile

from building import build, decoder, stacked_convolutions

ACCUMULATOR = (
    "(float[1,4] x, float[1,4] s) => (float[1,4] y, float[1,4] t) { k = Mul(s, f) t = Add(k, x) y = Neg(x) }"
)
DECODER = """
    models:
      - path: a.onnx
        steps: 8
        dims: {past: step}
        carry: {"present.*": "past_key_values.*"}
        inputs:
          input_ids: {shape: [1, 1], integers: [0, 15]}
          attention_mask: {shape: [1, step+1], fill: 1}
        engines: {tract: {%s}}
    """


def test_each_engine_feeds_back_its_own_state(tmp_path, run):
    build(tmp_path / "a.onnx", ACCUMULATOR, f=1.0)
    build(tmp_path / "b.onnx", ACCUMULATOR, f=1.004)
    suite = """
        models:
          - path: a.onnx
            inputs: {x: {fill: 1}, s: {fill: 0}}
            steps: 12
            carry: {t: %s}
            engines: {tract: {}, drifting: {use: tract, path: b.onnx}}
        """
    cases = run(suite % "s")
    assert (cases["parity[tract]"].outcome, cases["parity[tract]"].step_errors) == ("passed", [0] * 12)
    drifting = cases["parity[drifting]"]
    assert (drifting.outcome, drifting.failed_step, drifting.message[:18]) == (
        "failed",
        6,
        'step 6: output "t"',
    )
    expected = [(1.004 ** (step + 1) - 1) / 0.004 - step - 1 for step in range(12)]
    assert drifting.step_errors == pytest.approx(expected, abs=1e-4)
    once = run(suite % "{to: s, once: true}")["parity[drifting]"]
    assert (once.outcome, once.step_errors) == ("passed", pytest.approx([0] + [0.004] * 11, abs=1e-5))


def test_first_is_what_step_zero_gets(tmp_path, run):
    build(tmp_path / "a.onnx", "(float[1] x) => (float[1] y) { y = Relu(x) }")
    build(tmp_path / "b.onnx", "(float[1] x) => (float[1] y) { y = Abs(x) }")
    suite = "models: [{path: a.onnx, steps: 3, inputs: [{%s}], engines: {tract: {path: b.onnx}}}]"
    assert run(suite % "fill: 1, first: {fill: -1}")["parity[tract]"].step_errors == [1, 0, 0]
    assert run(suite % "fill: -1, first: {fill: 1}")["parity[tract]"].failed_step == 1


def test_a_recording_is_streamed_and_a_failure_names_its_time(tmp_path, run):
    build(tmp_path / "a.onnx", "(float[1,T] x) => (float[1,T] y) { y = Relu(x) }")
    build(tmp_path / "b.onnx", "(float[1,T] x) => (float[1,T] y) { y = Abs(x) }")
    (tmp_path / "clips").mkdir()
    soundfile.write(tmp_path / "clips" / "calm.wav", np.full(1000, 0.5), 1000)
    soundfile.write(tmp_path / "clips" / "dip.wav", np.where(np.arange(1000) == 730, -0.5, 0.5), 1000)
    cases = run("""
        models:
          - path: a.onnx
            samples: clips/*.wav
            inputs: {x: {file: "{sample}", window: 120, hop: 100}}
            engines: {tract: {path: b.onnx, prepare: pin}}
        """)
    assert (cases["parity[tract,sample=calm]"].outcome, cases["load[tract]"].outcome) == ("passed", "passed")
    assert len(cases["parity[tract,sample=calm]"].step_errors) == 10
    assert cases["parity[tract,sample=dip]"].message.startswith("step 7, dip.wav at 0.700 s: ")


def test_a_decoder_passes_and_fails_against_a_twin_that_differs_from_the_second_step(tmp_path, run):
    decoder(tmp_path / "a.onnx")
    decoder(tmp_path / "b.onnx", past_scale=1.5)
    healthy = run(DECODER % "")["parity[tract]"]
    assert (healthy.outcome, len(healthy.step_errors)) == ("passed", 8)
    assert run(DECODER % "path: b.onnx")["parity[tract]"].failed_step == 1


def test_pin_is_refused_where_a_shape_grows(tmp_path, run):
    build(tmp_path / "m.onnx", "(float[N] s) => (float[M] t) { t = Concat<axis=0>(s, s) }")
    case = run("models: [{path: m.onnx, steps: 2, carry: {t: s}, engines: {tract: {prepare: pin}}}]")
    assert (case["parity[tract]"].outcome, "remove pin" in case["parity[tract]"].message) == ("error", True)


PULSED = """
    models:
      - path: m.onnx
        dims: {T: [1, 23, 24]}
        engines: {tract: {pulse: {symbol: T, size: 4}, %s}}
    """


@pytest.mark.parametrize("more", ["", "prepare: pin", "via: nnef"])
def test_stacked_padded_convolutions_pulse_at_any_length(tmp_path, run, more):
    stacked_convolutions(tmp_path / "m.onnx")
    cases = run(PULSED % more)
    assert {case.outcome for case in cases.values()} == {"passed"}
    assert cases["parity[tract,T=23]"].outputs[0].shape == [1, 2, 23]


@pytest.mark.parametrize(("direction", "outcome"), [("forward", "passed"), ("bidirectional", "failed")])
def test_an_lstm_pulses_only_forwards(tmp_path, run, direction, outcome):
    ways, normal = 1 + (direction == "bidirectional"), np.random.default_rng(0).normal
    build(
        tmp_path / "m.onnx",
        f"(float[T,1,2] x) => (float[T,{ways},1,3] y) "
        f'{{ y = LSTM<hidden_size=3, direction="{direction}">(x, w, r) }}',
        w=np.float32(normal(size=(ways, 12, 2))),
        r=np.float32(normal(size=(ways, 12, 3))),
    )
    assert run(PULSED % "")["parity[tract,T=23]"].outcome == outcome


def test_a_symbol_that_the_model_lacks_does_not_pulse(tmp_path, run):
    stacked_convolutions(tmp_path / "m.onnx")
    assert run((PULSED % "").replace("symbol: T", "symbol: S"))["load[tract]"].outcome == "failed"


def test_a_sampled_size_shrinks_to_the_smallest_that_fails(tmp_path, run):
    build(tmp_path / "a.onnx", "(float[1,T] x) => (float[1,T] y) { y = Relu(x) }")
    build(tmp_path / "b.onnx", "(float[1,T] x) => (float[1,T] y) { y = Min(x, top) }", top=136.0)
    suite = """
        models:
          - path: a.onnx
            dims: {T: {min: 2, max: %d, samples: 4}}
            inputs: {x: {ramp: true}}
            tolerance: {preset: exact}
            engines: {tract: {path: b.onnx, prepare: pin}}
        """
    failing = run(suite % 1000)["parity[tract]"]
    assert (failing.outcome, failing.dims) == ("failed", {"T": 138})
    assert failing.message.endswith("dims: {T: 138}")
    passing = run(suite % 137)
    assert passing["parity[tract]"].outcome == "passed"
    assert "T=2, " in passing["parity[tract]"].message and passing["parity[tract]"].message.endswith(", 137")
    assert "at 4 shapes" in passing["load[tract]"].message


def test_pulsing_does_not_hide_a_wrong_length(tmp_path, run):
    graph = "(float[1,1,T] x) => (float[1,1,?] y) { y = Conv<kernel_shape=[3], pads=[0,%d]>(x, w) }"
    build(tmp_path / "m.onnx", graph % 0, w=[[[1.0, 2.0, 3.0]]])
    build(tmp_path / "longer.onnx", graph % 2, w=[[[1.0, 2.0, 3.0]]])
    np.savez(tmp_path / "g.npz", x=np.ones((1, 1, 23), "f"), y=np.full((1, 1, 1), 6, "f"))
    cases = run((PULSED % "path: longer.onnx").replace("dims: {T: [1, 23, 24]}", "golden: g.npz"))
    assert [cases[name].outputs[0].problem for name in ("parity[tract]", "golden[tract]")] == ["shape"] * 2


def test_an_input_or_output_need_not_stream(tmp_path, run):
    graph = "(float[1,2,T] x, float[1,2,1] g) => (float[1,2,T] y, float[1] z) { y = Mul(x, g) z = Neg(k) }"
    build(tmp_path / "m.onnx", graph, k=[2.0])
    assert {case.outcome for case in run(PULSED % "").values()} == {"passed"}
