"""`parity-run prepare`."""

import hashlib
import shutil

import numpy as np
import onnx
import pytest
import tract

from building import FAULTS, WEIGHTS, build
from parity_run.engines.tract.options import TractOptions
from parity_run.engines.tract.rust import loader_code
from parity_run.graph.signature import Port, read_signature

OPEN = "(float[N,4] x) => (float[N,4] y) { v = Neg(w) h = MatMul(x, v) y = Tanh(h) }"
X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def prepare(tmp_path, cli):
    build(tmp_path / "m.onnx", OPEN, w=WEIGHTS)

    def call(keys, *words, output="out/ship.onnx"):
        (tmp_path / "s.yaml").write_text(f"models: [{{path: m.onnx, {keys}}}]")
        return cli("prepare", "s.yaml", "-o", output, *words)

    return call


def on_plain_tract(path, x=X):
    return tract.onnx().load(str(path)).into_model().into_runnable().run([x])[0].to_numpy()


def test_the_file_loads_on_plain_tract_and_has_the_printed_checksum(tmp_path, prepare):
    build(tmp_path / "m.onnx", "(float[N,1,4] x) => (float[N,4] y) { h = Squeeze(x) y = Tanh(h) }", opset=11)
    done = prepare("dims: {N: 3}, engines: {plain: {use: tract}, tract: {prepare: [pin, rewrite]}}")
    assert done.returncode == 0, done.stdout
    (shipped,) = (tmp_path / "out").iterdir()
    np.testing.assert_allclose(on_plain_tract(shipped, X[:, None]), np.tanh(X), atol=1e-6)
    assert f"SHA-256 {hashlib.sha256(shipped.read_bytes()).hexdigest()}  ship.onnx" in done.stdout
    assert "rules that fired: squeeze_without_axes" in done.stdout
    assert "tract_onnx" not in done.stdout


def test_pin_takes_one_shape_and_prints_the_loader_calls(tmp_path, prepare):
    keys = "dims: {N: [2, 3]}, seed: [0, 1], engines: {tract: {prepare: [pin, drop_shape_hints]}}"
    refused = prepare(keys)
    assert (refused.returncode, "Select one with -k" in refused.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
    done = prepare(keys, "-k", "N=3")
    assert read_signature(str(tmp_path / "out/ship.onnx")).inputs[0].shape == (3, 4)
    assert ".with_ignore_value_info(true)" in done.stdout
    assert ".with_input_fact(0, f32::fact([3, 4]).into())?" in done.stdout


def test_the_loader_calls_quote_the_name_and_know_scalars():
    inputs = Port("a", "uint8", (2,)), Port("b", "int64", ()), Port("c", "bool", (1,))
    code = loader_code('a"\\\n.onnx', inputs, frozenset({"pin"}), TractOptions())
    for part in (r'"a\u{22}\u{5c}\u{a}.onnx"', "u8::fact([2])", "(1, i64::scalar_fact()", "bool::fact([1])"):
        assert part in code


@pytest.mark.parametrize("expect", ["", "expect: {mismatch: true}"])
def test_a_failing_check_leaves_an_earlier_file_and_no_other(tmp_path, prepare, expect):
    shutil.copy(FAULTS / "lstm_reverse/model.onnx", tmp_path / "m.onnx")
    (earlier := tmp_path / "out/ship.onnx").parent.mkdir()
    earlier.write_text("earlier")
    done = prepare(f"engines: {{tract: {{{expect}}}}}")
    assert (done.returncode, "is an earlier one" in done.stdout) == (1, True)
    assert (list(earlier.parent.iterdir()), earlier.read_text()) == ([earlier], "earlier")


def test_no_file_of_the_suite_is_overwritten(tmp_path, cli):
    path = build(tmp_path / "m.onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w.onnx.data", size_threshold=0)
    build(tmp_path / "other.onnx")
    (tmp_path / "link.onnx").symlink_to("m.onnx")
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx, name: first}, {path: other.onnx, skip: why}]")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for output in ("link.onnx", "other.onnx", "w.onnx", "s.yaml"):
        done = cli("prepare", "s.yaml", "-k", "first", "-o", output)
        assert (done.returncode, done.stderr.startswith(f"-o {output}:")) == (2, True)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("steps", ["[]", "[pin, fold]"])
