"""What each component of a mixture says about one row.

Arrays end in an axis of `DOUBLES` components and start with the blocks of those, so all the
components of a block are worked at once. A component has mean μ and precision W. For a row with
readings o, gaps m and d = x - μ, sweeping the gaps out of

    [ W_mm        W_mo d_o      ]      leaves      [ -V    -d_m ]
    [ ·           d_oᵀ W_oo d_o ]                  [  ·     q   ]

where d_m and V are the mean and covariance of the gaps, and q is the readings' squared Mahalanobis
distance. The product of the pivots is det W_mm, which completes their likelihood.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastimpute.kernels.normal.conditional import aligned_zeros
from fastimpute.kernels.policy import Bools, Floats, Ints, helper
from fastimpute.kernels.simd.exponential import exp2
from fastimpute.kernels.simd.lanes import DOUBLES, after, item, largest, load, put, splat, total

_HALF_LOG2_E = 0.5 / np.log(2)


class Components(NamedTuple):
    """`height` is log₂(weight × √det W), and `labels` has log₂ of the chance of each class.

    Classes are numbered across the labels: label j has those from `starts[j]`. A gap is -1.
    """

    mean: Annotated[Floats, "blocks numbers 8"]
    precision: Annotated[Floats, "blocks numbers numbers 8"]
    height: Annotated[Floats, "blocks 8"]
    labels: Annotated[Floats, "blocks classes 8"]
    starts: Annotated[Ints, "labels+1", "0 <= . <= classes"]


class Row(NamedTuple):
    """Room for one row: its columns with the gaps first, d, the swept matrix, each component's
    share of the row, and √det W_mm.
    """

    order: Ints
    d: Floats
    A: Floats
    share: Floats
    root: Floats


def lanes(*shape: int) -> Floats:
    return aligned_zeros(*shape, DOUBLES)


def stacked(parts: Sequence[Floats]) -> Floats:
    """The blocks of these arrays, one after another."""
    return np.concatenate(parts, out=lanes(sum(map(len, parts)), *parts[0].shape[1:-1]))


def row_room(blocks: int, p: int) -> Row:
    d, A = lanes(blocks, p), lanes(blocks, p + 2, p + 1)
    return Row(np.empty(p, np.int64), d, A, lanes(blocks), lanes(blocks))


@helper(inline=True)
def sweep(A: Floats, block: int, size: int, pivots: int) -> Any:
    """Sweep the lower triangle of A[block, :size, :size] on its first `pivots`, and return their
    product. Swept on all, it is -A⁻¹. The last row of A[block] is room for a column.
    """
    stride = A.shape[2] * DOUBLES
    origin = block * A.shape[1] * stride
    column, determinant, s = origin + (A.shape[1] - 1) * stride, splat(1.0), 0
    while s < pivots:
        pivot, a = load(A, origin + s * (stride + DOUBLES)), 0
        determinant, inverse = determinant * pivot, 1.0 / pivot
        while a < size:
            place = origin + max(a, s) * stride + min(a, s) * DOUBLES
            put(A, column + a * DOUBLES, load(A, place))
            put(A, place, splat(0.0))
            a = after(a)
        put(A, column + s * DOUBLES, splat(-1.0))
        a = 0
        while a < size:
            factor, c = load(A, column + a * DOUBLES) * inverse, 0
            while c <= a:
                place = origin + a * stride + c * DOUBLES
                put(A, place, load(A, place) - factor * load(A, column + c * DOUBLES))
                c = after(c)
            a = after(a)
        s = after(s)
    return determinant


@helper(inline=True)
def _condition(model: Components, X: Floats, r: int, k: int, row: Row, block: int) -> None:
    (mean, W, height, _, _), (order, d, A, share, root), p = model, row, X.shape[1]
    own, stride = block * p * DOUBLES, A.shape[2] * DOUBLES
    origin, q, a = block * A.shape[1] * stride, splat(0.0), k
    while a < p:
        j = item(order, a)
        line, pull, c = (own + j * DOUBLES) * p, splat(0.0), k
        apart = item(X, r * p + j) - load(mean, own + j * DOUBLES)
        put(d, own + j * DOUBLES, apart)
        while c < a:
            i = item(order, c) * DOUBLES
            pull, c = pull + load(W, line + i) * load(d, own + i), after(c)
        q, a = q + apart * (pull + pull + apart * load(W, line + j * DOUBLES)), after(a)
    a = 0
    while a < k:
        line, pull, c = (own + item(order, a) * DOUBLES) * p, splat(0.0), 0
        while c <= a:
            put(A, origin + a * stride + c * DOUBLES, load(W, line + item(order, c) * DOUBLES))
            c = after(c)
        c = k
        while c < p:
            i = item(order, c) * DOUBLES
            pull, c = pull + load(W, line + i) * load(d, own + i), after(c)
        put(A, origin + k * stride + a * DOUBLES, pull)
        a = after(a)
    put(A, origin + k * (stride + DOUBLES), q)
    put(root, block * DOUBLES, sweep(A, block, k + 1, k))
    q, a = load(A, origin + k * (stride + DOUBLES)), 0
    put(share, block * DOUBLES, load(height, block * DOUBLES) - _HALF_LOG2_E * q)
    while a < k:
        put(d, own + item(order, a) * DOUBLES, 0.0 - load(A, origin + k * stride + a * DOUBLES))
        a = after(a)


@helper(exact=True)
def explain(model: Components, X: Floats, classes: Ints, r: int, near: Bools, row: Row) -> int:
    """Share row r among the blocks that are `near` it, and return its number of gaps."""
    (order, _, _, share, root), p, k = row, X.shape[1], 0
    for j in range(p):
        k += np.isnan(item(X, r * p + j))
    lost, read, top = 0, k, -np.inf
    for j in range(p):
        is_gap = np.isnan(item(X, r * p + j))
        put(order, lost if is_gap else read, j)
        lost, read = lost + is_gap, read + 1 - is_gap
    for block in range(len(share)):
        if not near[r, block]:
            continue
        _condition(model, X, r, k, row, block)
        log = load(share, block * DOUBLES)
        for j in range(classes.shape[1]):
            if item(classes, (r, j)) >= 0:
                log += load(model.labels, (block, item(classes, (r, j)), 0))
        put(share, block * DOUBLES, log)
        top = max(top, largest(log))
    whole = splat(0.0)
    for block in range(len(share)):
        place, part = block * DOUBLES, splat(0.0)
        if near[r, block]:
            for lane in range(place, place + DOUBLES):
                put(root, lane, np.sqrt(item(root, lane)))
            part = exp2(load(share, place) - top) / load(root, place)
        put(share, place, part)
        whole += part
    scale = 1 / total(whole)
    for place in range(0, share.size, DOUBLES):
        put(share, place, load(share, place) * scale)
    return k
