import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastimpute import samples
from fastimpute.experiments import Gaps, make_mask
from fastimpute.experiments.patterns import PATTERNS, as_gaps


@pytest.fixture(scope="module")
def complete():
    return samples.dam(days=600, sensors=10, drivers=False)


@pytest.fixture(scope="module")
def gappy(complete):
    return complete.mask(make_mask(complete, "runs:length=7", 0.15, seed=99))


def run_lengths(mask):
    edges = np.diff(np.pad(mask, ((1, 1), (0, 0))).astype(int), axis=0).T
    return np.nonzero(edges < 0)[1] - np.nonzero(edges > 0)[1]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("mechanism", ["mcar", "mar", "mnar"])
@pytest.mark.parametrize("concentrate", [False, True, 4])
def test_masks_hit_the_rate_on_readings_and_differ_by_seed(gappy, pattern, mechanism, concentrate):
    gaps = Gaps(pattern, mechanism=mechanism, concentrate=concentrate)
    first, again, other = (make_mask(gappy, gaps, 0.1, seed=seed) for seed in (0, 0, 1))
    readings = gappy.iloc[:, int(mechanism == "mar") :].count().sum()
    assert abs(first.sum() - 0.1 * readings) <= (5 if pattern == "blackout" else 0.5)
    assert not (first & gappy.isna().to_numpy()).any()
    assert (first == again).all()
    assert (first != other).any()
    if concentrate:
        assert first.any(axis=0).sum() <= (3 if concentrate is True else 4)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(PATTERNS)),
    st.integers(5, 80),
    st.integers(1, 5),
    st.floats(0.01, 0.95),
    st.tuples(st.integers(1, 12), st.integers(0, 12)),
    st.sampled_from(["mcar", "mnar"]),
    st.sampled_from([False, True, 1]),
    st.integers(0, 99),
)
def test_a_mask_is_exact_or_refused(pattern, rows, columns, rate, length, mechanism, few, seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(rows, columns))
    table[3:][rng.random((rows - 3, columns)) < rng.random(columns) ** 2] = np.nan
    gaps = as_gaps(pattern, length=(length[0], sum(length)), mechanism=mechanism, concentrate=few)
    observed = ~np.isnan(table)
    try:
        mask = make_mask(table, gaps, rate, seed=seed)
    except ValueError as error:
        refusal = str(error)
    else:
        assert not (mask & ~observed).any()
        assert ((observed & ~mask).sum(axis=0) >= 2).all()
        assert mask.any() if pattern == "blackout" else mask.sum() == round(rate * observed.sum())
        return
    assert refusal.startswith("Cannot hide")
    assert any(cause in refusal for cause in ("too long", "fits", "raise the rate", "no gaps"))


@pytest.mark.parametrize(("length", "rate"), [((1, 1), 0.3), ((3, 5), 0.5), ((60, 60), 0.03)])
@pytest.mark.parametrize("mechanism", ["mcar", "mnar"])
def test_runs_have_the_chosen_length(complete, length, rate, mechanism):
    for seed in range(5):
        mask = make_mask(complete, Gaps("runs", length, mechanism=mechanism), rate, seed=seed)
        lengths = run_lengths(mask)
        assert lengths.max() == length[1]
        assert (lengths < length[0]).sum() <= 1


def test_runs_are_spread_evenly_along_the_axis(complete):
    column = complete.iloc[:100, :1]
    share = np.mean([make_mask(column, "runs:length=4", 0.2, run=k) for k in range(300)], axis=0)
    assert np.allclose(share[5:95].reshape(9, 10).mean(axis=1), 0.2, atol=0.04)


def test_runs_follow_the_axis_of_shuffled_rows(complete):
    order = np.random.default_rng(0).permutation(len(complete))
    shuffled = make_mask(complete.iloc[order], "runs", 0.1)
    assert (shuffled == make_mask(complete, "runs", 0.1)[order]).all()


