"""The candidates that fill a cell from the rest of its row: a normal model and MissForest."""

from dataclasses import dataclass

import numpy as np

from fastimpute.imputers.auto.evidence import CUES, Evidence
from fastimpute.imputers.auto.panel import cells_by_column
from fastimpute.kernels.columns import gap_cells
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.threads import chunks
from fastimpute.models.forest_fills import forest_fills
from fastimpute.models.indicators import Indicators, learn_indicators
from fastimpute.models.missforest import MissForest, Settings, learn_missforest
from fastimpute.models.normal import Normal, learn_normal, normal_fills

CANDIDATES = ("normal model", "forest")
PRIOR_WEIGHTS = (0.5, 0.5)
TRIAL_FOREST = Settings(n_trees=64, max_sweeps=3)
_MOST_ROWS = 50_000
_CELLS_AT_ONCE = 2_000_000


@dataclass
class RowModel:
    """A model is None where it is not wanted, or failed."""

    indicators: Indicators
    normal: Normal | None
    forest: MissForest | None


def learn_rows(
    values: Floats, n_labels: Ints, forest: Settings | None, seed: int, n_jobs: int | None
) -> RowModel:
    """Learn from all rows, or from an even sample that has each column's first reading."""
    if len(values) > _MOST_ROWS:
        even = np.linspace(0, len(values) - 1, _MOST_ROWS).astype(np.int64)
        values = values[np.union1d(even, np.argmin(np.isnan(values), axis=0))]
    indicators = learn_indicators(values, n_labels)
    try:
        normal = learn_normal(indicators.widen(values), tol=1e-3, n_jobs=n_jobs)
    except np.linalg.LinAlgError:
        normal = None
    trees = forest and learn_missforest(values, n_labels, forest, seed, n_jobs)
    return RowModel(indicators, normal, trees)


class Rows:
    """A model at work on some rows."""

    def __init__(self, model: RowModel, values: Floats, n_jobs: int | None) -> None:
        self.model = model
        self._rows, columns = gap_cells(values)
        self._cells = cells_by_column(columns, values.shape[1])
        gaps_per_row = np.bincount(self._rows, minlength=len(values))
        self._lost = (gaps_per_row - 1 + 1e-9) / (values.shape[1] - 1 + 1e-9)
        blocks = chunks(len(values), -(-_CELLS_AT_ONCE // values.shape[1]))
        self._parts = np.hstack([self._fill(values[block], n_jobs) for block in blocks])

    def _fill(self, values: Floats, n_jobs: int | None) -> Floats:
        """Rows of the normal's and the forest's values, then of their variances."""
        model, parts = self.model, np.full((4, np.count_nonzero(np.isnan(values))), np.nan)
        if model.normal is not None and parts.size:
            mean, variance = normal_fills(model.normal, model.indicators.widen(values), n_jobs)
            parts[0] = model.indicators.narrow(values, mean)
            parts[2] = model.indicators.narrow(values, variance, choose=False)
        if model.forest is not None:
            parts[1], parts[3] = forest_fills(model.forest, values, n_jobs=n_jobs)[:2]
        return parts

    def labels(self, j: int) -> tuple[Floats, Floats]:
        """The codes for a label column's gaps, and the share of trees that chose each."""
        parts = self._parts[:, self._cells[j]]
        return parts[1], 1 - parts[3]

    def evidence(self, j: int) -> Evidence:
        cells = self._cells[j]
        rows, parts = self._rows[cells], self._parts[:, cells]
        variance = np.maximum(np.nan_to_num(parts[2], nan=1.0), 1e-12)
        cues = np.zeros((CUES, len(cells)))
        cues[0] = np.nan_to_num(np.log(np.clip(parts[3] / variance, 0.02, 4)))
        variance *= np.exp(0.4 * cues[0])
        return Evidence(rows, parts[:2], variance, cues, np.ones(len(cells)), self._lost[rows])
