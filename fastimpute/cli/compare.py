"""`fastimpute compare`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context

from fastimpute.atomic import atomic_path
from fastimpute.cli import gap_options, score_options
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
from fastimpute.cli.fill_options import Kind, Ordered, kinds_of
from fastimpute.cli.progress import say
from fastimpute.cli.reading_options import ReadingOptions, as_arguments, joined_files, reads_files
from fastimpute.messages import with_flags


def _table_option(form: str) -> Any:
    return option(panel="Output", metavar="FILE", help=f"Write methods by tables as {form}.")


def _split(given: list[str] | None, default: str) -> list[str]:
    return [part.strip() for text in given or [default] for part in text.split(",") if part.strip()]


def _table_names(paths: list[Path]) -> list[str]:
    from fastimpute.experiments.specs import check_distinct

    check_distinct("file", [str(path.resolve()) for path in paths])
    stems = [path.stem for path in paths]
    return stems if len(set(stems)) == len(stems) else list(map(str, paths))


def _summary(comparison: Any) -> list[str]:
    ranking, tables = comparison.ranking, len(comparison.settings["tables"])
    sample = f"{tables} tables" if tables > 1 else f"{len(comparison.runs) // len(ranking):,} masks"
    lines = [f"{comparison.metric} over {sample}, with 95% intervals, best first:", ""]
    lines += frame_lines(ranking.dropna(axis=1, how="all"))
    if len(comparison.summary) > len(ranking):
        cases = comparison.summary.pivot(
            index=["table", "pattern", "rate"], columns="method", values="mean"
        )
        lines += ["", *frame_lines(cases[list(ranking["method"])].reset_index().head(40))]
    lines += ["", *[comparison.conclusion] * (len(ranking) > 1)]
    return lines + [f"Note: {with_flags(note)}" for note in comparison.notes]


@reads_files
def compare(
    context: Context,
    sources: Annotated[list[Path], Argument(metavar="IN...", help="One or more table files.")],
    reading: ReadingOptions,
    methods: Annotated[
        list[str] | None,
        option(
            "--methods",
            "-m",
            panel="Methods",
            metavar="A,B",
            help="Such as linear, correlation:core=svr, sklearn.impute.KNNImputer or mine.fill. "
            "The default is auto, correlation and linear.",
        ),
    ] = None,
    drivers: Annotated[
        list[str] | None,
        option(panel="Methods", metavar="A,B", help="Input columns, which are never hidden."),
    ] = None,
    kind: Kind = None,
    ordered: Ordered = None,
    pattern: gap_options.Patterns = None,
    rate: gap_options.Rates = None,
    length: gap_options.Length = None,
    concentrate: gap_options.Concentrate = None,
    mechanism: gap_options.Mechanism = None,
    given: gap_options.Given = None,
    hide: gap_options.Hide = None,
    metric: score_options.Metric = None,
    level: score_options.Level = 0.95,
    test_size: score_options.TestSize = None,
    target: score_options.Target = None,
    model: score_options.Model = None,
    scoring: score_options.Scoring = None,
    runs: Annotated[
        int, option(panel="Running", metavar="N", help="Masks for each table, pattern and rate.")
    ] = 50,
    seed: Seed = 0,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    fresh: Fresh = False,
    version_key: Annotated[
        str | None,
        option(panel="Running", metavar="KEY", help="Resume your own code while this is the same."),
    ] = None,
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
    markdown: Annotated[Path | None, _table_option("Markdown")] = None,
    latex: Annotated[Path | None, _table_option("LaTeX")] = None,
    quiet: Quiet = False,
) -> None:
    """Hide readings, fill them by several methods, and rank the methods.

    fastimpute compare dam.csv --methods linear,correlation --pattern runs --rate 0.1 -o runs.csv
    """
    from fastimpute.experiments.comparison import run_experiments
    from fastimpute.experiments.experiment import DEFAULT_METHODS, make_experiment
    from fastimpute.experiments.specs import importing_from
    from fastimpute.experiments.tabulation import tabulate
    from fastimpute.files.formats import format_of
    from fastimpute.files.reading import read_file
    from fastimpute.files.writing import check_destinations

    journal = output and output.with_name(f"{output.name}.journal")
    outputs = [output, report, markdown, latex]
    check_destinations([*outputs, journal], [*sources, *joined_files(reading)])
    if output:
        format_of(output)
    patterns = gap_options.patterns_of(
        _split(pattern, "points"),
        length=length,
        concentrate=concentrate,
        mechanism=mechanism,
        given=given,
    )
    names, files = (
        _table_names(sources),
        [read_file(path, kinds=kinds_of(kind), **reading) for path in sources],
    )
    tables = [file.table for file in files]
    joined = [name for file in files for name in file.joined]
    specs = _split(methods, ",".join(DEFAULT_METHODS))
    context.with_resource(importing_from(".", first=False))  # a data folder shadows no library
    scores: dict[str, Any] = {"metric": metric, "level": level, "test_size": test_size}
    scores |= {"target": target, "model": model, "scoring": scoring}
    experiment = make_experiment(
        dict(zip(names, tables, strict=True)),
        specs,
        patterns=patterns,
        rates=[gap_options.rate_of(text) for text in _split(rate, "0.1")],
        runs=runs,
        seed=seed,
        drivers=list(dict.fromkeys(column_names(drivers, *tables) + joined)),
        hide=column_names(hide, *tables),
        missing=[],
        kinds=kinds_of(kind),
        ordered="auto" if ordered is None else ordered,
        groups={name: file.groups for name, file in zip(names, files, strict=True) if file.groups}
        or None,
        version_key=version_key,
        **scores,
    )
    (outcome,) = run_experiments(
        [experiment],
        n_jobs=jobs,
        scheduler=scheduler,
        journal=journal,
        resume=not fresh,
        progress=not quiet,
    )
    comparison = tabulate(experiment, outcome)
    settings = comparison.settings
    words = {name: settings[name] for name in ("methods", "drivers", "hide", "runs")}
    chosen = scores | {"kind": kind, "ordered": ordered}
    words |= {name: value for name, value in chosen.items() if value is not None}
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
    for path, typeset in ((markdown, comparison.to_markdown), (latex, comparison.to_latex)):
        if path:
            with atomic_path(path) as draft:
                draft.write_text(typeset(), encoding="utf-8")
    if not quiet:
        say([*_summary(comparison), *(f"Wrote {path}" for path in outputs if path)])
    if comparison.ranking["failed"].sum() == len(comparison.runs):
        raise ValueError(f"Every run failed. First: {comparison.runs['error'].iloc[0]}")
