"""Learn what is usual from one table, and find the faults in it, in later rows and in a stream."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastimpute.faults import drift, failures, jumps
from fastimpute.faults.response import changed_responses
from fastimpute.faults.search import SMOOTH, Doubt, Fault, LevelShift, Readings, Search, responses
from fastimpute.kernels import live_faults
from fastimpute.kernels.faults import weigh_steps
from fastimpute.kernels.live_faults import LAST, has_suspects
from fastimpute.kernels.policy import Bools, Floats, Ints, as_array
from fastimpute.kernels.usual import NEIGHBOURS, Usual
from fastimpute.tables.axis import Axis

__all__ = ["Detector", "Fault", "Findings", "Period", "Readings", "Review", "learn_detector"]

Period = tuple[int, int, int]  # a column, and the first and last row
_NAMES = "", failures.SPIKE, failures.FAR_VALUE, failures.FROZEN, jumps.STEP, failures.RESET
_TAIL_ROWS, _SAMPLE_ROWS = 128, 256
_FEW_ROWS = 48  # fewer can hold no drift, and are searched only if a reading is suspect


def state_after(values: Floats, at: Floats, sound: Floats, neighbours: Ints) -> Floats:
    """The running state after rows of `values`, of which `sound` lacks the void readings."""
    state, columns = np.zeros((live_faults.STATE_ROWS, values.shape[1])), np.arange(values.shape[1])
    if not len(at):
        state[[live_faults.LAST, live_faults.RAW]] = np.nan
        return state
    last, raw = (len(at) - 1 - np.argmin(np.isnan(v[::-1]), axis=0) for v in (sound, values))
    state[live_faults.LAST], state[live_faults.LAST_AT] = sound[last, columns], at[last]
    state[live_faults.THEIRS :] = sound[last, neighbours.T]
    state[live_faults.RAW], read = values[raw, columns], ~np.isnan(values)
    unbroken = np.logical_and.accumulate(((values == state[live_faults.RAW]) | ~read)[::-1])
    state[live_faults.RUN] = np.count_nonzero(unbroken & read[::-1], axis=0)
    repeats = np.count_nonzero(sound[1:] == sound[:-1], axis=0)
    state[live_faults.REPEATS] = (repeats + 1) / (read.sum(axis=0) + 2)
    return state


class Watch:
    """Judges one row at a time. `shift` and `variance` are what to add to each column's fill."""

    def __init__(self, usual: Usual, rules: Floats, state: Floats) -> None:
        self._usual, self._rules, self._state = usual, rules, state.copy()

    @property
    def shift(self) -> Floats:
        return self._state[live_faults.SHIFT]

    @property
    def variance(self) -> Floats:
        return self._state[live_faults.VARIANCE]

    @property
    def faults(self) -> dict[int, str]:
        """Those of the latest row, by column. A `spike` may be the start of a far value or step."""
        codes = self._state[live_faults.FAULT].astype(int).tolist()
        return {j: _NAMES[code] for j, code in enumerate(codes) if code}

    def step(self, row: Floats, at: float) -> bool:
        """Blank and level a row in place. Returns whether there is anything to restore or list."""
        return live_faults.watch_row(self._usual, self._rules, self._state, row, at)


class Findings(NamedTuple):
    """`faults` are in order of column and row. `steps` are those to level, on the axis `at`."""

    at: Floats
    faults: list[Fault]
    steps: Sequence[LevelShift] = ()
    doubts: Sequence[Doubt] = ()

    def level(self, values: Floats) -> None:
        """Take the steps out of `values` (rows, columns), in place."""
        for j in {step.column for step in self.steps}:
            values[:, j] -= self._shifts(j, self.at)

    def _shifts(self, j: int, at: Floats) -> Floats:
        """A column's height above the level that the models know."""
        before, after, size, past = np.array([s[1:5] for s in self.steps if s.column == j]).T
        knots = np.union1d(before, after)
        shifts = (np.clip((knots[:, None] - before) / (after - before), 0, 1) - past) @ size
        # Steps that cancel must leave the readings after them exactly as they were.
        return np.interp(at, knots, shifts * (abs(shifts) > 1e-12 * abs(size).sum()))

    def restore(self, rows: Ints, columns: Ints, fills: Floats) -> tuple[Floats, Floats]:
        """What to add to the `fills` of these cells, which are in order, and to their variances.

        Where two levels are possible, a third of the squared distance lets 95% bounds reach both.
        """
        shift, distance = np.zeros((2, len(rows)))
        stepped = {step.column for step in self.steps}
        for j in stepped | {doubt.column for doubt in self.doubts}:
            cells = np.flatnonzero(columns == j)
            at = self.at[rows[cells]]
            shift[cells] = self._shifts(j, at) if j in stepped else 0
            for step in (s for s in self.steps if s.column == j and not s.gradual):
                some = slice(at.searchsorted(step.before, "right"), at.searchsorted(step.after))
                passed = (at[some] - step.before) / (step.after - step.before)
                distance[cells[some]] = abs(step.size) * np.maximum(passed, 1 - passed)
            for _, start, end, size, level in (d for d in self.doubts if d.column == j):
                inside = cells[at.searchsorted(start, "right") : at.searchsorted(end)]
                reach = np.full(len(inside), size)
                if level is not None:
                    off = np.nan_to_num(fills[inside] + shift[inside] - level)
                    shift[inside] -= off - off.clip(-size, size)
                    reach = np.minimum(np.abs(off), 2 * size)
                distance[inside] = np.maximum(distance[inside], np.abs(reach))
        return shift, distance**2 / 3


