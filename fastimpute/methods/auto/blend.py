"""Learn from hidden readings how to blend the candidates, and how large the blend's errors are.

Both the weights and the errors depend on the column and on the class of the gap.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.series.blend import (
    CLASSES,
    SIGNS,
    Blended,
    Weighting,
    blend,
    simplex_weights,
)
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.candidates.base import Workspace
from fastimpute.methods.auto.panel import places_by_column
from fastimpute.tables.normal import normal_quantile

VOLATILITY, SURPRISE, ISOLATION, DISTANCE = range(4)


class Evidence(NamedTuple):
    """What the candidates say about some gaps. `means` and `variances` are (candidates, gaps).

    `around` has rows of volatility, surprise, the share of the inputs that are lost too, and the
    distance to a reading in units of the usual spacing. `probabilities` has an array (candidates,
    its gaps, labels) for each label column, whose means are 0 where a candidate offers them.
    """

    columns: Ints
    means: Floats
    variances: Floats
    around: Floats
    probabilities: dict[int, Floats]

    def blended(self, weights: Floats, prior: Floats, implausible: float) -> Blended:
        """The arguments are those of `Weighting`."""
        by = Weighting(weights, prior, float(implausible))
        return blend(self.columns, self.means, self.variances, self.around, by)

    @property
    def independence(self) -> Floats:
        """The weight of each error. It is lower in a long gap, whose errors are correlated."""
        return 1 / np.maximum(self.around[DISTANCE] / 2, 1)


def evidence_of(work: Workspace, names: Sequence[str]) -> Evidence:
    """The evidence for the gaps that are wanted, from the candidates of these names."""
    table, (rows, columns), count = work.table, work.table.gaps, len(names)
    parts = np.full((2 * count + 4, len(rows)), np.nan)
    means, variances, around = parts[:count], parts[count:-4], parts[-4:]
    around[VOLATILITY], around[SURPRISE], around[DISTANCE] = 1, 0, 1
    around[ISOLATION] = (np.bincount(rows)[rows] - (1 - 1e-9)) / (len(table.columns) - (1 - 1e-9))
    if work.layout is not None:
        around[DISTANCE] = work.panel.table_bridges.reach / work.layout.spacing[columns]
    predictions = [work.predictions[name] for name in names]
    for k, (mean, variance, _, signs) in enumerate(predictions):
        means[k] = mean
        if variance is not None:
            variances[k] = variance
        if signs is not None:
            around[:DISTANCE] = np.where(signs[0] == signs[0], signs, around[:DISTANCE])
    probabilities = {}
    for j in sorted(set(columns[table.n_labels[columns] > 0].tolist())):
        cells = work.by_column[j]
        P = np.full((count, len(cells), table.n_labels[j]), np.nan)
        for k, prediction in enumerate(predictions):
            P[k] = prediction.probabilities.get(j, np.nan)
        means[:, cells], variances[:, cells] = 0 * P[..., 0], np.nan
        probabilities[j] = P if work.wanted is None else P[:, work.wanted[cells]]
    if work.wanted is not None:
        columns, parts = columns[work.wanted], parts.compress(work.wanted, axis=1)
    return Evidence(columns, parts[:count], parts[count:-4], parts[-4:], probabilities)


def by_prior(prior: Floats, columns: int) -> Floats:
    """The weights before validation."""
    return as_array(np.broadcast_to(prior[:, None] / prior.sum(), (columns, len(prior), CLASSES)))


def _products(errors: Floats, shares: Floats, weights: Floats) -> Floats:
    """For each class, the sums of products of the errors (candidates, cells, parts of an error).

    Errors are scaled by the column's usual error, and outliers are damped. `shares` is (cells,
    CLASSES). Where a candidate has no fill, the error of the blend by `weights` (candidates, cells)
    stands in.
    """
    lacking = np.isnan(errors)
    blended = np.einsum("kc,kcl->cl", weights, np.where(lacking, 0, errors))
    errors = np.where(lacking, blended, errors)
    usual = np.minimum(np.square(blended).sum(axis=1), np.square(errors).sum(axis=2).mean(axis=0))
    counts = shares @ np.ones(CLASSES)
    unit = counts @ np.minimum(usual, tuning.WILD_ERROR**2 * usual.mean()) / counts.sum()
    errors /= np.sqrt(unit + usual / tuning.WILD_ERROR + 1e-12)[:, None]
    by_cell = np.einsum("acl,bcl->abc", errors, errors)
    return np.asarray((by_cell @ shares).transpose(2, 0, 1))


def learn_weights(
    evidence: Evidence, truth: Floats, prior: Floats, columns: int, pull: float
) -> Floats:
    """Minimise the squared errors over the simplex; for labels, those of the probabilities.

    Columns that the same candidates serve get common weights, and each column's weights are
    shrunk toward those by `pull`. Returns (columns, candidates, CLASSES).
    """
    weights = by_prior(prior, columns)
    first = evidence.blended(weights, prior, tuning.IMPLAUSIBLE)
    shares = first.classes * evidence.independence[:, None]
    sd = np.sqrt(first.variance)
    errors = (evidence.means - truth) / sd
    groups: dict[tuple[bool, tuple[int, ...]], dict[int, Floats]] = {}
    for j, cells in enumerate(places_by_column(evidence.columns, columns)):
        if not len(cells):
            continue
        misses = errors.take(cells, axis=1)[..., None]
        if (P := evidence.probabilities.get(j)) is not None:
            misses = P - (truth[cells, None] == np.arange(P.shape[2]))
        tried = np.flatnonzero(np.isfinite(misses[..., 0]).any(axis=1))
        products = _products(
            misses[tried], shares.take(cells, 0), first.weights.take(cells, 0).T[tried]
        )
        groups.setdefault((P is None, tuple(tried.tolist())), {})[j] = products
    for (is_number, offered), group in groups.items():
        members = np.array(list(group))
        C = np.array(list(group.values()))
        start = prior[[*offered]]
        common = simplex_weights(C.sum(axis=0), start / start.sum(), tuning.COMMON_PULL)
        by_column = simplex_weights(C, common, pull if is_number else tuning.COLUMN_PULL)
        weights[members] *= prior.sum() / start.sum()  # one that was not tried keeps its prior odds
        weights[np.ix_(members, np.array(offered))] = by_column.transpose(0, 2, 1)
    return weights


def weight_sums(columns: Ints, weights: Floats, count: int) -> Floats:
    """Each candidate's weights (gaps, candidates) summed over each of `count` columns."""
    size = weights.shape[1]
    places = (columns[:, None] * size + np.arange(size)).ravel()
    return as_array(np.bincount(places, weights.ravel(), count * size)).reshape(count, size)


