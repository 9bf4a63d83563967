"""The kinds of a stream's columns, at work on one row at a time."""

from typing import Any

import numpy as np

from fastimpute.engine.notes import on_lifted, warn_of
from fastimpute.imputers.schema import Schema, contradicted
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.stream_units import LAST, LAST_AT
from fastimpute.kinds.base import Encoded, Variable
from fastimpute.tables.axis import Axis
from fastimpute.tables.normal import normal_quantile

_FIRST_ROW = np.zeros(1, np.int64)


class StreamKinds:
    def __init__(self, schema: Schema, level: float) -> None:
        self._schema, self._level = schema, level
        self._lifted: list[int] = []
        self._encoded = [j for j in schema.encoding.places if schema.kinds[j].encoded]
        # A cumulative fill goes on from the one before: its value, its bounds and its place.
        self._running: dict[int, tuple[Floats, float]] = {}

    def _variable(self, row: Floats, at: float, j: int, last: float, last_at: float) -> Variable:
        schema = self._schema
        axis = Axis(np.array([at]), schema.axis_kind, schema.zone or None)
        return Variable(schema.columns[j], row[j : j + 1], axis, schema.ordered, last, last_at)

    def check(self, row: Floats, at: float, recent: Floats, stamp: Any) -> None:
        """Refuse a reading that breaks a declared kind. An inferred one is lifted for good."""
        schema, lifted = self._schema, []
        for j in schema.refutable:
            is_tried = row[j] == row[j] and j not in self._lifted
            if is_tried and not schema.kinds[j].admits(row[j], recent[LAST, j]):
                if schema.is_declared[j]:
                    variable = self._variable(row, at, j, np.nan, np.nan)
                    raise contradicted(schema.kinds[j], variable, 0, stamp or "this row")
                lifted.append(j)
        if lifted:
            self._lifted += lifted
            warn_of(on_lifted(lifted, schema))

    def encode(self, row: Floats, at: float, recent: Floats, standard: Floats) -> None:
        schema, encoding = self._schema, self._schema.encoding
        for j in self._encoded:
            last = np.nan if j in self._running else recent[LAST, j]
            parts = schema.kinds[j].encode(self._variable(row, at, j, last, recent[LAST_AT, j]))
            plain = encoding.places[j]
            standard[plain] = (parts[:, 0] - encoding.center[plain]) / encoding.scale[plain]

    def decode(self, row: Floats, at: float, recent: Floats, own: Floats, out: Floats) -> int:
        """Put the fills of these columns into `out`, and count those left to the fallback."""
        left = 0
        for j in self._schema.special:
            if row[j] == row[j]:
                self._running.pop(j, None)
            elif j not in self._lifted:
                out[:, j] = self._decoded(row, at, j, recent, own)
                left += out[0, j] != out[0, j]
            elif not self._schema.kinds[j].keeps_model:
                out[:, j], left = np.nan, left + 1
        return left

    def _decoded(self, row: Floats, at: float, j: int, recent: Floats, own: Floats) -> Floats:
        encoding, kind = self._schema.encoding, self._schema.kinds[j]
        parts = np.full((3, kind.width, 1), np.nan)
        if plain := encoding.places.get(j):
            parts[..., 0] = encoding.restored(own[:, plain], plain)
        sd = (parts[2] - parts[1]) / (2 * normal_quantile(self._level))
        before, last_at = self._running.get(j, (np.full(3, recent[LAST, j]), recent[LAST_AT, j]))
        variable = self._variable(row, at, j, before[0], last_at)
        encoded = Encoded(_FIRST_ROW, parts[0], parts[1], parts[2], sd, sd * np.nan)
        filled = np.concatenate(kind.decode(variable, encoded, self._level)[:3])
        if kind.cumulative:
            filled += before - before[0]
            self._running[j] = filled.copy(), at
        return filled