def unconfirmed_by(
    steps: Sequence[LevelShift], usual: Usual, values: Floats, at: Floats
) -> list[Doubt]:
    """Where the neighbours of these steps were down, and have not shown whether they moved."""
    found = []
    for step in (step for step in steps if step.unconfirmed_for):
        j, end, later = step.column, step.after + step.unconfirmed_for, at >= step.after
        for k, response in zip(usual.neighbours[j].tolist(), responses(usual)[j], strict=True):
            read = ~np.isnan(values[:, k]) if end == np.inf else later & False
            if response and not read[later].any():
                found.append(Doubt(k, step.before, end, step.size * response))
            elif response and not read[~later].any():
                found.append(Doubt(k, -np.inf, step.after, step.size * response))
    return found


class Review(NamedTuple):
    """The user's verdicts, as rows of a table. `steps` may be our own, or be added by them."""

    rejected: Sequence[Period] = ()
    vouched: Sequence[Period] = ()
    steps: Sequence[Period] = ()

    def vouched_rows(self, column: int, rows: int) -> Bools:
        marked = np.zeros(rows, bool)
        for j, start, end in self.vouched:
            marked[start : end + 1] |= j == column
        return marked


_NO_REVIEW = Review()


def _search(
    table: Readings, usual: Usual | None, review: Review, is_chain: bool, is_few: bool = False
) -> Search:
    """Each search sees the table without the faults that those before it found."""
    search = Search(table, usual)
    failures.far_values(search)
    if table.ordered and len(table.values) > 1:
        if search.learns:
            search.learn_neighbours()
            if is_chain:  # each site has other slopes, so neighbours can only confirm
                search.usual.slopes[:] = np.arange(NEIGHBOURS + 1) == NEIGHBOURS
        failures.still_stretches(search)
        failures.rough_stretches(search)
        failures.dry_spells(search)
        failures.resets(search)
        jumps.jumps(search)
        if not (is_chain or is_few) and len(table.values) >= drift.FEWEST_ROWS:
            drift.drifts(search)
            changed_responses(search)
        for period in review.steps:
            _add_users_step(search, *period)
    for column, start, end in review.vouched:
        kept = []  # a void fault keeps its rows outside the period; any other is dropped whole
        for fault in search.faults:
            if fault.column != column or fault.end < start or end < fault.start:
                kept.append(fault)
            elif fault.void:
                parts = fault._replace(end=start - 1), fault._replace(start=end + 1)
                kept += [part for part in parts if part.start <= part.end]
        search.faults = kept
        vouched = column, search.at[start], search.at[end]
        search.doubts = [d for d in search.doubts if not _overlap(d, vouched)]
    search.faults.sort()
    return search


def _add_users_step(search: Search, j: int, start: int, end: int) -> None:
    """It is the largest change in its period, and the neighbours help to measure it."""
    rows, y = search.readings(j)
    first, last = rows.searchsorted([start, end]).tolist()
    first, last = max(first, 1), min(last, len(rows) - 1)
    is_found = any(
        f.column == j and f.start <= end and start <= f.end and f.name == jumps.STEP
        for f in search.faults
    )
    if first <= last and not is_found:
        k = first + np.argmax(np.abs(np.diff(y[first - 1 : last + 1])))
        step = np.array([[j, 0, rows[k - 1], rows[k], y[k] - y[k - 1], 0]])
        weigh_steps(search.Y, search.at, search.usual, step, np.zeros(1, bool))
        jumps.add_step(search, j, rows[k - 1 : k + 1], step[0, 4], "Added in the review.", 1)


