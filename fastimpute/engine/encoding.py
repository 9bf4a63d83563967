"""From the user's columns to the plain, standardised ones that a method sees, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from fastimpute.engine import notes
from fastimpute.engine.job import Job, Step
from fastimpute.engine.unread import learn_unread, mark_unread
from fastimpute.kernels.cell_rules import History
from fastimpute.kernels.columns import summarise
from fastimpute.kernels.live_rows import RowUnits
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.threads import over_rows
from fastimpute.kinds.base import Continuous, Encoded, Kind, Variable
from fastimpute.kinds.counter import Counter, plainly_counts
from fastimpute.kinds.metadata import LABEL, are_identifiers
from fastimpute.kinds.recognition import KINDS
from fastimpute.kinds.skewed import Skewed, learn_scales
from fastimpute.kinds.state import State
from fastimpute.messages import Message, Option
from fastimpute.methods.fallback import without_a_model
from fastimpute.tables.axis import row_axis
from fastimpute.tables.fills import FALLBACK, UNFILLED, Fills
from fastimpute.tables.gaps import Variogram, variogram_of
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.table import StandardTable, Table, history_of_columns

_ROUNDING = 1e-14  # numbers that differ by less, for their size, are equal


@dataclass
class ColumnKinds(Step):
    """Learn each column's kind. An inferred kind yields to a reading that it could not hold.

    `unread` lists the conditions under which a column was never read. Its fills there are weak.
    """

    kinds: list[Kind]
    unread: Ints | None = None

    @classmethod
    def fit(cls, job: Job) -> Self:
        schema, summary = job.schema, job.levelled.summary
        kinds: list[Kind] = [Continuous()] * len(schema.roles)
        sensors = np.flatnonzero(schema.is_sensor & (summary.readings > 0))
        if skewed := [j for j in sensors.tolist() if schema.roles[j] == Skewed.name]:
            for j, kind in zip(skewed, learn_scales(job.levelled, skewed, sensors), strict=True):
                kinds[j] = kind
        for j, role in enumerate(schema.roles):
            if role in KINDS and role != Continuous.name and j not in skewed:
                kinds[j] = _learn_kind(job, j) if summary.readings[j] else kinds[j]
                schema.roles[j] = kinds[j].name
        schema.spread, schema.readings, job.kinds = summary.sd, summary.readings, kinds
        return cls(kinds, learn_unread(job) if job.method.infers else None)

    @cached_property
    def special(self) -> list[int]:
        """The columns whose kind is not continuous."""
        return [j for j, kind in enumerate(self.kinds) if type(kind) is not Continuous]

    def refutable(self, is_declared: np.ndarray) -> list[int]:
        """The columns whose kind a later reading could contradict."""
        return [j for j in self.special if not (is_declared[j] and self.kinds[j].open_ended)]

    def forward(self, job: Job) -> None:
        job.kinds = self.kinds
        refutable = self.refutable(job.schema.is_declared)
        job.lifted = [j for j in refutable if is_contradicted(self.kinds[j], job, j)]
        job.warnings += notes.on_lifted(job.lifted, job.schema)

    def backward(self, job: Job, fills: Fills) -> Fills:
        mark_unread(self.unread, job, fills)
        return fills

    def check_state(self, sizes: Mapping[str, int]) -> None:
        if self.unread is not None and self.unread[:, :2].max(initial=0) >= len(self.kinds):
            raise ValueError("it lists a column that the table lacks")


def _learn_kind(job: Job, j: int) -> Kind:
    kind = KINDS[job.schema.roles[j]].learn(job.variable(j))
    if is_contradicted(kind, job, j):
        return Continuous()
    if isinstance(kind, Counter) and not job.schema.is_declared[j]:
        return replace(kind, may_fall=not plainly_counts(job.variable(j)))
    if isinstance(kind, State) and job.method.infers:
        as_label = job.is_sample and len(kind.values) > 2
        return replace(kind, as_label=as_label, may_grow=not job.schema.is_declared[j])
    return kind


def is_contradicted(kind: Kind, job: Job, j: int) -> bool:
    """Whether column j has a reading that the kind cannot hold: an error, if it was declared."""
    variable = job.variable(j)
    if (row := kind.contradiction(variable)) is not None and job.schema.is_declared[j]:
        fact = (
            f"Column {variable.name!r} is declared to be of the kind {kind.name}, which cannot "
            f"hold its reading {variable.y[row]:g} at {job.row_name(row)}. Blank that reading, or "
        )
        raise ValueError(Message(fact, "change ", Option("kinds"), "."))
    return row is not None


@dataclass
class Encoding(Step):
    """Plain column k comes from the user's column `origin[k]`; an angle gives two in a row.

    A plain value is `center + scale * standardised`, and a unit of it is about `slope` of the
    user's. The variogram is that of the standardised values, about each site's mean.
    """

    origin: Ints
    center: Floats
    scale: Floats
    slope: Floats
    n_labels: Ints
    variogram: Variogram

    @classmethod
    def fit(cls, job: Job) -> Self:
        """Encode the sensors, labels and drivers that vary."""
        schema, n_labels, encoded = job.schema, _usable_labels(job), _encoded(job)
        wanted = schema.is_sensor | (n_labels > 0) | (schema.is_driver & schema.is_number)
        described: list[tuple[float, ...]] = []
        for j in np.flatnonzero(wanted).tolist():
            kind, summary, places, slope = job.kinds[j], job.levelled.summary, [j], 1.0
            if kind.encoded:
                summary, places = summarise(encoded[j].T), list(range(kind.width))
                slope = kind.slope(job.variable(j))
            if count := n_labels[j] or kind.n_labels:
                described.append((j, 0, 1, 1, count))
            elif all(
                summary.high[k] - summary.low[k] > _ROUNDING * abs(summary.mean[k]) for k in places
            ):
                described += [(j, summary.mean[k], summary.sd[k], slope, 0) for k in places]
        origin, center, scale, slopes, labels = np.array(described, float).reshape(-1, 5).T.copy()
        unknown = Variogram(np.empty(0), np.empty(0))
        step = cls(origin.astype(np.int64), center, scale, slopes, labels.astype(np.int64), unknown)
        standard = step.standardised(job.levelled.values, encoded)
        step.variogram = _variogram_within_sites(Table(standard, job.table.axis))
        job.standard = step.table(job, standard)
        job.shelve_sound()
        return step

    def forward(self, job: Job) -> None:
        job.standard = self.table(job, self._standard_values(job))
        job.shelve_sound()

    def _standard_values(self, job: Job) -> Floats:
        return self.standardised(job.levelled.values, _encoded(job))

    @cached_property
    def places(self) -> dict[int, slice]:
        """The plain columns of each of the user's columns that has any."""
        users, starts, widths = np.unique(self.origin, return_index=True, return_counts=True)
        parts = zip(users.tolist(), starts.tolist(), widths.tolist(), strict=True)
        return {j: slice(start, start + width) for j, start, width in parts}

    def standardised(self, values: Floats, encoded: dict[int, Floats]) -> Floats:
        """From the user's `values`, and the plain columns of those that their kinds `encoded`."""
        plain = np.empty((len(values), len(self.origin)))
        whole = len(self.places) == len(self.origin) == values.shape[1]

        def standardise(rows: slice) -> None:
            given = values[rows] if whole else values[rows].take(self.origin, axis=1)
            np.divide(np.subtract(given, self.center, out=plain[rows]), self.scale, out=plain[rows])

        over_rows(standardise, plain.shape)
        for j, parts in encoded.items():
            if places := self.places.get(j):
                plain[:, places] = (parts.T - self.center[places]) / self.scale[places]
        for k in self.n_labels.nonzero()[0].tolist():
            plain[plain[:, k] >= self.n_labels[k], k] = np.nan  # unseen at fit, so it says nothing
        return plain

    def row_units(self, kinds: Sequence[Kind]) -> RowUnits:
        scales = np.full((6, len(self.origin)), np.nan)
        scales[:2] = self.center, self.scale
        for k, j in enumerate(self.origin.tolist()):
            if isinstance(kind := kinds[j], Skewed):
                scales[2:, k] = kind.power, kind.unit, kind.top, kind.lift
        return RowUnits(self.origin, scales)

    def table(self, job: Job, standard: Floats) -> StandardTable:
        """The `standard` values of the job's rows, with all that describes their columns."""
        schema, kinds, origin, earlier = job.schema, job.kinds, self.origin, job.table.earlier
        limits = (schema.limits.take(origin, axis=1) - self.center) / self.scale
        for j, plain in self.places.items():
            if kinds[j].encoded:
                limits[:, plain] = [[-np.inf], [np.inf]]
        names = [
            f"{schema.columns[j]} ({part})" if part else schema.columns[j]
            for j in self.places
            for part in kinds[j].parts
        ]
        return StandardTable(
            values=standard,
            axis=job.table.axis,
            columns=names,
            ordered=job.table.ordered,
            center=self.center,
            scale=self.scale,
            n_labels=self.n_labels,
            is_driver=schema.is_driver[origin],
            origin=origin,
            variogram=self.variogram,
            limits=limits,
            standard_history=earlier and partial(self._standard_history, earlier, kinds),
        )

    def _standard_history(self, history: History, kinds: Sequence[Kind]) -> History:
        last, axis = history.last, row_axis(len(history.last))
        known = np.where([kind.cumulative for kind in kinds], np.nan, last)  # one gives no rate
        encoded = {
            j: kinds[j].encode(Variable("", known[:, j], axis, False))
            for j in self.places
            if kinds[j].encoded
        }
        plain = history_of_columns(history, self.origin)
        return plain._replace(last=self.standardised(last, encoded))

    def backward(self, job: Job, fills: Fills) -> Fills:
        """A fill for each gap of the user's columns, in their units."""
        if job.is_large:  # only draws and explanations read the standardised values again
            earlier = replace(job, standard=None)  # type: ignore[arg-type]
            job.standard.shelve(partial(self._standard_values, earlier))
            job.shelve_sound()
        estimate, fills = fills, self._in_users_units(fills, job)
        if not job.method.learns:  # standardising and restoring would change the last digit
            exact = job.method.fill_directly(job.levelled)
            np.copyto(fills.values, exact, where=(fills.source > FALLBACK) & ~np.isnan(exact))
        for j in np.bincount(fills.columns).nonzero()[0].tolist():
            kind = job.kinds[j]
            if j in job.lifted and not kind.keeps_model:
                fills.source[fills.columns == j] = UNFILLED
            elif j not in job.lifted and type(kind) is not Continuous:
                self._decode(fills, estimate, job, j)
        if len(left := (fills.source == UNFILLED).nonzero()[0]):
            for j in np.unique(fills.columns[left]).tolist():
                fill_without_a_model(fills, job, j, job.schema.spread[j])
        job.remarks += notes.on_unused(job.schema, self.origin)
        return fills

    def _in_users_units(self, estimate: Fills, job: Job) -> Fills:
        """Right for the continuous columns. A gap that the model did not see is left unfilled."""
        width, rows, columns, places = len(job.kinds), estimate.rows, estimate.columns, None
        gaps = job.table.values.size - job.levelled.summary.readings.sum()
        if not len(self.places) == len(self.origin) == width or gaps != len(rows):
            cells = rows * width + self.origin[columns]
            is_gap = np.isnan(job.levelled.values.ravel()[cells])
            rows, columns = job.levelled.gaps
            places = np.full(len(rows), -1)
            places[np.searchsorted(rows * width + columns, cells[is_gap])] = is_gap.nonzero()[0]
        count = len(rows)
        fills = replace(estimate, rows=rows, columns=columns, places=places)
        fills.source = np.full(count, UNFILLED, np.int8)
        for name in estimate.arrays(("values", "lower", "upper", "confidence")):
            setattr(fills, name, np.full(count, np.nan))
        if estimate.sd is not None:
            fills.sd, fills.weak = np.full(count, np.nan, np.float32), np.zeros(count, bool)
        if estimate.draws is not None:
            fills.draws = np.full((len(estimate.draws), count), np.nan)

        def place(cells: slice) -> None:
            found: slice | Ints = cells if places is None else places[cells]
            target: slice | Ints = cells
            usable = np.isfinite(estimate.values[found]) & (places is None or places[cells] >= 0)
            if not usable.all():
                target = cells.start + usable.nonzero()[0]
                found = target if places is None else places[target]
            plain = estimate.columns[found]
            for name, part in estimate.arrays(("values", "lower", "upper", "draws")).items():
                getattr(fills, name)[..., target] = restored(part[..., found], job.standard, plain)
            if estimate.sd is not None and fills.sd is not None:
                fills.sd[target] = estimate.sd[found] * self.scale[plain]
            for name, part in estimate.arrays(("source", "weak", "confidence")).items():
                getattr(fills, name)[target] = part[found]

        if len(estimate.values):
            over_rows(place, rows.shape)
        return fills

    def _decode(self, fills: Fills, estimate: Fills, job: Job, j: int) -> None:
        kind, variable, level = job.kinds[j], job.variable(j), job.method.level
        target, plain = (fills.columns == j).nonzero()[0], self.places.get(j)
        if plain:
            prediction = prediction_of(estimate, job.standard, plain, level)
        elif kind.cumulative:  # it can do without a model of its rate
            prediction = Encoded(target[:0], *np.empty((5, 1, 0)))
            fills.source[target] = FALLBACK
        else:
            return
        decoded = kind.decode(variable, prediction, level)
        if decoded.confidence is not None and fills.confidence is None:
            fills.confidence = np.full(len(fills.rows), np.nan)
        for name, part in decoded._asdict().items():
            if part is not None and (whole := getattr(fills, name)) is not None:
                whole[target] = part | whole[target] if name == "weak" else part
        fills.source[target[np.isnan(decoded.values)]] = UNFILLED
        if fills.draws is not None and estimate.draws is not None:
            cells = _cells_in(estimate, plain).T if plain else None
            for whole, draw in zip(fills.draws, estimate.draws, strict=True):
                drawn = restored(draw[cells], job.standard, plain).T if plain else prediction.values
                whole[target] = kind.draw(variable, prediction, drawn)


