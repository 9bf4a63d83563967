"""Fill a folder: each table by itself on joblib or Dask workers, or all as one Parquet dataset."""

import contextlib
import os
import shutil
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fastimpute.atomic import draft_beside
from fastimpute.engine.filler import Filler
from fastimpute.engine.notes import FillWarning
from fastimpute.engine.partitions import LazyImputation, Piece, as_frame
from fastimpute.experiments.parallel import Workers, connect, open_workers
from fastimpute.files.formats import READERS, WRITERS
from fastimpute.files.output_tables import LONG_DETAILS
from fastimpute.files.read_options import ReadOptions
from fastimpute.files.wording import counted
from fastimpute.files.writing import check_destinations, check_folder
from fastimpute.filling.one_file import FileJob, fill_file
from fastimpute.filling.request import Request
from fastimpute.imputers import storage
from fastimpute.kernels.threads import thread_count
from fastimpute.messages import Option, shortened, with_flags
from fastimpute.options import check_choice, split_names

_MOST_NOTES = 4
_FOR_A_DATASET = {"axis", "groups", "missing", "keep_zeros"}
_MOST_DATASET_NOTES = 30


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


def _ending(path: Path) -> str:
    """The file's own ending, or else that of the nearest format that can be written."""
    if path.suffix.lower()[1:] in WRITERS:
        return path.suffix[1:]
    return next(name for name in WRITERS if READERS[f".{name}"] == READERS[path.suffix.lower()])


def plan_folder(folders: FileJob, request: Request, ending: str | None = None) -> list[FileJob]:
    """A job for each table in `folders.source`, whose outputs go in the other folders."""
    filler = request.filler()
    if ending is not None:
        ending = ending.lower().removeprefix(".")
        check_choice("format", ending, list(WRITERS))
    for folder in filter(None, (folders.output, folders.report, folders.save_model)):
        check_folder(folder, folders.source)
    if (old := folders.previous) and not old.is_dir():
        raise ValueError(f"For a folder, --previous is a folder too, and {old} is none.")
    tables = _tables_in(folders.source, request)
    stems = Counter(path.stem.lower() for path in tables)
    jobs = []
    for path in tables:
        stem = path.stem if stems[path.stem.lower()] == 1 else path.name
        name = f"{stem}.{ending or _ending(path)}"
        name = path.name if name == f"{path.name}{path.suffix}" else name
        report = folders.report and folders.report / f"{stem}.html"
        model = folders.save_model and folders.save_model / f"{stem}.npz"
        previous = old / name if old and (old / name).exists() else None  # a new file has none
        jobs.append(FileJob(path, folders.output / name, report, model, previous))
    if old and not any(job.previous for job in jobs) and any(old.iterdir()):
        raise ValueError(f"No file in {old} is named like an output. Pass the --format it has.")
    # The details of a.csv could take the name of the filled a_lower.csv.
    written = Counter(path for job in jobs for path in job.tables(request, filler).files)
    inputs = {path.resolve() for path in tables}
    for path, count in written.items():
        if count > 1 or path.resolve() in inputs:
            cause = "two files need this name" if count > 1 else "it is an input"
            raise OSError(f"Cannot write {path}: {cause}. Rename or move one of them.")
    return jobs


def _attempt(job: FileJob, request: Request, remote: bool = False) -> Attempt:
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
    cautions = (*outcome.changes(), *outcome.warnings)
    return Attempt(name, False, outcome.filled.headline, notes, cautions)


def _absolute(value: Any) -> Any:
    """The value with absolute paths throughout, as a worker has another working folder."""
    if isinstance(value, dict):
        return {key: _absolute(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_absolute, value))
    return value.absolute() if isinstance(value, Path) else value


def _on_workers(jobs: list[FileJob], request: Request, workers: Workers) -> Iterator[Attempt]:
    request = Request(**_absolute(vars(request)) | {"jobs": 1})
    jobs = [FileJob(*map(_absolute, job)) for job in jobs]
    calls = {job.source.name: (job, request, not workers.share_disk) for job in jobs}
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
    jobs: list[FileJob], request: Request, scheduler: str | None = None
) -> Iterator[Attempt]:
    """Do the jobs, `request.jobs` at a time, and yield how each ended as it comes."""
    waiting = sorted(jobs, key=lambda job: job.source.exists() and job.source.stat().st_size)
    alone = 1 if len(jobs) < 3 else None  # the first is filled here, and one more needs no pool
    with open_workers(alone or request.jobs or -1, scheduler) as workers:
        for path in filter(None, (jobs[0].output, jobs[0].report, jobs[0].save_model)):
            path.parent.mkdir(parents=True, exist_ok=True)
        # Files are filled here until one succeeds, so that workers find the kernels compiled.
        while waiting and scheduler is None:
            yield (attempt := _attempt(waiting.pop(0), request))
            if not attempt.failed and not workers.in_process:
                break
        if waiting:
            yield from _on_workers(waiting[::-1], request, workers)


