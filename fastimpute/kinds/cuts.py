"""Turn predicted means of an intermittent column into zeros and amounts with the same total."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats

_WET_RATIOS = np.linspace(0.7, 1.6, 7)  # fills that are on, for each reading that is
_KEPT = 0.985  # of the total, with which a cut needs no amends; those cost a turbine 17% in RMSE
_WELL_KNOWN = 0.7  # the correlation of means and readings, from which their level is believed
_EXACT = 0.9  # the same, from which all that a cut takes away is noise
_FEWEST_GAPS = 50
_MOST_RAISED = 2.0  # times the gaps' means, or hidden readings like them: summer is owed no snow


class Cut(NamedTuple):
    """A mean under `least` is off. The others give `base` + `gain` × mean."""

    least: float
    gain: float = 1.0
    base: float = 0.0

    def fills(self, means: Floats, lowest: float) -> Floats:
        return np.maximum(self.base + self.gain * means, lowest) * (means >= self.least)


def _plain(means: Floats, share: float, lowest: float) -> Cut:
    """The cut that leaves a `share` of the means on."""
    least = np.quantile(means, 1 - min(share, float(np.mean(means > 0))), method="higher")
    return Cut(max(float(least), lowest / 4))


def _amended(means: Floats, share: float, total: float, gain: float, lowest: float) -> Cut:
    """What the cut takes from the `total` is spread evenly, or a burst would grow with it."""
    cut = _plain(means, share, lowest)._replace(gain=gain)
    for _ in range(3):  # the lowest value bends the total
        lacking = total - cut.fills(means, lowest).sum()
        cut = cut._replace(base=cut.base + float(lacking / max(np.sum(means >= cut.least), 1)))
    return cut


def best_cut(means: Floats, truth: Floats, pending: Floats, usual: float, lowest: float) -> Cut:
    """Of the cuts that are on about as often as the `truth` and hold the total, that with the
    least RMSE × MAE.

    Where the means say little of the timing, no plain cut holds the total, and their own level is
    mostly noise too. It is then drawn toward the `usual` reading, and the cut is set on the means
    of the real gaps, which are `pending`.
    """

    def best(cuts: Iterable[Cut]) -> Cut:
        errors = {cut: np.abs(cut.fills(means, lowest) - truth) for cut in cuts}
        return min(errors, key=lambda cut: np.sqrt(np.mean(errors[cut] ** 2)) * errors[cut].mean())

    shares, total = np.mean(truth > 0) * _WET_RATIOS, means.clip(0).sum()
    plain = [_plain(means, share, lowest) for share in shares]
    if holding := [cut for cut in plain if means[means >= cut.least].sum() >= _KEPT * total]:
        return best(holding)
    apart = means - means.mean()
    r = apart @ truth / (len(truth) * apart.std() * truth.std() + 1e-300)
    if r >= _EXACT:
        return best(plain)
    slope = float(np.clip(r * truth.std() / (apart.std() + 1e-300), 0.1, 1))
    cut = best(_amended(means, share, truth.sum(), slope, lowest) for share in shares)
    if len(pending) < _FEWEST_GAPS:
        return cut
    expected = max(usual + slope * np.clip(r / _WELL_KNOWN, 0, 1) * (pending.mean() - usual), 0)
    if len(alike := truth[means <= pending.max()]) >= _FEWEST_GAPS:
        expected = min(expected, _MOST_RAISED * min(alike.mean(), pending.clip(0).mean()))
    share = np.mean(means >= cut.least) * min(expected / usual, 1.25)
    return _amended(pending, share, expected * len(pending), slope, lowest)
