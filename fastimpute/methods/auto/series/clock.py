"""The time scales and seasons of a table, and what they come to on given rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.series import tuning
from fastimpute.kernels.series.process import STATES
from fastimpute.methods.auto.series.cycles import Cycle, find_cycles
from fastimpute.tables.axis import Axis


@dataclass
class Clock:
    """Time is counted in steps from the first fitted row. `anchored`: new rows share that axis."""

    origin: float
    step: Annotated[float, "0 < . < inf"]
    span: Annotated[float, "0 < . < inf"]
    anchored: bool
    cycles: list[Cycle]

    def _scales(self, shortest: float, longest: tuple[float, float, float], count: int) -> Floats:
        share, least, most = longest
        return shortest * (min(max(share * self.span, least), most) / shortest) ** (
            np.arange(count) / (count - 1)
        )

    @cached_property
    def tau(self) -> Floats:
        """The time scales of each sensor's residual process."""
        return self._scales(tuning.SHORTEST_SCALE, tuning.LONGEST_SCALE, STATES)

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
        """The level, trend and harmonics (terms, rows). Unanchored rows show their own phase."""
        season, limit = np.empty((len(self.season_kinds), len(t))), tuning.TREND_LIMIT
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
