"""Short cuts and slips in tables that people type."""

import numpy as np
import pandas as pd
import pytest

DAYS = pd.date_range("2020-01-01", periods=30, unit="us")
MONTHS = pd.date_range("2020-01-01", periods=30, freq="MS", unit="us")
LEVELS = (10 + np.random.default_rng(0).normal(size=30)).round(2)
UNEVEN = np.arange(30) ** 2 / 2


def csv(columns):
    return pd.DataFrame(columns).to_csv(index=False)


def test_a_year_written_only_when_it_changes(read):
    years = [str(month.year) * (month.month == 1) for month in MONTHS]
    assert read(csv({"Year": years, "Month": MONTHS.month, "a": LEVELS})).index.equals(MONTHS)
    with pytest.raises(ValueError, match=r"no valid date .* line 2"):
        read(csv({"Year": ["", *years[1:]], "Month": MONTHS.month, "a": LEVELS}))


@pytest.mark.parametrize("spelling", ["%Y%m", "%Y.%m"])
@pytest.mark.parametrize(
    ("name", "rows"), [("Month", 6), ("年月", 6), ("Date", 30), ("Period", 30)]
)
def test_months_written_as_numbers(read, spelling, name, rows):
    table = read(csv({name: MONTHS[:rows].strftime(spelling), "a": LEVELS[:rows]}))
    assert table.index.equals(MONTHS[:rows])


@pytest.mark.parametrize(
    ("name", "numbers"),
    [("Year", 2020 + np.arange(30) / 10), ("depth", 2020.01 + np.arange(12) / 100)],
)
def test_other_numbers_are_not_months(read, name, numbers):
    assert read(csv({name: numbers, "a": LEVELS[: len(numbers)]})).index.dtype == float


@pytest.mark.parametrize("name", ["Well", "Piezometer", "Station"])
def test_numbered_wells_read_on_rounds(read, name):
    table = read(csv({"date": DAYS, name: [101, 102, 103] * 10, "Level": LEVELS}))
    assert table.count().to_dict() == {"101": 10, "102": 10, "103": 10}


def test_a_coarse_sensor_is_not_a_round_of_wells(read):
    table = read(csv({"date": DAYS, "Piezometer": LEVELS.round(), "Level": LEVELS}))
    assert list(table) == ["Piezometer", "Level"]


@pytest.mark.parametrize("name", ["x (m)", "t", ""])
def test_uneven_positions_under_a_short_name(read, name):
    np.testing.assert_array_equal(read(csv({name: UNEVEN, "a": LEVELS})).index, UNEVEN)


def test_a_figure_jotted_beside_the_table_is_no_sensor(read):
    text = csv({"date": DAYS, "a": LEVELS, "": [None, 33.3] + [None] * 28})
    assert list(read(text).select_dtypes(float)) == ["a"]
    assert read(text, sensors="3").select_dtypes(float).shape[1] == 2


def test_one_reading_typed_in_another_unit(read):
    def levels(cell):
        return read(csv({"date": DAYS, "a": [*LEVELS[:-1], cell]}))["a"]

    assert levels("11.81 m").iloc[-1] == 11.81
    with pytest.raises(ValueError, match="mix units: '1181 cm' at line 31"):
        levels("1181 cm")


@pytest.mark.parametrize("slip", ["2002-01-07", "2021-01-07", "2020-07-01"])
def test_a_mistyped_date_is_pointed_out(reading, slip):
    found = reading(csv({"date": DAYS, "a": LEVELS}).replace("2020-01-07", slip))
    assert f"first {slip} at line 8" in found.cautions[0]


def test_shuffled_dates_are_no_slip(reading):
    assert not reading(
        csv({"date": np.random.default_rng(0).permutation(MONTHS), "a": LEVELS})
    ).cautions
