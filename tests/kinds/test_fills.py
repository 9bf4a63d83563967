"""A fill is a value that its column could hold, in a batch, in later rows and in a stream."""

import numpy as np
import pandas as pd
import pytest

import fastimpute
from fastimpute.methods import METHODS
from tests.generating import covered, dated, fill, gaps_of, wander, without

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")
N, HISTORY = 1400, 1000


@pytest.fixture(scope="module")
def truth():
    rng, hours = np.random.default_rng(3), np.arange(N)
    is_on, cloud = wander(rng, N, 0.93) > 0, wander(rng, N)
    use = (hours % 24 > 6) * rng.gamma(6, 2, N).round()
    columns = {
        "vane": (10 + 45 * wander(rng, N)) % 360,
        "meter": 800 + use.cumsum(),
        "switch": 1.0 * is_on,
        "mode": rng.choice([1.0, 2, 3], N // 70).repeat(70),
        "pump": is_on * (50 + wander(rng, N)),
        "sun": (np.sin((hours % 24 - 6) * np.pi / 12).clip(0) * (600 + 90 * cloud)).round(),
        "flow": np.exp(1.3 * wander(rng, N)),
        "air": 12 + 2 * cloud,
    }
    return dated(columns)


@pytest.fixture(scope="module")
def gappy(truth):
    hidden = [np.roll(gaps_of(N, 6, 53), 5 * k) for k in range(truth.shape[1])]
    return truth.mask(np.column_stack(hidden))


@pytest.fixture(scope="module")
def model(gappy):
    return fastimpute.AutoImputer(random_state=0).fit(gappy.iloc[:HISTORY])


def streamed(model, rows):
    stream = model.stream()
    return pd.DataFrame([stream.push(row) for _, row in rows.iterrows()])


@pytest.fixture(scope="module", params=["batch", "later", "stream", "saved", "draw"])
def filled(request, gappy, model, tmp_path_factory):
    later = gappy.iloc[HISTORY:]
    if request.param == "saved":
        model.save(path := tmp_path_factory.mktemp("kinds") / "model.npz")
        assert fastimpute.load(path).transform(later).equals(model.transform(later))
    return {
        "batch": lambda: fill(gappy).filled,
        "draw": lambda: fill(gappy, n_imputations=1).imputations[0],
        "stream": lambda: streamed(model, later),
    }.get(request.param, lambda: model.transform(later))()


def test_each_column_holds_its_own_kind_of_values(filled, truth, gappy):
    truth, lost = truth.loc[filled.index], gappy.loc[filled.index].isna()
    assert filled.notna().all().all()
    assert filled.vane.between(0, 360).all()
    assert ((filled.vane - truth.vane + 180) % 360 - 180).abs().max() < 100
    assert (filled.meter.diff()[lost.meter].dropna() >= 0).all()
    assert (filled.meter - truth.meter).abs().max() < 45
    assert filled.switch.isin([0, 1]).all()
    assert filled["mode"].isin([1, 2, 3]).all()
    assert not filled.pump.between(1e-9, 45).any()
    assert (filled.sun[(filled.index.hour < 5) | (filled.index.hour > 19)] == 0).all()
    assert (filled.flow >= 0).all()


def test_kinds_are_reported_with_fitting_bounds(truth, gappy):
    result, lost = fill(gappy), gappy.isna()
    kinds = "angle counter state state intermittent intermittent skewed continuous"
    assert result.sensors["kind"].tolist() == kinds.split()
    above, below = result.upper - result.filled, result.filled - result.lower
    np.testing.assert_allclose(above.vane, below.vane, atol=1e-9)
    assert (above.flow > below.flow)[lost.flow].mean() > 0.9
    assert (result.lower.meter >= gappy.meter.ffill()).all()
    assert (result.upper.meter <= gappy.meter.bfill()).all()
    for name in truth.columns[1:]:
        assert covered(result, truth, name)[lost[name]].mean() > 0.8, name
    assert result.cells.query("column == 'switch'").confidence.between(0.5, 1).all()


def test_a_counter_is_shaped_by_its_usual_rate(truth):
    lost = gaps_of(N, 20, 97)
    gappy = without(truth[["meter"]], "meter", lost)
    ours, line = (
        (fill(gappy, m).filled.meter - truth.meter).abs().mean() for m in ("auto", "linear")
    )
    assert ours < 0.5 * line


def test_a_reset_in_a_gap_is_no_ramp(truth):
    table = truth[["meter"]] - (np.arange(N)[:, None] >= 708) * truth.meter.iloc[707]
    result = fill(without(table, "meter", slice(703, 713)))
    assert (result.filled.meter - table.meter).abs().median() == 0
    assert not result.filled.meter.iloc[703:713].between(200, table.meter.iloc[702] - 1).any()
    assert covered(result, table, "meter").all()
    assert result.faults.fault.tolist() == ["reset"]
    assert result.cells.weak.all()


def test_no_code_is_made_up_between_two_others():
    codes = np.tile([1.0, 3, 1, 2, 3, 2], 4).repeat(25)
    lost = np.isin(np.arange(600) % 150, range(21, 29))  # around each change from 1 to 3
    assert set(fill(without(dated({"x": codes}), "x", lost)).filled.x[lost]) == {1, 3}


def test_a_state_that_was_never_read_is_within_the_bounds():
    rng = np.random.default_rng(0)
    gate = rng.choice([0.0, 25, 50], 400)
    gate[:5] = 100
    truth = pd.DataFrame({"gate": gate, "flow": 2 * gate + rng.normal(size=400)})
    result = fill(without(truth, "gate", slice(0, 9)), "mcmc", kinds={"gate": "state"})
    assert result.filled.gate[:9].tolist() == gate[:9].clip(0, 50).tolist()
    assert (result.upper.gate[:5] > 98).all()
    assert (result.upper.gate[5:9] == gate[5:9]).all()


def test_a_flood_far_above_a_skewed_record_is_followed():
    rng = np.random.default_rng(0)
    flow = np.exp(wander(rng, 1000))
    flow[600:630] += 3 * flow.max() * np.hanning(30)
    truth = dated({name: flow * rng.normal(1, 0.02, 1000) for name in "abc"})
    filled = fill(without(truth, "a", slice(600, 630))).filled
    assert filled.a.max() == pytest.approx(truth.a.max(), rel=0.25)


def test_classes_in_no_order_are_labels_to_the_models():
    rng = np.random.default_rng(0)
    classes = rng.integers(1, 4, 500)
    table = pd.DataFrame({"class": 1.0 * classes, "x": np.array([0, 5, -5, 0])[classes]})
    table["x"] += rng.normal(size=500)
    filled = fill(without(table, "class", slice(0, 80))).filled
    assert (filled["class"] == table["class"]).iloc[:80].mean() > 0.9


def test_rain_keeps_its_dry_share_and_its_total():
    rng = np.random.default_rng(1)
    weather = wander(rng, 6000, 0.85)
    rain = ((weather - 1).clip(0) * rng.gamma(4, 0.5, 6000)).round(1)
    table = dated({"rain": rain, "humidity": 70 + 8 * weather + 8 * wander(rng, 6000)})
    lost = gaps_of(6000, 20, 90)
    fills = fill(without(table, "rain", lost)).filled.rain[lost]
    assert (fills > 0).mean() < 2.2 * (rain[lost] > 0).mean()
    assert fills.sum() == pytest.approx(rain[lost].sum(), rel=0.3)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "mean"])
