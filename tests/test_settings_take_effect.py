"""A setting either takes effect or is refused with its line."""

import json

import numpy as np
import onnx
import pytest
import yaml

from building import WEIGHTS, build
from parity_run import UsageError, assert_parity

RELU = "(float[1,T] x) => (float[1,T] y) { y = Relu(x) }"
TWO = "(float[2] x) => (float[2] y, float[2] z) { h = Neg(x) y = Mul(h, k) z = Abs(x) }"
STATE = """(float[1,4] x, float[1,1,4] state) => (float[1,4] y, float[1,1,4] new_state) {
    y = %s(x) new_state = Add(state, x)
}"""
X = np.float32([1, -2])


@pytest.fixture
def refusal(tmp_path, cli):
    def validate(text):
        (tmp_path / "s.yaml").write_text(text)
        done = cli("validate", "s.yaml")
        assert done.returncode == (2 if done.stderr else 0)
        return done.stderr

    return validate


@pytest.fixture
def recording(tmp_path):
    """Twenty windows of 4, of which the two models differ on the last alone."""
    build(tmp_path / "a.onnx", STATE % "Relu")
    build(tmp_path / "b.onnx", STATE % "Abs")
    np.save(tmp_path / "clip.npy", np.float32([1] * 79 + [-1]))
    return """models: [{
        path: a.onnx, carry: {new_state: state}, engines: {tract: {}, other: {use: tract, path: b.onnx}},
        inputs: {x: {file: clip.npy, window: 4}, state: {fill: 0}}, %s
    }]"""


def test_what_init_writes_streams_a_whole_recording(tmp_path, cli, run, recording):
    suite = yaml.safe_load(cli("init", "a.onnx").stdout)
    (entry,) = suite["models"]
    entry["inputs"]["x"] = {"file": "clip.npy", "window": 4}
    entry["engines"] = {"tract": {}, "other": {"use": "tract", "path": "b.onnx"}}
    cases = run(yaml.safe_dump(suite))
    assert "agrees with ort over 20 steps" in cases["parity[tract]"].message
    assert (cases["parity[other]"].outcome, cases["parity[other]"].failed_step) == ("failed", 19)
    assert "ends after 20 windows" in run(recording % "steps: 21")["parity[tract]"].message


def test_a_short_golden_file_does_not_shorten_a_recording(tmp_path, cli, run, recording):
    suite, whole = recording % "golden: g.npz, steps: 2", np.load(tmp_path / "clip.npy")
    np.save(tmp_path / "clip.npy", whole[:12])
    (tmp_path / "suite.yaml").write_text(suite)
    assert cli("record", "suite.yaml").returncode == 0
    np.save(tmp_path / "clip.npy", whole)
    for text in (suite, recording % "golden: g.npz"):
        cases = run(text)
        assert (cases["parity[tract]"].outcome, cases["parity[other]"].failed_step) == ("passed", 19)
        assert "agrees with the golden file over 3 steps" in cases["golden[tract]"].message


def test_no_stream_is_left_unfinished(tmp_path, run):
    build(tmp_path / "m.onnx", "(float[2] x, float[2] s) => (float[2] y) { y = Add(x, s) }")
    for name, length in (("short", 4), ("long", 8)):
        np.save(tmp_path / f"{name}.npy", np.ones(length, "f"))
    suite = "models: [{path: m.onnx, inputs: [{file: long.npy, window: 2}, {file: %s, window: 2}], %s}]"
    assert run(suite % ("long.npy", "steps: 2"))["parity[tract]"].outcome == "passed"
    assert "different numbers" in run(suite % ("short.npy", "steps: 2"))["parity[tract]"].message
    assert "only its first window" in run(suite % ("long.npy", "carry: {y: s}"))["parity[tract]"].message


def test_a_misspelt_dimension_beside_golden_is_an_error(tmp_path, run):
    build(tmp_path / "m.onnx", RELU.replace("T", "time"))
    np.savez(tmp_path / "g.npz", x=np.ones((1, 2), "f"), y=np.ones((1, 2), "f"))
    suite = "models:\n- path: m.onnx\n  golden: g.npz\n  dims: {%s: 5}"
    assert {case.outcome for case in run(suite % "time").values()} == {"passed"}
    for name in ("parity[tract]", "golden[tract]"):
        case = run(suite % "tiem")[name]
        assert (case.outcome, "suite.yaml:4: dims.tiem" in case.message) == ("error", True)


