"""LS-SVM along fibre profiles, against a back-propagation network and a cubic spline."""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from fastimpute import samples
from fastimpute.experiments.results import Chart, Claim, StudyResult
from fastimpute.experiments.studies import protocol
from fastimpute.experiments.studies.protocol import Setup, by_method, versus
from fastimpute.options import check_count

LSSVM = "lssvm:denoise=true:long_gaps=lssvm"
METHODS = {
    "lssvm": LSSVM,
    "mlp": "mlp:n_sensors=0:n_hidden=30:max_iter=500",  # the defaults underfit a profile's peaks
    "spline": "spline",
    "linear": "linear",
    "lssvm (default)": "lssvm",
}
MIXED = "mixed:length=3-5"
MIXED_RATES = (0.1, 0.2, 0.3, 0.36, 0.44, 0.5)
_SCENARIOS = {
    "single points": ("runs:length=1", [0.2]),
    "runs of 3 to 5": ("runs:length=3-5", [0.36]),
    "mixed": (MIXED, MIXED_RATES),
}
_PROFILES = 6
_EXAMPLE_TITLE = "One profile with 36% lost in runs"
_SWEEP_TITLE = "Held-out error at fixed gamma and sigma², 20% mixed"
_DENOISING = "lssvm denoises its training readings, after masking; lssvm (default) does not."
_GAMMAS = 10.0 ** np.arange(-1, 6)
_SIGMA2S = 10.0 ** np.arange(-4, 2)


def stretches(
    table: pd.DataFrame, columns: list[Hashable], layers: list[Hashable], positions: int
) -> dict[str, pd.DataFrame]:
    """A profile per column. From a long fibre, each is a stretch further along than the last."""
    profiles = {}
    for k, column in enumerate(columns):
        readings = table.loc[table[column].notna(), [column, *layers]]
        start = int(max(len(readings) - positions, 0) * (k + 0.5) / len(columns))
        profiles[str(column)] = readings.iloc[start : start + positions]
    return profiles


def _claim(runs: pd.DataFrame, metric: str, name: str) -> Claim:
    def wins(scores: pd.DataFrame) -> pd.Series:
        return scores["lssvm"] < scores[["mlp", "spline"]].min(axis=1)

    scenarios = by_method(runs, ["scenario", "rate"], metric)
    overall = wins(scenarios)
    each = wins(by_method(runs, ["table", "scenario", "rate"], metric))
    mean = scenarios.mean()
    others = [f"{versus(mean['lssvm'], mean[m])} {m}" for m in ("mlp", "spline", "linear")]
    plain = wins(scenarios.assign(lssvm=scenarios["lssvm (default)"]))
    return Claim(
        f"LS-SVM has a lower {name} than the network and the spline.",
        f"Lowest of the three in {overall.sum()} of {len(overall)} scenarios ({each.sum()} of "
        f"{len(each)} by profile). Its mean is {', '.join(others)}. Without denoising, as by "
        f"default, it is lowest in {plain.sum()}.",
        bool(overall.all()),
    )


def study(
    table: pd.DataFrame | None,
    setup: Setup,
    drivers: Any = None,
    hide: Any = None,
    positions: int = 127,
) -> StudyResult:
    """`drivers` are rock-layer columns, and `hide` the profiles: by default six, evenly spread."""
    check_count("positions", positions, 30)
    if table is None:
        table = samples.fibre(setup.seed, positions=positions, layers=bool(drivers))
    dataset, table = setup.prepare(table, drivers, hide)
    columns = list(dataset.columns[dataset.sensors])
    columns = columns if hide else protocol.evenly(columns, _PROFILES)
    profiles = stretches(table, columns, dataset.drivers, positions)
    scenarios = [
        setup.experiment(profiles, METHODS, patterns=pattern, rates=rates, drivers=dataset.drivers)
        for pattern, rates in _SCENARIOS.values()
    ]
    pairs = itertools.product(_GAMMAS, _SIGMA2S)
    grid = {f"{LSSVM}:gamma={g}:sigma2={s}": np.log10([g, s]) for g, s in pairs}
    sweep = {"patterns": MIXED, "rates": 0.2, "runs": max(setup.runs // 10, 1)}
    runs, swept = setup.run(
        *scenarios, setup.experiment(profiles, list(grid), drivers=dataset.drivers, **sweep)
    )

    shown = scenarios[1].cases[-1]
    rivals = {name: METHODS[name] for name in ("lssvm", "mlp", "spline")}
    names = {pattern: name for name, (pattern, _) in _SCENARIOS.items()}
    runs.insert(1, "scenario", runs["pattern"].map(names))
    errors = protocol.sweep_data(swept, grid)
    mixed = runs[runs["scenario"] == "mixed"]
    if len(table) > positions:
        setup.notes.append(
            f"Each profile is a stretch of {positions} readings; they are evenly spread along "
            f"the {len(table):,} positions."
        )
    setup.notes.append(_DENOISING)
    return setup.result(
        "LS-SVM along fibre profiles",
        {"profiles": list(profiles), "positions": positions, "methods": METHODS},
        claims=[_claim(runs, "rmse", "RMSE"), _claim(runs, "mde", "largest error (MDE)")],
        tables={
            "RMSE by scenario": by_method(runs, ["scenario", "rate"], "rmse").reset_index(),
            "MDE by scenario": by_method(runs, ["scenario", "rate"], "mde").reset_index(),
            "RMSE by profile": by_method(runs, "table", "rmse").reset_index(names="profile"),
            "Seconds a fill": by_method(runs, "scenario", "seconds").reset_index(),
        },
        charts=[
            protocol.rate_chart(mixed, "rmse", "RMSE with mixed gaps", "RMSE"),
            protocol.rate_chart(mixed, "mde", "Largest error with mixed gaps", "MDE"),
            protocol.example_chart(_EXAMPLE_TITLE, rivals, shown.dataset, *shown.masks()(0)),
            Chart(_SWEEP_TITLE, "heatmap", errors, "log10 σ²", "nRMSE", "log10 γ"),
        ],
        runs=runs,
    )
