"""What is known of a series before any model is fitted: its clock, sensors and their sampling.

The clock has the calendar's cycles, and those found in the spectra, such as tides.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.series import tuning
from fastimpute.kernels.series.process import STATES, components
from fastimpute.kernels.threads import run_tasks
from fastimpute.methods.normal import Indicators, learn_indicators
from fastimpute.tables.axis import Axis
from fastimpute.tables.table import StandardTable


class Cycle(NamedTuple):
    """A period in steps. Rows with no axis take its phase from the sensor `leader`; `phase` is
    the one found at the fit.
    """

    name: str
    period: float
    harmonics: int
    leader: int = 0
    phase: float = 0.0

    def phase_in(self, t: Floats, values: Floats) -> float:
        turn = np.exp(2j * np.pi * t / self.period)
        return -float(np.angle(np.nan_to_num(values[:, self.leader]) @ turn))


def _spectra(t: Floats, values: Floats, size: int) -> tuple[Floats, Floats]:
    """Frequencies, and the power (sensors, frequencies) of the changes on an even grid."""
    grid, window = np.linspace(0, t[-1], size), np.hanning(size - 1)

    def spectrum(y: Floats) -> Floats:
        read = ~np.isnan(y)
        even = np.interp(grid, t[read], y[read]) if read.any() else np.zeros(size)
        return np.abs(np.fft.rfft(np.diff(even) * window, 2 << size.bit_length())) ** 2

    power = np.array(run_tasks(spectrum, values.T, None if size > 10**5 else 1))
    return np.linspace(0, 0.5 * (size - 1) / t[-1], power.shape[1]), power


def _background(power: Floats, line: int) -> Floats:
    """The mean power beside each frequency, on the side where it is higher."""
    near = tuning.PEAK_WIDTH * line
    reach = tuning.BACKGROUND_WIDTH * line
    count = power.shape[1]
    sums = np.pad(np.cumsum(power, axis=1), ((0, 0), (reach, reach)), "edge")
    below = sums[:, reach - near :][:, :count] - sums[:, :count]
    above = sums[:, 2 * reach :] - sums[:, reach + near :][:, :count]
    return np.maximum(below, above) / (reach - near)


def _harmonics(frequency: Floats, period: float, count: int, span: float) -> Bools:
    turns = frequency * period
    return np.abs(turns - np.rint(turns).clip(1, count)) < 2.5 * period / span


def _top(power: Floats, rough: int, line: int) -> float:
    """The place of the highest power within a `line` of `rough`, between two frequencies."""
    start = max(rough - line, 2)
    k = start + np.argmax(power[start : min(rough + line + 1, len(power) - 1)])
    left, top, right = np.log(power[k - 1 : k + 2])
    return float(k + np.clip(0.5 * (left - right) / min(left - 2 * top + right, -1e-12), -1, 1))


def _sharpest_peak(
    t: Floats, values: Floats, size: int, known: list[float], found: list[float]
) -> Cycle | None:
    """The peak that stands highest above its surroundings, apart from the periods so far.

    A `known` period is exact. If it repeats often, a peak just beside it is another cycle.
    """
    span = t[-1]
    frequency, power = _spectra(t, values, size)
    line = int(np.ceil(1 / span / frequency[1]))  # one cycle more or less over the record
    floor = 1e-4 * power.max(axis=1, keepdims=True) + 1e-300
    height = power / (_background(power, line) + floor)
    height[:, (frequency < 2.5 / span) | (frequency > 1 / tuning.SHORTEST_PERIOD)] = 0
    power += floor
    for period in known + found:
        # Higher harmonics are left to the seasonal lag, if the period repeats enough to have one.
        count = tuning.FOUND_HARMONICS * (2 if span >= tuning.LAG_CYCLES * period else 1)
        claimed = _harmonics(frequency, period, count, span)
        if period in known and tuning.EXACT_CYCLES / span < 1 / period < frequency[-2 * line]:
            place, first = 1 / period / frequency[1], _harmonics(frequency, period, 1, span)
            top = _top(power[height[:, first].max(axis=1).argmax()], round(place), line)
            claimed &= ~first | (abs(top - place) * frequency[1] * span < tuning.BESIDE)
        height[:, claimed] = 0
    if not height.max() > tuning.PEAK_HEIGHT:
        return None
    sensor, rough = divmod(int(np.argmax(height)), len(frequency))
    period = float(1 / frequency[1] / _top(power[sensor], rough, line))
    harmonics = int(np.clip(period / 3, 1, tuning.FOUND_HARMONICS))
    return Cycle(f"cycle of {period:.1f} rows", period, harmonics, sensor)


def _less_waves(t: Floats, values: Floats, periods: list[float]) -> Floats:
    """The readings less waves of these periods, fitted to their changes.

    Each wave may grow along the record, which also takes up a small error in its period.
    """
    turns = np.exp(2j * np.pi * t / np.array(periods)[:, None])
    waves = np.vstack([turns.real, turns.imag])
    waves = np.vstack([waves, waves * (2 * t / t[-1] - 1)])
    left = values.copy()
    for y in left.T:
        read = ~np.isnan(y)
        changes = np.diff(waves[:, read])
        gram = changes @ changes.T + 1e-9 * np.eye(len(waves))
        y -= np.linalg.solve(gram, changes @ np.diff(y[read])) @ waves
    return left


def find_cycles(t: Floats, values: Floats, known: list[float]) -> list[Cycle]:
    """Sharp peaks of the sensors' spectra that are no harmonic of a known period.

    Each is taken out of the readings before the next is sought, since it hides those close to it.
    """
    size = min(int(t[-1]) + 1, 2 * len(t))
    if size < 64 or not values.shape[1]:
        return []
    count = 2 + tuning.SPECTRUM_CELLS // size
    sensors = np.unique(np.linspace(0, values.shape[1] - 1, count).astype(int))
    cycles: list[Cycle] = []
    left = values = values[:, sensors]
    found: list[float] = []
    while len(found) < tuning.FOUND_CYCLES and (
        peak := _sharpest_peak(t, left, size, known, found)
    ):
        cycles.append(peak._replace(leader=int(sensors[peak.leader])))
        found.append(peak.period)
        left = _less_waves(t, values, found + [period / 2 for period in known + found])
    return cycles


@dataclass
class Clock:
    """Time is counted in steps from the first fitted row. `anchored`: new rows share that axis."""

    origin: float
    step: float
    span: float
    anchored: bool
    cycles: list[Cycle]

    def _scales(self, shortest: float, longest: tuple[float, float, float], count: int) -> Floats:
        share, least, most = longest
        ratio = min(max(share * self.span, least), most) / shortest
        return shortest * ratio ** (np.arange(count) / (count - 1))

    @cached_property
    def tau(self) -> Floats:
        """The time scales of each sensor's residual process."""
        return self._scales(tuning.SHORTEST_SCALE, tuning.LONGEST_SCALE, STATES)

    @cached_property
    def components(self) -> Floats:
        return components(self.tau)

    @cached_property
    def memory(self) -> Floats:
        """The time scales of the trailing means."""
        return self._scales(tuning.SHORTEST_MEMORY, tuning.LONGEST_MEMORY, 3)

    @property
    def waves(self) -> Floats:
        """The angular frequency, height and phase of each harmonic at the fit."""
        waves = [
            (2 * np.pi * h / cycle.period, 1 / h, h * cycle.phase)
            for cycle in self.cycles
            for h in range(1, cycle.harmonics + 1)
        ]
        return np.reshape(waves, (-1, 3))

    @cached_property
    def season_kinds(self) -> Ints:
        """What each season term belongs to: the level, the trend, then the cycles."""
        sizes = [1, 1, *(2 * cycle.harmonics for cycle in self.cycles)]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def lag_periods(self) -> list[float]:
        """The periods that repeat often and have a shape to repeat."""
        longest = self.span / tuning.LAG_CYCLES
        periods = (cycle.period for cycle in self.cycles if cycle.name != "year")
        return [period for period in periods if tuning.LAG_PERIOD <= period <= longest]

    def times(self, axis: Axis) -> Floats:
        return axis.at if axis.kind == "rows" else (axis.at - self.origin) / self.step

    def season(self, t: Floats, values: Floats) -> Floats:
        """The level, trend and harmonics (terms, rows). Unanchored phases come from `values`."""
        season = np.empty((len(self.season_kinds), len(t)))
        limit = tuning.TREND_LIMIT
        season[0] = 1
        season[1] = (2 * t / self.span - 1).clip(-limit, limit) if self.anchored else 0
        term = 2
        for cycle in self.cycles:
            phase = cycle.phase if self.anchored else cycle.phase_in(t, values)
            wave = turn = np.exp(1j * (2 * np.pi / cycle.period * t + phase))
            for h in range(1, cycle.harmonics + 1):
                season[term], season[term + 1] = wave.imag / h, wave.real / h
                wave, term = wave * turn, term + 2
        return season


