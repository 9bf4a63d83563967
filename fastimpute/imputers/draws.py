"""Completed tables drawn around the fills of a method that knows its own errors."""

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.methods.error_paths import ErrorPaths
from fastimpute.tables.table import Estimate, StandardTable


def draws_around(
    estimate: Estimate, table: StandardTable, errors: ErrorPaths | None, count: int, batch: int = 0
) -> Floats:
    """(count, gaps). Each `batch` has other draws, and repeats its own."""
    if errors is None or estimate.sd is None:
        return np.tile(estimate.values, (count, 1))
    rng, sd = np.random.default_rng([errors.seed, batch]), estimate.sd
    draws = estimate.values + errors.draw(table, estimate.values, sd, count, rng)
    for j in np.flatnonzero(table.n_labels).tolist() if estimate.confidence is not None else ():
        cells = np.flatnonzero((table.gaps[1] == j) & ~np.isnan(estimate.values))
        draws[:, cells] = _labels(estimate, table, j, cells, count, rng)
    return draws


def _labels(
    estimate: Estimate,
    table: StandardTable,
    j: int,
    cells: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """The chosen label as often as its confidence says, and the others by their frequency."""
    assert estimate.confidence is not None
    read = table.values[~table.missing[:, j], j].astype(np.int64)
    is_chosen = estimate.values[cells, None] == np.arange(table.n_labels[j])
    others = ~is_chosen * (np.bincount(read, minlength=table.n_labels[j]) + 0.5)
    sure = np.nan_to_num(estimate.confidence[cells, None], nan=1.0)
    chances = sure * is_chosen + (1 - sure) * others / (others.sum(axis=1, keepdims=True) + 1e-300)
    edges = np.cumsum(chances, axis=1)[:, :-1]
    # In a series, a label that was guessed wrong is wrong for the whole gap.
    gaps = np.unique(table.spans.before[cells], return_inverse=True)[1]
    places = rng.random((count, len(cells)))[:, gaps if table.ordered else slice(None)]
    return np.array([(own[:, None] > edges).sum(axis=1) for own in places], np.float64)
