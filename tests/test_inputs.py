"""The tensors that a suite's `inputs` make."""

import numpy as np
import onnx
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run.errors import UnusableError
from parity_run.graph.signature import Port, Signature
from parity_run.inputs.feed import Feed
from parity_run.plan import Selection, make_plan
from parity_run.suite import load_suites

SIGNAL = np.float32([0, 0.5, -0.25, 0.125, -1, 0.75, 0.25])


@pytest.fixture
def feed(tmp_path):
    def make(settings, *ports, outputs=()):
        (tmp_path / "s.yaml").write_text(f"models:\n  - {{path: m.onnx, {settings}}}\n")
        (job,) = make_plan(load_suites([tmp_path / "s.yaml"]), Selection()).jobs
        return Feed(job, Signature(ports, tuple(map(Port, outputs))), job.points[0])

    return make


@pytest.fixture
def values(feed):
    return lambda spec, dtype="float32", shape=(4,), step=0: feed(
        f"inputs: {{x: {spec}}}", Port("x", dtype, shape)
    ).at(step)["x"]


@pytest.mark.parametrize(
    ("spec", "dtype", "shape", "expected"),
    [
        ("{fill: 1e-3}", "float32", (2,), [1e-3, 1e-3]),
        ("{fill: -.inf}", "float32", (), -np.inf),
        ("{fill: '16000'}", "int64", (), 16000),
        ("{fill: 18446744073709551615}", "uint64", (1,), [2**64 - 1]),
        ("{fill: true}", "bool", (1,), [True]),
        ("{fill: 007}", "string", (1,), ["007"]),
        ("{value: [[1, 2], [3, 4]]}", "int32", ("A", "B"), [[1, 2], [3, 4]]),
        ("{value: [1, 2, 3, 4]}", "float16", (2, 2), [[1, 2], [3, 4]]),
        ("{value: [5, 6]}", "int64", ("B", "T"), [[5, 6]]),
        ("{value: 3}", "int64", (1,), [3]),
        ("{value: [3]}", "int64", (), 3),
        ("{ramp: true}", "int64", (2, 2), [[0, 1], [2, 3]]),
        ("{ramp: [1, 2]}", "float32", (3,), [1, 1.5, 2]),
        ("{ramp: {start: 5, step: -2}}", "int8", (3,), [5, 3, 1]),
        ("{integers: [7, 7]}", "uint8", (2,), [7, 7]),
        ("{normal: {mean: 3, std: 0}}", "float64", (), 3),
        ("{sine: {hz: 1, rate: 4, amplitude: 100}}", "int16", (2, 4), [[0, 100, 0, -100]] * 2),
        ("{sine: {hz: 1, rate: 4, amplitude: 100}}", "int16", (2, 1), [[0], [100]]),
        ("{sine: {hz: 1, rate: 4}}", "float32", (1,), [1]),
        ("{ramp: }", "int8", (2,), [0, 1]),
    ],
)
def test_generators(values, spec, dtype, shape, expected):
    expected = np.array(expected, object if dtype == "string" else dtype)
    np.testing.assert_array_equal(values(spec, dtype, shape), expected, strict=True)


def test_random_generators_fill_their_range(values):
    default, drawn = values("{}", shape=(4000,)), values("{uniform: [2, 3]}", shape=(4000,))
    assert -1 <= default.min() < -0.99 and 0.99 < default.max() <= 1
    assert 2 <= drawn.min() < 2.01 and 2.99 < drawn.max() <= 3
    assert set(values("{}", "int64", (99,))) == {0, 1} == set(values("{}", "bool", (99,)))
    assert set(values("{integers: [-1, 2]}", "int32", (99,))) == {-1, 0, 1, 2}
    assert values("{normal: [5, 2]}", shape=(9999,)).std() == pytest.approx(2, abs=0.1)


def test_steps_draw_anew_go_on_or_repeat(values):
    assert not np.array_equal(values("{}"), values("{}", step=1))
    joined = np.concatenate([values("{sine: {hz: 1000}}", step=step) for step in range(2)])
    np.testing.assert_array_equal(joined, values("{sine: {hz: 1000}}", shape=(8,)))
    np.testing.assert_array_equal(values("{ramp: true}"), values("{ramp: true}", step=3))


