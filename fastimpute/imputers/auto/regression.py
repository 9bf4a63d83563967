"""One sensor as a regression on seasons and other sensors, plus a process for what is left.

The process carries a gap's fill to the readings at both its ends. It also whitens the rows
before the regression, so that slow drift does not pass for evidence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dpotrs, dtrtri

from fastimpute.imputers.auto.clock import Timeline
from fastimpute.imputers.auto.panel import Gaps, Panel
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.series.process import STATES, doubts, kalman_filter, smooth
from fastimpute.kernels.series.responses import (
    BEND,
    FEATURES,
    LEVEL,
    add_response,
    whitened_gram,
    write_features,
)
from fastimpute.kernels.series.roughness import fit_process
from fastimpute.kernels.threads import run_tasks

_WARINESS = 3.0  # whitened rows are still not independent, so this many count as one
_BEND_PRIOR, _LEAST_SPREAD = 0.03, 1e-3
_WINDOW, _MARGIN = 8192, 256  # readings smoothed at a time in a long series, and their context


@dataclass
class Regression:
    """Coefficients of the season terms, the echoes and each input's features, and the process.

    `covariance` is that of the season terms' coefficients and of the inputs' levels and bends.
    """

    season: Floats
    echo: Floats
    inputs: Ints
    response: Floats
    process: Floats
    covariance: Floats

    def leverage(self, timeline: Timeline, filled: Floats, gaps: Gaps, share: Floats) -> Floats:
        """The variance that doubt about the coefficients adds to fills that meet their gap's ends.

        `share` is the weight of the reading after, and NaN where there is no reading at all.
        """

        def features(rows: Ints) -> Floats:
            levels = np.array([filled[k].take(rows, mode="clip") for k in self.inputs])
            levels = levels.reshape(len(self.inputs), len(rows))
            bends = 0.5 * (np.hypot(1, levels) - 1.35)
            return np.vstack([timeline.season.take(rows, axis=0, mode="clip").T, levels, bends])

        ends = (1 - share) * features(gaps.before) + share * features(gaps.after)
        apart = features(gaps.rows) - np.nan_to_num(ends, copy=False)
        return np.asarray(np.einsum("ij,ij->j", apart, self.covariance @ apart))

    def predict(self, timeline: Timeline, filled: Floats, echoes: Floats) -> Floats:
        prediction = timeline.season @ self.season
        if len(self.echo):
            prediction += self.echo @ echoes
        if len(self.inputs):
            add_response(filled, self.inputs, self.response, timeline.fade, prediction)
        return prediction


class Design(NamedTuple):
    """A regression to fit. `features` is (inputs, FEATURES). `noise` is added to the whitening
    process, in units of the residual's variance: with 0 the fit goes by changes, with 1 by levels.
    """

    inputs: Ints
    features: Bools
    echoes: bool
    noise: float
    prior: float


class Rough(NamedTuple):
    """A residual and its process. `spread` is each input's variance where the sensor was read."""

    residual: Floats
    process: Floats
    spread: Floats


