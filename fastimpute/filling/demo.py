"""The demo: lose readings of a generated dam, fill them, and check the fills against the truth."""

from pathlib import Path

import numpy as np
import pandas as pd

from fastimpute import samples
from fastimpute.atomic import atomic_path
from fastimpute.files.destinations import check_destinations, check_folder
from fastimpute.files.filled import Filled
from fastimpute.files.writing import Tell, silent
from fastimpute.filling.one_file import Job, fill_file
from fastimpute.filling.request import Request
from fastimpute.imputers.methods import impute
from fastimpute.report.sensor_plots import truth_figure

_DAYS, _SENSORS = 1096, 12
_PICTURED = {"PL1": "plumb line (mm)", "PZ1": "piezometer (m)", "SW1": "seepage weir (l/s)"}
_PICTURED_DAYS = slice(385, 655)
_GENERATED = "These data are generated, not measured."


def _lost_readings(rng: np.random.Generator) -> np.ndarray:
    """Stray readings, an outage of about two months for each sensor, and one power cut."""
    lost = rng.random((_DAYS, _SENSORS)) < 0.03
    for sensor in range(_SENSORS):
        start = (400 + 367 * sensor) % (_DAYS - 70)
        lost[start : start + rng.integers(45, 66), sensor] = True
    lost[625:635] = True
    return lost


def _check_against(truth: pd.DataFrame, gappy: pd.DataFrame, filled: Filled) -> str:
    truth, lost = truth[gappy.columns[:_SENSORS]], gappy.isna().to_numpy()[:, :_SENSORS]

    def at_gaps(table: pd.DataFrame) -> np.ndarray:
        return ((table[truth.columns].to_numpy() - truth) / truth.std()).to_numpy()[lost]

    result = filled.result
    ours, line = (
        np.sqrt(np.mean(at_gaps(r.filled) ** 2)) for r in (result, impute(gappy, "linear"))
    )
    text = (
        f"The error (RMSE, in standard deviations) is {ours:.3f}; a straight line's is {line:.3f}."
    )
    if result.level:
        held = np.mean((at_gaps(result.lower) <= 0) & (at_gaps(result.upper) >= 0))
        text += f" The {result.level:.0%} bounds hold {held:.1%} of them."
    return text


def run_demo(folder: Path, method: str = "auto", tell: Tell = silent) -> list[str]:
    """Write the sample, a workbook, a report and a picture in `folder`; return what to print."""
    drivers = ",".join(samples.DAM_DRIVERS)
    arguments = [f"--method={method}", f"--drivers={drivers}", "--seed=0"]
    request = Request(method=method, drivers=[drivers], arguments=arguments)
    request.imputer()
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    job = Job(folder / "generated_dam.csv", folder / "demo.xlsx", folder / "demo.html")
    picture = folder / "demo.png"
    check_destinations([job.source, job.output, job.report, picture], [])

    truth = samples.dam(days=_DAYS, sensors=_SENSORS)
    gappy = truth.copy()
    gappy.iloc[:, :_SENSORS] = truth.iloc[:, :_SENSORS].mask(
        _lost_readings(np.random.default_rng(0))
    )
    with atomic_path(job.source) as draft:
        gappy.to_csv(draft)
    outcome = fill_file(job, request, tell, notes=[_GENERATED])
    tell("Drawing the picture", 0, None)
    titles = {name: f"{name}, a generated {kind}" for name, kind in _PICTURED.items()}
    with atomic_path(picture) as draft:
        truth_figure(outcome.filled, truth, titles, _PICTURED_DAYS).savefig(draft, dpi=130)
    return [
        "A generated dam, not real data: three years of daily readings, some of them lost.",
        "",
        *outcome._replace(written=[*outcome.written, picture]).lines(),
        "",
        "Because the data are generated, the lost readings are known.",
        _check_against(truth, gappy, outcome.filled),
        "",
        "For a file of your own: fastimpute fill IN -o filled.xlsx --report report.html",
    ]
