"""Makes a `.wasm` driver ready to start. Compiling tract takes many seconds, so the machine code is kept."""

import os
import subprocess
import sys
from pathlib import Path

from parity_run.engines.protocol import UnavailableError
from parity_run.files import cache_folder, near_name, sha256_of

# -P keeps this folder's modules from hiding others of their names.
_HOST = (sys.executable, "-P", os.path.join(os.path.dirname(__file__), "wasm_host.py"))
_KEPT_BUILDS = 8


def hosted(path: str) -> tuple[str, ...]:
    """The command that runs it."""
    from filelock import FileLock

    try:
        content = sha256_of(path)
    except OSError as error:
        raise UnavailableError(f"cannot read {path}: {error.strerror}.{near_name(path)}") from None
    folder = cache_folder() / "wasm"
    compiled = folder / f"{content}.cwasm"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            _compile(path, compiled)
            compiled.touch()
            for old in sorted(folder.glob("*.cwasm*"), key=os.path.getmtime)[:-_KEPT_BUILDS]:
                old.unlink()
    except OSError as error:
        raise UnavailableError(f"cannot keep compiled code in {folder}: {error.strerror}") from None
    return (*_HOST, "run", str(compiled))


def _compile(path: str, compiled: Path) -> None:
    """In a process of its own, which gives the compiler's memory back."""
    done = subprocess.run([*_HOST, "compile", path, compiled], stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()[-1000:] or f"exit status {done.returncode}"
        raise UnavailableError(f"cannot host {path}: {reason}")
