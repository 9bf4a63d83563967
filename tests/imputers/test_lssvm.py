import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from fastimpute import LSSVMImputer, impute, samples
from tests.imputers.scoring import coverage, error, points, runs
from tests.reference import regressions as twin


@pytest.fixture(scope="module")
def fibre():
    return samples.fibre(positions=600)


def test_fixed_values_give_the_published_solve():
    gappy = points(samples.fibre(), 0.2).step_3
    x, gaps = gappy.index.to_numpy()[:, None], np.flatnonzero(gappy.isna())
    expected = twin.lssvm_refit(x / x.std(), gappy.to_numpy(), gaps, 0.1, 10)[0]
    result = impute(gappy, "lssvm", gamma=10, sigma2=0.1, long_gaps="lssvm")
    assert_allclose(result.filled.iloc[gaps], expected, atol=1e-10)
    assert_allclose(result.sensors[["gamma", "sigma2"]], [[10, 0.1]])


@pytest.mark.parametrize("criterion", ["blocks", "loo", "likelihood"])
def test_every_criterion_beats_a_line_and_a_spline(fibre, criterion):
    gappy = points(fibre, 0.2)
    ours = error(impute(gappy, "lssvm", criterion=criterion).filled, fibre, gappy)
    assert ours < min(error(impute(gappy, m).filled, fibre, gappy) for m in ("linear", "spline"))


def test_bounds_cover_and_widen_with_the_gap(fibre):
    widths = []
    for length, count in ((1, 100), (4, 30), (15, 8), (50, 3)):
        result = impute(gappy := runs(fibre, length, count), "lssvm")
        assert 0.88 < coverage(result, fibre, gappy) < 0.995
        widths.append((result.upper - result.lower).to_numpy()[gappy.isna()].mean())
    assert widths == sorted(widths)
    assert widths[-1] > 5 * widths[0]


def test_a_long_gap_goes_to_a_line_unless_the_curve_is_better():
    rng, x = np.random.default_rng(0), np.arange(4000)
    truth = pd.DataFrame({"smooth": np.sin(x / 40), "rough": rng.standard_normal(4000).cumsum()})
    gappy = (truth + 0.01 * rng.standard_normal(truth.shape)).mask(
        pd.Series(abs(x - 2070) < 30), axis=0
    )
    result = impute(gappy, "lssvm")
    assert result.source.loc[2070].tolist() == ["lssvm", "fallback"]
    assert (result.filled - truth).smooth.abs().max() < 0.06
    assert impute(gappy, "lssvm", long_gaps="lssvm").source.rough[2070] == "lssvm"


def test_an_overshooting_curve_is_not_used():
    series = pd.Series([0, 1, 0, 1, 0, 1, 0, 1, None, 0, 1], [0, 1, 2, 3, 4, 5, 6, 6.01, 7, 8, 9])
    close_fit = {"gamma": 1e7, "sigma2": 0.1}
    assert impute(series, "lssvm", long_gaps="lssvm", **close_fit).filled[7] > 5
    assert impute(series, "lssvm", **close_fit).source[7] == "fallback"


@pytest.mark.parametrize("as_labels", [True, False])
def test_rock_layers_place_a_step_and_idle_ones_do_no_harm(as_labels):
    rng, layer = np.random.default_rng(0), np.arange(400) // 11 % 3
    smooth = np.sin(np.arange(400) / 15) + 0.02 * rng.standard_normal(400)
    truth = pd.DataFrame({"stepped": smooth + layer, "smooth": smooth})
    gappy = points(truth, 0.3)
    rock = np.array(["sand", "mud", "coal"])[layer] if as_labels else layer * 7.0
    layered = impute(gappy.assign(rock=rock), "lssvm", drivers="rock").filled
    plain = impute(gappy, "lssvm").filled
    for name, ratio in (("stepped", 0.3), ("smooth", 1.1)):
        assert error(layered, truth[[name]], gappy) < ratio * error(plain, truth[[name]], gappy)


def test_denoising_helps_an_interpolant_and_keeps_the_readings():
    clean = pd.DataFrame({"a": np.sin(np.arange(500) / 20)})
    noisy = clean + 0.1 * np.random.default_rng(0).standard_normal(clean.shape)
    gappy, close_fit = points(noisy), {"gamma": 1e3, "sigma2": 2e-4}
    raw, smooth = (impute(gappy, "lssvm", denoise=d, **close_fit) for d in (False, "sym5"))
    assert error(smooth.filled, clean, gappy) < 0.6 * error(raw.filled, clean, gappy)
    assert_frame_equal(smooth.filled.where(gappy.notna()), gappy, check_exact=True)
    assert coverage(impute(gappy, "lssvm", denoise=True), noisy, gappy) > 0.88


def test_columns_that_share_a_mask_fill_as_they_do_alone(fibre):
    gappy = fibre.mask(points(fibre).step_1.isna(), axis=0)
    assert_allclose(impute(gappy, "lssvm").filled.step_4, impute(gappy.step_4, "lssvm").filled)


@pytest.mark.parametrize(
    "option", [{"gamma": -1}, {"criterion": "aic"}, {"denoise": "db"}, {"long_gaps": None}]
)
def test_a_bad_option_is_named(fibre, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        LSSVMImputer(**option).fit(fibre)
