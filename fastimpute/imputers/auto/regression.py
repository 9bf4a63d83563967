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
from fastimpute.imputers.auto.panel import Panel
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.process import STATES, doubts, kalman_filter, smooth
from fastimpute.kernels.responses import (
    FEATURES,
    LEVEL,
    add_response,
    whitened_gram,
    write_features,
)
from fastimpute.kernels.roughness import fit_process

_WARINESS = 3.0  # whitened rows are still not independent, so this many count as one
_WINDOW, _MARGIN = 8192, 256  # readings smoothed at a time in a long series, and their context


@dataclass
class Regression:
    """Coefficients of the season terms, the echoes and each input's features, and the process."""

    season: Floats
    echo: Floats
    inputs: Ints
    response: Floats
    process: Floats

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
        for j in sensors:
            write_features(filled, panel.timeline.fade, rows, self.basis, j)
        self._plain = np.hstack(
            [self.timeline.season, self.basis[:, LEVEL:width:FEATURES]]
        ).T.copy()
        self._plain_gram = self._plain @ self._plain.T

    def rough_residual(self, y: Floats, filled: Floats, inputs: Ints) -> Floats:
        """What a quick ridge fit to the seasons and the inputs' levels leaves of y."""
        used = np.concatenate([np.arange(len(self._season)), len(self._season) + inputs])
        plain = self._plain[used]
        gram = self._plain_gram[used][:, used] + 0.1 * len(y) * np.eye(len(used))
        return y - dposv(gram, plain @ filled)[1] @ plain

    def fit(
        self, design: Design, y: Floats, echoes: Floats, residual: Floats, process: Floats
    ) -> Regression:
        """Fit y at the training rows, whitened by the `process` of its rough `residual`.

        The regression's own process is left to `fill_gaps`.
        """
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
        beta = _shrunk_solution(gram, len(read), design.prior, kinds, owners)
        response = np.zeros(design.features.shape)
        response[place, feature] = beta[: len(place)]
        season, echo = beta[len(place) : len(columns)], beta[len(columns) :]
        return Regression(season, echo, design.inputs, response, process)


def _factor(A: Floats, penalty: Floats) -> Floats:
    penalised = A.copy()
    penalised.flat[:: len(A) + 1] += penalty + 1e-12 * A.diagonal()
    factor, failed = dpotrf(penalised.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The regression is singular.")
    return np.asarray(factor)


def _shrunk_solution(gram: Floats, rows: int, prior: float, *groupings: Ints) -> Floats:
    """Bayesian ridge on the Gram matrix of [features, y].

    Two evidence updates (MacKay's) rescale the prior of each group of features, which all but
    removes a season or a sensor that does not help.
    """
    A, b, total = gram[:-1, :-1], gram[:-1, -1], gram[-1, -1] + 1e-300
    variance = np.full(len(b), prior)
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
    return np.asarray(dpotrs(_factor(A, _WARINESS * noise / variance), b, lower=True)[0])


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
