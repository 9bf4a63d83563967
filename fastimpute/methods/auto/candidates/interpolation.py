"""A line between the readings around a gap; for a label, a Markov chain between them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.methods.auto.candidates.base import Prediction, SeriesCandidate, Workspace


@dataclass
class Interpolation(SeriesCandidate):
    """A label column keeps its label for a mean time of 1 / `rates`, then draws one by `shares`."""

    prior = 0.01

    rates: dict[int, float] = field(default_factory=dict)
    shares: dict[int, Floats] = field(default_factory=dict)

    def check_state(self, sizes: Mapping[str, int]) -> None:
        if self.rates.keys() != self.shares.keys():
            raise ValueError("the rates and the shares are not of the same columns")

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        return work.layout is not None

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        table, model = work.table, cls()
        for j in np.flatnonzero(table.n_labels).tolist():
            rows = np.flatnonzero(~np.isnan(table.values[:, j]))
            codes = table.values[rows, j].astype(np.int64)
            counts = np.bincount(codes, minlength=table.n_labels[j]) + 0.5
            model.shares[j] = shares = counts / counts.sum()
            changes = (np.count_nonzero(np.diff(codes)) + 0.5) / max(len(codes), 1)
            kept = max(1 - changes / (1 - shares @ shares + 1e-12), 1e-9)
            model.rates[j] = float(-np.log(kept) / work.panel.layout.spacing[j])
        return model

    def predict(self, work: Workspace) -> Prediction:
        probabilities = {j: self._between_labels(work, j) for j in self.rates}
        return Prediction(work.panel.in_table(work.panel.line), probabilities=probabilities)

    def _between_labels(self, work: Workspace, j: int) -> Floats:
        """P(k) ∝ π[k] Π over both ends of (1 - ρ + ρ [k is its label] / π[k]), ρ = exp(-rate d)."""
        bridges, cells, shares = work.panel.table_bridges, work.by_column[j], self.shares[j]
        P = np.tile(shares, (len(cells), 1))
        ends = (bridges.spans.before, bridges.back), (bridges.spans.after, bridges.ahead)
        for rows, distance in ends:
            kept = (np.exp(-self.rates[j] * distance[cells]) * (rows[cells] >= 0))[:, None]
            same = work.table.values[rows[cells], j, None] == np.arange(len(shares))
            P *= 1 - kept + kept * same / shares + 1e-12
        return np.asarray(P / P.sum(axis=1, keepdims=True))
