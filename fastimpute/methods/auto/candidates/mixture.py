"""The mean of a few mixtures of normals, which fill a cell from the rest of its row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from fastimpute.kernels.mixtures.components import Components, stacked
from fastimpute.kernels.mixtures.em import conditionals
from fastimpute.kernels.policy import Ints
from fastimpute.kernels.simd.lanes import DOUBLES
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.methods.auto.candidates.base import Candidate, Prediction, Workspace
from fastimpute.methods.auto.candidates.costly import unrelated_in_time
from fastimpute.methods.auto.mixture import MOST_NUMBERS, Rows, first_guess, improve
from fastimpute.tables.table import StandardTable

# For each effort: the mixtures, the most components of one, and its steps of EM
_SIZES = {"standard": (6, 128, 7), "fast": (2, 32, 5)}
_EARLY_STEPS, _FEW_ROWS = 3, 1500  # while components are wide, a third of the rows is enough
_FURTHER_STEPS = 3  # from the last fold's fit, when the hidden readings are back
_ROWS_A_COLUMN = 3  # for each component
_FEWEST_ROWS, _MOST_ROWS, _MOST_CLASSES = 60, 10_000, 128
_MOST_WORK = 2e8  # rows × components × numbers², about 25 ms a step
_ROWS_A_TASK = 2048


def _columns(table: StandardTable) -> tuple[Ints, Ints]:
    """The numbers, and the labels that have few enough classes."""
    classes = table.n_labels
    return np.flatnonzero(classes == 0), np.flatnonzero((classes > 0) & (classes <= _MOST_CLASSES))


@dataclass
class Mixtures(Candidate):
    """The blocks of `components` are those of `count` mixtures, one after another."""

    prior = 0.5
    by_row = True

    numbers_at: Annotated[Ints, "numbers", "0 <= . < columns"]
    labels_at: Annotated[Ints, "labels", "0 <= . < columns"]
    count: Annotated[int, "1 <= ."]
    components: Components

    def check_state(self, sizes: Mapping[str, int]) -> None:
        blocks = len(self.components.mean)
        if not blocks or blocks % self.count:
            raise ValueError("the mixtures are not of one size")

    def _mixture(self, k: int) -> Components:
        *parts, starts = self.components
        return Components._make([*(np.split(part, self.count)[k] for part in parts), starts])

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        numbers, labels = _columns(work.table)
        fits = len(numbers) <= MOST_NUMBERS and len(numbers) + len(labels) > 1
        enough = len(work.table.values) >= max(_FEWEST_ROWS, 2 * len(numbers))
        return fits and enough and unrelated_in_time(work).mean() > 0.5

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        table, (numbers, labels) = work.table, _columns(work.table)
        count, most, steps = _SIZES[work.effort]
        filled, starts = table.values.copy(), np.append(0, np.cumsum(table.n_labels[labels]))
        filled[table.gaps] = np.nan_to_num(work.consensus())
        filled, size = filled[:, numbers], min(len(filled), _MOST_ROWS)
        pooled = (filled - filled.mean(axis=0)).T @ filled / len(filled)
        most = min(most, int(_MOST_WORK / size / (len(numbers) + 1) ** 2))
        components = min(size // (_ROWS_A_COLUMN * (len(numbers) + len(labels))), most)
        components = DOUBLES * max(-(-components // DOUBLES), 1)

        def learn(k: int) -> Components:
            rng = np.random.default_rng([work.seed, k])
            order = rng.permutation(len(filled))[:size]
            rows = Rows.of(table.values[order][:, numbers], table.values[order][:, labels], starts)
            if previous is not None and work.weights is not None:
                return improve(previous._mixture(k), rows, pooled, _FURTHER_STEPS)
            start = first_guess(rows, filled[order[:components]], pooled)
            few = max(len(order) // 3, _FEW_ROWS)
            start = improve(start, Rows(rows[0][:few], rows[1][:few], starts), pooled, _EARLY_STEPS)
            return improve(start, rows, pooled, steps)

        *parts, _ = zip(*run_tasks(learn, range(count), work.n_jobs), strict=True)
        return cls(numbers, labels, count, Components._make([*map(stacked, parts), starts]))

    def predict(self, work: Workspace) -> Prediction:
        table, starts, p = work.table, self.components.starts, len(self.numbers_at)
        rows, columns = table.gaps
        # Rows with as many gaps go together, so that the kernel's loops are predictable.
        gaps = np.bincount(rows, minlength=len(table.values))
        asked = np.bincount(rows if work.wanted is None else rows[work.wanted]).nonzero()[0]
        asked = asked[gaps[asked].argsort(kind="stable")]
        found = np.full((len(gaps), 2 * p + self.components.labels.shape[1]), np.nan)

        def fill(part: slice) -> None:
            values = table.values[asked[part]]
            X, classes, _ = Rows.of(values[:, self.numbers_at], values[:, self.labels_at], starts)
            found[asked[part]] = conditionals(self.components, self.count, X, classes)

        run_tasks(fill, chunks(len(asked), _ROWS_A_TASK), work.n_jobs)
        mean, square = np.full((2, len(rows)), np.nan)
        cells = (table.n_labels[columns] == 0).nonzero()[0]
        own, place = rows[cells], self.numbers_at.searchsorted(columns[cells])
        mean[cells], square[cells] = found[own, place], found[own, p + place]
        chances = {
            j: found[rows[work.by_column[j]], 2 * p + starts[k] : 2 * p + starts[k + 1]]
            for k, j in enumerate(self.labels_at.tolist())
        }
        return Prediction(mean, np.maximum(square - mean**2, 1e-12), chances)
