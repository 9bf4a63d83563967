"""The result of a fill."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.kernels.columns import copy_of, gap_cells
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.threads import over_rows
from fastimpute.tables.intake import Intake
from fastimpute.tables.table import Estimate

OBSERVED, UNFILLED, FALLBACK = range(3)
PLAIN_SOURCES = ("observed", "unfilled", "fallback")


@dataclass
class Fills:
    """Every missing cell of an `Intake`, in the user's units. `source` indexes `names`."""

    rows: Ints
    columns: Ints
    values: Floats
    source: np.ndarray
    names: tuple[str, ...]
    lower: Floats | None = None
    upper: Floats | None = None
    draws: Floats | None = None


@dataclass
class Explanation:
    """A method's own account: its `columns`, and where each of its gaps is in `Fills` (or -1)."""

    estimate: Estimate
    columns: Ints
    places: Ints


class Imputation:
    """A filled table, with bounds and the source of every cell.

    `filled`, `lower`, `upper` and `source` have the type, shape and labels of the input.
    All but `filled` are built on first use.

    Attributes
    ----------
    filled : the table with its gaps filled
    method : the method's name
    level : the share of true values that the bounds should cover; None without bounds
    notes : what a reader of the fills should know, a sentence each
    """

    def __init__(
        self,
        intake: Intake,
        fills: Fills,
        explanation: Explanation,
        method: str,
        level: float,
        notes: list[str],
    ) -> None:
        self._intake, self._fills, self._explanation = intake, fills, explanation
        self.method, self.notes = method, tuple(notes)
        self.level = None if fills.lower is None else level
        self.filled = self._table(fills.values)

    def _as_given(self, ordered: np.ndarray) -> np.ndarray:
        return ordered if self._intake.rows is None else ordered[self._intake.rows]

    def _dense(self, values: Floats) -> Floats:
        ordered, fills = copy_of(self._intake.values), self._fills

        def place(cells: slice) -> None:
            ordered[fills.rows[cells], fills.columns[cells]] = values[cells]

        over_rows(place, values.shape)
        return self._as_given(ordered)

    def _table(self, values: Floats | None, numbers_only: bool = False) -> Any:
        if values is None:
            return None
        return self._intake.container.restore(self._dense(values), numbers_only=numbers_only)

    @cached_property
    def lower(self) -> Any:
        """Lower bounds, equal to the reading where there is one; None if the method has none."""
        return self._table(self._fills.lower, numbers_only=True)

    @cached_property
    def upper(self) -> Any:
        """Upper bounds, equal to the reading where there is one; None if the method has none."""
        return self._table(self._fills.upper, numbers_only=True)

    @cached_property
    def imputations(self) -> list[Any] | None:
        """The completed tables of a multiple imputation; None for other methods."""
        draws = self._fills.draws
        return None if draws is None else [self._table(draw) for draw in draws]

    @cached_property
    def _source_codes(self) -> np.ndarray:
        ordered = np.full(self._intake.values.shape, OBSERVED, np.int8)
        ordered[self._fills.rows, self._fills.columns] = self._fills.source
        codes = self._as_given(ordered)
        if self._intake.rows is not None:  # a gap closed by another row with the same stamp
            codes[(codes == OBSERVED) & np.isnan(self._intake.container.values)] = FALLBACK
        for column, absent in self._intake.container.inert.items():
            codes[absent, column] = UNFILLED
        return codes

    @cached_property
    def source(self) -> Any:
        """Per cell: "observed", "unfilled", "fallback" or the name of the model."""
        return self._intake.container.restore_names(self._source_codes, self._fills.names)

    @cached_property
    def sensors(self) -> pd.DataFrame:
        """One row per column: cells observed, filled, by fallback and left, and the method's notes.

        `filled` includes `fallback`. Further columns depend on the method.
        """
        codes, names = self._source_codes, self._intake.container.columns
        counts = {
            "observed": (codes == OBSERVED).sum(axis=0),
            "filled": (codes >= FALLBACK).sum(axis=0),
            "fallback": (codes == FALLBACK).sum(axis=0),
            "unfilled": (codes == UNFILLED).sum(axis=0),
        }
        own = pd.DataFrame(dict(self._explanation.estimate.per_column))
        own.index = pd.Index(self._explanation.columns[: len(own)])
        return pd.DataFrame(counts).join(own).set_axis(pd.Index(names, name="column"))

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row per gap: its row, column, value, bounds and source, and the method's notes."""
        container, fills = self._intake.container, self._fills
        rows, columns = gap_cells(container.values)
        values = self._dense(fills.values)[rows, columns]
        if container.labels:
            values = values.astype(object)
            for k in np.flatnonzero(~pd.isna(values)):
                if labels := container.labels.get(container.columns[columns[k]]):
                    values[k] = labels[int(values[k])]
        cells = {
            "row": container.index[rows].to_flat_index(),
            "column": pd.Index(container.columns).to_flat_index()[columns],
            "value": values,
        }
        for name, bound in (("lower", fills.lower), ("upper", fills.upper)):
            if bound is not None:
                cells[name] = self._dense(bound)[rows, columns]
        codes = self._source_codes[rows, columns]
        cells["source"] = pd.Categorical.from_codes(codes, list(fills.names))
        frame = pd.DataFrame(cells)
        if (per_gap := self._explanation.estimate.per_gap) is None:
            return frame
        places = self._explanation.places
        own = pd.DataFrame(dict(per_gap())).set_axis(places)[places >= 0]
        by_model = np.where(fills.source > FALLBACK, np.arange(len(fills.rows)), np.nan)
        own = own.reindex(self._dense(by_model)[rows, columns]).reset_index(drop=True)
        return frame.join(own.where(pd.Series(codes > FALLBACK), axis=0))

    def __repr__(self) -> str:
        total = self.sensors[["filled", "fallback", "unfilled"]].sum()
        return (
            f"<Imputation by {self.method}: {total['filled']} cells filled "
            f"({total['fallback']} by fallback), {total['unfilled']} left>"
        )
