"""A filled table with its account: what was filled, by what, and what was left."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.marks import Mark, marks_of
from fastimpute.files.record import Field, Reading
from fastimpute.files.wording import counted
from fastimpute.kinds.metadata import LABEL, METADATA
from fastimpute.kinds.recognition import statistic_of
from fastimpute.tables.opening import open_container
from fastimpute.tables.result import Imputation

COUNTS = ["observed", "missing", "filled", "fallback", "unfilled"]


def _as_frame(table: Any, names: pd.Index) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(type(table), "data_vars") or getattr(table, "ndim", 2) > 2:
        raise ValueError(
            "This needs a table of rows and columns. Fill a frame, or use its `cells`."
        )
    if isinstance(table, np.ndarray | pd.Series):
        return pd.DataFrame(table).set_axis(names, axis=1).infer_objects()
    container: Any = open_container(table, {})
    frame = pd.concat(map(container.column, range(len(names))), axis=1).set_axis(names, axis=1)
    if not hasattr(type(table), "schema"):  # xarray
        return frame.set_axis(container.index)
    frame = frame.reset_index(drop=True)  # Polars and Arrow have their dates among the columns
    dates = [name for name, dtype in frame.dtypes.items() if dtype.kind == "M"]
    return frame.set_index(dates[0], drop=False) if len(dates) == 1 else frame


def _fields_of(table: pd.DataFrame, has_index: bool) -> list[Field]:
    """A field for each level of the index, and a header row for each level of the columns."""
    more = table.columns.nlevels - 1
    levels = [Field(k, name, ("",) * more, "axis") for k, name in enumerate(table.index.names)]
    columns = [Field(name, *((name[0], name[1:]) if more else (name,))) for name in table.columns]
    return levels * has_index + columns


@dataclass
class Filled:
    """A result, as frames with the labels of `reading.table`.

    Text columns that the imputer was not given come back unchanged and count as observed.
    `settings` say how to repeat the fill. `trial` adds columns to `sensors`. `between` marks the
    cells at which no reading was due. `arrived` lists the published fills that a reading has
    overtaken. `wording` spells the options in `notes`.
    """

    result: Imputation
    reading: Reading
    settings: dict[str, str] = field(default_factory=dict)
    own_notes: list[str] = field(default_factory=list)
    trial: pd.DataFrame | None = None
    between: pd.DataFrame | None = None
    arrived: pd.DataFrame | None = None
    wording: Callable[[object], str] = str

    @classmethod
    def of(cls, result: "Imputation | Filled") -> "Filled":
        """Wrap the result of any imputer, on any kind of table."""
        if isinstance(result, Filled):
            return result
        table = _as_frame(result.filled, result.sensors.index)
        is_plain = table.index.equals(pd.RangeIndex(len(table)))
        fields = _fields_of(table, not is_plain and not hasattr(type(result.filled), "schema"))
        settings = {"Method": result.method}
        return cls(result, Reading(table, [], fields), settings)

    def frame(self, part: Any) -> pd.DataFrame:
        """A table of the result as a frame of the columns that the imputer was given."""
        return _as_frame(part, self.result.sensors.index).set_axis(self.reading.table.index)

    def whole(self, part: Any) -> pd.DataFrame:
        """A table of the result, with the columns that passed by the imputer."""
        frame, table = self.frame(part), self.reading.table
        passed = [name for name in table.columns if name not in frame.columns]
        return pd.concat([frame, table[passed]], axis=1) if passed else frame

    @cached_property
    def marks(self) -> pd.DataFrame:
        marks = marks_of(self.frame(self.result.source).drop(columns=self._metadata))
        return marks.reindex(columns=self.reading.table.columns, fill_value=np.int8(Mark.OBSERVED))

    @property
    def _metadata(self) -> list[Any]:
        """Flags, codes and dates, whose blanks are no gaps."""
        sensors = self.result.sensors
        return list(
            {*sensors.index[sensors["kind"].isin(METADATA)], *self.reading.groups}
            & {*sensors.index}
        )

    @cached_property
    def sensors(self) -> pd.DataFrame:
        """A row for each sensor that is written: its `COUNTS`, and the method's own account.

        The fills `between` the readings of a slower sensor are counted apart.
        """
        sensors = self.result.sensors
        sensors = sensors[~sensors.index.isin([*self.reading.joined, *self._metadata])].copy()
        if self.between is not None and self.between.any(axis=None):
            between = self.between.reindex(columns=sensors.index, fill_value=False).to_numpy()
            marks = np.where(between, self.marks[sensors.index], Mark.OBSERVED)
            sensors["between"] = (marks >= Mark.FALLBACK).sum(axis=0)
            sensors["filled"] -= sensors["between"]
            sensors["fallback"] -= (marks == Mark.FALLBACK).sum(axis=0)
            sensors["unfilled"] -= (marks == Mark.UNFILLED).sum(axis=0)
        sensors.insert(1, "missing", sensors["filled"] + sensors["unfilled"])
        return sensors if self.trial is None else sensors.join(self.trial)

    @cached_property
    def numeric(self) -> list[Any]:
        """The names of the sensors that hold numbers."""
        return list(self.sensors.index[self.sensors["kind"] != LABEL])

    @cached_property
    def totals(self) -> dict[str, int]:
        replaced = int((self.marks[self.sensors.index] == Mark.REPLACED).sum().sum())
        return {name: int(self.sensors[name].sum()) for name in COUNTS} | {"replaced": replaced}

    @property
    def slower_amounts(self) -> list[Any]:
        """The sensors, such as hourly rain, whose readings include the rows between them."""
        kinds = self.sensors["kind"]
        slower = [] if self.between is None else self.between.columns[self.between.any()]
        return [name for name in slower if statistic_of(name, kinds.get(name, "")) == "sum"]

    def with_amounts_between(self, value: float) -> Imputation:
        """The result, with `value` between the readings of the `slower_amounts`."""
        if self.between is None or not (names := self.slower_amounts):
            return self.result
        rows, columns = np.nonzero(self.between[names].to_numpy())
        cells = {"row": rows, "column": np.array(names, object)[columns]}
        source = "unfilled" if np.isnan(value) else "fallback"
        return self.result.with_fills(
            pd.DataFrame(cells).assign(value=value, lower=value, upper=value, source=source)
        )

    @cached_property
    def sources(self) -> dict[str, int]:
        """The number of cells that each model filled, most first."""
        source, cells = self.frame(self.result.source), Counter[str]()
        for name in self.sensors.index[(self.marks[self.sensors.index] > Mark.UNFILLED).any()]:
            cells.update(source[name].value_counts(sort=False).to_dict())
        return {n: c for n, c in cells.most_common() if c and n not in ("observed", "unfilled")}

    @property
    def weak(self) -> list[Any]:
        """The sensors whose fills are little better than a guess."""
        if "weak" not in self.sensors:
            return []
        return list(
            self.sensors.index[self.sensors["weak"].eq(True) & (self.sensors["filled"] > 0)]
        )

    @property
    def headline(self) -> str:
        missing, filled, left = (self.totals[name] for name in ("missing", "filled", "unfilled"))
        between = int(np.sum(self.sensors.get("between", 0)))
        also = f" {counted(between, 'fill')} between the readings of slower sensors count apart."
        if missing == 0:
            return "The table has no gaps" + ("." + also if between else ", so nothing was filled.")
        return (
            f"Filled {filled:,} of {counted(missing, 'missing cell')} with {self.result.method}; "
            f"{left:,} left unfilled.{also * bool(between)}"
        )

    @property
    def notes(self) -> list[str]:
        """What a reader must know, the gravest first."""
        reading = self.reading
        notes = [*reading.cautions, *self.own_notes, *self.result.notes, *reading.notes]
        return list(dict.fromkeys(map(self.wording, notes)))
