"""`status`, `load` and `parity`: each outcome, and what must never pass."""

import numpy as np
import pytest

from building import WEIGHTS, build, fault_entry

TWINS = "models: [{path: a.onnx, engines: {tract: {path: b.onnx, %s}}, %s}]"
SAME = "(float[4] x) => (float[4] y) { y = Neg(x) }"
NAN = "(float[4] x) => (float[4] y) { z = Sub(x, x) y = Div(z, z) }"
UNKNOWN = "(float[4,2,2] x) => (float[4] y) { y = Det(x) }"
OUT_OF_RANGE = "(float[4] x, int64[1] i) => (float[N] y) { y = Reshape(x, i) }"


@pytest.fixture
def twins(tmp_path, run):
    """The parity case of one graph on ORT against another on tract."""

    def compare(reference, candidate, engine="", model="", **weights):
        build(tmp_path / "a.onnx", reference, **weights)
        build(tmp_path / "b.onnx", candidate, **weights)
        return run(TWINS % (engine, model))["parity[tract]"]

    return compare


def outcomes(cases):
    return {name: case.outcome for name, case in cases.items()}


def test_a_healthy_model_passes_and_records_what_ran(tmp_path, run):
    before = build(tmp_path / "m.onnx").read_bytes()
    cases = run("models: [{path: m.onnx, engines: {tract: {prepare: [pin, drop_shape_hints, fold]}}}]")
    assert outcomes(cases) == dict.fromkeys(
        ["status", "load[ort]", "load[tract]", "parity[tract]", "probe[tract]"], "passed"
    )
    parity = cases["parity[tract]"]
    assert parity.outputs[0].elements == 4
    assert parity.engine_seconds > 0
    assert parity.time_ratio is None
    assert parity.versions["tract"].startswith("tract 0.")
    assert "x: float32[1,4]" in cases["status"].message
    assert (tmp_path / "m.onnx").read_bytes() == before


@pytest.mark.parametrize(
    ("reference", "candidate", "problem"),
    [
        (SAME, NAN, "non-finite"),
        (NAN, SAME, "non-finite"),
        (NAN, NAN, "non-finite"),
        ("(float[4] x) => (float[4] y, float[4] z) { y = Neg(x) z = Abs(x) }", SAME, "missing"),
        (SAME, "(float[4] x) => (float[4] y, float[4] z) { y = Neg(x) z = Abs(x) }", "extra"),
        (SAME, "(float[4] x) => (float[1,4] y) { n = Neg(x) y = Flatten<axis=0>(n) }", "shape"),
        (SAME, "(float[4] x) => (double[4] y) { n = Neg(x) y = Cast<to=11>(n) }", "dtype"),
        (SAME, "(float[4] x) => (float16[4] y) { n = Neg(x) y = Cast<to=10>(n) }", "dtype"),
        (SAME, "(float[4] x) => (float[4] y) { y = Abs(x) }", "values"),
    ],
)
def test_a_wrong_output_fails(twins, reference, candidate, problem):
    case = twins(reference, candidate)
    assert (case.outcome, case.outputs[0].problem) == ("failed", problem)
    excused = twins(reference, candidate, "expect: {mismatch: true}")
    assert (excused.outcome, excused.expected) == (
        ("passed", True) if problem == "values" else ("failed", False)
    )


@pytest.mark.parametrize("value", [7, 2**53 + 1, 2**62])
def test_integers_off_by_one_fail_under_any_tolerance(twins, value):
    graph = "(int64[2] x) => (int64[2] y) { y = Add(x, %s) }"
    settings = f"inputs: {{x: {{fill: {value}}}}}, tolerance: {{abs: 100}}"
    case = twins(graph % "two", graph % "three", "", settings, two=np.int64(2), three=np.int64(3))
    assert case.outcome == "failed"
    assert (case.outputs[0].worst.got, case.outputs[0].worst.reference) == (value + 3, value + 2)


def test_small_outputs_are_really_checked(twins):
    graph = "(float[64] x) => (float[64] y) { y = Mul(x, %s) }"
    assert twins(graph % "a", graph % "b", a=1e-4, b=2e-4).outcome == "failed"
    wide = twins(graph % "a", graph % "b", "", "tolerance: {abs: 1e-3}", a=1e-4, b=2e-4)
    assert wide.outcome == "passed"
    assert "all zeros" in wide.outputs[0].warning


def test_a_case_that_compared_nothing_fails(twins):
    empty = "(float[0] x) => (float[0] y) { y = Neg(x) }"
    for case in (
        twins(SAME, SAME, "", "outputs: {y: {ignore: true}}"),
        twins(empty, empty),
        twins(NAN, NAN, "", "outputs: {y: {allow_nan: true}}"),
    ):
        assert case.outcome == "failed"
        assert "nothing was compared" in case.message


