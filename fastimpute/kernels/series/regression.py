"""One sensor's whole fit, and its whole prediction, each in one call without the GIL.

The model is y = Xβ + r: seasons and features of other sensors, plus a process for the residual.
The process carries a fill to the readings at both ends of its gap. It also whitens the rows
before the fit, so that slow drift does not pass for evidence.
"""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.linear.products import dot, multiply_rows
from fastimpute.kernels.policy import Bools, Floats, Ints, helper, kernel
from fastimpute.kernels.series.features import BEND, FEATURES, LEVEL, Signals, bend, residual
from fastimpute.kernels.series.least_squares import bayesian_ridge, robust_scales, whitened_gram
from fastimpute.kernels.series.process import (
    NOISE,
    WIDTH,
    Filtered,
    gap_variances,
    kalman_filter,
    smooth,
)
from fastimpute.kernels.series.roughness import MOST_SCALES, bridge_errors, fit_mixture
from fastimpute.kernels.series.tuning import (
    BEND_PRIOR,
    CALM,
    DEPENDENCE,
    EVIDENCE_UPDATES,
    EXTRAPOLATION,
    INTERCEPT_PRIOR,
    LEAST_SPREAD,
    LONG_GAP,
    OFFSET_PRIOR,
    PILOT_RIDGE,
    PILOT_ROWS,
    SHIFT,
)
from fastimpute.kernels.simd.padding import padded, scratch

MEAN, VARIANCE, VOLATILITY, SURPRISE, ISOLATION = range(5)  # the rows of a prediction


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


@helper(inline=True)
def _centred_residual(
    signals: Signals, model: Regressions, j: int, work: Floats, out: Floats
) -> None:
    """As `residual`, with the mean residual moved to the prediction: new rows may have drifted."""
    inputs = model.inputs[j, : model.sizes[j]]
    residual(signals, j, inputs, model.response[j], model.season[j], model.lags[j], work, out)
    offset, count = 0.0, OFFSET_PRIOR
    for i in range(len(signals.t)):
        offset += out[1, i] if out[1, i] == out[1, i] else 0.0
        count += 1.0 if out[1, i] == out[1, i] else 0.0
    for i in range(len(signals.t)):
        out[0, i] += offset / count
        out[1, i] -= offset / count


@kernel()
def fit_sensor(
    signals: Signals,
    features: Floats,
    season_kinds: Ints,
    tau: Floats,
    components: Floats,
    design: Design,
    model: Regressions,
    j: int,
) -> None:
    """Write sensor j's regression, on the inputs that `model` names for it, into `model`.

    A pilot fit by plain ridge gives a first process. The rows are whitened by it, and fitted again.
    """
    y, inputs, c = signals.readings[j], model.inputs[j, : model.sizes[j]], model.process[j]
    n, size, terms = len(y), len(inputs), len(season_kinds)
    work, errors, spread = scratch(10, n + 2), np.empty((MOST_SCALES, 3)), np.empty(size)
    filtered = Filtered(scratch(n, WIDTH), work[6, :n], work[7, :n], work[8, :n])
    left, scale, readings, rows = work[5, :n], work[9, :n], 0, 0
    for i in range(n):
        readings += y[i] == y[i]
    stride, skip = readings // PILOT_ROWS | 1, 0  # odd, so as not to lock onto a cycle
    for i in range(n):
        scale[i] = 1.0 if y[i] == y[i] and skip == 0 else np.nan
        rows += scale[i] == 1
        skip = skip if y[i] != y[i] else skip - 1 if skip else stride - 1
    for whitened in range(2):
        delayed, count = min(design.delayed, size) * whitened, design.features
        cycles = model.lags.shape[1] * whitened * design.lags
        first = size + delayed * (count - 1)  # the column of the intercept
        m = first + terms + cycles
        G, S = scratch(padded(m + 1), m + 1), scratch(padded(m), m)
        gain = filtered.gain[: n * whitened]
        whitened_gram(signals, features, j, inputs, (delayed, count, cycles), gain, scale, G)
        if not whitened:
            _input_spreads(G, rows, spread)
        # Each column's input (-1 for none) and feature, and the groups that share a prior.
        owner, kind = np.empty(m, np.int64), np.empty(m, np.int64)
        groups = np.empty((EVIDENCE_UPDATES * whitened, 2, m), np.int64)
        prior, beta = np.empty(m), np.empty(m)
        for a in range(m):
            if a < delayed * count:
                owner[a], kind[a] = a // count, a % count
            elif a < first:
                owner[a], kind[a] = a - first + size, LEVEL
            else:
                term = a - first
                owner[a], kind[a] = -1, FEATURES + (1 + season_kinds[term] if term < terms else 0)
            prior[a] = design.prior if whitened else DEPENDENCE / PILOT_RIDGE / rows
            prior[a] *= BEND_PRIOR if kind[a] == BEND else 1.0
            prior[a] /= spread[owner[a]] if a < first else 1.0
            for update in range(len(groups)):
                groups[update, 0, a], groups[update, 1, a] = kind[a], owner[a] + 1
        prior[first] = INTERCEPT_PRIOR
        noise = min(G[m, m] / rows + 1e-300, 1.0) if whitened else 1.0  # whitening aims at 1
        if not bayesian_ridge(G, rows, noise, prior, groups, beta, S):
            return
        for a in range(m):
            if a < first:
                model.response[j, owner[a], kind[a]] = beta[a]
            elif a < first + terms:
                model.season[j, a - first] = beta[a]
            else:
                model.lags[j, a - first - terms] = beta[a]
        _centred_residual(signals, model, j, work, work[4:6])
        scales = bridge_errors(signals.t, left, work, errors)
        fit_mixture(errors[:scales], tau, components, c)
        if whitened:
            _keep_covariance(S, owner, kind, first, terms, model.covariance[j])
            # Nothing says that a trend goes on past the record as it went within it.
            model.covariance[j, 1, 1] += model.season[j, 1] ** 2
        else:
            c[NOISE] += design.noise * errors[scales - 1, 1]
            kalman_filter(signals.decay, c, left, np.inf, filtered)
            robust_scales(filtered.variance, filtered.innovation, work[0], scale)
            rows = readings
    model.fitted[j] = True


