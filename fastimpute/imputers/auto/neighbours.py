"""Which sensors say most about each other."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints

_SHORTLIST = 40


class Ranking(NamedTuple):
    """Each sensor's inputs, best first, as (sensors, inputs), and the share of each."""

    inputs: Ints
    shares: Floats


def correlations(rows: Floats) -> Floats:
    centred = rows - rows.mean(axis=0)
    centred /= centred.std(axis=0) + 1e-12
    # The cap keeps one shared spike from making two sensors look alike.
    np.clip(centred, -4, 4, out=centred)
    return centred.T @ centred / len(rows)


def rank_inputs(levels: Floats, swings: Floats, usable: Bools, is_driver: Bools) -> Ranking:
    """Rank by the size of ridge coefficients among the best correlated, with drivers first.

    `levels` and `swings` correlate the sensors and their departures from a trailing mean.
    Coefficients, unlike correlations, pass over an input that only repeats another. An input
    that is not `usable` (sensors, inputs) comes last, with no share.
    """
    p = len(levels)
    size, own = min(p - 1, _SHORTLIST), np.arange(p)[:, None]
    likeness = np.abs(levels) + np.abs(swings) + 4 * is_driver + 8 * usable
    np.fill_diagonal(likeness, -1)
    short = np.sort(np.argpartition(-likeness, size, axis=1)[:, :size], axis=1)
    score, usable = np.zeros(short.shape), usable[own, short]
    for r, ridge in ((levels, 0.01), (swings, 0.1)):
        among = r[short[:, :, None], short[:, None, :]] + np.where(usable, ridge, 1e9)[
            ..., None
        ] * np.eye(size)
        weight = np.abs(np.linalg.solve(among, r[own, short][..., None])[..., 0]) + 1e-9
        score += weight / (2 * weight.sum(axis=1, keepdims=True))
    score *= usable
    # Rounding lets twin inputs tie in any unit.
    order = np.argsort(-np.round(score + is_driver[short] + usable, 6), axis=1, kind="stable")
    return Ranking(short[own, order], score[own, order])


def group_sensors(likeness: Floats, sensors: Ints, largest: int) -> list[Ints]:
    """Split `sensors` into equal groups, each gathered around the one most like those left."""
    groups: list[Ints] = []
    pull = likeness[np.ix_(sensors, sensors)].sum(axis=1)
    for left in range(-(-len(sensors) // largest), 0, -1):
        order = np.argsort(-likeness[sensors[np.argmax(pull)], sensors], kind="stable")
        taken, kept = np.split(order, [-(-len(sensors) // left)])
        groups.append(np.sort(sensors[taken]))
        sensors = sensors[kept]
        pull = pull[kept] - likeness[np.ix_(sensors, groups[-1])].sum(axis=1)
    return groups
