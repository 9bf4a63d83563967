"""Two candidates that fill a cell from the rest of its row: one normal, and mixtures of normals.

Both are fitted to incomplete rows by EM. A mixture has many small components with full covariances
and a weak prior, and within a component each label is independent of the other columns. One such
mixture overfits, but the mean of a few follows curves and clusters.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastimpute.kernels.normal.mixtures import (
    Components,
    ComponentSums,
    conditionals,
    expected_sums,
    inverses,
    lanes,
    stacked,
)
from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.simd import DOUBLES, whole_lanes
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.methods.auto.candidates.base import (
    Candidate,
    Prediction,
    Workspace,
    unrelated_in_time,
)
from fastimpute.methods.normal import (
    Indicators,
    Normal,
    learn_indicators,
    learn_normal,
    normal_fills,
)
from fastimpute.tables.table import StandardTable

_WIDEST_IN_SERIES = 200
_MOST_INDICATORS = 40  # of the commonest labels; a row costs the cube of its gaps
_TOLERANCE, _MOST_STEPS = 3e-3, 50
_LEAST_CHANCE = 1e-3


@dataclass
class NormalModel(Candidate):
    """One multivariate normal, with an indicator for each common label."""

    prior = 0.25
    by_row = True

    indicators: Indicators
    normal: Normal

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        width = len(work.table.columns)
        return work.layout is None or (not work.smooth and 1 < width <= _WIDEST_IN_SERIES)

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        origin, code, share, commonest = learn_indicators(work.table.values, work.table.n_labels)
        ranks = np.argsort(np.argsort(-share, kind="stable"))
        kept = (code < 0) | (ranks < _MOST_INDICATORS)
        indicators = Indicators(origin[kept], code[kept], share[kept], commonest)
        wide = indicators.widen(work.table.values)
        return cls(indicators, learn_normal(wide, None, _MOST_STEPS, _TOLERANCE))

    def predict(self, work: Workspace) -> Prediction:
        values, indicators = work.table.values, self.indicators
        wide = indicators.widen(values)
        found = normal_fills(self.normal, wide)
        mean, variance = (indicators.narrow(values, part, choose=False) for part in found)
        chances = {}
        if labels := np.flatnonzero(work.table.missing.any(axis=0) * work.table.n_labels).tolist():
            wide[np.isnan(wide)] = found[0]
            chances = {j: self._chances(work, wide, j) for j in labels}
        return Prediction(mean, np.maximum(variance, 1e-12), chances)

    def _chances(self, work: Workspace, wide: Floats, j: int) -> Floats:
        """The probability of each label in column j's gaps, from the filled indicators."""
        origin, code, share, commonest = self.indicators
        places, rows = origin == j, work.table.missing[:, j]
        found = share[places] + wide[rows][:, places] * np.sqrt(share[places] * (1 - share[places]))
        chances = np.zeros((len(found), work.table.n_labels[j]))
        chances[:, code[places]] = np.maximum(found, _LEAST_CHANCE)
        chances[:, int(commonest[j])] = np.maximum(1 - found.sum(axis=1), _LEAST_CHANCE)
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def explain(self, work: Workspace) -> dict[int, dict[str, float]]:
        precision, origin = self.normal.precision, self.indicators.origin
        effects: dict[int, dict[str, float]] = {}
        for k, j in enumerate(origin.tolist()):
            by_name = effects.setdefault(j, {})
            sizes = np.abs(precision[k]) / precision[k, k]
            for other in np.flatnonzero(origin != j).tolist():
                name = str(work.table.columns[origin[other]])
                by_name[name] = max(by_name.get(name, 0.0), float(sizes[other]))
        return effects


MOST_NUMBERS = 64  # beyond which a determinant could underflow
_FARTHEST = 1e6  # standard deviations; it keeps every distance finite
_LEAST_VARIANCE = 1e-4
# The prior of a component is worth these rows. Its spread is mostly that within the components.
_PRIOR_ROWS, _PRIOR_LABELS, _PRIOR_WEIGHT, _WITHIN = 0.5, 2.0, 0.1, 0.9
_FULL_ROUND = 3  # between these, a row is compared only with the components that were near it


class MixtureRows(NamedTuple):
    """Standardised `numbers` with NaN for gaps, and `classes` with `starts` as in `Components`."""

    numbers: Floats
    classes: Ints
    starts: Ints

    @classmethod
    def of(cls, numbers: Floats, labels: Floats, starts: Ints) -> "MixtureRows":
        # The kernel indexes by these, so they stay in range whatever a model file said.
        classes = np.where(labels == labels, np.minimum(labels + starts[:-1], starts[1:] - 1), -1)
        within = np.minimum(np.maximum(numbers, -_FARTHEST), _FARTHEST)
        return cls(as_array(within), as_array(classes, np.int64), starts)

    def usual_chances(self) -> Floats:
        """Each class's share of its label's readings, (classes, 1)."""
        counts = np.bincount(self.classes[self.classes >= 0], minlength=self.starts[-1])
        return self.shares(as_array(counts[None, :, None] + 0.5))[0]

    def shares(self, counts: Floats) -> Floats:
        """Counts (blocks, classes, lanes), divided by their label's total."""
        totals = np.add.reduceat(counts, self.starts[:-1], axis=1)
        return np.asarray(counts / np.repeat(totals, np.diff(self.starts), axis=1))


