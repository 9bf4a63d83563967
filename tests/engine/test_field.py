import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fastimpute
from fastimpute.files.filled import FilledTable
from fastimpute.files.marks import Mark

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.FillWarning")
NOISE = 0.5


def fibre() -> pd.DataFrame:
    """A load grows on two layers, and a crack one point wide opens at row 90."""
    load, depth = np.linspace(1, 2, 20) ** 1.5, np.arange(240) * 0.25
    rock = np.where(depth < 40, 20, 45) + 6 * np.cos(depth / 3)
    values = np.outer(rock, load) + np.random.default_rng(0).normal(0, NOISE, (240, 20))
    values[90] += 60 * (load - 1)
    days = pd.date_range("2025-03-01", periods=20, name="day")
    return pd.DataFrame(values, pd.Index(depth, name="depth"), days)


def fill(table, turned=False, **options):
    """The fills and bounds, by depth and day whichever way round they were made."""
    result = fastimpute.impute(table.T if turned else table, random_state=0, **options)
    return [part.T if turned else part for part in (result.filled, result.lower, result.upper)]


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("lost", "most_error"),
    [
        (np.s_[:, 7], 2 * NOISE),
        (np.s_[:, 11:13], 2 * NOISE),
        (np.s_[30, :], 3 * NOISE),
        (np.s_[190:, 16:], 3 * NOISE),
        (np.s_[150:170, 9], 3 * NOISE),
    ],
    ids=["epoch", "two epochs", "position", "break", "layer boundary"],
)
def test_whole_parts_of_a_field_are_filled_and_bounded(lost, most_error, turned):
    truth, table = fibre().to_numpy()[lost], fibre()
    table.iloc[lost] = np.nan
    filled, lower, upper = (part.to_numpy()[lost] for part in fill(table, turned))
    assert np.sqrt(np.mean((filled - truth) ** 2)) < most_error
    assert np.mean((lower <= truth) & (truth <= upper)) >= 0.85


def share_covered(truth, lost):
    table = truth.copy()
    table.iloc[lost] = np.nan
    _, lower, upper = fill(table)
    return ((lower <= truth) & (truth <= upper)).to_numpy()[lost].mean()


def test_past_a_break_the_bounds_know_that_those_positions_were_restless():
    truth, rng = fibre(), np.random.default_rng(0)
    truth.iloc[180:] += np.repeat(rng.normal(0, 4, (12, 20)).cumsum(axis=1), 5, axis=0)
    assert share_covered(truth, np.s_[170:, 15:]) > 0.9


def test_a_burst_at_one_position_steers_no_fill_along_the_other_axis():
    rng, depth = np.random.default_rng(0), np.arange(10)
    waves = np.sin(np.arange(600)[:, None] / 40 - depth / 3) + rng.normal(0, 0.01, (600, 10))
    truth = pd.DataFrame(waves, pd.date_range("2020", periods=600), depth + 0.5)
    table = truth.copy()
    table.iloc[300:320, 4] += 50
    table.iloc[[310, *range(320, 325)], 4] = np.nan
    assert (fill(table)[0] - truth).iloc[320:].abs().max(axis=None) < 0.2


def test_a_lost_epoch_beside_an_erratic_one_may_be_erratic_too():
    truth = fibre()
    truth.iloc[:, 7:9] += np.random.default_rng(0).normal([8, -6], 3, (240, 2))
    assert share_covered(truth, np.s_[:, 8]) > 0.6


@pytest.mark.parametrize("turned", [False, True])
def test_a_narrow_peak_stays_sharp(turned):
    table = fibre()
    table.iloc[90, 15] = np.nan
    assert table.iloc[90, 14] < fill(table, turned)[0].iloc[90, 15] < table.iloc[90, 16]


def test_a_lost_epoch_is_the_same_either_way_round():
    table = fibre()
    table.iloc[:, [7, 19]] = np.nan
    for upright, turned in zip(fill(table), fill(table, turned=True), strict=True):
        assert_frame_equal(upright, turned, check_freq=False)


def test_the_guess_is_shown_and_can_be_overruled():
    table = fibre()
    table.iloc[:, 7] = np.nan
    result = fastimpute.impute(table, random_state=0, n_imputations=3, edges="leave")
    assert result.field.equals(table.columns)
    assert any("epochs in order" in note and "field=False" in note for note in result.notes)
    assert set(result.cells.source) == {"field"}
    assert not result.cells.extrapolated.any()
    assert np.ptp([draw.iloc[5, 7] for draw in result.imputations]) > 0
    parts = result.explain(table.columns[7], 1.0)
    assert parts.term.tolist() == ["epochs beside it"]
    assert parts.contribution.item() == result.filled.iloc[4, 7]
    assert fill(table, field=False)[0].iloc[:, 7].isna().all()
    named = table.set_axis([f"P{k}" for k in range(20)], axis=1)
    assert fill(named)[0].iloc[:, 7].isna().all()
    assert fill(named, field=True)[0].notna().all(axis=None)
    with pytest.raises(ValueError, match="distinct dates or numbers"):
        fill(table.set_axis(list("abcdefghijklmnopqrst"), axis=1), field=True)


