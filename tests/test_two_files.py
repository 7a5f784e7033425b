"""Diagnosis of an engine that has its own model file: rewritten, quantized or float16."""

import json
import re

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from building import FAULTS, WEIGHTS, build
from parity_run.diagnose.files.exclusion import Score, iter_passing_sets
from parity_run.graph.index import GraphIndex
from parity_run.graph.quantization.correspondence import match_tensors_by_name
from parity_run.graph.quantization.layers import LayerPairing
from parity_run.graph.quantization.splice import build_mixed_precision_model
from shrinking import images, named, residual_network, shrink

QUANTIZATION_FORMATS = ("QDQ", "QOperator", "dynamic")
REVERSE_RNN = 'RNN<hidden_size=4, direction="reverse">'
RNN_WEIGHTS = {"W": WEIGHTS[None], "R": WEIGHTS.T[None].copy()}


def run_diagnosis(cli, tmp_path, suite, *options):
    """Return the diagnoses by model and engine, and the command's stdout."""
    (tmp_path / "s.yaml").write_text(suite)
    process = cli("diagnose", "s.yaml", "-k", "parity", "--json", "r.json", "-j", "1", *options)
    cases = json.loads((tmp_path / "r.json").read_text())["cases"]
    diagnoses = {
        f"{case['model']}.{case['engine']}": case["diagnosis"] for case in cases if case["diagnosis"]
    }
    assert "Traceback" not in json.dumps(diagnoses)
    return diagnoses, process.stdout


def build_dataset_suite(tmp_path, tolerance, kinds):
    (tmp_path / "images").mkdir(exist_ok=True)
    for number, image in enumerate(images(40)):
        np.save(tmp_path / "images" / f"{number}.npy", image)
    engines = "".join(f", {kind}: {{use: ort, path: {kind}.onnx}}" for kind in kinds)
    return f"""
    models:
    - path: net.onnx
      samples: {{files: images/*.npy, pass: 0.95}}
      inputs: {{x: {{file: "{{sample}}"}}}}
      tolerance: {tolerance}
      engines: {{ort: {{}}{engines}}}
    """


def test_printed_exclusion_list_makes_each_quantized_file_pass(cli, run, tmp_path):
    net = residual_network(tmp_path / "net.onnx")
    for kind in QUANTIZATION_FORMATS:
        shrink(kind, net, tmp_path / f"{kind}.onnx")
    suite = build_dataset_suite(tmp_path, "{cosine: 0.99}", QUANTIZATION_FORMATS)
    diagnoses, stdout = run_diagnosis(cli, tmp_path, suite, "--html", "r.html")
    assert "The error that each layer adds" in (tmp_path / "r.html").read_text()
    lists = [json.loads(text) for text in re.findall(r"nodes_to_exclude=(\[.*\])", stdout)]
    assert lists == [diagnoses[f"net.{kind}"]["nodes_to_exclude"] for kind in QUANTIZATION_FORMATS]
    for kind in QUANTIZATION_FORMATS:
        diagnosis = diagnoses[f"net.{kind}"]
        assert (diagnosis["verdict"], diagnosis["blame"]) == ("files", None)
        assert "/c1" in diagnosis["nodes"]
        # ORT's optimizer quantizes a float Conv again if it lies between two quantized layers.
        assert len(diagnosis["nodes"]) <= (1 if kind == "dynamic" else 2)
        worst, second, *_ = diagnosis["layers"]
        assert worst["name"] == "/c1"
        assert worst["error"] > 5 * second["error"]
        shrink(kind, net, tmp_path / f"{kind}.onnx", diagnosis["nodes_to_exclude"])
    cases = run(suite)
    assert [cases[f"parity[{kind}]"].outcome for kind in QUANTIZATION_FORMATS] == ["passed"] * 3


