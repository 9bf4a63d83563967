"""`fastimpute demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fastimpute.cli.fill_options import Method
from fastimpute.cli.progress import progress, say

_FOLDER = Option("--output", "-o", metavar="FOLDER", help="Where the files go.")


def demo(output: Annotated[Path, _FOLDER] = Path("demo-output"), method: Method = None) -> None:
    """Fill a generated dam and weather station, and write workbooks, reports and a picture.

    \b
    Examples:
      fastimpute demo
      fastimpute demo -o trial --method correlation
    """
    from fastimpute.kernels.compiling import compile_ahead

    with compile_ahead((method or "auto").lower()), progress("Generating a dam") as update:
        from fastimpute.filling.demo import run_demo

        lines = run_demo(output, method or "auto", update.tell)
    say(lines)
