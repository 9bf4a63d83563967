"""Multiple imputation by data augmentation under a multivariate normal model."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from numbers import Real
from typing import Annotated, Any, Self

import numpy as np

from fastimpute.engine.notes import warn_of
from fastimpute.imputers.base import Imputer
from fastimpute.kernels.policy import Floats, as_array
from fastimpute.methods.fallback import fall_back_in_blank_rows, follows_row_order
from fastimpute.methods.mcmc.chains import (
    CONVERGED_BELOW,
    Sample,
    Schedule,
    misfit_variance,
    posterior_fills,
    sample_posterior,
)
from fastimpute.methods.normal import Indicators, drift_variance, learn_indicators, learn_normal
from fastimpute.methods.remoteness import Extent, extent_of
from fastimpute.options import check_count
from fastimpute.tables.normal import normal_quantile, truncated_normal
from fastimpute.tables.table import Estimate, StandardTable

MOST_COLUMNS = 1000


@dataclass(kw_only=True, repr=False, eq=False)
class MCMCImputer(Imputer):
    """Chains that start from EM, then draw the gaps and the normal's parameters in turn.

    `result.filled` is the posterior mean, and `result.imputations` the completed tables, to be
    analysed one by one and combined by `fastimpute.pool`. `result.sensors` has each column's
    `r_hat`. A label column enters as 0/1 indicators, and a missing label becomes the one whose
    indicator is highest.

    Parameters
    ----------
    n_imputations : int
        Completed tables to draw. A series gets none: use `auto` for that.
    n_chains, burn_in, n_steps : int
        Each chain drops `burn_in` steps, and keeps evenly spaced draws from the next `n_steps`.
        By default that is 150, doubled up to four times while the chains disagree.
    limits : (low, high), or a mapping of columns to such pairs, optional
        Physical limits for fills, bounds and draws. None leaves an end open.
    ridge : float, optional
        The prior, as a number of rows of uncorrelated columns. By default it is learnt, and
        matters only where a column has few readings for the table's width.

    Attributes
    ----------
    n_iter_ : the steps that each chain ran
    r_hat_ : the split R-hat of each column's mean or residual variance, whichever is worse
    converged_ : whether all are below 1.1; if not, `fit` and every fill warn
    em_mean_, em_covariance_ : the EM estimates for the numeric columns that vary, in their units

    Examples
    --------
    >>> from fastimpute import samples
    >>> imputer = MCMCImputer(n_imputations=20, limits=(0, None), random_state=0)
    >>> len(imputer.fit_impute(samples.outburst(gaps=True)).imputations)
    20
    """

    method = "mcmc"
    has_bounds = True
    uses_axis = False
    uses_labels = True

    indicators_: Indicators = field(init=False)
    sample_: Annotated[Sample, "variables = len(indicators_.origin)"] = field(init=False)
    seed_: Annotated[int, "0 <= ."] = field(init=False)
    extent_: Extent = field(init=False)
    drift_: Annotated[Floats, "columns"] = field(init=False)
    usual_error_: Annotated[Floats, "columns"] = field(init=False)
    r_hat_: dict[Hashable, float] = field(init=False)
    n_iter_: int = field(init=False)
    converged_: bool = field(init=False)
    em_mean_: Annotated[Floats, "numbers"] = field(init=False)
    em_covariance_: Annotated[Floats, "numbers numbers"] = field(init=False)

    n_imputations: int = 5
    n_chains: int = 4
    burn_in: int = 100
    n_steps: int | None = None
    ridge: float | None = None

    def _check_options(self) -> None:
        check_count("n_imputations", self.n_imputations)
        check_count("n_chains", self.n_chains)
        check_count("burn_in", self.burn_in, least=0)
        fewest = max(4, -(-self.n_imputations // self.n_chains))
        check_count("n_steps", self.n_steps, least=fewest, optional=True)
        ridge = 0 if self.ridge is None else self.ridge
        if not isinstance(ridge, Real) or not 0 <= float(ridge) < np.inf:
            raise ValueError(f"ridge must be a number of rows, 0 or more, not {ridge!r}.")

    def _learn(self, table: StandardTable) -> None:
        self.indicators_ = indicators = learn_indicators(table.values, table.n_labels)
        if len(indicators.origin) > MOST_COLUMNS:
            raise ValueError(
                f"mcmc takes up to {MOST_COLUMNS:,} columns, counting one for each label, and this "
                f"table has {len(indicators.origin):,}. Leave some out, or use 'auto'."
            )
        wide, self.seed_ = indicators.widen(table.values), self._draw_seed()
        start = learn_normal(wide, self.ridge, n_jobs=self.n_jobs)
        schedule = Schedule(self.n_chains, self.burn_in, self.n_steps, self.n_imputations)
        limits = as_array(table.limits[:, indicators.origin])
        self.sample_ = sample_posterior(wide, start, limits, schedule, self.seed_, self.n_jobs)
        r_hat = np.ones(len(table.columns))
        np.maximum.at(r_hat, indicators.origin, self.sample_.r_hat)
        self.r_hat_ = dict(zip(table.columns, r_hat.tolist(), strict=True))
        self.n_iter_, self.converged_ = self.sample_.steps, bool(r_hat.max() < CONVERGED_BELOW)
        numbers, scale = indicators.code < 0, table.scale[table.n_labels == 0]
        self.extent_ = extent_of(table)
        self.drift_, self.usual_error_ = np.zeros((2, len(table.columns)))
        if len(table.columns) > 1:
            self.usual_error_[table.n_labels == 0] = start.precision.diagonal()[numbers] ** -0.5
        if (in_order := follows_row_order(table)).any():
            self.drift_[table.n_labels == 0] = drift_variance(start, wide)[numbers]
            self.drift_ *= in_order
        self.em_mean_ = table.center[table.n_labels == 0] + scale * start.mean[numbers]
        self.em_covariance_ = start.covariance[np.ix_(numbers, numbers)] * np.outer(scale, scale)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from X (rows, columns), whose gaps are NaN. `y` is ignored."""
        warn_of(super().fit(X)._convergence_notes())
        return self

    def _convergence_notes(self) -> list[str]:
        if getattr(self, "converged_", True):
            return []
        worst = max(self.r_hat_, key=self.r_hat_.__getitem__)
        return [
            f"The chains have not converged after {self.n_iter_} steps: R-hat is "
            f"{self.r_hat_[worst]:.2f} for column {worst!r}, not below {CONVERGED_BELOW}. "
            "Raise n_steps or ridge, or leave out columns with few readings."
        ]

    def _model_notes(self, table: StandardTable) -> list[str]:
        """Where a normal model suits the table badly."""
        columns, names = table.gaps[1], table.columns
        return [
            f"Column {names[j]!r} is categorical. mcmc treats its labels as 0/1 indicators and "
            "picks the highest, which is rough; 'missforest' models labels directly."
            for j in np.unique(columns[table.n_labels[columns] > 1])
        ]

    def _estimate(self, table: StandardTable) -> Estimate:
        indicators, values, columns = self.indicators_, table.values, table.gaps[1]
        limits = as_array(table.limits[:, indicators.origin])
        wide, drift = indicators.widen(values), self.drift_.copy()
        refusal = self.extent_.refusal_to_draw(table, self.method)
        n_draws = 0 if refusal else self.n_imputations
        mean, variance, draws = posterior_fills(
            self.sample_, wide, limits, n_draws, self.seed_, self.n_jobs
        )
        if drift.any():  # later rows of a series can stray further than any block at fit did
            misfit = misfit_variance(self.sample_, wide, mean)[indicators.code < 0]
            drift[table.n_labels == 0] = np.maximum(drift[table.n_labels == 0], misfit)
        mean = indicators.narrow(values, mean)
        drift = drift[columns] * self.extent_.remoteness(table)
        sd = np.sqrt(indicators.narrow(values, variance, choose=False) + drift)
        margin, (low, high) = normal_quantile(self.level) * sd, table.limits[:, columns]
        lower, upper, cut = mean - margin, mean + margin, np.isfinite(low) | np.isfinite(high)
        mean[cut], lower[cut], upper[cut] = truncated_normal(
            mean[cut], sd[cut], low[cut], high[cut], self.level
        )
        estimate = Estimate(
            mean,
            lower,
            upper,
            draws=None if refusal else np.array([indicators.narrow(values, one) for one in draws]),
            no_draws=refusal,
            per_column={"r_hat": list(self.r_hat_.values())},
            notes=self._convergence_notes() + self._model_notes(table),
        )
        return fall_back_in_blank_rows(
            estimate, table, self.schema_, self.level, usual_error=self.usual_error_
        )
