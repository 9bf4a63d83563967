"""The public monitoring tables that docs/accuracy.md lists, and the gaps made in them."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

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
PATTERNS = ("points", "runs", "outage", "blackout")


def read(folder, file):
    return read_table(Path(folder) / file, missing=[]).select_dtypes(float)


def tables(folder):
    return {name: read(folder, file).loc[rows] for name, (file, rows) in TABLES.items()}


def hidden_cells(table, pattern, run):
    """A tenth of the readings of the sensors that the pattern strikes."""
    sensors = [name for name in table if name not in DRIVERS]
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


def standardised(imputer):
    """scikit-learn's imputers do best on standardised columns."""

    def fill(gappy):
        center, scale = gappy.mean(), gappy.std()
        return (
            imputer.fit_transform((gappy - center) / scale) * scale.to_numpy() + center.to_numpy()
        )

    return fill


PEERS = {
    "linear": lambda gappy: gappy.interpolate("index", limit_direction="both").to_numpy(),
    "KNNImputer": standardised(KNNImputer()),
    "IterativeImputer": standardised(IterativeImputer()),
}
