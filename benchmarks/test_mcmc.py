"""MCMC beside R's norm, pooling beside mice, and the coverage of pooled intervals."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.test_kernels import best_time
from benchmarks.unordered_cases import TABLES, hide, run_r
from fastimpute import MCMCImputer, impute, pool
from fastimpute.methods.normal import learn_normal
from tests.reference.pooled_coverage import coverage

STEPS = 1000


@pytest.mark.parametrize("side", ["fastimpute", "R norm::da.norm"])
def test_speed(race, side):
    """Ours is the whole fill, with EM, R-hat, bounds and five tables. R's is the steps alone."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, 4)) @ rng.normal(size=(4, 20)) + rng.normal(size=(5000, 20))
    table = hide(pd.DataFrame(values), 0)
    work = "MCMC, 1,000 steps, 5,000 × 20, 10% missing"
    if side == "fastimpute":
        imputer = MCMCImputer(n_chains=4, burn_in=100, n_steps=150, random_state=0)
        assert imputer.n_chains * imputer.fit(table).n_iter_ == STEPS
        race(work, side, lambda: imputer.fit_transform(table))
        return
    script = (
        "s <- prelim.norm(as.matrix(x)); start <- em.norm(s, showits = FALSE); rngseed(1); "
        "invisible(da.norm(s, start, steps = 10)); "
        f"out <- data.frame(seconds = system.time(da.norm(s, start, steps = {STEPS}))[3])"
    )

    def seconds():
        return run_r("norm", script, table).seconds.item()

    race(work, side, seconds, target=20, aim=40, rounds=3, self_timed=True)


@pytest.mark.filterwarnings("ignore::fastimpute.FillWarning")
def test_most_cells_missing(figure):
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(1461, 3)).cumsum(axis=0) @ rng.normal(size=(3, 30))
    table = pd.DataFrame(walks + rng.normal(size=walks.shape))
    few, most = (
        best_time(lambda gappy=gappy: impute(gappy, "mcmc", random_state=0, n_jobs=1), 3)
        for gappy in (hide(table, 0, rate=0.3), hide(table, 0, rate=0.8))
    )
    work = "mcmc on 1,461 × 30 with 80% missing, against 30%"
    figure(work, f"{most / few:.1f} times as long", "at most 10, aim 3")


@pytest.mark.filterwarnings("ignore:Column .* is categorical")
def test_a_table_with_labels(figure):
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(3000, 3))
    table = pd.DataFrame(causes @ rng.normal(size=(3, 10)) + rng.normal(size=(3000, 10)))
    for k, labels in enumerate((2, 2, 3, 8, 9, 10, 13, 20)):  # some labels are very rare
        scores = causes @ rng.normal(size=(3, labels)) - 3 * np.log1p(np.arange(labels))
        table[10 + k] = pd.Categorical((scores + rng.gumbel(size=scores.shape)).argmax(axis=1))
    gappy = hide(table, 0, rate=0.2)
    seconds = best_time(lambda: impute(gappy, "mcmc", random_state=0, n_jobs=1), 2)
    figure("mcmc on 3,000 rows of 10 numbers and 8 labels, 20% missing", f"{seconds:.1f} s")


def test_em_agrees_with_norm(figure):
    table = hide(TABLES["wine"](), 0, rate=0.2)
    table = (table - table.mean()) / table.std()
    script = (
        "s <- prelim.norm(as.matrix(x)); "
        "fit <- getparam.norm(s, em.norm(s, showits = FALSE, criterion = 1e-10, maxits = 9999)); "
        "out <- rbind(fit$mu, fit$sigma)"
    )
    theirs = run_r("norm", script, table).to_numpy()
    ours = learn_normal(table.to_numpy(), ridge=0, max_iter=9999, tol=1e-11)
    apart = np.abs(np.vstack([ours.mean, ours.covariance]) - theirs).max()
    assert apart < 1e-6
    figure("EM against norm::em.norm on standardised wine, largest difference", f"{apart:.0e}")


def test_pooling_agrees_with_mice(figure):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"q": rng.normal(3, 0.2, 7), "u": rng.uniform(0.05, 0.1, 7)})
    script = (
        "out <- t(sapply(c(12, 200, Inf), function(n) unlist("
        "pool.scalar(x$q, x$u, n = n, k = 2)[c('qbar', 't', 'df', 'r', 'fmi')])))"
    )
    theirs = run_r("mice", script, table).to_numpy()
    pooled = [pool(table.q, table.u, n - 2) for n in (12, 200, np.inf)]
    ours = [(p.estimate, p.variance, p.df, p.relative_increase, p.fmi) for p in pooled]
    apart = np.abs(ours / theirs - 1).max()
    assert apart < 1e-12
    figure("pool against mice::pool.scalar, largest relative difference", f"{apart:.0e}")


@pytest.mark.parametrize(("method", "runs"), [("mcmc", 1000), ("missforest", 500)])
def test_pooled_intervals_cover(figure, method, runs):
    shares = coverage(
        lambda table, seed: (
            impute(table, method, n_imputations=10, random_state=seed, n_jobs=1).imputations
        ),
        pool,
        runs,
    )
    figure(
        f"Pooled 95% intervals from {method} that cover, {runs:,} simulations missing at random",
        "mean {:.1%}, slope {:.1%}".format(*shares),
        "93 to 97%",
    )
