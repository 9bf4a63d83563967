"""What the other sensors, the drivers, the states and the season say of each reading.

Each sensor has a linear regression for each set of its inputs that is read together. No reading
can pull its expected value: the eighth of the record that holds it is left out of the fit, and
outliers elsewhere get no weight.
"""

import numpy as np

from fastimpute.faults.search import Readings
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.angle import TURN, Angle
from fastimpute.kinds.trial import correlations
from fastimpute.tables.axis import Axis

_NEIGHBOURS, _DRIVERS, _STATES = 5, 4, 8  # inputs, and the values of a state that count apart
_FOLDS, _ROUNDS, _MOST_ROWS = 8, 4, 1500
_FEWEST = 8  # readings, and three more for each term
_BISQUARE = 4.7  # SDs, past which a reading has no weight
_BLAMED = 4.0  # SDs, from which a reading is no input for others
_YEAR = 365.25


def season_terms(at: Floats, record: Axis, slow: bool = False) -> Floats:
    """A constant, and harmonics (terms, rows) of the year and day that the `record` repeats.

    Only the first of the year is `slow`.
    """
    span = np.ptp(record.at) if record.kind == "time" and len(record.at) else 0
    times = [2 * np.pi * k * at / _YEAR for k in (1, 2)[: 2 - slow] if span > 1.5 * _YEAR]
    if not slow and span > 3 and len(np.unique(np.round(record.at % 1 * 24))) > 6:
        times += [2 * np.pi * k * at for k in (1, 2, 3)]
    return np.array([np.ones(len(at)), *np.sin(times), *np.cos(times)])


