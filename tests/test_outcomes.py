"""The edges of the code that decides an outcome: expectations, sampled sizes, dead workers, the exit code."""

import platform

import numpy as np
import pytest

from building import build, stacked_convolutions
from parity_run.checks.core.sampled_sizes import shrunk, summed_up
from parity_run.evaluate.expectations import Expectation
from parity_run.execute.batch import Attempt
from parity_run.execute.recovery import recover
from parity_run.jobs import Case, Job, Origin, Point
from parity_run.process.activity import Activity
from parity_run.process.child import Death
from parity_run.results import Fault, OutputResult, Run, Shard
from parity_run.spec import Cosine, Engine, Expect, Model, SampledSizes, Tolerance, When

NEG = "(float[4] x) => (float[4] y) { y = Neg(x) }"
ABS = "(float[4] x) => (float[4] y) { y = Abs(x) }"
THREE = "(float[4] x) => (float[4] a, float[4] b, float[4] y) { a = Neg(x) b = Abs(x) y = Relu(x) }"
LOOKUP = "(float[4] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"
PARITY = Case("parity[tract]", "parity", "tract")


@pytest.fixture
def pair(tmp_path, run):
    """The cases of one graph on `ort` against another on `other`, which is ORT too."""

    def cases(reference, candidate, engine="", model="", **weights):
        build(tmp_path / "a.onnx", reference, **weights)
        build(tmp_path / "b.onnx", candidate, **weights)
        return run(
            f"models: [{{path: a.onnx, engines: {{other: {{use: ort, path: b.onnx, {engine}}}}}, {model}}}]"
        )

    return cases


def job_of(model="m", **settings):
    cases = Case("status", "status"), Case("load[tract]", "load", "tract"), PARITY
    engines = {use: Engine.named(use) for use in ("ort", "tract")}
    return Job("s", model, Model(path="m.onnx", engines=engines, **settings), cases, (), Origin())


@pytest.mark.parametrize(
    ("outcomes", "more", "code"),
    [
        (["passed", "skipped"], {}, 0),
        (["passed", "failed"], {}, 1),
        (["passed", "error"], {}, 1),
        ([], {}, 5),
        ([], {"shard": Shard(2, 2, ["s.m"])}, 0),
        ([], {"shard": Shard(2, 2, [])}, 5),
        (["passed"], {"interrupted": True}, 130),
    ],
)
def test_the_exit_code(outcomes, more, code):
    assert Run(cases=[job_of().result(PARITY, outcome, "") for outcome in outcomes], **more).exit_code == code


def test_what_the_suite_says_of_one_output_holds_whatever_it_says_of_the_others(pair):
    rules = "outputs: {a: {ignore: true}, b: {shape: [any]}, y: {shape: [any, %s]}}"
    assert pair(THREE, THREE, "", rules.replace("any, ", "") % 4)["parity[other]"].outcome == "passed"
    case = pair(THREE, THREE, "", rules % 4)["parity[other]"]
    assert (case.outcome, case.message) == (
        "failed",
        'output "y": the shape is [4], and the suite says [any, 4]',
    )


@pytest.mark.parametrize(
    ("precision", "dtype", "outcome"),
    [("f16", "float32", "passed"), ("f16", "int32", "failed"), ("f32", "float32", "failed")],
)
def test_only_half_precision_lets_float16_stand_for_float32(tmp_path, run, precision, dtype, outcome):
    build(tmp_path / "m.onnx", "(float[4] x) => (float16[4] y) { y = Cast<to=10>(x) }")
    settings = f"outputs: {{y: {{dtype: {dtype}}}}}, engines: {{tract: {{precision: {precision}}}}}"
    assert run(f"models: [{{path: m.onnx, checks: smoke, {settings}}}]")["smoke[tract]"].outcome == outcome


def test_limits_adjust_the_tolerance_below_and_a_criterion_replaces_it():
    limits = {"abs": 1, "rel": 1, "rule": "max", "outliers": 0.5}
    assert Tolerance(**limits).over(Tolerance(cosine=Cosine(0.9))) == Tolerance(cosine=Cosine(0.9), **limits)
    assert Tolerance(cosine=Cosine(0.9)).over(Tolerance(**limits)) == Tolerance(cosine=Cosine(0.9))


