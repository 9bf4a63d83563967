"""How one sensor responds to others: their features, a whitened design, and the prediction.

Each input x has `FEATURES`: x itself; its bend ½(√(1 + x²) - 1.35); three trailing means less x;
and a leading mean less x. `fade[b, i]` is the weight that mean b keeps from row i - 1 to row i;
the leading mean uses fade[0]. Panels are (sensors, rows).
"""

from typing import Any

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array, helper, kernel
from fastimpute.kernels.series.process import STATES, WIDTH, Filtered
from fastimpute.kernels.simd.lanes import gather, item, load, put, splat
from fastimpute.kernels.simd.padding import scratch

LEVEL, BEND, TRAILING, LEADING = 0, 1, 2, 5
FEATURES = 6
_BLOCK, _TILE = 1024, 48  # rows that stay in the first cache


@helper(inline=True)
def bend(x: float) -> float:
    return 0.5 * (np.sqrt(1 + x * x) - 1.35)


@kernel()
def _features(x: Floats, fade: Floats, rows: Ints, out: Floats, j: int) -> None:
    k, fast, middle, slow = 0, x[0], x[0], x[0]
    for i in range(rows[-1] + 1):
        fast = x[i] + fade[0, i] * (fast - x[i])
        middle = x[i] + fade[1, i] * (middle - x[i])
        slow = x[i] + fade[2, i] * (slow - x[i])
        if i == rows[k]:
            at = j * FEATURES
            out[k, at + LEVEL], out[k, at + BEND] = x[i], bend(x[i])
            out[k, at + TRAILING] = fast - x[i]
            out[k, at + TRAILING + 1] = middle - x[i]
            out[k, at + TRAILING + 2] = slow - x[i]
            k += 1
    lead = 0.0
    for i in range(len(x) - 1, rows[0] - 1, -1):
        if i < len(x) - 1:
            lead = fade[0, i + 1] * (lead + x[i + 1] - x[i])
        if i == rows[k - 1]:
            k -= 1
            out[k, j * FEATURES + LEADING] = lead


def write_features(panel: Floats, fade: Floats, rows: Ints, out: Floats, j: int) -> None:
    """Write sensor j's features at the increasing `rows` to out[:, j * FEATURES + feature]."""
    _features(panel[j], fade, rows, out, int(j))


@helper(inline=True)
def _whiten_row(x: Floats, step: Floats, f: Floats) -> None:
    """`step` holds the decays, the row's scale, and from `WIDTH` on the gains."""
    p0, p1, p2 = splat(step[0]), splat(step[1]), splat(step[2])
    p3, p4, p5 = splat(step[3]), splat(step[4]), splat(step[5])
    g0, g1, g2 = splat(step[8]), splat(step[9]), splat(step[10])
    g3, g4, g5 = splat(step[11]), splat(step[12]), splat(step[13])
    for at in range(0, len(x), WIDTH):
        k = STATES * at
        a0, a1, a2 = p0 * load(f, k), p1 * load(f, k + 8), p2 * load(f, k + 16)
        a3, a4, a5 = p3 * load(f, k + 24), p4 * load(f, k + 32), p5 * load(f, k + 40)
        z = load(x, at) - (a0 + a1) - ((a2 + a3) + (a4 + a5))
        put(x, at, z * splat(step[STATES]))
        put(f, k, a0 + g0 * z)
        put(f, k + 8, a1 + g1 * z)
        put(f, k + 16, a2 + g2 * z)
        put(f, k + 24, a3 + g3 * z)
        put(f, k + 32, a4 + g4 * z)
        put(f, k + 40, a5 + g5 * z)


@helper()
def _add_products(Z: Floats, rows: int, G: Floats) -> None:
    """G += ZᵀZ over the first rows, in the tiles of 8 × 8 on and above the diagonal."""
    width = len(G)
    for top in range(0, width, WIDTH):
        for left in range(top, width, WIDTH):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
            for i in range(rows):
                z, k = load(Z, i * width + left), i * width + top
                s0, s1 = s0 + z * splat(item(Z, k)), s1 + z * splat(item(Z, k + 1))
                s2, s3 = s2 + z * splat(item(Z, k + 2)), s3 + z * splat(item(Z, k + 3))
                s4, s5 = s4 + z * splat(item(Z, k + 4)), s5 + z * splat(item(Z, k + 5))
                s6, s7 = s6 + z * splat(item(Z, k + 6)), s7 + z * splat(item(Z, k + 7))
            for k, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                at = (top + k) * width + left
                put(G, at, load(G, at) + sums)


@kernel()
def _whitened_gram(
    basis: Floats,
    columns: Any,
    extra: Floats,
    decay: Floats,
    gain: Floats,
    scale: Floats,
    G: Floats,
) -> None:
    width, blocks = len(G), len(columns)
    f, Z, steps = scratch(STATES * blocks, WIDTH), scratch(_TILE, width), scratch(_TILE, 2 * WIDTH)
    count, phi, first_extra = 0, splat(1.0), width - len(extra)
    for i in range(len(scale)):
        phi = phi * load(decay, WIDTH * i)
        # A whole tile is gathered first, so that its cache misses overlap.
        if scale[i] == scale[i]:
            for block in range(blocks):
                put(
                    Z,
                    count * width + WIDTH * block,
                    gather(basis, i * basis.shape[1], columns[block]),
                )
            for k in range(len(extra)):
                Z[count, first_extra + k] = extra[k, i]
            put(steps, 2 * WIDTH * count, phi)
            put(steps, 2 * WIDTH * count + WIDTH, load(gain, WIDTH * i))
            steps[count, STATES], phi, count = scale[i], splat(1.0), count + 1
        if count == _TILE or i == len(scale) - 1:
            for k in range(count):
                _whiten_row(Z[k], steps[k], f)
            _add_products(Z, count, G)
            count = 0


