"""The offline HTML reports. Each is one file, with no script and no link to anything outside."""

import dataclasses
import datetime
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from fastimpute.engine.result import Imputation
from fastimpute.experiments.results import Comparison, StudyResult
from fastimpute.files.filled import FilledTable
from fastimpute.files.marks import LOOKS, Mark, is_fill, is_gap
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.read_options import FilePath
from fastimpute.files.wording import counted, listed, shown
from fastimpute.files.writing import Tell, silent
from fastimpute.methods.base import FillMethod
from fastimpute.report import fill_tables
from fastimpute.report.html import HtmlTable, Page, html_table
from fastimpute.report.score_plots import (
    chart_figure,
    critical_difference_figure,
    error_figure,
    metric_name,
    ranking_figure,
)
from fastimpute.report.sensor_plots import (
    BUCKETS,
    MOST_PLOTS,
    MOST_POINTS,
    PageCharts,
    trial_figure,
)
from fastimpute.report.surveillance import Surveillance
from fastimpute.report.table_plots import correlated, correlation_map, field_figure, gap_map
from fastimpute.report.traces import EXPECTED, title_of
from fastimpute.report.trial import RATE, run_trial

MOST_CHARTS = 600
_MOST_FINDINGS = 15  # that are in view when the page opens
_MOST_ERROR_CHARTS = 60
_MOST_CLOSE_UPS = _MOST_SITE_CHARTS = 100
_BUCKETS_PER_PAGE = 120_000


class SensorSection(NamedTuple):
    """The part of the page for one sensor at one site."""

    name: str
    anchor: str
    facts: list[str]
    extremes: list[str]
    weak: bool
    chart: Markup | None


def _facts(marks: np.ndarray, sensor: dict[str, Any]) -> Iterator[str]:
    counts = np.bincount(marks, minlength=len(Mark))
    if "kind" in sensor:
        yield sensor["kind"]
    fills = int(is_fill(marks).sum())
    yield counted(fills, "fill") if is_gap(marks).any() else "no gaps"
    for mark, look in LOOKS.items():
        if counts[mark] and mark not in (Mark.OBSERVED, Mark.FILLED):
            yield f"{counts[mark]:,} {look.name.lower()}"
    for name in ("expected_error", "models", "inputs") if fills else ():
        if text := shown(sensor.get(name)):
            yield f"{name.replace('_', ' ')}: {text}"


def _filled_labels(labels: pd.Series, marks: np.ndarray) -> list[str]:
    counts = labels[is_fill(marks)].value_counts()
    texts = [f"{label} ({count:,})" for label, count in counts.items() if count]
    return [f"filled as {', '.join(texts)}"] * bool(texts)


def _charted(filled: FilledTable, findings: pd.DataFrame) -> list[tuple[Any, Any]]:
    """The (sensor, site) pairs with findings or most gaps, in the table's order, complete last."""
    names = filled.sensors.index
    sites = filled.places.sites
    marks = filled.shades[names].to_numpy() != Mark.OBSERVED
    counts = np.array([marks[rows].sum(axis=0) for rows in sites.values()]).T.ravel()
    most = MOST_CHARTS if len(sites) == 1 else _MOST_SITE_CHARTS
    keys = [(name, site) for name in names for site in sites]
    worst = set(_keys(findings))
    chosen = np.lexsort((-counts, np.array([key not in worst for key in keys])))[:most]
    return [keys[k] for k in sorted(chosen, key=lambda k: (counts[k] == 0, k))]


def _keys(findings: pd.DataFrame) -> list[tuple[Any, Any]]:
    return [(row["sensor"], row["site"]) for row in findings.to_dict("records")]


