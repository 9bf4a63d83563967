"""How far a column's forest errs on readings it did not see.

A score is an error divided by the disagreement of the trees at that row, so that bounds are wide
where the trees are unsure.
"""

from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import stdtrit

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.threads import ThreadPool
from fastimpute.kernels.trees.forest import Task
from fastimpute.kernels.trees.splits import Indices, Singles
from fastimpute.models.forest import grow_forest, vote_shares

_BLOCKS = 5
_FEWEST_IN_A_BLOCK = 8
# A few trees can agree by chance, so this share of the usual disagreement is always added.
_FLOOR = 0.2
_NONE = np.empty(0)


class Errors(NamedTuple):
    """`error` is the out-of-bag RMSE, or for labels the share that is wrong.

    `near` holds the sorted scores of the out-of-bag rows, and `far` those of readings held out in
    whole blocks, if that was measured.
    """

    error: float
    floor: float = 0.0
    near: Annotated[Floats, "_"] = _NONE
    far: Annotated[Floats, "_"] = _NONE


def errors_out_of_bag(
    answers: Singles, unseen: Bools, y: Singles, n_labels: int
) -> tuple[Errors, Floats]:
    """Score the `answers` (trees, rows) for y, from the trees to which each row was `unseen`.

    Also returns those trees' predictions, which are NaN for a row that every tree drew.
    """
    counts = np.count_nonzero(unseen, axis=0)
    predicted, out = np.full(len(y), np.nan), counts > 0
    if not out.any():
        return Errors(np.nan), predicted
    if not out.all():
        answers, unseen, y, counts = answers[:, out], unseen[:, out], y[out], counts[out]
    if n_labels:
        predicted[out] = vote_shares(answers, n_labels, unseen).argmax(axis=1)
        return Errors(float(np.mean(predicted[out] != y))), predicted
    misses = (answers - y) * unseen
    miss = misses.sum(axis=0).astype(np.float64) / counts
    variance = np.maximum(np.einsum("tr,tr->r", misses, misses) / counts - miss**2, 0)
    mse, predicted[out] = float(miss @ miss) / len(y), y + miss
    floor = _FLOOR * max(float(variance.mean()), 0.5 * mse, 1e-12)
    return Errors(mse**0.5, floor, np.sort(np.abs(miss) / np.sqrt(variance + floor))), predicted


def errors_in_blocks(
    errors: Errors, task: Task, n_labels: Ints, seeds: Ints, probes: Indices, pool: ThreadPool
) -> Errors:
    """Add `far`. In a series, a row out of the bag has near twins in it; a long gap has none."""
    if len(probes) < _BLOCKS * _FEWEST_IN_A_BLOCK:
        return errors
    scores, seeds = [], seeds[: max(len(seeds) // _BLOCKS, 10)]
    for block in np.array_split(probes, _BLOCKS):
        rest = task.training[(task.training < block[0]) | (task.training > block[-1])]
        _, answers = grow_forest(task._replace(training=rest), n_labels, seeds, pool, block)
        miss = answers.mean(axis=0) - task.y[block]
        scores.append(np.abs(miss) / np.sqrt(answers.var(axis=0) + errors.floor))
    return errors._replace(far=np.sort(np.concatenate(scores)).astype(np.float64))


def _quantile(scores: Floats, level: float) -> float:
    """The score that a new one stays below with probability `level`."""
    n = len(scores)
    rank = level * (n + 1)
    if rank <= n:
        return float(np.interp(rank, np.arange(n + 1), np.append(0, scores)))
    if not n:
        return np.nan
    # Too few to count it off, so Student's t stands in.
    return float(max(scores[-1], stdtrit(n, 0.5 + level / 2) * np.sqrt(np.mean(scores**2))))


def margins(errors: Errors, variance: Floats, remoteness: Floats | float, level: float) -> Floats:
    """Half-widths of bounds, where the trees differ by `variance`.

    `remoteness` runs from 0 for a gap among the readings learnt from to 1 for one far from them.
    """
    near = _quantile(errors.near, level)
    far = max(near, _quantile(errors.far, level)) if len(errors.far) else near
    return np.asarray((near + remoteness * (far - near)) * np.sqrt(variance + errors.floor))
