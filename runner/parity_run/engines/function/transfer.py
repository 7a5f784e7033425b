"""Takes a model from the caller of the Python API to the process that runs it, and changes nothing in it.

Code goes by value where it is running, as that of a script, a notebook or a test file is: importing it would
run it again. Other code is imported again, from the very files that the caller has.
"""

import inspect
import marshal
import os
import pickle
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from typing import Any

from parity_run.engines.function.imports import file_of, is_installed

_LOADER = f"""from {__name__} import restore


def build():
    return restore(__file__ + ".pickle")
"""
_one_at_a_time = threading.Lock()


def save(source: Any, folder: str, reduce: Callable[[Any], Any] = lambda value: NotImplemented) -> str:
    """Returns the `call` that gives it back. `reduce` may say how to pickle an object that it holds."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, types.CodeType):  # cloudpickle would drop the name of its file
                return marshal.loads, (marshal.dumps(value),)
            reduced = reduce(value)
            return super().reducer_override(value) if reduced is NotImplemented else reduced

    loader = os.path.join(folder, "source_model.py")
    with open(loader, "w", encoding="utf-8") as file:
        file.write(_LOADER)
    files = {name: file_of(module) for name, module in list(sys.modules.items())}
    own_files = {name: file for name, file in files.items() if file and not is_installed(file)}
    with open(f"{loader}.pickle", "wb") as stream, _by_value(_running(own_files)):
        pickle.dump(([os.path.abspath(entry) for entry in sys.path], own_files), stream)
        Pickler(stream).dump(source)
    return f"{loader}:build"


def _running(own_files: Mapping[str, str]) -> list[types.ModuleType]:
    """The user's modules that this call came through."""
    names = {frame.frame.f_globals.get("__name__") for frame in inspect.stack(0)}
    return [sys.modules[name] for name in own_files if name in names and sys.modules[name].__name__ == name]


@contextmanager
def _by_value(modules: list[types.ModuleType]) -> Iterator[None]:
    import cloudpickle

    with _one_at_a_time:
        already = cloudpickle.list_registry_pickle_by_value()
        added = [module for module in modules if module.__name__ not in already]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)


def restore(path: str) -> Any:
    with open(path, "rb") as stream:
        folders, own_files = pickle.load(stream)
        sys.path[:0] = folders
        # The caller's `sys.path` may now lead to another file of the same name, so its files come first.
        sys.meta_path.insert(0, _CallersFiles(own_files))
        sys.meta_path.append(_CallersPackages(own_files))
        return pickle.load(stream)


class _CallersFiles:
    """Finds each of the user's modules in the file that the caller imported it from."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        file = self._files.get(name)
        return spec_from_file_location(name, file) if file and os.path.isfile(file) else None


class _CallersPackages:
    """Creates the parent packages of modules that were imported without `sys.path`, as pytest and hubs do."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if any(other.startswith(f"{name}.") for other in self._names):
            return ModuleSpec(name, None, is_package=True)
        return None
