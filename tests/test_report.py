import pytest

from parity_run.report import FORMATS, trouble, write_report
from parity_run.report.summary import rows
from parity_run.report.terminal import print_run
from report_samples import case, mixed_run, run_of


@pytest.mark.parametrize("format", ["terminal", *FORMATS])
def test_every_report_tells_what_a_reader_must_know(format, tmp_path, capsys):
    if format == "terminal":
        print_run(mixed_run(), 0)
        text = capsys.readouterr().out
    else:
        write_report(format, mixed_run(), tmp_path / "report")
        text = (tmp_path / "report").read_text("utf-8")
    facts = [
        "935",
        "2463",
        "output audio is ignored",
        "all zeros would have passed",
        '"stale": true' if format == "json" else "update the suite",
        "tract 0.23.9",
        "Some CPU",
        "no file at absent.onnx",
        "are right alone and wrong together",
        "parity-reproducers/wrong",
    ]
    assert [fact for fact in facts if fact.lower() not in text.lower()] == []


@pytest.mark.parametrize("format", FORMATS)
def test_an_empty_run_replaces_an_earlier_report(format, tmp_path):
    write_report(format, mixed_run(), tmp_path / "report")
    write_report(format, run_of([]), tmp_path / "report")
    assert "audio" not in (tmp_path / "report").read_text("utf-8")
    assert [path.name for path in tmp_path.iterdir()] == ["report"]


def test_a_broken_model_is_not_also_counted_as_skipped():
    broken = [case("a", outcome="error"), case("a", "probe", outcome="skipped")]
    run = run_of([*broken, case("b", "probe", outcome="skipped")])
    assert trouble.counts(rows(run)) == {"broken": 1, "error": 1, "skipped": 1}