def test_a_default_dimension_must_serve_some_model(tmp_path, refusal):
    build(tmp_path / "fixed.onnx")
    build(tmp_path / "m.onnx", RELU.replace("1,T", "batch_size,4"))
    suite = "models: [{path: fixed.onnx}, {path: %s.onnx}]\ndefaults: {dims: {%s: 5}}"
    assert not refusal(suite % ("m", "batch_size"))
    assert "s.yaml:2: defaults.dims.batchsize: " in refusal(suite % ("m", "batchsize"))
    assert not refusal(suite % ("missing", "batchsize"))
    for name, refused in (("height", False), ("batchsize", True)):
        (tmp_path / "policy.yaml").write_text(f"defaults: {{dims: {{{name}: 5}}}}")
        assert ("policy.yaml:1" in refusal("{extends: policy.yaml, models: [{path: m.onnx}]}")) == refused


@pytest.mark.parametrize("setting", ["carry: {y: x}", "inputs: {x: {first: {fill: 0}}}"])
def test_what_needs_a_second_step_is_refused_without_one(tmp_path, run, refusal, setting):
    build(tmp_path / "m.onnx", TWO, k=1.0)
    np.savez(tmp_path / "g.npz", x=X, y=-X, z=abs(X))
    suite = f"models:\n- path: m.onnx\n  {setting}\n  %s"
    assert all("s.yaml:3: " in refusal(suite % more) for more in ("", "steps: 1"))
    assert run(suite % "steps: 2")["parity[tract]"].outcome == "passed"
    case = run(suite % "golden: g.npz")["parity[tract]"]
    assert (case.outcome, "suite.yaml:3: " in case.message) == ("error", True)


@pytest.mark.parametrize("check", ["parity", "smoke", "repeat", "facts"])
def test_a_declared_shape_holds_for_an_ignored_output(tmp_path, run, check):
    build(tmp_path / "m.onnx", TWO, k=1.0)
    suite = "models: [{path: m.onnx, checks: %s, outputs: {z: {ignore: true, %s}}}]"
    outcomes = [
        run(suite % (check, declared))[f"{check}[tract]"].outcome
        for declared in ("shape: [2]", "shape: [3]", "dtype: int8")
    ]
    assert outcomes == ["passed", "failed", "failed"]


def test_a_declared_shape_is_refused_on_what_cut_leaves_out(tmp_path, run):
    build(tmp_path / "m.onnx", TWO, k=1.0)
    suite = "models:\n- path: m.onnx\n  cut: h\n  outputs: {%s: {shape: [2]}}"
    assert [run(suite % key)["parity[tract]"].outcome for key in ("h", "'*'")] == ["passed"] * 2
    case = run(suite % "y")["parity[tract]"]
    assert (case.outcome, "suite.yaml:4: outputs.y: " in case.message) == ("error", True)


@pytest.fixture
def slightly_off(tmp_path, run):
    """The outcome of parity where one output is off by 0.1%, which the default tolerance passes."""

    def outcome(defaults, own="", output="y", case="parity[tract]", **selection):
        build(tmp_path / "a.onnx", TWO.replace("y", output), k=1.0)
        build(tmp_path / "b.onnx", TWO.replace("y", output), k=1.001)
        models = f"models: [{{path: a.onnx, engines: {{tract: {{path: b.onnx}}}}, {own}}}]"
        return run(f"defaults: {{{defaults}}}\n{models}", **selection)[case].outcome

    return outcome


TIGHT = "tolerance: {abs: 1e-6, rel: 1e-6}"


def test_an_output_inherits_the_tolerance_of_patterns_and_nothing_else(slightly_off):
    policy = f"outputs: {{'*': {{{TIGHT}}}}}"
    assert slightly_off("", "outputs: {y: {shape: [2]}}") == "passed"
    assert slightly_off(policy, "outputs: {y: {shape: [2]}}") == "failed"
    assert slightly_off(policy, "outputs: {'y*': {shape: [2]}}") == "failed"
    assert slightly_off(policy, "outputs: {y: {tolerance: {rel: 0.01}}}") == "passed"
    assert slightly_off("outputs: {'*': {ignore: true}}", "outputs: {y: {shape: [2]}}") == "passed"


