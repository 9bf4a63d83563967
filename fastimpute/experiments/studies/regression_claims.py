"""The claims made for iterated PLS, judged on hidden readings."""

import numpy as np
import pandas as pd

from fastimpute.experiments.results import Claim
from fastimpute.experiments.studies.protocol import by_method, versus

ITERATED, PLAIN, STEPWISE = "iterated pls", "plain pls", "stepwise"
_ABOUT_HALF, _GOOD_R2, _USABLE_R2 = 0.6, 0.8, 0.5


def _halved(block: pd.DataFrame) -> Claim:
    errors = by_method(block, "series", "mre")
    # Each series has its own zero, so ratios are averaged, not errors.
    ratios = {m: np.exp(np.log(errors[ITERATED] / errors[m]).mean()) for m in (STEPWISE, PLAIN)}
    measured = " and ".join(f"{versus(ratio, 1)} {method}" for method, ratio in ratios.items())
    return Claim(
        "In a block of 10%, iterating about halves the relative error of stepwise and plain PLS.",
        f"Its relative error is {measured} (geometric mean over the series).",
        bool(max(ratios.values()) <= _ABOUT_HALF),
    )


def _good_fit(block: pd.DataFrame) -> Claim:
    r2 = by_method(block, "series", "r2", "median")[ITERATED]
    return Claim(
        "There, its R² is above 0.8.",
        f"Above 0.8 on {(r2 > _GOOD_R2).sum()} of {len(r2)} series; from {r2.min():.2f} "
        f"to {r2.max():.2f}.",
        bool((r2 > _GOOD_R2).all()),
    )


def _usable_to(points: pd.DataFrame, method: str) -> pd.Series:
    """For each series, the rate up to which R² stays usable; 0 if it never is."""
    r2 = by_method(points, ["series", "rate"], "r2", "median")[method].unstack().sort_index(axis=1)
    return ((r2 > _USABLE_R2).cumprod(axis=1) * r2.columns.to_numpy()).max(axis=1)


def _usable(points: pd.DataFrame, kind: str, rate: float) -> Claim:
    published = f"On {kind} series it is usable (R² > 0.5) to {rate:.0%} missing."
    points = points[points["kind"] == kind]
    if points.empty:
        return Claim(published, f"No series is {kind}.", None)
    usable = _usable_to(points, ITERATED) >= rate
    r2 = by_method(points[points["rate"] == rate], "series", "r2", "median")[ITERATED]
    measured = f"On {usable.sum()} of {len(usable)} series; the lowest R² there is {r2.min():.2f}."
    return Claim(published, measured, bool(usable.all()))


def _stepwise_fails(points: pd.DataFrame) -> Claim:
    beyond = _usable_to(points, STEPWISE) > 0.2
    last = points[points["rate"] == points["rate"].max()]
    r2 = by_method(last, "series", "r2", "median")[STEPWISE]
    return Claim(
        "Stepwise regression is usable only to 20% missing.",
        f"It is usable beyond 20% on {beyond.sum()} of {len(beyond)} series; at "
        f"{last['rate'].max():.0%} its lowest R² is {r2.min():.2f}.",
        not beyond.any(),
    )


def claims(runs: pd.DataFrame) -> list[Claim]:
    block, points = runs[runs["pattern"] == "block"], runs[runs["pattern"] == "points"]
    return [
        _halved(block),
        _good_fit(block),
        _usable(points, "periodic", 0.4),
        _usable(points, "trending", 0.3),
        _stepwise_fails(points),
    ]