def fill_as_dataset(
    folders: FileJob, request: Request, scheduler: str | None
) -> tuple[str, list[str]]:
    """Fill a folder of Parquet files as one table. Returns the headline and the notes."""
    whole = {
        "report": folders.report,
        "previous": folders.previous,
        "totals": request.totals,
        "output_layout": request.output_layout == "long",
        "imputations": request.settings.get("n_imputations"),
    }
    allowed = {name: request.reading[name] for name in request.reading.keys() & _FOR_A_DATASET}
    for name in [*filter(whole.get, whole), *request.reading.keys() - allowed.keys()]:
        raise ValueError(f"{Option(name).flag} does not go with --dataset.")
    check_destinations([folders.save_model], request.other_inputs)
    filler = request.filler()
    lost = ReadOptions(**allowed).lost
    if lost.texts or lost.by_column:
        raise ValueError("With --dataset, --missing takes only numbers, for all columns.")
    if lost.numbers:
        filler.set_options(missing=lost.numbers)
    if request.model is None:
        drivers = split_names(request.drivers)
        groups = split_names([allowed["groups"]]) if "groups" in allowed else None
        filler.set_options(drivers=drivers or None, groups=groups, axis=allowed.get("axis"))
    done = fill_dataset(
        folders.source,
        folders.output,
        filler,
        scheduler=scheduler,
        workers=request.jobs,
        details=request.details,
    )
    if folders.save_model:
        storage.save(filler.set_options(n_jobs=None, review=None), folders.save_model)
    headline = (
        f"Filled {counted(done.filled, 'cell')} in {counted(done.rows, 'row')} with "
        f"{filler.method.name}, into {folders.output}; {done.unfilled:,} left unfilled."
    )
    return headline, list(map(shortened, map(with_flags, done.notes)))


class DatasetReport(NamedTuple):
    """`filled` and `unfilled` count cells, and `files` the Parquet files of the filled table."""

    rows: int
    filled: int
    unfilled: int
    files: int
    notes: list[str]


@contextlib.contextmanager
def _draft_folder(target: Path) -> Iterator[Path]:
    """A hidden folder that becomes `target` if all goes well."""
    with draft_beside(target) as name:
        name.unlink()
        name.mkdir()
        try:
            yield name
            if target.exists():
                target.rmdir()
            name.rename(target)
        finally:
            shutil.rmtree(name, ignore_errors=True)


def _write(piece: Piece, folders: dict[str, Path], digits: int) -> pd.DataFrame:
    partition, within = piece.number
    for name, folder in folders.items():
        piece.table(name).to_parquet(folder / f"part-{partition:0{digits}}-{within:04}.parquet")
    source = piece.table("source")
    unfilled, observed = ((source == name).to_numpy().sum() for name in ("unfilled", "observed"))
    counts = len(source), source.size - observed - unfilled, unfilled, 1, piece.result.notes
    return pd.DataFrame([counts], columns=DatasetReport._fields)


def fill_dataset(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    filler: Filler,
    *,
    scheduler: Any = None,
    workers: int | None = None,
    details: bool = False,
) -> DatasetReport:
    """Fill the table in `folder` into the new folder `output`, fitting `filler` unless it is.

    The work runs on `workers` local processes, or behind a `scheduler` whose workers see both
    folders under the same paths. `details` also writes the bounds and sources, beside `output`.
    """
    import dask
    import distributed

    frame = as_frame(Path(folder).resolve())
    output = Path(output).resolve()
    targets = {"filled": output}
    if details:
        wanted = LONG_DETAILS if filler.method.has_bounds else ["source"]
        targets |= {name: output.with_name(f"{output.name}_{name}") for name in wanted}
    for target in targets.values():
        if target.is_relative_to(Path(folder).resolve()):
            raise ValueError(f"{target} would become part of the input. Choose another output.")
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise ValueError(f"{target} exists already. Choose a new or empty folder.")
    with contextlib.ExitStack() as stack:
        drafts = {name: stack.enter_context(_draft_folder(to)) for name, to in targets.items()}
        if scheduler is None:
            size = {"n_workers": thread_count(workers), "threads_per_worker": 1}
            client = distributed.Client(**size, dashboard_address=None, set_as_default=False)
            stack.enter_context(client)
        else:
            client = stack.enter_context(connect(scheduler)).client
        stack.enter_context(dask.config.set(scheduler=client))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FillWarning)
            if filler.pipeline is None:
                filler.fit(frame)
        write = partial(_write, folders=drafts, digits=len(str(frame.npartitions)))
        empty = pd.DataFrame(columns=DatasetReport._fields)
        lazy = LazyImputation(filler.method, filler.fitted, frame, warns=False)
        parts = lazy.map(write, empty).compute()
    notes = [said.message.note for said in caught if isinstance(said.message, FillWarning)]
    notes += [note for part in parts.pop("notes") for note in part]
    notes = list(dict.fromkeys(notes))
    if (more := len(notes) - _MOST_DATASET_NOTES) > 0:
        notes[_MOST_DATASET_NOTES:] = [f"Later parts of the table have {more:,} more notes."]
    return DatasetReport._make([*map(int, parts.sum()), notes])
