"""Learn what is usual from one table, and find the faults in it, in later rows and in a stream."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from fastimpute.faults import drift
from fastimpute.faults.failures import (
    FAR_VALUE,
    FROZEN,
    RESET,
    far_values,
    fences,
    frozen_runs,
    least_fall,
    resets,
)
from fastimpute.faults.jumps import SPIKE, STEP, SURGES, shared_spikes, spikes, steps_and_bursts
from fastimpute.faults.sensor import SMOOTH, UNLISTED, Fault, LevelShift, Readings, Sensor
from fastimpute.faults.thresholds import learn_thresholds
from fastimpute.kernels import live_faults
from fastimpute.kernels.faults import LEAST_UNEXPLAINED, Thresholds
from fastimpute.kernels.live_faults import LAST, find_suspects
from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.tables.axis import Axis

_NAMES = {
    live_faults.SPIKE: SPIKE,
    live_faults.FAR: FAR_VALUE,
    live_faults.FROZEN: FROZEN,
    live_faults.STEP: STEP,
    live_faults.RESET: RESET,
}


def rules_for(usual: Thresholds, kinds: list[str], ordered: bool) -> Floats:
    """What makes a reading suspect, as the rows that `kernels/live_faults.py` names."""
    smooth, counts = np.isin(kinds, SMOOTH) & ordered, np.equal(kinds, "counter") & ordered
    least = np.minimum.reduce([usual.spike, usual.jump, usual.shift, usual.change[:, 0]])
    return np.vstack(
        [
            np.where(smooth, LEAST_UNEXPLAINED * least, np.inf),
            fences(usual.range, kinds, ordered),
            np.where(counts, least_fall(usual.resolution), np.inf),
        ]
    )


def state_after(values: Floats, at: Floats, sound: Floats) -> Floats:
    """The running state after rows of `values`, of which `sound` lacks the void readings."""
    state, columns = np.zeros((live_faults.STATE_ROWS, values.shape[1])), np.arange(values.shape[1])
    if not len(at):
        state[[live_faults.LAST, live_faults.RAW]] = np.nan
        return state
    last, raw = (len(at) - 1 - np.argmin(np.isnan(v[::-1]), axis=0) for v in (sound, values))
    state[live_faults.LAST], state[live_faults.LAST_AT] = sound[last, columns], at[last]
    state[live_faults.RAW], read = values[raw, columns], ~np.isnan(values)
    unbroken = np.logical_and.accumulate(((values == state[live_faults.RAW]) | ~read)[::-1])
    state[live_faults.RUN] = np.count_nonzero(unbroken & read[::-1], axis=0)
    repeats = np.count_nonzero(sound[1:] == sound[:-1], axis=0)
    state[live_faults.REPEATS] = (repeats + 1) / (read.sum(axis=0) + 2)
    changes = np.nan_to_num(np.abs(sound[1:] - sound[:-1]), copy=False)
    if len(changes) >= SURGES:
        state[live_faults.SURGE] = np.partition(changes, -SURGES, axis=0)[-SURGES]
    return state


class Watch:
    """Judges one row at a time. `shift` and `variance` are what to add to each column's fill."""

    def __init__(self, usual: Thresholds, rules: Floats, state: Floats) -> None:
        self._usual, self._rules, self._state, self._rows = usual, rules, state.copy(), 0

    @property
    def shift(self) -> Floats:
        return self._state[live_faults.SHIFT]

    @property
    def variance(self) -> Floats:
        return self._state[live_faults.VARIANCE]

    @property
    def faults(self) -> list[Fault]:
        """Those that reach the latest row, counting rows from the first that was watched.

        A `spike` may turn out to be the start of a far value or a step, and is then named so.
        """
        codes, since = self._state[live_faults.FAULT].astype(int), self._state[live_faults.SINCE]
        return [
            Fault(
                j, max(int(since[j]), 0), self._rows - 1, _NAMES[code], code <= live_faults.FROZEN
            )
            for j, code in enumerate(codes.tolist())
            if code
        ]

    def step(self, row: Floats, at: float) -> bool:
        """Blank and level a row in place. Returns whether there is anything to restore or list."""
        self._rows += 1
        return live_faults.watch_row(
            self._usual, self._rules, self._state, row, at, self._rows - 1.0
        )


class Unconfirmed(NamedTuple):
    """A column was down from `start` to `end`, and may have risen by `size` with a neighbour.

    It is `likely` to have, if the neighbours that were read did.
    """

    column: int
    start: float
    end: float
    size: float
    likely: bool = False


