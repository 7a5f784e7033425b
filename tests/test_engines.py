"""Engine variants, other releases, and the checks of one engine alone."""

import os
import sys

import numpy as np
import pytest

from building import WEIGHTS, build, fault_entry, stacked_convolutions

BRANCH = """(float[2] x, bool c) => (float[2] y) {
    h = Sigmoid(x)
    y = If(c) <then_branch = a () => (float[2] p) { p = Sigmoid(h) },
               else_branch = b () => (float[2] q) { q = Neg(h) }>
}"""
QUIRKS = """(float[5] x, int64 k, bool[2] b) => (int64[1] size, int64 j, bool[2] c, double[5] d, int64[5] i) {
    size = Shape(x) j = Neg(k) c = Not(b) d = Cast<to=11>(x) m = Mul(x, ten) i = Cast<to=7>(m)
}"""


def outcomes(cases, kind="parity"):
    return {name: case.outcome for name, case in cases.items() if kind in name}


def test_variants_agree_on_a_healthy_model_and_not_on_a_changed_one(tmp_path, run):
    build(tmp_path / "m.onnx")
    build(tmp_path / "changed.onnx", w=WEIGHTS + np.eye(4, dtype=np.float32))
    variants = [
        "use: ort, optimization: disabled, threads: 2, providers: CPUExecutionProvider",
        "use: onnx-reference",
        "use: tract, precision: f16",
        "use: tract, via: nnef",
        "use: tract, runtime: default, stage: optimised",
        f"use: tract, python: '{os.path.dirname(sys.executable)}/../bin/python3'",
    ]
    for path, outcome in [("m.onnx", "passed"), ("changed.onnx", "failed")]:
        engines = ", ".join(f"e{at}: {{{keys}, path: {path}}}" for at, keys in enumerate(variants))
        cases = run(f"models: [{{path: m.onnx, engines: {{{engines}}}}}]")
        assert list(outcomes(cases).values()) == [outcome] * len(variants)


def test_settings_really_reach_the_engine(tmp_path, run):
    build(tmp_path / "big.onnx", "(float[4] x) => (float[4] y) { h = Mul(x, k) y = Mul(h, h) }", k=1e4)
    build(tmp_path / "branch.onnx", BRANCH)
    cases = run("""
        models:
          - {path: big.onnx, engines: {tract: {}, half: {use: tract, precision: f16}}}
          - {path: branch.onnx, engines: {tract: {}, nnef: {use: tract, via: nnef}}}
        """)
    assert list(outcomes(cases).values()) == ["passed", "failed", "passed", "error"]
    assert cases["branch.load[nnef]"].fault.stage == "transform"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (
            "use: ort, providers: [NoSuchExecutionProvider, CPUExecutionProvider]",
            "has no NoSuchExecutionProvider",
        ),
        ("use: ort, providers: [AzureExecutionProvider, CPUExecutionProvider]", "AzureExecutionProvider"),
        ("use: tract, runtime: nowhere", "cannot use the runtime nowhere"),
        ("use: tract, stage: typed", "runs only optimised graphs"),
        ("use: tract, version: 0.22.1, runtime: default", "no choice of `runtime`"),
        ("use: tract, version: 0.0.999", "cannot make an environment with tract 0.0.999"),
        ("use: tract, python: ./nowhere/python", "cannot start"),
    ],
)
def test_what_cannot_be_had_is_an_error_that_no_pattern_excuses(tmp_path, run, settings, words):
    build(tmp_path / "m.onnx")
    cases = run(f"models: [{{path: m.onnx, engines: {{e: {{{settings}, expect: {{load_error: '.'}}}}}}}}]")
    assert [cases[name].outcome for name in ("status", "load[e]", "parity[e]")] == [
        "passed",
        "error",
        "error",
    ]
    assert words in cases["load[e]"].message


def test_an_nnef_archive_is_checked_against_the_onnx_file(tmp_path, run):
    import tract

    build(tmp_path / "m.onnx")
    for name, weights in [("same", WEIGHTS), ("changed", -WEIGHTS)]:
        model = tract.onnx().load(build(tmp_path / "source.onnx", w=weights)).into_model()
        tract.nnef().write_model_to_tar_gz(model, tmp_path / f"{name}.nnef.tgz")
    engines = "{same: {use: tract, path: same.nnef.tgz}, changed: {use: tract, path: changed.nnef.tgz}}"
    assert list(outcomes(run(f"models: [{{path: m.onnx, engines: {engines}}}]")).values()) == [
        "passed",
        "failed",
    ]


