"""Random error paths through gaps: zero at the readings, and correlated across a row."""

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, kernel


@kernel()
def correlate_rows(rows: Ints, columns: Ints, precision: Floats, L: Floats, z: Floats) -> None:
    """Give independent normals z (gaps, draws) the correlation that each row's gaps have given its
    readings: z ← D⁻¹ L⁻ᵀ z, where L Lᵀ is `precision` among the gaps and D keeps unit variances.

    L is scratch of the size of `precision`. Its upper triangle takes L⁻ᵀ.
    """
    start = 0
    while start < len(rows):
        n = 1
        while start + n < len(rows) and rows[start + n] == rows[start]:
            n += 1
        for a in range(n):
            for b in range(a + 1):
                x = precision[columns[start + a], columns[start + b]]
                for k in range(b):
                    x -= L[a, k] * L[b, k]
                L[a, b] = x / L[b, b] if b < a else np.sqrt(max(x, 1e-12))
        for a in range(n):
            variance = 1.0  # of row a of L⁻ᵀ, times L[a, a]
            for b in range(a + 1, n):
                x = -L[b, a]
                for k in range(a + 1, b):
                    x -= L[b, k] * L[a, k]
                L[a, b] = x / L[b, b]
                variance += L[a, b] ** 2
                for d in range(z.shape[1]):
                    z[start + a, d] += L[a, b] * z[start + b, d]
            for d in range(z.shape[1]):
                z[start + a, d] /= np.sqrt(variance)
        start += n


@kernel()
def add_bridges(
    columns: Ints, carry: Floats, fresh: Floats, size: Floats, z: Floats, x: Floats, out: Floats
) -> None:
    """Step each column's path x (columns, draws) to `carry` x + `fresh` z at each of its gaps, and
    add it, times `size`, to out (gaps, draws)."""
    for g in range(len(columns)):
        for d in range(z.shape[1]):
            x[columns[g], d] = carry[g] * x[columns[g], d] + fresh[g] * z[g, d]
            out[g, d] += size[g] * x[columns[g], d]
