"""The patterns of gaps that an experiment can hide, and `Gaps`, which names one with its options.

Points, runs and blocks count along each sensor's readings. Blackouts and copies count along rows.
"""

import functools
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from fastimpute.experiments.preparation import KEPT_READINGS
from fastimpute.experiments.specs import parse_spec
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.messages import Message, Option
from fastimpute.options import check_choice, check_count
from fastimpute.tables.masks import find_outages, place_outages

MECHANISMS = ("mcar", "mar", "mnar")
_COPIED_SHARE = 0.7  # past this, a gap dropped at random mostly lands on other gaps
_TRIED_STARTS = 16


@dataclass
class Pattern:
    """Hides some of the `observed` cells (rows, sensors). `sites` has each row's site.

    `log_odds` is each cell's log-odds of being lost, or None if all are alike. `rows` holds each
    sensor's observed rows, `counts` their number, and `capacity` how many `draw` can surely hide.
    """

    observed: Bools
    log_odds: Floats | None
    length: tuple[int, int]
    sites: Ints | None
    has_length: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.rows = list(map(np.flatnonzero, self.observed.T))
        self.counts: Ints = self.observed.sum(axis=0)
        self.capacity = self._measure_capacity()

    def _measure_capacity(self) -> Ints:
        return self.counts - KEPT_READINGS

    def log_odds_of(self, sensor: int, rows: Ints) -> Floats | None:
        return None if self.log_odds is None else self.log_odds[rows, sensor]

    def least(self) -> int:
        """The fewest cells that can show the pattern."""
        return self.length[0] if self.has_length else 1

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
    shortest, longest = length
    room = size - KEPT_READINGS
    sure = (room - longest + 1) * shortest // (shortest + 1)
    return np.where(room >= shortest, np.maximum(sure, shortest), 0)


def lay_runs(
    size: int, wanted: int, length: tuple[int, int], log_odds: Floats | None, rng: Generator
) -> tuple[Ints, Ints]:
    """Starts and lengths of runs that never touch, in the order in which to use them.

    They cover `wanted` of `size` places, or as many as fit. With `log_odds`, the whole axis is
    laid with runs and the likeliest come first.
    """
    shortest = length[0]
    longest = min(length[1], size - KEPT_READINGS)
    most_runs = (wanted if log_odds is None else size) // shortest + 1
    lengths = rng.integers(shortest, longest + 1, most_runs)
    covered = lengths.cumsum()
    fitting = int((covered + np.arange(len(lengths)).clip(KEPT_READINGS) <= size).sum())
    count = min(fitting, int(covered.searchsorted(wanted)) + 1) if log_odds is None else fitting
    lengths = lengths[:count]
    covered = covered[:count]
    # Put each run in a different slot between kept readings, so all layouts are equally likely.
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


class PointPattern(Pattern):
    """Readings lost one by one. Some fall side by side."""

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        room = self.capacity[sensors] - hidden.sum(axis=0)[sensors]
        for sensor, share in zip(sensors, apportion(cells, room, rng), strict=True):
            rows = self.rows[sensor]
            rows = rows[~hidden[rows, sensor]]
            log_odds = self.log_odds_of(sensor, rows)
            size = len(rows)
            keys = rng.random(size) if log_odds is None else -log_odds - rng.gumbel(size=size)
            hidden[rows[keys.argpartition(share)[:share]], sensor] = True


class RunPattern(Pattern):
    """Runs with at least one reading between them. The last is cut short to meet the rate."""

    has_length = True

    def _measure_capacity(self) -> Ints:
        return run_capacity(self.counts, self.length)

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        capacity = self.capacity[sensors]
        later = (capacity.sum() - capacity.cumsum()).tolist()
        owed = 0  # whole runs miss a sensor's share, and the next sensor makes up for it
        shares = apportion(cells, capacity, rng)
        for sensor, share, rest in zip(sensors, shares, later, strict=True):
            owed += share
            needed = cells - rest
            if owed <= 0 or self.capacity[sensor] == 0:
                continue
            rows = self.rows[sensor]
            log_odds = self.log_odds_of(sensor, rows)
            starts, lengths = lay_runs(len(rows), owed, self.length, log_odds, rng)
            totals = np.concatenate([[0], lengths.cumsum()])
            totals = totals[totals >= needed]
            taken = min(int(totals[np.abs(totals - owed).argmin()]), cells)
            hidden[rows[places_of(starts, lengths)[:taken]], sensor] = True
            owed -= taken
            cells -= taken