def test_the_tolerance_of_an_output_wins_over_the_engines_and_that_over_the_models(twins):
    graphs = [f"(float[8] x) => (float[8] y) {{ y = Add(x, {name}) }}" for name in "ab"]
    tight, wide = "tolerance: {abs: 0.01, rel: 0}", "tolerance: {abs: 0.2}"
    assert twins(*graphs, wide, tight, a=0.0, b=0.1).outcome == "passed"
    assert twins(*graphs, tight, wide, a=0.0, b=0.1).outcome == "failed"
    assert twins(*graphs, wide, f"outputs: {{y: {{{tight}}}}}", a=0.0, b=0.1).outcome == "failed"
    assert twins(*graphs, "tolerance: {cosine: 0.9}", tight, a=0.0, b=0.1).outcome == "passed"


@pytest.mark.parametrize(
    ("rule", "outcome"),
    [
        ("{shape: [4], dtype: f32}", "passed"),
        ("{shape: [anything]}", "passed"),
        ("{shape: [5]}", "failed"),
        ("{shape: [1, 4]}", "failed"),
        ("{dtype: float64}", "failed"),
    ],
)
def test_an_output_must_be_as_the_suite_says(twins, rule, outcome):
    assert twins(SAME, SAME, "", f"outputs: {{'*': {rule}}}").outcome == outcome


def test_float16_is_compared_where_the_suite_allows_it(twins):
    half = "(float16[4] x) => (float16[4] y) { y = Neg(x) }"
    assert twins(SAME, half, "", "outputs: {y: {allow_cast: true}}").outcome == "passed"


def test_another_files_names_are_mapped(twins):
    renamed = "(float[4] in) => (float[4] out) { out = Neg(in) }"
    assert twins(SAME, renamed, "names: {x: in, y: out}").outcome == "passed"
    assert "Map them under the engine's `names`" in twins(SAME, renamed).message


def test_a_known_mismatch_fails_when_it_gets_worse(twins):
    graphs = [f"(float[8] x) => (float[8] y) {{ y = Add(x, {name}) }}" for name in "ab"]
    expect = "expect: {mismatch: {within: {abs: 0.2}}, reason: known}"
    known = twins(*graphs, expect, a=100.0, b=102.0)
    assert (known.outcome, "worse than the expected" in known.message) == ("failed", True)
    known = twins(*graphs, expect, a=0.0, b=0.1)
    assert (known.outcome, known.expected, "(known)" in known.message) == ("passed", True, True)
    gone = twins(*graphs, expect, a=0.0, b=0.0)
    assert (gone.outcome, gone.stale) == ("passed", True)


def test_a_missing_file_skips_and_names_its_neighbour(tmp_path, run):
    build(tmp_path / "encoder.onnx")
    suite = """
        models:
          - path: encodr.onnx
          - {name: unset, path: "${PARITY_RUN_NO_SUCH_VARIABLE}/m.onnx"}
          - {name: glob, path: none/*.onnx}
          - {name: off, path: encoder.onnx, skip: not today}
        """
    cases = run(suite)
    assert set(outcomes(cases).values()) == {"skipped"}
    assert f'{tmp_path}/encodr.onnx. Did you mean "encoder.onnx"?' in cases["encodr.load[ort]"].message
    assert "PARITY_RUN_NO_SUCH_VARIABLE is not set" in cases["unset.parity[tract]"].message
    assert cases["off.status"].message == "not today"
    strict = outcomes(run(suite, strict=True))
    assert [strict[f"{model}.parity[tract]"] for model in ("encodr", "unset", "glob", "off")] == [
        *["failed"] * 3,
        "skipped",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (bytes(range(100, 164)), "some other kind of file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"<!DOCTYPE html><html>", "HTML"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (None, "cut short"),
    ],
)
def test_a_file_that_is_not_onnx_fails_the_header_check_whatever_is_expected(tmp_path, run, content, cause):
    path = build(tmp_path / "m.onnx")
    path.write_bytes(path.read_bytes()[:-30] if content is None else content)
    cases = run("models: [{path: m.onnx, engines: {tract: {expect: {load_error: '.'}}}}]")
    assert list(outcomes(cases).values()) == ["passed", "failed", "failed", "error", "skipped"]
    del cases["probe[tract]"]
    assert all(
        "ONNX header validation failed" in case.message and cause in case.message for case in cases.values()
    )


