"""Every rule of a fill holds on every path that a table can take. All the tables are generated.

A path is given a table of one site, and returns what became of the rows from `LATER` on. Those
that fit first do so on the rows before.
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.signal import lfilter

import fastimpute

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROWS, LATER = 96, 84
DAYS = pd.date_range("2020-01-01", periods=ROWS, name="date")


class Later(NamedTuple):
    filled: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    source: pd.DataFrame


def parts_of(result, pick=lambda frame: frame):
    return Later(*(pick(getattr(result, name)) for name in Later._fields))


def later_rows(frame):
    return frame.loc[DAYS[LATER:]]


def fitted(imputer, table):
    return imputer.fit(table[table.index < DAYS[LATER]])


def batch(imputer, table):
    return parts_of(imputer.fit_impute(table), later_rows)


def transform(imputer, table):
    return parts_of(fitted(imputer, table).impute(table[table.index >= DAYS[LATER]]), later_rows)


def saved(imputer, table):
    with tempfile.TemporaryDirectory() as folder:
        fitted(imputer, table).save(Path(folder, "model.npz"))
        loaded = fastimpute.load(Path(folder, "model.npz"))
    return parts_of(loaded.impute(table[table.index >= DAYS[LATER]]), later_rows)


def one_row(imputer, table):
    fitted(imputer, table)
    rows = [parts_of(imputer.impute(table.loc[[day]])) for day in DAYS[LATER:]]
    return Later(*map(pd.concat, zip(*rows, strict=True)))


def stream(imputer, table):
    live = fitted(imputer, table).stream()
    rows = [parts_of(live.impute(row)) for _, row in later_rows(table).iterrows()]
    return Later(*(pd.DataFrame(part, DAYS[LATER:]) for part in zip(*rows, strict=True)))


def partitioned(imputer, table):
    result = imputer.fit_impute(dask.dataframe.from_pandas(table, chunksize=LATER // 2 + 2))
    return parts_of(result, lambda frame: later_rows(frame.compute(scheduler="sync")))


def among_sites(path, count, hours_apart, imputer, table):
    """Each other site has a stretch of the table's first rows, under earlier dates."""
    sites = [table.assign(site="here")]
    for k in range(1, count):
        other = table.sort_index().iloc[k : LATER - count + k].assign(site=f"site {k}")
        sites.append(other.shift(k * (hours_apart - 24), freq="h"))
    later = path(imputer.set_params(groups="site"), pd.concat(sites))
    return Later(*(part.drop(columns="site") for part in later))


PATHS = {
    "batch": batch,
    "transform": transform,
    "saved": saved,
    "one row": one_row,
    "stream": stream,
    "dask": partitioned,
    "few sites": partial(among_sites, batch, 3, 0),
    "few sites, saved": partial(among_sites, saved, 3, 0),
    "many sites": partial(among_sites, batch, 17, 1),
    "many sites, saved": partial(among_sites, saved, 17, 1),
}
ROW_BY_ROW = ["one row", "stream"]  # they cannot see the far end of a gap


def paths(*left_out):
    return pytest.mark.parametrize("path", [name for name in PATHS if name not in left_out])


def fill(path, table, **options):
    return PATHS[path](fastimpute.AutoImputer(random_state=0, effort="fast", **options), table)


def wander(rows=ROWS, seed=0):
    return lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(0, 0.45, rows + 99))[99:]


def sensors(**more):
    """Three sensors that agree to about 0.07, and have an SD of about 1."""
    noise = np.random.default_rng(1).normal(0, 0.05, (ROWS, 3))
    table = pd.DataFrame(wander()[:, None] + noise + [10, 20, 30], DAYS, list("abc"))
    return table.assign(**more)


def with_cells(table, value, **rows_by_column):
    """A copy with `value` in some later rows, which count from `LATER`."""
    table = table.copy()
    for column, rows in rows_by_column.items():
        table.loc[DAYS[LATER + np.array(rows)], column] = value
    return table


def hide(table, **rows_by_column):
    return with_cells(table, np.nan, **rows_by_column)


