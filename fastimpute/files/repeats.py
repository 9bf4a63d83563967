"""Rows that stand for the same moment: overlapping downloads, and the channels of one scan."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import text_of
from fastimpute.files.record import sensor_names
from fastimpute.files.wording import counted, refusal
from fastimpute.messages import Message, Option

_SCAN_SECONDS = 120  # the longest pause between the channels of a scan
_SCAN_SHARE = 0.25  # of the shortest interval at which a sensor is read


def slots_of(*keys: Any) -> np.ndarray:
    """A number for each row, which the rows with equal keys share."""
    frame = pd.DataFrame({k: pd.factorize(key)[0] for k, key in enumerate(keys)})
    return np.asarray(frame.groupby(list(frame), sort=False).ngroup())


def one_row_each(table: pd.DataFrame, slots: np.ndarray) -> pd.DataFrame:
    """Merge the rows of each slot, which must not clash, where the first of them stood."""
    firsts = np.sort(np.unique(slots, return_index=True)[1])
    if len(firsts) == len(table):
        return table
    return table.groupby(slots, sort=False).first().set_axis(table.index[firsts])


def settle_repeats(
    table: pd.DataFrame,
    slots: np.ndarray,
    keep: str | None,
    place: Callable[[int], str],
    advice: str = "",
    subject: Callable[[int, str], str] = lambda row, column: column,
) -> tuple[pd.DataFrame, list[str]]:
    """Rows may share a slot if their readings agree. Otherwise `keep` says which reading counts,
    and the others are blanked. `place` tells where a row came from. Also returns what to say."""
    rows = np.flatnonzero(pd.Index(slots).duplicated(keep=False))
    repeated = table.iloc[rows][sensor_names(table)]
    if repeated.empty:
        return table, []
    kept = repeated.groupby(slots[rows]).transform(keep or "first").to_numpy()
    loses = repeated.notna().to_numpy() & (repeated.to_numpy() != kept)
    if not loses.any():
        return table, []
    k, j = np.argwhere(loses)[0]
    row, name, stamp = rows[k], repeated.columns[j], table.index[rows[k]]
    other = np.argmax((slots == slots[row]) & (table[name] == kept[k, j]).to_numpy())
    first, second = sorted((int(row), int(other)))
    fact = (
        f"{text_of(stamp)} is repeated with different readings of {subject(row, name)!r}, at "
        f"{place(first)} and {place(second)}. "
    )
    if keep is None:
        is_night = isinstance(stamp, pd.Timestamp) and stamp.tz is None and 1 <= stamp.hour <= 3
        zone = ("If clocks went back then, pass ", Option("timezone", "Europe/Paris"), " or such. ")
        choice = (
            "To keep one, pass ",
            Option("repeats", "first"),
            " or ",
            Option("repeats", "last"),
        )
        raise refusal(fact, *zone * is_night, *choice, ".", advice)
    blank = pd.DataFrame(False, range(len(table)), table.columns)
    blank.loc[rows, repeated.columns] = loses
    # The flags of a reading that is left out must not pass to the one that is kept.
    blank.loc[rows[loses.any(axis=1)], table.columns.difference(repeated.columns)] = True
    left = counted(int(loses.sum()), "reading")
    return table.mask(blank.to_numpy()), [
        f"{fact}The {keep} counts, which leaves out {left} in all."
    ]


def scans_of(
    stamps: pd.Index, sensors: np.ndarray, seconds: float | None
) -> tuple[pd.Series | None, list[str]]:
    """The row's stamp for each stamp of a scan, given the stamp and the sensor of every reading.

    A scan is readings of different sensors that follow one another within `seconds`.
    """
    if stamps.dtype.kind not in "Mm" or stamps.empty or seconds == 0:
        return None, []
    rows, distinct = pd.factorize(stamps, sort=True)
    at = np.asarray((distinct - distinct[0]) / pd.Timedelta(seconds=1))
    width = int(sensors.max()) + 1
    sensors, rows = np.divmod(np.sort(pd.unique(sensors * len(at) + rows)), len(at))
    if seconds is None:
        is_next = sensors[1:] == sensors[:-1]
        intervals = pd.Series(np.diff(at[rows])[is_next])
        usual = intervals.groupby(sensors[1:][is_next]).transform("median")
        seconds = min(_SCAN_SHARE * usual.min(), _SCAN_SECONDS)
        if not ((intervals - usual).abs() <= seconds).mean() >= 0.25:  # read by hand, on rounds
            return None, []
    begins = np.append(True, np.diff(at) > seconds)
    scans = np.cumsum(begins)
    twice = scans[rows][pd.Index(scans[rows] * width + sensors).duplicated()]
    scans = np.cumsum(begins | np.isin(scans, twice)) - 1
    is_shared = np.bincount(scans)[scans] > 1
    # Two readings may fall close by chance, but a scan takes in most readings of a sensor.
    if not (pd.Series(is_shared[rows]).groupby(sensors).mean() > 0.5).any():
        return None, []
    # A row has the stamp of its first reading, or of one on a whole minute.
    order = np.lexsort((distinct.as_unit("ms").asi8 % 60_000 != 0, scans))
    leads = order[np.flatnonzero(np.append(True, np.diff(scans)))][scans]
    return pd.Series(distinct[leads], distinct), [
        Message(
            f"Readings up to {np.abs(at - at[leads]).max():g} s apart share a row, as one scan. ",
            Option("scan", 0),
            " keeps their own stamps.",
        )
    ]
