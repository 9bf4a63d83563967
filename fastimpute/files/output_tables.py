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
from fastimpute.files.marks import ANY_DECIMALS, LOOKS, Mark, is_fill
from fastimpute.files.parsing.raw_table import unique_names
from fastimpute.files.record import Field, LongRows, Reading, label_cells, numbers_of
from fastimpute.files.roles import flags_in
from fastimpute.files.sheet import Sheet
from fastimpute.files.wording import shown
from fastimpute.tables import words

Part = Callable[[FilledTable], Sheet | None]  # None: there is nothing to list
_NOTE_LENGTH = 30_000  # characters in a cell, past which a note goes on in the next row
NUMBERS = ["lowest fill", "highest fill", "lowest bound", "highest bound"]
_FILLS = ("value", "lower", "upper", "published", *NUMBERS)
_REMARKS = (Mark.REPLACED, Mark.EXTRAPOLATED, Mark.WEAK, Mark.FALLBACK, Mark.UNFILLED)
LONG_DETAILS = ["lower", "upper", "source"]  # the last columns of the long form


def _as_in_file(filled: FilledTable, title: str, table: Any, shades: pd.DataFrame) -> Sheet:
    sheet = filled.reading.lay_out(filled.whole(table))
    is_cell = [not item.is_axis for item in sheet.fields]
    marks = np.zeros(sheet.body.shape, np.int8)
    marks[:, is_cell] = filled.reading.lay_out(shades).body.loc[:, is_cell]
    return Sheet(sheet.fields, sheet.body, title, marks)


def list_sheet(title: str, frame: pd.DataFrame, labels: int = 1) -> Sheet:
    """A frame without its index, whose first columns are `labels`."""
    fields = [Field(n, n, part="axis" if j < labels else "column") for j, n in enumerate(frame)]
    body = frame.reset_index(drop=True).set_axis(range(len(fields)), axis=1)
    for j in body.columns[body.dtypes.map(pd.api.types.is_object_dtype)]:
        body[j] = body[j].map(lambda cell: shown(cell) if isinstance(cell, list | tuple) else cell)
    return Sheet(fields, body, title)


def _list_of_fills(filled: FilledTable, title: str, frame: pd.DataFrame, labels: int) -> Sheet:
    """The last of the `labels` names the sensor. Its fills are shown as finely as it is read."""
    sheet = list_sheet(title, frame, labels)
    names = pd.Index(list(filled.decimals), tupleize_cols=False)
    sensors = names.get_indexer(frame.iloc[:, labels - 1])
    decimals = np.array([*filled.decimals.values(), ANY_DECIMALS])[sensors]
    finer = np.where(decimals == ANY_DECIMALS, decimals, decimals + 1)
    shown_to = dict.fromkeys(_FILLS, decimals) | {"expected_error": finer}
    sheet.decimals = {j: shown_to[n] for j, n in enumerate(frame) if j >= labels and n in shown_to}
    return sheet


def _list_of_cells(filled: FilledTable, title: str, cells: pd.DataFrame) -> Sheet:
    """`cells` have a `row` and a `column`, which become a stamp, a site and a sensor."""
    sites = filled.reading.table[filled.reading.groups]
    names = [name or "row" for name in sites.index.names]
    if sites.index.equals(pd.RangeIndex(len(sites))) and not filled.reading.has_axis:
        names = [sites.index.name or "data row"]
        sites.index += 1
    places = sites.iloc[cells["row"]].reset_index(names=names, allow_duplicates=True)
    cells = cells.drop(columns=["row", "site"], errors="ignore").reset_index(drop=True)
    frame = pd.concat([places, cells.rename(columns={"column": "sensor"})], axis=1)
    return _list_of_fills(filled, title, frame, places.shape[1] + 1)


def _outages(filled: FilledTable) -> Sheet | None:
    if (outages := outages_of(filled)).empty:
        return None
    return _list_of_fills(filled, "Outages", outages, list(outages).index("start"))


