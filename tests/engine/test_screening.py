"""Which readings steer a fill, and what the user can say about that."""

import numpy as np
import pandas as pd
import pytest

import fastimpute
from tests.generating import dated, fill, wander, without

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")


@pytest.fixture
def truth():
    rng = np.random.default_rng(0)
    shared = 30 + wander(rng, 400)
    return dated({name: shared + rng.normal(0, 0.05, 400) for name in "abc"}, "D")


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("a_qc", "ok", "Bad value"), ("QC a", 1, 4), ("aFlag", 0, 1), ("a_flag", False, True)],
)
def test_a_flagged_reading_steers_nothing(truth, name, good, bad):
    table, is_bad = without(truth, "a", [105]), np.isin(np.arange(400), range(100, 105))
    table["a"] += 0.8 * is_bad
    table[name] = np.where(is_bad, bad, good)
    result = fill(table, "linear")
    assert result.filled.a.iloc[105] == pytest.approx(
        np.interp(105, [99, 106], truth.a.iloc[[99, 106]])
    )
    assert result.filled.drop(table.index[105]).equals(table.drop(table.index[105]))
    listed = result.faults.query("fault == 'flagged'").iloc[0, :5].tolist()
    assert listed == ["a", table.index[100], table.index[104], "flagged", "set aside"]


def test_replacing_marks_each_changed_reading(method, truth):
    table = truth.iloc[:200].copy()
    table.iloc[50, 1] = 400
    result = fill(table, method, faults="replace")
    assert abs(result.filled.b.iloc[50] - truth.b.iloc[50]) < 3
    assert result.cells[["column", "source"]].to_numpy().tolist() == [["b", "replaced"]]
    assert result.faults.action.tolist() == ["replaced"]


def test_other_methods_list_faults_but_do_not_act(truth):
    table = truth.copy()
    table.iloc[50, 1], table.iloc[51, 1] = 400, np.nan
    result = fill(table, "linear")
    assert result.filled.b.iloc[51] > 200
    assert result.faults.action.tolist() == ["listed"]


def test_an_edited_list_rejects_and_vouches(truth):
    table = truth.copy()
    table.iloc[50, 1] = 400
    listed = fastimpute.check(table)
    assert fastimpute.check(table, review=listed).equals(listed)
    rejected = {"sensor": "c", "start": "2023-06-01", "end": "2023-06", "action": " Reject"}
    review = pd.concat([listed.assign(action="vouch").astype(str), pd.DataFrame([rejected])])
    found = fastimpute.check(table, review=review)
    june = pd.Timestamp("2023-06-01"), pd.Timestamp("2023-06-30")
    assert found.iloc[:, :4].to_numpy().tolist() == [["c", *june, "rejected"]]
    for change, cause in (
        ({"action": "drop"}, "'drop'"),
        ({"sensor": "z"}, "'z'"),
        ({"end": "1/6"}, "'1/6'"),
    ):
        with pytest.raises(ValueError, match=cause):
            fastimpute.check(table, review=pd.DataFrame([rejected | change]))


def test_stated_codes_add_to_the_usual_ones_and_an_empty_list_keeps_all(truth):
    table = truth.copy()
    table.iloc[[10, 20], 0] = -9999, 12.5
    assert fill(table, "linear", missing=[12.5]).filled.a.min() > 25
    assert fill(table, "linear", missing=[]).filled.equals(table)


@pytest.mark.parametrize("top", [9999, 10_000, 65535, 1e6])
def test_a_pump_that_is_off_or_full_keeps_its_readings(truth, top):
    table = truth.assign(pump=top * (np.arange(400) % 40 < 15.0))
    assert fill(table, "linear").filled.equals(table)


def test_a_possible_top_code_is_kept_and_named():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"visibility": np.minimum(rng.uniform(100, 14_000, 300).round(), 9999)})
    result = fill(table, "mean")
    assert result.filled.equals(table)
    assert "missing=[9999]" in result.notes[0]


def test_far_zeros_are_a_state_in_runs_and_stray_otherwise(truth):
    stopped, scattered = (truth.assign(a=truth.a * (np.arange(400) % 50 >= n)) for n in (12, 1))
    assert fill(without(stopped, "a", [55]), "linear").filled.a.iloc[55] == 0
    result = fill(without(scattered, "a", [51]), "linear")
    assert result.filled.a.iloc[50] == 0
    assert result.filled.a.iloc[51] > 25
    assert "missing=[0]" in result.notes[0]