def learn_clock(axis: Axis, values: Floats, search: bool) -> Clock:
    """Take the calendar's cycles that the record can show, and `search` for others."""
    step = axis.step
    t = (axis.at - axis.at[0]) / step
    cycles = [
        Cycle(name, days / step, min(harmonics, int(days / step / 2.5)))  # clear of aliasing
        for name, (days, harmonics, needed) in tuning.CALENDAR.items()
        if axis.kind == "time" and tuning.SHORTEST_PERIOD <= days / step <= t[-1] / needed
    ]
    if search:
        cycles += find_cycles(t, values, [cycle.period for cycle in cycles])
    if axis.kind == "rows":
        cycles = [cycle._replace(phase=cycle.phase_in(axis.at, values)) for cycle in cycles]
    return Clock(float(axis.at[0]), step, float(t[-1]), axis.kind != "rows", cycles)


@dataclass
class Layout:
    """The sensors are the table's numbers and its label drivers: the `taken` columns, `widened`.

    For each column of the table, `spacing` is the usual number of steps between its `readings`,
    and `roughness` half the mean squared change between the closest over the variance.
    """

    taken: Ints
    widened: Indicators
    clock: Clock
    spacing: Floats
    readings: Floats
    roughness: Floats

    @cached_property
    def origin(self) -> Ints:
        """The table's column behind each sensor."""
        return self.taken[self.widened.origin]

    @cached_property
    def whole(self) -> bool:
        """Whether the sensors are just the table's columns."""
        return len(self.taken) == len(self.spacing) and bool((self.widened.code < 0).all())

    def sensors_of(self, values: Floats) -> Floats:
        return values if self.whole else self.widened.widen(values[:, self.taken])

    def relearnt(self, table: StandardTable) -> "Layout":
        """The layout for other rows of the same table. Cycles are sought only if it had any."""
        search = any(cycle.name not in tuning.CALENDAR for cycle in self.clock.cycles)
        clock = learn_clock(table.axis, self.sensors_of(table.values), search)
        return replace(self, clock=clock, readings=_readings(table))


