"""`fastimpute fill`."""

import dataclasses
import sys
from typing import TYPE_CHECKING

from fastimpute.cli import fill_options as options
from fastimpute.cli.progress import progress, say
from fastimpute.cli.reading_options import ReadingOptions, reads_files
from fastimpute.filling.request import Request

if TYPE_CHECKING:
    from fastimpute.filling.one_file import Job

_SOME_FILES_FAILED = 1


def _one_file(job: "Job", request: Request, quiet: bool) -> None:
    from fastimpute.filling.one_file import fill_file

    with progress("Starting", quiet=quiet) as update:
        outcome = fill_file(job, request, update.tell)
    if not quiet:
        say(outcome.lines())
    say(outcome.warnings, sys.stderr)


def _folder(
    folders: "Job", request: Request, ending: str | None, scheduler: str | None, quiet: bool
) -> None:
    from fastimpute.filling.folder import fill_folder, plan_folder

    jobs, verdicts = plan_folder(folders, request, ending), []
    with progress("Filling files", len(jobs), quiet=quiet) as update:
        for verdict in fill_folder(jobs, request, scheduler):
            verdicts.append(verdict)
            update(len(verdicts))
    for verdict in sorted(verdicts):
        if verdict.failed or not quiet:
            say(verdict.lines(), sys.stderr if verdict.failed else sys.stdout)
    done = sum(not verdict.failed for verdict in verdicts)
    if not quiet:
        say([f"Filled {done:,} of {len(jobs):,} files into {folders.output}."])
    if done < len(jobs):
        sys.exit(_SOME_FILES_FAILED)


@reads_files
def fill(
    source: options.Source,
    output: options.Output,
    reading: ReadingOptions,
    report: options.Report = None,
    details: options.Details = False,
    imputations: options.Imputations = None,
    save_model: options.SaveModel = None,
    quiet: options.Quiet = False,
    method: options.Method = None,
    drivers: options.Drivers = None,
    max_gap: options.MaxGap = None,
    level: options.Level = None,
    option: options.OwnOptions = None,
    seed: options.Seed = None,
    model: options.Model = None,
    jobs: options.Jobs = None,
    ending: options.Ending = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Fill the gaps of a table, or of every table in a folder.

    Readings come back unchanged, and the input is never overwritten.

    \b
    Examples:
      fastimpute fill dam.xlsx -o filled.xlsx --report report.html
      fastimpute fill dam.csv -o filled.csv -m pls --drivers level,rain
      fastimpute fill fibre.csv -o filled.csv -m lssvm --missing 0 --max-gap 5
      fastimpute fill cases.csv -o filled.csv -m mcmc --imputations 5
      fastimpute fill history.csv -o filled.csv --save-model dam.npz
      fastimpute fill today.csv -o today_filled.csv --model dam.npz
      fastimpute fill loggers/ -o filled/ --format xlsx --jobs 4
    """
    from fastimpute.filling.one_file import Job

    request = Request(
        method=method,
        drivers=drivers or (),
        max_gap=max_gap,
        level=level,
        seed=seed,
        jobs=jobs,
        options=options.method_options(option or []),
        imputations=imputations,
        model=model,
        details=details,
        reading=reading,
    )
    request = dataclasses.replace(request, arguments=options.repeating_words(request, option or []))
    job = Job(source, output, report, save_model)
    if source.is_dir():
        _folder(job, request, ending, scheduler, quiet)
    elif source.exists() and (ending or scheduler):
        raise ValueError(f"--format and --scheduler are for a folder, and {source} is one file.")
    else:
        _one_file(job, request, quiet)
