"""Learning the shared model on a sample of the series, and validating it on hidden readings."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.methods.shared import autoregression
from fastimpute.methods.shared.model import (
    LEVELS,
    Arranged,
    ShortSeriesModel,
    departures_of,
    peer_means,
    scales_of,
    usual_changes,
)
from fastimpute.tables.axis import row_axis
from fastimpute.tables.fills import HeldOut
from fastimpute.tables.gaps import interpolate
from fastimpute.tables.masks import shift_gaps
from fastimpute.tables.table import Table

_SAMPLE_ROWS, _SAMPLE_ROWS_A_COLUMN, _SAMPLE_SERIES = 6000, 120, 30
_FIRST_ROUNDS, _ROUNDS, _FINAL_ROUNDS = 4, 6, 4  # EM slows with the gaps, so `_ROUNDS` grows
_HIDDEN_POINTS, _HIDDEN_LIKE_GAPS = 0.06, 0.12
_SHARED_VARIANCE = 0.15  # of a column, that the other series must explain for their mean to be used
_SAME_SCALE = 0.1  # the mean log scale below which the series are taken to be alike
_PRIOR_CELLS = 30  # hidden readings at which a column's own weight and errors count for half


def _hide(table: Table, origin: Ints, rng: np.random.Generator) -> Bools:
    """Readings in the pattern of other series' gaps, and single ones; never a column's last."""
    missing, count = np.isnan(table.values), len(table.starts) - 1
    chosen = rng.random(count) < _HIDDEN_LIKE_GAPS / max(missing.mean(), 1e-9)
    points = rng.random(missing.shape)[:, np.searchsorted(origin, origin)] < _HIDDEN_POINTS
    hidden = (
        shift_gaps(missing, table.starts[count // 2] + 1, chosen[table.axis.site_of, None]) | points
    )
    left = table.with_values(np.where(hidden, np.nan, table.values)).site_summary.readings
    return hidden & ~missing & (left > 0)[table.axis.site_of]


def _shared_columns(values: Floats, at: Floats) -> Ints:
    peers = peer_means(values, at)
    x, y = (np.where(np.isnan(values + peers), 0.0, moving) for moving in (peers, values))
    cross, squares = (x * y).sum(axis=0), (x * x).sum(axis=0) * np.nansum(values**2, axis=0)
    return np.flatnonzero((cross > 0) & (cross**2 > _SHARED_VARIANCE * squares))


def _levels(means: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of the series' levels, drawn toward no correlation."""
    table = pd.DataFrame(means)
    mean, sd = table.mean().fillna(0.0).to_numpy(), table.std().fillna(1.0).to_numpy().clip(1e-9)
    z = np.nan_to_num((means - mean) / sd)
    correlation = z.T @ z / (len(z) + 2 * len(mean))
    np.fill_diagonal(correlation, 1.0)
    return mean, correlation * np.outer(sd, sd)


def _by_column(top: Floats, bottom: Floats, columns: Ints, count: int) -> Floats:
    """Each column's ratio of sums, drawn toward that of all columns."""
    tops, bottoms = (
        np.bincount(columns, part, count) + _PRIOR_CELLS * part.mean() for part in (top, bottom)
    )
    return tops / np.maximum(bottoms, 1e-300)


def _improved(
    model: ShortSeriesModel, arranged: Arranged, rounds: int, rng: np.random.Generator
) -> ShortSeriesModel:
    Q = autoregression.improve(arranged.grid, arranged.starts, model.precision, rounds, rng)
    return replace(model, precision=Q)


def _started(model: ShortSeriesModel, arranged: Arranged) -> ShortSeriesModel:
    """The model with a first guess of its precision, from interpolated gaps."""
    grid = Table(arranged.grid, replace(row_axis(len(arranged.grid)), seams=arranged.starts[1:-1]))
    rough = grid.values.copy()
    rough[np.isnan(rough)] = np.nan_to_num(interpolate(grid.values, grid.axis.at, grid.spans))
    return replace(model, precision=autoregression.first_guess(rough, grid.starts))


