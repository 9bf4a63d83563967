"""What every imputer learns about the user's columns, and the table that its method then sees."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Annotated, Any, cast

import numpy as np

from fastimpute.engine.screening import Survey
from fastimpute.imputers.encoding import Encoding, learn_encoding
from fastimpute.kernels.columns import summarise
from fastimpute.kernels.limits import ColumnLimits
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.base import Continuous, Kind, Variable
from fastimpute.kinds.metadata import LABEL, are_identifiers
from fastimpute.kinds.recognition import KINDS
from fastimpute.kinds.relations import Relations, learn_relations
from fastimpute.kinds.state import State
from fastimpute.messages import Message, Option
from fastimpute.tables.axis import Axis, AxisKind
from fastimpute.tables.containers import Container
from fastimpute.tables.intake import Intake
from fastimpute.tables.limits import learn_limits
from fastimpute.tables.table import StandardTable

Drivers = Hashable | Sequence[Hashable] | None
_HISTORY_ROWS = 48
_AXIS_NAMES = {"time": "dates", "position": "numbers", "rows": "row order"}


@dataclass
class Schema:
    """The user's columns at `fit`.

    `roles` names what each is: a kind, a label, a flag, a code or the time. `history` is a thin
    sample of the rows with each column's extremes. `last` is its latest reading, at `last_at` and
    `rows_since` before the `end`. `zone` is "" if the model does not know whether there was one.
    """

    columns: Annotated[list[Any], "given"]
    named: bool
    labels: dict[Hashable, list[Any]]
    is_number: Annotated[Bools, "given"]
    is_driver: Annotated[Bools, "given"]
    is_declared: Annotated[Bools, "given"]
    roles: Annotated[list[str], "given"]
    kinds: Annotated[list[Annotated[Kind, KINDS]], "given"]
    spread: Annotated[Floats, "given"]
    readings: Annotated[Floats, "given"]
    history: Annotated[Floats, "_ given"]
    last: Annotated[Floats, "given"]
    last_at: Annotated[Floats, "given"]
    rows_since: Annotated[Ints, "given", "0 <= ."]
    limits: ColumnLimits
    relations: Relations
    encoding: Encoding
    axis_kind: AxisKind
    zone: str | None
    ordered: bool
    step: float
    end: float

    def check_state(self, sizes: Mapping[str, int]) -> None:
        places = self.encoding.places
        widths_differ = any(
            own.stop - own.start != self.kinds[j].width for j, own in places.items()
        )
        if widths_differ or (np.diff(self.encoding.origin) < 0).any():
            raise ValueError("its plain columns are not those of its kinds")

    @cached_property
    def is_sensor(self) -> Bools:
        return np.array([role in KINDS for role in self.roles])

    @cached_property
    def special(self) -> list[int]:
        """The columns whose kind is not continuous."""
        return [j for j, role in enumerate(self.roles) if role in KINDS and role != Continuous.name]

    @cached_property
    def refutable(self) -> list[int]:
        """The columns whose kind a later reading could contradict."""
        return [j for j in self.special if not (self.is_declared[j] and self.kinds[j].open_ended)]

    @cached_property
    def _plain_columns(self) -> tuple[list[Any], Bools, Floats]:
        """Their names, which are drivers, and their declared limits."""
        encoding, origin = self.encoding, self.encoding.origin
        limits = (self.limits.declared[:, origin] - encoding.center) / encoding.scale
        limits[:, np.array([self.kinds[j].encoded for j in origin], bool)] = [[-np.inf], [np.inf]]
        names = [
            f"{self.columns[j]} ({part})" if part else self.columns[j]
            for j in encoding.places
            for part in self.kinds[j].parts
        ]
        return names, self.is_driver[origin], limits

    def labels_in_use(self) -> Iterator[tuple[int, int, dict[Any, int]]]:
        """Each label column that the method sees, its plain column, and the code of each label."""
        for j, plain in self.encoding.places.items():
            if labels := self.labels.get(self.columns[j]):
                yield j, plain.start, {label: code for code, label in enumerate(labels)}

    def check_labels(self, given: list[Any]) -> None:
        present, known = set(given), set(self.columns)
        absent = [name for name in self.columns if name not in present]
        extra = [name for name in given if name not in known]
        if absent or extra:
            causes = [f"missing {absent}"] * bool(absent) + [f"unknown {extra}"] * bool(extra)
            raise ValueError(f"The columns do not match the model: {'; '.join(causes)}.")

    def places_in(self, container: Container, owner: str) -> Ints | None:
        """Where each fitted column is in `container`, by label if both have labels; None if each
        is where it was."""
        given, places = container.columns, None
        if self.named and container.named and given != self.columns:
            self.check_labels(given)
            place = {name: j for j, name in enumerate(given)}
            places = np.array([place[name] for name in self.columns])
        elif len(given) != len(self.columns):
            raise ValueError(
                f"X has {len(given)} features, but {owner} is expecting "
                f"{len(self.columns)} features as input."
            )
        for k in np.flatnonzero(self.is_number) if container.labels or container.inert else ():
            j = k if places is None else places[k]
            if container.labels.get(given[j]) or j in container.inert:
                raise ValueError(
                    f"Column {given[j]!r} held numbers at fit, but now holds text or dates. "
                    "Convert it with pandas.to_numeric(errors='coerce')."
                )
        return places

    def check_zone(self, has_zone: bool) -> None:
        if self.zone != "" and has_zone != (self.zone is not None):
            fitted = f"in the time zone {self.zone}" if self.zone else "with no time zone"
            raise ValueError(
                f"The model was fitted on stamps {fitted}, but these have "
                f"{'one' if has_zone else 'none'}. Use tz_localize to make them alike."
            )

    def checked_axis(self, axis: Axis) -> Axis:
        """The axis of later rows, in the time zone of the fit."""
        if (axis.kind == "time") != (self.axis_kind == "time"):
            raise ValueError(
                f"The model was fitted on an axis of {_AXIS_NAMES[self.axis_kind]}, but these "
                f"rows are indexed by {_AXIS_NAMES[axis.kind]}. Give them the same kind of index."
            )
        if axis.kind != "time" or axis.zone == self.zone or self.zone == "":
            return axis
        self.check_zone(axis.zone is not None)
        return replace(axis, zone=self.zone)

    def is_followed_by(self, axis: Axis) -> bool:
        return "rows" not in (self.axis_kind, axis.kind) and bool(axis.at[0] > self.end)

    def variable(self, values: Floats, axis: Axis, j: int) -> Variable:
        last = (self.last[j], self.last_at[j]) if self.is_followed_by(axis) else ()
        return Variable(self.columns[j], values[:, j].copy(), axis, self.ordered, *last)

    def table(self, standard: Floats, axis: Axis) -> StandardTable:
        encoding, (names, is_driver, limits) = self.encoding, self._plain_columns
        return StandardTable(
            values=standard,
            axis=axis,
            columns=names,
            center=encoding.center,
            scale=encoding.scale,
            n_labels=encoding.n_labels,
            is_driver=is_driver,
            ordered=self.ordered,
            origin=encoding.origin,
            variogram=encoding.variogram,
            limits=limits,
        )


def contradicted(kind: Kind, variable: Variable, row: int, stamps: Any) -> ValueError:
    """The error for a reading that a declared kind could not hold."""
    fact = (
        f"Column {variable.name!r} is declared to be of the kind {kind.name}, which cannot hold "
        f"its reading {variable.y[row]:g} at {stamps}. Blank that reading, or change "
    )
    return ValueError(Message(fact, Option("kinds"), "."))


def driver_mask(drivers: Drivers, columns: list[Any]) -> Bools:
    if drivers is None:
        return np.zeros(len(columns), bool)
    single = isinstance(drivers, str) or not np.iterable(drivers)
    names = [drivers] if single else list(cast(Iterable[Any], drivers))
    for name in names:
        if name not in columns:
            shown = ", ".join(map(str, columns[:30])) + (", …" if len(columns) > 30 else "")
            raise ValueError(f"Unknown driver {name!r}. The columns are: {shown}.")
    return np.array([name in names for name in columns])


def _usable_labels(intake: Intake, roles: list[str], is_driver: Bools, uses_labels: bool) -> Ints:
    """How many labels each column has for the method. Identifiers have none, and get a note."""
    counts = np.zeros(len(roles), np.int64)
    for j in np.flatnonzero(~intake.is_number).tolist():
        name = intake.container.columns[j]
        count = len(intake.container.labels.get(name, ()))
        is_identifier = are_identifiers(count, intake.summary.readings[j])
        counts[j] = count * (uses_labels and not is_identifier and roles[j] == LABEL)
        if is_identifier and is_driver[j]:
            raise ValueError(f"Driver {name!r} has a label for almost every row. Leave it out.")
        if is_identifier and uses_labels:
            intake.notes.append(f"Column {name!r} looks like an identifier, so it is not used.")
        if is_driver[j] and not counts[j]:
            raise ValueError(f"Driver {name!r} is not numeric, and this method needs numbers.")
    return counts


def _learn_kind(role: str, variable: Variable, is_declared: bool, intake: Intake) -> Kind:
    """An inferred kind yields to a reading that it could not hold."""
    kind = KINDS[role].learn(variable)
    row = kind.contradiction(variable)
    if row is not None and is_declared:
        raise contradicted(kind, variable, row, intake.sorted_stamps()[row])
    return kind if row is None else Continuous()


def learn_schema(
    survey: Survey, drivers: Drivers, uses_labels: bool, infers: bool
) -> tuple[Schema, StandardTable]:
    """A method that `infers` gets relations between columns, and unordered classes as labels."""
    intake, screened, roles, is_declared, declared_limits = survey[:5]
    container, axis, values = intake.container, intake.axis, screened.levelled
    columns, is_driver = container.columns, driver_mask(drivers, container.columns)
    n_labels = _usable_labels(intake, roles, is_driver, uses_labels)
    if not intake.is_number.any() and not n_labels.any():
        raise ValueError("The table has no numeric column to fill.")
    sound = intake.summary if screened.readings is intake.values else summarise(screened.readings)
    summary = sound if values is screened.readings else summarise(values)
    variable = cache(partial(_variable, intake, values))
    kinds: list[Kind] = [Continuous()] * len(columns)
    for j, role in enumerate(roles):
        if role in KINDS and role != Continuous.name and summary.readings[j]:
            kind = _learn_kind(role, variable(j), is_declared[j], intake)
            if isinstance(kind, State) and infers and not intake.ordered:
                kind = replace(kind, as_label=len(kind.values) > 2)
            kinds[j] = kind
    roles = [kind.name if role in KINDS else role for kind, role in zip(kinds, roles, strict=True)]
    is_sensor = np.array([role in KINDS for role in roles])
    wanted = np.flatnonzero(is_sensor | (n_labels > 0) | (is_driver & intake.is_number))
    encoding, standard = learn_encoding(values, summary, axis, kinds, n_labels, wanted, variable)
    is_free = is_sensor & [not kind.bounded for kind in kinds]
    related = is_sensor & (summary.sd > 0) & [infers and kind.additive for kind in kinds]
    sample = intake.values[:: -(-len(values) // _HISTORY_ROWS)]
    schema = Schema(
        columns=columns,
        named=container.named,
        labels={
            name: container.labels[name] if count else []
            for name, count in zip(columns, n_labels, strict=True)
            if name in container.labels
        },
        is_number=intake.is_number,
        is_driver=is_driver,
        is_declared=is_declared,
        roles=roles,
        kinds=kinds,
        spread=summary.sd,
        readings=summary.readings,
        history=np.vstack([sample, intake.summary.low, intake.summary.high]),
        last=values[summary.last, np.arange(len(columns))],
        last_at=axis.at[summary.last],
        rows_since=len(values) - 1 - intake.summary.last,
        limits=learn_limits(screened.readings, sound, declared_limits, is_free, intake.ordered),
        relations=learn_relations(screened.readings, np.flatnonzero(related)),
        encoding=encoding,
        axis_kind=axis.kind,
        zone=axis.zone,
        ordered=intake.ordered,
        step=axis.step,
        end=float(axis.at[-1]),
    )
    return schema, schema.table(standard, axis)


def _variable(intake: Intake, values: Floats, j: int) -> Variable:
    return Variable(intake.container.columns[j], values[:, j].copy(), intake.axis, intake.ordered)
