"""What the studies share: how they are run, and how scores become tables, charts and words."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments.comparison import Progress, run_experiments
from fastimpute.experiments.contenders import prepare_methods
from fastimpute.experiments.experiment import Experiment
from fastimpute.experiments.parallel import Scheduler
from fastimpute.experiments.preparation import Dataset, check_names, prepare
from fastimpute.experiments.results import Chart
from fastimpute.experiments.specs import as_list
from fastimpute.experiments.statistics import mean_over_cases
from fastimpute.experiments.tabulation import runs_table
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.messages import Message, Option
from fastimpute.tables.codes import Missing


@dataclass(frozen=True)
class Setup:
    """The arguments of `run_study` that every study takes."""

    name: str
    data: str
    runs: int | None
    seed: int
    missing: Missing
    n_jobs: int | None
    scheduler: Scheduler
    progress: Progress

    def prepare(self, table: pd.DataFrame, drivers: Any, hide: Any) -> tuple[Dataset, pd.DataFrame]:
        """Check the table. Also returns it in axis order, with its missing codes blanked."""
        drivers, hide = as_list(drivers), as_list(hide)
        dataset = prepare(table, self.data, drivers=drivers, hide=hide, missing=self.missing)
        check_names([dataset], "driver", drivers)
        check_names([dataset], "sensor", hide)
        if dataset.sensors[-1] >= len(dataset.columns):
            raise ValueError(Message("A study takes only numeric columns in ", Option("hide"), "."))
        return dataset, dataset.without(False)

    def run(self, experiments: Sequence[Experiment]) -> list[pd.DataFrame]:
        """The runs of each. A claim on a method that never ran is empty, so a failure ends all."""
        scores = run_experiments(
            experiments, n_jobs=self.n_jobs, scheduler=self.scheduler, progress=self.progress
        )
        results = list(map(runs_table, experiments, scores))
        for runs in results:
            for row in runs[runs["error"] != ""].head(1).itertuples():
                raise ValueError(f"{row.method} failed on {row.table}: {row.error}")
        return results


def all_runs(results: Sequence[pd.DataFrame]) -> pd.DataFrame:
    runs = pd.concat(results, ignore_index=True).drop(columns=["error", "pfc"])
    return runs.astype(dict.fromkeys(["table", "pattern", "method"], str))


def example_fill(spec: str, dataset: Dataset, hidden: Bools, seed: int) -> Floats:
    return prepare_methods([spec])[0].fill(dataset, hidden, seed).values


def unfilled_notes(runs: pd.DataFrame) -> list[str]:
    return [
        f"{method} left {cells:,} hidden cells unfilled, which count against it."
        for method, cells in runs.groupby("method")["unfilled"].sum().items()
        if cells
    ]


def by_method(runs: pd.DataFrame, rows: Any, metric: str, average: str = "mean") -> pd.DataFrame:
    """A column per method, in the order in which they were run."""
    scores = runs.groupby([*as_list(rows), "method"], sort=False)[metric].agg(average)
    order = scores.index.droplevel("method").unique()
    return scores.unstack().loc[order, runs["method"].unique()].rename_axis(columns=None)


def rate_chart(runs: pd.DataFrame, metric: str, title: str, y_label: str) -> Chart:
    """Each method's mean against the rate, with its 95% interval."""
    points = [
        (method, 100 * rate, *mean_over_cases(by_table.to_numpy())[:3])
        for (method, rate), part in runs.groupby(["method", "rate"], sort=False)
        for by_table in [part.pivot(index="table", columns="run", values=metric)]
    ]
    data = pd.DataFrame(points, columns=["series", "x", "y", "low", "high"])
    return Chart(title, "line", data, "missing (%)", y_label)


def long_form(wide: pd.DataFrame) -> pd.DataFrame:
    """Chart data from a frame whose index is x and whose columns are the series."""
    wide = wide.rename_axis(index="x", columns=None)
    return wide.melt(var_name="series", value_name="y", ignore_index=False).reset_index()


def fill_chart(
    title: str, readings: pd.Series, gap: np.ndarray, fills: Mapping[str, pd.Series]
) -> Chart:
    """One sensor with each method's fills of the `gap` rows, and any readings hidden there."""
    near = np.convolve(gap, [1, 1, 1], "same") > 0  # so that a fill joins the readings beside it
    lines = {name: filled.where(near) for name, filled in fills.items()}
    marks = {"readings": readings.where(~gap), "hidden readings": readings.where(gap)}
    marks = {name: values for name, values in marks.items() if values.notna().any()}
    data = long_form(pd.DataFrame(lines | marks))
    x_label = str(readings.index.name or "")
    return Chart(title, "line", data, x_label, str(readings.name), points=tuple(marks))


def evenly(names: Sequence[Hashable], count: int) -> list[Hashable]:
    """Up to `count` of `names`, from the first to the last."""
    places = np.linspace(0, len(names) - 1, min(count, len(names))).round().astype(int)
    return [names[k] for k in places]


def lower_by(ours: float, theirs: float) -> float:
    return 1 - ours / theirs if theirs else np.nan


def versus(ours: float, theirs: float) -> str:
    """
    >>> versus(1, 4), versus(1.05, 1), versus(9, 2)
    ('75.0% below', '5.0% above', '4.5 times')
    """
    share = lower_by(ours, theirs)
    if share <= -1:
        return f"{ours / theirs:,.1f} times"
    return f"{abs(share):.1%} {'below' if share >= 0 else 'above'}"
