"""`fastimpute compare`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from fastimpute.cli.experiment_io import (
    Fresh,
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
from fastimpute.cli.reading_options import ReadingOptions, as_arguments, reads_files


def _gap_option(metavar: str, help: str) -> Any:
    return option(panel="Gaps", metavar=metavar, help=help)


def _rate(text: str) -> Any:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return text


def _split(given: list[str] | None, default: str) -> list[str]:
    return [part.strip() for text in given or [default] for part in text.split(",") if part.strip()]


def _patterns(specs: list[str], **options: Any) -> list[Any]:
    from fastimpute.experiments.gaps import as_gaps
    from fastimpute.experiments.specs import plain_value

    if (few := options["concentrate"]) is not None:
        options["concentrate"] = True if few == "few" else plain_value(few)
    options = {name: value for name, value in options.items() if value is not None}
    patterns = [as_gaps(spec, **options) for spec in specs]
    if "length" in options and not any(gaps.length for gaps in patterns):
        raise ValueError("--length needs a pattern with runs: runs, mixed or blackout.")
    return patterns


def _table_names(paths: list[Path]) -> list[str]:
    from fastimpute.experiments.specs import check_distinct

    check_distinct("file", [str(path.resolve()) for path in paths])
    stems = [path.stem for path in paths]
    return stems if len(set(stems)) == len(stems) else list(map(str, paths))


def _summary(comparison: Any) -> list[str]:
    settings, ranking = comparison.settings, comparison.ranking
    masks = len(comparison.runs) // len(ranking)
    lines = [f"{comparison.metric} over {masks:,} masks, with 95% intervals, best first:", ""]
    lines += frame_lines(ranking.dropna(axis=1, how="all"))
    if len(comparison.summary) > len(ranking):
        cases = comparison.summary.pivot(
            index=["table", "pattern", "rate"], columns="method", values="mean"
        )
        lines += ["", *frame_lines(cases[list(ranking["method"])].reset_index().head(40))]
    lines.append("")
    if len(ranking) > 1 and settings["runs"] > 1:
        tied = ranking["method"][1:][~(ranking["p_value"][1:] < 0.05)]
        verdict = f"is not shown to beat {', '.join(tied)}" if len(tied) else "beats every other"
        lines.append(f"{ranking['method'][0]} {verdict} (paired tests, Holm-corrected, 5%).")
    return lines + [f"Note: {note}" for note in comparison.notes]


@reads_files
def compare(
    sources: Annotated[list[Path], Argument(metavar="IN...", help="One or more table files.")],
    reading: ReadingOptions,
    methods: Annotated[
        list[str] | None,
        option(
            "--methods",
            "-m",
            panel="Methods",
            metavar="A,B",
            help="Such as linear, correlation:core=svr or sklearn.impute.KNNImputer. "
            "The default is auto, correlation and linear.",
        ),
    ] = None,
    drivers: Annotated[
        list[str] | None,
        option(panel="Methods", metavar="A,B", help="Input columns, which are never hidden."),
    ] = None,
    metric: Annotated[
        str,
        option(panel="Methods", metavar="NAME", help="nrmse, rmse, mae, mde, nmape, mre or r2."),
    ] = "nrmse",
    pattern: Annotated[
        list[str] | None,
        _gap_option("A,B", "points (the default), runs, mixed, block, blackout or copy."),
    ] = None,
    rate: Annotated[
        list[str] | None, _gap_option("A,B", "Shares of the readings to hide; 0.1 by default.")
    ] = None,
    length: Annotated[
        str | None, _gap_option("N", "Readings in a run, such as 5 or 3-10 (the default).")
    ] = None,
    concentrate: Annotated[
        str | None, _gap_option("N", "Put all the gaps in this many sensors, or in a 'few'.")
    ] = None,
    mechanism: Annotated[
        str | None,
        _gap_option("NAME", "mcar (at random), mar (by another column) or mnar (out of range)."),
    ] = None,
    given: Annotated[str | None, _gap_option("COLUMN", "The other column, for mar.")] = None,
    hide: Annotated[list[str] | None, _gap_option("A,B", "Hide only these sensors.")] = None,
    runs: Annotated[
        int, option(panel="Running", metavar="N", help="Masks for each table, pattern and rate.")
    ] = 50,
    seed: Seed = 0,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    fresh: Fresh = False,
    output: Annotated[
        Path | None,
        option(
            "--output",
            "-o",
            panel="Output",
            metavar="OUT",
            help="A row per run: .csv, .tsv, .xlsx or .parquet. Finished runs are kept in "
            "OUT.journal, so the same command resumes.",
        ),
    ] = None,
    report: Report = None,
    quiet: Quiet = False,
) -> None:
    """Hide readings, fill them by several methods, and rank the methods.

    fastimpute compare dam.csv --methods linear,correlation --pattern runs --rate 0.1 -o runs.csv
    """
    from fastimpute.experiments.comparison import DEFAULT_METHODS, make_plan, run_plans
    from fastimpute.files.destinations import check_destinations
    from fastimpute.files.reading import read_file
    from fastimpute.files.writers import format_of

    journal = output and output.with_name(f"{output.name}.journal")
    check_destinations([output, journal, report], [*sources, reading.get("join")])
    if output:
        format_of(output)
    patterns = _patterns(
        _split(pattern, "points"),
        length=length,
        concentrate=concentrate,
        mechanism=mechanism,
        given=given,
    )
    names, files = _table_names(sources), [read_file(path, **reading) for path in sources]
    tables = [file.table for file in files]
    joined = [name for file in files for name in file.joined]
    plan = make_plan(
        dict(zip(names, tables, strict=True)),
        _split(methods, ",".join(DEFAULT_METHODS)),
        patterns=patterns,
        rates=[_rate(text) for text in _split(rate, "0.1")],
        runs=runs,
        seed=seed,
        drivers=list(dict.fromkeys(column_names(drivers, *tables) + joined)),
        hide=column_names(hide, *tables),
        missing=[],
        metric=metric,
    )
    (comparison,) = run_plans(
        [plan],
        n_jobs=jobs,
        scheduler=scheduler,
        journal=journal,
        resume=not fresh,
        progress=not quiet,
    )
    settings = comparison.settings
    words = {name: settings[name] for name in ("methods", "drivers", "hide", "metric", "runs")}
    words |= {"pattern": settings["patterns"], "rate": settings["rates"], "seed": seed} | reading
    settings["command"] = shlex.join(
        ["fastimpute", "compare", *map(str, sources), *as_arguments(words)]
    )
    comparison.notes += tuple(note for file in files for note in file.notes)
    if output:
        write_frame(comparison.runs, output)
    if report:
        from fastimpute.report.pages import write_comparison_report

        write_comparison_report(comparison, report)
    if not quiet:
        say([*_summary(comparison), *(f"Wrote {path}" for path in (output, report) if path)])
    if comparison.ranking["failed"].sum() == len(comparison.runs):
        raise ValueError(f"Every run failed. First: {comparison.runs['error'].iloc[0]}")
