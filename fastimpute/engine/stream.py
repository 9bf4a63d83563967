"""Live rows: each is filled from the past and itself, in constant memory.

An ordinary row takes a few kernels, which share their helpers with a batch. Whatever is unusual
in a row goes, as a table of one row, to the same steps as a batch.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.engine.constraints import Limiting, OrdersAndSums, declared_rules, enforce
from fastimpute.engine.encoding import (
    ColumnKinds,
    Encoding,
    fill_without_a_model,
    is_contradicted,
    restored,
)
from fastimpute.engine.job import Job
from fastimpute.engine.modelling import Modelling, can_model
from fastimpute.engine.notes import on_lifted, warn_of
from fastimpute.engine.pipeline import Pipeline
from fastimpute.engine.review import REPLACED, Review, read_verdicts
from fastimpute.engine.schema import Schema
from fastimpute.engine.screening import Faults, Screening, set_aside_stray_zeros
from fastimpute.kernels import live_rows
from fastimpute.kernels.cell_rules import History
from fastimpute.kernels.policy import Floats
from fastimpute.kinds.base import Encoded, Variable
from fastimpute.kinds.skewed import Skewed
from fastimpute.methods.base import FillMethod
from fastimpute.methods.fallback import fall_back
from fastimpute.tables.axis import SECONDS_PER_DAY, Axis
from fastimpute.tables.codes import SUSPECT_NUMBERS, code_rule
from fastimpute.tables.fills import (
    FALLBACK,
    FIRST_MODEL,
    OBSERVED,
    PLAIN_SOURCES,
    UNFILLED,
    Fills,
    unfilled,
)
from fastimpute.tables.intake import blank_codes, blank_stated, refuse_infinity
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.table import Table, history_of_columns

_FIRST_ROW = np.zeros(1, np.int64)


def _place_of(stamp: Any, schema: Schema) -> float:
    """Where a stamp lies on the model's axis."""
    if schema.axis_kind != "time":
        if not isinstance(stamp, Real):
            raise ValueError(f"The model has no dates, so `at` must be a number: {stamp!r}.")
        at = float(stamp)
    elif isinstance(stamp, timedelta | np.timedelta64):
        at = pd.Timedelta(stamp).total_seconds() / SECONDS_PER_DAY
    elif isinstance(stamp, date | np.datetime64 | str):
        moment = pd.to_datetime(stamp, format="ISO8601") if isinstance(stamp, str) else stamp
        at = np.nan if pd.isna(moment) else pd.Timestamp(moment).timestamp() / SECONDS_PER_DAY
        if at == at:
            schema.check_zone(getattr(moment, "tzinfo", None) is not None)
    else:
        raise ValueError(f"The model was fitted on dates, so `at` must be one: {stamp!r}.")
    if not np.isfinite(at):
        raise ValueError(f"The stamp {stamp} is no time or position.")
    return at


