"""A column of a small table as a linear function of a few others, where chance cannot explain it.

With so few rows the other candidates shrink such a relation away, and validation cannot show it.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.candidates.base import Candidate, Prediction, Workspace
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.table import StandardTable


class LinearRelation(NamedTuple):
    """y = [1, inputs] @ `coefficients`, with a variance of `noise` (1 + xᵀ `leverage` x)."""

    inputs: Ints
    coefficients: Floats
    leverage: Floats
    noise: float


def _relation(
    values: Floats, j: int, others: Ints, most_unexplained: float
) -> LinearRelation | None:
    """The fewest inputs that leave less unexplained than chance could; greedily among many."""
    from scipy.special import stdtrit

    chosen: list[int] = []
    for size in range(1, min(tuning.RELATION_INPUTS, len(others)) + 1):
        choices: Iterable[Sequence[int]] = ([*chosen, k] for k in others if k not in chosen)
        if math.comb(len(others), size) <= tuning.RELATION_CHOICES:
            choices = itertools.combinations(others, size)
        columns = np.array([[*inputs, j] for inputs in choices])
        Z = np.insert(values.T[columns], 0, 1, axis=1)  # (choices, terms and y, rows)
        read = ~np.isnan(Z).any(axis=1, keepdims=True)
        Z, rows = np.where(read, Z, 0), read.sum(axis=(1, 2))
        G, freedom = Z @ Z.transpose(0, 2, 1), rows - size - 1
        inverse = np.linalg.pinv(G[:, :-1, :-1], 1e-12, hermitian=True)
        beta = inverse @ G[:, :-1, -1:]
        squares = np.square(Z[:, -1:] - beta.transpose(0, 2, 1) @ Z[:, :-1]).sum(axis=(1, 2))
        total = G[:, -1, -1] - G[:, 0, -1] ** 2 / np.maximum(rows, 1)
        # Rows that repeat each other's reading are no evidence for a line through it.
        distinct = (np.diff(np.sort(np.where(read, Z[:, -1:], np.nan))) > 0).sum(axis=(1, 2)) + 1
        unexplained = np.minimum((squares + 1e-24) / np.maximum(total, 1e-24), 1)
        chance = unexplained ** (np.maximum(distinct - size - 1, 0) / 2)
        best = int(np.argmin(chance))
        chosen = columns[best, :-1].tolist()
        certain = chance[best] * len(others) ** size < tuning.RELATION_CHANCE
        if certain and unexplained[best] < most_unexplained:
            widening = stdtrit(freedom[best], 0.975) / normal_quantile(0.95)
            noise = float(widening**2 * (squares[best] + 1e-24) / freedom[best])
            return LinearRelation(np.array(chosen), beta[best, :, 0], inverse[best], noise)
    return None


def _relations(table: StandardTable) -> Iterator[tuple[int, LinearRelation]]:
    """Each column that has a relation.

    No choice of inputs leaves less than all of them do in the complete rows, which rules out most.
    """
    numbers = np.flatnonzero(table.n_labels == 0)
    most = 1.0 if len(table.values) < tuning.FEWEST_ROWS else tuning.EXACT
    X = table.values[:, numbers]
    complete = X[~np.isnan(X).any(axis=1)]
    complete = complete - complete.sum(axis=0) / max(len(complete), 1)
    sizes, axes = np.linalg.eigh(complete.T @ complete)
    least_left = 1 / (axes**2 / np.maximum(sizes, 1e-100)).sum(axis=1)
    for j in numbers[least_left <= most * np.nansum(X**2, axis=0) + 1e-9].tolist():
        others = numbers[table.origin[numbers] != table.origin[j]]
        if found := _relation(table.values, j, others, most):
            yield j, found


@dataclass
class ExactRelation(Candidate):
    prior = 1000.0
    by_row = True
    needs_validation = False

    relations: dict[int, LinearRelation]

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        rows, width = work.table.values.shape
        is_small = rows <= tuning.SMALL_TABLE and 1 < width <= tuning.SMALL_TABLE
        return is_small and any(_relations(work.table))

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self | None:
        relations = dict(_relations(work.table))
        return cls(relations) if relations or work.weights is None else None

    def predict(self, work: Workspace) -> Prediction:
        rows = work.table.gaps[0]
        mean, variance = np.full((2, len(rows)), np.nan)
        for j, (inputs, coefficients, leverage, noise) in self.relations.items():
            if len(cells := work.by_column[j]):
                X = np.insert(work.table.values[rows[cells, None], inputs], 0, 1, axis=1)
                mean[cells] = X @ coefficients
                variance[cells] = noise * (1 + np.sum(X @ leverage * X, axis=1))
        return Prediction(mean, variance)

    def explain(self, work: Workspace) -> dict[int, dict[str, float]]:
        names = [str(name) for name in work.table.columns]
        return {
            j: {names[k]: abs(size) for k, size in zip(inputs, beta[1:].tolist(), strict=True)}
            for j, (inputs, beta, _, _) in self.relations.items()
        }
