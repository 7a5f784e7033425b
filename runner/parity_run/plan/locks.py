"""The release of a runtime that a Cargo.lock or package-lock.json holds."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from parity_run import limits
from parity_run.engines import Runtime
from parity_run.errors import did_you_mean, some
from parity_run.files import near_name
from parity_run.spec.engine import RELEASE

_USE_A_DRIVER = "To test that very code, build it into a driver, and write `use: command`."


class LockError(Exception):
    pass


class Package(NamedTuple):
    name: str
    version: str
    unpublished: str
    """Where it comes from, if not from a registry."""
    needs: tuple[str, ...]
    """The keys of its dependencies."""


Packages = dict[str, Package]


def locked_version(path: str, runtime: Runtime[Any], user: str | None) -> str:
    """`user` is the package whose dependency is meant. Raises LockError."""
    if not path.endswith((".json", "Cargo.lock")):
        raise LockError(f"{path} is neither a Cargo.lock nor a package-lock.json.")
    names = runtime.crates if path.endswith(".lock") else tuple(filter(None, [runtime.npm_package]))
    if not names:
        kind = os.path.basename(path)
        raise LockError(f"nothing in a {kind} tells which release this engine is. Write the release itself.")
    packages = _packages_in(path)
    key = _the_one(packages, names, user, path)
    version = packages[key].version
    # A patch of one inner crate, such as the one with the kernels, is as much another build.
    for part in (packages[key] for level in _levels(packages, [key]) for key in level):
        if part.name in names and part.unpublished:
            raise LockError(
                f"{path} takes {part.name} from {part.unpublished}, which is no release. {_USE_A_DRIVER}"
            )
        if part.name in names and part.version != version:
            raise LockError(
                f"{path} joins {packages[key].name} {version} with {part.name} {part.version}, "
                f"which no release does. {_USE_A_DRIVER}"
            )
    if not re.fullmatch(RELEASE, version):
        raise LockError(
            f'{path} gives {packages[key].name} the version "{version[:40]}", which is no release.'
        )
    return version


def _the_one(packages: Packages, names: tuple[str, ...], user: str | None, path: str) -> str:
    """The key of the package that stands for the runtime. Of a user's dependencies, the nearest counts."""
    levels = [list(packages)]
    if user is not None:
        users = [key for key, package in packages.items() if package.name == user]
        if not users:
            known = {package.name for package in packages.values()}
            raise LockError(f'{path} has no package "{user}".{did_you_mean(user, known)}')
        levels = list(_levels(packages, users))
    for name in names:
        for level in levels:
            found = [key for key in level if packages[key].name == name]
            if len({(packages[key].version, packages[key].unpublished) for key in found}) > 1:
                raise LockError(_several(packages, found, path))
            if found:
                return found[0]
    among = f" among what {user} depends on" if user else ""
    raise LockError(f"{path} has no {names[0]}{among}.")


def _several(packages: Packages, found: list[str], path: str) -> str:
    def described(key: str) -> str:
        users = [package.name for package in packages.values() if key in package.needs]
        return f"{packages[key].version} (for {some(users, 3)})" if users else packages[key].version

    return (
        f"{path} has {packages[found[0]].name} more than once: {some(list(map(described, found)), 5)}. "
        "Beside `lock`, name the package that ships as `of`."
    )


def _levels(packages: Packages, level: list[str]) -> Iterator[list[str]]:
    """These, then their dependencies, and so on."""
    seen = set(level)
    while level:
        yield level
        level = list(dict.fromkeys(key for user in level for key in packages[user].needs if key not in seen))
        seen.update(level)


def _packages_in(path: str) -> Packages:
    try:
        status = os.stat(path)
        if status.st_size > limits.SUITE_BYTES or not os.path.isfile(path):
            raise LockError(f"{path} is not a file of at most {limits.SUITE_BYTES >> 20} MiB.")
        return _read(path, (status.st_mtime_ns, status.st_size))
    except OSError as error:
        raise LockError(f"cannot read {path}: {error.strerror}.{near_name(path)}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise LockError(f"{path} is not a valid lock file: {type(error).__name__}: {error}") from None


@lru_cache(maxsize=8)
def _read(path: str, state: object) -> Packages:
    """Once for all the models that name it, while its `state` is the same."""
    with open(path, encoding="utf-8-sig") as file:
        text = file.read()
    return _crates(tomllib.loads(text)) if path.endswith(".lock") else _npm_packages(json.loads(text), path)


def _crates(lock: dict[str, Any]) -> Packages:
    # A dependency is written as its name, version and source, less what is not needed to tell it apart.
    keys: dict[str, str] = {}
    for position, crate in enumerate(lock["package"]):
        release = f"{crate['name']} {crate['version']}"
        source = f" ({crate['source'].partition('#')[0]})" if "source" in crate else ""
        keys.setdefault(crate["name"], str(position))
        keys.setdefault(release, str(position))
        keys[release + source] = str(position)
    return {
        str(position): Package(
            str(crate["name"]),
            str(crate["version"]),
            _unpublished_source(crate),
            tuple(keys[need] for need in crate.get("dependencies", ())),
        )
        for position, crate in enumerate(lock["package"])
    }


def _unpublished_source(crate: dict[str, Any]) -> str:
    if "replace" in crate:
        return "a replacement"
    if "source" not in crate:
        return "a path"
    return "git" if crate["source"].startswith("git+") else ""


def _npm_packages(lock: dict[str, Any], path: str) -> Packages:
    if "packages" not in lock:
        raise LockError(
            f"{path} is not a lock of npm 7 or later. `npm install --package-lock-only` writes one."
        )
    folders: dict[str, Any] = lock["packages"]

    def needs(folder: str, entry: dict[str, Any]) -> Iterator[str]:
        """As Node finds them: in the nearest `node_modules` on the way up."""
        parts = folder.split("/") if folder else []
        for kind in ("dependencies", "optionalDependencies", "peerDependencies", "devDependencies"):
            for name in entry.get(kind, ()):
                places = ("/".join([*parts[:end], "node_modules", name]) for end in range(len(parts), -1, -1))
                if place := next((place for place in places if place in folders), None):
                    yield place

    packages = {}
    for folder, entry in folders.items():
        source = entry.get("resolved", "")
        is_local = entry.get("link") or source.startswith("file:") or "node_modules/" not in folder
        target = folders.get(source, entry) if entry.get("link") else entry
        packages[folder] = Package(
            str(target.get("name", folder.rpartition("node_modules/")[2])),
            str(target.get("version", "")),
            "git" if source.startswith("git") else "a path" if is_local else "",
            tuple(needs(source, target) if entry.get("link") else needs(folder, entry)),
        )
    return packages
