"""Markov chains over the parameters of a normal model, and the fills that their draws imply."""

from functools import partial
from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.normal.augmentation import Posterior, augment
from fastimpute.kernels.normal.conditional import aligned_zeros, padded, row_model, workspace
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.threads import chunks, run_tasks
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


class _Chain:
    """A chain's state. Under limits, its gaps start at their means under H."""

    def __init__(
        self, gaps: ArrangedGaps, H: Floats, limits: Floats, rng: np.random.Generator
    ) -> None:
        self.gaps, self.H, self.rng = gaps, H, rng
        self.fills, self.limits = np.empty((2, len(gaps.places))), limits[:0]
        if np.isfinite(limits).any():
            self.fills[1] = gaps.expect(H)[0][0].clip(*limits[:, gaps.rows.columns])
            self.limits = limits
        self.sums, self.room = aligned_zeros(2, H.shape[1], H.shape[1]), workspace(len(H))

    def advance(self, block: tuple[int, int], posterior: Posterior, trace: Floats) -> None:
        state = self.H, self.fills, self.sums, self.room
        augment(self.gaps.rows, *block, posterior, self.limits, self.rng, *state, trace)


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
        (n, p), gaps, observed = (
            values.shape,
            ArrangedGaps(values, n_jobs),
            observed_products(values),
        )
        observed[range(p), range(p)] += start.prior_scale
        # A column's regression on the others uses up p - 1 degrees of freedom. Unless they are
        # taken off, bounds are too narrow; but a Wishart draw needs more of them than columns.
        df = n - 1 + start.prior_rows - (p - 1) * (1 - crowding_of(values))
        self.posterior = Posterior(observed, float(max(df, p + 1)))
        k = np.diff(gaps.rows.starts).astype(np.float64)
        work = k @ (k * k / 4 + 4 * padded(p) + 100) + p**3 + 1000
        self.gaps, self.at_once, self.n_jobs = gaps, max(int(_WORK_AT_ONCE / work), 1), n_jobs
        self.work, self.chains = work, []
        # Starts lie further apart than the posterior is wide, so agreement means something.
        errors = np.sqrt(start.covariance.diagonal() / (~np.isnan(values)).sum(axis=0))
        for rng in np.random.Generator(np.random.SFC64(seed)).spawn(count):
            mean = start.mean + 2 * errors * rng.standard_normal(p)
            H = row_model(mean, start.precision * 2 ** rng.uniform(-1, 1))
            self.chains.append(_Chain(gaps, H, limits, rng))

    def run(self, steps: int, kept: int = 0) -> tuple[Floats, Floats]:
        """Traces (chains, steps, 2, p), and H at `kept` evenly spaced steps (kept, chains, ...)."""
        H = self.chains[0].H
        traces = np.empty((len(self.chains), steps, 2, len(H)))
        models = np.empty((kept, len(self.chains), *H.shape))
        marks = {steps * (k + 1) // kept: k for k in range(kept)}
        *early, last = self.gaps.blocks
        n_jobs = self.n_jobs if steps * self.work > 2e6 else 1

        def advance(c: int, span: slice) -> None:
            chain, start = self.chains[c], span.start
            for stop in sorted({span.stop, *(m for m in marks if start < m < span.stop)}):
                chain.advance(last, self.posterior, traces[c, start:stop])
                if stop in marks:
                    models[marks[stop], c] = chain.H
                start = stop

        for span in chunks(steps, 1 if early else self.at_once):
            for block in early:  # one step of a large table is too long for one call
                task = partial(
                    _Chain.advance, block=block, posterior=self.posterior, trace=traces[0, :0]
                )
                run_tasks(task, self.chains, n_jobs)
            run_tasks(partial(advance, span=span), range(len(self.chains)), n_jobs)
        return traces, models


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
    chains.run(done := schedule.burn_in)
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
    gaps, count = ArrangedGaps(values, n_jobs), len(sample.models)
    mean, scatter = np.zeros((2, len(gaps.places)))
    for seen, H in enumerate(sample.models, start=1):
        own_mean, own_variance = gaps.expect(H)[0]
        step = own_mean - mean
        mean += step / seen
        scatter += own_variance + step * (own_mean - mean)
    draws, p = np.empty((n_draws, len(mean))), values.shape[1]
    unused, no_steps = Posterior(np.empty((0, 0)), 0.0), np.empty((0, 2, p))
    # An odd stride moves on through the chains as well as along them.
    stride = max(count // max(n_draws, 1) - 1, 0) | 1
    for m, rng in enumerate(np.random.default_rng([seed, 1]).spawn(n_draws)):
        chain = _Chain(gaps, sample.models[m * stride % count].copy(), limits, rng)
        for block in gaps.blocks * (_SETTLING if len(chain.limits) else 1):
            chain.advance(block, unused, no_steps)
        draws[m] = chain.fills[0]
    return gaps.in_row_order(mean), gaps.in_row_order(scatter / count), gaps.in_row_order(draws)


def misfit_variance(sample: Sample, values: Floats, fills: Floats) -> Floats:
    """Per column, by how much the model's squared error on these readings exceeds its own claim."""
    H, read, X = sample.models.mean(axis=0), ~np.isnan(values), values.copy()
    X[~read], p = fills, len(H)
    claimed = -1 / H.diagonal()
    errors = (X @ H[:, :p] + H[:, p]) * claimed
    excess = np.sum(errors**2 - claimed, axis=0, where=read)
    return np.asarray(excess.clip(0) / (read.sum(axis=0) + 1))
