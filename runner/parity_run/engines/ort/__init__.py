"""ONNX Runtime."""

import re
from collections.abc import Iterator
from dataclasses import replace

from parity_run.engines.ort.library import library, release
from parity_run.engines.ort.options import CPU, LEVELS, OrtOptions
from parity_run.engines.ort.session import OrtSession, save_to, session_options
from parity_run.engines.ort.session_keys import find_intended_key
from parity_run.engines.protocol import Build, ChangeOptionPath, LoadRequest, Runtime, Script, Session, Stage

# Every basic rewrite but constant folding. A fault of theirs, baked into a folded file, would reach both
# engines and pass.
_BESIDE_FOLDING = [
    "CommonSubexpressionElimination",
    "ConstantSharing",
    "DoubleQDQPairsRemover",
    "EnsureUniqueDQForNodeUnit",
    "GeluFusionL1",
    "LayerNormFusionL1",
    "Level1_RuleBasedTransformer",
    "MatMulAddFusion",
    "QDQPropagationTransformer",
    "ReshapeFusion",
    "SliceConcatToSpaceToDepthFusion",
    "TransposeOptimizer",
    "WeightBiasQuantization",
    "WhereDummyDq",
]
_EXACT_INT8 = "session.x64quantprecision"
"""Without it, int8 products saturate on an x86 processor that lacks VNNI."""
_WEIGHTS_DIRECTORY = "session.model_external_initializers_file_folder_path"
_PATH_ENTRY = re.compile(r"(file|file_name|path|folder|dir|root|partitioning_settings)$")
"""Matches the `session` keys whose value names a file or directory."""
_IMPORTS = (
    'os.environ["ORT_DISABLE_TELEMETRY"] = "1"\nimport onnxruntime\n\nonnxruntime.disable_telemetry_events()'
)


class Ort(Runtime[OrtOptions]):
    package = "onnxruntime"
    title = "ONNX Runtime"
    options = OrtOptions
    own_formats = "a .ort file"
    npm_package = "onnxruntime-node"
    checks_inputs = True
    helpful_steps = ()

    def release(self) -> str:
        return release()

    def open(self, request: LoadRequest[OrtOptions], stage: Stage) -> Session:
        return OrtSession(request, stage)

    def own_errors(self) -> tuple[type[Exception], ...]:
        # Its native errors have no common base, and its Python layer raises plain ones.
        native = vars(library().capi.onnxruntime_pybind11_state).values()
        errors = (kind for kind in native if isinstance(kind, type) and issubclass(kind, Exception))
        return (*errors, RuntimeError, ValueError)

    def is_own_format(self, path: str) -> bool:
        return path.lower().endswith(".ort")

    def with_paths(self, options: OrtOptions, change: ChangeOptionPath) -> OrtOptions:
        if not options.custom_ops:
            return options
        return replace(options, custom_ops=tuple(change("custom_ops", path) for path in options.custom_ops))

    def find_ignored_options(self, options: OrtOptions) -> Iterator[tuple[tuple[str, ...], str]]:
        for key in options.entries():
            if intended := find_intended_key(key):
                message = f'ONNX Runtime ignores the unknown key "{key}". Did you mean "{intended}"?'
                yield ("session", key), message

    def also_needs(self, version: str) -> list[str]:
        """Return numpy 1 for versions up to 1.18, which fail with numpy 2 and mostly do not declare it."""
        return ["numpy<2" if re.match(r"1\.(\d|1[0-8])\b", version) else "numpy"]

    def plainest(self) -> OrtOptions:
        return OrtOptions(optimization="disabled")

    def fallbacks(self, options: OrtOptions, other_release: bool) -> Iterator[OrtOptions]:
        levels = list(LEVELS)
        for level in levels[levels.index(options.optimization) + 1 :]:
            yield replace(options, optimization=level)
        if _EXACT_INT8 not in options.session:
            yield replace(options, session=options.session | {_EXACT_INT8: "1"})

    def build(self, options: OrtOptions) -> Build | None:
        has_other_paths = any(map(_PATH_ENTRY.search, options.session.keys() - {_WEIGHTS_DIRECTORY}))
        if options.providers != (CPU,) or has_other_paths:
            return None
        return Build(("onnxruntime",), ("ORT_", "MLAS_"), options.entries().get(_WEIGHTS_DIRECTORY))

    def script(self, options: OrtOptions, release: str) -> Script:
        level = LEVELS[options.optimization]
        providers = [(provider, options.options_of(provider)) for provider in options.providers]
        lines = [
            "options = onnxruntime.SessionOptions()",
            f"options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.{level}",
            *(
                f"options.{name} = type(options.{name})({value})"
                for name, value in options.attributes().items()
            ),
            *(f"options.add_session_config_entry{entry!a}" for entry in options.entries().items()),
            *(f"options.register_custom_ops_library({path!a})" for path in options.custom_ops),
            f'outputs = onnxruntime.InferenceSession("model.onnx", options, {providers!a}).run(None, inputs)',
        ]
        return Script(_IMPORTS, "\n".join(lines))

    def fold(self, path: str, target: str, external: bool) -> None:
        settings = session_options(OrtOptions(optimization="basic"))
        settings.add_session_config_entry("session.disable_prepacking", "1")
        save_to(settings, target, external)
        library().InferenceSession(
            path, settings, [CPU], enable_fallback=0, disabled_optimizers=_BESIDE_FOLDING
        )
