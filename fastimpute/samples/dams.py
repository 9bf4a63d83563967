"""A concrete dam whose instruments answer to the reservoir, the weather and age."""

import numpy as np
import pandas as pd

from fastimpute.options import check_count
from fastimpute.samples.signals import Floats, delayed, wander

DAM_DRIVERS = ("level", "temperature", "rain")
_YEAR = 365.25
_LEAD_IN = 365  # days simulated before the first row, so that delayed responses have settled
_SERIES_READINGS = {"periodic": 798, "trending": 474}


class _Site:
    """The loads on one dam, and an instrument of each kind."""

    def __init__(self, rng: np.random.Generator, days: int) -> None:
        self.rng, self.days = rng, days + _LEAD_IN
        day = np.arange(-_LEAD_IN, days)
        angle = 2 * np.pi * day / _YEAR
        self.air = 14 - 11 * np.cos(angle - 0.3) + 2.4 * self.wander(4)
        wet = self.wander(1.5) > 0.55 + 0.45 * np.cos(angle - 0.5)
        self.rain = np.where(wet, rng.gamma(0.8, 9.0, self.days), 0.0)
        operation = delayed(self.wander(70), 8)
        inflow = delayed(self.rain, 30) - 2.2
        self.level = 152 + 7 * np.sin(angle - 3.4) + 4 * operation + 0.9 * inflow
        self.head = (self.level - 100) / 60
        self.age = np.log1p((day + _LEAD_IN) / 500)
        # Instruments of one kind share effects that the drivers do not record.
        self.shared = [self.wander(25) for _ in range(4)]

    def wander(self, days: float) -> Floats:
        return wander(self.rng, self.days, days)

    def read(self, signal: Floats, kind: int) -> Floats:
        """Add the kind's shared effect, the instrument's own drift, and reading noise."""
        shared, own, noise = self.rng.uniform([0.05, 0.02, 0.015], [0.14, 0.09, 0.06])
        error = shared * self.shared[kind] + own * self.wander(40)
        return signal + signal.std() * (error + noise * self.rng.standard_normal(self.days))

    def displacement(self) -> Floats:
        """A plumb line, in mm downstream."""
        size, heat, lag, creep = self.rng.uniform([0.3, 0.3, 18, 0.5], [1.2, 0.5, 40, 2.0])
        water = 9 * self.head**2 + 11 * self.head**4
        return self.read(size * (water - heat * delayed(self.air, lag) + creep * self.age), 0)

    def piezometer(self) -> Floats:
        """Head in the foundation, in m."""
        share, lag, rain, silting = self.rng.uniform([0.15, 1, 0, 0], [0.7, 14, 0.2, 0.8])
        head = delayed(self.level - 100, lag) - silting * self.age
        return self.read(100 + share * (head + rain * delayed(self.rain, 6)), 1)

    def seepage(self) -> Floats:
        """Flow over a weir, in l/s: joints open in the cold, and rain adds to it."""
        size, power, cold, rain = self.rng.uniform([1, 2, 0.005, 0.005], [8, 3.5, 0.02, 0.025])
        log_flow = power * np.log(delayed(self.head, 3)) - cold * delayed(self.air, 20)
        return size * np.exp(self.read(log_flow + rain * delayed(self.rain, 3), 2))

    def joint(self) -> Floats:
        """The opening of a joint, in mm."""
        size, lag, water = self.rng.uniform([0.02, 5, 1], [0.08, 25, 8])
        return self.read(size * (45 - delayed(self.air, lag) - water * self.head), 3)

    def settlement(self) -> Floats:
        """Settlement of an abutment, in mm: mostly creep."""
        return self.read(10 + 30 * self.age + 3 * self.head - 0.04 * delayed(self.air, 30), 0)

    def frame(self, readings: dict[str, Floats], drivers: bool, start: str) -> pd.DataFrame:
        columns = {name: values.round(4) for name, values in readings.items()}
        if drivers:
            loads = (self.level.round(2), self.air.round(1), self.rain.round(1))
            columns |= dict(zip(DAM_DRIVERS, loads, strict=True))
        dates = pd.date_range(start, periods=self.days - _LEAD_IN, name="date", unit="s")
        return pd.DataFrame({name: values[_LEAD_IN:] for name, values in columns.items()}, dates)


def dam(
    seed: int = 0,
    *,
    days: int = 1461,
    sensors: int = 30,
    drivers: bool = True,
    start: str = "2019-01-01",
    gaps: bool = False,
) -> pd.DataFrame:
    """Daily readings (days, sensors + 3). With `gaps`, the sensors lose about a tenth of them.

    The sensors are plumb lines (`PL`, mm), piezometers (`PZ`, m), seepage weirs (`SW`, l/s) and
    joint meters (`JM`, mm). The columns of `DAM_DRIVERS` follow, unless `drivers` is false.

    >>> dam().shape
    (1461, 33)
    >>> list(dam(days=10, sensors=4))
    ['PL1', 'PZ1', 'SW1', 'JM1', 'level', 'temperature', 'rain']
    """
    check_count("days", days)
    check_count("sensors", sensors)
    site = _Site(np.random.default_rng(seed), days)
    kinds = {"PL": site.displacement, "PZ": site.piezometer, "SW": site.seepage, "JM": site.joint}
    readings = {
        f"{prefix}{number + 1}": instrument()
        for kind, (prefix, instrument) in enumerate(kinds.items())
        for number in range(len(range(kind, sensors, len(kinds))))
    }
    table = site.frame(readings, drivers, start)
    if gaps:
        lost = _lost_readings(np.random.default_rng([seed, 1]), days, sensors)
        table.iloc[:, :sensors] = table.iloc[:, :sensors].mask(lost)
    return table


def _lost_readings(rng: np.random.Generator, days: int, sensors: int) -> np.ndarray:
    """Single readings, an outage of each sensor, and one blackout of all."""
    day, outages = np.arange(days)[:, None], rng.integers(days, size=sensors)
    blackout = np.abs(day - rng.integers(days)) < days / 200
    return (rng.random((days, sensors)) < 0.04) | (np.abs(day - outages) < days / 40) | blackout


def dam_series(kind: str, seed: int = 0, *, readings: int | None = None) -> pd.DataFrame:
    """One instrument, named `kind`, beside `DAM_DRIVERS`: (readings, 4), every third day.

    "periodic" is a joint meter with 798 readings, and "trending" a settlement gauge with 474.

    >>> dam_series("trending").shape
    (474, 4)
    """
    if kind not in _SERIES_READINGS:
        raise ValueError(f"Unknown series {kind!r}. Choose from: {', '.join(_SERIES_READINGS)}.")
    readings = _SERIES_READINGS[kind] if readings is None else readings
    check_count("readings", readings)
    site = _Site(np.random.default_rng(seed), 3 * readings)
    values = site.joint() if kind == "periodic" else site.settlement()
    return site.frame({kind: values}, True, "2016-01-01").iloc[::3].copy()
