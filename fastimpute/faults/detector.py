"""Learn what is usual from one table, and find the faults in it and in later rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from fastimpute.faults.findings import Findings, unconfirmed_by
from fastimpute.faults.search import Period, search
from fastimpute.faults.sensor import UNLISTED, Fault, Readings, Step
from fastimpute.faults.thresholds import learn_thresholds
from fastimpute.faults.watch import Watch, rules_for, state_after
from fastimpute.kernels.faults.live import LAST, find_suspects
from fastimpute.kernels.faults.thresholds import Thresholds
from fastimpute.kernels.policy import Floats, as_array
from fastimpute.tables.axis import Axis

__all__ = ["Detector", "Fault", "Findings", "Period", "Readings", "Watch", "learn_detector"]

_TAIL_ROWS, _RECENT_ROWS = 128, 768  # those that are kept, and those that prepare a stream
_FEW_ROWS = 48  # fewer can hold no drift, so only columns with a suspect reading are tested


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
    state: Annotated[Floats, "12 columns"]

    @cached_property
    def _rules(self) -> Floats:
        return rules_for(self.usual, self.kinds, self.ordered)

    def watch(self) -> Watch:
        return Watch(self.usual, self._rules, self.state)

    def find(self, readings: Readings, vouched: Sequence[Period] = ()) -> Findings:
        """The faults outside the `vouched` periods. Steps are levelled to the end of the fit."""
        values, at = as_array(readings.values), as_array(readings.axis.at)
        dated = self.ordered and readings.axis.kind != "rows"
        follows = dated and len(at) and len(self.tail_at) and at[0] > self.tail_at[-1]
        lead = len(self.tail_at) if follows else 0
        columns = np.arange(values.shape[1])
        if len(at) < _FEW_ROWS:
            state = self.state if lead else np.full_like(self.state, np.nan)
            count = find_suspects(values, self._rules, self.usual.frozen, state, columns)
            columns = columns[:count]
        if lead and not len(columns):
            return Findings(at, [], (), unconfirmed_by(self.steps, self.usual, values, at))
        if lead:
            values, at = np.vstack([self.tail, values]), np.append(self.tail_at, at)
        table = Readings(values, Axis(at, readings.axis.kind), readings.kinds, self.ordered)
        vouched = [(j, first + lead, last + lead) for j, first, last in vouched]
        faults = search(table, self.usual, columns.tolist(), vouched, len(at) - lead >= _FEW_ROWS)
        steps = self._steps_in(table, faults, dated, bool(lead))
        faults = [
            fault._replace(start=max(fault.start - lead, 0), end=fault.end - lead)
            for fault in faults
            if fault.end >= lead and fault.name != UNLISTED
        ]
        return Findings(at[lead:], faults, steps, unconfirmed_by(steps, self.usual, values, at))

    def _steps_in(self, table: Readings, faults: list[Fault], dated: bool, led: bool) -> list[Step]:
        """The fit's steps that hold for these rows, and the new ones among `faults`."""

        def is_among(step: Step, others: list[Step]) -> bool:
            return any(_overlap(step, other) for other in others)

        # Row numbers mean other times in another table, unless it shows the same step there.
        found = [step for fault in faults for step in fault.steps]
        known = [s for s in self.steps if (dated or is_among(s, found)) and _holds_in(s, table)]
        new = []
        for fault in (
            f for f in faults if f.steps and not any(is_among(s, known) for s in f.steps)
        ):
            # Unless the tail leads into the rows, the models know the side that is nearer to it.
            height = table.values[fault.end, fault.column] - self.state[LAST, fault.column]
            past = not led and abs(height) < abs(height - fault.steps[0].size)
            new += [step._replace(past=bool(past)) for step in fault.steps]
        return known + new


def learn_detector(readings: Readings, vouched: Sequence[Period] = ()) -> tuple[Detector, Findings]:
    """The detector, and what it finds in the table that it learnt from."""
    values, at = as_array(readings.values), as_array(readings.axis.at)
    table = Readings(values, Axis(at, readings.axis.kind), list(readings.kinds), readings.ordered)
    usual = learn_thresholds(table)
    faults = search(table, usual, range(values.shape[1]), vouched)
    steps = [step._replace(past=True) for fault in faults for step in fault.steps]
    faults = [fault for fault in faults if fault.name != UNLISTED]
    skipped = max(len(at) - _RECENT_ROWS, 0) if table.ordered else len(at)
    recent, sound = values[skipped:], values[skipped:].copy()
    for fault in (fault for fault in faults if fault.void and fault.end >= skipped):
        sound[max(fault.start - skipped, 0) : fault.end + 1 - skipped, fault.column] = np.nan
    Findings(at[skipped:], [], steps).level(sound)
    state = state_after(recent, at[skipped:], sound)
    tail, tail_at = recent[-_TAIL_ROWS:].copy(), at[skipped:][-_TAIL_ROWS:].copy()
    detector = Detector(usual, table.kinds, table.ordered, steps, tail, tail_at, state)
    return detector, Findings(at, faults, steps, unconfirmed_by(steps, usual, values, at))


def _overlap(step: Step, other: Step) -> bool:
    return step.column == other.column and step.before < other.after and other.before < step.after


def _holds_in(step: Step, table: Readings) -> bool:
    """False if the table was read on both sides of the step's time, and does not show it."""
    values, at = table.values[:, step.column], table.axis.at
    read = ~np.isnan(values)
    before, after = values[read & (at <= step.before)], values[read & (at >= step.after)]
    return (
        not (len(before) and len(after)) or (after[0] - before[-1]) * step.size > step.size**2 / 4
    )