class Training:
    """The features of `sensors` at the panel's training rows, with the season terms last."""

    def __init__(self, panel: Panel, filled: Floats, sensors: Ints) -> None:
        self.rows = rows = panel.training_rows
        self.timeline = panel.timeline.at_rows(rows)
        self._kinds = FEATURES + 1 + self.timeline.clock.season_kinds
        width = FEATURES * len(filled) if len(sensors) else 0
        self._season = width + np.arange(len(self._kinds))
        self.basis = np.zeros((len(rows), width + len(self._kinds)))
        self.basis[:, width:] = self.timeline.season
        fade, jobs = panel.timeline.fade, panel.n_jobs if filled.size > 10**6 else 1
        run_tasks(lambda j: write_features(filled, fade, rows, self.basis, j), sensors, jobs)
        self._plain = np.vstack([self.timeline.season.T, self.basis[:, LEVEL:width:FEATURES].T])

    def rough_fit(self, y: Floats, inputs: Ints) -> Rough:
        """A quick ridge fit of y, at the training rows, to the seasons and the inputs' levels."""
        read, terms, timeline = np.flatnonzero(~np.isnan(y)), len(self._season), self.timeline
        whole = self._plain[np.append(np.arange(terms), terms + inputs)]
        read = read[:: (len(read) // 800) | 1]
        plain = whole.take(read, axis=1)
        means, level = plain.mean(axis=1), y[read].mean()
        plain -= means[:, None]
        gram = plain @ plain.T
        spread = np.ones(len(gram))
        spread[terms:] = np.clip(gram.diagonal()[terms:] / len(read), _LEAST_SPREAD, 1)
        # An input that was stiller than the others earns no wider prior: its drift would mislead.
        spread = np.maximum(spread, np.sort(spread[terms:])[len(inputs) // 2] if len(inputs) else 1)
        gram.flat[:: len(gram) + 1] += 0.1 * len(read) * spread
        beta = dposv(gram, plain @ y[read])[1]
        residual = y - beta @ whole - (level - beta @ means)
        process = fit_process(timeline.t, residual, timeline.tau, timeline.components)
        return Rough(residual, process, spread[terms:])

    def fit(self, design: Design, y: Floats, echoes: Floats, rough: Rough) -> Regression:
        """Fit y at the training rows, whitened by the process of the rough fit.

        The design's inputs are the first of that fit's. Its own process is left to `fill_gaps`.
        """
        residual, process, spread = rough
        read = residual[~np.isnan(residual)]
        process = process.copy()
        process[STATES] += design.noise * (read @ read) / len(read)
        filtered = kalman_filter(self.timeline.decay, process, residual)
        place, feature = np.nonzero(design.features)
        columns = np.concatenate([design.inputs[place] * FEATURES + feature, self._season])
        extra = np.vstack([echoes, y])
        gram = whitened_gram(self.basis, columns, extra, self.timeline.decay, filtered)
        kinds = np.concatenate([feature, self._kinds, np.full(len(echoes), FEATURES)])
        owners = np.zeros(len(kinds), np.int64)
        owners[: len(place)] = place + 1
        # Over part of its range a bend is a line. The line must win, or fills beyond go wrong.
        prior = design.prior * np.where(kinds == BEND, _BEND_PRIOR, 1)
        prior[: len(place)] /= spread[place]
        prior[len(place)] = 100  # the level
        beta, covariance = _shrunk_solution(gram, len(read), prior, kinds, owners)
        response = np.zeros(design.features.shape)
        response[place, feature] = beta[: len(place)]
        season, echo = beta[len(place) : len(columns)], beta[len(columns) :]
        terms, inputs = len(self._season), len(design.inputs)
        slots = np.concatenate([terms + place + inputs * feature, np.arange(terms)])
        kept = np.flatnonzero(np.append(feature <= BEND, np.ones(terms, bool)))
        doubt = np.zeros((terms + 2 * inputs,) * 2)
        doubt[slots[kept, None], slots[kept]] = covariance[kept][:, kept]
        return Regression(season, echo, design.inputs, response, process, doubt)


def _factor(A: Floats, penalty: Floats) -> Floats:
    penalised = A.copy()
    penalised.flat[:: len(A) + 1] += penalty + 1e-12 * A.diagonal()
    factor, failed = dpotrf(penalised.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The regression is singular.")
    return np.asarray(factor)


def _shrunk_solution(
    gram: Floats, rows: int, prior: Floats, *groupings: Ints
) -> tuple[Floats, Floats]:
    """Bayesian ridge on the Gram matrix of [features, y]: the mean and the covariance.

    Two evidence updates (MacKay's) rescale the prior of each group of features, which all but
    removes a season or a sensor that does not help.
    """
    A, b, total = gram[:-1, :-1], gram[:-1, -1], gram[-1, -1] + 1e-300
    variance = prior.copy()
    noise = min(total / rows, 1.0)  # the whitening aimed at unit errors
    for _ in range(2):
        penalty = _WARINESS * noise / variance
        factor = _factor(A, penalty)
        beta = dpotrs(factor, b, lower=True)[0]
        inverse = dtrtri(factor, lower=True)[0]
        determined = np.maximum(1 - penalty * np.einsum("ij,ij->j", inverse, inverse), 0)
        unexplained = max(total - beta @ (b + penalty * beta), 1e-12 * total)
        noise = unexplained / max(rows - determined.sum(), rows / 4)
        for group in groupings:
            evidence = np.bincount(group, beta * beta / variance) + 0.5
            variance *= (evidence / (np.bincount(group, determined) + 0.5))[group]
    factor = _factor(A, _WARINESS * noise / variance)
    inverse = dtrtri(factor, lower=True)[0]
    return dpotrs(factor, b, lower=True)[0], _WARINESS * noise * (inverse.T @ inverse)


def fill_gaps(
    regression: Regression,
    timeline: Timeline,
    y: Floats,
    gaps: Ints,
    prediction: Floats,
    learn: bool,
    doubt: bool,
) -> Floats:
    """The prediction plus the smoothed residual, as a row; with `doubt`, three of `doubts` too.

    With `learn`, the regression's process is fitted first.
    """
    residual, count = y - prediction, len(y) - len(gaps)
    residual[gaps] = 0
    # New rows may have drifted from the fit as a whole.
    offset = residual.sum() / (count + 20)
    residual -= offset
    residual[gaps] = np.nan
    if learn:
        regression.process = fit_process(timeline.t, residual, timeline.tau, timeline.components)
    found, c = np.empty((4 if doubt else 1, len(gaps))), regression.process
    for rows, own in _windows(gaps, len(y)):
        first, last = np.searchsorted(gaps, (rows.start, rows.stop))
        decay, kept = timeline.decay_in(rows), slice(own.start - first, own.stop - first)
        filtered = kalman_filter(decay, c, residual[rows])
        found[0, own] = smooth(decay, c, filtered, last - first)[kept]
        if doubt:
            found[1:, own] = doubts(decay, c, filtered, last - first)[:, kept]
    found[0] += prediction[gaps] + offset
    return found


def _windows(gaps: Ints, rows: int) -> Iterator[tuple[slice, slice]]:
    """Rows that fit the cache, with a margin of readings on each side, and the gaps they serve."""
    count = rows - len(gaps)
    if count <= 2 * _WINDOW:
        yield slice(0, rows), slice(0, len(gaps))
        return
    readings_before = gaps - np.arange(len(gaps))
    for start in range(0, count + 1, _WINDOW):
        marks = start - _MARGIN, start, start + _WINDOW, start + _WINDOW + _MARGIN
        outer, first, last, beyond = np.searchsorted(readings_before, marks)
        if first < last:
            yield slice(max(marks[0] + outer, 0), marks[3] + beyond), slice(first, last)
