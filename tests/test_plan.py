"""From suites to cases: names, paths and selection."""

import json
import shlex
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parity_run.errors import UsageError
from parity_run.plan import Selection, make_plan
from parity_run.plan.paths import flatten
from parity_run.plan.size_draws import draw_sizes
from parity_run.suite import SuiteError, load_suites


@pytest.fixture
def plan(tmp_path):
    def make(text, *files, **selection):
        for file in files:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).touch()
        (tmp_path / "s.yaml").write_text(textwrap.dedent(text), encoding="utf-8")
        return make_plan(load_suites([tmp_path / "s.yaml"]), Selection(**selection)).jobs

    return make


def ids(jobs):
    return [f"{job.id}.{case.name}" for job in jobs for case in job.cases]


def test_a_path_alone_gives_five_cases(plan):
    names = ["status", "load[ort]", "load[tract]", "parity[tract]", "probe[tract]"]
    assert ids(plan("models: [{path: v1.2.onnx}]")) == [f"s.v1_2.{name}" for name in names]


def test_only_swept_values_enter_a_name(plan):
    jobs = plan(
        """
        models:
          - path: m.onnx
            checks: parity
            seed: [3]
            samples: clips
            inputs: [{file: "{sample}"}]
            dims: {T: [1, 2], B: [4], C: 3, D: {min: 1, max: 9}}
        """,
        "clips/a.wav",
        "clips/notes.txt",
    )
    assert ids(jobs) == [f"s.m.parity[tract,B=4,T={size},sample=a,seed=3]" for size in (1, 2)]


@pytest.mark.parametrize(
    ("settings", "selection", "labels"),
    [
        ("reference: tract", {}, ["tract", "ort"]),
        ("engines: {ort: {threads: 2}}", {}, ["ort", "tract"]),
        ("engines: {fast: {use: tract}}", {}, ["ort", "fast"]),
        ("", {"reference": "tract"}, ["tract", "ort"]),
        ("", {"engines": ("onnx-reference",)}, ["ort", "tract", "onnx-reference"]),
    ],
)
def test_the_reference_always_runs_and_is_never_its_own_candidate(plan, settings, selection, labels):
    (job,) = plan(f"models: [{{path: m.onnx, {settings}}}]", **selection)
    assert list(job.engines) == labels
    assert f"parity[{labels[0]}]" not in [case.name for case in job.cases]


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("a/*.onnx", ["model", "x y"]),
        ("'*/model.onnx'", ["a", "b [1]"]),
        ("'b [1]/*.onnx'", ["model"]),
        (r"'a\x y.onnx'", ["x y"]),
        ("'${PARITY_RUN_FOLDER}/${PARITY_RUN_UNSET:-x y}.onnx'", ["x y"]),
        ("'~/a/x y.onnx'", ["x y"]),
    ],
)
def test_paths(plan, tmp_path, monkeypatch, written, names):
    monkeypatch.setenv("PARITY_RUN_FOLDER", "a")
    monkeypatch.setenv("HOME", str(tmp_path))
    jobs = plan(f"models: [{{path: {written}}}]", "a/model.onnx", "a/x y.onnx", "b [1]/model.onnx")
    assert [job.name for job in jobs] == names
    assert all((tmp_path / job.model.path).is_file() for job in jobs)


def test_a_path_resolves_from_the_file_that_wrote_it(plan, tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team" / "policy.yaml").write_text("defaults: {golden: 'stored/{stem}.npz'}")
    (job,) = plan("{extends: team/policy.yaml, models: [{path: m.onnx}]}")
    assert job.model.golden.path == (str(tmp_path / "team/stored/m.npz"),)


@pytest.mark.parametrize(
    "models", ["{path: a/m.onnx}, {path: b/m.onnx}", "{path: a-b}, {path: a_b}", "{path: m, seed: [1, 1]}"]
)
def test_a_repeated_name_is_refused(plan, models):
    with pytest.raises(SuiteError, match=r"s\.yaml:1: .* is repeated"):
        plan(f"models: [{models}]")


SUITE = "models: [{path: vad.onnx, tags: [audio]}, {path: ocr.onnx, tags: [image]}]"


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"keywords": "VAD and not (load or status or probe)"}, ["s.vad.parity[tract]"]),
        ({"keywords": "ocr.load[ort] or vad.status"}, ["s.vad.status", "s.ocr.load[ort]"]),
        (
            {"tags": ("image",), "engines": ("tract",)},
            ["s.ocr.load[tract]", "s.ocr.parity[tract]", "s.ocr.probe[tract]"],
        ),
    ],
)
def test_selection(plan, selection, expected):
    assert ids(plan(SUITE, **selection)) == expected


@pytest.mark.parametrize("keywords", ["a and", "(a", "a b", ")", '"a', "not " * 99 + "a"])
def test_a_wrong_expression_is_refused(plan, keywords):
    with pytest.raises(UsageError, match="-k"):
        plan(SUITE, keywords=keywords)


NAMES = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc", "Cn", "Zl", "Zp"]), min_size=1, max_size=3
)
NUMBERS = st.integers(0, 3) | st.lists(st.integers(0, 3), min_size=1, max_size=2)
MODELS = st.fixed_dictionaries(
    {"path": st.just("m.onnx"), "name": NAMES},
    optional={
        "seed": NUMBERS,
        "dims": st.dictionaries(NAMES, NUMBERS, max_size=2),
        "engines": st.dictionaries(NAMES, st.just({"use": "tract"}), max_size=2),
        "checks": st.lists(st.sampled_from(["load", "parity", "smoke"]), min_size=1),
    },
)


@given(st.lists(MODELS, min_size=1, max_size=3))
def test_an_accepted_suite_has_unique_names_that_its_rerun_commands_select(plan, models):
    text = json.dumps({"models": models}, ensure_ascii=False)
    try:
        jobs = plan(text)
    except SuiteError as error:
        assert "repeated" in str(error) or "<<" in str(error)
        return
    assert len({flatten(case_id) for case_id in ids(jobs)}) == len(ids(jobs))
    last = jobs[-1].result(jobs[-1].cases[-1], "passed", "")
    assert last.id in ids(plan(text, keywords=shlex.split(last.rerun)[-1]))


@given(st.integers(0, 999), st.integers(0, 10**6), st.integers(2, 12), st.text(max_size=3))
def test_sampled_sizes_are_distinct_and_hold_both_ends(low, span, count, seed):
    sizes = draw_sizes(low, low + span, count, seed)
    assert sizes == sorted(set(sizes)) == draw_sizes(low, low + span, count, seed)
    assert (sizes[0], sizes[-1], len(sizes)) == (low, low + span, min(count, span + 1))
