"""The options of `fastimpute fill`."""

import ast
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fastimpute.experiments.specs import plain_value
from fastimpute.methods import METHODS


def _option(panel: str, metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


_SOURCES = "A table file; several, which make one table; or a folder."
Sources = Annotated[list[Path], Argument(metavar="IN...", help=_SOURCES)]
_OUTPUT = "The filled table: .xlsx, .csv, .tsv or .parquet. For a folder, a folder."
Output = Annotated[Path, _option("Output", "OUT", _OUTPUT, "--output", "-o")]
Report = Annotated[Path | None, _option("Output", "OUT.html", "Also write an offline report.")]
_DETAILS = "Also write bounds, sources and a summary. A workbook always has them."
Details = Annotated[bool, _option("Output", "", _DETAILS, "--details")]
_IMPUTATIONS = "Also write M completed tables (auto, mcmc and missforest)."
Imputations = Annotated[int | None, _option("Output", "M", _IMPUTATIONS)]
SaveModel = Annotated[Path | None, _option("Output", "FILE", "Also write the fitted model.")]
_QUIET = "Print only errors, and changes to readings."
Quiet = Annotated[bool, _option("Output", "", _QUIET, "--quiet", "-q")]
_LAYOUT = "wide, or long: a row for each reading, with its bounds and source."
OutputLayout = Annotated[str | None, _option("Output", "KIND", _LAYOUT)]
_TOTALS = "Also write sums and means with bounds, by period: D, W, MS or YS."
Totals = Annotated[str | None, _option("Output", "PERIOD", _TOTALS)]

_METHOD = f"One of {', '.join(METHODS)}. The default is auto."
Method = Annotated[str | None, _option("Filling", "NAME", _METHOD, "--method", "-m")]
_DRIVERS = "Input columns, such as water level and rain."
Drivers = Annotated[list[str] | None, _option("Filling", "A,B", _DRIVERS)]
_MAX_GAP = "Leave longer gaps empty: a number of rows, or a time such as 14D."
MaxGap = Annotated[str | None, _option("Filling", "SIZE", _MAX_GAP)]
_EDGES = "fill, or leave what lies before a sensor's first reading and after its last."
Edges = Annotated[str | None, _option("Filling", "WHAT", _EDGES)]
_PREVIOUS = "An earlier output, whose fills and bounds stay as they were published."
Previous = Annotated[Path | None, _option("Filling", "OLD", _PREVIOUS)]
_KIND = "A column's kind, such as wind=angle; may be repeated. continuous alone infers none."
Kind = Annotated[list[str] | None, _option("Filling", "NAME=KIND", _KIND, "--kind", "--kinds")]
_LIMITS = "A column's physical limits, such as humidity=0:100 or rain=0:; may be repeated."
Limits = Annotated[list[str] | None, _option("Filling", "NAME=LOW:HIGH", _LIMITS)]
_FAULTS = "keep faulty readings in the output, or replace them."
Faults = Annotated[str | None, _option("Filling", "WHAT", _FAULTS)]
_REVIEW = "A copy of the list of faults, with the actions reject and vouch."
Review = Annotated[Path | None, _option("Filling", "FILE", _REVIEW)]
_ORDERED = "Whether the rows are a series. By default the axis or the values tell."
Ordered = Annotated[bool | None, _option("Filling", "", _ORDERED, "--ordered/--no-ordered")]
Effort = Annotated[str | None, _option("Filling", "HOW", "standard, or fast: auto tries less.")]
_LEVEL = "The share of true values that the bounds should hold. The default is 0.95."
Level = Annotated[float | None, _option("Filling", "SHARE", _LEVEL)]
_OWN = "One of the method's own options, such as core=svr; may be repeated."
OwnOptions = Annotated[list[str] | None, _option("Filling", "NAME=VALUE", _OWN)]
Seed = Annotated[int | None, _option("Filling", "N", "The default is 0, so that runs repeat.")]
Model = Annotated[Path | None, _option("Filling", "FILE", "Fill with a saved model; fit nothing.")]
_JOBS = "Threads; for a folder, files at a time. The default is every core."
Jobs = Annotated[int | None, _option("Filling", "N", _JOBS, "--jobs", "-j")]

_FORMAT = "xlsx, csv, tsv or parquet. The default is each file's own."
Ending = Annotated[str | None, _option("A folder", "NAME", _FORMAT, "--format")]
_DATASET = "Take a folder of Parquet files as one table, which need not fit in memory."
Dataset = Annotated[bool, _option("A folder", "", _DATASET, "--dataset")]
_SCHEDULER = "Fill on this Dask cluster, whose workers must see the same folders."
Scheduler = Annotated[str | None, _option("A folder", "ADDRESS", _SCHEDULER)]


def _value(text: str) -> Any:
    """A number, truth value, list or mapping as Python spells it, and anything else as text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return plain_value(text)


def method_options(pairs: list[str]) -> dict[str, Any]:
    """
    >>> method_options(["core=svr", "n-estimators=50", "denoise=false"])
    {'core': 'svr', 'n_estimators': 50, 'denoise': False}
    """
    options = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"Write --option as NAME=VALUE, such as core=svr, not {pair!r}.")
        options[name.strip().replace("-", "_")] = _value(text.strip())
    return options


def kinds_of(pairs: list[str] | None) -> Any:
    """
    >>> kinds_of(["wind=angle"]), kinds_of(["continuous"]), kinds_of(None)
    ({'wind': 'angle'}, 'continuous', 'auto')
    """
    if not pairs or pairs in (["auto"], ["continuous"]):
        return pairs[0] if pairs else "auto"
    for pair in (pair for pair in pairs if "=" not in pair):
        raise ValueError(f"Write --kind as NAME=KIND, such as wind=angle, not {pair!r}.")
    return {name: kind.strip() for name, _, kind in (pair.rpartition("=") for pair in pairs)}


def limits_of(pairs: list[str] | None) -> Any:
    """
    >>> limits_of(["humidity=0:100", "rain=0:"]), limits_of(["0:"])
    ({'humidity': (0.0, 100.0), 'rain': (0.0, None)}, (0.0, None))
    """
    limits = {}
    for pair in pairs or ():
        name, _, ends = pair.rpartition("=")
        try:
            low, high = (float(end) if end.strip() else None for end in ends.split(":"))
        except ValueError:
            raise ValueError(
                f"Write --limits as NAME=LOW:HIGH, such as a=0:9, not {pair!r}."
            ) from None
        limits[name] = low, high
    return limits[""] if list(limits) == [""] else limits or None