def learn_short_series(
    table: Table, origin: Ints, seed: int
) -> tuple[ShortSeriesModel, HeldOut] | None:
    """None if too few readings can be hidden. Columns of one `origin` are lost together."""
    rng, count, p = np.random.default_rng(seed), len(table.starts) - 1, table.values.shape[1]
    wanted = max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_COLUMN * p) * count // len(table.values)
    rows, _ = table.rows_of(np.sort(rng.permutation(count)[: max(wanted, _SAMPLE_SERIES)]))
    sample = Table(table.values[rows], table.axis.take(rows))
    hidden = _hide(sample, origin, rng)
    if hidden.sum() < _PRIOR_CELLS:
        return None
    trial = sample.with_values(np.where(hidden, np.nan, sample.values))
    scored, truth = hidden[np.isnan(trial.values)], sample.values[hidden]
    usual, columns = usual_changes(trial), trial.spans.columns[scored]
    scales, ones = scales_of(trial, usual), np.ones(p)
    unit = usual[columns] * scales[trial.gap_places][scored]
    shared = _shared_columns(departures_of(trial, usual * scales), trial.axis.at)
    levels = _levels(table.site_summary.mean)
    blank = ShortSeriesModel(
        table.axis.step, usual, shared, False, ones, ones, ones, LEVELS, *levels
    )

    def attempt(model: ShortSeriesModel) -> tuple[float, ShortSeriesModel, Floats | None, Arranged]:
        """The error after a few rounds, the model, the peers' mean, and the arranged trial."""
        peers = None
        if len(shared):  # all the series, less the hidden readings
            whole = table.with_values(table.values.copy())
            whole.values[rows] = trial.values
            peers = peer_means(model.scaled(whole)[:, shared], table.axis.at)[rows]
        arranged = model.arrange(trial, peers)
        model = _improved(_started(model, arranged), arranged, _FIRST_ROUNDS, rng)
        misses = model.parts(arranged)[0][scored] - truth
        return np.abs(misses / unit).mean(), model, peers, arranged

    choices = (False, True) if np.abs(np.log(scales)).mean() > _SAME_SCALE else (False,)
    attempts = [attempt(replace(blank, by_own_scale=choice)) for choice in choices]
    _, model, peers, arranged = min(attempts, key=lambda found: found[0])
    rounds = round(_ROUNDS / max(1 - np.isnan(trial.values).mean(), 0.2) ** 1.5)
    model = _improved(model, arranged, rounds, rng)
    values, _, line = (part[scored] for part in model.parts(arranged))
    weights = _weights((values - line) / unit, (truth - line) / unit, columns, p)
    values = line + weights[columns] * (values - line)

    model = _improved(model, model.arrange(sample, peers), _FINAL_ROUNDS, rng)
    sd = model.parts(arranged)[1][scored]  # the variances that later fills will be given
    widths = _widths(np.abs(values - truth) / sd, columns, p)
    sd *= widths[columns]
    quantiles = np.quantile(np.abs(values - truth) / sd, LEVELS)
    held_out = HeldOut(rows[trial.spans.rows[scored]], columns, values, sd)
    return replace(model, weights=weights, widths=widths, quantiles=quantiles), held_out


def _weights(gain: Floats, miss: Floats, columns: Ints, count: int) -> Floats:
    """The share of the autoregression's departure from the line that each column should take."""
    tame = 1 / np.maximum(np.abs(miss) + np.abs(gain), 1)  # so that a few spikes decide nothing
    agreement = tame * gain * miss
    # Few hidden readings may favour it by chance: two standard errors are taken off.
    beyond_chance = 1 - 2 * np.linalg.norm(agreement) / max(agreement.sum(), 1e-300)
    weights = _by_column(agreement, tame * gain**2, columns, count)
    return weights.clip(0, 1) * np.sqrt(max(beyond_chance, 0))


def _widths(errors: Floats, columns: Ints, count: int) -> Floats:
    """What makes the root mean square of the errors 1; columns differ by their mean error."""
    widths = _by_column(errors, np.ones(len(errors)), columns, count).clip(1e-6)
    return widths * max(np.sqrt(np.mean((errors / widths[columns]) ** 2)), 1)
