"""The nearest-neighbour baseline, whose donors are sorted into groups of similar rows."""

from dataclasses import dataclass

import numpy as np

from fastimpute.kernels.nearest import GROUP, SEARCHED, DonorGroups, fill_from_nearest
from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.methods.base import FillMethod
from fastimpute.methods.fallback import fall_back_in_blank_rows
from fastimpute.options import check_choice, check_count
from fastimpute.tables.fills import Fills
from fastimpute.tables.table import StandardTable

_CELLS_AT_ONCE = 4096
_POWER_STEPS = 3
_GRAIN = 2.0**-12  # rounded to this, rows fall into the same groups in any unit


def _halved(X: Floats, read: Floats, rows: Ints) -> list[Ints]:
    """Cut `rows` across their main axis, again and again, into whole groups."""
    if len(rows) <= GROUP:
        return [rows]
    known, centred = read[rows], X[rows]
    centred -= known * (centred.sum(axis=0) / np.maximum(known.sum(axis=0), 1))
    axis = centred[np.einsum("ij,ij->i", centred, centred).argmax()]
    for _ in range(_POWER_STEPS):
        axis = (centred @ axis) @ centred
        axis /= np.abs(axis).max() or 1.0
    along = centred @ axis / (known @ axis**2 + _GRAIN)
    rows, cut = rows[np.argsort(along, kind="stable")], -(-len(rows) // (2 * GROUP)) * GROUP
    del known, centred
    return _halved(X, read, rows[:cut]) + _halved(X, read, rows[cut:])


def group_donors(donors: Floats) -> DonorGroups:
    """`donors` is (rows, columns), standardised, with NaN for gaps."""
    n, p = donors.shape
    if n > SEARCHED:
        rounded, read = np.nan_to_num(np.round(donors / _GRAIN)), (donors == donors).astype(float)
        donors = donors[np.concatenate(_halved(rounded, read, np.arange(n)))]
    padded = np.vstack([donors, np.full((-n % GROUP, p), np.nan)])
    values = as_array(padded.reshape(-1, GROUP, p).transpose(0, 2, 1))
    readings = np.count_nonzero(values == values, axis=2)
    means = np.nansum(values, axis=2) / np.where(readings, readings, np.nan)
    return DonorGroups(values, as_array(means.T), as_array(readings, np.int64))


@dataclass(frozen=True)
class KNNFit:
    """The rows at `fit`, in groups of similar ones."""

    donors: DonorGroups


@dataclass(kw_only=True, repr=False, eq=False)
class KNN(FillMethod[KNNFit]):
    """The mean of the most similar rows at `fit`, on standardised columns.

    The distance is that of scikit-learn's `KNNImputer`. Rows that tie share a place. Of more than
    8,192 rows, only about that many of the nearest are searched.

    Parameters
    ----------
    n_neighbors : int
        Rows averaged for each gap.
    weights : "uniform" or "distance"
        Whether nearer rows count for more.
    """

    name = "knn"
    uses_axis = False

    n_neighbors: int = 5
    weights: str = "uniform"

    def check_options(self) -> None:
        super().check_options()
        check_count("n_neighbors", self.n_neighbors)
        check_choice("weights", self.weights, ("uniform", "distance"))

    def learn(self, table: StandardTable) -> KNNFit:
        return KNNFit(group_donors(table.values[~table.missing.all(axis=1)]))

    def estimate(self, fitted: KNNFit, table: StandardTable) -> Fills:
        gappy, by_distance = np.flatnonzero(table.missing.any(axis=1)), self.weights == "distance"

        def fill(part: slice) -> Floats:
            rows = table.values[gappy[part]]
            filled = fill_from_nearest(fitted.donors, rows, int(self.n_neighbors), by_distance)
            return filled[np.isnan(rows)]

        parts = chunks(len(gappy), max(_CELLS_AT_ONCE // len(table.columns), 1))
        values = np.concatenate([np.empty(0), *run_tasks(fill, parts)])
        estimate, blank = Fills(*table.gaps, np.nan_to_num(values)), np.isnan(values)
        return fall_back_in_blank_rows(estimate, table, self.level, blank)
