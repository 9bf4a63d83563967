"""Switches, setpoints and class codes: columns that take one of a few values."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastimpute.kernels.guesses import Traits
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.base import FEWEST_READINGS, Decoded, Encoded, Kind, Variable
from fastimpute.tables.table import Table
from fastimpute.tables.words import names_amount

_MOST_STATES = 10
_MOST_DECLARED = 256
_ROWS_TRIED = 256
_FINE_GRID = 0.02  # values this close, for their size, are one quantity that is read coarsely
_TAPER = 0.2  # of the commonest value's count, under which the end of a scale is a tail
_SURE = 3.0  # expected errors by which a fill must pass every state, to be a new one


def _is_coarse(column: Variable, values: Floats, counts: Ints) -> bool:
    """Whether a few values are the steps of one quantity, such as the tips of a rain gauge."""
    steps = np.diff(values)
    if column.is_graded or (column.ordered and names_amount(column.name)):
        return True
    tails = counts[[0, -1]] < _TAPER * counts.max()
    if (values % 1 == 0).all() and np.abs(values).max() <= _MOST_STATES:
        is_bell = tails.all() and np.count_nonzero(np.diff(np.diff(counts) > 0)) == 1
        return bool(column.ordered and len(values) >= 5 and is_bell)
    notches = steps / steps.min()
    is_even = np.abs(notches - notches.round()).max() < 0.05 and np.median(notches) < 1.6
    is_scale = is_even and tails.any() and len(values) >= (3 if steps.min() < 1 else 5)
    return bool(is_scale or steps.max() < _FINE_GRID * np.abs(values).min())


@dataclass(frozen=True)
class State(Kind):
    """The `values`, their `shares`, and how often per unit of the axis the state is drawn anew.

    The models see the value itself or, `as_label`, its place among the values. A kind that
    was inferred `may_grow` by a value that the other sensors point to.
    """

    name = "state"
    bounded = open_ended = True
    additive = False

    values: Floats
    shares: Floats
    turnover: float
    as_label: bool = False
    may_grow: bool = False

    @property
    def encoded(self) -> bool:
        return self.as_label

    @property
    def n_labels(self) -> int:
        return len(self.values) * self.as_label

    @classmethod
    def suspects(cls, table: Table, traits: Traits) -> Bools:
        sample = np.sort(table.values[:: (len(table.values) // _ROWS_TRIED) | 1].T)
        is_few = np.count_nonzero(np.diff(sample) > 0, axis=1) < 2 * _MOST_STATES
        return is_few & (table.summary.low < table.summary.high)

    @classmethod
    def recognise(cls, column: Variable) -> bool:
        values, counts = column.distinct
        states, once = values[counts > 1], values[counts == 1]
        fewest = FEWEST_READINGS + 3 * len(states)
        if not 2 <= len(states) <= _MOST_STATES or len(column.rows) < fewest:
            return False
        # A value that was read once hints at others unseen, unless it is a fault.
        if (np.abs(once - states.mean()) < 5 * np.ptp(states)).any() or len(once) > len(states):
            return False
        return not _is_coarse(column, states, counts[counts > 1])

    @classmethod
    def learn(cls, column: Variable) -> Self:
        values, counts = column.distinct
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_DECLARED])
        values, shares, turnover = values[kept], counts[kept] / counts[kept].sum(), np.inf
        if column.ordered and len(values) > 1:
            switches = np.count_nonzero(column.changes) / (1 - shares @ shares)
            turnover = switches / column.waits.sum()
        return cls(values, shares, float(turnover))

    def admits(self, readings: Any, previous: Any) -> Any:
        return self.values.take(self.values.searchsorted(readings), mode="clip") == readings

    def encode(self, column: Variable) -> Floats:
        codes = np.searchsorted(self.values, column.y)
        return np.where(self.values.take(codes, mode="clip") == column.y, codes, np.nan)[None]

    def _with_states_of(self, column: Variable) -> Self:
        """With any states that came after the fit, each as common as the rarest before."""
        seen = np.append(column.readings, column.last[0])
        new = np.unique(seen[~self.admits(seen, None) & ~np.isnan(seen)])
        if self.as_label or not 0 < len(new) <= _MOST_DECLARED:
            return self
        values = np.append(self.values, new)
        shares = np.append(self.shares, np.full(len(new), self.shares.min()))[values.argsort()]
        return replace(self, values=np.sort(values), shares=shares / shares.sum())

    def _chances(self, column: Variable, prediction: Encoded) -> Floats:
        """(gaps, states), up to a factor for each gap."""
        mean, sd = prediction.values[0, :, None], prediction.sd[0, :, None]
        if self.as_label:
            chosen, sure = mean == np.arange(len(self.values)), prediction.confidence[0, :, None]
            others = ~chosen * self.shares
            others *= (1 - sure) / others.sum(axis=1, keepdims=True)
            return np.where(chosen, sure, np.minimum(others, 0.99 * sure))
        if len(self.values) == 2:  # the mean of a switch is a probability
            high = ((mean - self.values[0]) / np.ptp(self.values)).clip(0.01, 0.99)
            return np.hstack([1 - high, high])
        sd = np.fmax(sd, np.diff(self.values).min(initial=np.ptp(self.values) + 1) / 4)
        misfit = ((self.values - mean) / sd) ** 2 / 2
        chances = np.exp(misfit.min(axis=1, keepdims=True) - misfit) + 1e-3 * self.shares
        # Codes need have no order: between a 1 and a 3 lies no 2. So a Markov chain has its say.
        ends = column.ends
        for end, wait in ((ends.start, ends.back), (ends.end, ends.ahead)):
            stays = np.exp(-(self.turnover + 1e-300) * wait)[:, None]
            chances *= stays * (end[:, None] == self.values) / self.shares + 1 - 0.99 * stays
        return chances

    def decode(self, column: Variable, prediction: Encoded, level: float) -> Decoded:
        """The likeliest state. The bounds span the likeliest ones that add up to `level`."""
        if (widened := self._with_states_of(column)) is not self:
            return widened.decode(column, prediction, level)
        chances = self._chances(column, prediction)
        chances /= chances.sum(axis=1, keepdims=True)
        order = np.argsort(-chances, axis=1, kind="stable")
        ranked, states = np.take_along_axis(chances, order, 1), self.values[order]
        likely = np.where(np.cumsum(ranked, axis=1) - ranked < level, states, states[:, :1])
        values = np.where(np.isnan(ranked[:, 0]), np.nan, states[:, 0])
        sd = np.sqrt((ranked * (states - states[:, :1]) ** 2).sum(axis=1))
        lower, upper, confidence = likely.min(axis=1), likely.max(axis=1), ranked[:, 0]
        # The other sensors may point well past every state that was read, to a new one.
        mean, step = prediction.values[0], np.ptp(self.values) / max(len(self.values) - 1, 1)
        beyond = np.abs(mean - mean.clip(self.values[0], self.values[-1])) * (not self.as_label)
        is_new = beyond > np.fmax(step, prediction.sd[0]) / 2
        lower[is_new] = np.fmin(lower, np.fmin(mean, prediction.lower[0]))[is_new]
        upper[is_new] = np.fmax(upper, np.fmax(mean, prediction.upper[0]))[is_new]
        sd, confidence = np.hypot(sd, beyond * is_new), np.where(is_new, confidence / 2, confidence)
        if self.may_grow and len(self.values) > 2:
            is_sure = is_new & (beyond > _SURE * prediction.sd[0])
            values[is_sure] += np.rint((mean - values)[is_sure] / step) * step
            lower, upper = np.minimum(lower, values), np.maximum(upper, values)
        return Decoded(values, lower, upper, sd, confidence, is_new)

    def draw(self, column: Variable, prediction: Encoded, drawn: Floats) -> Floats:
        """A draw's rank among all possible ones picks its state, so each comes by its chance."""
        from scipy.special import ndtr

        if (widened := self._with_states_of(column)) is not self:
            return widened.draw(column, prediction, drawn)
        if self.as_label:
            return np.append(self.values, np.nan)[np.nan_to_num(drawn[0], nan=-1).astype(np.int64)]
        ranks = ndtr(prediction.scores(drawn)[0])[:, None]
        chances = np.cumsum(self._chances(column, prediction), axis=1)
        return self.values[np.sum(ranks * chances[:, -1:] > chances[:, :-1], axis=1)] + 0 * drawn[0]
