"""Rank the methods: on one table by their means over masks, and across tables by mean rank."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fastimpute.experiments.experiment import Experiment
from fastimpute.experiments.runner import Scores
from fastimpute.experiments.statistics import (
    friedman_test,
    mean_over_cases,
    paired_tests,
    rounded,
    signed_rank_tests,
)
from fastimpute.kernels.policy import Floats


class Ranked(NamedTuple):
    """The fields of `Comparison` with these names."""

    ranking: pd.DataFrame
    pairs: pd.DataFrame
    ranks: pd.DataFrame
    friedman_p_value: float


def known_mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def ranked_values(experiment: Experiment, scores: Scores) -> Floats:
    """The metric as (cases, runs, methods), with none for a method that failed in every run."""
    return np.where(scores.errors.all(axis=(0, 1)), np.nan, scores.of(experiment.metric))


def _table_means(experiment: Experiment, values: Floats) -> Floats:
    """From (cases, runs, methods) to (tables, methods), with a table's cases weighed equally."""
    cases = pd.DataFrame([list(map(known_mean, case.T)) for case in values])
    return cases.groupby(np.array([case.table for case in experiment.cases])).mean().to_numpy()


def _further_scores(experiment: Experiment, scores: Scores) -> pd.DataFrame:
    scoring, hides_labels = experiment.scoring, not np.isnan(scores.of("pfc")).all()
    names = ["pfc"] * hides_labels + [metric.name for metric in scoring.own]
    names += ["downstream"] * (scoring.downstream is not None)
    names += ["coverage", "width", "interval_score", "seconds"]
    methods = range(len(experiment.methods))
    columns = {
        name: [known_mean(scores.of(name)[..., k]) for k in methods]
        for name in names
        if name != experiment.metric
    }
    unfilled = scores.of("unfilled").sum(axis=(0, 1)).astype(int)
    failed = np.count_nonzero(scores.errors, axis=(0, 1))
    return pd.DataFrame(columns | {"unfilled": unfilled, "failed": failed})


def rank_methods(experiment: Experiment, scores: Scores) -> Ranked:
    sign, across_tables = experiment.sign, len(experiment.datasets) > 1
    values = ranked_values(experiment, scores)
    means = _table_means(experiment, values)
    ranked = np.flatnonzero(~np.isnan(means).all(axis=0))
    means = means[~np.isnan(means[:, ranked]).any(axis=1)]  # only tables that score them all
    sample = means[None] if across_tables else values
    ranking = pd.DataFrame([mean_over_cases(sample[..., k]) for k in range(values.shape[2])])
    ranking.insert(0, "method", [method.name for method in experiment.methods])

    means = rounded(means)
    places = pd.DataFrame(sign * means)[ranked].rank(axis=1)
    keys = pd.DataFrame({"mean_rank": places.mean(), "mean": sign * ranking["mean"]}).loc[ranked]
    order = keys.sort_values(["mean_rank", "mean"], kind="stable").index
    names = ranking["method"][order].tolist()
    if across_tables:
        pairs = signed_rank_tests(means[:, order], names, sign)
        ranking.insert(1, "mean_rank", keys["mean_rank"])
    else:
        pairs = paired_tests(values[..., order], names)
    if experiment.has_fixed_masks and not across_tables:
        ranking[["low", "high"]] = pairs[["low", "high", "p_value"]] = np.nan
        pairs["significant"] = False

    # The pairs of the first method come first.
    ranking["p_value"] = pd.Series(pairs["p_value"][: len(order[1:])].to_numpy(), order[1:])
    ranking.insert(0, "rank", keys["mean_rank"].rank(method="min").astype("Int64"))
    best = places.eq(places.min(axis=1), axis=0).sum()
    ranks = ranking.assign(mean_rank=keys["mean_rank"], best=best).loc[order].astype({"best": int})
    ranking = ranking.join(_further_scores(experiment, scores))
    return Ranked(
        ranking.loc[order.append(ranking.index.difference(order))].reset_index(drop=True),
        pairs,
        ranks[["method", "mean_rank", "best", "p_value"]].reset_index(drop=True),
        friedman_test(places.to_numpy()),
    )
