"""Rubin's rules: one estimate and its uncertainty from the analyses of several completed tables."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


class Pooled(NamedTuple):
    """Each field is a number, or an array with one entry per quantity.

    `variance` is `within + (1 + 1/m) * between`. `fmi` is the fraction of missing information,
    and `relative_increase` the variance that the gaps add, relative to `within`.
    """

    estimate: Any
    variance: Any
    std_error: Any
    df: Any
    lower: Any
    upper: Any
    within: Any
    between: Any
    relative_increase: Any
    fmi: Any


def pool(
    estimates: ArrayLike, variances: ArrayLike, df_complete: float = np.inf, level: float = 0.95
) -> Pooled:
    """Combine the estimates from m completed tables, (m,) or (m, quantities).

    `variances` are their squared standard errors. Give `df_complete`, the degrees of freedom that
    the analysis would have with no gap (rows minus parameters), for Barnard and Rubin's
    small-sample correction.

    >>> pooled = pool([1.0, 1.2, 1.1], [0.04, 0.04, 0.04])
    >>> round(pooled.estimate, 3), round(pooled.variance, 4), round(pooled.df, 1)
    (1.1, 0.0533, 32.0)
    """
    Q, U = np.asarray(estimates, np.float64), np.asarray(variances, np.float64)
    if Q.shape != U.shape:
        raise ValueError(f"Need one variance per estimate, not shapes {U.shape} and {Q.shape}.")
    if Q.ndim == 0 or len(Q) < 2:
        raise ValueError("Pooling needs the estimates from at least two imputations.")
    if not (np.isfinite(Q).all() and np.isfinite(U).all() and (U >= 0).all()):
        raise ValueError("Estimates must be finite, and variances finite and not negative.")
    if not df_complete > 0:
        raise ValueError(f"df_complete must be above 0, not {df_complete!r}.")
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, like 0.95, not {level!r}.")
    m, estimate, within, between = len(Q), Q.mean(axis=0), U.mean(axis=0), Q.var(axis=0, ddof=1)
    added = (1 + 1 / m) * between
    variance = within + added
    with np.errstate(divide="ignore", invalid="ignore"):
        share, increase = (np.where(added > 0, added / base, 0.0) for base in (variance, within))
        inverse_df = share**2 / (m - 1)
        if np.isfinite(df_complete):
            inverse_df += (df_complete + 3) / ((df_complete + 1) * df_complete * (1 - share))
        df = 1 / inverse_df
    error = np.sqrt(variance)
    margin = error * np.where(df > 0, stdtrit(np.minimum(df, 1e15), 0.5 + level / 2), np.inf)
    fmi = share + (1 - share) * 2 / (df + 3)
    ends = estimate - margin, estimate + margin
    fields = estimate, variance, error, df, *ends, within, between, increase, fmi
    return Pooled(*(float(field) if Q.ndim == 1 else field for field in fields))
