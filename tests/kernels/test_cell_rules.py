import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastimpute.kernels import live_rows
from fastimpute.kernels.cell_rules import (
    ColumnLimits,
    DeclaredRules,
    hold_within,
    measure_gaps,
    settle_fills,
)
from fastimpute.kernels.columns import gap_cells
from fastimpute.tables.axis import Axis
from fastimpute.tables.table import Table
from tests.reference.limits import gap_measures, held, settled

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
    unseen, wide = row[(row < seen[0]) | (row > seen[1])], seen * 100
    assert live_rows.is_suspect(row, seen, wide, unseen[:1])
    assert live_rows.is_suspect(row, wide, seen, unseen[:0])
    assert not live_rows.is_suspect(row, wide, wide, unseen)
    standard, answers, out = np.empty(5), np.zeros((4, 5)), np.empty((3, P))
    units = live_rows.RowUnits(origin, np.vstack([scales, np.full((4, 5), np.nan)]))
    live_rows.standardise_row(units, row, standard, answers)
    assert_allclose(standard, (row[origin] - scales[0]) / scales[1])
    answers[:3, :4] = rng.normal(size=4) + np.array([[0], [-1], [1]])
    assert live_rows.restore_row(units, row, answers, 2.0, out) == 2
    expected = np.full((3, P), np.nan)
    expected[:, origin] = answers[:3] * scales[1] + scales[0]
    assert_allclose(out, expected := np.where(read, row, expected))
    live_rows.hold_row(limits, row, out)
    assert_array_equal(limits.seen, [np.fmin(seen[0], row), np.fmax(seen[1], row)])
    for j in (0, 3):
        assert_allclose(out[:, j], held(limits, j, row, *expected[:, j]))


def random_rules(rng):
    limits = rng.uniform(0.5, 3, (2, P)) * [[-1], [1]]
    return DeclaredRules(limits, rng.random(P) < 0.5, 4.0, 5.5, False)


def gappy_sites(rng, seams):
    X = np.where(rng.random((60, P)) < rng.random(P), np.nan, rng.integers(-3, 3, (60, P)))
    return Table(X, Axis(rng.uniform(0.5, 2, 60).cumsum(), "time", seams=np.array(seams, int)))


@pytest.mark.parametrize("seed", range(3))
def test_gaps_are_measured_within_their_sites_and_from_the_history(seed):
    rng = np.random.default_rng(seed)
    rules, table, earlier = random_rules(rng), gappy_sites(rng, [7, 30]), gappy_sites(rng, [3, 9])
    history = earlier.ending()
    for k, j in np.ndindex(3, P):
        rows = np.arange(*earlier.starts[k : k + 2])
        read = rows[~earlier.missing[rows, j]]
        last = [earlier.values[read[-1], j], earlier.axis.at[read[-1]]] if len(read) else np.nan
        assert_array_equal([history.last[k, j], history.last_at[k, j]], last)
        assert history.rows_since[k, j] == np.sum(rows > read.max(initial=-1))
    history.last_at[:] -= history.end[:, None] - table.axis.at[table.starts[:-1], None] + 1
    too_long, reach = np.empty(len(table.gaps[0]), bool), np.empty_like(table.gaps[0])
    given = rules, table.values, table.axis.at, table.starts, history
    measure_gaps(*given, *table.gaps, too_long, reach)
    expected = [gap_measures(*given, i, j) for i, j in zip(*table.gaps, strict=True)]
    assert_array_equal(np.c_[too_long, reach], expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_table_and_its_live_rows_are_settled_alike(seed):
    rng = np.random.default_rng(seed)
    rules, table = random_rules(rng), gappy_sites(rng, [])
    rows, columns = table.gaps
    parts = rng.normal(0, 2, len(rows)) + np.outer([0, -1, 1], rng.random(len(rows)))
    expected = np.array([settled(rules, j, *x) for j, x in zip(columns, parts.T, strict=True)]).T
    live, history = np.zeros((60, 3, P)), table.history()
    live[rows, :, columns] = parts.T
    settle_fills(rules, columns, *parts)
    assert_allclose(parts, expected)
    for row, at, out in zip(table.values, table.axis.at, live, strict=True):
        live_rows.close_row(rules._replace(most_days=np.inf), history, row, row, at, out)
    is_left = rows - table.spans.before > rules.most_rows
    assert_allclose(live[rows, :, columns].T, np.where(is_left, np.nan, expected))
    for now, at_the_end in zip(history, table.ending(), strict=True):
        assert_array_equal(now, at_the_end)
