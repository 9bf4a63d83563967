"""The step that fills several sites: each layout of them takes the path of one site."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fastimpute.engine.job import Job, Step
from fastimpute.engine.layout import (
    SHORT,
    SiteLayout,
    end_to_end,
    groups_side_by_side,
    short_sites,
    side_by_side,
)
from fastimpute.engine.pipeline import SENSOR_STEPS, Pipeline
from fastimpute.engine.schema import Schema, described
from fastimpute.engine.screening import within_sites
from fastimpute.faults.detector import Fault, Review
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.metadata import METADATA
from fastimpute.messages import some_of
from fastimpute.methods.shared.method import SharedModel
from fastimpute.tables.axis import row_axis
from fastimpute.tables.codes import code_rule
from fastimpute.tables.fills import UNFILLED, Fills, unfilled
from fastimpute.tables.intake import blank_codes, is_a_series
from fastimpute.tables.sites import site_name
from fastimpute.tables.table import Table

_TAIL_ROWS = 24
_MOST_DRIVERS = 12  # side by side; those of further sites are inputs like any sensor


class Part(NamedTuple):
    """A layout of some sites, and its job after the way down its pipeline."""

    layout: SiteLayout
    job: Job
    pipeline: Pipeline

    def in_the_table(self, faults: Sequence[Fault], table: Table) -> Iterator[Fault]:
        """Faults of this part, by the rows and columns of the whole `table`."""
        for fault in faults:
            span = np.arange(fault.start, fault.end + 1)
            rows, columns = self.layout.cells(span, np.full(len(span), fault.column))
            if len(rows := rows[rows >= 0]):
                moved = fault._replace(
                    column=int(columns[0]), start=int(rows[0]), end=int(rows[-1])
                )
                yield from within_sites([moved], table)


@dataclass
class SideBySide:
    """A pipeline that was fitted on these `sites`, side by side."""

    sites: Ints
    pipeline: Pipeline


@dataclass
class EndToEnd:
    """One pipeline for the short sites, and for any new one of up to `longest` rows.

    `tail` has the last rows of the sites in `tail_sites`, which lead into their later rows.
    """

    pipeline: Pipeline
    longest: int
    tail: Floats
    tail_at: Floats
    tail_sites: Ints

    def after_tails(self, layout: SiteLayout, known: Ints) -> SiteLayout:
        """The layout with each `known` site's earlier rows of the tail put ahead of it."""
        axis = layout.axis
        distinct = pd.Index(np.where(known >= 0, known, -1 - np.arange(len(known))))
        sites = distinct.get_indexer(self.tail_sites)
        leads = np.flatnonzero((sites >= 0) & (self.tail_at < axis.at[axis.starts[:-1]][sites]))
        sites = np.append(sites[leads], axis.site_of)
        order = np.argsort(sites, kind="stable")
        at = np.append(self.tail_at[leads], axis.at)[order]
        seams = np.searchsorted(sites[order], np.arange(1, len(known)))
        return layout._replace(
            values=np.vstack([self.tail[leads], layout.values])[order],
            axis=replace(axis, at=at, seams=seams),
            rows=np.append(np.full(len(leads), -1), layout.rows)[order, None],
        )


