"""Whatever `validate` takes, the schema takes as an editor reads it."""

import json
from functools import cache

import jsonschema
import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from parity_run.suite.document import read_document
from parity_run.suite.load import suite_from_data
from parity_run.suite.problems import SuiteError
from parity_run.suite.schema import suite_schema, usual_forms

HOLE = "HOLE"
NEEDED = {
    "Model": {"path": "m.onnx"},
    "Source": {"url": "https://example.com/m", "sha256": "a" * 64},
    "Rbo": {"min": 0.5},
    "Cosine": {"min": 0.5},
    "Argmax": {"min": 0.5},
    "SampledSizes": {"min": 1, "max": 64},
    "Golden": {"path": "g.npz"},
    "Carry": {"to": "x"},
    "Lock": {"lock": "Cargo.lock"},
    "Expect": {"load_error": "x"},
    "Pulse": {"symbol": "S", "size": 2},
}
"""Keys without which nothing else in their section would be taken."""
WORDS = [
    "2024",
    "1",
    "0",
    "0.5",
    "2.0",
    "-1",
    "1_0",
    "+3",
    "1e-3",
    "true",
    "No",
    "off",
    "y",
    "null",
    "x",
    "F32",
    "Max",
]
SCALARS = st.sampled_from(WORDS).flatmap(lambda word: st.sampled_from([word, f"'{word}'"]))
VALUES = st.one_of(
    SCALARS,
    st.lists(SCALARS, max_size=2).map(lambda items: f"[{', '.join(items)}]"),
    SCALARS.map("{{x: {}}}".format),
)


@cache
def suites_with_a_hole():
    """One for each key of the format."""
    top, seen = usual_forms(built_in_only=True), {"Defaults"}

    def within(schema, section=None):
        if (name := schema.get("$ref", "").rpartition("/")[2]) and name not in seen:
            seen.add(name)
            yield from within(top["$defs"][name], name)
        for form in schema.get("anyOf", schema.get("oneOf", ())):
            yield from within(form)
        for key, form in schema.get("properties", {}).items():
            for value in (HOLE, *within(form)):
                if section == "Engine":  # any but `use` is the option of the runtime that its text names
                    runtime = form["description"].partition(": ")[0]
                    yield {"use": runtime if " " not in runtime else "tract", key: value}
                else:
                    yield NEEDED.get(section, {}) | {key: value}
        if isinstance(item := schema.get("additionalProperties"), dict):
            yield from ({"x": value} for value in within(item))
        if isinstance(item := schema.get("items"), dict):
            yield from ([value] for value in within(item))

    return [json.dumps({"models": [NEEDED["Model"]]} | suite) for suite in within(top)]


@cache
def schema():
    return jsonschema.Draft202012Validator(suite_schema(built_in_only=True))


def we_take(text):
    problems = []
    try:
        return (
            bool(suite_from_data(read_document(text.encode(), "s.yaml", problems), "s.yaml")) and not problems
        )
    except SuiteError:
        return False


@settings(max_examples=10)
@given(VALUES)
@example("[2024]")
@example("F32")
@example("'1'")
@example("'0.5'")
@example("'no'")
@example("true")
@example("null")
@example("{x: null}")
@example("''")
@example("[]")
def test_the_schema_takes_what_we_take(value):
    texts = [suite.replace(f'"{HOLE}"', value) for suite in suites_with_a_hole()]
    taken = list(filter(we_take, texts))
    assert taken
    assert [text for text in taken if not schema().is_valid(yaml.load(text, yaml.CSafeLoader))] == []


@pytest.mark.parametrize(
    "keys",
    ["tags: [[a]]", "steps: many", "steps: 0", "outputs: {y: {dtype: F33}}", "outputs: {y: {ignore: 2}}"],
)
def test_both_refuse_what_no_spelling_mends(keys):
    text = f"models: [{{path: m.onnx, {keys}}}]"
    assert not we_take(text) and not schema().is_valid(yaml.safe_load(text))
