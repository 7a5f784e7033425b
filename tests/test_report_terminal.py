import io
import os
import re
import subprocess
import sys
from contextlib import redirect_stdout

import numpy as np
import pytest
import yaml
from hypothesis import given

from parity_run.report.terminal import Progress, print_run
from parity_run.report.text import case_body, for_log
from report_samples import (
    AWKWARD_NAMES,
    any_run,
    case,
    healthy,
    judged,
    large_run,
    many_engines,
    mismatch,
    mixed_run,
    output,
    run_named,
    run_of,
)


class Screen(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def narrow_colour_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)


def printed(run, verbosity=0, stream=io.StringIO):
    with redirect_stdout(stream()) as out:
        print_run(run, verbosity)
    return out.getvalue()


def row_of(model, text):
    return next(line for line in text.splitlines() if line.startswith(model)).split()[1:]


def test_the_table_has_result_and_difference():
    text = printed(mixed_run())
    assert row_of("model", text) == ["ort", "tract"]
    assert row_of("audio.good", text) == ["loads", "passed", "1.2e-06"]
    assert row_of("audio.wrong", text) == ["loads", "FAILED", "3.1e-01"]
    assert row_of("audio.known", text) == ["-", "expected"]


@pytest.mark.parametrize(
    ("cases", "result"),
    [
        ([case("m", "load"), case("m", outcome="skipped")], "skipped"),
        ([case("m", name="a"), case("m", name="b", outcome="failed")], "FAILED"),
        ([case("m", "load"), case("m", "status", None, "error")], "ERROR"),
        ([case("m", "load")], "loads"),
    ],
)
def test_a_row_never_looks_better_than_its_cases(cases, result):
    assert row_of("audio.m", printed(run_of(cases)))[-1] == result


@pytest.mark.parametrize(
    ("got", "reference", "figure"),
    [
        ([1.0, np.nan], [1.0, 2.0], "NaN/inf"),
        ([1.0, np.inf], [1.0 + 2e-7, 2.0], "NaN/inf"),
        ([1, 2, 4], [1, 3, 5], "2 unequal"),
        (["a", "b"], ["a", "c"], "1 unequal"),
        ([1.0], [1.0, 2.0], "shape"),
        ([1], [1.0], "type"),
        ([1.0, 2.5], [1.0, 2.0], "5.0e-01"),
    ],
)
def test_a_failure_never_shows_the_figure_of_what_agrees(got, reference, figure):
    failed = judged("m", np.array(got), np.array(reference))
    failed.outputs.append(output("right", max_abs=7.0))
    failed.step_errors = [7.0, 7.0]
    run = run_of([case("m", name="other", outputs=[output(max_abs=9.0)]), failed])
    assert " ".join(row_of("audio.m", printed(run))) == f"FAILED {figure}"


def test_a_crash_shows_no_figure_of_the_steps_before_it():
    crashed = case("m", outcome="error", outputs=[output(max_abs=0.0)], step_errors=[0.0, 0.0], failed_step=2)
    assert row_of("audio.m", printed(run_of([crashed]))) == ["ERROR"]


@pytest.mark.parametrize(
    ("width", "columns"), [(45, ["ort"]), (80, ["ort", "tract"]), (120, ["ort", "tract"])]
)
def test_ten_engines_fit_the_terminal_and_each_result_is_shown_once(monkeypatch, width, columns):
    monkeypatch.setenv("COLUMNS", str(width))
    table = printed(many_engines()).partition("After a result")[0]
    assert max(map(len, table.splitlines())) <= width
    assert row_of("model", table) == columns
    assert [table.count(word) for word in ("loads", "passed", "FAILED", "ERROR")] == [7, 14, 1, 1]
    assert re.search(r"speech_recogniser_3 .*\n(  tract .*\n)?  board +ERROR\n", table)


def test_broken_models_are_counted_by_kind():
    assert "\n2 of 8 models are broken (wrong values: 1, crashed or hung: 1).\n" in printed(mixed_run())
    assert "broken" not in printed(large_run(3, failing=0))


def test_green_rows_of_a_large_run_collapse_unless_verbose():
    run = large_run(150, failing=1)
    assert "audio.m0 " in printed(run)
    assert "audio.m149 " not in printed(run)
    assert "149 models all green" in printed(run)
    assert "audio.m149 " in printed(run, 1)


