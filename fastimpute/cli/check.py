"""`fastimpute inspect` and `fastimpute check`, which look at a table without filling it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from fastimpute.cli import arguments, say
from fastimpute.cli.arguments import FILLING, READING, Given, option, subset
from fastimpute.filling.request import Request
from fastimpute.messages import with_flags
from fastimpute.progress import progress

if TYPE_CHECKING:
    import pandas as pd

_FOUND_FAULTS = 1
_SHOWN = 50
_SOURCES = Argument(metavar="IN...", help="CSV, text, Excel, Parquet or NetCDF files of one table.")
_SHEET = "Also write what a fill guesses of each column, to edit and hand back with --instruments."
_OUTPUT = "Also write the list, to edit and hand back with --review."


def _request(sources: list[Path], filling: Given, reading: Given, output: Path | None) -> Request:
    """What was asked, once the `output` is known to be writable."""
    from fastimpute.files.formats import format_of
    from fastimpute.files.writing import check_destinations

    settings = arguments.imputer_settings(filling)
    request = Request(settings=settings, reading=reading, **subset(filling, "drivers", "review"))
    if output:
        format_of(output)
    check_destinations([output], [*sources, *request.other_inputs])
    return request


def inspect(
    sources: Annotated[list[Path], _SOURCES],
    filling: Annotated[Given, subset(FILLING, "kind", "limits", "drivers", "instruments")],
    reading: Annotated[Given, READING],
    output: Annotated[Path | None, option("Output", "--output -o OUT", _SHEET)] = None,
) -> None:
    """Show how a file is read, and what is missing from it.

    \b
    Examples:
      fastimpute inspect dam.xlsx --sheet Piezometers
      fastimpute inspect logger.txt --dates dmy --encoding cp1252
      fastimpute inspect dam.csv -o instruments.csv
    """
    from fastimpute.files.survey import describe
    from fastimpute.files.writing import write_list
    from fastimpute.filling.one_file import inspect_file

    request = _request(sources, filling, reading, output)
    with progress("Reading"):
        table, kinds, sheet = inspect_file(sources, request, fills=output is not None)
        lines = describe(table, kinds)
    if output:
        write_list(sheet, output, "Instruments")
    say([*lines, *[f"Wrote {output}"] * bool(output)])


def _fault_lines(faults: "pd.DataFrame", output: Path | None) -> list[str]:
    from fastimpute.files.wording import aligned, counted

    if faults.empty:
        return ["No faults."]
    shown = faults.loc[:, :"fault"].assign(reason=faults.reason).head(_SHOWN).astype(str)
    total = f"{counted(len(faults), 'fault')} in {counted(faults.sensor.nunique(), 'sensor')}."
    if len(faults) > _SHOWN:
        total += f" These are the first {_SHOWN}" + ("." if output else "; --output writes all.")
    return [*aligned([shown.columns, *shown.to_numpy()], range(shown.shape[1]), ""), total]


def check(
    sources: Annotated[list[Path], _SOURCES],
    filling: Annotated[
        Given, subset(FILLING, "drivers", "kind", "limits", "instruments", "review", "ordered")
    ],
    reading: Annotated[Given, READING],
    output: Annotated[Path | None, option("Output", "--output -o OUT", _OUTPUT)] = None,
    quiet: arguments.Quiet = False,
) -> None:
    """List the faults of a table, and exit with 1 if it has any.

    \b
    Examples:
      fastimpute check station.csv --limits humidity=0:100
      fastimpute check dam.csv --drivers level -o faults.csv
      fastimpute check station.csv --review faults.csv
    """
    from fastimpute.files.writing import write_list
    from fastimpute.filling.one_file import check_file

    request = _request(sources, filling, reading, output)
    with progress("Checking", quiet=quiet):
        faults, cautions = check_file(sources, request)
    if output:
        write_list(faults, output, "Faults")
    if not quiet:
        say([*map(with_flags, cautions), *_fault_lines(faults, output)])
    if len(faults):
        sys.exit(_FOUND_FAULTS)
