"""Correlation tiers: each gap is regressed on the best-correlated sensors read at that time."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fastimpute.kernels.anchored.anchors import FOLDS
from fastimpute.kernels.anchored.tiers import KEY_SHIFT
from fastimpute.kernels.anchored.working import WorkingTable
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods.anchored.cores import CORES, Core
from fastimpute.methods.anchored.tiers import (
    MOST_INPUTS,
    TierFills,
    Tiers,
    fill_by_tiers,
    learn_tiers,
)
from fastimpute.methods.anchored.trackers import (
    CoreTracker,
    TierTracker,
    start_past,
)
from fastimpute.methods.anchored.working import ending_of, working_table
from fastimpute.methods.base import FillMethod, Tracker
from fastimpute.options import check_choice, check_count, check_flag
from fastimpute.tables.fills import Fills, normal_fills
from fastimpute.tables.table import StandardTable


@dataclass(frozen=True)
class CorrelationFit:
    """The tiers, and the last rows of the fit, from which a stream starts."""

    tiers: Tiers
    ending: WorkingTable
    seed: int


@dataclass(kw_only=True, repr=False, eq=False)
class Correlation(FillMethod[CorrelationFit]):
    """Fill groups of correlated sensors from each other, the closest relations first.

    `result.cells` gives each fill's `tier` and `inputs`. A gap with no input goes to the fallback.

    Parameters
    ----------
    core : "linear", "svr", "mlp", "lssvm" or a scikit-learn regressor
        One is trained for each sensor and set of inputs.
    threshold, step, min_threshold : float
        The |r| of the first tier, its fall from tier to tier, and the |r| of the last.
    min_inputs : int
        The inputs a gap needs. Sensors already filled in its row can make up the number, and
        after the last tier one is enough.
    max_inputs : int, optional
        By default 6 for the linear core, and `min_inputs` for the others, which train slowly.
    min_shared : int
        The rows two sensors must share before their r is trusted.
    core_rows : int
        The most rows that a core other than the linear one trains on.
    anchor : bool
        Correct each fill by the readings at both ends of its gap. False is the published method.

    The other parameters are those of every imputer.
    """

    name = "correlation"
    has_bounds = True

    core: Any = "linear"
    threshold: float = 0.95
    step: float = 0.05
    min_threshold: float = 0.3
    min_inputs: int = 3
    max_inputs: int | None = None
    min_shared: int = 12
    core_rows: int = 250
    anchor: bool = True

    def check_options(self) -> None:
        super().check_options()
        check_flag("anchor", self.anchor)
        if not (hasattr(self.core, "fit") and hasattr(self.core, "predict")):
            check_choice("core", self.core, ("linear", *CORES))
        for name, least in (("threshold", 0), ("step", 0.001), ("min_threshold", 0)):
            value = getattr(self, name)
            if not (isinstance(value, Real) and least <= float(value) <= 1):
                raise ValueError(f"{name} must lie between {least} and 1, not {value!r}.")
        check_count("min_inputs", self.min_inputs)
        check_count("max_inputs", self.max_inputs, self.min_inputs, optional=True)
        check_count("min_shared", self.min_shared, FOLDS)
        check_count("core_rows", self.core_rows, FOLDS)
        if self._most_inputs() > MOST_INPUTS:
            raise ValueError(
                f"A gap can take up to {MOST_INPUTS} inputs, not {self._most_inputs()}."
            )

    def _most_inputs(self) -> int:
        return int(self.max_inputs or max(self.min_inputs, 6 if self.core == "linear" else 1))

    def _steps(self) -> Floats:
        last = min(self.min_threshold, self.threshold)
        thresholds = [*np.arange(self.threshold, last + 1e-9, -self.step).round(9), last]
        return np.array([*((r, self.min_inputs) for r in thresholds), (last, 1)], float)

    def _core(self, fitted: CorrelationFit) -> Core | None:
        if self.core == "linear":
            return None
        return Core(self.core, fitted.tiers.training.history, self.core_rows, fitted.seed)

    def _learn_from(self, table: StandardTable, work: WorkingTable) -> CorrelationFit:
        rules = self._steps(), self._most_inputs(), self.min_shared, self.anchor and table.ordered
        tiers = learn_tiers(table, work, *rules, self.n_jobs)
        return CorrelationFit(tiers, ending_of(work, len(table.columns)), self.draw_seed())

    def _estimate_from(
        self, fitted: CorrelationFit, table: StandardTable, work: WorkingTable, pieces: list[Ints]
    ) -> Fills:
        tiers = fitted.tiers
        is_one_site = not len(table.axis.seams)
        fills = fill_by_tiers(tiers, work, pieces, self._core(fitted), self.n_jobs, is_one_site)
        estimate = normal_fills(table.gaps, fills.values, fills.variances, self.level)
        estimate.per_gap = functools.partial(
            _inputs_of, fills, table.gaps[1], tiers.steps, tiers.training.neighbours, table.columns
        )
        return estimate

    def learn(self, table: StandardTable) -> CorrelationFit:
        return self._learn_from(table, working_table(table, self.n_jobs)[0])

    def estimate(self, fitted: CorrelationFit, table: StandardTable) -> Fills:
        return self._estimate_from(fitted, table, *working_table(table, self.n_jobs))

    def learn_and_estimate(self, table: StandardTable) -> tuple[CorrelationFit, Fills]:
        work, pieces = working_table(table, self.n_jobs)
        fitted = self._learn_from(table, work)
        return fitted, self._estimate_from(fitted, table, work, pieces)

    def tracker(self, fitted: CorrelationFit, table: StandardTable) -> Tracker:
        past = start_past(fitted.ending, table, self.level, self.anchor)
        if (core := self._core(fitted)) is None:
            return TierTracker(fitted.tiers, past)
        return CoreTracker(fitted.tiers, past, core)


def _inputs_of(
    fills: TierFills, columns: Ints, steps: Floats, neighbours: Ints, names: Sequence[Hashable]
) -> dict[str, Any]:
    """Each gap's tier, its inputs, and how many of those were fills themselves."""
    keys, which = np.unique(columns << KEY_SHIFT | fills.inputs, return_inverse=True)
    labels = [
        ", ".join(
            str(names[c]) for slot, c in enumerate(neighbours[key >> KEY_SHIFT]) if key >> slot & 1
        )
        for key in keys.tolist()
    ]
    return {
        "tier": np.append(steps[:, 0], np.nan)[fills.tier],
        "inputs": np.array(labels, object)[which],
        "filled_inputs": np.bitwise_count(fills.inputs) - fills.read_inputs,
    }
