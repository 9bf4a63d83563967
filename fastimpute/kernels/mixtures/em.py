"""The steps of EM for a mixture on incomplete rows, and the gaps' means and variances under it."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.mixtures.components import Components, Row, explain, lanes, row_room, sweep
from fastimpute.kernels.policy import Bools, Floats, Ints, helper, kernel
from fastimpute.kernels.simd.exponential import exp2
from fastimpute.kernels.simd.lanes import DOUBLES, after, item, largest, load, put, total

_FAR = 1e-4  # a block whose components each have less of a row is not near it
_NOTHING = 1e-12


class Sums(NamedTuple):
    """Each component's expected count of rows, Σd, Σddᵀ (lower triangle) and count of classes."""

    rows: Floats
    first: Floats
    second: Floats
    classes: Floats


_NO_SUMS = Sums(lanes(0), lanes(0, 0), lanes(0, 0, 0), lanes(0, 0))


@helper(inline=True)
def _add_row(row: Row, k: int, block: int, sums: Sums) -> None:
    (order, d, A, _, _), (rows, first, second, _), p = row, sums, len(row.order)
    share, own, a = load(row.share, block * DOUBLES), block * p * DOUBLES, 0
    put(rows, block * DOUBLES, load(rows, block * DOUBLES) + share)
    while a < p:
        place, c = own + a * DOUBLES, 0
        weighted = share * load(d, place)
        put(first, place, load(first, place) + weighted)
        while c <= a:
            cell = place * p + c * DOUBLES
            put(second, cell, load(second, cell) + weighted * load(d, own + c * DOUBLES))
            c = after(c)
        a = after(a)
    a = 0
    while a < k:
        line, c = (own + item(order, a) * DOUBLES) * p, 0
        while c <= a:
            cell = line + item(order, c) * DOUBLES
            put(second, cell, load(second, cell) - share * load(A, (block, a, c, 0)))
            c = after(c)
        a = after(a)


@helper(inline=True)
def _fill_row(model: Components, classes: Ints, row: Row, k: int, block: int, out: Floats) -> None:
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
def _expect(
    models: Components, X: Floats, classes: Ints, near: Bools, row: Row, sums: Sums, out: Floats
) -> None:
    """Add the rows to `sums` or, given room in `out`, their fills by each of several mixtures.

    Both jobs are one kernel, so that `explain` is compiled once.
    """
    (mean, W, height, labels, starts), blocks, counts = models, len(row.share), sums.classes
    for first in range(0, len(mean), blocks):
        model = Components(mean[first:], W[first:], height[first:], labels[first:], starts)
        for r in range(len(X)):
            k = explain(model, X, classes, r, near, row)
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


def expected_sums(model: Components, X: Floats, classes: Ints, near: Bools) -> Sums:
    """The expectation step, over the blocks `near` (rows, blocks) each row, which it narrows."""
    (blocks, p, _), count = model.mean.shape, model.labels.shape[1]
    sums = Sums(lanes(blocks), lanes(blocks, p), lanes(blocks, p, p), lanes(blocks, count))
    _expect(model, X, classes, near, row_room(blocks, p), sums, np.empty((0, 0)))
    return sums


def conditionals(models: Components, count: int, X: Floats, classes: Ints) -> Floats:
    """For the gaps of each row: E[x], E[x²], and then the chance of each class.

    They are means over `count` mixtures of one size, whose blocks follow each other in `models`.
    """
    blocks, p = len(models.mean) // count, X.shape[1]
    out, near = np.zeros((len(X), 2 * p + models.labels.shape[1])), np.ones((len(X), blocks), bool)
    if len(X):
        _expect(models, X, classes, near, row_room(blocks, p), _NO_SUMS, out)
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
    A, out, determinant = lanes(blocks, p + 1, p), lanes(blocks, p, p), lanes(blocks)
    A[:, :p] = covariance
    _invert(A, out, determinant)
    return out, determinant
