"""The whole record as JSON. `saved` reads it back."""

import json

from parity_run.results import Run


def render(run: Run) -> str:
    # ASCII escapes keep lone surrogates, which UTF-8 cannot. An indent would make this several times slower.
    return json.dumps(run, default=vars, allow_nan=False) + "\n"
