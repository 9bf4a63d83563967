"""The instruments sheet, from `inspect` and back. All tables are generated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastimpute
from tests.generating import dated, fill, wander

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = ["水位 (m)", "007", "Na", "rain", "meter"]


@pytest.fixture
def table(dam):
    rng = np.random.default_rng(0)
    level = 100 + wander(rng, 240)
    rain = rng.gamma(1, 3, 240) * (rng.random(240) < 0.3)
    columns = [level, *(level + rng.normal(0, 0.1, (2, 240))), rain, rng.gamma(4, 2, 240).cumsum()]
    table = dated(dict(zip(NAMES, columns, strict=True))).round(2).rename_axis("time")
    table.iloc[100:110, [1, 3, 4]] = np.nan
    table.assign(remark="seen").to_csv("in.csv")
    return table


def read(path):
    return pd.read_csv(path, dtype={"sensor": str}, keep_default_na=False, na_values=[""])


def test_an_unedited_sheet_repeats_the_guesses_even_on_a_few_rows(run, table):
    assert run("inspect in.csv -o sheet.csv").status == 0
    sheet = read("sheet.csv").set_index("sensor")
    assert sheet.loc["rain"].fillna("").tolist() == ["intermittent", "sum", 0, "", "no"]
    assert sheet.loc[["meter", "remark"], "kind"].tolist() == ["counter", "label"]
    run("fill in.csv -o guessed.csv")
    run("fill in.csv -o declared.csv --instruments sheet.csv")
    pd.testing.assert_frame_equal(read("declared.csv"), read("guessed.csv"))
    table[98:112].assign(Na=np.arange(14)).to_csv("few.csv")
    run("fill few.csv -o out.csv --instruments sheet.csv --details")
    assert read("out_summary.csv")["kind"].tolist() == sheet["kind"][NAMES].tolist()


def edited():
    rows = [["水位 (m)", "", " Sum", None, None, "X"], ["007", "Continuous ", "", 90.5, 99.5, ""]]
    rows += [[None] * 6, ["na", "", "rise", None, None, "no"]]
    return pd.DataFrame(rows, columns=["Sensor", "KIND", "Total ", "low", "high", "driver"])


SAVED = {
    "a.csv": lambda path: edited().to_csv(path, sep=";", decimal=",", index=False),
    "a.txt": lambda path: edited().to_csv(path, sep="\t", encoding="utf-8-sig", index=False),
    "a.xlsx": lambda path: edited().replace("007", 7).assign(by="me").to_excel(path, startrow=2),
    "a.parquet": lambda path: edited().to_parquet(path),
}


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_its_encoding_is_not_guessed(table, encoding):
    edited().assign(remark="待核").to_csv("a.csv", encoding=encoding, index=False)
    with pytest.raises(ValueError, match="not UTF-8 text"):
        fastimpute.LinearImputer(instruments="a.csv").fit(table)


@pytest.mark.parametrize("name", [*SAVED, None])
def test_it_comes_back_as_people_save_it_and_stays_in_the_model(table, name):
    if name:
        SAVED[name](name)
    imputer = fastimpute.LinearImputer(instruments=name or edited().set_index("Sensor"))
    imputer.fit(table)
    if name:
        Path(name).unlink()
    imputer.save("model.npz")
    loaded = fastimpute.load("model.npz")
    for result in (loaded.impute(table), loaded.fit_impute(table)):
        assert result.filled["007"][100:110].max() <= 99.5
        assert result.aggregate("D").how[:3].tolist() == ["sum", "mean", "rise"]
    assert loaded.pipeline_.schema.is_driver.tolist() == [True] + [False] * 4


def test_options_win_over_the_sheet(table):
    sheet = pd.DataFrame({"sensor": ["meter", "007"], "kind": ["counter", None], "high": [None, 9]})
    options = {"kinds": {"meter": "continuous"}, "limits": {"007": (0, 200)}}
    result = fill(table, instruments=sheet.assign(total=["rise", None]), **options)
    assert result.aggregate("D").how["meter"] == "mean"
    assert result.filled["007"].min() > 90


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        ({"sensor": ["rain"], "kind": ["rainy"]}, "'rainy' as the kind of 'rain'"),
        ({"sensor": ["rain"], "high": ["1,000"]}, "'1,000' as the high of 'rain'"),
        ({"sensor": ["rain"], "kind": ["state"], "hihg": [3]}, "Is it 'high'"),
        ({"sensor": ["rain", "Rain"], "low": [0, 1]}, "several rows for 'rain'"),
        ({"sensor": ["snow"], "low": [0]}, "lists 'snow'"),
        ({"name": ["rain"]}, "needs a header"),
    ],
)
def test_a_slip_is_named(table, sheet, cause):
    with pytest.raises(ValueError, match=cause):
        fill(table, "linear", instruments=pd.DataFrame(sheet))


def test_a_sensor_that_is_gone_gets_a_note(table):
    sheet = pd.DataFrame({"sensor": ["rain", "snow"], "low": 0})
    assert "lists 'snow'" in " ".join(fill(table, "linear", instruments=sheet).notes)


def test_limits_and_totals_apply_to_the_readings_before_resampling(run, table):
    table.iloc[30, 0] = 130
    table.to_csv("in.csv")
    rows = [(NAMES[0], "mean", 110), ("Na", "sum", 110)]
    pd.DataFrame(rows, columns=["sensor", "total", "high"]).to_csv("sheet.csv")
    options = "--resample 1D --instruments sheet.csv --faults replace"
    assert "Left out 1 faulty reading" in run(f"fill in.csv -o out.csv {options}").out
    days = table.drop(table.index[30]).resample("D")
    np.testing.assert_allclose(read("out.csv")[NAMES[0]], days[NAMES[0]].mean())
    np.testing.assert_allclose(read("out.csv")["Na"], table["Na"].resample("D").sum())


def test_a_model_remembers_what_the_sheet_calls_no_sensor(run, table):
    Path("sheet.csv").write_text("sensor,kind\n007,label\n")
    run("fill in.csv -o first.csv -m linear --instruments sheet.csv --save-model model.npz")
    assert "10 left unfilled" in run("fill in.csv -o later.csv --model model.npz").out
    pd.testing.assert_frame_equal(read("later.csv"), read("first.csv"))
