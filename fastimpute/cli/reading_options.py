"""The options that every command which reads a table shares, defined once.

@reads_files
def fill(path: Path, reading: ReadingOptions, method: str = "auto") -> None:
    table = read_file(path, **reading).table
"""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

ReadingOptions = dict[str, Any]

# name: (type, placeholder, help)
_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "missing": (
        list[str],
        "CODE",
        "A number or text that stands for a lost reading, such as 0, or COLUMN=0 for one column; "
        "may be repeated. 'none' keeps logger codes such as -9999 as readings.",
    ),
    "keep_zeros": (bool, None, "Zeros far outside a column's other readings are real."),
    "every": (str, "STEP", "Add the absent dates or positions at this step, as 1D, 0.5 or auto."),
    "resample": (str, "STEP", "Bring the readings to a coarser step, each by its kind."),
    "repeats": (str, "WHICH", "first or last: which of two readings with one stamp counts."),
    "scan": (float, "SECONDS", "Channels read so close together share a row; 0 keeps each stamp."),
    "detection_limit": (
        list[str],
        "LIMIT",
        "What ND lies below: 0.05, or COLUMN=0.05; may be repeated.",
    ),
    "join": (list[Path], "FILE", "A file with drivers or rock layers; may be repeated."),
    "join_sheet": (str, "NAME", "The sheet with drivers or rock layers."),
    "sheet": (str, "NAME", "The workbook's sheet, by name or by number from 1."),
    "encoding": (str, "NAME", "The text encoding if not UTF-8, such as gbk or cp1252."),
    "separator": (str, "CHAR", "What separates the cells: a character, 'tab' or 'space'."),
    "decimal": (str, "MARK", "The decimal mark: 'point' or 'comma'."),
    "header": (int, "LINE", "The line with the column names, from 1; 0 if there is none."),
    "dates": (str, "ORDER", "How dates are written: dmy, mdy, ymd, or a pattern like %d%m%Y."),
    "timezone": (str, "ZONE", "The zone of local times, such as Europe/Zurich."),
    "axis": (str, "COLUMN", "The time or position column; 'none' if the rows have no order."),
    "groups": (str, "A,B", "The columns that name the site, in a file of stacked sites."),
    "layout": (str, "KIND", "wide, long (a reading a row) or across (positions across the top)."),
    "long": (str, "SENSOR,VALUE", "The columns of a long table that hold names and readings."),
    "sensors": (str, "A,B", "Columns that are sensors, whatever they look like."),
    "labels": (str, "A,B", "Columns that are IDs or classes, not sensors."),
}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parameter(name: str) -> inspect.Parameter:
    kind, metavar, text = _OPTIONS[name]
    option = typer.Option(
        _flag(name), metavar=metavar, help=text, rich_help_panel="Reading", show_default=False
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if kind is bool else None,
        annotation=Annotated[kind if kind is bool else kind | None, option],
    )


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the command's `reading` parameter by the shared options.

    The command then gets, as `reading`, the keywords for `read_file` that the user gave.
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _OPTIONS}
        reading = {k: v for k, v in given.items() if v is not None and v is not False and v != []}
        command(**arguments, reading=reading)

    own = inspect.signature(command, eval_str=True).parameters
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own.values() if p.name != "reading"]
    parameters += map(_parameter, _OPTIONS)
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def joined_files(reading: ReadingOptions) -> list[Path]:
    return list(reading.get("join", ()))


def as_arguments(reading: ReadingOptions) -> list[str]:
    """The command-line words that repeat `reading`.

    >>> as_arguments({"missing": ["0"], "keep_zeros": True, "every": "1D"})
    ['--missing=0', '--keep-zeros', '--every=1D']
    """
    return [
        _flag("no_" * (not value) + name) if isinstance(value, bool) else f"{_flag(name)}={value}"
        for name, given in reading.items()
        for value in (given if isinstance(given, list) else [given])
    ]
