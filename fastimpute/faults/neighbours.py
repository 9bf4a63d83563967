"""Which columns change together, and so can confirm each other's events."""

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.threads import chunks

MOST_NEIGHBOURS = 4
_SAMPLE, _SLOW_LAG = 512, 16
_COLUMNS_AT_ONCE = 256


def sampled_changes(y: Floats, rows: Ints, table_rows: int) -> Floats:
    """The changes (2, samples) over one reading and over sixteen, at rows shared by all columns."""
    at = np.arange(1, table_rows, (table_rows // _SAMPLE) | 1)
    if len(y) == 0:
        return np.zeros((2, len(at)))
    k = np.minimum(np.searchsorted(rows, at), len(y) - 1)
    earlier = np.maximum(k - [[1], [min(_SLOW_LAG, len(y) // 8 + 1)]], 0)
    return np.asarray(
        (y[k] - y[earlier]) * (rows[k] - at < 2 * table_rows / len(y)) * (rows[k] >= at)
    )


def choose_neighbours(
    changes: Floats, limits: Floats, usable: Bools
) -> tuple[Ints, Floats, Floats]:
    """Each column's neighbours, and its slopes on them and correlations with them.

    `changes` (2, columns, samples) are cut to `limits` (2, columns), so that a fault weighs little.
    """
    p, candidates = len(usable), np.flatnonzero(usable)
    count = max(min(MOST_NEIGHBOURS, len(candidates) - 1), 0)
    neighbours, r = np.zeros((p, count), np.int64), np.zeros((2, p, count))
    if count == 0:
        return neighbours, np.zeros((p, 0, 2)), np.zeros((p, 0, 2))
    limits = np.where(np.isfinite(limits), limits, np.abs(changes).max(axis=2) + 1e-300)
    changes = np.clip(changes / limits[..., None], -1, 1)
    changes[0] -= changes[0].mean(axis=1, keepdims=True)  # a shared trend explains no spike
    norms = np.sqrt(np.einsum("ajk,ajk->aj", changes, changes)) + 1e-12
    changes /= norms[..., None]
    for some in chunks(p, _COLUMNS_AT_ONCE):
        among = changes[:, some] @ changes.transpose(0, 2, 1)
        score = np.where(usable, np.round(np.abs(among).sum(axis=0), 6), -1)
        np.fill_diagonal(score[:, some], -1)
        neighbours[some] = np.argsort(-score, axis=1, kind="stable")[:, :count]
        r[:, some] = np.take_along_axis(among, neighbours[None, some], axis=2)
    sd = norms * limits
    slopes = r * sd[..., None] / sd[:, neighbours]
    return neighbours, slopes.transpose(1, 2, 0).copy(), r.transpose(1, 2, 0).copy()