def error(later, truth, column, rows):
    return (later.filled[column] - later_rows(truth)[column]).iloc[rows].abs().max(skipna=False)


@paths()
def test_readings_come_back_exactly_and_gaps_get_fills_within_bounds(path):
    table = hide(sensors(), a=[0, 3, 4], b=[7])
    later, given = fill(path, table), later_rows(table)
    for part in later[:3]:
        assert_frame_equal(part.mask(given.isna()), given, check_exact=True, check_freq=False)
    assert ((later.source == "observed") == given.notna()).all(axis=None)
    assert ((later.lower < later.filled) & (later.filled < later.upper)).sum(axis=None).sum() == 4
    assert error(later, sensors(), "a", [0, 3, 4]) < 0.3


@paths("dask")  # whose partitions must be in order
def test_unsorted_dates_are_a_series(path):
    table = hide(sensors(), a=[0, 3, 4])
    assert_frame_equal(
        fill(path, table.sample(frac=1, random_state=0)).filled,
        fill(path, table).filled,
        atol=1e-6,
        check_freq=False,
    )


@paths()
def test_a_logger_code_is_a_gap_unless_every_number_is_kept(path):
    table = with_cells(with_cells(sensors(), -9999, a=[2]), -1, b=[5])
    later = fill(path, table, missing=[-1])
    assert error(later, sensors(), "a", [2]) < 0.3
    assert error(later, sensors(), "b", [5]) < 0.3
    assert fill(path, table, missing=[]).filled["a"].iloc[2] == -9999


@paths()
def test_a_top_code_is_a_reading(path):
    table = sensors(visibility=np.minimum(8500 + 2000 * wander(seed=2), 9999).round())
    assert fill(path, with_cells(table, 9999, visibility=[2])).filled["visibility"].iloc[2] == 9999


@paths()
def test_a_scattered_far_zero_is_kept_and_steers_no_fill(path):
    table = with_cells(hide(sensors(), c=[3], b=[2]), 0, c=[-60, -30, 2])
    later = fill(path, table)
    assert later.filled["c"].iloc[2] == 0
    assert max(error(later, sensors(), "c", [3]), error(later, sensors(), "b", [2])) < 0.4


@paths("stream")  # which refuses text among numbers
def test_a_reading_below_the_limit_of_detection_stays_as_written(path):
    table = sensors(lead=np.exp(wander(seed=2) - 2).round(3).astype(str).astype(object))
    later = fill(path, hide(with_cells(table, "<0.05", lead=[-40, 2]), lead=[3]))
    assert later.filled["lead"].iloc[2] == "<0.05"
    assert 0 <= float(later.filled["lead"].iloc[3]) < 1


@paths()
def test_a_gap_longer_than_max_gap_is_left_even_if_it_began_before_the_fit_ended(path):
    table = hide(sensors(), a=range(-4, 2), b=[0])
    for limit in (4, "4D"):
        later = fill(path, table, max_gap=limit)
        assert later.source["a"].iloc[:2].tolist() == ["unfilled"] * 2
        assert later.filled.isna().sum().tolist() == [2, 0, 0]
        assert later.upper.isna().equals(later.filled.isna())


@paths()
def test_edges_can_be_left(path):
    table = hide(sensors(), a=range(8, 12), b=[3])
    later = fill(path, table, edges="leave")
    assert later.filled["a"].iloc[8:].isna().all()
    assert later.filled["b"].notna().all() or path in ROW_BY_ROW


@paths()
def test_a_column_with_no_reading_stays_empty(path):
    later = fill(path, hide(sensors(unread=np.nan), a=[1]))
    assert later.filled.isna().sum().tolist() == [0, 0, 0, ROWS - LATER]
    assert (later.source["unread"] == "unfilled").all()


@paths()
@pytest.mark.parametrize("by_sheet", [False, True])
def test_declared_limits_hold_for_fills_and_bounds(path, by_sheet):
    truth = sensors()
    low = later_rows(truth)["a"].median()
    table = truth.assign(a=truth["a"].where(truth["a"] > low))
    sheet = {"instruments": pd.DataFrame({"sensor": ["a"], "low": low})}
    later = fill(path, table, **sheet if by_sheet else {"limits": {"a": (low, None)}})
    assert later.filled["a"].min(skipna=False) == later.lower["a"].min() == low


