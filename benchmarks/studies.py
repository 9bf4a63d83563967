"""Run the studies on public data, and rewrite their verdicts in docs/studies.md.

    python -m benchmarks.studies FOLDER [SECTION ...]

FOLDER holds the files that the page lists.
"""

import argparse
import time
from pathlib import Path
from typing import Any, NamedTuple

import fastimpute
from benchmarks.pages import markdown, rewrite
from fastimpute.experiments import StudyResult, run_study


class Section(NamedTuple):
    study: str
    file: str
    table: str
    options: dict[str, Any]
    encoding: str | None = None
    join: str | None = None


ROCKBURST = {"label": "MR", "drop": ["SCF", "B1", "B2"]}
ACCURACY = "Accuracy and time"
SECTIONS = {
    "strain": Section("fibre", "fibre/forge_strain.csv", "RMSE by scenario", {}),
    "temperature": Section("fibre", "fibre/forge_temperature.csv", "RMSE by scenario", {}),
    "embankment": Section(
        "multipoint", "dam/embankment_piezometers.csv", "Means over the twelve scenarios", {}
    ),
    "icold": Section(
        "regression",
        "dam/icold_arch_dam.xlsx",
        "nRMSE by kind of series",
        {"drivers": ["Water_Level", "Ta", "Tb", "Rainfall"]},
    ),
    "piezometers": Section(
        "regression",
        "dam/embankment_piezometers.csv",
        "nRMSE by kind of series",
        {"drivers": ["H"]},
        join="dam/embankment_level.csv",
    ),
    "rockburst": Section("outburst", "mine/rockburst.csv", ACCURACY, ROCKBURST),
    "rockburst-published": Section(
        "outburst", "mine/rockburst.csv", ACCURACY, ROCKBURST | {"order": "published"}
    ),
    "coal": Section("outburst", "mine/coal_gas_outburst_gbk.csv", ACCURACY, {"label": "Y"}, "gbk"),
}


def reading(section: Section, folder: Path) -> dict[str, Any]:
    options = {"encoding": section.encoding, "join": section.join and folder / section.join}
    return {name: value for name, value in options.items() if value}


def command(section: Section) -> str:
    options = section.options | reading(section, Path())
    words = [f"--{k} {','.join(v) if isinstance(v, list) else v}" for k, v in options.items()]
    return " ".join(["fastimpute study", section.study, section.file, *words])


def text(section: Section, result: StudyResult, seconds: float) -> str:
    table = result.tables[section.table]
    if section.table == ACCURACY:
        table = table.pivot_table("accuracy", "arm", "classifier", sort=False).reset_index()
    return "\n\n".join(
        [
            f"`{command(section)}`: {result.settings['runs']} runs, {seconds:.0f} s of CPU time.",
            markdown(result.verdicts.rename(columns=str.capitalize)),
            f"{section.table.removesuffix(' and time')}:",
            markdown(table.drop(columns="seconds", errors="ignore")),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", help=f"by default all of {', '.join(SECTIONS)}")
    arguments = parser.parse_args()
    for name in set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown section {name!r}")
    for name in arguments.sections or SECTIONS:
        section, start = SECTIONS[name], time.process_time()
        folder = arguments.folder
        table = fastimpute.read_table(folder / section.file, **reading(section, folder))
        result = run_study(section.study, table, data=section.file, missing=[], **section.options)
        rewrite("studies.md", name, text(section, result, time.process_time() - start))
        print(result, flush=True)


if __name__ == "__main__":
    main()
