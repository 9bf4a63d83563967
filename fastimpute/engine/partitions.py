"""Learning from windows of a Dask frame, and filling it lazily.

So that its fills are as in one table, a partition borrows the nearest rows of those around it and,
for a sensor that is out at the edge, the rows around the far end of its gap, however far that is.
"""

import os
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, compress, groupby
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.engine import running
from fastimpute.engine.indicator import Indicator
from fastimpute.engine.notes import FillWarning
from fastimpute.engine.pipeline import Pipeline
from fastimpute.engine.result import Imputation
from fastimpute.kernels.policy import Ints
from fastimpute.kernels.threads import ThreadLimits, chunks
from fastimpute.methods.base import FillMethod
from fastimpute.tables.codes import LOGGER_CODES, code_rule
from fastimpute.tables.containers import Container

try:
    import dask
    import dask.dataframe
    from dask.utils import natural_sort_key
except ImportError as error:
    raise ImportError(
        "A folder is read as one table with Dask. Run: pip install 'fastimpute[dask,parquet]'"
    ) from error

_ENDINGS = (".parquet", ".parq", ".pq")
_FIT_CELLS, _FEWEST_FIT_ROWS, _WINDOWS = 2_000_000, 10_000, 8
_MARGIN, _MARGIN_CELLS = 2048, 80_000  # at least; trailing means and slow residuals look far back
_PARTITION_BYTES, _PIECE_CELLS = "32MiB", 3_000_000  # a fill takes several times its input
_FEWEST_ROWS = 64  # of each site, where many share the margin
_WHOLE_GAP = 4  # margins; of a gap that ends further away, only the rows around its end are kept


def as_frame(data: Any) -> Any:
    """A Dask frame, or the frame of the Parquet files at a path, with its partitions settled.

    Dask would otherwise merge them later, and differently for each use of the frame.
    """
    frame = _read_folder(Path(data)) if isinstance(data, str | os.PathLike) else data
    # It merges the files only when a step follows their reading.
    return frame.map_partitions(_unchanged, meta=frame, enforce_metadata=False).optimize(fuse=False)


def _unchanged(part: Any) -> Any:
    return part


def _read_folder(path: Path) -> Any:
    """Dask gives all files the columns of the first, so each run of alike files is read apart."""
    from pyarrow import parquet, types

    found = (file for file in (path, *path.rglob("*")) if file.suffix in _ENDINGS)
    files = sorted((str(file) for file in found if file.is_file()), key=natural_sort_key)
    if not files:
        raise ValueError(
            f"{str(path)!r} is no Parquet file, nor a folder of them. Pass a table, such as "
            "one from fastimpute.read_table."
        )
    runs = [(schema, list(run)) for schema, run in groupby(files, parquet.read_schema)]
    typed = {item.name for schema, _ in runs for item in schema if not types.is_null(item.type)}
    frames = []
    for schema, run in runs:
        frame = dask.dataframe.read_parquet(
            run, split_row_groups="adaptive", blocksize=_PARTITION_BYTES
        )
        empty = [item.name for item in schema if types.is_null(item.type) and item.name in typed]
        frames.append(frame.drop(columns=empty))
    return dask.dataframe.concat(frames)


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
    parts = frame.to_delayed()
    tops = np.append(0, ends)
    taken = [parts[k].take(within[k] - tops[k]) for k in chosen]
    table = _joined(list(dask.compute(*taken)))
    return table.reset_index(drop=True) if _numbers_rows(table.index) else table


def _numbers_rows(index: pd.Index) -> bool:
    """Whether whole numbers only count the rows, as they do afresh in each file of a folder."""
    if index.dtype.kind not in "iu" or index.name is not None:
        return False
    return not (index.is_monotonic_increasing and index.is_unique)


def _joined(parts: list[Any]) -> Any:
    return pd.concat([part for part in parts if len(part)] or parts[:1])


@dataclass
class _Side:
    """Some `rows` on one side of an edge, in the table's order, and their `distances` to it.

    If a partition lends them, the next edge on that side is its `length` away.
    """

    rows: Any
    distances: Ints
    length: int = 0


def _pair(before: Any, after: Any) -> pd.Series:
    """The two sides of an edge or a partition, in a form that Dask takes for a partition."""
    return pd.Series([before, after], dtype=object)


def _surroundings(edges: list[Any], pass_on: Callable, outer: Any) -> Iterator[tuple[Any, Any]]:
    """What each partition borrows before and after it. The first and last borrow the `outer`."""
    befores = accumulate([outer[0], *edges[:-1]], partial(pass_on, onward=True))
    afters = accumulate([outer[1], *edges[:0:-1]], partial(pass_on, onward=False))
    return zip(befores, reversed(list(afters)), strict=True)