@given(st.permutations(["a", "b", "c"]), st.integers(0, 2**70))
def test_an_input_depends_on_its_name_and_seed_alone(feed, order, seed):
    ports = [Port(name, "float32", (8,)) for name in order]
    together, alone = feed(f"seed: {seed}", *ports).at(0), feed(f"seed: {seed}", ports[1]).at(0)
    np.testing.assert_array_equal(together[order[1]], alone[order[1]])
    assert not np.array_equal(together["a"], together["b"])
    assert not np.array_equal(together["a"], feed(f"seed: {seed + 1}", *ports).at(0)["a"])


@pytest.mark.parametrize(
    ("spec", "dtype", "shape", "words"),
    [
        ("{fill: 0.5}", "int64", (1,), "not a whole number"),
        ("{sine: {amplitude: 0.2}}", "int16", (9,), "rounds to almost nothing"),
        ("{fill: 300}", "uint8", (1,), "300 does not fit"),
        ("{fill: 1e9}", "float16", (1,), "does not fit"),
        ("{fill: ten}", "float32", (1,), '"ten" is neither'),
        ("{integers: [-1, 1]}", "uint8", (1,), "-1 does not fit"),
        ("{value: [[1], [2, 3]]}", "float32", None, "equal lengths"),
        ("{value: [1, 2, 3]}", "float32", (4,), r"has the shape \[3\], and the input needs \[4\]"),
        ("{shape: [2, 3]}", "float32", (2, 4), r"does not fit the model's x: float32\[2,4\]"),
        ("{dtype: int64}", "float32", (1,), "the model takes float32"),
        ("{}", "float32", ("B", "T"), "Add `dims: {T: SIZE}`"),
        ("{}", "float32", (None, 3, None), r"Add `inputs: {x: {shape: \[1, 3, SIZE\]}}`"),
        ("{}", "float32", None, "gives it no shape"),
        ("{shape: [100000, 100000]}", "float32", None, "over the limit of 4 GiB"),
        ("{shape: [0, 99999999999999999999]}", "float32", None, "over the limit"),
        ("{}", "bfloat16", (1,), "bfloat16, which the engines' Python bindings"),
        ("{}", "sequence", None, "sequence, which the engines'"),
        ("{file: nowhere.npy}", "float32", (1,), "does not exist"),
    ],
)
def test_an_input_that_cannot_be_made_says_where_and_why(values, spec, dtype, shape, words):
    with pytest.raises(UnusableError, match=rf"s\.yaml:2: inputs\.x: .*{words}"):
        values(spec, dtype, shape)


def test_names_get_their_sizes(feed):
    ports = [
        Port("ids", "int64", ("batch", "T")),
        Port("mask", "int64", ("batch", "past + T")),
        Port("state", "float32", (2, "batch", "past")),
    ]
    fed = feed("dims: {past: step+2}, inputs: {ids: {shape: [1, 3]}, mask: {fill: T+1}}, steps: 3", *ports)
    assert fed.shapes == {"ids": (1, 3), "mask": (1, 5), "state": (2, 1, 2)}
    assert fed.at(2)["mask"].tolist() == [[4] * 7]
    assert feed("dims: {T: 3, past: 0, 'past + T': 9}", *ports).shapes["mask"] == (1, 9)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("dims: {lenght: 4, length: 2}", 'dims.lenght: no input depends on it. Did you mean "length"'),
        ("dims: {length: [4, 8]}, inputs: {ids: {shape: [1, 2]}}", "A written `shape` overrides it"),
        ("dims: {length: 2*8}", "sets length to .2.8., which is not a number"),
        ("dims: {length: length+1}", "depends on itself"),
        ("inputs: {idz: {}}", 'inputs.idz: the model has no input "idz". Did you mean "ids"'),
        ("inputs: {'past*': {}}", r'has no input "past\*"'),
        ("inputs: [{}, {}]", "2 are listed, and the model has 1"),
        ("steps: 2, carry: {z: ids}", 'carry.z: the model has no output "z"'),
        ("steps: 2, carry: {y: state}", 'carry.y: the model has no input "state"'),
    ],
)
def test_a_name_that_the_model_lacks_is_an_error(feed, settings, words):
    with pytest.raises(UnusableError, match=words):
        feed(settings, Port("ids", "int64", (1, "length")), outputs=["y"])


def test_a_real_name_wins_over_a_pattern_and_a_long_pattern_over_a_short(feed):
    ports = [Port(name, "int64", ()) for name in ("a*", "ab", "b")]
    fed = feed("inputs: {'*': {fill: 1}, 'a*': {fill: 2}, '*ab': {fill: 3}}", *ports).at(0)
    assert {name: int(value) for name, value in fed.items()} == {"a*": 2, "ab": 3, "b": 1}


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "PCM_U8"])
def test_every_kind_of_wav_gives_the_same_samples(tmp_path, values, subtype):
    soundfile.write(tmp_path / "é a.WAV", SIGNAL, 16000, subtype)
    np.testing.assert_array_equal(
        values("{file: é a.WAV}", shape=("B", 1, "T")), SIGNAL[None, None], strict=True
    )


