"""A method on many short sites: it learns from all, about their own means, and fills each alone.

`auto` has a model for the purpose. The others learn from the sites laid end to end.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import numpy as np

from fastimpute.engine.result import WEAK
from fastimpute.imputers.job import Job
from fastimpute.kernels.columns import summarise
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.methods.fallback import BY_FALLBACK, give_fallback
from fastimpute.methods.shared.learning import learn_short_series
from fastimpute.methods.shared.model import ShortSeriesModel
from fastimpute.tables.axis import Axis
from fastimpute.tables.gaps import Variogram, interpolate, variogram_of
from fastimpute.tables.stack import Stack
from fastimpute.tables.table import Estimate, HeldOut, StandardTable

if TYPE_CHECKING:
    from fastimpute.imputers.base import Imputer

SOURCE = "shared autoregression"
_PER_GAP = ("values", "lower", "upper", "source", "draws", "sd", "weak", "confidence")
_FAR_APART = 1e5  # steps
_STATIC = 1e-9  # of a column's SD: one that moves less within a site only describes the site


@dataclass(frozen=True)
class SharedFit:
    """`spread` is each column's SD within a site, and the `variogram` is in units of it and steps.

    `model` is `auto`'s, for the columns of numbers, and `usual_sd` its error on hidden readings.
    """

    spread: Annotated[Floats, "columns"]
    step: Annotated[float, "0 < ."]
    variogram: Variogram
    model: ShortSeriesModel | None = None
    usual_sd: Annotated[Floats, "columns"] | None = None

    def moves(self, table: StandardTable) -> Bools:
        return (self.spread > _STATIC) & (table.n_labels == 0)


def _steps(stack: Stack, step: float) -> Floats:
    """An axis in steps, on which each site begins where the one before it ends."""
    steps = np.diff(stack.at, prepend=stack.at[0]) / step
    steps[stack.starts[1:-1]] = 1.0
    return steps.cumsum()


def _centred(
    table: StandardTable, stack: Stack, fit: SharedFit
) -> tuple[StandardTable, Floats, Floats]:
    """The table about each site's means, with those (sites, columns) and the new units."""
    moves = fit.moves(table)
    means, units = (
        np.where(moves, stack.summary.mean, 0.0),
        np.where(moves, fit.spread, 1.0),
    )
    centred = replace(
        table,
        values=(stack.values - stack.by_row(means)) / units,
        axis=Axis(_steps(stack, fit.step), "rows"),
        scale=table.scale * units,
        variogram=fit.variogram,
        limits=np.full_like(table.limits, [[-np.inf], [np.inf]]),
    )
    return centred, means, units


def learn_shared(
    imputer: "Imputer", table: StandardTable, stack: Stack
) -> tuple[SharedFit, HeldOut | None]:
    stack, seed = stack.with_values(table.values), imputer._draw_seed()
    departures = stack.values - stack.by_row(stack.summary.mean)
    spread = summarise(departures).sd
    departures /= np.maximum(spread, _STATIC)
    variogram = variogram_of(
        departures, Axis(_steps(stack, stack.step), "rows"), np.ones(len(spread))
    )
    fit = SharedFit(spread, stack.step, variogram)
    if not imputer.infers:
        imputer._learn(replace(_centred(table, stack, fit)[0], ordered=imputer.uses_axis))
        return fit, None
    imputer.model_ = None  # type: ignore[attr-defined]
    numbers = np.flatnonzero(fit.moves(table))
    given = stack.of_columns(numbers), table.origin[numbers], seed
    learnt = learn_short_series(*given) if len(numbers) else None
    if learnt is None:
        return fit, None
    model, held_out = learnt[0], learnt[1]._replace(columns=numbers[learnt[1].columns])
    usual_sd = held_out.usual_sd(len(spread))
    order = np.argsort(held_out.columns, kind="stable")
    return replace(fit, model=model, usual_sd=usual_sd), HeldOut._make(x[order] for x in held_out)


def guesses_levels(imputer: "Imputer") -> bool:
    """Whether the method fills a column that a site never read. A series method cannot."""
    return imputer.infers or not imputer.uses_axis


def estimate_shared(imputer: "Imputer", fit: SharedFit, job: Job, stack: Stack) -> Estimate:
    """Also gives the job's table an axis, so that errors are drawn along each site on its own."""
    table, stack = job.table, stack.with_values(job.table.values)
    apart = Axis(_steps(stack, fit.step) + _FAR_APART * stack.series, "rows")
    job.table = replace(table, axis=apart, ordered=True)
    if imputer.infers:
        estimate = _by_shared_model(imputer, fit, table, stack)
    else:
        estimate = _by_method(imputer, fit, table, stack)
    _fall_back(estimate, fit, table, stack, imputer.level)
    if len(
        unread := np.flatnonzero(
            np.isnan(estimate.values) & (table.n_labels == 0)[stack.spans.columns]
        )
    ):
        give_fallback(estimate, unread, np.zeros(len(unread)), np.ones(len(unread)), imputer.level)
    return estimate


