"""How large the blend's error is in each gap, learnt from hidden readings."""

from dataclasses import dataclass

import numpy as np

from fastimpute.imputers.auto.blend import memberships
from fastimpute.imputers.auto.evidence import Evidence, Trial
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.tables.normal import normal_quantile

_MISSED = np.geomspace(0.95, 0.002, 25)  # the shares outside the stored quantiles
_NORMAL = np.array([normal_quantile(1 - missed) for missed in _MISSED])
_WORST = 16.0  # a squared error counts up to this many variances


@dataclass
class Calibration:
    """The error's log variance is the models' own, plus `slopes` times `signs`, plus the sensor's
    `offsets` (short and long gaps). `quantiles` of |error| / SD are (KINDS, levels).
    """

    slopes: Floats
    offsets: Floats
    quantiles: Floats

    def errors(self, evidence: Evidence, values: Floats, sensors: Ints | int) -> Floats:
        """The expected error (SD) of each blended value."""
        short, long = self.offsets[:, sensors]
        log = self.slopes @ _signs(evidence, values) + short + (long - short) * _depth(evidence)
        return np.asarray(np.sqrt(evidence.variance * np.exp(log)))

    def factors(self, level: float) -> Floats:
        """Half the width of the bounds, in SDs, for each kind of gap."""
        z = normal_quantile(level)
        ratios = self.quantiles / _NORMAL
        return z * np.array([np.interp(z, _NORMAL, row) for row in ratios])


def _depth(evidence: Evidence) -> Floats:
    return np.minimum(np.log(np.maximum(evidence.distance, 1)) / np.log(40), 1)


def _signs(evidence: Evidence, values: Floats) -> Floats:
    """What may foretell a large error, such as candidates that disagree; again times depth."""
    apart = np.square(evidence.fills - values) / evidence.variance
    depth, isolation = _depth(evidence), evidence.isolation
    plain = np.vstack(
        [
            np.ones(len(values)),
            evidence.cues,
            np.log1p(apart.mean(axis=0)),
            np.log1p(4 * apart[-2:].sum(axis=0)),
            isolation,
        ]
    )
    return np.vstack([plain, plain * (depth - 0.3), depth * (1 - depth)])


def _weighted_quantiles(z: Floats, weights: Floats, prior: Floats, prior_count: float) -> Floats:
    """Quantiles of the sorted z, drawn toward `prior` where few cells lie beyond them."""
    total = weights.sum()
    places = np.searchsorted(np.cumsum(weights), (1 - _MISSED) * (total + 1))
    beyond = total * np.minimum(_MISSED, 0.1)
    own = z[np.minimum(places, len(z) - 1)]
    return np.maximum.accumulate((beyond * own + prior_count * prior) / (beyond + prior_count))


def learn_calibration(trial: Trial, values: Floats, sensors: int) -> Calibration:
    """Fit by Fisher scoring on a normal likelihood, then read the quantiles off the result."""
    X, depth, worth = _signs(trial.evidence, values), _depth(trial.evidence), trial.worth
    squares = np.square(values - trial.truth) / trial.evidence.variance
    slopes, offsets = np.zeros(len(X)), np.zeros((2, sensors))
    ridge = np.full(len(X), 100.0)
    ridge[0] = 1.0
    information = np.linalg.inv((X * worth) @ X.T + np.diag(ridge))
    ends, owner = np.array([1 - depth, depth]), trial.sensors
    stiffness = np.array([[1.5, -1], [-1, 1.5]]) * 25.0
    own_information = np.array(
        [[np.bincount(owner, worth * a * b, sensors) for a in ends] for b in ends]
    ).T

    def ratios() -> Floats:
        return np.asarray(squares / np.exp(slopes @ X + (offsets[:, owner] * ends).sum(axis=0)))

    for _ in range(6):
        score = worth * (np.minimum(ratios(), _WORST) - 1)
        step = information @ (X @ score - ridge * slopes)
        slopes += step / max(np.abs(step @ X).max() / 4, 1)
        score = worth * (np.minimum(ratios(), _WORST) - 1)
        pull = np.array([np.bincount(owner, score * end, sensors) for end in ends])
        pull -= stiffness @ offsets
        step = np.linalg.solve(own_information + stiffness, pull.T[..., None])[..., 0].T
        offsets += step.clip(-1, 1)
    z = np.sqrt(ratios())
    order = np.argsort(z)
    z, shares = z[order], (memberships(trial.evidence) * worth)[:, order]
    common = _weighted_quantiles(z, shares.sum(axis=0), 1.15 * _NORMAL, 3.0)
    quantiles = np.array([_weighted_quantiles(z, share, common, 5.0) for share in shares])
    # The fit has seen these errors, and the fewer they are the more it flatters itself.
    caution = 1 + 1.2 / np.sqrt(shares.sum(axis=1, keepdims=True) + 30)
    return Calibration(slopes, offsets, quantiles * caution)
