"""The figures of comparisons and studies."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastimpute.experiments.results import Chart, Comparison
from fastimpute.files.wording import listed, shown
from fastimpute.report import style

_ROW_INCHES = 0.27  # of the critical-difference diagram, whose rows hold a name on each side
_BAR_STEP = 0.5  # rows
_MOST_MARKED = 30  # points in a line that still get markers
_POINT_LOOKS: list[dict[str, Any]] = [
    {"color": "#8a939d", "marker": "o"},
    {"color": "black", "marker": "x", "zorder": 3},
    {"color": "#55606c", "marker": "s", "fillstyle": "none"},
]
_METRICS = {
    "nrmse": "RMSE in standard deviations",
    "mde": "largest error",
    "mre": "mean relative error",
    "nmape": "nMAPE",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "pfc": "share of wrong labels",
    "interval_score": "interval score in standard deviations",
    "downstream": "score of the downstream model",
}


def _numbers(column: pd.Series) -> np.ndarray:
    values = column.to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _margins(rows: pd.DataFrame, middle: str) -> np.ndarray | None:
    if "low" not in rows or "high" not in rows:
        return None
    low, centre, high = (_numbers(rows[name]) for name in ("low", middle, "high"))
    return np.nan_to_num([centre - low, high - centre]).clip(min=0)


def _draw_lines(axes: Axes, chart: Chart, looks: dict[Any, int]) -> dict[Any, Any]:
    key = {}
    is_dates = chart.data["x"].dtype.kind == "M"
    for name, rows in chart.data.groupby("series", sort=False, observed=True):
        rows = rows.sort_values("x", kind="stable")
        x = style.as_numbers(rows["x"]) if is_dates else _numbers(rows["x"])
        look: dict[str, Any]
        if name in chart.points:
            look = _POINT_LOOKS[chart.points.index(name) % len(_POINT_LOOKS)] | {"linestyle": ""}
        else:
            look = style.series_look(looks.setdefault(name, len(looks)))
            look |= {"marker": ""} if len(rows) > _MOST_MARKED else {}
        size = 4.5 if len(rows) <= _MOST_MARKED else 2.5
        (key[name],) = axes.plot(x, _numbers(rows["y"]), markersize=size, linewidth=1.4, **look)
        if "low" in rows and "high" in rows:
            bounds = _numbers(rows["low"]), _numbers(rows["high"])
            axes.fill_between(x, *bounds, color=look["color"], alpha=0.15, linewidth=0)
    if is_dates:
        style.show_dates(axes.xaxis)
    return key


def _draw_bars(axes: Axes, chart: Chart, looks: dict[Any, int]) -> dict[Any, Any]:
    key = {}
    groups = pd.Index(chart.data["x"].unique())
    series = chart.data.groupby("series", sort=False, observed=True)
    width = 0.8 / series.ngroups
    for number, (name, rows) in enumerate(series):
        at = groups.get_indexer(rows["x"]) - 0.4 + width * (number + 0.5)
        look = style.bar_look(looks.setdefault(name, len(looks)))
        look["error_kw"] = {"lw": 0.8, "ecolor": style.INK}
        key[name] = axes.bar(at, _numbers(rows["y"]), width, yerr=_margins(rows, "y"), **look)
    if len(groups) > 8:
        style.name_ticks(axes.xaxis, groups, len(groups), **style.slanted(45))
    else:
        wrapper = textwrap.TextWrapper(95 // len(groups), break_long_words=False)
        axes.set_xticks(range(len(groups)), [wrapper.fill(style.label(n, 60)) for n in groups])
    return key


def _draw_heatmap(axes: Axes, chart: Chart) -> None:
    grid = chart.data.pivot_table("y", "series", "x", dropna=False, observed=True)
    values = grid.to_numpy(np.float64, na_value=np.nan)
    norm = "log" if chart.log_y else None
    image = axes.imshow(values, origin="lower", aspect="auto", interpolation="none", norm=norm)
    style.name_ticks(axes.xaxis, [shown(value) for value in grid.columns], 12)
    style.name_ticks(axes.yaxis, [shown(value) for value in grid.index], 12)
    axes.set_ylabel(style.label(chart.series_label, 50), fontsize=style.FONT_SIZE)
    style.add_colour_bar(axes, image, chart.y_label, format="{x:g}")


def chart_figure(chart: Chart, looks: dict[Any, int] | None = None) -> Figure:
    """Draw one of a study's `charts`. Calls that share a dict `looks` colour a series alike."""
    looks = {} if looks is None else looks
    figure, axes = style.new_figure(3.8, 9.0)
    style.set_title(axes, chart.title)
    axes.set_xlabel(style.label(chart.x_label, 90), fontsize=style.FONT_SIZE)
    if not np.isfinite(_numbers(chart.data["y"])).any():
        axes.text(0.5, 0.5, "No scores", ha="center", transform=axes.transAxes)
    elif chart.kind == "heatmap":
        _draw_heatmap(axes, chart)
    else:
        key = (_draw_lines if chart.kind == "line" else _draw_bars)(axes, chart, looks)
        axes.set_ylabel(style.label(chart.y_label, 50), fontsize=style.FONT_SIZE)
        if chart.log_y and (chart.data["y"] > 0).any():
            style.show_logarithms(axes, "y")
        style.add_grid(axes)
        look = style.LEGEND | {"ncols": 1 + len(key) // 18, "bbox_to_anchor": (1.01, 1)}
        blank = ["name"] * len(key)  # matplotlib 3.9 drops names that start with an underscore
        legend = axes.legend(key.values(), blank, loc="upper left", **look)
        for text, name in zip(legend.get_texts(), key, strict=True):
            text.set_text(style.label(name))
    return style.finished(figure)


def _spans_decades(scores: pd.Series) -> bool:
    """Whether to use a log scale, so that one poor method does not squeeze the others together."""
    return bool(scores.min() > 0 and scores.max() > 8 * scores.min())


def error_figure(comparison: Comparison, table: Any = None, pattern: Any = None) -> Figure:
    """Each method's error against the missing rate, for one table and pattern (the first)."""
    rows = comparison.summary
    for column, name in (("table", table), ("pattern", pattern)):
        known = list(rows[column].unique())
        if name is not None and name not in known:
            raise ValueError(f"No {column} is named {name!r}. Choose from: {listed(known, 30)}.")
        rows = rows[rows[column] == (known[0] if name is None else name)]
    # In the order of the ranking, so that a method has the same colour in every figure.
    rank = {method: k for k, method in enumerate(comparison.ranking["method"])}
    rows = rows.iloc[np.argsort([rank[method] for method in rows["method"]], kind="stable")]
    data = rows.rename(columns={"method": "series", "rate": "x", "mean": "y"})
    rates = data["x"].unique()
    if len(rates) < 2:
        data["x"] = f"{rates[0] * 100:.3g}%"
    chart = Chart(
        f"{rows['table'].iloc[0]} (gap pattern: {rows['pattern'].iloc[0]})",
        "line" if len(rates) > 1 else "bar",
        data,
        "missing rate",
        metric_name(comparison),
        log_y=len(rates) > 1 and _spans_decades(data["y"]),
    )
    figure = chart_figure(chart)
    if len(rates) > 1:
        figure.axes[0].xaxis.set_major_locator(ticker.FixedLocator(sorted(rates), nbins=10))
        figure.axes[0].xaxis.set_major_formatter(lambda rate, _: f"{100 * rate:.3g}%")
    return figure


def metric_name(comparison: Comparison) -> str:
    return _METRICS.get(comparison.metric, comparison.metric)


def ranking_figure(comparison: Comparison) -> Figure:
    """Each method's mean score over all cases with its confidence interval, best at the top."""
    ranking = comparison.ranking
    figure, axes = style.new_figure(0.9 + 0.32 * len(ranking), 9.0)
    means = _numbers(ranking["mean"])
    margins = _margins(ranking, "mean")
    for k, mean in enumerate(means):
        spread = None if margins is None else margins[:, [k]]
        axes.errorbar(mean, k, xerr=spread, capsize=3, **style.series_look(k))
    style.name_ticks(axes.yaxis, list(ranking["method"]), len(ranking))
    axes.set_ylim(len(ranking) - 0.5, -0.5)
    if _spans_decades(ranking["mean"]):
        style.show_logarithms(axes, "x")
    axes.set_xlabel(style.label(metric_name(comparison)), fontsize=style.FONT_SIZE)
    style.add_grid(axes, "both")
    return style.finished(figure)


def tied_groups(comparison: Comparison) -> list[tuple[int, int]]:
    """The first and last of each longest run of `ranks` in which no pair differs significantly."""
    names = comparison.ranks["method"].tolist()
    found = comparison.pairs.loc[comparison.pairs["significant"], ["better", "worse"]]
    spans = [sorted(map(names.index, pair)) for pair in found.to_numpy()]
    firsts: dict[int, int] = {}  # of the runs that end at one place, the earliest is the longest
    for first in range(len(names)):
        stop = min((end for start, end in spans if start >= first), default=len(names))
        firsts.setdefault(stop - 1, first)
    return [(first, last) for last, first in firsts.items() if last > first]


def critical_difference_figure(comparison: Comparison) -> Figure:
    """Each method's mean rank, best on the left. A bar joins those not shown to differ."""
    ranks = comparison.ranks["mean_rank"].tolist()
    groups = tied_groups(comparison)
    count = max(len(ranks), 2)
    on_left = (len(ranks) + 1) // 2
    first_row = 1 + _BAR_STEP * len(groups)
    figure, axes = style.new_figure(0.7 + _ROW_INCHES * (first_row + on_left), 8.0)
    ends = 1 - (count - 1) / 25, count + (count - 1) / 25
    for k, (name, rank) in enumerate(zip(comparison.ranks["method"], ranks, strict=True)):
        side = int(k >= on_left)
        row = first_row + (len(ranks) - 1 - k if side else k)
        colour = style.series_look(k)["color"]
        line = [rank, rank, ends[side]], [0, row, row]
        axes.plot(*line, "-o", color=colour, lw=1.2, ms=5, markevery=[0], clip_on=False, zorder=3)
        axes.annotate(
            f"{style.label(name, 40)} ({rank:.2f})",
            (ends[side], row),
            (4 if side else -4, 0),
            textcoords="offset points",
            ha="left" if side else "right",
            va="center",
            fontsize=style.FONT_SIZE,
        )
    for k, (first, last) in enumerate(groups, 1):
        bar = [ranks[first], ranks[last]], [_BAR_STEP * k + 0.1] * 2
        axes.plot(*bar, "-o", color=style.INK, lw=4, ms=4, mew=0, zorder=4, gid="tie")
    axes.set(xlim=ends, ylim=(first_row + on_left - 0.5, 0), yticks=[])
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, color=style.INK, bounds=(1, count))
    step = -(-count // 15)
    axes.xaxis.set_major_locator(ticker.FixedLocator(range(1, count + 1, step)))
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    tables = comparison.summary["table"].nunique()
    across = f"mean rank across {tables} tables" if tables > 1 else "rank"
    axes.set_xlabel(across, fontsize=style.FONT_SIZE)
    return style.finished(figure)
