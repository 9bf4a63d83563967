"""Sort the donors of `knn` into groups of similar rows."""

import numpy as np

from fastimpute.kernels.nearest import GROUP, SEARCHED, DonorGroups
from fastimpute.kernels.policy import Floats, Ints, as_array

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
