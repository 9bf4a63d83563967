"""A table as read, with all that is needed to describe the file and to write it back."""

from dataclasses import dataclass, field
from datetime import timedelta, timezone
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_CLOCK = {"hour": "h", "minute": "min", "second": "s"}


class Code(NamedTuple):
    """A number that stands, or may stand, for a lost reading. `blanked`: it counts as missing."""

    column: Any
    value: float
    cells: int
    blanked: bool


class Field(NamedTuple):
    """One column of the file.

    `header` is its header cell exactly as read: text, or a number or date from a workbook.
    `units` are its cells in the rows between the header and the data. `part` is "column" for
    the table column `name`; otherwise it is the axis ("axis") or a part of it ("date", "time",
    "year", "month", "day", "day_of_year", "hour", "minute" or "second").
    """

    name: Any
    header: Any
    units: tuple[Any, ...] = ()
    part: str = "column"


class Layout(NamedTuple):
    """A table arranged as in the file: `header` and each of `unit_rows` has a cell per column of
    `body`, whose own labels are just 0, 1, 2... `is_axis` marks the columns that label the rows."""

    header: list[Any]
    unit_rows: list[list[Any]]
    body: pd.DataFrame
    is_axis: list[bool]


@dataclass
class Reading:
    """What `read_file` found.

    table : DataFrame
        Rows in the file's order, indexed by time or position if the file has such a column.
        Sensors are float64. ID, record-number and text columns have `category` dtype. Labels are
        unique strings. Missing codes are settled: give imputers `missing=[]`.
    paths : list of Path
        The files read, which no output may replace.
    fields : list of Field
        The file's columns in its order, the axis among them, without the `joined` ones.
    layout : str
        "wide"; "long", which `table` and `lay_out` hold with a column per sensor; or "across",
        a profile with positions across the columns, which `table` holds transposed.
    positions : list
        For "across", the header cell of each row of `table`.
    joined : list of str
        The table's last columns, which come from the second file: the natural drivers.
    how : dict
        How the file was read, as topic -> text, such as "Separator": "semicolon".
    notes : list of str
        Sentences for a summary: what counted as missing, was skipped or was added.
    codes : list of Code
        Logger codes, stated codes and far zeros, by column.
    added : array of bool, or None
        The rows that `every` added.
    cautions : list of str
        Those of the `notes` that tell of readings blanked or left out.
    offsets : Series, or None
        Minutes ahead of UTC by stamp, if the file has several offsets. `table` is then in UTC.

    """

    table: pd.DataFrame
    paths: list[Path]
    fields: list[Field]
    layout: str = "wide"
    positions: list[Any] = field(default_factory=list)
    joined: list[str] = field(default_factory=list)
    how: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    codes: list[Code] = field(default_factory=list)
    added: np.ndarray | None = None
    cautions: list[str] = field(default_factory=list)
    offsets: pd.Series | None = None

    @property
    def sensors(self) -> list[str]:
        """The numeric columns of the file itself."""
        kinds = self.table.dtypes.items()
        return [name for name, dtype in kinds if dtype.kind == "f" and name not in self.joined]

    def lay_out(self, frame: pd.DataFrame) -> Layout:
        """Arrange `frame`, which has the labels of `table`, as the file was: with its exact
        headers, unit rows and axis columns, and without the second file's columns.

        It serves the filled table, the bounds, the sources or a mask alike.
        """
        if self.layout == "across":
            return self._lay_across(frame)
        cells = [
            frame[item.name].array
            if item.part == "column"
            else self._part_of(frame.index, item.part)
            for item in self.fields
        ]
        return Layout(
            [item.header for item in self.fields],
            [list(row) for row in zip(*(item.units for item in self.fields), strict=True)],
            pd.DataFrame(dict(enumerate(cells)), copy=False),
            [item.part != "column" for item in self.fields],
        )

    def _lay_across(self, frame: pd.DataFrame) -> Layout:
        # Here a field is a row of the file, and its header and units are the cells that label it.
        labels = pd.DataFrame([[item.header, *item.units] for item in self.fields], dtype=object)
        cells = frame[[item.name for item in self.fields[1:]]].to_numpy()
        values = pd.DataFrame(cells.T, dtype=cells.dtype)  # or text gets a block per position
        body = pd.concat([labels[1:].reset_index(drop=True), values], axis=1, ignore_index=True)
        is_axis = [True] * labels.shape[1] + [False] * values.shape[1]
        return Layout([*labels.iloc[0], *self.positions], [], body, is_axis)

    def _part_of(self, index: Any, part: str) -> Any:
        if part == "axis":
            is_mixed = self.offsets is not None and isinstance(index, pd.DatetimeIndex)
            return _with_offsets(index, self.offsets) if is_mixed else index.array
        if part == "date":
            return index.tz_localize(None).normalize().array
        whole, parts = np.asarray(getattr(index, part)), {item.part for item in self.fields}
        if part in _CLOCK and not parts & set(list(_CLOCK)[list(_CLOCK).index(part) + 1 :]):
            wall = index.tz_localize(None)  # the finest part takes the rest, as in hour 9.5
            return whole + np.asarray(
                (wall - wall.floor(_CLOCK[part])) / pd.Timedelta(1, _CLOCK[part])
            )
        return whole


def _with_offsets(index: pd.DatetimeIndex, offsets: pd.Series) -> np.ndarray:
    """The stamps as text, each with the offset that the file gave it or the row before it."""
    minutes = offsets.groupby(level=0).first().reindex(index, method="ffill")
    minutes = minutes.fillna(offsets.iloc[0]).to_numpy()
    texts = np.empty(len(index), object)
    for offset in np.unique(minutes):
        zone = timezone(timedelta(minutes=int(offset)))
        texts[minutes == offset] = index[minutes == offset].tz_convert(zone).astype(str)
    return texts