@pytest.mark.parametrize("kind", QUANTIZATION_FORMATS)
def test_spliced_model_matches_the_quantizer_with_those_layers_excluded(tmp_path, kind):
    import onnxruntime

    def compute_outputs(model):
        session = onnxruntime.InferenceSession(model.SerializeToString())
        return [session.run(None, {"x": image})[0] for image in images(3)]

    net = residual_network(tmp_path / "net.onnx", outlier=-0.2)
    first, second = (GraphIndex(onnx.load(path)) for path in (net, shrink(kind, net, tmp_path / "q.onnx")))
    pairing = LayerPairing(first, second, match_tensors_by_name(first, second, {"x": "x", "y": "y"}, ()))
    layers = [
        item
        for item in pairing.layers
        if item.precision != "full" and not pairing.inherits_input_precision(item)
    ]
    assert len(layers) == (5 if kind == "dynamic" else 6)
    random = np.random.default_rng(0)
    subsets = [[item for item in layers if random.random() < 0.5] for _ in range(6)]
    for excluded in [*([item] for item in layers), *subsets, layers]:
        names = [name for layer in excluded for name in pairing.list_names_to_exclude(layer)]
        expected = onnx.load(shrink(kind, net, tmp_path / "real.onnx", names))
        spliced = build_mixed_precision_model(pairing, excluded)
        np.testing.assert_allclose(
            compute_outputs(spliced), compute_outputs(expected), atol=1e-5, err_msg=str(names)
        )


def test_layer_whose_weights_overflow_float16_is_excluded(cli, run, tmp_path):
    graph = """(float[1,4] x) => (float[1,4] y) {
        a = Tanh(x) b = MatMul(a, tiny) c = MatMul(b, w) y = Mul(c, small) }"""
    net = named(build(tmp_path / "net.onnx", graph, tiny=WEIGHTS / 100, w=WEIGHTS * 2e5, small=1e-3))
    shrink("float16", net, tmp_path / "half.onnx")
    suite = "models: [{path: net.onnx, engines: {ort: {}, half: {use: ort, path: half.onnx}}}]"
    diagnoses, stdout = run_diagnosis(cli, tmp_path, suite)
    assert (diagnoses["net.half"]["nodes"], diagnoses["net.half"]["layers"][0]["name"]) == (["/c"], "/c")
    assert 'node_block_list=["/c"]' in stdout
    shrink("float16", net, tmp_path / "half.onnx", ["/c"])
    assert run(suite)["parity[half]"].outcome == "passed"


def test_no_exclusion_list_if_none_passes_or_nodes_are_unnamed(cli, tmp_path):
    graph = "(float[1,4] x) => (float[1,4] y) {{ a = MatMul(x, w) b = {}(a) y = MatMul(b, w) }}"
    named(build(tmp_path / "other.onnx", graph.format("Tanh"), w=WEIGHTS))
    shrink("dynamic", named(build(tmp_path / "f.onnx", graph.format("Sin"), w=WEIGHTS)), tmp_path / "q.onnx")
    shrink("dynamic", build(tmp_path / "bare.onnx", graph.format("Sin"), w=WEIGHTS), tmp_path / "bare_q.onnx")
    suite = """
    models:
    - {path: other.onnx, engines: {ort: {}, q: {use: ort, path: q.onnx}}}
    - path: bare.onnx
      tolerance: {abs: 1.0e-5, rel: 0}
      engines: {ort: {}, q: {use: ort, path: bare_q.onnx}}
    """
    diagnoses, stdout = run_diagnosis(cli, tmp_path, suite)
    assert "nodes_to_exclude=" not in stdout
    assert "fails even with all its 2 quantised layers in float" in diagnoses["other.q"]["summary"]
    assert diagnoses["other.q"]["nodes"] == ["/b"]
    assert "no name of their own" in diagnoses["bare.q"]["evidence"][-1]


