"""Bring the sound readings to a coarser step, each sensor by its kind."""

from datetime import timezone
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.engine import running
from fastimpute.engine.instruments import declared_statistic
from fastimpute.engine.totals import per_period
from fastimpute.files.pace import DAY, duration, raw_ticks, ticks_of
from fastimpute.files.read_options import MAX_SPREAD_CELLS, ReadOptions, check_shape
from fastimpute.files.record import Reading, local_times
from fastimpute.files.roles import kinds_in
from fastimpute.files.wording import advice, counted, quoted, refusal
from fastimpute.kinds.metadata import METADATA
from fastimpute.messages import Message, Option
from fastimpute.methods import make_method
from fastimpute.tables.gaps import paces
from fastimpute.tables.words import RISE, SUM

_MONDAY = np.datetime64("1970-01-05", "us")
_LAST = "last"
_COVERED = 0.75  # the share of a period that must be read, or its mean is biased


def _edges(index: Any, step: int, months: int) -> pd.Index:
    """The start of each period, and the end of the last. Weeks start on Monday."""
    zone = getattr(index, "tz", None)
    ends = index[[index.argmin(), index.argmax()]]
    if zone:  # days follow the local clock; shorter periods keep their length when it changes
        clock = zone if step % DAY == 0 else timezone(ends[0].utcoffset())
        ends = ends.tz_convert(clock).tz_localize(None)
    unit, size = ("M", months) if months else ("us", step)
    origin = 0 if months or index.dtype.kind == "m" else _MONDAY.astype(np.int64)
    dtype = f"{index.dtype.kind}8[{unit}]"
    first, last = (np.asarray(ends).astype(dtype).astype(np.int64) - origin) // size
    check_shape(last - first, 20, MAX_SPREAD_CELLS, "That step makes", "Choose a longer one.")
    ticks = (np.arange(first, last + 2) * size + origin).astype(dtype)
    edges = pd.Index(ticks.astype(f"{index.dtype.kind}8[us]"), name=index.name)
    if zone:
        return edges.tz_localize(clock, np.ones(len(edges), bool), "shift_forward").tz_convert(zone)
    return edges


def _coarse(column: pd.Series, edges: pd.Index, statistic: str) -> tuple[np.ndarray, int]:
    """A value for each period that the readings cover, and the number of periods read in part."""
    readings = column.dropna().groupby(level=0).first()
    count = len(edges) - 1
    if readings.empty:
        return np.full(count, np.nan), 0
    periods = edges.searchsorted(readings.index, "right") - 1
    ticks = ticks_of(readings.index)
    steps = np.diff(ticks) if len(ticks) > 1 else np.array([np.inf])
    pace = np.append(paces(ticks), np.nan)
    pace[-1] = pace[-2] if len(pace) > 1 else np.nan
    # A reading stands for its sensor's usual interval.
    spans = np.where(np.isnan(pace), np.quantile(steps, 0.25, method="lower"), pace)
    is_read = np.bincount(periods, None, count) > 0
    if statistic == _LAST:
        last = periods.searchsorted(np.arange(count), "right") - 1
        coarse = readings.to_numpy()[last]
        is_whole = raw_ticks(edges[1:]) - raw_ticks(readings.index[last]) < 1.5 * spans[last]
    else:
        coarse = per_period(readings.to_numpy(), periods, count, statistic)
        length = np.diff(ticks_of(edges))
        needed = length - np.median(spans) / 2 if statistic == SUM else _COVERED * length
        is_whole = np.bincount(periods, spans, count) >= needed
    return np.where(is_whole & is_read, coarse, np.nan), int((is_read & ~is_whole).sum())


def _screen(reading: Reading, options: ReadOptions) -> dict[str, str]:
    """Blank the readings that a check sets aside. Returns the statistic of each sensor."""
    table = reading.table
    declared = {n: getattr(options, n) for n in ("kinds", "limits", "review", "instruments")}
    missing = "auto" if options.lost.detect and not options.keep_zeros else []
    method = make_method("auto", **declared, missing=missing, groups=reading.groups)
    _, intake, job = running.fit(method, running.take_in_for_fit(method, table), "check")
    is_void = np.isnan(intake.as_given(job.sound.values)) & table.notna()
    if (counts := is_void[reading.sensors].sum()).any():
        reading.table = table.assign(**{n: table[n].mask(is_void[n]) for n in reading.sensors})
        fact = f"Left out {counted(counts.sum(), 'faulty reading')} of "
        fact += f"{quoted(counts.index[counts > 0])}. `fastimpute check` lists them, without "
        reading.caution(Message(fact, Option("resample"), "."))
    statistics = {}
    for name, kind in kinds_in(reading, job.method.kinds).items():
        statistic = declared_statistic(job.schema.instruments, name, kind)
        if kind not in METADATA and statistic:
            is_held = statistic == RISE or (kind == "state" and statistic != SUM)
            statistics[name] = _LAST if is_held else statistic
    return statistics


def resample(reading: Reading, options: ReadOptions) -> None:
    table = reading.table
    step, months = duration(options.resample or "", "resample")
    if table.index.dtype.kind not in ("M" if months else "Mm"):
        raise refusal(Option("resample"), " needs dates or times on the axis, and none were found.")
    intervals = np.diff(ticks_of(table.index.unique().sort_values()))
    if len(intervals) and not months and step < 0.9 * np.median(intervals):
        finer = "{resample} is shorter than the file's own step. To add rows, pass {every}."
        raise refusal(advice(finer, resample=options.resample, every=options.resample))
    if options.every is not None:
        raise refusal(advice("{resample} adds the absent rows. Leave out {every}."))
    statistics = _screen(reading, options)
    table = reading.table
    if reading.offsets is not None and step % DAY == 0:  # days and months are the local ones
        table = table.set_axis(local_times(table.index, reading.offsets))
        reading.offsets = None
    for name in (name for name in statistics if table[name].dtype.kind != "f"):
        raise ValueError(f"Column {name!r} has readings past a limit, which have no mean or sum.")
    parts = []
    partial = 0
    for rows in reading.sites():
        edges = _edges(table.index[rows], step, months)
        columns = {}
        for name, statistic in statistics.items():
            columns[name], thin = _coarse(table[name].iloc[rows], edges, statistic)
            partial += thin
        repeated = [rows[0]] * (len(edges) - 1)
        sites = {name: table[name].array.take(repeated) for name in reading.groups}
        parts.append(pd.DataFrame(sites | columns, edges[:-1]))
    reading.table = pd.concat(parts)
    reading.fields = [f for f in reading.fields if f.is_axis or f.name in reading.table]
    reading.added = np.zeros(len(reading.table), bool)
    reading.records = None
    reading.moved = None
    reading.summed = [name for name in statistics if statistics[name] == SUM]
    ways = "; ".join(
        f"the {way} of {quoted([name for name in statistics if statistics[name] == way])}"
        for way in dict.fromkeys(statistics.values())
    )
    reading.caution(f"Each row stands for the {options.resample} from its stamp: {ways}.")
    if left := [name for name in table if name not in reading.table]:
        reading.notes.append(f"Resampling leaves out {quoted(left)}.")
    if partial:
        cells = counted(partial, "cell")
        reading.caution(f"Too few readings to stand for their period: {cells}, left as gaps.")
