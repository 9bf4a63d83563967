"""The weight of each candidate, by column and class of gap, learnt from hidden readings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.series.blend import CLASSES, Blended, blend, simplex_weights
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.candidates.base import Workspace
from fastimpute.methods.auto.series.panel import places_by_column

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

    def blended(self, weights: Floats, prior: Floats) -> Blended:
        """`weights` is (columns, candidates, CLASSES)."""
        return blend(self.columns, self.means, self.variances, self.around, weights, prior)

    @property
    def independence(self) -> Floats:
        """How much each error counts: the cells of a long gap err together."""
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
            np.copyto(around[:DISTANCE], signs, where=signs[0] == signs[0])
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
    """Per class, the sums of products of the errors (candidates, cells, parts of a cell's error).

    Errors count in units of the column's usual one, and a wild one only so far. `shares` is (cells,
    CLASSES). Where a candidate has no fill, the blend by `weights` (candidates, cells) stands in.
    """
    lacking = np.isnan(errors)
    blended = np.einsum("kc,kcl->cl", weights, np.where(lacking, 0, errors))
    errors = np.where(lacking, blended, errors)
    usual = np.minimum(np.square(blended).sum(axis=1), np.square(errors).sum(axis=2).mean(axis=0))
    counts = shares.sum(axis=1)
    unit = counts @ np.minimum(usual, tuning.WILD_ERROR**2 * usual.mean()) / counts.sum()
    errors /= np.sqrt(unit + usual / tuning.WILD_ERROR + 1e-12)[:, None]
    by_cell = np.einsum("acl,bcl->abc", errors, errors)
    return np.asarray((by_cell @ shares).transpose(2, 0, 1))


def learn_weights(
    evidence: Evidence, truth: Floats, prior: Floats, columns: int, pull: float
) -> Floats:
    """Minimise the squared errors over the simplex; for labels, those of the probabilities.

    Columns that the same candidates serve get common weights, toward which each one's own are drawn
    by `pull`. Returns (columns, candidates, CLASSES).
    """
    weights = by_prior(prior, columns)
    first = evidence.blended(weights, prior)
    shares, sd = first.classes * evidence.independence[:, None], np.sqrt(first.variance)
    errors = (evidence.means - truth) / sd
    groups: dict[tuple[bool, tuple[int, ...]], dict[int, Floats]] = {}
    for j, cells in enumerate(places_by_column(evidence.columns, columns)):
        if not len(cells):
            continue
        own = errors[:, cells, None]
        if (P := evidence.probabilities.get(j)) is not None:
            own = P - (truth[cells, None] == np.arange(P.shape[2]))
        tried = np.flatnonzero(np.isfinite(own[..., 0]).any(axis=1))
        products = _products(own[tried], shares[cells], first.weights[cells].T[tried])
        groups.setdefault((P is None, tuple(tried.tolist())), {})[j] = products
    for (is_number, offered), group in groups.items():
        members, C, start = np.array(list(group)), np.array(list(group.values())), prior[[*offered]]
        common = simplex_weights(C.sum(axis=0), start / start.sum(), tuning.COMMON_PULL)
        own = simplex_weights(C, common, pull if is_number else tuning.OWN_PULL)
        weights[members] *= prior.sum() / start.sum()  # one that was not tried keeps its prior odds
        weights[np.ix_(members, np.array(offered))] = own.transpose(0, 2, 1)
    return weights


def weight_sums(columns: Ints, weights: Floats, count: int) -> Floats:
    """Each candidate's weights (gaps, candidates) summed over each of `count` columns."""
    size = weights.shape[1]
    places = (columns[:, None] * size + np.arange(size)).ravel()
    return as_array(np.bincount(places, weights.ravel(), count * size)).reshape(count, size)
