"""The sizes that `init` lists or leaves unconstrained, the golden data that it finds, and its `cut`."""

import json

import numpy as np
import onnx
import pytest
import yaml

from building import WEIGHTS, build

TABLE = np.random.default_rng(1).normal(size=(100, 4)).astype(np.float32)
MODELS = {
    "frames": ("(float[N,T,4] x) => (float[N,T,4] y) { y = Tanh(x) }", {}),
    "unnamed": (
        """(float[?,?,4] x, int64[?] lens) => (float[?,?,4] y, float[?] z) {
            y = Tanh(x)  z = Cast<to=1>(lens) }""",
        {},
    ),
    "time_first": ("(float[seq,batch,4] x) => (float[seq,batch,4] y) { y = Tanh(x) }", {}),
    "image": ("(float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Tanh(x) }", {}),
    "twins": ("(float[1,P,4] a, float[1,Q,4] b) => (float[1,?,4] y) { y = Mul(a, b) }", {}),
    "tokens": (
        """(int64[N,T] ids, int64[N,T] position_ids, int64[N,T] mask, float[N,T] float_mask)
        => (float[N,T,4] y, float[N,T] z) {
            word = Gather(table, ids)  place = Gather(places, position_ids)  y = Add(word, place)
            seen = Cast<to=1>(mask)  z = Mul(seen, float_mask) }""",
        {"table": TABLE, "places": np.tile(TABLE, (3, 1))},
    ),
    "first_token": (
        """(float[1,8] x, int64[1,8] mask) => (float[1,8] y) {
            seen = Cast<to=1>(mask)  first = Gather<axis=1>(seen, zero)  one = Div(first, first)
            y = Mul(x, one) }""",
        {"zero": np.array([0])},
    ),
}


def parse_entries(done):
    assert done.returncode == 0, done.stderr
    return {entry.pop("path").removesuffix(".onnx"): entry for entry in yaml.safe_load(done.stdout)["models"]}


def test_lengths_are_listed_and_the_rest_is_unconstrained(cli, tmp_path):
    for name, (graph, weights) in MODELS.items():
        build(tmp_path / f"{name}.onnx", graph, **weights)
    # ONNX Runtime loads any of them without `pin`.
    (suite := tmp_path / "s.yaml").write_text("defaults: {engines: {other: {use: ort}}}\n")
    done = cli("init", *(f"{name}.onnx" for name in MODELS), "-o", suite)
    done.stdout = suite.read_text()
    written = parse_entries(done)
    assert written["frames"] == {"dims": {"T": [200, 51, 6400]}}
    assert written["unnamed"] == {
        "dims": {"frames": [200, 51, 6400]},
        "inputs": {"x": {"shape": ["batch", "frames", 4]}, "lens": {"fill": "frames"}},
    }
    assert written["time_first"]["dims"] == {"seq": [64, 17, 4096], "batch": [1, 2]}
    assert written["image"]["dims"] == {"H": [320, 81, 640], "W": [320, 81, 640]}
    assert written["twins"]["dims"] == {"P": [200, 51, 6400], "Q": "P"}
    assert written["tokens"]["dims"] == {"T": [64, 17, 256]}  # it has 300 positions
    assert written["tokens"]["inputs"]["mask"] == {}
    assert written["tokens"]["inputs"]["float_mask"] == {"padding": "right"}
    assert written["first_token"]["inputs"]["mask"] == {"padding": "right"}