class _RowForm:
    """Reads and writes arrays, Series and dicts. Columns that hold no numbers pass through."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self.texts = schema, np.flatnonzero(~schema.is_number).tolist()

    def _by_label(self, row: Any) -> bool:
        return isinstance(row, Mapping) or (isinstance(row, pd.Series) and self._schema.named)

    def entries(self, row: Any) -> Any:
        """The row's cells, in the model's order."""
        if not self._by_label(row):
            return row.to_numpy() if isinstance(row, pd.Series) else row
        entries = dict(row.items())
        self._schema.check_labels(list(entries))
        return [entries[name] for name in self._schema.columns]

    def read(self, row: Any) -> Floats:
        """The row's numbers, with NaN for its gaps and for the columns that hold none."""
        schema, columns, cells = self._schema, self._schema.columns, row
        if type(row) is not np.ndarray or row.dtype.kind not in "iuf":
            masked = np.ma.isMaskedArray(row)
            cells = np.ma.filled(row.astype(float), np.nan) if masked else self.entries(row)
            cells = np.array(cells, object)
        if cells.shape != (len(columns),):
            raise ValueError(f"The model has {len(columns)} columns; the row is {cells.shape}.")
        if cells.dtype.kind == "O":
            cells[pd.isna(cells) | ~schema.is_number] = np.nan
            for name, cell in zip(columns, cells, strict=True):
                if not isinstance(cell, Real):
                    raise ValueError(f"Column {name!r} has {cell!r}. Give a number, or NaN.")
        values = cells.astype(np.float64)
        return np.where(schema.is_number, values, np.nan) if self.texts else values

    def write(self, row: Any, values: np.ndarray, keep_text: bool = False) -> Any:
        schema = self._schema
        if keep_text and self.texts:
            values = np.where(schema.is_number, values, np.array(self.entries(row), object))
        if type(row) is np.ndarray:
            return values
        if self._by_label(row):
            entries = dict(zip(schema.columns, values.tolist(), strict=True))
            entries = {name: entries[name] for name, _ in row.items()}
            if isinstance(row, Mapping):
                return entries
            values = np.array(list(entries.values()), values.dtype)
        return pd.Series(values, row.index, name=row.name) if isinstance(row, pd.Series) else values


@dataclass(frozen=True)
class FilledRow:
    """One row, its bounds and its sources, each in the type that was pushed. `faults` names the
    fault of each sensor that has one in this row, as far as the rows so far can tell."""

    filled: Any
    lower: Any
    upper: Any
    source: Any
    faults: dict[Any, str]


