"""What the candidates say about one sensor's gaps."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints

CUES = 3


class Evidence(NamedTuple):
    """The last axis of each part runs over the gaps.

    `fills` has a row per candidate, NaN where one has nothing to offer. `variance` is the error
    that the models expect, and `cues` are logarithms of what may make it larger. `distance` to
    the sensor's own readings is in units of their usual spacing. `isolation` is the share of the
    sensor's inputs that are missing too.
    """

    rows: Ints
    fills: Floats
    variance: Floats
    cues: Floats
    distance: Floats
    isolation: Floats

    def take(self, which: np.ndarray) -> "Evidence":
        return Evidence._make(part[..., which] for part in self)


class Trial(NamedTuple):
    """Hidden readings: the evidence for each, its sensor and its true value."""

    evidence: Evidence
    sensors: Ints
    truth: Floats

    @property
    def worth(self) -> Floats:
        """How much each counts: the cells of a long gap err together."""
        return 1 / np.maximum(self.evidence.distance / 2, 1)


def joined(parts: list[Evidence]) -> Evidence:
    return Evidence(*(np.concatenate(pieces, axis=-1) for pieces in zip(*parts, strict=True)))