def test_the_entry_shows_a_fault_at_a_long_length_and_a_pinned_one_keeps_its_shape(cli, run, tmp_path):
    build(tmp_path / "m.onnx", MODELS["frames"][0])
    short = "(float[N,T,4] x) => (float[N,?,4] y) { cut = Slice(x, start, end, axis)  y = Tanh(cut) }"
    build(tmp_path / "short.onnx", short, start=np.array([0]), end=np.array([3999]), axis=np.array([1]))
    entry = parse_entries(cli("init", "m.onnx"))["m"] | {"path": "m.onnx", "checks": ["parity"]}
    cases = run(
        yaml.safe_dump({"models": [entry | {"engines": {"twin": {"use": "ort", "path": "short.onnx"}}}]})
    )
    assert [case.outcome for case in cases.values()] == ["passed", "passed", "failed"]

    (suite := tmp_path / "s.yaml").write_text("defaults: {engines: {tract: {prepare: [pin]}}}\n")
    assert cli("init", "m.onnx", "-o", suite).returncode == 0
    assert yaml.safe_load(suite.read_text())["models"][0]["dims"] == {"T": 200}


def save_set(folder, x, y, number=0):
    folder.mkdir()
    for name, values in ((f"input_{number}.pb", x), (f"output_{number}.pb", y)):
        onnx.save_tensor(onnx.numpy_helper.from_array(values), folder / name)


def create_dense_data(seed, width=4):
    x = np.random.default_rng(seed).normal(size=(1, width)).astype(np.float32)
    return x, np.tanh(x[:, :4] @ WEIGHTS)


def golden_outcomes(cli, tmp_path, model):
    done = cli(model, "--no-diagnose", "--json", "r.json")
    cases = json.loads((tmp_path / "r.json").read_text())["cases"]
    return done, [case["outcome"] for case in cases if (case["kind"], case["engine"]) == ("golden", "tract")]


def test_data_sets_beside_a_model_are_all_run(cli, tmp_path):
    build(tmp_path / "zoo [1]/m.onnx")
    save_set(tmp_path / "zoo [1]/test_data_set_0", *create_dense_data(0))
    save_set(tmp_path / "zoo [1]/test_data_set_1", *create_dense_data(1), number=1)
    assert list(parse_entries(cli("init", "zoo [1]/m.onnx")).values()) == [
        {"golden": "{dir}/test_data_set_*", "seed": [0]}
    ]
    save_set(tmp_path / "zoo [1]/test_data_set_2", create_dense_data(2)[0], create_dense_data(3)[1])
    save_set(tmp_path / "zoo [1]/test_data_set_3", *create_dense_data(4, width=5))
    done, outcomes = golden_outcomes(cli, tmp_path, "zoo [1]/m.onnx")
    assert (done.returncode, outcomes) == (1, ["passed", "passed", "failed"])
    assert "test_data_set_3 lies beside the model and is not used: it has the shape [1, 5]" in done.stderr
    assert cli("init", "zoo [1]/m.onnx").returncode == 1


@pytest.mark.parametrize(
    ("stored", "why"),
    [
        (dict(zip("xy", create_dense_data(0), strict=True)), None),
        (dict(zip("ay", create_dense_data(0), strict=True)), 'it lacks the input "x"'),
        ({"x": create_dense_data(0)[0]}, "it holds none of the outputs"),
        ({"x": np.array([{}]), "y": create_dense_data(0)[1]}, "cannot read"),
    ],
)
def test_an_archive_is_used_only_where_it_fits(cli, tmp_path, stored, why):
    build(tmp_path / "m.onnx")
    np.savez(tmp_path / "io.npz", **stored)
    done, outcomes = golden_outcomes(cli, tmp_path, "m.onnx")
    assert (done.returncode, outcomes) == (0, [] if why else ["passed"])
    cases = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert [case["seed"] for case in cases if case["kind"] == "parity"] == [0]  # not the stored input again
    assert (
        f"is not used: {why}" in done.stderr.replace(f"{tmp_path}/", "")
        if why
        else "warning" not in done.stderr
    )


