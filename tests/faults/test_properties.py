"""What holds for any table, however broken."""

import numpy as np
import pytest

from fastimpute.faults.detector import Readings, learn_detector
from fastimpute.tables.axis import Axis
from tests.faults.tables import wells

KINDS = ["continuous"] * 5 + ["skewed", "angle", "counter", "intermittent", "state", ""]


def broken_table(rng):
    rows, columns = int(rng.choice([2, 3, 7, 15, 60, 200, 500])), rng.integers(1, 5)
    values = wells(rng.integers(99), rows, columns).round(rng.choice([0, 1, 6]))
    for _ in range(rng.integers(25)):
        start, length = rng.integers(rows), rng.choice([1, 1, 2, 3, 12, 80, 999])
        part = values[
            start : start + length, slice(None) if rng.random() < 0.2 else rng.integers(columns)
        ]
        choices = [part + rng.normal(0, 9), part[:1].copy(), np.nan, np.nan, 0, -127, 9999]
        part[...] = choices[rng.integers(len(choices))]
    at = rng.choice([1.0] * 20 + [0.01, 40], rows).cumsum()
    return Readings(
        values, Axis(at, "time"), rng.choice(KINDS, columns).tolist(), rng.random() < 0.9
    )


def check(findings, table):
    values, levelled = table.values, table.values.copy()
    for column, start, end, name, *_ in findings.faults:
        assert name
        assert table.kinds[column]
        assert 0 <= start <= end < len(values)
        assert not np.isnan(values[end, column])
    findings.level(levelled)
    rows, columns = np.indices(values.shape).reshape(2, -1)
    shift, variance = findings.restore(rows, columns, levelled.ravel())
    assert np.isfinite(shift + variance).all()
    if not findings.doubts:
        np.testing.assert_allclose(levelled + shift.reshape(values.shape), values, atol=1e-8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(6))
def test_findings_lie_on_readings_and_levelling_can_be_undone(seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        table = broken_table(rng)
        detector, findings = learn_detector(table)
        check(findings, table)
        if len(table.values) >= 60:
            assert detector.find(table).faults == findings.faults
        cut = rng.integers(1, len(table.values))
        early, late = (
            table._replace(values=table.values[rows], axis=table.axis.take(rows))
            for rows in (slice(cut), slice(cut, None))
        )
        detector = learn_detector(early)[0]
        check(detector.find(late), late)
        watch = detector.watch()
        for row, at in zip(late.values[:50].copy(), late.axis.at, strict=False):
            watch.step(row, at)
            assert np.isfinite(watch.shift + watch.variance).all()
