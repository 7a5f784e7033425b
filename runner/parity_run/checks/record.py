"""Writes a model's golden file from its reference."""

import os
from collections.abc import Iterator

from parity_run.checks.core.step_check import outcome_of
from parity_run.compare import check_alone
from parity_run.engines import DEFAULT_REFERENCE
from parity_run.errors import UnusableError, some
from parity_run.evaluate.open_job import OpenJob
from parity_run.evaluate.output_rules import OutputRules
from parity_run.evaluate.point_run import PointRun
from parity_run.files import is_glob
from parity_run.inputs.golden import GoldenFile, Member, write_turns
from parity_run.jobs import Case, Job, Point
from parity_run.results import CaseResult
from parity_run.sessions.faults import EngineError
from parity_run.spec import SampledSizes
from parity_run.tensors import Tensors


def record(open_job: OpenJob, case: Case) -> CaseResult:
    job = open_job.job
    (point,) = case.points
    assert point.golden
    path = point.path(point.golden)
    exists = os.path.exists(path)
    if not exists and is_glob(point.golden):
        raise UnusableError(f"{job.origin.place('golden')}: no file matches {path}. List the files to write")
    if exists and open_job.options.record != "replace":
        return job.result(case, "skipped", f"kept {path}, which is already there. --force replaces it")
    if not path.lower().endswith(".npz"):
        raise UnusableError(f"{job.origin.place('golden')}: record writes .npz files, and {path} is not one")
    if job.engines[job.reference].pulse:
        raise UnusableError(
            "a pulsed engine never sees the signal's end, so it cannot record. "
            f"Use --reference {DEFAULT_REFERENCE}"
        )
    point = point._replace(golden=point.golden if exists else None, written_first=True)
    run = PointRun(open_job, open_job.feed(point))
    retained = _select_retained_members(run, run.feed.golden) if run.feed.golden else []
    try:
        write_turns(path, _turns(run), several=run.feed.steps > 1, recorded=True, retained=retained)
    except EngineError as error:
        return job.result(
            case, outcome_of(error.fault), f"nothing was written: {error.fault}", fault=error.fault
        )
    kept_names = dict.fromkeys([*run.feed.stored, *(member.name for member in retained)])
    kept = f", keeping the stored {', '.join(kept_names)}" if kept_names else ""
    first = ", at the first of the swept values" if _is_swept(job, case.points[0]) else ""
    return job.result(case, "passed", f"wrote {path}{first}{kept}", versions=open_job.versions(job.reference))


def _is_swept(job: Job, point: Point) -> bool:
    """Over values that get no golden file of their own."""
    model = job.model
    sizes = any(isinstance(sizes, SampledSizes) or len(sizes) > 1 for sizes in model.dims.values())
    return sizes or len(model.seed) > 1 or bool(point.sample and "{sample}" not in str(point.golden))


def _select_retained_members(run: PointRun, golden: GoldenFile) -> list[Member]:
    """Return the members that the user added to a recorded file, which are copied to the new one.

    Raises UnusableError if recording would replace or drop a value that `record` did not write.
    """
    kept = set(run.feed.stored)
    if golden.turns > 1:  # a carried input is stored again only for the first step
        kept -= set(run.feed.carries)
    if not golden.recorded:
        if lost := golden.unmatched(kept if golden.turns <= run.feed.steps else ()):
            raise UnusableError(
                f"kept {golden.path}: `record` did not write it, and would replace or drop its "
                f"{some(lost, 5)}. To trust the reference instead, move the file away or name another under "
                "`golden`"
            )
        return []
    model_names = set(run.open_job.signature.names)
    members, replaced_names = golden.find_user_members(model_names), model_names - kept
    conflicts = [
        member.info.filename
        for member in members
        if member.has_name_in(replaced_names) or (member.step or 0) >= run.feed.steps
    ]
    if conflicts:
        raise UnusableError(
            f"kept {golden.path}: `record` would replace or drop members that it did not write: "
            f"{some(conflicts, 5)}. Remove them from the file, or set `golden` to another path"
        )
    return members


def _turns(run: PointRun) -> Iterator[Tensors]:
    label = run.open_job.job.reference
    rules = OutputRules(run.open_job.job, run.open_job.signature, label)
    for _ in run:
        outputs = run.get_outputs(label)
        for problem in rules.present(outputs, label):
            raise UnusableError(problem.message)
        for name in rules.names:
            # A stored NaN is an expected value, so it must not get there unnoticed.
            unwanted = not rules.of(name).allow_nan and (outputs[name] != outputs[name]).any()
            if unwanted:
                raise UnusableError(
                    f"{check_alone(name, outputs[name])}. To store NaN, set `allow_nan: true` on it"
                )
        yield run.get_inputs(label) | {name: outputs[name] for name in rules.names}
    if run.feed.golden:
        run.feed.golden.close()  # Windows does not replace a file that is open