class _Sections:
    def __init__(self, watch: Surveillance, page: Page, count: int, tell: Tell) -> None:
        self._filled = filled = watch.filled
        self._page = page
        self._count = count
        self._tell = tell
        self._watch = watch
        self._drawn = 0
        self._table = filled.whole(filled.result.filled)
        buckets = min(BUCKETS, _BUCKETS_PER_PAGE // max(count, 1))
        self._charts = PageCharts(watch, buckets, count <= _MOST_CLOSE_UPS)
        if filled.places.site_of is None:
            by_name = filled.result.sensors.to_dict("index") | filled.sensors.to_dict("index")
            self._details = {(None, name): details for name, details in by_name.items()}
        else:
            self._details = filled.result.sites.to_dict("index")  # type: ignore[attr-defined]

    def of(self, name: Any, site: Any) -> SensorSection:
        self._tell("Drawing the report", self._drawn, self._count)
        self._drawn += 1
        filled = self._filled
        title = title_of(name, site)
        chart, extremes = None, []
        rows = filled.places.sites[site]
        details = self._details.get((site, name), {})
        marks = filled.shades[name].to_numpy()[rows]
        column = self._table[name]
        facts = list(_facts(marks, details))
        if name not in filled.decimals and column.dtype.kind != "f":
            facts += _filled_labels(column.iloc[rows], marks)
        elif np.isfinite((trace := self._watch.trace(name, site)).values).any():
            figure = self._charts.draw(trace, name, site)
            chart = self._page.figure(figure, f"Readings and fills of {title}")
            extremes = list(self._watch.extremes(name, site, trace))
        else:
            facts.append("no number to draw")
        weak = details.get("weak") is True and bool(is_fill(marks).any())
        return SensorSection(title, f"sensor-{self._drawn}", facts, extremes, weak, chart)


def _evidence(filled: FilledTable, page: Page) -> dict[str, Any] | None:
    if (trial := filled.trial) is None:
        return None
    held = trial.cells.get("held")
    figure = trial_figure(filled, trial)
    return {
        "trial": trial,
        "rate": RATE,
        "coverage": None if held is None else held.astype(float).mean(),
        "table": fill_tables.trial_table(filled, trial),
        "figure": figure and page.figure(figure, "Hidden readings against their fills"),
        "most_plots": MOST_PLOTS,
        "most_points": MOST_POINTS,
    }


def write_fill_report(
    result: Imputation | FilledTable,
    path: FilePath,
    *,
    imputer: FillMethod | None = None,
    since: Any = None,
    totals: str | None = None,
    tell: Tell = silent,
) -> None:
    """Write one offline page: what is abnormal from the date `since` on, the gaps and faults, each
    sensor's readings and fills, the `totals` by a period such as "MS", and the settings.

    Given the `imputer` that made the result, it adds the evidence of a trial on hidden readings.
    """
    filled = FilledTable.of(result)
    page = Page("fill.html")
    if imputer is not None:
        filled = dataclasses.replace(filled, trial=run_trial(filled, imputer))
    watch = Surveillance(filled, since)
    findings = watch.findings()
    leading = findings.drop_duplicates(["sensor", "site", "finding"])[:_MOST_FINDINGS]
    charted = _charted(filled, leading)
    paths = filled.reading.paths
    sites = list(filled.places.sites)
    joined = [(name, sites[0]) for name in filled.reading.joined]
    drawing = _Sections(watch, page, len(charted) + len(joined), tell)
    panels, drivers = ([drawing.of(*key) for key in keys] for keys in (charted, joined))
    first_panels = {key[0]: panel for key, panel in zip(charted[::-1], panels[::-1], strict=True)}
    has_all = len(charted) == len(filled.sensors) * len(sites)
    present = np.bincount(filled.shades.to_numpy().ravel("K"), minlength=len(Mark)) > 0
    present[Mark.FAULTY] |= present[Mark.REPLACED]
    is_field = filled.result.field is not None
    correlations = not is_field and len(correlated(filled)) > 1 and correlation_map(filled)
    by_key = dict(zip(charted, panels, strict=True))
    page.write(
        path,
        filled.settings,
        title=f"Surveillance of {paths[0].name}" if paths else "Surveillance report",
        date=f"{datetime.datetime.now().astimezone():%Y-%m-%d at %H:%M %Z}",
        filled=filled,
        since=since and text_of(pd.Timestamp(since)),
        findings=fill_tables.findings_table(filled, leading),
        more_findings=fill_tables.findings_table(filled, findings.drop(leading.index)),
        finding_links=dict(enumerate(map(by_key.get, _keys(leading)))),
        silent=since and listed(watch.unread(), 30),
        shortfall=fill_tables.shortfall(filled),
        field=is_field and page.figure(field_figure(filled), "The field by position and time"),
        expected_ink=EXPECTED["color"],
        looks={mark: look for mark, look in LOOKS.items() if present[mark]},
        gap_map=page.figure(gap_map(filled), "Where each sensor has gaps"),
        correlation_map=correlations and page.figure(correlations, "Correlations"),
        sensors=fill_tables.sensor_table(filled, has_all),
        links=dict(enumerate(map(first_panels.get, filled.sensors.index))),
        evidence=_evidence(filled, page),
        outages=fill_tables.outage_table(filled),
        faults=fill_tables.fault_table(filled),
        amounts=fill_tables.totals_table(filled, totals, since),
        panels=panels,
        has_all=has_all,
        drivers=drivers,
    )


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
        for table, pattern in cases[:_MOST_ERROR_CHARTS]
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
