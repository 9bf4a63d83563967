"""Gap patterns that treat each sensor apart. They count along its readings, not along rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastimpute.experiments.dataset import KEPT_READINGS
from fastimpute.kernels.policy import Bools, Floats, Ints

Generator = np.random.Generator


@dataclass(frozen=True)
class Readings:
    """What a pattern may hide, a column per sensor.

    `rows` holds each sensor's observed rows and `counts` their number. `log_odds` (rows, sensors)
    is the log-odds that a cell is lost, or None if all are alike. `sites` has each row's site.
    """

    observed: Bools
    rows: list[Ints]
    counts: Ints
    log_odds: Floats | None
    length: tuple[int, int]
    sites: Ints | None

    def log_odds_of(self, sensor: int, rows: Ints) -> Floats | None:
        return None if self.log_odds is None else self.log_odds[rows, sensor]


class Pattern:
    """`capacity` is the most cells that `draw` can be sure to hide in each sensor."""

    has_length: ClassVar[bool] = False

    def __init__(self, readings: Readings) -> None:
        self.readings = readings
        self.capacity: Ints = readings.counts - KEPT_READINGS

    def least(self) -> int:
        """The fewest cells that can show the pattern."""
        return 1

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        """Mark `cells` readings of `sensors` in `hidden`."""
        raise NotImplementedError


def apportion(total: int, capacity: Ints, rng: Generator) -> list[int]:
    """Whole shares of `total` in proportion to `capacity`, rounded at random."""
    whole = int(capacity.sum())
    edges = ((capacity.cumsum() * total + int(rng.integers(whole))) // whole).tolist()
    return [end - start for start, end in zip([0, *edges], edges, strict=False)]


def window_means(values: Floats, starts: Ints, lengths: Ints | int) -> Floats:
    sums = np.concatenate([[0], values.cumsum()])
    return (sums[starts + lengths] - sums[starts]) / lengths


def run_capacity(size: Ints, length: tuple[int, int]) -> Ints:
    """How many of `size` places the runs of `lay_runs` cover at least, whatever it draws."""
    (shortest, longest), room = length, size - KEPT_READINGS
    sure = (room - longest + 1) * shortest // (shortest + 1)
    return np.where(room >= shortest, np.maximum(sure, shortest), 0)


def lay_runs(
    size: int, wanted: int, length: tuple[int, int], log_odds: Floats | None, rng: Generator
) -> tuple[Ints, Ints]:
    """Starts and lengths of runs that never touch, in the order in which to use them.

    They cover `wanted` of `size` places, or as many as fit. With `log_odds`, the whole axis is
    laid with runs and the likeliest come first.
    """
    shortest, longest = length[0], min(length[1], size - KEPT_READINGS)
    lengths = rng.integers(
        shortest, longest + 1, (wanted if log_odds is None else size) // shortest + 1
    )
    covered = lengths.cumsum()
    fitting = int((covered + np.arange(len(lengths)).clip(KEPT_READINGS) <= size).sum())
    count = min(fitting, int(covered.searchsorted(wanted)) + 1) if log_odds is None else fitting
    lengths, covered = lengths[:count], covered[:count]
    # Each run takes its own slot between the places that stay, so every layout is equally likely.
    slots = np.sort(rng.permutation(size - covered[-1] + 1)[:count])
    starts = slots + covered - lengths
    if log_odds is None:
        order = rng.permutation(count)
    else:
        order = np.argsort(window_means(log_odds, starts, lengths) + rng.gumbel(size=count))[::-1]
    return starts[order], lengths[order]


def places_of(starts: Ints, lengths: Ints) -> Ints:
    """Every place of every run, in order."""
    ends = lengths.cumsum()
    return np.repeat(starts - ends + lengths, lengths) + np.arange(ends[-1])


class Points(Pattern):
    """Readings lost one by one. Some fall side by side."""

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        room = self.capacity[sensors] - hidden.sum(axis=0)[sensors]
        for sensor, share in zip(sensors, apportion(cells, room, rng), strict=True):
            rows = self.readings.rows[sensor]
            rows = rows[~hidden[rows, sensor]]
            log_odds = self.readings.log_odds_of(sensor, rows)
            keys = (
                rng.random(len(rows))
                if log_odds is None
                else -log_odds - rng.gumbel(size=len(rows))
            )
            hidden[rows[keys.argpartition(share)[:share]], sensor] = True


class Runs(Pattern):
    """Runs with at least one reading between them. The last is cut short to meet the rate."""

    has_length = True

    def __init__(self, readings: Readings) -> None:
        self.readings, self.capacity = readings, run_capacity(readings.counts, readings.length)

    def least(self) -> int:
        return self.readings.length[0]

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        readings, capacity = self.readings, self.capacity[sensors]
        later = (capacity.sum() - capacity.cumsum()).tolist()
        owed = 0  # whole runs miss a sensor's share, and the next sensor makes up for it
        for sensor, share, rest in zip(
            sensors, apportion(cells, capacity, rng), later, strict=True
        ):
            owed += share
            needed = cells - rest
            if owed <= 0 or self.capacity[sensor] == 0:
                continue
            rows = readings.rows[sensor]
            log_odds = readings.log_odds_of(sensor, rows)
            starts, lengths = lay_runs(len(rows), owed, readings.length, log_odds, rng)
            totals = np.concatenate([[0], lengths.cumsum()])
            totals = totals[totals >= needed]
            taken = min(int(totals[np.abs(totals - owed).argmin()]), cells)
            hidden[rows[places_of(starts, lengths)[:taken]], sensor] = True
            owed, cells = owed - taken, cells - taken


class Mixed(Pattern):
    """Half the cells in runs, and half as points."""

    has_length = True

    def __init__(self, readings: Readings) -> None:
        self.readings, self._runs, self._points = readings, Runs(readings), Points(readings)
        self.capacity = np.minimum(self._points.capacity, 2 * self._runs.capacity)

    def least(self) -> int:
        return 2 * self._runs.least()

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        self._runs.draw(hidden, sensors, cells // 2, rng)
        self._points.draw(hidden, sensors, cells - cells // 2, rng)


class Block(Pattern):
    """One long gap in each sensor of each site, each at its own time."""

    def __init__(self, readings: Readings) -> None:
        self.readings, sites = readings, readings.sites
        self._series = [
            [rows] if sites is None else np.split(rows, np.flatnonzero(np.diff(sites[rows])) + 1)
            for rows in readings.rows
        ]
        self._room = [
            np.array([max(len(rows) - KEPT_READINGS, 0) for rows in own]) for own in self._series
        ]
        self.capacity = np.array([room.sum() for room in self._room])

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        shares = iter(apportion(cells, np.concatenate([self._room[j] for j in sensors]), rng))
        for sensor in sensors:
            for rows, share in zip(self._series[sensor], shares, strict=False):
                starts = np.arange(len(rows) - share + 1)
                keys = rng.gumbel(size=len(starts))
                if share and (log_odds := self.readings.log_odds_of(sensor, rows)) is not None:
                    keys += window_means(log_odds, starts, share)
                hidden[rows[keys.argmax() :][:share], sensor] = True
