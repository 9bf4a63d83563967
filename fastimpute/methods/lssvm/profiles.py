"""One LS-SVM for each length of gap in a profile, tuned on hidden stretches of that length.

Class 0 is a lost reading or two, and class 1 a run of about four. Each further class is four times
as long, and sees the profile through a quarter as many readings.
"""

import math
from dataclasses import dataclass

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.svm.gaussian import BLOCK
from fastimpute.kernels.svm.profiles import (
    DEVIANCE,
    DOUBLINGS,
    GAMMAS,
    REACH,
    SINGLE,
    WINDOW,
    Profile,
    Setting,
    Trials,
    fill_profile,
    lay_windows,
    tune_column,
)
from fastimpute.kernels.threads import chunks

LEAST_READINGS = 8
_LEAST_THINNED = 16
_WINDOWS = 8
_LAYER_WEIGHTS = np.array([0.0, 0.3, 2.0])
_SCORES = {"blocks": (0, 1), "loo": (SINGLE, SINGLE), "likelihood": (DEVIANCE, DEVIANCE)}
# The longest span of each class in usual spacings, and of a gap past an end that is still filled.
_SPANS = np.array([3.21, *(10.01 * float(BLOCK) ** k for k in range(32))])
_PAST_AN_END = 6.01
_GAPS_AT_ONCE = 4096
_WAVELET_LEVELS = 3
_MEDIAN_ABSOLUTE_NORMAL = 0.6745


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


