"""Live rows: each is filled from the past and itself, in constant memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Real
from typing import Any, Protocol

import numpy as np
import pandas as pd

from fastimpute.imputers.assembly import normal_quantile
from fastimpute.imputers.base import Imputer, warn_of
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.stream_units import HIGH, LAST, LAST_AT, LOW, close_push, open_push
from fastimpute.tables.axis import SECONDS_PER_DAY
from fastimpute.tables.codes import LOGGER_CODES, far_codes
from fastimpute.tables.gaps import gap_limit
from fastimpute.tables.intake import stated_codes
from fastimpute.tables.result import FALLBACK, OBSERVED, PLAIN_SOURCES, UNFILLED

_SUSPECT = frozenset([0.0, *LOGGER_CODES.tolist()])


class Tracker(Protocol):
    """A method's running state, which starts where `fit` ended."""

    def step(self, row: Floats, at: float, out: Floats) -> None:
        """Take in one standardised row of the method's columns, later than all before it.

        `out` is (3, columns) and all NaN. Write the value, lower and upper bound of each gap,
        or leave it to the fallback.
        """


class StreamingImputer(Imputer):
    """An imputer that can also fill rows as they arrive."""

    def _tracker(self) -> Tracker | None:
        raise NotImplementedError

    def stream(self) -> "Stream":
        """Start a stream at the end of the fitted history. The imputer is not changed."""
        self._check_fitted()
        return Stream(self, self._tracker() if len(self.schema_.used) else None)


@dataclass(frozen=True)
class FilledRow:
    """One row, its bounds and its sources, each in the type that was pushed."""

    filled: Any
    lower: Any
    upper: Any
    source: Any