class MixedPattern(PointPattern):
    """Half the cells in runs, and half as points."""

    has_length = True

    def _measure_capacity(self) -> Ints:
        self._runs = RunPattern(self.observed, self.log_odds, self.length, self.sites)
        return np.minimum(super()._measure_capacity(), 2 * self._runs.capacity)

    def least(self) -> int:
        return 2 * self._runs.least()

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        self._runs.draw(hidden, sensors, cells // 2, rng)
        super().draw(hidden, sensors, cells - cells // 2, rng)


class BlockPattern(Pattern):
    """One long gap in each sensor of each site, at independent times."""

    def _measure_capacity(self) -> Ints:
        sites = self.sites
        self._series = [
            [rows] if sites is None else np.split(rows, np.flatnonzero(np.diff(sites[rows])) + 1)
            for rows in self.rows
        ]
        self._room = [
            np.array([max(len(rows) - KEPT_READINGS, 0) for rows in by_site])
            for by_site in self._series
        ]
        return np.array([room.sum() for room in self._room])

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        shares = iter(apportion(cells, np.concatenate([self._room[j] for j in sensors]), rng))
        for sensor in sensors:
            for rows, share in zip(self._series[sensor], shares, strict=False):
                starts = np.arange(len(rows) - share + 1)
                keys = rng.gumbel(size=len(starts))
                if share and (log_odds := self.log_odds_of(sensor, rows)) is not None:
                    keys += window_means(log_odds, starts, share)
                hidden[rows[keys.argmax() :][:share], sensor] = True


class BlackoutPattern(Pattern):
    """Runs of rows in which every sensor is down. The rate is met to the nearest row."""

    has_length = True

    def _measure_capacity(self) -> Ints:
        rows = np.count_nonzero(self.observed.any(axis=1))
        return self.counts * run_capacity(np.array(rows), self.length) // rows

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        observed = self.observed[:, sensors]
        rows = np.flatnonzero(observed.any(axis=1))
        log_odds = self.log_odds
        if log_odds is not None:
            log_odds = log_odds[np.ix_(rows, sensors)].mean(axis=1)
        # Rows differ in their number of readings, so lay more than enough.
        wanted = 3 * cells * len(rows) // int(observed.sum()) + 1
        length = (min(self.length[0], len(rows) - KEPT_READINGS), self.length[1])
        rows = rows[places_of(*lay_runs(len(rows), wanted, length, log_odds, rng))]
        lost = observed[rows]
        lost &= lost.cumsum(axis=0) <= self.counts[sensors] - KEPT_READINGS
        count = np.abs(lost.sum(axis=1).cumsum() - cells).argmin() + 1
        hidden[np.ix_(rows[:count], sensors)] = lost[:count]


class CopyPattern(Pattern):
    """The table's real gaps, moved to other rows. Gaps that began together move together.

    A gap stays in its sensor while that has room.
    """

    def _measure_capacity(self) -> Ints:
        self._outages = find_outages(~self.observed)
        if not self._outages:
            raise ValueError("its sensors have no gaps of their own to copy")
        share = (_COPIED_SHARE * self.counts).astype(np.int64)
        return np.minimum(share, super()._measure_capacity())

    def _start(self, sensor: int, length: int, rng: Generator) -> int:
        """A row from which a gap covers a reading of `sensor`."""
        rows = self.rows[sensor]
        tried = rows[rng.integers(len(rows), size=_TRIED_STARTS)]
        log_odds = self.log_odds_of(sensor, tried)
        row = tried[0 if log_odds is None else np.argmax(log_odds + rng.gumbel(size=_TRIED_STARTS))]
        return min(max(row - int(rng.integers(length)), 0), len(self.observed) - length)

    def draw(self, hidden: Bools, sensors: Ints, cells: int, rng: Generator) -> None:
        room = {int(sensor): int(self.capacity[sensor]) for sensor in sensors}
        start = functools.partial(self._start, rng=rng)
        hidden |= place_outages(self._outages, self.observed, room, cells, start, rng)


PATTERNS: dict[str, type[Pattern]] = {
    "points": PointPattern,
    "runs": RunPattern,
    "mixed": MixedPattern,
    "block": BlockPattern,
    "blackout": BlackoutPattern,
    "copy": CopyPattern,
}


def _length_range(length: Any) -> tuple[int, int]:
    ends = length
    if isinstance(length, Integral):
        ends = (length, length)
    elif isinstance(length, str) and (match := re.fullmatch(r"(\d+)(?:-(\d+))?", length.strip())):
        ends = (int(match[1]), int(match[2] or match[1]))
    is_pair = isinstance(ends, tuple | list) and len(ends) == 2
    if not (is_pair and all(isinstance(end, Integral) for end in ends) and 1 <= ends[0] <= ends[1]):
        cause = f" must be a count like 5 or a range like 3-5, not {length!r}."
        raise ValueError(Message(Option("length"), cause))
    return int(ends[0]), int(ends[1])


@dataclass(frozen=True)
class Gaps:
    """Which readings an experiment hides.

    Parameters
    ----------
    pattern : "points", "runs", "mixed", "block", "blackout" or "copy"
    length : int or (shortest, longest), optional
        Readings in a run; 3 to 10 by default. For "runs", "mixed" and "blackout".
    concentrate : bool or int
        Put all the gaps in a few sensors, or in this many, drawn anew for each mask.
    mechanism : "mcar", "mar" or "mnar"
        Completely at random; likelier where the column `given` is extreme; or where the
        sensor's own value is, as when it goes out of range.
    given : column label, optional
        For "mar", which it implies. It is never hidden. By default the first numeric driver,
        or else the first sensor.
    side : "high" or "low"
        The extreme that loses readings.

    >>> Gaps("runs", length=(3, 5), concentrate=True).label
    'runs:length=3-5:concentrate=true'
    """

    pattern: str = "points"
    length: Any = None
    concentrate: bool | int = False
    mechanism: str = "mcar"
    given: Hashable = None
    side: str = "high"

    def __post_init__(self) -> None:
        check_choice("pattern", self.pattern, list(PATTERNS))
        if self.length is not None:
            if not PATTERNS[self.pattern].has_length:
                raise ValueError(f"The pattern {self.pattern!r} takes no length.")
            object.__setattr__(self, "length", _length_range(self.length))
        if not isinstance(self.concentrate, bool):
            check_count("concentrate", self.concentrate)
        if self.given is not None and self.mechanism == "mcar":
            object.__setattr__(self, "mechanism", "mar")
        check_choice("mechanism", self.mechanism, MECHANISMS)
        if self.given is not None and self.mechanism != "mar":
            mar = Option("mechanism", "mar")
            raise ValueError(Message(Option("given"), " goes with ", mar, " only."))
        check_choice("side", self.side, ("high", "low"))

    @property
    def label(self) -> str:
        """The spec that names these gaps in results."""
        parts = [self.pattern]
        for option in fields(self)[1:]:
            value = getattr(self, option.name)
            if value is option.default or (isinstance(value, str) and value == option.default):
                continue
            if option.name == "length":
                value = "-".join(map(str, dict.fromkeys(value)))
            parts.append(f"{option.name}={'true' if value is True else value}")
        return ":".join(parts)


def as_gaps(given: "Gaps | str | Mapping[str, Any]", /, **defaults: Any) -> Gaps:
    """Read a spec or a mapping. `defaults` fill the options that it leaves out and can take."""
    if isinstance(given, Gaps):
        return given
    if isinstance(given, Mapping):
        options = dict(given)
    else:
        pattern, options = parse_spec(str(given))
        options["pattern"] = pattern.lower()
    known = [option.name for option in fields(Gaps)]
    for name in options.keys() - set(known):
        raise ValueError(f"A pattern has no option {name!r}. It has: {', '.join(known[1:])}.")
    if not PATTERNS.get(str(options.get("pattern")), Pattern).has_length:
        defaults.pop("length", None)
    return Gaps(**defaults | options)