def test_unordered_rows_beside_other_rules(pair):
    graph = THREE.replace("Relu(x)", "Gather(x, %s)")

    def case(rules):
        orders = {"plain": [0, 1, 2, 3], "turned": [2, 0, 3, 1]}
        return pair(graph % "plain", graph % "turned", "", f"outputs: {{{rules}}}", **orders)["parity[other]"]

    assert (
        case("a: {ignore: true, unordered: true}, b: {shape: [4]}, y: {unordered: true}").outcome == "passed"
    )
    assert case("a: {ignore: true, unordered: {with: y}}").outcome == "failed"
    assert case("a: {unordered: {with: b}}, b: {unordered: true}, y: {unordered: true}").outcome == "passed"
    assert 'no output "c"' in case("y: {unordered: {with: c}}").message
    assert "two sets" in case("a: {unordered: {with: b}}, y: {unordered: {with: b}}").message


@pytest.mark.parametrize(
    ("dtype", "within", "outcome"),
    [
        ("int64", "{abs: 3}", "passed"),
        ("int64", "{abs: 2}", "failed"),
        ("int64", "{rel: 0.02}", "passed"),
        ("float32", "{abs: 2.5}", "failed"),
        ("float32", "{cosine: 0.9}", "passed"),
        ("float32", "{preset: super, abs: 0}", "passed"),
        ("float32", "{preset: very}", "failed"),
    ],
)
def test_the_bound_of_an_expected_mismatch(pair, dtype, within, outcome):
    graph = "(T[4] x) => (T[4] y) { y = Add(x, %s) }".replace("T", dtype.removesuffix("32"))
    a, b = np.array([200, 203], dtype)
    case = pair(graph % "a", graph % "b", f"expect: {{mismatch: {{within: {within}}}}}", a=a, b=b)
    assert case["parity[other]"].outcome == outcome


def test_an_expected_run_error_does_not_hide_an_earlier_mismatch(pair):
    plain = "(float[4] x, int64[1] i) => (float[1] y) { k = Mod(i, four) y = Gather(%s, k) }"

    def case(source, expect):
        steps = "steps: 6, inputs: {i: {fill: step}}"
        return pair(plain % source, LOOKUP, expect, steps, four=np.int64(4), w=[7.0] * 4)["parity[other]"]

    expect = "expect: {run_error: out of data bounds}"
    refused, excused, wrong = case("x", ""), case("x", expect), case("w", expect)
    assert (refused.outcome, refused.failed_step) == ("failed", 4)
    assert (excused.outcome, excused.expected, excused.failed_step) == ("passed", True, None)
    assert (wrong.outcome, wrong.failed_step, len(wrong.notes)) == ("failed", 0, 1)


def test_a_case_records_steps_and_seed_only_where_it_has_them(pair):
    cases = pair(NEG, ABS, "", "seed: 7, checks: [parity, smoke], outputs: {y: {shape: [5]}}")
    for case in cases.values():
        assert (case.outcome, case.failed_step, case.step_errors, case.seed) == ("failed", None, [], 7)
    case = pair(NEG, ABS, "", "steps: 2, inputs: {x: {fill: 1, first: {fill: 0}}}")["parity[other]"]
    assert (case.failed_step, case.step_errors) == (1, [0, 2])
    assert pair(NEG, NEG, "", "steps: 2")["parity[other]"].message.startswith(
        "other agrees with ort over 2 steps"
    )
    assert pair(NEG, NEG)["parity[other]"].message == "other agrees with ort (largest difference 0)"


def test_a_load_that_fails_is_at_no_step(pair):
    broken = "(float[4] x) => (float[4] y) { y = Add(x, nowhere) }"
    cases = pair(
        NEG, broken, "expect: {when: {os: [linux, macos, windows]}, load_error: nowhere}", "steps: 2"
    )
    load, parity = cases["load[other]"], cases["parity[other]"]
    assert (load.outcome, load.fault.engine, load.stale) == ("passed", "other", False)
    assert (parity.outcome, parity.expected, parity.failed_step) == ("skipped", True, None)
    assert cases["status"].message.startswith("ort OK, other FAIL\n")