def test_golden_inputs_replace_failed_guesses_and_guessed_steps(cli, tmp_path):
    x = np.float32([[5, 6, 7, 8]])
    build(
        tmp_path / "a/m.onnx", "(float[1,4] x) => (float[1,4] y) { d = Sub(x, four)  y = Sqrt(d) }", four=4.0
    )
    np.savez(tmp_path / "a/io.npz", x=x, y=np.sqrt(x - 4))
    stream = "(float[1,4] x, float[1,4] state) => (float[1,4] new_state) { new_state = Add(x, state) }"
    build(tmp_path / "b/m.onnx", stream)
    np.savez(tmp_path / "b/io.npz", x=x, state=x, new_state=2 * x)
    build(tmp_path / "c/m.onnx", stream)
    turns = {
        f"turn_{n}/{name}": x * factor for n in (0, 1) for name, factor in (("x", 1), ("new_state", n + 2))
    }
    np.savez(tmp_path / "c/io.npz", **turns, **{"turn_0/state": x})
    done = cli("init", "a/m.onnx", "b/m.onnx", "c/m.onnx")
    written = parse_entries(done)
    assert written["a/m"] == {"golden": "{dir}/io.npz"} and "no guess" not in done.stderr
    assert written["b/m"].keys() == {"name", "golden"} and "is not carried" in done.stderr
    assert written["c/m"]["carry"] == {"new_state": "state"}


def test_container_outputs_are_cut(cli, run, tmp_path):
    graph = """(float[1,2] x) => (int64[1] label, seq(map(int64, float)) scores) {
        shares = Softmax(x)  label = ArgMax<axis=1, keepdims=0>(shares)
        scores = ai.onnx.ml.ZipMap<classlabels_int64s=[0,1]>(shares) }"""
    build(tmp_path / "m.onnx", graph)
    listed = "(float[2] x) => (seq(float[2]) y) { a = Tanh(x)  b = Abs(x)  y = SequenceConstruct(a, b) }"
    build(tmp_path / "listed.onnx", listed)
    named = """(float[1,2] x) => (string[1] label, seq(map(string, float)) scores) {
        shares = Softmax(x)  best = ArgMax<axis=1, keepdims=0>(shares)
        label = ai.onnx.ml.LabelEncoder<keys_int64s=[0,1], values_strings=["a","b"]>(best)
        scores = ai.onnx.ml.ZipMap<classlabels_strings=["a","b"]>(shares) }"""
    build(tmp_path / "named.onnx", named)
    done = cli("init", "m.onnx", "listed.onnx", "named.onnx")
    cuts = {"m": ["label", "shares"], "listed": ["a", "b"], "named": ["shares"]}
    assert parse_entries(done) == {name: {"cut": cut} for name, cut in cuts.items()}
    case = run(done.stdout)["m.parity[tract]"]
    assert case.outcome == "passed" and [output.name for output in case.outputs] == ["label", "shares"]
    bare = cli("m.onnx", "--no-diagnose")
    assert bare.returncode == 1 and "`cut: [label, shares]`" in bare.stderr


def test_scalars_that_give_nan_are_changed_and_a_failed_search_warns(cli, tmp_path):
    band = """(float[1,3] x, float LOW, float HIGH) => (float[1,3] y) {
        above = GreaterOrEqual(hz, LOW)  below = LessOrEqual(hz, HIGH)  both = And(above, below)
        kept = Cast<to=1>(both)  count = ReduceSum(kept)  some = Mul(x, kept)  y = Div(some, count) }"""
    for name, low, high in (("named", "fmin", "fmax"), ("other", "a", "b")):
        build(tmp_path / f"{name}.onnx", band.replace("LOW", low).replace("HIGH", high), hz=[100.0, 200, 400])
    written = parse_entries(cli("init", "named.onnx", "other.onnx"))
    assert written["named"]["inputs"] == {"fmin": {"fill": 50}, "fmax": {"fill": 2000}}
    assert written["other"]["inputs"] == {"a": {"fill": 1}, "b": {"fill": 1000}}
    build(tmp_path / "never.onnx", "(float[3] x) => (float[3] y) { zero = Sub(x, x)  y = Div(zero, zero) }")
    done = cli("init", "never.onnx")
    assert done.returncode == 1 and "no guess at the inputs works" in done.stderr
