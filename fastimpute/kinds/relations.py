"""Orders and sums that every read row obeys, such as dew point ≤ temperature or shares of 100."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints

_FEWEST_ROWS = 30  # that obey a relation, before it is one
_MOST_COLUMNS = 200
_ROWS_TRIED = 256
_ORDERS_PER_COLUMN = 3  # the tightest; the others mostly follow from them
_TOGETHER = 0.9  # the spread of a difference, over that of unrelated columns
_PASSES = 4


class Relations(NamedTuple):
    """In each pair of `orders` the first column is at most the second. Each row of `signs` adds
    and subtracts some columns to give its entry of `totals`, to within its `slack`."""

    orders: Ints
    signs: Floats
    totals: Floats
    slack: Floats

    @classmethod
    def none(cls, columns: int) -> "Relations":
        return cls(np.empty((0, 2), np.int64), np.empty((0, columns)), np.empty(0), np.empty(0))

    def unbroken(self, values: Floats) -> "Relations":
        """Those that no reading of `values` (rows, columns) contradicts."""
        orders = [not (values[:, a] > values[:, b]).any() for a, b in self.orders.tolist()]
        sums = [not (np.abs(self._excess(k, values)) > s).any() for k, s in enumerate(self.slack)]
        return Relations(self.orders[orders], *(part[sums] for part in self[1:]))

    def are_strained(self, values: Floats) -> bool:
        """Whether `enforce` may have anything to do."""
        pairs = values.take(self.orders, axis=1)
        return len(self.signs) > 0 or bool(np.count_nonzero(pairs[..., 0] > pairs[..., 1]))

    def _excess(self, k: int, values: Floats) -> Floats:
        terms = np.flatnonzero(self.signs[k])
        return values[:, terms] @ self.signs[k, terms] - self.totals[k]

    def enforce(self, values: Floats, freedom: Floats, floor: Floats, ceiling: Floats) -> None:
        """Move cells of `values`, each by its share of the `freedom`, which is 0 for a reading."""
        for _ in range(_PASSES):
            for k, signs in enumerate(self.signs):
                terms = np.flatnonzero(signs)
                excess = np.nan_to_num(self._excess(k, values))[:, None] * signs[terms]
                room = np.where(excess > 0, values[:, terms] > floor[terms], True)
                room &= np.where(excess < 0, values[:, terms] < ceiling[terms], True)
                shares = freedom[:, terms] * room
                moved = values[:, terms] - excess * shares / (shares.sum(axis=1) + 1e-300)[:, None]
                moved = moved.clip(floor[terms], ceiling[terms])
                values[:, terms] = np.where(shares > 0, moved, values[:, terms])
            broken = False
            for a, b in self.orders.tolist():
                if len(rows := np.flatnonzero(values[:, a] > values[:, b])):
                    low, high, broken = values[rows, b], values[rows, a], True
                    share = freedom[rows, b] / (freedom[rows, a] + freedom[rows, b] + 1e-300)
                    met = np.where(freedom[rows, a] > 0, low + share * (high - low), high)
                    for j in (a, b):
                        values[rows, j] = np.where(freedom[rows, j] > 0, met, values[rows, j])
            if not broken and not len(self.signs):
                return


def _orders(sample: Floats) -> Ints:
    """Pairs in order that move together, and come close enough for a fill to cross."""
    read, columns = ~np.isnan(sample), np.ascontiguousarray(sample.T)
    shared = read.T.astype(np.float32) @ read.astype(np.float32)
    passes = np.array([(y > columns).any(axis=1) for y in columns])
    a, b = np.nonzero(~passes & (shared >= _FEWEST_ROWS) & ~np.eye(len(columns), dtype=bool))
    room = columns[b] - columns[a]
    closest = np.fmin.reduce(room, axis=1)
    # A spread is less than the range, and that rules out most pairs cheaply.
    near = closest <= (np.fmax.reduce(room, axis=1) - closest) / 2
    if not near.any():
        return np.empty((0, 2), np.int64)
    a, b, room, closest = a[near], b[near], room[near], closest[near]
    spread, unrelated = np.nanstd(room, axis=1), np.hypot(*np.nanstd(columns[[a, b]], axis=2))
    kept = (closest <= spread) & ((spread < _TOGETHER * unrelated) | (closest == 0))
    pairs = np.column_stack([a, b])[kept][np.lexsort((np.nanmean(room[kept], axis=1), a[kept]))]
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
    return pairs[ranks < _ORDERS_PER_COLUMN]


def _resolution(y: Floats) -> float:
    """The last decimal place that the readings use, or the precision of a float32."""
    for step in 10.0 ** -np.arange(7):
        if np.abs(y / step - np.rint(y / step)).max() < 1e-4:
            return float(step)
    return float(1e-6 * np.abs(y).max())


def _sums(complete: Floats) -> list[tuple[Floats, float, float]]:
    """Regress each column on those before it, and keep the fits whose coefficients are ±1."""
    centred, found = complete - complete.mean(axis=0), []
    free: list[int] = []
    gram, spread = centred.T @ centred, centred.std(axis=0)
    for j in np.flatnonzero(spread).tolist():
        among = gram[np.ix_(free, free)]
        beta = np.linalg.solve(among + 1e-12 * np.diag(among.diagonal()), gram[free, j])
        signs = np.zeros(len(gram))
        signs[free], signs[j] = np.rint(-beta), 1
        terms, totals = np.flatnonzero(signs), complete @ signs
        if len(terms) > 1 and np.abs(signs).max() == 1 and totals.std() < 0.1 * spread[terms].min():
            slack = sum(_resolution(complete[:, k]) for k in terms) * 0.5001
            total = float(np.median(totals))
            if np.abs(totals - total).max() <= slack:
                found.append(
                    (signs * np.sign(signs.sum() or 1), total * np.sign(signs.sum() or 1), slack)
                )
                continue
        free.append(j)
    return found


def learn_relations(values: Floats, columns: Ints) -> Relations:
    """Look among some `columns` of `values` (rows, columns)."""
    width = values.shape[1]
    if not 2 <= len(columns) <= _MOST_COLUMNS or len(values) < _FEWEST_ROWS:
        return Relations.none(width)
    thinned = values[:: len(values) // (16 * _ROWS_TRIED) + 1, columns]
    orders = columns[_orders(thinned[:: len(thinned) // _ROWS_TRIED + 1])]
    complete = thinned[~np.isnan(thinned).any(axis=1)]
    sums = _sums(complete) if len(complete) >= len(columns) + _FEWEST_ROWS / 2 else []
    signs, totals, slack = np.zeros((len(sums), width)), *np.zeros((2, len(sums)))
    for k, found in enumerate(sums):
        signs[k, columns], totals[k], slack[k] = found
    return Relations(orders, signs, totals, slack).unbroken(values)
