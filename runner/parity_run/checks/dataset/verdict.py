"""From the tally of a data set to the result of its case."""

import math
from dataclasses import replace
from fractions import Fraction

from parity_run.checks.dataset.accumulator import MOST_TROUBLES, NO_SAMPLE, Kept, Tally, measures, standing_of
from parity_run.jobs import Case, Job
from parity_run.results import HIGHER_IS_BETTER, CaseResult, DataSetResult, Outcome, Spread

_RANKS = 101
_MOST_NAMED = 5


def verdict(job: Job, case: Case, tally: Tally) -> CaseResult:
    """It has the measurements of the sample that says most: the first in trouble, or else the worst."""
    if tally.troubles:
        result = _in_trouble(job, case, tally)
    elif tally.not_run and not tally.worst:
        result = tally.not_run[0].result
    elif tally.counts.total() != len(job.samples):
        count = f"{tally.counts.total():,} of {len(job.samples):,}"
        result = job.result(case, "error", f"only {count} samples were run, so there is no verdict")
    elif case.traits.expected_from:
        result = _by_share(job, case, tally)
    else:
        first = (tally.not_run or tally.worst)[0].result
        result = replace(first, message=f"on {tally.counts.total():,} samples: {first.message}")
    result.seconds = tally.seconds.get("seconds", 0.0)
    result.engine_seconds = tally.seconds.get("engine_seconds")
    result.reference_seconds = tally.seconds.get("reference_seconds")
    return result


def _in_trouble(job: Job, case: Case, tally: Tally) -> CaseResult:
    troubles = tally.troubles
    # A part ends at an engine's fault, so which later samples were seen depends on the number of parts.
    faulty = next((at for at, kept in enumerate(troubles) if kept.result.fault), None)
    if faulty is not None:
        troubles = troubles[: faulty + 1]
    first = troubles[0].result
    of_a_load = first.fault and first.fault.stage != "run"
    of_the_suite = len(troubles) == MOST_TROUBLES and len({kept.result.message for kept in troubles}) == 1
    if troubles[0].position == NO_SAMPLE or of_a_load or (of_the_suite and first.outcome == "error"):
        return first
    count = f"{'at least ' if faulty is not None or len(troubles) == MOST_TROUBLES else ''}{len(troubles)}"
    lines = [
        f"sample {first.sample}: {first.message}",
        *(f"sample {kept.result.sample}: {kept.result.message.splitlines()[0]}" for kept in troubles[1:]),
        f"No share is given: {count} of {len(job.samples):,} samples went wrong in a way that `pass` never "
        "excuses. It excuses differing finite values, and nothing else.",
        _alone(job, case, troubles[0]),
    ]
    outcome: Outcome = "error" if any(kept.result.outcome == "error" for kept in troubles) else "failed"
    return replace(first, outcome=outcome, message="\n".join(lines))


def fewest_to_agree(share: float, samples: int) -> int:
    return math.ceil(Fraction(str(share)) * samples)  # as written: 0.07 * 100 is above 7 in floats


def _by_share(job: Job, case: Case, tally: Tally) -> CaseResult:
    counts, worst, needed = tally.counts, tally.worst[0].result, job.model.pass_share
    assert needed
    compared = counts.total() - counts["not run"]
    fewest = fewest_to_agree(needed, compared)
    names = [str(kept.result.sample) for kept in tally.worst]
    found = DataSetResult(compared, counts["agrees"], needed, _spreads(tally), names)
    trusted = "the golden files" if case.traits.expected_from == "golden" else job.reference
    share = math.floor(1000 * found.agreeing / compared) / 10  # never rounded up to what would pass
    headline = (
        f"{case.engine} agrees with {trusted} on {found.agreeing:,} of {compared:,} samples ({share:g}%), "
        f"and {needed * 100:.10g}% must"
    )
    lines = [headline, *map(_spread_line, found.spreads)]
    if found.agreeing < compared:
        lines += _about_the_worst(job, case, tally, found)
    result = replace(
        worst, outcome="passed", stale=False, expected=False, data_set=found, extent=tally.extent
    )
    if not_run := [kept.result for kept in tally.not_run]:
        result.expected = True
        lines.append(f"{counts['not run']:,} more were not compared: {not_run[0].message}")
    if found.agreeing + counts["excused"] < fewest:
        result.outcome, result.expected = "failed", False
    elif found.agreeing < fewest:
        result.expected = True
        lines[0] += ". The suite expects that"
    elif worst.stale and not not_run:  # so every sample agrees
        result.outcome, result.stale = worst.outcome, True
        lines.append(worst.message)
    result.message = "\n".join(lines)
    return result


def _spreads(tally: Tally) -> list[Spread]:
    """Of each criterion that is written, and of the largest difference where that decided."""
    decided = tally.worst[0].result.deciding
    first = decided[0] if decided else "max_abs"
    spreads = []
    for name in dict.fromkeys([first, *sorted(tally.values.keys() - {"max_abs"})]):
        if values := sorted(tally.values.get(name, ()), reverse=name not in HIGHER_IS_BETTER):
            mean = math.fsum(value / len(values) for value in values)
            if len(values) > _RANKS:
                values = [values[rank * (len(values) - 1) // (_RANKS - 1)] for rank in range(_RANKS)]
            spreads.append(Spread(name, mean, values))
    return spreads


def _spread_line(spread: Spread) -> str:
    end = "lowest" if spread.criterion in HIGHER_IS_BETTER else "highest"
    return f"{_spoken(spread.criterion)}: {end} {spread.ranked[0]:.6g}, mean {spread.mean:.6g}"


def _spoken(criterion: str) -> str:
    return "largest difference" if criterion == "max_abs" else criterion


def _about_the_worst(job: Job, case: Case, tally: Tally, found: DataSetResult) -> list[str]:
    named = []
    for _, _, result in tally.worst[:_MOST_NAMED]:
        if standing_of(result) != "agrees":
            values = measures(result)
            criteria = (spread.criterion for spread in found.spreads if spread.criterion in values)
            figures = ", ".join(f"{_spoken(name)} {values[name]:.6g}" for name in criteria)
            named.append(f"{result.sample} ({figures})" if figures else str(result.sample))
    worst = tally.worst[0]
    return [f"The worst samples: {', '.join(named)}", worst.result.message, _alone(job, case, worst)]


def _alone(job: Job, case: Case, kept: Kept) -> str:
    sample = job.samples[kept.position]
    return f"Run sample {sample.name} alone: {job.command_for(f'{job.id}.{case.name_for(sample)}')}"
