"""One sensor's whole fit, in one call without the GIL.

The model is y = Xβ + r: seasons and features of other sensors, plus a process for the residual.
The process carries a fill to the readings at both ends of its gap. It also whitens the rows
before the fit, so that slow drift does not pass for evidence.
"""

import functools
from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, helper, kernel
from fastimpute.kernels.series.features import BEND, FEATURES, Signals, residual
from fastimpute.kernels.series.least_squares import bayesian_ridge, robust_scales, whitened_gram
from fastimpute.kernels.series.process import (
    NOISE,
    Filtered,
    kalman_filter,
)
from fastimpute.kernels.series.roughness import MOST_SCALES, bridge_errors, fit_mixture
from fastimpute.kernels.series.tuning import (
    BEND_PRIOR,
    DEPENDENCE,
    EVIDENCE_UPDATES,
    INTERCEPT_PRIOR,
    LEAST_SPREAD,
    PILOT_RIDGE,
    PILOT_ROWS,
)
from fastimpute.kernels.simd.padding import padded, scratch

KIND, OWNER, SLOT = range(3)
WORK_ROWS = 7


class Regressions(NamedTuple):
    """A regression for each sensor that is `fitted`, on the first `sizes` of its `inputs`.

    `shares` say how much each input matters. `covariance` is that of the season coefficients,
    then of each input's level and bend.
    """

    fitted: Annotated[Bools, "sensors"]
    inputs: Annotated[Ints, "sensors inputs", "0 <= . < sensors"]
    sizes: Annotated[Ints, "sensors", "0 <= . <= inputs"]
    shares: Annotated[Floats, "sensors inputs"]
    response: Annotated[Floats, "sensors inputs 6"]
    season: Annotated[Floats, "sensors terms"]
    lags: Annotated[Floats, "sensors lagged"]
    process: Annotated[Floats, "sensors 8"]
    covariance: Annotated[Floats, "sensors terms+2*inputs terms+2*inputs"]


class Design(NamedTuple):
    """The first `delayed` inputs enter with their first `features`, and the others as levels.

    `noise` is added to the whitening process, in units of the residual's variance: with 0 the fit
    goes by changes, with 1 by levels. `prior` is the coefficients' prior variance.
    """

    delayed: int
    features: int
    lags: bool
    noise: float
    prior: float


@functools.lru_cache(256)
def design_columns(
    size: int, delayed: int, features: int, season_kinds: tuple[int, ...], lags: int
) -> Ints:
    """For each column of `whitened_gram`: its KIND, its OWNER, and its SLOT in the covariance.

    The owner is 1 + the input's place, or 0 for none. The slot is -1 if it has none.
    """
    terms = len(season_kinds)
    columns = [
        (kind, k + 1, terms + 2 * k + kind if kind <= BEND else -1)
        for k in range(size)
        for kind in range(features if k < delayed else 1)
    ]
    columns += [(FEATURES + 1 + kind, 0, term) for term, kind in enumerate(season_kinds)]
    return np.array(columns + [(FEATURES, 0, -1)] * lags).T.copy()


@kernel()
def fit_sensor(
    signals: Signals,
    features: Floats,
    tau: Floats,
    components: Floats,
    design: Design,
    columns: tuple[Ints, Ints],
    model: Regressions,
    j: int,
    work: Floats,
    filtered: Filtered,
) -> None:
    """Write sensor j's regression, on the inputs that `model` names for it, into `model`.

    A pilot fit by plain ridge gives a first process. The rows are whitened by it, and fitted again.
    `columns` has the `design_columns` of both fits. `work` is (WORK_ROWS, rows + 2).
    """
    y, c, size = signals.readings[j], model.process[j], model.sizes[j]
    inputs, B, season, lags = (
        model.inputs[j, :size],
        model.response[j],
        model.season[j],
        model.lags[j],
    )
    n, terms, covariance = len(y), len(season), model.covariance[j]
    left, scale, spread, errors = (
        work[5, :n],
        work[6, :n],
        np.ones(size + 1),
        np.zeros((MOST_SCALES, 3)),
    )
    readings, rows = _thin(y, scale)
    for whitened in range(2):
        owner, kind, slot = (
            columns[whitened][OWNER],
            columns[whitened][KIND],
            columns[whitened][SLOT],
        )
        m, delayed = len(owner), min(design.delayed, size) * whitened
        first = size + delayed * (design.features - 1)  # the column of the intercept
        G, S, prior, beta = (
            scratch(padded(m + 1), m + 1),
            scratch(padded(m), m),
            np.ones(m),
            np.ones(m),
        )
        shape, gain = (delayed, design.features, m - first - terms), filtered.gain[: n * whitened]
        whitened_gram(signals, features, j, inputs, shape, gain, scale, G)
        if not whitened:
            _input_spreads(G, rows, spread)
        for a in range(m):
            prior[a] = design.prior if whitened else DEPENDENCE / PILOT_RIDGE / rows
            prior[a] *= (BEND_PRIOR if kind[a] == BEND else 1.0) / spread[owner[a]]
        prior[first] = INTERCEPT_PRIOR
        noise = min(G[m, m] / rows + 1e-300, 1.0) if whitened else 1.0  # whitening aims at 1
        updates = EVIDENCE_UPDATES * whitened
        if not bayesian_ridge(G, rows, noise, prior, columns[whitened][:SLOT], updates, beta, S):
            return
        for a in range(m):
            if a < first:
                B[owner[a] - 1, kind[a]] = beta[a]
            elif a < first + terms:
                season[a - first] = beta[a]
            else:
                lags[a - first - terms] = beta[a]
            for b in range(m if slot[a] >= 0 else 0):
                if slot[b] >= 0:
                    covariance[slot[a], slot[b]] = S[a, b]
        residual(signals, j, inputs, B, season, lags, work)
        scales = bridge_errors(signals.t, left, work, errors)
        fit_mixture(errors[:scales], tau, components, c)
        if not whitened:
            c[NOISE] += design.noise * errors[scales - 1, 1]
            kalman_filter(signals.decay, c, left, np.inf, filtered)
            robust_scales(filtered.variance, filtered.innovation, work[0], scale)
            rows = readings
    covariance[1, 1] += season[1] ** 2  # nothing says that a trend goes on as it went
    model.fitted[j] = True


@helper()
def _thin(y: Floats, scale: Floats) -> tuple[int, int]:
    """Give a scale of 1 to the pilot's readings, and NaN to all else. Returns both counts."""
    readings = rows = skip = 0
    for i in range(len(y)):
        readings += y[i] == y[i]
    stride = readings // PILOT_ROWS | 1  # odd, so as not to lock onto a cycle
    for i in range(len(y)):
        scale[i] = np.nan
        if y[i] == y[i]:
            if skip == 0:
                scale[i], rows, skip = 1.0, rows + 1, stride
            skip -= 1
    return readings, rows


@helper()
def _input_spreads(G: Floats, rows: int, spread: Floats) -> None:
    """From spread[1] on, each input's variance where the sensor was read, by the pilot's products.

    One that was stiller than the others earns no wider prior: its drift would mislead.
    """
    size, usual = len(spread) - 1, 0.0
    for k in range(size):
        variance = G[k, k] / rows - (G[k, size] / rows) ** 2
        spread[k + 1] = min(max(variance, LEAST_SPREAD), 1.0)
        usual += spread[k + 1] / size
    for k in range(size):
        spread[k + 1] = max(spread[k + 1], usual)
