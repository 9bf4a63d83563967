"""Rubin's rules: one estimate and its uncertainty from the analyses of several completed tables."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from fastimpute.kernels.policy import Floats

_NORMAL_DF = 1e15  # SciPy's t functions take no infinity


class Pooled(NamedTuple):
    """The pooled `estimate`, from `lower` to `upper`. Each field has an entry per quantity.

    `variance` is `within + (1 + 1/m) * between`. `fmi` is the fraction of missing information,
    and `relative_increase` the variance that the gaps add, relative to `within`. `p_value` is
    that of the two-sided t test of a zero.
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
    p_value: Any

    def to_frame(self) -> pd.DataFrame:
        """A row per quantity, and a column per field."""
        return pd.DataFrame(self._asdict(), index=[0] if np.ndim(self.estimate) == 0 else None)


def _as_array(given: Any, names: pd.Index | None) -> tuple[Floats, pd.Index | None]:
    """Named quantities are put in the order of `names`, or else of the first imputation."""
    if isinstance(given, pd.DataFrame):
        given = [row for _, row in given.iterrows()]
    rows = list(given) if np.iterable(given) else []
    if not rows or not all(isinstance(row, pd.Series | Mapping) for row in rows):
        return np.asarray(rows, np.float64), names
    rows = [pd.Series(row) for row in rows]
    names = rows[0].index if names is None else names
    for row in rows:
        if len(odd := names.symmetric_difference(row.index, sort=False)):
            raise ValueError(f"{odd[0]!r} is in only some of the analyses. Fit one model to all.")
    ordered = [row if row.index.equals(names) else row.reindex(names) for row in rows]
    return np.array(ordered, np.float64), names


def _from_results(results: Any) -> tuple[list[Any], list[Any], float]:
    results = list(results) if np.iterable(results) else [results]
    if not all(hasattr(one, "params") and hasattr(one, "bse") for one in results):
        raise ValueError("Give the variances too, or fitted results that have params and bse.")
    freedom = min((getattr(one, "df_resid", np.inf) for one in results), default=np.inf)
    return [one.params for one in results], [np.square(one.bse) for one in results], freedom


def pool(
    estimates: Any, variances: Any = None, df_complete: float | None = None, level: float = 0.95
) -> Pooled:
    """Combine the analyses of m completed tables.

    `estimates` is (m,) or (m, quantities), and `variances` are their squared standard errors.
    Series, mappings and frames are matched by name. Or give m fitted results alone, which have
    `params` and `bse` as in statsmodels.

    `df_complete` is the degrees of freedom that the analysis would have with no gap (rows minus
    parameters), for Barnard and Rubin's small-sample correction. By default it is the results'
    `df_resid`, or else infinite.

    >>> pooled = pool([1.0, 1.2, 1.1], [0.04, 0.04, 0.04])
    >>> round(pooled.estimate, 3), round(pooled.variance, 4), round(pooled.df, 1)
    (1.1, 0.0533, 32.0)
    """
    freedom = np.inf
    if variances is None:
        estimates, variances, freedom = _from_results(estimates)
    df_complete = freedom if df_complete is None else df_complete
    Q, names = _as_array(estimates, None)
    U, names = _as_array(variances, names)
    if Q.shape != U.shape:
        raise ValueError(f"Need one variance per estimate, not shapes {U.shape} and {Q.shape}.")
    if len(Q) < 2:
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
        error, finite_df = np.sqrt(variance), np.minimum(df, _NORMAL_DF)
        t = np.where(estimate == 0, 0.0, np.abs(estimate) / error)
    margin = error * np.where(df > 0, stdtrit(finite_df, 0.5 + level / 2), np.inf)
    p_value = np.where(df > 0, 2 * stdtr(finite_df, -t), 1.0)
    fmi = share + (1 - share) * 2 / (df + 3)
    ends = estimate - margin, estimate + margin
    fields = estimate, variance, error, df, *ends, within, between, increase, fmi, p_value
    if names is not None:
        return Pooled(*(pd.Series(field, names) for field in fields))
    return Pooled(*(float(field) if Q.ndim == 1 else field for field in fields))
