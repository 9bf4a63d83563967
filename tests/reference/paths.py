"""Correlated normals by dense algebra."""

import numpy as np


def correlated(rows, columns, precision, z):
    out = z.copy()
    for row in np.unique(rows):
        among = precision[np.ix_(columns[rows == row], columns[rows == row])]
        spread = np.sqrt(np.diag(np.linalg.inv(among)))
        out[rows == row] = np.linalg.solve(np.linalg.cholesky(among).T, z[rows == row])
        out[rows == row] /= spread[:, None]
    return out


def bridges(columns, carry, fresh, size, z):
    out = np.empty_like(z)
    for j in np.unique(columns):
        x = 0
        for g in np.flatnonzero(columns == j):
            x = carry[g] * x + fresh[g] * z[g]
            out[g] = size[g] * x
    return out
