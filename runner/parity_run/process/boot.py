"""What a child process runs: `python boot.py MODULE SCRATCH [NAME FILE]...` calls `MODULE.serve`.

Each NAME is loaded from its FILE, so that another interpreter sees those packages and none of their
neighbours.
"""

import gc
import importlib
import importlib.util
import os
import sys


def load_from(name: str, file: str) -> None:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


def main() -> None:
    module, scratch, *packages = sys.argv[1:]
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != here]
    load_from("parity_run", os.path.join(os.path.dirname(here), "__init__.py"))

    from parity_run.process.channel import to_parent

    channel = to_parent(scratch)
    gc.disable()  # imports make many objects and no garbage
    for name, file in zip(packages[::2], packages[1::2], strict=True):
        load_from(name, file)
    serve = importlib.import_module(module).serve
    gc.freeze()
    gc.enable()
    serve(channel, scratch)


if __name__ == "__main__":
    main()