@dataclass
class BySite(Step):
    """The layouts hold the `used` columns: not the sites' names, the dates, or flags and codes."""

    used: Ints
    seed: int
    groups: list[SideBySide] = field(default_factory=list)
    shared: EndToEnd | None = None

    @classmethod
    def fit(cls, job: Job) -> Self:
        schema, sites, exact = job.schema, job.sites, job.method.needs_order
        assert sites is not None
        is_used = ~np.isin(schema.roles, METADATA) | (schema.is_driver & schema.is_number)
        if not is_used.any():
            raise ValueError("The table has no numeric column to fill.")
        step = cls(np.flatnonzero(is_used), job.method.draw_seed())
        short = short_sites(job.table, sites, len(step.used), exact)
        long = np.setdiff1d(np.arange(len(sites.keys)), short)
        for group in groups_side_by_side(job.table, sites, long, len(step.used), exact):
            step.groups.append(SideBySide(group, step._fit_side_by_side(job, group)))
        if len(short):
            step.shared = step._fit_end_to_end(job, short)
        _gather_faults(job)
        return step

    def _fit_side_by_side(self, job: Job, sites: Ints, wanted: Bools | bool = True) -> Pipeline:
        assert job.sites is not None
        layout = side_by_side(job.sound, sites, self.used, job.method.needs_order, wanted)
        keys = map(site_name, job.sites.keys[sites])
        names = [f"{job.schema.columns[j]} at {key}" for key in keys for j in self.used]
        table = _without_codes(job, layout, Table(layout.values, layout.axis, names), None)
        is_given = job.sites.aligned or job.method.needs_order or job.method.ordered != "auto"
        if not is_given and not is_a_series(table, layout.tiled(job.schema.is_number)):
            table = table.along(row_axis(len(table.values)), ordered=False)
        return self._add_part(job, layout, table, None, is_shared=False)

    def _fit_end_to_end(self, job: Job, sites: Ints) -> EndToEnd:
        assert job.sites is not None
        layout = end_to_end(job.sound, sites, self.used)
        axis, names = layout.axis, [job.schema.columns[j] for j in self.used]
        pipeline = self._add_part(job, layout, Table(layout.values, axis, names), None, True)
        is_tail = np.arange(len(axis.at)) >= axis.starts[axis.site_of + 1] - _TAIL_ROWS
        tail = np.flatnonzero(is_tail & (not job.sites.anonymous) & (axis.kind != "rows"))
        longest = max(SHORT, 2 * int(np.diff(axis.starts).max()))
        sound = job.parts[-1].job.sound.values
        return EndToEnd(pipeline, longest, sound[tail], axis.at[tail], sites[axis.site_of[tail]])

    def forward(self, job: Job) -> None:
        known, sites, exact = job.known, job.sites, job.method.needs_order
        assert known is not None and sites is not None  # noqa: PT018
        is_left = np.ones(len(known), bool)
        places = {number: k for k, number in enumerate(known.tolist())}
        for group in self.groups:
            here = np.array([places.get(number, -1) for number in group.sites.tolist()])
            if here.max() >= 0:
                layout = side_by_side(job.sound, here, self.used, exact)
                schema = group.pipeline.schema
                axis = layout.axis if schema.ordered else row_axis(len(layout.values))
                table = Table(layout.values, axis, schema.columns, schema.ordered)
                table = _without_codes(job, layout, table, schema.sample)
                table = group.pipeline.continued(table, np.zeros(1, np.int64))
                self._add_part(job, layout, table, group.pipeline, is_shared=False)
                is_left[here[here >= 0]] = False
        if (shared := self.shared) is not None:
            fits = (known >= 0) | (np.diff(job.table.starts) <= shared.longest)
            if len(short := np.flatnonzero(is_left & fits)):
                layout = shared.after_tails(end_to_end(job.sound, short, self.used), known[short])
                table = Table(layout.values, layout.axis, shared.pipeline.schema.columns)
                # The tails stand in for the history.
                table = shared.pipeline.continued(table, np.full(len(short), -1))
                self._add_part(job, layout, table, shared.pipeline, is_shared=True)
                is_left[short] = False
        if is_left.any():  # no model knows these, so each learns from its rows and those beside it
            everyone = np.arange(len(known))
            for beside in groups_side_by_side(job.table, sites, everyone, len(self.used), exact):
                if is_left[beside].any():
                    self._fit_side_by_side(job, beside, is_left[beside])
        _gather_faults(job)

    def _add_part(
        self, job: Job, layout: SiteLayout, table: Table, fitted: Pipeline | None, is_shared: bool
    ) -> Pipeline:
        """Take a layout down the `fitted` pipeline, or down a new one."""
        method = replace(job.method, random_state=self.seed)
        is_absent = layout.rows < 0
        part = Job(
            method=method,
            model=SharedModel(method) if is_shared else method,
            schema=fitted.schema if fitted else _schema_of(job, layout, table),
            table=table,
            goal=job.goal,
            labels={},
            is_integer=layout.tiled(job.is_integer),
            row_name=partial(_row_name, job.row_name, layout.rows),
            review=Review((), layout.periods(job.review.vouched), layout.periods(job.review.steps)),
            absent=np.repeat(is_absent, len(self.used), axis=1) if is_absent.any() else None,
            warnings=job.warnings,
            remarks=job.remarks,
        )
        if job.borrowed is not None:
            part.borrowed = np.asarray((job.borrowed[layout.rows] | is_absent).all(axis=1))
        if fitted:
            fitted.forward(part)
        pipeline = fitted or Pipeline.fit(part, SENSOR_STEPS)
        job.parts.append(Part(layout, part, pipeline))
        return pipeline

    def backward(self, job: Job, fills: Fills) -> Fills:
        """The fills of all the parts, put together."""
        width, count = len(job.schema.columns), 0
        fills = unfilled(*job.sound.gaps)
        cells, places, found = fills.cells(width), np.full(len(fills.rows), -1), []
        for layout, part, pipeline in job.parts:
            notes: dict[str, Any] = {"warnings": job.warnings, "remarks": job.remarks}
            of_part = pipeline.backward(replace(part, draws=job.draws, batch=job.batch, **notes))
            if isinstance(part.model, SharedModel):
                job.warnings += _settle_unread(of_part, part, layout, job, part.model)
            rows, columns = layout.cells(of_part.rows, of_part.columns)
            target = np.searchsorted(cells, rows * width + columns)
            fills.put(target, of_part)
            places[target] = count + np.arange(len(target))
            count += len(target)
            fills.no_draws = fills.no_draws or of_part.no_draws
            found.append(of_part)
        if any(part.per_gap for part in found):
            fills.per_gap, fills.places = partial(_details_of, found), places
        return job.wanted(fills)


