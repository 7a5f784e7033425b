"""`parity-run init` and `parity-run MODEL.onnx`, on the real engines."""

import json
import shlex
import shutil

import numpy as np
import onnx
import yaml

from building import FAULTS, WEIGHTS, build
from parity_run.pipeline import Pipeline
from parity_run.scaffold.dispatch import infer_inputs

TABLE = np.random.default_rng(1).normal(scale=0.5, size=(50, 4)).astype(np.float32)
SIGNAL = "(float[N,T] x) => (float[N,T] y) { y = Tanh(x) }"
NEEDS_PIN = "(float[?,?,?] x) => (float[?,?,?] y) { y = InstanceNormalization(x, one, one) }"
UNSUPPORTED = "(float[2,2] x) => (float y) { y = Det(x) }"

CACHE = "float[batch,1,past,4]"
DECODER = f"""(
    int64[batch,seq] input_ids, int64[batch,total] attention_mask, int64[batch,seq] position_ids,
    {CACHE} "past_key_values.0.key", {CACHE} "past_key_values.0.value",
    {CACHE} "past_key_values.1.key" MORE_IN)
 => (float[batch,1,seq,4] logits, float[batch,1,total,4] "present.0.key",
     float[batch,1,total,4] "present.0.value", float[batch,1,total,4] "present.1.key" MORE_OUT) {{
    word = Gather(table, input_ids)  place = Gather(table, position_ids)  sum = Add(word, place)
    q = Unsqueeze(sum, axis1)  v = Tanh(q)
    "present.0.key" = Concat<axis=2>("past_key_values.0.key", q)
    "present.0.value" = Concat<axis=2>("past_key_values.0.value", v)
    keys = Transpose<perm=[0,1,3,2]>("present.0.key")  scores = MatMul(q, keys)
    seen = Cast<to=1>(attention_mask)  mask = Unsqueeze(seen, axes12)  masked = Mul(scores, mask)
    weights = Softmax(masked)  mixed = MatMul(weights, "present.0.value")
    "present.1.key" = Concat<axis=2>("past_key_values.1.key", mixed)
    TAIL
}}"""


def build_decoder(path, tail="logits = Tanh(mixed)", more_in="", more_out=""):
    graph = DECODER.replace("TAIL", tail).replace("MORE_IN", more_in).replace("MORE_OUT", more_out)
    return build(path, graph, table=TABLE, axis1=np.array([1]), axes12=np.array([1, 2]))


def parse_entries(text):
    return {entry["path"].removesuffix(".onnx"): entry for entry in yaml.safe_load(text)["models"]}


def is_passed(case):
    return case.outcome == "passed" and case.compared and not case.expected


def test_what_init_prints_is_a_suite_that_passes(cli, run, tmp_path):
    build(tmp_path / "plain.onnx")
    build(tmp_path / "pinned.onnx", NEEDS_PIN, one=[1.0])
    build(tmp_path / "root.onnx", "(float[1,8] x) => (float[1,8] y) { y = Sqrt(x) }")
    build(tmp_path / "flat.onnx", "(float[1,8] x) => (float[1,8] y) { y = Max(x, two) }", two=2.0)
    build(tmp_path / "product.onnx", "(float[?,?] a, float[?,?] b) => (float[?,?] y) { y = MatMul(a, b) }")
    patches = "(float[1,3,H,W] x) => (float[1,3,224,224] y) { y = Reshape(x, to) }"
    build(tmp_path / "fixed.onnx", patches, to=np.array([1, 3, 224, 224]))
    stream = """(float[1,4] x, float[1,4] state) => (float[1,4] y, float[1,4] new_state) {
        h = MatMul(state, w)  new_state = Add(h, x)  y = Tanh(new_state) }"""
    build(tmp_path / "stream.onnx", stream, w=WEIGHTS / 4)
    done = cli("init", *sorted(path.name for path in tmp_path.iterdir()))
    assert done.returncode == 0, done.stderr
    written = parse_entries(done.stdout)
    assert written["plain"] == {"path": "plain.onnx"}
    assert written["pinned"]["engines"] == {"tract": {"prepare": ["pin"]}}
    assert written["pinned"]["inputs"] == {"x": {"shape": [1, 1, 16000]}}
    assert written["root"]["inputs"] == {"x": {"uniform": [0.1, 1]}}
    assert written["fixed"]["dims"] == {"H": 224, "W": 224}
    warned = [line.partition(":")[0] for line in done.stderr.splitlines() if "hardly depend" in line]
    assert warned == ["flat.onnx"]
    cases = run(done.stdout)
    parities = [case for case in cases.values() if case.kind == "parity"]
    assert all(map(is_passed, parities)) and {case.model for case in parities} == set(written)
    assert len(cases["stream.parity[tract]"].step_errors) == 8


