"""Which columns change together, and so can confirm each other's events."""

import numpy as np

from fastimpute.kernels.faults.contrasts import relate
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.threads import chunks

_NEIGHBOURS = 4
_RELATED, _BESIDE_BEST = 0.4, 0.6  # a related neighbour's correlation, and its share of the best
_COLUMNS_AT_ONCE = 256


def choose_neighbours(changes: Floats, limits: Floats, usable: Bools) -> dict[str, np.ndarray]:
    """The fields of `Thresholds` that relate each column to its neighbours.

    `changes` (columns, 2, rows) are over one reading and over sixteen, with NaN for none. `limits`
    (columns, 2) are their thresholds.
    """
    unit = np.where(
        np.isfinite(limits), limits, 2 * np.fmax.reduce(abs(changes), 2, initial=1e-300)
    )
    z = changes / unit[..., None]
    neighbours = _most_alike(z, usable)
    r, ratios = np.zeros((2, *neighbours.shape, 2))
    relate(z, neighbours, r, ratios)
    ratios *= unit[:, None] / unit[neighbours]
    strength = np.abs(r[..., 1])
    related = strength > np.maximum(_RELATED, _BESIDE_BEST * strength.max(1, initial=0))[:, None]
    return {
        "neighbours": neighbours,
        "slopes": r * ratios,
        "correlations": r,
        # Noise weakens a correlation, but not the response to a large event.
        "responses": related * np.sign(r[..., 1]) / ratios[..., 1],
    }


def _most_alike(z: Floats, usable: Bools) -> Ints:
    """A shared event counts, but weighs little. A column that is often down ranks lower."""
    count = max(min(_NEIGHBOURS, int(usable.sum()) - 1), 0)
    z = np.where(np.isnan(z), 0, z.clip(-0.5, 0.5)).transpose(1, 0, 2)
    z /= np.sqrt(np.einsum("ajk,ajk->aj", z, z))[..., None] + 1e-12
    neighbours = np.zeros((len(usable), count), np.int64)
    for some in chunks(len(usable) * (count > 0), _COLUMNS_AT_ONCE):
        likeness = np.abs(z[:, some] @ z.transpose(0, 2, 1)).sum(axis=0)
        score = np.where(usable, np.round(likeness, 6), -1)  # rounding lets twins tie in any unit
        np.fill_diagonal(score[:, some], -1)
        neighbours[some] = np.sort(np.argpartition(-score, count, axis=1)[:, :count], axis=1)
    return neighbours
