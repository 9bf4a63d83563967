"""Multiple imputation by data augmentation under a multivariate normal model."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real

import numpy as np

from fastimpute.kernels.policy import Floats, as_array
from fastimpute.methods.base import FillMethod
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
from fastimpute.tables.fills import Fills
from fastimpute.tables.normal import normal_quantile, truncated_normal
from fastimpute.tables.table import StandardTable

MOST_COLUMNS = 1000
_LABEL_NOTE = (
    "Column {!r} is categorical. mcmc treats its labels as 0/1 indicators and picks the highest, "
    "which is rough; 'missforest' models labels directly."
)


@dataclass(frozen=True)
class MCMCFit:
    """The posterior `sample`, and what a series adds to the errors: each column's `drift`
    variance far from readings, and its `usual_error` given the rest of its row.
    """

    indicators: Indicators
    sample: Sample
    seed: int
    extent: Extent
    drift: Floats
    usual_error: Floats
    r_hat: dict[Hashable, float]
    n_iter: int
    converged: bool
    em_mean: Floats
    em_covariance: Floats


@dataclass(kw_only=True, repr=False, eq=False)
class MCMC(FillMethod[MCMCFit]):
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
    >>> from fastimpute import MCMCImputer, samples
    >>> imputer = MCMCImputer(n_imputations=20, limits=(0, None), random_state=0)
    >>> len(imputer.fit_impute(samples.outburst(gaps=True)).imputations)
    20
    """

    name = "mcmc"
    has_bounds = True
    uses_axis = False
    uses_labels = True
    shown = ("r_hat", "n_iter", "converged", "em_mean", "em_covariance")

    n_imputations: int = 5
    n_chains: int = 4
    burn_in: int = 100
    n_steps: int | None = None
    ridge: float | None = None

    def check_options(self) -> None:
        super().check_options()
        check_count("n_imputations", self.n_imputations)
        check_count("n_chains", self.n_chains)
        check_count("burn_in", self.burn_in, least=0)
        fewest = max(4, -(-self.n_imputations // self.n_chains))
        check_count("n_steps", self.n_steps, least=fewest, optional=True)
        ridge = 0 if self.ridge is None else self.ridge
        if not isinstance(ridge, Real) or not 0 <= float(ridge) < np.inf:
            raise ValueError(f"ridge must be a number of rows, 0 or more, not {ridge!r}.")

    def learn(self, table: StandardTable) -> MCMCFit:
        indicators = learn_indicators(table.values, table.n_labels)
        if len(indicators.origin) > MOST_COLUMNS:
            raise ValueError(
                f"mcmc takes up to {MOST_COLUMNS:,} columns, counting one for each label, and this "
                f"table has {len(indicators.origin):,}. Leave some out, or use 'auto'."
            )
        wide, seed = indicators.widen(table.values), self.draw_seed()
        start = learn_normal(wide, self.ridge)
        schedule = Schedule(self.n_chains, self.burn_in, self.n_steps, self.n_imputations)
        limits = as_array(table.limits[:, indicators.origin])
        sample = sample_posterior(wide, start, limits, schedule, seed)

        r_hat = np.ones(len(table.columns))
        np.maximum.at(r_hat, indicators.origin, sample.r_hat)
        numbers, is_number = indicators.code < 0, table.n_labels == 0
        scale = table.scale[is_number]
        drift, usual_error = np.zeros((2, len(table.columns)))
        if len(table.columns) > 1:
            usual_error[is_number] = start.precision.diagonal()[numbers] ** -0.5
        if (in_order := follows_row_order(table)).any():
            drift[is_number] = drift_variance(start, wide)[numbers]
            drift *= in_order
        return MCMCFit(
            indicators=indicators,
            sample=sample,
            seed=seed,
            extent=extent_of(table),
            drift=drift,
            usual_error=usual_error,
            r_hat=dict(zip(table.columns, r_hat.tolist(), strict=True)),
            n_iter=sample.steps,
            converged=bool(r_hat.max() < CONVERGED_BELOW),
            em_mean=table.center[is_number] + scale * start.mean[numbers],
            em_covariance=start.covariance[np.ix_(numbers, numbers)] * np.outer(scale, scale),
        )

    def warnings(self, fitted: MCMCFit) -> list[str]:
        if fitted.converged:
            return []
        worst = max(fitted.r_hat, key=fitted.r_hat.__getitem__)
        return [
            f"The chains have not converged after {fitted.n_iter} steps: R-hat is "
            f"{fitted.r_hat[worst]:.2f} for column {worst!r}, not below {CONVERGED_BELOW}. "
            "Raise n_steps or ridge, or leave out columns with few readings."
        ]

    def estimate(self, fitted: MCMCFit, table: StandardTable) -> Fills:
        indicators, values, columns = fitted.indicators, table.values, table.gaps[1]
        limits = as_array(table.limits[:, indicators.origin])
        wide, drift = indicators.widen(values), fitted.drift.copy()
        refusal = fitted.extent.refusal_to_draw(table, self.name)
        n_draws = 0 if refusal else self.n_imputations
        mean, variance, draws = posterior_fills(fitted.sample, wide, limits, n_draws, fitted.seed)
        if drift.any():  # later rows of a series can stray further than any block at fit did
            misfit = misfit_variance(fitted.sample, wide, mean)[indicators.code < 0]
            drift[table.n_labels == 0] = np.maximum(drift[table.n_labels == 0], misfit)
        mean = indicators.narrow(values, mean)
        drift = drift[columns] * fitted.extent.remoteness(table)
        sd = np.sqrt(indicators.narrow(values, variance, choose=False) + drift)
        margin, (low, high) = normal_quantile(self.level) * sd, table.limits[:, columns]
        lower, upper, cut = mean - margin, mean + margin, np.isfinite(low) | np.isfinite(high)
        mean[cut], lower[cut], upper[cut] = truncated_normal(
            mean[cut], sd[cut], low[cut], high[cut], self.level
        )
        labelled = np.unique(columns[table.n_labels[columns] > 1])
        estimate = Fills(
            *table.gaps,
            mean,
            lower,
            upper,
            draws=None if refusal else np.array([indicators.narrow(values, one) for one in draws]),
            no_draws=refusal,
            per_column={"r_hat": list(fitted.r_hat.values())},
            notes=[_LABEL_NOTE.format(table.columns[j]) for j in labelled],
        )
        return fall_back_in_blank_rows(estimate, table, self.level, usual_error=fitted.usual_error)
