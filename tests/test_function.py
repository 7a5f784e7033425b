"""A callable on arrays as the reference, and all that a PyTorch module shares with one."""

import threading
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run import ParityError, UsageError, assert_parity
from parity_run.compare.distance import compute_mask_aware_error
from parity_run.engines.function.binding import Binding, leaves, outputs_in_order
from parity_run.suite import SuiteError

PAIR = "(float[N,3] a, float[N,3] b) => (float[N,3] d, float[N,3] n) { d = Sub(a, b) n = Neg(a) }"
ONLY_ORT = {"engines": {"ort": {}}, "checks": "parity"}


@pytest.fixture
def check(run, tmp_path):
    """The case of ORT against what `build` returns."""

    def with_function(returned, keys="", graph=PAIR, dims="{N: 2}"):
        build(tmp_path / "m.onnx", graph)
        (tmp_path / "f.py").write_text(f"import numpy as np\ndef build():\n    return {returned}\n")
        return run(f"""
            models:
              - path: m.onnx
                dims: {dims}
                checks: parity
                reference: function
                engines: {{function: {{call: "f.py:build", {keys}}}, ort: {{}}}}
            """)["parity[ort]"]

    return with_function


@pytest.mark.parametrize(
    ("returned", "outcome", "said"),
    [
        ("lambda b, a: {'n': -a, 'more': a, 'd': a - b}", "passed", ""),
        ("lambda x, y: (x - y, None, [np.negative(x, out=x)])", "passed", ""),
        ("lambda x, y: (y - x, -x)", "failed", 'output "d"'),
        ("lambda a, b: a - b", "failed", 'output "n": function does not return it'),
        ("lambda a, b: (a - b, -a, a)", "failed", "function returns it, and the model does not"),
        ("lambda a, b, c: a", "error", 'it needs "c", and the file\'s inputs are a, b'),
        ("lambda a: a", "error", 'no parameter for the file\'s input "b"'),
        ("lambda a, b: a[9]", "error", "f.py:3: return lambda a, b: a[9]"),
        ("3", "error", "must return the model, and returns int"),
        ("exit(0)", "error", "build() raised SystemExit"),
    ],
)
def test_what_it_takes_and_returns(check, returned, outcome, said):
    case = check(returned)
    assert (case.outcome, said in case.message) == (outcome, True), case.message


def test_names_pick_parameters_and_outputs(check):
    case = check("lambda y, x: (-x, x, x - y)", "names: {a: x, b: y, d: '[2]', n: '[0]'}")
    assert case.outcome == "passed", case.message


def test_an_output_that_only_some_sizes_have_is_a_failure(check):
    case = check("lambda a, b: (a - b, -a)[: len(a)]", dims="{N: {min: 1, max: 4}}")
    assert case.outcome == "failed", case.message


@pytest.mark.parametrize(
    ("mode", "ratio", "outcome"), [(1, 0.5, "failed"), (0, 0.5, "passed"), (1, 0.0, "passed")]
)
def test_a_dropout_in_training_mode_fails_even_where_the_engine_drops_it(check, mode, ratio, outcome):
    graph = f"""(float[N,3] a) => (float[N,3] y) <bool mode = {{{mode}}}, float ratio = {{{ratio}}}> {{
        b = Neg(a) c = Dropout(b, ratio, mode) y = Neg(c) }}"""
    case = check("lambda a: a", graph=graph)
    assert (case.outcome, "training mode" in case.message) == (outcome, outcome == "failed"), case.message


def test_an_unwritten_attention_mask_hides_no_whole_row(check):
    graph = "(int64[N,1] attention_mask) => (int64[N,1] y) { y = Abs(attention_mask) }"
    assert check("np.ones_like", graph=graph, dims="{N: 64}").outcome == "passed"


@pytest.mark.parametrize("keys", ["path: m.onnx", "version: '1'", "prepare: pin"])
def test_keys_that_cannot_apply_are_refused(check, keys):
    with pytest.raises(SuiteError, match="function"):
        check("None", keys)


def test_each_folder_gets_its_own_neighbours_and_both_engines_by_default(run, tmp_path):
    for folder, sign in (("right", "-"), ("wrong", "+")):
        (tmp_path / folder / "parts").mkdir(parents=True)
        (tmp_path / folder / "parts/model.py").write_text(f"def model(a, b): return a {sign} b, -a")
        (tmp_path / folder / "f.py").write_text("from parts import model\ndef build(): return model.model")
    build(tmp_path / "m.onnx", PAIR)
    cases = run("""
        defaults: {dims: {N: 2}, checks: parity, reference: function}
        models:
          - {name: right, path: m.onnx, engines: {function: {call: "right/f.py:build"}}}
          - {name: wrong, path: m.onnx, engines: {function: {call: "wrong/f.py:build"}}}
        """)
    assert {name: case.outcome for name, case in cases.items()} == {
        **dict.fromkeys(["right.parity[ort]", "right.parity[tract]"], "passed"),
        **dict.fromkeys(["wrong.parity[ort]", "wrong.parity[tract]"], "failed"),
    }


