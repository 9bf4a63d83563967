"""Learning the shared model on a sample of the series, and validating it on hidden readings."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.methods.shared import autoregression
from fastimpute.methods.shared.grid import departures_of, peer_means, scales_of, usual_changes
from fastimpute.methods.shared.model import LEVELS, Arranged, ShortSeriesModel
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


class _Attempt(NamedTuple):
    model: ShortSeriesModel
    arranged: Arranged
    peers: Floats | None

    def improved(self, rounds: int, rng: np.random.Generator) -> "_Attempt":
        grid, starts = self.arranged.grid, self.arranged.starts
        precision = autoregression.improve(grid, starts, self.model.precision, rounds, rng)
        return self._replace(model=replace(self.model, precision=precision))


@dataclass
class _Fold:
    """The `rows` of a sample of the `whole`. In `trial`, the gaps that are `scored` were read."""

    whole: Table
    rows: Ints
    trial: Table
    scored: Bools

    def start(self, model: ShortSeriesModel) -> _Attempt:
        peers = None
        if len(model.shared):  # all the series, less the hidden readings
            whole = self.whole.with_values(self.whole.values.copy())
            whole.values[self.rows] = self.trial.values
            scaled = model.scaled(whole)
            peers = peer_means(scaled[:, model.shared], whole.axis.at)[self.rows]
        arranged = model.arrange(self.trial, peers)
        grid = Table(
            arranged.grid, replace(row_axis(len(arranged.grid)), seams=arranged.starts[1:-1])
        )
        rough = grid.values.copy()
        rough[np.isnan(rough)] = np.nan_to_num(interpolate(grid.values, grid.axis.at, grid.spans))
        Q = autoregression.first_guess(rough, grid.starts, autoregression.lags_for(*rough.shape))
        return _Attempt(replace(model, precision=Q), arranged, peers)

    def parts(self, model: ShortSeriesModel, arranged: Arranged) -> list[Floats]:
        return [part[self.scored] for part in model.parts(arranged)]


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
    fold, truth = _Fold(table, rows, trial, hidden[np.isnan(trial.values)]), sample.values[hidden]
    usual, columns = usual_changes(trial), trial.spans.columns[fold.scored]
    scales, ones = scales_of(trial, usual), np.ones(p)
    unit = usual[columns] * scales[trial.gap_places][fold.scored]
    shared = _shared_columns(departures_of(trial, usual * scales), trial.axis.at)
    levels = _levels(table.site_summary.mean)
    blank = ShortSeriesModel(
        table.axis.step, usual, shared, False, ones, ones, ones, LEVELS, *levels
    )

    choices = (False, True) if np.abs(np.log(scales)).mean() > _SAME_SCALE else (False,)
    attempts = [
        fold.start(replace(blank, by_own_scale=choice)).improved(_FIRST_ROUNDS, rng)
        for choice in choices
    ]
    best = min(attempts, key=lambda a: np.abs((fold.parts(*a[:2])[0] - truth) / unit).mean())
    best = best.improved(round(_ROUNDS / max(1 - np.isnan(trial.values).mean(), 0.2) ** 1.5), rng)
    values, _, line = fold.parts(best.model, best.arranged)
    weights = _weights((values - line) / unit, (truth - line) / unit, columns, p)
    values = line + weights[columns] * (values - line)

    final = best._replace(arranged=best.model.arrange(sample, best.peers))
    model = final.improved(_FINAL_ROUNDS, rng).model
    sd = fold.parts(model, best.arranged)[1]  # the variances that later fills will be given
    widths = _widths(np.abs(values - truth) / sd, columns, p)
    sd *= widths[columns]
    quantiles = np.quantile(np.abs(values - truth) / sd, LEVELS)
    held_out = HeldOut(rows[trial.spans.rows[fold.scored]], columns, values, sd)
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
