"""The Rust calls that do to the original file what the `prepare` steps of tract's own loader do."""

from parity_run.engines.tract.options import TractOptions
from parity_run.graph.signature import Port

_TYPES = {"float": "f", "int": "i", "uint": "u"}


def loader_code(name: str, inputs: tuple[Port, ...], steps: frozenset[str], options: TractOptions) -> str:
    lines, calls = ["use tract_onnx::prelude::*;"], []
    if "drop_shape_hints" in steps:
        calls += ["with_ignore_value_info(true)", "with_ignore_output_shapes(true)"]
    calls.append(f"model_for_path({_literal(name)})?")
    pinned = list(enumerate(inputs)) if "pin" in steps else []
    if options.pulse and pinned:  # its symbol comes from the model, so that must be read first
        lines += [
            _chain("tract_onnx::onnx()", calls),
            f"let s = model.sym({_literal(options.pulse.symbol)});",
        ]
    start, calls = ("model", []) if len(lines) > 1 else ("tract_onnx::onnx()", calls)
    calls += (f"with_input_fact({position}, {_fact(port)})?" for position, port in pinned)
    if options == TractOptions():
        return "\n".join([*lines, _chain(start, [*calls, "into_optimized()?", "into_runnable()?"])])
    rest = "// Then apply the engine's other keys, and optimise."
    return "\n".join([*lines, _chain(start, [*calls, "into_typed()?"]), rest])


def _chain(start: str, calls: list[str]) -> str:
    return "\n    .".join([f"let model = {start}", *calls]) + ";"


def _fact(port: Port) -> str:
    kind = port.dtype.rstrip("0123456789")
    element = port.dtype.replace(kind, _TYPES.get(kind, kind))
    if not port.shape:
        return f"{element}::scalar_fact().into()"
    if all(isinstance(size, int) for size in port.shape):
        return f"{element}::fact({list(port.shape)}).into()"
    sizes = ", ".join(f"{size if isinstance(size, int) else 's'}.to_dim()" for size in port.shape)
    return f"{element}::fact([{sizes}]).into()"


def _literal(text: str) -> str:
    plain = (one if one.isprintable() and one not in '"\\' else f"\\u{{{ord(one):x}}}" for one in text)
    return f'"{"".join(plain)}"'