SIGN = 1


def of_this_file(a, b):
    return SIGN * (a - b), -a


def test_the_api_takes_a_function_of_a_test_file_as_it_is_now(tmp_path, monkeypatch):
    model, x = build(tmp_path / "m.onnx", PAIR), np.float32([[1, 2, 3]])
    assert assert_parity(model, [x, 2 * x], reference=of_this_file, **ONLY_ORT)
    monkeypatch.setitem(globals(), "SIGN", -1)
    with pytest.raises(ParityError, match=r"Diagnosis \(files\): the model's file does not compute"):
        assert_parity(model, [x, 2 * x], reference=of_this_file, **ONLY_ORT)


def test_the_callers_arrays_are_only_where_probes_start(tmp_path):
    def frozen_for_short(a, b):
        return (a - b if len(a) < 3 else a), -a

    model, x = build(tmp_path / "m.onnx", PAIR), np.float32([[1, 2, 3]])
    options = {"reference": frozen_for_short, "engines": {"ort": {}}, "diagnose": 0}
    with pytest.raises(ParityError, match=r"probe\[ort\]\non a batch of 3"):
        assert_parity(model, [x, 2 * x], **options)
    assert assert_parity(model, [x, 2 * x], dims={"N": 1}, **options)


def test_an_engines_own_wrong_file_is_not_held_against_the_export(tmp_path):
    model, other = build(tmp_path / "m.onnx", PAIR), build(tmp_path / "o.onnx", PAIR.replace("Sub", "Add"))
    engines = {"ort": {"path": other}}
    with pytest.raises(ParityError) as raised:
        assert_parity(model, reference=of_this_file, dims={"N": 2}, checks="parity", engines=engines)
    (case,) = raised.value.run.cases
    assert "the model's file does not compute" not in case.diagnosis.summary
    assert "parity-run itself failed" not in str(raised.value)


def test_the_api_refuses_what_cannot_be_the_reference(tmp_path):
    model, lock = build(tmp_path / "m.onnx"), threading.Lock()
    with pytest.raises(UsageError, match="cannot be pickled"):
        assert_parity(model, reference=lambda x: lock)
    with pytest.raises(UsageError, match="not the class dict"):
        assert_parity(model, reference=dict)


NAMES = st.lists(st.sampled_from("abcxyz"), unique=True, max_size=5)
FUNCTIONS = [
    lambda a, b, c=None: locals(),
    lambda a=None, /, b=None, *, c=None: locals(),
    lambda a, *more, **named: locals(),
    lambda b=None, **named: locals(),
]


@given(st.sampled_from(FUNCTIONS), NAMES)
def test_each_input_is_passed_once_and_to_the_parameter_of_its_name(function, names):
    binding = Binding(function, names)
    if not (binding.unfed or binding.untaken):
        args, kwargs = binding.arguments({name: name for name in names})
        taken = function(*args, **kwargs)
        assert sorted(value for _, value in leaves(taken)) == sorted(names)
        assert all(taken[name] == name for name in names if name in taken)


@given(NAMES, NAMES)
def test_no_returned_value_serves_twice_or_under_another_of_the_files_names(returned, names):
    ordered = outputs_in_order({name: name for name in returned}, names)
    assert len(set(ordered)) == len(ordered)
    assert all(value == name or value not in names for name, value in zip(names, ordered, strict=False))


def test_the_names_of_nested_outputs():
    @dataclass
    class Output:
        logits: int
        absent: None
        states: tuple

    state = namedtuple("State", "h c")(2, 3)
    assert dict(leaves(Output(1, None, (state,)))) == {"logits": 1, "states[0].h": 2, "states[0].c": 3}


def test_neither_a_mask_nor_nan_hides_a_distance():
    masked = np.float32([1, 2, -3e38, -np.inf])
    assert compute_mask_aware_error(masked, masked) == 0
    assert compute_mask_aware_error(masked + np.float32([1, 0, 0, 0]), masked) == pytest.approx(5**-0.5)
    assert compute_mask_aware_error(np.float32([1, np.nan]), np.float32([1, 2])) == np.inf
