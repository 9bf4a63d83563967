"""The weight of each candidate, by sensor and kind of gap, learnt from hidden readings."""

import numpy as np

from fastimpute.imputers.auto.evidence import Evidence, Trial
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.series.simplex import simplex_weights

KINDS = 8  # four distances from a reading, each with the inputs present or missing too
_DISTANCES = np.log([1, 4, 16, 64])
# The pull of the prior on all sensors' weights, and of those on one sensor's, in squared errors.
# The errors of a series come in clusters, so they say less about a sensor.
_COMMON, _OWN, _OWN_IN_SERIES = 10.0, 15.0, 100.0


def memberships(evidence: Evidence) -> Floats:
    """(KINDS, gaps), summing to 1. They change smoothly, so a fill has no jump inside a gap."""
    place = np.interp(np.log(np.maximum(evidence.distance, 1)), _DISTANCES, np.arange(4))
    by_distance = np.maximum(1 - np.abs(place - np.arange(4)[:, None]), 0)
    alone = evidence.isolation**2
    return np.concatenate([by_distance * (1 - alone), by_distance * alone])


def completed(fills: Floats, prior: Floats) -> Floats:
    """Let the other candidates stand in for one that has nothing to offer."""
    offered = np.isfinite(fills)
    if offered.all():
        return fills
    with np.errstate(invalid="ignore"):
        others = prior @ np.where(offered, fills, 0) / (prior @ offered)
    return np.where(offered, fills, others)


def cell_weights(weights: Floats, sensors: Ints, evidence: Evidence) -> Floats:
    """(candidates, gaps), for gaps of many sensors."""
    return np.asarray(np.einsum("gkc,kg->cg", weights[sensors], memberships(evidence)))


def learn_weights(trial: Trial, prior: Floats, sensors: int, in_order: bool) -> Floats:
    """(sensors, KINDS, candidates). The trial must be sorted by sensor.

    Errors count in units of the expected error, and a wild one no more than two such units.
    """
    errors = (trial.evidence.fills - trial.truth) / np.sqrt(trial.evidence.variance)
    shares = memberships(trial.evidence) * trial.worth
    usual = np.minimum(np.square(prior @ errors), np.square(errors).mean(axis=0))
    products = np.zeros((sensors, KINDS, len(prior), len(prior)))
    starts = np.searchsorted(trial.sensors, np.arange(sensors + 1))
    for j in np.flatnonzero(np.diff(starts)):
        own = slice(starts[j], starts[j + 1])
        unit = np.average(np.minimum(usual[own], 25 * usual[own].mean()), weights=trial.worth[own])
        tamed = errors[:, own] / np.sqrt(unit + usual[own] / 4 + 1e-12)
        products[j] = (shares[:, None, own] * tamed) @ tamed.T
    common = simplex_weights(products.sum(axis=0), prior, _COMMON)
    return simplex_weights(products, common, _OWN_IN_SERIES if in_order else _OWN)
