"""Orders and sums that every read row obeys, such as dew point ≤ temperature or shares of 100."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.columns import summarise
from fastimpute.kernels.policy import Bools, Floats, Ints

_FEWEST_ROWS = 30  # that obey a relation, before it is one
_MOST_COLUMNS = 200
_ROWS_TRIED = 256
_ORDERS_PER_COLUMN = 3  # the tightest; the others mostly follow from them
_TOGETHER = 0.9  # the spread of a difference, over that of unrelated columns
_NEAR = 5.0  # SDs of both columns, past which their means are too far apart for them to meet
_PASSES = 4
# Expected errors by which fills must cross for an order to yield: one that the readings merely
# keep, and one that they press against, as dew point does against temperature.
_LOOSE, _FIRM = 2.0, 10.0
_TOUCH, _PRESSED = 0.1, 0.02  # in SDs of the room between two columns, and as a share of rows


class Relations(NamedTuple):
    """In each pair of `orders` the first column is at most the second. Each row of `signs` adds
    and subtracts some columns to give its entry of `totals`, to within its `slack`.

    An order yields to fills that cross by more than `patience` times their expected error.
    """

    orders: Ints
    signs: Floats
    totals: Floats
    slack: Floats
    patience: Floats | None = None

    @classmethod
    def none(cls, columns: int) -> "Relations":
        return cls(np.empty((0, 2), np.int64), np.empty((0, columns)), np.empty(0), np.empty(0))

    def unbroken(self, values: Floats) -> "Relations":
        """Those that no reading of `values` (rows, columns) contradicts."""
        orders = [not (values[:, a] > values[:, b]).any() for a, b in self.orders.tolist()]
        sums = [not (np.abs(self._excess(k, values)) > s).any() for k, s in enumerate(self.slack)]
        patience = None if self.patience is None else self.patience[orders]
        of_sums = self.signs[sums], self.totals[sums], self.slack[sums]
        return Relations(self.orders[orders], *of_sums, patience)

    def crossed(self, values: Floats) -> Bools:
        """Which orders some row breaks."""
        pairs = values.take(self.orders, axis=1)
        return np.asarray((pairs[..., 0] > pairs[..., 1]).any(axis=0))

    def are_strained(self, values: Floats) -> bool:
        """Whether `enforce` may have anything to do."""
        return len(self.signs) > 0 or bool(np.count_nonzero(self.crossed(values)))

    def _excess(self, k: int, values: Floats) -> Floats:
        terms = np.flatnonzero(self.signs[k])
        return values[:, terms] @ self.signs[k, terms] - self.totals[k]

    def enforce(self, values: Floats, sd: Floats, freedom: Floats, limits: Floats) -> None:
        """Move cells of `values`, each by its share of the `freedom`. That and the expected error
        `sd` are 0 for a reading. No sum moves a cell past the `limits` (2, columns)."""
        floor, ceiling = limits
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
            for k in np.flatnonzero(self.crossed(values)).tolist():
                a, b = self.orders[k]
                rows = np.flatnonzero(values[:, a] > values[:, b])
                if self.patience is not None:
                    doubt = self.patience[k] * np.hypot(sd[rows, a], sd[rows, b])
                    rows = rows[values[rows, a] - values[rows, b] <= doubt]
                if len(rows):
                    low, high, broken = values[rows, b], values[rows, a], True
                    share = freedom[rows, b] / (freedom[rows, a] + freedom[rows, b] + 1e-300)
                    met = np.where(freedom[rows, a] > 0, low + share * (high - low), high)
                    for j in (a, b):
                        values[rows, j] = np.where(freedom[rows, j] > 0, met, values[rows, j])
            if not broken and not len(self.signs):
                return


def _orders(sample: Floats) -> Ints:
    """Pairs in order that move together, and come close enough for a fill to cross."""
    columns, summary = sample.T.copy(), summarise(sample)
    spreads = summary.sd
    is_near = np.abs(summary.mean - summary.mean[:, None]) < _NEAR * (spreads + spreads[:, None])
    np.fill_diagonal(is_near, False)
    a, b = np.nonzero(is_near & ~(columns[:, None] > columns).any(axis=2))
    room = summarise((columns[b] - columns[a]).T)
    together = (room.sd < _TOGETHER * np.hypot(spreads[a], spreads[b])) | (room.low == 0)
    is_kept = (room.readings >= _FEWEST_ROWS) & (room.low <= room.sd) & together
    a, b = a[is_kept], b[is_kept]
    pairs = np.column_stack([a, b])[np.lexsort((room.mean[is_kept], a))]
    return pairs[np.arange(len(a)) - np.searchsorted(a, a) < _ORDERS_PER_COLUMN]


def _patience(values: Floats, orders: Ints) -> Floats:
    """Two columns that are both off do not press against each other."""
    low, high = values[:, orders[:, 0]], values[:, orders[:, 1]]
    room = np.where(low == np.fmin.reduce(low), np.nan, high - low)
    counts = np.count_nonzero(room == room, axis=0)
    touching = np.count_nonzero(room <= _TOUCH * np.nanstd(high - low, axis=0), axis=0)
    return np.where(touching >= np.maximum(_PRESSED * counts, 3), _FIRM, _LOOSE)


def _resolution(y: Floats) -> float:
    """The last decimal place that the readings use, or the precision of a float32."""
    for step in 10.0 ** -np.arange(7):
        if np.abs(y / step - np.rint(y / step)).max() < 1e-4:
            return float(step)
    return float(1e-6 * np.abs(y).max())


def _sums(complete: Floats) -> list[tuple[Floats, float, float]]:
    """Regress each column on those before it, and keep the fits whose coefficients are ±1."""
    centred = complete - complete.mean(axis=0)
    spread, found = centred.std(axis=0), []
    free = np.flatnonzero(spread)
    gram = centred.T @ centred / len(centred)
    while len(free) > 1:
        among = gram[np.ix_(free, free)]
        # Row j of the inverse Cholesky factor is the regression of column j, up to a factor.
        inverse = np.linalg.inv(np.linalg.cholesky(among + 1e-10 * np.diag(among.diagonal())))
        fits = np.rint(inverse / inverse.diagonal()[:, None])
        least = np.where(fits != 0, spread[free], np.inf).min(axis=1)
        is_close = np.sum(fits @ among * fits, axis=1) < (0.1 * least) ** 2
        for j in np.flatnonzero(is_close & (np.abs(fits).max(axis=1) == 1)).tolist():
            signs = np.zeros(len(gram))
            signs[free] = fits[j] * np.sign(fits[j].sum() or 1)
            slack = sum(_resolution(complete[:, k]) for k in np.flatnonzero(signs)) * 0.5001
            total = float(np.median(totals := complete @ signs))
            if np.abs(totals - total).max() <= slack:
                found.append((signs, total, slack))
                free = np.delete(free, j)
                break
        else:
            break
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
    relations = Relations(orders, signs, totals, slack).unbroken(values)
    sample = values[:: len(values) // (4 * _ROWS_TRIED) + 1]
    return relations._replace(patience=_patience(sample, relations.orders))
