"""Finds the files that hold a model's external data."""

import os

from parity_run.errors import UnusableError
from parity_run.files import lies_in, share_a_hub_cache, stays_inside


def locate_external_data(model_path: str, name: str) -> str:
    """Return the path of the external data file `name`. Raises UnusableError if it is missing or elsewhere.

    It must be beside the model or, if the model is a link, beside its target or in its hub cache.
    """
    directory = os.path.dirname(model_path)
    path = os.path.join(directory, name)
    roots = directory, os.path.dirname(os.path.realpath(model_path))
    is_allowed = any(lies_in(path, root) for root in roots) or share_a_hub_cache(path, model_path)
    if not stays_inside(name) or not is_allowed:
        raise UnusableError(f'the weights "{name}" of {model_path} lie outside its folder. Copy them into it')
    if not os.path.isfile(path):
        raise UnusableError(f"{model_path} needs the weights {path}, which are missing")
    return path
