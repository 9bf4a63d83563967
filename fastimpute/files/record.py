"""A table as read, with all that is needed to describe the file and to write it back."""

from dataclasses import dataclass, field
from datetime import timedelta, timezone
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.raw_table import Field, Log
from fastimpute.files.sheet import Sheet
from fastimpute.messages import Message
from fastimpute.tables.words import is_unit

_CLOCK = {"second": "s", "minute": "min", "hour": "h", "day_of_year": "D"}


class Code(NamedTuple):
    """A number that stands, or may stand, for a lost reading. `blanked`: it counts as missing."""

    column: Any
    value: float
    cells: int
    blanked: bool


def sensor_names(table: pd.DataFrame) -> list[Any]:
    """The columns of readings: floats, or objects where some are like "<0.05"."""
    kinds = table.dtypes.items()
    return [name for name, dtype in kinds if not isinstance(dtype, pd.CategoricalDtype)]


def numbers_of(column: pd.Series) -> np.ndarray:
    """A sensor's readings, with NaN for those past a detection limit."""
    is_plain = column.dtype.kind == "f"
    return np.asarray(column if is_plain else pd.to_numeric(column, errors="coerce"), np.float64)


def label_cells(labels: pd.Series) -> pd.Series:
    """Labels as objects, with None for a blank. pandas would round large integers beside one."""
    cells = np.array([*labels.cat.categories.tolist(), None], object)[labels.cat.codes]
    return pd.Series(cells, labels.index, object)


class LongRows(NamedTuple):
    """The rows of a long file. `keys` name the sensor, and `values` hold its readings.

    In a profile the one key is the position, and each stamp is a sensor.
    """

    frame: pd.DataFrame
    fields: list[Field]
    keys: list[str]
    values: list[str]
    is_profile: bool = False

    def locate(self, frame: pd.DataFrame) -> tuple[pd.Index, np.ndarray, list[str]]:
        """Each row's place on the axis, the number of its sensor, and the sensors' names."""
        axis = frame.index
        parts = [frame[key] for key in self.keys]
        if self.is_profile:
            axis = pd.Index(parts[0])
            parts = [frame.index]
        codes, sensors = pd.MultiIndex.from_arrays(parts).factorize()
        return axis, codes, [" ".join(map(text_of, sensor)) for sensor in sensors]

    def column(self, sensor: str, value: str) -> str:
        return f"{sensor} {value}" if len(self.values) > 1 else sensor


