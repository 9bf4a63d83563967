"""Fill every table in a folder, on joblib's workers or a Dask cluster."""

import contextlib
import dataclasses
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fastimpute.experiments.parallel import Workers, open_workers
from fastimpute.files.destinations import check_destinations, check_folder
from fastimpute.files.read_options import ReadOptions
from fastimpute.files.sources import READERS
from fastimpute.files.wording import counted
from fastimpute.files.writers import FORMATS, format_of
from fastimpute.filling.one_file import Job, fill_file
from fastimpute.filling.request import Request
from fastimpute.messages import Option, shortened, with_flags

_MOST_NOTES = 4
_FOR_A_DATASET = {"axis", "groups", "missing", "keep_zeros"}


class Attempt(NamedTuple):
    """How one file ended. `text` is the headline of its fill, or the cause of its failure."""

    name: str
    failed: bool
    text: str
    notes: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()

    def lines(self) -> list[str]:
        rest = len(self.notes) - _MOST_NOTES
        notes = [*self.notes[:_MOST_NOTES], *[f"and {counted(rest, 'more note')}"] * (rest > 0)]
        return [f"{'Error: ' * self.failed}{self.name}: {self.text}", *(f"  {n}" for n in notes)]


def _tables_in(folder: Path, request: Request) -> list[Path]:
    others = {path.resolve() for path in request.other_inputs}
    tables = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in READERS
        and not path.name.startswith((".", "~$"))  # hidden files, and Excel's locks
        and not path.is_dir()
        and path.resolve() not in others
    ]
    if not tables:
        raise ValueError(f"The folder {folder} has no file ending in {', '.join(READERS)}.")
    return tables


def _ending(path: Path, wanted: str | None) -> str:
    if wanted is not None:
        return wanted
    if path.suffix.lower()[1:] in FORMATS:
        return path.suffix[1:]
    return next(name for name in FORMATS if READERS[f".{name}"] == READERS[path.suffix.lower()])


def plan_folder(folders: Job, request: Request, ending: str | None = None) -> list[Job]:
    """A job for each table in `folders.source`, whose outputs go in the other folders."""
    imputer = request.imputer()
    if ending is not None:
        ending = ending.lower().removeprefix(".")
        if ending not in FORMATS:
            raise ValueError(f"Unknown format {ending!r}. Choose from: {', '.join(FORMATS)}.")
        format_of(Path(f"table.{ending}"))  # its library may be absent
    for folder in filter(None, (folders.output, folders.report, folders.save_model)):
        check_folder(folder, folders.source)
    if folders.previous and not folders.previous.is_dir():
        raise ValueError(
            f"For a folder, --previous is a folder too, and {folders.previous} is none."
        )
    tables = _tables_in(folders.source, request)
    stems = Counter(path.stem.lower() for path in tables)
    jobs = []
    for path in tables:
        stem = path.stem if stems[path.stem.lower()] == 1 else path.name
        name = f"{stem}.{_ending(path, ending)}"
        name = path.name if name == f"{path.name}{path.suffix}" else name
        report = folders.report and folders.report / f"{stem}.html"
        model = folders.save_model and folders.save_model / f"{stem}.npz"
        previous = folders.previous and folders.previous / name
        previous = previous if previous and previous.exists() else None  # a new file has none
        jobs.append(Job(path, folders.output / name, report, model, previous))
    # The details of a.csv could take the name of the filled a_lower.csv.
    written = Counter(path for job in jobs for path in job.tables(request, imputer).files)
    inputs = {path.resolve() for path in tables}
    for path, count in written.items():
        if count > 1 or path.resolve() in inputs:
            cause = "two files need this name" if count > 1 else "it is an input"
            raise OSError(f"Cannot write {path}: {cause}. Rename or move one of them.")
    return jobs


