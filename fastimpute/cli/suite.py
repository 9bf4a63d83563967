"""`fastimpute suite`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit

from fastimpute.atomic import atomic_path
from fastimpute.cli.experiment_io import Fresh, Jobs, Quiet, Scheduler, option
from fastimpute.cli.progress import say


def suite(
    context: Context,
    source: Annotated[Path, Argument(metavar="SUITE.toml", help="The suite's description.")],
    save: Annotated[
        bool, option("--save", panel="Gate", help="Save the results as the new baseline.")
    ] = False,
    baseline: Annotated[
        Path | None,
        option(panel="Gate", metavar="FILE", help="Another baseline than the suite names."),
    ] = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    fresh: Fresh = False,
    json: Annotated[
        Path | None, option(panel="Output", metavar="FILE", help="Write the verdict as JSON.")
    ] = None,
    markdown: Annotated[
        Path | None,
        option(panel="Output", metavar="FILE", help="Write it as Markdown, for a job summary."),
    ] = None,
    junit: Annotated[
        Path | None, option(panel="Output", metavar="FILE", help="Write it as JUnit XML.")
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Run a suite of comparisons, and exit with 1 if error or time has regressed.

    fastimpute suite suite.toml --save

    fastimpute suite suite.toml --json verdict.json --markdown summary.md
    """
    from dataclasses import replace

    from fastimpute.experiments import gate
    from fastimpute.experiments.gate import as_junit, load_baseline, save_baseline
    from fastimpute.experiments.specs import importing_from
    from fastimpute.experiments.suite import load_suite
    from fastimpute.files.reading import read_table
    from fastimpute.files.writing import check_destinations

    context.with_resource(importing_from(source.parent))
    loaded = load_suite(source, read_table)
    loaded = replace(loaded, baseline=baseline or loaded.baseline)
    can_resume = os.access(source.parent, os.W_OK)  # a checkout may be mounted read-only
    journal = source.with_name(f"{source.name}.journal") if can_resume else None
    check_destinations(
        [json, markdown, junit, journal, loaded.baseline if save else None],
        [source, *loaded.files, None if save else loaded.baseline],
    )
    execution = {
        "n_jobs": jobs,
        "scheduler": scheduler,
        "journal": journal,
        "resume": not fresh,
        "progress": not quiet,
    }
    if save:
        measures = gate.measure_experiments(loaded.experiments, **execution)
        checks = gate.assess(loaded, measures, measures)
    else:
        checks = gate.judge(loaded, load_baseline(loaded.baseline), **execution)
    if journal:
        journal.unlink()  # the next run must take its own times
    if save:
        save_baseline(measures, loaded.baseline)
    for path, write in ((json, gate.as_json), (markdown, gate.as_markdown), (junit, as_junit)):
        if path:
            with atomic_path(path) as draft:
                draft.write_text(write(checks), encoding="utf-8")
    faults = [f"Regressed: {one.key}: {'; '.join(one.faults)}." for one in checks if one.faults]
    ending = f"Saved {loaded.baseline}" if save else f"{source}: {gate.headline(checks)}."
    say(faults + [ending] * (not quiet))
    if faults:
        raise Exit(1)
