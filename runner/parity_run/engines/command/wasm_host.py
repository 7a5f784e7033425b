"""The host of a `.wasm` driver. It lends our standard streams, and nothing else.

python wasm_host.py compile DRIVER.wasm COMPILED
python wasm_host.py run COMPILED
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import wasmtime

_MOST_BYTES = 2**20
_UNSIGNED = 0xFFFFFFFF  # WASM's integers arrive with a sign


def compile_once(source: str, compiled: str) -> None:
    engine = wasmtime.Engine()
    with suppress(wasmtime.WasmtimeError):  # it is missing, or for another processor or wasmtime
        wasmtime.Module.deserialize_file(engine, compiled)
        return
    module = wasmtime.Module(engine, Path(source).read_bytes())
    for wanted in module.imports:
        if wanted.module != "parity" or wanted.name not in _LENT:
            sys.exit(
                f"it imports {wanted.module}.{wanted.name}, and the host lends only read, write and log. "
                "Build it for wasm32-unknown-unknown, without wasm-bindgen"
            )
    if not {"memory", "parity_main"} <= {export.name for export in module.exports}:
        sys.exit("it must export `memory` and `parity_main`")
    draft = Path(f"{compiled}.part")
    draft.write_bytes(module.serialize())
    draft.replace(compiled)


def run(compiled: str) -> None:
    engine = wasmtime.Engine()
    store, linker = wasmtime.Store(engine), wasmtime.Linker(engine)
    whole = wasmtime.ValType.i32()
    signature = wasmtime.FuncType([whole, whole], [whole])
    for name, function in _LENT.items():
        linker.define_func("parity", name, signature, function, access_caller=True)
    instance = linker.instantiate(store, wasmtime.Module.deserialize_file(engine, compiled))
    main: Any = instance.exports(store)["parity_main"]
    main(store)


def _read(caller: Any, pointer: int, length: int) -> int:
    content = os.read(0, min(length & _UNSIGNED, _MOST_BYTES))
    if content:
        caller["memory"].write(caller, content, pointer & _UNSIGNED)
    return len(content)


def _write(stream: int, caller: Any, pointer: int, length: int) -> int:
    start = pointer & _UNSIGNED
    return os.write(
        stream, caller["memory"].read(caller, start, start + min(length & _UNSIGNED, _MOST_BYTES))
    )


_LENT: dict[str, Callable[..., int]] = {"read": _read, "write": partial(_write, 1), "log": partial(_write, 2)}


def main() -> None:
    action, *files = sys.argv[1:]
    try:
        if action == "compile":
            compile_once(*files)
        else:
            run(*files)
    except wasmtime.Trap as trap:
        # Without its backtrace, which would push a panic's words out of the end of the log.
        sys.exit(f"note: {trap.message.strip().splitlines()[-1].strip()}")
    except wasmtime.WasmtimeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
