"""What every imputer learns about the columns, and the table that its method then sees."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.threads import over_rows
from fastimpute.tables.axis import AxisKind
from fastimpute.tables.containers import Container
from fastimpute.tables.gaps import Variogram, variogram_of
from fastimpute.tables.intake import Intake
from fastimpute.tables.table import Table

Drivers = Hashable | Sequence[Hashable] | None
_HISTORY_ROWS = 48
_AXIS_NAMES = {"time": "dates", "position": "numbers", "rows": "row order"}


@dataclass
class Schema:
    """The columns at `fit`. Arrays have one entry per column; `used` lists the method's.

    `history` is a thin sample of the rows with each column's extremes, `last` and `last_at` are
    each column's latest reading, and the variogram is in units of `scale`.
    """

    columns: list[Any]
    named: bool
    labels: dict[Hashable, list[Any]]
    is_number: Bools
    is_driver: Bools
    used: Ints
    center: Floats
    scale: Floats
    history: Floats
    last: Floats
    last_at: Floats
    variogram: Variogram
    axis_kind: AxisKind
    step: float
    end: float

    def check_labels(self, given: list[Any]) -> None:
        present, known = set(given), set(self.columns)
        absent = [name for name in self.columns if name not in present]
        extra = [name for name in given if name not in known]
        if absent or extra:
            causes = [f"missing {absent}"] * bool(absent) + [f"unknown {extra}"] * bool(extra)
            raise ValueError(f"The columns do not match the model: {'; '.join(causes)}.")

    def places_in(self, container: Container, owner: str) -> Ints:
        """Where each fitted column is in `container`: by label if both have labels."""
        given = container.columns
        if self.named and container.named:
            self.check_labels(given)
            place = {name: j for j, name in enumerate(given)}
            places = np.array([place[name] for name in self.columns])
        elif len(given) != len(self.columns):
            raise ValueError(
                f"X has {len(given)} features, but {owner} is expecting "
                f"{len(self.columns)} features as input."
            )
        else:
            places = np.arange(len(given))
        for j in places[self.is_number]:
            if container.labels.get(given[j]) or j in container.inert:
                raise ValueError(
                    f"Column {given[j]!r} held numbers at fit, but now holds text or dates. "
                    "Convert it with pandas.to_numeric(errors='coerce')."
                )
        return places

    def check_axis(self, kind: AxisKind) -> None:
        if (kind == "time") != (self.axis_kind == "time"):
            raise ValueError(
                f"The model was fitted on an axis of {_AXIS_NAMES[self.axis_kind]}, but these "
                f"rows are indexed by {_AXIS_NAMES[kind]}. Give them the same kind of index."
            )

    def table(self, intake: Intake, places: Ints) -> Table:
        used = self.used
        n_labels = np.array([len(self.labels.get(self.columns[j], ())) for j in used], np.int64)
        center, scale, taken = np.nan_to_num(self.center[used]), self.scale[used], places[used]
        whole = np.array_equal(taken, np.arange(intake.values.shape[1]))
        values = np.empty((len(intake.values), len(used)))

        def standardise(rows: slice) -> None:
            given = intake.values[rows] if whole else intake.values[rows].take(taken, axis=1)
            np.divide(np.subtract(given, center, out=values[rows]), scale, out=values[rows])

        over_rows(standardise, values.shape)
        for j in np.flatnonzero(n_labels):
            values[values[:, j] >= n_labels[j], j] = np.nan  # a label unseen at fit says nothing
        names = [self.columns[j] for j in used]
        return Table(values, intake.axis, names, center, scale, n_labels, self.is_driver[used])


def _driver_mask(drivers: Drivers, columns: list[Any]) -> Bools:
    if drivers is None:
        return np.zeros(len(columns), bool)
    single = isinstance(drivers, str) or not np.iterable(drivers)
    names = [drivers] if single else list(cast(Iterable[Any], drivers))
    for name in names:
        if name not in columns:
            shown = ", ".join(map(str, columns[:30])) + (", …" if len(columns) > 30 else "")
            raise ValueError(f"Unknown driver {name!r}. The columns are: {shown}.")
    return np.array([name in names for name in columns])


def learn_schema(intake: Intake, drivers: Drivers, uses_labels: bool) -> tuple[Schema, list[str]]:
    """Describe the columns. Also returns notes on the label columns left out."""
    container, summary, values = intake.container, intake.summary, intake.values
    columns, notes = container.columns, []
    is_driver = _driver_mask(drivers, columns)
    is_number = np.array([name not in container.labels for name in columns])
    is_number[list(container.inert)] = False
    usable = is_number & (summary.high > summary.low)
    labels = {}
    for j, name in enumerate(columns):
        if name in container.labels:
            count = len(container.labels[name])
            is_identifier = count > max(10, summary.readings[j] / 2)
            usable[j] = uses_labels and count > 0 and not is_identifier
            labels[name] = container.labels[name] if usable[j] else []
            if is_identifier and is_driver[j]:
                raise ValueError(f"Driver {name!r} has a label for almost every row. Leave it out.")
            if is_identifier and uses_labels:
                notes.append(f"Column {name!r} looks like an identifier, so it is not used.")
        if is_driver[j] and not is_number[j] and not usable[j]:
            raise ValueError(f"Driver {name!r} is not numeric, and this method needs numbers.")
    if not is_number.any() and not usable.any():
        raise ValueError("The table has no numeric column to fill.")
    varies = is_number & usable
    scale = np.where(varies, summary.sd, 1.0)
    variance = np.where(summary.readings > 1, summary.sd**2, np.nan)
    variogram = variogram_of(values, intake.axis, variance)
    sample = values[:: -(-len(values) // _HISTORY_ROWS)]
    schema = Schema(
        columns=columns,
        named=container.named,
        labels=labels,
        is_number=is_number,
        is_driver=is_driver,
        used=np.flatnonzero(usable),
        center=np.where(is_number, summary.mean, 0.0),
        scale=scale,
        history=np.vstack([sample, summary.low, summary.high]),
        last=values[summary.last, np.arange(len(columns))],
        last_at=intake.axis.at[summary.last],
        variogram=Variogram(variogram.lags, variogram.gamma / scale**2),
        axis_kind=intake.axis.kind,
        step=intake.axis.step,
        end=float(intake.axis.at[-1]),
    )
    return schema, notes
