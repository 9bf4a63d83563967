"""The interface of a kind, which is also the plainest kind: a continuous number."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fastimpute.kernels.cell_rules import History
from fastimpute.kernels.guesses import Traits
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.axis import Axis
from fastimpute.tables.gaps import GapEnds, Spans
from fastimpute.tables.table import Table, history_of_columns

FEWEST_READINGS = 20  # from which the values can show a kind
_BY_NOTCHES = 0.75  # of the changes that chance would give; a notch at a time among 4 values is 0.6


@dataclass
class Variable:
    """A column's values `y` along a sorted axis, with NaN for gaps.

    `earlier` is the column's history, if the rows come after a fit. In a partition of a larger
    table, the `borrowed` rows are those of the partitions around it.
    """

    name: Hashable
    y: Floats
    axis: Axis
    ordered: bool
    earlier: History | None = None
    borrowed: Bools | None = None

    @classmethod
    def of(cls, table: Table, j: int, borrowed: Bools | None = None) -> Self:
        earlier = table.earlier and history_of_columns(table.earlier, slice(j, j + 1))
        y = table.values[:, j].copy()
        return cls(table.columns[j], y, table.axis, table.ordered, earlier, borrowed)

    @cached_property
    def table(self) -> Table:
        return Table(self.y[:, None], self.axis, [self.name], self.ordered, self.earlier)

    @cached_property
    def last(self) -> tuple[Floats, Floats]:
        """Each site's reading before its first row here, and its place; NaN if there is none."""
        if self.earlier is None:
            return (np.full(len(self.axis.seams) + 1, np.nan),) * 2
        last_at = self.earlier.last_at[:, 0]
        return self.earlier.last[:, 0] + 0 * last_at, last_at

    @cached_property
    def rows(self) -> Ints:
        """The rows with a reading."""
        return np.flatnonzero(~np.isnan(self.y))

    @cached_property
    def readings(self) -> Floats:
        return self.y[self.rows]

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """The earlier and the later row of all successive readings of one site."""
        earlier, later = self.rows[:-1], self.rows[1:]
        if not len(self.axis.seams):
            return earlier, later
        is_one_site = self.axis.site_of[earlier] == self.axis.site_of[later]
        return earlier[is_one_site], later[is_one_site]

    @cached_property
    def changes(self) -> Floats:
        """The change within each of the `pairs`."""
        return self.y[self.pairs[1]] - self.y[self.pairs[0]]

    @property
    def waits(self) -> Floats:
        """The distance along the axis within each of the `pairs`."""
        return self.axis.at[self.pairs[1]] - self.axis.at[self.pairs[0]]

    @cached_property
    def previous(self) -> Floats:
        """For each reading, the one before it at its site, or NaN."""
        previous = self.last[0][self.axis.site_of]
        previous[self.pairs[1]] = self.y[self.pairs[0]]
        return previous[self.rows]

    @cached_property
    def distinct(self) -> tuple[Floats, Ints]:
        """The values in rising order, and how often each was read."""
        return np.unique(self.readings, return_counts=True)

    @property
    def is_graded(self) -> bool:
        """Whether it moves up and down to nearby values, as a quantity does and codes do not."""
        (values, counts), (earlier, later) = self.distinct, self.pairs
        notches = values.searchsorted(self.y[later]) - values.searchsorted(self.y[earlier])
        notches = notches[notches != 0]
        if not self.ordered or len(values) < 4 or 2 * len(notches) < FEWEST_READINGS:
            return False
        shares = counts / counts.sum()
        below = shares.cumsum()
        by_chance = 2 * below @ (1 - below) / (1 - shares @ shares)
        is_near = np.abs(notches).mean() < _BY_NOTCHES * by_chance
        return bool(is_near and abs(np.sign(notches).mean()) < 0.5)

    @property
    def spans(self) -> Spans:
        return self.table.spans

    @cached_property
    def ends(self) -> GapEnds:
        return self.table.gap_ends(self.spans)


class Encoded(NamedTuple):
    """What a method says of a kind's plain columns in some `rows`. The other parts are
    (plain columns, rows), and NaN where it says nothing."""

    rows: Ints
    values: Floats
    lower: Floats
    upper: Floats
    sd: Floats
    confidence: Floats

    def scores(self, drawn: Floats) -> Floats:
        """How many expected errors some drawn values lie above these."""
        return np.nan_to_num((drawn - self.values) / (self.sd + 1e-300))


class Decoded(NamedTuple):
    """One entry for each of a column's gaps. A NaN value hands the gap to the fallback."""

    values: Floats
    lower: Floats
    upper: Floats
    sd: Floats
    confidence: Floats | None = None
    weak: Bools | None = None


@dataclass(frozen=True)
class Kind:
    """The models see a plain column for each of its `parts`: the column itself, unless `encoded`.

    No inferred limit cuts a kind that is `bounded` by rules of its own. The fills of a `cumulative`
    kind build on one another. An `additive` one may take part in sums and orders. Later readings
    add to an `open_ended` kind that was declared, and never contradict it.
    """

    name: ClassVar[str]
    parts: ClassVar[tuple[str, ...]] = ("",)
    open_ended: ClassVar[bool] = False
    bounded: ClassVar[bool] = False
    additive: ClassVar[bool] = True
    cumulative: ClassVar[bool] = False

    @property
    def width(self) -> int:
        return len(self.parts)

    @property
    def encoded(self) -> bool:
        return False

    @property
    def keeps_model(self) -> bool:
        """Whether the column's model still serves once readings have contradicted the kind."""
        return self.additive and not self.encoded

    @property
    def n_labels(self) -> int:
        """Above 0 if the plain column holds codes of labels."""
        return 0

    @classmethod
    def suspects(cls, table: Table, traits: Traits) -> Bools:
        """The columns that are worth a call to `recognise`."""
        return np.zeros(len(traits.rises), bool)

    @classmethod
    def recognise(cls, column: Variable) -> bool:
        """Whether a suspect is plainly of this kind, apart from a few faulty readings."""
        return True

    @classmethod
    def learn(cls, column: Variable) -> Self:
        return cls()

    def admits(self, readings: Any, previous: Any) -> Any:
        """Whether the column could hold a reading after the previous one, or each of an array."""
        return True

    def contradiction(self, column: Variable) -> int | None:
        """The first row whose reading this kind could not hold."""
        readings = column.readings
        previous = column.previous if self.cumulative else np.nan
        admitted = np.asarray(self.admits(readings, previous))
        return None if admitted.all() or not len(readings) else int(column.rows[admitted.argmin()])

    def encode(self, column: Variable) -> Floats:
        """The plain columns (width, rows) of a kind that is `encoded`."""
        return column.y[None]

    def tuned(self, column: Variable, held_out: Encoded, pending: Encoded) -> Self:
        """This kind with its way back fitted to predictions of readings that were hidden.
        Those of the real gaps are `pending`."""
        return self

    def decode(self, column: Variable, prediction: Encoded, level: float) -> Decoded:
        return Decoded(*(part[0] for part in prediction[1:5]))

    def draw(self, column: Variable, prediction: Encoded, drawn: Floats) -> Floats:
        """The column's values for plain ones that were `drawn` around the prediction."""
        return self.decode(column, prediction._replace(values=drawn), 0.5).values

    def slope(self, column: Variable) -> float:
        """The usual change of the column for a unit change of its plain columns."""
        return 1.0


@dataclass(frozen=True)
class Continuous(Kind):
    name = "continuous"
