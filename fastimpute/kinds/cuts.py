"""Turn predicted means of an intermittent column into zeros and amounts with the same total."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats

_WET_RATIOS = np.linspace(0.7, 1.6, 7)  # fills that are on, for each reading that is
_POORLY_KNOWN = 0.7  # the correlation of means and readings, below which timing is mostly luck
_FEWEST_GAPS = 50
_GAINS = 0.25, 4.0


class Cut(NamedTuple):
    """A mean under `least` is off. The others give `gain` × (`base` + mean)."""

    least: float
    gain: float = 1.0
    base: float = 0.0

    def fills(self, means: Floats, lowest: float) -> Floats:
        return np.maximum(self.gain * (self.base + means), lowest) * (means >= self.least)


def _matched(means: Floats, share: float, total: float, base: float, lowest: float) -> Cut:
    """The cut that leaves a `share` of the means on, with their `total`."""
    least = np.quantile(means, 1 - min(share, np.mean(means > 0)), method="higher")
    cut = Cut(max(float(least), lowest / 4), 1.0, base)
    for _ in range(3):  # the lowest value bends the total
        gain = cut.gain * total / (cut.fills(means, lowest).sum() + 1e-300)
        cut = cut._replace(gain=float(np.clip(gain, *_GAINS)))
    return cut


def best_cut(means: Floats, truth: Floats, pending: Floats, usual: float, lowest: float) -> Cut:
    """Of the cuts that are on about as often as the `truth`, that with the least RMSE × MAE.

    Where the means say little, their own level is mostly noise too. They are then drawn toward the
    `usual` reading, and the cut is set on the means of the real gaps, which are `pending`.
    """
    apart, wet = means - means.mean(), np.mean(truth > 0)
    r = apart @ truth / (len(truth) * apart.std() * truth.std() + 1e-300)
    slope = np.clip(r * truth.std() / (apart.std() + 1e-300), 0.1, 1) if r < _POORLY_KNOWN else 1.0
    base = usual * (1 - slope) / slope

    # Means that follow the readings well have no bias worth mending from a sample.
    total = truth.sum() if r < _POORLY_KNOWN else means.clip(0).sum()

    def loss(ratio: float) -> float:
        cut = _matched(means, ratio * wet, total, base, lowest)
        errors = np.abs(cut.fills(means, lowest) - truth)
        return float(np.sqrt(np.mean(errors**2)) * errors.mean())

    share = wet * min(_WET_RATIOS, key=loss)
    if r >= _POORLY_KNOWN or len(pending) < _FEWEST_GAPS:
        return _matched(means, share, total, base, lowest)
    expected = max(usual + slope * max(r, 0) / _POORLY_KNOWN * (pending.mean() - usual), 0)
    share *= np.clip(expected / usual, 0.5, 1.25)
    return _matched(pending, share, expected * len(pending), base, lowest)