def restored(standard: Floats, table: StandardTable, columns: Any) -> Floats:
    """The plain values of standardised ones. `columns` indexes the table's, to match them."""
    center = table.center[columns]
    plain = standard * table.scale[columns] + center
    # Rounding must not turn a dry day into -1e-17.
    plain[np.abs(plain) < _ROUNDING * np.abs(center)] = 0.0
    return plain


def _cells_in(fills: Fills, plain: slice) -> Ints:
    """The places (columns, rows) of the fills in some columns that are always lost together."""
    is_within = (fills.columns >= plain.start) & (fills.columns < plain.stop)
    return is_within.nonzero()[0].reshape(-1, plain.stop - plain.start).T


def prediction_of(estimate: Fills, table: StandardTable, plain: slice, level: float) -> Encoded:
    """The estimate in the `plain` columns of one of the user's, in their units."""
    cells = _cells_in(estimate, plain)
    nothing = np.full(cells.shape, np.nan)
    parts = estimate.values, estimate.lower, estimate.upper
    standard = np.array([nothing if part is None else part[cells] for part in parts])
    values, lower, upper = restored(standard, table, (plain, None))
    sd = (upper - lower) / (2 * normal_quantile(level))
    if estimate.sd is not None:
        sd = estimate.sd[cells] * table.scale[plain, None]
    confidence = nothing if estimate.confidence is None else estimate.confidence[cells]
    return Encoded(estimate.rows[cells[0]], values, lower, upper, sd, confidence)