class Findings(NamedTuple):
    """`faults` are in order of column and row. `steps` are those to level, on the axis `at`."""

    at: Floats
    faults: list[Fault]
    steps: Sequence[LevelShift] = ()
    unconfirmed: Sequence[Unconfirmed] = ()

    def level(self, values: Floats) -> None:
        """Take the steps out of `values` (rows, columns), in place."""
        for j, steps in _by_column(self.steps).items():
            values[:, j] -= _shifts(steps, self.at)[0]

    def restore(self, rows: Ints, columns: Ints) -> tuple[Floats, Floats]:
        """What to add to the fills of these cells, and to their variances.

        Where two levels are possible, a third of the squared distance lets 95% bounds reach both.
        """
        shift, variance = np.zeros((2, len(rows)))
        for j, steps in _by_column(self.steps).items():
            cells = np.flatnonzero(columns == j)
            shift[cells], variance[cells] = _shifts(steps, self.at[rows[cells]])
        rises, counts, largest = np.zeros((3, len(rows)))
        cells_of = cache(lambda j: np.flatnonzero(columns == j))
        for j, start, end, size, likely in self.unconfirmed:
            at = self.at[rows[cells_of(j)]]
            cells = cells_of(j)[(start < at) & (at < end)]
            rises[cells] += size * likely
            counts[cells] += likely
            largest[cells] = np.maximum(largest[cells], abs(size))
        return shift + rises / np.maximum(counts, 1), variance + largest**2 / 3


def _by_column(steps: Sequence[LevelShift]) -> dict[int, list[LevelShift]]:
    columns: dict[int, list[LevelShift]] = {}
    for step in sorted(steps):
        columns.setdefault(step.column, []).append(step)
    return columns


def _shifts(steps: list[LevelShift], at: Floats) -> tuple[Floats, Floats]:
    """One column's height above the level that the models know, and its variance inside a step."""
    before, after, size, past = np.array([step[1:5] for step in steps]).T
    k = np.maximum(np.searchsorted(before, at) - 1, 0)
    passed = np.clip((at - before[k]) / (after - before)[k], 0, 1)
    shift = (size.cumsum() - size - size @ past)[k] + passed * size[k]
    distance = (passed > 0) * (passed < 1) * size[k] * np.maximum(passed, 1 - passed)
    # Steps that cancel must leave the readings after them exactly as they were.
    return np.where(abs(shift) > 1e-12 * abs(size).sum(), shift, 0), distance**2 / 3


def unconfirmed_by(
    steps: Sequence[LevelShift], usual: Thresholds, values: Floats, at: Floats
) -> list[Unconfirmed]:
    """Where the neighbours of these steps were down, and have not shown whether they moved."""
    found = []
    for step in (step for step in steps if step.unconfirmed_for):
        j, end, later = step.column, step.after + step.unconfirmed_for, at >= step.after
        for k, response in zip(usual.neighbours[j].tolist(), usual.responses[j], strict=True):
            read = ~np.isnan(values[:, k]) if end == np.inf else later & False
            if response and not read[later].any():
                found.append(Unconfirmed(k, step.before, end, step.size * response, step.shared))
            elif response and not read[~later].any():
                found.append(Unconfirmed(k, -np.inf, step.after, step.size * response))
    return found


Period = tuple[int, int, int]  # a column, and the first and last row

# Each test sees a sensor without the faults that those before it found.
TESTS: tuple[Callable[[Sensor], Iterator[Fault]], ...] = (
    far_values,
    frozen_runs,
    resets,
    spikes,
    shared_spikes,
    steps_and_bursts,
)
_CELLS_PER_TASK = 1_000_000