def _attempt(job: Job, request: Request, remote: bool = False) -> Attempt:
    name = job.source.name
    if remote and not os.path.lexists(job.source):
        return Attempt(name, True, f"A worker cannot see {job.source}. Use a shared folder.")
    try:
        outcome = fill_file(job, request)
    except (ValueError, OSError, ImportError) as error:
        return Attempt(name, True, with_flags(error).removeprefix(f"{name}: "))
    except Exception as error:  # whatever is wrong with this file, the others go on
        return Attempt(name, True, f"{type(error).__name__}: {error}")
    notes = (*map(shortened, outcome.filled.notes), *outcome.warnings)
    return Attempt(
        name, False, outcome.filled.headline, notes, (*outcome.changes(), *outcome.warnings)
    )


def _for_workers(request: Request) -> Request:
    """Workers have a working folder of their own, and one thread each."""
    reading = dict(request.reading)
    if "join" in reading:
        reading["join"] = [Path(path).absolute() for path in reading["join"]]
    model, review = (path and path.absolute() for path in (request.model, request.review))
    return dataclasses.replace(request, reading=reading, model=model, review=review, jobs=1)


def _on_workers(jobs: list[Job], request: Request, workers: Workers) -> Iterator[Attempt]:
    calls = {job.source.name: (job.absolute(), request, not workers.share_disk) for job in jobs}
    with contextlib.suppress(OSError):
        for attempt in workers.map(_attempt, list(calls.values())):
            del calls[attempt.name]
            yield attempt
    # Files are left only if a worker died. One at a time, they show which of them killed it.
    for name, call in calls.items():
        try:
            yield from workers.map(_attempt, [call])
        except OSError as error:
            yield Attempt(name, True, str(error))


def fill_folder(
    jobs: list[Job], request: Request, scheduler: str | None = None
) -> Iterator[Attempt]:
    """Do the jobs, `request.jobs` at a time, and yield how each ended as it comes."""
    waiting = sorted(jobs, key=lambda job: job.source.exists() and job.source.stat().st_size)
    alone = 1 if len(jobs) < 3 else None  # the first is filled here, so a pool would get one
    with open_workers(alone or request.jobs or -1, scheduler) as workers:
        for path in filter(None, (jobs[0].output, jobs[0].report, jobs[0].save_model)):
            path.parent.mkdir(parents=True, exist_ok=True)
        # Files are filled here until one succeeds, so that workers find the kernels compiled.
        while waiting and scheduler is None:
            yield (attempt := _attempt(waiting.pop(0), request))
            if not attempt.failed and not workers.in_process:
                break
        if waiting:
            yield from _on_workers(waiting[::-1], _for_workers(request), workers)


def fill_as_dataset(folders: Job, request: Request, scheduler: str | None) -> tuple[str, list[str]]:
    """Fill a folder of Parquet files as one table. Returns the headline and the notes."""
    whole = {
        "report": folders.report,
        "previous": folders.previous,
        "totals": request.totals,
        "output_layout": request.output_layout == "long",
        "imputations": request.settings.get("n_imputations"),
    }
    own = {name: request.reading[name] for name in request.reading.keys() & _FOR_A_DATASET}
    for name in [*filter(whole.get, whole), *request.reading.keys() - own.keys()]:
        raise ValueError(f"{Option(name).flag} does not go with --dataset.")
    check_destinations([folders.save_model], request.other_inputs)
    from fastimpute.filling.dataset import fill_dataset

    imputer, lost = request.imputer(), ReadOptions(**own).lost
    if lost.texts or lost.by_column:
        raise ValueError("With --dataset, --missing takes only numbers, for all columns.")
    if lost.numbers:
        imputer.set_params(missing=lost.numbers)
    if request.model is None:
        drivers = [name for names in request.drivers for name in names.split(",")]
        groups = own["groups"].split(",") if "groups" in own else None
        imputer.set_params(drivers=drivers or None, groups=groups, axis=own.get("axis"))
    done = fill_dataset(
        folders.source,
        folders.output,
        imputer,
        scheduler=scheduler,
        workers=request.jobs,
        details=request.details,
    )
    if folders.save_model:
        imputer.set_params(n_jobs=None, review=None).save(folders.save_model)
    headline = (
        f"Filled {counted(done.filled, 'cell')} in {counted(done.rows, 'row')} with "
        f"{imputer.method}, into {folders.output}; {done.unfilled:,} left unfilled."
    )
    return headline, list(map(shortened, map(with_flags, done.notes)))
