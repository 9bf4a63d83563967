"""Tune an LS-SVM on windows of a profile, in which readings are hidden in closed form."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, helper, integer, kernel
from fastimpute.kernels.svm.profiles import (
    DEVIANCE,
    SIGNAL,
    SINGLE_RATIO,
    Profile,
    local_signal,
    score_windows,
)
from fastimpute.kernels.svm.search import PLACES, REACH, START_SIGMA2, walk
from fastimpute.kernels.svm.spectrum import BLOCK

_SPAN_TOLERANCE = 2.51  # a trial that takes in a longer real gap belongs to another class
_FEW_TRIALS = 4  # per reading hidden at once: the choice of the best setting flatters the error


class Trials(NamedTuple):
    """Windows of `rows` (windows, n) and their `readings` (columns, windows, n), as
    `score_windows` takes them with `usable`. `scores` (layer weights, places, columns, gammas, 6,
    windows) keeps what is `known` (layer weights, places), which all the columns share."""

    rows: Ints
    readings: Floats
    usable: Floats
    scores: Floats
    known: Bools


class Grid(NamedTuple):
    """σ at each place is `sigma` if that is positive, and else a doubling of `start` for σ²."""

    sigma: float
    start: float
    gammas: Floats
    layer_weights: Floats


@kernel()
def lay_windows(
    at: Floats, values: Floats, read: Ints, stride: int, spacing: float, trials: Trials
) -> float:
    """Spread windows of every `stride`-th reading over the profile. Returns the starting σ²."""
    rows, readings, usable = trials.rows, trials.readings, trials.usable
    (count, n), least_variance = rows.shape, np.inf
    for w in range(count):
        first = w * (len(read) - 1 - (n - 1) * stride) // max(count - 1, 1)
        total = squares = 0.0
        for i in range(n):
            rows[w, i] = row = read[first + i * stride]
            for c in range(len(readings)):
                readings[c, w, i] = values[row, c] - values[read[first], c]
            place = at[row] - at[read[first]]
            total, squares = total + place, squares + place * place
        least_variance = min(least_variance, squares / n - (total / n) ** 2)
    for kind in range(2):
        length, shortest, trials_left = BLOCK if kind else 1, np.inf, 0.0
        for w in range(count):
            for i in range(1, n - length):
                usable[kind, w, i] = at[rows[w, i + length]] - at[rows[w, i - 1]]
                shortest = min(shortest, usable[kind, w, i])
        longest = max(_SPAN_TOLERANCE * (length + 1) * stride * spacing, shortest)
        for w in range(count):
            for i in range(1, n - length):
                trials_left += usable[kind, w, i] <= longest
        for w in range(count):
            for i in range(1, n - length):
                usable[kind, w, i] = (usable[kind, w, i] <= longest) / trials_left
    return START_SIGMA2 * least_variance


@helper(inline=True)
def _sigma_at(grid: Grid, place: int) -> float:
    return grid.sigma if grid.sigma > 0 else np.sqrt(grid.start * 2.0 ** float(place - REACH))


@helper()
def _best_gamma(
    profile: Profile, trials: Trials, grid: Grid, column: int, score: int, weight: int, place: int
) -> tuple[float, int]:
    """The lowest error at one width and layer weight, and the γ that gives it."""
    place = REACH if grid.sigma > 0 else place
    scores = trials.scores[weight, place]
    if not trials.known[weight, place]:
        sigma, layers = _sigma_at(grid, place), grid.layer_weights[weight]
        rows, readings, usable = trials.rows, trials.readings, trials.usable
        score_windows(profile, rows, readings, usable, sigma, layers, grid.gammas, scores)
        trials.known[weight, place] = True
    least, best = np.inf, 0
    for g in range(len(grid.gammas)):
        total = 0.0
        for w in range(len(trials.rows)):
            total += scores[column, g, score, w]
        if total < least:
            least, best = total, g
    return np.exp(least / trials.rows.size) if score == DEVIANCE else least, best


@helper()
def _error_of_line(at: Floats, trials: Trials, column: int) -> float:
    """That of linear interpolation on the hidden blocks."""
    rows, y, squares = trials.rows, trials.readings[column], 0.0
    for w in range(len(rows)):
        for i in range(1, rows.shape[1] - BLOCK):
            start, first = at[rows[w, i - 1]], y[w, i - 1]
            slope = (y[w, i + BLOCK] - first) / (at[rows[w, i + BLOCK]] - start)
            for k in range(i, i + BLOCK):
                error = y[w, k] - first - slope * (at[rows[w, k]] - start)
                squares += trials.usable[1, w, i] * error * error
    return squares / BLOCK


@kernel()
def tune_column(
    profile: Profile, trials: Trials, grid: Grid, column: int, kind: int, score: int, place: int
) -> tuple[int, float, float, float, float, float, float, bool]:
    """Walk from `place` to the lowest `score`, for single readings (`kind` 0) or blocks (1).

    Returns the place, σ, γ, the layer weight, the size of the signal, the calibration of the
    variance, the error, and whether that beats a line's.
    """
    errors, weight, best = np.empty(PLACES), integer(0), 0
    for turn in range(2):  # the width without layers, then their weight, then the width again
        start = place
        for k in range(PLACES):
            errors[k] = np.nan
        while np.isnan(errors[place]):
            errors[place] = _best_gamma(profile, trials, grid, column, score, weight, place)[0]
            place = walk(errors, start)
        least, best = _best_gamma(profile, trials, grid, column, score, weight, place)
        for other in range(1, 1 if turn else len(grid.layer_weights)):
            error = _best_gamma(profile, trials, grid, column, score, other, place)[0]
            if error < least:
                least, weight = error, other
        if weight == 0:
            break
    scores = trials.scores[weight, REACH if grid.sigma > 0 else place, column, best]
    (count, n), signal, calibration, error = trials.rows.shape, 1e-20, 0.0, 0.0
    for w in range(count):
        signal, error = signal + scores[SIGNAL, w] / count, error + scores[kind, w]
    for w in range(count):
        calibration += scores[SINGLE_RATIO + kind, w] / local_signal(
            scores[SIGNAL, w], n - 1, signal
        )
    caution = 1 + _FEW_TRIALS * (BLOCK if kind else 1) / trials.rows.size
    beats_line = caution * error < _error_of_line(profile.at, trials, column)
    sigma, gamma, layers = _sigma_at(grid, place), grid.gammas[best], grid.layer_weights[weight]
    return place, sigma, gamma, layers, signal, caution * calibration, np.sqrt(error), beats_line
