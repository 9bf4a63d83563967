"""`fastimpute study`."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from fastimpute.atomic import atomic_path
from fastimpute.cli import arguments, say
from fastimpute.cli.arguments import READING, Given, as_arguments, group, option
from fastimpute.lazy import lookup
from fastimpute.messages import with_flags
from fastimpute.options import split_names

_NAME = Argument(metavar="NAME", help="fibre, multipoint, regression or outburst.")
_SOURCE = Argument(metavar="[IN]", help="Your table. Without one, generated data.")
_PROTOCOL = {
    "--drivers A,B...": "Loads or rock layers, which are never hidden.",
    "--hide A,B...": "The profiles or instruments to study.",
    "--positions N": "fibre: readings in a profile; 127 by default.",
    "--label COLUMN": "outburst: the class.",
    "--drop A,B...": "outburst: columns that are no features.",
    "--order NAME": "outburst: split-first, or 'published' to fill first, with leaks.",
}
_RUNS = option("Running", "--runs N", "Masks or splits; 2 is a quick trial.")
_FOLDER = option("Output", "--output -o FOLDER", "Write tables and figures.")


def _summary(result: Any) -> list[str]:
    from fastimpute.files.wording import frame_lines

    lines = [f"{result.title} ({result.data}), {result.settings['runs']} runs"]
    for title, table in result.tables.items():
        lines += ["", title, *frame_lines(table)]
    for claim in result.claims:
        lines += ["", f"Published: {claim.published}", f"Measured:  {claim.measured}"]
        lines.append(f"Verdict:   {claim.verdict}")
    return [*lines, "", *(f"Note: {with_flags(note)}" for note in result.notes)]


def _write_folder(result: Any, folder: Path, inputs: list[Any]) -> None:
    from fastimpute.files.writing import check_destinations, write_list
    from fastimpute.report.plots import chart_figure

    def file(title: str, suffix: str) -> Path:
        words = re.findall("[a-z0-9]+", title.lower().replace("²", "2"))
        return folder / ("_".join(words)[:80] + suffix)

    tables = {"claims": result.verdicts, "runs": result.runs} | result.tables
    frames = {file(title, ".csv"): table for title, table in tables.items()}
    charts = {file(f"{k} {chart.title}", ".png"): chart for k, chart in enumerate(result.charts, 1)}
    folder.mkdir(parents=True, exist_ok=True)
    check_destinations([*frames, *charts], inputs)
    for path, frame in frames.items():
        write_list(frame, path, "Runs")
    for path, chart in charts.items():
        with atomic_path(path) as draft:
            chart_figure(chart).savefig(draft, dpi=150)


def study(
    *,
    name: Annotated[str, _NAME],
    source: Annotated[Path | None, _SOURCE] = None,
    protocol: Annotated[Given, group("Protocol", _PROTOCOL)],
    runs: Annotated[int | None, _RUNS] = None,
    seed: arguments.Seed = 0,
    jobs: arguments.Jobs = -1,
    scheduler: arguments.Scheduler = None,
    output: Annotated[Path | None, _FOLDER] = None,
    report: arguments.Report = None,
    quiet: arguments.Quiet = False,
    reading: Annotated[Given, READING],
) -> None:
    """Repeat a published study, and set each of its claims beside what is measured.

    fastimpute study fibre --runs 2

    fastimpute study regression dam.xlsx --drivers level,rain --report study.html
    """
    from fastimpute.experiments.studies import STUDIES, run_study
    from fastimpute.files.reading import read_file
    from fastimpute.files.writing import check_destinations, check_folder

    lookup(STUDIES, name, "study")
    if reading and source is None:
        raise ValueError(f"{as_arguments(reading)[0]} says how to read a file, but none is given.")
    inputs = [source, *reading.get("join", ())]
    check_destinations([report], inputs)
    if output:
        check_folder(output)
    files = [read_file(source, **reading)] if source else []
    tables = [file.table for file in files]
    joined = [column for file in files for column in file.joined if name != "outburst"]
    columns = {column for table in tables for column in table}
    lists = {
        key: split_names(protocol.get(key, ()), columns) for key in ("drivers", "hide", "drop")
    }
    lists["drivers"] = list(dict.fromkeys(lists["drivers"] + joined))
    options = arguments.only_given(protocol | lists)
    result = run_study(
        name,
        *tables,
        runs=runs,
        seed=seed,
        data=source.name if source else "",
        missing=[],
        n_jobs=jobs,
        scheduler=scheduler,
        progress=not quiet,
        **options,
    )
    words = as_arguments(options | {"runs": result.settings["runs"], "seed": seed} | reading)
    command = ["fastimpute", "study", name, *[str(source)] * len(files), *words]
    result.settings["command"] = shlex.join(command)
    result.notes += tuple(note for file in files for note in file.notes)
    if not quiet:
        say(_summary(result))
    if output:
        _write_folder(result, output, inputs)
    if report:
        from fastimpute.report.pages import write_study_report

        write_study_report(result, report)
    say(f"Wrote {path}" for path in (output, report) if path and not quiet)