def _by_shared_model(
    imputer: "Imputer", fit: SharedFit, table: StandardTable, stack: Stack
) -> Estimate:
    columns, margin = stack.spans.columns, 0.0
    (values, sd), weak = np.full((2, len(columns)), np.nan), np.zeros(len(columns), bool)
    if fit.model is not None and len(columns):
        moves = fit.moves(table)
        numbers = stack.of_columns(np.flatnonzero(moves))
        cells = slice(None) if moves.all() else moves[columns]
        values[cells], sd[cells], weak[cells] = fit.model.predict(numbers)
        margin = fit.model.margin(imputer.level)
    weak |= sd > WEAK * fit.spread[columns]
    bounds = values - margin * sd, values + margin * sd
    said = {"models": [SOURCE] * len(fit.spread)}
    return Estimate(
        values, *bounds, None, [SOURCE], None, said, sd=sd, weak=weak, usual_sd=fit.usual_sd
    )


def _by_method(imputer: "Imputer", fit: SharedFit, table: StandardTable, stack: Stack) -> Estimate:
    centred, means, units = _centred(table, stack, fit)
    if not imputer.uses_axis or not len(stack.spans.rows):
        estimate = imputer._estimate(centred)
    else:
        sites = np.unique(stack.gap_places[0])
        estimate = _joined([imputer._estimate(_alone(centred, stack, k)) for k in sites.tolist()])
    shift, unit = means[stack.gap_places], units[stack.spans.columns]
    for name in ("values", "lower", "upper", "draws"):
        if (part := getattr(estimate, name)) is not None:
            setattr(estimate, name, shift + unit * part)
    estimate.sd = None if estimate.sd is None else estimate.sd * unit
    estimate.usual_sd = None if estimate.usual_sd is None else estimate.usual_sd * units
    # A column that describes the site is best told by the site's other rows.
    is_known = (fit.spread <= _STATIC)[stack.spans.columns] & ~_is_unread(stack)
    estimate.values[is_known] = np.nan
    if not imputer.uses_axis and estimate.source is not None:
        estimate.values[estimate.source == BY_FALLBACK] = np.nan
    return estimate


def _alone(table: StandardTable, stack: Stack, site: int) -> StandardTable:
    rows = slice(*stack.starts[site : site + 2])
    axis = Axis(table.axis.at[rows] - table.axis.at[rows.start], "rows")
    return replace(table, values=table.values[rows], axis=axis, ordered=True)


def _joined(parts: list[Estimate]) -> Estimate:
    joined = replace(
        parts[0], per_gap=None, notes=list({n: 0 for part in parts for n in part.notes})
    )
    for name in _PER_GAP:
        arrays = [getattr(part, name) for part in parts]
        if name == "source":
            arrays = [
                np.zeros(len(p.values), np.int8) if p.source is None else p.source for p in parts
            ]
        is_whole = all(array is not None for array in arrays)
        setattr(joined, name, np.concatenate(arrays, axis=-1) if is_whole else None)
    return joined


def _is_unread(stack: Stack) -> Bools:
    return (stack.spans.before < 0) & (stack.spans.after < 0)


def _chance_of_same_label(
    table: StandardTable, stack: Stack, columns: Ints, steps: Floats
) -> Floats:
    """By a Markov chain that draws each label afresh as often as successive readings suggest."""
    changes = np.delete(np.diff(stack.values, axis=0), stack.starts[1:-1] - 1, axis=0)
    pairs, same = (np.count_nonzero(part, axis=0) for part in (~np.isnan(changes), changes == 0))
    blind = 1 / np.maximum(table.n_labels, 2)
    memory = np.maximum((same + blind) / (pairs + 1) - blind, 0) / (1 - blind)
    return np.asarray(blind[columns] + (1 - blind[columns]) * memory[columns] ** steps)


def _fall_back(
    estimate: Estimate, fit: SharedFit, table: StandardTable, stack: Stack, level: float
) -> None:
    """Interpolate within the site what the method left. A label is that of the nearer reading."""
    cells: Ints = np.flatnonzero(np.isnan(estimate.values) & ~_is_unread(stack))
    if not len(cells):
        return
    spans = stack.spans.take(cells)
    back, ahead = (distance / fit.step for distance in spans.distances(stack.at))
    nearest = stack.values[np.where(back <= ahead, spans.before, spans.after), spans.columns]
    is_label = table.n_labels[spans.columns] > 0
    values = np.where(is_label, nearest, interpolate(stack.values, stack.at, spans))
    variance = fit.variogram.interpolation_variance(back, ahead, spans.columns)
    sd = np.where(is_label, 0.0, np.sqrt(variance) * fit.spread[spans.columns])
    give_fallback(estimate, cells, values, sd, level)
    if is_label.any():
        if estimate.confidence is None:
            estimate.confidence = np.full(len(estimate.values), np.nan)
        kept = _chance_of_same_label(table, stack, spans.columns, np.minimum(back, ahead))
        estimate.confidence[cells] = np.where(is_label, kept, np.nan)