@pytest.mark.parametrize(
    ("when", "applies"),
    [
        ({"os": ["macos"]}, True),
        ({"os": ["linux"]}, False),
        ({"arch": ["aarch64"]}, True),
        ({"arch": ["amd64"]}, False),
    ],
)
def test_an_expectation_of_another_machine_excuses_nothing(monkeypatch, when, applies):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    expectation = Expectation([Expect(when=When(**when), run_error=("boom",))], "tract 0.23.0")
    assert expectation.covers("run_error", Fault("tract", "refused", "run", "boom")) is applies


@pytest.mark.parametrize(("absent", "present"), [("ort", "tract"), ("tract", "ort")])
def test_missing_engine_file_is_an_error_only_in_the_cases_that_need_it(tmp_path, run, absent, present):
    build(tmp_path / "m.onnx")
    cases = run(f"models: [{{path: m.onnx, engines: {{{absent}: {{path: gone.onnx}}}}}}]")
    assert {name: case.outcome for name, case in cases.items()} == {
        "status": "passed",
        f"load[{present}]": "passed",
        f"load[{absent}]": "error",
        "parity[tract]": "error",
        "probe[tract]": "skipped",
    }


def test_a_golden_file_with_no_output_names_what_it_lacks(tmp_path, run):
    build(tmp_path / "m.onnx", NEG)
    np.savez(tmp_path / "g.npz", x=np.float32([1, 2, 3, 4]))
    case = run("models: [{path: m.onnx, golden: g.npz}]")["golden[ort]"]
    assert (case.outcome, case.seed) == ("failed", None)
    assert 'output "y": the golden file has no value' in case.message


def test_repeat_does_not_pass_on_empty_outputs(tmp_path, run):
    build(tmp_path / "m.onnx", "(float[N] x) => (float[N] y) { y = Neg(x) }")
    case = run("models: [{path: m.onnx, checks: repeat, dims: {N: 0}}]")["repeat[ort]"]
    assert (case.outcome, case.message) == ("failed", "nothing was compared: every output is empty")


@pytest.mark.parametrize(
    ("engine", "outputs"),
    [("prepare: drop_shape_hints", ""), ("", "y: {shape: [3]}"), ("", "y: {ignore: true}")],
)
def test_smoke_lets_the_suite_overrule_a_declared_shape(pair, engine, outputs):
    lying = "(float[N] x) => (float[4] y, float[N] z) { y = Abs(x) z = Neg(x) }"
    settings = f"checks: smoke, dims: {{N: 3}}, outputs: {{{outputs}}}"
    assert pair(lying, lying, engine, settings)["smoke[other]"].outcome == "passed"


@pytest.mark.parametrize(("rule", "outcome"), [("shape: [1, 2, 23]", "passed"), ("dtype: int32", "failed")])
def test_a_pulsed_output_must_be_as_the_suite_says(tmp_path, run, rule, outcome):
    stacked_convolutions(tmp_path / "m.onnx")
    settings = (
        f"dims: {{T: 23}}, outputs: {{y: {{{rule}}}}}, engines: {{tract: {{pulse: {{symbol: T, size: 4}}}}}}"
    )
    cases = run(f"models: [{{path: m.onnx, checks: [smoke, facts], {settings}}}]")
    assert (cases["smoke[tract]"].outcome, cases["facts[tract]"].outcome) == (outcome, outcome)


def test_a_pinned_reference_is_compared_with_a_pulsed_engine(tmp_path, run):
    stacked_convolutions(tmp_path / "m.onnx")
    engines = "{ort: {prepare: pin}, tract: {pulse: {symbol: T, size: 4}}}"
    case = run(f"models: [{{path: m.onnx, dims: {{T: 23}}, engines: {engines}}}]")["parity[tract]"]
    assert (case.outcome, case.outputs[0].elements) == ("passed", 46)


