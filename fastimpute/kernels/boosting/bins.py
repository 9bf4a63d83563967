"""Inputs as one byte each: 0 for a gap, and otherwise 1 plus the number of edges below."""

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.policy import Bools, as_array, kernel

Codes = NDArray[np.uint8]
Singles = NDArray[np.float32]

_SAMPLE = 2048
_BLOCK = 1024


def learn_edges(X: np.ndarray, is_label: Bools, bins: int) -> Singles:
    """(inputs, bins - 2) for X (inputs, rows): quantiles of numbers, and a bin for each label."""
    ordered = np.sort(X[:, :: -(-X.shape[1] // _SAMPLE)].astype(np.float32), axis=1)
    counts = np.count_nonzero(ordered == ordered, axis=1)
    places = np.outer(counts, np.arange(1, bins - 1)) // (bins - 1)
    edges = np.nan_to_num(np.take_along_axis(ordered, places, axis=1))
    edges[is_label] = np.arange(bins - 2)
    return edges


@kernel()
def _encode(X: Singles, edges: Singles, below: Singles, codes: Codes) -> None:
    for f in range(len(X)):
        for start in range(0, X.shape[1], _BLOCK):
            x, out = X[f, start : start + _BLOCK], codes[f, start : start + _BLOCK]
            for r in range(len(x)):
                below[r] = np.float32(x[r] == x[r])
            for e in range(edges.shape[1]):
                edge = edges[f, e]
                for r in range(len(x)):
                    below[r] += np.float32(x[r] > edge)
            for r in range(len(x)):
                out[r] = np.int32(below[r])


def encode(X: np.ndarray, edges: Singles) -> Codes:
    """The codes (inputs, rows) of X."""
    if len(X) != len(edges):
        raise ValueError(f"There are edges for {len(edges)} inputs, not {len(X)}.")
    codes = np.empty(X.shape, np.uint8)
    _encode(
        as_array(X, np.float32), as_array(edges, np.float32), np.empty(_BLOCK, np.float32), codes
    )
    return codes