def test_a_model_that_never_loads_gets_a_specific_expectation(cli, run, tmp_path):
    build(tmp_path / "m.onnx", UNSUPPORTED)
    done = cli("init", "m.onnx")
    assert done.returncode == 0 and "nothing is compared" in done.stderr
    assert parse_entries(done.stdout)["m"]["engines"]["tract"].keys() == {"expect"}
    assert run(done.stdout)["load[tract]"].expected
    build(tmp_path / "m.onnx", "(float[2,2] x) => (float[?] y) { y = Unique(x) }")
    assert run(done.stdout)["load[tract]"].outcome == "failed"


def test_failures_are_reported_and_never_marked_as_expected(cli, tmp_path):
    shutil.copy(FAULTS / "lstm_reverse/model.onnx", tmp_path / "wrong.onnx")
    shutil.copy(FAULTS / "optimiser_hang/model.onnx", tmp_path / "hang.onnx")
    build(tmp_path / "broken.onnx", "(float[2] x) => (float[2] y) { y = NoSuchOperator(x) }")
    (tmp_path / "s.yaml").write_text("defaults: {timeout: 2}\n")
    done = cli("init", "wrong.onnx", "hang.onnx", "broken.onnx", "-o", "s.yaml")
    assert done.returncode == 1
    assert "wrong.onnx: the entry does not pass: parity[tract]: output" in done.stderr
    assert "broken.onnx: warning: the inputs were not tried" in done.stderr
    written = parse_entries((tmp_path / "s.yaml").read_text())
    assert written.pop("hang")["engines"] == {"tract": {"prepare": ["pin"]}}  # without `pin`, tract hangs
    assert len(written) == 2
    assert not any(entry.keys() & {"engines", "tolerance", "outputs"} for entry in written.values())


def test_decoders_run_eight_steps_from_a_short_entry(cli, run, tmp_path):
    build_decoder(tmp_path / "plain.onnx")
    build_decoder(
        tmp_path / "unloadable.onnx", "u = Unique(mixed)  top = ReduceMax(u)  logits = Mul(mixed, top)"
    )
    cross = "float[batch,1,encoder_sequence_length_out,4]"
    build_decoder(
        tmp_path / "merged.onnx",
        # As in real exports, the branch with a cache returns an empty one for the encoder.
        """used, "present.0.encoder.key" = If(use_cache_branch) <
            then_branch = cached () => (float[?,?,?,?] a, float[?,?,?,?] b) {
                a = Identity("past_key_values.0.encoder.key")  b = Constant<value = float[0,1,1,4] {}>() },
            else_branch = fresh () => (float[?,?,?,?] c, float[?,?,?,?] d) {
                c = Unsqueeze(encoder_hidden_states, axis1)  d = Identity(c) }>
        cross = Transpose<perm=[0,1,3,2]>(used)  near = MatMul(mixed, cross)  logits = MatMul(near, used)""",
        f""", float[batch,encoder_sequence_length,4] encoder_hidden_states, bool[1] use_cache_branch,
        {cross} "past_key_values.0.encoder.key" """,
        f', {cross} "present.0.encoder.key"',
    )
    done = cli("init", "plain.onnx", "unloadable.onnx", "merged.onnx")
    assert done.returncode == 0, done.stderr
    assert all(len(entry.splitlines()) < 15 for entry in done.stdout.split("\n  - "))
    written, cases = parse_entries(done.stdout), run(done.stdout)
    assert written["plain"]["carry"] == {"present.*": "past_key_values.*"}
    assert written["plain"]["dims"] == {"seq": 1, "past": "step"}
    assert written["plain"]["inputs"]["position_ids"] == {"fill": "step"}
    assert written["merged"]["carry"]["present.*encoder*"] == {
        "to": "past_key_values.*encoder*",
        "once": True,
    }
    assert written["merged"]["inputs"]["use_cache_branch"] == {"fill": True, "first": {"fill": False}}
    assert "Unique" in cases["unloadable.load[tract]"].message and cases["unloadable.load[tract]"].expected
    merged = next(name for name in cases if name.startswith("merged.parity") and cases[name].compared)
    for name in ("plain.parity[tract]", "unloadable.parity[ort-unoptimised]", merged):
        assert is_passed(cases[name]) and len(cases[name].step_errors) == 8

    # The entry really uses the cache: a copy that reads only the newest value is caught at the second step.
    twin = onnx.load(tmp_path / "plain.onnx")
    next(node for node in twin.graph.node if node.output == ["logits"]).input[0] = "v"
    onnx.save(twin, tmp_path / "twin.onnx")
    suite = yaml.safe_dump({"models": [written["plain"] | {"engines": {"tract": {"path": "twin.onnx"}}}]})
    assert run(suite)["parity[tract]"].failed_step == 1


