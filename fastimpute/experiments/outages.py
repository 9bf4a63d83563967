"""Gap patterns in which sensors fail together. They count along rows."""

import numpy as np

from fastimpute.experiments.dataset import KEPT_READINGS
from fastimpute.experiments.patterns import (
    Generator,
    Pattern,
    Readings,
    lay_runs,
    places_of,
    run_capacity,
)
from fastimpute.kernels.policy import Bools, Ints

_COPIED_SHARE = 0.7  # past this, a gap dropped at random mostly lands on other gaps
_TRIED_STARTS = 16


class Blackout(Pattern):
    """Runs of rows in which every sensor is down. The rate is met to the nearest row."""

    has_length = True

    def __init__(self, readings: Readings) -> None:
        rows = np.count_nonzero(readings.observed.any(axis=1))
        self.readings = readings
        self.capacity = readings.counts * run_capacity(np.array(rows), readings.length) // rows

    def least(self) -> int:
        return self.readings.length[0]

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        readings, observed = self.readings, self.readings.observed[:, sensors]
        rows = np.flatnonzero(observed.any(axis=1))
        log_odds = (
            None
            if readings.log_odds is None
            else readings.log_odds[np.ix_(rows, sensors)].mean(axis=1)
        )
        # Rows differ in their number of readings, so lay more than enough.
        wanted = 3 * cells * len(rows) // int(observed.sum()) + 1
        length = (min(readings.length[0], len(rows) - KEPT_READINGS), readings.length[1])
        rows = rows[places_of(*lay_runs(len(rows), wanted, length, log_odds, rng))]
        lost = observed[rows]
        lost &= lost.cumsum(axis=0) <= readings.counts[sensors] - KEPT_READINGS
        count = np.abs(lost.sum(axis=1).cumsum() - cells).argmin() + 1
        hidden[np.ix_(rows[:count], sensors)] = lost[:count]


def _own_outages(observed: Bools) -> list[list[tuple[int, int]]]:
    """The table's gaps as (sensor, length), grouped by the row at which they start.

    The stretches before a sensor was installed and after it was given up count only if
    there is nothing else.
    """
    edges = np.diff(np.pad(~observed, ((1, 1), (0, 0))).astype(np.int8), axis=0).T
    (sensors, starts), (_, ends) = np.nonzero(edges > 0), np.nonzero(edges < 0)
    inner = (starts > 0) & (ends < len(observed))
    outages: dict[int, list[tuple[int, int]]] = {}
    for k in np.flatnonzero(inner | ~inner.any()):
        outages.setdefault(starts[k], []).append((int(sensors[k]), int(ends[k] - starts[k])))
    return list(outages.values())


class Copy(Pattern):
    """The table's own gaps, moved to other rows. Gaps that began together move together.

    A gap stays in its own sensor while that has room.
    """

    def __init__(self, readings: Readings) -> None:
        self.readings, self._outages = readings, _own_outages(readings.observed)
        if not self._outages:
            raise ValueError("its sensors have no gaps of their own to copy")
        share = (_COPIED_SHARE * readings.counts).astype(np.int64)
        self.capacity = np.minimum(share, readings.counts - KEPT_READINGS)

    def _start(self, sensor: int, length: int, rng: Generator) -> int:
        """A row from which a gap covers a reading of `sensor`."""
        rows = self.readings.rows[sensor]
        tried = rows[rng.integers(len(rows), size=_TRIED_STARTS)]
        log_odds = self.readings.log_odds_of(sensor, tried)
        row = tried[0 if log_odds is None else np.argmax(log_odds + rng.gumbel(size=_TRIED_STARTS))]
        return min(max(row - int(rng.integers(length)), 0), len(self.readings.observed) - length)

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        room = {int(sensor): int(self.capacity[sensor]) for sensor in sensors}
        while cells:
            start = None
            for sensor, length in self._outages[rng.integers(len(self._outages))]:
                if not room.get(sensor):
                    sensor = int(rng.choice([other for other, left in room.items() if left]))
                start = self._start(sensor, length, rng) if start is None else start
                window = np.s_[start : start + length, sensor]
                fresh = np.flatnonzero(self.readings.observed[window] & ~hidden[window])
                fresh = fresh[: min(cells, room[sensor])]
                hidden[start + fresh, sensor] = True
                room[sensor] -= len(fresh)
                if not (cells := cells - len(fresh)):
                    return
