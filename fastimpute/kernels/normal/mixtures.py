"""EM for a mixture of normals on incomplete rows, and the gaps' means and variances under it.

Arrays end in an axis of `DOUBLES` components and start with the blocks of those, so all the
components of a block are worked at once. A component has mean μ and precision W. For a row with
readings o, gaps m and d = x - μ, sweeping the gaps out of

    [ W_mm        W_mo d_o      ]      leaves      [ -V    -d_m ]
    [ ·           d_oᵀ W_oo d_o ]                  [  ·     q   ]

where d_m and V are the mean and covariance of the gaps, and q is the readings' squared Mahalanobis
distance. The product of the pivots is det W_mm, which completes their likelihood.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, helper, kernel
from fastimpute.kernels.simd import (
    DOUBLES,
    after,
    aligned_zeros,
    exp2,
    item,
    largest,
    load,
    put,
    splat,
    total,
)

_HALF_LOG2_E = 0.5 / np.log(2)


class Components(NamedTuple):
    """`height` is log₂(weight × √det W), and `labels` has log₂ of the chance of each class.

    Classes are numbered across the labels: label j has those from `starts[j]`. A gap is -1.
    """

    mean: Floats
    precision: Floats
    height: Floats
    labels: Floats
    starts: Ints


class RowBuffers(NamedTuple):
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


def row_buffers(blocks: int, p: int) -> RowBuffers:
    d, A = lanes(blocks, p), lanes(blocks, p + 2, p + 1)
    return RowBuffers(np.empty(p, np.int64), d, A, lanes(blocks), lanes(blocks))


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
def _condition(model: Components, X: Floats, r: int, k: int, row: RowBuffers, block: int) -> None:
    (mean, W, height, _, _), (order, d, A, share, root), p = model, row, X.shape[1]
    base, stride = block * p * DOUBLES, A.shape[2] * DOUBLES
    origin, q, a = block * A.shape[1] * stride, splat(0.0), k
    while a < p:
        j = item(order, a)
        line, pull, c = (base + j * DOUBLES) * p, splat(0.0), k
        apart = item(X, r * p + j) - load(mean, base + j * DOUBLES)
        put(d, base + j * DOUBLES, apart)
        while c < a:
            i = item(order, c) * DOUBLES
            pull, c = pull + load(W, line + i) * load(d, base + i), after(c)
        q = q + apart * (pull + pull + apart * load(W, line + j * DOUBLES))
        a = after(a)
    a = 0
    while a < k:
        line, pull, c = (base + item(order, a) * DOUBLES) * p, splat(0.0), 0
        while c <= a:
            put(A, origin + a * stride + c * DOUBLES, load(W, line + item(order, c) * DOUBLES))
            c = after(c)
        c = k
        while c < p:
            i = item(order, c) * DOUBLES
            pull, c = pull + load(W, line + i) * load(d, base + i), after(c)
        put(A, origin + k * stride + a * DOUBLES, pull)
        a = after(a)
    put(A, origin + k * (stride + DOUBLES), q)
    put(root, block * DOUBLES, sweep(A, block, k + 1, k))
    q, a = load(A, origin + k * (stride + DOUBLES)), 0
    put(share, block * DOUBLES, load(height, block * DOUBLES) - _HALF_LOG2_E * q)
    while a < k:
        put(d, base + item(order, a) * DOUBLES, 0.0 - load(A, origin + k * stride + a * DOUBLES))
        a = after(a)


@helper(exact=True)
def responsibilities(
    model: Components, X: Floats, classes: Ints, r: int, near: Bools, row: RowBuffers
) -> int:
    """Write the probability of each component `near` row r. Returns the row's number of gaps."""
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


_FAR = 1e-4  # a block whose components each have less of a row is not near it
_NOTHING = 1e-12


class ComponentSums(NamedTuple):
    """Each component's expected count of rows, Σd, Σddᵀ (lower triangle) and count of classes."""

    rows: Floats
    first: Floats
    second: Floats
    classes: Floats


_NO_SUMS = ComponentSums(lanes(0), lanes(0, 0), lanes(0, 0, 0), lanes(0, 0))


