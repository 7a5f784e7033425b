"""The YAML that `init` writes, and how it is appended to an existing suite."""

import codecs
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parity_run.errors import UsageError
from parity_run.plan import Selection, make_plan
from parity_run.scaffold.candidate import CandidateSettings
from parity_run.scaffold.model_paths import format_model_path
from parity_run.scaffold.writing.target_suite import TargetSuite
from parity_run.scaffold.writing.yaml_text import format_entry
from parity_run.suite import load_suites
from parity_run.suite.document import read_document

NEW = ["- path: new.onnx", "  steps: 2  # é"]


def format_new_entry(indent, newline="\n"):
    return "".join(f"{indent}{line}{newline}" for line in NEW)


def append_to_suite(tmp_path, content):
    (path := tmp_path / "s.yaml").write_bytes(content)
    TargetSuite(path).add_entries(NEW, 1)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("before", "inserted", "after"),
    [
        ("# ünï 😀\nmodels:\n  - path: a.onnx  # why\n", format_new_entry("  "), ""),
        ("models:\n- path: a.onnx\n", format_new_entry(""), "\n# the team's\ndefaults: {timeout: 5}\n"),
        ("models: &all\n    -   path: a.onnx\n        # seed: 3\n", format_new_entry("    "), "# end\n"),
        ("models:\r\n  - {path: a.onnx}\r\n", format_new_entry("  ", "\r\n"), "name: x\r\n"),
        ("models:\n  - path: a.onnx", "\n" + format_new_entry("  "), ""),
        (
            "models:\n  - path: a.onnx\n    skip: |\n      - no\n      # text\n\n",
            format_new_entry("  "),
            "name: x\n",
        ),
        ("  models:\n  - path: a.onnx\n    skip: |\n      no\n", format_new_entry("  "), "  name: x\n"),
        ("models:\n  - path: a.onnx\n    engines:\n      tract:\n", format_new_entry("  "), "name: x\n"),
        ("---\nmodels:  # none yet\n", format_new_entry("  "), "name: x\n...\n"),
        ("---\ndefaults:\n  timeout: 5\n", "models:\n" + format_new_entry("  "), "...\n"),
        ("# only a comment", "\nmodels:\n" + format_new_entry("  "), ""),
        ("", "models:\n" + format_new_entry("  "), ""),
    ],
)
@pytest.mark.parametrize(
    ("bom", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be")]
)
def test_adding_only_inserts(tmp_path, before, inserted, after, bom, encoding):
    content = append_to_suite(tmp_path, bom + (before + after).encode(encoding))
    assert content == bom + (before + inserted + after).encode(encoding)


def test_an_empty_list_loses_only_its_brackets(tmp_path):
    content = append_to_suite(tmp_path, b"models: []  # soon\nname: x\n")
    assert content.decode() == f"models:  # soon\n{format_new_entry('  ')}name: x\n"


@pytest.mark.parametrize(
    "text",
    [
        "models: [{path: a.onnx}]\n",
        '{"models": [{"path": "a.onnx"}]}',
        "<<: {models: [{path: a.onnx}]}\n",
        "models:\n  - path: a.onnx\n    skip: |\n      a newline would join this text",
        "models:\n  - path: other/new.onnx\n",
    ],
)
def test_an_unsafe_addition_is_rejected_and_changes_nothing(tmp_path, text):
    with pytest.raises(UsageError, match="cannot add to it safely"):
        append_to_suite(tmp_path, text.encode())
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_an_edit_made_during_the_search_is_not_lost(tmp_path):
    suite = TargetSuite(path := tmp_path / "s.yaml")
    path.write_text("# mine\n")
    with pytest.raises(UsageError, match="changed in the meantime"):
        suite.add_entries(NEW, 1)
    assert path.read_text() == "# mine\n"


def test_names_are_not_repeated(tmp_path):
    (path := tmp_path / "s.yaml").write_text("models:\n- path: a.onnx\n- {name: v1-a, path: b.onnx}\n")
    suite = TargetSuite(path)
    entries = [suite.create_request(tmp_path / model).entry for model in ("v1/a.onnx", "v2/a.onnx", "c.onnx")]
    assert [entry.get("name") for entry in entries] == ["v1_a_2", "v2_a", None]


@given(st.text(min_size=1, max_size=150).filter(lambda name: name != "<<"), st.text())
def test_any_name_and_comment_stay_text(name, comment):
    draft = CandidateSettings({"path": "m.onnx"}, warnings=[comment])
    draft.set_value(("inputs", name), {"shape": [name]}, comment or "why")
    draft.set_value(("carry",), {name: name})
    problems = []
    assert read_document("\n".join(format_entry(draft)).encode(), "s", problems) == [draft.settings]
    assert not problems


@pytest.mark.skipif(os.name != "posix", reason="these are not file names on Windows")
@pytest.mark.parametrize(
    "name", ["a b#c: d", "*", "[ab]", "${HOME}", "~", "~root", "a\nb", "a\\b", "${X}/[m]", "null"]
)
def test_a_path_matches_only_its_file(tmp_path, name):
    model = tmp_path / f"{name}/m.onnx"
    for path in (model, tmp_path / "a/m.onnx"):
        path.parent.mkdir(parents=True)
        path.touch()
    suite = TargetSuite(tmp_path / "s.yaml")
    suite.add_entries(format_entry(CandidateSettings(suite.create_request(model).entry)), 1)
    (job,) = make_plan(load_suites([tmp_path / "s.yaml"]), Selection()).jobs
    assert Path(job.model.path) == model


@pytest.mark.skipif(os.name != "posix", reason="this is not a file name on Windows")
def test_an_ambiguous_path_is_rejected(tmp_path):
    for name in ("a\nb.onnx", "a_b.onnx"):
        (tmp_path / name).touch()
    with pytest.raises(UsageError, match="Rename the file"):
        format_model_path(tmp_path / "a\nb.onnx")
