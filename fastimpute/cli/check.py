"""`fastimpute check`."""

import contextlib
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fastimpute.cli import fill_options as options
from fastimpute.cli.progress import progress, say
from fastimpute.cli.reading_options import ReadingOptions, reads_files
from fastimpute.filling.request import Request, columns_for
from fastimpute.messages import with_flags

if TYPE_CHECKING:
    import pandas as pd

_FOUND_FAULTS = 1
_SHOWN = 50
_SOURCES = "CSV, text, Excel or Parquet files, which make one table."
_OUTPUT = "Also write the list, to edit and hand back with --review."


def _lines(faults: "pd.DataFrame", output: Path | None) -> list[str]:
    from fastimpute.files.wording import counted, one_line, text_width

    if faults.empty:
        return ["No faults."]
    shown = faults.drop(columns="action").head(_SHOWN).astype(str)
    rows = [list(map(one_line, row)) for row in [shown.columns, *shown.to_numpy()]]
    widths = [max(map(text_width, column)) for column in zip(*rows, strict=True)]
    lines = [
        "".join(
            cell + " " * (width + 2 - text_width(cell))
            for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]
    total = f"{counted(len(faults), 'fault')} in {counted(faults.sensor.nunique(), 'sensor')}."
    if len(faults) > _SHOWN:
        total += f" These are the first {_SHOWN}" + ("." if output else "; --output writes all.")
    return [*lines, total]


@reads_files
def check(
    sources: Annotated[list[Path], typer.Argument(metavar="IN...", help=_SOURCES)],
    reading: ReadingOptions,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help=_OUTPUT)
    ] = None,
    kind: options.Kind = None,
    limits: options.Limits = None,
    review: options.Review = None,
    ordered: options.Ordered = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only errors.")] = False,
) -> None:
    """List the faults of a table, and exit with 1 if it has any.

    \b
    Examples:
      fastimpute check station.csv --limits humidity=0:100
      fastimpute check station.csv -o faults.csv
      fastimpute check station.csv --review faults.csv
    """
    from fastimpute.files.formats import format_of
    from fastimpute.files.output_tables import fault_sheet
    from fastimpute.files.writing import check_destinations, draft_of
    from fastimpute.filling.one_file import read_sources
    from fastimpute.imputers.base import FillWarning

    settings = {"kinds": options.kinds_of(kind), "limits": options.limits_of(limits)}
    settings["ordered"] = "auto" if ordered is None else ordered
    request = Request(settings=settings, review=review, reading=reading)
    writer = output and format_of(output)
    check_destinations([output], [*sources, *request.other_inputs])
    with progress("Checking", quiet=quiet), warnings.catch_warnings():
        warnings.simplefilter("ignore", FillWarning)
        read = read_sources(sources, imputer := request.imputer(), request)
        if read.groups:
            imputer.set_params(groups=read.groups)
        faults = imputer.check(columns_for(imputer, read))
    if output and writer:
        with contextlib.ExitStack() as drafts, draft_of(output, drafts) as draft:
            writer.write([fault_sheet(faults)], draft)
    if not quiet:
        say([*map(with_flags, read.cautions), *_lines(faults, output)])
    if len(faults):
        sys.exit(_FOUND_FAULTS)
