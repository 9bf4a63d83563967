"""A multivariate normal fitted to a gappy table by EM, and the gaps given the rest of their rows.

Tables here are (rows, columns) of standardised numbers, with NaN for gaps.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.columns import gap_cells
from fastimpute.kernels.normal.conditional import expect, gappy_rows, row_blocks, row_model, stored
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.threads import run_tasks

# Twin columns leave this share of their variance unexplained, which keeps every solve finite.
_LEAST_VARIANCE = 1e-9
# With as many columns as readings, any column seems explained. The prior leaves this share open.
_CROWDED_VARIANCE = 0.2
_BLOCKS = 5


class Normal(NamedTuple):
    """The fit, and its prior: `prior_rows` rows whose scatter is the diagonal `prior_scale`."""

    mean: Floats
    covariance: Floats
    precision: Floats
    prior_rows: float
    prior_scale: Floats
    converged: bool


class ArrangedGaps:
    """The gaps of a table, arranged once for any number of models."""

    def __init__(self, values: Floats, block_work: float = 2e8, for_sums: bool = False) -> None:
        self.rows, self.places = gappy_rows(values, for_sums)
        self.blocks = row_blocks(self.rows, block_work)

    def expect(self, H: Floats) -> tuple[Floats, Floats]:
        """Means and variances (2, gaps) as arranged, and the gaps' expected sums of products."""
        out = np.empty((2, len(self.places)))
        sums = run_tasks(lambda block: expect(self.rows, block, H, out), self.blocks)
        return out, sum(sums[1:], sums[0])

    def in_row_order(self, arranged: Floats) -> Floats:
        ordered = np.empty_like(arranged)
        ordered[..., self.places] = arranged
        return ordered


def with_readings(values: Floats) -> Floats:
    """Rows with no reading say nothing about the parameters, and would only slow the fit."""
    read = ~np.isnan(values).all(axis=1)
    return values if read.all() or not read.any() else values[read]


def observed_products(values: Floats, gaps: ArrangedGaps) -> Floats:
    """The sums of products of [x, 1], with zeros in the gaps, of all but the sparse rows."""
    complete = stored(values[~np.isnan(values).any(axis=1)])
    parts = complete, gaps.rows.Z[: gaps.rows.first_sparse]
    return np.asarray(sum(Z.T @ Z for Z in parts))[: values.shape[1] + 1, : values.shape[1] + 1]


def crowding_of(values: Floats) -> float:
    """The number of columns over the fewest readings of any column, capped at 1."""
    readings = np.count_nonzero(~np.isnan(values), axis=0)
    return float(min(1, values.shape[1] / readings.min(initial=len(values) + 1)))


def _inverse(matrix: Floats) -> Floats:
    root = np.linalg.inv(np.linalg.cholesky(matrix))
    return np.asarray(root.T @ root)


def learn_normal(
    values: Floats, ridge: float | None = None, max_iter: int = 200, tol: float = 1e-4
) -> Normal:
    """Iterate until no mean or covariance moves by `tol`. Every column needs a reading.

    `ridge` adds that many rows of uncorrelated columns; with 0 the fit is maximum likelihood.
    By default the prior is worth (p + 1)·`crowding_of` rows, each column with the
    variance that the others leave unexplained. It vanishes in a long table, holds a wide one
    together, and lets twin columns stay twins.
    """
    values = with_readings(values)
    n, p = values.shape
    gaps = ArrangedGaps(values, for_sums=True)
    observed = observed_products(values, gaps)
    readings = np.count_nonzero(~np.isnan(values), axis=0)
    if not readings.all():
        raise ValueError("Every column needs a reading to fit a normal model to.")
    crowding = crowding_of(values)
    rows = (p + 1) * crowding if ridge is None else float(ridge)
    mean = np.nansum(values, axis=0) / readings
    covariance = np.eye(p)
    precision = np.eye(p)
    for _ in range(max_iter):
        expected = precision * (1 + rows / n)  # the prior's rows count too, or a wide fit diverges
        sums = observed + gaps.expect(row_model(mean, expected))[1]
        unexplained = np.minimum(1 / expected.diagonal(), 1) if ridge is None else np.ones(p)
        unexplained = np.maximum(unexplained, _CROWDED_VARIANCE * crowding**2)
        scale = rows * unexplained + n * _LEAST_VARIANCE
        before, mean = (mean, covariance), sums[p, :p] / n
        covariance = (sums[:p, :p] + np.diag(scale)) / n - np.outer(mean, mean)
        precision = _inverse(covariance)
        moved = np.abs(np.append(mean - before[0], covariance - before[1])).max(initial=0)
        if moved < tol:
            break
    return Normal(mean, covariance, precision, rows, scale, bool(moved < tol))