def test_an_old_release_and_an_optimiser_are_caught_in_one_run(run):
    cases = run(
        "models:\n"
        + fault_entry("scatter_reduction", "engines: {tract: {}, old: {use: tract, version: 0.22.1}}")
        + fault_entry(
            "ort_layernorm_keepdims",
            "reference: plain, engines: {plain: {use: ort, optimization: disabled}, ort: {}, tract: {}}",
        )
    )
    assert outcomes(cases) == {
        "scatter_reduction.parity[tract]": "passed",
        "scatter_reduction.parity[old]": "failed",
        "ort_layernorm_keepdims.parity[ort]": "failed",
        "ort_layernorm_keepdims.parity[tract]": "passed",
    }
    assert cases["scatter_reduction.parity[old]"].versions["old"] == "tract 0.22.1"


@pytest.mark.parametrize("version", ["0.21.13", "0.22.1", "0.23.0", None])
def test_the_quirks_of_a_release_are_not_faults_of_the_model(tmp_path, run, version):
    build(tmp_path / "quirks.onnx", QUIRKS, ten=10.0)
    stacked_convolutions(tmp_path / "convolutions.onnx")
    build(tmp_path / "dense.onnx")
    stages = "typed: {<<: *e, stage: typed}, decluttered: {<<: *e, stage: decluttered},"
    stages = stages if version and version < "0.23" else ""
    cases = run(f"""
        defaults:
          checks: [parity, facts]
          engines:
            tract: &e {{use: tract, version: {version or "null"}}}
        models:
          - path: quirks.onnx
            inputs: {{k: {{fill: -9007199254740993}}}}
            engines: {{prepared: {{<<: *e, prepare: [pin, drop_shape_hints, fold]}}}}
          - path: convolutions.onnx
            dims: {{T: 23}}
            engines: {{tract: {{pulse: {{symbol: T, size: 4}}}}}}
          - path: dense.onnx
            engines: {{{stages} half: {{<<: *e, precision: f16}},
                      nnef: {{<<: *e, via: nnef, ops: {{Tanh: 1}}}}}}
        """)
    assert {name: case.message for name, case in cases.items() if case.outcome != "passed"} == {}


@pytest.mark.parametrize("version", ["0.22.1", "null"])
def test_a_size_that_tract_leaves_as_a_symbol_fails_until_it_is_pinned(tmp_path, run, version):
    build(tmp_path / "m.onnx", "(float[N] x) => (int64[1] y) { y = Shape(x) }")
    engines = f"{{tract: {{version: {version}}}, pinned: {{use: tract, version: {version}, prepare: pin}}}}"
    assert list(outcomes(run(f"models: [{{path: m.onnx, engines: {engines}}}]")).values()) == [
        "failed",
        "passed",
    ]


def test_each_prepare_step_is_what_makes_some_model_load(tmp_path, run):
    build(tmp_path / "pin.onnx", "(float[1,?] x) => (float[1,?] y) { y = Neg(x) }")
    hinted = "(float[1,T] x) => (float[1,T] y) <float[1,other] h> { h = Neg(x) y = Abs(h) }"
    build(tmp_path / "hints.onnx", hinted)
    build(tmp_path / "fold.onnx", "(float[1,3] x) => (float[1,3] y) { d = Det(m) y = Mul(x, d) }", m=WEIGHTS)
    cases = run("""
        defaults: {inputs: [{shape: [1, 3]}], checks: parity}
        models:
          - {path: pin.onnx, engines: {tract: {}, with: {use: tract, prepare: pin}}}
          - path: hints.onnx
            engines: {tract: {prepare: pin}, with: {use: tract, prepare: [pin, drop_shape_hints]}}
          - {path: fold.onnx, engines: {tract: {}, with: {use: tract, prepare: fold}}}
        """)
    assert list(outcomes(cases).values()) == ["error", "passed"] * 3


@pytest.mark.parametrize("fault", ["ort_layernorm_keepdims", "ort_cast_div_mul"])
def test_folding_does_not_bake_in_a_fault_of_orts_optimiser(run, fault):
    engines = "reference: onnx-reference, engines: {tract: {prepare: fold}}"
    assert run("models:\n" + fault_entry(fault, engines))["parity[tract]"].outcome == "passed"


