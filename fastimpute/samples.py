"""Seeded generators of a dam, a fibre, an outburst table and a weather station: no real data."""

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.options import check_choice, check_count


def delayed(series: Floats, rows: float) -> Floats:
    """A first-order response to `series`, with a time constant of `rows`."""
    return pd.Series(series).ewm(alpha=-np.expm1(-1 / rows), adjust=False).mean().to_numpy()


def wander(rng: np.random.Generator, size: int, rows: float) -> Floats:
    """Stationary noise of unit variance that forgets its past over `rows`."""
    kept = np.exp(-1 / rows)
    shocks = rng.standard_normal(size)
    shocks[1:] *= np.sqrt((1 + kept) / (1 - kept))
    return delayed(shocks, rows)


DAM_DRIVERS = ("level", "temperature", "rain")
_YEAR = 365.25
_LEAD_IN_DAYS = 365  # days simulated before the first row, so that delayed responses have settled
_SERIES_READINGS = {"periodic": 798, "trending": 474}


class _Dam:
    """The loads on one dam, and an instrument of each kind."""

    def __init__(self, rng: np.random.Generator, days: int) -> None:
        self.rng = rng
        self.days = days + _LEAD_IN_DAYS
        day = np.arange(-_LEAD_IN_DAYS, days)
        angle = 2 * np.pi * day / _YEAR
        self.air = 14 - 11 * np.cos(angle - 0.3) + 2.4 * self.wander(4)
        wet = self.wander(1.5) > 0.55 + 0.45 * np.cos(angle - 0.5)
        self.rain = np.where(wet, rng.gamma(0.8, 9.0, self.days), 0.0)
        operation = delayed(self.wander(70), 8)
        inflow = delayed(self.rain, 30) - 2.2
        self.level = 152 + 7 * np.sin(angle - 3.4) + 4 * operation + 0.9 * inflow
        self.head = (self.level - 100) / 60
        self.age = np.log1p((day + _LEAD_IN_DAYS) / 500)
        # Instruments of one kind share effects that the drivers do not record.
        self.shared = [self.wander(25) for _ in range(4)]

    def wander(self, days: float) -> Floats:
        return wander(self.rng, self.days, days)

    def read(self, signal: Floats, kind: int) -> Floats:
        """Add the kind's shared effect, the instrument's drift, and reading noise."""
        shared, drift, noise = self.rng.uniform([0.05, 0.02, 0.015], [0.14, 0.09, 0.06])
        error = shared * self.shared[kind] + drift * self.wander(40)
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
        dates = pd.date_range(start, periods=self.days - _LEAD_IN_DAYS, name="date", unit="s")
        return pd.DataFrame(
            {name: values[_LEAD_IN_DAYS:] for name, values in columns.items()}, dates
        )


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
    site = _Dam(np.random.default_rng(seed), days)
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
    day = np.arange(days)[:, None]
    outages = rng.integers(days, size=sensors)
    blackout = np.abs(day - rng.integers(days)) < days / 200
    return (rng.random((days, sensors)) < 0.04) | (np.abs(day - outages) < days / 40) | blackout


def dam_series(kind: str, seed: int = 0, *, readings: int | None = None) -> pd.DataFrame:
    """One instrument, named `kind`, beside `DAM_DRIVERS`: (readings, 4), every third day.

    "periodic" is a joint meter with 798 readings, and "trending" a settlement gauge with 474.

    >>> dam_series("trending").shape
    (474, 4)
    """
    check_choice("series", kind, list(_SERIES_READINGS))
    readings = _SERIES_READINGS[kind] if readings is None else readings
    check_count("readings", readings)
    site = _Dam(np.random.default_rng(seed), 3 * readings)
    values = site.joint() if kind == "periodic" else site.settlement()
    return site.frame({kind: values}, True, "2016-01-01").iloc[::3].copy()


FIBRE_LAYERS = ("rock", "modulus")
_MODULUS_GPA = {"sandstone": 24.0, "siltstone": 15.0, "mudstone": 8.0, "limestone": 33.0}
_SPACING_M = 0.5
_UNSTRAINED_GHZ = 10.85
_NOISE_GHZ = 0.0006
_POINTS_PER_FRACTURE = 32


