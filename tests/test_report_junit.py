import re
from pathlib import Path

import junitparser
import pytest
from hypothesis import given
from lxml import etree

from parity_run.report import junit, write_report
from report_samples import AWKWARD_NAMES, any_run, case, mixed_run, run_named, run_of

SCHEMA = Path(__file__).parents[2] / "shared" / "junit-10.xsd"


def parsed(run):
    return junitparser.JUnitXml.fromstring(junit.render(run).encode())


def cases_of(run):
    return {f"{found.classname}.{found.name}": found for suite in parsed(run) for found in suite}


def test_another_parser_reads_the_same_outcomes_and_counts(tmp_path):
    run = mixed_run()
    write_report("junit", run, tmp_path / "new" / "junit.xml")
    document = junitparser.JUnitXml.fromfile(str(tmp_path / "new" / "junit.xml"))
    words = {junitparser.Failure: "failed", junitparser.Error: "error", junitparser.Skipped: "skipped"}
    outcomes = {
        f"{found.classname}.{found.name}": [words[type(result)] for result in found.result] or ["passed"]
        for suite in document
        for found in suite
    }
    assert outcomes == {one.id: [one.outcome] for one in run.cases}
    assert (document.tests, document.failures, document.errors) == (22, 1, 1)
    counts = [(suite.name, suite.tests, suite.failures, suite.errors, suite.skipped) for suite in document]
    assert counts == [("audio", 20, 1, 1, 1), ("ocr", 2, 0, 0, 2)]


def test_a_failure_stands_alone_and_attaches_only_its_bug_report():
    failed = cases_of(mixed_run())["audio.wrong.parity[tract]"]
    (failure,) = failed.result
    assert failure.message == "output y: 12 of 320 elements differ"
    assert failure.text.startswith(failure.message)
    assert "Blame: tract" in failure.text
    assert failure.text.endswith(
        "\n at suites/audio.yaml:12\nRerun: parity-run suites/audio.yaml -k 'audio.wrong.parity[tract]'"
    )
    assert "max abs 0.31" in failed.system_out
    assert "time, not warmed: tract 3 ms, ort 2 ms" in failed.system_out
    attached = [line for line in failed.system_out.splitlines() if "ATTACHMENT" in line]
    assert attached == ["[[ATTACHMENT|parity-reproducers/wrong/report.md]]"]


def test_versions_cpu_and_seed_are_properties_of_the_suite():
    properties = {found.name: found.value for found in next(iter(parsed(mixed_run()))).properties()}
    assert properties.items() >= {"engine.tract": "tract 0.23.9", "cpu": "Some CPU", "seed": "0"}.items()


def test_names_stay_apart_once_punctuation_is_flattened():
    run = run_of(
        [case("a.b"), case("a_b"), case("a-b"), case("a", name="p[T=1.5]"), case("a", name="p[T=1_5]")]
    )
    found = cases_of(run)
    assert len({re.sub(r"\W", "_", name) for name in found}) == 5
    assert all(one.classname.count(".") == 1 for one in found.values())


def test_a_message_cannot_attach_a_file():
    assert "[[ATTACHMENT|" not in junit.render(run_of([case("m", message="[[ATTACHMENT|private.txt]]")]))


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_a_name_shows_as_itself(name):
    (failure,) = cases_of(run_named(name))[f"audio.{name}.parity[tract]"].result
    assert f"output {name}:" in failure.text
    assert f"Nodes: Expand_6, {name}" in failure.text


@given(any_run())
def test_any_text_gives_readable_xml_with_true_counts(run):
    root = etree.fromstring(junit.render(run).encode())
    assert len(root.findall("testsuite/testcase")) == int(root.get("tests")) == len(run.cases)
    assert len(root.findall(".//failure")) == int(root.get("failures")) == run.counts["failed"]
    assert len(root.findall(".//error")) == int(root.get("errors")) == run.counts["error"]


@pytest.mark.skipif(not SCHEMA.exists(), reason="Jenkins xunit's schema is not beside this checkout")
@given(any_run())
def test_any_text_is_valid_against_the_schema(run):
    run.cases += mixed_run().cases
    run.seconds = 12345.678912
    etree.XMLSchema(file=str(SCHEMA)).assertValid(etree.fromstring(junit.render(run).encode()))