def test_a_far_value_does_not_hide_a_kind():
    rng = np.random.default_rng(0)
    rain = ((wander(rng, 3000, 0.7) - 1).clip(0) * rng.lognormal(0, 1, 3000)).round(1)
    rain[500:580] = -77.7
    result = fill(without(dated({"rain": rain}), "rain", [1000]))
    assert result.sensors.kind["rain"] == "intermittent"
    assert result.faults.fault.tolist() == ["far value"]


def test_a_stream_sets_aside_what_a_batch_does(truth):
    table = truth.assign(a_qc="good")
    model = fastimpute.AutoImputer(limits={"c": (0, 50)}, faults="replace", missing=[-99.9])
    stream = model.fit(table.iloc[:399]).stream()
    row = stream.impute({**table.iloc[399], "a_qc": "bad", "c": 70})
    assert row.faults == {"a": "flagged", "c": "outside limits"}
    assert [row.source[name] for name in "abc"] == ["replaced", "observed", "replaced"]
    assert row.filled["c"] == pytest.approx(truth.c.iloc[399], abs=0.5)
    assert stream.push({**table.iloc[399], "b": np.float32(-99.9)})["b"] > 25


def test_zeros_that_a_state_confirms_are_no_faults(truth):
    is_on = np.random.default_rng(0).random(400) > 0.1
    table = truth.assign(a=truth.a * is_on)
    assert set(fastimpute.check(table).fault) == {"stray zero"}
    for status in (is_on * 1.0, np.where(is_on, "running", "off")):
        assert fastimpute.check(table.assign(pump=status)).empty


def test_a_fault_has_a_size_and_a_reason(truth):
    table = truth.copy()
    table.iloc[50, 1] += 20
    table.iloc[200:, 0] -= 8
    listed = fastimpute.check(table)
    assert listed["size"].tolist() == pytest.approx([-8, 20], abs=0.5)
    assert "falls" in listed.reason[0]
    assert all(f" {name}" in listed.reason[0].split("Not shared by")[1] for name in "bc")


@pytest.mark.parametrize("action", ["followed", ""])
def test_a_step_added_in_the_review_is_used_and_its_remarks_are_kept(truth, action):
    shifted = truth.copy()
    shifted.iloc[30:, 0] += 0.25  # too small to show, and too early
    table, day = without(shifted, "b", range(20)), truth.index[30]
    assert fastimpute.check(table).empty
    row = {"sensor": "a", "start": day, "end": None, "fault": "step", "action": action}
    result = fill(table, review=pd.DataFrame([row | {"Comment": "new cable"}]))
    assert result.faults[["start", "Comment"]].to_numpy().tolist() == [[day, "new cable"]]
    assert result.faults["size"][0] == pytest.approx(0.25, abs=0.1)
    assert abs((result.filled - truth).b.iloc[:20].mean()) < 0.06
    assert fastimpute.check(table, review=result.faults).equals(result.faults)


@pytest.mark.parametrize("gap", [range(200, 204), range(197, 204)])
def test_a_step_that_all_neighbours_show_is_not_ramped_across_a_gap(truth, gap):
    truth.iloc[200:] += [80, 55, 40]
    result = fill(without(truth, "a", gap))
    assert result.faults.empty
    assert (result.filled - truth).a.abs().max() < 3


def test_a_new_zero_while_both_twins_were_out_is_laid_at_the_right_one_or_at_both():
    listed, covered = [], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        shared = wander(rng, 1500, 0.99)
        truth = dated({name: shared + rng.normal(0, 0.03, 1500) for name in "ba"})
        truth.loc[truth.index[900:], "a"] += 1.2
        result = fill(without(without(truth, "a", slice(880, 900)), "b", slice(870, 930)))
        covered.append(truth.b.between(result.lower.b, result.upper.b)[870:930].mean())
        listed.append("a" in set(result.faults.sensor))
    assert sum(listed) >= 11
    assert np.mean(covered) > 0.9


def test_short_stretches_that_wrap_round_on_a_schedule_steer_no_fill(truth):
    table = truth.copy()
    for start in range(30, 390, 60):
        table.iloc[start : start + 12, 0] += 6553.6
        table.iloc[start + 12 : start + 17, 0] = np.nan
    result = fill(table)
    assert result.faults.start.tolist() == table.index[30:390:60].tolist()
    assert (result.filled - truth).a[table.a.isna()].abs().max() < 1


def test_a_sensor_that_never_moves_is_noted_if_it_is_filled(truth):
    assert "'c' never change" in " ".join(fill(without(truth.assign(c=0.0), "c", [9])).notes)