def test_an_output_named_source_merges_like_any_other(slightly_off):
    own = "outputs: {source: {shape: [2]}}"
    assert slightly_off("", own, "source") == "passed"
    assert slightly_off(f"outputs: {{source: {{{TIGHT}}}}}", own, "source") == "failed"


def test_a_pair_keeps_its_tolerance_when_it_changes_roles(slightly_off):
    tight = f"engines: {{tract: {{{TIGHT}}}}}"
    assert slightly_off("", case="parity[ort]", reference="tract") == "passed"
    assert slightly_off(tight, case="parity[ort]", reference="tract") == "failed"
    assert slightly_off(tight, "reference: tract", case="parity[ort]") == "failed"


@pytest.mark.parametrize("order", ["float[2] y, float[2] z", "float[2] z, float[2] y"])
def test_names_choose_the_output_though_the_file_has_ours_too(tmp_path, run, order):
    build(tmp_path / "m.onnx", "(float[2] x) => (float[2] y) { y = Neg(x) }")
    build(tmp_path / "right.onnx", f"(float[2] x) => ({order}) {{ z = Neg(x) y = Exp(x) }}")
    build(tmp_path / "wrong.onnx", f"(float[2] x) => ({order}) {{ y = Neg(x) z = Exp(x) }}")
    suite = "models: [{path: m.onnx, engines: {tract: {path: %s.onnx, names: {y: %s}}}}]"
    cases = [run(suite % pair)["parity[tract]"] for pair in (("right", "z"), ("wrong", "z"), ("m", "z"))]
    assert [case.outcome for case in cases] == ["passed", "failed", "error"]
    assert "suite.yaml:1: engines.tract.names: " in cases[2].message


def test_a_sparse_initializer_that_is_listed_as_an_input_keeps_its_values(tmp_path, run):
    path = build(tmp_path / "m.onnx", "(float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }")
    model, tensor = onnx.load(path), onnx.numpy_helper.from_array
    sparse = onnx.helper.make_sparse_tensor(tensor(np.float32([5]), "w"), tensor(np.int64([1])), [2])
    model.graph.sparse_initializer.append(sparse)
    onnx.save(model, path)
    np.savez(tmp_path / "g.npz", x=X, y=X + np.float32([0, 5]))
    cases = run("models: [{path: m.onnx, golden: g.npz, engines: {tract: null}}]")
    assert {name: case.outcome for name, case in cases.items()} == dict.fromkeys(
        ("status", "load[ort]", "golden[ort]"), "passed"
    )


def test_ops_count_the_body_of_a_local_function_at_each_call(tmp_path, run):
    text = """
        <ir_version: 9, opset_import: ["": 18, "own": 1]>
        g (float[2] x) => (float[2] y) { h = own.Twice(x) y = own.Twice(h) }
        <domain: "own", opset_import: ["": 18]> Twice (a) => (c) { b = Tanh(a) c = Tanh(b) }
    """
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    suite = "models: [{path: m.onnx, engines: {onnx-reference: {ops: {Tanh: %d}}}}]"
    assert [run(suite % count)["facts[onnx-reference]"].outcome for count in (4, 0)] == ["passed", "failed"]


def test_a_pass_says_how_many_steps_were_compared(tmp_path, run):
    build(tmp_path / "m.onnx", TWO, k=1.0)
    np.savez(tmp_path / "g.npz", x=X, y=-X, z=abs(X))
    cases = run("models: [{path: m.onnx, golden: g.npz, steps: 5}]")
    assert " at 1 of 5 steps " in cases["golden[tract]"].message
    assert " over 5 steps " in cases["parity[tract]"].message


