"""The files in tests/release_0_1 open whole: each value in them is still there after reading."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pytest
import yaml

from parity_run.graph.signature import read_signature
from parity_run.inputs.golden import GoldenFile
from parity_run.report.saved import read_run
from parity_run.spec import Engine
from parity_run.suite import load_suite
from parity_run.value_types import keys_of

OLD = Path(__file__).parent / "release_0_1"
READ_AS = {"f32": "float32", "true": "skipped"}


def setting(section, key):
    if isinstance(section, dict):
        return section[key]
    if isinstance(section, Engine) and key in keys_of(section.options):
        section = section.options
    return getattr(section, "with_" if key == "with" else key)


def assert_kept(written, read, where):
    """`written` is YAML whose scalars are all text."""
    if isinstance(read, tuple | list):
        items = written if isinstance(written, list) else [written]
        assert len(read) == len(items), where
        for item, found in zip(items, read, strict=True):
            assert_kept(item, found, where)
    elif isinstance(written, dict):
        for key, value in written.items():
            assert_kept(value, setting(read, key), f"{where}.{key}")
    elif is_dataclass(read):
        # A short form: `true`, or the values of the first keys.
        items = [] if written == "true" else written if isinstance(written, list) else [written]
        for item, field in zip(items, fields(read), strict=False):
            assert_kept(item, getattr(read, field.name), where)
    elif isinstance(read, bool):
        assert str(read).lower() == written, where
    elif isinstance(read, int | float):
        assert read == float(written), where
    else:
        assert read == READ_AS.get(written, written), where


@pytest.mark.parametrize("name", ["every_key.yaml", "short_forms.yaml", "recorded.yaml"])
def test_a_suite_keeps_every_value(name):
    written = yaml.load((OLD / name).read_text(), yaml.BaseLoader)
    for model, entry in zip(written["models"], load_suite(OLD / name).entries, strict=True):
        assert_kept(model, entry.model, model["path"])


def test_a_suite_keeps_its_name_and_what_its_models_inherit():
    suite = load_suite(OLD / "every_key.yaml")
    model = suite.entries[1].model
    assert (suite.name, model.seed, model.timeout, model.tags) == ("everything", (3, 4), 45, ("inherited",))


@pytest.mark.parametrize(
    ("name", "totals"), [("one_turn", [[11, 12]]), ("three_turns", [[11, 12], [12, 14], [13, 16]])]
)
def test_a_golden_file_keeps_every_tensor(name, totals):
    golden = GoldenFile(str(OLD / f"{name}.npz"), read_signature(str(OLD / "sum.onnx")))
    assert golden.recorded
    assert max(golden.turns, 1) == len(totals)
    assert golden.unmatched(["x", "state", "total", "y"]) == []
    for turn, total in enumerate(np.float32(totals)):
        last = turn == len(totals) - 1
        found = [golden.input("x", turn), golden.input("state", turn)]
        found += [golden.output("total", turn, last), golden.output("y", turn, last)]
        x = np.float32([1, 2])
        np.testing.assert_array_equal(found, [x, total - x, total, -total], strict=True)


def test_the_golden_files_still_pass(tmp_path, cli):
    assert cli(OLD / "recorded.yaml", "-k", "golden", "--json", "r.json").returncode == 0
    cases = read_run(tmp_path / "r.json").cases
    assert [(case.outcome, case.max_abs) for case in cases] == [("passed", 0)] * 4


def as_old(new, old):
    """`new` without the keys that later releases added."""
    if isinstance(old, dict):
        return {key: as_old(new[key], value) for key, value in old.items()}
    if isinstance(old, list):
        return [as_old(item, model) for item, model in zip(new, old, strict=True)]
    return new


@pytest.mark.parametrize("name", ["diagnosed.json", "remarks.json", "shard_1.json", "shard_2.json"])
def test_results_keep_every_value(name):
    old = json.loads((OLD / name).read_text())
    assert as_old(json.loads(json.dumps(read_run(OLD / name), default=vars)), old) == old


def test_results_make_every_report(tmp_path, cli):
    reports = ["--junit", "r.xml", "--html", "r.html", "--markdown", "r.md"]
    assert cli("report", OLD / "diagnosed.json", *reports).returncode == 1
    for file in reports[1::2]:
        assert "n11" in (tmp_path / file).read_text("utf-8"), file


def test_shards_join(tmp_path, cli):
    shards = [OLD / "shard_1.json", OLD / "shard_2.json"]
    assert cli("report", *shards, "--json", "r.json").returncode == 0
    old = {case["id"]: case for shard in shards for case in json.loads(shard.read_text())["cases"]}
    new = {case["id"]: case for case in json.loads((tmp_path / "r.json").read_text())["cases"]}
    assert len(new) == 12
    assert as_old(new, old) == old
