"""Why this number? The parts of one fill, worked out afterwards by running its model again."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.engine.encoding import Encoding
from fastimpute.engine.field import BothAxes
from fastimpute.engine.job import Job
from fastimpute.engine.modelling import Modelling
from fastimpute.engine.pipeline import Pipeline
from fastimpute.kernels.policy import Floats
from fastimpute.kinds.base import Continuous
from fastimpute.methods.auto.candidates.base import Candidate, Workspace
from fastimpute.methods.auto.candidates.regressions import SeriesRegression
from fastimpute.methods.auto.filling import in_context
from fastimpute.methods.auto.model import AutoModel
from fastimpute.tables.fills import FALLBACK
from fastimpute.tables.table import StandardTable

LEVEL, SEASON, BESIDE = "level and trend", "season", "readings beside the gap"
LOST, OTHER_MODELS, RULES = "inputs that were filled too", "other models", "steps and limits"
CURVE = "curve in the relation"
_ROWS_AROUND = 2**15  # so that all but a very long table is seen whole, as in its fill
_ROUNDING = 1e-9  # of the largest part

# Standardised parts, by the name of a term or the number of an input's column.
Parts = defaultdict[str | int, float]
Term = tuple[Any, Any, float]


def _regression_parts(regression: SeriesRegression, work: Workspace, row: int, k: int) -> Parts:
    """The terms of column k's regression, on the inputs as the earlier candidates left them."""
    parts: Parts = defaultdict(float)
    model, panel = regression.regressions, regression.panel_of(work)
    sensor = int(np.searchsorted(panel.origin, k))
    seasons = model.season[sensor] * panel.signals.season[:, row]
    is_cycle = panel.layout.clock.season_kinds > 1
    parts[LEVEL] = seasons[~is_cycle].sum()
    parts[SEASON] = seasons[is_cycle].sum()
    lags = model.lags[sensor] * panel.signals.lags[sensor, :, row]
    parts[SEASON] += lags[: (cycles := len(panel.layout.clock.lag_periods))].sum()
    parts[CURVE] = lags[cycles:].sum()
    inputs = model.inputs[sensor, : model.sizes[sensor]]
    features = work.panel.features(inputs)[inputs, row]
    for column, x, beta in zip(
        panel.origin[inputs], features, model.response[sensor], strict=False
    ):
        parts[LOST if work.table.missing[row, column] else int(column)] += x @ beta
    return parts