def test_null_removes_tract(tmp_path, cli, refusal):
    assert "s.yaml:3: " in refusal("models:\n- path: m.onnx\n  engines: {tract: null}")
    (tmp_path / "with.yaml").write_text("defaults: {engines: {tract: {}}}")
    (tmp_path / "without.yaml").write_text("defaults: {engines: {tract: null}}")
    for bases, listed in (("with.yaml, without.yaml", False), ("without.yaml, with.yaml", True)):
        assert not refusal(f"{{extends: [{bases}], models: [{{path: m.onnx, checks: smoke}}]}}")
        assert ("smoke[tract]" in cli("list", "s.yaml").stdout) == listed


@pytest.mark.parametrize(
    "setting",
    [
        "samples: clips/*.wav, inputs: [{file: '{sample}'}]",
        "samples: '${PARITY_RUN_UNSET}/*.wav', inputs: [{file: '{sample}'}]",
        "golden: '${PARITY_RUN_UNSET}/g.npz'",
        "inputs: [{file: '${PARITY_RUN_UNSET}/x.npy'}]",
        "engines: {tract: {path: '${PARITY_RUN_UNSET}/m.onnx'}}",
    ],
)
def test_only_a_missing_model_skips(tmp_path, run, setting):
    suite = f"models: [{{path: m.onnx, {setting}}}]"
    assert {case.outcome for case in run(suite).values()} == {"skipped"}
    build(tmp_path / "m.onnx")
    case = run(suite)["parity[tract]"]
    assert (case.outcome, "suite.yaml:1: " in case.message) == ("error", True)


def test_shards_record_which_cases_were_selected(tmp_path, cli):
    (tmp_path / "s.yaml").write_text("models: [{path: a.onnx}, {path: b.onnx}]")

    def digest(*words):
        cli("s.yaml", "--json", "r.json", "--shard", *words)
        return json.loads((tmp_path / "r.json").read_text())["shard"]["cases"]

    assert digest("1/2") == digest("2/2") != digest("2/2", "--engine", "tract")


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("label", "path"), [("tract", "twni.onnx"), ("ort", "twni.onnx"), ("tract", "m.nnef")]
)
def test_missing_engine_file_is_an_error_if_the_model_exists(tmp_path, run, label, path, strict):
    suite = f"models:\n- path: m.onnx\n  engines:\n    {label}:\n      path: %s"
    build(tmp_path / "twin.onnx")
    assert {case.outcome for case in run(suite % path).values()} == {"skipped"}
    build(tmp_path / "m.onnx")
    cases = run(suite % path, strict=strict)
    for name in (f"load[{label}]", "parity[tract]"):
        assert cases[name].outcome == "error"
        assert f"suite.yaml:5: engines.{label}.path: " in cases[name].message
    assert {case.outcome for case in run(suite % "twin.onnx").values()} == {"passed"}


def test_missing_engine_file_with_a_source_is_skipped_offline(tmp_path, cli):
    build(tmp_path / "m.onnx")
    source = {"url": "http://127.0.0.1/twin.onnx", "sha256": "ab" * 32}
    entry = {"path": "m.onnx", "engines": {"tract": {"path": "twin.onnx", "source": source}}}
    (tmp_path / "s.yaml").write_text(json.dumps({"models": [entry]}))
    assert cli("s.yaml", "--offline", "--json", "r.json").returncode == 0
    outcomes = {
        case["name"]: case["outcome"] for case in json.loads((tmp_path / "r.json").read_text())["cases"]
    }
    assert (outcomes["load[ort]"], outcomes["parity[tract]"]) == ("passed", "skipped")


OPS = "engines: {tract: {ops: {Neg: 1}}}"
SESSION = "engines: {ort: {session: {session.%s: 1}}}"
OUTPUT_TOLERANCE = "outputs: {'%s': {tolerance: {abs: 0}}}"


