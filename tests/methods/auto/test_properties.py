"""Seeded random tables of every awkward kind."""

import numpy as np
import pandas as pd
import pytest

from fastimpute import AutoImputer

KINDS = {
    "walk": lambda rng, base: base + 0.1 * rng.standard_normal(len(base)).cumsum(),
    "noise": lambda rng, base: rng.standard_cauchy(len(base)),
    "twin": lambda rng, base: 3 * base,
    "line": lambda rng, base: np.arange(len(base)) * 0.37,
    "switch": lambda rng, base: (base > base.mean()) + 0.5,
    "rain": lambda rng, base: rng.exponential(5, len(base)) * (rng.random(len(base)) < 0.1),
    "stairs": lambda rng, base: np.arange(len(base)) // max(len(base) // 3, 1) * 40.5 + base,
    "spiky": lambda rng, base: base + 500.5 * (rng.random(len(base)) < 0.02),
    "wave": lambda rng, base: np.sin(np.arange(len(base)) * rng.uniform(0.05, 3)),
    "label": lambda rng, base: np.where(base > np.median(base), "up", "down"),
}


def random_table(rng):
    rows = int(np.exp(rng.uniform(np.log(4), np.log(600))))
    base = rng.standard_normal(rows).cumsum()
    kinds = ["walk", *rng.choice(list(KINDS), rng.integers(7))]
    table = pd.DataFrame({f"{k}{j}": KINDS[k](rng, base) for j, k in enumerate(kinds)})
    waits = rng.choice([1.0, 1.0, 1.0, 0.01, 200.0], rows) if rng.random() < 0.4 else np.ones(rows)
    stamps = pd.Timestamp("2020") + pd.to_timedelta(waits.cumsum(), "hD"[rng.integers(2)])
    table.index = [table.index, waits.cumsum(), stamps][rng.integers(3)]
    hidden = rng.random(table.shape) < rng.uniform(0, rng.choice([0.2, 0.95]), table.shape[1])
    hidden[rng.integers(rows) :, rng.integers(table.shape[1])] = True
    hidden[:2] = False
    return table.mask(hidden)


def assert_sound(result, table):
    numbers = table.select_dtypes("number").columns
    filled, lower, upper = (part[numbers] for part in (result.filled, result.lower, result.upper))
    assert np.isfinite(filled).all().all()
    assert not ((lower > filled) | (filled > upper)).any().any()
    modelled = ~result.source[numbers].isin(["fallback"])
    assert np.isfinite((upper - lower).to_numpy()[modelled]).all()


@pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_any_table_gets_finite_ordered_fills(seed):
    table = random_table(np.random.default_rng(seed))
    drivers = list(table.columns[1:2]) if seed % 3 == 0 else None
    imputer = AutoImputer(random_state=0, missing=[], drivers=drivers)
    assert_sound(imputer.fit_impute(table), table)
    for rows in (table.iloc[-1:], table.iloc[len(table) // 2 :]):
        assert_sound(imputer.impute(rows), rows)
    stream, numbers = imputer.stream(), table.select_dtypes("number").columns
    for _, row in table.iloc[-5:].iterrows():
        filled = stream.push(row.to_dict())
        assert np.isfinite([filled[name] for name in numbers]).all()
