"""`fastimpute compare`, and `fastimpute suite`, which holds comparisons against a baseline."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit

from fastimpute.atomic import write_text
from fastimpute.cli import arguments, say
from fastimpute.cli.arguments import FILLING, READING, Given, group, option, subset
from fastimpute.messages import with_flags
from fastimpute.options import plain_value, split_names

_METHODS = {
    "--methods -m A,B...": (
        "Such as linear, correlation:core=svr, sklearn.impute.KNNImputer or mine.fill. The default "
        "is auto, correlation and linear."
    ),
    "--drivers A,B...": "Input columns, which are never hidden.",
}
_GAPS = {
    "--pattern A,B...": (
        "points (the default), runs, mixed, block, blackout, copy or module.function."
    ),
    "--rate A,B...": "Shares of the readings to hide; 0.1 by default.",
    "--length SIZE": "Readings in a run, such as 5 or 3-10 (the default).",
    "--concentrate N|few": "Put all the gaps in this many sensors, or in a 'few'.",
    "--mechanism NAME": "mcar (at random), mar (by another column) or mnar (out of range).",
    "--given COLUMN": "The other column, for mar.",
    "--hide A,B...": "Hide only these sensors or labels.",
}
_SCORES = {
    "--metric A,B": (
        "nrmse (the default), rmse, mae, mde, nmape, mre, r2, pfc, interval_score, downstream or "
        "module.function. The first ranks."
    ),
    "--level SHARE": "What bounds are meant to cover. The default is 0.95.",
    "--test-size SHARE": "Score only rows that no method learns from.",
    "--target COLUMN": "What --model predicts. No method sees it.",
    "--model SPEC": "Such as sklearn.linear_model.Ridge:alpha=2.",
    "--scoring NAME": "The model's scikit-learn scorer.",
}
_RUNS = option("Running", "--runs N", "Masks for each table, pattern and rate.")
_VERSION = option("Running", "--version-key KEY", "Resume your own code while this is the same.")
_RUNS_FILE = (
    "A row per run: .csv, .tsv, .xlsx or .parquet. Finished runs are kept in OUT.journal, so the "
    "same command resumes."
)
_TYPESET = {
    "--markdown FILE": "Write methods by tables as Markdown.",
    "--latex FILE": "Write methods by tables as LaTeX.",
}
_BASELINE = option("Gate", "--baseline FILE", "Another baseline than the suite names.")
_SAVE = option("Gate", "--save", "Save the results as the new baseline.")
_VERDICTS = {
    "--json FILE": "Write the verdict as JSON.",
    "--markdown FILE": "Write it as Markdown, for a job summary.",
    "--junit FILE": "Write it as JUnit XML.",
}


def _rate_of(text: str) -> Any:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return text


def _patterns_of(gaps: Given) -> list[Any]:
    """The patterns named, with the options given applied to each built-in one."""
    from fastimpute.experiments.masking import names_custom_mask
    from fastimpute.experiments.patterns import as_gaps

    options = subset(gaps, "length", "concentrate", "mechanism", "given")
    if (few := options.get("concentrate")) is not None:
        options["concentrate"] = True if few == "few" else plain_value(few)
    specs = split_names(gaps.get("pattern", ["points"]))
    patterns = [spec if names_custom_mask(spec) else as_gaps(spec, **options) for spec in specs]
    if "length" in options and not any(getattr(item, "length", None) for item in patterns):
        raise ValueError("--length needs a pattern with runs: runs, mixed or blackout.")
    return patterns


def _summary(comparison: Any) -> list[str]:
    from fastimpute.files.wording import frame_lines

    ranking = comparison.ranking
    tables = len(comparison.settings["tables"])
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


def compare(
    *,
    context: Context,
    sources: Annotated[list[Path], Argument(metavar="IN...", help="One or more table files.")],
    methods: Annotated[Given, group("Methods", _METHODS)],
    filling: Annotated[Given, subset(FILLING, "kind", "ordered")],
    gaps: Annotated[Given, group("Gaps", _GAPS)],
    scores: Annotated[Given, group("Scores", _SCORES)],
    runs: Annotated[int, _RUNS] = 50,
    seed: arguments.Seed = 0,
    jobs: arguments.Jobs = 1,
    scheduler: arguments.Scheduler = None,
    fresh: arguments.Fresh = False,
    version_key: Annotated[str | None, _VERSION] = None,
    output: Annotated[Path | None, option("Output", "--output -o OUT", _RUNS_FILE)] = None,
    report: arguments.Report = None,
    typeset: Annotated[Given, group("Output", _TYPESET)],
    quiet: arguments.Quiet = False,
    reading: Annotated[Given, READING],
) -> None:
    """Hide readings, fill them by several methods, and rank the methods.

    fastimpute compare dam.csv --methods linear,correlation --pattern runs --rate 0.1 -o runs.csv
    """
    from fastimpute.experiments import comparison, specs
    from fastimpute.files.formats import format_of
    from fastimpute.files.reading import read_file
    from fastimpute.files.writing import check_destinations, write_list

    journal = output and output.with_name(f"{output.name}.journal")
    outputs = [output, report, *typeset.values()]
    check_destinations([*outputs, journal], [*sources, *reading.get("join", ())])
    if output:
        format_of(output)
    patterns = _patterns_of(gaps)
    declared = arguments.imputer_settings(filling)
    specs.check_distinct("file", [str(path.resolve()) for path in sources])
    stems = [path.stem for path in sources]
    names = stems if len(set(stems)) == len(stems) else map(str, sources)
    files = {
        name: read_file(path, **subset(declared, "kinds"), **reading)
        for name, path in zip(names, sources, strict=True)
    }
    columns = {name for file in files.values() for name in file.table}
    joined = [name for file in files.values() for name in file.joined]
    context.with_resource(specs.importing_from(".", first=False))  # installed libraries come first
    result = comparison.compare(
        {name: file.table for name, file in files.items()},
        split_names(methods.get("methods", comparison.DEFAULT_METHODS)),
        patterns=patterns,
        rates=[_rate_of(text) for text in split_names(gaps.get("rate", ["0.1"]))],
        runs=runs,
        seed=seed,
        drivers=list(dict.fromkeys(split_names(methods.get("drivers", ()), columns) + joined)),
        hide=split_names(gaps.get("hide", ()), columns),
        missing=[],
        groups={name: file.groups for name, file in files.items() if file.groups} or None,
        version_key=version_key,
        n_jobs=jobs,
        scheduler=scheduler,
        journal=journal,
        resume=not fresh,
        progress=not quiet,
        **declared,
        **scores,
    )
    settings = result.settings
    words = subset(settings, "methods", "drivers", "hide", "runs") | scores | filling
    words |= {"pattern": settings["patterns"], "rate": settings["rates"], "seed": seed} | reading
    command = ["fastimpute", "compare", *map(str, sources), *arguments.as_arguments(words)]
    settings["command"] = shlex.join(command)
    result.notes += tuple(note for file in files.values() for note in file.notes)
    if output:
        write_list(result.runs, output, "Runs")
    if report:
        from fastimpute.report.pages import write_comparison_report

        write_comparison_report(result, report)
    for form, path in typeset.items():
        write_text(result.to_latex() if form == "latex" else result.to_markdown(), path)
    if not quiet:
        say([*_summary(result), *(f"Wrote {path}" for path in outputs if path)])
    if result.ranking["failed"].sum() == len(result.runs):
        raise ValueError(f"Every run failed. First: {result.runs['error'].iloc[0]}")


def suite(
    *,
    context: Context,
    source: Annotated[Path, Argument(metavar="SUITE.toml", help="The suite's description.")],
    save: Annotated[bool, _SAVE] = False,
    baseline: Annotated[Path | None, _BASELINE] = None,
    jobs: arguments.Jobs = 1,
    scheduler: arguments.Scheduler = None,
    fresh: arguments.Fresh = False,
    verdicts: Annotated[Given, group("Output", _VERDICTS)],
    quiet: arguments.Quiet = False,
) -> None:
    """Run a suite of comparisons, and exit with 1 if error or time has regressed.

    fastimpute suite suite.toml --save

    fastimpute suite suite.toml --json verdict.json --markdown summary.md
    """
    from fastimpute.experiments import gate, specs
    from fastimpute.experiments.suite import load_suite
    from fastimpute.files.reading import read_table
    from fastimpute.files.writing import check_destinations

    context.with_resource(specs.importing_from(source.parent))
    loaded = load_suite(source, read_table)
    loaded.baseline = baseline or loaded.baseline
    can_resume = os.access(source.parent, os.W_OK)  # a checkout may be mounted read-only
    journal = source.with_name(f"{source.name}.journal") if can_resume else None
    check_destinations(
        [*verdicts.values(), journal, loaded.baseline if save else None],
        [source, *loaded.files, None if save else loaded.baseline],
    )
    before = None if save else gate.load_baseline(loaded.baseline)
    execution = {"n_jobs": jobs, "scheduler": scheduler, "resume": not fresh, "progress": not quiet}
    checks = gate.judge(loaded, before, journal=journal, **execution)
    if journal:
        journal.unlink()  # the next run must measure times afresh
    if save:
        gate.save_baseline(checks, loaded.baseline)
    forms = {"json": gate.as_json, "markdown": gate.as_markdown, "junit": gate.as_junit}
    for form, path in verdicts.items():
        write_text(forms[form](checks), path)
    faults = [f"Regressed: {one.key}: {'; '.join(one.faults)}." for one in checks if one.faults]
    ending = f"Saved {loaded.baseline}" if save else f"{source}: {gate.headline(checks)}."
    say(faults + [ending] * (not quiet))
    if faults:
        raise Exit(1)
