import io
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

import fastimpute
from fastimpute import samples
from fastimpute.experiments.results import Chart
from fastimpute.files.filled import FilledTable
from fastimpute.files.marks import LOOKS, Mark
from fastimpute.report import plots, style
from fastimpute.report.html import inline_svg
from fastimpute.report.sensor_plots import PageCharts
from fastimpute.report.surveillance import Surveillance


def drawn(axes, mark):
    """The points of every opaque line or dot in the colour of `mark`."""
    lines = [l for l in axes.lines if l.get_color() == LOOKS[mark].ink and l.get_alpha() is None]
    points = np.vstack([line.get_xydata() for line in lines])
    return points[np.isfinite(points).all(axis=1)]


def test_a_sensor_figure_shows_each_reading_fill_and_bound():
    table = samples.fibre(steps=1)
    table.iloc[[10, 50, 51, 52, 53]] = np.nan
    result = fastimpute.impute(table[::-1], "lssvm")
    axes = plots.sensor_figure(result, "step_1").axes[0]
    np.testing.assert_array_equal(drawn(axes, Mark.OBSERVED), table.dropna().reset_index())
    cells = result.cells
    assert set(zip(cells["row"], cells["value"], strict=True)) <= set(
        map(tuple, drawn(axes, Mark.FILLED))
    )
    band = np.vstack([path.vertices for path in axes.collections[0].get_paths()])
    bounds = {*band[:, 1], *np.concatenate([line.get_ydata() for line in axes.lines])}
    assert {*cells["lower"], *cells["upper"]} <= bounds
    with pytest.raises(ValueError, match="Choose from: step_1"):
        plots.sensor_figure(result, "step_9")


def test_a_chart_of_the_page_keeps_nothing_of_the_one_before():
    table = samples.fibre(positions=400, steps=2) * [1e6, 1]
    table.iloc[100:110] = np.nan
    watch = Surveillance(FilledTable.of(fastimpute.impute(table, "lssvm")))
    used, fresh = (PageCharts(watch, 900, True) for _ in range(2))
    inline_svg(used.draw(watch.trace("step_1")), "")
    pictures = [inline_svg(charts.draw(watch.trace("step_2")), "") for charts in (used, fresh)]
    assert pictures[0] == pictures[1]


@pytest.mark.filterwarnings("error")
def test_any_span_of_dates_gets_ticks():
    axes = style.new_figure(2)[1]
    style.show_dates(axes.xaxis, 4)
    for days in np.geomspace(1e-4, 4e4, 150):
        axes.set_xlim(19_000.3, 19_000.3 + days)
        assert 1 <= len(axes.xaxis.get_majorticklocs()) <= 8


def test_thinning_loses_no_spike_and_no_lone_gap():
    series = pd.Series(np.sin(np.arange(300_000) / 9e3), np.arange(300_000) / 10, name="s")
    series.iloc[[123_457, 200_001]] = [40, np.nan]
    result = fastimpute.impute(series, "linear")
    axes = plots.sensor_figure(result, "s").axes[0]
    readings = drawn(axes, Mark.OBSERVED)
    assert len(readings) < 4000
    assert readings[:, 1].max() == 40
    assert drawn(axes, Mark.FILLED)[:, 1].tolist() == [result.filled.iloc[200_001]]
    pixels = plots.gap_map(result).axes[0].images[0].get_array()[0]
    distance = np.abs(pixels - to_rgb(LOOKS[Mark.OBSERVED].tint)).max(axis=1)
    assert np.flatnonzero(distance > 0.1).tolist() == [len(pixels) * 2 // 3]


def test_the_gap_map_colours_each_cell_and_leaves_absent_dates_white():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 1, 2, 3, 4, 7, 8], "D")
    table = pd.DataFrame({"a": [None, 1, None, 2, 3, 4, 6], "b": [1, None, None, 2, 3, 4, 6]}, days)
    result = fastimpute.impute(table, "spline", max_gap=1)
    image = plots.gap_map(result).axes[0].images[0].get_array()
    colours = {"-": LOOKS[Mark.OBSERVED].tint, " ": "white"}
    colours |= {
        letter: LOOKS[mark].ink for letter, mark in zip("ubf", list(Mark)[1:4], strict=True)
    }
    expected = [[to_rgb(colours[letter]) for letter in row] for row in ("b-f--  --", "-uu--  --")]
    np.testing.assert_allclose(image, expected, atol=1e-9)


