"""From the array of scores to the tables and notes of a `Comparison`.

On one table the methods are ranked by their means over masks, and across tables by mean rank.
"""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments import statistics
from fastimpute.experiments.contenders import can_fill_new_rows
from fastimpute.experiments.masking import is_fixed
from fastimpute.experiments.results import CASE_COLUMNS, Comparison
from fastimpute.experiments.runner import Scores
from fastimpute.experiments.scoring import BOUND_SCORES
from fastimpute.experiments.statistics import mean_over_cases
from fastimpute.kernels.policy import Floats
from fastimpute.messages import Message, Option


def _further_scores(scores: Scores) -> dict[str, Any]:
    scoring = scores.experiment.scoring
    hides_labels = not np.isnan(scores.of("pfc")).all()
    names = [*["pfc"] * hides_labels, *scoring.further, *BOUND_SCORES, "seconds"]
    columns = {n: np.nanmean(scores.of(n), axis=(0, 1)) for n in names if n != scoring.metric}
    unfilled = scores.of("unfilled").sum(axis=(0, 1)).astype(int)
    return columns | {"unfilled": unfilled, "failed": np.count_nonzero(scores.errors, axis=(0, 1))}


def _ranking(scores: Scores, values: Floats, is_sample: bool) -> dict[str, Any]:
    """The fields of `Comparison` that rank the methods by `values`, and test them on a sample."""
    sign, tables = scores.experiment.scoring.sign, len(scores.experiment.datasets)
    names = np.array([method.name for method in scores.experiment.methods], object)
    means = np.nanmean(np.nanmean(values, axis=1).reshape(tables, -1, len(names)), axis=1)
    ranked = np.flatnonzero(~np.isnan(means).all(axis=0))
    means = means[~np.isnan(means[:, ranked]).any(axis=1)]  # only tables that score them all
    sample = means[None] if tables > 1 else values
    mean, low, high, _ = np.array([mean_over_cases(one) for one in np.moveaxis(sample, 2, 0)]).T

    means = statistics.rounded(means)
    places = pd.DataFrame(sign * means).rank(axis=1).to_numpy()
    mean_rank = places.mean(axis=0)
    best = (places == np.fmin.reduce(places, axis=1, keepdims=True)).sum(axis=0)
    order = ranked[np.lexsort((sign * mean[ranked], mean_rank[ranked]))]
    if tables > 1:
        pairs = statistics.signed_rank_tests(means[:, order], names[order].tolist(), sign)
    else:
        pairs = statistics.paired_tests(values[..., order], names[order].tolist())
    if not is_sample:
        low[:] = high[:] = pairs[["low", "high", "p_value"]] = np.nan
        pairs["significant"] = False
    p_value = np.full(len(names), np.nan)
    p_value[order[1:]] = pairs["p_value"].to_numpy()[: len(order[1:])]  # those of the first method

    rank = np.where(np.isnan(mean_rank), np.nan, 1 + (mean_rank < mean_rank[:, None]).sum(axis=1))
    ranking = {"rank": pd.array(rank, "Int64"), "method": names}
    ranking |= {"mean_rank": mean_rank} if tables > 1 else {}
    ranking |= {"mean": mean, "low": low, "high": high, "p_value": p_value}
    ranking |= _further_scores(scores)
    ranks = {"method": names, "mean_rank": mean_rank, "best": best, "p_value": p_value}
    everyone = np.append(order, np.setdiff1d(np.arange(len(names)), order))
    return {
        "ranking": pd.DataFrame({name: column[everyone] for name, column in ranking.items()}),
        "pairs": pairs,
        "ranks": pd.DataFrame({name: column[order] for name, column in ranks.items()}),
        "friedman_p_value": statistics.friedman_test(places[:, ranked]),
    }


def runs_table(scores: Scores) -> pd.DataFrame:
    """A row per run. The frame reuses the memory of `scores`, so call this last."""
    experiment = scores.experiment
    cases, runs, methods = experiment.shape
    tables, patterns, rates = zip(*(case.label for case in experiment.cases), strict=True)
    names = [method.name for method in experiment.methods]
    each_method = np.tile(np.arange(methods, dtype=np.int16), cases * runs)
    columns: dict[str, Any] = {
        "table": pd.Categorical(tables, list(dict.fromkeys(tables))).repeat(runs * methods),
        "pattern": pd.Categorical(patterns, list(dict.fromkeys(patterns))).repeat(runs * methods),
        "rate": np.repeat(rates, runs * methods),
        "run": np.tile(np.arange(runs).repeat(methods), cases),
        "method": pd.Categorical.from_codes(each_method, names),
    }
    columns |= {name: scores.of(name).ravel() for name in experiment.scoring.columns}
    for name in ("hidden", "unfilled"):  # in place, since the frame keeps the whole array alive
        counts = columns[name].view(np.int64)
        counts[:] = columns[name]
        columns[name] = counts
    errors = pd.Categorical.from_codes(scores.errors.ravel(), list(scores.messages))
    columns["error"] = errors.reorder_categories(sorted(scores.messages))
    return pd.DataFrame(columns, copy=False)


