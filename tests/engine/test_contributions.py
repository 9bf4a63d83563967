import pickle

import numpy as np
import pandas as pd
import pytest

import fastimpute

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.FillWarning")


def dam(days: int = 500) -> pd.DataFrame:
    """A is 2 B + 1, and C wanders alone. A and D are lost from day 200, and all on day 400."""
    rng = np.random.default_rng(0)
    b, c = rng.normal(0, 1, (2, days)).cumsum(axis=1)
    b += rng.normal(0, 2, days)
    columns = {"A": 2 * b + 1, "B": b, "C": c, "D": -b}
    table = pd.DataFrame(columns, pd.date_range("2023-01-01", periods=days))
    table += rng.normal(0, 0.02, table.shape)
    table.iloc[200:230, [0, 3]] = table.iloc[400] = np.nan
    return table


def parts(result, *cell) -> pd.Series:
    return result.explain(*cell).set_index("term")["contribution"]


def test_a_fill_names_only_inputs_that_were_read():
    table = dam()
    result = pickle.loads(pickle.dumps(fastimpute.impute(table, random_state=0)))
    inputs = result.cells.set_index(["row", "column"])["inputs"]
    assert inputs[table.index[210], "A"] == "B"
    assert set(inputs[table.index[400]]) == {""}


def test_the_twin_carries_the_change_of_a_fill():
    table = dam()
    result = fastimpute.impute(table.drop(columns="D"), random_state=0)
    days = table.B.iloc[205:225].agg(["idxmin", "idxmax"])
    low, high = (parts(result, "A", day) for day in days)
    assert [low.sum(), high.sum()] == pytest.approx(list(result.filled.A[days]), abs=1e-10)
    assert high["B"] - low["B"] > 0.8 * (high.sum() - low.sum())
    assert result.explain("A", days.iloc[0]).set_index("term").value["B"] == table.B[days.iloc[0]]
    assert not {"A", "B", "C"} & set(parts(result, "A", table.index[400]).index)


def test_a_thorough_fill_adds_up_too():
    result, at = fastimpute.impute(dam(), effort="thorough", random_state=0), dam().index[210]
    found = parts(result, "A", at)
    assert found.sum() == pytest.approx(result.filled.A[at], abs=1e-10)
    assert "B" in found
    assert "steps and limits" not in found


def test_the_season_is_a_term():
    hours = pd.date_range("2024-01-01", periods=960, freq="h")
    wave = 10 + np.sin(2 * np.pi * hours.hour / 24) + np.random.default_rng(0).normal(0, 0.05, 960)
    series = pd.Series(wave, hours, name="T").mask(hours.day == 20)
    found = parts(fastimpute.impute(series, random_state=0), "T", "2024-01-20 06:00")
    assert found["level and trend"] == pytest.approx(10, abs=0.1)
    assert found["season"] == pytest.approx(1, abs=0.1)


def test_rows_in_no_order_are_explained_by_their_readings():
    x = np.random.default_rng(0).normal(size=(600, 3))
    table = pd.DataFrame(x, columns=list("abc")).assign(y=3 * x[:, 0] - x[:, 1])
    table.loc[7] = 1.0, 1.0, 1.0, np.nan
    found = parts(fastimpute.impute(table, random_state=0), "y", 7)
    assert list(found[["a", "b", "c"]]) == pytest.approx([3, -1, 0], abs=0.3)


def test_later_rows_of_a_loaded_model_leave_nothing_unexplained(tmp_path):
    table = dam()
    fastimpute.AutoImputer(random_state=0).fit(table[:195]).save(tmp_path / "model.npz")
    result = fastimpute.load(tmp_path / "model.npz").impute(table.iloc[195:, ::-1])
    found = parts(result, "A", table.index[210])
    assert found.sum() == pytest.approx(result.filled.A.iloc[15], abs=1e-10)
    assert "B" in found
    assert "D" not in found


@pytest.mark.parametrize("method", ["auto", "linear", "pls"])
def test_every_kind_at_a_site_adds_up(method):
    rng, table = np.random.default_rng(1), dam(420)[["A", "B"]]
    table["rain"] = rng.exponential(3, 420) * (rng.random(420) < 0.3)
    table["total"] = rng.uniform(1, 2, 420).cumsum()
    table["wind"] = (350 + rng.normal(0, 8, 420).cumsum()) % 360
    table["gate"] = np.arange(420) // 40 % 2 * 1.0
    kinds = {"rain": "intermittent", "total": "counter", "wind": "angle", "gate": "state"}
    table.iloc[205:215, 2:] = np.nan
    both = pd.concat({"north": table, "south": table[::-1].set_axis(table.index)}, names=["site"])
    result = fastimpute.impute(both, method, kinds=kinds, groups="site", random_state=0)
    for name in table:
        fill = result.filled[name]["south", table.index[210]]
        assert parts(result, name, table.index[210], "south").sum() == pytest.approx(fill, abs=1e-9)
    with pytest.raises(ValueError, match="north"):
        result.explain("A", table.index[210])


def test_a_cell_that_is_no_fill():
    table = dam()
    result = fastimpute.impute(table, "linear", max_gap=5)
    assert parts(result, "A", table.index[3]).to_dict() == {"observed": table.A.iloc[3]}
    for cell, message in {
        ("A", table.index[210]): "left unfilled",
        ("E", table.index[3]): "No sensor",
        ("A", "1999-01-01"): "No rows",
        ("A", "2023-02"): "28 rows",
    }.items():
        with pytest.raises(ValueError, match=message):
            result.explain(*cell)