def _components(
    weight: Floats, mean: Floats, covariance: Floats, chances: Floats, starts: Ints
) -> Components:
    floor = _LEAST_VARIANCE * np.eye(mean.shape[1])[..., None]
    precision, determinant = inverses(covariance + floor)
    height = np.log2(weight) - np.log2(determinant) / 2
    return Components(as_array(mean), precision, height, as_array(np.log2(chances)), starts)


def _in_clusters(centres: Floats) -> Floats:
    """The centres with close ones in one block, so that a row is near few blocks.

    They are halved again and again, across the direction in which they spread most.
    """
    if len(centres) <= DOUBLES or not centres.size:
        return centres
    apart = centres - centres.mean(axis=0)
    order = np.argsort(apart @ np.linalg.eigh(apart.T @ apart)[1][:, -1], kind="stable")
    halves = np.split(centres[order], [len(centres) // (2 * DOUBLES) * DOUBLES])
    return np.vstack([_in_clusters(half) for half in halves])


def first_guess(rows: MixtureRows, centres: Floats, pooled: Floats) -> Components:
    """Components as wide as the whole table, at `centres` (a multiple of `DOUBLES`, numbers)."""
    blocks, p = len(centres) // DOUBLES, len(pooled)
    mean = _in_clusters(centres).reshape(blocks, DOUBLES, p).transpose(0, 2, 1)
    covariance = lanes(blocks, p, p) + pooled[..., None]
    chances = lanes(blocks, rows.starts[-1]) + rows.usual_chances()
    return _components(lanes(blocks) + 1, mean, covariance, chances, rows.starts)


def _maximise(
    model: Components, sums: ComponentSums, rows: MixtureRows, pooled: Floats, usual: Floats
) -> Components:
    n, first, second, counts = sums
    shift = first / (n[:, None] + 1e-3)
    scatter = second - shift[:, :, None] * first[:, None]
    spread = (1 - _WITHIN) * pooled + _WITHIN * scatter.sum(axis=(0, 3)) / n.sum()
    covariance = (scatter + _PRIOR_ROWS * spread[..., None]) / (n + _PRIOR_ROWS)[:, None, None]
    chances = rows.shares(counts + _PRIOR_LABELS * usual)
    return _components(n + _PRIOR_WEIGHT, model.mean + shift, covariance, chances, rows.starts)


def improve(model: Components, rows: MixtureRows, pooled: Floats, rounds: int) -> Components:
    """Take `rounds` steps of EM. `pooled` is the covariance of the whole table."""
    # Rows with as many gaps go together, so that the kernel's loops are predictable.
    order = np.argsort(np.isnan(rows.numbers).sum(axis=1), kind="stable")
    numbers = rows.numbers[order]
    classes = rows.classes[order]
    usual = rows.usual_chances()
    near = np.ones((len(order), len(model.mean)), bool)
    for step in range(rounds):
        near |= step % _FULL_ROUND == 0
        model = _maximise(model, expected_sums(model, numbers, classes, near), rows, pooled, usual)
    return model


# For each effort: the mixtures, the most components of one, and its steps of EM
_SIZES = {"standard": (6, 128, 7), "fast": (2, 32, 5), "thorough": (24, 128, 7)}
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

    numbers_at: Ints
    labels_at: Ints
    count: int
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
        filled = table.values.copy()
        starts = np.append(0, np.cumsum(table.n_labels[labels]))
        filled[table.gaps] = np.nan_to_num(work.consensus())
        filled, size = filled[:, numbers], min(len(filled), _MOST_ROWS)
        pooled = (filled - filled.mean(axis=0)).T @ filled / len(filled)
        most = min(most, int(_MOST_WORK / size / (len(numbers) + 1) ** 2))
        components = min(size // (_ROWS_A_COLUMN * (len(numbers) + len(labels))), most)
        components = whole_lanes(max(components, 1))

        def learn(k: int) -> Components:
            rng = np.random.default_rng([work.seed, k])
            order = rng.permutation(len(filled))[:size]
            values = table.values[order]
            rows = MixtureRows.of(values[:, numbers], values[:, labels], starts)
            if previous is not None and work.weights is not None:
                return improve(previous._mixture(k), rows, pooled, _FURTHER_STEPS)
            start = first_guess(rows, filled[order[:components]], pooled)
            few = max(len(order) // 3, _FEW_ROWS)
            early = MixtureRows(rows.numbers[:few], rows.classes[:few], starts)
            start = improve(start, early, pooled, _EARLY_STEPS)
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
            some = MixtureRows.of(values[:, self.numbers_at], values[:, self.labels_at], starts)
            found[asked[part]] = conditionals(self.components, self.count, *some[:2])

        run_tasks(fill, chunks(len(asked), _ROWS_A_TASK), work.n_jobs)
        mean, square = np.full((2, len(rows)), np.nan)
        cells = (table.n_labels[columns] == 0).nonzero()[0]
        gap_rows, place = rows[cells], self.numbers_at.searchsorted(columns[cells])
        mean[cells] = found[gap_rows, place]
        square[cells] = found[gap_rows, p + place]
        chances = {
            j: found[rows[work.by_column[j]], 2 * p + starts[k] : 2 * p + starts[k + 1]]
            for k, j in enumerate(self.labels_at.tolist())
        }
        return Prediction(mean, np.maximum(square - mean**2, 1e-12), chances)
