"""Markov chains over the parameters of a normal model, and the fills that their draws imply."""

from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.normal.augmentation import Posterior
from fastimpute.kernels.normal.conditional import padded, row_model
from fastimpute.kernels.normal.gap_draws import (
    four_models,
)
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.simd.quads import QUAD
from fastimpute.kernels.threads import chunks
from fastimpute.models.four_chains import FourChains, moments
from fastimpute.models.normal import (
    ArrangedGaps,
    Normal,
    crowding_of,
    observed_products,
    with_readings,
)

CONVERGED_BELOW = 1.1
_GOOD_ENOUGH, _FIRST_STEPS, _DOUBLINGS = 1.05, 150, 4
_KEPT, _KEPT_CELLS = 48, 10_000_000
_WORK_AT_ONCE = 2e8
_BLOCK_WORK = 2e7
_SETTLING = 30


class Schedule(NamedTuple):
    """Each chain runs `burn_in` steps and then `n_steps`, which None extends until they agree."""

    n_chains: int = 4
    burn_in: int = 100
    n_steps: int | None = None
    n_kept: int = 1


class Sample(NamedTuple):
    """Draws of the row model H (draws, p, padded); R-hat per column; the steps of each chain."""

    models: Annotated[Floats, "_ variables variables//8*8+8"]
    r_hat: Annotated[Floats, "variables"]
    steps: int


def split_r_hat(traces: Floats) -> Floats:
    """Gelman and Rubin's R-hat of traces (chains, steps, ...), with each chain cut in two."""
    half = traces.shape[1] // 2
    halves = np.concatenate([traces[:, :half], traces[:, half : 2 * half]])
    within, between = (
        halves.var(axis=1, ddof=1).mean(axis=0),
        halves.mean(axis=1).var(axis=0, ddof=1),
    )
    return np.asarray(np.sqrt((half - 1) / half + between / within))


class _Chains:
    def __init__(
        self,
        values: Floats,
        start: Normal,
        limits: Floats,
        count: int,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        (n, p), observed = values.shape, observed_products(values)
        gaps = ArrangedGaps(values, n_jobs, _BLOCK_WORK)
        observed[range(p), range(p)] += start.prior_scale
        # A column's regression on the others uses up p - 1 degrees of freedom. Unless they are
        # taken off, bounds are too narrow; but a Wishart draw needs more of them than columns.
        df = n - 1 + start.prior_rows - (p - 1) * (1 - crowding_of(values))
        self.posterior = Posterior(observed, float(max(df, p + 1)))
        k = np.diff(gaps.rows.starts).astype(np.float64)
        work = k @ (k * k / 4 + 4 * padded(p) + 100) + p**3 + 1000
        self.at_once, rng = max(int(_WORK_AT_ONCE / work), 1), np.random.default_rng(seed)
        # Starts lie further apart than the posterior is wide, so agreement means something.
        errors = np.sqrt(start.covariance.diagonal() / (~np.isnan(values)).sum(axis=0))
        means = start.mean + 2 * errors * rng.standard_normal((count, p))
        H = np.array([row_model(mean, start.precision * 2 ** rng.uniform(-1, 1)) for mean in means])
        self.groups = [FourChains(gaps, H[some], limits, rng) for some in chunks(count, QUAD)]

    def run(self, steps: int, kept: int = 0) -> tuple[Floats, list[Floats]]:
        """Traces (chains, steps, 2, p), and H (chains, p, padded) at `kept` evenly spaced steps."""
        marks, traces, models = {steps * (k + 1) // kept for k in range(kept)}, [], []
        for start, stop in pairwise(sorted({*marks, *range(0, steps, self.at_once), steps})):
            traces.append(np.vstack([g.advance(self.posterior, stop - start) for g in self.groups]))
            if stop in marks:
                models.append(np.vstack([group.row_models() for group in self.groups]))
        return np.hstack(traces), models


def sample_posterior(
    values: Floats,
    start: Normal,
    limits: Floats,
    schedule: Schedule,
    seed: int,
    n_jobs: int | None = None,
) -> Sample:
    """Run chains from around the EM fit `start`, with gaps kept within `limits` (2, columns).

    Any run of consecutive draws is spread over the chains.
    """
    chains = _Chains(with_readings(values), start, limits, schedule.n_chains, seed, n_jobs)
    wanted = max(schedule.n_kept, min(_KEPT, _KEPT_CELLS // (start.precision.size + 1)))
    kept = -(-wanted // schedule.n_chains)
    steps = schedule.n_steps or max(_FIRST_STEPS, 10 * kept)
    if done := schedule.burn_in:
        chains.run(done)
    for _ in range(1 if schedule.n_steps else 1 + _DOUBLINGS):
        traces, models = chains.run(steps, min(kept, steps))
        r_hat, done, steps = split_r_hat(traces).max(axis=0), done + steps, 2 * steps
        if r_hat.max(initial=1) < _GOOD_ENOUGH:
            break
    return Sample(np.concatenate(models), r_hat, done)


def posterior_fills(
    sample: Sample,
    values: Floats,
    limits: Floats,
    n_draws: int,
    seed: int,
    n_jobs: int | None = None,
) -> tuple[Floats, Floats, Floats]:
    """The posterior mean and variance of each NaN, row by row, and draws (n_draws, gaps).

    Only the draws heed the limits.
    """
    gaps, count = ArrangedGaps(values, n_jobs, _BLOCK_WORK), len(sample.models)
    shift, squares = np.zeros((2, len(gaps.places)))
    for some in chunks(count, QUAD):
        means, variances = moments(gaps, four_models(sample.models[some]))
        if some.start == 0:
            first = means[:, :1].copy()  # sums about it keep their precision
        used = (np.arange(QUAD) < some.stop - some.start) / count
        means -= first
        shift += means @ used
        squares += (variances + means * means) @ used
    mean, variance = first[:, 0] + shift, squares - shift**2
    # An odd stride moves on through the chains as well as along them.
    chosen = np.arange(n_draws) * (max(count // max(n_draws, 1) - 1, 0) | 1) % count
    draws, rng = np.empty((n_draws, len(mean))), np.random.default_rng([seed, 1])
    for some in chunks(n_draws, QUAD):
        chains = FourChains(gaps, sample.models[chosen[some]], limits, rng)
        for _ in range(_SETTLING if len(chains.limits) else 1):
            chains.draw_gaps()
        draws[some] = chains.fills[0].T[: chains.count]
    return gaps.in_row_order(mean), gaps.in_row_order(variance), gaps.in_row_order(draws)


def misfit_variance(sample: Sample, values: Floats, fills: Floats) -> Floats:
    """Per column, by how much the model's squared error on these readings exceeds its own claim."""
    H, read, X = sample.models.mean(axis=0), ~np.isnan(values), values.copy()
    X[~read], p = fills, len(H)
    claimed = -1 / H.diagonal()
    errors = (X @ H[:, :p] + H[:, p]) * claimed
    excess = np.sum(errors**2 - claimed, axis=0, where=read)
    return np.asarray(excess.clip(0) / (read.sum(axis=0) + 1))
