"""Matrix products and Cholesky solves on padded arrays, too small to repay a call to BLAS.

`sum_over_rows` adds up sums over many rows so that the result does not depend on the threads.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastimpute.kernels.policy import Floats, helper
from fastimpute.kernels.simd import DOUBLES, MANY_REGISTERS, item, load, padded, put, splat, total
from fastimpute.kernels.threads import chunks, run_tasks

_PART_WORK = 2**27
_TASK_WORK = 2**33
_PARTS_BYTES = 2**28


@helper(inline=True)
def add_outer(s: Any, Z: Floats, i: int, j: int, z: Any) -> Any:
    """Four sums of lanes, after adding z times the four numbers from Z[i, j] on."""
    return (
        s[0] + z * item(Z, (i, j)),
        s[1] + z * item(Z, (i, j + 1)),
        s[2] + z * item(Z, (i, j + 2)),
        s[3] + z * item(Z, (i, j + 3)),
    )


@helper(inline=True)
def _add_tile(G: Floats, j: int, k: int, tile: Any) -> None:
    for a in range(len(tile)):
        put(G, (j + a, k), load(G, (j + a, k)) + tile[a])


@helper()
def add_gram(Z: Floats, rows: int, G: Floats) -> None:
    """G += ZᵀZ over the first `rows`, in the 8 × 8 blocks on and above the diagonal.

    A pass over the rows sums a 4 × 8 tile or, with many registers, up to four tiles.
    """
    o, width = splat(0.0), Z.shape[1]
    for j in range(0, width, DOUBLES if MANY_REGISTERS else 4):
        for k in range(j - j % DOUBLES, width, 2 * DOUBLES if MANY_REGISTERS else DOUBLES):
            tile = below = right = below_right = (o, o, o, o)
            if MANY_REGISTERS and k + DOUBLES < width:
                for i in range(rows):
                    z, z_right = load(Z, (i, k)), load(Z, (i, k + DOUBLES))
                    tile = add_outer(tile, Z, i, j, z)
                    right = add_outer(right, Z, i, j, z_right)
                    below = add_outer(below, Z, i, j + 4, z)
                    below_right = add_outer(below_right, Z, i, j + 4, z_right)
                _add_tile(G, j, k + DOUBLES, right)
                _add_tile(G, j + 4, k + DOUBLES, below_right)
            else:
                for i in range(rows):
                    tile = add_outer(tile, Z, i, j, load(Z, (i, k)))
                    if MANY_REGISTERS:
                        below = add_outer(below, Z, i, j + 4, load(Z, (i, k)))
            _add_tile(G, j, k, tile)
            if MANY_REGISTERS:
                _add_tile(G, j + 4, k, below)


@helper()
def subtract_rows(
    A: Floats, rows: int, weights: Floats, v: Floats, start: int | np.int64, stop: int
) -> None:
    """v[start:stop] -= weights[:rows] @ A[:rows, start:stop], widened to whole lanes."""
    j, stop = start // DOUBLES * DOUBLES, padded(stop)
    while j + 4 * DOUBLES <= stop:
        s0, s1 = load(v, j), load(v, j + DOUBLES)
        s2, s3 = load(v, j + 2 * DOUBLES), load(v, j + 3 * DOUBLES)
        for i in range(rows):
            w = item(weights, i)
            s0, s1 = s0 - w * load(A, (i, j)), s1 - w * load(A, (i, j + DOUBLES))
            s2, s3 = s2 - w * load(A, (i, j + 2 * DOUBLES)), s3 - w * load(A, (i, j + 3 * DOUBLES))
        put(v, j, s0)
        put(v, j + DOUBLES, s1)
        put(v, j + 2 * DOUBLES, s2)
        put(v, j + 3 * DOUBLES, s3)
        j += 4 * DOUBLES
    while j < stop:
        s0, s1 = load(v, j), splat(0.0)
        for i in range(1, rows, 2):
            s0 -= item(weights, i - 1) * load(A, (i - 1, j))
            s1 -= item(weights, i) * load(A, (i, j))
        if rows % 2:
            s0 -= item(weights, rows - 1) * load(A, (rows - 1, j))
        put(v, j, s0 + s1)
        j += DOUBLES


@helper()
def multiply_rows(A: Floats, rows: int, v: Floats, out: Floats) -> None:
    """out[:rows] = A[:rows] @ v."""
    for i0 in range(0, rows, 4):
        i1, i2, i3 = min(i0 + 1, rows - 1), min(i0 + 2, rows - 1), min(i0 + 3, rows - 1)
        s0 = s1 = s2 = s3 = splat(0.0)
        for j in range(0, A.shape[1], DOUBLES):
            x = load(v, j)
            s0, s1 = s0 + x * load(A, (i0, j)), s1 + x * load(A, (i1, j))
            s2, s3 = s2 + x * load(A, (i2, j)), s3 + x * load(A, (i3, j))
        out[i0], out[i1], out[i2], out[i3] = total(s0), total(s1), total(s2), total(s3)


@helper(inline=True)
def dot(a: Floats, b: Floats) -> float:
    """The inner product of two padded vectors."""
    sums = splat(0.0)
    for j in range(0, len(a), DOUBLES):
        sums += load(a, j) * load(b, j)
    return total(sums)


def sum_over_rows(
    add: Callable[[slice, Floats], None],
    rows: int,
    row_work: int,
    shape: tuple[int, ...],
    n_jobs: int | None = None,
) -> Floats:
    """The sum of what `add(some rows, sums)` adds for each block of rows.

    The blocks depend on the size of the work alone, so the order of addition is the same for any
    `n_jobs`.
    """
    if rows * row_work < 2 * _PART_WORK:
        sums = np.zeros(shape)
        add(slice(0, rows), sums)
        return sums
    affordable = min(rows * row_work // _PART_WORK, _PARTS_BYTES // (8 * math.prod(shape)), 8)
    parts = [np.zeros(shape) for _ in range(2 ** max(affordable.bit_length() - 1, 0))]
    tasks = chunks(rows, min(-(-rows // len(parts)), max(_TASK_WORK // row_work, 64)))
    for start in range(0, len(tasks), len(parts)):
        run_tasks(lambda task: add(*task), zip(tasks[start:], parts, strict=False), n_jobs)
    for part in parts[1:]:
        parts[0] += part
    return parts[0]


@helper()
def forward(U: Floats, n: int, B: Floats, width: int, factoring: bool | np.bool_) -> bool:
    """B ← U⁻ᵀB on the first n rows and `width` columns.

    With `factoring`, B is U itself and holds A: it becomes the upper factor of A = UᵀU. False
    means that A is not positive definite.
    """
    column = np.empty(n)
    for j in range(n):
        for i in range(j):
            column[i] = U[i, j]
        start = j // DOUBLES * DOUBLES if factoring else 0
        subtract_rows(B, j, column, B[j], start, width)
        if not U[j, j] > 0:
            return False
        inverse = 1.0 / (np.sqrt(U[j, j]) if factoring else U[j, j])
        for k in range(start, width, DOUBLES):
            put(B, (j, k), load(B, (j, k)) * inverse)
    return True
