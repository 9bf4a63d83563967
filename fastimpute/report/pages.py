"""The offline HTML reports. Each is one file, with no script and no link to anything outside."""

import dataclasses
import datetime
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.engine.result import Imputation
from fastimpute.experiments.results import Comparison, StudyResult
from fastimpute.files.filled import FilledTable
from fastimpute.files.marks import LOOKS, Mark, is_fill, is_gap
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.read_options import FilePath
from fastimpute.files.wording import counted, listed, shown
from fastimpute.files.writing import Tell, silent
from fastimpute.methods.base import FillMethod
from fastimpute.report import fill_tables, score_plots, sensor_plots
from fastimpute.report.html import HtmlTable, html_table, inline_svg, write_page
from fastimpute.report.surveillance import Surveillance
from fastimpute.report.table_plots import correlated, correlation_map, field_figure, gap_map
from fastimpute.report.traces import EXPECTED, title_of
from fastimpute.report.trial import RATE, run_trial

MOST_CHARTS = 600
_MOST_FINDINGS = 15  # that are in view when the page opens
_MOST_ERROR_CHARTS = 60
_MOST_CLOSE_UPS = _MOST_SITE_CHARTS = 100
_BUCKETS_PER_PAGE = 120_000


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


def _sections(watch: Surveillance, keys: list[Any], tell: Tell) -> Iterator[dict]:
    """The part of the page for each (sensor, site)."""
    filled = watch.filled
    table = filled.whole(filled.result.filled)
    buckets = min(sensor_plots.BUCKETS, _BUCKETS_PER_PAGE // max(len(keys), 1))
    charts = sensor_plots.PageCharts(watch, buckets, len(keys) <= _MOST_CLOSE_UPS)
    if filled.places.site_of is None:
        by_name = filled.result.sensors.to_dict("index") | filled.sensors.to_dict("index")
        by_site = {(None, name): details for name, details in by_name.items()}
    else:
        by_site = filled.result.sites.to_dict("index")  # type: ignore[attr-defined]
    for k, (name, site) in enumerate(keys):
        tell("Drawing the report", k, len(keys))
        title = title_of(name, site)
        rows = filled.places.sites[site]
        details = by_site.get((site, name), {})
        marks = filled.shades[name].to_numpy()[rows]
        facts = list(_facts(marks, details))
        drawn: dict[str, Any] = {"chart": None, "extremes": []}
        if name not in filled.decimals and table[name].dtype.kind != "f":
            counts = table[name].iloc[rows][is_fill(marks)].value_counts()
            labels = [f"{label} ({count:,})" for label, count in counts.items() if count]
            facts += [f"filled as {', '.join(labels)}"] * bool(labels)
        elif np.isfinite((trace := watch.trace(name, site)).values).any():
            drawn["chart"] = inline_svg(charts.draw(trace), f"Readings and fills of {title}")
            drawn["extremes"] = list(watch.extremes(trace))
        else:
            facts.append("no number to draw")
        weak = details.get("weak") is True and is_fill(marks).any()
        yield {"name": title, "anchor": f"sensor-{k + 1}", "facts": facts, "weak": weak, **drawn}


def _evidence(filled: FilledTable) -> dict[str, Any] | None:
    if (trial := filled.trial) is None:
        return None
    held = trial.cells.get("held")
    figure = sensor_plots.trial_figure(filled, trial)
    return {
        "trial": trial,
        "rate": RATE,
        "coverage": None if held is None else held.astype(float).mean(),
        "table": fill_tables.trial_table(filled, trial),
        "figure": figure and inline_svg(figure, "Hidden readings against their fills"),
        "most_plots": sensor_plots.MOST_PLOTS,
        "most_points": sensor_plots.MOST_POINTS,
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
    if imputer is not None:
        filled = dataclasses.replace(filled, trial=run_trial(filled, imputer))
    watch = Surveillance(filled, since)
    findings = watch.findings()
    leading = findings.drop_duplicates(["sensor", "site", "finding"])[:_MOST_FINDINGS]
    charted = _charted(filled, leading)
    paths = filled.reading.paths
    sites = list(filled.places.sites)
    joined = [(name, sites[0]) for name in filled.reading.joined]
    sections = list(_sections(watch, charted + joined, tell))
    panels = sections[: len(charted)]
    first_panels = {key[0]: panel for key, panel in zip(charted[::-1], panels[::-1], strict=True)}
    has_all = len(charted) == len(filled.sensors) * len(sites)
    present = np.bincount(filled.shades.to_numpy().ravel("K"), minlength=len(Mark)) > 0
    present[Mark.FAULTY] |= present[Mark.REPLACED]
    is_field = filled.result.field is not None
    correlations = not is_field and len(correlated(filled)) > 1 and correlation_map(filled)
    by_key = dict(zip(charted, panels, strict=True))
    write_page(
        "fill.html",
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
        field=is_field and inline_svg(field_figure(filled), "The field by position and time"),
        expected_ink=EXPECTED["color"],
        looks={mark: look for mark, look in LOOKS.items() if present[mark]},
        gap_map=inline_svg(gap_map(filled), "Where each sensor has gaps"),
        correlation_map=correlations and inline_svg(correlations, "Correlations"),
        sensors=fill_tables.sensor_table(filled, has_all),
        links=dict(enumerate(map(first_panels.get, filled.sensors.index))),
        evidence=_evidence(filled),
        outages=fill_tables.outage_table(filled),
        faults=fill_tables.fault_table(filled),
        amounts=fill_tables.totals_table(filled, totals, since),
        panels=panels,
        has_all=has_all,
        drivers=sections[len(charted) :],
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
    cases = list(comparison.summary[["table", "pattern"]].drop_duplicates().itertuples(index=False))
    charts = [
        inline_svg(score_plots.error_figure(comparison, *case), f"Errors on {case[0]}, {case[1]}")
        for case in cases[:_MOST_ERROR_CHARTS]
    ]
    across_tables = comparison.summary["table"].nunique() > 1 and len(comparison.ranks) > 1
    overview = score_plots.ranking_figure
    if across_tables:
        overview = score_plots.critical_difference_figure
    friedman = comparison.friedman_p_value
    write_page(
        "comparison.html",
        path,
        comparison.settings,
        title="Methods compared",
        comparison=comparison,
        across_tables=across_tables,
        friedman=None if pd.isna(friedman) else _p_value(friedman),
        by_table=html_table(comparison.by_table().T.rename_axis(" ").reset_index()),
        metric=score_plots.metric_name(comparison),
        ranking=_readable(comparison.ranking),
        ranking_figure=inline_svg(overview(comparison), "The ranking"),
        charts=charts,
        charts_left_out=len(cases) - len(charts),
        pairs=_readable(comparison.pairs),
        summary=_readable(comparison.summary),
        failures=_failures(comparison.runs),
    )


def write_study_report(study: StudyResult, path: FilePath) -> None:
    """Write one offline page: each claim beside its measurement, the figures and the tables."""
    looks: dict[object, int] = {}
    write_page(
        "study.html",
        path,
        study.settings,
        title=study.title,
        study=study,
        charts=[inline_svg(score_plots.chart_figure(c, looks), c.title) for c in study.charts],
        tables={title: html_table(table, digits=4) for title, table in study.tables.items()},
    )