def test_a_wrong_checksum_is_an_error(tmp_path, run):
    build(tmp_path / "m.onnx")
    cases = run(f"models: [{{path: m.onnx, source: {{url: 'http://127.0.0.1/m', sha256: {'a' * 64}}}}}]")
    assert cases["parity[tract]"].outcome == "error"
    assert cases["status"].message.startswith("ort FAIL, tract FAIL")
    assert "wrong checksum" in cases["parity[tract]"].message


def test_a_load_failure_keeps_the_engines_words_and_makes_parity_an_error(tmp_path, run):
    build(tmp_path / "m.onnx", UNKNOWN)
    cases = run("models: [{path: m.onnx}]")
    assert list(outcomes(cases).values()) == ["passed", "passed", "failed", "error", "skipped"]
    assert (cases["load[tract]"].fault.stage, "Det" in cases["load[tract]"].fault.text) == ("type", True)
    assert [bool(status.fault) for status in cases["status"].statuses] == [False, True]


def test_an_expected_load_failure_passes_load_and_skips_parity(tmp_path, run):
    build(tmp_path / "m.onnx", UNKNOWN)
    cases = run("models: [{path: m.onnx, engines: {tract: {expect: {load_error: [nope, 'Unimpl.*Det']}}}}]")
    assert list(outcomes(cases).values()) == ["passed", "passed", "passed", "skipped", "skipped"]
    assert cases["load[tract]"].expected


@pytest.mark.parametrize(
    "pattern", ["another message", "telltale", "backtrace|anyhow", "stage type", "^tract"]
)
def test_a_pattern_matches_only_the_engines_own_words(tmp_path, cli, monkeypatch, pattern):
    monkeypatch.setenv("RUST_BACKTRACE", "1")
    build(tmp_path / "telltale" / "telltale.onnx", UNKNOWN)
    expect = f"{{expect: {{load_error: '{pattern}'}}}}"
    (tmp_path / "s.yaml").write_text(
        f"models: [{{path: telltale/telltale.onnx, engines: {{tract: {expect}}}}}]"
    )
    done = cli("s.yaml", "--no-diagnose", "-k", "load")
    assert done.returncode == 1
    assert "Det" in done.stdout
    assert f"expects another load_error, matching: {pattern}" in done.stdout


def test_a_path_that_the_engine_repeats_is_not_matched(tmp_path, run):
    build(tmp_path / "telltale.onnx", "(float[4] x) => (float[4] y) { y = Add(x, nowhere) }")
    case = run("models: [{path: telltale.onnx, engines: {ort: {expect: {load_error: telltale}}}}]")[
        "load[ort]"
    ]
    assert (case.outcome, "nowhere" in case.message) == ("failed", True)


def test_a_pattern_that_backtracks_badly_cannot_hang_the_run(tmp_path, run):
    build(tmp_path / "m.onnx", f"(float[4] x) => (float[4] y) {{ y = Add(x, {'a' * 80}) }}")
    engines = "{ort: {expect: {load_error: '(a|aa)+(a|aa)+$'}}}"
    case = run(f"models: [{{path: m.onnx, checks: load, engines: {engines}}}]")["load[ort]"]
    assert (case.outcome, "too complex" in case.message) == ("error", True)


def test_a_stale_expectation_is_announced_and_fails_when_strict(tmp_path, run):
    build(tmp_path / "m.onnx")
    suite = "models: [{path: m.onnx, engines: {tract: {expect: {load_error: x}}}, %s}]"
    cases = run(suite % "")
    assert (cases["load[tract]"].stale, cases["parity[tract]"].compared) == (True, True)
    assert set(outcomes(cases).values()) == {"passed"}
    assert run(suite % "", strict=True)["load[tract]"].outcome == "failed"
    assert run(suite % "checks: parity", strict=True)["parity[tract]"].outcome == "failed"


def test_an_expected_abort_passes_and_another_does_not(run):
    def case(pattern):
        entry = fault_entry(
            "gather_nd_negative", f"engines: {{tract: {{expect: {{run_error: '{pattern}'}}}}}}"
        )
        return run(f"models:\n{entry}")["parity[tract]"]

    assert (case("index < dim").outcome, case("gather_nd.rs|SIGABRT|panicked").outcome) == ("passed", "error")


def test_a_reference_that_cannot_run_is_an_error_whatever_is_expected(tmp_path, run):
    build(tmp_path / "m.onnx", OUT_OF_RANGE)
    build(tmp_path / "b.onnx", SAME)
    engines = (
        "{tract: {path: b.onnx, expect: {run_error: '.', mismatch: true}}, ort: {expect: {run_error: '.'}}}"
    )
    case = run(f"models: [{{path: m.onnx, inputs: {{i: {{fill: 3}}}}, engines: {engines}}}]")["parity[tract]"]
    assert (case.outcome, case.fault.engine) == ("error", "ort")