@pytest.mark.parametrize("label", ["epoch_{}", "{}.5", "T_{}cm", "-{}", "{:02}/03/2025"])
def test_labels_raise_the_guess_and_only_values_confirm_it(label):
    table = fibre().set_axis([label.format(k + 2) for k in range(20)], axis=1)
    assert len(fastimpute.impute(table.assign(rock=1.5), effort="fast").field) == 20
    unrelated = np.random.default_rng(0).normal(size=table.shape).cumsum(axis=0)
    assert fastimpute.impute(table * 0 + unrelated, effort="fast").field is None


@pytest.mark.parametrize("sensors", [10, 40, 200])
def test_an_array_of_several_sorts_of_sensor_is_no_field(sensors):
    dam = fastimpute.samples.dam(days=200, sensors=sensors).to_numpy()
    assert fastimpute.impute(dam, effort="fast").field is None
    assert len(fastimpute.impute(fibre().to_numpy(), effort="fast").field) == 20


def test_a_stored_model_fills_a_position_that_was_never_read(tmp_path):
    table = fibre().T.iloc[:, :30]
    truth = table.iloc[15:, 4].copy()
    table.iloc[:, 4] = np.nan
    imputer = fastimpute.AutoImputer(random_state=0).fit(table[:15])
    imputer.save(tmp_path / "model.npz")
    filled = fastimpute.load(tmp_path / "model.npz").transform(table[15:])
    assert_frame_equal(filled, imputer.transform(table[15:]))
    assert (filled.iloc[:, 4] - truth).abs().max() < 4 * NOISE


@pytest.mark.parametrize("positions", [240, 12])
def test_a_file_gives_the_same_fills_either_way_round(tmp_path, positions):
    from fastimpute.filling.one_file import FileJob, fill_file
    from fastimpute.filling.request import Request

    table, found = fibre().iloc[:positions].round(2), []
    table.iloc[:, 7] = table.iloc[5] = table.iloc[8:, 17:] = np.nan
    for name, frame in (("a", table), ("b", table.T)):
        frame.to_csv(tmp_path / f"{name}.csv")
        fill_file(FileJob(tmp_path / f"{name}.csv", tmp_path / f"{name}_out.csv"), Request())
        found.append(pd.read_csv(tmp_path / f"{name}_out.csv", index_col=0).to_numpy())
    assert np.array_equal(found[0], found[1].T)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("cells", "noise", "fault"),
    [
        (np.s_[:, 7], 0, "dead epoch"),
        (np.s_[:, 7], 200, "dead epoch"),
        (np.s_[190:, 16:], 0, "break"),
        (np.s_[:40, 16:], 500, "break"),
    ],
)
def test_a_dead_epoch_or_a_break_is_one_fault(cells, noise, fault, turned):
    truth, table = fibre().to_numpy(), fibre()
    table.iloc[cells] = np.random.default_rng(0).normal(0, noise, truth[cells].shape)
    table = table.T if turned else table
    result = fastimpute.impute(table, random_state=0, faults="replace")
    assert result.faults.fault.tolist() == [fault]
    assert any(f"{fault} (1)" in note for note in result.notes)
    errors = (result.filled.T if turned else result.filled).to_numpy() - truth
    assert np.abs(errors).max() < 16 * NOISE
    shades = FilledTable.of(fastimpute.impute(table, effort="fast")).shades
    assert (shades == Mark.FAULTY).sum(axis=None) == truth[cells].size
    vouched = fastimpute.check(table, review=result.faults.assign(action="vouch"))
    assert fault not in set(vouched.fault)


@pytest.mark.parametrize("turned", [False, True])
def test_a_baseline_a_noisy_epoch_and_coarse_readings_are_not_dead(turned):
    noisy = fibre()
    noisy.iloc[:, 7] += np.random.default_rng(1).normal(0, 8 * NOISE, len(noisy))
    for table in (fibre().sub(fibre().iloc[:, 0], axis=0), noisy, (fibre() / 10).round()):
        faults = fastimpute.check(table.T if turned else table).fault
        assert not {"dead epoch", "break"} & set(faults)