def _row_name(of_table: Any, rows: Ints, row: int) -> str:
    return str(of_table(rows[row].max()))


def _details_of(parts: list[Fills]) -> dict[str, Any]:
    return dict(pd.concat([part.details() for part in parts], ignore_index=True).items())


def _without_codes(job: Job, layout: SiteLayout, table: Table, earlier: Floats | None) -> Table:
    """A code may be far from the readings of its site, and not from those of all sites."""
    rule, is_number = code_rule(job.method.missing), layout.tiled(job.schema.is_number)
    table, said = blank_codes(table, rule, is_number, earlier)
    if said:
        job.warnings += said
        rows, columns = layout.cells(*table.gaps)
        cells = rows[rows >= 0], columns[rows >= 0]
        is_code = ~np.isnan(job.sound.values[cells])
        for whole in (job.table, job.sound):
            whole.values[cells[0][is_code], cells[1][is_code]] = np.nan
    return table


def _schema_of(job: Job, layout: SiteLayout, table: Table) -> Schema:
    """What the user declared of a column holds for each site's copy of it."""
    whole, origin = job.schema, layout.tiled(np.arange(len(job.schema.columns))).tolist()
    return Schema(
        **described(table),
        named=whole.named,
        labels={  # a site that never gave a label has none to learn from
            name: job.labels[whole.columns[j]] if readings else []
            for name, j, readings in zip(table.columns, origin, table.summary.readings, strict=True)
            if whole.columns[j] in job.labels
        },
        is_number=layout.tiled(whole.is_number),
        is_integer=layout.tiled(whole.is_integer),
        is_driver=_distinct_drivers(table, layout.tiled(whole.is_driver), len(layout.used)),
        is_declared=layout.tiled(whole.is_declared),
        roles=[whole.roles[j] for j in origin],
        limits=np.ascontiguousarray(layout.tiled(whole.limits)),
    )


def _distinct_drivers(table: Table, is_driver: Bools, width: int) -> Bools:
    """A driver that several sites share, such as a reservoir's level, counts once."""
    chosen: dict[bytes, int] = {}
    drivers = np.flatnonzero(is_driver[:width])
    for start in range(0, len(is_driver), width):
        if len(chosen) + len(drivers) <= max(_MOST_DRIVERS, len(drivers)):
            for j in (j for j in (start + drivers).tolist() if table.summary.readings[j]):
                chosen.setdefault(table.values[:, j].tobytes(), j)
    return np.isin(np.arange(len(is_driver)), list(chosen.values()))


def _gather_faults(job: Job) -> None:
    job.set_aside([f for part in job.parts for f in part.in_the_table(part.job.faults, job.table)])


def _settle_unread(
    fills: Fills, part: Job, layout: SiteLayout, job: Job, model: SharedModel
) -> Iterator[str]:
    """A column that a site never read is guessed from the other sites, if the model can."""
    assert job.sites is not None
    sites = part.table.axis.site_of[fills.rows]
    is_unread = part.sound.site_summary.readings[sites, fills.columns] == 0
    if (is_unread := is_unread & (fills.source != UNFILLED)).any():
        names = some_of([part.schema.columns[j] for j in np.unique(fills.columns[is_unread])], None)
        keys = some_of(job.sites.keys[layout.sites[np.unique(sites[is_unread])]].tolist(), None)
        fate = "are guessed from the other sites" if model.guesses_levels else "stay empty"
        yield f"Some sites ({keys}) have no reading in {names}. Those cells {fate}."
        fills.leave(is_unread & (not model.guesses_levels))
