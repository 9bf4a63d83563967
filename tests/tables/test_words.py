import numpy as np
import pytest

from fastimpute.kinds.metadata import find_flags
from fastimpute.tables import words
from fastimpute.tables.words import parsed, statistic_of

AMOUNTS = ["日降雨量", "降水量", "雨量（mm）", "发电量(kWh)", "Rain\u00a0(mm)", "Rain_mm_Tot"]
AMOUNTS += ["Import [kWh]", "Tagesniederschlag", "precip1", "Rain (mm/day)"]
OTHERS = ["Rain gauge hut temperature", "Energy slope", "Rain (mm/h)", "rain rate", "降雨强度"]
OTHERS += ["累计降雨量", "渗流量(L/min)", "库水位(m)", "rain_flag", "Rain sensor (V)", 7, ("a", 1)]


@pytest.mark.parametrize("name", AMOUNTS + OTHERS)
def test_only_amounts_are_summed(name):
    assert statistic_of(name, "continuous") == ("sum" if name in AMOUNTS else "mean")


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("Crack (mm)", "mm"),
        ("crack_mm", "mm"),
        ("Seepage\u00a0L/min", "L/min"),
        ("q[m3/h]", "m3/h"),
    ],
)
def test_a_unit_is_no_word(name, unit):
    assert parsed(name).unit == unit
    assert name not in words.DATE_PART


def test_flags_find_their_sensors_in_any_spelling():
    names = ["水位(m)", "水位质控码", "Air\u00a0temp (°C)", "Air temp (QC)"]
    flags = find_flags(names, lambda j: np.ones(9), has_axis=False)
    assert {flag.column: flag.sensors.tolist() for flag in flags} == {1: [0], 3: [2]}
