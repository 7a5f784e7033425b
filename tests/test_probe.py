"""Probes find faults that the usual input hides. Each planted fault has a control that stays green."""

import json
import re
import textwrap
from pathlib import Path

import numpy as np
import onnx
import pytest

import parity_run
from building import WEIGHTS, build

REAL = Path(__file__).parent / "probes"
# The runtime `faulty` adds 1 to each Softsign, which these models use only on some inputs.
FAULTY = "engines: {faulty: {fault: wrong, op: Softsign}, sound: {use: ort, optimization: disabled}}"


def hidden_behind(condition, inputs="float[N,8] x", output="float[N,8] y"):
    return f"({inputs}) => ({output}) {{ {condition} odd = Softsign(x) y = Where(rare, odd, x) }}"


def at_size(axis, test):
    return f"s = Shape(x) at = Constant<value_int={axis}>() n = Gather(s, at) rare = {test}"


SPREAD = "a = Abs(x) m = ReduceMax(a) p = Mul(m, one)"
PLANTED = {
    "a batch of 3": (hidden_behind(at_size(0, "Greater(n, k)")), {"k": 1}),
    "large values": (hidden_behind(f"{SPREAD} rare = Greater(p, k)"), {"k": 50.0, "one": 1.0}),
    "positive values like pixels": (
        hidden_behind("m = ReduceMin(x) p = Mul(m, one) rare = Greater(p, k)"),
        {"k": 1e-4, "one": 1e-3},
    ),
    "tiny values": (hidden_behind(f"{SPREAD} rare = Less(p, k)"), {"k": 0.01, "one": 1.0}),
    "zeros": (hidden_behind(f"{SPREAD} rare = Less(p, k)"), {"k": 1e-20, "one": 1.0}),
    "both sides of the graph's thresholds": (
        hidden_behind("a = Greater(x, low) b = Less(x, high) rare = And(a, b)"),
        {"low": 700.0, "high": 730.0},
    ),
    "values in [-0.1, 0]": (
        hidden_behind("m = ReduceMax(x) p = Mul(m, one) rare = Less(p, k)"),
        {"k": -1e-6, "one": 1.0},
    ),
    "NaN, which the graph looks for": (
        "(float[N,8] x) => (float[N,8] y) { rare = IsNaN(x) odd = Softsign(k) y = Where(rare, odd, x) }",
        {"k": 0.5},
    ),
    "ids over the whole table": (
        """(int64[1,8] ids) => (float[1,8] y) {
            x = Gather(table, ids) rare = Greater(x, k) odd = Softsign(x) y = Where(rare, odd, x) }""",
        {"table": np.float32(np.arange(1000) == 777), "k": 0.5},
    ),
}
MASKED = """(float[1,8] x, int64[1,8] attention_mask) => (float[1,8] y) {
    first = Gather<axis=1>(attention_mask, at) kept = Cast<to=9>(first) rare = Not(kept)
    odd = Softsign(x) y = Where(rare, odd, x) }"""


def pin_of(message, heading="To pin"):
    return textwrap.dedent(re.search(rf"{heading}.*:\n((?:  .*\n?)+)", message)[1])


def entry(*lines):
    return "models:\n- path: m.onnx\n" + textwrap.indent("\n".join(lines), "  ")


@pytest.fixture
def bare(tmp_path, cli):
    def run_bare(model, *more):
        cli(model, "--json", "r.json", *more)
        return {case["name"]: case for case in json.loads((tmp_path / "r.json").read_text())["cases"]}

    return run_bare


def guessed(model, **settings):
    """The probe of a model whose inputs are all guessed."""
    try:
        cases = parity_run.assert_parity(model, diagnose=0, **settings).cases
    except parity_run.ParityError as error:
        cases = error.run.cases
    assert not any(case.red for case in cases if case.kind != "probe")
    return {case.engine: case for case in cases if case.kind == "probe"}


ENGINES = {
    "faulty": {"fault": "wrong", "op": "Softsign"},
    "sound": {"use": "ort", "optimization": "disabled"},
}


@pytest.mark.parametrize(
    ("name", "kind", "nodes"),
    [
        ("bidi_lstm_batch", "a batch of 3", {"n5"}),
        ("log_softmax_confident", "large values", {"n5"}),
        ("clip_then_fill_nan", "NaN", {"n0"}),
        ("detector_sees_nothing", "large values", {"n13", "n14"}),
    ],
)
def test_a_bare_run_finds_a_real_fault_and_its_nodes(bare, name, kind, nodes):
    cases = bare(REAL / f"{name}.onnx")
    probe = cases["probe[tract]"]
    assert (cases["parity[tract]"]["outcome"], probe["outcome"]) == ("passed", "failed")
    assert probe["message"].startswith(f"on {kind}")
    assert probe["diagnosis"]["blame"] == "tract"
    assert nodes <= set(probe["diagnosis"]["nodes"])
    assert probe["diagnosis"]["reproducer"]