@dataclass(frozen=True)
class Detector:
    """The fit's `steps` hold for rows on the same axis, and its `tail` leads into later rows.

    `state` is that of a stream after the tail. The `sample` of sound, levelled rows says what to
    expect of later ones.
    """

    usual: Usual
    kinds: list[str]
    ordered: bool
    steps: list[LevelShift]
    tail: Floats
    tail_at: Floats
    state: Floats
    sample: Floats
    sample_at: Floats

    @cached_property
    def _rules(self) -> Floats:
        """What makes a reading suspect, as the rows that `kernels/live_faults.py` names."""
        usual, kinds, ordered = self.usual, self.kinds, self.ordered
        counts = np.equal(kinds, "counter") & ordered
        rules = [
            np.isin(kinds, SMOOTH) & ordered,
            failures.fences(usual.range, kinds, ordered),
            np.where(counts, failures.least_fall(usual.resolution), np.inf),
            responses(usual).T,
        ]
        return as_array(np.vstack(rules))

    def watch(self) -> Watch:
        return Watch(self.usual, self._rules, self.state)

    def find(
        self, readings: Readings, review: Review = _NO_REVIEW, is_chain: bool = False
    ) -> Findings:
        """The faults of other rows. Steps are levelled to the end of the fit."""
        values, at = as_array(readings.values), as_array(readings.axis.at)
        dated = self.ordered and readings.axis.kind != "rows"
        follows = dated and len(at) and len(self.tail_at) and at[0] > self.tail_at[-1]
        lead, is_few = len(self.tail_at) if follows else 0, len(at) < _FEW_ROWS
        if is_few and not review.steps and (lead or not self.steps):
            state = self.state.copy() if lead else state_after(values[:0], at[:0], at, at)
            if not has_suspects(self.usual, self._rules, state, values.copy(), at):
                return Findings(at, [], (), unconfirmed_by(self.steps, self.usual, values, at))
        if lead:
            values, at = np.vstack([self.tail, values]), np.append(self.tail_at, at)
            review = Review(*([(j, a + lead, b + lead) for j, a, b in part] for part in review))
        table = readings._replace(
            values=values, axis=Axis(at, readings.axis.kind), ordered=self.ordered
        )
        search = _search(table, self.usual, review, is_chain, is_few)
        steps = self._steps_in(table, search.faults, dated, bool(lead))
        faults = [
            fault._replace(start=max(fault.start - lead, 0), end=fault.end - lead)
            for fault in search.faults
            if fault.end >= lead and fault.name != jumps.UNLISTED
        ]
        doubts = search.doubts + unconfirmed_by(steps, self.usual, values, at)
        return Findings(at[lead:], faults, steps, doubts)

    def _steps_in(
        self, table: Readings, faults: list[Fault], dated: bool, led: bool
    ) -> list[LevelShift]:
        """The fit's steps that hold for these rows, and the new ones among `faults`."""

        def is_among(step: LevelShift, others: list[LevelShift]) -> bool:
            return any(_overlap(step, other) and step.gradual == other.gradual for other in others)

        # Row numbers mean other times in another table, unless it shows the same step there.
        found = [step for fault in faults for step in fault.steps]
        known = [s for s in self.steps if is_among(s, found) or (dated and _holds_in(s, table))]
        new = []
        for fault in (
            f for f in faults if f.steps and not any(is_among(s, known) for s in f.steps)
        ):
            # Unless the tail leads into the rows, the models know the side that is nearer to it.
            height = table.values[fault.end, fault.column] - self.state[LAST, fault.column]
            past = not led and abs(height) < abs(height - fault.steps[0].size)
            new += [step._replace(past=bool(past)) for step in fault.steps]
        return known + new


def learn_detector(
    readings: Readings, review: Review = _NO_REVIEW, is_chain: bool = False
) -> tuple[Detector, Findings]:
    """The detector, and what it finds in its table. A chain of sites has no slow changes."""
    values, at = as_array(readings.values), as_array(readings.axis.at)
    table = readings._replace(values=values, axis=Axis(at, readings.axis.kind))
    search = _search(table, None, review, is_chain)
    usual, sound = search.usual, search.Y.T
    steps = [step._replace(past=True) for fault in search.faults for step in fault.steps]
    tail = slice(-_TAIL_ROWS if table.ordered else len(at), None)
    some = slice(None, None, (len(at) // _SAMPLE_ROWS) | 1)
    detector = Detector(
        usual=usual,
        kinds=list(table.kinds),
        ordered=table.ordered,
        steps=steps,
        tail=values[tail].copy(),
        tail_at=at[tail].copy(),
        state=state_after(values[tail], at[tail], sound[tail], usual.neighbours),
        sample=sound[some].copy(),
        sample_at=at[some].copy(),
    )
    doubts = search.doubts + unconfirmed_by(steps, usual, values, at)
    faults = [fault for fault in search.faults if fault.name != jumps.UNLISTED]
    return detector, Findings(at, faults, steps, doubts)


def _overlap(one: Sequence[Any], other: Sequence[Any]) -> bool:
    """Both begin with a column, a start and an end."""
    return bool(one[0] == other[0] and one[1] < other[2] and other[1] < one[2])


def _holds_in(step: LevelShift, table: Readings) -> bool:
    """False if the table was read on both sides of the step's time, and does not show it."""
    values, at = table.values[:, step.column], table.axis.at
    read = ~np.isnan(values)
    before, after = values[read & (at <= step.before)], values[read & (at >= step.after)]
    return (
        not (len(before) and len(after)) or (after[0] - before[-1]) * step.size > step.size**2 / 4
    )
