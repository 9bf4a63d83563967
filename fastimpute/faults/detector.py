"""Learn what is usual from one table, and find the faults in it and in later rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from fastimpute.faults import drift
from fastimpute.faults.far_values import far_values
from fastimpute.faults.findings import Findings
from fastimpute.faults.frozen import frozen_runs
from fastimpute.faults.resets import resets
from fastimpute.faults.sensor import Fault, Readings, Sensor, Step
from fastimpute.faults.spikes import spikes
from fastimpute.faults.steps import steps
from fastimpute.faults.thresholds import learn_thresholds
from fastimpute.faults.watch import Watch, rules_for, state_after
from fastimpute.kernels.faults import live
from fastimpute.kernels.faults.thresholds import Thresholds
from fastimpute.kernels.policy import Floats, as_array
from fastimpute.tables.axis import Axis

__all__ = ["Detector", "Fault", "Findings", "Readings", "Watch", "learn_detector"]

Period = tuple[int, int, int]  # a column, and the first and last row

# Each test sees a sensor without the faults that those before it found.
TESTS: tuple[Callable[[Sensor], Iterator[Fault]], ...] = (
    far_values,
    frozen_runs,
    resets,
    spikes,
    steps,
)
_TAIL_ROWS = 128


@dataclass(frozen=True)
class Detector:
    """The fit's `steps` hold for rows on the same axis, and its `tail` leads into later rows.

    `state` is that of a stream after the tail.
    """

    usual: Thresholds
    kinds: Annotated[list[str], "columns"]
    ordered: bool
    steps: list[Step]
    tail: Annotated[Floats, "tail columns"]
    tail_at: Annotated[Floats, "tail"]
    state: Annotated[Floats, "11 columns"]

    @cached_property
    def _rules(self) -> Floats:
        return rules_for(self.usual, self.kinds, self.ordered)

    def watch(self) -> Watch:
        return Watch(self.usual, self._rules, self.state)

    def find(self, readings: Readings, vouched: Sequence[Period] = ()) -> Findings:
        """The faults outside the `vouched` periods. Steps are levelled to the end of the fit."""
        values, axis = as_array(readings.values), readings.axis
        at, dated = as_array(axis.at), axis.kind != "rows" and self.ordered
        if not len(at):
            return Findings(at)
        follows = dated and at[0] > self.tail_at[-1]
        state = self.state if follows else np.full_like(self.state, np.nan)
        columns = np.arange(values.shape[1])
        if len(at) < drift.FEWEST_ROWS // 2:
            columns = columns[: live.find_suspects(values, self._rules, state, columns)]
        if follows and not len(columns):
            return Findings(at, unconfirmed=self._unconfirmed(self.steps, values, at))
        lead = len(self.tail) if follows else 0
        if follows:
            values, axis = (
                np.vstack([self.tail, values]),
                Axis(np.append(self.tail_at, at), axis.kind),
            )
        table = Readings(values, Axis(as_array(axis.at), axis.kind), self.kinds, self.ordered)
        vouched = [(j, start + lead, end + lead) for j, start, end in vouched]
        faults = _search(table, self.usual, columns.tolist(), vouched)
        found = [step for fault in faults for step in fault.steps]
        known = [step for step in self.steps if dated and _holds_in(step, table)]
        new = [step for step in found if not any(_is_same(step, other) for other in known)]
        if not dated or not follows:
            new = [step._replace(past=not dated or step.after <= self.tail_at[-1]) for step in new]
        faults = [
            fault._replace(start=max(fault.start - lead, 0), end=fault.end - lead)
            for fault in faults
            if fault.end >= lead
        ]
        return Findings(
            at, faults, known + new, self._unconfirmed(known + new, values, table.axis.at)
        )

    def _unconfirmed(self, steps: list[Step], values: Floats, at: Floats) -> list[Step]:
        """What each step would have added to the neighbours that were read on one side only."""
        shared = []
        for step in (step for step in steps if step.unread):
            later = at >= step.after
            for n, k in enumerate(self.usual.neighbours[step.column].tolist()):
                r, slope = (
                    self.usual.correlations[step.column, n, 1],
                    self.usual.slopes[step.column, n, 1],
                )
                read = ~np.isnan(values[:, k])
                if r and not (read[later].any() and (read[~later].any() or later.all())):
                    size = step.size * r / slope * min(1.5 * abs(r), 1)
                    shared.append(Step(k, step.before, step.after, size, bool(read[later].any())))
        return shared


def learn_detector(readings: Readings, vouched: Sequence[Period] = ()) -> tuple[Detector, Findings]:
    """The detector, and what it finds in the table that it learnt from."""
    values, at = as_array(readings.values), as_array(readings.axis.at)
    table = Readings(values, Axis(at, readings.axis.kind), list(readings.kinds), readings.ordered)
    usual = learn_thresholds(table)
    faults = _search(table, usual, range(values.shape[1]), vouched)
    found = [step._replace(past=True) for fault in faults for step in fault.steps]
    tail, tail_at = values[-_TAIL_ROWS:].copy(), at[-_TAIL_ROWS:].copy()
    sound, skipped = tail.copy(), len(at) - len(tail)
    for fault in (fault for fault in faults if fault.void and fault.end >= skipped):
        sound[max(fault.start - skipped, 0) : fault.end + 1 - skipped, fault.column] = np.nan
    Findings(tail_at, steps=found).level(sound)
    state = state_after(tail, tail_at, sound)
    detector = Detector(usual, table.kinds, table.ordered, found, tail, tail_at, state)
    return detector, Findings(at, faults, found, detector._unconfirmed(found, values, at))


def _search(
    table: Readings, usual: Thresholds, columns: Sequence[int], vouched: Sequence[Period]
) -> list[Fault]:
    faults: list[Fault] = []
    means = np.full((len(table.kinds), drift.BLOCKS), np.nan)
    for j in (j for j in columns if table.kinds[j]):
        sensor = Sensor.of(table, usual, j)
        for test in TESTS:
            if found := _outside(vouched, list(test(sensor))):
                sensor = sensor.without(found)
                faults += found
        means[j] = drift.means_of(sensor)
    if table.ordered and len(table.values) >= drift.FEWEST_ROWS:
        faults += _outside(vouched, list(drift.drifts(table, usual, means)))
    return sorted(faults)


def _outside(vouched: Sequence[Period], faults: list[Fault]) -> list[Fault]:
    """A void fault keeps its rows outside the vouched periods; any other is dropped whole."""
    for column, start, end in vouched:
        kept = []
        for fault in faults:
            if fault.column != column or fault.end < start or end < fault.start:
                kept.append(fault)
            elif fault.void:
                parts = fault._replace(end=start - 1), fault._replace(start=end + 1)
                kept += [part for part in parts if part.start <= part.end]
        faults = kept
    return faults


def _is_same(step: Step, other: Step) -> bool:
    return step.column == other.column and step.before < other.after and other.before < step.after


def _holds_in(step: Step, table: Readings) -> bool:
    """False if the table was read on both sides of the step's time, and does not show it."""
    values, at = table.values[:, step.column], table.axis.at
    read = ~np.isnan(values)
    before, after = values[read & (at <= step.before)], values[read & (at >= step.after)]
    return not (len(before) and len(after)) or (after[0] - before[-1]) / step.size > 0.5
