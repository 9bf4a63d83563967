"""The public tables that docs/accuracy.md lists, and the gaps made in them."""

from pathlib import Path

import numpy as np
import pandas as pd

from fastimpute import read_table
from fastimpute.experiments import Gaps, make_mask

# name: (file, rows)
TABLES = {
    "embankment": ("dam/embankment_piezometers.csv", slice(None)),
    "arch dam": ("dam/icold_arch_dam.xlsx", slice("2000", "2012")),
    "borehole": ("panels/murtel_borehole.csv", slice(None)),
    "groundwater": ("panels/swiss_groundwater.csv", slice("2011", None)),
    "air quality": ("panels/aqi36_ground.csv", slice(None, "2014-08-31")),
    "fibre temperature": ("fibre/forge_temperature.csv", slice(None)),
    "fibre strain": ("fibre/forge_strain.csv", slice(None)),
}
DRIVERS = {"Water_Level", "Ta", "Tb", "Rainfall"}
STATIONS = ("bikes", "flux", "solar", "traffic", "turbine", "weather")
OUTPUTS = {"bikes", "NEE", "LE", "H", "ac_power", "power_kw"}  # the rest of their tables drive them
UNORDERED = ("abalone", "concrete", "credit", "housing", "letters", "shoppers")
MOST_LEVELS = 10  # of a number that counts as a label
PATTERNS = ("points", "runs", "outage", "blackout")
ROW_PATTERNS = ("random", "dependent")


def read(folder, file):
    return read_table(Path(folder) / file, missing=[]).select_dtypes(float)


def tables(folder):
    return {name: read(folder, file).loc[rows] for name, (file, rows) in TABLES.items()}


def station(folder, name):
    """A direction becomes its sine and cosine, as the peers need it."""
    table = read(folder, f"stations/{name}.csv")
    if "wind_direction" in table:
        angle = np.radians(table.pop("wind_direction"))
        table["wind_east"], table["wind_north"] = np.sin(angle), np.cos(angle)
    return table


def stations(folder):
    return {name: station(folder, name) for name in STATIONS}


def with_labels(table):
    numbers = table.select_dtypes("number").nunique() > MOST_LEVELS
    return table.astype({name: float if numbers.get(name) else "category" for name in table})


def unordered(folder):
    return {
        name: with_labels(pd.read_csv(Path(folder, "rows", f"{name}.csv"))) for name in UNORDERED
    }


def hidden_in_rows(table, pattern, run):
    """A quarter of the cells: at random, or more often where the first number is high."""
    draws = np.random.default_rng(run).random(table.shape)
    if pattern == "dependent":
        cause = table.select_dtypes("number").columns[0]
        draws /= 2 * table[cause].rank(pct=True).to_numpy()[:, None]
        draws[:, table.columns == cause] = 1
    return table.notna() & (draws < 0.25)


def hidden_cells(table, pattern, run):
    """A tenth of the readings of the sensors that the pattern strikes."""
    sensors = [name for name in table if name in OUTPUTS]
    sensors = sensors or [name for name in table if name not in DRIVERS]
    spacing = max(round(len(table) / table[sensors].count().median()), 1)
    if pattern == "outage":
        struck = np.random.default_rng(run).permutation(len(sensors))[: max(len(sensors) // 4, 2)]
        sensors = [sensors[k] for k in struck]
    gaps = {
        "points": Gaps("points"),
        "runs": Gaps("runs", length=(-(-10 // spacing), 60 // spacing)),
        "outage": Gaps("block"),
        "blackout": Gaps("blackout", length=(-(-3 // spacing), -(-15 // spacing))),
    }[pattern]
    mask = make_mask(table[sensors], gaps, 0.1, seed=0, run=run)
    return pd.DataFrame(mask, table.index, sensors).reindex(columns=table.columns, fill_value=False)
