"""tract, through its Python package."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from parity_run.engines.protocol import Build, LoadRequest, Pulse, Runtime, Script, Session, Stage
from parity_run.engines.tract.options import TractOptions
from parity_run.graph.signature import Port

_NNEF_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".nnef")
_CAUSE_NUMBER_OR_NODE_DUMP = r"^\d+: |(?<=\S)\s*\{.*"


class Tract(Runtime[TractOptions]):
    package = "tract"
    options = TractOptions
    own_formats = "an NNEF archive or folder"
    install_hint = no_wheel_hint = (
        "Where tract has no wheel, as on Linux on Arm, build the tract driver and write `use: command`: "
        "see docs/guides/test-a-rust-build.md in parity-run."
    )
    # The loader comes first, since other crates in the lock may use another release of the inner ones.
    crates = (
        *("tract-onnx", "tract-nnef", "tract-core", "tract-linalg", "tract-data"),
        *("tract-hir", "tract-onnx-opl", "tract-pulse", "tract-pulse-opl", "tract-transformers"),
    )
    loads_in_a_thread = True
    vouches_for_itself = False
    plainest_steps = ("pin",)

    def release(self) -> str:
        from parity_run.engines.tract import session

        return session.RELEASE

    def open(self, request: LoadRequest[TractOptions], stage: Stage) -> Session:
        from parity_run.engines.tract.session import PulsedSession, TractSession

        return PulsedSession(request, stage) if request.options.pulse else TractSession(request, stage)

    def own_errors(self) -> tuple[type[Exception], ...]:
        import tract

        return (tract.TractError,)

    def own_steps(self) -> frozenset[str]:
        from parity_run.engines.tract.stages import IGNORES_HINTS

        return frozenset(("pin", "drop_shape_hints") if IGNORES_HINTS else ("pin",))

    def is_own_format(self, path: str) -> bool:
        return path.lower().endswith(_NNEF_SUFFIXES) or os.path.isdir(path)

    def fallbacks(self, options: TractOptions, other_release: bool) -> Iterator[TractOptions]:
        if other_release and options.optimises:  # only releases before 0.23 run a less optimised graph
            yield replace(options, stage="decluttered")
            yield replace(options, stage="typed")

    def in_full_precision(self, options: TractOptions) -> TractOptions | None:
        return replace(options, precision="f32") if options.precision == "f16" else None

    def pulse(self, options: TractOptions) -> Pulse | None:
        return options.pulse

    def key_lines(self, message: str) -> list[str]:
        return [re.sub(_CAUSE_NUMBER_OR_NODE_DUMP, "", line).strip() for line in super().key_lines(message)]

    def gist(self, message: str) -> str:
        # tract reports an operator that it lacks by what that does to the nodes around it.
        lacking = re.search(r"Unimplemented\(\w+\)", message)
        return lacking[0] if lacking else super().gist(message)

    def build(self, options: TractOptions) -> Build | None:
        return None if options.runtime else Build(("tract",), ("TRACT_",))

    def script(self, options: TractOptions, release: str) -> Script:
        from parity_run.engines.tract.script import script_for

        return script_for(options, release)

    def loader_code(
        self, name: str, inputs: tuple[Port, ...], steps: frozenset[str], options: TractOptions
    ) -> str | None:
        from parity_run.engines.tract.rust import loader_code

        return loader_code(name, inputs, steps, options)
