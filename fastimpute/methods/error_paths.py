"""How the errors of fills go together, along a gap and across a row, and draws of such errors.

An error is a sum of Ornstein-Uhlenbeck bridges of several time scales, tied to zero at the readings
around its gap, and scaled to the fill's expected error.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastimpute.kernels.paths import add_bridges, correlate_rows
from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.tables.fills import HeldOut
from fastimpute.tables.gaps import Variogram
from fastimpute.tables.table import StandardTable

_SCALES = np.array([1e-3, 2, 8, 40, 400, 4000])  # in steps; the first is white noise
_LAGS = np.array([1, 2, 4, 8, 16, 32, 64, 128])
_LONG_RUN = 3  # lags, from which the ends of a gap hardly hold its errors back
_FEWEST_PAIRS = 20
_SLOW_LAG = 16  # rows apart, over which changes show how slow errors are linked
_ROWS_TRIED, _MOST_LINKED = 1000, 400


@dataclass
class ErrorPaths:
    """`gamma` is the semivariance at `_LAGS` of the errors on hidden readings, or NaN. `links` are
    the correlations of the columns' fast and slow changes, or twice those of unordered rows; a very
    wide table has none. `readings` counts those of each column."""

    gamma: Floats
    links: Floats
    readings: Floats
    step: float
    seed: int

    @cached_property
    def _precisions(self) -> Floats:
        """Correlations over different rows need not agree, so small eigenvalues are raised."""
        sizes, axes = np.linalg.eigh(self.links)
        return as_array(axes / np.maximum(sizes, 0.01)[:, None] @ axes.swapaxes(1, 2))

    def _sizes(self, table: StandardTable, sd: Floats, back: Floats, ahead: Floats) -> Floats:
        """The SD of each gap's error at each time scale, (scales, gaps).

        The errors on hidden readings set the scales. Any variance beyond them, as when all sensors
        are down, takes the scales of the sensor's readings.
        """
        columns, variogram = table.gaps[1], table.variogram
        usual = _variances(Variogram(_LAGS * 1.0, self.gamma))[:, columns]
        in_steps = Variogram(variogram.lags / self.step, variogram.gamma)
        sensor = _variances(in_steps)[:, columns] + 1e-12
        a, b = (-np.expm1(-2 * wait / _SCALES[:, None]) for wait in (back, ahead))
        bridged = a * b / (a + b - a * b)
        explained = (usual * bridged).sum(axis=0)
        share = np.minimum(sd**2 / (explained + 1e-300), 1)
        rest = (sd**2 - share * explained).clip(0) / (sensor * bridged).sum(axis=0)
        return np.sqrt(share * usual + rest * sensor)

    def _noise(
        self, table: StandardTable, slow: bool, count: int, rng: np.random.Generator
    ) -> Floats:
        z = rng.standard_normal((len(table.gaps[0]), count))
        if len(self.links):
            precision = self._precisions[int(slow)]
            correlate_rows(*table.gaps, precision, np.empty_like(precision), z)
        return z

    def draw(
        self, table: StandardTable, values: Floats, sd: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """Errors (count, gaps) of fills that have these `values` and expected errors."""
        (rows, columns), sd = table.gaps, np.nan_to_num(sd.astype(np.float64))
        if not table.ordered:
            return sd * self._unordered(table, values, count, rng).T
        t, spans = table.axis.at / self.step, table.spans
        back, ahead = spans.distances(t)
        since = np.where(rows > 0, t[rows] - t[rows - 1], np.inf)
        out = np.zeros((len(rows), count))
        for scale, size in zip(_SCALES, self._sizes(table, sd, back, ahead), strict=True):
            a, b = -np.expm1(-2 * since / scale), -np.expm1(-2 * ahead / scale)
            kept = b / (a + b - a * b)
            carry = np.sqrt(1 - a) * kept * (spans.before != rows - 1)
            z = self._noise(table, scale > 4, count, rng)
            paths = np.zeros((len(table.columns), count))
            add_bridges(columns, carry, np.sqrt(a * kept), size, z, paths, out)
        return out.T

    def _unordered(
        self, table: StandardTable, values: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """Standardised errors for rows in no order.

        The fills of a column share the error of its model, which pooling must see. It is drawn as
        for a linear regression on the other columns.
        """
        (rows, columns), z = table.gaps, self._noise(table, False, count, rng)
        filled = np.where(table.n_labels > 0, 0, table.values)
        filled[rows, columns] = np.nan_to_num(values) * (table.n_labels[columns] == 0)
        inputs = filled[:, :0]
        if len(self.links):
            inputs = filled @ np.linalg.cholesky(self._precisions[0])
        for j in np.unique(columns).tolist():
            X = inputs[rows[columns == j]]
            beta = rng.standard_normal((1 + X.shape[1], count)) / np.sqrt(self.readings[j])
            leverage = (1 + (X**2).sum(axis=1, keepdims=True)) / self.readings[j]
            z[columns == j] = (z[columns == j] + beta[0] + X @ beta[1:]) / np.sqrt(1 + leverage)
        return z


def _variances(variogram: Variogram) -> Floats:
    """The variance at each time scale, (scales, columns), that gives each column's variogram."""
    from scipy.optimize import nnls

    shapes = -np.expm1(-variogram.lags[:, None] / _SCALES)
    found = np.zeros((len(_SCALES), variogram.gamma.shape[1]))
    for j, gamma in enumerate(variogram.gamma.T):
        if (known := gamma > 0).any():
            found[:, j] = nnls(shapes[known] / gamma[known, None], np.ones(known.sum()))[0]
    return found


