"""A weather station with a column of every kind, and on request a fault of every sort."""

import numpy as np
import pandas as pd

from fastimpute.options import check_count
from fastimpute.samples.signals import Floats, delayed, wander

_FEWEST_DAYS = 30
_LEAD_IN = 240  # hours simulated before the first row, so that delayed responses have settled
# The sensor, the fault, where it starts as a share of the record, and how many hours it lasts.
_FAULTS = (
    ("pressure", "spike", 0.12, 1),
    ("wind_speed", "frozen", 0.25, 40),
    ("pressure", "flagged", 0.33, 6),
    ("soil_temp_10cm", "far value", 0.40, 20),
    ("soil_temp_20cm", "drift", 0.55, None),
    ("rain_total", "reset", 0.60, 1),
    ("pressure", "step", 0.75, 1),
)


def _weather(rng: np.random.Generator, hours: int) -> dict[str, Floats]:
    def noise(sd: float) -> Floats:
        return sd * rng.standard_normal(hours)

    daylight = -np.cos(2 * np.pi * np.arange(hours) / 24)
    low = delayed(wander(rng, hours, 60), 8)  # how deep the passing depression is
    cloud = 1 / (1 + np.exp(-1.2 * low - wander(rng, hours, 5)))
    sun = 700 * (daylight + 0.15).clip(0) * (1 - 0.75 * cloud)
    rain = (cloud > 0.82) * rng.gamma(1.0, 1.2, hours)
    rain = 0.2 * np.ceil(rain / 0.2)  # a bucket tips at 0.2 mm
    air = 6 + 2.5 * delayed(wander(rng, hours, 90), 6) + 0.016 * delayed(sun, 3) + noise(0.15)
    dryness = (0.01 * delayed(sun, 3) + 4 * delayed(1 - cloud, 3) - 0.9 + noise(0.15)).clip(0)
    east, north = (delayed(wander(rng, hours, 20), 2) for _ in range(2))
    east, north = 2.2 * east + noise(0.3), 2.2 * north + 1 + noise(0.3)
    flow = 0.3 + 5 * delayed(delayed(rain, 3), 12) + 2 * delayed(rain, 100)
    return {
        "air_temp_min": (air - np.abs(0.4 + noise(0.12))).round(1),
        "air_temp_mean": air.round(1),
        "air_temp_max": (air + np.abs(0.4 + noise(0.12))).round(1),
        "dew_point": (air - dryness).round(1),
        "humidity": (100 * np.exp(-0.066 * dryness)).round(),
        "pressure": (1012 - 8 * low + noise(0.08)).round(1),
        "wind_speed": np.hypot(east, north).round(2),
        "wind_direction": np.degrees(np.arctan2(east, north)).round() % 360,
        "sun": sun.round(),
        "rain": rain.round(1),
        "rain_total": (312 + rain.cumsum()).round(1),
        "heater": (delayed(air, 2) < np.quantile(air, 0.25)).astype(float),
        "stream_flow": (flow * np.exp(noise(0.02))).round(3),
    } | {
        f"soil_temp_{depth}cm": (delayed(air, depth) + noise(0.02)).round(2)
        for depth in (10, 20, 40)
    }


def _stamps(days: int) -> pd.DatetimeIndex:
    check_count("days", days)
    return pd.date_range("2024-04-01", periods=24 * days, freq="h", name="time", unit="s")


def station_faults(days: int = 60) -> pd.DataFrame:
    """The faults that `station(days=days, faults=True)` holds: sensor, start, end and fault."""
    stamps = _stamps(days)
    if days < _FEWEST_DAYS:
        raise ValueError(f"A station with faults needs {_FEWEST_DAYS} days or more, not {days}.")
    periods = [stamps[int(share * len(stamps)) :][:hours] for _, _, share, hours in _FAULTS]
    listed = [(s, p[0], p[-1], name) for (s, name, *_), p in zip(_FAULTS, periods, strict=True)]
    return pd.DataFrame(listed, columns=["sensor", "start", "end", "fault"])


def _break(table: pd.DataFrame, sensor: str, start: object, end: object, fault: str) -> None:
    period, onward = (table.index >= start) & (table.index <= end), table.index >= start
    y, first = table[sensor].to_numpy(copy=True), np.argmax(onward)
    match fault:
        case "spike":
            y[period] += 25
        case "frozen":
            y[period] = y[first - 1]
        case "flagged":
            y[period] -= 3
            table.loc[period, f"{sensor}_flag"] = "bad"
        case "far value":
            y[period] = 85  # what a common digital probe reads after a loss of power
        case "drift":
            y[period] += np.linspace(0, 4, np.count_nonzero(period))
        case "reset":
            y[onward] -= y[first]
        case "step":
            y[onward] -= 12
    table[sensor] = y.round(3)


def station(
    seed: int = 0, *, days: int = 60, faults: bool = False, gaps: bool = False
) -> pd.DataFrame:
    """Hourly weather. Without `faults` and `gaps` it is the truth behind the table with them.

    It has an angle, a counter, rain and sun, an on/off state, a skewed flow, temperatures that
    keep an order, and a quality flag. `station_faults` lists what `faults` puts in.

    >>> station().shape
    (1440, 17)
    >>> station_faults().fault.tolist()
    ['spike', 'frozen', 'flagged', 'far value', 'drift', 'reset', 'step']
    """
    stamps, rng = _stamps(days), np.random.default_rng(seed)
    columns = _weather(rng, len(stamps) + _LEAD_IN)
    table = pd.DataFrame({name: y[_LEAD_IN:] for name, y in columns.items()}, stamps)
    table.insert(list(table).index("pressure") + 1, "pressure_flag", "good")
    spared = np.zeros(len(table), bool)
    for sensor, start, end, fault in station_faults(days).to_numpy() if faults else ():
        _break(table, sensor, start, end, fault)
        spared[stamps.get_loc(start)] = True
    for name in columns if gaps else ():
        lost = rng.random(len(table)) < 0.01
        for start, hours in rng.integers([0, 3], [len(table), 24], (1 + days // 20, 2)):
            lost[start : start + hours] = True
        table[name] = table[name].mask(lost & ~spared)
    return table
