"""Stepwise regression by partial F tests, on cross products."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods.base import FillMethod
from fastimpute.methods.factors import Factors, learn_factors
from fastimpute.methods.neighbours import axis_is_input, closest_sensors, completed_inputs
from fastimpute.options import check_count
from fastimpute.tables.fills import Fills
from fastimpute.tables.table import StandardTable

# An input enters only if this share of its variance is not explained by those already in.
_TOLERANCE = 1e-7


class StepwiseFit(NamedTuple):
    """`coef` is zero for the inputs left out.

    The part of a fill that comes from time and season may lie within `calendar_range`.
    """

    coef: Floats
    intercept: float
    r2: float
    calendar_range: tuple[float, float] = (-np.inf, np.inf)


def _sweep(A: Floats, k: int) -> None:
    """Gauss-Jordan on pivot k, which takes input k into the regression or out of it again."""
    pivot, row, column = A[k, k], A[k] / A[k, k], A[:, k].copy()
    A -= np.outer(column, row)
    A[k], A[:, k], A[k, k] = row, -column / pivot, 1 / pivot


def stepwise(X: Floats, y: Floats, p_enter: float = 0.05, p_remove: float = 0.10) -> StepwiseFit:
    """Regress y (rows,) on the columns of X (rows, inputs) that earn their place.

    Each step drops the weakest input if its p-value exceeds `p_remove`, or else adds the
    strongest other one if its p-value is below `p_enter`.
    """
    n, p = X.shape
    Z = np.column_stack([X, y])
    center = Z.mean(axis=0)
    scale = np.where(np.ptp(Z, axis=0) > 1e-12 * np.abs(center), Z.std(axis=0) * np.sqrt(n), np.inf)
    Z = (Z - center) / scale
    A, inside = Z.T @ Z, np.zeros(p, bool)
    for _ in range(4 * p):
        rss, df, diagonal = max(A[p, p], 1e-14), n - 1 - inside.sum(), A.diagonal()[:p]
        change = A[:p, p] ** 2 / np.maximum(diagonal, _TOLERANCE)
        k = int(np.argmin(np.where(inside, change, np.inf)))
        if not inside[k] or fdtrc(1, df, change[k] * df / rss) <= p_remove:
            gains = np.where(~inside & (diagonal > _TOLERANCE), change, 0.0)
            k = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))  # the first of equals
            F = gains[k] * (df - 1) / max(rss - gains[k], 1e-14)
            if df < 3 or fdtrc(1, df - 1, F) >= p_enter:
                break
        _sweep(A, k)
        inside[k] = not inside[k]
    if not inside.any():
        return StepwiseFit(np.zeros(p), float(center[p]), 0.0)
    coef = np.where(inside, A[:p, p], 0.0) * scale[p] / scale[:p]
    return StepwiseFit(coef, float(center[p] - coef @ center[:p]), float(1 - A[p, p]))


@dataclass(frozen=True)
class StepwiseModels:
    """The dam factors, and for each column its candidate `inputs` and its regression on them."""

    factors: Factors
    inputs: list[Ints]
    fits: list[StepwiseFit]


@dataclass(kw_only=True, repr=False, eq=False)
class Stepwise(FillMethod[StepwiseModels]):
    """Stepwise regression of each column on the dam factors of `pls` and on other sensors.

    A column for which no input is significant is interpolated by the fallback. So is a gap
    where time and season would move the fill far more than they ever moved a reading.

    Parameters
    ----------
    p_enter, p_remove : float
        An input enters below the first p-value, and leaves again above the second.
    n_sensors : int
        How many of the most correlated other sensors are candidates; 0 for the factors alone.
    water_level : column label, optional
        The driver that is raised to the fourth power, if its name does not show it.
    """

    name = "stepwise"

    p_enter: float = 0.05
    p_remove: float = 0.1
    n_sensors: int = 8
    water_level: Hashable | None = None

    def check_options(self) -> None:
        super().check_options()
        check_count("n_sensors", self.n_sensors, least=0)
        are_numbers = isinstance(self.p_enter, Real) and isinstance(self.p_remove, Real)
        if not (are_numbers and 0 < self.p_enter <= self.p_remove <= 1):
            raise ValueError(
                f"Need 0 < p_enter <= p_remove <= 1, not {self.p_enter!r} and {self.p_remove!r}."
            )

    def learn(self, table: StandardTable) -> StepwiseModels:
        factors, of_factors = learn_factors(table, self.water_level)
        candidates, count = np.hstack([of_factors, completed_inputs(table)]), len(factors.names)
        fitted = StepwiseModels(factors, [], [])
        for j, sensors in enumerate(closest_sensors(table, self.n_sensors)):
            start = 0 if axis_is_input(table, table.axis.is_real, sensors) else factors.calendar
            stop = factors.calendar if table.is_driver[j] else count
            inputs = np.concatenate([np.arange(start, stop), count + sensors])
            read = ~table.missing[:, j]
            X = candidates[:, inputs][read]
            fit = stepwise(X, table.values[read, j], self.p_enter, self.p_remove)
            dated = X @ (fit.coef * (inputs < factors.calendar))
            room = max(float(np.ptp(dated)), 1.0)
            allowed = float(dated.min() - room), float(dated.max() + room)
            fitted.inputs.append(inputs)
            fitted.fits.append(fit._replace(calendar_range=allowed))
        return fitted

    def estimate(self, fitted: StepwiseModels, table: StandardTable) -> Fills:
        candidates = np.hstack([fitted.factors.of(table), completed_inputs(table)])
        names = [*fitted.factors.names, *map(str, table.columns)]
        fills, chosen = np.full_like(table.values, np.nan), []
        for j, (inputs, fit) in enumerate(zip(fitted.inputs, fitted.fits, strict=True)):
            chosen.append(", ".join(names[k] for k in inputs[fit.coef != 0]))
            if fit.coef.any():
                rows = np.flatnonzero(table.missing[:, j])
                X, (low, high) = candidates[np.ix_(rows, inputs)], fit.calendar_range
                dated = X @ (fit.coef * (inputs < fitted.factors.calendar))
                is_near = (low <= dated) & (dated <= high)
                fills[rows, j] = np.where(is_near, X @ fit.coef + fit.intercept, np.nan)
        per_column = {"inputs": chosen, "r2": [fit.r2 for fit in fitted.fits]}
        return Fills(*table.gaps, fills[table.missing], per_column=per_column)
