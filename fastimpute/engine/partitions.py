"""Learning from windows of a Dask frame, and filling it lazily."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.engine import running
from fastimpute.engine.indicator import Indicator
from fastimpute.engine.notes import FillWarning
from fastimpute.engine.overlap import (
    Edges,
    Overlap,
    concatenated,
    numbers_rows,
    surroundings,
)
from fastimpute.engine.pipeline import Pipeline
from fastimpute.engine.result import Imputation
from fastimpute.engine.schema import Schema
from fastimpute.kernels.threads import ThreadLimits, chunks
from fastimpute.methods.base import FillMethod
from fastimpute.tables.codes import code_rule
from fastimpute.tables.opening import open_container

try:
    import dask
    import dask.dataframe
except ImportError as error:
    raise ImportError(
        "A folder is read as one table with Dask. Run: pip install 'fastimpute[dask,parquet]'"
    ) from error

_FIT_CELLS, _FEWEST_FIT_ROWS, _WINDOWS = 2_000_000, 10_000, 8
_MARGIN, _MARGIN_CELLS = 2048, 80_000  # at least; trailing means and slow residuals look far back
_PARTITION_BYTES, _PIECE_CELLS = "32MiB", 3_000_000  # a fill takes several times its input


def as_frame(data: Any) -> Any:
    """A Dask frame as it is, and a path as the frame of its Parquet files."""
    if not isinstance(data, str | os.PathLike):
        return data
    path = Path(data)
    files = [*path.rglob("*.parquet"), *path.rglob("*.parq"), *path.rglob("*.pq"), path]
    if not any(file.is_file() and file.suffix in (".parquet", ".parq", ".pq") for file in files):
        raise ValueError(
            f"{os.fspath(data)!r} is no Parquet file, nor a folder of them. Pass a table, such as "
            "one from fastimpute.read_table."
        )
    return dask.dataframe.read_parquet(
        path, split_row_groups="adaptive", blocksize=_PARTITION_BYTES
    )


def windows_of(data: Any) -> Any:
    """The whole table if it is small. Otherwise windows of it, from the first row to the last."""
    frame = as_frame(data)
    width = len(frame.columns) if frame.ndim == 2 else 1
    rows = max(_FIT_CELLS // max(width, 1), _FEWEST_FIT_ROWS)
    ends = np.cumsum(frame.map_partitions(len).compute().to_numpy())
    size = ends[-1] if ends[-1] <= rows else rows // _WINDOWS
    starts = np.linspace(0, ends[-1] - size, 1 if ends[-1] <= rows else _WINDOWS).astype(np.int64)
    wanted = (starts[:, None] + np.arange(size)).ravel()
    within = np.split(wanted, np.searchsorted(wanted, ends[:-1]))
    chosen = [k for k, taken in enumerate(within) if len(taken)] or [0]
    parts, tops = frame.partitions[chosen].to_delayed(), np.append(0, ends)
    taken = [part.take(within[k] - tops[k]) for k, part in zip(chosen, parts, strict=True)]
    table = concatenated(list(dask.compute(*taken)))
    return table.reset_index(drop=True) if numbers_rows(table.index) else table


def _overlap_for(method: FillMethod, schema: Schema) -> Overlap | None:
    """None if the rows are no series, so that each partition is filled alone."""
    sites = schema.sites
    if sites is None and not schema.ordered:
        return None
    longest = int(method.max_gap) if isinstance(method.max_gap, Integral) else 0
    codes = code_rule(method.missing).stated.tolist()
    margin = max(_MARGIN, _MARGIN_CELLS // len(schema.columns), longest + 1)
    return Overlap(margin, sites.groups if sites else (), codes)


class Piece(NamedTuple):
    """The fill of a partition and its borrowed rows, where its own `rows` are, and their index."""

    result: Imputation
    rows: slice
    index: pd.Index
    number: tuple[int, int]  # of the partition, and within it

    def table(self, name: str) -> Any:
        return getattr(self.result, name).iloc[self.rows].set_axis(self.index)


@dataclass
class _PartitionFiller:
    """What is sent to the workers."""

    method: FillMethod
    pipeline: Pipeline
    overlap: Overlap | None
    any_order: bool
    warns: bool

    def __call__(self, part: Any, lent: Any, number: int) -> Iterator[Piece]:
        """A large partition is filled piece by piece."""
        count, overlap = -(-part.size // _PIECE_CELLS), self.overlap
        pieces = [part.iloc[rows] for rows in chunks(len(part), -(-len(part) // count))]
        tables = ((piece, slice(None)) for piece in pieces)
        if overlap is not None:
            edges = [overlap.edges(piece) for piece in pieces] if count > 1 else [None]
            around = surroundings(edges, overlap.behind, overlap.ahead, *lent.iloc[0])
            tables = (
                overlap.widened(piece, *sides) for piece, sides in zip(pieces, around, strict=True)
            )
        for k, (whole, rows) in enumerate(tables):
            self._check_order(whole, rows)
            quiet = warnings.catch_warnings(action="ignore", category=FillWarning)
            borrowed = np.ones(len(whole), bool)
            borrowed[rows] = False
            with ThreadLimits(self.method.n_jobs), nullcontext() if self.warns else quiet:
                container = running.open_later(self.method, self.pipeline.schema, whole)
                given = container, self.any_order, borrowed if borrowed.any() else None
                result = running.fill_later(self.method, self.pipeline, *given)
            yield Piece(result, rows, pieces[k].index, (number, k))

    def _check_order(self, whole: Any, rows: slice) -> None:
        """The borrowed rows are the neighbours only if the partitions follow one another."""
        if self.overlap is None or self.overlap.groups:
            return
        cuts = [k for k in (rows.start, rows.stop) if 0 < k < len(whole)]
        edges = whole.iloc[np.unique([0, *cuts, *np.subtract(cuts, 1), len(whole) - 1]).astype(int)]
        axis = open_container(edges, {}, self.method.axis, []).axis()
        steps = np.diff(axis.at)
        if axis.is_real and (steps < 0).any() and (steps > 0).any():
            raise ValueError(
                "The partitions do not follow one another along the axis. Sort the frame first, "
                "with set_index or sort_values, or name the files in their order."
            )


def _one_cell(*values: Any) -> pd.Series:
    return pd.Series({0: values}, dtype=object)


def _edges(part: Any, overlap: Overlap) -> pd.Series:
    return _one_cell(*overlap.edges(part))


def _step(step: Callable, side: Any, cell: pd.Series) -> Any:
    return step(side, Edges(*cell.iloc[0]))


def _borrowed(frame: Any, overlap: Overlap) -> Any:
    """A frame with the same partitions, whose one cell holds what each borrows.

    The edges come from a pass of their own, so no partition waits in memory for the others.
    """
    edges = frame.map_partitions(_edges, overlap, meta=(None, object), enforce_metadata=False)
    steps = (dask.delayed(partial(_step, step)) for step in (overlap.behind, overlap.ahead))
    cells = [dask.delayed(_one_cell)(*sides) for sides in surroundings(edges.to_delayed(), *steps)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dask.dataframe.from_delayed(
            cells, meta=(None, object), divisions=frame.divisions, verify_meta=False
        )


class LazyImputation:
    """The fill of a Dask frame. `filled`, `lower`, `upper` and `source` are lazy frames.

    Each is computed on its own. What a partition's fill has to say comes as a warning, then.
    """

    def __init__(
        self,
        method: FillMethod,
        pipeline: Pipeline,
        data: Any,
        any_order: bool = True,
        warns: bool = True,
    ) -> None:
        self._frame, self.method = as_frame(data), method.name
        self.level = method.level if method.has_bounds else None
        overlap = _overlap_for(method, pipeline.schema)
        self._filler = _PartitionFiller(method, pipeline, overlap, any_order, warns)
        self._empty = dask.dataframe.utils.make_meta(self._frame)

    def map(self, use: Callable[[Piece], Any], empty: Any) -> Any:
        """A lazy frame of what `use` makes of each partition's fill; `empty` has its columns."""
        overlap = self._filler.overlap
        borrowed = None if overlap is None else _borrowed(self._frame, overlap)
        filler = self._filler

        def fill(part: Any, around: Any, partition_info: Any = None) -> Any:
            if not len(part):
                return empty
            return pd.concat(map(use, filler(part, around, partition_info["number"])))

        return self._frame.map_partitions(fill, borrowed, meta=empty, enforce_metadata=False)

    def _table(self, name: str, dtype: Any = None) -> Any:
        empty = self._empty if dtype is None else self._empty.iloc[:0].isna().astype(dtype)
        return self.map(partial(Piece.table, name=name), empty)

    @cached_property
    def filled(self) -> Any:
        return self._table("filled")

    @cached_property
    def lower(self) -> Any:
        return None if self.level is None else self._table("lower", np.float64)

    @cached_property
    def upper(self) -> Any:
        return None if self.level is None else self._table("upper", np.float64)

    @cached_property
    def source(self) -> Any:
        return self._table("source", "category").astype(str)

    def with_indicators(self, indicator: Indicator) -> Any:
        given = pd.DataFrame(self._empty)
        empty = given.assign(**dict.fromkeys(indicator.names(given.columns), np.empty(0)))

        def use(piece: Piece) -> Any:
            return indicator.added_to(piece.result).iloc[piece.rows].set_axis(piece.index)

        return self.map(use, empty)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Imputation, name):
            raise AttributeError(name)
        raise AttributeError(
            f"The fill of a Dask frame has no `{name}`. Call impute() on the rows of interest."
        )
