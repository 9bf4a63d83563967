"""A filled table as frames, with its counts: what was filled, by what, and what was left."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.engine.notes import SkippedRows
from fastimpute.engine.result import Imputation
from fastimpute.engine.review import FOLLOWED, REPLACED, SET_ASIDE
from fastimpute.engine.totals import Totals
from fastimpute.faults.drift import DRIFT
from fastimpute.faults.failures import RESET
from fastimpute.faults.jumps import STEP
from fastimpute.faults.response import RESPONSE
from fastimpute.faults.search import BURST
from fastimpute.files.marks import Mark, decimals_of, is_gap, marks_of
from fastimpute.files.record import Field, Reading, numbers_of
from fastimpute.files.wording import counted, quoted
from fastimpute.kernels.policy import Ints
from fastimpute.kinds.metadata import LABEL, METADATA
from fastimpute.tables.opening import open_container

COUNTS = ["observed", "missing", "filled", "fallback", "unfilled"]
_CHANGES_OF_LEVEL = (STEP, BURST, RESET, DRIFT, RESPONSE)


class Trial(NamedTuple):
    """Readings that were hidden and filled again, in `runs` fits on `rows` of the table.

    `cells` has each one's `row` and `sensor` by position, its `reading`, `fill` and `error`, and
    whether the bounds `held` it. `scores` has a row per sensor. `longest` is the most rows
    hidden in one run.
    """

    cells: pd.DataFrame
    scores: pd.DataFrame
    runs: int
    rows: int
    longest: int


class Places:
    """Where a result's rows lie. `sites` has each site's rows in order; one site's key is None."""

    def __init__(self, result: Imputation) -> None:
        self.stamps, self.site_of = result.row_labels
        stamps = self.stamps
        self._is_sorted = stamps.dtype.kind in "iufmM" or isinstance(stamps, pd.PeriodIndex)
        self.is_numbered = stamps.dtype.kind == "i" and stamps.equals(pd.RangeIndex(len(stamps)))
        order = stamps.argsort(kind="stable") if self._is_sorted else np.arange(len(stamps))
        self.sites: dict[Any, Ints] = {None: order}
        if self.site_of is not None:
            codes, keys = self.site_of.factorize()
            order = order[np.argsort(codes[order], kind="stable")]
            self.sites = dict(zip(keys, np.split(order, np.bincount(codes).cumsum()), strict=False))
        self.order = order

    def labels(self, rows: Ints) -> pd.Index:
        """The stamps of `rows`. Rows that have none are numbered from 1."""
        return (self.stamps[rows] + 1 if self.is_numbered else self.stamps[rows]).to_flat_index()

    def rows_of(self, periods: pd.DataFrame) -> list[Ints]:
        """The rows of each period, from its `start` to its `end`, at its `site` if it has one."""
        found = []
        sites = periods.get("site", [None] * len(periods))
        stamps = {site: self.stamps[self.sites[site]].to_flat_index() for site in set(sites)}
        for site, start, end in zip(sites, periods["start"], periods["end"], strict=True):
            site_stamps = stamps[site]
            if self._is_sorted:
                first = site_stamps.searchsorted(start)
                stop = site_stamps.searchsorted(end, "right")
            else:
                first, stop = np.flatnonzero(site_stamps.isin([start, end]))[[0, -1]] + [0, 1]
            found.append(self.sites[site][first:stop])
        return found


