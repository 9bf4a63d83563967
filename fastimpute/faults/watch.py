"""Faults in a stream, as far as the rows so far can tell."""

import numpy as np

from fastimpute.faults import far_values, frozen, resets, spikes, steps
from fastimpute.faults.sensor import SMOOTH, Fault
from fastimpute.kernels.faults import live
from fastimpute.kernels.faults.thresholds import LEAST_UNEXPLAINED, Thresholds
from fastimpute.kernels.policy import Floats

_NAMES = {
    live.SPIKE: spikes.NAME,
    live.FAR: far_values.NAME,
    live.FROZEN: frozen.NAME,
    live.STEP: steps.NAME,
    live.RESET: resets.NAME,
}


def rules_for(usual: Thresholds, kinds: list[str], ordered: bool) -> Floats:
    """What makes a reading suspect, as the rows that `kernels/faults/live.py` names."""
    smooth, counts = np.isin(kinds, SMOOTH) & ordered, np.equal(kinds, "counter") & ordered
    least = np.minimum.reduce([usual.spike, usual.jump, usual.shift, usual.change[:, 0]])
    return np.vstack(
        [
            np.where(smooth, LEAST_UNEXPLAINED * least, np.inf),
            far_values.fences(usual.range, kinds, ordered),
            np.where(counts, resets.least_fall(usual.resolution), np.inf),
        ]
    )


def state_after(values: Floats, at: Floats, sound: Floats) -> Floats:
    """The running state after rows of `values`, of which `sound` lacks the void readings."""
    state, columns = np.zeros((live.STATE_ROWS, values.shape[1])), np.arange(values.shape[1])
    if not len(at):
        state[[live.LAST, live.RAW]] = np.nan
        return state
    last, raw = (len(at) - 1 - np.argmin(np.isnan(v[::-1]), axis=0) for v in (sound, values))
    state[live.LAST], state[live.LAST_AT] = sound[last, columns], at[last]
    state[live.RAW], read = values[raw, columns], ~np.isnan(values)
    unbroken = np.logical_and.accumulate(((values == state[live.RAW]) | ~read)[::-1])
    state[live.RUN] = np.count_nonzero(unbroken & read[::-1], axis=0)
    repeats = np.count_nonzero(sound[1:] == sound[:-1], axis=0)
    state[live.REPEATS] = (repeats + 1) / (read.sum(axis=0) + 2)
    changes = np.nan_to_num(np.abs(sound[1:] - sound[:-1]), copy=False)
    if len(changes) >= spikes.SURGES:
        state[live.SURGE] = np.partition(changes, -spikes.SURGES, axis=0)[-spikes.SURGES]
    return state


class Watch:
    """Judges one row at a time. `shift` and `variance` are what to add to each column's fill."""

    def __init__(self, usual: Thresholds, rules: Floats, state: Floats) -> None:
        self._usual, self._rules, self._state, self._rows = usual, rules, state.copy(), 0

    @property
    def shift(self) -> Floats:
        return self._state[live.SHIFT]

    @property
    def variance(self) -> Floats:
        return self._state[live.VARIANCE]

    @property
    def faults(self) -> list[Fault]:
        """Those that reach the latest row, counting rows from the first that was watched.

        A `spike` may turn out to be the start of a far value or a step, and is then named so.
        """
        codes, since = self._state[live.FAULT].astype(int), self._state[live.SINCE]
        return [
            Fault(j, max(int(since[j]), 0), self._rows - 1, _NAMES[code], code <= live.FROZEN)
            for j, code in enumerate(codes.tolist())
            if code
        ]

    def step(self, row: Floats, at: float) -> bool:
        """Blank and level a row in place. Returns whether there is anything to restore or list."""
        self._rows += 1
        return live.watch_row(self._usual, self._rules, self._state, row, at, self._rows - 1.0)