@pytest.mark.parametrize(
    ("output", "node", "other", "outcome"),
    [
        ("float[N] y", "Concat<axis=0>(x, x)", 3, "failed"),
        ("float[N] y", "Identity(z)", 5, "passed"),
        ("float[M] y", "Concat<axis=0>(x, x)", 3, "passed"),
        ("double[N] y", "Identity(x)", 3, "failed"),
    ],
)
def test_facts_hold_a_name_to_the_one_size_that_the_inputs_give_it(
    tmp_path, run, output, node, other, outcome
):
    build(tmp_path / "m.onnx", f"(float[N] x, float[N] z) => ({output}) {{ y = {node} }}")
    settings = f"inputs: [{{shape: [3]}}, {{shape: [{other}]}}], engines: {{onnx-reference: {{}}}}"
    case = run(f"models: [{{path: m.onnx, checks: facts, {settings}}}]")["facts[onnx-reference]"]
    assert (case.outcome, case.fault) == (outcome, None)


SAMPLED = job_of(dims={"T": SampledSizes(2, 99)})
AT_A_SIZE = {
    "close": ("passed", {"step_errors": [0.1]}),
    "far": ("passed", {"step_errors": [0.2]}),
    "equal": ("passed", {}),
    "excused": ("passed", {"expected": True}),
    "stale": ("failed", {"stale": True, "step_errors": [0.3]}),
    "unloaded": ("skipped", {"expected": True}),
}


@pytest.mark.parametrize(
    ("names", "kept", "notes"),
    [
        ("close far equal", "far", []),
        ("stale excused far", "excused", []),
        ("stale close", "close", []),
        ("unloaded unloaded", "unloaded", []),
        ("unloaded equal unloaded", "equal", ["at 2 of 3 sizes the model does not load, as expected"]),
    ],
)
def test_which_of_several_sizes_speaks_for_the_case(names, kept, notes):
    results = [
        SAMPLED.result(PARITY, AT_A_SIZE[name][0], name, **AT_A_SIZE[name][1]) for name in names.split()
    ]
    result = summed_up(SAMPLED.model, results)
    assert (result.message.split()[0], result.notes) == (kept, notes)


@pytest.mark.parametrize(
    ("failing", "smallest"),
    [({3, 99}, 3), (range(18, 100), 18), ({99}, 99), *((range(low, 100), low) for low in (19, 59))],
)
def test_shrinking_keeps_to_one_kind_of_failure_in_every_dimension(failing, smallest):
    job = job_of(dims={"N": SampledSizes(1, 9), "T": SampledSizes(2, 99)})

    def attempt(point):
        dims = dict(point.dims)
        problem = "values" if dims["T"] in failing else "shape"
        return job.result(PARITY, "failed", "", dims=dims, outputs=[OutputResult("y", problem)])

    start = Point((("N", 9), ("T", 99)))
    assert shrunk(job.model, start, attempt(start), attempt).dims == {"N": 1, "T": smallest}


def death(job, *activities):
    return Death(-6, list(activities), job, "")


def test_a_death_isolates_the_engine_at_work_and_repeats_only_what_is_undelivered():
    jobs = [job_of(name) for name in "abcd"]
    delivered = {f"s.a.{case.name}" for case in jobs[0].cases} | {"s.b.status"}
    left, given_up = recover(
        [Attempt(job) for job in jobs], delivered, death(1, Activity(7, 1, "run", False))
    )
    assert [(job.name, len(job.cases), taken.isolated, taken.timed_out) for job, taken in left] == [
        ("b", 2, {"tract"}, {}),
        ("c", 3, set(), {}),
        ("d", 3, set(), {}),
    ]
    assert given_up == []


def test_every_time_out_is_remembered():
    jobs = [Attempt(job_of())]
    for label in (0, 1):
        jobs, _ = recover(jobs, set(), death(0, Activity(7 + label, label, "run", True)))
    assert {key: (fault.engine, fault.kind) for key, fault in jobs[0].precautions.timed_out.items()} == {
        7: ("ort", "timeout"),
        8: ("tract", "timeout"),
    }
    assert jobs[0].precautions.isolated == {"ort", "tract"}


def test_a_job_that_kills_its_worker_with_every_engine_isolated_is_given_up():
    stray = death(5, Activity(7, 2, "run", False))  # what an earlier batch left in the activity record
    left, given_up = recover([Attempt(job_of("a")), Attempt(job_of("b"))], set(), stray)
    assert ([taken.isolated for _, taken in left], given_up) == ([set(), {"ort", "tract"}], [])
    left, given_up = recover(left, set(), death(1))
    assert [job.name for job, _ in left] == ["a"]
    assert [case.outcome for case in given_up] == ["skipped", "error", "error"]