@paths()
def test_an_inferred_order_does_not_override_a_declared_limit(path):
    upper = wander()
    upper[LATER + 4 : LATER + 8] = -3.4 + np.array([0.1, -0.1, 0, 0.2])
    lower = np.maximum(upper - 0.1 - np.random.default_rng(2).exponential(0.3, ROWS), -2.8)
    table = pd.DataFrame({"lower": np.where(upper < -2.7, np.nan, lower), "upper": upper}, DAYS)
    later = fill(path, table, limits={"lower": (-2.8, None)})
    assert later.filled["lower"].min(skipna=False) >= -2.8


@paths()
def test_fills_keep_to_an_end_where_readings_pile_up_and_to_zero(path):
    swing = wander() - np.median(wander()[LATER:])
    table = sensors(humidity=np.minimum(100 + 9 * swing, 100), flow=np.abs(wander(seed=2)) + 0.001)
    later = fill(path, hide(table, humidity=range(2, 10), flow=range(2, 10)))
    assert later.upper["humidity"].max(skipna=False) == 100
    assert later.lower["flow"].min(skipna=False) >= 0


@paths()
def test_a_fill_is_a_value_of_its_column_s_kind(path):
    x = wander(seed=2)
    table = sensors(
        count=pd.array((500 + 40 * wander()).round(), "Int64"),
        pump=np.where(x > np.median(x), 3.0, 1.0),
        direction=(8 * wander(seed=3)) % 360,
        rain=np.maximum(x - np.quantile(x, 0.6), 0),
    )
    gaps = dict.fromkeys(["count", "pump", "direction", "rain"], (1, 4, 5, 6, 9))
    filled = fill(path, hide(table, **gaps), kinds={"direction": "angle"}).filled.astype(float)
    assert (filled["count"] % 1 == 0).all()
    assert filled["pump"].isin([1, 3]).all()
    assert filled["direction"].between(0, 360).all()
    assert (np.cos(np.radians(filled["direction"])) > 0.8).all()
    assert (
        (filled["rain"] == 0) | (filled["rain"] >= table["rain"][table["rain"] > 0].min())
    ).all()


def meter():
    return 1000 + np.random.default_rng(2).uniform(6, 8, ROWS).cumsum()


@paths()
def test_a_counter_rises_through_a_gap(path):
    rises = fill(path, hide(sensors(meter=meter()), meter=range(1, 9))).filled["meter"].diff()
    assert rises.iloc[2:9].between(4, 10).all()
    assert rises.iloc[1:].min() >= 0 or path in ROW_BY_ROW


@paths(*ROW_BY_ROW)
def test_a_counter_that_is_reset_inside_a_gap_falls_once(path):
    readings = meter()
    readings[LATER + 5 :] -= readings[LATER + 4]
    table = hide(sensors(meter=readings), meter=range(3, 8))
    rises = fill(path, table, kinds={"meter": "counter"}).filled["meter"].diff().iloc[1:]
    assert (rises < 0).sum() == 1
    assert rises[rises >= 0].between(4, 10).all()


def test_a_counter_rises_through_a_gap_that_spans_partitions():
    rows = 15_000
    use = np.random.default_rng(0).gamma(4, 0.25, rows) * (1 + 0.8 * np.sin(np.arange(rows) / 1500))
    others = {f"sensor {k}": wander(rows, k) for k in range(39)}
    stamps = pd.date_range("2020-01-01", periods=rows, freq="10min")
    table = pd.DataFrame({"meter": use.cumsum(), **others}, stamps)
    table.iloc[3000:-3000, 0] = np.nan
    imputer = fastimpute.AutoImputer(random_state=0, effort="fast").fit(table)
    filled = imputer.transform(dask.dataframe.from_pandas(table, npartitions=5))
    rises = filled.compute(scheduler="sync")["meter"].diff().iloc[1:]
    assert rises.between(0, 1.001 * use.max()).all()


