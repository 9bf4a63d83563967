"""The report of a fill."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from fastimpute.files.filled import COUNTS, Filled
from fastimpute.files.marks import LOOKS, Mark
from fastimpute.files.read_options import FilePath
from fastimpute.files.wording import listed, shown
from fastimpute.files.writing import Tell, silent
from fastimpute.report.html import Page, html_table
from fastimpute.report.sensor_plots import BUCKETS, PageCharts
from fastimpute.report.table_plots import correlation_map, gap_map
from fastimpute.report.traces import Trace, Traces
from fastimpute.tables.result import Imputation

MOST_CHARTS = 600
_MOST_CLOSE_UPS = 100
_BUCKETS_PER_PAGE = 120_000
_HEADINGS = {
    "fallback": "by fallback",
    "oob_error": "out-of-bag error",
    "r_hat": "R-hat",
    "r2": "R²",
    "r2_held_out": "held-out R²",
}


class Panel(NamedTuple):
    """One sensor's part of the page."""

    name: str
    anchor: str
    facts: list[str]
    weak: bool
    chart: Markup | None


def _usual_margin(trace: Trace) -> float:
    widths = (trace.upper - trace.lower)[trace.marks >= Mark.FALLBACK]
    widths = widths[np.isfinite(widths)]
    return float(np.median(widths)) / 2 if len(widths) else np.nan


def _facts(sensor: dict[str, Any]) -> list[str]:
    if sensor["missing"] == 0:
        return ["no gaps"]
    facts = [f"{sensor['filled']:,} filled"]
    facts += [f"{sensor['fallback']:,} of them by fallback"] * bool(sensor["fallback"])
    facts += [f"{sensor['unfilled']:,} left empty"] * bool(sensor["unfilled"])
    for name in ("expected_error", "models", "inputs"):
        if text := shown(sensor.get(name)):
            facts.append(f"{name.replace('_', ' ')}: {text}")
    return facts


def _filled_labels(filled: Filled, name: Any) -> list[str]:
    labels = filled.frame(filled.result.filled)[name][filled.marks[name].to_numpy() > Mark.UNFILLED]
    counts = [f"{label} ({count:,})" for label, count in labels.value_counts().items() if count]
    return [f"as {listed(counts)}"] * bool(counts)


def _sensor_table(filled: Filled, margins: dict[Any, float]) -> pd.DataFrame:
    sensors = filled.sensors.copy()
    share = sensors["missing"] / (sensors["missing"] + sensors["observed"])
    sensors.insert(2, "% missing", (100 * share).round(1))
    if filled.result.level:
        sensors.insert(len(COUNTS) + 1, "usual bound ±", [margins.get(n) for n in sensors.index])
    if len(sensors) <= MOST_CHARTS:  # these long texts then stand above each chart
        sensors = sensors.drop(columns=["models", "inputs"], errors="ignore")
    if "expected_error" in sensors:
        sensors.insert(len(COUNTS) + 1, "expected_error", sensors.pop("expected_error"))
    sensors = sensors.dropna(axis=1, how="all").rename(columns=_HEADINGS)
    sensors = sensors.rename(columns=lambda name: name.replace("_", " "))
    sensors.index = pd.Index([str(name) for name in sensors.index], name="sensor")
    return sensors.reset_index()


def write_fill_report(result: Imputation | Filled, path: FilePath, *, tell: Tell = silent) -> None:
    """Write one offline page: the gaps, each sensor's fills and bounds, and the settings."""
    filled, page = Filled.of(result), Page("fill.html")
    traces, numeric, weak = Traces(filled), set(filled.numeric), set(filled.weak)
    charted = set(filled.sensors.nlargest(MOST_CHARTS, "missing").index)
    buckets = min(BUCKETS, _BUCKETS_PER_PAGE // max(len(charted), 1))
    close_ups = len(charted) <= _MOST_CLOSE_UPS
    charts, margins = PageCharts(traces.abscissa, buckets, close_ups), {}
    panels: dict[int, Panel] = {}
    sensors = zip(filled.sensors.index, filled.sensors.to_dict("records"), strict=True)
    for row, (name, sensor) in enumerate(sensors):
        tell("Drawing the report", len(panels), len(charted))
        facts, chart = _facts(sensor), None
        if name not in numeric:
            facts += _filled_labels(filled, name)
        else:
            trace = traces[name]
            margins[name] = _usual_margin(trace)
            if not np.isfinite(trace.values).any():
                facts = ["no reading, so nothing to draw"]
            elif name in charted:
                chart = page.figure(charts.draw(trace), f"Readings and fills of {name}")
        if name in charted:
            panels[row] = Panel(str(name), f"sensor-{row + 1}", facts, name in weak, chart)
    complete = (filled.sensors["missing"] == 0).tolist()  # these go last
    paths = filled.reading.paths
    correlations = len(numeric) > 1 and page.figure(correlation_map(filled), "Correlations")
    page.write(
        path,
        filled.settings,
        title=f"Gaps filled in {paths[0].name}" if paths else "Gaps filled",
        filled=filled,
        looks=LOOKS,
        gap_map=page.figure(gap_map(filled), "Where each sensor has gaps"),
        correlation_map=correlations,
        sensors=html_table(_sensor_table(filled, margins)),
        panels=dict(sorted(panels.items(), key=lambda item: complete[item[0]])),
        close_ups=charts.has_close_up,
    )
