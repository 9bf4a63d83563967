"""Flows, concentrations and counts, whose errors grow with their size.

The models see them on a root or a logarithmic scale, so their bounds are lopsided.
"""

from dataclasses import dataclass

import numpy as np

from fastimpute.kernels.box_cox import all_from_scale, all_to_scale
from fastimpute.kernels.guesses import Traits
from fastimpute.kernels.policy import Bools, Floats, Ints, as_array
from fastimpute.kinds.base import FEWEST_READINGS, Continuous, Decoded, Encoded, Kind, Variable
from fastimpute.kinds.trial import correlations, departures, errors_left, hidden_readings
from fastimpute.tables.table import Table

_LOPSIDED = 2.0  # the 95th percentile is this many times as far from the median as the 5th
# Each power, and the log density per reading by which it must beat the others. On six public tables
# a root was never far from the best scale, and a logarithm was up to four times as bad.
_HANDICAPS = {1.0: 0.0, 0.5: 0.0, 0.0: 0.25}
_ZEROS = 0.005  # a larger share of them would stand out on a logarithmic scale
_HEADROOM = 4  # times the highest reading: room for a flood that other sensors saw
_LAGS = (1, 4, 12)
_MOST_SORTED, _MOST_TOGETHER = 4096, 48  # rows for quantiles, and columns in one trial
_ALLOWANCE = 0.04  # by which a scale may fill worse, for the sake of its bounds
# The models of a series make more of straight relations than the trial does. This comes off the
# allowance of a column that another explains wholly.
_FOR_RELATIONS = 0.15
_TWINS = 0.7  # the r² from which columns share the plainest of their scales


def _sorted(table: Table, columns: Ints) -> Floats:
    """(columns, rows): a sample of the readings of each in rising order, and then its gaps."""
    return np.sort(table.values[:: (len(table.values) // _MOST_SORTED) | 1, columns].T.copy())


def _at(ranked: Floats, places: Floats) -> Floats:
    return ranked[np.arange(len(ranked)), places.astype(np.int64).clip(0, ranked.shape[1] - 1)]


@dataclass(frozen=True)
class Skewed(Kind):
    """`power`, `unit` and `top` give the scale of `kernels/box_cox.py`.

    A prediction is a median. Format 2 moved it toward the mean by `lift` times its variance.
    """

    name = "skewed"
    encoded = True

    power: float = 1.0
    unit: float = 1.0
    top: float = 1.0
    lift: float = 0.0

    @classmethod
    def suspects(cls, table: Table, traits: Traits) -> Bools:
        summary = table.summary
        # Far above zero, a root or a logarithm would bend nothing.
        found = (summary.readings >= 2 * FEWEST_READINGS) & (summary.high > 4 * summary.low)
        if len(columns := np.flatnonzero(found & (summary.mean > 0))):
            ranked = _sorted(table, columns)
            counts = np.count_nonzero(ranked == ranked, axis=1)
            least, low, median, high = _at(ranked, np.outer([0.01, 0.05, 0.5, 0.95], counts))
            is_lopsided = high - median > _LOPSIDED * (median - low)
            found[columns] = is_lopsided & (least >= 0) & (high > 4 * low) & (median > 0)
        return found & (summary.mean > 0)

    def _forward(self, y: Floats) -> Floats:
        all_to_scale(as_array(y), self.power, self.unit, self.top, z := np.empty(len(y)))
        return z

    def _back(self, z: Floats) -> Floats:
        return self._centres(z, z, 0.0)

    def _centres(self, medians: Floats, sd: Floats, lift: float) -> Floats:
        given = as_array(medians), as_array(sd), lift, self.power, self.unit, self.top
        all_from_scale(*given, y := np.empty(len(medians)))
        return y

    def encode(self, column: Variable) -> Floats:
        return self._forward(column.y)[None]

    def decode(self, column: Variable, prediction: Encoded, level: float) -> Decoded:
        medians, lower, upper, sd = (part[0] for part in prediction[1:5])
        values = self._centres(medians, sd, self.lift)
        error = (self._back(medians + sd) - self._back(medians - sd)) / 2
        return Decoded(values, self._back(lower), np.maximum(self._back(upper), values), error)

    def draw(self, column: Variable, prediction: Encoded, drawn: Floats) -> Floats:
        return self._back(drawn[0])

    def slope(self, column: Variable) -> float:
        return float(column.readings.std() / (self._forward(column.readings).std() + 1e-300))


def learn_scales(table: Table, skewed: list[int], sensors: Ints) -> list[Kind]:
    """The kinds of the `skewed` columns, which are among the `sensors`.

    One that no scale helps is modelled as it is.
    """
    kinds = []
    for block in np.array_split(sensors, -(-len(sensors) // _MOST_TOGETHER)):
        if len(places := np.flatnonzero(np.isin(block, skewed))):
            with np.errstate(all="ignore"):
                kinds += _scales_on_trial(table, block, places)
    return kinds


def _scales_on_trial(table: Table, columns: Ints, places: Ints) -> list[Kind]:
    """Of the scales on which hidden readings are filled no worse, the likeliest.

    A root spoils a straight relation for both of its columns, so each answers for those like it.
    """
    ranked = _sorted(table, columns[places])
    zeros, positive = np.count_nonzero([ranked <= 0, ranked > 0], axis=2)
    units = np.where(positive > 0, _at(ranked, zeros + 0.05 * positive), 1.0)
    tops = _HEADROOM * np.fmax(table.summary.high[columns[places]], units)
    readings = hidden_readings(table, columns, _LAGS)
    readings[..., places] = skewed = readings[..., places] / units
    plain = departures(readings)
    counts = np.count_nonzero(is_tried := (plain == plain)[:, places], axis=0)
    bend = np.sum(np.log1p(skewed[0].clip(0)), axis=0, where=is_tried) / counts
    losses, scores = [], []
    for power, handicap in _HANDICAPS.items():
        scale = Skewed(power, 1.0, float(np.max(tops / units)))
        if power != 1:
            readings[..., places] = scale._forward(skewed.ravel()).reshape(skewed.shape)
        errors = errors_left(departures(readings))
        squares = np.nansum(errors[:, places] ** 2, axis=0)
        scores.append((power - 1) * bend - np.log(squares) / 2 - handicap)
        if power != 1:
            fills = scale._back((readings[0][:, places] - errors[:, places]).ravel())
            errors[:, places] = skewed[0] - fills.reshape(-1, len(places))
        sizes = np.fmax(np.abs(errors), 0)
        losses.append(np.log(np.sqrt(np.sum(sizes**2, axis=0)) * sizes.sum(axis=0) + 1e-300) / 2)
    likeness = correlations(plain)[places] ** 2
    harm = (np.array(losses) - losses[0]) @ likeness.T / likeness.sum(axis=1)
    explained = np.max(likeness * (np.arange(len(columns)) != places[:, None]), axis=1)
    is_allowed = harm <= _ALLOWANCE - _FOR_RELATIONS * table.ordered * explained
    is_allowed[0] = True
    is_allowed[-1] &= zeros <= _ZEROS * (zeros + positive)
    best = np.argmax(np.where(is_allowed, np.nan_to_num(scores), -np.inf), axis=0)
    best = np.where(likeness[:, places] > _TWINS, best, best[:, None]).min(axis=1)
    chosen = np.column_stack([np.take(list(_HANDICAPS), best), units, tops]).tolist()
    return [Continuous() if power == 1 else Skewed(power, unit, top) for power, unit, top in chosen]
