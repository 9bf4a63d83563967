"""The options of `fastimpute fill`."""

import ast
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fastimpute.cli.reading_options import as_arguments
from fastimpute.experiments.specs import plain_value
from fastimpute.filling.request import DEFAULT_SEED, Request
from fastimpute.imputers.methods import METHODS


def _option(panel: str, metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


Source = Annotated[Path, Argument(metavar="IN", help="A table file, or a folder of them.")]
_OUTPUT = "The filled table: .xlsx, .csv, .tsv or .parquet. For a folder, a folder."
Output = Annotated[Path, _option("Output", "OUT", _OUTPUT, "--output", "-o")]
Report = Annotated[Path | None, _option("Output", "OUT.html", "Also write an offline report.")]
_DETAILS = "Also write bounds, sources and a summary. A workbook always has them."
Details = Annotated[bool, _option("Output", "", _DETAILS, "--details")]
_IMPUTATIONS = "Also write M completed tables (mcmc and missforest)."
Imputations = Annotated[int | None, _option("Output", "M", _IMPUTATIONS)]
SaveModel = Annotated[Path | None, _option("Output", "FILE", "Also write the fitted model.")]
Quiet = Annotated[bool, _option("Output", "", "Print only errors.", "--quiet", "-q")]

_METHOD = f"One of {', '.join(METHODS)}. The default is auto."
Method = Annotated[str | None, _option("Filling", "NAME", _METHOD, "--method", "-m")]
_DRIVERS = "Input columns, such as water level and rain."
Drivers = Annotated[list[str] | None, _option("Filling", "A,B", _DRIVERS)]
_MAX_GAP = "Leave longer gaps empty: a number of rows, or a time such as 14D."
MaxGap = Annotated[str | None, _option("Filling", "SIZE", _MAX_GAP)]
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
_SCHEDULER = "Fill the files on this Dask cluster, whose workers must see the same folders."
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


def repeating_words(request: Request, pairs: list[str]) -> list[str]:
    """The options that decide the fills, with the method and the seed spelled out."""
    fits = request.model is None
    given = {
        "method": request.method or ("auto" if fits else None),
        "model": request.model,
        "drivers": list(request.drivers),
        "max_gap": request.max_gap,
        "level": request.level,
        "seed": DEFAULT_SEED if fits and request.seed is None else request.seed,
        "option": pairs,
        "imputations": request.imputations,
        "details": request.details or None,
    }
    return as_arguments({k: v for k, v in given.items() if v is not None} | dict(request.reading))
