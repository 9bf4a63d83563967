"""How large the blend's error is in each gap, learnt from hidden readings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.series.blend import CLASSES, SIGNS, Blended
from fastimpute.methods.auto import tuning
from fastimpute.tables.normal import normal_quantile

_MISSED = np.geomspace(0.95, 0.002, 25)  # the shares outside the stored quantiles
_NORMAL = np.array([normal_quantile(1 - missed) for missed in _MISSED])


@dataclass
class Calibration:
    """The error's log variance is the blend's own, plus `slopes` times its signs, plus the column's
    `offsets` (short and long gaps). `quantiles` are those of |error| / SD in each class of gap.
    """

    slopes: Annotated[Floats, "15"]
    offsets: Annotated[Floats, "2 columns"]
    quantiles: Annotated[Floats, "8 25"]

    @classmethod
    def neutral(cls, columns: int) -> "Calibration":
        """Takes the blend's variance as it is."""
        return cls(np.zeros(SIGNS), np.zeros((2, columns)), np.tile(_NORMAL, (CLASSES, 1)))

    def variance(self, blended: Blended, columns: Ints) -> Floats:
        short, long = self.offsets.take(columns, axis=1)
        log = blended.signs @ self.slopes + short + (long - short) * blended.depth
        return np.asarray(blended.variance * np.exp(log))

    def factors(self, z: float) -> Floats:
        """For each class, half the width in SDs of the bounds that z normal SDs stand for."""
        if z not in self._factors:
            self._factors[z] = z * np.array(
                [np.interp(z, _NORMAL, q) for q in self.quantiles / _NORMAL]
            )
        return self._factors[z]

    @cached_property
    def _factors(self) -> dict[float, Floats]:
        return {}


def _weighted_quantiles(z: Floats, weights: Floats, prior: Floats, pull: float) -> Floats:
    """Quantiles of the sorted z, drawn toward `prior` where few cells lie beyond them."""
    total = weights.sum()
    places = np.searchsorted(np.cumsum(weights), (1 - _MISSED) * (total + 1))
    beyond = total * np.minimum(_MISSED, 0.1)
    own = z[np.minimum(places, len(z) - 1)]
    return np.maximum.accumulate((beyond * own + pull * prior) / (beyond + pull))


def learn_calibration(
    blended: Blended, truth: Floats, weight: Floats, owner: Ints, columns: int
) -> Calibration:
    """Fit by Fisher scoring on a normal likelihood, then read the quantiles off the result.

    Each error counts by its `weight`, and belongs to the column `owner`.
    """
    model, X, ends = Calibration.neutral(columns), blended.signs, (1 - blended.depth, blended.depth)
    squares = np.square(blended.mean - truth)
    ridge = np.append(1.0, np.full(SIGNS - 1, tuning.SLOPE_RIDGE))
    inverse = np.linalg.inv((X.T * weight) @ X + np.diag(ridge))
    stiffness = tuning.OFFSET_RIDGE * np.eye(2) + tuning.OFFSET_TIE * np.array([[1, -1], [-1, 1]])
    information = np.array(
        [[np.bincount(owner, weight * a * b, columns) for a in ends] for b in ends]
    )
    own_inverse = np.linalg.inv(information.T + stiffness)

    def score() -> Floats:
        return weight * (
            np.minimum(squares / model.variance(blended, owner), tuning.WORST_ERROR) - 1
        )

    for _ in range(tuning.SCORING_STEPS):
        step = inverse @ (score() @ X - ridge * model.slopes)
        model.slopes += step / max(np.abs(X @ step).max() / 4, 1)  # no variance jumps e⁴-fold
        scores = score()
        pull = [
            np.bincount(owner, scores * end, columns) for end in ends
        ] - stiffness @ model.offsets
        model.offsets += np.einsum("jab,bj->aj", own_inverse, pull).clip(-1, 1)
    z = np.sqrt(squares / model.variance(blended, owner))
    order = np.argsort(z)
    z, weight, prior = z[order], weight[order], tuning.HEAVY_TAILS * _NORMAL
    common = _weighted_quantiles(z, weight, prior, tuning.COMMON_QUANTILE_PULL)
    for k, share in enumerate(blended.classes.take(order, axis=0).T * weight):
        # The fit has seen these errors, and the fewer they are the more it flatters itself.
        optimism = 1 + tuning.OPTIMISM / np.sqrt(share.sum() + tuning.OPTIMISM_ERRORS)
        model.quantiles[k] = optimism * _weighted_quantiles(
            z, share, common, tuning.CLASS_QUANTILE_PULL
        )
    return model
