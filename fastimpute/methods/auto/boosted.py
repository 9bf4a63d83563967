"""Boosted trees for one number or one label, on inputs that are already binned."""

from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.boosting.bins import Codes, Singles
from fastimpute.kernels.boosting.growth import Splits
from fastimpute.kernels.boosting.rounds import Boosting, boost, sum_of_trees
from fastimpute.kernels.policy import Bools, Floats, Ints

_USUAL_EFFECT = 0.5
_LEADING, _MARGIN = 0.1, 0.1  # shares of the gains, and of an input's range


class BoostedTrees(NamedTuple):
    """The trees add to `start`: a number's mean, or the logarithms of the classes' shares.

    `gains` has each input's share of the gains of all splits.
    """

    splits: Annotated[Splits, "trees leaves-1 4", "0 <= ."]
    values: Annotated[Singles, "trees leaves outputs"]
    start: Annotated[Floats, "outputs"]
    gains: Annotated[Floats, "inputs"]

    def numbers(self, codes: Codes) -> Floats:
        """(rows,), for codes (inputs, rows)."""
        return np.asarray(sum_of_trees(codes, self.splits, self.values)[:, 0] + self.start[0])

    def chances(self, codes: Codes) -> Floats:
        """(rows, classes)"""
        scores = sum_of_trees(codes, self.splits, self.values) + self.start
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def effects(self, names: Sequence[str]) -> dict[str, float]:
        """The share of the gains of each of these names, on the scale of a standardised slope."""
        shares: dict[str, float] = {}
        for name, gain in zip(names, self.gains.tolist(), strict=True):
            shares[name] = shares.get(name, 0.0) + gain
        return {name: _USUAL_EFFECT * share for name, share in shares.items() if len(self.splits)}

    def check_state(self, sizes: Mapping[str, int]) -> None:
        if not 0 < self.values.shape[1] <= 256 or not len(self.start):
            raise ValueError("a tree has no output, no leaf or too many")
        if self.splits[..., 1].max(initial=0) >= len(self.gains):
            raise ValueError("a tree splits on an input that does not exist")


class Coverage(NamedTuple):
    """How far the leading inputs went in the fitted rows. Beyond that, trees are flat."""

    leading: Annotated[Ints, "leading", "0 <= ."]
    low: Annotated[Floats, "leading"]
    high: Annotated[Floats, "leading"]

    @classmethod
    def of(cls, trees: BoostedTrees, X: np.ndarray, is_number: Bools, rows: Ints) -> "Coverage":
        """X is (inputs, rows), and may stop short of the last inputs."""
        leading = np.flatnonzero((trees.gains[: len(X)] >= _LEADING) & is_number)
        seen = X[leading].take(rows, axis=1).astype(float)
        low, high = np.fmin.reduce(seen, axis=1), np.fmax.reduce(seen, axis=1)
        return cls(leading, low - _MARGIN * (high - low), high + _MARGIN * (high - low))

    def is_left(self, X: np.ndarray, rows: Ints) -> Bools:
        values = X.T[rows[:, None], self.leading]
        return np.asarray(((values < self.low) | (values > self.high)).any(axis=1))


def learn_trees(
    codes: Codes,
    is_label: Bools,
    y: Floats,
    rows: Ints,
    held_out: Ints,
    how: Boosting,
    rng: np.random.Generator,
    *,
    classes: int = 0,
    inputs: Ints | None = None,
) -> BoostedTrees:
    """Fit y in `rows` of codes (inputs, rows), and stop when the rows `held_out` gain no more.

    y holds numbers, or codes of two or more `classes`. Only the `inputs` are used, if given.
    """
    inputs = np.arange(len(codes)) if inputs is None else inputs
    order, chances = np.append(rng.permutation(rows), held_out), None
    if classes:
        counts = np.bincount(y[rows].astype(np.int64), minlength=classes) + 0.5
        start, target = np.log(counts / counts.sum()), y[order]
        chances = np.broadcast_to(np.exp(start), (len(order), classes))
    else:
        start = y[rows].mean(keepdims=True)
        target = y[order] - start
    taken, gains = codes[inputs].take(order, axis=1), np.zeros(len(codes))
    splits, values, own = boost(taken, is_label[inputs], target, chances, len(rows), how, rng)
    splits[..., 1], gains[inputs] = inputs[splits[..., 1]], own / (own.sum() + 1e-300)
    return BoostedTrees(splits, values, start, gains)


def mean_of(fits: Sequence[BoostedTrees]) -> BoostedTrees:
    """Of fits with the same inputs and the same number of leaves."""
    splits, values, starts, gains = zip(*fits, strict=True)
    shrunk = np.concatenate(values) / np.float32(len(fits))
    return BoostedTrees(np.concatenate(splits), shrunk, np.mean(starts, 0), np.mean(gains, 0))