@paths()
def test_a_spike_steers_no_fill_and_is_replaced_only_if_asked(path):
    table = with_cells(hide(sensors(), a=[1], b=[0]), 60, a=[0])
    kept, replaced = fill(path, table), fill(path, table, faults="replace")
    assert kept.filled["a"].iloc[0] == 60
    assert max(error(kept, sensors(), "a", [1]), error(kept, sensors(), "b", [0])) < 0.4
    assert replaced.source["a"].iloc[0] == "replaced"
    assert error(replaced, sensors(), "a", [0]) < 0.4


@paths()
def test_a_review_rejects_and_vouches(path):
    table = with_cells(sensors(), 60, a=[2])
    days = DAYS[[LATER + 2, LATER + 6]]
    review = pd.DataFrame(
        {"sensor": ["a", "b"], "start": days, "end": days, "action": ["vouch", "reject"]}
    )
    later = fill(path, table, review=review, faults="replace")
    assert later.filled["a"].iloc[2] == 60
    assert later.source["b"].iloc[5:8].tolist() == ["observed", "replaced", "observed"]


@paths()
def test_a_flag_condemns_its_reading_and_passes_through(path):
    table = with_cells(sensors(a_qc="good"), "bad", a_qc=[-50, -20, 4])
    table["a"] += 1.5 * (table["a_qc"] == "bad")
    later = fill(path, table, faults="replace")
    assert later.filled["a_qc"].tolist() == later_rows(table)["a_qc"].tolist()
    assert error(later, sensors(), "a", [4]) < 0.3


@paths()
def test_a_fill_depends_on_neither_threads_nor_units(path):
    table = hide(sensors(), a=[0, 3, 4], b=[7])
    filled = fill(path, table, n_jobs=1).filled
    assert_frame_equal(fill(path, table, n_jobs=2).filled, filled, check_exact=True)
    in_other_units = fill(path, table * [1024, 1, 1]).filled / [1024, 1, 1]
    assert_frame_equal(in_other_units, filled, rtol=0, atol=1e-3)


@paths()
def test_a_lower_level_gives_narrower_bounds(path):
    table = hide(sensors(), a=[3])
    wide, narrow = fill(path, table), fill(path, table, level=0.5)
    assert (
        0 < (narrow.upper - narrow.lower)["a"].iloc[3] < (wide.upper - wide.lower)["a"].iloc[3] / 2
    )


@paths()
@pytest.mark.parametrize("value", [np.inf, "broken"])
def test_infinity_and_words_get_an_error_that_names_the_column(path, value):
    table = sensors() if value == np.inf else sensors().astype({"b": object})
    with pytest.raises(ValueError, match=r"\bb\b"):
        fill(path, with_cells(table, value, b=[2]))


@paths(*ROW_BY_ROW)
def test_a_stamp_repeated_with_other_readings_is_an_error(path):
    table = pd.concat([sensors(), sensors().iloc[[LATER + 2]] + 1]).sort_index(kind="stable")
    with pytest.raises(ValueError, match="2020-03-27"):
        fill(path, table, groups=[])


def test_one_later_row_is_filled_and_bounded_as_among_two():
    """The second row is blank, so it tells nothing. Each sensor is a smoothed copy of the last."""
    depths = [wander(700) + 2 * np.sin(np.arange(700) / 58)]
    for _ in range(4):
        depths.append(lfilter([0.3], [1, -0.7], depths[-1]))
    table = pd.DataFrame(np.column_stack(depths), pd.date_range("2020", periods=700))
    imputer = fastimpute.AutoImputer(random_state=0).fit(table.iloc[:640])
    for i, j in enumerate(table.columns):
        rows = table.iloc[650 + 9 * i :].head(2).copy()
        rows.iloc[0, j] = rows.iloc[1] = np.nan
        one, two = imputer.impute(rows.head(1)), imputer.impute(rows)
        margin = (two.upper - two.filled).iloc[0, j]
        assert one.filled.iloc[0, j] == pytest.approx(two.filled.iloc[0, j], abs=margin / 10)
        assert (one.upper - one.filled).iloc[0, j] == pytest.approx(margin, rel=0.1)