class Stream:
    """Fills rows one at a time. A refused row changes nothing. Use one stream per thread."""

    def __init__(self, method: FillMethod, pipeline: Pipeline) -> None:
        self._method, self._schema = method, (schema := pipeline.schema)
        self._history = History._make(part.copy() for part in pipeline.history)
        self._stamp: Any = "the end of the fitted history"
        self._form = _RowForm(schema)
        self._names = np.array([*PLAIN_SOURCES, method.name, REPLACED], object)

        self._code_rule, self._screening = code_rule(method.missing), pipeline.step(Screening)
        self._verdicts = _periods_of_review(method.review, pipeline)
        detector = pipeline.step(Faults).detector
        self._watch = None if detector is None else detector.watch()

        kinds = pipeline.step(ColumnKinds)
        self._kinds = kinds.kinds
        # The kernels for a row handle skewed columns themselves.
        self._special = [j for j in kinds.special if not isinstance(self._kinds[j], Skewed)]
        self._refutable = [j for j in kinds.refutable(schema.is_declared) if j in self._special]
        self._lifted: list[int] = []
        # A cumulative fill goes on from the one before: its value and bounds, and its place.
        self._running: dict[int, tuple[Floats, float]] = {}

        self._encoding = encoding = pipeline.step(Encoding)
        self._encoded = [
            j for j in self._special if j in encoding.places and self._kinds[j].encoded
        ]
        self._label_codes = [
            (j, plain.start, {label: code for code, label in enumerate(labels)})
            for j, plain in encoding.places.items()
            if (labels := schema.labels.get(schema.columns[j]))
        ]
        self._units = encoding.row_units(self._kinds)
        self._z = normal_quantile(method.level)
        self._standard = np.empty(len(encoding.origin))
        self._answers = np.empty((4, len(encoding.origin)))
        job = self._job(np.full(len(schema.columns), np.nan), float(self._history.end[0]))
        job.standard = self._columns = encoding.table(job, np.empty((0, len(encoding.origin))))
        fitted = pipeline.step(Modelling).fitted
        self._tracker = method.tracker(fitted, self._columns) if can_model(job) else None

        limits = pipeline.step(Limiting).limits
        self._limits = limits._replace(seen=limits.seen.copy())
        related = pipeline.step(OrdersAndSums)
        self._relations = related.relations if related.has_any else None
        self._rules = declared_rules(method, schema, schema.is_integer.copy())
        self._unfillable = np.flatnonzero(~schema.is_sensor & schema.is_number)

    def push(self, row: Any, at: Any = None) -> Any:
        """Return the row filled: an array, a Series or a dict, as given.

        `at` is the row's time or position. A Series' name serves too, and with neither the row
        comes one usual step after the last. `impute` also gives the bounds.
        """
        out, *_ = self._advance(row, at)
        return self._form.write(row, out[0], keep_text=True)

    def impute(self, row: Any, at: Any = None) -> FilledRow:
        """As `push`, with bounds, sources and faults."""
        (out, given, sound, by_fallback, faults), form = self._advance(row, at), self._form
        source = np.where(np.isnan(given), FIRST_MODEL, OBSERVED)
        source[[j for j in by_fallback if np.isnan(given[j])]] = FALLBACK
        if self._method.faults == "replace":
            source[np.isnan(sound) & ~np.isnan(given) & (out[0] != given)] = FIRST_MODEL + 1
        source[np.isnan(out[0])] = UNFILLED
        source[[j for j in form.texts if not pd.isna(form.entries(row)[j])]] = OBSERVED
        return FilledRow(
            filled=form.write(row, out[0], keep_text=True),
            lower=form.write(row, out[1]),
            upper=form.write(row, out[2]),
            source=form.write(row, self._names[source]),
            faults={self._schema.columns[j]: name for j, name in faults.items()},
        )

    def _place(self, stamp: Any) -> float:
        end, step = self._history.end.item(), self._history.step.item()
        is_placed = stamp is not None and self._schema.ordered
        at = _place_of(stamp, self._schema) if is_placed else end + step
        if at <= end + 1e-6 * step:
            raise ValueError(
                f"The stamp {stamp} is late or repeated: it is not after {self._stamp}. "
                "The row was not taken in; fill earlier rows with impute()."
            )
        return at

    def _axis(self, at: float) -> Axis:
        return Axis(np.array([at]), self._schema.axis_kind, self._schema.zone or None)

    def _job(self, row: Floats, at: float, stamp: Any = None) -> Job:
        """The row as a table that continues the stream."""
        schema, method = self._schema, self._method
        table = Table(row[None], self._axis(at), schema.columns, schema.ordered, self._history)
        job = Job(method, method, schema, table, "fill", {}, schema.is_integer, kinds=self._kinds)
        job.row_name = lambda _: str("this row" if stamp is None else stamp)
        return job

    def _advance(self, row: Any, stamp: Any) -> tuple[Floats, Floats, Floats, list[int], dict]:
        """The row filled and its bounds (3, columns), the row as given and less its faults, the
        columns that fell back, and the faults by column."""
        if stamp is None and isinstance(row, pd.Series) and self._schema.axis_kind != "rows":
            stamp = row.name
        at, given = self._place(stamp), self._form.read(row)
        entries = self._form.entries(row) if self._screening.flags or self._label_codes else None
        review = self._review_at(at) if self._verdicts else None
        sound, faults = self._screen(given, entries, review, at, stamp)
        if self._refutable:
            self._check_kinds(sound, at, stamp)

        levelled, watch, is_eventful = sound, self._watch, False
        if watch and (is_eventful := watch.step(levelled := sound.copy(), at)):
            vouched = [j for j, _, _ in review.vouched] if review else []
            levelled[vouched] = sound[vouched] - watch.shift[vouched]
            sound = np.where(np.isnan(levelled), np.nan, sound)
            faults = {j: name for j, name in watch.faults.items() if j not in vouched} | faults
        out, by_fallback = self._estimate(levelled, at, entries)
        if watch and is_eventful:
            added = self._z * np.sqrt(watch.variance)
            out[1:] = out[0] + [[-1], [1]] * np.hypot(out[1:] - out[0], added)
            out += watch.shift

        live_rows.hold_row(self._limits, sound, out)
        if self._relations and self._relations.are_strained(out[:1]):
            self._relations = self._relations.unbroken(sound[None])
            sd = np.nan_to_num(out[2] - out[1]) / (2 * self._z)
            sd = np.where(np.isnan(sound), sd, np.nan)[None]
            enforce(self._relations, out[:1], sd, self._schema, self._kinds, self._limits.seen)
        live_rows.close_row(self._rules, self._history, sound, levelled, at, out)
        if len(self._unfillable):
            out[:, self._unfillable] = sound[self._unfillable]
        if sound is not given:
            is_kept = ~np.isnan(given) & (np.isnan(out[0]) | (self._method.faults == "keep"))
            out[:, is_kept] = given[is_kept]
        self._stamp = "the previous row" if stamp is None else stamp
        return out, given, sound, by_fallback, faults

    def _review_at(self, at: float) -> Review:
        now = [(j, vouches) for j, first, last, vouches in self._verdicts if first <= at <= last]
        rejected = [(j, 0, 0) for j, vouches in now if not vouches]
        return Review(rejected, [(j, 0, 0) for j, vouches in now if vouches])

    def _screen(
        self, given: Floats, entries: Any, review: Review | None, at: float, stamp: Any
    ) -> tuple[Floats, dict[int, str]]:
        """Blank the codes in `given`. Returns its sound readings, and the faults of the others."""
        schema, flags = self._schema, self._screening.flags
        blank_stated(given, self._code_rule, schema.is_number)
        raised = [
            f for f in flags if not pd.isna(entries[f.column]) and f.condemns(entries[f.column])
        ]
        is_suspect = live_rows.is_suspect(given, self._limits.seen, schema.limits, SUSPECT_NUMBERS)
        if not (is_suspect or raised or (review and review.rejected)):
            return given, {}
        job = self._job(given, at, stamp)
        refuse_infinity(job.table, job.row_name)
        table, said = blank_codes(job.table, self._code_rule, schema.is_number, schema.sample)
        warn_of(said)
        job = self._job(table.values[0].copy(), at, stamp)
        job.review = review or job.review
        for j in (flag.column for flag in raised if not schema.is_number[flag.column]):
            job.labels[schema.columns[j]], job.table.values[0, j] = [entries[j]], 0
        self._screening.forward(job)
        set_aside_stray_zeros(job)
        sound = np.where(np.isnan(job.sound.values[0]), np.nan, given) if job.faults else given
        return sound, {fault.column: fault.name for fault in job.faults}

    def _check_kinds(self, row: Floats, at: float, stamp: Any) -> None:
        """Refuse a reading that breaks a declared kind. An inferred one is lifted for good."""
        last = self._history.last[0]
        lifted = [
            j
            for j in self._refutable
            if row[j] == row[j] and not self._kinds[j].admits(row[j], last[j])
            if is_contradicted(self._kinds[j], self._job(row, at, stamp), j)
        ]
        if lifted:
            self._lifted += lifted
            self._refutable = [j for j in self._refutable if j not in lifted]
            warn_of(on_lifted(lifted, self._schema))

    def _variable(self, row: Floats, at: float, j: int, last: float, last_at: float) -> Variable:
        earlier = history_of_columns(self._history, slice(j, j + 1))
        earlier = earlier._replace(last=np.array([[last]]), last_at=np.array([[last_at]]))
        name, ordered = self._schema.columns[j], self._schema.ordered
        return Variable(name, row[j : j + 1], self._axis(at), ordered, earlier)

    def _estimate(self, row: Floats, at: float, entries: Any) -> tuple[Floats, list[int]]:
        """The row with its fills and their bounds (3, columns), and the columns that fell back."""
        encoding, standard, answers = self._encoding, self._standard, self._answers
        live_rows.standardise_row(self._units, row, standard, answers)
        for j, k, codes in self._label_codes:
            standard[k] = codes.get(entries[j], np.nan)
        for j in self._encoded:
            last = np.nan if j in self._running else self._history.last[0, j]
            variable = self._variable(row, at, j, last, self._history.last_at[0, j])
            parts = self._kinds[j].encode(variable)
            plain = encoding.places[j]
            standard[plain] = (parts[:, 0] - encoding.center[plain]) / encoding.scale[plain]
        if self._tracker is not None:
            self._tracker.step(standard, at, answers)

        out, by_fallback = np.empty((3, len(row))), []
        left = live_rows.restore_row(self._units, row, answers, self._z, out)
        if left > len(self._form.texts) or (left and self._label_codes):
            by_fallback = np.flatnonzero(np.isnan(out[0]) & self._schema.is_sensor).tolist()
        if by_fallback:
            self._fall_back(row, at)
            live_rows.restore_row(self._units, row, answers, self._z, out)
        for j in self._special:
            if row[j] == row[j]:
                self._running.pop(j, None)
            elif j not in self._lifted:
                out[:, j] = self._decoded(row, at, j)
            elif not self._kinds[j].keeps_model:
                out[:, j] = np.nan
                by_fallback.append(j)
        for j in (j for j in by_fallback if np.isnan(out[0, j])):
            out[:, j] = self._without_a_model(row, at, j)
        return out, by_fallback

    def _fall_back(self, row: Floats, at: float) -> None:
        """Add the fallback's answers for the plain columns that the tracker left."""
        table = self._encoding.table(self._job(row, at), self._standard[None])
        columns = table.gaps[1]
        fills = Fills(*table.gaps, *self._answers[:3, columns])
        fall_back(fills, table, self._method.level)
        self._answers[:3, columns] = fills.values, fills.lower, fills.upper

    def _without_a_model(self, row: Floats, at: float, j: int) -> Floats:
        fills = unfilled(_FIRST_ROW, np.array([j]))
        fills.lower, fills.upper = np.full((2, 1), np.nan)
        # A column that was constant at `fit` may have moved in this stream since.
        spread = np.nan_to_num(self._schema.spread[j]) or np.ptp(self._limits.seen[:, j]) / 2
        job = self._job(row, at)
        fill_without_a_model(fills, job, j, spread)
        return np.concatenate([fills.values, fills.lower, fills.upper])

    def _decoded(self, row: Floats, at: float, j: int) -> Floats:
        kind, level = self._kinds[j], self._method.level
        parts = np.full((3, kind.width, 1), np.nan)
        if plain := self._encoding.places.get(j):
            parts[..., 0] = restored(self._answers[:3, plain], self._columns, plain)
        sd = (parts[2] - parts[1]) / (2 * self._z)
        at_reading = np.full(3, self._history.last[0, j]), self._history.last_at[0, j]
        before, last_at = self._running.get(j, at_reading)
        prediction = Encoded(_FIRST_ROW, parts[0], parts[1], parts[2], sd, sd * np.nan)
        variable = self._variable(row, at, j, before[0], last_at)
        filled = np.concatenate(kind.decode(variable, prediction, level)[:3])
        if kind.cumulative:
            filled += (before - before[0]) * (filled[0] >= before[0])  # unless it was reset
            self._running[j] = filled.copy(), at
        return filled


def _periods_of_review(review: Any, pipeline: Pipeline) -> list[tuple[int, float, float, bool]]:
    """The verdicts that reach past the fit: the column, both ends, and whether each vouches."""
    schema, periods = pipeline.schema, []
    for verdict in read_verdicts(review, schema.columns) if schema.ordered else ():
        stamps = pd.RangeIndex(1)
        if isinstance(verdict.start, timedelta) or isinstance(verdict.end, timedelta):
            stamps = pd.TimedeltaIndex([0])
        elif schema.axis_kind == "time":
            stamps = pd.DatetimeIndex(["2024-01-31"], tz=schema.zone or None)
        first, last = verdict.period(stamps)
        if last > pipeline.history.end[0] and verdict.action in ("reject", "vouch"):
            periods.append((verdict.column, first, last, verdict.action == "vouch"))
    return periods
