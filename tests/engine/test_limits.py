"""Declared limits are rules. Inferred ones are evidence, and yield to stronger evidence."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import fastimpute
from tests.generating import covered, dated, fill, gaps_of, wander, without

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")
FOLLOWING = ["auto", "correlation", "pls"]


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def with_twins(rng, signal):
    return dated({"own": signal, **{k: signal + rng.normal(0, 0.02, len(signal)) for k in "xy"}})


def test_declared_limits_hold_and_a_reading_outside_them_is_a_fault(method, rng):
    table = with_twins(rng, (0.9 + 0.1 * wander(rng, 240)).clip(0, 0.995))
    table.iloc[100, 0] = 7
    result = fill(without(table, "own", gaps_of(240, 7, 30)), method, limits={"own": (0, 1)})
    is_fill = result.source.own != "observed"
    for part in (result.filled, result.upper):
        assert part is None or part.own[is_fill].max() <= 1
    assert result.filled.own.iloc[100] == 7
    assert "outside limits" in result.faults.fault.tolist()


@pytest.mark.parametrize("method", FOLLOWING)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_level_where_readings_pile_up_holds_until_the_inputs_pass_it(method, sign, rng):
    level, event = np.minimum(wander(rng, 800) + 49.6, 50), slice(500, 520)
    level[event] = 50 + 2 * np.hanning(20)
    truth = with_twins(rng, sign * level)
    result = fill(without(without(truth, "own", event), "own", gaps_of(800, 2, 21)), method)
    assert (result.filled.own - truth.own).abs().max() < 0.4
    quiet = (sign * truth[["x", "y"]]).max(axis=1) < 50.03
    assert (sign * result.filled.own[quiet]).max() <= 50


def test_a_floor_that_held_against_one_input_yields_to_a_twin_that_shared_it(rng):
    days = np.arange(1100)
    pool, drop = 6 + 8 * np.sin(days / 40), np.pad(9 * np.hanning(50), (920, 130))
    head = np.logaddexp(0, 2 * pool) / 2 + 0.1 - drop
    heads = {name: head + rng.uniform(0, 0.05, 1100) for name in ("head", "twin")}
    truth = dated({"pool": pool + 300, **heads}, "D")
    assert fill(without(truth, "head", slice(915, 975))).filled["head"].min() < -5


@pytest.mark.parametrize("method", FOLLOWING)
def test_a_series_that_was_never_negative_may_become_so(method, rng):
    air, cold = 6 + 1.5 * wander(rng, 900), slice(600, 700)
    air[cold] -= 14 * np.hanning(100)
    truth = with_twins(rng, air)
    assert fill(without(truth, "own", cold), method).filled.own.min() < truth.own.min() + 2


def test_draws_are_truncated_not_clipped(rng):
    table = pd.DataFrame({"gas": rng.gamma(1.2, 1, 400), "x": rng.normal(size=400)})
    result = fill(without(table, "gas", slice(0, 150)), "mcmc", n_imputations=4)
    assert min(draw.gas.min() for draw in result.imputations) > 0
    assert result.lower.gas.min() >= 0


def test_a_fill_far_outside_all_readings_gets_a_note(rng):
    table = pd.DataFrame({"x": rng.normal(size=100)}).assign(y=lambda t: 2 * t.x)
    table.loc[7] = 60, np.nan
    assert any("outside its readings" in note for note in fill(table, "mcmc").notes)


@pytest.mark.parametrize("at_fit", [3.0, np.nan])
def test_a_column_with_no_spread_at_fit_gets_bounds_from_later_rows(at_fit, rng):
    truth = dated({"a": 3 + wander(rng, 500), "b": wander(rng, 500)})
    model = fastimpute.CorrelationImputer().fit(truth.iloc[:200].assign(a=at_fit))
    later, lost = truth.iloc[200:], gaps_of(300, 2, 9)
    result = model.impute(without(later, "a", lost))
    assert covered(result, later, "a")[lost].mean() > 0.85
    assert (result.upper.a - result.lower.a).max() < 2
    stream = model.stream()
    rows = [stream.impute(row) for _, row in without(later, "a", lost).iterrows()]
    inside = [row.lower.a <= x <= row.upper.a for row, x in zip(rows, later.a, strict=True)]
    assert np.mean(np.array(inside)[lost]) > 0.85


def test_a_few_equal_readings_are_no_certainty():
    result = fill(dated({"a": [2.0, 2.0, 2.0, *[np.nan] * 30]}))
    assert (result.upper.a - result.lower.a).iloc[3:].min() > 1


def test_edges_are_marked_noted_and_may_be_left(rng):
    table = dated({"a": wander(rng, 200), "b": wander(rng, 200)})
    gappy = without(table, "a", np.r_[0:15, 90:95, 198:200])
    result = fill(gappy, "linear")
    assert result.cells.extrapolated.tolist() == [True] * 15 + [False] * 5 + [True] * 2
    assert "15 rows" in result.notes[0]
    left = fill(gappy, "linear", edges="leave")
    assert left.filled.a.isna().sum() == 17
    assert not left.notes


@pytest.mark.parametrize("max_gap", [2, "3D"])
def test_a_stream_counts_a_gap_as_a_batch_does(max_gap, rng):
    table = pd.DataFrame({k: wander(rng, 160) for k in "ab"}, pd.bdate_range("2022", periods=160))
    model = fastimpute.CorrelationImputer(max_gap=max_gap).fit(table.iloc[:100])
    later = without(table.iloc[100:], "a", [4, 5, 11, 12, 13, 14, 24, 25, 26])
    stream = model.stream()
    for k, (_, row) in enumerate(later.iterrows()):
        so_far = model.transform(later.iloc[: k + 1]).a.iloc[-1]
        assert np.isnan(stream.push(row).a) == np.isnan(so_far)


def test_skipped_dates_are_noted_but_weekends_are_not(rng):
    table = dated({"a": wander(rng, 70)}, "D")
    assert "skip 3 " in fill(table.drop(table.index[[8, 9, 30]]), "linear").notes[0]
    assert not fill(table[table.index.dayofweek < 5], "linear").notes


def test_a_warning_is_plain_text_and_points_at_the_caller(rng):
    table = dated({"a": np.append(wander(rng, 30), [np.nan] * 20)})
    with pytest.warns(fastimpute.FillWarning, match="edges='leave'") as caught:  # noqa: PT031
        fastimpute.impute(table, "linear")
        fastimpute.LinearImputer().fit(table).transform(table)
        make_pipeline(fastimpute.LinearImputer(), None).fit_transform(table)
    assert [said.filename for said in caught] == [__file__] * 3
    assert {type(said.message.args[0]) for said in caught} == {str}


def test_stamps_must_have_a_zone_if_the_fit_had_one(rng):
    table = dated({"a": wander(rng, 100), "b": wander(rng, 100)})
    model = fastimpute.CorrelationImputer().fit(table.iloc[:90].tz_localize("Asia/Tokyo"))
    model.impute(table.iloc[90:].tz_localize("UTC"))
    with pytest.raises(ValueError, match="time zone"):
        model.impute(table.iloc[90:])
    with pytest.raises(ValueError, match="time zone"):
        model.stream().push(table.iloc[99])
