"""Grown trees, and the walk of rows down them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.policy import Ints, kernel
from fastimpute.kernels.simd.lanes import item, put
from fastimpute.kernels.trees.splits import Indices, Singles

_WALKS = 512


class Trees(NamedTuple):
    """Tree t is the nodes `starts[t]:starts[t + 1]`, its root first.

    `links` is (nodes, 2): a node's feature, and its first child counted from the root, or 0 in a
    leaf. `values` is the threshold above which a row takes the second child, or the leaf's answer.
    """

    starts: Ints
    links: NDArray[np.uint16]
    values: Singles


def join_trees(parts: Sequence[Trees]) -> Trees:
    if len(parts) == 1:
        return parts[0]
    starts, links, values = zip(*parts, strict=True)
    sizes = np.concatenate([[0], *map(np.diff, starts)])
    return Trees(np.cumsum(sizes), np.concatenate(links), np.concatenate(values))


@kernel()
def _walk(trees: Trees, X: Singles, rows: Indices, stride: int, out: Singles, walks: Ints) -> None:
    # Many walks advance a level at a time, so that their loads overlap and no branch is guessed.
    starts, links, values = trees
    n, t, r = X.shape[1], 0, 0
    for block in range(0, out.size, _WALKS):
        active = min(_WALKS, out.size - block)
        for k in range(active):
            put(walks, 4 * k, item(starts, t))
            put(walks, 4 * k + 1, item(starts, t))
            put(walks, 4 * k + 2, item(rows, r) + t * stride)
            put(walks, 4 * k + 3, block + k)
            t, r = (t + 1, 0) if r + 1 == len(rows) else (t, r + 1)
        while active:
            kept = 0
            for k in range(0, 4 * active, 4):
                node, root = item(walks, k), item(walks, k + 1)
                row, slot = item(walks, k + 2), item(walks, k + 3)
                child, value = item(links, 2 * node + 1), item(values, node)
                put(out, slot, value)
                put(walks, kept, root + child + (item(X, item(links, 2 * node) * n + row) > value))
                put(walks, kept + 1, root)
                put(walks, kept + 2, row)
                put(walks, kept + 3, slot)
                kept += 4 * (child != 0)
            active = kept // 4


def leaf_values(trees: Trees, X: Singles, rows: Indices, stride: int = 0) -> Singles:
    """Each tree's answer (trees, rows) for the `rows` of X (features, all rows).

    With a `stride`, tree t reads the rows `rows + t * stride`: a copy of its own.
    """
    out = np.empty((len(trees.starts) - 1, len(rows)), np.float32)
    _walk(trees, X, rows, stride, out, np.empty(4 * _WALKS, np.int64))
    return out
