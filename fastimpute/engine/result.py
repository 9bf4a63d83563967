"""The result of a fill."""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from fastimpute.kernels.columns import copy_of
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.threads import over_rows
from fastimpute.tables.fills import FALLBACK, OBSERVED, UNFILLED, Fills
from fastimpute.tables.intake import Intake
from fastimpute.tables.text import BELOW
from fastimpute.tables.totals import Totals, totals_of

WEAK = 0.8  # of a sensor's SD, which is the error of guessing its mean


class Explains(Protocol):
    """What the imputer can add to its fills. `spread` is each column's SD at `fit`."""

    per_gap: Callable[[], Mapping[str, Any]] | None
    no_draws: str | None
    redrawn: Callable[[Fills], Iterator[Floats]] | None

    @property
    def spread(self) -> Floats: ...
    def per_column(self) -> pd.DataFrame: ...
    def statistics(self, how: str) -> dict[int, str]: ...
    def faults(self) -> pd.DataFrame: ...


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
        explanation: Explains,
        method: str,
        level: float,
        notes: list[str],
    ) -> None:
        self._intake, self._fills, self._explanation = intake, fills, explanation
        self.method, self.notes = method, tuple(notes)
        self.level = None if fills.lower is None else level
        self.filled = intake.container.restore(self._dense(fills.values))

    def _dense(self, values: np.ndarray, elsewhere: np.ndarray | None = None) -> np.ndarray:
        """The readings, or what is to stand `elsewhere`, and a value for each fill, as given."""
        whole, fills = copy_of(self._intake.values) if elsewhere is None else elsewhere, self._fills

        def place(cells: slice) -> None:
            whole[fills.rows[cells], fills.columns[cells]] = values[cells]

        over_rows(place, values.shape)
        return self._intake.as_given(whole)

    def _bound(self, values: Floats | None, side: int) -> Any:
        if values is None:
            return None
        container, dense = self._intake.container, self._dense(values)
        rows, columns, limits, sides = container.censored
        open_end = np.where((sides == BELOW) & (limits > 0), 0, side * np.inf)
        dense[rows, columns] = np.where(sides == side, open_end, limits)
        return container.restore(dense, numbers_only=True)

    @cached_property
    def lower(self) -> Any:
        """Lower bounds, equal to the reading where there is one; None if the method has none."""
        return self._bound(self._fills.lower, -1)

    @cached_property
    def upper(self) -> Any:
        """Upper bounds, equal to the reading where there is one; None if the method has none."""
        return self._bound(self._fills.upper, 1)

    @cached_property
    def imputations(self) -> list[Any] | None:
        """The completed tables of a multiple imputation; None unless it was asked for."""
        if self._explanation.no_draws:
            raise ValueError(self._explanation.no_draws)
        draws, container = self._fills.draws, self._intake.container
        return None if draws is None else [container.restore(self._dense(draw)) for draw in draws]

    @cached_property
    def faults(self) -> pd.DataFrame:
        """One row per fault: its `sensor`, `start`, `end`, the `fault` and the `action` taken."""
        return self._explanation.faults()

    @cached_property
    def row_labels(self) -> tuple[pd.Index, pd.Index | None]:
        """Each row's stamp and, if there are several, its site, as `faults` names them."""
        return self._intake.container.stamps, None

    @cached_property
    def _source_codes(self) -> np.ndarray:
        intake = self._intake
        codes = self._dense(self._fills.source, np.full(intake.values.shape, OBSERVED, np.int8))
        if intake.rows is not None:  # a gap closed by another row with the same stamp
            codes[(codes == OBSERVED) & np.isnan(intake.container.values)] = FALLBACK
        for column, absent in intake.container.inert.items():
            codes[absent, column] = UNFILLED
        return codes

    @cached_property
    def source(self) -> Any:
        """Per cell: "observed", "unfilled", "fallback", "replaced" or the name of the model."""
        return self._intake.container.restore_names(self._source_codes, self._fills.names)

    @cached_property
    def sensors(self) -> pd.DataFrame:
        """One row per column: its kind, the cells observed, filled, by fallback and left, and what
        the method says of it. `filled` includes `fallback`."""
        codes, intake, fills = self._source_codes, self._intake, self._fills
        counts = {
            "observed": (codes == OBSERVED).sum(axis=0),
            "filled": (codes >= FALLBACK).sum(axis=0),
            "fallback": (codes == FALLBACK).sum(axis=0),
            "unfilled": (codes == UNFILLED).sum(axis=0),
        }
        own = self._explanation.per_column()
        if fills.sd is not None and "expected_error" in own:
            squares = pd.Series(fills.sd.astype(float) ** 2).groupby(fills.columns).mean()
            own["expected_error"] = np.sqrt(squares.reindex(own.index)).fillna(
                own["expected_error"]
            )
            weak = own["expected_error"] > WEAK * self._explanation.spread
            own.insert(own.columns.get_loc("expected_error") + 1, "weak", weak)
        own = own if intake.places is None else own.set_axis(intake.places)
        names = pd.Index(intake.container.columns, name="column", tupleize_cols=False)
        return pd.DataFrame(counts).join(own).set_axis(names)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row per gap or replaced reading: its row, column, value, bounds and source, and
        what the method says of it."""
        container, fills, shape = self._intake.container, self._fills, self._intake.values.shape
        rows, columns = self._listed()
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
        is_label = np.array([name in container.labels for name in container.columns])[columns]
        for name, bound in (("lower", fills.lower), ("upper", fills.upper)):
            if bound is not None:
                cells[name] = np.where(is_label, np.nan, self._dense(bound)[rows, columns])
        cells["source"] = pd.Categorical.from_codes(self._source_codes[rows, columns], fills.names)
        places = self._dense(np.arange(len(fills.rows)), np.full(shape, -1))[rows, columns]
        said = self._per_fill().reindex(places).reset_index(drop=True)
        marks = said.columns.intersection(["weak", "extrapolated"])
        said[marks] = said[marks].eq(True)
        return pd.DataFrame(cells).join(said)

    def _listed(self) -> tuple[np.ndarray, ...]:
        is_listed = self._source_codes != OBSERVED
        is_listed[:, list(self._intake.container.inert)] = False
        return np.nonzero(is_listed)

    def _per_fill(self) -> pd.DataFrame:
        fills, explanation, said = self._fills, self._explanation, {}
        is_filled = fills.source != UNFILLED
        if fills.sd is not None and fills.weak is not None:
            weak = fills.weak | (fills.sd > WEAK * explanation.spread[fills.columns])
            said = {"expected_error": fills.sd.astype(float), "weak": weak & is_filled}
        if fills.confidence is not None:
            said["confidence"] = fills.confidence
        if fills.extrapolated is not None:
            said["extrapolated"] = fills.extrapolated & is_filled
        frame = pd.DataFrame(said, pd.RangeIndex(len(fills.rows)))
        if explanation.per_gap is None:
            return frame
        own = np.where(fills.source > FALLBACK, frame.index if fills.own is None else fills.own, -1)
        by_method = pd.DataFrame(dict(explanation.per_gap())).reindex(own).set_axis(frame.index)
        return frame.join(by_method.drop(columns=frame.columns, errors="ignore"))

    def aggregate(self, period: Any, how: str = "auto") -> Totals:
        """Sums or means per period, such as "MS" or "D", with bounds. Without dates, `period` is a
        length along the axis. A period with a gap left has no total.

        `how` is "sum", "mean" or "auto", which sums rain and counts. The sum of a counter is its
        rise, and the mean of an angle goes round the circle.
        """
        intake, fills, redrawn = self._intake, self._fills, self._explanation.redrawn
        whole = copy_of(intake.values)
        whole[fills.rows, fills.columns] = fills.values
        batches = None if redrawn is None else redrawn(fills)
        statistics, stamps = self._explanation.statistics(how), intake.sorted_stamps()
        return totals_of(
            whole, fills, batches, self.level, stamps, period, statistics, intake.columns
        )

    def with_fills(self, cells: pd.DataFrame) -> Self:
        """A copy in which some fills are overruled, such as by those that were published before.

        `cells` has a `row` by position, a `column` by label, a `value`, `lower`, `upper` and
        `source`. Cells that hold a reading are passed over.
        """
        intake, fills = self._intake, self._fills.take(np.arange(len(self._fills.rows)))
        columns = pd.Index(intake.container.columns).get_indexer(cells["column"])
        places = self._dense(np.arange(len(fills.rows)), np.full(intake.values.shape, -1))
        places = np.where(columns >= 0, places[cells["row"].to_numpy(np.int64), columns], -1)
        cells, places = cells[places >= 0], places[places >= 0]
        fills.leave(places)
        fills.names = tuple(dict.fromkeys([*fills.names, *cells["source"].astype(str)]))
        fills.source[places] = pd.Index(fills.names).get_indexer(cells["source"].astype(str))
        for name, labels in intake.container.labels.items():
            if (own := cells["column"].eq(name) & cells["value"].notna()).any():
                labels += [label for label in cells["value"][own].unique() if label not in labels]
                codes = cells["value"].map({label: code for code, label in enumerate(labels)})
                cells = cells.assign(value=cells["value"].astype(object).mask(own, codes))
        given = {"values": "value", "draws": "value", "lower": "lower", "upper": "upper"}
        for part, name in given.items():
            if (whole := getattr(fills, part)) is not None:
                whole[..., places] = cells[name].to_numpy(np.float64)
        result = copy.copy(self)
        for name in (
            "lower",
            "upper",
            "imputations",
            "_source_codes",
            "source",
            "sensors",
            "cells",
        ):
            vars(result).pop(name, None)
        result._fills = fills
        result.filled = intake.container.restore(result._dense(fills.values))
        return result

    def __repr__(self) -> str:
        total = self.sensors[["filled", "fallback", "unfilled"]].sum()
        return (
            f"<Imputation by {self.method}: {total['filled']} cells filled "
            f"({total['fallback']} by fallback), {total['unfilled']} left>"
        )
