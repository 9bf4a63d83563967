"""Grown trees, and the walk of rows down them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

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

    starts: Annotated[Ints, "_", "0 <= . <= nodes"]
    links: Annotated[NDArray[np.uint16], "nodes 2", "0 <= ."]
    values: Annotated[Singles, "nodes"]

    def check_state(self, sizes: Mapping[str, int]) -> None:
        counts, (feature, child) = np.diff(self.starts), self.links.T.astype(np.int64)
        if not len(counts) or counts.min() < 1 or counts.sum() != len(self.values):
            raise ValueError("the trees do not share out the nodes")
        own = np.arange(len(child)) - np.repeat(self.starts[:-1], counts)
        leads_on = (own < child) & (child + 1 < np.repeat(counts, counts))
        if feature.max() >= sizes["columns"] or not (leads_on | (child == 0)).all():
            raise ValueError("a node leads outside its tree")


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
