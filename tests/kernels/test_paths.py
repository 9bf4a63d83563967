import numpy as np
from numpy.testing import assert_allclose

from fastimpute.kernels.columns import gap_cells
from fastimpute.kernels.paths import add_bridges, correlate_rows
from tests.reference import paths


def test_paths_match_dense_algebra():
    rng = np.random.default_rng(0)
    rows, columns = gap_cells(np.where(rng.random((30, 7)) < 0.5, np.nan, 0))
    root, z = rng.normal(size=(12, 7)), rng.normal(size=(len(rows), 3))
    expected = paths.correlated(rows, columns, root.T @ root, z)
    correlate_rows(rows, columns, root.T @ root, np.empty((7, 7)), z)
    assert_allclose(z, expected)
    weights, out = rng.random((3, len(rows))), np.ones_like(z)
    add_bridges(columns, *weights, z, np.zeros((7, 3)), out)
    assert_allclose(out, 1 + paths.bridges(columns, *weights, z))
