"""A few unordered rows take a compiled path, which must give what the pipeline gives."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from fastimpute import AutoImputer, MeanImputer
from fastimpute.engine.serving import server_for

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")


def cases(rows, rng):
    """A curve, a skewed column, an order, a whole number and a column that is often zero."""
    x, y = rng.normal(size=(2, rows))
    noise = 0.2 * rng.normal(size=(5, rows))
    columns = {"x": x, "y": y + 9, "curve": x**2 - y + noise[0], "skewed": np.exp(x + noise[1])}
    columns |= {"below": y + 9 - np.abs(noise[2]), "flow": np.maximum(y + noise[3] + 1, 0)}
    return pd.DataFrame(columns | {"count": np.rint(50 + 9 * x + 9 * noise[4]).astype(int)})


IMPUTERS = {
    "forest": (AutoImputer(random_state=0), 200),
    "no forest": (AutoImputer(random_state=0, limits={"y": (6.5, 11.5)}, level=0.8), 700),
    "fast": (AutoImputer(random_state=0, effort="fast"), 50),
    "mean": (MeanImputer(), 100),
}


@pytest.fixture(scope="module", params=IMPUTERS)
def imputer(request):
    imputer, rows = IMPUTERS[request.param]
    return imputer.fit(cases(rows, np.random.default_rng(0)))


def later_rows(seed):
    rng = np.random.default_rng(seed)
    rows = cases(120, rng).astype(float)
    rows = rows.mask(rng.random(rows.shape) < rng.choice([0.1, 0.3, 0.9], (120, 1)))
    for value in (-9999, 0, 40, -3, 0.5):
        rows = rows.mask(rng.random(rows.shape) < 0.006, value)
    return rows


@pytest.mark.parametrize("size", [1, 3])
def test_served_rows_are_filled_as_by_the_pipeline(imputer, size):
    server, served = server_for(imputer.filler().method, imputer.pipeline_), 0
    for _, rows in later_rows(size).groupby(np.arange(120) // size):
        expected = imputer.impute(rows).filled
        assert_frame_equal(imputer.transform(rows), expected, rtol=1e-6, atol=1e-6)
        assert_allclose(imputer.transform(rows.to_numpy()), expected, rtol=1e-6, atol=1e-6)
        served += server.transform(rows) is not None
    assert served >= 4


def test_a_stream_of_unordered_rows_has_the_bounds_of_a_batch():
    imputer = AutoImputer(random_state=0).fit(cases(200, np.random.default_rng(0)))
    rows = cases(20, np.random.default_rng(1)).assign(curve=np.nan, skewed=np.nan)
    for k in range(len(rows)):
        live, batch = imputer.stream().impute(rows.iloc[k]), imputer.impute(rows.iloc[[k]])
        for part in ("filled", "lower", "upper"):
            assert_allclose(getattr(live, part), getattr(batch, part).iloc[0], 1e-5, 1e-5)


def test_options_threads_and_copies_hold_for_served_rows(imputer):
    rows = later_rows(0)
    expected = [imputer.transform(rows.iloc[[k]]) for k in range(40)]
    copy = pickle.loads(pickle.dumps(imputer))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda k: copy.transform(rows.iloc[[k]]), range(40)))
    assert_frame_equal(pd.concat(found), pd.concat(expected))
    row = cases(1, np.random.default_rng(0)).astype(float).assign(x=np.nan)
    assert copy.set_params(max_gap=0).transform(row).x.isna().all()
    with pytest.raises(ValueError, match="another order"):
        imputer.transform(row.iloc[:, ::-1])
