"""Live rows: each is filled from the past and itself, in constant memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Real
from typing import Any, Protocol

import numpy as np
import pandas as pd

from fastimpute.imputers.assembly import in_user_units, normal_quantile
from fastimpute.imputers.base import Imputer, warn_of
from fastimpute.kernels.policy import Floats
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
        self._center, self._scale = schema.center[schema.used], schema.scale[schema.used]
        self._detect = isinstance(imputer.missing, str)
        self._codes = np.empty(0) if self._detect else stated_codes(imputer.missing)
        self._low, self._high = schema.history[-2], schema.history[-1]
        self._limit = np.inf
        if imputer.max_gap is not None:
            limit, in_days = gap_limit(imputer.max_gap, schema.axis_kind)
            self._limit = (limit if in_days else limit * schema.step) + 0.01 * schema.step
        self._at, self._stamp = schema.end, "the end of the fitted history"
        self._last, self._last_at = schema.last.copy(), schema.last_at.copy()

    def push(self, row: Any, at: Any = None) -> Any:
        """Return the row filled: an array, a Series or a dict, as given.

        `at` is the row's time or position. A Series' name serves too, and with neither the row
        comes one usual step after the last. `impute` also gives the bounds.
        """
        out, _ = self._advance(row, at)
        return self._like(row, out[0], keep_text=True)

    def impute(self, row: Any, at: Any = None) -> FilledRow:
        """As `push`, with bounds and sources."""
        out, source = self._advance(row, at)
        bounds = self._like(row, out[1]), self._like(row, out[2])
        filled = self._like(row, out[0], keep_text=True)
        return FilledRow(filled, *bounds, self._like(row, self._names[source]))

    def _advance(self, row: Any, stamp: Any) -> tuple[Floats, np.ndarray]:
        schema = self._schema
        if stamp is None and isinstance(row, pd.Series) and schema.axis_kind != "rows":
            stamp = row.name
        at = self._place(stamp)
        values, has_text = self._read(row)
        gaps = np.isnan(values)
        out = np.full((3, len(values)), np.nan)
        if self._tracker is not None:
            own = np.full((3, len(schema.used)), np.nan)
            self._tracker.step((values[schema.used] - self._center) / self._scale, at, own)
            out[:, schema.used] = in_user_units(own, self._center, self._scale)
        np.copyto(out, values, where=~gaps)
        source = np.where(gaps, len(PLAIN_SOURCES), OBSERVED)
        if len(left := np.flatnonzero(np.isnan(out[0]))):
            back = at - self._last_at[left]
            margin = self._z * np.sqrt(2 * schema.variogram.at(back, left)) * schema.scale[left]
            held = np.where(schema.is_number[left], self._last[left], np.nan)
            out[:, left] = held, held - margin, held + margin
            source[left] = np.where(np.isnan(held), UNFILLED, FALLBACK)
            source[has_text] = OBSERVED
        if self._limit < np.inf:
            overdue = gaps & schema.is_number & (at - self._last_at > self._limit)
            out[:, overdue], source[overdue] = np.nan, UNFILLED
        np.copyto(self._last, values, where=~gaps)
        self._last_at[~gaps] = at
        self._at, self._stamp = at, "the previous row" if stamp is None else stamp
        return out, source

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

    def _read(self, row: Any) -> tuple[Floats, list[int]]:
        """The row's numbers, and which of its other columns have an entry."""
        schema, columns = self._schema, self._schema.columns
        if self._by_label(row):
            entries = dict(row.items())
            schema.check_labels(list(entries))
            row = [entries[name] for name in columns]
        cells = np.ma.filled(row.astype(float), np.nan) if np.ma.isMaskedArray(row) else row
        if not (isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf"):
            cells = np.array(cells, object)
        if cells.shape != (len(columns),):
            raise ValueError(f"The model has {len(columns)} columns; the row is {cells.shape}.")
        has_text = [j for j in np.flatnonzero(~schema.is_number).tolist() if not pd.isna(cells[j])]
        if cells.dtype == object:
            cells[pd.isna(cells) | ~schema.is_number] = np.nan
            for name, cell in zip(columns, cells, strict=True):
                if not isinstance(cell, Real):
                    raise ValueError(f"Column {name!r} has {cell!r}. Give a number, or NaN.")
        values = np.where(schema.is_number, cells.astype(np.float64), np.nan)
        for code in self._codes:
            values[values == code] = np.nan
        for j in np.flatnonzero((values < self._low) | (values > self._high) | np.isinf(values)):
            self._check_extreme(values, int(j))
        return values, has_text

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
        if keep_text and not schema.is_number.all():
            given = [row[name] for name in schema.columns] if self._by_label(row) else list(row)
            values = np.where(schema.is_number, values, np.array(given, object))
        if self._by_label(row):
            entries = dict(zip(schema.columns, values.tolist(), strict=True))
            entries = {name: entries[name] for name, _ in row.items()}
            if isinstance(row, Mapping):
                return entries
            values = np.array(list(entries.values()), values.dtype)
        return pd.Series(values, row.index, name=row.name) if isinstance(row, pd.Series) else values