def _arrived(filled: FilledTable) -> Sheet | None:
    cells = filled.arrived
    return None if cells is None or cells.empty else _list_of_cells(filled, "Arrived", cells)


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
    return list_sheet("Totals", table, len(labels))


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
    sheet = list_sheet("Notes", pd.DataFrame(rows, columns=["topic", "text"]))
    sheet.marks = np.zeros((len(rows), 2), np.int8)
    sheet.marks[1 : 1 + len(key), 0] = key
    return sheet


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

    def arrange(filled: FilledTable, title: str, table: Any) -> Sheet:
        shades = filled.shades if details else filled.marks
        return (_long_form if long else _as_in_file)(filled, title, table, shades)

    def imputation(filled: FilledTable, number: int) -> Sheet:
        return arrange(
            filled, f"Imputation {number}", (filled.result.imputations or [])[number - 1]
        )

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
        parts["gaps"] = lambda f: _list_of_cells(f, "Gaps", f.gaps)
        parts |= {"outages": _outages, "faults": _faults}
        parts["summary"] = lambda f: list_sheet("Summary", f.sensors.reset_index(names="sensor"))
        parts["notes"] = _notes
    for k in range(1, imputations + 1):
        parts[f"imputation_{k}"] = partial(imputation, number=k)
    return parts


def outages_of(filled: FilledTable) -> pd.DataFrame:
    """A row for each outage, by sensor and then along the axis. Unordered rows have none."""
    places = filled.places
    names = filled.sensors.index
    is_due = ~filled.between[names].to_numpy()
    rows = filled.gaps["row"].to_numpy()
    sensors = names.to_flat_index().get_indexer(filled.gaps["column"])
    ranks = is_due[places.order].cumsum(axis=0)[np.argsort(places.order)[rows], sensors]
    order = np.lexsort((ranks, sensors))
    order = order[is_due[rows, sensors][order]]
    if not len(order) or not filled.is_series:
        return pd.DataFrame()
    cells = filled.gaps.iloc[order]
    rows = rows[order]
    sites = 0 * rows if places.site_of is None else places.site_of.factorize()[0][rows]
    runs = [sensors[order], sites, ranks[order] - np.arange(len(order))]  # fixed within an outage
    starts = np.flatnonzero(np.diff(runs, prepend=-1).any(axis=0))
    lengths = np.diff(starts, append=len(rows))
    marks = filled.shades[names].to_numpy()[rows, sensors[order]].astype(np.int64)
    found: dict[str, Any] = {} if places.site_of is None else {"site": places.site_of[rows[starts]]}
    found["sensor"] = cells["column"].array[starts]
    found["start"] = places.labels(rows[starts])
    found["end"] = places.labels(rows[starts + lengths - 1])
    found["rows"] = lengths
    found["filled"] = np.add.reduceat(is_fill(marks), starts, dtype=np.int64)
    numbers = cells.filter(["value", "lower", "upper"]).where(cells["column"].isin(filled.numeric))
    for title, name in zip(NUMBERS, ["value", *numbers], strict=False):
        end = np.fmin if title.startswith("lowest") else np.fmax
        found[title] = end.reduceat(numbers_of(numbers[name]), starts)
    bits = pd.Categorical(np.bitwise_or.reduceat(1 << marks, starts))  # one for each `Mark`
    remarks = bits.map(
        lambda b: ", ".join(LOOKS[m].name.lower() for m in _REMARKS if b >> m & 1), None
    )
    return pd.DataFrame(found | {"remarks": remarks})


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
    fields = [item for item in (reading.records or reading).fields if item.is_axis]
    unnamed = "position" if reading.table.index.dtype.kind == "f" else "time"
    if not fields:
        name = unnamed if reading.has_axis else "data row"
        return [Field(name, name, part="axis")]
    return [item._replace(header=item.name if item.header else unnamed) for item in fields]


def _wanted(filled: FilledTable) -> np.ndarray:
    """The cells that get a row: all but those between readings, unless a step was asked for."""
    return ~filled.between.to_numpy() | (filled.reading.added is not None)


def _lines_of_table(filled: FilledTable) -> _Lines:
    reading = filled.reading
    sensors = filled.sensors
    names = [n for n in sensors.index if n in filled.numeric or sensors.loc[n, "filled"]]
    others = [item for item in reading.fields if not item.is_axis and item.name not in names]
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


def _long_form(filled: FilledTable, title: str, values: Any, shades: pd.DataFrame) -> Sheet:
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
    body = reading.cells_of(frame, fields).assign(**added)
    header = unique_names(
        [*(item.header if item.is_axis else item.name for item in fields), *added]
    )
    parts = [item.part for item in fields] + ["column"] * len(added)
    marks = np.zeros(body.shape, np.int8)
    marks[:, [place, -3, -2]] = np.nan_to_num(cells_at(shades, rows, columns))[:, None]
    fields = [Field(name, name, part=part) for name, part in zip(header, parts, strict=True)]
    return Sheet(fields, body.set_axis(range(len(fields)), axis=1), title, marks)