@pytest.mark.parametrize("kind", PLANTED)
def test_a_planted_fault_is_found_pinned_and_ruled_out(tmp_path, run, kind):
    graph, weights = PLANTED[kind]
    build(tmp_path / "m.onnx", graph, **weights)
    cases = run(entry(FAULTY))
    probe = cases["probe[faulty]"]
    assert [name for name, case in cases.items() if case.outcome != "passed"] == ["probe[faulty]"]
    assert probe.message.startswith(f"on {kind}")
    assert kind in cases["probe[sound]"].message

    pinned = run(entry(FAULTY, pin_of(probe.message)))
    assert pinned["parity[faulty]"].outcome == "failed"
    assert pinned["parity[faulty]"].max_abs == probe.max_abs
    assert pinned["probe[faulty]"].outcome == "skipped"
    assert not any(case.red for case in run(entry(FAULTY, pin_of(probe.message, "If real"))).values())


@pytest.mark.parametrize(("side", "at"), [("left", 0), ("right", 7)])
def test_masks_are_padded_on_both_sides(tmp_path, side, at):
    probes = guessed(build(tmp_path / "m.onnx", MASKED, at=at), engines=ENGINES)
    assert probes["faulty"].message.startswith(f'on masks padded on the {side} in "attention_mask"')
    assert probes["sound"].outcome == "passed"


@pytest.mark.parametrize(
    ("kind", "test", "weights"),
    [
        ("a long length (T=4099)", "Greater(n, k)", {"k": 3999}),
        ("a short length (T=3)", "Equal(n, k)", {"k": 3}),
        ("an odd length (T=205)", "Greater(n, k)", {"k": 200}),
    ],
)
def test_a_guessed_length_is_open_and_a_written_one_is_not(tmp_path, run, kind, test, weights):
    graph = hidden_behind(at_size(1, test), "float[1,T,8] x", "float[1,T,8] y")
    probes = guessed(build(tmp_path / "m.onnx", graph, **weights), engines=ENGINES)
    assert probes["faulty"].message.startswith(f"on {kind}")
    assert probes["sound"].outcome == "passed"
    assert run(entry(FAULTY, "dims: {T: 200}"))["probe[faulty]"].outcome == "passed"


def forest(path, leaves):
    """Two splits deep, both far from the usual values."""
    node = onnx.helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=[0] * 5,
        nodes_nodeids=range(5),
        nodes_featureids=[0, 0, 2, 0, 0],
        nodes_modes=["BRANCH_LEQ", "LEAF", "BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_values=[7e4, 0, -9e4, 0, 0],
        nodes_truenodeids=[1, 0, 3, 0, 0],
        nodes_falsenodeids=[2, 0, 4, 0, 0],
        target_treeids=[0] * 3,
        target_nodeids=[1, 3, 4],
        target_ids=[0] * 3,
        target_weights=leaves,
    )
    model = onnx.load(build(path, "(float[N,3] x) => (float[N,1] y) { y = Identity(x) }"))
    model.graph.node[0].CopyFrom(node)
    onnx.save(model, path)


def test_every_leaf_of_a_tree_is_reached(tmp_path, run):
    forest(tmp_path / "m.onnx", [1.0, 2.0, 3.0])
    forest(tmp_path / "other.onnx", [1.0, 5.0, 3.0])
    cases = run(entry("engines: {other: {use: ort, path: other.onnx}, same: {use: ort}}"))
    assert cases["probe[other]"].message.startswith("on both sides of the trees' splits")
    assert [name for name, case in cases.items() if case.red] == ["probe[other]"]


def test_state_is_probed_over_a_few_steps(tmp_path, run):
    graph = """(float[8] x, float[8] state) => (float[8] y, float[8] next_state) {
        next_state = Add(x, state) m = ReduceMean(next_state) p = Mul(m, one) rare = Greater(p, k)
        odd = Softsign(x) y = Where(rare, odd, x) }"""
    build(tmp_path / "m.onnx", graph, k=330.0, one=1.0)
    cases = run(entry(FAULTY, "steps: 50", "carry: {next_state: state}", "inputs: {state: {fill: 0}}"))
    assert cases["probe[faulty]"].outcome == "failed"
    assert cases["probe[faulty]"].failed_step > 0
    assert "over 4 steps" in cases["probe[sound]"].message


def test_a_failure_names_the_one_input_that_does_it(tmp_path, run):
    graph = hidden_behind(
        "a = Mul(z, one) rare = Greater(a, k)", "float[1,8] x, float[1,8] z", "float[1,8] y"
    )
    build(tmp_path / "m.onnx", graph, k=5.0, one=1.0)
    assert run(entry(FAULTY))["probe[faulty]"].message.startswith('on large values in "z":')


@pytest.fixture
def large(tmp_path):
    graph, weights = PLANTED["large values"]
    return build(tmp_path / "m.onnx", graph, **weights)


def test_what_is_written_is_kept_to(tmp_path, run, large):
    np.save(tmp_path / "x.npy", np.float32(np.linspace(-1, 1, 8)[None]))
    for written in ("{file: x.npy}", "{shape: [1, 8], normal: true}"):
        probe = run(entry(FAULTY, f"inputs: [{written}]"))["probe[faulty]"]
        assert probe.outcome == "passed"
        assert probe.message.startswith("no probe was made")
        assert not probe.compared
    assert parity_run.assert_parity(large, np.zeros((1, 8), np.float32) + 0.5, engines=ENGINES)


