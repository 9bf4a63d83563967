"""The time scales and seasons of a table, and what they come to on given rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastimpute.imputers.auto.cycles import Cycle, find_cycles
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.series.process import STATES, decay_of
from fastimpute.kernels.series.roughness import components
from fastimpute.kernels.series.streaming import TREND_LIMIT
from fastimpute.tables.axis import Axis

# name: (days, harmonics, whole cycles needed)
_CALENDAR = {"day": (1.0, 4, 1.5), "week": (7.0, 2, 4.0), "year": (365.25, 3, 1.2)}
_LONG = 20_000


@dataclass(frozen=True)
class Clock:
    """Time is counted in steps from the first fitted row. `anchored`: new rows share that axis."""

    origin: float
    step: float
    span: float
    anchored: bool
    cycles: list[Cycle]

    @property
    def tau(self) -> Floats:
        """The time scales of each sensor's Gaussian process."""
        return 0.8 * (min(max(self.span / 3, 8.0), 3e4) / 0.8) ** np.linspace(0, 1, STATES)

    @property
    def memory(self) -> Floats:
        """The time scales of the trailing means."""
        return 1.5 * (min(max(self.span / 60, 20.0), 2e3) / 1.5) ** np.linspace(0, 1, 3)

    @property
    def waves(self) -> Floats:
        """The angular frequency, height and phase of each harmonic at the fit."""
        waves = [
            (2 * np.pi * h / cycle.period, 1 / h, h * cycle.phase)
            for cycle in self.cycles
            for h in range(1, cycle.harmonics + 1)
        ]
        return np.reshape(waves, (-1, 3))

    @property
    def season_kinds(self) -> Ints:
        """Which term each column of `Timeline.season` belongs to: level, trend, then the cycles."""
        sizes = [1, 1, *(2 * cycle.harmonics for cycle in self.cycles)]
        return np.repeat(np.arange(len(sizes)), sizes)

    def timeline(self, axis: Axis, values: Floats) -> "Timeline":
        t = axis.at if axis.kind == "rows" else (axis.at - self.origin) / self.step
        season = np.empty((len(t), len(self.season_kinds)))
        season[:, 0] = 1
        season[:, 1] = self.anchored * np.clip(2 * t / self.span - 1, -TREND_LIMIT, TREND_LIMIT)
        column = 2
        for cycle in self.cycles:
            phase = cycle.phase if self.anchored else cycle.phase_in(t, values)
            wave = turn = np.exp(1j * (2 * np.pi / cycle.period * t + phase))
            for h in range(1, cycle.harmonics + 1):
                season[:, column], season[:, column + 1] = wave.imag / h, wave.real / h
                wave, column = wave * turn, column + 2
        return Timeline(self, t, season)


@dataclass
class Timeline:
    """Rows at times `t`, with their level, trend and harmonics in `season` (rows, terms)."""

    clock: Clock
    t: Floats
    season: Floats

    @cached_property
    def dt(self) -> Floats:
        return np.diff(self.t, prepend=self.t[0])

    @cached_property
    def tau(self) -> Floats:
        return self.clock.tau

    @cached_property
    def components(self) -> Floats:
        return components(self.tau)

    @cached_property
    def decay(self) -> Floats:
        return decay_of(self.dt, self.tau)

    @cached_property
    def _even_decay(self) -> Floats | None:
        even = len(self.t) > _LONG and np.ptp(self.dt[1:]) < 1e-6
        return decay_of(np.full(_LONG, self.dt[1]), self.tau) if even else None

    def decay_in(self, rows: slice) -> Floats:
        """Part of `decay`. Windows of a long, evenly spaced table share one that stays in cache."""
        size = len(self.t[rows])
        if self._even_decay is not None and size <= _LONG:
            return self._even_decay[:size]
        return self.decay[rows]

    @cached_property
    def fade(self) -> Floats:
        return np.exp(np.outer(-1 / self.clock.memory, self.dt))

    @cached_property
    def echoes(self) -> list[tuple[Ints, Floats]]:
        """The arguments of `echo` for each cycle that repeats often and has a shape to repeat."""
        t, found = self.t, []
        for cycle in self.clock.cycles:
            if 12 <= cycle.period <= self.clock.span / 6 and cycle.name != "year":
                wanted = np.array([t - cycle.period, t + cycle.period])
                rows = np.rint(np.interp(wanted, t, np.arange(len(t)))).astype(np.int64)
                rows[np.abs(t[rows] - wanted) > max(0.51, cycle.period / 50)] = -1
                found.append((rows, np.exp(-2 * self.dt / cycle.period)))
        return found

    def at_rows(self, rows: Ints) -> "Timeline":
        if len(rows) == len(self.t):
            return self
        return replace(self, t=self.t[rows], season=self.season[rows])


def learn_clock(axis: Axis, values: Floats) -> Clock:
    """Take the calendar's cycles that the record can show, and look for others."""
    step = axis.step
    t = (axis.at - axis.at[0]) / step
    cycles = [
        Cycle(name, days / step, min(harmonics, int(days / step / 2.5)))
        for name, (days, harmonics, needed) in _CALENDAR.items()
        if axis.kind == "time" and 4 <= days / step <= t[-1] / needed
    ]
    cycles += find_cycles(t, values, [cycle.period for cycle in cycles])
    cycles = [
        cycle._replace(phase=cycle.phase_in(t, values)) if axis.kind == "rows" else cycle
        for cycle in cycles
    ]
    return Clock(float(axis.at[0]), step, float(t[-1]), axis.kind != "rows", cycles)
