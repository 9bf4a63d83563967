"""`fastimpute fill`, and `demo` and `warmup`, which fill generated tables."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from fastimpute.cli import arguments, say
from fastimpute.cli.arguments import FILLING, READING, Given, group, option, subset
from fastimpute.filling.request import DEFAULT_SEED, Request
from fastimpute.progress import progress

if TYPE_CHECKING:
    from fastimpute.filling.one_file import FileJob

_SOME_FILES_FAILED = 1
_SOURCES = "A table file; several, which make one table; or a folder."
_TABLE = "The filled table: .xlsx, .csv, .tsv, .parquet or .nc. For a folder, a folder."
_QUIET = "Print only errors, and changes to readings."
_WRITING = {
    "--details": "Also write bounds, sources and a summary. A workbook always has them.",
    "--output-layout KIND": "wide, or long: a row for each reading, with its bounds and source.",
    "--totals PERIOD": "Also write sums and means with bounds, by period: D, W, MS or YS.",
    "--since DATE": "The report opens with what is abnormal from this date on.",
    "--imputations N": "Also write N completed tables (auto, mcmc and missforest).",
    "--save-model FILE": "Also write the fitted model.",
}
_FOLDER = {
    "--format NAME": "xlsx, csv, tsv, parquet or nc. The default is each file's own.",
    "--dataset": "Take a folder of Parquet files as one table, which need not fit in memory.",
    "--scheduler ADDRESS": "Fill on this Dask cluster, whose workers must see the same folders.",
}


def _one_file(job: "FileJob", request: Request, quiet: bool) -> None:
    from fastimpute.filling.one_file import fill_file

    with progress("Starting", quiet=quiet) as update:
        outcome = fill_file(job, request, update.tell)
    if not quiet:
        say(outcome.lines())
    say([*(f"Note: {note}" for note in outcome.changes() if quiet), *outcome.warnings], sys.stderr)


def _folder(folders: "FileJob", request: Request, folder: Given, quiet: bool) -> None:
    from fastimpute.filling.folder import fill_folder, plan_folder

    jobs = plan_folder(folders, request, folder.get("format"))
    attempts = []
    with progress("Filling files", len(jobs), quiet=quiet) as update:
        for attempt in fill_folder(jobs, request, folder.get("scheduler")):
            attempts.append(attempt)
            update(len(attempts))
    for attempt in sorted(attempts):
        if attempt.failed or not quiet:
            say(attempt.lines(), sys.stderr if attempt.failed else sys.stdout)
        else:
            say((f"{attempt.name}: {note}" for note in attempt.cautions), sys.stderr)
    done = sum(not attempt.failed for attempt in attempts)
    if not quiet:
        say([f"Filled {done:,} of {len(jobs):,} files into {folders.output}."])
    if done < len(jobs):
        sys.exit(_SOME_FILES_FAILED)


def _dataset(folders: "FileJob", request: Request, folder: Given, quiet: bool) -> None:
    from fastimpute.filling.folder import fill_as_dataset

    if folder.get("format") not in (None, "parquet"):
        raise ValueError("--dataset writes Parquet. Leave out --format.")
    with progress("Filling the dataset", quiet=quiet):
        headline, notes = fill_as_dataset(folders, request, folder.get("scheduler"))
    say([headline] * (not quiet))
    say((f"Note: {note}" for note in notes), sys.stderr if quiet else sys.stdout)


def fill(
    *,
    sources: Annotated[list[Path], Argument(metavar="IN...", help=_SOURCES)],
    output: Annotated[Path, option("Output", "--output -o OUT", _TABLE)],
    report: arguments.Report = None,
    writing: Annotated[Given, group("Output", _WRITING)],
    quiet: Annotated[bool, option("Output", "--quiet -q", _QUIET)] = False,
    filling: Annotated[Given, FILLING],
    folder: Annotated[Given, group("A folder", _FOLDER)],
    reading: Annotated[Given, READING],
) -> None:
    """Fill the gaps of a table, or of every table in a folder.

    Readings come back unchanged, and the input is never overwritten.

    \b
    Examples:
      fastimpute fill dam.xlsx -o filled.xlsx --report report.html
      fastimpute fill spring.csv autumn.csv -o filled.csv --output-layout long
      fastimpute fill june.csv -o june.xlsx --previous may.xlsx
      fastimpute fill dam.csv -o filled.csv -m pls --drivers level,rain
      fastimpute fill fibre.csv -o filled.csv -m lssvm --missing 0 --max-gap 5
      fastimpute fill cases.csv -o filled.csv -m mcmc --imputations 5
      fastimpute fill history.csv -o filled.csv --save-model dam.npz
      fastimpute fill today.csv -o today_filled.csv --model dam.npz
      fastimpute fill loggers/ -o filled/ --format xlsx --jobs 4
    """
    from fastimpute.kernels.compiling import compile_ahead

    # The outputs record the options that change a fill, with the default method and seed.
    save_model = writing.pop("save_model", None)
    previous = filling.pop("previous", None)
    jobs = filling.pop("jobs", None)
    defaults = {} if "model" in filling else {"method": "auto", "seed": DEFAULT_SEED}
    given: Given = defaults | filling | writing
    plain = ("method", "model", "drivers", "review", "details", "output_layout", "totals", "since")
    request = Request(
        **subset(given, *plain),
        settings=arguments.imputer_settings(given),
        options=arguments.method_options(given.get("option", [])),
        jobs=jobs,
        reading=reading,
        arguments=arguments.as_arguments(given | reading),
    )
    source, *more = sources
    if source.is_dir() and more:
        raise ValueError(f"{source} is a folder, which must be the only input.")
    if source.is_file() and folder:
        raise ValueError(f"--format, --dataset and --scheduler are for a folder, not for {source}.")
    with compile_ahead((request.method or "auto").lower(), jobs):
        from fastimpute.filling.one_file import FileJob

        job = FileJob(source, output, report, save_model, previous, tuple(more))
        if "dataset" in folder:
            _dataset(job, request, folder, quiet)
        elif source.is_dir():
            _folder(job, request, folder, quiet)
        else:
            _one_file(job, request, quiet)


_DEMO_FOLDER = option("Output", "--output -o FOLDER", "Where the files go.")


def demo(
    filling: Annotated[Given, subset(FILLING, "method")],
    output: Annotated[Path, _DEMO_FOLDER] = Path("demo-output"),
) -> None:
    """Fill a generated dam and weather station, and write workbooks, reports and a picture.

    \b
    Examples:
      fastimpute demo
      fastimpute demo -o trial --method correlation
    """
    from fastimpute.kernels.compiling import compile_ahead

    method = filling.get("method", "auto")
    with compile_ahead(method.lower()), progress("Generating a dam") as update:
        from fastimpute.filling.demo import run_demo

        lines = run_demo(output, method, update.tell)
    say(lines)


def warmup() -> None:
    """Compile every kernel into the disk cache, so that no later run waits for it.

    \b
    In a container image, after installing:
      ENV NUMBA_CACHE_DIR=/var/cache/numba
      ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=+avx2
      RUN fastimpute warmup
    """
    start = time.perf_counter()
    with progress("Warming up") as update:
        from fastimpute.kernels.numba_internals import cache_folders
        from fastimpute.warming import warm_up

        if cache_folders()[1] is None:
            raise OSError("No cache folder is writable. Set NUMBA_CACHE_DIR to one that is.")

        warm_up(update.tell)
    say([f"All kernels are compiled and cached ({time.perf_counter() - start:.0f} s)."])
