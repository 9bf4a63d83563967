"""The command line: arguments, progress and exit codes."""

import atexit
import gc
import sys
from collections.abc import Iterable
from typing import TextIO

from fastimpute.lazy import lookup
from fastimpute.messages import with_flags
from fastimpute.version import __version__

COMMANDS = {
    "fill": "fastimpute.cli.fill:fill",
    "inspect": "fastimpute.cli.check:inspect",
    "check": "fastimpute.cli.check:check",
    "compare": "fastimpute.cli.compare:compare",
    "suite": "fastimpute.cli.compare:suite",
    "study": "fastimpute.cli.study:study",
    "demo": "fastimpute.cli.fill:demo",
    "warmup": "fastimpute.cli.fill:warmup",
}


def say(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """Print lines that hold users' names, whatever the terminal can show."""
    from fastimpute.files.wording import one_line

    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(one_line(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def main(arguments: list[str] | None = None) -> None:
    """Run one command and exit. Bad input ends in one line on standard error and status 2."""
    if arguments is None:
        arguments = sys.argv[1:]
        # Collecting garbage among numba's and pandas' objects took a third of a small fill.
        gc.set_threshold(600_000)
        atexit.register(gc.freeze)
    if arguments == ["--version"]:
        print(f"fastimpute {__version__}")
        sys.exit(0)
    import typer

    from fastimpute.cli.arguments import with_options

    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Fill the gaps in monitoring data, with bounds.")(lambda: None)
    chosen = [name for name in arguments[:1] if name in COMMANDS]
    for name in chosen or COMMANDS:
        app.command(name)(with_options(lookup(COMMANDS, name, "command")))
    try:
        app(arguments, prog_name="fastimpute")
    except (ValueError, OSError, ImportError, MemoryError) as error:
        message = " ".join(with_flags(error).split())
        print(f"Error: {message or 'There is not enough memory for this table.'}", file=sys.stderr)
        sys.exit(2)
