import dataclasses

import numpy as np
import pandas as pd
import pytest

import fastimpute
from fastimpute import samples
from fastimpute.files.filled import FilledTable
from fastimpute.filling.one_file import FileJob, fill_file
from fastimpute.filling.request import Request
from fastimpute.report import fill_tables, plots
from fastimpute.report.pages import write_fill_report
from fastimpute.report.sensor_plots import main_drivers
from fastimpute.report.surveillance import Surveillance
from fastimpute.report.trial import run_trial
from tests.report.test_pages import MARKUP, Page

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.FillWarning")


@pytest.fixture(scope="module")
def dam():
    """B climbs from its twins in the last 40 days, C spikes on day 100, and D ends on day 400."""
    rng = np.random.default_rng(0)
    level = 50 + 5 * np.sin(np.arange(500) / 20) + rng.normal(0, 0.3, 500)
    columns = {name: k * level + rng.normal(0, 0.1, 500) for k, name in enumerate("ABCD", 1)}
    columns |= {"level": level, "rain": rng.exponential(9, 500) * (rng.random(500) < 0.2)}
    table = pd.DataFrame(columns, pd.date_range("2023-01-01", periods=500, name="date")).round(2)
    table.iloc[-40:, 1] += np.linspace(0, 4, 40).round(2)
    table.iloc[100, 2] += 30
    table.iloc[400:, 3] = table.iloc[200:220, 0] = table.iloc[440:443, 5] = np.nan
    return table


@pytest.fixture(scope="module")
def result(dam):
    return fastimpute.impute(dam, random_state=0)


def test_a_lasting_change_comes_before_a_spike_and_rain_is_no_finding(result):
    findings = Surveillance(FilledTable.of(result)).findings()
    assert findings.iloc[0][["sensor", "ongoing"]].tolist() == ["B", "yes"]
    assert set(findings.sensor) == {"B", "C"}


def test_a_period_has_its_findings_its_extremes_and_its_silent_sensors(dam, result):
    watch = Surveillance(FilledTable.of(result), "2024-03-01")
    assert (watch.findings().end >= "2024-03-01").all()
    assert watch.unread() == ["D"]
    late = dam.A["2024-03-01":]
    assert next(watch.extremes(watch.trace("A"))) == (
        f"In the period: lowest {late.min():.2f} on {late.idxmin():%Y-%m-%d}, "
        f"highest {late.max():.2f} on {late.idxmax():%Y-%m-%d}."
    )
    for since, message in (("01/03/2024", "such as 2024-01-31"), ("2030", "after the last date")):
        with pytest.raises(ValueError, match=message):
            Surveillance(watch.filled, since)


def test_a_sensor_is_drawn_against_its_expected_values_and_its_driver(result):
    assert main_drivers(FilledTable.of(result)) == dict.fromkeys("ABCD", "level")
    axes = plots.departure_figure(result, "B", since="2024-03-01").axes
    assert axes[-1].get_xlabel() == "level"
    assert np.nanmax(axes[1].lines[-1].get_ydata()) > 5


def test_the_command_reports_a_period_with_its_totals(tmp_path, dam):
    dam.rename(columns={"B": MARKUP}).to_csv(tmp_path / "a.csv")
    job = FileJob(tmp_path / "a.csv", tmp_path / "b.csv", tmp_path / "b.html")
    fill_file(job, Request(since="2024-03-10", totals="MS"))
    page = Page(job.report)
    assert page.text[page.text.index("reason") + 1] == MARKUP
    totals = page.text[page.text.index("% filled") + 1 :]
    assert totals[:3] == ["A", "2024-03", "mean"]
    assert totals[totals.index("rain") + 6] == "9.7"  # three days of March
    with pytest.raises(ValueError, match="Add --report"):
        fill_file(job._replace(report=None), Request(since="2024"))


def test_a_trial_whose_bounds_fall_short_gives_a_warning(result):
    filled = FilledTable.of(result)
    trial = run_trial(filled, fastimpute.LinearImputer().filler().method)
    scores = trial.scores.assign(hidden=50, coverage=np.where(trial.scores.index == "A", 0.6, 0.95))
    for changed, words in (
        (trial._replace(cells=trial.cells.assign(held=True), scores=scores), "for A (60%)."),
        (trial._replace(cells=trial.cells.assign(held=False), scores=scores[:0]), "held 0.0%"),
    ):
        assert words in fill_tables.shortfall(dataclasses.replace(filled, trial=changed))
    sound = trial._replace(cells=trial.cells.assign(held=True), scores=scores[:0])
    assert fill_tables.shortfall(dataclasses.replace(filled, trial=sound)) == ""


def test_a_field_is_drawn_with_its_peaks_and_fills_and_has_epochs(tmp_path, result):
    table = samples.fibre(positions=3000)
    table.iloc[1501] += 1
    table["step_3"] = np.nan
    field = fastimpute.impute(table, effort="fast", random_state=0)
    values, stripes = (image.get_array() for image in plots.field_figure(field).axes[0].images)
    assert values.max() == table.max(axis=None)
    assert (stripes[..., 3].reshape(6, -1).max(axis=1) > 0).tolist() == [0, 0, 1, 0, 0, 0]
    write_fill_report(field, tmp_path / "field.html")
    page = Page(tmp_path / "field.html")
    assert "The field by position and time" in page.figures
    assert "Epochs" in page.text
    assert "sensor" not in page.text
    with pytest.raises(ValueError, match="field=True"):
        plots.field_figure(result)
