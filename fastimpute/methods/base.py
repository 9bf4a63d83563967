"""What a method is: its options, and its mathematics. The engine does everything else."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.kinds.recognition import Kinds
from fastimpute.messages import Message, Option
from fastimpute.options import check_choice, check_flag
from fastimpute.tables.codes import Missing
from fastimpute.tables.fills import Fills
from fastimpute.tables.gaps import MaxGap
from fastimpute.tables.intake import Ordered
from fastimpute.tables.limits import Limits
from fastimpute.tables.sites import Groups
from fastimpute.tables.table import StandardTable, Table

Drivers = Hashable | Sequence[Hashable] | None
Seed = int | np.random.RandomState | np.random.Generator | None
# Fills one standardised row that has no place on an axis, into an `out` as a tracker's.
RowFiller = Callable[[Floats, Floats], None]
Fitted = TypeVar("Fitted")


class Tracker(Protocol):
    """A method's running state in a stream, which starts where `fit` ended."""

    def step(self, row: Floats, at: float, out: Floats) -> None:
        """Take in one standardised row of the method's columns, later than all before it.

        `out` is (4, columns) and all NaN. Write the value, lower and upper bound of each gap,
        and perhaps its SD; or leave it to the fallback.
        """


class Model(Generic[Fitted]):
    """A way to fill a standardised table. It holds no state: `learn` returns that."""

    def learn(self, table: StandardTable) -> Fitted:
        """All that `estimate` needs, for every column, whether it has gaps now or not."""
        raise NotImplementedError

    def estimate(self, fitted: Fitted, table: StandardTable) -> Fills:
        """Fill the gaps. Many threads may call this at once, so it changes nothing.

        If the axis has seams, it starts again from 0 at each, and no fill may look across one.
        """
        raise NotImplementedError

    def learn_and_estimate(self, table: StandardTable) -> tuple[Fitted, Fills]:
        """Override this where one pass can do both."""
        fitted = self.learn(table)
        return fitted, self.estimate(fitted, table)

    def warnings(self, fitted: Fitted) -> list[str]:
        """What a user must know of the fit itself."""
        return []

    def row_filler(self, fitted: Fitted) -> RowFiller | None:
        """A quick way to what `estimate` gives one unordered row, if there is any."""
        return None

    def tracker(self, fitted: Fitted, table: StandardTable) -> Tracker | None:
        """The start of a stream. `table` has no rows, and only describes the columns."""
        return None


@dataclass(kw_only=True, repr=False, eq=False)
class FillMethod(Model[Fitted]):
    """The options of every method.

    Parameters
    ----------
    drivers : column labels, optional
        Inputs such as water level, for the methods that tell them from sensors.
    max_gap : int or duration, optional
        A gap of more rows, or of a longer time such as "3D", is left wholly unfilled.
    edges : "fill" or "leave"
        Whether to fill before a column's first reading and after its last.
    missing : "auto" or numbers
        Values that stand for a lost reading, beside logger codes such as -9999. [] keeps them all.
    limits : (low, high), or a mapping of columns to such pairs, optional
        Physical limits for fills, bounds and draws. None leaves an end open.
    kinds : "auto", "continuous", or a mapping of columns to kinds
        A kind is "angle", "counter", "intermittent", "state", "skewed" or "continuous". Only `auto`
        infers those that are not named.
    instruments : frame or path, optional
        A row for each `sensor`, with its `kind`, `total`, `low`, `high` and `driver`, as
        `fastimpute inspect -o` writes it. `kinds`, `limits` and `drivers` win over it.
    faults : "keep" or "replace"
        Whether faulty readings stay in the output.
    review : frame, optional
        A copy of `result.faults` in which periods have the action "reject" or "vouch".
    ordered : "auto" or bool
        Whether the rows are a series. "auto" goes by the axis, and without one by the values.
    axis : column label, optional
        The column or index level that holds the time or position.
    groups : column labels, optional
        The columns or index levels that name the sites. By default they are found; [] for none.
    add_indicator : bool
        Whether `transform` appends a column of 0 and 1 for each column that had gaps at `fit`.
    level : float
        The share of true values that the bounds should cover.
    n_jobs : int, optional
        Threads; by default every core the thread caps allow. Fills do not depend on it.
    random_state : int, optional
        Repeats a fill exactly.
    """

    name: ClassVar[str]
    has_bounds: ClassVar[bool] = False
    uses_axis: ClassVar[bool] = True
    uses_labels: ClassVar[bool] = False
    needs_order: ClassVar[bool] = False  # whoever asks for it says that the rows are a series
    infers: ClassVar[bool] = False  # kinds, relations and faults, unasked
    is_direct: ClassVar[bool] = False  # `fill_directly` works, and stays within the readings
    learns: ClassVar[bool] = True  # False if it fills a table from that table's readings alone
    shown: ClassVar[tuple[str, ...]] = ()  # fields of the fitted state that an imputer shows

    drivers: Drivers = None
    max_gap: MaxGap = None
    edges: str = "fill"
    missing: Missing = "auto"
    limits: Limits = None
    kinds: Kinds = "auto"
    instruments: Any = None
    faults: str = "keep"
    review: Any = None
    ordered: Ordered = "auto"
    axis: Hashable = None
    groups: Groups = None
    add_indicator: bool = False
    level: float = 0.95
    n_jobs: int | None = None
    random_state: Seed = None

    @property
    def title(self) -> str:
        """The name of the method's scikit-learn class."""
        return type(self).__name__.removesuffix("Method").removesuffix("Imputer") + "Imputer"

    @property
    def draws_around_fills(self) -> int:
        """How many completed tables the engine is to draw from the method's expected errors."""
        return 0

    def fill_directly(self, table: Table) -> Floats:
        """A value for each gap of a table in the user's units, for a method that `is_direct`."""
        raise NotImplementedError

    def options(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(self)}

    def check_options(self) -> None:
        """Raise ValueError for a bad option. A method with options of its own extends this."""
        if not isinstance(self.level, Real) or not 0 < self.level < 1:
            refusal = f" must lie between 0 and 1, like 0.95, not {self.level!r}."
            raise ValueError(Message(Option("level"), refusal))
        check_choice("edges", self.edges, ("fill", "leave"))
        check_choice("faults", self.faults, ("keep", "replace"))
        check_flag("add_indicator", self.add_indicator)
        if self.ordered != "auto":
            check_flag("ordered", self.ordered)

    def draw_seed(self) -> int:
        """A seed for `learn` to keep, so that later fills repeat."""
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31))
        return int(np.random.default_rng(self.random_state).integers(2**31))
