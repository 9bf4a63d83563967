"""Which sensors say most about each other."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.series import tuning
from fastimpute.kernels.series.features import TRAILING
from fastimpute.methods.auto.series.panel import Panel


class Neighbours(NamedTuple):
    """Each sensor's inputs, best first, as (sensors, inputs), and the share of each; 0 if unusable.

    An input `outlasts` the sensor if it is in service during the sensor's long outages.
    """

    inputs: Ints
    shares: Floats
    outlasts: Bools


def correlations(series: Floats) -> Floats:
    """Among the rows of `series` (sensors, rows)."""
    centred = series - series.mean(axis=1, keepdims=True)
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred) / series.shape[1])[:, None] + 1e-12
    np.clip(centred, -tuning.CORRELATION_CAP, tuning.CORRELATION_CAP, out=centred)
    return centred @ centred.T / series.shape[1]


def _often_with(rows: Bools, in_service: Bools, share: float) -> Bools:
    """Which inputs serve in a sensor's `rows` at least `share` as often as the best one does."""
    counts = rows.astype(np.float32) @ in_service.T.astype(np.float32)
    np.fill_diagonal(counts, 0)
    best = counts.max(axis=1)
    best[best < tuning.BLACKOUT * rows.sum(axis=1)] = 0
    return np.asarray(counts >= share * best[:, None])


def rank_neighbours(panel: Panel) -> Neighbours:
    """Rank by the size of ridge coefficients among the best correlated, with drivers first.

    Both the sensors' levels count, and their swings about a trailing mean. Coefficients, unlike
    correlations, pass over an input that only repeats another.
    """
    p, is_driver = len(panel.origin), panel.table.is_driver[panel.origin]
    levels = correlations(panel.inputs)
    swings = correlations(panel.features(np.arange(p))[..., TRAILING + 1])
    reach = panel.reach.T
    in_service = reach <= (tuning.LAPSE * panel.layout.spacing[panel.origin, None]).astype("f4")
    # The fills of a dead input come from the sensor itself, and would pass for its best guide.
    usable = (_often_with(reach == 0, in_service, tuning.SERVICE) | is_driver) & ~panel.siblings
    outlasts = _often_with(~in_service, in_service, tuning.OUTAGE_SERVICE) | is_driver
    size, own = min(p - 1, tuning.SHORTLIST), np.arange(p)[:, None]
    # The first two terms sum to under 4, so being usable counts most, and then being a driver.
    closeness = np.abs(levels) + np.abs(swings) + 4 * is_driver + 8 * usable
    np.fill_diagonal(closeness, -1)
    short = np.sort(np.argpartition(-closeness, size, axis=1)[:, :size], axis=1)
    score, usable = np.zeros(short.shape), usable[own, short]
    for r, ridge in ((levels, tuning.LEVEL_RIDGE), (swings, tuning.SWING_RIDGE)):
        among = r[short[:, :, None], short[:, None, :]]
        among[:, range(size), range(size)] += np.where(usable, ridge, 1e9)
        weight = np.abs(np.linalg.solve(among, r[own, short][..., None])[..., 0]) + 1e-9
        score += weight / (2 * weight.sum(axis=1, keepdims=True))
    score *= usable
    # Rounding lets twin inputs tie in any unit.
    order = np.argsort(-np.round(score + is_driver[short] + usable, 6), axis=1, kind="stable")
    return Neighbours(short[own, order], score[own, order], outlasts[own, short[own, order]])


def group_sensors(panel: Panel, sensors: Ints, largest: int) -> list[Ints]:
    """Split `sensors` into equal groups, each gathered around the one closest to those left."""
    if len(sensors) <= largest:
        return [sensors] if len(sensors) else []
    groups: list[Ints] = []
    closeness = np.abs(correlations(panel.inputs))
    pull = closeness[np.ix_(sensors, sensors)].sum(axis=1)
    for left in range(-(-len(sensors) // largest), 0, -1):
        order = np.argsort(-closeness[sensors[np.argmax(pull)], sensors], kind="stable")
        taken, kept = np.split(order, [-(-len(sensors) // left)])
        groups.append(np.sort(sensors[taken]))
        sensors = sensors[kept]
        pull = pull[kept] - closeness[np.ix_(sensors, groups[-1])].sum(axis=1)
    return groups