def fill_without_a_model(fills: Fills, job: Job, j: int, spread: float) -> None:
    """The fallback for what is left of column j. One that was never read stays empty."""
    schema, variable, level = job.schema, job.variable(j), job.method.level
    target = (fills.columns == j).nonzero()[0]
    left = fills.source[target] == UNFILLED
    was_read = len(variable.rows) or schema.readings[j] or not np.isnan(variable.last[0]).all()
    if not schema.is_sensor[j] or not was_read:
        fills.leave(target[left])
        return
    at_fit = schema.sample[-1, j], spread, schema.readings[j]
    values, sd = without_a_model(variable.table, *at_fit, level)
    fills.fall_back(target[left], values[left], sd[left], level)


def _encoded(job: Job) -> dict[int, Floats]:
    return {j: kind.encode(job.variable(j)) for j, kind in enumerate(job.kinds) if kind.encoded}


def _variogram_within_sites(table: Table) -> Variogram:
    if not len(table.axis.seams):
        return variogram_of(table.values, table.axis, np.ones(table.values.shape[1]))
    departures = table.values - table.by_row(table.site_summary.mean)
    return variogram_of(departures, table.axis, summarise(departures).sd ** 2)


def _usable_labels(job: Job) -> Ints:
    """How many labels each column has for the method. Identifiers have none, and get a note.

    The schema keeps only those that are used.
    """
    schema, uses_labels = job.schema, job.method.uses_labels
    counts = np.zeros(len(schema.roles), np.int64)
    for j in np.flatnonzero(~schema.is_number).tolist():
        name = schema.columns[j]
        count = len(schema.labels.get(name, ()))
        is_identifier = are_identifiers(count, schema.readings[j])
        counts[j] = count * (uses_labels and not is_identifier and schema.roles[j] == LABEL)
        if is_identifier and schema.is_driver[j]:
            raise ValueError(f"Driver {name!r} has a label for almost every row. Leave it out.")
        if is_identifier and uses_labels:
            job.warnings.append(f"Column {name!r} looks like an identifier, so it is not used.")
        if schema.is_driver[j] and not counts[j]:
            raise ValueError(f"Driver {name!r} is not numeric, and this method needs numbers.")
        if count and not counts[j]:
            schema.labels[name] = []
    if not schema.is_number.any() and not counts.any():
        raise ValueError("The table has no numeric column to fill.")
    return counts
