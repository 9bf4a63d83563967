"""What is particular to correlation and PLS streams."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from fastimpute import CorrelationImputer, PLSImputer, samples
from fastimpute.engine.encoding import Encoding
from tests.imputers.scoring import coverage, error, points, runs
from tests.reference import anchored as twin


@pytest.fixture(scope="module")
def dam():
    return samples.dam(sensors=12)


def streamed(imputer, rows):
    stream = imputer.stream()
    filled = [stream.impute(row, at) for at, row in zip(rows.index, rows.to_numpy(), strict=True)]
    parts = {name: [getattr(row, name) for row in filled] for name in ("filled", "lower", "upper")}
    return SimpleNamespace(
        **{k: pd.DataFrame(v, rows.index, rows.columns) for k, v in parts.items()}
    )


@pytest.mark.parametrize("hide", [points, lambda frame: runs(frame, 25, 2)])
@pytest.mark.parametrize(
    "imputer",
    [CorrelationImputer(), PLSImputer(), PLSImputer(drivers=samples.DAM_DRIVERS)],
    ids=repr,
)
def test_live_fills_beat_the_last_value_and_bounds_cover(dam, imputer, hide):
    gappy, truth = hide(dam[1100:]), dam.iloc[1100:, :12]
    result = streamed(imputer.fit(points(dam[:1100])), gappy)
    held = pd.concat([dam[:1100], gappy]).ffill()[1100:]
    assert error(result.filled, truth, gappy) < 0.95 * error(held, truth, gappy)
    assert coverage(result, truth, gappy) > 0.88


@pytest.mark.parametrize(
    "imputer",
    [CorrelationImputer(anchor=False), PLSImputer(anchor=False, drivers=["level", "rain"])],
)
def test_without_anchors_a_stream_agrees_with_transform(dam, imputer):
    rows = dam[1100:1200].copy()
    rows.iloc[5:60, 0] = np.nan
    result = streamed(imputer.fit(dam[:1100]), rows)
    assert_allclose(result.filled, imputer.transform(rows), atol=1e-8)


@pytest.mark.parametrize(
    "imputer", [CorrelationImputer(), PLSImputer(), PLSImputer(drivers=["level", "rain"])], ids=repr
)
def test_a_stream_is_a_fill_of_the_rows_so_far_plus_momentum(dam, imputer):
    table, fitted = dam[:460].copy(), 60  # so many rows follow that the stream drops old ones
    table.iloc[410:, 0] += dam.PL1.std() * np.arange(50) / 20
    lost = [402, 415, 416, 420, *range(430, 455), 457]
    table.iloc[lost, 0] = np.nan
    live = streamed(imputer.fit(table[:fitted]), table[fitted:])
    encoding = imputer.pipeline_.step(Encoding)
    variogram, scale = encoding.variogram, encoding.scale[0]
    moves = []
    for row in lost:
        batch, stamp = imputer.impute(table[: row + 1]), table.index[row]
        margin, past = (batch.upper - batch.filled).PL1[stamp], table.PL1.iloc[fitted - 1 : row + 1]
        move = twin.momentum(past.to_numpy(), margin / 1.959964 / scale, variogram)
        assert live.filled.PL1[stamp] == pytest.approx(batch.filled.PL1[stamp] + move, abs=1e-6)
        assert (live.upper - live.filled).PL1[stamp] == pytest.approx(np.hypot(margin, move), 1e-5)
        moves.append(move)
    assert np.abs(moves).max() > 1e-3


def test_a_python_core_streams_as_the_linear_one_does(dam):
    history, rows = dam.iloc[:240], points(dam[240:300], 0.05)
    imputer = CorrelationImputer(max_inputs=3).fit(history)
    expected = streamed(imputer, rows).filled
    in_python = CorrelationImputer(core=LinearRegression()).fit(history)
    assert (streamed(in_python, rows).filled - expected).abs().mean().max() < 1e-3


@pytest.mark.parametrize("imputer", [CorrelationImputer(), PLSImputer()])
def test_bounds_widen_as_a_gap_lasts_and_when_a_sensor_grows_restless(dam, imputer):
    rows = dam[1100:1300].copy()
    rows.iloc[100:, 0] = np.nan
    calm = streamed(imputer.fit(dam[:1100]), rows)
    rows["PL1"] += np.random.default_rng(0).normal(0, dam.PL1.std() / 2, 200)
    restless = streamed(imputer, rows)
    width = (calm.upper - calm.lower).PL1.to_numpy()
    assert width[190] > 1.1 * width[100]
    assert (restless.upper - restless.lower).PL1.iloc[100] > 3 * width[100]
