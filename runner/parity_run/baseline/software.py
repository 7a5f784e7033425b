"""What decides a result besides the model's files and settings: code, libraries and the processor."""

import importlib.machinery
import importlib.util
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from parity_run.baseline.digests import Digests
from parity_run.engines import BASELINE, get_entry_point
from parity_run.errors import UnusableError
from parity_run.spec import Engine

_INPUT_MAKERS = {"numpy": "version.py", "soundfile": ""}
"""Libraries that make inputs, and the file of each that stands for its release."""
_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "DYLD_", "NPY_", "OPENBLAS_CORETYPE")
_CPU_LINES = ("model name", "flags", "Features", "CPU implementer", "CPU part")

Facts = list[tuple[str, str]]
"""Names with their digests or values."""


class Software:
    def __init__(self, digests: Digests) -> None:
        self._digests = digests
        self._files: dict[str, list[str]] = {}
        self._facts: dict[str, Facts] = {}
        self._plugin_paths: dict[str, list[str] | None] = {}

    def start(self, engines: list[Engine]) -> None:
        """Begin to hash what `common` and `of_engine` will need."""
        engine_paths = (path for engine in engines for path in self._find_engine_paths(engine) or ())
        for path in (*_common_places(), *engine_paths):
            self._digests.start(self._files_in(path))

    def common(self) -> Facts:
        """Of every model. The baseline runtime folds graphs, whichever engines are listed."""
        facts = [("python", sys.version), ("processor", _processor()), *_variables(_VARIABLES)]
        for place in _common_places():
            facts += self._hashed(place)
        return facts + (self.of_engine(Engine.named(BASELINE)) or [])

    def of_engine(self, engine: Engine) -> Facts | None:
        """None where more decides than can be hashed."""
        build, paths = engine.runtime.build(engine.options), self._find_engine_paths(engine)
        if build is None or paths is None:
            return None
        facts = [*_variables(build.variables), *(fact for path in paths for fact in self._hashed(path))]
        if entry_point := get_entry_point(engine.use):
            facts.append(("entry point", entry_point.value))
        return facts

    def was_written_to(self) -> bool:
        return any(self._digests.was_written_to(file) for files in self._files.values() for file in files)

    def _find_engine_paths(self, engine: Engine) -> list[str] | None:
        """Return the paths of the engine's library and, for a plug-in, of the plug-in's own code."""
        library_paths, entry_point = _places_of(engine), get_entry_point(engine.use)
        if library_paths is None or entry_point is None:
            return library_paths
        if engine.use not in self._plugin_paths:
            from parity_run.baseline.plugins import find_plugin_paths

            self._plugin_paths[engine.use] = find_plugin_paths(entry_point)
        plugin_paths = self._plugin_paths[engine.use]
        return None if plugin_paths is None else [*library_paths, *plugin_paths]

    def _files_in(self, place: str) -> list[str]:
        if place not in self._files:
            self._files[place] = sorted(_walk(place)) if os.path.isdir(place) else [place]
        return self._files[place]

    def _hashed(self, place: str) -> Facts:
        if place not in self._facts:
            start = len(os.path.dirname(place))
            self._facts[place] = [
                (file[start:], str(self._digests.of(file))) for file in self._files_in(place)
            ]
        return self._facts[place]


def _common_places() -> list[str]:
    places = [os.path.dirname(os.path.dirname(__file__))]
    for module, file in _INPUT_MAKERS.items():
        if place := _place_of(module):
            places.append(os.path.join(place, file) if file else place)
    return places


def _places_of(engine: Engine) -> list[str] | None:
    """Where the files of its library lie."""
    build = engine.runtime.build(engine.options)
    if build is None or engine.runs_a_program:
        return None
    folder, interpreter_files = None, []
    if version := engine.wanted_release:
        from parity_run.sources.environments import get_site_packages, interpreter_for

        try:
            home = interpreter_for(engine.runtime, version, offline=True).parent.parent
        except UnusableError:
            return None
        folder = str(get_site_packages(home))
        interpreter_files = [str(home / "pyvenv.cfg")]  # names the Python, which need not be the running one
    places = [place for module in build.modules if (place := _place_of(module, folder))]
    # A module inside a zip archive has a path that does not exist, and cannot be hashed.
    is_complete = len(places) == len(build.modules) and all(map(os.path.exists, places))
    return places + interpreter_files if is_complete else None


@cache
def _place_of(module: str, folder: str | None = None) -> str | None:
    """A package's folder or a module's file, in `folder` or else as it would be imported."""
    if folder:
        spec = importlib.machinery.PathFinder.find_spec(module, [folder])
    else:
        spec = importlib.util.find_spec(module)
    if not spec or not spec.origin:
        return None
    return os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin


def _walk(root: str) -> Iterator[str]:
    """Yield the files under `root`. Linked directories are followed once, as imports can go through them."""
    visited = set()
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        status = os.stat(directory)
        is_new = (status.st_dev, status.st_ino) not in visited
        visited.add((status.st_dev, status.st_ino))
        subdirectories[:] = sorted(name for name in subdirectories if is_new and name != "__pycache__")
        yield from (os.path.join(directory, name) for name in names)


def _variables(prefixes: tuple[str, ...]) -> Facts:
    return sorted((name, value) for name, value in os.environ.items() if name.startswith(prefixes))


def _processor() -> str:
    """With its instruction sets, by which engines choose their kernels."""
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        return "".join(sorted({line for line in lines if line.startswith(_CPU_LINES)}))
    if sys.platform == "darwin":
        import subprocess

        return subprocess.run(
            ["sysctl", "-n", "machdep.cpu.brand_string"], capture_output=True, text=True
        ).stdout
    return platform.processor()
