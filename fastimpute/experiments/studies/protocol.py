"""What the studies share: how they are run, and how scores become tables, charts and words."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments.comparison import make_experiment
from fastimpute.experiments.contenders import prepare_methods
from fastimpute.experiments.journal import code_version
from fastimpute.experiments.parallel import Scheduler
from fastimpute.experiments.preparation import Dataset, prepare_all
from fastimpute.experiments.results import Chart, StudyResult
from fastimpute.experiments.runner import Experiment, Progress, run_experiments
from fastimpute.experiments.specs import as_list
from fastimpute.experiments.statistics import mean_over_cases
from fastimpute.experiments.tabulation import runs_table
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.messages import Message, Option
from fastimpute.tables.codes import Missing


@dataclass
class Setup:
    """The arguments of `run_study` that every study takes, and the `notes` made on the way."""

    name: str
    data: str
    runs: int
    seed: int
    missing: Missing
    n_jobs: int | None
    scheduler: Scheduler
    progress: Progress
    notes: list[str] = field(default_factory=list)

    def prepare(self, table: pd.DataFrame, drivers: Any, hide: Any) -> tuple[Dataset, pd.DataFrame]:
        """Check the table. Also returns it in axis order, with its missing codes blanked."""
        (dataset,) = prepare_all(
            {self.data: table}, drivers=drivers, hide=hide, missing=self.missing
        )
        self.notes += dataset.notes
        if dataset.sensors[-1] >= len(dataset.columns):
            raise ValueError(Message("A study takes only numeric columns in ", Option("hide"), "."))
        return dataset, dataset.without(False)

    def experiment(self, tables: Any, methods: Any, **options: Any) -> Experiment:
        """On tables that `prepare` gave, whose missing codes are already blank."""
        options = {"runs": self.runs, "seed": self.seed, "missing": []} | options
        return make_experiment(tables, methods, **options)

    def run(self, *experiments: Experiment) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The runs that the claims rest on, and those of the last experiment, which is a sweep.

        Any failed run ends the study, since no claim could be judged. Unfilled cells are noted.
        """
        scores = run_experiments(experiments, self.n_jobs, self.scheduler, progress=self.progress)
        results = list(map(runs_table, scores))
        for row in pd.concat(results).query("error != ''").head(1).itertuples():
            raise ValueError(f"{row.method} failed on {row.table}: {row.error}")
        runs = pd.concat(results[:-1], ignore_index=True).drop(columns=["error", "pfc"])
        runs = runs.astype(dict.fromkeys(["table", "pattern", "method"], str))
        unfilled = runs.groupby("method")["unfilled"].sum()
        for method, cells in unfilled[unfilled > 0].items():
            note = f"{method} left {cells:,} hidden cells unfilled, which count against it."
            self.notes.append(note)
        return runs, results[-1]

    def result(self, title: str, settings: dict[str, Any], **found: Any) -> StudyResult:
        """`found` are the `claims`, `tables`, `charts` and `runs`."""
        settings = {"runs": self.runs, **settings, "seed": self.seed, "code": code_version()}
        notes = tuple(self.notes)
        return StudyResult(self.name, title, self.data, settings=settings, notes=notes, **found)


def by_method(runs: pd.DataFrame, rows: Any, metric: str, average: str = "mean") -> pd.DataFrame:
    """A column per method, in the order in which they were run."""
    scores = runs.groupby([*as_list(rows), "method"], sort=False)[metric].agg(average)
    order = scores.index.droplevel("method").unique()
    return scores.unstack().loc[order, runs["method"].unique()].rename_axis(columns=None)


def mean_curves(runs: pd.DataFrame, series: str, x: str, metric: str) -> pd.DataFrame:
    """Chart data from two columns of the runs: the `metric`'s means, with their 95% intervals."""
    points = [
        (*place, *mean_over_cases(by_table.to_numpy())[:3])
        for place, part in runs.groupby([series, x], sort=False, observed=True)
        for by_table in [part.pivot(index="table", columns="run", values=metric)]
    ]
    return pd.DataFrame(points, columns=["series", "x", "y", "low", "high"])


def rate_chart(runs: pd.DataFrame, metric: str, title: str, y_label: str) -> Chart:
    data = mean_curves(runs.assign(rate=100 * runs["rate"]), "method", "rate", metric)
    return Chart(title, "line", data, "missing (%)", y_label)


def sweep_data(runs: pd.DataFrame, grid: Mapping[str, Any]) -> pd.DataFrame:
    """Chart data of each method's mean nRMSE. `grid` gives the method's (series, x)."""
    places = pd.DataFrame(list(grid.values()), list(grid), ["series", "x"])
    return mean_curves(runs.join(places, on="method"), "series", "x", "nrmse")


def long_form(wide: pd.DataFrame) -> pd.DataFrame:
    """Chart data from a frame whose index is x and whose columns are the series."""
    wide = wide.rename_axis(index="x", columns=None)
    return wide.melt(var_name="series", value_name="y", ignore_index=False).reset_index()


def example_chart(
    title: str,
    methods: Mapping[str, str],
    dataset: Dataset,
    hidden: Bools,
    seed: int,
    rows: slice = slice(None),
) -> Chart:
    """The `rows` of the sensor with `hidden` cells: its readings, and each method's fills."""
    column = int(hidden.any(axis=0).argmax())
    gap = hidden[rows, column]
    near = np.convolve(gap, [1, 1, 1], "same") > 0  # so that a fill joins the readings beside it

    def shown(values: Floats, where: Bools) -> pd.Series:
        return pd.Series(values[rows, column], dataset.index[rows]).where(where)

    with warnings.catch_warnings(action="ignore"):
        fills = {one.name: one.fill(dataset, hidden, seed) for one in prepare_methods(methods)}
    lines = {name: shown(fill.tables[0], near) for name, fill in fills.items()}
    marks = {"readings": shown(dataset.values, ~gap), "hidden readings": shown(dataset.values, gap)}
    marks = {name: values for name, values in marks.items() if values.notna().any()}
    data = long_form(pd.DataFrame(lines | marks))
    labels = str(dataset.index.name or ""), str(dataset.columns[column])
    return Chart(title, "line", data, *labels, points=tuple(marks))


def evenly(names: Sequence[Hashable], count: int) -> list[Hashable]:
    """Up to `count` of `names`, from the first to the last."""
    places = np.linspace(0, len(names) - 1, min(count, len(names))).round().astype(int)
    return [names[k] for k in places]


def versus(score: float, baseline: float) -> str:
    """How a score compares with a baseline, in words.

    >>> versus(1, 4), versus(1.05, 1), versus(9, 2)
    ('75.0% below', '5.0% above', '4.5 times')
    """
    share = 1 - score / baseline if baseline else np.nan
    if share <= -1:
        return f"{score / baseline:,.1f} times"
    return f"{abs(share):.1%} {'below' if share >= 0 else 'above'}"
