"""Hide readings of a complete frame, and score what comes back."""

import numpy as np


def points(frame, share=0.1, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def runs(frame, length, count=3, seed=0):
    rng, hidden = np.random.default_rng(seed), np.zeros(frame.shape, bool)
    for column in hidden.T:
        for start in rng.integers(1, len(frame) - length, count):
            column[start : start + length] = True
    return frame.mask(hidden)


def error(filled, truth, gappy):
    scaled = ((filled[truth.columns] - truth) / truth.std()).to_numpy()
    return np.sqrt(np.mean(scaled[gappy[truth.columns].isna()] ** 2))


def coverage(result, truth, gappy):
    lower, upper = result.lower[truth.columns], result.upper[truth.columns]
    return ((lower <= truth) & (truth <= upper)).to_numpy()[gappy[truth.columns].isna()].mean()
