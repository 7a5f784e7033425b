"""Distinguishes the user's modules from installed ones."""

import os
import sysconfig

import parity_run

_HOMES = tuple(os.path.join(folder, "") for folder in (sysconfig.get_path("stdlib"), *parity_run.__path__))


def is_installed(file: str) -> bool:
    """Whether it is Python's, a package's or ours, and so not the user's own."""
    return file.startswith((*_HOMES, "<frozen")) or "site-packages" in file or "dist-packages" in file


def file_of(module: object) -> str | None:
    """Without waking a lazy module, as `getattr` would."""
    file = getattr(module, "__dict__", {}).get("__file__")
    return file if isinstance(file, str) and os.path.isabs(file) else None
