"""Physical limits of columns, such as zero for a gas content."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from fastimpute.imputers.schema import Schema
from fastimpute.kernels.policy import Floats
from fastimpute.tables.table import Estimate

Pair = Sequence[float | None]
Limits = Pair | Mapping[Hashable, Pair] | None


def _read_pair(pair: Any, place: str) -> tuple[float, float]:
    try:
        low, high = pair
        ends = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    except (TypeError, ValueError):
        ends = np.nan, np.nan
    if not ends[0] < ends[1]:
        raise ValueError(
            f"The limits of {place} must be (low, high), like (0, None), not {pair!r}."
        )
    return ends


def standard_limits(limits: Limits, schema: Schema) -> Floats:
    """Low and high (2, used columns) in standardised units. Readings at `fit` must obey them."""
    ends = np.tile([[-np.inf], [np.inf]], len(schema.columns))
    if isinstance(limits, Mapping):
        for name, pair in limits.items():
            if name not in schema.columns or not schema.is_number[schema.columns.index(name)]:
                raise ValueError(f"limits names {name!r}, which is no numeric column of the table.")
            ends[:, schema.columns.index(name)] = _read_pair(pair, f"column {name!r}")
    elif limits is not None:
        ends[:, schema.is_number] = np.array(_read_pair(limits, "all columns"))[:, None]
    low, high = schema.history[-2:]
    for j in np.flatnonzero((low < ends[0]) | (high > ends[1])):
        raise ValueError(
            f"Column {schema.columns[j]!r} has readings from {low[j]:g} to {high[j]:g}, outside "
            f"its limits {ends[0, j]:g} to {ends[1, j]:g}. Widen them, or blank those readings."
        )
    # A hair inside, so that rounding on the way back to the user's units cannot cross a limit.
    ends += [[1e-15], [-1e-15]] * (
        np.where(np.isinf(ends), 0, np.abs(ends)) + np.abs(schema.center)
    )
    return np.asarray(((ends - schema.center) / schema.scale)[:, schema.used])


def keep_within(estimate: Estimate, low: Floats, high: Floats | float) -> Estimate:
    """Clip the values, bounds and draws to the limits of their gaps."""
    for part in (estimate.values, estimate.lower, estimate.upper, estimate.draws):
        if part is not None:
            np.clip(part, low, high, out=part)
    return estimate


def truncated_normal(
    mean: Floats, sd: Floats, low: Floats, high: Floats, level: float
) -> tuple[Floats, Floats, Floats]:
    """The mean, and bounds that cover `level`, of normal distributions cut off at their limits."""
    # Mirrored so that the cut lies mostly below zero, where the logarithms keep their precision.
    sign = np.where(low - mean > mean - high, -1.0, 1.0)
    a, b = np.sort(sign * (np.stack([low, high]) - mean) / sd, axis=0)
    log_a, log_b = log_ndtr(a), log_ndtr(b)
    inside = -np.expm1(log_a - log_b)
    density_a, density_b = (np.exp(-(z**2) / 2 - log_b) / np.sqrt(2 * np.pi) for z in (a, b))
    tails = np.array([[0.5 + level / 2], [0.5 - level / 2]])
    ends = mean + sign * sd * ndtri_exp(log_b + np.log1p(-tails * inside))
    lower, upper = np.sort(ends, axis=0)
    center = mean + sign * sd * (density_a - density_b) / inside
    return center, np.minimum(lower, center), np.maximum(upper, center)
