"""The words that all reports share, and what keeps a user's or an engine's text harmless in them."""

import os
import re
import sys
from typing import Any

from parity_run.errors import some
from parity_run.results import CaseResult, Diagnosis, OutputResult, Timing, by_concern
from parity_run.units import format_duration

STALE = "Stale expectation: the failure that the suite expects no longer happens. Update the suite."
_MOST_SOURCES = 6

# What XML or UTF-8 cannot hold, and what moves a cursor, breaks a line or reverses the text around it.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"  # keeps \t and \n
)


def printable(text: str) -> str:
    r"""`text` with each character that cannot be shown spelled out, as in `\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """A name as it fits in a table's cell or a heading."""
    return printable(text).replace("\n", r"\n").replace("\t", r"\t")


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def for_log(text: str) -> str:
    """`text` such that neither a terminal nor GitHub Actions takes any of it for a command."""
    text = printable(text)
    if on_github():
        # Visible marks, not a stop-commands block: they hold wherever the caller puts the text.
        text = re.sub(r"(?m)^([^\w\n!-~]*)(?=::)", r"\1> ", text).replace("##[", r"##\[")
    return text


def encodable(text: str) -> str:
    """`text` with what standard output's encoding lacks spelled out."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def headline(case: CaseResult) -> str:
    return shorten(case.message.strip().partition("\n")[0], 300)


def remarks(case: CaseResult) -> list[str]:
    """What a reader must know even of a pass."""
    warnings = [
        output.warning if output.name in output.warning else f"{output.name}: {output.warning}"
        for output in case.outputs
        if output.warning
    ]
    coverage = [str(case.coverage)] if case.coverage else []
    return list(dict.fromkeys([*coverage, *case.notes, *warnings]))


def fix_as_yaml(fix: dict[str, Any]) -> str:
    import yaml

    return yaml.safe_dump(fix, default_flow_style=None, sort_keys=False, allow_unicode=True).rstrip("\n")


def detail_lines(case: CaseResult) -> list[str]:
    """How each engine ran the model, where it tells."""
    return [
        one_line(f"{label} runs with {', '.join(f'{name}: {value}' for name, value in details.items())}")
        for label, details in case.details.items()
    ]


def source_lines(diagnosis: Diagnosis) -> list[str]:
    """Where its nodes came from, each place once."""
    places = []
    for source in diagnosis.sources:
        parts = [
            f"{source.file}:{source.line}" if source.file else "",
            source.module and f"in {source.module}",
        ]
        place = " ".join(filter(None, parts))
        places.append(one_line(f"{place}: {shorten(source.code, 200)}" if source.code else place))
    return list(dict.fromkeys(places))[:_MOST_SOURCES]


def diagnosis_lines(diagnosis: Diagnosis) -> list[str]:
    lines = _finding_lines("Diagnosis", diagnosis)
    for other in diagnosis.others:
        lines += _finding_lines("Also", other)
    return lines


def _finding_lines(title: str, diagnosis: Diagnosis) -> list[str]:
    lines = [f"{title} ({diagnosis.verdict}): {diagnosis.summary}"]
    if diagnosis.blame:
        lines.append(f"  Blame: {diagnosis.blame}")
    if diagnosis.nodes:
        lines.append(f"  Nodes: {some(diagnosis.nodes, 20)}")
    lines += [f"  Source: {place}" for place in source_lines(diagnosis)]
    lines += [f"  - {evidence}" for evidence in diagnosis.evidence]
    if diagnosis.reproducer:
        lines.append(f"  Reproducer: {diagnosis.reproducer}")
    if diagnosis.fix:
        lines.append("  These settings of the model make the case pass:")
        lines += [f"    {line}" for line in fix_as_yaml(diagnosis.fix).split("\n")]
    return lines


def case_body(case: CaseResult) -> str:
    """All that is needed to act on a case, for a reader who sees nothing else."""
    lines = [STALE] if case.stale else []
    lines.append(case.message.rstrip())
    if case.reused:
        lines.append("Reused from the baseline, since nothing that it depends on has changed.")
    lines += [f"Note: {remark}" for remark in remarks(case) if remark not in case.message]
    lines += detail_lines(case)
    if case.diagnosis:
        lines += diagnosis_lines(case.diagnosis)
    if case.line:  # a model that was named directly has no suite to point at
        lines.append(f" at {case.file}:{case.line}")
    if case.rerun:
        lines.append(f"Rerun: {case.rerun}")
    return printable("\n".join(lines))


def measurements(case: CaseResult, most_outputs: int | None = None) -> list[str]:
    """What was measured, and under which conditions."""
    lines = [_output_line(output) for output in by_concern(case.outputs)[:most_outputs]]
    if len(lines) < len(case.outputs):
        lines.append(f"and {plural(len(case.outputs) - len(lines), 'more output')}")
    if case.step_errors:
        differs = "" if case.failed_step is None else f", the first to differ is step {case.failed_step}"
        lines.append(plural(len(case.step_errors), "step") + differs)
    times = [(case.engine, case.engine_seconds), (case.reference, case.reference_seconds)]
    cold = [f"{label} {format_duration(seconds)}" for label, seconds in times if seconds is not None]
    if case.timings:
        lines += map(_timing_line, case.timings)
    elif cold:
        lines.append(f"time, not warmed: {', '.join(cold)}")
    conditions = {
        "samples": case.data_set and str(case.data_set.samples),
        "sample": case.sample,
        "dims": ", ".join(f"{name}={size}" for name, size in case.dims.items()),
        "seed": "" if case.seed is None else str(case.seed),
        "versions": ", ".join(case.versions.values()),
        "host": case.host,
    }
    return lines + [f"{name}: {value}" for name, value in conditions.items() if value]


def _timing_line(timing: Timing) -> str:
    spread = f"the middle half from {format_duration(timing.low)} to {format_duration(timing.high)}"
    median = f"median {format_duration(timing.median)} over {timing.runs:,} calls"
    return f"time of {timing.engine}: {median}, {spread}; loading took {format_duration(timing.load_seconds)}"


def _output_line(output: OutputResult) -> str:
    values = {
        "max abs": output.max_abs,
        "max rel": output.max_rel,
        **output.criteria,
        "share of tolerance": output.tolerance_used,
    }
    parts = [f"{output.differing} of {output.elements} differ"]
    parts += [f"{name} {value:.6g}" for name, value in values.items() if value is not None]
    if output.tolerance:
        parts.append(f"tolerance {output.tolerance}")
    problem = f" ({output.problem})" if output.problem else ""
    return f"output {output.name} {output.dtype}{output.shape}{problem}: {', '.join(parts)}"