class Stream:
    """Fills rows one at a time. A refused row changes nothing. Use one stream per thread."""

    def __init__(self, imputer: StreamingImputer, tracker: Tracker | None) -> None:
        self._schema = schema = imputer.schema_
        self._tracker = tracker
        self._names = np.array([*PLAIN_SOURCES, imputer.method], object)
        self._z = normal_quantile(imputer.level)
        self._standard, self._own = np.empty(len(schema.used)), np.empty((3, len(schema.used)))
        self._texts = np.flatnonzero(~schema.is_number).tolist()
        self._detect = isinstance(imputer.missing, str)
        self._codes = [] if self._detect else stated_codes(imputer.missing).tolist()
        self._limit = np.inf
        if imputer.max_gap is not None:
            limit, in_days = gap_limit(imputer.max_gap, schema.axis_kind)
            self._limit = (limit if in_days else limit * schema.step) + 0.01 * schema.step
        self._at, self._stamp = schema.end, "the end of the fitted history"
        low, high = schema.history[-2:]
        self._columns = np.array(
            [schema.center, schema.scale, low, high, schema.last, schema.last_at]
        )

    def push(self, row: Any, at: Any = None) -> Any:
        """Return the row filled: an array, a Series or a dict, as given.

        `at` is the row's time or position. A Series' name serves too, and with neither the row
        comes one usual step after the last. `impute` also gives the bounds.
        """
        return self._like(row, self._advance(row, at)[0][0], keep_text=True)

    def impute(self, row: Any, at: Any = None) -> FilledRow:
        """As `push`, with bounds and sources."""
        out, values, held = self._advance(row, at)
        source = np.where(np.isnan(values), len(PLAIN_SOURCES), OBSERVED)
        source[held] = FALLBACK
        source[np.isnan(out[0])] = UNFILLED
        source[[j for j in self._texts if not pd.isna(self._entries(row)[j])]] = OBSERVED
        bounds = self._like(row, out[1]), self._like(row, out[2])
        filled = self._like(row, out[0], keep_text=True)
        return FilledRow(filled, *bounds, self._like(row, self._names[source]))

    def _advance(self, row: Any, stamp: Any) -> tuple[Floats, Floats, list[int]]:
        """The row filled and its bounds, its readings, and the columns that hold their last."""
        schema, columns, held = self._schema, self._columns, []
        if stamp is None and isinstance(row, pd.Series) and schema.axis_kind != "rows":
            stamp = row.name
        at, values = self._place(stamp), self._read(row)
        if open_push(values, columns, schema.used, self._standard, self._own):
            outside = (values < columns[LOW]) | (values > columns[HIGH]) | np.isinf(values)
            for j in np.flatnonzero(outside).tolist():
                self._check_extreme(values, j)
            open_push(values, columns, schema.used, self._standard, self._own)
        if self._tracker is not None:
            self._tracker.step(self._standard, at, self._own)
        out = np.empty((3, len(values)))
        if close_push(values, at, columns, schema.used, self._own, out):
            left = np.flatnonzero(np.isnan(out[0]) & schema.is_number)
            variance = 2 * schema.variogram.at(at - columns[LAST_AT, left], left)
            # A column that never moved at the fit gives no measure of how far it may.
            margin = (
                self._z * np.sqrt(np.where(variance > 0, variance, np.nan)) * schema.scale[left]
            )
            out[:, left], held = columns[LAST, left], left.tolist()
            out[1:, left] += -margin, margin
        if self._limit < np.inf:
            out[:, at - columns[LAST_AT] > self._limit] = np.nan
        self._at, self._stamp = at, "the previous row" if stamp is None else stamp
        return out, values, held

    def _place(self, stamp: Any) -> float:
        if stamp is None:
            return self._at + self._schema.step
        if self._schema.axis_kind != "time":
            if not isinstance(stamp, Real):
                raise ValueError(f"The model has no dates, so `at` must be a number: {stamp!r}.")
            at = float(stamp)
        elif isinstance(stamp, timedelta | np.timedelta64):
            at = pd.Timedelta(stamp).total_seconds() / SECONDS_PER_DAY
        elif isinstance(stamp, date | np.datetime64 | str):
            if isinstance(stamp, str):
                stamp = pd.to_datetime(stamp, format="ISO8601")
            at = np.nan if pd.isna(stamp) else pd.Timestamp(stamp).timestamp() / SECONDS_PER_DAY
        else:
            raise ValueError(f"The model was fitted on dates, so `at` must be one: {stamp!r}.")
        if not np.isfinite(at):
            raise ValueError(f"The stamp {stamp} is no time or position.")
        if at <= self._at + 1e-6 * self._schema.step:
            raise ValueError(
                f"The stamp {stamp} is late or repeated: it is not after {self._stamp}. "
                "The row was not taken in; fill earlier rows with impute()."
            )
        return at

    def _by_label(self, row: Any) -> bool:
        return isinstance(row, Mapping) or (isinstance(row, pd.Series) and self._schema.named)

    def _entries(self, row: Any) -> Any:
        if not self._by_label(row):
            return row.to_numpy() if isinstance(row, pd.Series) else row
        entries = dict(row.items())
        self._schema.check_labels(list(entries))
        return [entries[name] for name in self._schema.columns]

    def _read(self, row: Any) -> Floats:
        """The row's numbers, with NaN for its gaps and for the columns that hold none."""
        schema, columns, cells = self._schema, self._schema.columns, row
        if type(row) is not np.ndarray or row.dtype.kind not in "iuf":
            masked = np.ma.isMaskedArray(row)
            cells = np.ma.filled(row.astype(float), np.nan) if masked else self._entries(row)
            cells = np.array(cells, object)
        if cells.shape != (len(columns),):
            raise ValueError(f"The model has {len(columns)} columns; the row is {cells.shape}.")
        if cells.dtype.kind == "O":
            cells[pd.isna(cells) | ~schema.is_number] = np.nan
            for name, cell in zip(columns, cells, strict=True):
                if not isinstance(cell, Real):
                    raise ValueError(f"Column {name!r} has {cell!r}. Give a number, or NaN.")
        values = cells.astype(np.float64)
        for j in self._texts:
            values[j] = np.nan
        for code in self._codes:
            values[values == code] = np.nan
        return values

    def _check_extreme(self, values: Floats, j: int) -> None:
        value, name = values[j], self._schema.columns[j]
        if np.isinf(value):
            raise ValueError(f"Column {name!r} is infinite. Replace it with NaN to have it filled.")
        if not self._detect or value not in _SUSPECT:
            return
        if value not in far_codes(np.append(self._schema.history[:, j], value)):
            return
        if value == 0:
            raise ValueError(
                f"Column {name!r} is 0, far outside its readings. Fit with missing=[0] if zeros "
                "are lost readings, or missing=[] if they are real."
            )
        warn_of([f"Column {name!r}: the logger code {value:g} counts as missing."])
        values[j] = np.nan

    def _like(self, row: Any, values: np.ndarray, keep_text: bool = False) -> Any:
        schema = self._schema
        if keep_text and self._texts:
            values = np.where(schema.is_number, values, np.array(self._entries(row), object))
        if type(row) is np.ndarray:
            return values
        if self._by_label(row):
            entries = dict(zip(schema.columns, values.tolist(), strict=True))
            entries = {name: entries[name] for name, _ in row.items()}
            if isinstance(row, Mapping):
                return entries
            values = np.array(list(entries.values()), values.dtype)
        return pd.Series(values, row.index, name=row.name) if isinstance(row, pd.Series) else values