def _row_parts(candidate: Candidate, table: StandardTable, row: int, k: int) -> Parts:
    """How the fill moves as the row's readings are made known, one after another.

    The order matters among inputs that repeat each other, so this is the mean over each input
    coming first, forward and backward. With nothing known the fill is the column's mean.
    """
    parts: Parts = defaultdict(float)
    read = np.flatnonzero(~table.missing[row])
    turns = [np.roll(read, -shift) for shift in range(0, len(read), len(read) // 16 + 1)]
    for order in (*turns, *(turn[::-1] for turn in turns)):
        values = np.tile(table.values[row], (len(read), 1))
        values[:, order] = np.where(np.tri(len(read), dtype=bool), values[:, order], np.nan)
        copies = replace(table, values=values, axis=table.axis.take(np.full(len(read), row)))
        means = candidate.predict(Workspace(copies, None, 1)).mean[copies.gaps[1] == k]
        for column, move in zip(order, np.diff(np.nan_to_num(means), prepend=0), strict=True):
            parts[int(column)] += move / (2 * len(turns))
    return parts


def _blend_parts(model: AutoModel, table: StandardTable, row: int, k: int) -> Parts:
    """The parts of the blend of those candidates that have any to show."""
    start = max(row - _ROWS_AROUND, 0) if model.layout else row
    stop = min(row + _ROWS_AROUND, len(table.values)) if model.layout else row + 1
    table, first = in_context(model, table, slice(start, stop))
    row += first - start
    wanted = (table.gaps[0] == row) & (table.gaps[1] == k)
    work, found = Workspace(table, model.layout, 1, wanted=wanted), {}
    for name, candidate in model.candidates.items():
        if isinstance(candidate, SeriesRegression):
            found[name] = _regression_parts(candidate, work, row, k)
        work.add(name, candidate)
    parts: Parts = defaultdict(float)
    whole = 0.0
    for name, weight in zip(model.names, model.fill(work, 1.0)[1][k], strict=True):
        mean = work.predictions[name].mean[wanted].item()
        if not weight > 0:
            continue
        if name in found or name == "interpolation":
            of_model = found.get(name, defaultdict(float))
            of_model[BESIDE] = mean - sum(of_model.values())
        elif model.candidates[name].by_row:
            of_model = _row_parts(model.candidates[name], table, row, k)
        else:
            continue
        for term, part in of_model.items():
            parts[term] += weight * part
        whole += weight
    return defaultdict(float, {term: part / whole for term, part in parts.items()})


def _reading(job: Job, row: int, j: int) -> Any:
    value, labels = job.table.values[row, j], job.schema.labels.get(job.schema.columns[j])
    return labels[int(value)] if labels else value


def _auto_terms(job: Job, pipeline: Pipeline, row: int, j: int, fill: float) -> list[Term] | None:
    """None unless the default method modelled the column as a number, on some scale."""
    model, encoding, kind = pipeline.step(Modelling).fitted, pipeline.step(Encoding), job.kinds[j]
    is_number = kind.width == 1 and not kind.cumulative and j not in job.lifted
    if not isinstance(model, AutoModel) or not is_number or j not in encoding.places:
        return None
    estimate, k = job.estimate, encoding.places[j].start
    cell = (estimate.rows == row) & (estimate.columns == k)
    if encoding.n_labels[k] or not (estimate.source[cell] > FALLBACK).any():
        return None
    parts = _blend_parts(model, job.standard, row, k)
    parts[OTHER_MODELS] += estimate.values[cell].item() - sum(parts.values())
    unit = encoding.scale[k] * encoding.slope[k]
    level = job.levelled.summary.mean[j] if kind.encoded else encoding.center[k]
    by_input: dict[int, float] = defaultdict(float)
    for column in [term for term in parts if isinstance(term, int)]:
        by_input[int(encoding.origin[column])] += unit * parts[column]
    inputs = sorted(by_input, key=lambda i: -abs(by_input[i]))
    terms: list[Term] = [
        (LEVEL, np.nan, np.nan_to_num(level) + unit * parts[LEVEL]),
        (SEASON, np.nan, unit * parts[SEASON]),
        *((job.schema.columns[i], _reading(job, row, i), by_input[i]) for i in inputs),
        *([(CURVE, np.nan, unit * parts[CURVE])] if parts[CURVE] else []),
        *((term, np.nan, unit * parts[term]) for term in (LOST, BESIDE, OTHER_MODELS)),
    ]
    rest = RULES if type(kind) is Continuous else f"kind: {kind.name}"
    return [*terms, (rest, np.nan, fill - sum(term[2] for term in terms))]


def _plain_terms(job: Job, row: int, j: int, fill: float, source: str) -> list[Term]:
    """What a line between the readings gives, or else the mean; and what the model adds."""
    table, mean = job.sound, job.sound.summary.mean[j]
    ends = table.gap_ends(table.spans.take((table.gaps[0] == row) & (table.gaps[1] == j)))
    has_between = job.schema.roles[j] not in ("angle", "state")
    beside: Floats = ends.line() if has_between else ends.nearest()
    if table.ordered and np.isfinite(beside).any():
        return [(BESIDE, np.nan, beside.item()), (source, np.nan, fill - beside.item())]
    mean = np.nan_to_num(mean)
    return [("mean of the readings", np.nan, mean), (source, np.nan, fill - mean)]


def _across(job: Job, pipeline: Pipeline, row: int, j: int) -> tuple[float, float]:
    """The fill before and after the step that fills across a field; 0 where there is none."""
    place, found = [type(step) for step in pipeline.steps].index(BothAxes), []
    for steps in (pipeline.steps[place + 1 :], pipeline.steps[place:]):
        fills = replace(pipeline, steps=steps).redrawn(job, 0, 0)
        found.append(np.nansum(fills.values[(fills.rows == row) & (fills.columns == j)]))
    return found[0], found[1]


def contributions(
    job: Job, pipeline: Pipeline, row: int, j: int, fill: float, source: str
) -> pd.DataFrame:
    """The terms, but for those of 0, of the `fill` that `source` gave a cell of the table."""
    for layout, part, of_part in job.parts:
        for column, place, _ in layout.periods([(j, row, row)]):
            return contributions(part, of_part, place, column, fill, source)
    before, after = (0, 0) if job.schema.field is None else _across(job, pipeline, row, j)
    rest = fill - (after - before)
    terms = _auto_terms(job, pipeline, row, j, rest) or _plain_terms(job, row, j, rest, source)
    terms.append((f"{job.schema.column_noun}s beside it", np.nan, after - before))
    frame = pd.DataFrame(terms, columns=["term", "value", "contribution"])
    sizes = frame["contribution"].abs()
    is_shown = (sizes > _ROUNDING * sizes.iloc[1:].max()) & (sizes > 1e-13 * sizes.max())
    is_shown[sizes.idxmax()] = True
    frame.loc[sizes.idxmax(), "contribution"] += fill - frame["contribution"][is_shown].sum()
    return frame[is_shown].reset_index(drop=True)
