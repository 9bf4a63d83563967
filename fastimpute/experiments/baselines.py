"""What a suite measures, and the file in which that is saved as a baseline."""

import json
import math
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastimpute.atomic import atomic_path
from fastimpute.experiments.experiment import Experiment
from fastimpute.experiments.fingerprints import code_version, table_digest
from fastimpute.experiments.results import CASE_COLUMNS
from fastimpute.experiments.suite import REFERENCE

_FORMAT, _VERSION = "fastimpute baseline", 1
# Windows counts CPU time in ticks of 16 ms, which is longer than many runs.
CLOCK = "seconds" if sys.platform == "win32" else "cpu_seconds"


class Key(NamedTuple):
    case: str
    pattern: str
    rate: float
    method: str

    def __str__(self) -> str:
        return f"{self.case} / {self.pattern} / {100 * self.rate:g}% / {self.method}"


class Measure(NamedTuple):
    """One method on one kind of mask. `time` is its CPU `seconds` over the reference's.

    `protocol` holds the settings that must agree for two measures to be compared, `data` is a
    digest of the table, and `failure` is the first error raised.
    """

    error: float
    time: float
    seconds: float
    protocol: str
    data: str
    failure: str = ""


Measures = dict[Key, Measure]


def protocol_of(experiment: Experiment) -> str:
    settings, reference = experiment.settings, experiment.methods[-1].imputer
    parts = [experiment.metric, f"{experiment.runs} runs", f"seed {settings['seed']}"]
    parts.append(f"time by {getattr(reference, '__name__', None) or type(reference).__name__}")
    rare = ["test_size", "target", "model", "scoring", "kinds", "ordered", "groups", "axis"] + [
        "level"
    ] * (settings["level"] != 0.95)
    return ", ".join(parts + [f"{name} {settings[name]}" for name in rare if name in settings])


def measure(experiment: Experiment, passes: list[pd.DataFrame]) -> Measures:
    """From the runs of one pass through the experiment, and of any more that were timed."""
    measures, data = {}, table_digest(experiment.datasets[0])
    for case, runs in pd.concat(passes).groupby(CASE_COLUMNS, observed=True, sort=False):
        methods = runs.groupby("method", observed=True)
        if failures := [text for text in methods.get_group(REFERENCE)["error"] if text]:
            raise ValueError(f"The reference for time failed on {case[0]}: {failures[0]}")
        # Other work adds CPU time too, by emptying the caches, so the quicker runs are the truer.
        seconds = methods[CLOCK].quantile(0.25, "lower")
        for method, own in (group for group in methods if group[0] != REFERENCE):
            measures[Key(case[0], case[1], float(case[2]), method)] = Measure(
                float(own[experiment.metric].iloc[: experiment.runs].mean()),
                float(seconds[method] / seconds[REFERENCE]),
                float(seconds[method]),
                protocol_of(experiment),
                data,
                next(filter(None, own["error"]), ""),
            )
    return measures


def save_baseline(measures: Measures, path: Path) -> None:
    for key, measured in measures.items():
        if measured.failure or not math.isfinite(measured.error):
            cause = measured.failure or "its error is undefined"
            raise ValueError(f"No baseline was saved, because {key} failed: {cause}")
    cases = [
        key._asdict() | {k: v for k, v in measured._asdict().items() if k != "failure"}
        for key, measured in measures.items()
    ]
    content = {"format": _FORMAT, "version": _VERSION, "code": code_version(), "cases": cases}
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def load_baseline(path: Path) -> Measures:
    if not path.exists():
        raise OSError(f"There is no baseline at {path}. Save one with --save.")
    try:
        content = json.loads(path.read_bytes())
        is_ours, is_newer = content["format"] == _FORMAT, content["version"] > _VERSION
        measures = {
            Key(*(case[name] for name in Key._fields)): Measure(
                float(case["error"]),
                float(case["time"]),
                float(case["seconds"]),
                case["protocol"],
                case["data"],
            )
            for case in ([] if is_newer else content["cases"])
        }
        is_ours &= all(np.isfinite(m[:3]).all() and m.time > 0 for m in measures.values())
    except (ValueError, KeyError, TypeError):
        is_ours = is_newer = False
    if not is_ours:
        raise ValueError(f"{path} is damaged, or is no baseline. Save a new one with --save.")
    if is_newer:
        raise ValueError(f"{path} is from a newer fastimpute. Upgrade, or save a new baseline.")
    return measures