@helper(inline=True)
def _add_row(row: RowBuffers, k: int, block: int, sums: ComponentSums) -> None:
    order, d, A, _, _ = row
    rows, first, second, _ = sums
    p = len(row.order)
    share, base, a = load(row.share, block * DOUBLES), block * p * DOUBLES, 0
    put(rows, block * DOUBLES, load(rows, block * DOUBLES) + share)
    while a < p:
        place, c = base + a * DOUBLES, 0
        weighted = share * load(d, place)
        put(first, place, load(first, place) + weighted)
        while c <= a:
            cell = place * p + c * DOUBLES
            put(second, cell, load(second, cell) + weighted * load(d, base + c * DOUBLES))
            c = after(c)
        a = after(a)
    a = 0
    while a < k:
        line, c = (base + item(order, a) * DOUBLES) * p, 0
        while c <= a:
            cell = line + item(order, c) * DOUBLES
            put(second, cell, load(second, cell) - share * load(A, (block, a, c, 0)))
            c = after(c)
        a = after(a)


@helper(inline=True)
def _fill_row(
    model: Components, classes: Ints, row: RowBuffers, k: int, block: int, out: Floats
) -> None:
    share, p = load(row.share, block * DOUBLES), len(row.order)
    for a in range(k):
        j = item(row.order, a)
        x = load(model.mean, (block, j, 0)) + load(row.d, (block, j, 0))
        out[j] += total(share * x)
        out[p + j] += total(share * (x * x - load(row.A, (block, a, a, 0))))
    for j in range(len(classes)):
        if classes[j] < 0:
            for c in range(model.starts[j], model.starts[j + 1]):
                out[2 * p + c] += total(share * exp2(load(model.labels, (block, c, 0))))


@kernel()
def expect_mixtures(
    models: Components,
    X: Floats,
    classes: Ints,
    near: Bools,
    row: RowBuffers,
    sums: ComponentSums,
    out: Floats,
) -> None:
    """Add the rows to `sums` or, given room in `out`, their fills by each of several mixtures.

    Both jobs are one kernel, so that `responsibilities` is compiled once.
    """
    mean, W, height, labels, starts = models
    blocks = len(row.share)
    counts = sums.classes
    for first in range(0, len(mean), blocks):
        model = Components(mean[first:], W[first:], height[first:], labels[first:], starts)
        for r in range(len(X)):
            k = responsibilities(model, X, classes, r, near, row)
            for block in range(blocks):
                share = load(row.share, block * DOUBLES)
                if len(out):
                    if largest(share) > _NOTHING:
                        _fill_row(model, classes[r], row, k, block, out[r])
                elif largest(share) < _FAR:
                    near[r, block] = False
                else:
                    _add_row(row, k, block, sums)
                    for j in range(classes.shape[1]):
                        if item(classes, (r, j)) >= 0:
                            place = block, item(classes, (r, j)), 0
                            put(counts, place, load(counts, place) + share)


def expected_sums(model: Components, X: Floats, classes: Ints, near: Bools) -> ComponentSums:
    """The expectation step, over the blocks `near` (rows, blocks) each row, which it narrows."""
    (blocks, p, _), count = model.mean.shape, model.labels.shape[1]
    sums = ComponentSums(lanes(blocks), lanes(blocks, p), lanes(blocks, p, p), lanes(blocks, count))
    expect_mixtures(model, X, classes, near, row_buffers(blocks, p), sums, np.empty((0, 0)))
    return sums


def conditionals(models: Components, count: int, X: Floats, classes: Ints) -> Floats:
    """For the gaps of each row: E[x], E[x²], and then the chance of each class.

    They are means over `count` mixtures of one size, whose blocks follow each other in `models`.
    """
    blocks, p = len(models.mean) // count, X.shape[1]
    out = np.zeros((len(X), 2 * p + models.labels.shape[1]))
    near = np.ones((len(X), blocks), bool)
    if len(X):
        expect_mixtures(models, X, classes, near, row_buffers(blocks, p), _NO_SUMS, out)
    return out / count


@kernel()
def _invert(A: Floats, out: Floats, determinant: Floats) -> None:
    p = out.shape[1]
    for block in range(len(A)):
        put(determinant, block * DOUBLES, sweep(A, block, p, p))
        for a in range(p):
            for c in range(p):
                put(out, (block, a, c, 0), 0.0 - load(A, (block, max(a, c), min(a, c), 0)))


def inverses(covariance: Floats) -> tuple[Floats, Floats]:
    """The inverse and the determinant of each (blocks, p, p, lanes), from its lower triangle."""
    blocks, p = covariance.shape[:2]
    A = lanes(blocks, p + 1, p)
    out = lanes(blocks, p, p)
    determinant = lanes(blocks)
    A[:, :p] = covariance
    _invert(A, out, determinant)
    return out, determinant
