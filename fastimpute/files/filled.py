"""A filled table with its account: what was filled, by what, and what was left."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.marks import Mark, marks_of
from fastimpute.files.parsing.grid import quoted
from fastimpute.files.record import Field, Reading
from fastimpute.files.wording import counted
from fastimpute.tables.result import Imputation

COUNTS = ["observed", "missing", "filled", "fallback", "unfilled"]


def _as_frame(table: Any, names: pd.Index) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(table, "schema"):  # Polars or Arrow
        frame = pd.DataFrame({name: np.asarray(table[name]) for name in names})
        dates = [name for name, dtype in frame.dtypes.items() if dtype.kind == "M"]
        return frame.set_index(dates[0], drop=False) if len(dates) == 1 else frame
    return pd.DataFrame(table).set_axis(names, axis=1).infer_objects()


@dataclass
class Filled:
    """A result, as frames with the labels of `reading.table`.

    Text columns that the imputer was not given come back unchanged and count as observed.
    `settings` say how to repeat the fill. `trial` adds columns to `sensors`.
    """

    result: Imputation
    reading: Reading
    settings: dict[str, str] = field(default_factory=dict)
    own_notes: list[str] = field(default_factory=list)
    trial: pd.DataFrame | None = None

    @classmethod
    def of(cls, result: "Imputation | Filled") -> "Filled":
        """Wrap the result of any imputer, on any kind of table."""
        if isinstance(result, Filled):
            return result
        table = _as_frame(result.filled, result.sensors.index)
        fields = [Field(name, name) for name in table.columns]
        is_pandas = isinstance(result.filled, pd.DataFrame | pd.Series)
        if is_pandas and not table.index.equals(pd.RangeIndex(len(table))):
            fields.insert(0, Field(table.index.name, table.index.name, part="axis"))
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
        marks = marks_of(self.frame(self.result.source))
        return marks.reindex(columns=self.reading.table.columns, fill_value=np.int8(Mark.OBSERVED))

    @cached_property
    def sensors(self) -> pd.DataFrame:
        """A row for each column that is written: its `COUNTS`, and the method's own account."""
        sensors = self.result.sensors.drop(self.reading.joined, errors="ignore")
        sensors.insert(1, "missing", sensors["filled"] + sensors["unfilled"])
        return sensors if self.trial is None else sensors.join(self.trial)

    @cached_property
    def numeric(self) -> list[Any]:
        """The names of the sensors that hold numbers."""
        kinds = self.frame(self.result.filled).dtypes
        return [name for name in self.sensors.index if kinds[name].kind in "fiu"]

    @cached_property
    def totals(self) -> dict[str, int]:
        return {name: int(self.sensors[name].sum()) for name in COUNTS}

    @cached_property
    def sources(self) -> dict[str, int]:
        """The number of cells that each model filled, most first."""
        source, cells = self.frame(self.result.source), Counter[str]()
        for name in self.sensors.index[self.sensors["filled"] > 0]:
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
        if missing == 0:
            return "The table has no gaps, so nothing was filled."
        return (
            f"Filled {filled:,} of {counted(missing, 'missing cell')} with {self.result.method}; "
            f"{left:,} left unfilled."
        )

    @property
    def notes(self) -> list[str]:
        """What a reader must know, the gravest first."""
        weak = [f"Little better than a guess: the fills of {quoted(self.weak, 8)}."] * bool(
            self.weak
        )
        reading = self.reading
        notes = [*weak, *reading.cautions, *self.own_notes, *self.result.notes, *reading.notes]
        return list(dict.fromkeys(notes))
