"""The reports of a comparison and of a study."""

import pandas as pd

from fastimpute.experiments.results import Comparison, StudyResult
from fastimpute.files.read_options import FilePath
from fastimpute.report.html import HtmlTable, Page, html_table
from fastimpute.report.score_plots import chart_figure, error_figure, metric_name, ranking_figure
from fastimpute.report.score_ranks import critical_difference_figure

_MOST_CHARTS = 60


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def _readable(frame: pd.DataFrame) -> HtmlTable:
    shown = frame.dropna(axis=1, how="all") if len(frame) else frame
    if "p_value" in shown:
        shown = shown.assign(p_value=shown["p_value"].map(_p_value, na_action="ignore"))
    return html_table(shown.rename(columns=lambda name: name.replace("_", " ")))


def _failures(runs: pd.DataFrame) -> HtmlTable:
    failed = runs[runs["error"].notna() & (runs["error"] != "")]
    counts = failed.groupby(["method", "error"], observed=True).size()
    return html_table(counts.reset_index(name="runs"))


def write_comparison_report(comparison: Comparison, path: FilePath) -> None:
    """Write one offline page: the ranks, error against missing rate, the tests and settings."""
    page = Page("comparison.html")
    cases = list(comparison.summary[["table", "pattern"]].drop_duplicates().itertuples(index=False))
    charts = [
        page.figure(error_figure(comparison, table, pattern), f"Errors on {table}, {pattern}")
        for table, pattern in cases[:_MOST_CHARTS]
    ]
    across_tables = comparison.summary["table"].nunique() > 1 and len(comparison.ranks) > 1
    overview = critical_difference_figure if across_tables else ranking_figure
    friedman = comparison.friedman_p_value
    page.write(
        path,
        comparison.settings,
        title="Methods compared",
        comparison=comparison,
        across_tables=across_tables,
        friedman=None if pd.isna(friedman) else _p_value(friedman),
        by_table=html_table(comparison.by_table().T.rename_axis(" ").reset_index()),
        metric=metric_name(comparison),
        ranking=_readable(comparison.ranking),
        ranking_figure=page.figure(overview(comparison), "The ranking"),
        charts=charts,
        charts_left_out=len(cases) - len(charts),
        pairs=_readable(comparison.pairs),
        summary=_readable(comparison.summary),
        failures=_failures(comparison.runs),
    )


def write_study_report(study: StudyResult, path: FilePath) -> None:
    """Write one offline page: each claim beside its measurement, the figures and the tables."""
    page = Page("study.html")
    looks: dict[object, int] = {}
    page.write(
        path,
        study.settings,
        title=study.title,
        study=study,
        charts=[page.figure(chart_figure(chart, looks), chart.title) for chart in study.charts],
        tables={title: html_table(table, digits=4) for title, table in study.tables.items()},
    )
