"""From the array of scores to the tables of a `Comparison`."""

from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments.metrics import sign_of
from fastimpute.experiments.results import CASE_COLUMNS, Comparison
from fastimpute.experiments.runner import Plan, Scores
from fastimpute.experiments.statistics import mean_over_cases, paired_tests
from fastimpute.experiments.trials import COLUMNS
from fastimpute.kernels.policy import Floats


def case_labels(plan: Plan) -> list[tuple[str, str, float]]:
    return [(plan.subjects[case.table].name, case.gaps.label, case.rate) for case in plan.cases]


def _runs(plan: Plan, scores: Scores) -> pd.DataFrame:
    """The frame takes over the memory of `scores`, which is of no use afterwards."""
    cases, runs, methods = plan.shape
    tables, patterns, rates = zip(*case_labels(plan), strict=True)
    names = [contender.name for contender in plan.contenders]
    each_method = np.tile(np.arange(methods, dtype=np.int16), cases * runs)
    columns: dict[str, Any] = {
        "table": pd.Categorical(tables, list(dict.fromkeys(tables))).repeat(runs * methods),
        "pattern": pd.Categorical(patterns, list(dict.fromkeys(patterns))).repeat(runs * methods),
        "rate": np.repeat(rates, runs * methods),
        "run": np.tile(np.arange(runs).repeat(methods), cases),
        "method": pd.Categorical.from_codes(each_method, names),
    }
    columns |= {name: scores.of(name).ravel() for name in COLUMNS}
    for name in ("hidden", "unfilled"):  # in place, since the frame keeps the whole array alive
        counts = columns[name].view(np.int64)
        counts[:], columns[name] = columns[name], counts
    errors = pd.Categorical.from_codes(scores.errors.ravel(), list(scores.messages))
    columns["error"] = errors.reorder_categories(sorted(scores.messages))
    return pd.DataFrame(columns, copy=False)


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def _summary(plan: Plan, scores: Scores) -> pd.DataFrame:
    rows = [
        (
            *label,
            contender.name,
            *mean_over_cases(scores.of(plan.metric)[case : case + 1, :, k])[:3],
            _mean(scores.of("seconds")[case, :, k]),
            plan.runs,
            np.count_nonzero(scores.errors[case, :, k]),
        )
        for case, label in enumerate(case_labels(plan))
        for k, contender in enumerate(plan.contenders)
    ]
    names = [*CASE_COLUMNS, "method", "mean", "low", "high", "seconds", "runs", "failed"]
    return pd.DataFrame(rows, columns=names)


def _ranking(plan: Plan, scores: Scores) -> tuple[pd.DataFrame, pd.DataFrame]:
    values, sign = scores.of(plan.metric), sign_of(plan.metric)
    rows = [
        {
            "method": contender.name,
            **mean_over_cases(values[..., k])._asdict(),
            "coverage": _mean(scores.of("coverage")[..., k]),
            "seconds": _mean(scores.of("seconds")[..., k]),
            "unfilled": int(scores.of("unfilled")[..., k].sum()),
            "failed": np.count_nonzero(scores.errors[..., k]),
        }
        for k, contender in enumerate(plan.contenders)
    ]
    ranking = pd.DataFrame(rows).sort_values("mean", ascending=sign > 0, kind="stable")
    pairs = paired_tests(values[..., ranking.index], ranking["method"].tolist())
    ranking["p_value"] = [np.nan, *pairs["p_value"][: len(ranking) - 1]]
    ranks = (sign * ranking["mean"]).rank(method="min", na_option="bottom")
    ranking.insert(0, "rank", ranks.astype(int))
    return ranking.reset_index(drop=True), pairs


def _notes(plan: Plan, scores: Scores) -> list[str]:
    notes = [note for subject in plan.subjects for note in subject.notes]
    messages = list(scores.messages)
    for k, contender in enumerate(plan.contenders):
        errors = scores.errors[..., k]
        if failed := np.count_nonzero(errors):
            notes.append(
                f"{contender.name} failed in {failed:,} of {errors.size:,} runs, which are scored "
                f"as wholly unfilled. First: {messages[errors[errors > 0][0]]}"
            )
        if unfilled := int(scores.of("unfilled")[..., k][errors == 0].sum()):
            notes.append(
                f"{contender.name} left {unfilled:,} hidden cells unfilled. Each is scored as the "
                "worst guess within its sensor's range."
            )
    if undefined := np.count_nonzero(np.isnan(scores.of(plan.metric)[..., 0])):
        notes.append(f"{plan.metric} is undefined on {undefined:,} masks, which it leaves out.")
    if scores.reused:
        notes.append(f"Resumed: {scores.reused:,} of {scores.done:,} runs were already done.")
    return notes


def tabulate(plan: Plan, scores: Scores) -> Comparison:
    ranking, pairs = _ranking(plan, scores)
    summary, notes = _summary(plan, scores), tuple(_notes(plan, scores))
    runs = _runs(plan, scores)
    return Comparison(runs, summary, ranking, pairs, plan.metric, dict(plan.settings), notes)
