"""`fastimpute study`."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from fastimpute.cli.experiment_io import (
    Jobs,
    Quiet,
    Report,
    Scheduler,
    Seed,
    column_names,
    frame_lines,
    option,
    write_frame,
)
from fastimpute.cli.progress import say
from fastimpute.cli.reading_options import ReadingOptions, as_arguments, joined_files, reads_files
from fastimpute.messages import with_flags


def _protocol_option(metavar: str, help: str) -> Any:
    return option(panel="Protocol", metavar=metavar, help=help)


def _summary(result: Any) -> list[str]:
    lines = [f"{result.title} ({result.data}), {result.settings['runs']} runs"]
    for title, table in result.tables.items():
        lines += ["", title, *frame_lines(table)]
    for claim in result.claims:
        lines += ["", f"Published: {claim.published}", f"Measured:  {claim.measured}"]
        lines.append(f"Verdict:   {claim.verdict}")
    return [*lines, "", *(f"Note: {with_flags(note)}" for note in result.notes)]


def _write_folder(result: Any, folder: Path, inputs: list[Any]) -> None:
    from fastimpute.atomic import atomic_path
    from fastimpute.files.writing import check_destinations
    from fastimpute.report.plots import chart_figure

    def file(title: str, suffix: str) -> Path:
        return folder / (
            "_".join(re.findall("[a-z0-9]+", title.lower().replace("²", "2")))[:80] + suffix
        )

    tables = {"claims": result.verdicts, "runs": result.runs} | result.tables
    frames = {file(title, ".csv"): table for title, table in tables.items()}
    charts = {file(f"{k} {chart.title}", ".png"): chart for k, chart in enumerate(result.charts, 1)}
    folder.mkdir(parents=True, exist_ok=True)
    check_destinations([*frames, *charts], inputs)
    for path, frame in frames.items():
        write_frame(frame, path)
    for path, chart in charts.items():
        with atomic_path(path) as draft:
            chart_figure(chart).savefig(draft, dpi=150)


@reads_files
def study(
    name: Annotated[
        str, Argument(metavar="NAME", help="fibre, multipoint, regression or outburst.")
    ],
    reading: ReadingOptions,
    source: Annotated[
        Path | None, Argument(metavar="[IN]", help="Your table. Without one, generated data.")
    ] = None,
    drivers: Annotated[
        list[str] | None, _protocol_option("A,B", "Loads or rock layers, which are never hidden.")
    ] = None,
    hide: Annotated[
        list[str] | None, _protocol_option("A,B", "The profiles or instruments to study.")
    ] = None,
    positions: Annotated[
        int | None, _protocol_option("N", "fibre: readings in a profile; 127 by default.")
    ] = None,
    label: Annotated[str | None, _protocol_option("COLUMN", "outburst: the class.")] = None,
    drop: Annotated[
        list[str] | None, _protocol_option("A,B", "outburst: columns that are no features.")
    ] = None,
    order: Annotated[
        str | None,
        _protocol_option(
            "NAME", "outburst: split-first, or 'published' to fill first, with leaks."
        ),
    ] = None,
    runs: Annotated[
        int | None,
        option(panel="Running", metavar="N", help="Masks or splits; 2 is a quick trial."),
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    output: Annotated[
        Path | None,
        option(
            "--output", "-o", panel="Output", metavar="FOLDER", help="Write tables and figures."
        ),
    ] = None,
    report: Report = None,
    quiet: Quiet = False,
) -> None:
    """Repeat a published study, and set each of its claims beside what is measured.

    fastimpute study fibre --runs 2

    fastimpute study regression dam.xlsx --drivers level,rain --report study.html
    """
    from fastimpute.experiments.studies import STUDIES, run_study
    from fastimpute.files.reading import read_file
    from fastimpute.files.writing import check_destinations, check_folder
    from fastimpute.lazy import lookup

    lookup(STUDIES, name, "study")
    if reading and source is None:
        raise ValueError(f"{as_arguments(reading)[0]} says how to read a file, but none is given.")
    inputs = [source, *joined_files(reading)]
    check_destinations([report], inputs)
    if output:
        check_folder(output)
    files = [read_file(source, **reading)] if source else []
    tables = [file.table for file in files]
    joined = [column for file in files for column in file.joined if name != "outburst"]
    given = {
        "drivers": list(dict.fromkeys(column_names(drivers, *tables) + joined)),
        "hide": column_names(hide, *tables),
        "drop": column_names(drop, *tables),
    } | {"positions": positions, "label": label, "order": order}
    options: dict[str, Any] = {k: v for k, v in given.items() if v is not None and v != []}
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