def _blank_trials(profile: Profile, shape: tuple[int, int], stride: int, gammas: Floats) -> Trials:
    """For so many readings and columns."""
    (readings, columns), weights = shape, _LAYER_WEIGHTS[: None if profile.layers.shape[1] else 1]
    size = min(readings // stride, WINDOW)
    # Thinned windows overlap in span but not in readings.
    count = min(-(-readings // size), _WINDOWS if readings // stride > WINDOW else 2)
    rows, windows = np.empty((count, size), np.int64), np.empty((columns, count, size))
    scores = np.empty((len(weights), len(DOUBLINGS), columns, len(gammas), 6, count))
    usable, known = np.zeros((2, count, size)), np.zeros(scores.shape[:2], bool)
    return Trials(profile, rows, windows, usable, gammas, weights, scores, known)


def tune_profiles(
    profile: Profile, values: Floats, criterion: str, gamma: float | None, sigma: float | None
) -> list[ProfileModel]:
    """Tune the columns of `values`, which have the same gaps and so share every factorisation.

    A `gamma` or `sigma` that is given stays fixed.
    """
    values, read = as_array(values), (values[:, 0] == values[:, 0]).nonzero()[0]
    if len(read) < LEAST_READINGS:
        return [ProfileModel(1.0, []) for _ in values.T]
    steps = profile.at[read[1:]] - profile.at[read[:-1]]
    steps.sort()
    usual = len(steps) - len(steps) // 50 - 1
    spacing, columns = float(steps[:usual].sum()) / usual, values.shape[1]
    gammas = GAMMAS if gamma is None else np.array([gamma], float)
    models = [ProfileModel(spacing, []) for _ in range(columns)]
    places = [REACH if sigma is None else 0] * columns
    stride = 1
    while stride == 1 or len(read) // stride >= _LEAST_THINNED:
        trials = _blank_trials(profile, (len(read), columns), stride, gammas)
        start = lay_windows(values, read, stride, spacing, trials)
        sigmas = np.sqrt(start * DOUBLINGS) if sigma is None else np.array([sigma], float)
        for j, model in enumerate(models):
            for kind in (0, 1) if stride == 1 else (1,):
                tuned = tune_column(trials, sigmas, j, kind, _SCORES[criterion][kind], places[j])
                places[j], setting, signal, calibration, error, beats_line = tuned
                chosen, is_used = Setting(*setting, stride), stride == 1 or beats_line
                model.classes.append(GapModel(chosen, signal, calibration, error, is_used))
        stride *= BLOCK
    return models


def fill_column(
    profile: Profile, y: Floats, smooth: Floats, model: ProfileModel, checked: bool
) -> tuple[Floats, Floats]:
    """For each gap of y, the prediction from its denoised copy `smooth`, and the variance.

    Both are NaN where the model should not be used. With `checked`, that is so in long gaps where
    a line did better or nothing could be tried, beyond the next place past either end of the
    readings, and where the curve overshoots the readings by half their range.
    """
    missing, both, count = np.isnan(y), np.array([y, smooth]), len(model.classes)
    read, gaps = (~missing).nonzero()[0], missing.nonzero()[0]
    fills = np.full((3, len(gaps)), np.nan)
    if len(read) < 2 or not count:
        return fills[1], fills[2]
    after = gaps - np.arange(len(gaps))
    ends = np.concatenate([profile.at[:1], profile.at[read], profile.at[-1:]])
    spans = (ends[1:] - ends[:-1]) / model.spacing
    spans[:: len(read)] *= BLOCK  # with one end, a gap is as hard as one four times as long
    if checked:
        spans[:: len(read)][spans[:: len(read)] > _PAST_AN_END] = np.inf
    classes = _SPANS[: count if checked else count - 1].searchsorted(spans[after])

    def predict(tuned: GapModel, cells: Ints) -> Floats:
        parts = []
        for part in chunks(len(cells), _GAPS_AT_ONCE):
            some, out = cells[part], np.empty((3, part.stop - part.start))
            where = gaps[some], after[some]
            fill_profile(profile, both, read, *where, tuned.setting, tuned.signal, out)
            out[2] *= tuned.calibration
            parts.append(out)
        return np.concatenate(parts, axis=1)

    for k, tuned in enumerate(model.classes):
        cells = (classes == k).nonzero()[0]
        if len(cells) and (tuned.beats_line or not checked):
            found = predict(tuned, cells)
            if k > 1:  # thinning loses the slope at the gap's ends, where the finer model is surer
                finer = predict(model.classes[1], cells)
                found += (finer - found) / (1 + ((finer[2] + 1e-30) / (found[2] + 1e-30)) ** 2)
            fills[:, cells] = found
    if checked:
        low, high = y[read].min(), y[read].max()
        overshoots = (np.abs(fills[:2] - (low + high) / 2) > high - low + 1e-9).any(axis=0)
        if overshoots.any():
            fills[:, np.isin(after, after[overshoots])] = np.nan
    # The variance was calibrated on raw readings: a denoised one has seen its neighbours.
    return fills[1], fills[2] + (fills[1] - fills[0]) ** 2


def check_wavelet(name: object) -> None:
    import pywt

    if name not in pywt.wavelist(kind="discrete"):
        raise ValueError(f"denoise must be True, False or a wavelet like 'db4', not {name!r}.")


def denoised(y: Floats, at: Floats, name: str) -> Floats:
    """Shrink the small details of y, at the universal threshold. Gaps stay gaps.

    The transform needs an unbroken series, so it sees a line across each gap. The noise is
    measured on the readings alone.
    """
    import pywt

    read, wavelet = y == y, pywt.Wavelet(name)
    readings = y[read]
    levels = min(pywt.dwt_max_level(len(readings), wavelet.dec_len), _WAVELET_LEVELS)
    if levels == 0:
        return y
    finest = np.abs(pywt.dwt(readings, wavelet, mode="smooth")[1])
    finest.sort()
    median = (finest[len(finest) // 2] + finest[(len(finest) - 1) // 2]) / 2
    noise = median / _MEDIAN_ABSOLUTE_NORMAL
    limit = 2 * math.log(len(y)) * noise**2
    smooth, details = np.interp(at, at[read], readings), []
    for _ in range(levels):
        smooth, detail = pywt.dwt(smooth, wavelet)
        # The garrote leaves large details, such as a strain peak, almost whole.
        details.append(detail * (1 - limit / np.maximum(detail * detail, limit + 1e-300)))
    for detail in reversed(details):
        smooth = pywt.idwt(smooth[: len(detail)], detail, wavelet)
    return np.where(read, smooth[: len(y)], np.nan)
