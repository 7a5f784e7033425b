"""The pytest plug-in, which collects suites. Every pytest run imports this file, so the rest loads lazily."""

import glob
import os
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

from parity_run.defaults import DIAGNOSIS_SECONDS

_SUFFIXES = (".yaml", ".yml")
_SUITES = pytest.StashKey[set[Path]]()
_OWED = pytest.StashKey[set[Path]]()
"""The suites that this run must collect, and has not yet."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("parity_suites", "parity-run suites to collect: files, directories or globs", type="args")
    add = parser.getgroup("parity-run").addoption
    add("--parity-strict", action="store_true", help="fail on a missing model or a stale expectation")
    add("--parity-offline", action="store_true", help="make no network call")
    add("--parity-jobs", type=int, metavar="N", help="how many workers (default: one a core)")
    add(
        "--parity-diagnose",
        type=float,
        default=DIAGNOSIS_SECONDS,
        metavar="S",
        help="seconds for finding the causes of failures; 0 turns that off (%(default)g)",
    )


def pytest_configure(config: pytest.Config) -> None:
    if (jobs := config.getoption("parity_jobs")) is not None and jobs < 1:
        raise pytest.UsageError("--parity-jobs: expected a whole number from 1 up.")
    here = config.invocation_params.dir
    configured = {file.resolve() for file in _configured_suites(config) if not _is_ignored(file, config)}
    named = {argument: (here / argument.partition("::")[0]).resolve() for argument in config.args}
    named = {argument: file for argument, file in named.items() if _is_suite(file)}
    config.stash[_SUITES] = configured | set(named.values())
    config.stash[_OWED] = {file for argument, file in named.items() if "::" not in argument}
    if config.args_source != pytest.Config.ArgsSource.ARGS and here == config.rootpath:
        config.stash[_OWED] |= configured


def _configured_suites(config: pytest.Config) -> set[Path]:
    suites, root = set(), config.inipath.parent if config.inipath else config.rootpath
    for pattern in config.getini("parity_suites"):
        matches = [root / match for match in glob.glob(pattern, root_dir=root, recursive=True)]
        files = [file for match in matches for file in (match.glob("[!.]*") if match.is_dir() else [match])]
        if not (found := {file for file in files if file.resolve().suffix.lower() in _SUFFIXES}):
            raise pytest.UsageError(f"parity_suites: no .yaml or .yml suite matches {root / pattern}.")
        suites |= found
    return suites


def _is_ignored(file: Path, config: pytest.Config) -> bool:
    """By `--ignore` or `--ignore-glob`, which pytest applies only to what it meets on its own walk."""
    here, file = config.invocation_params.dir, Path(os.path.abspath(file))
    paths = {Path(os.path.abspath(here / path)) for path in config.getoption("ignore") or ()}
    patterns = [os.path.abspath(here / pattern) for pattern in config.getoption("ignore_glob") or ()]
    folders = [folder for folder in file.parents if not config.rootpath.is_relative_to(folder)]
    return any(
        path in paths or any(fnmatch(str(path), pattern) for pattern in patterns) for path in (file, *folders)
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() not in _SUFFIXES or file_path.resolve() not in parent.config.stash[_SUITES]:
        return None
    from parity_run.pytest_plugin.items import SuiteCollector

    parent.config.stash[_OWED].discard(file_path.resolve())
    return SuiteCollector.from_parent(parent, path=file_path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    """pytest's walk leaves out folders such as build/, and it drops an argument that lies in another."""
    for file in sorted(session.config.stash[_OWED]):
        if suite := pytest_collect_file(file, session):
            items += session.genitems(suite)


def _is_suite(file: Path) -> bool:
    """Other plug-ins have YAML tests too, and those are named on the command line in the same way."""
    if file.suffix.lower() not in _SUFFIXES or not file.is_file():
        return False
    import yaml

    try:
        top = yaml.compose(file.read_bytes(), yaml.CBaseLoader)
        return isinstance(top, yaml.MappingNode) and any(key.value == "models" for key, _ in top.value)
    except yaml.YAMLError:
        return b"models" in file.read_bytes()  # a broken suite, whose mistakes are then told


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config: pytest.Config, log: Any) -> Any:
    if not config.stash[_SUITES] or config.getoption("dist") not in ("load", "loadgroup"):
        return None
    from parity_run.pytest_plugin.xdist_groups import ByModel

    return ByModel(config, log)