def test_a_pinned_engine_must_load_at_every_shape_whatever_is_selected(tmp_path, run):
    build(tmp_path / "m.onnx", "(float[1,T] x) => (float[N,2] y) { y = Reshape(x, pairs) }", pairs=[-1, 2])
    suite = (
        "models: [{path: m.onnx, dims: {T: [4, 5]}, engines: {tract: {prepare: [pin, drop_shape_hints]}}}]"
    )
    case = run(suite, keywords="load")["load[tract]"]
    assert (case.outcome, case.dims) == ("failed", {"T": 5})


@pytest.mark.parametrize(
    ("graph", "settings", "words"),
    [
        ("(float[4] x) => (float[4] y) { y = Abs(x) }", "", None),
        ("(float[4] x) => (float[4] y) { y = Log(x) }", "inputs: [{fill: 0}]", "NaN or infinite"),
        ("(float[N] x) => (float[N] y) { y = Abs(x) }", "dims: {N: 0}", "it is empty"),
        ("(float[4] x) => (float[4] y) { y = Abs(x) }", "outputs: {y: {shape: [3]}}", "the suite says [3]"),
        ("(float[N] x) => (float[4] y) { y = Abs(x) }", "dims: {N: 3}", "the model declares"),
        (
            "(float[4] x) => (float[4] y) { y = Abs(x) }",
            "outputs: {y: {ignore: true}}",
            "nothing was checked",
        ),
    ],
)
def test_smoke(tmp_path, run, graph, settings, words):
    build(tmp_path / "m.onnx", graph)
    case = run(f"models: [{{path: m.onnx, checks: smoke, {settings}}}]")["smoke[ort]"]
    assert case.outcome == ("failed" if words else "passed")
    assert (words or "finite") in case.message


def test_repeat(tmp_path, run):
    build(tmp_path / "steady.onnx")
    build(tmp_path / "random.onnx", "(float[9] x) => (float[9] y) { y = RandomUniformLike(x) }")
    cases = run("models: [{path: '*.onnx', checks: repeat}]")
    assert [cases[name].outcome for name in ("random.repeat[ort]", "steady.repeat[ort]")] == [
        "failed",
        "passed",
    ]
    assert cases["steady.repeat[tract]"].outcome == "passed"


def test_facts_must_agree_with_what_is_returned_and_written(tmp_path, run):
    build(tmp_path / "m.onnx", "(float[N] x) => (float[N] y) { y = Abs(x) }")
    build(tmp_path / "lying.onnx", "(float[N] x) => (float[4] y) { y = Abs(x) }")
    cases = run("""
        defaults: {checks: facts, dims: {N: 3}, engines: {tract: {}, onnx-reference: {}}}
        models:
          - {path: m.onnx, outputs: {y: {shape: [N], dtype: float}}}
          - {path: m.onnx, name: retyped, outputs: {y: {dtype: double}}}
          - {path: lying.onnx, engines: {tract: null, onnx-reference: null}}
        """)
    assert list(outcomes(cases, "facts").values())[:7] == ["passed"] * 3 + ["failed"] * 4
    assert "infers y: float32[4], and returns y: float32[3]" in cases["lying.facts[ort]"].message


@pytest.mark.parametrize(("count", "outcome"), [(2, "passed"), (1, "failed")])
def test_operators_are_counted_in_nested_graphs_too(tmp_path, run, count, outcome):
    build(tmp_path / "m.onnx", BRANCH)
    ops = f"{{ops: {{Sigmoid: {count}, Conv: 0}}}}"
    cases = run(f"models: [{{path: m.onnx, engines: {{ort: {ops}, tract: {ops}, onnx-reference: {ops}}}}}]")
    assert list(outcomes(cases, "facts").values()) == [outcome] * 3


def test_operators_are_those_of_the_optimised_graph(tmp_path, run):
    build(
        tmp_path / "m.onnx",
        "(float[1,4] x) => (float[1,4] y) { h = MatMul(x, w) y = Add(h, b) }",
        w=WEIGHTS,
        b=WEIGHTS[0],
    )
    engines = "{ort: {ops: {Gemm: 1}}, plain: {use: ort, optimization: disabled, ops: {Gemm: 1}}}"
    assert list(outcomes(run(f"models: [{{path: m.onnx, engines: {engines}}}]"), "facts").values()) == [
        "passed",
        "failed",
    ]