def _summary(scores: Scores, values: Floats) -> pd.DataFrame:
    rows = []
    seconds = np.nanmean(scores.of("seconds"), axis=1)
    failed = np.count_nonzero(scores.errors, axis=1)
    for c, case in enumerate(scores.experiment.cases):
        for k, method in enumerate(scores.experiment.methods):
            mean, *interval = mean_over_cases(values[[c], :, k])[:3]
            interval = [np.nan] * 2 if is_fixed(case.gaps) else interval
            counts = values.shape[1], failed[c, k]
            rows.append((*case.label, method.name, mean, *interval, seconds[c, k], *counts))
    names = [*CASE_COLUMNS, "method", "mean", "low", "high", "seconds", "runs", "failed"]
    return pd.DataFrame(rows, columns=names)


def _notes(scores: Scores, ranked: int, is_sample: bool) -> Iterator[str]:
    experiment = scores.experiment
    yield from (note for dataset in experiment.datasets for note in dataset.notes)
    metric = experiment.scoring.metric
    for k, method in enumerate(experiment.methods):
        errors = scores.errors[..., k]
        if failed := np.count_nonzero(errors):
            fate = "so it is not ranked" if errors.all() else "which are scored as wholly unfilled"
            first = list(scores.messages)[errors[errors > 0][0]]
            count = f"{failed:,} of {errors.size:,}"
            yield f"{method.name} failed in {count} runs, {fate}. First: {first}"
        if unfilled := int(scores.of("unfilled")[..., k][errors == 0].sum()):
            fact = f"{method.name} left {unfilled:,} hidden cells unfilled."
            yield f"{fact} Each is scored as the worst guess."
        if np.isnan(scores.of(metric)[..., k]).all() and not errors.all():
            yield f"{method.name} has no {metric}, so it is not ranked."
        if experiment.scoring.test_size and not can_fill_new_rows(method.imputer):
            yield f"{method.name} has no fit and transform, so it filled the test rows unaided."
    undefined = np.isnan(scores.of(metric)).all(axis=2)
    if undefined.any() and not undefined.all():
        yield f"{metric} is undefined on {undefined.sum():,} masks, which it leaves out."
    # Wilcoxon's least p-value is 2 / 2^tables, and Holm multiplies it by the pairs.
    needed = ranked > 1 and int(math.log2(2 * math.comb(ranked, 2) / (1 - statistics.LEVEL))) + 1
    if 1 < len(experiment.datasets) < needed:
        yield (
            f"Each table counts once in the tests, and it takes {needed} to show a difference "
            f"among {ranked} methods. Compare on one table to test on it alone."
        )
    if not is_sample:
        yield "A fixed mask is no sample of masks, so there are no intervals or tests."
    if scores.reused:
        yield f"Resumed: {scores.reused:,} of {scores.errors.size:,} runs were already done."
    if scores.unkept:
        names = ", ".join(scores.unkept)
        cause = f"Runs of {names} cannot resume, since your code may change. Give "
        yield Message(cause, Option("version_key"), ", and change it whenever that code does.")


def tabulate(scores: Scores) -> Comparison:
    experiment = scores.experiment
    # A failed run is scored with the worst bounds. Undo that for methods that never give any.
    has_bounds = ((scores.errors == 0) & ~np.isnan(scores.of("coverage"))).any(axis=(0, 1))
    custom = [metric.name for metric in experiment.scoring.custom if metric.needs_bounds]
    for name in ("coverage", "interval_score", *custom):
        scores.of(name)[..., ~has_bounds] = np.nan
    metric = experiment.scoring.metric
    values = np.where(scores.errors.all(axis=(0, 1)), np.nan, scores.of(metric))
    is_sample = len(experiment.datasets) > 1 or not all(is_fixed(c.gaps) for c in experiment.cases)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of empty means
        ranked = _ranking(scores, values, is_sample)
        return Comparison(
            **ranked,
            summary=_summary(scores, values),
            notes=tuple(_notes(scores, len(ranked["ranks"]), is_sample)),
            runs=runs_table(scores),
            metric=metric,
            settings=dict(experiment.settings),
            greater_is_better=experiment.scoring.greater_is_better,
        )
