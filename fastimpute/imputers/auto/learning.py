"""The steps of a fit: validate the candidates, fit them to all readings, blend and calibrate."""

from typing import NamedTuple

import numpy as np

from fastimpute.imputers.auto import tuning
from fastimpute.imputers.auto.blend import learn_weights, weight_sums
from fastimpute.imputers.auto.blocks import sample_rows, take_rows
from fastimpute.imputers.auto.calibration import Calibration, learn_calibration
from fastimpute.imputers.auto.candidates import CANDIDATES
from fastimpute.imputers.auto.candidates.base import Effort, Workspace
from fastimpute.imputers.auto.explanation import inputs_used
from fastimpute.imputers.auto.model import AutoModel
from fastimpute.imputers.auto.validation import Hidden, fit_candidates, validate
from fastimpute.kernels.columns import summarise
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.series.blend import Blended
from fastimpute.models.series.layout import Layout, learn_layout
from fastimpute.tables.table import HeldOut, Table


class Learnt(NamedTuple):
    """`work` has the candidates' predictions for the rows that they were fitted on."""

    model: AutoModel
    work: Workspace
    held_out: HeldOut


def _series_layout(table: Table, sample: Table) -> Layout | None:
    """None unless the order of the rows may be used, and some column shows it or all else lacks."""
    if not table.ordered:
        return None
    layout = learn_layout(table, sample)
    pairs = np.clip(layout.readings, 1, len(sample.values))
    shown = layout.roughness < np.maximum(1 - tuning.ORDER_SCORE / np.sqrt(pairs), tuning.SMOOTH)
    return layout if shown.any() or len(shown) == 1 or np.isnan(layout.roughness).all() else None


def _weigh(hidden: Hidden, work: Workspace) -> tuple[Floats, Blended, dict[str, Floats]]:
    """The weights, the blend of the hidden readings, and each candidate's mean weights."""
    prior, width = (
        np.array([CANDIDATES[name].prior for name in hidden.names]),
        len(work.table.columns),
    )
    pull = tuning.OWN_PULL_IN_SERIES if work.smooth else tuning.OWN_PULL
    weights = learn_weights(hidden.evidence, hidden.truth, prior, width, pull)
    blended = hidden.evidence.blended(weights, prior)
    sums = weight_sums(hidden.evidence.columns, blended.weights, width) + 1e-9 * prior
    usual = sums.T / sums.sum(axis=1)
    return weights, blended, dict(zip(hidden.names, usual.copy(), strict=True))


def learn(table: Table, seed: int, effort: Effort, n_jobs: int | None) -> Learnt | None:
    """None if there is too little to validate on."""
    if len(table.values) < tuning.FEWEST_ROWS:
        return None
    rows, width = sample_rows(table, tuning.VALIDATION_SAMPLE), len(table.columns)
    sample = take_rows(table, rows)
    layout = _series_layout(table, sample)
    work = Workspace(
        take_rows(table, sample_rows(table, tuning.FIT_SAMPLE)), layout, n_jobs, effort, seed
    )
    names = [name for name, candidate in CANDIDATES.items() if candidate.applies(work)]
    failed: list[str] = []
    hidden, previous = validate(Workspace(sample, layout, n_jobs, effort, seed), names, failed)
    if len(hidden.truth) < tuning.FEWEST_HIDDEN:
        return None
    weights, blended, usual = _weigh(hidden, work)
    work.weights = usual
    fit_candidates(work, hidden.names, previous, failed)
    if list(work.fitted) != hidden.names:
        hidden = hidden.by(list(work.fitted))
        weights, blended, usual = _weigh(hidden, work)

    columns, truth, weight = hidden.evidence.columns, hidden.truth, hidden.evidence.independence
    numbers, calibration = np.flatnonzero(table.n_labels[columns] == 0), Calibration.neutral(width)
    if len(numbers) < len(columns):
        blended = Blended._make(part[numbers] for part in blended)
        columns, truth, weight = columns[numbers], truth[numbers], weight[numbers]
    if len(numbers):
        calibration = learn_calibration(blended, truth, weight, columns, width)
    variance = calibration.variance(blended, columns)
    with np.errstate(invalid="ignore"):
        usual_sd = np.sqrt(
            np.bincount(columns, variance, width) / np.bincount(columns, None, width)
        )
    summary, tail = summarise(table.values), slice(-tuning.TAIL_ROWS if layout else -1, None)
    model = AutoModel(
        layout=layout,
        candidates=work.fitted,
        weights={name: weights[:, k].copy() for k, name in enumerate(hidden.names)},
        calibration=calibration,
        low=summary.low,
        high=summary.high,
        readings=summary.readings,
        usual_sd=usual_sd,
        usual_weights=usual,
        inputs=inputs_used(work),
        tail=table.values[tail].copy(),
        tail_at=table.axis.at[tail].copy(),
        failed=failed,
    )
    held_out = HeldOut(rows[hidden.rows[numbers]], columns, blended.mean, np.sqrt(variance))
    order = np.argsort(columns.astype(np.min_scalar_type(width)), kind="stable")
    return Learnt(model, work, HeldOut._make(part[order] for part in held_out))
