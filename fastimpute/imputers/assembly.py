"""From a method's estimate to every gap of the table: units, the fallback and the gap limit."""

from statistics import NormalDist

import numpy as np

from fastimpute.imputers.schema import Schema
from fastimpute.kernels.columns import blank, gap_cells
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.threads import over_rows
from fastimpute.tables.gaps import Spans, interpolate
from fastimpute.tables.intake import Intake
from fastimpute.tables.result import FALLBACK, PLAIN_SOURCES, UNFILLED, Explanation, Fills
from fastimpute.tables.table import Estimate, Table


def normal_quantile(level: float) -> float:
    """Half the width, in standard deviations, of a normal interval that covers `level`."""
    return NormalDist().inv_cdf(0.5 + level / 2)


def in_user_units(values: Floats, center: Floats, scale: Floats) -> Floats:
    restored = values * scale + center
    # Rounding must not turn a dry day into -1e-17.
    restored[np.abs(restored) < 1e-14 * np.abs(center)] = 0.0
    return restored


def gather(
    intake: Intake, table: Table, estimate: Estimate, columns: Ints, method: str, has_bounds: bool
) -> tuple[Fills, Explanation]:
    """Place the estimate, whose table holds `columns` of the intake, among all the gaps."""
    width, (rows, own_columns) = intake.values.shape[1], table.gaps
    aligned = np.array_equal(columns, np.arange(width)) and not table.n_labels.any()
    if aligned:
        gaps, places = table.gaps, np.arange(len(rows))
    else:
        gaps, own_cells = gap_cells(intake.values), rows * width + columns[own_columns]
        is_gap = np.isnan(intake.values.ravel()[own_cells])
        places = np.where(is_gap, np.searchsorted(gaps[0] * width + gaps[1], own_cells), -1)
    count, names = len(gaps[0]), (*PLAIN_SOURCES, *(estimate.names or [method]))
    fills = Fills(*gaps, blank(count), np.full(count, UNFILLED, np.int8), names)
    if has_bounds:
        fills.lower, fills.upper = blank(count), blank(count)
    if estimate.draws is not None:
        fills.draws = np.full((len(estimate.draws), count), np.nan)

    def place(cells: slice) -> None:
        usable = (places[cells] >= 0) & np.isfinite(estimate.values[cells])
        keep = cells if usable.all() else cells.start + np.flatnonzero(usable)
        target = keep if aligned else places[keep]
        center, scale = table.center[own_columns[keep]], table.scale[own_columns[keep]]
        source = 0 if estimate.source is None else estimate.source[keep]
        fills.source[target] = len(PLAIN_SOURCES) + source
        for name in ("values", "lower", "upper", "draws"):
            part, whole = getattr(estimate, name), getattr(fills, name)
            if part is not None and whole is not None:
                whole[..., target] = in_user_units(part[..., keep], center, scale)

    over_rows(place, rows.shape)
    account = Estimate(np.empty(0), per_column=estimate.per_column, per_gap=estimate.per_gap)
    return fills, Explanation(account, columns, places)


def fall_back(
    fills: Fills, spans: Spans, intake: Intake, schema: Schema, places: Ints, level: float
) -> None:
    """Interpolate the numeric cells still empty.

    With no reading in these rows, a column holds its last reading at `fit` if the rows come
    later, and its mean at `fit` otherwise.
    """
    fitted = np.argsort(places)[spans.columns]
    todo = np.flatnonzero((fills.source == UNFILLED) & schema.is_number[fitted])
    spans, fitted, at = spans.take(todo), fitted[todo], intake.axis.at
    values = interpolate(intake.values, at, spans)
    back, ahead = spans.distances(at)
    unread = np.isnan(values)
    later = unread & (intake.axis.kind != "rows") & (at[spans.rows] > schema.last_at[fitted])
    values = np.where(later, schema.last[fitted], np.where(unread, schema.center[fitted], values))
    back = np.where(later, at[spans.rows] - schema.last_at[fitted], back)
    fills.values[todo] = values
    fills.source[todo[~np.isnan(values)]] = FALLBACK
    if fills.draws is not None:
        fills.draws[:, todo] = values
    if fills.lower is not None and fills.upper is not None:
        variance = schema.variogram.interpolation_variance(back, ahead, fitted)
        margin = normal_quantile(level) * np.sqrt(variance) * schema.scale[fitted]
        fills.lower[todo], fills.upper[todo] = values - margin, values + margin


def leave_unfilled(fills: Fills, cells: np.ndarray) -> None:
    fills.source[cells] = UNFILLED
    for part in (fills.values, fills.lower, fills.upper, fills.draws):
        if part is not None:
            part[..., cells] = np.nan
