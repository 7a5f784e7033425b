"""`parity-run completion`, and the answers that its script asks for at each Tab."""

import os
from argparse import Namespace

import argcomplete
from argcomplete.completers import FilesCompleter

from parity_run.cli.arguments import COMMANDS, parser_for


def main(arguments: Namespace) -> int:
    print(argcomplete.shellcode(["parity-run"], shell=arguments.shell))
    return 0


def answer() -> None:
    """Gives the shell its candidates, and exits."""
    _, _, _, words, _ = argcomplete.split_line(os.environ["COMP_LINE"], int(os.environ["COMP_POINT"]))
    start = int(os.environ["_ARGCOMPLETE"])
    before = words[start:]
    named = bool(before) and before[0] in COMMANDS
    parser = parser_for(before[0] if named else "run")
    if named:  # a command's parser never sees the command's name
        os.environ["_ARGCOMPLETE"] = str(start + 1)

    def first_word(prefix: str, **_: object) -> list[str]:
        return [*COMMANDS, *FilesCompleter()(prefix)]

    completer = FilesCompleter() if before else first_word
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=completer)  # type: ignore[arg-type]
