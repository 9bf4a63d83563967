import numpy as np
import pandas as pd
import pytest

import fastimpute
from fastimpute.kinds.relations import learn_relations
from tests.generating import dated, fill, wander


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_fills_keep_an_order(rng):
    mean = 10 + 5 * wander(rng, 700, 0.8)
    below, above = rng.exponential(1, (2, 700)) ** 2
    table = dated({"low": mean - below, "mean": mean, "high": mean + above})
    gappy = table.mask(rng.random(table.shape) < 0.3)
    imputer = fastimpute.AutoImputer(random_state=0, n_imputations=2)
    result, stream = imputer.fit_impute(gappy.iloc[:600]), imputer.stream()
    live = pd.DataFrame([stream.push(row) for _, row in gappy.iloc[600:].iterrows()])
    for filled in (result.filled, *result.imputations, live):
        assert (filled.diff(axis=1).iloc[:, 1:] >= 0).all().all()


def test_fills_keep_a_sum_and_no_share_is_negative(rng):
    shares = (100 * rng.dirichlet([0.6, 2, 4, 1], 400)).round(1)
    table = pd.DataFrame(shares, columns=list("abcd")).assign(other=rng.normal(size=400))
    result = fill(table.mask(rng.random(table.shape) < 0.2))
    filled = result.filled[list("abcd")]
    assert (filled.sum(axis=1) - 100).abs().max() < 0.25
    assert (filled >= 0).all().all()
    assert ((result.lower <= result.filled) & (result.filled <= result.upper)).all().all()


def test_only_what_every_row_obeys_is_a_relation(rng):
    a, b, c = rng.normal(size=(3, 500))
    values = np.column_stack([a, b, a - b + 7, c, c + np.abs(a), c + 50])
    values[:, 5] += rng.normal(size=500)
    found = learn_relations(values, np.arange(6))
    assert found.signs.tolist() == [[-1, 1, 1, 0, 0, 0]]
    assert found.totals == pytest.approx([7])
    assert found.orders.tolist() == [[3, 4]]
    values[77, [2, 4]] -= 9
    broken = found.unbroken(values)
    assert len(broken.orders) == len(broken.signs) == 0
