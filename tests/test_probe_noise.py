"""Rounding noise in some elements must not hide a fault in others, or in the reference's optimizer."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from building import build
from conftest import ROOT

SAMPLES = Path(__file__).parent / "probes"
MODIFIED_ENGINES = "engines: {modified: {use: ort, path: modified.onnx}, copy: {use: ort, path: copy.onnx}}"
UNOPTIMIZED = "engines: {unoptimized: {use: ort, optimization: disabled}}"
# `rare` is true only on the probe "very large values", where the sine of a square depends on rounding.
RARE = "a = Abs(x) peak = ReduceMax<keepdims=0>(a) p = Mul(peak, one) rare = Greater(p, limit)"
CHAOTIC = f"{RARE} square = Mul(x, x) chaotic = Sin(square)"
CONSTANTS = {"one": 1.0, "limit": 1e4}
VALUE_PROBES = ["large values", "positive values like pixels", "very large values", "tiny values", "zeros"]
BYTE_PROBE = "every value of a byte"


def list_statuses(case, status):
    return [record.description for record in case.probes if record.status == status]


@pytest.fixture
def run_modified(tmp_path, run):
    """Return the probe of an engine whose file has `faulty` for `correct`. A faithful copy must pass."""

    def run_probe(graph, correct, faulty, settings="", **weights):
        for name, nodes in [("m", correct), ("copy", correct), ("modified", faulty)]:
            build(tmp_path / f"{name}.onnx", graph % nodes, **weights)
        cases = run(f"models: [{{path: m.onnx, {MODIFIED_ENGINES}, {settings}}}]")
        assert {name for name, case in cases.items() if case.outcome != "passed"} <= {"probe[modified]"}
        assert not list_statuses(cases["probe[copy]"], "inconclusive")
        return cases["probe[modified]"]

    return run_probe


def test_a_few_unstable_labels_do_not_hide_wrong_ones(run):
    engines = "{tract: {}, rewritten: {use: tract, prepare: [rewrite]}}"
    cases = run(
        f"models: [{{path: '{SAMPLES}/softplus_argmax.onnx', seed: 0, timeout: 60, engines: {engines}}}]"
    )
    assert [name for name, case in cases.items() if case.red] == ["probe[tract]"]
    assert cases["probe[tract]"].outputs[0].differing > 1000


@pytest.mark.parametrize("scores", ["Identity(x)", "Round(x)"], ids=["distinct", "tied"])
def test_unstable_or_tied_labels_do_not_hide_a_repeated_batch_row(run_modified, scores):
    graph = f"""(float[N,3,64,64] x) => (int64[N,64,64] y) {{
        scores = {scores} labels = ArgMax<axis=1, keepdims=0>(scores) first = Gather(labels, index)
        shape = Shape(labels) y = Expand(%s, shape) }}"""
    probe = run_modified(graph, "labels", "first", index=[0])
    assert list_statuses(probe, "failed") == ["a batch of 3"]


@pytest.mark.parametrize(
    ("last_column", "status"),
    [("Neg(small)", "failed"), ("Div(small, zero)", "failed"), ("Identity(small)", "inconclusive")],
)
def test_noisy_columns_do_not_hide_a_small_column(run_modified, last_column, status):
    # The modified file also rounds the 63 noisy columns differently, which alone is inconclusive.
    graph = f"""(float[4,63] x) => (float[4,64] y) {{
        {RARE} sum = ReduceMean<axes=[1]>(a) bounded = Softsign(sum) small = Mul(bounded, hundredth)
        %s chaotic = Sin(square) large = Mul(chaotic, hundred) last = Where(rare, changed, small)
        y = Concat<axis=1>(large, last) }}"""
    correct = "square = Mul(x, x) changed = Identity(small)"
    modified = f"scaled = Mul(x, next) square = Mul(scaled, x) changed = {last_column}"
    weights = {"hundred": 100.0, "hundredth": 0.01, "zero": 0.0, "next": 1 + 2**-23}
    probe = run_modified(graph, correct, modified, opset=17, **CONSTANTS, **weights)
    assert "very large values" in list_statuses(probe, status)
    assert probe.red == (status == "failed")


def test_the_accepted_error_of_a_large_column_does_not_hide_a_small_column(run_modified):
    graph = f"""(float[64,1] x) => (float[64,2] y) {{
        {RARE} small = Softsign(x) offset = Add(small, three) large = Mul(offset, million) %s
        y = Concat<axis=1>(first, second) }}"""
    correct = "first = Identity(large) second = Identity(small)"
    faulty = "first = Mul(large, next) negated = Neg(small) second = Where(rare, negated, small)"
    probe = run_modified(graph, correct, faulty, three=3.0, million=1e6, next=1 + 2**-20, **CONSTANTS)
    assert list_statuses(probe, "failed") == ["very large values"]


@pytest.mark.parametrize(
    ("modified", "status"),
    [
        ("keep = Greater(other, zero)", "inconclusive"),
        ("positive = Greater(other, zero) keep = Or(positive, rare)", "failed"),
    ],
)
def test_a_wrong_shape_is_noise_only_as_far_as_the_shape_varies(run_modified, modified, status):
    graph = f"""(float[4096] x) => (int64[1,?] y) {{
        {CHAOTIC} scaled = Mul(x, next) product = Mul(scaled, x) sine = Sin(product)
        reference = Where(rare, chaotic, x) other = Where(rare, sine, x) %s y = NonZero(keep) }}"""
    probe = run_modified(
        graph, "keep = Greater(reference, zero)", modified, zero=0.0, next=1 + 2**-23, **CONSTANTS
    )
    assert list_statuses(probe, status) == ["very large values"]


def test_a_float32_file_gets_value_probes(run_modified):
    graph = "(float[1,4] x) => (float[1,4] y) { y = Clip(x, zero, %s) }"
    probe = run_modified(graph, "unbounded", "six", zero=0.0, six=6.0, unbounded=3e38)
    assert list_statuses(probe, "failed") == ["large values"]


@pytest.mark.parametrize(
    "nodes",
    [
        "half = Cast<to=10>(x) y = Cast<to=1>(half)",
        "quantized = QuantizeLinear(x, scale, offset) y = DequantizeLinear(quantized, scale, offset)",
    ],
    ids=["float16", "int8"],
)
def test_a_file_in_reduced_precision_gets_no_value_probes(run_modified, nodes):
    graph = "(float[N,4] x) => (float[N,4] y) { %s }"
    probe = run_modified(
        graph, "y = Identity(x)", nodes, "tolerance: {abs: 0.01}", scale=0.01, offset=np.int8(0)
    )
    assert list_statuses(probe, "agreed") == ["a batch of 3", "a batch of 33"]
    assert list_statuses(probe, "dropped") == VALUE_PROBES
    assert any("the file of modified is quantized or uses 16-bit floats" in note for note in probe.notes)


def run_nnef_relu(tmp_path, run, expression):
    """Return the probe of tract on an NNEF file that computes `expression`, for an ONNX `Relu`."""
    build(tmp_path / "m.onnx", "(float[1,64] x) => (float[1,64] y) { y = Relu(x) }")
    (tmp_path / "graph.nnef").write_text(
        "version 1.0;\ngraph network(x) -> (y) {\n"
        f"  x = external<scalar>(shape = [1, 64]);\n  y = {expression};\n}}\n"
    )
    with tarfile.open(tmp_path / "m.nnef.tar", "w") as archive:
        archive.add(tmp_path / "graph.nnef", "graph.nnef")
    return run("models: [{path: m.onnx, timeout: 60, engines: {tract: {path: m.nnef.tar}}}]")["probe[tract]"]


def test_an_nnef_file_gets_value_probes_if_it_is_float32(tmp_path, run):
    assert list_statuses(run_nnef_relu(tmp_path, run, "min(max(x, 0.0), 6.0)"), "failed") == ["large values"]


@pytest.mark.parametrize(
    "expression",
    ["round(min(max(x, 0.0), 6.0) * 1024.0) / 1024.0", "min(max(x, 0.0), 6.0) * 1.0001"],
    ids=["quantized", "scaled"],
)
def test_the_value_probes_of_an_nnef_file_of_unknown_precision_are_dropped(tmp_path, run, expression):
    control = run_nnef_relu(tmp_path, run, "max(x, 0.0)")
    assert list_statuses(control, "agreed") == VALUE_PROBES
    probe = run_nnef_relu(tmp_path, run, expression)
    assert (probe.outcome, list_statuses(probe, "dropped")) == ("passed", VALUE_PROBES)
    assert [one.input_digest for one in probe.probes] == [one.input_digest for one in control.probes]
    (reason,) = {record.reason for record in probe.probes}
    assert "the file of tract is not ONNX" in reason
    assert any(reason in note for note in probe.notes)
    assert "nothing open" not in probe.message


@pytest.mark.parametrize(("version", "blame"), [("version: 1.27.0", "ort"), ("", None)])
def test_a_fault_of_the_optimizer_fails_and_blames_the_reference(tmp_path, cli, version, blame):
    shutil.copy(SAMPLES / "qlinear_softmax_saturation.onnx", tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text(
        f"models: [{{path: m.onnx, engines: {{ort: {{{version}}}, onnx-reference: {{}}}}}}]"
    )
    assert cli("s.yaml", "--json", "r.json").returncode == (1 if blame else 0)
    probe = json.loads((tmp_path / "r.json").read_text())["cases"][-1]
    assert (probe["kind"], probe["blame"], (probe["diagnosis"] or {}).get("blame")) == ("probe", blame, blame)


# ORT fuses these nodes into LayerNormalization although `keepdims` is 0, which changes the result.
MISFUSED = f"""(float[6,6] x) => (float[6,6] y) {{
    {RARE} mean = ReduceMean<axes=[-1], keepdims=%d>(x) centered = Sub(x, mean) square = Pow(centered, two)
    variance = ReduceMean<axes=[-1], keepdims=%d>(square) sum = Add(variance, epsilon) deviation = Sqrt(sum)
    normalized = Div(centered, deviation) scaled = Mul(normalized, gain) result = Add(scaled, bias)
    other = %s(result) y = Where(rare, other, x) }}"""
MISFUSED_WEIGHTS = {"two": 2.0, "epsilon": 1e-3, "gain": [1.5] * 6, "bias": [0.1] * 6, **CONSTANTS}


@pytest.mark.parametrize(("keepdims", "blame"), [(0, "ort"), (1, None)])
def test_a_wrong_fusion_of_float_nodes_blames_the_reference(tmp_path, cli, keepdims, blame):
    build(tmp_path / "m.onnx", MISFUSED % (keepdims, keepdims, "Neg"), opset=17, **MISFUSED_WEIGHTS)
    (tmp_path / "s.yaml").write_text(f"models: [{{path: m.onnx, {UNOPTIMIZED}}}]")
    assert cli("s.yaml", "--json", "r.json").returncode == (1 if blame else 0)
    probe = json.loads((tmp_path / "r.json").read_text())["cases"][-1]
    assert (probe["kind"], probe["blame"], (probe["diagnosis"] or {}).get("blame")) == ("probe", blame, blame)


@pytest.mark.parametrize(("keepdims", "blame"), [(0, "ort"), (1, None)])
def test_a_wrong_fusion_is_not_its_own_noise_if_the_noise_graph_cannot_load(tmp_path, run, keepdims, blame):
    # The inserted nodes use this tensor name too, which makes the noise graph invalid.
    graph = (MISFUSED % (keepdims, keepdims, "Neg")).replace("other", '"parity_run/noise/0/1"')
    build(tmp_path / "m.onnx", graph, opset=17, **MISFUSED_WEIGHTS)
    probe = run(f"models: [{{path: m.onnx, {UNOPTIMIZED}}}]")["probe[unoptimized]"]
    assert (probe.red, probe.blame) == (bool(blame), blame)


def test_a_fault_of_the_optimizer_does_not_hide_one_of_the_candidate(tmp_path, run):
    build(tmp_path / "m.onnx", MISFUSED % (0, 0, "Softsign"), opset=17, **MISFUSED_WEIGHTS)
    probe = run("models: [{path: m.onnx, engines: {faulty: {fault: wrong, op: Softsign}}}]")["probe[faulty]"]
    assert (probe.outcome, probe.blame) == ("failed", None)


@pytest.mark.parametrize("opset", [13, 23])
@pytest.mark.parametrize("in_branch", [False, True])
def test_the_noise_of_intermediate_tensors_counts(run_modified, in_branch, opset):
    # The inputs are integers, so only a perturbed intermediate tensor shows the noise.
    nodes = "scaled = Mul(x, third) shifted = Mul(scaled, %s) square = Mul(shifted, scaled) z = Sin(square)"
    if in_branch:
        nodes = f"""z = If(always) <then_branch = t () => (float[1,64] w) {{ {nodes.replace("z =", "w =")} }},
            else_branch = e () => (float[1,64] v) {{ v = Identity(x) }}>"""
    graph = f"""(uint8[1,64] bytes) => (float[1,64] y) {{
        x = Cast<to=1>(bytes) {RARE} {nodes} y = Where(rare, z, x) }}"""
    weights = {"third": 10 / 3, "one": 1.0, "next": 1 + 2**-22, "limit": 2.0, "always": np.True_}
    probe = run_modified(graph, "one", "next", opset=opset, **weights)
    assert probe.outcome == "passed"
    assert list_statuses(probe, "inconclusive") == [BYTE_PROBE]


@pytest.fixture
def run_bytes(run_modified):
    """Return the probe status for `nodes` that compute `z` from bytes, which get no input perturbation."""

    def run_probe(nodes, correct, faulty, opset=17, **weights):
        graph = f"""(uint8[1,256] bytes) => (float[1,256] y) {{
            x = Cast<to=1>(bytes) {RARE} {nodes} y = Where(rare, z, x) }}"""
        weights |= {"one": 1.0, "limit": 200.0, "third": 10 / 3, "next": 1 + 2**-22, "thousand": 1e3}
        (record,) = (
            record
            for record in run_modified(graph, correct, faulty, opset=opset, **weights).probes
            if record.description == BYTE_PROBE or record.status == "failed"
        )
        return record.status

    return run_probe


# With `next` for `one`, this only rounds differently.
NOISY_SINE = (
    "scaled = Mul(x, third) shifted = Mul(scaled, %s) square = Mul(shifted, scaled) sine = Sin(square)"
)


def test_sibling_branches_may_use_one_name_for_two_types(run_bytes):
    nodes = f"""z = If(rare) <
        then_branch = t () => (float[1,256] sine) {{ {NOISY_SINE} }},
        else_branch = e () => (float[1,256] v) {{
            wide = Cast<to=11>(x) square = Add(wide, wide) v = Cast<to=1>(square) }}>"""
    assert run_bytes(nodes, "one", "next") == "inconclusive"


@pytest.mark.parametrize(
    "nodes",
    [
        "s = Sigmoid(n) r = Pow(s, half)",
        "s = Softplus(n) r = Pow(s, half)",
        "t = Tanh(n) s = Add(t, one) r = Pow(s, half)",
        "t = Erf(n) s = Add(t, one) r = Pow(s, half)",
        "t = Elu(n) s = Add(t, one) r = Pow(s, half)",
        "u = Unsqueeze(n, last) t = LogSoftmax(u) v = Squeeze(t, last) s = Neg(v) r = Pow(s, half)",
        "t = Mul(x, third) u = Mul(third, x) s = Sub(t, u) r = Sqrt(s)",
    ],
    ids=["sigmoid", "softplus", "tanh", "erf", "elu", "log_softmax", "cancellation"],
)
def test_noise_stays_in_the_domain_of_a_root(run_bytes, nodes):
    # One NaN in `r` would make all of `z` NaN, and leave its noise unknown.
    nodes = f"n = Neg(x) {nodes} mean = ReduceMean(r) {NOISY_SINE} w = Add(sine, mean) z = Add(w, %s)"
    weights = {"half": 0.5, "zero": 0.0, "last": [2]}
    assert run_bytes(nodes, ("one", "zero"), ("next", "zero"), **weights) == "inconclusive"
    assert run_bytes(nodes, ("one", "zero"), ("one", "thousand"), **weights) == "failed"


# `r` is 0 in the reference, and NaN in about half of the elements of each noisy run.
CANCELLED_ROOT = "t = Mul({0}, next) u = Mul(next, {0}) s = Sub(t, u) r = Pow(s, half) mean = ReduceMean(r)"


def test_nan_in_every_noisy_run_is_not_zero_noise(run_bytes):
    nodes = f"{CANCELLED_ROOT.format('x')} {NOISY_SINE} z = Add(sine, mean)"
    assert run_bytes(nodes, "one", "next", half=0.5) == "inconclusive"


@pytest.mark.parametrize("source", ["peak", "x"], ids=["some_runs", "every_run"])
@pytest.mark.parametrize("offset", [np.nan, np.inf, 1e3])
def test_nan_in_the_noise_graph_explains_no_non_finite_output(run_bytes, source, offset):
    nodes = f"{CANCELLED_ROOT.format(source)} z = Add(mean, %s)"
    status = run_bytes(nodes, "one", "offset", half=0.5, offset=offset)
    assert status == ("inconclusive" if np.isfinite(offset) and source == "x" else "failed")


@pytest.mark.parametrize(
    ("correct", "faulty"),
    [
        ("s = Sigmoid(x) e = Add(s, epsilon) y = Log(e)", "s = Sigmoid(x) y = Log(s)"),
        ("s = Softplus(x) y = Sqrt(s)", "s = Softplus(x) e = Sub(s, epsilon) y = Sqrt(e)"),
    ],
    ids=["log", "sqrt"],
)
def test_a_saturated_activation_does_not_explain_a_non_finite_output(run_modified, correct, faulty):
    probe = run_modified("(float[1,8] x) => (float[1,8] y) { %s }", correct, faulty, epsilon=1e-7)
    assert list_statuses(probe, "failed") == ["large values"]


@pytest.mark.parametrize(
    ("element_type", "arithmetic", "operand"),
    [(1, "Mul", 0.5), (1, "Div", 2), (1, "Add", 0.5), (1, "Sub", 0.5), (11, "Div", 2)],
)
def test_exact_arithmetic_does_not_hide_wrong_tie_rounding(run_bytes, element_type, arithmetic, operand):
    nodes = f"t = Cast<to={element_type}>(x) q = {arithmetic}(t, operand) %s z = Cast<to=1>(r)"
    half, operand = np.array([0.5, operand], onnx.helper.tensor_dtype_to_np_dtype(element_type))
    status = run_bytes(nodes, "r = Round(q)", "h = Add(q, half) r = Floor(h)", half=half, operand=operand)
    assert status == "failed"


@pytest.mark.parametrize(
    ("correct", "faulty"),
    [
        ("z = Floor(q)", "c = Ceil(q) z = Sub(c, one)"),
        ("i = Cast<to=6>(q) z = Cast<to=1>(i)", "c = Ceil(q) z = Sub(c, one)"),
        (
            "f = Round(q) c = Greater(q, f) z = Cast<to=1>(c)",
            "f = Round(q) c = GreaterOrEqual(q, f) z = Cast<to=1>(c)",
        ),
    ],
    ids=["floor", "cast", "greater"],
)
def test_exact_arithmetic_does_not_hide_a_wrong_boundary(run_bytes, correct, faulty):
    assert (
        run_bytes("positive = Add(x, one) q = Mul(positive, quarter) %s", correct, faulty, quarter=0.25)
        == "failed"
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_result_that_is_rounded_to_an_integer_is_not_exact(run_bytes, dtype):
    # Each multiple of 10 gives an integer only after rounding, so another engine may be just below it.
    element_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = f"t = Cast<to={element_type}>(x) q = Mul(t, %s) f = Floor(q) z = Cast<to=1>(f)"
    tenth = dtype(0.1)
    neighbor = np.nextafter(tenth, dtype(0 if tenth >= np.float64(0.1) else 1))
    assert run_bytes(nodes, "tenth", "neighbor", tenth=tenth, neighbor=neighbor) == "inconclusive"


@pytest.mark.parametrize(
    ("correct", "faulty", "status"),
    [
        (("half", "Round(q)"), ("half", "Floor(shifted)"), "failed"),
        (("tenth", "Floor(q)"), ("below_tenth", "Floor(q)"), "inconclusive"),
    ],
    ids=["exact", "rounded"],
)
def test_float16_arithmetic_is_exact_only_in_its_own_precision(run_modified, correct, faulty, status):
    # A float16 model gets no value probes, so the files differ only on a larger batch.
    graph = """(uint8[N,256] bytes) => (float[N,256] y) {
        size = Size(bytes) rare = Greater(size, limit) x = Cast<to=10>(bytes) q = Mul(x, %s)
        shifted = Add(q, half) r = %s z = Where(rare, r, x) y = Cast<to=1>(z) }"""
    weights = {"half": np.float16(0.5), "tenth": np.float16(0.10004), "below_tenth": np.float16(0.0999)}
    settings = "inputs: [{integers: [0, 255]}]"
    probe = run_modified(graph, correct, faulty, settings, limit=np.int64(256), **weights)
    assert "a batch of 3" in list_statuses(probe, status)


@pytest.mark.parametrize(("term", "status"), [("cube", "inconclusive"), ("x", "failed")])
def test_a_sum_of_integers_is_exact_only_while_floats_can_count_it(run_bytes, term, status):
    nodes = f"""square = Mul(x, x) cube = Mul(square, x) sum = ReduceSum({term}) total = Add(sum, %s)
        z = Sin(total)"""
    # The sum of the cubes is about 2**30, where 128 is at most two rounding steps.
    assert run_bytes(nodes, "zero", "step", zero=0.0, step=128.0) == status


@pytest.mark.parametrize(
    "nodes",
    [
        "gate = Sigmoid(x) y = Mul(x, gate)",
        'y = Gelu<approximate="tanh">(x)',
        "spectrum = DFT<axis=1>(x) y = Slice(spectrum, one, two, last)",
    ],
    ids=["silu", "gelu", "dft"],
)
def test_an_error_that_is_not_relative_to_the_element_is_noise(tmp_path, run, nodes):
    # Each has elements that are 0 in exact arithmetic, and far from it in float32 on very large values.
    graph = f"(float[1,10,10,1] x) => (float[1,10,10,1] y) {{ {nodes} }}"
    build(tmp_path / "m.onnx", graph, opset=20 if "Gelu" in nodes else 19, one=[1], two=[2], last=[3])
    probe = run("models: [{path: m.onnx, timeout: 60}]")["probe[tract]"]
    assert probe.outcome == "passed"
    assert "very large values" in [record.description for record in probe.probes]


@pytest.mark.parametrize("opset", [21, 23])
def test_diagnosis_perturbs_intermediate_tensors_at_any_opset(tmp_path, cli, opset):
    graph = """(uint8[1,256] bytes) => (float[1,256] y) {
        x = Cast<to=1>(bytes) scaled = Mul(x, step) smooth = Tanh(scaled) large = Mul(smooth, million)
        y = Sin(large) }"""
    build(tmp_path / "m.onnx", graph, opset=opset, step=1 / 128, million=1e6)
    model = "path: m.onnx, checks: parity, inputs: [{integers: [1, 255]}], engines: {onnx-reference: {}}"
    (tmp_path / "s.yaml").write_text(f"models: [{{{model}}}]")
    assert cli("diagnose", "s.yaml", "--json", "r.json").returncode == 1
    diagnosis = json.loads((tmp_path / "r.json").read_text())["cases"][-1]["diagnosis"]
    assert (diagnosis["verdict"], diagnosis["blame"]) == ("rounding", None)


def test_every_summary_counts_inconclusive_probes(tmp_path, cli):
    graph = f"""(float[1,64] x) => (float[1,64] y) {{
        {CHAOTIC} softsign = Softsign(chaotic) y = Where(rare, softsign, x) }}"""
    build(tmp_path / "m.onnx", graph, **CONSTANTS)
    reports = {"--markdown": "r.md", "--html": "r.html", "--junit": "r.xml", "--json": "r.json"}
    for options, count in [("{fault: wrong, op: Softsign}", 1), ("{}", 0)]:
        (tmp_path / "s.yaml").write_text(f"models: [{{path: m.onnx, engines: {{faulty: {options}}}}}]")
        process = cli("s.yaml", *(word for pair in reports.items() for word in pair))
        assert process.returncode == 0
        texts = [process.stdout.splitlines()[-1], cli("report", "r.json").stdout.splitlines()[-1]]
        texts += [(tmp_path / name).read_text() for name in ("r.md", "r.html")]
        assert [text.count("; 1 inconclusive probe") for text in texts] == [count] * 4
        assert (tmp_path / "r.xml").read_text().count('name="inconclusive probes"') == count


def repeat_first_row(source, target):
    model = onnx.load(source)
    graph, make_node = model.graph, onnx.helper.make_node
    output = graph.output[0].name
    for node in graph.node:
        node.output[:] = ["all_rows" if name == output else name for name in node.output]
    graph.initializer.append(onnx.numpy_helper.from_array(np.int64([0]), "first_index"))
    graph.node.append(make_node("Gather", ["all_rows", "first_index"], ["first_row"]))
    graph.node.append(make_node("Shape", ["all_rows"], ["output_shape"]))
    graph.node.append(make_node("Expand", ["first_row", "output_shape"], [output]))
    onnx.save(model, target)


def test_int8_minilm_fails_only_on_the_engine_that_repeats_a_batch_row(tmp_path, cli, run):
    cli("fetch", ROOT / "suites/text.yaml")
    source = ROOT / "models/downloads/minilm_int8.onnx"
    repeat_first_row(source, tmp_path / "modified.onnx")
    shutil.copy(source, tmp_path / "copy.onnx")
    model = f"path: '{source}', checks: probe, inputs: {{attention_mask: {{fill: 1}}}}"
    cases = run(f"models: [{{{model}, dims: {{sequence_length: 64}}, {MODIFIED_ENGINES}}}]")
    assert list_statuses(cases["probe[modified]"], "failed") == ["a batch of 3"]
    assert cases["probe[copy]"].outcome == "passed"

    # Rounding can already change the default input's result. That is `parity`'s failure, and ends the case.
    entries = [
        f"{{name: s{seed}, seed: {seed}, {model}, dims: {{sequence_length: 12}}, {UNOPTIMIZED}}}"
        for seed in range(6)
    ]
    probed = [case for case in run(f"models: [{', '.join(entries)}]").values() if case.probes]
    assert {case.outcome for case in probed} == {"passed"}
    assert any(list_statuses(case, "inconclusive") for case in probed)
