"""Gap patterns in which sensors fail together. They count along rows."""

import numpy as np

from fastimpute.experiments.patterns import (
    Generator,
    Ground,
    Pattern,
    lay_runs,
    places_of,
    run_capacity,
)
from fastimpute.experiments.subject import KEPT_READINGS
from fastimpute.kernels.policy import Bools, Ints

_COPIED_SHARE = 0.7  # past this, a gap dropped at random mostly lands on other gaps
_TRIED_STARTS = 16


class Blackout(Pattern):
    """Runs of rows in which every sensor is down. The rate is met to the nearest row."""

    has_length = True

    def __init__(self, ground: Ground) -> None:
        rows = np.count_nonzero(ground.observed.any(axis=1))
        self.ground = ground
        self.capacity = ground.counts * run_capacity(np.array(rows), ground.length) // rows

    def least(self) -> int:
        return self.ground.length[0]

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        ground, observed = self.ground, self.ground.observed[:, sensors]
        rows = np.flatnonzero(observed.any(axis=1))
        pull = None if ground.pull is None else ground.pull[np.ix_(rows, sensors)].mean(axis=1)
        # Rows differ in their number of readings, so lay more than enough.
        wanted = 3 * cells * len(rows) // int(observed.sum()) + 1
        length = (min(ground.length[0], len(rows) - KEPT_READINGS), ground.length[1])
        rows = rows[places_of(*lay_runs(len(rows), wanted, length, pull, rng))]
        lost = observed[rows]
        lost &= lost.cumsum(axis=0) <= ground.counts[sensors] - KEPT_READINGS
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

    def __init__(self, ground: Ground) -> None:
        self.ground, self._outages = ground, _own_outages(ground.observed)
        if not self._outages:
            raise ValueError("its sensors have no gaps of their own to copy")
        share = (_COPIED_SHARE * ground.counts).astype(np.int64)
        self.capacity = np.minimum(share, ground.counts - KEPT_READINGS)

    def _start(self, sensor: int, length: int, rng: Generator) -> int:
        """A row from which a gap covers a reading of `sensor`."""
        rows = self.ground.readings[sensor]
        tried = rows[rng.integers(len(rows), size=_TRIED_STARTS)]
        pull = self.ground.pull_of(sensor, tried)
        row = tried[0 if pull is None else np.argmax(pull + rng.gumbel(size=_TRIED_STARTS))]
        return min(max(row - int(rng.integers(length)), 0), len(self.ground.observed) - length)

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        room = {int(sensor): int(self.capacity[sensor]) for sensor in sensors}
        while cells:
            start = None
            for sensor, length in self._outages[rng.integers(len(self._outages))]:
                if not room.get(sensor):
                    sensor = int(rng.choice([other for other, left in room.items() if left]))
                start = self._start(sensor, length, rng) if start is None else start
                window = np.s_[start : start + length, sensor]
                fresh = np.flatnonzero(self.ground.observed[window] & ~hidden[window])
                fresh = fresh[: min(cells, room[sensor])]
                hidden[start + fresh, sensor] = True
                room[sensor] -= len(fresh)
                if not (cells := cells - len(fresh)):
                    return