def fibre(
    seed: int = 0, *, positions: int = 127, steps: int = 6, layers: bool = False
) -> pd.DataFrame:
    """Brillouin frequency in GHz (positions, steps), indexed by metres, with no gaps.

    Strain peaks grow at fractures as excavation proceeds, and soft rock strains more. `layers`
    adds the columns of `FIBRE_LAYERS`: the rock's name and its modulus in GPa.

    >>> fibre().shape
    (127, 6)
    >>> list(fibre(positions=500, steps=2, layers=True))
    ['step_1', 'step_2', 'rock', 'modulus']
    """
    check_count("positions", positions)
    check_count("steps", steps)
    rng = np.random.default_rng(seed)
    thickness = rng.integers(9, 26, positions // 9 + 1)
    rock_of_layer = rng.integers(1, len(_MODULUS_GPA), len(thickness)).cumsum() % len(_MODULUS_GPA)
    rock = np.repeat(rock_of_layer, thickness)[:positions]
    modulus = np.array(list(_MODULUS_GPA.values()))[rock]
    # The grout and the instrument's resolution blur each boundary.
    softness = delayed(delayed((15 / modulus) ** 0.4, 1.0)[::-1], 1.0)[::-1]

    progress = np.arange(1, steps + 1) / steps
    sag = delayed(delayed(wander(rng, positions + 40, 30), 6), 6)[40:]
    strain = np.outer(0.012 + 0.014 * sag, progress)
    for start in range(0, positions, _POINTS_PER_FRACTURE):
        centre = start + rng.uniform(0.1, 0.9) * _POINTS_PER_FRACTURE
        width, height, opens = rng.uniform([3, 0.02, 0], [8, 0.08, 0.6])
        sign = 1 if rng.random() < 0.75 else -0.5
        near = np.arange(max(0, start - 64), min(positions, start + 96))
        peak = sign * height * np.exp(-0.5 * ((near - centre) / width) ** 2)
        strain[near] += np.outer(peak, 1 / (1 + np.exp((opens - progress) / 0.15)))

    laid_in = 0.002 * delayed(wander(rng, positions, 6), 2)
    noise = _NOISE_GHZ * rng.standard_normal((positions, steps))
    frequency = _UNSTRAINED_GHZ + laid_in[:, None] + softness[:, None] * strain + noise
    table = pd.DataFrame(
        frequency.round(6),
        pd.Index(_SPACING_M * np.arange(positions), name="position"),
        [f"step_{step + 1}" for step in range(steps)],
    )
    if layers:
        table["rock"] = pd.Categorical.from_codes(rock, list(_MODULUS_GPA))
        table["modulus"] = modulus
    return table


OUTBURST_LABEL = "outcome"
_ACCIDENT_SHARE = 62 / 133
_INCOMPLETE_SHARE = 27 / 62
# The median, the spread of the logarithm, and the loadings on gassiness and on crushed coal.
_FEATURES = {
    "gas_content": (11.0, 0.32, 0.85, 0.10),  # m³/t
    "gas_pressure": (1.2, 0.50, 0.80, 0.20),  # MPa
    "release_velocity": (14.0, 0.40, 0.35, 0.75),  # mmHg
    "porosity": (5.5, 0.30, 0.30, 0.55),  # %
    "firmness": (0.45, 0.45, -0.10, -0.85),  # Protodyakonov's f
}


def blank_last_features(values: Floats, rows: Ints, count: int, rng: np.random.Generator) -> None:
    """In each of `rows`, blank one or more of the last `count` columns."""
    lost = (rng.integers(1, 2**count, len(rows))[:, None] >> np.arange(count)) & 1
    values[rows, -count:] = np.where(lost, np.nan, values[rows, -count:])


def outburst(seed: int = 0, *, records: int = 133, gaps: bool = False) -> pd.DataFrame:
    """Five features and the class `outcome`, "outburst" or "safe": (records, 6), in no order.

    62 of 133 records are accidents. With `gaps`, 27 of those lack one or more of the last three
    features, as in the published table; the other values are the same as without.

    >>> table = outburst(gaps=True)
    >>> table.shape, int(table.isna().any(axis=1).sum())
    ((133, 6), 27)
    """
    check_count("records", records, 2)
    rng = np.random.default_rng(seed)
    median, spread, *rest = np.array(list(_FEATURES.values())).T
    loadings = np.array(rest)
    causes = rng.standard_normal((records, 2))
    unique = np.sqrt(1 - (loadings**2).sum(axis=0)) * rng.standard_normal((records, len(_FEATURES)))
    scores = causes @ loadings + unique
    values = (median * np.exp(spread * scores)).round(3)

    # An outburst needs both gas and weak coal, so the weaker of the two counts most.
    gas = scores[:, :2].mean(axis=1)
    weakness = (scores[:, 2] - scores[:, 4]) / 2
    risk = np.minimum(gas, weakness) + 0.3 * (gas + weakness) + 0.3 * rng.standard_normal(records)
    accidents = np.argsort(-risk)[: round(records * _ACCIDENT_SHARE)]
    if gaps:
        rows = rng.choice(accidents, round(len(accidents) * _INCOMPLETE_SHARE), replace=False)
        blank_last_features(values, rows, 3, rng)
    table = pd.DataFrame(values, columns=list(_FEATURES))
    is_accident = np.isin(np.arange(records), accidents).astype(np.int8)
    table[OUTBURST_LABEL] = pd.Categorical.from_codes(is_accident, ["safe", "outburst"])
    return table


_FEWEST_DAYS = 30
_LEAD_IN_HOURS = 240  # hours simulated before the first row, so that delayed responses have settled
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
    east = 2.2 * east + noise(0.3)
    north = 2.2 * north + 1 + noise(0.3)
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
    period = (table.index >= start) & (table.index <= end)
    onward = table.index >= start
    y = table[sensor].to_numpy(copy=True)
    first = np.argmax(onward)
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
    stamps = _stamps(days)
    rng = np.random.default_rng(seed)
    columns = _weather(rng, len(stamps) + _LEAD_IN_HOURS)
    table = pd.DataFrame({name: y[_LEAD_IN_HOURS:] for name, y in columns.items()}, stamps)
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
