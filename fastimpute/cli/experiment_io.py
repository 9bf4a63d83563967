"""The options and the output that `compare`, `suite` and `study` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    import pandas as pd


def option(*flags: str, panel: str, metavar: str | None = None, help: str) -> Any:
    return Option(*flags, metavar=metavar, help=help, rich_help_panel=panel)


Jobs = Annotated[
    int,
    option(
        "--jobs", "-j", panel="Running", metavar="N", help="Worker processes; -1 for all cores."
    ),
]
Scheduler = Annotated[
    str | None,
    option(panel="Running", metavar="ADDRESS", help="Use the workers of this Dask scheduler."),
]
Seed = Annotated[int, option(panel="Running", metavar="N", help="Decides the masks.")]
Fresh = Annotated[
    bool, option("--fresh", panel="Running", help="Start again, without the finished runs.")
]
Report = Annotated[
    Path | None, option(panel="Output", metavar="OUT.html", help="Also write an offline report.")
]
Quiet = Annotated[bool, option("--quiet", "-q", panel="Output", help="Print only errors.")]


def column_names(given: list[str] | None, *tables: "pd.DataFrame") -> list[str]:
    """Names given singly or with commas. A column whose own name has a comma is kept whole."""
    known = {name for table in tables for name in table.columns}
    parts = [[text] if text in known else text.split(",") for text in given or ()]
    return [name if name in known else name.strip() for part in parts for name in part if name]


def frame_lines(frame: "pd.DataFrame") -> list[str]:
    from fastimpute.files.wording import one_line, shown_column
    from fastimpute.report.terminal import aligned

    columns = [[name, *shown_column(column, 4)] for name, column in frame.items()]
    return aligned([list(map(one_line, row)) for row in zip(*columns, strict=True)])


def write_frame(frame: "pd.DataFrame", path: Path) -> None:
    from fastimpute.atomic import atomic_path
    from fastimpute.files.formats import format_of
    from fastimpute.files.formats.sheet import Sheet, plain_layout

    kind, sheet = format_of(path), Sheet("Runs", plain_layout(frame))
    with atomic_path(path) as draft:
        kind.write(sheet.split(kind.limit[0] - 1) if kind.limit else [sheet], draft)
