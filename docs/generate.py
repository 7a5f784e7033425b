"""Generate the JSON Schemas and the suite and command-line references: python docs/generate.py"""

import argparse
import json
from pathlib import Path

from parity_run.cli.arguments import COMMANDS, parser_for
from parity_run.report.saved import results_schema
from parity_run.suite.schema import suite_schema, usual_forms

ROOT = Path(__file__).resolve().parent.parent
INTRODUCTION = """\
# Suite keys

<!-- docs/generate.py writes this page from runner/parity_run/spec/ and each runtime's options. -->

This page lists every key of a suite file. An unknown key is an error. Where a list is expected, a single
item may be given without the list. For an introduction, see [Add a model](../guides/add-a-model.md).

For completion in an editor, save the output of `parity-run schema` and start the suite with
`# yaml-language-server: $schema=suite.schema.json`.
"""
TITLES = {"SuiteFile": "Suite", "Defaults": "Model", "Values": "Input", "SampledSizes": "Sampled sizes"}
COMMAND_LINE_MARKER = "<!-- docs/generate.py writes the rest of this page from the argument parser. -->"


def describe_types(schema):
    """Return a Markdown description of each type that `schema` accepts."""
    if "$ref" in schema:
        title = TITLES.get(name := schema["$ref"].rpartition("/")[2], name)
        return [f"[{title}](#{title.lower().replace(' ', '-')})"]
    if choices := schema.get("anyOf", schema.get("oneOf")):
        found = [word for choice in choices for word in describe_types(choice)]
        listed = [item for word in found if word.startswith("list of ") for item in word[8:].split(" or ")]
        return [word for word in dict.fromkeys(found) if word not in listed]
    if "enum" in schema or "const" in schema:
        values = schema.get("enum", [schema.get("const")])
        return ["a type such as `float32` or `f32`"] if len(values) > 9 else [f"`{'`, `'.join(values)}`"]
    if schema.get("type") == "array":
        return (
            [f"list of {' or '.join(describe_types(schema['items']))}"]
            if "items" in schema
            else ["two numbers"]
        )
    if schema.get("type") == "object":
        return [f"name → {' or '.join(describe_types(schema['additionalProperties']))}"]
    return [] if schema.get("type") == "null" else [schema.get("type", "any")]


def render_suite_reference(schema):
    sections = {"SuiteFile": schema, **schema["$defs"]}
    first = ["SuiteFile", "Model", "Input", "Output", "Tolerance", "Engine", "Expect", "Source"]
    lines = [INTRODUCTION]
    for name in dict.fromkeys([*first, *sections]):
        if name in ("Defaults", "Values"):  # subsets of Model and Input
            continue
        lines += [f"## {TITLES.get(name, name)}", "", sections[name]["description"], ""]
        lines += ["| Key | Type | Description |", "|---|---|---|"]
        keys = sections[name]["properties"]
        for key in sorted(keys, key=lambda key: name == "Model" and key not in ("name", "path", "source")):
            meaning = keys[key]["description"].replace("|", "\\|")
            lines.append(f"| `{key}` | {'; '.join(describe_types(keys[key]))} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def format_argument(action):
    """Return the syntax of an argparse action, such as `-j, --jobs N` or `SUITE...`."""
    value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
    if not action.option_strings:
        return {"+": f"{value}...", "?": f"[{value}]"}.get(action.nargs, value)
    flags = ", ".join(action.option_strings)
    return flags if action.nargs == 0 else f"{flags} {value}"


def format_row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def render_command_line_reference(page):
    """Return `page` with the text after COMMAND_LINE_MARKER replaced by the commands and their options."""
    lines = [page.partition(COMMAND_LINE_MARKER)[0] + COMMAND_LINE_MARKER, ""]
    lines += ["## Commands", "", "| Command | Description |", "|---|---|"]
    commands_by_option = {}
    for command, description in COMMANDS.items():
        usage = [command]
        for action in parser_for(command)._actions:
            if not action.option_strings:
                usage.append(format_argument(action))
            elif action.default != argparse.SUPPRESS:  # --help and --version
                option = format_argument(action), action.help
                commands_by_option.setdefault(option, []).append(f"`{command}`")
        lines.append(format_row(f"`{' '.join(usage)}`", description))
    lines += ["", "## Options", "", "| Option | Description | Commands |", "|---|---|---|"]
    for (syntax, description), commands in commands_by_option.items():
        lines.append(format_row(f"`{syntax}`", description, ", ".join(commands)))
    return "\n".join(lines) + "\n"


def generate_files():
    """Return the current text of each generated file, by path."""
    command_line_page = ROOT / "docs/reference/command-line.md"
    return {
        ROOT / "schemas/suite.schema.json": json.dumps(suite_schema(built_in_only=True), indent=1) + "\n",
        ROOT / "schemas/results.schema.json": json.dumps(results_schema(), indent=1) + "\n",
        ROOT / "docs/reference/suite.md": render_suite_reference(usual_forms(built_in_only=True)),
        command_line_page: render_command_line_reference(command_line_page.read_text("utf-8")),
    }


if __name__ == "__main__":
    for path, text in generate_files().items():
        path.write_text(text, encoding="utf-8")
