"""Hide more readings, learn every candidate afresh, and see how each does on them."""

import numpy as np

from fastimpute.imputers.auto.blend import completed
from fastimpute.imputers.auto.candidates import Candidates, Plan
from fastimpute.imputers.auto.evidence import Evidence, Trial, joined
from fastimpute.imputers.auto.holdout import fold_count, hide
from fastimpute.imputers.auto.rowwise import TRIAL_FOREST
from fastimpute.kernels.policy import Floats
from fastimpute.tables.axis import Axis

FEWEST_TRIED = 6


def _fold(
    plan: Plan, values: Floats, axis: Axis, rng: np.random.Generator, n_jobs: int | None
) -> list[Evidence]:
    hidden = hide(np.isnan(values), plan.is_driver, plan.series, rng)
    gappy, seed, prior = np.where(hidden, np.nan, values), int(rng.integers(2**31)), plan.prior

    def keep_hidden(j: int, evidence: Evidence) -> Evidence:
        offered = np.isfinite(evidence.fills).any(axis=0)
        evidence = evidence.take(np.flatnonzero(hidden[evidence.rows, j] & offered))
        return evidence._replace(fills=completed(evidence.fills, prior))

    return Candidates.learn(plan, gappy, axis, TRIAL_FOREST, seed, n_jobs).each(keep_hidden)


def try_candidates(
    plan: Plan, values: Floats, axis: Axis, seed: int, n_jobs: int | None
) -> Trial | None:
    """The hidden readings of all folds, sorted by sensor; None if there were too few."""
    numbers, rng = np.flatnonzero(plan.n_labels == 0), np.random.default_rng(seed)
    if not len(numbers):
        return None
    folds = [_fold(plan, values, axis, rng, n_jobs) for _ in range(fold_count(np.isnan(values)))]
    parts = [part for sensor in zip(*folds, strict=True) for part in sensor]
    sensors = np.repeat(np.repeat(numbers, len(folds)), [len(part.rows) for part in parts])
    evidence = joined(parts)
    trial = Trial(evidence, sensors, values[evidence.rows, sensors])
    return trial if len(sensors) >= FEWEST_TRIED else None
