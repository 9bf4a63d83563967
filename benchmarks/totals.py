"""How often the 95% bounds of totals hold the true total, on public tables.

python -m benchmarks.totals FOLDER [--masks N] [TABLE ...]

Readings are hidden, and a total counts if a tenth of its period was hidden and the table had all
of it. Width is that of the bounds, in units of the RMSE of the totals.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from benchmarks.real_tables import read
from fastimpute import impute

_FIRST_SEED = 2  # the masks before it set the constants of the bounds
WEATHER = ["rain", "temperature", "wind_speed", "radiation"]
# name: (file, rows, the columns that lose readings, the periods, rows in a run and in an outage)
TABLES = {
    "weather": ("stations/weather.csv", 8760, WEATHER, ("D", "W"), 12, 360),
    "bikes": ("stations/bikes.csv", 8760, ["rain", "bikes", "humidity"], ("D", "W"), 12, 360),
    "solar": ("stations/solar.csv", 9600, ["ac_power", "temp_air"], ("D", "W"), 24, 480),
    "turbine": ("stations/turbine.csv", 10_000, ["power_kw"], ("D",), 36, 432),
    "traffic": ("stations/traffic.csv", 4032, ["773869", "767541", "717447"], ("6h", "D"), 36, 288),
    "embankment": ("dam/embankment_piezometers.csv", 3000, slice(0, 4), ("W", "MS"), 10, 120),
    "groundwater": ("panels/swiss_groundwater.csv", 3000, slice(0, 4), ("W", "MS"), 10, 120),
}


def scores(folder, name, pattern, seed):
    """A row for each total that counts: whether its bounds `held`, its `error` and `width`."""
    file, rows, columns, periods, run, outage = TABLES[name]
    truth = read(folder, file).iloc[-rows:, :12].copy()
    columns = list(truth.columns[columns]) if isinstance(columns, slice) else columns
    if name == "bikes":
        truth["meter"] = truth.pop("bikes").cumsum()
        columns = [column.replace("bikes", "meter") for column in columns]
    rng = np.random.default_rng(seed)
    length = {"points": 1, "runs": run, "outage": outage}[pattern]
    table = truth.copy()
    for column in columns:
        stretches = (np.arange(len(truth)) + rng.integers(length)) // length
        table.loc[(rng.random(stretches[-1] + 1) < 0.2)[stretches], column] = np.nan
    result = impute(table, random_state=0)
    for period in periods:
        totals = result.aggregate(period)
        for column in columns:
            how = totals.how[column]
            terms = truth[column].diff() if how == "rise" else truth[column]
            true = terms.resample(period).agg("mean" if how == "mean" else "sum")
            is_whole = terms.isna().resample(period).sum() == 0
            counts = is_whole & (table[column].isna().resample(period).mean() >= 0.1)
            value, lower, upper = totals.value[column], totals.lower[column], totals.upper[column]
            found = {"held": true.between(lower - 1e-6, upper + 1e-6), "error": value - true}
            found |= {"width": upper - lower, "low": true < lower - 1e-6}
            labels = {"table": name, "pattern": pattern, "column": column, "period": period}
            yield pd.DataFrame(found | labels)[counts]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--masks", type=int, default=3)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    found = pd.concat(
        part
        for name in given.tables
        for pattern in ("points", "runs", "outage")
        for seed in range(_FIRST_SEED, _FIRST_SEED + given.masks)
        for part in scores(given.folder, name, pattern, seed)
    )
    found["squares"] = found["error"] ** 2
    means = found.groupby(["table", "column", "period", "pattern"]).mean()
    means["width"] /= np.sqrt(means["squares"])
    print(means[["held", "low", "width"]].unstack().round(2).to_string())
    print(means[["held", "width"]].groupby("pattern").mean().round(3))
    print(f"All totals: {means['held'].mean():.1%}")
    is_rain = (found["column"] == "rain") & (found["period"] == "D")
    rain = found[is_rain & (found["pattern"] == "outage")]
    print(f"Daily rain in an outage: {rain['held'].mean():.1%} of {len(rain)} days")


if __name__ == "__main__":
    main()
