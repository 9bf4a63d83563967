"""Flows, concentrations and counts, whose errors grow with their size.

The models see them on a root or a logarithmic scale, so their bounds are lopsided.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastimpute.kernels.box_cox import all_from_scale, all_to_scale
from fastimpute.kernels.policy import Floats, as_array
from fastimpute.kinds.base import FEWEST_READINGS, Decoded, Encoded, Kind, Variable

_LOPSIDED = 2.0  # the 95th percentile is this many times as far from the median as the 5th
# Each power, and the log density per reading by which it must beat the others. On six public tables
# a root was never far from the best scale, and a logarithm was up to four times as bad.
_HANDICAPS = {1.0: 0.0, 0.5: 0.0, 0.0: 0.25}
_ZEROS = 0.005  # a larger share of them would stand out on a logarithmic scale
_HEADROOM = 4  # times the highest reading: room for a flood that other sensors saw
_LAGS = (1, 4)
_MOST_TRIED = 4000


@dataclass(frozen=True)
class Skewed(Kind):
    """`power`, `unit` and `top` give the scale of `kernels/box_cox.py`.

    A prediction is a median. It moves toward the mean by `lift` times its variance.
    """

    name = "skewed"
    encoded = True

    power: float = 1.0
    unit: float = 1.0
    top: float = 1.0
    lift: float = 0.0

    @classmethod
    def recognise(cls, column: Variable) -> bool:
        if len(column.rows) < 2 * FEWEST_READINGS or column.quantile(0.01) < 0:
            return False
        low, median, high = map(column.quantile, (0.05, 0.5, 0.95))
        # Far above zero, a root or a logarithm would bend nothing.
        return high - median > _LOPSIDED * (median - low) and high > 4 * low and median > 0

    @classmethod
    def learn(cls, column: Variable) -> Self:
        positive = column.readings[column.readings > 0]
        unit = float(np.quantile(positive, 0.05)) if len(positive) else 1.0
        top = _HEADROOM * float(positive.max(initial=unit))
        powers = [power for power in _HANDICAPS if power or np.mean(column.readings <= 0) <= _ZEROS]
        scales = (cls(power, unit, top) for power in powers)
        return max(scales, key=lambda kind: kind._score(column) - _HANDICAPS[kind.power])

    def _score(self, column: Variable) -> float:
        """The log density, in the column's unit, of readings predicted without them: from those
        on either side in a series, and by the median otherwise."""
        y = column.readings[:: 1 if column.ordered else len(column.rows) // _MOST_TRIED + 1]
        z = self._forward(y)
        if len(z) <= 2 * max(_LAGS) or not z.std():
            return self.power
        errors = [z[k:-k] - (z[: -2 * k] + z[2 * k :]) / 2 for k in _LAGS if column.ordered]
        spread = np.mean([np.log(e.std() + 1e-300) for e in errors or [z]])
        return float((self.power - 1) * np.mean(np.log1p(y.clip(0) / self.unit)) - spread)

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

    def tuned(self, column: Variable, held_out: Encoded, pending: Encoded) -> Self:
        def loss(lift: float) -> float:
            fills = self._centres(held_out.values[0], held_out.sd[0], lift)
            errors = np.abs(fills - column.y[held_out.rows])
            return float(np.sqrt(np.mean(errors**2)) * errors.mean())

        return replace(self, lift=min((0.0, 0.25, 0.5), key=loss))

    def decode(self, column: Variable, prediction: Encoded, level: float) -> Decoded:
        medians, lower, upper, sd = (part[0] for part in prediction[1:5])
        values = self._centres(medians, sd, self.lift)
        error = (self._back(medians + sd) - self._back(medians - sd)) / 2
        return Decoded(values, self._back(lower), np.maximum(self._back(upper), values), error)

    def draw(self, column: Variable, prediction: Encoded, drawn: Floats) -> Floats:
        return self._back(drawn[0])

    def slope(self, column: Variable) -> float:
        return float(column.readings.std() / (self._forward(column.readings).std() + 1e-300))
