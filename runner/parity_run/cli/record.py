"""`parity-run record`."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from dataclasses import replace

from parity_run.cli.selection import plan_for
from parity_run.errors import UsageError
from parity_run.files import identity_of
from parity_run.jobs import Case, Job, JobOptions, Point, Sample
from parity_run.pipeline import NO_DIAGNOSIS, Pipeline
from parity_run.plan import Plan
from parity_run.report.text import encodable, for_log


def main(arguments: Namespace) -> int:
    options = JobOptions(
        strict=True, offline=arguments.offline, record="replace" if arguments.force else "new"
    )
    with Pipeline(arguments.jobs) as pipeline:
        run = pipeline.run(Plan(_jobs_to_record(plan_for(arguments, pipeline))), options, NO_DIAGNOSIS)
    for case in run.cases:
        print(encodable(for_log(f"{'FAILED ' if case.red else ''}{case.suite}.{case.model}: {case.message}")))
    return run.exit_code


def _jobs_to_record(plan: Plan) -> list[Job]:
    jobs, writers = [], dict[str, tuple[Job, str]]()
    for job in plan.jobs:
        cases = []
        for path, point in _files_to_record(job).items():
            other, spelling = writers.setdefault(identity_of(path), (job, path))
            if other is job and spelling != path:
                raise UsageError(f"{job.id}: {spelling} and {path} are one file here. Rename one.")
            if other is not job:
                raise UsageError(f"{other.id} and {job.id} would both write {path}. Select one with -k.")
            cases.append(Case(f"golden[{job.reference},{path}]", "golden", job.reference, (point,)))
        if cases:
            jobs.append(replace(job, cases=tuple(cases)))
    if not jobs:
        raise UsageError(
            'No selected model has a golden file. Name one, as in `golden: "{dir}/{stem}.golden.npz"`.'
        )
    return jobs


def _files_to_record(job: Job) -> dict[str, Point]:
    """Those that the selected cases name, or else all. Each of a list gets a seed of its own."""
    stored = {point.golden: point for point in job.points if point.is_as_stored}
    golden_cases = [case for case in job.cases if case.traits.expected_from == "golden"]
    chosen = {case.points[0].golden for case in golden_cases} or stored.keys()
    files = {}
    for turn, (golden, point) in enumerate(stored.items()):
        if golden and golden in chosen:
            by_sample = "{sample}" in golden
            for sample in _samples(job, golden_cases or job.cases) if by_sample else [point.sample]:
                one = point._replace(sample=sample, seed=point.seed + turn)
                files[one.path(golden)] = one
    return files


def _samples(job: Job, cases: Sequence[Case]) -> Iterable[Sample | None]:
    if any(case.whole_set for case in cases):
        return job.samples
    named = [point.sample for case in cases for point in case.points]
    return named or job.samples or [point.sample for point in job.points]