def _error_variogram(held_out: HeldOut, truth: Floats, width: int) -> Floats:
    rows = held_out.rows
    columns = held_out.columns
    errors = truth - held_out.values
    runs = np.cumsum((np.diff(rows, prepend=-2) != 1) | (np.diff(columns, prepend=-1) != 0))
    lengths = np.bincount(runs)[runs]
    gamma = np.full((len(_LAGS), width), np.nan)
    for k, lag in enumerate(_LAGS.tolist()):
        pairs = np.flatnonzero((runs[lag:] == runs[:-lag]) & (lengths[lag:] >= _LONG_RUN * lag))
        squares = np.nan_to_num(errors[pairs + lag] - errors[pairs]) ** 2 / 2
        counts = np.bincount(columns[pairs], minlength=width)
        # Overlapping pairs say little more than one does.
        enough = counts >= max(_FEWEST_PAIRS, 4 * lag)
        np.divide(np.bincount(columns[pairs], squares, width), counts, out=gamma[k], where=enough)
    return gamma


def _correlations(values: Floats, is_number: Ints) -> Floats:
    read = ~np.isnan(values) * is_number
    z = np.where(read, values, 0)
    squares = (z * z).T @ read.astype(np.float64)
    r = z.T @ z / np.sqrt(squares * squares.T + 1e-300)
    np.fill_diagonal(r, 1)
    return r


def learn_error_paths(table: StandardTable, held_out: HeldOut | None, seed: int) -> ErrorPaths:
    """With nothing `held_out`, errors move as the sensors themselves do."""
    values, (n, width) = table.values, table.values.shape
    gamma = np.full((len(_LAGS), width), np.nan)
    links = np.empty((0, width, width))
    if held_out is not None and table.ordered:
        gamma = _error_variogram(held_out, values[held_out.rows, held_out.columns], width)
    if width <= _MOST_LINKED:
        stride, lags = n // _ROWS_TRIED | 1, (1, max(min(_SLOW_LAG, n // 8), 1))
        changes = [values[k::stride] - values[:-k:stride] for k in lags if table.ordered]
        samples = changes or [values[::stride]] * 2
        links = np.array([_correlations(sample, table.n_labels == 0) for sample in samples])
    readings = n - np.bincount(table.gaps[1], minlength=width).astype(np.float64)
    return ErrorPaths(gamma, links, readings, table.axis.step, seed)
