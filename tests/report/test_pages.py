import datetime
import re
import warnings
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest

import fastimpute
from fastimpute import samples
from fastimpute.experiments.results import Chart, Claim, StudyResult
from fastimpute.filling.one_file import FileJob, fill_file
from fastimpute.filling.request import Request
from fastimpute.report import style
from fastimpute.report.pages import write_comparison_report, write_fill_report, write_study_report

MARKUP = "<script>alert(1)</script>"
NAMES = [MARKUP, "坝顶位移", r"$\frac{ 5$", '"><img src=x> & --> 1.23456']


class Page(HTMLParser):
    """A report as a browser would parse it. Every report must be offline and free of scripts."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.figures, self.text, self.drawn = [], [], [], []
        self._open, self._links, self._ids = "", set(), set()
        self.feed(path.read_text("utf-8"))
        assert not {"script", "img", "link", "iframe"} & set(self.tags)
        targets = {link[1:] for link in self._links if not link.startswith("data:")}
        assert targets <= self._ids

    def handle_starttag(self, tag, attrs):
        self._open, attrs = tag, dict(attrs)
        self.tags.append(tag)
        self._ids.add(attrs.get("id"))
        self._links |= {value for name, value in attrs.items() if name.endswith(("href", "src"))}
        if tag == "svg":
            self.figures.append(attrs["aria-label"])

    def handle_data(self, data):
        if data.strip() and self._open != "style":
            (self.drawn if self._open == "text" else self.text).append(data.strip())

    def __contains__(self, words):
        return words in " ".join(self.text)


@pytest.fixture
def dam():
    table = samples.dam(days=300, sensors=4, drivers=False)
    table.iloc[100:120, 0] = table.iloc[::9, 1] = table.iloc[200:203] = np.nan
    return table


def test_names_stay_text_and_chinese_needs_no_font_here(tmp_path, dam, monkeypatch):
    monkeypatch.setattr(style, "_families", lambda: ["DejaVu Sans"])
    result = fastimpute.impute(dam.set_axis(NAMES, axis=1), "linear")
    settings = dict(matplotlib.rcParams)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        write_fill_report(result, path := tmp_path / "report.html")
    page = Page(path)
    assert set(NAMES) <= set(page.text)
    assert set(NAMES) <= set(page.drawn)
    assert len(page.figures) == 2 + len(NAMES)
    assert dict(matplotlib.rcParams) == settings


def test_a_report_has_the_errors_the_bounds_and_the_settings(tmp_path, dam):
    dam.to_csv(source := tmp_path / "dam.csv")
    job = FileJob(source, tmp_path / "out.csv", tmp_path / "report.html")
    fill_file(job, Request(method="pls", settings={"level": 0.9}, arguments=["--method=pls"]))
    page = Page(job.report)
    for words in ("expected error", "90% bounds", "usual bound", "--method=pls", "SHA-256"):
        assert words in page
    assert "20 rows from 2019-04-11" in page.drawn


def test_the_trial_finds_the_error_of_a_method_that_states_none(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(0, [1, 50], (2000, 2)), columns=["calm", "wild"])
    table.mask(rng.random(table.shape) < 0.1).to_csv(source := tmp_path / "in.csv", index=False)
    job = FileJob(source, tmp_path / "out.csv", tmp_path / "report.html")
    errors = fill_file(job, Request(method="mean")).filled.sensors["expected_error"]
    assert errors.tolist() == pytest.approx([1, 50], rel=0.1)


@pytest.mark.filterwarnings("ignore:Column .* has no reading")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"a": [1.0], "b": [np.nan]}, pd.to_datetime(["2024-01-01"])),
        pd.DataFrame({"same": [5.0, np.nan, 5.0], "kind": ["x", None, "y"]}, [3.0, 1.0, 2.0]),
        pd.Series([1, None, 4], pd.date_range("2024-03-31", periods=3, freq="h", tz="CET")),
        np.array([[1.0, 2.0], [3.0, 5.0]]),
    ],
    ids=["one row", "unsorted", "time zone", "no gaps"],
)
def test_odd_tables_get_a_report(tmp_path, table):
    result = fastimpute.impute(table, "linear")
    write_fill_report(result, path := tmp_path / "report.html")
    assert "Where each sensor has gaps" in Page(path).figures


def test_a_long_table_makes_no_larger_page(tmp_path):
    rng, sizes = np.random.default_rng(0), []
    for rows in (100_000, 1_000_000):
        values = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows).cumsum())
        series = pd.Series(values, pd.date_range("2020", periods=rows, freq="min"))
        write_fill_report(fastimpute.impute(series, "linear"), path := tmp_path / "report.html")
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.2 * sizes[0] < 300_000


def test_past_the_limit_the_sensors_with_most_gaps_are_charted(tmp_path):
    rng, index = np.random.default_rng(0), pd.date_range("2024", periods=12, name="date")
    sites = {f"S{k}": pd.DataFrame({"level": rng.normal(size=12)}, index) for k in range(101)}
    sites["S100"].iloc[4:6] = np.nan
    result = fastimpute.impute(pd.concat(sites, names=["site"]), "linear")
    write_fill_report(result, path := tmp_path / "report.html")
    charts = [name for name in Page(path).figures if name.startswith("Readings and fills")]
    assert (len(charts), charts[0]) == (100, "Readings and fills of level at S100")


def report_of(tmp_path, table, **request):
    table.to_csv(source := tmp_path / "in.csv")
    job = FileJob(source, tmp_path / "out.csv", tmp_path / "report.html")
    return fill_file(job, Request(**request)).filled, Page(job.report)


def test_a_station_shows_its_kinds_faults_totals_outages_and_evidence(tmp_path):
    station = samples.station(days=50, faults=True, gaps=True)
    station = station[["pressure", "wind_direction", "rain", "rain_total"]]
    filled, page = report_of(tmp_path, station.rename(columns={"pressure": "pressure (hPa)"}))
    assert f"Run on {datetime.date.today().year}-" in page
    assert "wind_direction angle" in page
    assert "pressure (hPa) 2024-04-07 00:00 2024-04-07 00:00 1 spike set aside" in page
    totals = filled.result.aggregate("MS")
    for name, statistic in (("rain", "sum"), ("rain_total", "rise")):
        ends = [f"{own[name].iloc[1]:.1f}" for own in (totals.value, totals.lower, totals.upper)]
        assert f"{name} 2024-05 {statistic} {' '.join(ends)}" in page
    assert f"bounds held {100 * filled.trial.cells['held'].mean():.3g}% of them" in page
    assert 0.85 < filled.trial.scores.loc["wind_direction", "coverage"] <= 1
    assert filled.trial.cells["error"].abs().max() <= 180
    assert {"hPa", "hidden reading"} <= set(page.drawn)


def test_an_outage_is_one_row_to_the_decimals_of_its_sensor(tmp_path):
    days = pd.date_range("2024-01-01", periods=6, name="day")
    table = pd.DataFrame({"a": [1.1, None, None, 2.1, 2.3, 2.2], "b": [1, 2, 3, None, 6, 8]}, days)
    page = report_of(tmp_path, table, method="linear")[1]
    assert "a 2024-01-02 2024-01-03 2 2 1.4 1.8 b 2024-01-04 2024-01-04 1 1 4 4" in page


def test_sites_are_drawn_apart_with_detection_limits_and_a_joined_driver(tmp_path, dam):
    wells = dam.iloc[:, :2].melt(var_name="well", value_name="head", ignore_index=False)
    wells["nitrate"] = np.resize(["<0.05", "0.31", "0.12", "", "0.27", "0.4", "0.09"], len(wells))
    samples.dam(days=300)[["level"]].to_csv(level := tmp_path / "level.csv")
    reading = {"groups": ["well"], "join": [level]}
    page = report_of(tmp_path, wells, method="linear", reading=reading)[1]
    charts = [
        name.removeprefix("Readings and fills of ") for name in page.figures if " of " in name
    ]
    assert charts[:4] == [
        f"{name} at {well}" for name in ("head", "nitrate") for well in dam.columns[:2]
    ]
    assert charts[4].startswith("level")


@pytest.mark.filterwarnings("ignore:Fills reach")
def test_no_list_stops_short(tmp_path):
    table = samples.dam(days=100, sensors=9, drivers=False)
    table.iloc[:20] = np.nan
    write_fill_report(fastimpute.impute(table, "linear"), path := tmp_path / "report.html")
    assert ", ".join(map(repr, table)) in Page(path)
    assert not re.search(r"and \d+ more", path.read_text("utf-8"))


def test_a_comparison_shows_the_ranking_the_rates_and_the_failures(tmp_path):
    def broken(table):
        raise RuntimeError(MARKUP)

    methods = {"linear": "linear", "_均值": "mean", "broken": broken}
    comparison = fastimpute.compare({MARKUP: samples.fibre()}, methods, rates=[0.1, 0.3], runs=3)
    write_comparison_report(comparison, path := tmp_path / "report.html")
    page = Page(path)
    assert page.figures == ["The ranking", f"Errors on {MARKUP}, points"]
    assert [name for name in page.text if name in methods][:3] == list(methods)
    assert page.drawn.count("_均值") == 2
    assert "missing rate" in page.drawn
    assert "Runs that failed" in page


def test_a_study_shows_each_claim_chart_and_table(tmp_path):
    data = pd.DataFrame({"series": [1, 1, 2, 2], "x": [1, 2, 1, 2], "y": [0.1, 5, np.nan, 2]})
    kinds = ("line", "bar", "heatmap")
    charts = [Chart(kind, kind, data, "x", "y", log_y=kind == "line") for kind in kinds]
    claims = [Claim(MARKUP, "12% higher", False), Claim("Faster", "no data", None)]
    tables = {"Scores": pd.DataFrame({"rmse": [0.012345678]})}
    study = StudyResult("s", "A study", "generated", claims, tables, charts, data, {"seed": 7})
    write_study_report(study, path := tmp_path / "report.html")
    page = Page(path)
    assert page.figures == list(kinds)
    assert f"{MARKUP} 12% higher does not hold Faster no data not tested" in page
    assert "Scores rmse 0.01235" in page
    assert "Seed 7" in page
