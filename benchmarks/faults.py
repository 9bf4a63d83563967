"""Score the tests for faults on public tables, and rewrite their table in docs/accuracy.md.

python -m benchmarks.faults FOLDER [--seed N]
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import saqc

from benchmarks import real_tables
from benchmarks.injected_faults import SIZES, flagged_runs, inject, is_smooth, noise_sd, score
from benchmarks.pages import markdown, rewrite
from fastimpute import check

STATIONS = ("bikes", "flux", "solar", "traffic", "turbine", "weather")
RUNS = {"drift": 6}  # it strikes one sensor a run
HAMPEL_WINDOW = 21


def ours(table, names):
    found = check(table, missing=[])
    found = found[found.fault.isin(names)]
    places = (
        table.columns.get_indexer(found.sensor),
        *map(table.index.get_indexer, (found.start, found.end)),
    )
    return np.column_stack(places)


def hampel(y, threshold):
    """Flag readings far from the rolling median, in scaled rolling MADs."""
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(y.to_numpy(), HAMPEL_WINDOW // 2, "reflect"), HAMPEL_WINDOW
    )
    median = np.median(windows, axis=1)
    mad = 1.4826 * np.median(np.abs(windows - median[:, None]), axis=1)
    return (abs(y - median) > threshold * mad) & (mad > 0)


def as_minutes(readings):
    """SaQC wants dates, and its windows are then so many readings long."""
    return readings.set_axis(pd.date_range("2000", periods=len(readings), freq="min"))


def by_saqc(test, y, **options):
    flagged = getattr(saqc.SaQC(as_minutes(y).to_frame("y")), test)("y", **options)
    return flagged.flags["y"].to_numpy() > 0


def offsets(y, size):
    noise = noise_sd(y.to_numpy())
    return by_saqc("flagOffset", y, window="3min", thresh=size * noise, tolerance=size * noise)


def jumps(y, size):
    return by_saqc(
        "flagJumps", y, thresh=size * noise_sd(y.to_numpy()), window="2min", min_periods=1
    )


def constants(y, length):
    return by_saqc("flagConstants", y, window=length, min_periods=length)


def z_scores(y, threshold):
    return by_saqc("flagZScore", y, method="modified", thresh=threshold)


def per_sensor(test, table, setting):
    """Peers see each smooth sensor's readings, without the gaps."""
    flags = np.zeros(table.shape, bool)
    for j, (name, y) in enumerate(table.items()):
        if is_smooth(name, y):
            flags[y.notna(), j] = test(y.dropna(), setting)
    return flagged_runs(flags)


def drift_from_norm(table, spread):
    """SaQC compares like sensors, so each is standardised on the first third of its rows."""
    first = table.iloc[: len(table) // 3]
    scaled = ((table - first.mean()) / first.std()).interpolate(limit_direction="both").fillna(0)
    scaled = as_minutes(scaled).rename(columns=str)
    window = f"{len(table) // 4 + 1}min"
    flags = saqc.SaQC(scaled).flagDriftFromNorm(list(scaled), window=window, spread=spread).flags
    return flagged_runs(np.column_stack([flags[name] > 0 for name in scaled]))


# fault: SaQC's test for it, and the settings of which it gets the best
SAQC = {
    "spike": (partial(per_sensor, offsets), (4, 6, 8)),
    "step": (partial(per_sensor, jumps), (9, 13, 18)),
    "frozen": (partial(per_sensor, constants), (8, 12, 16)),
    "far value": (partial(per_sensor, z_scores), (4, 7, 12)),
    "drift": (drift_from_norm, (1, 2, 4)),
}
HAMPEL = partial(per_sensor, hampel), (6, 10, 15)


def best_of(detect, settings, trials):
    scores = [score(lambda table, s=s: detect(table, s), trials)[:2] for s in settings]
    return "{:.2f}, {:.2f}".format(*max(scores, key=lambda pr: np.prod(pr) / (sum(pr) + 1e-9)))


def one_fault(fault, tables, seed):
    runs = range(RUNS.get(fault, 1))
    trials = [
        inject(table, fault, (seed, run, k)) for k, table in enumerate(tables) for run in runs
    ]
    names = [fault, *["burst"] * (fault == "step")]
    precision, recall, by_size = score(partial(ours, names=names), trials)
    sizes, unit = SIZES[fault]
    return {
        "Fault": fault,
        "Sizes": f"{', '.join(map(str, sizes))} {unit}",
        "Recall by size": ", ".join(f"{share:.2f}" for share in by_size),
        "fastimpute": f"{precision:.2f}, {recall:.2f}",
        "SaQC": best_of(*SAQC[fault], trials),
        "Hampel": best_of(*HAMPEL, trials) if fault in ("spike", "far value") else "",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = list(real_tables.tables(arguments.folder).values())
    tables += [real_tables.read(arguments.folder, f"stations/{name}.csv") for name in STATIONS]
    rows = [one_fault(fault, tables, arguments.seed) for fault in SIZES]
    readings = sum(table.count().sum() for table in tables)
    alarms = sum(len(check(table, missing=[])) for table in tables)
    untouched = (
        f"The untouched tables raise {alarms} alarms, one in {readings // alarms:,} readings."
    )
    print(text := f"{markdown(pd.DataFrame(rows))}\n\n{untouched}")
    rewrite("accuracy.md", "scores", text)


if __name__ == "__main__":
    main()