@pytest.mark.parametrize(
    ("context", "setting", "key"),
    [
        ("checks: [parity]", OPS, "engines.tract.ops"),
        ("cut: h", OUTPUT_TOLERANCE % "y", "outputs.y.tolerance"),
        ("cut: h", OUTPUT_TOLERANCE % "y*", "outputs.y*.tolerance"),
        ("seed: 0", SESSION % "disable_prepaking", "engines.ort.session.session.disable_prepaking"),
    ],
)
def test_ineffective_setting_is_rejected_unless_inherited(tmp_path, refusal, context, setting, key):
    assert f"s.yaml:4: models[0].{key}: " in refusal(f"models:\n- path: m.onnx\n  {context}\n  {setting}")
    assert "s.yaml:2: " in refusal(f"defaults: {{{context}}}\nmodels: [{{path: m.onnx, {setting}}}]")
    (tmp_path / "base.yaml").write_text(defaults := f"defaults: {{{setting}}}")
    for header in (defaults, "extends: base.yaml"):
        assert not refusal(f"{header}\nmodels: [{{path: m.onnx, {context}}}]")


@pytest.mark.parametrize(
    "settings",
    [
        OPS,
        f"checks: [parity, facts], {OPS}",
        f"cut: h, {OUTPUT_TOLERANCE % 'h'}",
        f"cut: h, {OUTPUT_TOLERANCE % '*'}",
        f"cut: [h, y], {OUTPUT_TOLERANCE % 'y'}",
        SESSION % "disable_prepacking",
    ],
)
def test_effective_setting_is_accepted(tmp_path, run, settings):
    build(tmp_path / "m.onnx", TWO, k=1.0)
    assert run(f"models: [{{path: m.onnx, {settings}}}]")["parity[tract]"].outcome == "passed"


def test_assert_parity_probes_a_model_that_has_ops(tmp_path):
    model, engines = build(tmp_path / "m.onnx", RELU), {"ort": {"ops": {"Relu": 1}}}
    outcomes = {case.name: case.outcome for case in assert_parity(model, X[None], engines=engines).cases}
    assert (outcomes["facts[ort]"], outcomes["probe[tract]"]) == ("passed", "passed")
    with pytest.raises(UsageError, match="`facts`"):
        assert_parity(model, X[None], engines=engines, checks="parity")


def test_reproducer_omits_ineffective_settings(tmp_path, cli):
    graph = '(float[5,1,4] x) => (float[5,1,1,4] y) { y = RNN<hidden_size=4, direction="reverse">(x, W, W) }'
    build(tmp_path / "m.onnx", graph, W=WEIGHTS[None])  # tract runs this RNN forwards
    engines = "{ort: {session: {session.disable_prepaking: 1}}, tract: {ops: {Cast: 0}}}"
    (tmp_path / "s.yaml").write_text(f"defaults: {{engines: {engines}}}\nmodels: [{{path: m.onnx}}]")
    assert cli("s.yaml", "-k", "parity").returncode == 1
    (reproducer,) = tmp_path.glob("**/suite.yaml")
    assert cli(reproducer, "--no-diagnose").returncode == 1


@pytest.mark.parametrize(
    ("malformed", "correct"),
    [
        ("tolerance: {abs:0}", "tolerance: {abs: 0}"),
        ("tolerance: {abs 0}", "tolerance: {abs: 0, rel: }"),
        ("tolerance: {abs: 1,5}", "tolerance: {abs: 1.5}"),
        ("engines: {tract: {env: {TOKEN=secret}}}", "engines: {tract: {env: {TOKEN: secret}}}"),
        ("outputs: {y:0}", "outputs: {'y:0': null}"),
    ],
)
def test_an_entry_that_yaml_reads_as_a_key_without_a_value_is_rejected(tmp_path, cli, malformed, correct):
    (tmp_path / "s.yaml").write_text(f"models:\n- path: m.onnx\n  {malformed}")
    rejected = cli("validate", "s.yaml")
    assert (rejected.returncode, "s.yaml:3" in rejected.stderr, "secret" in rejected.stderr) == (
        2,
        True,
        False,
    )
    (tmp_path / "s.yaml").write_text(f"models:\n- path: m.onnx\n  {correct}")
    assert cli("validate", "s.yaml").returncode == 0


@pytest.mark.parametrize(("path", "outcome"), [("m.onnx", "passed"), ("mistyped.onnx", "error")])
def test_status_is_an_error_for_a_missing_engine_file(tmp_path, run, path, outcome):
    build(tmp_path / "m.onnx")
    cases = run(f"models: [{{path: m.onnx, checks: status, engines: {{tract: {{path: {path}}}}}}}]")
    assert cases["status"].outcome == outcome