def test_stored_inputs_are_kept_to(tmp_path, run, large):
    x = np.float32(np.linspace(-1, 1, 8)[None])
    np.savez(tmp_path / "io.npz", x=x, y=x)
    assert run(entry(FAULTY, "golden: io.npz"))["probe[faulty]"].message.startswith("no probe was made")


def test_pinning_fixed_shapes_and_half_precision_each_limit_the_probes(tmp_path, run):
    graph = "(float[N,4] x) => (float[N,4] y) { h = MatMul(x, w) y = Tanh(h) }"
    build(tmp_path / "m.onnx", graph, w=WEIGHTS)
    build(tmp_path / "own.onnx", graph, w=WEIGHTS)
    build(tmp_path / "fixed.onnx", graph.replace("N", "1"), w=WEIGHTS)
    cases = run(
        entry(
            "engines:",
            "  pinned: {use: tract, prepare: [pin]}",
            "  own: {use: tract, path: own.onnx}",
            "  fixed: {use: tract, path: fixed.onnx}",
            "  half: {use: tract, precision: f16, tolerance: {abs: 0.02}}",
        )
    )
    tried = {label: cases[f"probe[{label}]"].message for label in ("pinned", "own", "half")}
    assert {label: ("batch" in text, "large values" in text) for label, text in tried.items()} == {
        "pinned": (False, True),
        "own": (True, True),
        "half": (True, False),
    }
    assert "batch" not in cases["probe[fixed]"].message
    assert "the file of fixed fixes that size" in cases["probe[fixed]"].notes[0]


def test_an_expectation_that_only_a_probe_shows_is_not_stale(tmp_path, run, large):
    expecting = "engines: {faulty: {fault: wrong, op: Softsign, expect: {mismatch: true}}}"
    for keywords in ("", "parity"):
        cases = run(entry(expecting), strict=True, keywords=keywords)
        assert not any(case.red or case.stale for case in cases.values())
    assert run(entry(expecting))["probe[faulty]"].expected
    closed = run(entry(expecting, "inputs: {x: {uniform: [-1, 1]}}"))
    assert [name for name, case in closed.items() if case.stale] == ["parity[faulty]"]
    assert run(entry(expecting, "inputs: {x: {uniform: [-1, 1]}}", "checks: probe"))["probe[faulty]"].stale
    bounded = expecting.replace("true", "{within: {abs: 0.5}}")
    assert run(entry(bounded))["probe[faulty]"].outcome == "failed"


def test_a_run_error_is_expected_by_its_words(run):
    def with_pattern(pattern):
        engines = f"{{tract: {{expect: {{run_error: {pattern}}}}}}}"
        return run(f"models: [{{path: '{REAL}/bidi_lstm_batch.onnx', dims: {{T: 7}}, engines: {engines}}}]")

    assert with_pattern("Clashing")["probe[tract]"].expected
    assert with_pattern("other")["probe[tract]"].outcome == "failed"


def test_a_red_parity_gets_no_second_failure_and_a_probe_alone_is_never_green_for_it(tmp_path, run):
    condition = f"{SPREAD} big = Greater(p, k) s = Size(x) many = Greater(s, most) rare = Or(big, many)"
    build(tmp_path / "m.onnx", hidden_behind(condition), k=50.0, one=1.0, most=8)
    assert run(entry(FAULTY, "dims: {N: [1, 2]}"))["probe[faulty]"].outcome == "skipped"
    assert run(entry(FAULTY, "dims: {N: 1}"))["probe[faulty]"].outcome == "failed"
    assert run(entry(FAULTY, "dims: {N: 2}"), keywords="probe")["probe[faulty]"].outcome == "failed"


def test_probes_do_not_depend_on_the_selection(run, large):
    together = run(entry(FAULTY))
    for label in ("faulty", "sound"):
        name = f"probe[{label}]"
        alone = run(entry(FAULTY), keywords=name)[name]
        assert (alone.message, alone.max_abs) == (together[name].message, together[name].max_abs)


def test_diagnosis_finds_the_node_behind_each_planted_fault(tmp_path, cli):
    entries = []
    for number, (graph, weights) in enumerate(PLANTED.values()):
        build(tmp_path / f"m{number}.onnx", graph, **weights)
        entries.append({"path": f"m{number}.onnx", "engines": {"faulty": ENGINES["faulty"]}})
    (tmp_path / "s.yaml").write_text(json.dumps({"models": entries}))
    cli("diagnose", "s.yaml", "--json", "r.json")
    cases = json.loads((tmp_path / "r.json").read_text())["cases"]
    found = [case["diagnosis"] for case in cases if case["kind"] == "probe"]
    assert len(found) == len(PLANTED)
    for diagnosis in found:
        assert diagnosis["blame"] == "faulty"
        assert [node.partition("#")[0] for node in diagnosis["nodes"]] == ["Softsign"]