@kernel()
def _robust_scale(V: Floats, z: Floats, square: Floats, out: Floats) -> None:
    m, mean = 0, 0.0
    for i in range(len(z)):
        if z[i] == z[i]:
            m += 1
            square[m] = z[i] * z[i] / V[i]
            mean += square[m]
    limit, mean = 25 * mean / m, 1e-300
    for k in range(1, m + 1):
        mean += square[k] if square[k] < limit else limit
    k = 0
    for i in range(len(z)):
        k += z[i] == z[i]
        nearby = (0.25 * square[k - 1] + 0.5 * square[k] + 0.25 * square[k + 1]) * m / mean
        out[i] = np.sqrt(5 / ((4 + nearby) * V[i]))


def whitened_gram(
    basis: Floats, columns: Ints, extra: Floats, decay: Floats, filtered: Filtered
) -> Floats:
    """ZᵀZ for Z = w V^-½ L⁻¹ [basis[:, columns], extraᵀ] over the rows that have a reading.

    L V Lᵀ is the filter's covariance, and w² a Student weight (4 degrees of freedom) from its
    innovations, which keeps spikes and steps from steering a regression.
    """
    scale = np.empty(len(basis))
    _robust_scale(filtered.variance, filtered.innovation, np.zeros(len(basis) + 2), scale)
    width = -(-(len(columns) + len(extra)) // WIDTH) * WIDTH
    gathered, G = np.zeros(width, np.int32), np.zeros((width, width))
    gathered[: len(columns)] = columns
    _whitened_gram(
        basis, gathered.reshape(-1, WIDTH), as_array(extra), decay, filtered.gain, scale, G
    )
    used = np.append(np.arange(len(columns)), np.arange(width - len(extra), width))
    G = G[used][:, used]
    return np.where(used[:, None] <= used, G, G.T)


@kernel()
def _respond(
    panel: Floats, inputs: Ints, B: Floats, fade: Floats, mixed: Floats, lead: Floats, out: Floats
) -> None:
    n = len(out)
    fast = middle = slow = 0.0
    for start in range(0, n, _BLOCK):
        size = min(_BLOCK, n - start)
        total, ahead = out[start : start + size], lead[start : start + size]
        m0, m1, m2 = mixed[0], mixed[1], mixed[2]
        for i in range(size):
            m0[i] = m1[i] = m2[i] = ahead[i] = 0.0
        for k in range(len(inputs)):
            x = panel[inputs[k], start : start + size]
            b0, b1, b2 = B[k, TRAILING], B[k, TRAILING + 1], B[k, TRAILING + 2]
            level, curve, leading = B[k, LEVEL] - b0 - b1 - b2, B[k, BEND], B[k, LEADING]
            for i in range(size):
                total[i] += level * x[i]
            if curve != 0:
                for i in range(size):
                    total[i] += curve * bend(x[i])
            if b0 != 0 or b1 != 0 or b2 != 0 or leading != 0:
                for i in range(size):
                    m0[i] += b0 * x[i]
                    m1[i] += b1 * x[i]
                    m2[i] += b2 * x[i]
                    ahead[i] += leading * x[i]
        if start == 0:
            fast, middle, slow = m0[0], m1[0], m2[0]
        for i in range(size):
            fast = m0[i] + fade[0, start + i] * (fast - m0[i])
            middle = m1[i] + fade[1, start + i] * (middle - m1[i])
            slow = m2[i] + fade[2, start + i] * (slow - m2[i])
            total[i] += fast + middle + slow
    fast = 0.0
    for i in range(n - 2, -1, -1):
        fast = fade[0, i + 1] * (fast + lead[i + 1] - lead[i])
        out[i] += fast


def add_response(panel: Floats, inputs: Ints, B: Floats, fade: Floats, out: Floats) -> None:
    """out += Σ B[k, feature] × feature of panel[inputs[k]].

    Means are linear, so inputs are mixed first and each mean is taken once.
    """
    _respond(panel, inputs, B, fade, np.empty((3, _BLOCK)), np.empty(len(out)), out)


@kernel()
def _echo(y: Floats, cycle: Ints, fade: Floats, sums: Floats, out: Floats) -> None:
    n = len(y)
    swing, total, weight = sums[0], sums[1], sums[2]
    for side in range(2):
        mean = mass = 0.0
        for step in range(n):
            i = n - 1 - step if side else step
            keep = fade[i + side] if i + side < n else 0.0
            read = y[i] == y[i]
            mean, mass = keep * mean + (y[i] if read else 0.0), keep * mass + read
            total[i] += mean
            weight[i] += mass
    for i in range(n):
        swing[i] = y[i] - total[i] / weight[i]
        out[i], sums[3, i] = 0.0, 0.3
    for side in range(2):
        for step in range(n):
            i = n - 1 - step if side else step
            total[i] = weight[i] = 0.0
            other = cycle[side, i]
            if other >= 0:
                read = swing[other] == swing[other]
                total[i] = 0.7 * (total[other] + (swing[other] if read else 0.0))
                weight[i] = 0.7 * (weight[other] + read)
            out[i] += total[i]
            sums[3, i] += weight[i]
    for i in range(n):
        out[i] /= sums[3, i]


def echo(y: Floats, cycle: Ints, fade: Floats) -> Floats:
    """What a series did at the same point of the cycles around, never of the cycle itself.

    cycle[0, i] and cycle[1, i] are the rows one period before and after row i, or -1. The swings
    of y about its two-sided mean (which keeps `fade` per row) count 0.7 times less each cycle.
    """
    out = np.empty(len(y))
    _echo(y, cycle, fade, np.zeros((4, len(y))), out)
    return out
