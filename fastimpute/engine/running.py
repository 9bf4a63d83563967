"""One call: take the user's table in, run the pipeline on it, and make the result."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastimpute.engine import notes
from fastimpute.engine.instruments import with_instruments
from fastimpute.engine.job import Goal, Job, sensor_jobs
from fastimpute.engine.pipeline import SENSOR_STEPS, TABLE_STEPS, Pipeline
from fastimpute.engine.result import Imputation
from fastimpute.engine.review import read_review
from fastimpute.engine.schema import Schema, learn_schema
from fastimpute.engine.sites import BySite, SideBySide
from fastimpute.kernels.policy import Bools, Ints
from fastimpute.methods.base import FillMethod
from fastimpute.tables.containers import Container
from fastimpute.tables.fills import Fills
from fastimpute.tables.intake import Intake, Ordered, take_in
from fastimpute.tables.opening import open_container
from fastimpute.tables.sites import Sites, sites_of_samples


def open_later(method: FillMethod, schema: Schema, data: Any) -> Container:
    return open_container(data, schema.labels, *schema.axis_and_groups(method))


def _sites_of(method: FillMethod, container: Container) -> Sites | None:
    """Rows in no order have no gap to bridge, and a site's name is a label like any other."""
    return container.sites if method.ordered else None


def _job(method: FillMethod, schema: Schema, intake: Intake, goal: Goal) -> Job:
    return Job(
        method=method,
        model=method,
        schema=schema,
        table=intake.table,
        goal=goal,
        labels=intake.container.labels,
        is_integer=intake.is_integer,
        row_name=intake.row_name,
        review=read_review(method.review, intake),
        sites=intake.sites,
        warnings=list(intake.notes),
        draws=method.draws_around_fills,
    )


def take_in_for_fit(method: FillMethod, data: Any) -> Intake:
    method.check_options()
    container = open_container(data, {}, method.axis, method.groups if method.ordered else [])
    ordered: Ordered = "auto" if method.ordered == "auto" else bool(method.ordered)
    if ordered == "auto" and method.needs_order:
        ordered = True
    sites = _sites_of(method, container)
    return take_in(container, method.missing, ordered, method.uses_axis, sites=sites)


def fit(method: FillMethod, intake: Intake, goal: Goal) -> tuple[Pipeline, Intake, Job]:
    """Fit a pipeline, which takes the table down it."""
    method, said = with_instruments(method, intake.table.columns, intake.is_number)
    job = _job(method, learn_schema(intake, method), intake, goal)
    job.warnings += said
    pipeline = Pipeline.fit(job, (*TABLE_STEPS, *((BySite,) if intake.sites else SENSOR_STEPS)))
    return pipeline, intake, job


def fill_later(
    method: FillMethod,
    pipeline: Pipeline,
    container: Container,
    any_order: bool,
    borrowed: Bools | None = None,
) -> Imputation:
    """Fill rows by a fitted pipeline. Those that are `borrowed` only help the others."""
    schema = pipeline.schema
    places = schema.places_in(container, method.title)
    if places is not None and not any_order:
        raise ValueError(
            "The columns are in another order than at fit, which would mislead the next step "
            "of a pipeline. Reorder them, or call impute(), which matches them by label."
        )
    sites = _later_sites(method, schema, container)
    if sites and not schema.sites and not sites.anonymous:
        pipeline, intake, job = fit(method, take_in_for_fit(method, container), "fill")
        job.warnings.append("The model is of one site, so these sites are learnt afresh.")
        return finish(pipeline, intake, job)

    given = method.missing, schema.ordered, method.uses_axis, schema.sample, places, sites
    intake = take_in(container, *given)
    table = intake.table
    if sites or (method.uses_axis and schema.ordered):
        table = table.along(schema.checked_axis(table.axis), table.ordered)
    known = np.zeros(len(sites.keys) if sites else 1, np.int64)
    if sites:
        known = schema.sites.numbers_of(sites) if schema.sites else known - 1
    intake.table = pipeline.continued(table, known)
    job = _job(method, schema, intake, "fill")
    job.known, job.borrowed = known, None if borrowed is None else intake.as_sorted(borrowed)
    if sites and not schema.sites:
        job.known = np.arange(len(known))
        pipeline = _for_each_sample(pipeline, job.known)
    pipeline.forward(job)
    return finish(pipeline, intake, job)


def _later_sites(method: FillMethod, schema: Schema, container: Container) -> Sites | None:
    if schema.sites is None:
        return _sites_of(method, container)
    if container.sites is None and schema.sites.anonymous and not container.named:
        return sites_of_samples(1, len(container.values))
    if container.sites is None:
        raise ValueError(
            "The model was fitted on a table of several sites, but this one names none. Give it "
            "the same dimensions, or the same columns and index."
        )
    return container.sites


def _for_each_sample(pipeline: Pipeline, samples: Ints) -> Pipeline:
    """A pipeline of one site, applied to each sample of a 3-D array in turn."""
    table_steps, sensor_steps = (
        pipeline.steps[: len(TABLE_STEPS)],
        pipeline.steps[len(TABLE_STEPS) :],
    )
    alone = replace(pipeline, steps=sensor_steps)
    groups = [SideBySide(sample, alone) for sample in samples[:, None]]
    by_site = BySite(np.arange(len(pipeline.schema.columns)), 0, groups)
    return replace(pipeline, steps=[*table_steps, by_site])


def bring_back(pipeline: Pipeline, job: Job) -> Fills:
    """Bring the fills back up the pipeline, and complete the job's notes."""
    job.warnings += notes.on_faults(job.faults, job.schema, job.method.faults == "replace")
    fills = pipeline.backward(job)
    for part in sensor_jobs(job):
        # The fills hold these now, and they are large.
        part.estimate.lower = part.estimate.upper = part.estimate.draws = None
    return fills


def finish(pipeline: Pipeline, intake: Intake, job: Job) -> Imputation:
    fills = bring_back(pipeline, job)
    notes.warn_of(dict.fromkeys(job.warnings))
    return Imputation(intake, job, pipeline, fills)
