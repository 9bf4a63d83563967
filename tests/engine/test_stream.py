"""What every stream promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastimpute import AutoImputer
from fastimpute.engine.notes import FillWarning
from fastimpute.imputers.estimators import make_imputer

HISTORY = 120


@pytest.fixture(params=["auto", "correlation", "pls"])
def method(request):
    return request.param


@pytest.fixture
def imputer(method, gappy):
    return make_imputer(method, random_state=0).fit(gappy.iloc[:HISTORY])


def pushed(stream, rows):
    return np.array([stream.push(row.to_numpy(), at=at) for at, row in rows.iterrows()])


def test_later_rows_cannot_change_earlier_output(imputer, gappy):
    live = gappy.iloc[HISTORY:]
    other = live.copy()
    other.iloc[20:] += 0.5
    stream = imputer.stream()
    first = [stream.impute(row.to_numpy(), at=at) for at, row in live.iloc[:20].iterrows()]
    kept = pickle.dumps(first)
    pushed(stream, other.iloc[20:])
    assert pickle.dumps(first) == kept
    same, changed = pushed(imputer.stream(), live), pushed(imputer.stream(), other)
    assert_array_equal(same[:20], [row.filled for row in first])
    assert_array_equal(same[:20], changed[:20])
    assert (same[20:] != changed[20:]).all()


def test_fills_are_close_and_readings_survive(imputer, panel, gappy):
    live, truth = gappy.iloc[HISTORY:], panel.iloc[HISTORY:].to_numpy()
    stream = imputer.stream()
    rows = [stream.impute(row) for _, row in live.iterrows()]
    filled, lower, upper, source = (
        pd.DataFrame([getattr(row, part) for row in rows])
        for part in ("filled", "lower", "upper", "source")
    )
    assert filled.where(live.notna()).equals(live)
    assert (source == "observed").equals(live.notna())
    assert np.abs(filled - truth).max().max() < 0.2
    assert ((lower <= truth) & (truth <= upper)).to_numpy()[live.isna()].mean() > 0.8


@pytest.mark.parametrize("days_back", [0, 3])
def test_a_refused_row_leaves_the_state_whole(imputer, gappy, days_back):
    live, stream = gappy.iloc[HISTORY:], imputer.stream()
    start = pushed(stream, live.iloc[:10])
    with pytest.raises(ValueError, match="late or repeated"):
        stream.push(np.zeros(5), at=live.index[9 - days_back])
    for row, cause in (
        ([1, 2, np.inf, 0, 0], "'c' has infinity"),
        ([1, 2], "5 columns"),
        ([1, "ERR", 0, 0, 0], "'b' has 'ERR'"),
        ({"a": 1.0, "z": 2.0}, r"unknown \['z'\]"),
    ):
        with pytest.raises(ValueError, match=cause):
            stream.push(row, at=live.index[10])
    assert_array_equal([*start, *pushed(stream, live.iloc[10:])], pushed(imputer.stream(), live))


def test_rows_come_back_in_their_own_form(imputer, panel):
    row = panel.iloc[HISTORY].mask(panel.columns == "b")
    expected = imputer.stream().push(row.to_numpy())
    assert imputer.stream().push(row[::-1])[::-1].tolist() == expected.tolist()
    given = imputer.stream().push({**row, "b": None}, at=str(row.name))
    assert given == dict(zip(panel.columns, expected, strict=True))


def test_memory_is_constant_and_a_long_blackout_stays_sane(imputer, panel):
    stream, rng = imputer.stream(), np.random.default_rng(0)
    sizes = []
    for _ in range(2):
        for row in panel.to_numpy().tolist() * 3:
            stream.push(np.where(rng.random(5) < 0.2, np.nan, row))
        sizes.append(len(pickle.dumps(stream)))
    assert (
        sizes[1] - sizes[0] < 480
    )  # less than a byte a row; pickles of equal state differ a little
    blackout = [stream.impute(np.full(5, np.nan)) for _ in range(300)]
    assert np.abs([row.filled for row in blackout]).max() < 4
    assert (blackout[-1].upper - blackout[-1].lower > blackout[0].upper - blackout[0].lower).all()


def test_codes_and_the_gap_limit_hold_in_a_stream(method, panel):
    stream = make_imputer(method, max_gap=2).fit(panel.iloc[:HISTORY]).stream()
    rows = panel.iloc[HISTORY : HISTORY + 3].assign(a=[-9999, np.nan, np.nan])
    with pytest.warns(FillWarning, match="-9999"):
        filled = pushed(stream, rows)[:, 0]
    assert_allclose(filled, [*panel.a.iloc[HISTORY : HISTORY + 2], np.nan], atol=0.2)


def test_auto_keeps_a_live_spike_and_a_step_out_of_other_sensors(panel):
    imputer = AutoImputer(random_state=0).fit(panel.iloc[:HISTORY])
    live = panel.iloc[HISTORY:].assign(b=np.nan)
    live.iloc[5, 0] += 50
    live.iloc[20:, 2] += 30
    assert np.abs(pushed(imputer.stream(), live)[:, 1] - panel.b.iloc[HISTORY:]).max() < 0.3


def test_auto_streams_rows_in_no_order():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((400, 1)) + 0.1 * rng.standard_normal((400, 4))
    stream = AutoImputer(random_state=0).fit(values[:300]).stream()
    rows = [stream.impute([np.nan, *row[1:]]) for row in values[300:]]
    assert np.std([row.filled[0] for row in rows] - values[300:, 0]) < 0.14
    covered = [r.lower[0] <= x <= r.upper[0] for r, x in zip(rows, values[300:, 0], strict=True)]
    assert np.mean(covered) > 0.88


def test_text_passes_through_and_a_constant_is_held_without_false_bounds(imputer, panel):
    table = panel.assign(fixed=2.5, remark="fine")
    fitted = type(imputer)().fit(table.iloc[:HISTORY])
    stream = fitted.stream()
    row = stream.impute({**table.iloc[HISTORY], "a": None, "fixed": None, "remark": "ice"})
    assert (row.filled["fixed"], row.filled["remark"]) == (2.5, "ice")
    assert [row.source[name] for name in ("a", "fixed", "remark")] == [
        imputer.method,
        "fallback",
        "observed",
    ]
    batch = fitted.impute(table.iloc[[HISTORY]].assign(fixed=np.nan))
    assert row.lower["fixed"] == batch.lower.fixed.item()
    rows = [stream.impute({**table.iloc[HISTORY], "fixed": None}) for _ in range(20)]
    assert rows[-1].upper["fixed"] - rows[-1].lower["fixed"] > 1