_MISSED = np.geomspace(0.95, 0.002, 25)  # the shares outside the stored quantiles
_NORMAL = np.array([normal_quantile(1 - missed) for missed in _MISSED])


@dataclass
class Calibration:
    """The log variance of an error is that of the blend, plus `slopes` × its signs, plus an offset.

    Each column has `offsets` for short and long gaps. `quantiles` are those of |error| / SD in each
    class of gap. Past the volatility `turbulent` the variance grows at least in proportion to it,
    since validation seldom sees so much and cannot tell the slope there. The share `disagreement`
    of the candidates' disagreement is always added, so that the bounds cover each likely fill.
    """

    slopes: Floats
    offsets: Floats
    quantiles: Floats
    turbulent: float = np.inf
    disagreement: float = 0.0

    @classmethod
    def neutral(cls, columns: int) -> "Calibration":
        """The calibration before any error is seen."""
        slopes, offsets = np.zeros(SIGNS), np.zeros((2, columns))
        quantiles = np.tile(_NORMAL, (CLASSES, 1))
        return cls(slopes, offsets, quantiles, disagreement=tuning.DISAGREEMENT)

    def variance(self, blended: Blended, columns: Ints) -> Floats:
        short, long = self.offsets.take(columns, axis=1)
        log = blended.signs @ self.slopes + short + (long - short) * blended.depth
        if len(cells := np.flatnonzero(blended.signs[:, 1] > np.log(self.turbulent))):
            volatility, by_depth = blended.signs[cells, 1], blended.signs[cells, SIGNS // 2 + 1]
            # The candidates' variances already hold its square root.
            slope = 0.5 + self.slopes[1] + self.slopes[SIGNS // 2 + 1] * by_depth / volatility
            lacking = np.maximum(tuning.TURBULENT_SLOPE - slope, 0)
            log[cells] += lacking * (volatility - np.log(self.turbulent))
        return np.asarray(blended.variance * np.exp(log) + self.disagreement * blended.disagreement)

    def factors(self, z: float) -> Floats:
        """For each class, the half-width in SDs of bounds with the coverage of ±z normal SDs."""
        if z not in self._factors:
            ratios = [np.interp(z, _NORMAL, q) for q in self.quantiles / _NORMAL]
            self._factors[z] = z * np.array(ratios)
        return self._factors[z]

    @cached_property
    def _factors(self) -> dict[float, Floats]:
        return {}


def _weighted_quantiles(z: Floats, weights: Floats, prior: Floats, pull: float) -> Floats:
    """Quantiles of the sorted z, drawn toward `prior` where few cells lie beyond them."""
    total = weights.sum()
    places = np.searchsorted(np.cumsum(weights), (1 - _MISSED) * (total + 1))
    beyond = total * np.minimum(_MISSED, 0.1)
    empirical = z[np.minimum(places, len(z) - 1)]
    return np.maximum.accumulate((beyond * empirical + pull * prior) / (beyond + pull))


def learn_calibration(
    blended: Blended, truth: Floats, weight: Floats, column_of: Ints, columns: int
) -> Calibration:
    """Fit by Fisher scoring on a normal likelihood, then read the quantiles off the result.

    Each error counts by its `weight`, and belongs to the column in `column_of`.
    """
    model = Calibration.neutral(columns)
    X = blended.signs
    ends = (1 - blended.depth, blended.depth)
    squares = np.square(blended.mean - truth)
    ridge = np.append(1.0, np.full(SIGNS - 1, tuning.SLOPE_RIDGE))
    inverse = np.linalg.inv((X.T * weight) @ X + np.diag(ridge))
    stiffness = tuning.OFFSET_RIDGE * np.eye(2) + tuning.OFFSET_TIE * np.array([[1, -1], [-1, 1]])
    information = [[np.bincount(column_of, weight * a * b, columns) for a in ends] for b in ends]
    offsets_inverse = np.linalg.inv(np.transpose(information) + stiffness)

    def score() -> Floats:
        ratios = squares / model.variance(blended, column_of)
        return weight * (np.minimum(ratios, tuning.WORST_ERROR) - 1)

    for _ in range(tuning.SCORING_STEPS):
        step = inverse @ (score() @ X - ridge * model.slopes)
        model.slopes += step / max(np.abs(X @ step).max() / 4, 1)  # no variance jumps e⁴-fold
        scores = score()
        gradient = [np.bincount(column_of, scores * end, columns) for end in ends]
        pull = gradient - stiffness @ model.offsets
        model.offsets += np.einsum("jab,bj->aj", offsets_inverse, pull).clip(-1, 1)
    model.turbulent = tuning.TURBULENT
    z = np.sqrt(squares / model.variance(blended, column_of))
    order = np.argsort(z)
    z, weight, prior = z[order], weight[order], tuning.HEAVY_TAILS * _NORMAL
    common = _weighted_quantiles(z, weight, prior, tuning.COMMON_QUANTILE_PULL)
    for k, share in enumerate(blended.classes.take(order, axis=0).T * weight):
        # These errors were fitted, so they are too small, the more so the fewer they are.
        optimism = 1 + tuning.OPTIMISM / np.sqrt(share.sum() + tuning.OPTIMISM_ERRORS)
        quantiles = _weighted_quantiles(z, share, common, tuning.CLASS_QUANTILE_PULL)
        model.quantiles[k] = optimism * quantiles
    return model
