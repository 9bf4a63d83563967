"""Directions in degrees, from 0 to 360 or within ±180. The models see a sine and a cosine."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastimpute.kernels.guesses import Traits
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.kinds.base import FEWEST_READINGS, Decoded, Encoded, Kind, Variable
from fastimpute.tables import words
from fastimpute.tables.table import Table

TURN = 360.0
_SPAN = 330  # of the readings of a direction that has wrapped
_WRAP, _ACROSS = 300, 30  # a jump this large is a short way round; one within 30 of 180 is not
_NAMED_WRAPS = 0.03  # for each such jump; directions drawn at random have 0.17


@dataclass(frozen=True)
class Angle(Kind):
    """Fills lie from `start` to a turn later. Bounds are the fill ± an arc, and may pass that."""

    name = "angle"
    parts = ("sine", "cosine")
    encoded = True
    bounded = True
    additive = False

    start: float = 0.0

    @classmethod
    def suspects(cls, table: Table, traits: Traits) -> Bools:
        return (traits.jump > _WRAP) & (table.summary.readings >= FEWEST_READINGS)

    @classmethod
    def recognise(cls, column: Variable) -> bool:
        low, high = np.quantile(column.readings, [0.005, 0.995], method="inverted_cdf")
        if not (0 <= low <= high <= TURN or max(-low, high) <= TURN / 2):
            return False
        counts = column.distinct[1]
        is_switch = counts.max() > len(column.rows) / 3 and column.distinct[0][counts.argmax()] == 0
        # A number seldom jumps across its whole range, and more often across half of it.
        jumps = np.abs(column.changes)
        wraps = np.count_nonzero((jumps > _WRAP) & (jumps <= TURN))
        halves = np.count_nonzero(np.abs(jumps - TURN / 2) < _ACROSS)
        if words.names_angle(column.name):
            return bool(wraps > _NAMED_WRAPS * halves and not is_switch)
        return bool(column.ordered and high - low > _SPAN and wraps > 2 * halves and not is_switch)

    @classmethod
    def learn(cls, column: Variable) -> Self:
        return cls(-TURN / 2 if (column.readings < 0).any() else 0.0)

    def admits(self, readings: Any, previous: Any) -> Any:
        return abs(readings - self.start - TURN / 2) <= TURN / 2

    def encode(self, column: Variable) -> Floats:
        radians = np.radians(column.y)
        return np.array([np.sin(radians), np.cos(radians)])

    def decode(self, column: Variable, prediction: Encoded, level: float) -> Decoded:
        sine, cosine = prediction.values
        length = np.hypot(sine, cosine) + 1e-12
        values = (np.degrees(np.arctan2(sine, cosine)) - self.start) % TURN + self.start

        def arc(errors: Floats, widest: float) -> Floats:
            """Only an error across the direction turns it, and more so as the vector shortens."""
            across = np.hypot(errors[0] * cosine, errors[1] * sine) / length
            return widest * np.tanh(np.degrees(across / length) / widest)

        margin = arc((prediction.upper - prediction.lower) / 2, level * TURN / 2)
        return Decoded(values, values - margin, values + margin, arc(prediction.sd, TURN / 12**0.5))

    def slope(self, column: Variable) -> float:
        return float(np.degrees(1))

    @staticmethod
    def difference(a: Floats, b: Floats | float) -> Floats:
        return (a - b + TURN / 2) % TURN - TURN / 2
