"""`parity-run fetch`."""

from argparse import Namespace

from parity_run.cli.selection import plan_for
from parity_run.report.text import encodable, for_log
from parity_run.sources import fetch_sources
from parity_run.sources.checksums import verify


def main(arguments: Namespace) -> int:
    code = 0
    for job in plan_for(arguments).jobs:
        if job.model.skip:
            continue
        (fetched,) = fetch_sources([job], offline=arguments.offline, progress=True)
        for download in job.downloads:
            obstacle = fetched.obstacles.get(download.path) or verify(download)
            if not obstacle:
                line = f"ok      {download.path}"
            elif obstacle.missing and download.source.optional:
                line = f"skipped {obstacle.reason}"
            else:
                line, code = f"FAILED  {obstacle.reason}", 1
            print(encodable(for_log(line)))
    return code
