"""Times that a file gives with several offsets. Its table is in UTC, and `offsets` has the minutes
ahead of UTC by stamp."""

from datetime import timedelta, timezone

import numpy as np
import pandas as pd


def _minutes_ahead(index: pd.DatetimeIndex, offsets: pd.Series) -> np.ndarray:
    """The offset that the file gave each stamp, or the row before it."""
    known = offsets.sort_index()
    return np.asarray(known)[np.maximum(known.index.searchsorted(index, "right") - 1, 0)]


def local_times(index: pd.DatetimeIndex, offsets: pd.Series | None) -> pd.DatetimeIndex:
    """What the clock on the wall showed."""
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
