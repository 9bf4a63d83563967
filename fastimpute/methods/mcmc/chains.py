"""Four chains of data augmentation, which the kernels advance together."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.normal.augmentation import (
    DrawSums,
    ObservedScatter,
    RowModels,
    augment,
    four_models,
    gap_moments,
)
from fastimpute.kernels.normal.conditional import row_model
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.simd import QUAD, aligned_zeros, whole_lanes
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.methods.normal import (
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
_BLOCKS_AT_ONCE = 8


def moments(gaps: ArrangedGaps, models: RowModels) -> Floats:
    """The means and variances (2, gaps, 4) under four models."""
    out = aligned_zeros(2, len(gaps.places), QUAD)
    run_tasks(lambda block: gap_moments(gaps.rows, *block, models, out), gaps.blocks)
    return out


class FourChains:
    """Chains that start at the row models H (up to 4, p, padded), and advance together.

    Under limits, their gaps start at their means under H.
    """

    def __init__(
        self, gaps: ArrangedGaps, H: Floats, limits: Floats, rng: np.random.Generator
    ) -> None:
        self.gaps, self.count, self.models = gaps, len(H), four_models(H)
        self.limits = limits if np.isfinite(limits).any() else limits[:0]
        self.fills = aligned_zeros(1 + bool(len(self.limits)), len(gaps.places), QUAD)
        if len(self.limits):
            self.fills[1] = moments(gaps, self.models)[0].clip(*limits[:, gaps.rows.columns, None])
        self.state = gaps.rows, self.limits, self.models, self.fills
        self.key, self.rng = int(rng.integers(2**62)), rng
        self.block_rngs = rng.spawn(len(gaps.blocks))

    def _sums(self) -> DrawSums:
        return DrawSums(*(aligned_zeros(*part.shape) for part in self.models))

    def draw_gaps(self) -> DrawSums:
        """Draw every gap once, in blocks of rows that threads share."""
        no_scatter, no_steps = ObservedScatter(np.empty((0, 0)), 0.0), np.empty((0, QUAD, 2, 0))
        whole = self._sums()

        def draw(k: int) -> DrawSums:
            sums, block, rng = self._sums(), self.gaps.blocks[k], self.block_rngs[k]
            augment(self.state, block, no_scatter, rng, self.key, sums, no_steps)
            return sums

        for some in chunks(len(self.gaps.blocks), _BLOCKS_AT_ONCE):
            for sums in run_tasks(draw, range(some.start, some.stop)):
                whole.C[:] += sums.C
                whole.G[:] += sums.G
        self.key += 2 * len(self.gaps.places)
        return whole

    def advance(self, scatter: ObservedScatter, steps: int) -> Floats:
        """Returns the traces of these steps, (chains, steps, 2, p)."""
        trace = np.empty((steps, QUAD, 2, len(self.models.H)))
        if len(blocks := self.gaps.blocks) == 1:
            augment(self.state, blocks[0], scatter, self.rng, self.key, self._sums(), trace)
            self.key += 2 * len(self.gaps.places) * steps
        else:
            for step in chunks(steps, 1):
                sums = self.draw_gaps()
                augment(self.state, (0, 0), scatter, self.rng, self.key, sums, trace[step])
        return trace.swapaxes(0, 1)[: self.count]

    def row_models(self) -> Floats:
        return self.models.H.swapaxes(0, 1)[: self.count].copy()


class Schedule(NamedTuple):
    """Each chain runs `burn_in` steps and then `n_steps`, which None extends until they agree."""

    n_chains: int = 4
    burn_in: int = 100
    n_steps: int | None = None
    n_kept: int = 1


class Sample(NamedTuple):
    """Draws of the row model H (draws, p, padded); R-hat per column; the steps of each chain."""

    models: Floats
    r_hat: Floats
    steps: int


def split_r_hat(traces: Floats) -> Floats:
    """Gelman and Rubin's R-hat of traces (chains, steps, ...), with each chain cut in two."""
    half = traces.shape[1] // 2
    halves = np.concatenate([traces[:, :half], traces[:, half : 2 * half]])
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    between = halves.mean(axis=1).var(axis=0, ddof=1)
    return np.asarray(np.sqrt((half - 1) / half + between / within))


