"""Run the studies on public data, and rewrite their results in docs/studies.md.

    python -m benchmarks.studies FOLDER [STUDY ...]

FOLDER holds the files that the page lists.
"""

import argparse
import time
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import fastimpute
from benchmarks.pages import markdown, rewrite
from fastimpute.experiments import StudyResult, run_study


class Data(NamedTuple):
    file: str
    options: dict[str, Any]
    encoding: str | None = None
    join: str | None = None


ROCKBURST = {"label": "MR", "drop": ["SCF", "B1", "B2"]}
STUDIES = {
    "fibre": {
        "strain": Data("fibre/forge_strain.csv", {}),
        "temperature": Data("fibre/forge_temperature.csv", {}),
    },
    "multipoint": {"embankment": Data("dam/embankment_piezometers.csv", {})},
    "regression": {
        "arch": Data(
            "dam/icold_arch_dam.xlsx", {"drivers": ["Water_Level", "Ta", "Tb", "Rainfall"]}
        ),
        "embankment": Data(
            "dam/embankment_piezometers.csv", {"drivers": ["H"]}, join="dam/embankment_level.csv"
        ),
    },
    "outburst": {
        "rockburst": Data("mine/rockburst.csv", ROCKBURST),
        "leaky": Data("mine/rockburst.csv", ROCKBURST | {"order": "published"}),
        "coal": Data("mine/coal_gas_outburst_gbk.csv", {"label": "Y"}, "gbk"),
    },
}
CAPTIONS = {
    "fibre": "RMSE:",
    "multipoint": "Means over the scenarios:",
    "regression": "nRMSE on the periodic series:",
    "outburst": "Accuracy after MissForest:",
}


def excerpt(result: StudyResult) -> pd.DataFrame:
    """The few rows of a study's tables that the page shows."""
    tables = result.tables
    if result.name == "fibre":
        return tables["RMSE by scenario"].query("scenario != 'mixed'").drop(columns="rate")
    if result.name == "multipoint":
        return tables["Means over the twelve scenarios"].drop(columns="seconds")
    if result.name == "regression":
        shown = "kind == 'periodic' and (pattern == 'block' or rate == 0.4)"
        return tables["nRMSE by kind of series"].query(shown).drop(columns="kind")
    filled = tables["Accuracy and time"].query("arm == 'missforest'")
    return filled.set_index("classifier")[["accuracy"]].T


def reading(data: Data, folder: Path) -> dict[str, Any]:
    options = {"encoding": data.encoding, "join": data.join and folder / data.join}
    return {name: value for name, value in options.items() if value}


def command(study: str, data: Data) -> str:
    options = data.options | reading(data, Path())
    words = [f"--{k} {','.join(v) if isinstance(v, list) else v}" for k, v in options.items()]
    return " ".join(["fastimpute study", study, data.file, *words])


def section(study: str, seconds: dict, verdicts: dict, excerpts: dict) -> str:
    """Each of the three mappings has an entry for each of the study's data."""
    commands = [
        f"- {name}: `{command(study, data)}` ({seconds[name]:.0f} s)"
        for name, data in STUDIES[study].items()
    ]
    claims = pd.concat(verdicts, names=["data"]).reset_index("data").sort_index(kind="stable")
    claims["published"] = claims["published"].mask(claims.index.duplicated(), "")
    claims = claims[["published", "data", "measured", "verdict"]]
    scores = pd.concat(excerpts, names=["data"]).reset_index("data")
    if len(commands) == 1:
        claims, scores = claims.drop(columns="data"), scores.drop(columns="data")
    tables = markdown(claims.rename(columns=str.capitalize)), CAPTIONS[study], markdown(scores)
    return "\n\n".join(["\n".join(commands), *tables])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("studies", nargs="*", help=f"by default all of {', '.join(STUDIES)}")
    arguments = parser.parse_args()
    for study in set(arguments.studies) - set(STUDIES):
        parser.error(f"unknown study {study!r}")
    for study in arguments.studies or STUDIES:
        seconds, verdicts, excerpts = {}, {}, {}
        for name, data in STUDIES[study].items():
            start, folder = time.process_time(), arguments.folder
            table = fastimpute.read_table(folder / data.file, **reading(data, folder))
            result = run_study(study, table, data=data.file, missing=[], **data.options)
            seconds[name] = time.process_time() - start
            verdicts[name], excerpts[name] = result.verdicts, excerpt(result)
            print(result, flush=True)
        rewrite("studies.md", study, section(study, seconds, verdicts, excerpts))


if __name__ == "__main__":
    main()
