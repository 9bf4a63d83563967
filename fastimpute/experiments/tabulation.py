"""From the array of scores to the tables and notes of a `Comparison`.

On one table the methods are ranked by their means over masks, and across tables by mean rank.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments import statistics
from fastimpute.experiments.contenders import can_fill_new_rows
from fastimpute.experiments.results import CASE_COLUMNS, Comparison
from fastimpute.experiments.runner import Experiment, Scores
from fastimpute.experiments.statistics import mean_over_cases
from fastimpute.kernels.policy import Floats
from fastimpute.messages import Message, Option


def known_mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def ranked_values(experiment: Experiment, scores: Scores) -> Floats:
    """The metric as (cases, runs, methods), with none for a method that failed in every run."""
    return np.where(scores.errors.all(axis=(0, 1)), np.nan, scores.of(experiment.metric))


def _table_means(experiment: Experiment, values: Floats) -> Floats:
    """From (cases, runs, methods) to (tables, methods), with a table's cases weighed equally."""
    cases = np.array([list(map(known_mean, case.T)) for case in values])
    tables = np.array([case.table for case in experiment.cases])
    return np.array([list(map(known_mean, cases[tables == k].T)) for k in np.unique(tables)])


def _further_scores(experiment: Experiment, scores: Scores) -> dict[str, Any]:
    scoring = experiment.scoring
    hides_labels = not np.isnan(scores.of("pfc")).all()
    names = ["pfc"] * hides_labels + [metric.name for metric in scoring.custom]
    names += ["downstream"] * (scoring.downstream is not None)
    names += ["coverage", "width", "interval_score", "seconds"]
    methods = range(len(experiment.methods))
    columns = {
        name: np.array([known_mean(scores.of(name)[..., k]) for k in methods])
        for name in names
        if name != experiment.metric
    }
    unfilled = scores.of("unfilled").sum(axis=(0, 1)).astype(int)
    failed = np.count_nonzero(scores.errors, axis=(0, 1))
    return columns | {"unfilled": unfilled, "failed": failed}


def _ranking(experiment: Experiment, scores: Scores) -> dict[str, Any]:
    """The fields of `Comparison` that rank and test the methods."""
    sign = experiment.sign
    across_tables = len(experiment.datasets) > 1
    values = ranked_values(experiment, scores)
    means = _table_means(experiment, values)
    ranked = np.flatnonzero(~np.isnan(means).all(axis=0))
    means = means[~np.isnan(means[:, ranked]).any(axis=1)]  # only tables that score them all
    sample = means[None] if across_tables else values
    mean, low, high, _ = np.array([mean_over_cases(one) for one in np.moveaxis(sample, 2, 0)]).T
    names = np.array([method.name for method in experiment.methods], object)

    means = statistics.rounded(means)
    losses, others = sign * means[:, ranked, None], sign * means[:, None, ranked]
    places = (others < losses).sum(axis=2) + ((others == losses).sum(axis=2) + 1) / 2
    mean_rank, p_value = np.full((2, len(names)), np.nan)
    best = np.zeros(len(names), int)
    mean_rank[ranked] = list(map(known_mean, places.T))
    best[ranked] = (places == places.min(axis=1, keepdims=True, initial=np.inf)).sum(axis=0)
    order = ranked[np.lexsort((sign * mean[ranked], mean_rank[ranked]))]
    if across_tables:
        pairs = statistics.signed_rank_tests(means[:, order], names[order].tolist(), sign)
    else:
        pairs = statistics.paired_tests(values[..., order], names[order].tolist())
    if experiment.has_fixed_masks and not across_tables:
        low[:] = high[:] = pairs[["low", "high", "p_value"]] = np.nan
        pairs["significant"] = False
    p_value[order[1:]] = pairs["p_value"].to_numpy()[: len(order[1:])]  # those of the first method

    rank = np.where(np.isnan(mean_rank), np.nan, 1 + (mean_rank < mean_rank[:, None]).sum(axis=1))
    ranking = {"rank": pd.array(rank, "Int64"), "method": names}
    ranking |= {"mean_rank": mean_rank} if across_tables else {}
    ranking |= {"mean": mean, "low": low, "high": high, "p_value": p_value}
    ranking |= _further_scores(experiment, scores)
    ranks = {"method": names, "mean_rank": mean_rank, "best": best, "p_value": p_value}
    everyone = np.append(order, np.setdiff1d(np.arange(len(names)), order))
    return {
        "ranking": pd.DataFrame({name: column[everyone] for name, column in ranking.items()}),
        "pairs": pairs,
        "ranks": pd.DataFrame({name: column[order] for name, column in ranks.items()}),
        "friedman_p_value": statistics.friedman_test(places),
    }


