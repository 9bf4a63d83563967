"""A column of dates or times, as text, workbook cells or numbers, turned into an index."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import CellType, kind_of, spread, text_of
from fastimpute.files.parsing.raw_table import DAY_ZERO, RawTable, place
from fastimpute.files.wording import advice, refusal
from fastimpute.messages import Message, Option
from fastimpute.tables import words
from fastimpute.tables.stamps import (
    ORDER_NAMES,
    ORDERS,
    DateParts,
    calendar_days,
    ruled_out,
    settle_order,
    split_stamps,
    stamps_in,
)

_SERIALS = (10_000, 73_050)  # 1927 to 2099
_UNIX_SECONDS = (3e8, 4.1e9)  # 1979 to 2099
_NEW_YEAR = 202101 - 202012


def stamp_kind(cells: pd.Series) -> str | None:
    """Return "date" or "clock" if most of the column is dates or times of day."""
    if cells.dtype.kind != "O":
        return {"M": "date", "m": "clock"}.get(cells.dtype.kind)
    sample = [cell for cell in spread(cells.dropna(), 40) if kind_of(cell) is not CellType.EMPTY]
    stamps = [_as_text(cell) for cell in sample if kind_of(cell) is CellType.DATE]
    if len(stamps) * 2 < max(len(sample), 1):
        return None
    fields = split_stamps(np.array(stamps, object))
    if any(np.isnat(stamps_in(order, fields)).mean() <= 0.5 for order in ORDERS):
        return "date"
    return "clock" if (fields.has_clock & ~fields.has_date).mean() > 0.5 else None


def _as_text(cell: Any, day_zero: np.datetime64 = DAY_ZERO) -> str:
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if isinstance(cell, datetime.datetime):  # a workbook's days are floats, so seconds are inexact
        nearest = (cell + datetime.timedelta(seconds=0.5)).replace(microsecond=0)
        return str(nearest if abs(nearest - cell).total_seconds() < 0.0025 else cell)
    if isinstance(cell, float) and _SERIALS[0] <= cell <= _SERIALS[1]:
        return str(_from_serials(np.array([cell]), day_zero)[0])
    return cell if isinstance(cell, str) else text_of(cell)


def _texts(cells: pd.Series, day_zero: np.datetime64 = DAY_ZERO) -> np.ndarray:
    texts = cells.to_numpy(object)
    if not cells.hasnans and pd.api.types.infer_dtype(texts) == "string":
        return texts
    return np.array([_as_text(cell, day_zero) for cell in texts], object)


def _from_serials(days: np.ndarray, day_zero: np.datetime64) -> np.ndarray:
    seconds = np.round(days * 86_400)
    if len(pd.unique(seconds)) < len(pd.unique(days)):
        seconds = np.round(days * 86_400, 3)
    return day_zero.astype("M8[us]") + np.round(seconds * 1e3).astype("m8[ms]")


def _from_months(numbers: np.ndarray, name: str) -> pd.DatetimeIndex | None:
    """Months written as 202001 or 2020.01. Unless named as months, they must cross a new year."""
    packed = np.round(numbers * (100 if np.nanmax(numbers) < 2100 else 1), 6)
    given = np.unique(packed[~np.isnan(packed)])
    if given[0] < 190_000 or given[-1] > 210_000 or not np.isin(given % 100, range(1, 13)).all():
        return None
    if name not in words.MONTH and _NEW_YEAR not in np.diff(given):
        return None
    year, month = np.divmod(np.nan_to_num(packed).astype(np.int64), 100)
    return pd.DatetimeIndex(calendar_days(year, month, np.ones_like(year)))


def from_numbers(numbers: np.ndarray, name: str, raw: RawTable) -> pd.DatetimeIndex | None:
    """Read 20200105 and months; also serials and Unix times, under a name that says so."""
    numbers = np.where(np.isinf(numbers), np.nan, numbers)
    present = numbers[np.isfinite(numbers)]
    if len(present) == 0:
        return None
    low = present.min()
    high = present.max()
    is_named = name in words.DATE or (name in words.TIME and not words.has_time_unit(name))
    if low >= 1e7 and high < 1e14 and (present % 1 == 0).all():
        stamps = stamps_in("ymd", split_stamps(np.array([f"{n:.0f}" for n in numbers], object)))
        # Named dates may have typos, which are refused later. Few Unix times spell a date.
        if np.isnat(stamps[np.isfinite(numbers)]).mean() <= (0.2 if is_named and high < 1e8 else 0):
            return pd.DatetimeIndex(stamps)
    if (months := _from_months(numbers, name)) is not None:
        raw.log.how["Dates"] = "years and months"
        return months
    if is_named and _SERIALS[0] <= low and high <= _SERIALS[1]:
        raw.log.how["Dates"] = f"spreadsheet serial numbers, counted from {raw.day_zero}"
        return pd.DatetimeIndex(_from_serials(numbers, raw.day_zero))
    for per_second in (1, 1000) if words.names_time(name) else ():
        if _UNIX_SECONDS[0] <= low / per_second and high / per_second <= _UNIX_SECONDS[1]:
            raw.log.how["Dates"] = "Unix times"
            micro = np.round(numbers * (1e6 / per_second))
            return pd.DatetimeIndex(micro.astype("M8[us]")).tz_localize("UTC")
    return None


def read_dates(
    cells: pd.Series, raw: RawTable, clock: np.ndarray | None = None
) -> pd.DatetimeIndex:
    """Read a column of dates, with NaT for its blanks. `clock` helps to settle their order."""
    stated = raw.options.dates
    if cells.dtype.kind == "M":
        given = pd.DatetimeIndex(cells)
        is_fine = given.unit == "ns" and (given.nanosecond > 0).any()
        return given if is_fine else given.as_unit("us")
    if stated and "%" in stated:
        return _by_pattern(cells, stated, raw)
    fields = split_stamps(_texts(cells, raw.day_zero))
    order = stated or "ymd"
    if fields.is_open.any():
        reason = "as stated"
        if not stated:
            order, reason = _order_of(cells, fields, clock)
        raw.log.how["Dates"] = f"{ORDER_NAMES[order]}, {reason}"
    stamps = stamps_in(order, fields)
    refuse_unread(cells, np.isnat(stamps), f"a date ({ORDER_NAMES[order]})" if stated else "a date")
    _refuse_half_converted(cells, fields, stamps)
    if not fields.has_zone.any():
        return pd.DatetimeIndex(stamps)
    if (bare := fields.has_date & ~fields.has_zone).any():
        raise ValueError(
            f"Column {cells.name!r} has times with a zone, but none at "
            f"{place(cells, np.argmax(bare))}. Give every time a zone, or none."
        )
    index = pd.DatetimeIndex(stamps - fields.offset_minutes.astype("m8[m]")).tz_localize("UTC")
    offsets = pd.Series(fields.offset_minutes, index)[fields.has_zone]
    if offsets.nunique() == 1:
        return index.tz_convert(datetime.timezone(datetime.timedelta(minutes=int(offsets.iloc[0]))))
    raw.offsets = None if raw.options.timezone else offsets
    return index


def _order_of(cells: pd.Series, fields: DateParts, clock: np.ndarray | None) -> tuple[str, str]:
    """The order of day and month and the reason for it, or an error that quotes the cells."""
    rows = np.flatnonzero(fields.has_date)
    if clock is not None:
        fields = fields._replace(microseconds=np.maximum(clock.view(np.int64), 0))
    fields = DateParts(*(field[rows] for field in fields))

    def quote(marked: np.ndarray) -> str:
        row = rows[np.argmax(marked)]
        return f"{cells.iloc[row]!r} at {place(cells, row)}"

    orders, reason = settle_order(fields)
    if len(orders) == 1:
        return orders[0], reason
    if not orders:
        against = ruled_out(fields)
        raise ValueError(
            f"The dates are not all in one order: {quote(against['mdy'])} cannot be month first, "
            f"and {quote(against['dmy'])} cannot be day first. Correct one of them."
        )
    stamps = np.array([stamps_in(order, fields) for order in orders])
    differs = (stamps != stamps[0]).any(axis=0)
    days = stamps[:, np.argmax(differs)].astype("M8[D]")
    choices = [
        Message(", or " * bool(k), Option("dates", order), f" for {days[k]}")
        for k, order in enumerate(orders)
    ]
    ways = " or ".join(ORDER_NAMES[order] for order in orders)
    raise refusal(
        f"The dates are ambiguous: {quote(differs)} can be read {ways}. Pass ", *choices, "."
    )


def _by_pattern(cells: pd.Series, pattern: str, raw: RawTable) -> pd.DatetimeIndex:
    texts = cells.map(text_of)
    if cells.dtype.kind in "iuf":  # 05012020 lost its zero when it became a number
        texts = texts.str.zfill(len(datetime.datetime(2000, 1, 1).strftime(pattern)))
    stamps = pd.to_datetime(texts, format=pattern, errors="coerce", utc="%z" in pattern)
    refuse_unread(cells, stamps.isna().to_numpy(), f"a date like {pattern}")
    raw.log.how["Dates"] = pattern
    return pd.DatetimeIndex(stamps).as_unit("us")


def refuse_unread(cells: pd.Series, unread: np.ndarray, what: str) -> None:
    for row in np.flatnonzero(unread):
        if kind_of(cells.iloc[row]) is not CellType.EMPTY:
            pattern = advice(" give a pattern such as {dates:%d/%m/%Y},") if "date" in what else ""
            raise refusal(
                f"Column {cells.name!r} has {text_of(cells.iloc[row])[:60]!r} at "
                f"{place(cells, row)}, which is not {what}. Correct it,",
                pattern,
                advice(" or pass {axis:none}."),
            )


def _refuse_half_converted(cells: pd.Series, fields: DateParts, stamps: np.ndarray) -> None:
    """Refuse dates that a spreadsheet set to the other order has swapped where it could."""
    fixed = fields.has_date & ~fields.is_open
    if not (fields.is_open.any() and fixed.any() and (fields.day[fixed] <= 12).all()):
        return
    swapped = stamps_in("ymd", fields._replace(month=fields.day, day=fields.month))
    mended = np.where(fixed, swapped, stamps)

    def travel(times: np.ndarray) -> float:
        return float(np.abs(np.diff(times[fields.has_date].view(np.int64))).sum(dtype=float))

    if travel(mended) < 0.8 * travel(stamps):
        row = int(np.argmax(fixed & (mended != stamps)))
        raise ValueError(
            f"In column {cells.name!r}, a spreadsheet seems to have swapped day and month where "
            f"it could, as in {text_of(cells.iloc[row])} at {place(cells, row)}, and left the "
            "other dates as text. Read the original export, or correct those dates."
        )


def read_clock(cells: pd.Series) -> np.ndarray:
    """Read times of day or durations as timedelta64[us], with NaT for blanks."""
    if cells.dtype.kind == "m":
        return np.asarray(cells, "m8[us]")
    fields = split_stamps(_texts(cells))
    # A workbook may store a time of day on its day zero, and midnight as the next day.
    is_time = np.where(fields.has_date, fields.year <= 1904, fields.has_clock)
    refuse_unread(cells, ~is_time, "a time of day")
    clock = fields.microseconds + 86_400_000_000 * (fields.has_date & ~fields.has_clock)
    return np.where(is_time, clock.view("m8[us]"), np.timedelta64("NaT", "us"))


def in_zone(index: pd.DatetimeIndex, zone: Any) -> pd.DatetimeIndex:
    """Place local times in `zone`. The hour that a clock change repeats is told by row order."""
    if index.tz is not None:
        return index.tz_convert(zone)
    is_first = ~index.duplicated(keep="first" if index[0] <= index[-1] else "last")
    skipped = index.tz_localize(zone, ambiguous=is_first, nonexistent="NaT").isna()
    if skipped.any():
        raise refusal(
            f"The time {index[skipped][0]} does not exist in {zone}, where clocks went forward. ",
            advice("If the logger ignores summer time, leave out {timezone}."),
        )
    # Rows that repeat a stamp back to back may be sensors of a long table, so count runs.
    runs = np.flatnonzero(np.append(True, index[1:] != index[:-1]))
    try:
        placed = index[runs].tz_localize(zone, ambiguous="infer")
    except Exception:  # ValueError, or pytz's own error in older pandas
        return index.tz_localize(zone, ambiguous=is_first)
    return placed.repeat(np.diff(runs, append=len(index)))
