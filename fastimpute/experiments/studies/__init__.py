"""The published studies, one module each, listed in `STUDIES`."""

import inspect
from typing import Any

import pandas as pd

from fastimpute.experiments.parallel import Scheduler
from fastimpute.experiments.results import StudyResult
from fastimpute.experiments.runner import Progress
from fastimpute.experiments.studies.protocol import Setup
from fastimpute.lazy import lookup
from fastimpute.options import check_count
from fastimpute.tables.codes import Missing

STUDIES = {
    "fibre": "fastimpute.experiments.studies.fibre:study",
    "multipoint": "fastimpute.experiments.studies.multipoint:study",
    "regression": "fastimpute.experiments.studies.iterated_pls:study",
    "outburst": "fastimpute.experiments.studies.outburst:study",
}
_USUAL_RUNS = {"fibre": 50, "multipoint": 5, "regression": 50, "outburst": 100}


def run_study(
    name: str,
    table: pd.DataFrame | None = None,
    *,
    runs: int | None = None,
    seed: int = 0,
    data: str = "your table",
    missing: Missing = "auto",
    n_jobs: int | None = None,
    scheduler: Scheduler = None,
    progress: Progress = True,
    **options: Any,
) -> StudyResult:
    """Run a published protocol on `table`, which `data` names, or on a generated stand-in.

    `runs` replaces the study's usual number of masks or splits. `options` are those of the `study`
    function in the study's module, and the rest are as for `compare`.
    """
    study = lookup(STUDIES, name, "study")
    known = list(inspect.signature(study).parameters)[2:]
    for option in options.keys() - set(known):
        raise ValueError(f"The {name} study has no option {option!r}. It has: {', '.join(known)}.")
    check_count("runs", runs, optional=True)
    check_count("seed", seed, 0)
    if table is not None and not isinstance(table, pd.DataFrame):
        raise ValueError("A study takes a pandas DataFrame, as fastimpute.read_table gives.")
    data = "generated stand-in, not real data" if table is None else data
    runs = runs or _USUAL_RUNS[name]
    setup = Setup(name, data, runs, seed, missing, n_jobs, scheduler, progress)
    return study(table, setup, **options)