def test_skips_are_grouped_by_reason():
    text = printed(run_of([case(f"m{n}", outcome="skipped", message="offline") for n in range(5)]))
    assert "audio.m0, audio.m1, audio.m2 and 2 more: offline" in text


@pytest.mark.parametrize(
    ("run", "line"),
    [
        (run_of(healthy("m")), "4 passed, 0 failed, 0 skipped in 1.50 s"),
        (mixed_run(), "17 passed, 1 failed, 1 error, 3 skipped in 1.50 s; 1 stale expectation"),
        (run_of(healthy("m")[:3]), "3 passed, 0 failed, 0 skipped in 1.50 s; nothing was compared"),
        (run_of([]), "0 passed, 0 failed, 0 skipped in 1.50 s; nothing was compared"),
        (
            run_of(healthy("m"), interrupted=True),
            "4 passed, 0 failed, 0 skipped in 1.50 s; the run was interrupted",
        ),
    ],
)
def test_the_last_line(run, line):
    assert printed(run).splitlines()[-1] == line


def test_quiet_keeps_what_needs_action():
    text = printed(mixed_run(), -1)
    assert "audio.good" not in text
    assert all(part in text for part in ["FAILED audio.wrong", "STALE audio.mended", "935 of 2463"])


def test_the_fix_is_yaml_that_can_be_pasted():
    failed = mismatch()[-1]
    block = case_body(failed).split("make the case pass:\n")[1].split("\n at ")[0]
    assert yaml.safe_load(block) == failed.diagnosis.fix


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_colour_changes_no_text_and_wraps_nothing(monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "40")
    run = run_named(name)
    painted = printed(run, stream=Screen)
    assert "\x1b[" in painted
    assert re.sub(r"\x1b\[[\d;]*m", "", painted) == printed(run)
    assert f"  Rerun: {run.cases[3].rerun}\n" in printed(run)
    assert f"Nodes: Expand_6, {name}\n" in printed(run)


def test_no_color_gives_plain_text(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    assert printed(mixed_run(), stream=Screen) == printed(mixed_run())


@given(any_run())
def test_no_text_commands_a_terminal_or_github(monkeypatch, run):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    text = printed(run, 1)
    assert not re.search("[\x00\x1b\r\x9b]", text)
    assert "##[" not in text
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())


def test_guarded_text_still_reads_as_itself(monkeypatch):
    assert for_log("::error::x \x1b[2J") == r"::error::x \x1b[2J"
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert for_log("tract::ops\n  ::error::x") == "tract::ops\n  > ::error::x"


@pytest.mark.parametrize(
    ("stream", "verbosity", "shown", "hidden"),
    [
        (io.StringIO, 0, ["diagnosing"], ["\x1b", "audio.wrong"]),
        (io.StringIO, 1, ["failed  audio.wrong.parity[tract]"], ["\x1b"]),
        (Screen, -1, [], ["\x1b", "diagnosing"]),
        (Screen, 0, ["4/4", "1 failed", "diagnosing"], ["audio.wrong"]),
        (Screen, 1, ["4/4", "audio.wrong.parity[tract]"], []),
    ],
)
def test_progress(monkeypatch, stream, verbosity, shown, hidden):
    monkeypatch.setenv("COLUMNS", "100")
    with redirect_stdout(stream()) as out, Progress(4, verbosity) as progress:
        for one in mismatch():
            progress.advance(one)
        progress.say("diagnosing")
    assert [part for part in shown + hidden if part in out.getvalue()] == shown


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_pipe_in_a_poor_encoding_gets_the_report_without_heavy_imports(encoding):
    script = """if True:
        import sys
        from parity_run.report import github, terminal
        from parity_run.results import CaseResult, Run
        case = CaseResult("s.\\u6a21.load", "s", "\\u6a21", "load", "load", "ort", "failed", "\\udc80")
        run = Run(cases=[case])
        with terminal.Progress(1, 1) as progress:
            progress.advance(case)
        terminal.print_run(run, 0)
        github.publish(run)
        assert not {"rich", "pydantic", "jinja2", "numpy", "yaml"} & set(sys.modules)
    """
    environment = os.environ | {
        "PYTHONIOENCODING": encoding,
        "GITHUB_ACTIONS": "true",
        "GITHUB_STEP_SUMMARY": "",
    }
    out = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert rb"FAILED s.\u6a21.load" in out