def test_unordered_rows_lie_along_the_first_axis_by_default(pair):
    graph = "(float[2,3] x) => (float[2,3] y) { y = Gather(x, %s) }"
    cases = pair(graph % "a", graph % "b", "", "outputs: {y: {unordered: true}}", a=[0, 1], b=[1, 0])
    assert cases["parity[other]"].outcome == "passed"


def test_a_pulsed_engine_is_held_against_a_golden_file(tmp_path, run):
    build(tmp_path / "m.onnx", "(float[1,T] x) => (float[1,T] y) { y = Abs(x) }")
    x = np.float32([[1, -2, 3, -4, 5]])
    suite = "models: [{path: m.onnx, golden: g.npz, engines: {tract: {pulse: {symbol: T, size: 4}}}}]"
    for last, outcome in ((5, "passed"), (6, "failed")):
        np.savez(tmp_path / "g.npz", x=x, y=np.float32([[1, 2, 3, 4, last]]))
        assert run(suite)["golden[tract]"].outcome == outcome


def test_a_long_list_of_failures_says_how_many_it_leaves_out(pair):
    outputs = ", ".join(f"float[4] y{at}" for at in range(13))
    graph = f"(float[4] x) => ({outputs}) {{ {' '.join(f'y{at} = OP(x)' for at in range(13))} }}"
    cases = pair(graph.replace("OP", "Neg"), graph.replace("OP", "Exp"))
    assert cases["parity[other]"].message.splitlines()[5:] == ["and 8 more outputs"]
    assert cases["status"].message.endswith("y11: float32[4] and 1 more")


def test_an_engine_that_lacks_a_carried_output_cannot_go_on(pair):
    state = "(float[4] x) => (float[4] y, float[4] t) { y = Neg(x) t = Abs(x) }"
    cases = pair(state, NEG, "", "steps: 2, carry: {t: x}, outputs: {t: {ignore: true}}")
    assert (cases["parity[other]"].outcome, cases["parity[other]"].message) == (
        "error",
        'other does not return "t", which is to be carried',
    )


@pytest.mark.parametrize(("reference", "within"), [(2**53, 0), (2**62, 2)])
def test_the_bound_of_an_expected_mismatch_is_exact_for_large_integers(pair, reference, within):
    graph = "(int64[1] x) => (int64[1] y) { y = Add(x, %s) }"
    expect = f"expect: {{mismatch: {{within: {{abs: {within}}}}}}}"
    a, b = np.int64([reference, reference + within + 1])
    assert pair(graph % "a", graph % "b", expect, "inputs: [{fill: 0}]", a=a, b=b)["parity[other]"].red


def test_the_bound_of_an_expected_mismatch_keeps_fractions_and_infinities(pair):
    graph = "(float[2] x) => (float[2] y) { y = Add(x, %s) }"
    expect = "expect: {mismatch: {within: {abs: 0.2}}}"
    cases = pair(graph % "a", graph % "b", expect, a=[np.inf, 0], b=[np.inf, 0.1])
    assert (cases["parity[other]"].outcome, cases["parity[other]"].expected) == ("passed", True)


def test_a_sound_suite_draws_no_notes(tmp_path, run):
    build(tmp_path / "m.onnx", "(float[N] x) => (float[N] y) { y = Neg(x) }")
    np.savez(tmp_path / "g.npz", x=np.float32([1]), y=np.float32([-1]))
    cases = run("""
        defaults: {dims: {M: 3}}
        models:
          - {path: m.onnx, dims: {N: [1, 2]}}
          - {path: m.onnx, name: stored, golden: g.npz}
          - {path: m.onnx, name: sized, inputs: [{shape: [M]}]}
        """)
    assert {(case.outcome, *case.notes) for case in cases.values()} == {("passed",)}


def test_a_wrong_name_is_told_where_only_loading_is_checked(pair):
    assert (
        pair(NEG, NEG, "", "checks: [status, load], inputs: {z: {fill: 1}}")["load[ort]"].outcome == "error"
    )
