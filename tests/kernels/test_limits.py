import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastimpute.kernels import stream_units as units
from fastimpute.kernels.cell_rules import ColumnLimits, hold_within
from fastimpute.kernels.columns import gap_cells
from tests.reference.limits import held

P = 12


def random_limits(rng):
    def ends(*shape):
        return rng.uniform(0.5, 2, (2, *shape)) * np.reshape([-1, 1], (2, *[1] * len(shape)))

    inputs, signs = rng.integers(-1, P, (P, 3)), rng.choice([-1.0, 1], (P, 3))
    return ColumnLimits(
        ends(P) * 1.5, ends(P), rng.random((2, P)) < 0.5, ends(P) / 2, inputs, signs, ends(P, 3)
    )


@pytest.mark.parametrize("seed", range(3))
def test_fills_are_held_as_the_rules_say(seed):
    rng = np.random.default_rng(seed)
    limits = random_limits(rng)
    X = np.where(rng.random((60, P)) < 0.4, np.nan, rng.normal(size=(60, P)))
    rows, columns = gap_cells(X)
    parts = rng.normal(0, 2, len(rows)) + np.outer([0, -1, 1], rng.random(len(rows)))
    expected = np.array(
        [held(limits, j, X[i], *x) for i, j, x in zip(rows, columns, parts.T, strict=True)]
    )
    hold_within(limits, X, rows, columns, *parts, furthest := np.zeros(P))
    assert_allclose(parts, expected.T)
    beyond = np.maximum(limits.seen[0, columns] - parts[0], parts[0] - limits.seen[1, columns])
    assert_allclose(furthest, [beyond[columns == j].max(initial=0) for j in range(P)])


def test_a_pushed_row_goes_in_and_out_as_in_numpy():
    rng, origin = np.random.default_rng(0), np.array([0, 2, 3, 5, 9])
    limits, scales = random_limits(rng), rng.uniform(1, 2, (2, 5))
    row = np.where(np.arange(P) % 3 == 0, np.nan, rng.normal(size=P))
    seen, read = limits.seen.copy(), ~np.isnan(row)
    assert units.count_unseen(row, seen) == ((row < seen[0]) | (row > seen[1])).sum()
    standard, own, out = np.empty(5), np.zeros((3, 5)), np.empty((3, P))
    units.standardise_row(row, origin, scales, standard, own)
    assert_allclose(standard, (row[origin] - scales[0]) / scales[1])
    own[:, :4] = rng.normal(size=4) + np.array([[0], [-1], [1]])
    assert units.restore_row(row, origin, scales, own, out) == 2
    expected = np.full((3, P), np.nan)
    expected[:, origin] = own * scales[1] + scales[0]
    assert_allclose(out, expected := np.where(read, row, expected))
    recent = rng.random((4, P))
    before = recent.copy()
    units.close_row(limits, row, row - 1, 7.0, recent, out)
    assert_array_equal(limits.seen, [np.fmin(seen[0], row), np.fmax(seen[1], row)])
    for j in (0, 3):
        assert_allclose(out[:, j], held(limits, j, row, *expected[:, j]))
    taken = [row - 1, np.full(P, 7), np.zeros(P), np.maximum(before[3], (row - 1 - before[0]) ** 2)]
    assert_allclose(recent, np.where(read, taken, before + np.array([[0], [0], [1], [0]])))