def expect(table: Readings, learnt: Readings | None = None) -> tuple[Floats, Floats]:
    """The expected value of each cell and its SD, from the rows `learnt`, or else the table's."""
    source = learnt or table
    some = np.arange(0, len(source.values), len(source.values) // _MOST_ROWS + 1)
    known, inputs, origin = _inputs(table, source.values[some])
    season = season_terms(table.axis.at, source.axis)
    known_season = season_terms(source.axis.at[some], source.axis)
    known_folds = some * _FOLDS // len(source.values)
    folds = np.arange(len(table.values)) * _FOLDS // len(table.values)
    folds[:] = _FOLDS if learnt else folds
    likeness = np.abs(correlations(known.T.clip(-4, 4)))
    is_driver = np.isin(origin, table.drivers)
    expected, sd = np.full((2, *table.values.shape), np.nan)
    chosen = {}
    for j in (j for j, kind in enumerate(table.kinds) if kind):
        ranked = np.argsort(-likeness[origin == j].max(axis=0, initial=0), kind="stable")
        ranked = ranked[origin[ranked] != j]
        drivers = ranked[is_driver[ranked]][:_DRIVERS]
        chosen[j] = np.append(drivers, ranked[~is_driver[ranked]][:_NEIGHBOURS])

    def regress(j: int) -> None:
        y = source.values[some, j]
        if table.kinds[j] == "angle":  # within half a turn of its mean direction
            mean = np.degrees(np.angle(np.nansum(np.exp(1j * np.radians(y))))) % TURN
            y = mean + Angle.difference(y, mean)
        fit = _Regressions(np.vstack([known[chosen[j]], known_season]).T, y, known_folds)
        expected[:, j], sd[:, j] = fit.predict(np.vstack([inputs[chosen[j]], season]).T, folds)

    for j in chosen:
        regress(j)
    # A reading that departs makes its neighbours seem to. The one that departs most is to blame.
    sizes = np.nan_to_num(np.abs(departures(table, expected, sd))).T
    is_blamed = np.zeros(sizes.shape, bool)
    for j, others in chosen.items():
        is_blamed[j] = sizes[j] > sizes[origin[others]].max(axis=0, initial=_BLAMED)
    inputs[is_blamed[origin]] = np.nan
    for j in (j for j, others in chosen.items() if is_blamed[origin[others]].any()):
        regress(j)
    return expected, sd


def departures(table: Readings, expected: Floats, sd: Floats) -> Floats:
    """Each reading less its expected value, in SDs. An angle goes the shorter way round."""
    differences, is_angle = table.values - expected, np.equal(table.kinds, "angle")
    differences[:, is_angle] = Angle.difference(differences[:, is_angle], 0)
    return np.asarray(differences / sd)


def _inputs(table: Readings, usual: Floats) -> tuple[Floats, Floats, Ints]:
    """Standardised inputs (inputs, rows) of the `usual` rows and the table's, and their columns."""
    inputs, origin = [np.empty((0, len(usual) + len(table.values)))], []
    for j, kind in enumerate(table.kinds):
        both = np.append(usual[:, j], table.values[:, j])
        distinct = np.unique(usual[:, j][~np.isnan(usual[:, j])])
        if not kind or len(distinct) < 2:
            continue
        parts = both[None]
        if kind == "angle":
            parts = np.array([np.sin(np.radians(both)), np.cos(np.radians(both))])
        elif kind == "state" and len(distinct) <= _STATES:
            parts = (both == distinct[1:, None]) + 0 * both
        known = parts[:, : len(usual)]
        spread = np.nanstd(known, axis=1, keepdims=True) + 1e-300
        inputs.append((parts - np.nanmean(known, axis=1, keepdims=True)) / spread)
        origin += [j] * len(parts)
    known, given = np.hsplit(np.vstack(inputs), [len(usual)])
    return known, given, np.array(origin, np.int64)


class _Regressions:
    """Regressions of y on the terms X (rows, terms), by iterated bisquare weights."""

    def __init__(self, X: Floats, y: Floats, folds: Ints) -> None:
        X, y, self.folds = X[y == y], y[y == y], folds[y == y]
        self.centre = np.median(y) if len(y) else np.nan
        self.is_read, self.weights, self.factor = ~np.isnan(X), np.ones(len(y)), 1.0
        self.Z = np.column_stack([np.nan_to_num(X), y - self.centre])
        # Rounding is all that an exact relation leaves.
        self.least_sd = max(1e-6 * np.abs(self.Z[:, -1]).max(initial=0), 1e-12 * abs(self.centre))
        for _ in range(_ROUNDS if len(y) >= _FEWEST else 0):
            expected, sd = self.predict(X, self.folds)
            sizes = np.nan_to_num(np.abs(y - expected) / sd)
            # The ninth decile, since the median of a column that is mostly at rest is zero.
            scale = max(np.quantile(sizes, 0.9) / 1.645, 0.2)
            self.weights = np.maximum(1 - (sizes / scale / _BISQUARE) ** 2, 0) ** 2
            self.factor *= scale

    def predict(self, X: Floats, folds: Ints) -> tuple[Floats, Floats]:
        """The value and SD of each row, from the terms that it has and the other `folds`."""
        codes = ~np.isnan(X) @ 2 ** np.arange(X.shape[1])
        _, first, pattern = np.unique(codes, return_index=True, return_inverse=True)
        terms = np.array([self._usable(~np.isnan(X[row])) for row in first])
        weights = (~self.is_read @ terms.T == 0).T * self.weights
        grams = np.zeros((len(terms), _FOLDS + 1, *self.Z.shape[1:] * 2))
        counts = np.zeros(grams.shape[:2])
        for fold in range(_FOLDS):
            Z, some = self.Z[self.folds == fold], weights[:, self.folds == fold]
            grams[:, fold] = (Z.T * some[:, None]) @ Z
            counts[:, fold] = some.sum(axis=1)
        grams = grams.sum(axis=1, keepdims=True) - grams
        counts = counts.sum(axis=1, keepdims=True) - counts
        A = grams[..., :-1, :-1] * (terms[:, :, None] & terms[:, None])[:, None]
        b = grams[..., :-1, -1] * terms[:, None]
        slopes = np.linalg.solve(A + 1e-6 * np.eye(X.shape[1]), b[..., None])[..., 0]
        left = (grams[..., -1, -1] - (slopes * b).sum(axis=2)).clip(0)
        free = np.maximum(counts - terms.sum(axis=1, keepdims=True), 1)
        sd = np.maximum(self.factor * np.sqrt(left / free), self.least_sd + 1e-300)
        unknown = np.where(counts >= _FEWEST / 2, 0, np.nan)[pattern, folds]
        values = (np.nan_to_num(X) * slopes[pattern, folds]).sum(axis=1) + self.centre
        return values + unknown, sd[pattern, folds] + unknown

    def _usable(self, terms: Bools) -> Bools:
        """Drop the weakest inputs until enough rows have all the others. The constant stays."""
        for k in np.flatnonzero(terms & (self.Z[:, :-1] != 1).any(axis=0))[::-1]:
            if np.count_nonzero(self.is_read[:, terms].all(axis=1)) >= _FEWEST + 3 * terms.sum():
                break
            terms[k] = False
        return terms