def test_external_weights_go_into_one_file_beside_it(tmp_path, prepare, steps):
    wide = np.random.default_rng(0).normal(size=(4, 2000)).astype(np.float32)
    graph = "(float[N,4] x) => (float[N,2000] y) { v = Neg(w) h = MatMul(x, v) y = Add(h, b) }"
    path = build(tmp_path / "m.onnx", graph, w=wide, b=wide[0])
    onnx.save(onnx.load(path), path, save_as_external_data=True, all_tensors_to_one_file=False)
    done = prepare(f"dims: {{N: 3}}, engines: {{tract: {{prepare: {steps}}}}}")
    out = (tmp_path / "out").rename(tmp_path / "moved")
    assert sorted(file.name for file in out.iterdir()) == ["ship.onnx", "ship.onnx.data"]
    weights = (out / "ship.onnx.data").read_bytes()
    assert f"{hashlib.sha256(weights).hexdigest()}  ship.onnx.data" in done.stdout
    assert len(weights) < 1.5 * wide.nbytes
    np.testing.assert_allclose(on_plain_tract(out / "ship.onnx"), wide[0] - X @ wide, atol=1e-5)


def build_with_external_weights(path, location, weights=WEIGHTS):
    model = onnx.load(build(path, OPEN, w=weights), format="protobuf")
    onnx.save(model, path, "protobuf", save_as_external_data=True, location=location, size_threshold=0)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("owner", ["v1.onnx", "v1.bin", "../moved_away.onnx"])
@pytest.mark.parametrize("earlier_output", [False, True])
def test_weights_of_another_model_are_kept(tmp_path, prepare, owner, earlier_output):
    build_with_external_weights(tmp_path / "m.onnx", "m.data")
    output = tmp_path / "out/ship.onnx"
    build_with_external_weights(output, "ship.onnx.data", -WEIGHTS)
    output.rename(output.parent / owner)
    if earlier_output:
        build(output)
    before = read_files(output.parent)
    assert (prepare("checks: parity").returncode, read_files(output.parent)) == (2, before)


def test_earlier_weights_are_replaced_only_if_no_other_model_shares_them(tmp_path, prepare):
    build_with_external_weights(tmp_path / "m.onnx", "m.data")
    output = tmp_path / "out/ship.onnx"
    build_with_external_weights(output, "ship.onnx.data", -WEIGHTS)
    copy = shutil.copy(output, tmp_path / "out/v1.onnx")
    (tmp_path / "out/latest.onnx").symlink_to("ship.onnx")
    before = read_files(output.parent)
    assert (prepare("checks: parity").returncode, read_files(output.parent)) == (2, before)
    copy.unlink()
    assert prepare("checks: parity").returncode == 0
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(onnx.load(output).graph.initializer[0]), WEIGHTS)


def test_a_model_without_external_weights_leaves_an_existing_weights_file(tmp_path, prepare):
    build_with_external_weights(tmp_path / "out/v1.onnx", "ship.onnx.data")
    before = read_files(tmp_path / "out")
    assert prepare("checks: parity").returncode == 0
    assert before.items() < read_files(tmp_path / "out").items()


def test_a_cut_of_an_engines_own_file_keeps_that_files_names(tmp_path, prepare):
    own = "(float[N,4] a) => (float[N,4] c) { v = Neg(w) b = MatMul(a, v) c = Tanh(b) }"
    build(tmp_path / "own.onnx", own, w=WEIGHTS)
    engine = "{path: own.onnx, names: {x: a, h: b, y: c}, prepare: [pin]}"
    done = prepare(f"dims: {{N: 3}}, cut: h, engines: {{tract: {engine}}}")
    assert "it holds 2 of the model's 3 nodes" in done.stdout
    assert "cut: 2 of 2" not in done.stdout and "tract_onnx" not in done.stdout
    assert read_signature(str(tmp_path / "out/ship.onnx")).names == ["a", "b"]
    np.testing.assert_allclose(on_plain_tract(tmp_path / "out/ship.onnx"), -X @ WEIGHTS, atol=1e-6)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("checks: [load]", "would go unchecked"),
        ("engines: {tract: {}, b: {use: tract}}", "Select one with --engine: tract, b"),
        ("}, {path: m.onnx, name: again", "Select one with -k: s.m, s.again"),
        ("dims: {N: {min: 1, max: 9}}, engines: {tract: {prepare: pin}}", "runs at several"),
    ],
)
def test_what_names_no_single_checked_file_is_refused(tmp_path, prepare, keys, words):
    done = prepare(keys)
    assert (done.returncode, words in done.stderr) == (2, True)
    assert not list(tmp_path.glob("out/*"))


def test_a_missing_model_writes_nothing(tmp_path, prepare):
    (tmp_path / "m.onnx").unlink()
    done = prepare("")
    assert (done.returncode, "Nothing was written: no model file at" in done.stdout) == (1, True)


def test_a_failing_probe_writes_nothing_until_a_rewrite_cures_it(tmp_path, prepare):
    build(tmp_path / "m.onnx", "(float[1,64] x) => (float[1,64] y) { y = LogSoftmax(x) }")
    done = prepare("")
    assert (done.returncode, "FAILED s.m.probe[tract]" in done.stdout) == (1, True)
    assert not list(tmp_path.glob("out/*"))
    assert prepare("engines: {tract: {prepare: rewrite}}").returncode == 0
