"""The claims made for filling outburst records, judged with the noise of the splits."""

import itertools

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fastimpute.experiments.results import Claim
from fastimpute.experiments.studies.splits import ARMS, COMPLETE, TEST_SHARE

_PUBLISHED_ORDER = ["forest", "elm", "svm"]


def _intervals(differences: pd.DataFrame) -> pd.DataFrame:
    """Each column's mean `gain` in points, with a 95% interval, from a row per split.

    Splits share rows, so the variance has Nadeau and Bengio's factor 1/n + test/train.
    """
    count = len(differences)
    reach = stdtrit(count - 1, 0.975) * np.sqrt(1 / count + TEST_SHARE / (1 - TEST_SHARE))
    mean, margin = 100 * differences.mean(), 100 * reach * differences.std()
    return pd.DataFrame({"gain": mean, "low": mean - margin, "high": mean + margin})


def gains(runs: pd.DataFrame) -> pd.DataFrame:
    """Accuracy over complete cases, by arm and classifier."""
    accuracy = runs.pivot(index="run", columns=["arm", "classifier"], values="accuracy")
    differences = {arm: accuracy[arm] - accuracy[COMPLETE] for arm in ARMS[1:]}
    return _intervals(pd.concat(differences, axis=1, names=["arm"])).reset_index()


def _claim(published: str, measured: str, found: pd.DataFrame, least: float) -> Claim:
    """It holds if every gain reaches `least` and is clear of zero; one clearly short refutes it."""
    holds = ((found["gain"].round(1) >= least) & (found["low"] > 0)).all()
    if holds or (found["high"] < least).any():
        return Claim(published, measured, bool(holds))
    return Claim(published, measured, None, within_noise=True)


def _listed(found: pd.DataFrame) -> str:
    return ", ".join(
        f"{name} {gain:+.1f}" + (f" ± {high - gain:.1f}" if np.isfinite(high) else "")
        for name, gain, _, high in found.itertuples()
    )


def claims(runs: pd.DataFrame) -> list[Claim]:
    gained = gains(runs).set_index(["arm", "classifier"])

    def adds(published: str, arm: str, least: float) -> Claim:
        found = gained.xs(arm)
        return _claim(published, f"Points gained: {_listed(found)}.", found, least)

    accuracy = runs.pivot_table("accuracy", "run", "classifier")[_PUBLISHED_ORDER]
    pairs = itertools.pairwise(_PUBLISHED_ORDER)
    leads = _intervals(pd.DataFrame({f"{a} over {b}": accuracy[a] - accuracy[b] for a, b in pairs}))
    return [
        adds("MissForest adds 5.1 to 7.5 points of accuracy.", "missforest", 5.1),
        adds("MCMC adds 1.0 to 1.1 points.", "mcmc", 1.0),
        _claim(
            "The forest is more accurate than the ELM, and the ELM than the SVM.",
            f"Points ahead, over all arms: {_listed(leads)}.",
            leads,
            0,
        ),
    ]
