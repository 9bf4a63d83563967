import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastimpute import samples
from fastimpute.methods.factors import learn_factors
from fastimpute.tables.axis import Axis, axis_of
from tests.generating import standard_table


def table_of(frame):
    is_driver = frame.columns != "PL1"
    return standard_table(frame.to_numpy(), axis_of(frame.index), list(frame), is_driver=is_driver)


@pytest.fixture
def dam():
    return samples.dam(days=800, sensors=1)


def test_factors_are_what_their_names_say(dam):
    factors, matrix = learn_factors(table := table_of(dam))
    found = pd.DataFrame(matrix, dam.index, factors.names)
    depth = (dam.level - dam.level.min()) / np.ptp(dam.level)
    assert_allclose(found["level^4"], depth**4)
    assert_allclose(found["cos half year"], np.cos(4 * np.pi * table.axis.at / 365.25), atol=1e-9)
    assert_allclose(found["log time"], np.log1p(10 * np.linspace(0, 1, 800)))
    mean = dam.rain.ewm(alpha=1 - np.exp(-1 / 90), adjust=False).mean()
    assert_allclose(found["rain over 90 days"], mean)
    assert "rain^2" not in found
    assert "sin day" not in found


def test_later_rows_continue_the_trailing_means(dam):
    factors, _ = learn_factors(table_of(dam[:700]))
    assert_allclose(factors.of(table_of(dam[700:])), factors.of(table_of(dam))[700:])


def test_powers_follow_their_tangent_in_a_flood(dam):
    factors, _ = learn_factors(table_of(dam))
    flood = table_of(dam.assign(level=dam.level.max() + 2 * np.ptp(dam.level)))
    assert_allclose(factors.of(flood)[:, factors.names.index("level^4")], 1 + 4 * 2)


def test_the_water_level_is_stated_named_or_not_weather(dam):
    def powered(names, stated=None):
        table = table_of(dam.set_axis(["PL1", *names], axis=1))
        return [name for name in learn_factors(table, stated)[0].names if name.endswith("^2")]

    assert powered(["x", "库水位", "y"]) == ["库水位^2"]
    assert powered(["x", "Ta", "Rainfall"]) == ["x^2"]
    assert powered(["level", "x", "y"], "y") == ["y^2"]
    with pytest.raises(ValueError, match="water_level='z'"):
        powered(["level", "x", "y"], "z")


def test_harmonics_need_dates_and_a_whole_period(dam):
    table = table_of(dam)
    for axis, expected in (
        (Axis(table.axis.at, "position"), 2),
        (Axis(np.arange(800) / 24, "time"), 6),
    ):
        factors = learn_factors(dataclasses.replace(table, axis=axis))[0]
        assert factors.calendar == expected
        assert "sin year" not in factors.names
