"""JUnit XML in the narrow dialect that Jenkins, GitLab, Azure Pipelines and GitHub's actions all read."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from parity_run.report import changes
from parity_run.report.summary import count_inconclusive_probes, group, model_of
from parity_run.report.text import case_body, headline, measurements, one_line, printable
from parity_run.results import CaseResult, Run

_ELEMENTS = {"failed": "failure", "error": "error", "skipped": "skipped"}
_PUNCTUATION = re.compile(r"\W")


def render(run: Run) -> str:
    root = Element("testsuites", {"name": "parity-run", **_counts(run.cases), "time": f"{run.seconds:.3f}"})
    taken: set[str] = set()
    for name, cases in group(run.cases, lambda case: case.suite).items():
        skipped = sum(case.outcome == "skipped" for case in cases)
        seconds = sum(case.seconds for case in cases)
        attributes = {"name": name, **_counts(cases), "skipped": str(skipped), "time": f"{seconds:.3f}"}
        suite = SubElement(
            root, "testsuite", attributes | ({"timestamp": run.started} if run.started else {})
        )
        properties = SubElement(suite, "properties")
        for key, value in _properties(run, cases).items():
            SubElement(properties, "property", name=key, value=value)
        suite.extend([_testcase(case, taken) for case in cases])
        if run.changes and len(root) == 1:
            SubElement(suite, "system-out").text = _inert(changes.as_text(run.changes, 100))
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + printable(tostring(root, "unicode")) + "\n"


def _counts(cases: list[CaseResult]) -> dict[str, str]:
    outcomes = [case.outcome for case in cases]
    counts = {"tests": len(cases), "failures": outcomes.count("failed"), "errors": outcomes.count("error")}
    return {name: str(count) for name, count in counts.items()}


def _properties(run: Run, cases: list[CaseResult]) -> dict[str, str]:
    pairs = [
        *run.environment.items(),
        *((f"engine.{label}", version) for case in cases for label, version in case.versions.items()),
        *(("seed", str(case.seed)) for case in cases if case.seed is not None),
        *(("stale expectations", case.id) for case in cases if case.stale),
        *(("inconclusive probes", case.id) for case in cases if count_inconclusive_probes(case)),
    ]
    pairs += (("reused", model_of(case)) for case in cases if case.reused)
    if run.changes:
        pairs.insert(0, ("changes", changes.heading(run.changes)))
    if run.interrupted:
        pairs.append(("interrupted", "true"))
    values: dict[str, list[str]] = {}
    for name, value in dict.fromkeys(pairs):
        values.setdefault(name, []).append(value)
    return {name: ", ".join(found) for name, found in values.items()}


def _testcase(case: CaseResult, taken: set[str]) -> Element:
    # Dashboards split a classname at its last dot.
    classname = one_line(f"{case.suite}.{case.model.replace('.', '_')}")
    name = _unique(classname, one_line(case.name), taken)
    element = Element("testcase", classname=classname, name=name, time=f"{case.seconds:.3f}")
    body, lines = _inert(case_body(case)), [_inert(line) for line in measurements(case)]
    if case.outcome == "passed":
        lines.insert(0, body)
    else:
        SubElement(element, _ELEMENTS[case.outcome], message=headline(case)).text = body
    if case.diagnosis and case.diagnosis.reproducer:
        folder = _inert(one_line(case.diagnosis.reproducer))
        # Dashboards upload what is named here, and the other files hold the user's weights and inputs.
        lines.append(f"[[ATTACHMENT|{folder}/report.md]]")
    if lines:
        SubElement(element, "system-out").text = "\n".join(lines)
    return element


def _unique(classname: str, name: str, taken: set[str]) -> str:
    """Jenkins flattens punctuation to make a case's address, and cases that share one hide each other."""
    unique, number = name, 1
    while (address := _PUNCTUATION.sub("_", f"{classname}.{unique}")) in taken:
        number += 1
        unique = f"{name} ({number})"
    taken.add(address)
    return unique


def _inert(text: str) -> str:
    """A name or message must not make a dashboard publish a file."""
    return text.replace("[[ATTACHMENT|", "[[ATTACHMENT |")