@dataclass
class FilledTable:
    """A result, as frames with the labels of `reading.table`.

    Text columns that the imputer was not given come back unchanged and count as observed.
    `settings` say how to repeat the fill. `trial` supplies expected errors if the method gives
    none. `between` marks the cells at which no reading was due. `arrived` lists the published
    values that the input has since changed, and `kept_totals` has a period and its totals as
    published. `job_notes` are neither the reader's notes nor the imputer's. `doubts` say what may
    be missing though no cell is empty. `wording` spells the options in `notes`.
    """

    result: Imputation
    reading: Reading
    between: pd.DataFrame
    settings: dict[str, str] = field(default_factory=dict)
    job_notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    trial: Trial | None = None
    arrived: pd.DataFrame | None = None
    kept_totals: tuple[Any, Totals] | None = None
    wording: Callable[[object], str] = str

    @classmethod
    def of(cls, result: "Imputation | FilledTable") -> "FilledTable":
        """Wrap the result of any imputer, on any kind of table."""
        if isinstance(result, FilledTable):
            return result
        table = as_frame(result.filled, result.sensors.index)
        is_plain = table.index.equals(pd.RangeIndex(len(table)))
        # A field for each level of the index, and a header row for each level of the columns.
        more = table.columns.nlevels - 1
        fields = [Field(n, n[0], n[1:]) if more else Field(n, n) for n in table.columns]
        if not is_plain and not hasattr(type(result.filled), "schema"):
            levels = enumerate(table.index.names)
            fields[:0] = [Field(k, name, ("",) * more, "axis") for k, name in levels]
        between = pd.DataFrame(False, table.index, table.columns)
        return cls(result, Reading(table, [], fields), between, {"Method": result.method})

    def frame(self, part: Any) -> pd.DataFrame:
        """A table of the result as a frame of the columns that the imputer was given."""
        return as_frame(part, self.result.sensors.index).set_axis(self.reading.table.index)

    def whole(self, part: Any) -> pd.DataFrame:
        """A table of the result, with the columns that the imputer was not given."""
        frame = self.frame(part)
        table = self.reading.table
        passed = [name for name in table.columns if name not in frame.columns]
        return pd.concat([frame, table[passed]], axis=1) if passed else frame

    @cached_property
    def marks(self) -> pd.DataFrame:
        marks = marks_of(self.frame(self.result.source).drop(columns=self._metadata))
        return marks.reindex(columns=self.reading.table.columns, fill_value=np.int8(Mark.OBSERVED))

    @cached_property
    def places(self) -> Places:
        return Places(self.result)

    @property
    def noun(self) -> str:
        """What a column is."""
        return "sensor" if self.result.field is None else str(self.result.field.name)

    @property
    def is_series(self) -> bool:
        return self.places.stamps.dtype.kind in "fmM" or "extrapolated" in self.result.cells

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """The sensors' `cells` of the result, with each `row` by position. Labels get no bounds."""
        cells = self.result.cells
        names = self.sensors.index
        rows = np.nonzero(is_gap(self.marks[names].to_numpy()))[0]
        cells = cells[cells["column"].isin(names)].assign(row=rows)
        is_bound = cells.columns.isin(["lower", "upper"])
        cells.loc[~cells["column"].isin(self.numeric), is_bound] = None
        return cells

    @cached_property
    def faults(self) -> pd.DataFrame:
        """The result's faults, with the `rows` of each, and whether it `is_change` of level.
        One that lies in several columns has a row for each, with the same index."""
        faults = self.result.faults
        is_change = faults["action"].eq(FOLLOWED) | faults["fault"].isin(_CHANGES_OF_LEVEL)
        rows = pd.Series(self.places.rows_of(faults), faults.index, object)
        faults = faults.assign(rows=rows, is_change=is_change)
        if "last sensor" not in faults:
            return faults
        names = self.marks.columns.intersection(self.result.field, sort=False).to_series()
        ends = zip(faults["sensor"], faults["last sensor"], strict=True)
        sensors = [
            [first] if pd.isna(last) else list(names.loc[first:last]) for first, last in ends
        ]
        return faults.assign(sensor=sensors).explode("sensor")

    @cached_property
    def shades(self) -> pd.DataFrame:
        """`marks`, with weak and extrapolated fills and faulty readings told apart."""
        shades = self.marks.to_numpy(copy=True)
        gaps = self.gaps
        names = self.marks.columns.to_flat_index()
        rows = gaps["row"].to_numpy()
        columns = names.get_indexer(gaps["column"])
        for flag, mark in (("extrapolated", Mark.EXTRAPOLATED), ("weak", Mark.WEAK)):
            is_marked = np.asarray(gaps.get(flag, False)) & (shades[rows, columns] == Mark.FILLED)
            shades[rows[is_marked], columns[is_marked]] = mark
        for fault in self.faults.itertuples():
            column = shades[:, names.get_loc(fault.sensor)]
            rows = fault.rows[~is_gap(column[fault.rows])]
            if fault.action in (SET_ASIDE, REPLACED):
                column[rows] = Mark.FAULTY
            else:
                rows = rows[: 1 if fault.is_change else None]
                column[rows[column[rows] == Mark.OBSERVED]] = Mark.SUSPECT
        return pd.DataFrame(shades, self.marks.index, self.marks.columns, copy=False)

    @cached_property
    def decimals(self) -> dict[Any, int]:
        """The number of decimals to which each numeric sensor is read."""
        table = self.frame(self.result.filled)
        marks = self.marks
        return {
            name: decimals_of(numbers_of(table[name])[marks[name].to_numpy() == Mark.OBSERVED])
            for name in self.numeric
        }

    @property
    def _metadata(self) -> list[Any]:
        """Flags, codes and dates, whose blanks are no gaps."""
        sensors = self.result.sensors
        is_metadata = sensors["kind"].isin(METADATA) | sensors.index.isin(self.reading.groups)
        return list(sensors.index[is_metadata])

    @cached_property
    def sensors(self) -> pd.DataFrame:
        """A row for each sensor that is written: its `COUNTS`, and the result's `sensors`.

        Replaced readings, and fills `between` a slower sensor's readings, are counted separately.
        """
        sensors = self.result.sensors
        sensors = sensors[~sensors.index.isin([*self.reading.joined, *self._metadata])].copy()
        if (replaced := (self.marks[sensors.index].to_numpy() == Mark.REPLACED).sum(axis=0)).any():
            sensors.insert(sensors.columns.get_loc("unfilled") + 1, "replaced", replaced)
            sensors["filled"] -= replaced
        if self.between.any(axis=None):
            marks = np.where(self.between[sensors.index], self.marks[sensors.index], Mark.OBSERVED)
            sensors["between"] = (marks >= Mark.FALLBACK).sum(axis=0)
            sensors["filled"] -= sensors["between"]
            sensors["fallback"] -= (marks == Mark.FALLBACK).sum(axis=0)
            sensors["unfilled"] -= (marks == Mark.UNFILLED).sum(axis=0)
        sensors.insert(1, "missing", sensors["filled"] + sensors["unfilled"])
        if self.trial is not None and "expected_error" not in sensors:
            sensors["expected_error"] = self.trial.scores["rmse"].reindex(sensors.index)
        return sensors

    @cached_property
    def numeric(self) -> list[Any]:
        """The names of the sensors that hold numbers."""
        return list(self.sensors.index[self.sensors["kind"] != LABEL])

    @cached_property
    def totals(self) -> dict[str, int]:
        return {name: int(np.sum(self.sensors.get(name, 0))) for name in (*COUNTS, "replaced")}

    @property
    def slower_amounts(self) -> list[Any]:
        """The slower sensors whose readings are sums since the last, such as hourly rain."""
        kinds = self.sensors["kind"]
        slower = self.between.columns[self.between.any()]
        return [n for n in slower if self.result.statistic_of(n, kinds.get(n, "")) == "sum"]

    def with_amounts_between(self, value: float) -> Imputation:
        """The result, with `value` between the readings of the `slower_amounts`."""
        if not (names := self.slower_amounts):
            return self.result
        rows, columns = np.nonzero(self.between[names].to_numpy())
        cells = {"row": rows, "column": np.array(names, object)[columns]}
        source = "unfilled" if np.isnan(value) else "observed"
        return self.result.with_fills(
            pd.DataFrame(cells).assign(value=value, lower=value, upper=value, source=source)
        )

    def aggregate(self, period: Any) -> Totals:
        if self.kept_totals and self.kept_totals[0] == period:
            return self.kept_totals[1]
        return self.with_amounts_between(0).aggregate(period)

    @cached_property
    def sources(self) -> dict[str, int]:
        """The number of cells that each model filled, most first."""
        source = self.frame(self.result.source)
        cells = Counter[str]()
        for name in self.sensors.index[(self.marks[self.sensors.index] > Mark.UNFILLED).any()]:
            cells.update(source[name].value_counts(sort=False).to_dict())
        return {n: c for n, c in cells.most_common() if c and n not in ("observed", "unfilled")}

    @property
    def headline(self) -> str:
        missing, filled, left = (self.totals[name] for name in ("missing", "filled", "unfilled"))
        between = int(np.sum(self.sensors.get("between", 0)))
        also = f" {counted(between, 'fill')} between the readings of slower sensors count apart."
        also *= bool(between)
        if replaced := self.totals["replaced"]:
            also += f" Replaced {counted(replaced, 'faulty reading')}."
        # Cells in which no fill was due are empty in the output all the same.
        empty = self.whole(self.result.filled).drop(columns=self.reading.joined).isna().sum()
        empty -= self.sensors["unfilled"].reindex(empty.index, fill_value=0)
        if others := int(empty.clip(0).sum()):
            where = f"where no fill is due, in {quoted(empty.index[empty > 0])}"
            also = f" That counts {counted(others, 'blank')} {where}.{also}"
        if missing + others == 0 and self.doubts:
            return f"No cell is empty, but {' and '.join(self.doubts)}. See the notes.{also}"
        if missing + others == 0:
            return "The table has no gaps" + ("." + also if also else ", so nothing was filled.")
        return (
            f"Filled {filled:,} of {counted(missing, 'missing cell')} with {self.result.method}; "
            f"{left + others:,} left unfilled.{also}"
        )

    @property
    def notes(self) -> list[str]:
        """What a reader must know, the gravest first."""
        reading = self.reading
        of_fills = [note for note in self.result.notes if not isinstance(note, SkippedRows)]
        notes = [*reading.cautions, *self.job_notes, *of_fills, *reading.notes]
        return list(dict.fromkeys(map(self.wording, notes)))


def as_frame(table: Any, names: pd.Index) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(type(table), "data_vars") or getattr(table, "ndim", 2) > 2:
        remedy = "Fill a frame, or use its `cells`."
        raise ValueError(f"This needs a table of rows and columns. {remedy}")
    if isinstance(table, np.ndarray | pd.Series):
        return pd.DataFrame(table).set_axis(names, axis=1).infer_objects()
    container: Any = open_container(table, {})
    frame = pd.concat(map(container.column, range(len(names))), axis=1).set_axis(names, axis=1)
    if not hasattr(type(table), "schema"):  # xarray
        return frame.set_axis(container.index)
    frame = frame.reset_index(drop=True)  # Polars and Arrow have their dates among the columns
    dates = [name for name, dtype in frame.dtypes.items() if dtype.kind == "M"]
    return frame.set_index(dates[0], drop=False) if len(dates) == 1 else frame
