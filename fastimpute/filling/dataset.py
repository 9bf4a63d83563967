"""A folder of Parquet files filled as one table, on Dask workers."""

import contextlib
import os
import shutil
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask
import distributed
import pandas as pd

from fastimpute.atomic import draft_beside
from fastimpute.engine.partitions import LazyImputation, Piece, as_frame
from fastimpute.experiments.cluster import connect
from fastimpute.imputers.base import FillWarning, Imputer
from fastimpute.kernels.threads import thread_count

DETAILS = ("lower", "upper", "source")
_MOST_NOTES = 30


class DatasetReport(NamedTuple):
    """`filled` and `unfilled` count cells, and `files` the Parquet files of the filled table."""

    rows: int
    filled: int
    unfilled: int
    files: int
    notes: list[str]


def detail_folders(output: Path) -> dict[str, Path]:
    return {name: output.with_name(f"{output.name}_{name}") for name in DETAILS}


@contextlib.contextmanager
def _client(scheduler: Any, workers: int | None) -> Iterator[distributed.Client]:
    if scheduler is not None:
        with connect(scheduler) as cluster:
            yield cluster.client
        return
    local = distributed.LocalCluster(
        n_workers=thread_count(workers), threads_per_worker=1, dashboard_address=None
    )
    with local, distributed.Client(local, set_as_default=False) as client:
        yield client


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
    imputer: Imputer,
    *,
    scheduler: Any = None,
    workers: int | None = None,
    details: bool = False,
) -> DatasetReport:
    """Fill the table in `folder` into the new folder `output`, fitting `imputer` unless it is.

    The work runs on `workers` local processes, or behind a `scheduler` whose workers see both
    folders under the same paths. `details` also writes the bounds and sources, beside `output`.
    """
    frame, targets = as_frame(Path(folder).resolve()), {"filled": Path(output).resolve()}
    if details:
        wanted = DETAILS if imputer.has_bounds else ("source",)
        targets |= {name: detail_folders(targets["filled"])[name] for name in wanted}
    for target in targets.values():
        if target.is_relative_to(Path(folder).resolve()):
            raise ValueError(f"{target} would become part of the input. Choose another output.")
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise ValueError(f"{target} exists already. Choose a new or empty folder.")
    with contextlib.ExitStack() as stack:
        drafts = {name: stack.enter_context(_draft_folder(to)) for name, to in targets.items()}
        client = stack.enter_context(_client(scheduler, workers))
        stack.enter_context(dask.config.set(scheduler=client))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FillWarning)
            if not imputer.__sklearn_is_fitted__():
                imputer.fit(frame)
        write = partial(_write, folders=drafts, digits=len(str(frame.npartitions)))
        empty = pd.DataFrame(columns=DatasetReport._fields)
        parts = LazyImputation(imputer, frame, warns=False).map(write, empty).compute()
    notes = [said.message.args[0] for said in caught if isinstance(said.message, FillWarning)]
    notes += [note for own in parts.pop("notes") for note in own]
    notes = list(dict.fromkeys(notes))
    if (more := len(notes) - _MOST_NOTES) > 0:
        notes[_MOST_NOTES:] = [f"Later parts of the table have {more:,} more notes."]
    return DatasetReport._make([*map(int, parts.sum()), notes])
