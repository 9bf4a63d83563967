"""`fastimpute inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from fastimpute.cli.fill_options import Kind, kinds_of
from fastimpute.cli.progress import progress, say
from fastimpute.cli.reading_options import ReadingOptions, reads_files


@reads_files
def inspect(
    sources: Annotated[
        list[Path], typer.Argument(metavar="IN...", help="CSV, text, Excel or Parquet files.")
    ],
    reading: ReadingOptions,
    kind: Kind = None,
) -> None:
    """Show how a file is read, and what is missing from it.

    \b
    Examples:
      fastimpute inspect dam.xlsx --sheet Piezometers
      fastimpute inspect logger.txt --dates dmy --encoding cp1252
    """
    from fastimpute.files.reading import read_file
    from fastimpute.files.survey import describe

    with progress("Reading"):
        kinds = kinds_of(kind)
        lines = describe(read_file(sources, **reading, kinds=kinds), kinds)
    say(lines)
