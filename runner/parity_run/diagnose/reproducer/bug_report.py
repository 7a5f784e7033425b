"""Format the bug report for an engine's maintainers.

Names from the model appear only in string literals and code blocks.
"""

import platform
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from parity_run.engines import Script
from parity_run.graph.protos import read_model
from parity_run.graph.signature import Signature
from parity_run.results import CaseResult, Diagnosis, OutputResult
from parity_run.sessions.model_files import ModelFile

_MAX_NODES = 40
_MAX_OPERATORS = 6
_MAX_DIFFERENCES = 5
_FAILURE_CATEGORIES = {"crash": "a crash", "timeout": "a hang"}
_SCRIPT_TEMPLATE = """\
import os

os.chdir(os.path.dirname(os.path.abspath(__file__)))
import numpy as np
{imports}

stored = np.load("io.npz")
inputs = {{name: stored[name] for name in {inputs!a}}}
{body}

for name, got in zip({outputs!a}, outputs):
    print(ascii(name), "got:", got, "expected:", stored.get("expected/" + name), sep="\\n")
"""
_TENSORS_NOTE = "`io.npz` has the inputs under their names, and the outputs under `expected/` and `actual/`."


class StandaloneScript(NamedTuple):
    """A script that needs only numpy and the engine, and the settings that it omits."""

    text: str
    left_out: tuple[str, ...]


def build_script(script: Script | None, signature: Signature) -> StandaloneScript | None:
    """Wrap the runtime's `script` in code that loads the inputs and prints the outputs, if there is one."""
    if script is None:
        return None
    text = _SCRIPT_TEMPLATE.format(
        imports=script.imports,
        body=script.body,
        inputs=[port.name for port in signature.inputs],
        outputs=[port.name for port in signature.outputs],
    )
    return StandaloneScript(text, script.left_out)


def format_report(
    diagnosis: Diagnosis,
    failure: CaseResult,
    differences: Sequence[OutputResult],
    version: str,
    model: ModelFile,
    script: StandaloneScript | None,
    sharing_warning: str,
    variable_notes: list[str],
    python_version: str,
) -> str:
    nodes = read_model(model.path).graph.node
    operators = list(dict.fromkeys(re.sub(r"\W", "_", node.op_type, flags=re.A) for node in nodes))
    if failure.fault:
        category, symptoms = _FAILURE_CATEGORIES.get(failure.fault.kind, "an error"), [str(failure.fault)]
    else:
        category, symptoms = "wrong values", [output.message for output in differences[:_MAX_DIFFERENCES]]
    versions = [*dict.fromkeys(failure.versions.values()), f"Python {python_version}"]
    sections = [
        f"# {version}: {category} on {', '.join(operators[:_MAX_OPERATORS])}",
        _format_code_block([diagnosis.summary, *diagnosis.evidence]),
        "## What happens",
        _format_code_block(symptoms),
        "## The graph",
        _format_code_block(_format_graph(model.signature, nodes)),
        "## To reproduce",
        *_format_instructions(script),
        *([_format_code_block(variable_notes)] if variable_notes else []),
        "## Versions",
        _format_code_block([*versions, f"{platform.system()} {platform.machine()}"]),
        f"Found with parity-run, which sends nothing anywhere. {sharing_warning}".strip(),
    ]
    return "\n\n".join(sections) + "\n"


def _format_graph(signature: Signature, nodes: Sequence[Any]) -> list[str]:
    lines = [f"input {port}" for port in signature.inputs]
    for node in nodes[:_MAX_NODES]:
        lines.append(f"{', '.join(node.output)} = {node.op_type}({', '.join(node.input)})")
    if len(nodes) > _MAX_NODES:
        lines.append("...")
    return lines + [f"output {port}" for port in signature.outputs]


def _format_instructions(script: StandaloneScript | None) -> list[str]:
    if script is None:
        return [f"Run `parity-run suite.yaml` beside `model.onnx` and `io.npz`. {_TENSORS_NOTE}"]
    paragraphs = [
        f"Put `model.onnx` and `io.npz` beside this script. {_TENSORS_NOTE}",
        _format_code_block([script.text.rstrip()], "python"),
    ]
    if script.left_out:
        left_out = " and ".join(script.left_out)
        paragraphs.append(f"The script leaves out {left_out}; `parity-run suite.yaml` does not.")
    return paragraphs


def _format_code_block(lines: list[str], language: str = "text") -> str:
    """Return `lines` as a Markdown code block, whose fence is longer than any backtick run in them."""
    text = re.sub(r"[^\n -~\w]", lambda match: ascii(match[0])[1:-1], "\n".join(lines))
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"
