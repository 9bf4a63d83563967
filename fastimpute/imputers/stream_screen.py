"""Which readings of a pushed row are codes or faults, by the rules of a batch."""

from typing import Any

import numpy as np
import pandas as pd

from fastimpute.engine.notes import warn_of
from fastimpute.engine.screening import FLAGGED, OUTSIDE_LIMITS, STRAY_ZERO, may_stray
from fastimpute.imputers.base import Imputer
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.stream_units import count_unseen
from fastimpute.tables.codes import (
    LOGGER_CODES,
    code_rule,
    has_far_zeros,
    is_stated,
    judge_codes,
)
from fastimpute.tables.intake import code_note

_SUSPECT = frozenset([0.0, *LOGGER_CODES.tolist()])


class StreamScreen:
    """`seen` is the range of the sound readings so far, which the stream keeps up."""

    def __init__(self, imputer: Imputer, seen: Floats) -> None:
        self._schema, self._flags, self._seen = imputer.schema_, imputer.flags_, seen
        self._rule, self._may_stray = code_rule(imputer.missing), may_stray(imputer.schema_.roles)
        self.has_flags = bool(self._flags)

    def screen(self, values: Floats, entries: Any) -> dict[int, str]:
        """Blank the codes in `values`, and name the readings that are to steer no fill."""
        void = {}
        if len(self._rule.stated):
            values[is_stated(values, self._rule.stated)] = np.nan
        if count_unseen(values, self._seen):
            for j, (x, low, high) in enumerate(
                zip(values.tolist(), *self._seen.tolist(), strict=True)
            ):
                if (x < low or x > high or abs(x) == np.inf) and (name := self._judge(values, j)):
                    void[j] = name
        for flag in self._flags:
            if not pd.isna(cell := entries[flag.column]) and flag.condemns(cell):
                void |= {j: FLAGGED for j in flag.sensors.tolist() if values[j] == values[j]}
        return void

    def _judge(self, values: Floats, j: int) -> str | None:
        schema, value = self._schema, values[j]
        if abs(value) == np.inf:
            name = schema.columns[j]
            raise ValueError(f"Column {name!r} is infinite. Replace it with NaN to have it filled.")
        if self._rule.detect and value in _SUSPECT:
            readings = np.append(schema.history[:, j], value)
            if value in judge_codes(readings).lost:
                warn_of([code_note(schema.columns[j], value, 1, lost=True)])
                values[j] = np.nan
                return None
            if value == 0 and self._may_stray[j] and has_far_zeros(readings):
                return STRAY_ZERO
        declared = schema.limits.declared
        return None if declared[0, j] <= value <= declared[1, j] else OUTSIDE_LIMITS