def build_rewritten_suite(tmp_path):
    """Return a suite whose second files fold `scaled` into the product and rename every intermediate."""
    first = """(float[2,4] x) => (float[2,4] y) {
        product = MatMul(x, w) scaled = Mul(product, two) squashed = Tanh(scaled)
        bent = LeakyRelu<alpha=0.1>(squashed)
        again = MatMul(bent, w) joined = Add(again, squashed) y = Sin(joined) }"""
    second = """(float[2,4] input) => (float[2,4] y) {{
        t0 = MatMul(input, folded) t1 = Tanh(t0) t2 = LeakyRelu<alpha={}>(t1)
        t3 = MatMul(t2, w) t4 = Add(t3, t1) y = {}(t4) }}"""
    named(build(tmp_path / "net.onnx", first, w=WEIGHTS, two=2.0))
    variants = {
        "sound": (2, 0.1, "Sin"),
        "slope": (2, 0.3, "Sin"),
        "folding": (3, 0.1, "Sin"),
        "harmless_first": (2, 0.1001, "Cos"),
    }
    engines = ""
    for label, (factor, slope, last) in variants.items():
        named(
            build(tmp_path / f"{label}.onnx", second.format(slope, last), w=WEIGHTS, folded=WEIGHTS * factor)
        )
        engines += f", {label}: {{use: ort, path: {label}.onnx, names: {{x: input}}}}"
    return f"models: [{{path: net.onnx, engines: {{ort: {{}}{engines}}}}}]"


def test_first_diverging_node_of_a_rewritten_file_is_located(cli, tmp_path):
    diagnoses, _ = run_diagnosis(cli, tmp_path, build_rewritten_suite(tmp_path))
    assert {name: (item["verdict"], item["nodes"]) for name, item in diagnoses.items()} == {
        "net.slope": ("files", ["/bent"]),
        "net.folding": ("files", ["/product", "/scaled"]),
        "net.harmless_first": ("files", ["/y"]),
    }
    assert 'There the second file has LeakyRelu "/t2".' in diagnoses["net.slope"]["evidence"]


def test_nodes_compares_the_two_files(cli, tmp_path):
    def get_node_states(*options):
        diagnoses, _ = run_diagnosis(cli, tmp_path, suite, "--nodes", *options)
        return {
            name: "".join(check["state"][0] for check in item["node_checks"])
            for name, item in diagnoses.items()
        }

    suite = build_rewritten_suite(tmp_path)
    isolated = get_node_states()
    assert (isolated["net.sound"], isolated["net.slope"], isolated["net.folding"]) == (
        "rrrrrrr",
        "rrrwrrr",
        "wwrrrrr",
    )
    assert get_node_states("--cumulative")["net.slope"] == "rrrwwww"


def test_engine_that_is_wrong_on_a_correct_file_is_blamed(cli, tmp_path):
    graph = "(float[3,1,4] x) => (float[3,1,1,4] y) {{ a = {} b = " + REVERSE_RNN + "(a, W, R) y = Atan(b) }}"
    named(build(tmp_path / "net.onnx", graph.format("Add(x, x)"), **RNN_WEIGHTS))
    named(build(tmp_path / "same.onnx", graph.format("Mul(x, two)"), two=2.0, **RNN_WEIGHTS))
    suite = """
    models:
    - {name: candidate, path: net.onnx, engines: {ort: {}, tract: {path: same.onnx}}}
    - {name: reference, path: net.onnx, reference: tract, engines: {tract: {}, ort: {path: same.onnx}}}
    """
    diagnoses, _ = run_diagnosis(cli, tmp_path, suite)
    assert [(item["verdict"], item["blame"], item["nodes"]) for item in diagnoses.values()] == [
        ("node", "tract", ["/b"])
    ] * 2


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=30), st.integers(-1, 40))
def test_each_yielded_set_passes_and_the_last_is_minimal(errors, allowed):
    layers = list(range(len(errors)))

    def passes(excluded):
        return bool(excluded) and sum(errors) - sum(errors[index] for index in excluded) <= allowed

    diagnoses = list(
        iter_passing_sets(layers, lambda excluded: Score(passes(excluded), 0, 0), lambda: layers[::-1])
    )
    assert bool(diagnoses) == passes(layers)
    assert all(passes(item.layers) for item in diagnoses)
    for last in diagnoses[-1:]:
        assert last.minimal
        assert not any(passes(set(last.layers) - {item}) for item in last.layers)


