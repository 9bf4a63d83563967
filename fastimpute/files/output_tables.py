"""The tables that a fill writes.

These are the filled table, as in the file or in long form; its bounds and sources; and lists of
gaps, outages (runs of one sensor's gaps), faults, totals and notes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.filled import FilledTable
from fastimpute.files.formats.sheet import Sheet, plain_layout
from fastimpute.files.marks import ANY_DECIMALS, LOOKS, Mark, is_fill, is_gap
from fastimpute.files.parsing.raw_table import unique_names
from fastimpute.files.record import Field, LongRows, Reading, SheetLayout, label_cells, numbers_of
from fastimpute.files.roles import flags_in
from fastimpute.files.wording import shown
from fastimpute.kernels.policy import Ints
from fastimpute.tables import words

Part = Callable[[FilledTable], Sheet | None]  # None: there is nothing to list
_NOTE_LENGTH = 30_000  # characters in a cell, past which a note goes on in the next row
NUMBERS = ["lowest fill", "highest fill", "lowest bound", "highest bound"]
_FILLS = ("value", "lower", "upper", "published", *NUMBERS)
_REMARKS = (Mark.REPLACED, Mark.EXTRAPOLATED, Mark.WEAK, Mark.FALLBACK, Mark.UNFILLED)
LONG_DETAILS = ["lower", "upper", "source"]  # the last columns of the long form


def _as_in_file(filled: FilledTable, title: str, table: Any, shaded: bool) -> Sheet:
    layout = filled.reading.lay_out(filled.whole(table))
    is_cell = ~np.array(layout.is_axis)
    marks = np.zeros(layout.body.shape, np.int8)
    shades = filled.shades if shaded else filled.marks
    marks[:, is_cell] = filled.reading.lay_out(shades).body.loc[:, is_cell]
    return Sheet(title, layout, marks)


def _plain_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Spell out the lists that a method may keep in a cell."""
    nested = [name for name, dtype in frame.dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    spell = lambda cell: shown(cell) if isinstance(cell, list | tuple) else cell  # noqa: E731
    return frame.assign(**{name: frame[name].map(spell) for name in nested})


def _decimals(filled: FilledTable, layout: SheetLayout, sensors: pd.Series) -> dict[int, Ints]:
    """Fills and bounds in a list are shown as finely as their sensors are read."""
    names = pd.Index(list(filled.decimals), tupleize_cols=False)
    decimals = np.array([*filled.decimals.values(), ANY_DECIMALS])[names.get_indexer(sensors)]
    finer = np.where(decimals == ANY_DECIMALS, decimals, decimals + 1)
    shown_to = dict.fromkeys(_FILLS, decimals) | {"expected_error": finer}
    cells = enumerate(zip(layout.header, layout.is_axis, strict=True))
    return {j: shown_to[name] for j, (name, is_label) in cells if name in shown_to and not is_label}


def _cell_list(filled: FilledTable, title: str, cells: pd.DataFrame, rows: np.ndarray) -> Sheet:
    """`cells` begins with the sensor's name. Before it go the stamp and the site of `rows`."""
    table = filled.reading.table
    index = filled.reading.table.index
    numbered = index.equals(pd.RangeIndex(len(index))) and index.dtype.kind == "i"
    names = [name or ("data row" if numbered else "row") for name in index.names]
    stamps = index[rows] + 1 if numbered else index[rows]
    places = stamps.to_frame(False, list(range(len(names))) if len(names) > 1 else 0)
    parts = [places, table[filled.reading.groups].iloc[rows], _plain_cells(cells)]
    labels = [*names, *filled.reading.groups, "sensor"]
    layout = plain_layout(pd.concat([p.reset_index(drop=True) for p in parts], axis=1), len(labels))
    layout.header[: len(labels)] = labels
    return Sheet(title, layout, decimals=_decimals(filled, layout, cells["column"]))


def _gaps(filled: FilledTable) -> Sheet:
    cells = filled.gaps.drop(columns=["row", "site"], errors="ignore")
    return _cell_list(filled, "Gaps", cells, filled.gaps["row"].to_numpy())


def _outage_sheet(filled: FilledTable) -> Sheet | None:
    if (outages := outages_of(filled)).empty:
        return None
    layout = plain_layout(_plain_cells(outages), list(outages).index("start"))
    return Sheet("Outages", layout, decimals=_decimals(filled, layout, outages["sensor"]))


def _arrived(filled: FilledTable) -> Sheet | None:
    if (cells := filled.arrived) is None or cells.empty:
        return None
    return _cell_list(filled, "Arrived", cells.drop(columns="row"), cells["row"].to_numpy())


def list_sheet(title: str, frame: pd.DataFrame) -> Sheet:
    return Sheet(title, plain_layout(_plain_cells(frame)))


def _faults(filled: FilledTable) -> Sheet | None:
    return list_sheet("Faults", filled.result.faults) if len(filled.result.faults) else None


def period_of(text: str, reading: Reading) -> Any:
    """A period of time, or without dates a length."""
    is_timed = reading.table.index.dtype.kind in "Mm"
    try:
        return pd.tseries.frequencies.to_offset(text) if is_timed else float(text)
    except ValueError:
        kind = "a period such as D, W, MS or YS" if is_timed else "a length, as there are no dates"
        raise ValueError(f"--totals takes {kind}, not {text!r}.") from None


def _totals(filled: FilledTable, period: str) -> Sheet:
    totals = filled.aggregate(period_of(period, filled.reading))
    names = totals.value.columns.intersection(filled.numeric)
    frames = {name: getattr(totals, name) for name in ("value", "lower", "upper", "filled")}
    parts = {k: v[names].stack(future_stack=True) for k, v in frames.items() if v is not None}
    labels = [*(name or "period" for name in totals.value.index.names), "sensor"]
    table = pd.DataFrame(parts).reset_index(names=labels)
    table.insert(len(labels), "statistic", table["sensor"].map(totals.how))
    return Sheet("Totals", plain_layout(table, len(labels)))


def _notes(filled: FilledTable) -> Sheet:
    level = filled.result.level
    bounds = "This method gives none."
    if level:
        bounds = f"They should hold {level * 100:g}% of the true values."
    key = [mark for mark in LOOKS if mark != Mark.OBSERVED]
    rows = [
        ("Result", filled.headline),
        *((LOOKS[mark].name, LOOKS[mark].meaning) for mark in key),
        ("Bounds", bounds),
        ("Filled by", "; ".join(f"{name}: {cells:,}" for name, cells in filled.sources.items())),
        *(("Note", note) for note in filled.notes),
        *filled.settings.items(),
        *filled.reading.how.items(),
    ]
    # A file's name may hold bytes that are not valid UTF-8.
    texts = [(topic, text.encode(errors="backslashreplace").decode()) for topic, text in rows]
    rows = [
        (topic, text[start : start + _NOTE_LENGTH])
        for topic, text in texts
        for start in range(0, len(text) or 1, _NOTE_LENGTH)
    ]
    marks = np.zeros((len(rows), 2), np.int8)
    marks[1 : 1 + len(key), 0] = key
    return Sheet("Notes", plain_layout(pd.DataFrame(rows, columns=["topic", "text"])), marks)


def parts_of(
    *,
    details: bool,
    bounds: bool,
    imputations: int,
    long: bool = False,
    totals: str | None = None,
    arrived: bool = False,
) -> dict[str, Part]:
    """The tables to write, in order, by the name that ends the file name of each."""
    arrange = partial(long_sheet if long else _as_in_file, shaded=details)
    parts: dict[str, Part] = {"": lambda f: arrange(f, "Filled", f.result.filled)}
    if details and bounds and not long:
        parts["lower"] = lambda f: arrange(f, "Lower bounds", f.result.lower)
        parts["upper"] = lambda f: arrange(f, "Upper bounds", f.result.upper)
    if details and not long:
        parts["sources"] = lambda f: arrange(f, "Sources", f.result.source)
    if totals is not None:
        parts["totals"] = partial(_totals, period=totals)
    if arrived:
        parts["arrived"] = _arrived
    if details:
        parts |= {"gaps": _gaps, "outages": _outage_sheet, "faults": _faults}
        parts["summary"] = lambda f: list_sheet("Summary", f.sensors.reset_index(names="sensor"))
        parts["notes"] = _notes

    def imputation(k: int) -> Part:
        return lambda f: arrange(f, f"Imputation {k + 1}", (f.result.imputations or [])[k])

    return parts | {f"imputation_{k + 1}": imputation(k) for k in range(imputations)}


def _outages_of(
    filled: FilledTable, name: Any, sites: np.ndarray, frames: list[pd.DataFrame]
) -> dict[str, np.ndarray]:
    rows = filled.places.order
    if filled.between is not None and name in filled.between:
        rows = rows[~filled.between[name].to_numpy()[rows]]
    shades = filled.shades[name].to_numpy()[rows]
    lost = np.flatnonzero(is_gap(shades))
    rows = rows[lost]
    shades = shades[lost]
    is_first = (np.diff(lost, prepend=-2) > 1) | (np.diff(sites[rows], prepend=-1) != 0)
    starts = np.flatnonzero(is_first)
    lengths = np.diff(starts, append=len(rows))
    found = {
        "start": rows[starts],
        "end": rows[starts + lengths - 1],
        "rows": lengths,
        "filled": np.add.reduceat(is_fill(shades), starts, dtype=np.int64),
    }
    for title, frame, end in zip(NUMBERS, frames, [np.fmin, np.fmax] * 2, strict=False):
        is_number = name in filled.decimals
        values = numbers_of(frame[name].iloc[rows]) if is_number else np.full(len(rows), np.nan)
        found[title] = end.reduceat(values, starts)
    return found | {"remarks": np.bitwise_or.reduceat(1 << shades.astype(np.int64), starts)}


def outages_of(filled: FilledTable) -> pd.DataFrame:
    """A row for each outage, by sensor and then along the axis. Unordered rows have none."""
    places = filled.places
    result = filled.result
    sensors = filled.sensors
    names = sensors.index[is_gap(filled.marks[sensors.index].to_numpy()).any(axis=0)]
    if names.empty or not filled.is_series:
        return pd.DataFrame()
    tables = (result.filled, result.filled, result.lower, result.upper)
    frames = [filled.frame(table) for table in tables if table is not None]
    sites = np.zeros(len(places.order)) if places.site_of is None else places.site_of.factorize()[0]
    found = [_outages_of(filled, name, sites, frames) for name in names]
    parts: dict[str, Any] = {key: np.concatenate([one[key] for one in found]) for key in found[0]}
    labels = {} if places.site_of is None else {"site": places.site_of[parts["start"]]}
    labels["sensor"] = names.to_flat_index().repeat([len(sensor["rows"]) for sensor in found])
    parts |= {end: places.labels(parts[end]) for end in ("start", "end")}
    # An outage has a bit for each `Mark` of its cells.
    codes, distinct = pd.factorize(parts["remarks"] & sum(1 << mark for mark in _REMARKS))
    texts = [", ".join(LOOKS[m].name.lower() for m in _REMARKS if b >> m & 1) for b in distinct]
    parts["remarks"] = pd.Categorical.from_codes(codes, pd.Index(texts, dtype=str))
    return pd.DataFrame(labels | parts)


class _Lines(NamedTuple):
    """The rows from which the long form is made.

    `frame` has the columns, named by `fields`, that every output row repeats. Each of its rows
    gives an output row for each of `names`, whose reading is the table's cell at `rows` and
    `columns` (-1 for none).
    """

    frame: pd.DataFrame
    fields: list[Field]
    names: list[str]
    rows: np.ndarray
    columns: np.ndarray


def axis_fields(reading: Reading) -> list[Field]:
    """The axis columns of the long form, or a column of row numbers if there is no axis."""
    fields = [item for item in (reading.records or reading).fields if item.part != "column"]
    unnamed = "position" if reading.table.index.dtype.kind == "f" else "time"
    if not fields:
        name = unnamed if reading.has_axis else "data row"
        return [Field(name, name, part="axis")]
    return [item._replace(header=item.name if item.header else unnamed) for item in fields]


def _wanted(filled: FilledTable) -> np.ndarray:
    """The cells that get a row: all but those between readings, unless a step was asked for."""
    table = filled.reading.table
    between = filled.between
    if between is None or filled.reading.added is not None:
        return np.ones(table.shape, bool)
    return ~between.reindex(columns=table.columns, fill_value=False).to_numpy()


def _lines_of_table(filled: FilledTable) -> _Lines:
    reading = filled.reading
    sensors = filled.sensors
    names = [n for n in sensors.index if n in filled.numeric or sensors.loc[n, "filled"]]
    others = [item for item in reading.fields if item.part == "column" and item.name not in names]
    frame = reading.table[[item.name for item in others]]
    frame = frame if reading.has_axis else frame.set_axis(frame.index + 1)
    columns = reading.table.columns.get_indexer(names)
    columns = np.where(_wanted(filled)[:, columns], columns, -1)
    return _Lines(frame, [*axis_fields(reading), *others], names, np.arange(len(frame)), columns)


def _lines_of_records(filled: FilledTable, records: LongRows) -> _Lines:
    """The file's own rows, less repeats, and after them a row for each absent one with a fill."""
    table = filled.reading.table
    frame = records.frame
    named = np.flatnonzero(frame[records.keys].notna().all(axis=1))
    axis, codes, sensors = records.locate(frame.iloc[named])
    labels = [records.column(sensor, value) for sensor in sensors for value in records.values]
    places = table.columns.get_indexer(labels).reshape(len(sensors), -1)
    rows = table.index.get_indexer(filled.reading.rows_at(axis))
    written = frame[records.values].iloc[named].to_numpy()
    differs = written != table.to_numpy()[rows[:, None], places[codes]]
    order = np.argsort(differs.sum(axis=1), kind="stable")  # of repeats, keep the one that was used
    is_kept = np.ones(len(frame), bool)
    is_kept[named[order]] = ~pd.Index((rows * len(sensors) + codes)[order]).duplicated()
    is_absent = (_wanted(filled) & (filled.marks.to_numpy() > Mark.UNFILLED))[:, places].any(axis=2)
    is_absent[rows, codes] = False
    new_rows, new_codes = np.nonzero(is_absent)
    added = _templates(frame.iloc[named], codes, records).iloc[new_codes]
    if records.is_profile:
        added = added.assign(**{records.keys[0]: table.index[new_rows]})
    else:
        added = added.set_axis(table.index[new_rows])
    at = np.full((len(frame), 1 + len(records.values)), -1)
    at[named] = np.c_[rows, places[codes]]
    at = np.r_[at[is_kept], np.c_[new_rows, places[new_codes]]]
    renamed = {item.name: item for item in axis_fields(filled.reading)}
    fields = [renamed.get(item.name, item) for item in records.fields]
    return _Lines(pd.concat([frame[is_kept], added]), fields, records.values, at[:, 0], at[:, 1:])


def _templates(frame: pd.DataFrame, codes: np.ndarray, records: LongRows) -> pd.DataFrame:
    """A template row for each sensor: the cells that all its rows share, such as its unit."""
    groups = frame.groupby(codes)
    is_fixed = groups.nunique(dropna=False).eq(1).mul(groups.size() > 1, axis=0)
    flags = [flag.name for flag in flags_in(frame.drop(columns=records.keys), records.values)]
    is_fixed[[*records.values, *flags, *(name for name in frame if name in words.REMARK)]] = False
    is_fixed[records.keys] = True
    return frame.iloc[np.unique(codes, return_index=True)[1]].where(is_fixed.to_numpy())


def cells_at(frame: pd.DataFrame, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The frame's cells at these places, and NaN where the column is -1."""
    used, places = np.unique(np.append(-1, columns), return_inverse=True)
    parts = [frame.iloc[:, j] for j in used[1:]]
    parts = [label_cells(p) if isinstance(p.dtype, pd.CategoricalDtype) else p for p in parts]
    return np.column_stack([np.full(len(frame), np.nan), *parts])[rows, places[1:]]


def long_sheet(filled: FilledTable, title: str, values: object, shaded: bool = False) -> Sheet:
    """`values` is the filled table of the result, or one of its imputations."""
    reading = filled.reading
    result = filled.result
    records = reading.records
    lines = _lines_of_records(filled, records) if records else _lines_of_table(filled)
    line, k = np.nonzero((lines.columns >= 0) | (reading.records is not None))
    rows = lines.rows[line]
    columns = lines.columns[line, k]
    value, *details = (
        np.full(len(rows), np.nan)
        if part is None
        else cells_at(filled.whole(part)[reading.table.columns], rows, columns)
        for part in (values, result.lower, result.upper, result.source)
    )
    if (nameless := columns < 0).any():
        value[nameless] = lines.frame[lines.names].to_numpy()[line[nameless], k[nameless]]
        details[-1][nameless] = np.where(pd.isna(value[nameless]), "unfilled", "observed")
    details[-1] = pd.Categorical(details[-1])
    frame = lines.frame.iloc[line]
    fields = lines.fields
    added = {}
    if reading.records and len(lines.names) == 1:  # the readings keep their column
        frame = frame.assign(**{lines.names[0]: value})
        place = [item.name for item in fields].index(lines.names[0])
    else:
        fields = [item for item in fields if item.name not in lines.names]
        if any(units := [reading.units.get(name, "") for name in lines.names]):
            added["unit"] = np.array(units, object)[k]
        added["quantity" if records else "sensor"] = pd.Categorical.from_codes(k, lines.names)
        place = len(fields) + len(added)
        added["value"] = value
    added |= dict(zip(LONG_DETAILS, details, strict=True))
    header = unique_names([*(f.name if f.part == "column" else f.header for f in fields), *added])
    body = pd.DataFrame(dict(enumerate([*reading.cells_of(frame, fields), *added.values()])))
    marks = np.zeros(body.shape, np.int8)
    shades = filled.shades if shaded else filled.marks
    marks[:, place] = np.nan_to_num(cells_at(shades, rows, columns))
    marks[:, -3:-1] = marks[:, [place]]
    is_axis = [item.part != "column" for item in fields] + [False] * len(added)
    return Sheet(title, SheetLayout(header, [], body, is_axis), marks)