def normal_fills(model: Normal, values: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each NaN of `values` given the rest of its row, row by row."""
    if values.shape[1] != len(model.mean):
        raise ValueError(f"The model has {len(model.mean)} columns, not {values.shape[1]}.")
    gaps = ArrangedGaps(values)
    mean, variance = gaps.in_row_order(gaps.expect(row_model(model.mean, model.precision))[0])
    return mean, variance


def normal_deviations(model: Normal, missing: Bools, rng: np.random.Generator) -> Floats:
    """For the gaps `missing`, a joint draw of how far the truth lies from its conditional mean."""
    made_up = rng.multivariate_normal(model.mean, model.covariance, len(missing), method="cholesky")
    return np.asarray(made_up[missing] - normal_fills(model, np.where(missing, np.nan, made_up))[0])


def drift_variance(model: Normal, values: Floats) -> Floats:
    """Per column, the squared error that is added when a whole block of rows is unseen at the fit.

    It is near zero for independent rows, and large where the relations drift along a series.
    """
    values = with_readings(values)
    read, X = ~np.isnan(values), values.copy()
    if len(X) < 8 * _BLOCKS:
        return np.zeros(X.shape[1])
    X[~read] = normal_fills(model, values)[0]
    X -= model.mean
    scatter, added = len(X) * model.covariance, np.zeros(X.shape[1])
    for block, is_read in zip(
        np.array_split(X, _BLOCKS), np.array_split(read, _BLOCKS), strict=True
    ):
        rest = len(X) - len(block)
        mean = -block.sum(axis=0) / rest
        without = _inverse(scatter - block.T @ block - rest * np.outer(mean, mean))
        unseen = (block - mean) @ without / without.diagonal()
        seen = block @ model.precision / model.precision.diagonal()
        added += np.sum(unseen**2 - seen**2, axis=0, where=is_read)
    return np.asarray(added.clip(0) / read.sum(axis=0))


MOST_LABELS = 20
# The indicator of a label rarer than both is one far outlier. The data then say nothing about the
# other gaps of its rows, and chains that draw them never settle.
_FEWEST_READINGS, _LEAST_SHARE = 10, 0.02


class Indicators(NamedTuple):
    """The wide table: its column k comes from column `origin[k]`, and indicates `code[k]` there.

    Numbers pass through, with a code of -1. Indicators are standardised by their `share`. Each
    label column's `commonest` label has no indicator, and stands for the very rare ones too.
    """

    origin: Ints
    code: Ints
    share: Floats
    commonest: Floats

    def widen(self, values: Floats) -> Floats:
        """(rows, columns) -> (rows, wide columns). A missing label is a gap in each indicator."""
        if np.isnan(self.commonest).all():
            return values
        wide, labels = values[:, self.origin], np.flatnonzero(self.code >= 0)
        codes, share = wide[:, labels], self.share[labels]
        standard = ((codes == self.code[labels]) - share) / np.sqrt(share * (1 - share))
        wide[:, labels] = np.where(np.isnan(codes), np.nan, standard)
        return wide

    def narrow(self, values: Floats, fills: Floats, choose: bool = True) -> Floats:
        """From one entry per gap of the wide table to one per gap of `values`, both row by row.

        A label's gap gets the code with the highest indicator, or NaN if we do not `choose`.
        """
        if np.isnan(self.commonest).all():
            return fills
        columns = gap_cells(values)[1]
        widths = np.bincount(self.origin, minlength=values.shape[1])[columns]
        first, narrow = np.cumsum(widths) - widths, np.full(len(columns), np.nan)
        is_number = np.isnan(self.commonest)[columns]
        narrow[is_number] = fills[first[is_number]]
        for j in np.unique(columns[~is_number]) if choose else ():
            cells, share = columns == j, self.share[self.origin == j]
            standard = fills[first[cells, None] + np.arange(len(share))]
            chances = share + standard * np.sqrt(share * (1 - share))
            best = np.column_stack([1 - chances.sum(axis=1), chances]).argmax(axis=1)
            narrow[cells] = np.append(self.commonest[j], self.code[self.origin == j])[best]
        return narrow


def learn_indicators(values: Floats, n_labels: Ints) -> Indicators:
    """`values` is (rows, columns) with NaN for gaps, and codes where `n_labels` is above 0."""
    wide, commonest = [], np.full(len(n_labels), np.nan)
    for j, column in enumerate(values.T):
        if not n_labels[j]:
            wide.append((j, -1, 0.0))
            continue
        counts = np.bincount(column[~np.isnan(column)].astype(np.int64), minlength=1)
        commonest[j], *others = np.argsort(-counts, kind="stable")[:MOST_LABELS]
        least = max(min(_FEWEST_READINGS, _LEAST_SHARE * counts.sum()), 1)
        wide += [(j, code, counts[code] / counts.sum()) for code in others if counts[code] >= least]
    origin, code, share = np.reshape(wide, (-1, 3)).T
    return Indicators(origin.astype(np.int64), code.astype(np.int64), share.copy(), commonest)