def test_a_refusal_to_run_fails(tmp_path, run):
    build(tmp_path / "m.onnx", OUT_OF_RANGE)
    cases = run("models: [{path: m.onnx, checks: smoke, inputs: {i: {fill: 3}}}]", engines=("ort",))
    assert (cases["smoke[ort]"].outcome, cases["smoke[ort]"].fault.stage) == ("failed", "run")


@pytest.mark.parametrize(
    ("when", "applies"),
    [
        ("{version: '>=0.23'}", True),
        ("{version: '<0.23'}", False),
        ("{version: 0.21}", False),
        ("{os: [linux, macos, windows], arch: [amd64, arm64]}", True),
        ("{os: windows, arch: arm64, version: '>=0.23'}", False),
    ],
)
def test_the_first_expectation_that_applies_counts(tmp_path, run, when, applies):
    build(tmp_path / "a.onnx")
    build(tmp_path / "b.onnx", w=WEIGHTS + 1)
    expect = f"expect: [{{when: {when}, mismatch: true}}, {{run_error: other}}]"
    assert run(TWINS % (expect, ""))["parity[tract]"].outcome == ("passed" if applies else "failed")


def test_rows_may_come_in_any_order_but_not_change(twins):
    graph = (
        "(float[3,2] x) => (float[3,2] y, float[3,2] z) { y = Gather(x, %s) n = Neg(x) z = Gather(n, %s) }"
    )
    orders = {"plain": [0, 1, 2], "turned": [2, 0, 1], "doubled": [2, 0, 0]}
    rule = "outputs: {y: {unordered: {axis: 0, with: z}}}"

    def outcome(y, z, settings=rule):
        return twins(graph % ("plain", "plain"), graph % (y, z), "", settings, **orders).outcome

    assert outcome("turned", "turned") == "passed"
    assert outcome("turned", "turned", "") == "failed"
    assert outcome("turned", "plain") == "failed"
    assert outcome("doubled", "doubled") == "failed"


def test_a_cut_checks_inner_tensors_and_says_how_much(tmp_path, run):
    graph = "(float[4,2,2] x) => (float[4] y) { a = %s(x) b = Tanh(a) y = Det(b) }"
    build(tmp_path / "a.onnx", graph % "Neg")
    build(tmp_path / "b.onnx", graph % "Abs")
    case = run("models: [{path: a.onnx, cut: b}]")["parity[tract]"]
    assert (case.outcome, case.outputs[0].name, str(case.coverage)[:17]) == (
        "passed",
        "b",
        "cut: 2 of 3 nodes",
    )
    assert run(TWINS % ("", "cut: b"))["parity[tract]"].outcome == "failed"
    assert 'suite.yaml:1: cut: no node of the model makes a tensor "c"' in (
        run("models: [{path: a.onnx, cut: c}]")["parity[tract]"].message
    )


def test_an_expectation_is_not_stale_while_any_case_shows_it(tmp_path, run):
    build(tmp_path / "a.onnx", "(float[T] x) => (float[T] y) { y = Relu(x) }")
    build(tmp_path / "b.onnx", "(float[T] x) => (float[T] y) { y = Min(x, top) }", top=5.0)
    suite = TWINS % ("expect: {mismatch: true}", "inputs: [{ramp: true}], dims: {T: [2, %d]}")
    for larger, outcome in [(9, "passed"), (3, "failed")]:
        assert run(suite % larger, strict=True, keywords="T=2")["parity[tract,T=2]"].outcome == outcome


def test_a_bound_on_a_mismatch_is_exact_for_large_integers(twins):
    graph = "(int64[2] x) => (int64[2] y) { y = Add(x, %s) }"
    settings = "expect: {mismatch: {within: {abs: 1}}}", f"inputs: [{{fill: {2**60}}}]"
    found = [twins(graph % "a", graph % "b", *settings, a=np.int64(0), b=np.int64(b)).outcome for b in (1, 2)]
    assert found == ["passed", "failed"]


@pytest.mark.parametrize(
    "settings",
    [
        "checks: load, inputs: {q: {}}",
        "checks: load, outputs: {q: {}}",
        "engines: {tract: {path: b.onnx, names: {q: x}}}",
    ],
)
def test_a_name_that_the_model_lacks_is_told_even_where_nothing_runs(tmp_path, run, settings):
    build(tmp_path / "a.onnx")
    build(tmp_path / "b.onnx")
    case = run(f"models: [{{path: a.onnx, {settings}}}]")["load[tract]"]
    assert (case.outcome, '"q"' in case.message) == ("error", True)
