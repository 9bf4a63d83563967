"""`fastimpute fill`."""

import ast
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fastimpute.cli.progress import progress
from fastimpute.cli.reading_options import ReadingOptions, as_arguments, reads_files
from fastimpute.filling.request import Request
from fastimpute.imputers.methods import METHODS


def _option(*flags: str, panel: str, metavar: str | None = None, help: str) -> Any:
    return Option(*flags, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


def _value(text: str) -> Any:
    """A number, truth value, list or mapping as Python spells it, and anything else as text."""
    try:
        return ast.literal_eval(text.title() if text in ("true", "false", "none") else text)
    except (ValueError, SyntaxError, TypeError):
        return text


def _method_options(pairs: list[str]) -> dict[str, Any]:
    options = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"Write --option as NAME=VALUE, such as core=svr, not {pair!r}.")
        options[name.strip().replace("-", "_")] = _value(text.strip())
    return options


def _repeating_words(request: Request) -> list[str]:
    """The options that decide the fills, with the defaults spelled out."""
    fits = request.model is None
    given = {
        "method": request.method or ("auto" if fits else None),
        "model": request.model,
        "drivers": list(request.drivers),
        "max_gap": request.max_gap,
        "level": request.level,
        "seed": (request.seed or 0) if fits else None,
        "option": [f"{name}={value!r}" for name, value in request.options.items()],
        "imputations": request.imputations,
        "details": request.details or None,
    }
    return as_arguments({k: v for k, v in given.items() if v is not None} | dict(request.reading))


def say(lines: Iterable[str]) -> None:
    """Print lines that hold users' names, whatever the terminal can show."""
    from fastimpute.files.wording import one_line

    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(one_line(line).encode(encoding, "backslashreplace").decode(encoding))


def run_job(job: Any, request: Request, quiet: bool) -> Any:
    """Fill one file with progress, and print its summary."""
    with progress("Starting", quiet=quiet) as update:
        from fastimpute.files.wording import listed
        from fastimpute.filling.one_file import fill_file
        from fastimpute.report.terminal import fill_summary

        outcome = fill_file(job, request, update.tell)
    if not quiet:
        say(
            [
                *fill_summary(outcome.filled),
                f"Wrote {listed(outcome.written, 12)}",
                *outcome.warnings,
            ]
        )
    return outcome


@reads_files
def fill(
    source: Annotated[Path, Argument(metavar="IN", help="A table file, or a folder of them.")],
    output: Annotated[
        Path,
        _option(
            "--output",
            "-o",
            panel="Output",
            metavar="OUT",
            help="The filled table: .xlsx, .csv, .tsv or .parquet. For a folder, a folder.",
        ),
    ],
    reading: ReadingOptions,
    method: Annotated[
        str | None,
        _option(
            "--method",
            "-m",
            panel="Filling",
            metavar="NAME",
            help=f"One of {', '.join(METHODS)}. The default is auto.",
        ),
    ] = None,
    drivers: Annotated[
        list[str] | None,
        _option(
            panel="Filling", metavar="A,B", help="Input columns, such as water level and rain."
        ),
    ] = None,
    max_gap: Annotated[
        str | None,
        _option(
            panel="Filling",
            metavar="SIZE",
            help="Leave longer gaps empty: rows, or a time such as 14D.",
        ),
    ] = None,
    level: Annotated[
        float | None,
        _option(
            panel="Filling",
            metavar="SHARE",
            help="What the bounds should cover. The default is 0.95.",
        ),
    ] = None,
    option: Annotated[
        list[str] | None,
        _option(
            panel="Filling",
            metavar="NAME=VALUE",
            help="One of the method's own options; may be repeated.",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        _option(panel="Filling", metavar="N", help="The default is 0, so that runs repeat."),
    ] = None,
    model: Annotated[
        Path | None,
        _option(panel="Filling", metavar="FILE", help="Fill with a saved model, without fitting."),
    ] = None,
    jobs: Annotated[
        int | None,
        _option(
            "--jobs",
            "-j",
            panel="Filling",
            metavar="N",
            help="Threads, or for a folder files at once. The default is every core.",
        ),
    ] = None,
    report: Annotated[
        Path | None,
        _option(panel="Output", metavar="OUT.html", help="Also write an offline report."),
    ] = None,
    details: Annotated[
        bool,
        _option(
            "--details",
            panel="Output",
            help="Also write bounds, sources and a summary. A workbook always has them.",
        ),
    ] = False,
    imputations: Annotated[
        int | None,
        _option(
            panel="Output", metavar="M", help="Also write M completed tables (mcmc and missforest)."
        ),
    ] = None,
    save_model: Annotated[
        Path | None,
        _option(panel="Output", metavar="FILE", help="Also write the fitted model, for --model."),
    ] = None,
    quiet: Annotated[
        bool, _option("--quiet", "-q", panel="Output", help="Print only errors.")
    ] = False,
) -> None:
    """Fill the gaps of a table, or of every table in a folder."""
    request = Request(
        method=method,
        drivers=drivers or (),
        max_gap=max_gap,
        level=level,
        seed=seed,
        jobs=jobs,
        options=_method_options(option or []),
        imputations=imputations,
        model=model,
        details=details,
        reading=reading,
    )
    from fastimpute.filling.one_file import Job

    words = ["fastimpute", "fill", str(source), "-o", str(output), *_repeating_words(request)]
    run_job(Job(source, output, report, save_model, shlex.join(words)), request, quiet)
