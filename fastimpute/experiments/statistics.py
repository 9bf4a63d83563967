"""Intervals and paired tests. On one table the masks are the sample; across tables, the tables."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from fastimpute.kernels.policy import Floats

LEVEL = 0.95
_ROUNDING = 1e-12
_MOST_PERMUTED = 13  # tables, whose signs SciPy still tries in every way


class MeanEstimate(NamedTuple):
    """A mean with its interval, and the two-sided p-value of its being zero."""

    mean: float
    low: float
    high: float
    p_value: float


def mean_over_cases(values: Floats) -> MeanEstimate:
    """The mean of the cases' means, for `values` (cases, runs). NaN marks an undefined score.

    Its variance is Σ s²/n over the squared number of cases, with Satterthwaite's degrees of
    freedom. For one case this is Student's t.
    """
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    values = values[counts > 0]
    counts = counts[counts > 0]
    if not len(counts):
        return MeanEstimate(np.nan, np.nan, np.nan, np.nan)
    with np.errstate(all="ignore"):
        means = np.nansum(values, axis=1) / counts
        parts = np.nansum((values - means[:, None]) ** 2, axis=1) / (counts - 1) / counts
        mean = float(means.mean())
        error = np.sqrt(parts.sum()) / len(counts)
        if error <= _ROUNDING * abs(mean):  # identical scores give no variance to test with
            return MeanEstimate(mean, mean, mean, np.nan if mean else 1.0)
        freedom = 1 / ((parts / parts.sum()) ** 2 / (counts - 1)).sum()
        margin = float(stdtrit(freedom, (1 + LEVEL) / 2) * error)
        p_value = float(2 * stdtr(freedom, -abs(mean) / error))
    return MeanEstimate(mean, mean - margin, mean + margin, p_value)


def rounded(values: Floats) -> Floats:
    """To twelve digits, so that scores which differ only by rounding tie."""
    return np.vectorize(lambda value: float(f"{value:.12g}"), [float])(values)


def holm(p_values: Floats) -> Floats:
    """Holm's step-down correction, which holds the chance of any false finding to the level.

    >>> holm(np.array([0.01, 0.04, 0.03])).round(2).tolist()
    [0.03, 0.06, 0.06]
    """
    order = np.argsort(p_values)
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def _pairs(names: list[str], tests: list[tuple[int, int, MeanEstimate]]) -> pd.DataFrame:
    difference, low, high, p_values = np.reshape([mean for _, _, mean in tests], (-1, 4)).T
    better = [names[a] for a, _, _ in tests]
    worse = [names[b] for _, b, _ in tests]
    columns = {"better": better, "worse": worse, "difference": difference, "low": low, "high": high}
    p_values = holm(p_values)
    return pd.DataFrame(columns | {"p_value": p_values, "significant": p_values < 1 - LEVEL})


def paired_tests(values: Floats, names: list[str]) -> pd.DataFrame:
    """A t test of every pair of methods on `values` (cases, runs, methods), best first."""
    pairs = itertools.combinations(range(len(names)), 2)
    tests = [(a, b, mean_over_cases(values[..., a] - values[..., b])) for a, b in pairs]
    return _pairs(names, tests)


def _signed_rank_p_value(gains: Floats) -> float:
    """The exact distribution holds only without ties, which SciPy 1.14 does not look for."""
    from scipy import stats

    method = "auto"
    if len(np.unique(np.abs(gains))) < len(gains):
        method = stats.PermutationMethod() if len(gains) <= _MOST_PERMUTED else "approx"
    return float(stats.wilcoxon(gains, method=method).pvalue)


def signed_rank_tests(means: Floats, names: list[str], sign: int) -> pd.DataFrame:
    """Wilcoxon's test of every pair of methods on `means` (tables, methods), best first.

    `sign` is 1 if less is better. `wins` and `losses` count the tables of the better method.
    """
    from scipy import stats

    tests = []
    counts = []
    for a, b in itertools.combinations(range(len(names)), 2):
        differ = means[:, a] != means[:, b]
        gains = sign * (means[differ, b] - means[differ, a])
        # Mean ranks also depend on the other methods, so the pair's own ranks may disagree.
        if np.sign(gains) @ stats.rankdata(np.abs(gains)) < 0:
            a, b = b, a
            gains = -gains
        p_value = _signed_rank_p_value(gains) if len(gains) > 1 else 1.0
        difference = mean_over_cases((means[:, a] - means[:, b])[None])
        tests.append((a, b, difference._replace(p_value=p_value)))
        counts.append((np.count_nonzero(gains > 0), np.count_nonzero(gains < 0)))
    return _pairs(names, tests).join(pd.DataFrame(counts, columns=["wins", "losses"], dtype=int))


def friedman_test(ranks: Floats) -> float:
    """The p-value of all methods being alike, from `ranks` (tables, methods). It needs three."""
    if len(ranks) < 2 or ranks.shape[1] < 3:
        return np.nan
    from scipy import stats

    return float(stats.friedmanchisquare(*ranks.T).pvalue) if np.ptp(ranks) else 1.0
