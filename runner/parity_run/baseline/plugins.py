"""Finds the source files of a runtime that another package registers."""

import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from importlib.metadata import EntryPoint
from pathlib import Path

from parity_run.engines import runtime_for

_IMPORT_STATEMENT = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([^#;\n]+))", re.MULTILINE)


def find_plugin_paths(entry_point: EntryPoint) -> list[str] | None:
    """Return the package directories and module files of a plug-in, or None if one is not on disk.

    These are the top-level packages of its entry point, its class and its base classes, and recursively the
    modules that they import, except the standard library and other installed distributions.
    """
    runtime = runtime_for(entry_point.name)
    classes = (*type(runtime).__mro__, *runtime.options.__mro__)
    modules = {entry_point.module, *(cls.__module__ for cls in classes)}
    visited = {"parity_run", *sys.stdlib_module_names}
    pending = {module.partition(".")[0] for module in modules} - visited
    paths: list[str] = []
    while pending:
        visited.add(module := pending.pop())
        module_paths = _find_module_paths(module)
        if not module_paths or not all(map(os.path.exists, module_paths)):  # for example, in a zip archive
            return None
        paths += module_paths
        imported = {name for path in module_paths for name in _scan_imports(Path(path))}
        pending |= {name for name in imported - visited if _belongs_to_plugin(name, entry_point)}
    return sorted(paths, key=os.path.basename)


def _find_module_paths(module: str) -> list[str]:
    """Return the file or directories of a top-level `module`. A namespace package can have several."""
    try:
        spec = importlib.util.find_spec(module)
    except ValueError:  # the module was created at run time and has no spec
        return []
    if spec and spec.submodule_search_locations:
        return list(spec.submodule_search_locations)
    return [spec.origin] if spec and spec.origin else []


def _scan_imports(path: Path) -> Iterator[str]:
    """Yield the top-level names that the sources at `path` import, including imports inside functions."""
    for source in path.rglob("*.py") if path.is_dir() else [path]:
        if source.suffix == ".py" and os.access(source, os.R_OK) and source.is_file():
            for package, modules in _IMPORT_STATEMENT.findall(source.read_text("utf-8", "replace")):
                yield from [package] if package else re.findall(r"(?:^|,)\s*(\w+)", modules)


def _belongs_to_plugin(module: str, entry_point: EntryPoint) -> bool:
    """Return True if `module` is outside site-packages, or was installed by the plug-in's distribution."""
    directories = {Path(path).parent.name for path in _find_module_paths(module)}
    if not directories <= {"site-packages", "dist-packages"}:
        return True
    record = entry_point.dist and entry_point.dist.read_text("RECORD")
    return bool(directories and record and re.search(rf"^{module}[./]", record, re.MULTILINE))