def search(
    table: Readings,
    usual: Thresholds,
    columns: Sequence[int],
    vouched: Sequence[Period],
    with_drift: bool = True,
) -> list[Fault]:
    """Test these columns one by one, and then for drift from each other."""
    with_drift &= table.ordered and len(table.values) >= drift.FEWEST_ROWS and len(columns) > 1
    means = np.full((len(table.kinds), drift.BLOCKS), np.nan)

    def test_columns(some: slice) -> list[Fault]:
        faults = []
        for j in (j for j in columns[some] if table.kinds[j]):
            sensor = Sensor.of(table, usual, j)
            for test in TESTS:
                if found := list(test(sensor)):
                    sensor = sensor.without(found)
                    faults += found
            if with_drift:
                means[j] = drift.means_of(sensor)
        return faults

    tasks = chunks(len(columns), _CELLS_PER_TASK // (len(table.values) + 1) + 1)
    faults = [fault for found in run_tasks(test_columns, tasks) for fault in found]
    if with_drift:
        faults += drift.drifts(table, usual, means)
    return sorted(_outside(vouched, faults))


def _outside(vouched: Sequence[Period], faults: list[Fault]) -> list[Fault]:
    """A void fault keeps its rows outside the vouched periods; any other is dropped whole."""
    for column, start, end in vouched if faults else ():
        kept = []
        for fault in faults:
            if fault.column != column or fault.end < start or end < fault.start:
                kept.append(fault)
            elif fault.void:
                parts = fault._replace(end=start - 1), fault._replace(start=end + 1)
                kept += [part for part in parts if part.start <= part.end]
        faults = kept
    return faults


__all__ = ["Detector", "Fault", "Findings", "Period", "Readings", "Watch", "learn_detector"]

_TAIL_ROWS, _RECENT_ROWS = 128, 768  # those that are kept, and those that prepare a stream
_FEW_ROWS = 48  # fewer can hold no drift, so only columns with a suspect reading are tested


@dataclass(frozen=True)
class Detector:
    """The fit's `steps` hold for rows on the same axis, and its `tail` leads into later rows.

    `state` is that of a stream after the tail.
    """

    usual: Thresholds
    kinds: list[str]
    ordered: bool
    steps: list[LevelShift]
    tail: Floats
    tail_at: Floats
    state: Floats

    @cached_property
    def _rules(self) -> Floats:
        return rules_for(self.usual, self.kinds, self.ordered)

    def watch(self) -> Watch:
        return Watch(self.usual, self._rules, self.state)

    def find(self, readings: Readings, vouched: Sequence[Period] = ()) -> Findings:
        """The faults outside the `vouched` periods. Steps are levelled to the end of the fit."""
        values, at = as_array(readings.values), as_array(readings.axis.at)
        dated = self.ordered and readings.axis.kind != "rows"
        follows = dated and len(at) and len(self.tail_at) and at[0] > self.tail_at[-1]
        lead = len(self.tail_at) if follows else 0
        columns = np.arange(values.shape[1])
        if len(at) < _FEW_ROWS:
            state = self.state if lead else np.full_like(self.state, np.nan)
            count = find_suspects(values, self._rules, self.usual.frozen, state, columns)
            columns = columns[:count]
        if lead and not len(columns):
            return Findings(at, [], (), unconfirmed_by(self.steps, self.usual, values, at))
        if lead:
            values, at = np.vstack([self.tail, values]), np.append(self.tail_at, at)
        table = Readings(values, Axis(at, readings.axis.kind), readings.kinds, self.ordered)
        vouched = [(j, first + lead, last + lead) for j, first, last in vouched]
        faults = search(table, self.usual, columns.tolist(), vouched, len(at) - lead >= _FEW_ROWS)
        steps = self._steps_in(table, faults, dated, bool(lead))
        faults = [
            fault._replace(start=max(fault.start - lead, 0), end=fault.end - lead)
            for fault in faults
            if fault.end >= lead and fault.name != UNLISTED
        ]
        return Findings(at[lead:], faults, steps, unconfirmed_by(steps, self.usual, values, at))

    def _steps_in(
        self, table: Readings, faults: list[Fault], dated: bool, led: bool
    ) -> list[LevelShift]:
        """The fit's steps that hold for these rows, and the new ones among `faults`."""

        def is_among(step: LevelShift, others: list[LevelShift]) -> bool:
            return any(_overlap(step, other) for other in others)

        # Row numbers mean other times in another table, unless it shows the same step there.
        found = [step for fault in faults for step in fault.steps]
        known = [s for s in self.steps if (dated or is_among(s, found)) and _holds_in(s, table)]
        new = []
        for fault in (
            f for f in faults if f.steps and not any(is_among(s, known) for s in f.steps)
        ):
            # Unless the tail leads into the rows, the models know the side that is nearer to it.
            height = table.values[fault.end, fault.column] - self.state[LAST, fault.column]
            past = not led and abs(height) < abs(height - fault.steps[0].size)
            new += [step._replace(past=bool(past)) for step in fault.steps]
        return known + new


def learn_detector(readings: Readings, vouched: Sequence[Period] = ()) -> tuple[Detector, Findings]:
    """The detector, and what it finds in the table that it learnt from."""
    values, at = as_array(readings.values), as_array(readings.axis.at)
    table = Readings(values, Axis(at, readings.axis.kind), list(readings.kinds), readings.ordered)
    usual = learn_thresholds(table)
    faults = search(table, usual, range(values.shape[1]), vouched)
    steps = [step._replace(past=True) for fault in faults for step in fault.steps]
    faults = [fault for fault in faults if fault.name != UNLISTED]
    skipped = max(len(at) - _RECENT_ROWS, 0) if table.ordered else len(at)
    recent, sound = values[skipped:], values[skipped:].copy()
    for fault in (fault for fault in faults if fault.void and fault.end >= skipped):
        sound[max(fault.start - skipped, 0) : fault.end + 1 - skipped, fault.column] = np.nan
    Findings(at[skipped:], [], steps).level(sound)
    state = state_after(recent, at[skipped:], sound)
    tail, tail_at = recent[-_TAIL_ROWS:].copy(), at[skipped:][-_TAIL_ROWS:].copy()
    detector = Detector(usual, table.kinds, table.ordered, steps, tail, tail_at, state)
    return detector, Findings(at, faults, steps, unconfirmed_by(steps, usual, values, at))


def _overlap(step: LevelShift, other: LevelShift) -> bool:
    return step.column == other.column and step.before < other.after and other.before < step.after


def _holds_in(step: LevelShift, table: Readings) -> bool:
    """False if the table was read on both sides of the step's time, and does not show it."""
    values, at = table.values[:, step.column], table.axis.at
    read = ~np.isnan(values)
    before, after = values[read & (at <= step.before)], values[read & (at >= step.after)]
    return (
        not (len(before) and len(after)) or (after[0] - before[-1]) * step.size > step.size**2 / 4
    )
