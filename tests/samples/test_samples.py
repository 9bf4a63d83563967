import numpy as np
import pytest

from fastimpute import samples

GENERATORS = {
    "dam": samples.dam,
    "periodic": lambda seed: samples.dam_series("periodic", seed),
    "fibre": samples.fibre,
    "outburst": samples.outburst,
    "station": samples.station,
}


@pytest.mark.parametrize("name", GENERATORS)
def test_a_seed_repeats_a_complete_table(name):
    first, again, other = map(GENERATORS[name], (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)
    assert np.isfinite(first.select_dtypes("number")).all(axis=None)


def test_dam_instruments_of_a_kind_move_together_and_stay_physical():
    dam = samples.dam()
    for kind in ("PL", "PZ", "SW", "JM"):
        assert np.median(dam.filter(like=kind).corr()) > 0.85
    assert (dam.filter(like="SW") > 0).all(axis=None)
    assert dam["rain"].min() == 0


def test_one_series_is_periodic_and_the_other_trends():
    periodic, trending = (samples.dam_series(kind)[kind] for kind in ("periodic", "trending"))
    assert (len(periodic), len(trending)) == (798, 474)
    assert periodic.autocorr(122) > 0.5 > -0.5 > periodic.autocorr(61)
    assert np.corrcoef(np.arange(474), trending)[0, 1] > 0.95


def test_fibre_strain_is_smooth_and_grows_with_excavation():
    fibre = samples.fibre()
    assert np.allclose(fibre, 10.85, atol=0.2)
    assert fibre["step_6"].autocorr() > 0.95
    assert fibre.std().is_monotonic_increasing


def test_outburst_gaps_lie_where_the_published_ones_do():
    whole, gappy = samples.outburst(), samples.outburst(gaps=True)
    assert whole["outcome"].value_counts().to_dict() == {"safe": 71, "outburst": 62}
    assert gappy["outcome"][gappy.isna().any(axis=1)].tolist() == ["outburst"] * 27
    assert gappy.isna().any().tolist() == [False, False, True, True, True, False]
    assert gappy.fillna(whole).equals(whole)


def test_bad_sizes_and_names_are_refused():
    with pytest.raises(ValueError, match="days must be a whole number"):
        samples.dam(days=0)
    with pytest.raises(ValueError, match="Choose from: periodic"):
        samples.dam_series("flat")


def test_a_station_keeps_its_orders_and_differs_from_its_truth_only_by_the_listed_faults():
    truth, broken = samples.station(), samples.station(faults=True, gaps=True)
    assert truth.filter(like="air_temp").diff(axis=1).min(axis=None) >= 0
    assert (truth.dew_point <= truth.air_temp_mean).all()
    assert np.allclose(truth.rain_total.diff()[1:], truth.rain[1:])
    differs = (broken != truth) & broken.notna()
    starts = samples.station_faults().groupby("sensor").start.min()
    assert set(differs.columns[differs.any()]) == {*starts.index, "pressure_flag"}
    assert (differs.idxmax()[starts.index] >= starts).all()
    with pytest.raises(ValueError, match="30 days"):
        samples.station(days=5, faults=True)