def test_stereo_needs_a_choice_and_a_rate_is_checked(tmp_path, values):
    soundfile.write(tmp_path / "a.wav", np.stack([SIGNAL, 0 * SIGNAL], 1), 44100, "PCM_16")
    with pytest.raises(UnusableError, match="has 2 channels"):
        values("{file: a.wav}", shape=(1, "T"))
    with pytest.raises(UnusableError, match="44100 Hz, not 16000"):
        values("{file: a.wav, channel: 0, rate: 16000}", shape=(1, "T"))
    np.testing.assert_array_equal(values("{file: a.wav, channel: mean}", shape=("T",)), SIGNAL / 2)
    np.testing.assert_array_equal(values("{file: a.wav}", shape=(1, 2, "T"))[0, 0], SIGNAL)
    np.testing.assert_array_equal(values("{file: a.wav, channel: 0}", "int16", ("T",)), SIGNAL * 2**15)


def test_a_file_is_never_cut_padded_or_cast_with_loss_unasked(tmp_path, values):
    np.save(tmp_path / "exact.npy", np.float64([0.5, 1, 2, np.nan]))
    np.save(tmp_path / "fine.npy", np.float64([0.1, 1, 2, 3]))
    assert values("{file: exact.npy}").dtype == np.float32
    with pytest.raises(UnusableError, match="add `cast: true`"):
        values("{file: fine.npy}")
    assert values("{file: fine.npy, cast: true}")[0] == np.float32(0.1)
    for shape in [(3,), (5,), (2, 2)]:
        with pytest.raises(UnusableError, match="has the shape"):
            values("{file: exact.npy}", shape=shape)


def test_files_of_each_format(tmp_path, values):
    np.savez(tmp_path / "a.npz", x=SIGNAL, other=0 * SIGNAL)
    np.savez(tmp_path / "b.npz", arr_0=SIGNAL)
    onnx.save_tensor(onnx.numpy_helper.from_array(SIGNAL), tmp_path / "a.pb")
    for file in ("a.npz", "a.pb"):
        np.testing.assert_array_equal(values(f"{{file: {file}}}", shape=("T",)), SIGNAL)
    with pytest.raises(UnusableError, match=r'no member "x"\. It has: arr_0'):
        values("{file: b.npz}")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pb", "a.wav", "a.txt"])
def test_a_damaged_file_is_named(tmp_path, values, name):
    (tmp_path / name).write_bytes(b"\xff" * 50)
    with pytest.raises(UnusableError, match=name):
        values(f"{{file: {name}}}")


def test_nothing_is_unpickled(tmp_path, values):
    np.save(tmp_path / "a.npy", np.array([{}, {}, {}, {}]), allow_pickle=True)
    with pytest.raises(UnusableError, match="never unpickled"):
        values("{file: a.npy}")


@given(st.integers(1, 30), st.integers(1, 8), st.integers(1, 8))
def test_windows_cover_the_signal_and_the_last_is_padded(tmp_path, feed, length, window, hop):
    np.save(tmp_path / "a.npy", signal := np.arange(1, length + 1, dtype=np.float32))
    fed = feed(
        f"inputs: {{x: {{file: a.npy, window: {window}, hop: {hop}}}}}", Port("x", "float32", (1, "T"))
    )
    expected = []
    for start in range(0, length, hop):
        expected.append([*signal[start : start + window], *[0] * window][:window])
        if start + window >= length:
            break
    assert [fed.at(step)["x"][0].tolist() for step in range(fed.steps)] == expected


@pytest.mark.parametrize("layout", [lambda a: a.astype(">f4"), np.asfortranarray, lambda a: a.T.copy().T])
def test_any_layout_reaches_the_engines_as_its_values(tmp_path, run, layout):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    build(
        tmp_path / "m.onnx", "(float[2,3] x, float k) => (float[2,3] y, float j) { y = Mul(x, k) j = Neg(k) }"
    )
    np.savez(tmp_path / "g.npz", x=layout(x), k=np.array(2, ">f4"), y=2 * x, j=np.float32(-2))
    cases = run("models: [{path: m.onnx, golden: g.npz, checks: golden}]")
    assert [case.outcome for case in cases.values()] == ["passed", "passed"]
