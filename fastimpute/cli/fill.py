"""`fastimpute fill`."""

import sys
from typing import TYPE_CHECKING, Any

from fastimpute.cli import fill_options as options
from fastimpute.cli.progress import progress, say
from fastimpute.cli.reading_options import ReadingOptions, as_arguments, reads_files
from fastimpute.filling.request import DEFAULT_SEED, Request

if TYPE_CHECKING:
    from fastimpute.filling.one_file import FileJob

_SOME_FILES_FAILED = 1


def _one_file(job: "FileJob", request: Request, quiet: bool) -> None:
    from fastimpute.filling.one_file import fill_file

    with progress("Starting", quiet=quiet) as update:
        outcome = fill_file(job, request, update.tell)
    if not quiet:
        say(outcome.lines())
    say([*(f"Note: {note}" for note in outcome.changes() if quiet), *outcome.warnings], sys.stderr)


def _folder(
    folders: "FileJob", request: Request, ending: str | None, scheduler: str | None, quiet: bool
) -> None:
    from fastimpute.filling.folder import fill_folder, plan_folder

    jobs, attempts = plan_folder(folders, request, ending), []
    with progress("Filling files", len(jobs), quiet=quiet) as update:
        for attempt in fill_folder(jobs, request, scheduler):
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


def _dataset(
    folders: "FileJob", request: Request, ending: str | None, scheduler: str | None, quiet: bool
) -> None:
    from fastimpute.filling.folder import fill_as_dataset

    if ending not in (None, "parquet"):
        raise ValueError("--dataset writes Parquet. Leave out --format.")
    with progress("Filling the dataset", quiet=quiet):
        headline, notes = fill_as_dataset(folders, request, scheduler)
    say([headline] * (not quiet))
    say((f"Note: {note}" for note in notes), sys.stderr if quiet else sys.stdout)


@reads_files
def fill(
    sources: options.Sources,
    output: options.Output,
    reading: ReadingOptions,
    report: options.Report = None,
    details: options.Details = False,
    output_layout: options.OutputLayout = None,
    totals: options.Totals = None,
    imputations: options.Imputations = None,
    save_model: options.SaveModel = None,
    quiet: options.Quiet = False,
    method: options.Method = None,
    drivers: options.Drivers = None,
    max_gap: options.MaxGap = None,
    edges: options.Edges = None,
    previous: options.Previous = None,
    kind: options.Kind = None,
    limits: options.Limits = None,
    faults: options.Faults = None,
    review: options.Review = None,
    ordered: options.Ordered = None,
    effort: options.Effort = None,
    level: options.Level = None,
    option: options.OwnOptions = None,
    seed: options.Seed = None,
    model: options.Model = None,
    jobs: options.Jobs = None,
    ending: options.Ending = None,
    dataset: options.Dataset = False,
    scheduler: options.Scheduler = None,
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

    if model is None:  # so that the outputs record them
        method, seed = method or "auto", DEFAULT_SEED if seed is None else seed
    plain: dict[str, Any] = {"max_gap": max_gap, "edges": edges, "faults": faults}
    plain |= {"ordered": ordered, "effort": effort, "level": level}
    parsed = {"kinds": kind and options.kinds_of(kind), "limits": options.limits_of(limits)}
    parsed |= {"random_state": seed, "n_imputations": imputations}
    own: dict[str, Any] = {"method": method, "model": model, "drivers": drivers, "review": review}
    own |= {"details": details or None, "output_layout": output_layout, "totals": totals}
    typed = {"kind": kind, "limits": limits, "seed": seed, "imputations": imputations}
    request = Request(
        **_given(own),
        settings=_given(plain | parsed),
        options=options.method_options(option or []),
        jobs=jobs,
        reading=reading,
        arguments=as_arguments(_given(own | plain | typed | {"option": option}) | reading),
    )
    source, more = sources[0], tuple(sources[1:])
    if source.is_dir() and more:
        raise ValueError(f"{source} is a folder, which must be the only input.")
    if source.is_file() and (ending or scheduler or dataset):
        raise ValueError(f"--format, --dataset and --scheduler are for a folder, not for {source}.")
    with compile_ahead((method or "auto").lower(), jobs):
        from fastimpute.filling.one_file import FileJob

        job = FileJob(source, output, report, save_model, previous, more)
        if dataset:
            _dataset(job, request, ending, scheduler, quiet)
        elif source.is_dir():
            _folder(job, request, ending, scheduler, quiet)
        else:
            _one_file(job, request, quiet)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None and value != []}