def test_a_declared_kind_works_for_every_method(method, truth, gappy):
    kinds = {"vane": "angle", "meter": "counter", "switch": "state", "pump": "intermittent"}
    filled = fill(gappy.iloc[:300][list(kinds)], method, kinds=kinds).filled
    assert filled.vane.between(0, 360).all()
    assert filled.meter.is_monotonic_increasing
    assert filled.switch.isin([0, 1]).all()
    assert not filled.pump.between(1e-9, 45).any()


def test_a_later_reading_lifts_an_inferred_kind(model, truth):
    later = truth.iloc[HISTORY : HISTORY + 60].assign(switch=np.linspace(0.1, 0.7, 60))
    result = model.impute(without(later, "switch", [30]))
    assert 0.1 < result.filled.switch.iloc[30] < 0.7
    assert result.sensors.kind["switch"] == "continuous"
    assert any("contradict" in note for note in result.notes)
    assert 0 < streamed(model, without(later, "switch", [30])).switch.iloc[30] < 1


def test_a_declared_state_takes_in_a_new_value():
    table = dated({"set": np.repeat([16.0, 20, 16, 18, 20, 16, 22, 16], 20)})
    model = fastimpute.LinearImputer(kinds={"set": "state"}).fit(table.iloc[:110])
    assert model.transform(without(table.iloc[110:], "set", [20])).equals(table.iloc[110:])


def test_a_declared_kind_that_the_readings_contradict_names_the_place(truth):
    with pytest.raises(ValueError, match=r"'air'.*counter.*2023-03-01"):
        fill(truth, "linear", kinds={"air": "counter"})


def test_whole_numbers_come_back_whole():
    table = dated({"n": pd.array([3, None, 4, 8, None, 5], "Int16")})
    filled = fill(table, "linear").filled
    assert filled.n.dtype == "Int16"
    assert filled.n.tolist() == [3, 4, 4, 8, 6, 5]


def test_a_value_below_a_detection_limit_informs_its_neighbours_and_stays_as_written():
    cells = pd.Series([0.9, 0.5, "<0.1", None, "<0.1", 0.6], dtype=object)
    filled = fill(dated({"lead": cells}), "linear").filled.lead
    assert filled.iloc[2] == filled.iloc[4] == "<0.1"
    assert 0 < filled.iloc[3] < 0.1
