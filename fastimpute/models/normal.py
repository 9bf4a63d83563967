"""A multivariate normal fitted to a gappy table by EM, and the gaps given the rest of their rows.

Tables here are (rows, columns) of standardised numbers, with NaN for gaps.
"""

from typing import Annotated, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from fastimpute.kernels.normal.conditional import expect, gappy_rows, row_blocks, row_model, stored
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.kernels.threads import run_tasks

# Twin columns leave this share of their variance unexplained, which keeps every solve finite.
_LEAST_VARIANCE = 1e-9
# With as many columns as readings, any column seems explained. The prior leaves this share open.
_CROWDED_VARIANCE = 0.2
_BLOCKS = 5


class Normal(NamedTuple):
    """The fit, and its prior: `prior_rows` rows whose scatter is the diagonal `prior_scale`."""

    mean: Annotated[Floats, "variables"]
    covariance: Annotated[Floats, "variables variables"]
    precision: Annotated[Floats, "variables variables"]
    prior_rows: float
    prior_scale: Annotated[Floats, "variables"]
    converged: bool


class ArrangedGaps:
    """The gaps of a table, arranged once for any number of models."""

    def __init__(self, values: Floats, n_jobs: int | None = None, block_work: float = 2e8) -> None:
        self.rows, self.places = gappy_rows(values)
        self.blocks, self.n_jobs = row_blocks(self.rows, block_work), n_jobs

    def expect(self, H: Floats) -> tuple[Floats, Floats]:
        """Means and variances (2, gaps) as arranged, and the gaps' expected sums of products."""
        out = np.empty((2, len(self.places)))
        sums = run_tasks(lambda block: expect(self.rows, block, H, out), self.blocks, self.n_jobs)
        return out, sum(sums[1:], sums[0])

    def in_row_order(self, arranged: Floats) -> Floats:
        ordered = np.empty_like(arranged)
        ordered[..., self.places] = arranged
        return ordered


def with_readings(values: Floats) -> Floats:
    """Rows with no reading say nothing about the parameters, and would only slow the fit."""
    read = ~np.isnan(values).all(axis=1)
    return values if read.all() or not read.any() else values[read]


def observed_products(values: Floats) -> Floats:
    """The sums of products of [x, 1], with zeros in the gaps: (columns + 1, columns + 1)."""
    Z = stored(values)[:, : values.shape[1] + 1]
    return np.asarray(Z.T @ Z)


def crowding_of(values: Floats) -> float:
    """Columns per reading of the emptiest column, at most 1."""
    readings = np.count_nonzero(~np.isnan(values), axis=0)
    return float(min(1, values.shape[1] / readings.min(initial=len(values) + 1)))


def _inverse(matrix: Floats) -> Floats:
    factor = cho_factor(matrix, check_finite=False)
    return np.asarray(cho_solve(factor, np.eye(len(matrix)), check_finite=False))


def learn_normal(
    values: Floats,
    ridge: float | None = None,
    max_iter: int = 200,
    tol: float = 1e-4,
    n_jobs: int | None = None,
) -> Normal:
    """Iterate until no mean or covariance moves by `tol`. Every column needs a reading.

    `ridge` adds that many rows of uncorrelated columns; with 0 the fit is maximum likelihood.
    By default the prior is worth (p + 1)·`crowding_of` rows, each column with the
    variance that the others leave unexplained. It vanishes in a long table, holds a wide one
    together, and lets twin columns stay twins.
    """
    values = with_readings(values)
    (n, p), gaps, observed = values.shape, ArrangedGaps(values, n_jobs), observed_products(values)
    readings = np.count_nonzero(~np.isnan(values), axis=0)
    if not readings.all():
        raise ValueError("Every column needs a reading to fit a normal model to.")
    crowding = crowding_of(values)
    rows = (p + 1) * crowding if ridge is None else float(ridge)
    mean, covariance, precision = observed[p, :p] / readings, np.eye(p), np.eye(p)
    for _ in range(max_iter):
        expected = precision * (1 + rows / n)  # the prior's rows count too, or a wide fit diverges
        sums = observed + gaps.expect(row_model(mean, expected))[1]
        unexplained = np.minimum(1 / expected.diagonal(), 1) if ridge is None else np.ones(p)
        scale = (
            rows * np.maximum(unexplained, _CROWDED_VARIANCE * crowding**2) + n * _LEAST_VARIANCE
        )
        before, mean = (mean, covariance), sums[p, :p] / n
        covariance = (sums[:p, :p] + np.diag(scale)) / n - np.outer(mean, mean)
        precision = _inverse(covariance)
        moved = np.abs(np.append(mean - before[0], covariance - before[1])).max(initial=0)
        if moved < tol:
            break
    return Normal(mean, covariance, precision, rows, scale, bool(moved < tol))


def normal_fills(model: Normal, values: Floats, n_jobs: int | None = None) -> tuple[Floats, Floats]:
    """The mean and variance of each NaN of `values` given the rest of its row, row by row."""
    if values.shape[1] != len(model.mean):
        raise ValueError(f"The model has {len(model.mean)} columns, not {values.shape[1]}.")
    gaps = ArrangedGaps(values, n_jobs)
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
    for block, own in zip(np.array_split(X, _BLOCKS), np.array_split(read, _BLOCKS), strict=True):
        rest = len(X) - len(block)
        mean = -block.sum(axis=0) / rest
        without = _inverse(scatter - block.T @ block - rest * np.outer(mean, mean))
        unseen = (block - mean) @ without / without.diagonal()
        seen = block @ model.precision / model.precision.diagonal()
        added += np.sum(unseen**2 - seen**2, axis=0, where=own)
    return np.asarray(added.clip(0) / read.sum(axis=0))
