"""Gap patterns that treat each sensor apart. They count along its readings, not along rows."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from fastimpute.experiments.preparation import KEPT_READINGS
from fastimpute.experiments.specs import parse_spec
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.lazy import lookup
from fastimpute.messages import Message, Option
from fastimpute.options import check_count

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


PATTERNS = {
    "points": "fastimpute.experiments.patterns:Points",
    "runs": "fastimpute.experiments.patterns:Runs",
    "mixed": "fastimpute.experiments.patterns:Mixed",
    "block": "fastimpute.experiments.patterns:Block",
    "blackout": "fastimpute.experiments.patterns:Blackout",
    "copy": "fastimpute.experiments.patterns:Copy",
}
MECHANISMS = ("mcar", "mar", "mnar")


def _length_range(length: Any) -> tuple[int, int]:
    ends = length
    if isinstance(length, Integral):
        ends = (length, length)
    elif isinstance(length, str) and (match := re.fullmatch(r"(\d+)(?:-(\d+))?", length.strip())):
        ends = (int(match[1]), int(match[2] or match[1]))
    is_pair = isinstance(ends, tuple | list) and len(ends) == 2
    if not (is_pair and all(isinstance(end, Integral) for end in ends) and 1 <= ends[0] <= ends[1]):
        raise ValueError(
            Message(
                Option("length"), f" must be a count like 5 or a range like 3-5, not {length!r}."
            )
        )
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
        kind = lookup(PATTERNS, str(self.pattern), "pattern")
        if self.length is not None:
            if not kind.has_length:
                raise ValueError(f"The pattern {self.pattern!r} takes no length.")
            object.__setattr__(self, "length", _length_range(self.length))
        if not isinstance(self.concentrate, bool):
            check_count("concentrate", self.concentrate)
        if self.given is not None and self.mechanism == "mcar":
            object.__setattr__(self, "mechanism", "mar")
        if self.mechanism not in MECHANISMS:
            raise ValueError(
                f"Unknown mechanism {self.mechanism!r}. Choose from: {', '.join(MECHANISMS)}."
            )
        if self.given is not None and self.mechanism != "mar":
            raise ValueError(
                Message(Option("given"), " goes with ", Option("mechanism", "mar"), " only.")
            )
        if self.side not in ("high", "low"):
            raise ValueError(f"side must be 'high' or 'low', not {self.side!r}.")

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
    if not lookup(PATTERNS, str(options.get("pattern", "points")), "pattern").has_length:
        defaults.pop("length", None)
    return Gaps(**defaults | options)
