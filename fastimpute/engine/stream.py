"""Live rows: each is filled from the past and itself, in constant memory."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from fastimpute.engine.review import REPLACED
from fastimpute.imputers.base import Imputer
from fastimpute.imputers.constraints import relation_floors
from fastimpute.imputers.stream_kinds import StreamKinds
from fastimpute.imputers.stream_rows import RowForm, place_of
from fastimpute.imputers.stream_screen import StreamScreen
from fastimpute.kernels import stream_units as units
from fastimpute.kernels.policy import Floats
from fastimpute.methods.fallback import unseen_change
from fastimpute.tables.fills import FALLBACK, OBSERVED, PLAIN_SOURCES, UNFILLED
from fastimpute.tables.gaps import gap_limit
from fastimpute.tables.normal import normal_quantile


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
        if self.sites_:
            raise ValueError("A stream is of one site. Fit an imputer on that site's rows alone.")
        return Stream(self, self._tracker() if len(self.schema_.encoding.origin) else None)


@dataclass(frozen=True)
class FilledRow:
    """One row, its bounds and its sources, each in the type that was pushed. `faults` names the
    fault of each sensor that has one in this row, as far as the rows so far can tell."""

    filled: Any
    lower: Any
    upper: Any
    source: Any
    faults: dict[Any, str]


class _Outcome(NamedTuple):
    """`out` has the row filled, then its bounds. The `held` columns repeat their last reading."""

    out: Floats
    given: Floats
    sound: Floats
    held: list[int]
    void: dict[int, str]


class Stream:
    """Fills rows one at a time. A refused row changes nothing. Use one stream per thread."""

    def __init__(self, imputer: StreamingImputer, tracker: Tracker | None) -> None:
        self._schema = schema = imputer.schema_
        self._tracker, self._level, self._replace = tracker, imputer.level, imputer.faults != "keep"
        self._names = np.array([*PLAIN_SOURCES, imputer.method, REPLACED], object)
        self._limits = schema.limits._replace(seen=schema.limits.seen.copy())
        self._form, self._screen = RowForm(schema), StreamScreen(imputer, self._limits.seen)
        self._watch = None if imputer.detector_ is None else imputer.detector_.watch()
        encoding, width = schema.encoding, len(schema.encoding.origin)
        self._origin, self._units = encoding.origin, np.array([encoding.center, encoding.scale])
        self._standard, self._own = np.empty(width), np.empty((3, width))
        self._recent = np.array(
            [schema.last, schema.last_at, schema.rows_since, 0 * schema.last_at]
        )
        self._kinds = StreamKinds(schema, imputer.level) if schema.special else None
        self._relations, self._labels = schema.relations, list(schema.labels_in_use())
        self._is_related = len(schema.relations.orders) + len(schema.relations.signs) > 0
        self._unfillable = np.flatnonzero(~schema.is_sensor & schema.is_number)
        max_gap = imputer.max_gap
        self._gap_limit = None if max_gap is None else gap_limit(max_gap, schema.axis_kind)
        self._at, self._stamp = schema.end, "the end of the fitted history"

    def push(self, row: Any, at: Any = None) -> Any:
        """Return the row filled: an array, a Series or a dict, as given.

        `at` is the row's time or position. A Series' name serves too, and with neither the row
        comes one usual step after the last. `impute` also gives the bounds.
        """
        return self._form.write(row, self._advance(row, at).out[0], keep_text=True)

    def impute(self, row: Any, at: Any = None) -> FilledRow:
        """As `push`, with bounds, sources and faults."""
        (out, given, sound, held, void), form = self._advance(row, at), self._form
        source = np.where(np.isnan(given), len(PLAIN_SOURCES), OBSERVED)
        source[[j for j in held if np.isnan(given[j])]] = FALLBACK
        source[np.isnan(sound) & ~np.isnan(given) & self._replace] = len(PLAIN_SOURCES) + 1
        source[np.isnan(out[0])] = UNFILLED
        source[[j for j in form.texts if not pd.isna(form.entries(row)[j])]] = OBSERVED
        found = {fault.column: fault.name for fault in (self._watch.faults if self._watch else ())}
        faults = {self._schema.columns[j]: name for j, name in (found | void).items()}
        bounds = form.write(row, out[1]), form.write(row, out[2])
        filled = form.write(row, out[0], keep_text=True)
        return FilledRow(filled, *bounds, form.write(row, self._names[source]), faults)

    def _place(self, stamp: Any) -> float:
        schema = self._schema
        at = (
            self._at + schema.step
            if stamp is None or not schema.ordered
            else place_of(stamp, schema)
        )
        if at <= self._at + 1e-6 * schema.step:
            raise ValueError(
                f"The stamp {stamp} is late or repeated: it is not after {self._stamp}. "
                "The row was not taken in; fill earlier rows with impute()."
            )
        return at

    def _advance(self, row: Any, stamp: Any) -> _Outcome:
        if stamp is None and isinstance(row, pd.Series) and self._schema.axis_kind != "rows":
            stamp = row.name
        at, given, kinds = self._place(stamp), self._form.read(row), self._kinds
        entries = self._form.entries(row) if self._screen.has_flags or self._labels else None
        void, sound = self._screen.screen(given, entries), given
        if void:
            sound = np.where(np.isin(np.arange(len(given)), list(void)), np.nan, given)
        if kinds:
            kinds.check(sound, at, self._recent, stamp)
        levelled, watch, is_eventful = sound, self._watch, False
        if watch and (is_eventful := watch.step(levelled := sound.copy(), at)):
            sound = np.where(np.isnan(levelled), np.nan, sound)
        out, held = self._estimate(levelled, at, entries)
        if watch and is_eventful:
            added = normal_quantile(self._level) * np.sqrt(watch.variance)
            out[1:] = out[0] + [[-1], [1]] * np.hypot(out[1:] - out[0], added)
            out += watch.shift
        units.close_row(self._limits, sound, levelled, at, self._recent, out)
        self._constrain(sound, at, out)
        if sound is not given:
            is_kept = ~np.isnan(given) & (np.isnan(out[0]) | (not self._replace))
            out[:, is_kept] = given[is_kept]
        self._at, self._stamp = at, "the previous row" if stamp is None else stamp
        return _Outcome(out, given, sound, held, void)

    def _estimate(self, levelled: Floats, at: float, entries: Any) -> tuple[Floats, list[int]]:
        out, kinds, held = np.empty((3, len(levelled))), self._kinds, []
        units.standardise_row(levelled, self._origin, self._units, self._standard, self._own)
        for j, k, codes in self._labels:
            self._standard[k] = codes.get(entries[j], np.nan)
        if kinds:
            kinds.encode(levelled, at, self._recent, self._standard)
        if self._tracker is not None:
            self._tracker.step(self._standard, at, self._own)
        left = units.restore_row(levelled, self._origin, self._units, self._own, out)
        if kinds:
            left += kinds.decode(levelled, at, self._recent, self._own, out)
        if left > len(self._form.texts) or (left and self._labels):
            held = self._hold_last(at, out)
        return out, held

    def _hold_last(self, at: float, out: Floats) -> list[int]:
        """The fallback. A column with no model is as unsure as its changes in this stream."""
        schema, recent, encoding = self._schema, self._recent, self._schema.encoding
        held = np.flatnonzero(np.isnan(out[0]) & schema.is_sensor).tolist()
        for j in held:
            rows, last = recent[units.ROWS_SINCE, j] + 1, recent[units.LAST, j]
            variance = recent[units.LARGEST_CHANGE, j] * rows
            if (plain := encoding.places.get(j)) and schema.kinds[j].keeps_model:
                age = np.array([at - recent[units.LAST_AT, j]])
                variance = 2 * encoding.variogram.at(age, np.array([plain.start]))[0]
                variance *= encoding.scale[plain.start] ** 2
            elif not variance:
                unseen = unseen_change(rows, schema.readings[j], last, self._level)
                variance = (schema.spread[j] or unseen or np.nan) ** 2
            margin = normal_quantile(self._level) * np.sqrt(variance)
            out[:, j] = last, last - margin, last + margin
        return held

    def _constrain(self, sound: Floats, at: float, out: Floats) -> None:
        relations, schema, recent = self._relations, self._schema, self._recent
        if self._is_related and relations.are_strained(out[:1]):
            self._relations = relations = relations.unbroken(sound[None])
            freedom = np.where(np.isnan(sound), (out[2] - out[1] + 1e-9 * schema.spread) ** 2, 0)
            ends = relation_floors(schema), schema.limits.declared[1]
            relations.enforce(out[:1], freedom[None], *ends)
            out[1], out[2] = np.fmin(out[0], out[1]), np.fmax(out[0], out[2])
        if len(self._unfillable):
            out[:, self._unfillable] = sound[self._unfillable]
        if self._gap_limit is not None:
            rows, days = recent[units.ROWS_SINCE], at - recent[units.LAST_AT]
            out[:, self._gap_limit.is_passed(rows, days, schema.step)] = np.nan