@helper(inline=True)
def _input_spreads(G: Floats, rows: int, spread: Floats) -> None:
    """Each input's variance where the sensor was read, from the pilot's products.

    One that was stiller than the others earns no wider prior: its drift would mislead.
    """
    size, usual = len(spread), 0.0
    for k in range(size):
        variance = G[k, k] / rows - (G[k, size] / rows) ** 2
        spread[k] = min(max(variance, LEAST_SPREAD), 1.0)
        usual += spread[k] / size
    for k in range(size):
        spread[k] = max(spread[k], usual)


@helper(inline=True)
def _keep_covariance(
    S: Floats, owner: Ints, kind: Ints, first: int, terms: int, out: Floats
) -> None:
    for a in range(first + terms):
        for b in range(first + terms):
            if (a >= first or kind[a] <= BEND) and (b >= first or kind[b] <= BEND):
                row = a - first if a >= first else terms + 2 * owner[a] + kind[a]
                out[row, b - first if b >= first else terms + 2 * owner[b] + kind[b]] = S[a, b]


class GapEnds(NamedTuple):
    """For each gap: its row, those of the readings around it (or -1), and whether it is `wanted`.

    `share` is the weight of the reading after in a line between the two. `reach` (sensors, rows)
    is the harmonic mean of the distances to them, and 0 at a reading.
    """

    rows: Ints
    before: Ints
    after: Ints
    wanted: Bools
    share: Floats
    reach: np.ndarray


@kernel()
def predict_sensor(
    signals: Signals,
    gaps: GapEnds,
    model: Regressions,
    j: int,
    cells: Ints,
    span: float,
    drift: float,
    alone: Floats,
    out: Floats,
) -> None:
    """Write the prediction for sensor j's gaps to out[:, cells].

    In a long gap the variance grows by `drift` a step, up to `span` steps, and by aᵀ Σ a, where a
    is how far the features lie from the line between the gap's ends. As the inputs are lost too,
    it moves to that of the prediction `alone`, if there is one.
    """
    n, c, size, terms = len(signals.t), model.process[j], model.sizes[j], len(signals.season)
    work, found, m = scratch(9, n), scratch(4, len(cells)), terms + 2 * size
    filtered = Filtered(scratch(n, WIDTH), work[6, :n], work[7, :n], work[8, :n])
    _centred_residual(signals, model, j, work, work[4:6])
    kalman_filter(signals.decay, c, work[5, :n], SHIFT, filtered)
    smooth(signals.decay, c, filtered, work, found[3, : len(cells)])
    gap_variances(signals.decay, c, filtered, found)
    covariance, apart = scratch(m, m), scratch(5, m)
    for a in range(m):
        for b in range(m):
            covariance[a, b] = model.covariance[j, a, b]
    ends = (-2, -2)
    for k in range(len(cells)):
        cell = cells[k]
        i = gaps.rows[cell]
        out[MEAN, cell] = work[4, i] + found[3, k]
        if not gaps.wanted[cell]:
            continue
        reach, volatility, surprise = gaps.reach[j, i], found[1, k], found[2, k]
        variance, lost, whole = found[0, k] * np.sqrt(volatility + CALM), 1e-9, 1e-9
        for a in range(size):
            lost += model.shares[j, a] * min(gaps.reach[model.inputs[j, a], i] / reach, 1.0)
            whole += model.shares[j, a]
        isolation = lost / whole
        if alone.shape[1] and isolation > 1e-3 and alone[VARIANCE, cell] > 0:
            mix = isolation * isolation
            variance *= max(alone[VARIANCE, cell] / variance, 1.0) ** mix
            volatility += mix * (alone[VOLATILITY, cell] - volatility)
            surprise += mix * (alone[SURPRISE, cell] - surprise)
        if reach > LONG_GAP:
            # Rows 1 and 2 of `apart` keep the features at the ends while the gap is the same.
            around, share = (gaps.before[cell], gaps.after[cell]), gaps.share[cell]
            for side in range(1 if around == ends else 3):
                row = around[side - 1] if side else i
                _levels(signals, model.inputs[j, :size], row, apart[side])
            for a in range(m):
                apart[3, a] = apart[0, a] - (1 - share) * apart[1, a] - share * apart[2, a]
            multiply_rows(covariance, m, apart[3], apart[4])
            variance *= 1 + drift * min(reach, span)
            variance, ends = variance + EXTRAPOLATION * dot(apart[3], apart[4]), around
        out[VARIANCE, cell], out[VOLATILITY, cell] = variance, volatility
        out[SURPRISE, cell], out[ISOLATION, cell] = surprise, isolation


@helper(inline=True)
def _levels(signals: Signals, inputs: Ints, row: int, out: Floats) -> None:
    """The features that `covariance` covers, at a row; zeros for the row -1."""
    terms = len(signals.season)
    for a in range(terms):
        out[a] = signals.season[a, row] if row >= 0 else 0.0
    for a in range(len(inputs)):
        x = signals.inputs[inputs[a], row]
        out[terms + 2 * a], out[terms + 2 * a + 1] = (x, bend(x)) if row >= 0 else (0.0, 0.0)
