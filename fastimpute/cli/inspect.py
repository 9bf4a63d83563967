"""`fastimpute inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from fastimpute.cli.progress import progress, say
from fastimpute.cli.reading_options import ReadingOptions, reads_files


@reads_files
def inspect(
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="A CSV, text, Excel or Parquet file.")
    ],
    reading: ReadingOptions,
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
        # Far zeros stop a fill. Here they are among the things to show.
        lines = describe(read_file(source, **reading | {"keep_zeros": True}))
    say(lines)
