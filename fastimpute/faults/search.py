"""What a search for faults is given, what it learns to be usual, and what it gives back."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fastimpute.kernels import usual as learning
from fastimpute.kernels.live_faults import AS_CLOSE
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.kernels.usual import LAGS, NEIGHBOURS, Usual
from fastimpute.tables.axis import Axis

BURST = "burst"
SMOOTH = ("continuous", "skewed")  # the kinds whose readings follow on from each other
RELATED, _BESIDE_BEST = 0.4, 0.6  # a related neighbour's likeness, and its share of the best
_FEWEST_EVENTS, _ON_TIME, _LATE = 5, 0.75, 0.1  # a schedule; months differ by under a tenth
_ALIKE = 0.2  # the least share of a change that a state's usual switch brings, to explain it
_FOR_RANGE, _FOR_NEIGHBOURS = 4096, 512  # rows
_COLUMNS_AT_ONCE, _CELLS_PER_TASK = 256, 500_000


class Readings(NamedTuple):
    """`values` (rows, columns) in the user's units, sorted along `axis`, with NaN for gaps.

    `kinds` names each column's kind, or is "" for a column that is no sensor.
    """

    values: Floats
    axis: Axis
    kinds: list[str]
    ordered: bool = True
    drivers: Sequence[int] = ()
    names: Sequence[Hashable] = ()


class LevelShift(NamedTuple):
    """A column's level rose by `size` between the readings at two times, at once or `gradual`ly.

    If it is `past`, the models know the later level. If the closest neighbours were down, they
    may have risen with it: it is `unconfirmed_for` that long along the axis.
    """

    column: int
    before: float
    after: float
    size: float
    past: bool = False
    unconfirmed_for: float = 0.0
    gradual: bool = False


Steps = Sequence[LevelShift]


class Doubt(NamedTuple):
    """A column's gaps between two times may lie `size` away from their fills, or else they are
    known to lie within `size` of a `level`."""

    column: int
    start: float
    end: float
    size: float
    level: float | None = None


class Fault(NamedTuple):
    """Rows `start` to `end` of a column, both included. If `void`, they carry no signal.

    `steps` are the changes of level to keep from the models. The `size` of a void fault is
    measured when it is listed.
    """

    column: int
    start: int
    end: int
    name: str
    void: bool
    reason: str = ""
    size: float = np.nan
    steps: Steps = ()


def nothing_usual(columns: int) -> Usual:
    """That under which nothing is a fault. A column stands in for the neighbours that it lacks."""
    return Usual(
        range=np.full((columns, 2), [-np.inf, np.inf]),
        top_code=np.full(columns, np.nan),
        spacing=np.ones(columns),
        resolution=np.full(columns, np.inf),
        change=np.full((columns, len(LAGS)), np.inf),
        neighbours=np.arange(columns).repeat(NEIGHBOURS).reshape(-1, NEIGHBOURS),
        likeness=np.zeros((columns, NEIGHBOURS)),
        slopes=np.zeros((columns, len(LAGS), 2**NEIGHBOURS, NEIGHBOURS + 1)),
        frozen=np.full(columns, np.inf),
        smoothing=np.zeros((columns, 2)),
        noise=np.full((columns, 3, 2), np.inf),
    )


def responses(usual: Usual) -> Floats:
    """How far each neighbour would move if a column truly rose by 1; 0 if it is unrelated."""
    strength, change = np.abs(usual.likeness), np.minimum(usual.change[:, 1:3].sum(axis=1), 1e150)
    related = strength > np.maximum(RELATED, _BESIDE_BEST * strength.max(axis=1))[:, None]
    return np.asarray(
        related * np.sign(usual.likeness) * change[usual.neighbours] / change[:, None]
    )


class Search:
    """A table under search. Y is its transpose, less the `faults` so far: without their void
    readings, and at the level of its last rows. Unless it is given what is `usual`, it learns."""

    def __init__(self, table: Readings, usual: Usual | None = None) -> None:
        self.table, self.at, self.learns = table, table.axis.at, usual is None
        self.usual = usual or nothing_usual(len(table.kinds))
        self.faults: list[Fault] = []
        self.doubts: list[Doubt] = []
        self.Y = table.values.T.copy()
        self.Y[self.columns_of("")] = np.nan
        if self.learns:
            sample = np.sort(self.Y[:, :: (len(self.at) // _FOR_RANGE) | 1])
            learning.learn_ranges(sample, self.usual.range, self.usual.resolution)

    def learn_neighbours(self) -> None:
        """They are the columns that change most alike. One that is often down ranks lower."""
        usual, columns = self.usual, len(self.Y)
        Z = np.zeros((2, columns, min(len(self.at), _FOR_NEIGHBOURS)), np.float32)
        learning.learn_changes(self.Y, self.at, usual, Z)
        Z /= np.sqrt(np.einsum("ajk,ajk->aj", Z, Z))[..., None] + 1e-12
        usable = usual.resolution < np.inf
        count = min(NEIGHBOURS, int(usable.sum()) - 1)
        for some in chunks(columns * (count > 0), _COLUMNS_AT_ONCE):
            likeness = Z[:, some] @ Z.transpose(0, 2, 1)
            # Rounding lets twins tie in any unit.
            score = np.where(usable, np.abs(likeness).sum(axis=0).round(4), -1)
            np.fill_diagonal(score[:, some], -1)
            usual.neighbours[some, :count] = best = np.argsort(-score, kind="stable")[:, :count]
            # Wild changes teach no slope, but sharing them is a likeness, in a long record.
            trust = len(self.at) / (len(self.at) + 8 * LAGS[2])
            usual.likeness[some, :count] = trust * np.take_along_axis(likeness[1], best, axis=1)
        learning.learn_slopes(self.Y, self.at, usual)

    def columns_of(self, *kinds: str) -> Ints:
        return np.array([j for j, kind in enumerate(self.table.kinds) if kind in kinds], np.int64)

    def run(self, kernel: Callable[..., int], columns: Ints) -> Floats:
        """What a kernel of `kernels/faults.py` finds in these columns, a row each."""

        def find(some: slice) -> Floats:
            found = np.empty((len(columns[some]) * (len(self.at) // 4 + 4), 6))
            return found[: kernel(self.Y, self.at, self.usual, columns[some], self.learns, found)]

        tasks = chunks(len(columns), _CELLS_PER_TASK // len(self.at) + 1)
        return np.vstack([np.empty((0, 6)), *run_tasks(find, tasks)])

    def readings(self, j: int) -> tuple[Ints, Floats]:
        """The rows in which column j was read, and those readings."""
        rows = np.flatnonzero(self.Y[j] == self.Y[j])
        return rows, self.Y[j, rows]

    def add(self, j: int, first: int, last: int, name: str, reason: str) -> None:
        """List a void fault."""
        self.faults.append(Fault(j, int(first), int(last), name, True, reason))
        self.Y[j, first : last + 1] = np.nan

    def follow(
        self, j: int, first: int, last: int, name: str, reason: str, size: float, steps: Steps = ()
    ) -> None:
        """List a fault whose readings carry signal, and take its `steps` out."""
        self.faults.append(Fault(j, int(first), int(last), name, False, reason, size, steps))
        for step in steps:
            ahead = self.at[: np.searchsorted(self.at, step.after)]
            self.Y[j, : len(ahead)] += np.interp(ahead, step[1:3], (step.size, 0))

    def follow_burst(self, j: int, ends: Ints, sizes: Floats, reason: str) -> None:
        """Level jumps of these `sizes`, between the rows `ends` (jumps, 2), to add up to nothing.
        A gap at either end is filled at the sound level, and its bounds reach the other."""
        self.doubts += [Doubt(j, self.at[a], self.at[b], sizes[0]) for a, b in ends[[0, -1]]]
        first, last = ends[0, 1], ends[-1, 0]
        ends[0, 0], ends[-1, 1] = first - 1, last + 1
        sizes[[0, -1]] -= sizes.sum() / 2
        up, *others = (self.step(j, a, b, size) for (a, b), size in zip(ends, sizes, strict=True))
        if self.unseen(j, *ends[0]) and self.unseen(j, *ends[-1]):
            up = up._replace(unconfirmed_for=others[-1].after - up.after)
        self.follow(j, first, last, BURST, reason, up.size, [up, *others])

    def step(self, j: int, before: int, row: int, size: float) -> LevelShift:
        return LevelShift(j, float(self.at[before]), float(self.at[row]), float(size))

    def start_of(self, j: int, before: int, row: int) -> int:
        """Where a jump between two rows is listed from: the first, if a gap lies between."""
        is_late = self.at[row] - self.at[before] > 1.5 * self.usual.spacing[j]
        return int(before if is_late or row - before > 1 else row)

    def names(self, columns: Ints | list[int]) -> str:
        return ", ".join(str(self.table.names[k] if self.table.names else k) for k in columns)

    def related(self, j: int) -> Ints:
        return np.asarray(self.usual.neighbours[j, np.abs(self.usual.likeness[j]) > RELATED])

    def witnesses(self, j: int, row: int) -> str:
        """A sentence on the related sensors that were read in this row."""
        read = self.names([k for k in self.related(j) if self.Y[k, row] == self.Y[k, row]])
        return f"Not shared by {read}." if read else "No related sensor was read then."

    def unseen(self, j: int, before: int, row: int) -> bool:
        """Whether a related neighbour was down at a jump, and none that is much closer saw it."""
        theirs, left = self.usual.neighbours[j], 1 - self.usual.likeness[j] ** 2
        down = np.isnan(self.Y[theirs, row] - self.Y[theirs, before])
        is_close = left < min(AS_CLOSE * left[~down].min(initial=np.inf), 1 - RELATED**2)
        return bool((down & is_close).any())

    def switched(self, j: int, at_rows: Ints) -> Bools:
        """Which jumps to these rows come with a switch of state, whose switches bring such."""
        is_switch = np.zeros(len(at_rows), bool)
        for k in self.columns_of("state"):
            rows, y = self.readings(j)
            places, sizes = np.searchsorted(rows, at_rows), np.abs(np.diff(y, prepend=y[0]))
            moves = np.abs(np.diff(self.Y[k, rows], prepend=self.Y[k, rows[0]]))
            # A state that was not read may have switched.
            if (along := moves[places] != 0).any() and (switches := moves > 0).any():
                is_switch |= along & (np.median(sizes[switches]) >= _ALIKE * sizes[places])
        return is_switch


def by_column(found: Floats) -> list[tuple[int, Floats]]:
    """The rows of a kernel's findings, for each column that has any."""
    starts = np.flatnonzero(found[1:, 0] != found[:-1, 0]) + 1
    return [(int(part[0, 0]), part) for part in np.split(found, starts) if len(part)]


def recurs_regularly(times: Floats) -> bool:
    """Whether events keep to a schedule, as a weekly flush or a total since midnight does."""
    if len(times) < _FEWEST_EVENTS:
        return False
    waits = np.diff(times)
    return bool(np.mean(np.abs(waits / np.median(waits) - 1) < _LATE) > _ON_TIME)
