"""Put known faults into real tables, and score a list of alarms against them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

# fault: (sizes, their unit)
SIZES = {
    "spike": ((5, 10, 20, 50), "noise SDs"),
    "step": ((5, 10, 20, 50), "noise SDs"),
    "frozen": ((8, 16, 50, 200), "readings"),
    "far value": ((0.5, 1, 3, 20), "ranges away"),
    "drift": ((1, 2, 4, 8), "SDs"),
}
READINGS_PER_FAULT = 1000
SLACK = 1  # readings by which an alarm may miss its fault


class Injected(NamedTuple):
    column: int
    start: int
    end: int
    size: float


def noise_sd(column):
    """The SD of the change between successive readings, over √2. Long gaps are left out."""
    rows = np.flatnonzero(~np.isnan(column))
    waits = np.diff(rows)
    return np.diff(column[rows])[waits <= 2 * np.median(waits)].std() / np.sqrt(2)


def is_smooth(name, column):
    """Rain, sun and directions have no noise SD: they stay in the table, and get no fault."""
    return "direction" not in str(name) and column.value_counts(normalize=True).iloc[0] < 0.1


def inject(table, fault, seed):
    """A copy of the table with one fault in about 1,000 readings; drift strikes one sensor."""
    rng, values, injected = np.random.default_rng(seed), table.to_numpy(float, copy=True), []
    smooth = [j for j, name in enumerate(table) if is_smooth(name, table[name])]
    for j in rng.choice(smooth, 1) if fault == "drift" else smooth:
        y, rows = values[:, j], np.flatnonzero(~np.isnan(values[:, j]))
        noise, low, high, sd = noise_sd(y), np.nanmin(y), np.nanmax(y), np.nanstd(y)
        count = 1 if fault == "drift" else max(round(len(rows) / READINGS_PER_FAULT), 1)
        for part in np.array_split(rows, count):
            size, sign = rng.choice(SIZES[fault][0]), rng.choice([-1, 1])
            length = {"frozen": int(size), "far value": rng.integers(3, 50)}.get(fault, 1)
            first = rng.integers(10, len(part) - length - 10)
            struck = part[first : first + length]
            if fault == "spike":
                y[struck] += sign * size * noise
            elif fault == "step":
                y[struck[0] :] += sign * size * noise
            elif fault == "frozen":
                y[struck] = y[struck[0]]
            elif fault == "far value":
                y[struck] = high + size * (high - low) if sign > 0 else low - size * (high - low)
            else:
                struck = part[int(len(part) * rng.uniform(0.4, 0.7)) :]
                y[struck] += sign * size * sd * np.linspace(0, 1, len(struck))
            k = np.searchsorted(rows, struck[[0, -1]]) + np.array([-SLACK, SLACK])
            injected.append(Injected(j, *rows[k.clip(0, len(rows) - 1)], size))
    return pd.DataFrame(values, table.index, table.columns), injected


def flagged_runs(flags):
    """A table of flags as alarms: the column, first row and last row of each run."""
    edges = np.diff(np.asarray(flags, np.int8).T, prepend=0, append=0)
    (columns, starts), (_, stops) = np.nonzero(edges > 0), np.nonzero(edges < 0)
    return np.column_stack([columns, starts, stops - 1])


def matches(alarms, injected):
    """Which faults an alarm overlaps, and how many alarms overlap none."""
    a, f = np.reshape(alarms, (-1, 1, 3)), np.array(injected)[None]
    hit = (a[..., 0] == f[..., 0]) & (a[..., 1] <= f[..., 2]) & (f[..., 1] <= a[..., 2])
    return hit.any(axis=0), np.count_nonzero(~hit.any(axis=1))


def score(detect, trials):
    """Precision, recall, and recall at each size, over trials of (table, injected faults)."""
    found, false = zip(*(matches(detect(table), faults) for table, faults in trials), strict=True)
    found, sizes = np.concatenate(found), [fault.size for _, faults in trials for fault in faults]
    precision = found.sum() / max(found.sum() + sum(false), 1)
    return precision, found.mean(), pd.Series(found).groupby(sizes).mean()
