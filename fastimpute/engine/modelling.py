"""The step in which the method's model learns and fills, with the fallback and the draws."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastimpute.engine.encoding import prediction_of
from fastimpute.engine.field import weigh_axes
from fastimpute.engine.job import Job, Step
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kinds.base import Continuous
from fastimpute.methods.error_paths import ErrorPaths, learn_error_paths
from fastimpute.methods.fallback import fall_back
from fastimpute.tables.fills import PLAIN_SOURCES, Fills, HeldOut
from fastimpute.tables.table import StandardTable

_FAR_APART = 1e5  # steps between sites, so that no drawn error runs from one into the next


@dataclass
class Modelling(Step):
    """`fitted` is the model's state. `errors` says how the errors of its fills go together, for a
    method that validates itself, and `field_weights` how the axes of a field join them."""

    fitted: Any = None
    errors: ErrorPaths | None = None
    field_weights: Floats | None = None

    @classmethod
    def fit(cls, job: Job) -> Self:
        step, table = cls(), job.standard
        if not can_model(job):
            step.forward(job)
            return step
        if job.goal == "fit" and not job.method.infers:
            step.fitted = job.model.learn(table)
            job.warnings += job.model.warnings(step.fitted)
            return step
        step.fitted, estimate = job.model.learn_and_estimate(table)
        held_out, estimate.held_out = estimate.held_out, None
        if held_out is not None:
            _tune_kinds(job, held_out, estimate)
            step.field_weights = weigh_axes(job, held_out)
        if job.method.infers:
            step.errors = learn_error_paths(_as_one_series(table), held_out, job.method.draw_seed())
        step._complete(job, estimate)
        return step

    def forward(self, job: Job) -> None:
        if can_model(job):
            self._complete(job, job.model.estimate(self.fitted, job.standard))
        else:
            gaps = job.standard.gaps
            self._complete(job, Fills(*gaps, np.full(len(gaps[0]), np.nan)))

    def learn_from_tail(self, job: Job) -> None:
        """Format 1 had no `errors`, and its model less than today's. The job is of its tail."""
        if self.errors is None and hasattr(self.fitted, "learn_from_tail"):
            self.fitted.learn_from_tail(job.standard)
            errors = learn_error_paths(job.standard, None, seed=0)
            self.errors = replace(errors, readings=self.fitted.readings)

    def _complete(self, job: Job, estimate: Fills) -> None:
        if estimate.names == PLAIN_SOURCES:
            estimate.names = (*PLAIN_SOURCES, job.method.name)
        if job.method.has_bounds and estimate.lower is None:
            estimate.lower, estimate.upper = np.full((2, len(estimate.rows)), np.nan)
        if job.schema.field is not None and estimate.sd is None:  # the axes join fills by their SD
            estimate.sd = np.full(len(estimate.rows), np.nan)
        fall_back(estimate, job.standard, job.method.level)
        job.estimate, job.errors = estimate, self.errors
        job.field_weights = self.field_weights
        if can_model(job):
            job.warnings += job.model.warnings(self.fitted)
        if job.goal == "fill":
            job.warnings += estimate.notes

    def backward(self, job: Job, fills: Fills) -> Fills:
        """The way back starts here, so the `fills` are empty."""
        if not job.draws:
            return job.estimate
        return replace(job.estimate, draws=self._draws(job))

    def _draws(self, job: Job) -> Floats:
        """(draws, gaps) around the fills. Each batch has other draws, and repeats them."""
        estimate, table = job.estimate, _as_one_series(job.standard)
        if self.errors is None or estimate.sd is None:
            return np.tile(estimate.values, (job.draws, 1))
        rng = np.random.default_rng([self.errors.seed, job.batch])
        errors = self.errors.draw(table, estimate.values, estimate.sd, job.draws, rng)
        draws = estimate.values + errors
        for j in np.flatnonzero(table.n_labels).tolist() if estimate.confidence is not None else ():
            cells = np.flatnonzero((estimate.columns == j) & ~np.isnan(estimate.values))
            draws[:, cells] = _draw_labels(estimate, table, j, cells, job.draws, rng)
        return draws


def can_model(job: Job) -> bool:
    """False if no column varied at `fit`, or the method needs an order that the rows lack."""
    return bool(job.standard.columns) and (job.standard.ordered or not job.method.needs_order)


def _as_one_series(table: StandardTable) -> StandardTable:
    axis = table.axis
    return replace(table, axis=axis.as_one_site(_FAR_APART)) if len(axis.seams) else table


def _tune_kinds(job: Job, held_out: HeldOut, estimate: Fills) -> None:
    """Fit the inverse transforms of the kinds to the readings that validation hid."""
    table, hidden = job.standard, Fills(*held_out[:3], sd=held_out.sd)
    for k, j in enumerate(table.origin.tolist()):
        if type(job.kinds[j]) is Continuous or job.kinds[j].width > 1:
            continue
        plain = slice(k, k + 1)
        of_hidden, of_gaps = (prediction_of(part, table, plain, 0.5) for part in (hidden, estimate))
        if len(of_hidden.rows):
            job.kinds[j] = job.kinds[j].tuned(job.variable(j), of_hidden, of_gaps)


def _draw_labels(
    estimate: Fills,
    table: StandardTable,
    j: int,
    cells: Ints,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """The chosen label as often as its confidence says, and the others by their frequency."""
    assert estimate.confidence is not None
    read = table.values[~table.missing[:, j], j].astype(np.int64)
    is_chosen = estimate.values[cells, None] == np.arange(table.n_labels[j])
    others = ~is_chosen * (np.bincount(read, minlength=table.n_labels[j]) + 0.5)
    sure = np.nan_to_num(estimate.confidence[cells, None], nan=1.0)
    chances = sure * is_chosen + (1 - sure) * others / (others.sum(axis=1, keepdims=True) + 1e-300)
    edges = np.cumsum(chances, axis=1)[:, :-1]
    # In a series, a label that was guessed wrong is wrong for the whole gap.
    gaps = np.unique(table.spans.before[cells], return_inverse=True)[1]
    places = rng.random((count, len(cells)))[:, gaps if table.ordered else slice(None)]
    return np.array([(place[:, None] > edges).sum(axis=1) for place in places], np.float64)
