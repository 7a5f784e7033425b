"""The command line. A command is a module of this package with `main(arguments) -> exit code`."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

from parity_run.cli import streams
from parity_run.cli.arguments import parse
from parity_run.errors import UsageError


def main() -> NoReturn:
    gc.disable()  # a run makes many records and no cycles worth collecting
    os.environ.setdefault(
        "PYDANTIC_DISABLE_PLUGINS", "__all__"
    )  # looking for them reads every package's metadata
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    streams.open_closed_streams()
    if "_ARGCOMPLETE" in os.environ:
        import_module(f"{__name__}.completion").answer()
    try:
        arguments = parse(sys.argv[1:])
        if arguments.command in ("run", "diagnose", "report", "record", "fetch", "prepare"):
            streams.ignore_failed_writes()
        code = import_module(f"{__name__}.{arguments.command.replace('-', '_')}").main(arguments)
        sys.stdout.flush()
    except UsageError as error:
        from parity_run.addresses import without_secrets
        from parity_run.report.text import for_log

        print(for_log(without_secrets(str(error))), file=sys.stderr, flush=True)
        code = 2
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141
    gc.freeze()  # spares the interpreter a last pass over everything
    sys.exit(code)
