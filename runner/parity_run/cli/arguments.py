"""The commands and their options."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from parity_run import __version__
from parity_run.defaults import CHANGES_TO_FAIL_ON, DIAGNOSIS_SECONDS, REPRODUCERS
from parity_run.report import FORMATS

COMMANDS = {
    "run": "run suites, or check one model (the default command)",
    "init": "write suite entries that work for these models",
    "diagnose": "run suites, and search longer for the cause of each failure",
    "list": "list the cases; with -v, each model's settings after merging",
    "validate": "check suites without loading a model",
    "fetch": "download and verify the files that have a source",
    "record": "write golden files from the reference",
    "prepare": "write the prepared model, and check that file as it is shipped",
    "bisect": "find the first release of an engine in which a case fails",
    "report": "merge saved runs, and write any report",
    "check-driver": "check that a program speaks the driver protocol",
    "schema": "print the JSON Schema of suites",
    "completion": "print a completion script for your shell",
}
_WHERE_NOT_OFFERED: dict[str, object] = {
    "keywords": "",
    "tag": [],
    "engine": None,
    "reference": None,
    "shard": None,
    "strict": False,
    "quiet": 0,
    "cluster": None,
    "no_diagnose": False,
    "nodes": False,
}
"""What an option is in the commands that share code with one that has it."""
_EXIT_CODES = (
    "exit codes: 0 nothing failed, 1 a case failed or erred, 2 wrong call or invalid suite,\n"
    "5 no case selected, 130 interrupted"
)


def parse(words: Sequence[str]) -> argparse.Namespace:
    named = bool(words) and words[0] in COMMANDS
    command = words[0] if named else "run"
    arguments = argparse.Namespace(command=command, **_WHERE_NOT_OFFERED)
    if command == "check-driver":  # intermixed parsing loses the `--` before a program's own options
        return parser_for(command).parse_args(words[1:], arguments)
    return parser_for(command).parse_intermixed_args(words[1:] if named else words, arguments)


def parser_for(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="parity-run" if command == "run" else f"parity-run {command}",
        description=COMMANDS[command].capitalize() + ".",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    if command == "run":
        others = "\n".join(f"  {name:<14}{purpose}" for name, purpose in COMMANDS.items())
        parser.usage = "parity-run [COMMAND] SUITE|FOLDER|MODEL.onnx ... [options]"
        parser.description = "Check that ONNX models give the same numbers on ONNX Runtime and other engines."
        parser.epilog = f"commands (each has its own --help):\n{others}\n\n{_EXIT_CODES}"
        parser.add_argument("--version", action="version", version=f"parity-run {__version__}")
    add_options(parser, command)
    return parser


def add_options(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    if command in ("run", "diagnose", "list", "validate", "fetch", "record", "prepare", "bisect"):
        add("targets", nargs="+", type=Path, metavar="SUITE", help="a suite, a folder of suites, or a model")
    if command in ("run", "diagnose", "list", "fetch", "record", "prepare", "bisect"):
        add("-k", dest="keywords", default="", metavar="EXPR", help="select cases by words, as pytest does")
        add(
            "--tag",
            action="append",
            default=[],
            help="select models with this tag; repeat for any of several",
        )
        add(
            "--engine",
            action="append",
            metavar="LABEL",
            help="keep this engine's cases (or PARITY_RUN_ENGINE)",
        )
        add("--reference", metavar="LABEL", help="trust this engine instead")
    if command in ("run", "diagnose", "list", "fetch", "record"):
        add("--shard", type=_shard, metavar="I/N", help="run part I of N, counted from 1")
    if command in ("run", "diagnose", "record", "init", "bisect"):
        add("-j", "--jobs", type=_count, metavar="N", help="how many workers (default: one a core)")
    if command in ("run", "diagnose", "record", "fetch", "prepare"):
        add("--offline", action="store_true", help="make no network call")
    if command in ("run", "diagnose"):
        add("--strict", action="store_true", help="fail on a missing model or a stale expectation")
        add("-x", "--exit-first", action="store_true", help="stop at the first failure")
        add("--out", type=Path, default=REPRODUCERS, metavar="DIR", help="where reproducers go")
        seconds = DIAGNOSIS_SECONDS if command == "run" else 900.0
        add(
            "--budget",
            type=_seconds,
            default=seconds,
            metavar="S",
            help=f"seconds for all diagnosis ({seconds:g})",
        )
        add("--baseline", type=Path, metavar="RESULTS.json", help="say what changed since that run")
        kinds = ",".join(CHANGES_TO_FAIL_ON)
        add(
            "--fail-on",
            action="extend",
            type=_words,
            default=[],
            metavar=kinds,
            help="make these changes red",
        )
        add("--changed", action="store_true", help="reuse the baseline's passes where nothing has changed")
    if command in ("run", "diagnose", "report", "list"):
        add("-v", "--verbose", action="count", default=0, help="say more")
    if command in ("run", "diagnose", "report"):
        add("-q", "--quiet", action="count", default=0, help="print only what needs action")
        for name, purpose in FORMATS.items():
            add(f"--{name}", type=Path, metavar="FILE", help=purpose)
    _add_own_options(parser, command)


def _add_own_options(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    match command:
        case "run":
            add("--no-diagnose", action="store_true", help="do not look for the cause of failures")
            add("--cluster", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
        case "diagnose":
            add("--nodes", action="store_true", help="check every node, each on the reference's inputs")
            add("--cumulative", action="store_true", help="with --nodes, let errors flow on")
        case "init":
            add("models", nargs="+", type=Path, metavar="MODEL", help="an ONNX file")
            add(
                "-o",
                "--output",
                type=Path,
                metavar="SUITE",
                help="add to this suite, and print nothing of it",
            )
        case "record":
            add("--force", action="store_true", help="replace golden files that are already there")
        case "prepare":
            add("-o", "--output", type=Path, required=True, metavar="FILE", help="the ONNX file to write")
        case "bisect":
            add("--good", required=True, metavar="V", help="a release on which the cases pass")
            add("--bad", required=True, metavar="V", help="a later one, on which a case fails")
        case "report":
            add("results", nargs="+", type=Path, metavar="RESULTS.json", help="what --json wrote")
        case "check-driver":
            add("program", nargs="+", metavar="WORD", help="its command, after -- where that has options")
            add("--options", default="{}", metavar="JSON", help="what it gets with each model")
            add("--timeout", type=_seconds, default=30.0, metavar="S", help="seconds for each answer (30)")
        case "schema":
            add("which", nargs="?", choices=("suite", "results"), default="suite", help="which schema")
        case "completion":
            add("shell", choices=("bash", "zsh", "fish"))


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,3}", text):
        raise argparse.ArgumentTypeError("expected a whole number from 1 to 9999")
    return int(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,7}(\.[0-9]+)?", text):
        raise argparse.ArgumentTypeError("expected a number of seconds")
    return float(text)


def _shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise argparse.ArgumentTypeError("expected I/N with I from 1 to N, such as 1/3")
    return int(parts[1]), int(parts[2])
