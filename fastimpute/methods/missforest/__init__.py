"""MissForest, for tables of numbers and labels in no order."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastimpute.methods.base import FillMethod
from fastimpute.methods.fallback import fall_back_in_blank_rows, follows_row_order
from fastimpute.methods.missforest.sweeps import (
    MissForest,
    Settings,
    forest_fills,
    forest_margins,
    learn_missforest,
)
from fastimpute.methods.remoteness import Extent, extent_of
from fastimpute.options import check_count
from fastimpute.tables.fills import Fills
from fastimpute.tables.table import StandardTable


@dataclass(frozen=True)
class MissForestFit:
    """The forests, and the extent of the rows that they learnt from."""

    model: MissForest
    seed: int
    extent: Extent
    oob_error: dict[Hashable, float]
    n_iter: int


@dataclass(kw_only=True, repr=False, eq=False)
class MissForestMethod(FillMethod[MissForestFit]):
    """A random forest per column, refitted in sweeps until the fills settle.

    Labels come back as labels. `result.sensors` has each column's `oob_error`: the out-of-bag
    RMSE in its unit, or the share of wrong labels. `result.cells` has each label's `confidence`.

    Parameters
    ----------
    n_estimators : int
        Trees per forest.
    max_iter : int
        The most sweeps.
    sweep_estimators : int, optional
        Trees per forest in the sweeps before the last. None grows all, as published.
    max_features : "sqrt", int or float
        Columns tried at a node: the root of their number, a count, or a share.
    min_samples_leaf : int
        The fewest draws in a leaf that predicts a number. Leaves for labels are pure.
    n_imputations : int, optional
        Also draw this many completed tables, as `result.imputations`. A series is refused.

    Attributes
    ----------
    n_iter_ : the sweeps run, counting one that was discarded
    oob_error_ : as `oob_error` above, by column label

    Examples
    --------
    >>> from fastimpute import MissForestImputer, samples
    >>> result = MissForestImputer(random_state=0).fit_impute(samples.outburst(gaps=True))
    >>> int(result.filled.isna().sum().sum())
    0
    """

    name = "missforest"
    has_bounds = True
    uses_axis = False
    uses_labels = True
    shown = ("oob_error", "n_iter")

    n_estimators: int = 100
    max_iter: int = 10
    sweep_estimators: int | None = 10
    max_features: str | int | float = "sqrt"
    min_samples_leaf: int = 3
    n_imputations: int | None = None

    def check_options(self) -> None:
        super().check_options()
        for name in ("n_estimators", "max_iter", "min_samples_leaf"):
            check_count(name, getattr(self, name))
        check_count("n_imputations", self.n_imputations, optional=True)
        check_count("sweep_estimators", self.sweep_estimators, optional=True)
        self._tries(1)

    def _tries(self, columns: int) -> int:
        wanted: Any = self.max_features
        if isinstance(wanted, Integral) and int(wanted) >= 1:
            return int(wanted)
        if isinstance(wanted, Real) and 0 < float(wanted) <= 1:
            return max(int(float(wanted) * (columns - 1)), 1)
        if wanted != "sqrt":
            raise ValueError(f"max_features must be 'sqrt', a count or a share, not {wanted!r}.")
        return int(columns**0.5)

    def learn(self, table: StandardTable) -> MissForestFit:
        settings = Settings(
            self.n_estimators,
            self.max_iter,
            self._tries(len(table.columns)),
            self.min_samples_leaf,
            self.n_imputations or 0,
            self.sweep_estimators or self.n_estimators,
        )
        seed, in_order = self.draw_seed(), follows_row_order(table)
        model = learn_missforest(table.values, table.n_labels, settings, seed, in_order)
        errors = [errors.error for errors in model.errors] * table.scale
        oob_error = dict(zip(table.columns, errors.tolist(), strict=True))
        return MissForestFit(model, seed, extent_of(table), oob_error, model.sweeps)

    def estimate(self, fitted: MissForestFit, table: StandardTable) -> Fills:
        model, columns = fitted.model, table.gaps[1]
        refusal = fitted.extent.refusal_to_draw(table, self.name) if self.n_imputations else None
        n_draws = 0 if refusal else self.n_imputations or 0
        fills = forest_fills(model, table.values, n_draws, fitted.seed)
        remoteness = fitted.extent.remoteness(table)
        margin = forest_margins(model, table.values, fills, self.level, remoteness)
        confidence = np.where(table.n_labels[columns] > 0, 1 - fills.variance, np.nan)
        estimate = Fills(
            *table.gaps,
            fills.values,
            fills.values - margin,
            fills.values + margin,
            draws=fills.draws if n_draws else None,
            per_column={"oob_error": list(fitted.oob_error.values())},
            confidence=confidence if table.n_labels.any() else None,
            no_draws=refusal,
        )
        usual = np.array([errors.error for errors in model.errors]) * (len(table.columns) > 1)
        return fall_back_in_blank_rows(estimate, table, self.level, usual_error=usual)