def test_quantized_file_with_state_cut_and_external_data_on_a_pinned_engine(cli, tmp_path):
    graph = """(float[N,4] x, float[N,4] state) => (float[N,4] y, float[N,4] next) {
        fine = MatMul(x, w) next = Add(fine, state) coarse = MatMul(state, uneven)
        kept = Mul(coarse, mask) y = Neg(kept) }"""
    uneven = WEIGHTS * np.float32([1, 1, 1, 1000])
    net = named(build(tmp_path / "net.onnx", graph, w=WEIGHTS, uneven=uneven, mask=[1.0, 1.0, 1.0, 0.0]))
    for path in (shrink("dynamic", net, tmp_path / "q.onnx"), net):
        onnx.save(
            onnx.load(path), path, save_as_external_data=True, location=f"{path.stem}.data", size_threshold=0
        )
    suite = """
    models:
    - path: net.onnx
      dims: {N: 2}
      steps: 3
      carry: {next: state}
      inputs: {state: {fill: 0}}
      cut: [kept]
      tolerance: {abs: 0.3}
      engines: {ort: {}, tract: {path: q.onnx, prepare: [pin, drop_shape_hints]}}
    """
    diagnoses, _ = run_diagnosis(cli, tmp_path, suite)
    assert diagnoses["net.tract"]["nodes_to_exclude"] == ["/coarse"]
    assert diagnoses["net.tract"]["layers"]


def test_engine_fault_is_distinguished_from_quantization_error(cli, tmp_path):
    """tract mishandles this quantized Softmax. The tolerance decides if the file's error matters too."""
    model = onnx.load(FAULTS / "qdq_softmax" / "model.onnx")
    for node in model.graph.node:
        if node.op_type.lower().endswith("quantizelinear"):
            node.op_type = "Identity"
            del node.input[1:], node.attribute[:]
    onnx.save(model, tmp_path / "float.onnx")
    engines = f"engines: {{ort: {{}}, tract: {{path: '{FAULTS}/qdq_softmax/model.onnx'}}}}"
    suite = f"""
    models:
    - {{name: loose, path: float.onnx, tolerance: {{abs: 0.3, rel: 0}}, {engines}}}
    - {{name: tight, path: float.onnx, tolerance: {{abs: 1.0e-4, rel: 0}}, {engines}}}
    """
    diagnoses, _ = run_diagnosis(cli, tmp_path, suite)
    assert diagnoses["loose.tract"]["blame"] == "tract"
    assert (diagnoses["tight.tract"]["verdict"], diagnoses["tight.tract"]["blame"]) == ("files", None)
    assert "on its own file tract is further from" in " ".join(diagnoses["tight.tract"]["evidence"])


def test_quantized_file_is_compared_with_the_export_of_a_source_model(cli, tmp_path):
    graph = "(float[1,4] x) => (float[1,4] y) { a = MatMul(x, w) b = MatMul(a, uneven) y = Mul(b, mask) }"
    weights = {
        "w": WEIGHTS,
        "uneven": WEIGHTS * np.float32([1, 1, 1, 1000]),
        "mask": np.float32([1, 1, 1, 0]),
    }
    shrink("dynamic", named(build(tmp_path / "net.onnx", graph, **weights)), tmp_path / "q.onnx")
    np.savez(tmp_path / "weights.npz", **weights)
    (tmp_path / "source.py").write_text(
        "import numpy, pathlib\n"
        "stored = dict(numpy.load(pathlib.Path(__file__).with_name('weights.npz')))\n"
        "def build():\n"
        "    return lambda x: x @ stored['w'] @ stored['uneven'] * stored['mask']\n"
    )
    suite = """
    models:
    - path: net.onnx
      reference: source
      tolerance: {abs: 0.3}
      engines: {source: {use: function, call: "source.py:build"}, q: {use: ort, path: q.onnx}}
    """
    diagnoses, _ = run_diagnosis(cli, tmp_path, suite)
    assert diagnoses["net.q"]["nodes_to_exclude"] == ["/b"]