def test_dates_written_as_text_are_drawn_as_the_dates_that_were_filled_along():
    days = pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-10", "2024-01-11"])
    table = pd.DataFrame({"P1": [1.0, np.nan, 10.0, 11.0]}, days)
    dated, written = (
        plots.sensor_figure(fastimpute.impute(table.set_axis(index), "linear"), "P1").axes[0]
        for index in (days, days.strftime("%Y-%m-%d"))
    )
    assert written.get_xlim() == dated.get_xlim()


def test_correlations_come_from_readings_not_fills():
    table = samples.dam(days=200, sensors=4, drivers=False)
    table.iloc[20:150, 0] = np.nan
    image = plots.correlation_map(fastimpute.impute(table, "mean")).axes[0].images[0].get_array()
    np.testing.assert_allclose(image, table.corr(), atol=1e-9)


def test_one_spike_leaves_the_correlations_alone():
    table = samples.dam(days=200, sensors=3, drivers=False)
    table.iloc[0, 0] = 1e4
    image = plots.correlation_map(fastimpute.impute(table, "mean")).axes[0].images[0].get_array()
    np.testing.assert_allclose(image, table.mask(table == 1e4).corr(), atol=1e-9)


@pytest.mark.parametrize("rows", [300, 30_000])
def test_a_peak_beside_a_gap_is_not_in_the_colour_of_fills(rows):
    series = pd.Series(np.sin(np.arange(rows) / 9), np.arange(rows) / 10, name="s")
    series.iloc[100 : rows // 2] = np.nan
    series.iloc[94:100] = [1, 2, 3, 4, 5, 6]
    result = fastimpute.impute(series, "mean")
    fills = drawn(plots.sensor_figure(result, "s").axes[0], Mark.FILLED)
    assert set(fills[:, 1]) == set(result.cells["value"])


@pytest.mark.parametrize("bound", [1e9, np.inf, np.nan])
def test_one_huge_bound_flattens_no_chart(bound):
    series = pd.Series(np.sin(np.arange(300) / 9), np.arange(300) / 10, name="s")
    result = fastimpute.impute(series.mask(series.index == 15), "lssvm")
    cell = {"row": [150], "column": "s", "value": 0, "lower": -1, "upper": bound, "source": "x"}
    axes = plots.sensor_figure(result.with_fills(pd.DataFrame(cell)), "s").axes[0]
    assert np.ptp(axes.get_ylim()) < 5
    assert sum(line.get_marker() == "^" for line in axes.lines) == (bound > 0)


def test_the_error_figure_follows_the_summary():
    comparison = fastimpute.compare(samples.fibre(), ["mean", "linear"], rates=[0.3, 0.1], runs=3)
    best = comparison.summary.query("method == 'linear'").sort_values("rate")
    line = plots.error_figure(comparison).axes[0].lines[0]
    np.testing.assert_array_equal(line.get_xydata(), best[["rate", "mean"]])
    names = plots.ranking_figure(comparison).axes[0].get_yticklabels()
    assert [name.get_text() for name in names] == ["linear", "mean"]
    with pytest.raises(ValueError, match="Choose from: points"):
        plots.error_figure(comparison, pattern="runs")


def test_a_series_keeps_its_colour_from_chart_to_chart():
    def colours(names):
        chart = Chart("", "line", pd.DataFrame({"series": names, "x": 1, "y": 1}), "x", "y")
        lines = plots.chart_figure(chart, looks).axes[0].lines
        return {name: line.get_color() for name, line in zip(names, lines, strict=True)}

    looks = {}
    first, second = colours(["a", "b", "c"]), colours(["d", "c"])
    assert first["c"] == second["c"]
    assert len(set(colours(["a", "b", "c", "d"]).values())) == 4


@pytest.mark.skipif(len(style._families()) < 2, reason="no Chinese font is installed")
def test_a_picture_uses_an_installed_chinese_font():
    result = fastimpute.impute(pd.DataFrame({"水位": [1.0, None, 2.0]}), "linear")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for figure in (plots.gap_map(result), plots.sensor_figure(result, "水位")):
            figure.savefig(io.BytesIO(), format="png")
    assert [warning for warning in caught if "Glyph" in str(warning.message)] == []