@dataclass(frozen=True)
class _Overlap:
    """`margin` rows on each side, shared among the sites in `groups`. `codes` are no readings."""

    margin: int
    groups: Sequence[Hashable]
    codes: Sequence[float]

    def edges(self, part: Any) -> pd.Series:
        """What a partition lends to the earlier ones and to the later ones."""
        rows = np.arange(1, len(part) + 1)
        return _pair(*(self._trimmed(_Side(part, to, len(part))) for to in (rows, rows[::-1])))

    def pass_on(self, borrowed: _Side | None, edges: pd.Series, onward: bool) -> _Side:
        """What a partition lends `onward` or back, with what it `borrowed` on its other side."""
        near: _Side = edges[int(onward)]
        if borrowed is None:
            return near
        order = slice(None, None, 1 if onward else -1)
        rows = [borrowed.rows, near.rows][order]
        distances = [borrowed.distances + near.length, near.distances][order]
        return self._trimmed(_Side(_joined(rows), np.concatenate(distances)))

    def _sites_of(self, rows: Any) -> Ints:
        if not self.groups or not len(rows):
            return np.zeros(len(rows), np.int64)
        return np.asarray(rows.groupby(list(self.groups), observed=True, dropna=False).ngroup())

    def _trimmed(self, side: _Side) -> _Side:
        if len(side.rows) <= self.margin:
            return side
        values = pd.DataFrame(side.rows).select_dtypes("number").to_numpy(float, na_value=np.nan)
        is_read, sites = ~np.isnan(values) & ~np.isin(values, self.codes), self._sites_of(side.rows)
        margin, kept = max(self.margin // (sites.max() + 1), _FEWEST_ROWS), []
        order = np.lexsort((side.distances, sites))
        for rows in np.split(order, np.flatnonzero(np.diff(sites[order])) + 1):
            kept.append(rows[:margin])
            for nearest in np.unique(is_read[rows].argmax(axis=0)):
                reach, is_near = margin // 2, side.distances[rows[nearest]] < _WHOLE_GAP * margin
                kept.append(rows[0 if is_near else max(nearest - reach, 0) : nearest + reach])
        rows = np.unique(np.concatenate(kept))
        return _Side(side.rows.iloc[rows], side.distances[rows], side.length)

    def widened(self, part: Any, before: _Side | None, after: _Side | None) -> tuple[Any, slice]:
        """The partition among its borrowed rows, and where it lies."""
        nothing = _Side(part.iloc[:0], np.empty(0, np.int64))
        before, after = before or nothing, after or nothing
        whole = _joined([before.rows, part, after.rows])
        places = np.r_[-before.distances, : len(part), len(part) - 1 + after.distances]
        start, sites = len(before.rows), self._sites_of(whole)
        if not (is_wanted := np.isin(sites, sites[start : start + len(part)])).all():
            whole, places, start = whole[is_wanted], places[is_wanted], is_wanted[:start].sum()
        if _numbers_rows(whole.index):
            is_unbroken = places[-1] - places[0] == len(places) - 1
            whole.index = pd.RangeIndex(len(places)) if is_unbroken else places - places[0]
        return whole, slice(start, start + len(part))

    def borrowed(self, frame: Any) -> Any:
        """A lazy Series with the same partitions, each of which holds what that one borrows.

        The edges come from a pass of their own, so no partition waits in memory for the others.
        """
        edges = frame.map_partitions(self.edges, meta=(None, object), enforce_metadata=False)
        sides = _surroundings(edges.to_delayed(), dask.delayed(self.pass_on), (None, None))
        pairs = [dask.delayed(_pair)(*both) for both in sides]
        with dask.config.set({"dataframe.convert-string": False}):
            return dask.dataframe.from_delayed(
                pairs, meta=(None, object), divisions=frame.divisions, verify_meta=False
            )


def _integer_types(table: Any) -> dict[Any, np.dtype]:
    """The columns whose dtype holds no gap, so that a partition with one has floats instead."""
    dtypes = dict(table.dtypes) if table.ndim == 2 else {table.name: table.dtype}
    return {name: t for name, t in dtypes.items() if isinstance(t, np.dtype) and t.kind in "iu"}


class Piece(NamedTuple):
    """The fill of a partition and its borrowed rows, where its `rows` are, and their index.

    `integers` are the dtypes that the whole frame declares for its columns of whole numbers.
    """

    result: Imputation
    rows: slice
    index: pd.Index
    number: tuple[int, int]  # of the partition, and within it
    integers: dict[Any, np.dtype]

    def table(self, name: str) -> Any:
        return self.cut(getattr(self.result, name), self.integers if name == "filled" else {})

    def cut(self, table: Any, integers: dict[Any, np.dtype]) -> Any:
        """The partition's rows of a table, with the `integers` that every other partition has."""
        table = table.iloc[self.rows].set_axis(self.index)
        for name in integers.keys() - _integer_types(table).keys():
            dtype = integers[name]
            nullable = pd.array(np.empty(0, dtype)).dtype
            has_gaps = (table[name] if table.ndim == 2 else table).hasnans
            table = table.astype({name: nullable}).astype({name: nullable if has_gaps else dtype})
        return table


@dataclass
class _PartitionFiller:
    """What is sent to the workers."""

    method: FillMethod
    pipeline: Pipeline
    overlap: _Overlap | None
    any_order: bool
    warns: bool
    integers: dict[Any, np.dtype]

    def __call__(self, part: Any, lent: Any, number: int) -> Iterator[Piece]:
        """A large partition is filled piece by piece."""
        count, overlap = -(-part.size // _PIECE_CELLS), self.overlap
        pieces = [part.iloc[rows] for rows in chunks(len(part), -(-len(part) // count))]
        tables = ((piece, slice(None)) for piece in pieces)
        if overlap is not None:
            edges = [overlap.edges(piece) for piece in pieces] if count > 1 else [None]
            around = _surroundings(edges, overlap.pass_on, lent)
            tables = (
                overlap.widened(piece, *sides) for piece, sides in zip(pieces, around, strict=True)
            )
        for k, (whole, rows) in enumerate(tables):
            quiet = warnings.catch_warnings(action="ignore", category=FillWarning)
            borrowed = np.ones(len(whole), bool)
            borrowed[rows] = False
            with ThreadLimits(self.method.n_jobs), nullcontext() if self.warns else quiet:
                container = running.open_later(self.method, self.pipeline.schema, whole)
                if borrowed.any():
                    _check_order(container, rows)
                given = container, self.any_order, borrowed if borrowed.any() else None
                result = running.fill_later(self.method, self.pipeline, *given)
            yield Piece(result, rows, pieces[k].index, (number, k), self.integers)


def _check_order(container: Container, rows: slice) -> None:
    """The borrowed rows are the neighbours only if, at each site, the partitions follow on."""
    sites = container.sites
    axis = sites.axis if sites else container.axis()
    site = sites.codes if sites else np.zeros(len(axis.at), np.int64)
    side = np.searchsorted([rows.start, rows.stop], np.arange(len(site)), "right")
    ends = pd.Series(axis.at).groupby([site, side]).agg(["first", "last"]).stack()
    steps = ends.groupby(level=0).diff().groupby(level=0)
    is_shared = pd.Series(side).groupby(site).nunique() > 1
    if axis.is_real and (is_shared & (steps.min() < 0) & (steps.max() > 0)).any():
        raise ValueError(
            "The partitions do not follow one another along the axis. Sort the frame first, "
            "with set_index, sort_values or read_parquet's calculate_divisions, or name the "
            "files in their order."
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
        frame = as_frame(data)
        schema = pipeline.schema
        self.method = method.name
        self.level = method.level if method.has_bounds else None
        # Dask calls a column integers even where some partitions have gaps, as the fit then saw.
        gappy = set(compress(schema.columns, schema.is_number & ~schema.is_integer))
        if floats := {name: np.float64 for name in _integer_types(frame) if name in gappy}:
            frame = frame.astype(floats if frame.ndim == 2 else np.float64)
        overlap = None  # rows that are no series are filled a partition at a time
        if schema.sites or schema.ordered:
            longest = int(method.max_gap) if isinstance(method.max_gap, Integral) else 0
            margin = max(_MARGIN, _MARGIN_CELLS // len(schema.columns), longest + 1)
            codes = [*LOGGER_CODES, *code_rule(method.missing).stated]
            overlap = _Overlap(margin, schema.sites.groups if schema.sites else (), codes)
        integers = _integer_types(frame)
        self._filler = _PartitionFiller(method, pipeline, overlap, any_order, warns, integers)
        self._frame = frame
        self._empty = dask.dataframe.utils.make_meta(frame)

    def map(self, use: Callable[[Piece], Any], empty: Any) -> Any:
        """A lazy frame of what `use` makes of each partition's fill; `empty` has its columns."""
        filler = self._filler
        borrowed = filler.overlap and filler.overlap.borrowed(self._frame)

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
            return piece.cut(indicator.added_to(piece.result), piece.integers)

        return self.map(use, empty)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Imputation, name):
            raise AttributeError(name)
        raise AttributeError(
            f"The fill of a Dask frame has no `{name}`. Call impute() on the rows of interest."
        )
