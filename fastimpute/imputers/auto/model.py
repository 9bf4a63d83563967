"""All that AutoImputer learns, and the steps that learn it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastimpute.imputers.auto.account import Tally
from fastimpute.imputers.auto.blend import cell_weights, learn_weights
from fastimpute.imputers.auto.calibration import Calibration, learn_calibration
from fastimpute.imputers.auto.candidates import Candidates, Fitted, Plan, make_plan
from fastimpute.imputers.auto.evidence import Trial
from fastimpute.imputers.auto.faults import Cleaned, Screen, learn_screen
from fastimpute.imputers.auto.holdout import validation_rows
from fastimpute.imputers.auto.limits import Limits, learn_limits
from fastimpute.imputers.auto.validation import try_candidates
from fastimpute.kernels.policy import Floats
from fastimpute.models.missforest import Settings
from fastimpute.tables.axis import Axis
from fastimpute.tables.table import Table

_TAIL_ROWS = 512
_FEWEST_ROWS = 8
_COSTLY_FOREST = 1000  # rows from which a forest must earn its time


class Verdict(NamedTuple):
    """What validation found: the blend's weights, its errors, and each sensor's summary."""

    weights: Floats
    calibration: Calibration
    tally: Tally


@dataclass
class AutoModel:
    """`verdict` is None for a table of labels alone. The fit's `tail` leads into later rows."""

    plan: Plan
    screen: Screen
    limits: Limits
    readings: Floats
    verdict: Verdict | None
    fitted: Fitted
    tail: Floats
    tail_at: Floats


class Scene(NamedTuple):
    """The candidates at work on a table's rows, which follow `skipped` rows of history."""

    candidates: Candidates
    cleaned: Cleaned
    skipped: int


def _judge(trial: Trial, plan: Plan) -> Verdict:
    sensors = len(plan.n_labels)
    weights = learn_weights(trial, plan.prior, sensors, in_order=not plan.rows)
    used = cell_weights(weights, trial.sensors, trial.evidence)
    blended = (used * trial.evidence.fills).sum(axis=0)
    calibration = learn_calibration(trial, blended, sensors)
    errors = calibration.errors(trial.evidence, blended, trial.sensors)
    return Verdict(weights, calibration, Tally.of(trial.sensors, errors, used, sensors))


def learn_auto(table: Table, seed: int, n_jobs: int | None) -> tuple[AutoModel, Scene] | None:
    """None if there is too little to validate on. Filling the scene completes the model."""
    axis, n = table.axis, len(table.values)
    if n < _FEWEST_ROWS:
        return None
    rows = validation_rows(table.values)
    sample, sample_axis = table.values[rows], Axis(axis.at[rows], axis.kind)
    plan = make_plan(sample, table.n_labels, table.is_driver)
    screen = learn_screen(sample, sample_axis.at, watched=(table.n_labels == 0) & plan.series)
    cleaned = screen.clean(table.values, axis, anchor=n - 1, learn=True)
    trial = try_candidates(plan, cleaned.values[rows], sample_axis, seed, n_jobs)
    if trial is None and not table.n_labels.all():
        return None
    verdict = trial and _judge(trial, plan)
    if verdict and plan.forest and n > _COSTLY_FOREST and not table.n_labels.any():
        plan = plan._replace(forest=not verdict.tally.rarely_used(-1))
    candidates = Candidates.learn(plan, cleaned.values, axis, Settings(), seed, n_jobs)
    limits = learn_limits(sample, cleaned.summary, zero=-table.center / table.scale)
    tail = table.values[-_TAIL_ROWS:].copy(), axis.at[-_TAIL_ROWS:].copy()
    model = AutoModel(
        plan, screen, limits, cleaned.summary.readings, verdict, candidates.fitted, *tail
    )
    return model, Scene(candidates, cleaned, 0)


def set_scene(model: AutoModel, table: Table, n_jobs: int | None) -> Scene:
    values, at, skipped, series = table.values, table.axis.at, 0, model.fitted.series
    if series and series.clock.anchored and table.axis.kind != "rows" and at[0] > model.tail_at[-1]:
        values, at = np.vstack([model.tail, values]), np.append(model.tail_at, at)
        skipped = len(model.tail)
    axis = Axis(at, table.axis.kind)
    cleaned = model.screen.clean(values, axis, anchor=(skipped or len(at)) - 1)
    return Scene(
        Candidates.apply(model.plan, model.fitted, cleaned.values, axis, n_jobs), cleaned, skipped
    )