def test_adding_follows_the_suites_defaults_and_adds_nothing_twice(cli, run, tmp_path):
    build(tmp_path / "models/old.onnx", SIGNAL.replace("x", "audio"))
    build(tmp_path / "models/v2/old.onnx", SIGNAL)
    (tmp_path / "policy.yaml").write_text("defaults: {dims: {T: 100}, engines: {tract: {prepare: [pin]}}}\n")
    text = (
        "extends: policy.yaml\ndefaults:\n  inputs: {audio: {sine: true}}\nmodels:\n- path: models/o*.onnx\n"
    )
    (suite := tmp_path / "suite.yaml").write_text(text)
    done = cli("init", "models/old.onnx", tmp_path / "models/v2/old.onnx", "models/v2/old.onnx", "-o", suite)
    assert (done.returncode, done.stdout, done.stderr.count("already in the suite")) == (0, "", 2)
    assert suite.read_text().startswith(text)
    added = yaml.safe_load(suite.read_text())["models"][1:]
    assert added == [{"name": "v2_old", "path": "models/v2/old.onnx", "inputs": {"audio": None}}]
    case = run(suite.read_text())["v2_old.parity[tract]"]
    assert is_passed(case) and case.dims == {"T": 100}


def test_invalid_defaults_are_overridden_and_misdetected_state_is_dropped(cli, run, tmp_path):
    build_decoder(tmp_path / "decoder.onnx")
    doubles = """(float[1,16] x, float[1,?] state) => (float[1,16] y, float[1,?] new_state) {
        y = Add(x, state)  new_state = Concat<axis=1>(y, y) }"""
    build(tmp_path / "doubles.onnx", doubles)
    (suite := tmp_path / "suite.yaml").write_text(
        "defaults: {dims: {seq: 5}, engines: {tract: {prepare: [pin]}}}"
    )
    done = cli("init", "decoder.onnx", "doubles.onnx", "-o", suite)
    assert done.returncode == 0 and 'carrying "state" as state fails' in done.stderr
    cases = run(suite.read_text())
    assert is_passed(cases["decoder.parity[tract]"]) and is_passed(cases["doubles.parity[tract]"])
    assert len(cases["decoder.parity[tract]"].step_errors) == 8


def test_an_entry_that_cannot_be_added_is_printed(cli, tmp_path):
    build(tmp_path / "m.onnx")
    (suite := tmp_path / "suites/s.yaml").parent.mkdir()
    suite.write_text(text := "models: [{path: a.onnx}]\n")
    done = cli("init", "m.onnx", "-o", suite)
    assert (done.returncode, suite.read_text()) == (2, text)
    assert "add them yourself" in done.stderr and list(parse_entries(done.stdout)) == ["../m"]


def test_invalid_arguments_write_nothing(cli, tmp_path):
    weights = build(tmp_path / "m.onnx").read_bytes()
    (tmp_path / "lfs.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    for words, message in [
        (("init", "m.onnx", "n.onnx", "-o", "s.yaml"), "n.onnx: no such file"),
        (("init", "m.onnx", "lfs.onnx", "-o", "s.yaml"), "ONNX header validation failed"),
        (("init", "m.onnx", "-o", "m.onnx"), "not YAML"),
        (("n.onnx",), "n.onnx: no such file"),
    ]:
        done = cli(*words)
        assert done.returncode == 2 and message in done.stderr
    assert not (tmp_path / "s.yaml").exists() and (tmp_path / "m.onnx").read_bytes() == weights


def test_models_as_targets_are_guessed_loaded_as_shipped_and_can_be_rerun(cli, tmp_path):
    build(tmp_path / "a/m.onnx", SIGNAL)
    build(tmp_path / "b ${X}/m.onnx", NEEDS_PIN, one=[1.0])
    (tmp_path / "empty.onnx").touch()
    (tmp_path / "m.yaml").write_text("models: [{path: a/m.onnx, dims: {T: 3}}]")
    done = cli("a/m.onnx", "m.yaml", "b ${X}/m.onnx", "empty.onnx", "--no-diagnose", "--json", "r.json")
    assert done.returncode == 1 and "T: 16000" in done.stderr
    cases = {case["id"]: case for case in json.loads((tmp_path / "r.json").read_text())["cases"]}
    assert [cases[f"{name}.m.parity[tract]"]["dims"] for name in ("m", "m_2")] == [{"T": 3}, {"T": 16000}]
    assert cases["m_2.m.parity[tract]"]["outcome"] == "passed"
    assert "ONNX header validation failed" in cases["empty.empty.load[ort]"]["message"]
    [failed] = [case for case in cases.values() if case["outcome"] == "failed" and case["suite"] != "empty"]
    assert failed["name"] == "load[tract]"
    assert cli("list", *shlex.split(failed["rerun"])[1:]).stdout == f"{failed['id']}\n"


def test_a_guess_of_inputs_has_no_engine_settings(tmp_path):
    noisy = """(float[?,?] x, float[2] scales) => (float[?,?] y) {
        noise, gain = Split<num_outputs=2>(scales)  r = RandomNormalLike(x)
        n = Mul(r, noise)  s = Mul(x, gain)  y = Add(s, n) }"""
    models = [build(tmp_path / "m.onnx", noisy), tmp_path / "missing.onnx"]
    with Pipeline() as pipeline:
        guessed, missing = infer_inputs(pipeline.pool, models)
    assert guessed.settings == {"inputs": {"x": {"shape": [1, 16000]}, "scales": {"value": [0, 1]}}}
    assert missing.settings == {}
