"""Iterated partial least squares: each sensor is regressed on its environment."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real

from fastimpute.kernels.anchored.pls_rounds import BY_PRESS, BY_Q2, Rules
from fastimpute.kernels.anchored.working import WorkingTable
from fastimpute.kernels.policy import Ints
from fastimpute.methods.anchored.iterated_pls import (
    DIAGNOSTICS,
    IteratedPLS,
    fill_by_pls,
    learn_pls,
    with_factors,
)
from fastimpute.methods.anchored.trackers import PLSTracker, start_past
from fastimpute.methods.anchored.working import ending_of, working_table
from fastimpute.methods.base import FillMethod, Tracker
from fastimpute.methods.factors import Factors, learn_factors
from fastimpute.options import check_choice, check_count, check_flag
from fastimpute.tables.fills import Fills, normal_fills
from fastimpute.tables.table import StandardTable

_COMPONENT_RULES = {"auto": BY_PRESS, "q2": BY_Q2}
_NEIGHBOURS = 12


@dataclass(frozen=True)
class PLSModels:
    """Each column's model, and the last rows of the fit, from which a stream starts."""

    pls: IteratedPLS
    ending: WorkingTable


@dataclass(kw_only=True, repr=False, eq=False)
class PLS(FillMethod[PLSModels]):
    """Fill sensors from water level, weather, season and time, or else from other sensors.

    `result.sensors` gives each model's `components`, `rounds`, `r2` on real readings and
    `r2_held_out`.

    Parameters
    ----------
    n_components : "auto", "q2" or int
        "auto" takes the lowest error on held-out stretches. "q2", the published rule, adds
        components while their cross-validity is at least 0.0975.
    max_rounds : int
        Refits on the filled series, the first fit included; 1 is plain PLS.
    rounds : "checked" or "published"
        "checked" keeps a round only if it does not raise the held-out error. "published" keeps
        every round, and lets the fills count toward `target_r2`.
    target_r2 : float
        Rounds stop at this R², or when the fills settle.
    anchor : bool
        Correct each fill by the readings at both ends of its gap. False is the published method.
    neighbours : int, optional
        Other sensors to take as inputs: by default none if there are `drivers`, else 12.
    water_level : column label, optional
        The driver to raise to the fourth power. By default the one named like a level, or else
        each that is not named like weather.

    The other parameters are those of every imputer.
    """

    name = "pls"
    has_bounds = True

    n_components: int | str = "auto"
    max_rounds: int = 10
    rounds: str = "checked"
    target_r2: float = 0.95
    anchor: bool = True
    neighbours: int | None = None
    water_level: Hashable | None = None

    def check_options(self) -> None:
        super().check_options()
        check_flag("anchor", self.anchor)
        if isinstance(self.n_components, str):
            check_choice("n_components", self.n_components, tuple(_COMPONENT_RULES))
        else:
            check_count("n_components", self.n_components)
        check_count("max_rounds", self.max_rounds)
        check_choice("rounds", self.rounds, ("checked", "published"))
        check_count("neighbours", self.neighbours, 0, optional=True)
        if not (isinstance(self.target_r2, Real) and 0 <= float(self.target_r2) <= 1):
            raise ValueError(f"target_r2 must lie between 0 and 1, not {self.target_r2!r}.")

    def _work(self, table: StandardTable, factors: Factors) -> tuple[WorkingTable, list[Ints]]:
        work, pieces = working_table(table, self.n_jobs)
        return with_factors(work, factors, table.axis), pieces

    def _fit_models(self, table: StandardTable) -> tuple[PLSModels, WorkingTable, list[Ints]]:
        factors = learn_factors(table, self.water_level)[0]
        work, pieces = self._work(table, factors)
        if isinstance(self.n_components, str):
            components = _COMPONENT_RULES[self.n_components]
        else:
            components = int(min(self.n_components, work.values.shape[1]))
        checked, neighbours = self.rounds == "checked", self.neighbours
        rules = Rules(components, int(self.max_rounds), float(self.target_r2), checked)
        if neighbours is None:
            neighbours = 0 if table.is_driver.any() else _NEIGHBOURS
        anchor = bool(self.anchor and table.ordered)
        pls = learn_pls(table, work, factors, neighbours, rules, anchor, self.n_jobs)
        return PLSModels(pls, ending_of(work, len(table.columns))), work, pieces

    def _fill(
        self, fitted: PLSModels, table: StandardTable, work: WorkingTable, pieces: list[Ints]
    ) -> Fills:
        values, variances = fill_by_pls(fitted.pls, work, pieces, table.axis, self.n_jobs)
        estimate = normal_fills(table.gaps, values, variances, self.level)
        shown = DIAGNOSTICS if self.rounds == "published" else DIAGNOSTICS[:-1]
        estimate.per_column = dict(zip(shown, fitted.pls.diagnostics.T, strict=False))
        return estimate

    def learn(self, table: StandardTable) -> PLSModels:
        return self._fit_models(table)[0]

    def estimate(self, fitted: PLSModels, table: StandardTable) -> Fills:
        return self._fill(fitted, table, *self._work(table, fitted.pls.factors))

    def learn_and_estimate(self, table: StandardTable) -> tuple[PLSModels, Fills]:
        fitted, work, pieces = self._fit_models(table)
        return fitted, self._fill(fitted, table, work, pieces)

    def tracker(self, fitted: PLSModels, table: StandardTable) -> Tracker:
        return PLSTracker(fitted.pls, start_past(fitted.ending, table, self.level, self.anchor))
