import json

import jsonschema
import pytest
from hypothesis import given

from parity_run.errors import UsageError
from parity_run.report import write_report
from parity_run.report.saved import merge, read_run, results_schema
from parity_run.results import Shard, Worst
from report_samples import any_run, case, healthy, mismatch, mixed_run, output, run_of

MODELS = ["audio.a", "audio.b", "audio.c"]


def round_trip(run, folder):
    write_report("json", run, folder / "results.json")
    return read_run(folder / "results.json")


def shard(index, cases, count=3, models=MODELS, **details):
    return run_of(cases, shard=Shard(index, count, models), **details)


def test_the_record_survives_and_fits_its_schema(tmp_path):
    assert round_trip(mixed_run(), tmp_path) == mixed_run()
    saved = json.loads((tmp_path / "results.json").read_text())
    jsonschema.validate(saved, results_schema())
    saved["cases"][0]["outcome"] = "fine"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(saved, results_schema())


@given(any_run())
def test_any_text_survives(tmp_path, run):
    assert round_trip(run, tmp_path) == run


@pytest.mark.parametrize(
    "value", [2**63, 2**64 - 1, -(2**63), 2**53 + 1, True, 1, 1.0, 5e-324, "1", "nan", "\udc80"]
)
def test_an_element_keeps_its_value_and_type(tmp_path, value):
    run = run_of([case("m", outputs=[output(worst=Worst([0], value, value))])])
    got = round_trip(run, tmp_path).cases[0].outputs[0].worst.got
    assert (got, type(got)) == (value, type(value))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read"),
        (b"", "is not JSON"),
        (b"\xff\x00\x80", "is not JSON"),
        pytest.param(b"[" * 100_000, "is not JSON", id="deep"),
        (b'{"version": 1, "cases": [', "is not JSON"),
        (b"[]", "is not the record of a run"),
        (b'{"cases": []}', "is not the record of a run"),
        (b'{"version": 2, "cases": []}', "version: Input should be 1"),
        (b'{"version": 1}', "cases: Field required"),
        (b'{"version": 1, "cases": [{"id": "x"}]}', "cases.0.suite"),
        (b'{"version": 1, "seconds": NaN, "cases": []}', "is not JSON"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(UsageError, match=f"bad.json: .*{cause}"):
        read_run(tmp_path / "bad.json")


def test_shards_merge_into_the_whole_run():
    a, b, c = healthy("a"), mismatch("b"), healthy("c")
    whole = merge([shard(3, []), shard(2, b, environment={"cpu": "Other CPU"}), shard(1, a + c)])
    assert whole.cases == a + b + c
    assert (whole.shard, whole.exit_code) == (None, 1)
    assert whole.environment["cpu"] == "Some CPU / Other CPU"


def test_one_interrupted_shard_interrupts_the_whole():
    runs = [shard(1, healthy("a")), shard(2, healthy("b"), interrupted=True), shard(3, healthy("c"))]
    assert merge(runs).exit_code == 130


def test_whole_runs_merge_in_the_order_given():
    assert merge([run_of(healthy("b")), run_of(healthy("a"))]).cases == healthy("b") + healthy("a")


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ([], "Shard 3/3 is missing"),
        ([shard(2, [])], "Shard 2/3 is repeated"),
        ([shard(3, healthy("c"), count=4)], "not of one split"),
        ([shard(4, healthy("c"))], "not of one split"),
        ([run_of(healthy("c"))], "some are whole runs"),
        ([shard(3, [])], "No shard ran audio.c"),
        ([shard(3, healthy("c") + healthy("a"))], "twice: audio.a.status"),
        ([shard(3, healthy("c"), models=[*MODELS, "audio.d"])], "same models: audio.d"),
    ],
)
def test_a_green_part_is_never_shown_as_the_whole(last, cause):
    with pytest.raises(UsageError, match=cause):
        merge([shard(1, healthy("a")), shard(2, healthy("b")), *last])
