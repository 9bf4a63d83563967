"""The demo: lose readings of generated tables, fill them, and check the fills against the truth."""

from pathlib import Path

import numpy as np
import pandas as pd

from fastimpute import samples
from fastimpute.atomic import atomic_path
from fastimpute.engine.filler import impute
from fastimpute.files.filled import FilledTable
from fastimpute.files.writing import Tell, check_destinations, check_folder, silent
from fastimpute.filling.one_file import FileJob, FileOutcome, fill_file
from fastimpute.filling.request import Request
from fastimpute.report.sensor_plots import truth_figure

_DAYS = 1096
_SENSORS = 12
_DAM_PICTURED = {"PL1": "plumb line (mm)", "PZ1": "piezometer (m)"}
_DAM_DAYS = slice(385, 655)
_STATION_PICTURED = {"sun": "pyranometer (W/m²)", "pressure": "barometer that jumps (hPa)"}
_STATION_HOURS = slice(1045, 1300)
_GENERATED = "These data are generated, not measured."


def _lost_readings(rng: np.random.Generator) -> np.ndarray:
    """Stray readings, an outage of about two months for each sensor, and one power cut."""
    lost = rng.random((_DAYS, _SENSORS)) < 0.03
    for sensor in range(_SENSORS):
        start = (400 + 367 * sensor) % (_DAYS - 70)
        lost[start : start + rng.integers(45, 66), sensor] = True
    lost[625:635] = True
    return lost


def _check_against(truth: pd.DataFrame, gappy: pd.DataFrame, filled: FilledTable) -> str:
    truth = truth[gappy.columns[:_SENSORS]]
    lost = gappy.isna().to_numpy()[:, :_SENSORS]

    def at_gaps(table: pd.DataFrame) -> np.ndarray:
        return ((table[truth.columns].to_numpy() - truth) / truth.std()).to_numpy()[lost]

    result = filled.result
    ours = np.sqrt(np.mean(at_gaps(result.filled) ** 2))
    line = np.sqrt(np.mean(at_gaps(impute(gappy, "linear").filled) ** 2))
    text = f"The error (RMSE, in standard deviations) is {ours:.3f}; "
    text += f"a straight line's is {line:.3f}."
    if result.level:
        held = np.mean((at_gaps(result.lower) <= 0) & (at_gaps(result.upper) >= 0))
        text += f" The {result.level:.0%} bounds hold {held:.1%} of them."
    return text


def _faults_found(filled: FilledTable) -> str:
    known = samples.station_faults()
    pairs = known.reset_index().merge(filled.result.faults, on="sensor", suffixes=("", "_found"))
    met = pairs[(pairs["start_found"] <= pairs["end"]) & (pairs["end_found"] >= pairs["start"])]
    return f"The list of faults has {met['index'].nunique()} of the {len(known)} that were put in."


def _fill(table: pd.DataFrame, job: FileJob, tell: Tell, method: str, *drivers: str) -> FileOutcome:
    with atomic_path(job.source) as draft:
        table.to_csv(draft)
    arguments = [f"--method={method}", "--seed=0", *(f"--drivers={name}" for name in drivers)]
    request = Request(method=method, drivers=drivers, arguments=arguments)
    return fill_file(job, request, tell, notes=[_GENERATED])


def run_demo(folder: Path, method: str = "auto", tell: Tell = silent) -> list[str]:
    """Write the samples, their workbooks and reports, and a picture; return what to print."""
    Request(method=method).filler()  # refuses an unknown method
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    jobs = [
        FileJob(folder / "generated_dam.csv", folder / "demo.xlsx", folder / "demo.html"),
        FileJob(folder / "generated_station.csv", folder / "station.xlsx", folder / "station.html"),
    ]
    picture = folder / "demo.png"
    check_destinations([*(path for job in jobs for path in job[:3]), picture], [])

    truth = samples.dam(days=_DAYS, sensors=_SENSORS)
    weather = samples.station(faults=True)
    gappy = truth.copy()
    lost = _lost_readings(np.random.default_rng(0))
    gappy.iloc[:, :_SENSORS] = truth.iloc[:, :_SENSORS].mask(lost)
    dam = _fill(gappy, jobs[0], tell, method, ",".join(samples.DAM_DRIVERS))
    station = _fill(samples.station(faults=True, gaps=True), jobs[1], tell, method)
    tell("Drawing the picture", 0, None)
    pictured = {
        f"{name}, a generated {kind}": (outcome.filled, table[name], rows)
        for outcome, table, names, rows in (
            (dam, truth, _DAM_PICTURED, _DAM_DAYS),
            (station, weather, _STATION_PICTURED, _STATION_HOURS),
        )
        for name, kind in names.items()
    }
    with atomic_path(picture) as draft:
        truth_figure(pictured).savefig(draft, dpi=130)
    return [
        "A generated dam, not real data: three years of daily readings, some of them lost.",
        "",
        *dam.lines(),
        "",
        "Because the data are generated, the lost readings are known.",
        _check_against(truth, gappy, dam.filled),
        "",
        "A generated weather station: 60 days of hourly readings of every kind, with faults.",
        "",
        *station._replace(written=[*station.written, picture]).lines(),
        "",
        _faults_found(station.filled),
        "",
        "For a file of your own: fastimpute fill IN -o filled.xlsx --report report.html",
    ]