def runs_table(experiment: Experiment, scores: Scores) -> pd.DataFrame:
    """A row per run. The frame reuses the memory of `scores`, so call this last."""
    cases, runs, methods = experiment.shape
    tables, patterns, rates = zip(*experiment.case_labels, strict=True)
    names = [method.name for method in experiment.methods]
    each_method = np.tile(np.arange(methods, dtype=np.int16), cases * runs)
    columns: dict[str, Any] = {
        "table": pd.Categorical(tables, list(dict.fromkeys(tables))).repeat(runs * methods),
        "pattern": pd.Categorical(patterns, list(dict.fromkeys(patterns))).repeat(runs * methods),
        "rate": np.repeat(rates, runs * methods),
        "run": np.tile(np.arange(runs).repeat(methods), cases),
        "method": pd.Categorical.from_codes(each_method, names),
    }
    columns |= {name: scores.of(name).ravel() for name in scores.columns}
    for name in ("hidden", "unfilled"):  # in place, since the frame keeps the whole array alive
        counts = columns[name].view(np.int64)
        counts[:] = columns[name]
        columns[name] = counts
    errors = pd.Categorical.from_codes(scores.errors.ravel(), list(scores.messages))
    columns["error"] = errors.reorder_categories(sorted(scores.messages))
    return pd.DataFrame(columns, copy=False)


def _summary(experiment: Experiment, scores: Scores) -> pd.DataFrame:
    rows = []
    ranked = ranked_values(experiment, scores)
    for case, label in zip(experiment.cases, experiment.case_labels, strict=True):
        for k, method in enumerate(experiment.methods):
            runs = np.s_[case.number, :, k]
            mean, *interval = mean_over_cases(ranked[runs][None])[:3]
            interval = [np.nan] * 2 if case.has_fixed_mask else interval
            counts = experiment.runs, np.count_nonzero(scores.errors[runs])
            seconds = known_mean(scores.of("seconds")[runs])
            rows.append((*label, method.name, mean, *interval, seconds, *counts))
    names = [*CASE_COLUMNS, "method", "mean", "low", "high", "seconds", "runs", "failed"]
    return pd.DataFrame(rows, columns=names)


def _notes(experiment: Experiment, scores: Scores, ranked: int) -> Iterator[str]:
    yield from (note for dataset in experiment.datasets for note in dataset.notes)
    messages = list(scores.messages)
    metric = experiment.metric
    for k, method in enumerate(experiment.methods):
        errors = scores.errors[..., k]
        if failed := np.count_nonzero(errors):
            fate = "so it is not ranked" if errors.all() else "which are scored as wholly unfilled"
            count = f"{failed:,} of {errors.size:,}"
            first = messages[errors[errors > 0][0]]
            yield f"{method.name} failed in {count} runs, {fate}. First: {first}"
        if unfilled := int(scores.of("unfilled")[..., k][errors == 0].sum()):
            yield (
                f"{method.name} left {unfilled:,} hidden cells unfilled. Each is scored as the "
                "worst guess."
            )
        if np.isnan(scores.of(metric)[..., k]).all() and not errors.all():
            yield f"{method.name} has no {metric}, so it is not ranked."
        if experiment.scoring.test_size and not can_fill_new_rows(method.imputer):
            yield f"{method.name} has no fit and transform, so it filled the test rows unaided."
    undefined = np.isnan(scores.of(experiment.metric)).all(axis=2)
    if undefined.any() and not undefined.all():
        yield f"{experiment.metric} is undefined on {undefined.sum():,} masks, which it leaves out."
    tables = len(experiment.datasets)
    pairs = math.comb(ranked, 2)
    # Wilcoxon's least p-value is 2 / 2^tables, and Holm multiplies it by the pairs.
    if pairs and 1 < tables < (
        needed := math.floor(math.log2(2 * pairs / (1 - statistics.LEVEL))) + 1
    ):
        yield (
            f"Each table counts once in the tests, and it takes {needed} to show a difference "
            f"among {ranked} methods. Compare on one table to test on it alone."
        )
    if experiment.has_fixed_masks and tables == 1:
        yield "A fixed mask is no sample of masks, so there are no intervals or tests."
    if scores.reused:
        yield f"Resumed: {scores.reused:,} of {scores.errors.size:,} runs were already done."
    if scores.unkept:
        names = ", ".join(scores.unkept)
        cause = f"Runs of {names} cannot resume, since your code may change. Give "
        yield Message(cause, Option("version_key"), ", and change it whenever that code does.")


def tabulate(experiment: Experiment, scores: Scores) -> Comparison:
    # A failed run is scored with the worst bounds. Undo that for methods that never give any.
    has_bounds = ((scores.errors == 0) & ~np.isnan(scores.of("coverage"))).any(axis=(0, 1))
    custom = [metric.name for metric in experiment.scoring.custom if metric.needs_bounds]
    for name in ("coverage", "interval_score", *custom):
        scores.of(name)[..., ~has_bounds] = np.nan
    ranked = _ranking(experiment, scores)
    return Comparison(
        **ranked,
        summary=_summary(experiment, scores),
        notes=tuple(_notes(experiment, scores, len(ranked["ranks"]))),
        runs=runs_table(experiment, scores),
        metric=experiment.metric,
        settings=dict(experiment.settings),
        greater_is_better=experiment.greater_is_better,
    )
