"""Find the cause of a failed case by running edited graphs. A diagnosis never changes an outcome.

`scheduler` groups the failed cases by cause and sends each group to a worker as one of the `tasks`. A task
selects the search: `export` for a source model, `files` for an engine with its own file, and otherwise
`engine`. A search reports `core.findings`, which only `core.formatter` turns into messages.
"""

from parity_run.diagnose.scheduler import check_nodes, diagnose_failures

__all__ = ["check_nodes", "diagnose_failures"]
