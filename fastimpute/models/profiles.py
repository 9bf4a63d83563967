"""One LS-SVM for each length of gap in a profile, tuned on hidden stretches of that length.

Class 0 is a lost reading or two, and class 1 a run of about four. Each further class is four times
as long, and sees the profile through a quarter as many readings.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.svm import profiles as kernels
from fastimpute.kernels.svm.profiles import WINDOW, Profile, Setting, fill_profile, score_windows
from fastimpute.kernels.svm.spectrum import BLOCK
from fastimpute.kernels.threads import chunks
from fastimpute.models.search import GAMMAS, START_SIGMA2, walk

LEAST_READINGS = 8
_LEAST_THINNED = 16
_WINDOWS = 8
_LAYER_WEIGHTS = (0.0, 0.3, 2.0)
_POOLED_READINGS = 16  # how strongly a window's signal size is drawn toward the profile's


class Search(NamedTuple):
    """`gamma` and `sigma` are fixed values or None."""

    criterion: str
    gamma: float | None
    sigma: float | None


@dataclass
class GapModel:
    """An error has the variance `calibration` × the kernel's × the signal's size near the gap."""

    setting: Setting
    signal: float
    calibration: float
    error: float
    beats_line: bool


@dataclass
class ProfileModel:
    spacing: float
    classes: list[GapModel]


def _local_signal(own: Floats, freedom: Floats | int, pooled: float) -> Floats:
    return (freedom * own + _POOLED_READINGS * pooled) / (freedom + _POOLED_READINGS)


class _Trials:
    """Windows of every `stride`-th reading, in which readings are hidden in closed form."""

    def __init__(
        self, profile: Profile, values: Floats, read: Ints, stride: int, spacing: float
    ) -> None:
        thinned = len(read) // stride
        size = min(thinned, WINDOW)
        # Thinned windows overlap in span but not in readings.
        count = min(-(-len(read) // size), _WINDOWS if thinned > WINDOW else 2)
        starts = np.linspace(0, len(read) - 1 - (size - 1) * stride, count).astype(np.int64)
        self.profile, self.stride = profile, stride
        self.rows = read[starts[:, None] + stride * np.arange(size)]
        self.readings = as_array(values[self.rows].transpose(2, 0, 1))
        self.readings -= self.readings[:, :, :1].copy()
        self.at = at = profile.at[self.rows]
        self.usable = np.zeros((2, count, size))
        for kind, length in enumerate((1, BLOCK)):
            # A trial that takes in a long real gap belongs to another class.
            spans = at[:, length + 1 :] - at[:, : -length - 1]
            usable = spans <= max(2.51 * (length + 1) * stride * spacing, spans.min())
            self.usable[kind, :, 1:-length] = usable / usable.sum()
        self.start = START_SIGMA2 * float(at.var(axis=1).min())
        self._scores: dict[tuple[float, float], tuple[Floats, Floats]] = {}

    def scores(self, sigma: float, weight: float, gammas: Floats) -> tuple[Floats, Floats]:
        """Scores (columns, gammas, 6, windows), and their sums over the windows."""
        if (sigma, weight) not in self._scores:
            out = np.empty((len(self.readings), len(gammas), 6, len(self.rows)))
            score_windows(
                self.profile, self.rows, self.readings, self.usable, sigma, weight, gammas, out
            )
            self._scores[sigma, weight] = out, np.fmin(out.sum(axis=3), np.inf)
        return self._scores[sigma, weight]

    def error_of_line(self, column: int) -> float:
        """The error of linear interpolation on the same hidden blocks."""
        at, y, size = self.at, self.readings[column], self.at.shape[1] - BLOCK - 1
        slope = (y[:, -size:] - y[:, :size]) / (at[:, -size:] - at[:, :size])
        hidden = np.arange(1, BLOCK + 1)[:, None] + np.arange(size)
        errors = y[:, hidden] - y[:, None, :size]
        errors -= slope[:, None] * (at[:, hidden] - at[:, None, :size])
        return float((errors**2 * self.usable[1, :, None, 1:-BLOCK]).sum() / BLOCK)


def _tune(
    trials: _Trials, column: int, kind: int, search: Search, start: int
) -> tuple[GapModel, int]:
    gammas = GAMMAS if search.gamma is None else np.array([search.gamma], float)
    weights = _LAYER_WEIGHTS if trials.profile.layers.shape[1] else (0.0,)
    score = {"blocks": kind, "loo": kernels.SINGLE, "likelihood": kernels.DEVIANCE}[
        search.criterion
    ]

    def sigma_at(doublings: int) -> float:
        return search.sigma or (trials.start * 2.0**doublings) ** 0.5

    def error_at(doublings: int, weight: float) -> float:
        best = trials.scores(sigma_at(doublings), weight, gammas)[1][column, :, score].min()
        return float(np.exp(best / trials.rows.size) if score == kernels.DEVIANCE else best)

    place = walk(lambda doublings: error_at(doublings, 0.0), start)
    weight = min(weights, key=lambda weight: error_at(place, weight))
    place = walk(lambda doublings: error_at(doublings, weight), place) if weight else place
    by_window, sums = trials.scores(sigma_at(place), weight, gammas)
    best = int(np.argmin(sums[column, :, score]))
    scores = by_window[column, best]
    signal = float(scores[kernels.SIGNAL].mean()) + 1e-20
    sizes = _local_signal(scores[kernels.SIGNAL], trials.rows.shape[1] - 1, signal)
    # Few independent trials, and the choice of the best setting, both flatter the error.
    caution = 1 + 4 * (BLOCK if kind else 1) / trials.rows.size
    calibration = caution * float((scores[kernels.SINGLE_RATIO + kind] / sizes).sum())
    error = float(scores[kind].sum())
    beats_line = trials.stride == 1 or caution * error < trials.error_of_line(column)
    setting = Setting(float(sigma_at(place)), float(gammas[best]), weight, trials.stride)
    return GapModel(setting, signal, calibration, error**0.5, beats_line), place


def tune_profiles(profile: Profile, values: Floats, search: Search) -> list[ProfileModel]:
    """Tune the columns of `values`, which have the same gaps and so share every factorisation."""
    read = np.flatnonzero(~np.isnan(values[:, 0]))
    if len(read) < LEAST_READINGS:
        return [ProfileModel(1.0, []) for _ in values.T]
    steps = np.sort(np.diff(profile.at[read]))
    spacing = float(steps[: len(steps) - len(steps) // 50 - 1].mean())
    models, places = [ProfileModel(spacing, []) for _ in values.T], [0] * values.shape[1]
    stride = 1
    while stride == 1 or len(read) // stride >= _LEAST_THINNED:
        trials = _Trials(profile, values, read, stride, spacing)
        for column, model in enumerate(models):
            for kind in (0, 1) if stride == 1 else (1,):
                tuned, places[column] = _tune(trials, column, kind, search, places[column])
                model.classes.append(tuned)
        stride *= BLOCK
    return models


def fill_column(
    profile: Profile, y: Floats, model: ProfileModel, checked: bool
) -> tuple[Floats, Floats]:
    """The prediction and its variance for each gap of y; NaN where the model should not be used.

    With `checked`, that is so in long gaps where a line did better or nothing could be tried,
    beyond the next place past either end of the readings, and where the curve overshoots the
    readings by half their range.
    """
    missing = np.isnan(y)
    read, gaps = np.flatnonzero(~missing), np.flatnonzero(missing)
    values, variances = np.full((2, len(gaps)), np.nan)
    if len(read) < 2 or not model.classes:
        return values, variances
    after = gaps - np.arange(len(gaps))
    ends = np.concatenate([profile.at[:1], profile.at[read], profile.at[-1:]])
    outside = (after == 0) | (after == len(read))
    span = (ends[after + 1] - ends[after]) * np.where(outside, 4, 1) / model.spacing
    classes = np.searchsorted([3.21, *(10.01 * BLOCK**k for k in range(len(model.classes)))], span)
    if checked:
        classes[outside & (span > 6.01)] = len(model.classes)
    else:
        classes = classes.clip(max=len(model.classes) - 1)

    def predict(tuned: GapModel, cells: Ints) -> Floats:
        out = np.empty((len(cells), 4))
        for part in chunks(len(cells), 4096):
            some = cells[part]
            fill_profile(profile, y, read, gaps[some], after[some], tuned.setting, out[part])
        out[:, 1] *= tuned.calibration * _local_signal(out[:, 2], out[:, 3], tuned.signal)
        return out[:, :2].T

    for k, tuned in enumerate(model.classes):
        cells = np.flatnonzero(classes == k)
        if len(cells) and (tuned.beats_line or not checked):
            fills = predict(tuned, cells)
            if k > 1:  # thinning loses the slope at the gap's ends, where the finer model is surer
                finer = predict(model.classes[1], cells)
                fills = fills + (finer - fills) / (
                    1 + ((finer[1] + 1e-30) / (fills[1] + 1e-30)) ** 2
                )
            values[cells], variances[cells] = fills
    if checked:
        low, high = y[read].min(), y[read].max()
        overshoots = np.abs(values - (low + high) / 2) > high - low + 1e-9
        if overshoots.any():
            values[np.isin(after, after[overshoots])] = np.nan
    return values, variances