def _readings(table: StandardTable) -> Floats:
    gaps = np.bincount(table.gaps[1], minlength=len(table.columns))
    return len(table.values) - gaps.astype(float)


def _sampling(y: Floats, t: Floats, n_labels: int) -> tuple[float, float]:
    """A column's spacing and roughness; NaN where it cannot show one."""
    rows = (y == y).nonzero()[0]
    if len(rows) < tuning.FEWEST_READINGS:
        return 1.0, np.nan
    y, waits = y[rows], np.diff(t[rows])
    ranked = np.sort(waits)
    closest = waits <= 1.01 * ranked[min(len(waits) // 2, tuning.CLOSEST_PAIRS)]
    if n_labels:
        change = np.mean(np.diff(y)[closest] != 0)
        spread = 1 - np.square(np.bincount(y.astype(np.int64)) / len(y)).sum()
    else:  # winsorised, or spikes would dominate
        outer = int(tuning.TRIMMED * len(y))
        y = y.clip(*np.sort(y)[[outer, -1 - outer]])
        change, spread = np.diff(y) ** 2 @ closest / (2 * np.count_nonzero(closest)), y.var()
    return max(float(ranked[len(waits) // 2]), 1.0), change / spread if spread > 1e-20 else np.nan


def learn_layout(table: StandardTable, sample: StandardTable) -> Layout:
    """The clock is learnt from the whole table, and the rest from a sample of its rows."""
    taken = np.flatnonzero((table.n_labels == 0) | table.is_driver)
    widened = learn_indicators(sample.values[:, taken], table.n_labels[taken])
    t = sample.axis.at / table.axis.step
    found = [
        _sampling(y, t, n) for y, n in zip(sample.values.T.copy(), table.n_labels, strict=True)
    ]
    spacing, roughness = np.array(found).T.copy()
    whole = len(taken) == len(spacing)
    sensors = widened.widen(table.values if whole else table.values[:, taken])
    clock = learn_clock(table.axis, sensors, search=True)
    return Layout(taken, widened, clock, spacing, _readings(table), roughness)