class _Chains:
    def __init__(
        self, values: Floats, start: Normal, limits: Floats, count: int, seed: int
    ) -> None:
        n, p = values.shape
        gaps = ArrangedGaps(values, _BLOCK_WORK, for_sums=bool(np.isinf(limits).all()))
        observed = observed_products(values, gaps).copy()
        observed[p, p] = n
        observed[range(p), range(p)] += start.prior_scale
        # A column's regression on the others uses up p - 1 degrees of freedom. Unless they are
        # taken off, bounds are too narrow; but a Wishart draw needs more of them than columns.
        df = n - 1 + start.prior_rows - (p - 1) * (1 - crowding_of(values))
        self.scatter = ObservedScatter(observed, float(max(df, p + 1)))
        k = np.diff(gaps.rows.starts).astype(np.float64)
        work = k @ (k * k / 4 + 4 * whole_lanes(p + 1) + 100) + p**3 + 1000
        work += (len(k) - gaps.rows.first_sparse) * p**2
        self.at_once = max(int(_WORK_AT_ONCE / work), 1)
        rng = np.random.default_rng(seed)
        # Starts lie further apart than the posterior is wide, so agreement means something.
        errors = np.sqrt(start.covariance.diagonal() / (~np.isnan(values)).sum(axis=0))
        means = start.mean + 2 * errors * rng.standard_normal((count, p))
        H = np.array([row_model(mean, start.precision * 2 ** rng.uniform(-1, 1)) for mean in means])
        self.groups = [FourChains(gaps, H[some], limits, rng) for some in chunks(count, QUAD)]

    def run(self, steps: int, kept: int = 0) -> tuple[Floats, list[Floats]]:
        """Traces (chains, steps, 2, p), and H (chains, p, padded) at `kept` evenly spaced steps."""
        marks = {steps * (k + 1) // kept for k in range(kept)}
        traces = []
        models = []
        for start, stop in pairwise(sorted({*marks, *range(0, steps, self.at_once), steps})):
            traces.append(np.vstack([g.advance(self.scatter, stop - start) for g in self.groups]))
            if stop in marks:
                models.append(np.vstack([group.row_models() for group in self.groups]))
        return np.hstack(traces), models


def sample_posterior(
    values: Floats, start: Normal, limits: Floats, schedule: Schedule, seed: int
) -> Sample:
    """Run chains from around the EM fit `start`, with gaps kept within `limits` (2, columns).

    Any run of consecutive draws is spread over the chains.
    """
    chains = _Chains(with_readings(values), start, limits, schedule.n_chains, seed)
    wanted = max(schedule.n_kept, min(_KEPT, _KEPT_CELLS // (start.precision.size + 1)))
    kept = -(-wanted // schedule.n_chains)
    steps = schedule.n_steps or max(_FIRST_STEPS, 10 * kept)
    if schedule.burn_in:
        chains.run(schedule.burn_in)
    traces, models = chains.run(steps, min(kept, steps))
    for _ in range(0 if schedule.n_steps else _DOUBLINGS):
        if split_r_hat(traces).max(initial=1) < _GOOD_ENOUGH:
            break
        later_traces, later_models = chains.run(traces.shape[1], kept)
        traces = np.hstack([traces, later_traces])
        models = [*models, *later_models][1::2]
    r_hat = split_r_hat(traces).max(axis=0)
    return Sample(np.concatenate(models), r_hat, schedule.burn_in + traces.shape[1])


def posterior_fills(
    sample: Sample, values: Floats, limits: Floats, n_draws: int, seed: int
) -> tuple[Floats, Floats, Floats]:
    """The posterior mean and variance of each NaN, row by row, and draws (n_draws, gaps).

    Only the draws heed the limits.
    """
    gaps, count = ArrangedGaps(values, _BLOCK_WORK), len(sample.models)
    shift, squares = np.zeros((2, len(gaps.places)))
    for some in chunks(count, QUAD):
        means, variances = moments(gaps, four_models(sample.models[some]))
        if some.start == 0:
            first = means[:, :1].copy()  # a centre for the sums, against cancellation
        used = (np.arange(QUAD) < some.stop - some.start) / count
        means -= first
        shift += means @ used
        squares += (variances + means * means) @ used
    mean, variance = first[:, 0] + shift, squares - shift**2
    # An odd stride moves on through the chains as well as along them.
    chosen = np.arange(n_draws) * (max(count // max(n_draws, 1) - 1, 0) | 1) % count
    draws = np.empty((n_draws, len(mean)))
    rng = np.random.default_rng([seed, 1])
    for some in chunks(n_draws, QUAD):
        chains = FourChains(gaps, sample.models[chosen[some]], limits, rng)
        for _ in range(_SETTLING if len(chains.limits) else 1):
            chains.draw_gaps()
        draws[some] = chains.fills[0].T[: chains.count]
    return gaps.in_row_order(mean), gaps.in_row_order(variance), gaps.in_row_order(draws)


def misfit_variance(sample: Sample, values: Floats, fills: Floats) -> Floats:
    """Per column, the model's mean squared error on these readings, less the variance it states."""
    H, read, X = sample.models.mean(axis=0), ~np.isnan(values), values.copy()
    X[~read], p = fills, len(H)
    claimed = -1 / H.diagonal()
    errors = (X @ H[:, :p] + H[:, p]) * claimed
    excess = np.sum(errors**2 - claimed, axis=0, where=read)
    return np.asarray(excess.clip(0) / (read.sum(axis=0) + 1))
