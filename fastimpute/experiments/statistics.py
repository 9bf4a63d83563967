"""Intervals and paired tests over masks. The cases are fixed, and the masks are the sample."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from fastimpute.kernels.policy import Floats

LEVEL = 0.95


class Mean(NamedTuple):
    """A mean with its interval, and the two-sided p-value of its being zero."""

    mean: float
    low: float
    high: float
    p_value: float


def mean_over_cases(values: Floats) -> Mean:
    """The mean of the cases' means, for `values` (cases, runs). NaN marks an undefined score.

    Its variance is Σ s²/n over the squared number of cases, with Satterthwaite's degrees of
    freedom. For one case this is Student's t.
    """
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    if not counts.all():
        values, counts = values[counts > 0], counts[counts > 0]
    if not len(counts):
        return Mean(np.nan, np.nan, np.nan, np.nan)
    with np.errstate(all="ignore"):
        means = np.nansum(values, axis=1) / counts
        parts = np.nansum((values - means[:, None]) ** 2, axis=1) / (counts - 1) / counts
        mean, error = float(means.mean()), np.sqrt(parts.sum()) / len(counts)
        if error == 0:
            return Mean(mean, mean, mean, float(mean == 0))
        freedom = 1 / ((parts / parts.sum()) ** 2 / (counts - 1)).sum()
        margin = float(stdtrit(freedom, (1 + LEVEL) / 2) * error)
        p_value = float(2 * stdtr(freedom, -abs(mean) / error))
    return Mean(mean, mean - margin, mean + margin, p_value)


def holm(p_values: Floats) -> Floats:
    """Holm's step-down correction, which holds the chance of any false finding to the level.

    >>> holm(np.array([0.01, 0.04, 0.03])).round(2).tolist()
    [0.03, 0.06, 0.06]
    """
    order = np.argsort(p_values)
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def paired_tests(values: Floats, names: list[str]) -> pd.DataFrame:
    """Test every pair of methods on `values` (cases, runs, methods), whose best comes first."""
    pairs = list(itertools.combinations(range(len(names)), 2))
    with np.errstate(invalid="ignore"):
        tests = [mean_over_cases(values[..., a] - values[..., b]) for a, b in pairs]
    table = pd.DataFrame(tests, columns=["difference", *Mean._fields[1:]], dtype=float)
    table.insert(0, "better", [names[a] for a, _ in pairs])
    table.insert(1, "worse", [names[b] for _, b in pairs])
    table["p_value"] = holm(table["p_value"].to_numpy())
    return table.assign(significant=table["p_value"] < 1 - LEVEL)
