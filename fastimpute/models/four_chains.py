"""Four chains of data augmentation, which the kernels advance together."""

import numpy as np

from fastimpute.kernels.normal.augmentation import Posterior, augment
from fastimpute.kernels.normal.conditional import aligned_zeros
from fastimpute.kernels.normal.gap_draws import (
    RowModels,
    Sums,
    factor_room,
    four_models,
    gap_moments,
)
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.simd.quads import QUAD
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.models.normal import (
    ArrangedGaps,
)

_BLOCKS_AT_ONCE = 8


def moments(gaps: ArrangedGaps, models: RowModels) -> Floats:
    """The means and variances (2, gaps, 4) under four models."""
    out, p = aligned_zeros(2, len(gaps.places), QUAD), len(models.H)
    run_tasks(
        lambda block: gap_moments(gaps.rows, *block, models, out, factor_room(p)),
        gaps.blocks,
        gaps.n_jobs,
    )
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
        self.key, self.rng = int(rng.integers(2**62)), rng
        self.block_rngs = rng.spawn(len(gaps.blocks))

    def _sums(self) -> Sums:
        return Sums(*(aligned_zeros(*part.shape) for part in self.models))

    def _augment(
        self,
        block: tuple[int, int],
        posterior: Posterior,
        rng: np.random.Generator,
        sums: Sums,
        trace: Floats,
    ) -> Sums:
        p, _, q = self.models.H.shape
        state = self.key, self.models, self.fills, sums
        room = factor_room(p), aligned_zeros(2, p, q)
        augment(
            self.gaps.rows, block[0], block[1], posterior, self.limits, rng, *state, *room, trace
        )
        return sums

    def draw_gaps(self) -> Sums:
        """Draw every gap once, in blocks of rows that threads share."""
        unused, no_steps = Posterior(np.empty((0, 0)), 0.0), np.empty((0, QUAD, 2, 0))
        jobs, whole = list(zip(self.gaps.blocks, self.block_rngs, strict=True)), self._sums()

        def draw(job: tuple[tuple[int, int], np.random.Generator]) -> Sums:
            return self._augment(job[0], unused, job[1], self._sums(), no_steps)

        for some in chunks(len(jobs), _BLOCKS_AT_ONCE):
            for sums in run_tasks(draw, jobs[some], self.gaps.n_jobs):
                whole.C[:] += sums.C
                whole.G[:] += sums.G
        self.key += 2 * self.fills.shape[1]
        return whole

    def advance(self, posterior: Posterior, steps: int) -> Floats:
        """Returns the traces of these steps, (chains, steps, 2, p)."""
        trace = np.empty((steps, QUAD, 2, len(self.models.H)))
        if len(self.gaps.blocks) == 1:
            self._augment(self.gaps.blocks[0], posterior, self.rng, self._sums(), trace)
            self.key += 2 * self.fills.shape[1] * steps
        else:
            for step in chunks(steps, 1):
                self._augment((0, 0), posterior, self.rng, self.draw_gaps(), trace[step])
        return trace.swapaxes(0, 1)[: self.count]

    def row_models(self) -> Floats:
        return self.models.H.swapaxes(0, 1)[: self.count].copy()