@dataclass
class Reading(Log):
    """What `read_file` found.

    table : DataFrame
        Rows in the file's order, indexed by time or position if the file has such a column.
        Sensors are float64, or objects if some cells are like "<0.05". ID, record-number and text
        columns have `category` dtype. Labels are unique strings. Missing codes are settled: give
        imputers `missing=[]`.
    paths : list of Path
        The files read, which no output may replace.
    fields : list of Field
        The file's columns in its order, the axis among them, without the `joined` ones.
    layout : str
        "wide"; "long", which `table` and `lay_out` hold with a column per sensor; or "across",
        a profile with positions across the columns, which `table` holds transposed.
    corner, positions : list of Field
        For "across", the file's columns of labels, and its others, each named by its stamp.
    joined : list of str
        The table's last columns, which come from `join`: the natural drivers.
    codes : list of Code
        Logger codes, stated codes and far zeros, by column.
    added : array of bool, or None
        The rows that `every` added.
    offsets : Series, or None
        Minutes ahead of UTC by stamp, if the file has several offsets. `table` is then in UTC.
    groups : list of str
        The columns that name the site of each row, where sites are stacked.
    records : LongRows, or None
        For "long", the file's own rows.
    moved : Series, or None
        For each stamp of a scan, the stamp of the row that holds its readings.
    summed : list of str
        The sensors that `resample` added up.
    """

    table: pd.DataFrame
    paths: list[Path]
    fields: list[Field]
    layout: str = "wide"
    corner: list[Field] = field(default_factory=list)
    positions: list[Field] = field(default_factory=list)
    joined: list[str] = field(default_factory=list)
    codes: list[Code] = field(default_factory=list)
    added: np.ndarray | None = None
    offsets: pd.Series | None = None
    groups: list[str] = field(default_factory=list)
    records: LongRows | None = None
    moved: pd.Series | None = None
    summed: list[str] = field(default_factory=list)

    @property
    def sensors(self) -> list[str]:
        """The numeric columns of the file itself."""
        return [name for name in sensor_names(self.table) if name not in self.joined]

    @property
    def has_axis(self) -> bool:
        return self.table.index.dtype.kind != "i"  # times and positions are never integers

    @property
    def units(self) -> dict[Any, str]:
        """The first unit that the rows under the header give a column."""
        cells = ((item.name, cell) for item in self.fields for cell in item.units[::-1])
        return {name: text_of(cell) for name, cell in cells if is_unit(cell)}

    def sites(self) -> list[np.ndarray]:
        """The positions of each site's rows. Without `groups`, all are of one site."""
        if not self.groups:
            return [np.arange(len(self.table))]
        return list(self.table.groupby(self.groups, observed=True, sort=False).indices.values())

    def rows_at(self, stamps: pd.Index) -> pd.Index:
        """The stamps that the table has for these stamps of the file."""
        if self.moved is None:
            return stamps
        known = self.moved.index.get_indexer(stamps)
        return stamps.where(known < 0, self.moved.array[known])

    def add_notes_of(self, other: "Reading", name: str) -> None:
        """Take over the notes and codes of another file, under its name."""
        self.notes += [Message(f"{name}: ", note) for note in other.notes]
        self.cautions += [Message(f"{name}: ", note) for note in other.cautions]
        self.codes += other.codes

    def lay_out(self, frame: pd.DataFrame) -> Sheet:
        """Arrange `frame`, which has the labels of `table`, as the file was: with its exact
        headers, unit rows and axis columns, and without the second file's columns.

        It serves the filled table, the bounds, the sources or a mask alike.
        """
        if self.layout == "across":
            return self._lay_across(frame)
        return Sheet(self.fields, self.cells_of(frame, self.fields))

    def cells_of(self, frame: pd.DataFrame, fields: list[Field]) -> pd.DataFrame:
        """A numbered column for each field: a column of `frame`, or a part of its index."""
        parts = {item.part for item in fields}
        columns = {}
        for j, item in enumerate(fields):
            if not item.is_axis:
                columns[j] = frame[item.name].array
            elif frame.index.nlevels > 1:
                columns[j] = frame.index.get_level_values(item.name).array
            else:
                columns[j] = self._part_of(frame.index, item.part, parts)
        return pd.DataFrame(columns, copy=False)

    def _lay_across(self, frame: pd.DataFrame) -> Sheet:
        # Here a field is a row of the file, and its header and units are the cells that label it.
        series = self.fields[1:]
        labels = pd.DataFrame([[item.header, *item.units] for item in series], dtype=object)
        cells = frame[[item.name for item in series]].to_numpy()
        values = pd.DataFrame(cells.T, dtype=cells.dtype)  # one block, also for text
        body = pd.concat([labels, values], axis=1, ignore_index=True)
        corner = self.corner + [Field("", "")] * (labels.shape[1] - len(self.corner))
        positions = self.positions
        if [item.name for item in positions] != list(frame.index):  # rows were added or merged
            known = {item.name: item for item in positions}
            positions = [known.get(at) or Field(at, at) for at in frame.index]
        return Sheet([*(item._replace(part="axis") for item in corner), *positions], body)

    def _part_of(self, index: Any, part: str, parts: set[str]) -> Any:
        if part == "axis":
            is_mixed = self.offsets is not None and isinstance(index, pd.DatetimeIndex)
            return with_offsets(index, self.offsets) if is_mixed else index.array
        late: Any = 0
        if any(name.endswith(" to 24") for name in parts):  # midnight ends the day before
            index = index.tz_localize(None)
            late = np.asarray(index == index.normalize(), np.int64)
            index = index - late.astype("m8[D]")
        part = part.removesuffix(" to 24")
        parts = {name.removesuffix(" to 24") for name in parts}
        if part == "date":
            return index.tz_localize(None).normalize().array
        if part == "hhmm":
            return np.asarray(100 * index.hour + index.minute) + 2400 * late
        whole = np.asarray(index.hour + 24 * late if part == "hour" else getattr(index, part))
        if part in _CLOCK and part == next(p for p in ("time", "hhmm", *_CLOCK) if p in parts):
            wall = index.tz_localize(None)  # the finest part keeps the fraction, as in hour 9.5
            rest = (wall - wall.floor(_CLOCK[part])) / pd.Timedelta(1, _CLOCK[part])
            return whole + np.asarray(rest)
        return whole


def _minutes_ahead(index: pd.DatetimeIndex, offsets: pd.Series) -> np.ndarray:
    """The offset that the file gave each stamp, or the row before it."""
    known = offsets.sort_index()
    return np.asarray(known)[np.maximum(known.index.searchsorted(index, "right") - 1, 0)]


def local_times(index: pd.DatetimeIndex, offsets: pd.Series | None) -> pd.DatetimeIndex:
    """The local times without their zone. `offsets` is as in `Reading`."""
    if offsets is None:
        return index.tz_localize(None)
    return index.tz_convert(None) + _minutes_ahead(index, offsets).astype("m8[m]")


def with_offsets(index: pd.DatetimeIndex, offsets: pd.Series) -> np.ndarray:
    """The stamps as text, each with its own offset."""
    minutes = _minutes_ahead(index, offsets)
    texts = np.empty(len(index), object)
    for offset in np.unique(minutes):
        zone = timezone(timedelta(minutes=int(offset)))
        texts[minutes == offset] = index[minutes == offset].tz_convert(zone).astype(str)
    return texts
