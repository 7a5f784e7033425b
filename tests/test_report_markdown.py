import lxml.html
import pytest
from hypothesis import given
from markdown_it import MarkdownIt

from parity_run.report import github, markdown
from parity_run.results import Coverage
from report_samples import (
    AWKWARD_NAMES,
    any_run,
    case,
    healthy,
    large_run,
    many_engines,
    mixed_run,
    run_named,
    run_of,
)


def page_of(run):
    return lxml.html.fromstring(MarkdownIt().enable("table").render(markdown.render(run)))


def table_of(run):
    return [[cell.text_content() for cell in row] for row in page_of(run).iter("tr")]


@pytest.fixture
def step_summary(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    return tmp_path / "summary.md"


def test_failures_come_first_in_the_table():
    assert [row[0] for row in table_of(mixed_run())[1:4]] == ["audio.aborts", "audio.wrong", "audio.mended"]


@pytest.mark.parametrize("name", [*AWKWARD_NAMES, r"a\|b", "```", " x "])
def test_a_name_shows_as_itself(name):
    assert [f"audio.{name}", "❌ failed 3.1e-01", "✅ loads"] in table_of(run_named(name))
    assert f"Nodes: Expand_6, {name}\n" in page_of(run_named(name)).text_content()


def test_engines_that_few_models_have_share_a_column():
    header, first, *_ = table_of(many_engines())
    assert header == ["Model", "ort", "tract", "Other engines"]
    assert first == ["audio.speech_recogniser_3", "✅ loads", "✅ passed 1.2e-06", "board ❌ error"]
    assert "2 of 7 models are broken (wrong values: 1, could not be checked: 1)." in markdown.render(
        many_engines()
    )


@given(any_run())
def test_no_text_becomes_mark_up(run):
    page = page_of(run)
    ours = {
        "div",
        "h2",
        "h3",
        "p",
        "ul",
        "li",
        "strong",
        "code",
        "pre",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert {element.tag for element in page.iter()} <= ours
    assert len(page.findall(".//pre")) == sum(one.red for one in run.cases)


def test_a_large_run_fits_a_comment_and_counts_what_is_left_out():
    run = large_run(400, failing=200)
    run.cases[3].message = "模" * 100_000
    run.cases += [
        case(f"s{n}", outcome="skipped", message=f"{n}" * 900, stale=True, notes=[f"{n}"]) for n in range(500)
    ]
    run.cases[:0] = healthy("tts", coverage=Coverage(935, 2463))
    text = markdown.render(run)
    assert len(text.encode()) < 65_536
    assert f"Left out for length: {200 - text.count('**Failed**')} cases." in text
    assert "935 of 2463" in text


def test_nothing_is_published_outside_github(step_summary, monkeypatch, capsys):
    monkeypatch.delenv("GITHUB_ACTIONS")
    github.publish(mixed_run())
    assert (capsys.readouterr().out, step_summary.exists()) == ("", False)


def test_the_summary_is_appended_and_the_suite_is_annotated(step_summary, capsys):
    step_summary.write_text("earlier")
    github.publish(mixed_run())
    assert step_summary.read_text("utf-8") == "earlier\n" + markdown.render(mixed_run())
    failed, aborted, stale = capsys.readouterr().out.splitlines()
    assert failed.startswith(
        "::error file=suites/audio.yaml,line=12,title=audio.wrong.parity[tract]::output y"
    )
    assert "%0ARerun: parity-run" in aborted
    assert stale.startswith("::warning file=suites/audio.yaml,line=12,")


def test_an_annotation_names_its_file_from_the_root_and_escapes_its_text(step_summary, monkeypatch, capsys):
    (step_summary.parent / "sub").mkdir()
    monkeypatch.chdir("sub")
    github.publish(run_of([case("a,b::c", outcome="failed", message="100%\n::add-mask::x", rerun="")]))
    assert capsys.readouterr().out == (
        "::error file=sub/suites/audio.yaml,line=12,title=audio.a%2Cb%3A%3Ac.parity[tract]"
        "::100%25%0A> ::add-mask::x%0A at suites/audio.yaml:12\n"
    )


def test_ten_annotations_at_most_and_the_last_counts_the_rest(step_summary, capsys):
    github.publish(large_run(25, failing=25))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 10
    assert "16 more" in lines[-1]


def test_a_full_summary_is_not_pushed_over_the_limit(step_summary, capsys):
    step_summary.write_bytes(b"x" * (2**20 - 10))
    github.publish(run_of(healthy("m")))
    assert step_summary.stat().st_size == 2**20 - 10
    assert "step summary is full" in capsys.readouterr().out


def test_a_summary_that_cannot_be_written_is_only_a_notice(step_summary, capsys):
    step_summary.mkdir()
    github.publish(run_of(healthy("m")))
    assert capsys.readouterr().out.startswith("::notice title=parity-run::The step summary cannot be written")