def test_mixed_has_both_points_and_runs(complete):
    lengths = run_lengths(make_mask(complete, "mixed:length=10", 0.1))
    assert lengths[lengths >= 10].sum() == pytest.approx(300, abs=25)
    assert (lengths == 1).sum() > 200


def test_block_is_one_gap_a_sensor(complete):
    assert run_lengths(make_mask(complete, "block", 0.1)).tolist() == [60] * 10
    assert run_lengths(make_mask(complete, "block:concentrate=1", 0.05)).tolist() == [300]


def test_blackout_takes_every_sensor_and_spares_drivers():
    table = samples.dam(days=300, sensors=4)
    mask = make_mask(table, "blackout", 0.1, drivers=samples.DAM_DRIVERS)
    assert sorted(set(mask.sum(axis=1))) == [0, 4]
    assert not mask[:, 4:].any()


def test_copy_keeps_lengths_and_joint_outages(complete):
    table = complete.copy()
    table.iloc[100:107, :2] = table.iloc[:50, 5] = np.nan
    mask = make_mask(table, "copy", 0.01)
    assert np.median(run_lengths(mask)) == 7
    assert not mask[:, 2:].any()
    assert (mask[:, 0] != mask[:, 1]).sum() <= 7


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(("side", "sign"), [("high", 1), ("low", -1)])
def test_mechanisms_take_the_extremes(gappy, pattern, side, sign):
    table = gappy[["PL1", "PL2"]].assign(level=np.sin(np.arange(600) / 40))
    ranks = table.rank(pct=True).to_numpy() - 0.5
    by_level, by_value = (
        np.stack([make_mask(table, gaps, 0.1, drivers=["level"], run=k) for k in range(6)])
        for gaps in (
            Gaps(pattern, given="level", side=side),
            Gaps(pattern, None, False, "mnar", side=side),
        )
    )
    assert sign * ranks[np.nonzero(by_level)[1], 2].mean() > 0.12
    assert sign * ranks[np.nonzero(by_value)[1:]].mean() > 0.25


def test_labels_constants_and_unnamed_sensors_are_never_hidden():
    table = samples.outburst().assign(constant=1.0, empty=np.nan)
    assert make_mask(table, rate=0.3).any(axis=0).tolist() == [True] * 5 + [False] * 3
    assert np.flatnonzero(make_mask(table, hide="porosity").any(axis=0)).tolist() == [3]


def test_a_label_reads_back_as_the_same_gaps():
    for gaps in (Gaps(), Gaps("runs", 5, 1), Gaps("mixed", (2, 9), True, given="x", side="low")):
        assert as_gaps(gaps.label) == gaps
    assert Gaps(concentrate=1).label != Gaps(concentrate=True).label


@pytest.mark.parametrize(
    ("pattern", "rate", "cause"),
    [
        ("points", 0, "between 0 and 1"),
        ("points", 10, "like 0.1 for 10%"),
        ("points", float("nan"), "between 0 and 1"),
        ("points", 0.99, "at most 96% fits"),
        ("points", 0.001, "raise the rate"),
        ("runs:length=51", 0.5, "a run of 51 is too long"),
        ("runs:length=1", 0.6, "fits"),
        ("runs:length=5-2", 0.1, "a range like 3-5"),
        ("block:length=5", 0.1, "takes no length"),
        ("points:concentrate=3", 0.1, "only 2 sensors"),
        ("points:concentrate=1", 0.6, "at most 48% fits"),
        ("points:given=c", 0.1, "no numeric column 'c'"),
        ("points:mechanism=often", 0.1, "Choose from: mcar"),
        ("points:colour=red", 0.1, "no option 'colour'"),
        ("points:few", 0.1, "name:option=value"),
        ("holes", 0.1, "Unknown pattern 'holes'"),
        ("copy", 0.1, "no gaps of their own"),
    ],
)
def test_impossible_gaps_are_refused_with_the_cause(pattern, rate, cause):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match=cause):
        make_mask(table, pattern, rate)
