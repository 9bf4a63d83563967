"""What a candidate is, the rows that it works on, and the columns worth a costly candidate."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.methods.auto.layout import Layout
from fastimpute.methods.auto.panel import Neighbours, Panel, places_by_column, rank_neighbours
from fastimpute.methods.auto.tuning import SMOOTH
from fastimpute.tables.table import StandardTable

Effort = Literal["standard", "fast", "thorough"]


class Prediction(NamedTuple):
    """One entry per cell of `StandardTable.gaps`, and NaN where the candidate has nothing to offer.

    `variance` is None for a candidate with no model of its error. `probabilities` has, for each
    label column that it fills, an array (that column's gaps, labels). `signs` (3, gaps) are what a
    series model sees around a gap: its volatility, surprise and share of lost inputs.
    """

    mean: Floats
    variance: Floats | None = None
    probabilities: Mapping[int, Floats] = {}
    signs: Floats | None = None


@dataclass
class Candidate:
    """One way to fill gaps. Its dataclass fields are its whole fitted state, saved by name.

    Attributes
    ----------
    prior : its weight before validation, relative to the others'.
    by_row : it reads nothing but a gap's own row, so streams run it as it is.
    independent : its fit uses neither `previous` nor `weights`, so it may run beside the folds.
    needs_validation : if not, it also serves a table that is too small to validate on.
    """

    prior: ClassVar[float]
    by_row: ClassVar[bool] = False
    independent: ClassVar[bool] = False
    needs_validation: ClassVar[bool] = True

    @classmethod
    def applies(cls, work: "Workspace") -> bool:
        """Whether to try it on this table. Asked once, before any reading is hidden."""
        raise NotImplementedError

    @classmethod
    def fit(cls, work: "Workspace", previous: Self | None) -> Self | None:
        """Learn from a fold's rows or, last, from all of them. None withdraws the candidate.

        `previous` is its fit in the fold before. That saw readings which this fold hides, so a
        fold may keep only its coarse decisions, such as which sensors to run for.
        """
        raise NotImplementedError

    def predict(self, work: "Workspace") -> Prediction:
        """Fill the gaps. Many threads may call this at once, so it changes no state."""
        raise NotImplementedError

    def explain(self, work: "Workspace") -> dict[int, dict[str, float]]:
        """For each column, the standardised effect of each input, by the input's name."""
        return {}


@dataclass
class SeriesCandidate(Candidate):
    """One of the linear models of rows in order."""

    independent = True

    @classmethod
    def applies(cls, work: "Workspace") -> bool:
        return work.layout is not None and not work.table.n_labels.all()


@dataclass
class Workspace:
    """A table, and what the candidates that ran before have made of it.

    `layout` is None unless the rows are a series. Only the gaps that are `wanted` (None: all) are
    read from a prediction; the others serve as inputs. `weights` is None in a fold. In the final
    fit it has each candidate's mean weight in each column, as validation found it.
    """

    table: StandardTable
    layout: Layout | None
    n_jobs: int | None = None
    effort: Effort = "standard"
    seed: int = 0
    wanted: Bools | None = None
    weights: Mapping[str, Floats] | None = None
    fitted: dict[str, Candidate] = field(default_factory=dict)
    predictions: dict[str, Prediction] = field(default_factory=dict)

    @cached_property
    def panel(self) -> Panel:
        """The rows as the series models see them."""
        assert self.layout is not None
        return Panel(self.layout, self.table, self.wanted, self.n_jobs)

    @cached_property
    def neighbours(self) -> Neighbours:
        """Each sensor's inputs, ranked on the panel as it stands when they are first asked for."""
        return rank_neighbours(self.panel)

    @property
    def smooth(self) -> bool:
        """Whether half of the numeric columns or more follow the row order closely."""
        if self.layout is None:
            return False
        roughness = self.layout.roughness[self.table.n_labels == 0]
        return bool(np.sum(roughness < SMOOTH) >= max(np.sum(roughness >= SMOOTH), 1))

    @cached_property
    def by_column(self) -> list[Ints]:
        """For each column, where its gaps stand in `table.gaps`."""
        return places_by_column(self.table.gaps[1], len(self.table.columns))

    def add(self, name: str, candidate: Candidate) -> None:
        self.predictions[name] = candidate.predict(self)
        self.fitted[name] = candidate

    def consensus(self) -> Floats:
        """The mean of the predictions so far, by their prior weights."""
        total, weight = np.zeros((2, len(self.table.gaps[0])))
        for name, prediction in self.predictions.items():
            offered, prior = np.isfinite(prediction.mean), self.fitted[name].prior
            total += prior * np.where(offered, prediction.mean, 0)
            weight += prior * offered
        return np.divide(total, weight, out=np.full(len(total), np.nan), where=weight > 0)

    def without(self, hidden: Bools) -> "Workspace":
        """These rows less the `hidden` readings, predicted by the candidates so far as fitted."""
        table = replace(self.table, values=np.where(hidden, np.nan, self.table.values))
        work = replace(self, table=table, wanted=hidden[table.gaps], fitted={}, predictions={})
        for name, candidate in self.fitted.items():
            work.add(name, candidate)
        return work


_WHITE = 0.6  # the roughness from which a column's past says little
_FEW_GAPS = 0.01  # of a column


def unrelated_in_time(work: Workspace) -> Bools:
    """The columns that the rest of their row may fill better than the series models do."""
    if work.layout is None:
        return np.ones(len(work.table.columns), bool)
    return (work.table.n_labels > 0) | ((work.layout.roughness > _WHITE) & (not work.smooth))


def rough_sensors(work: Workspace, roughness: float) -> list[int]:
    """The sensors above this `roughness` that have at least a tenth of the most gaps of any.

    If all sensors have few gaps, the fit is meant for later rows, so all of them count.
    """
    table, layout = work.table, work.layout
    if layout is None:
        return []
    columns = table.gaps[1] if work.wanted is None else table.gaps[1][~work.wanted]
    lost = np.bincount(columns, minlength=len(table.columns)) / len(table.values)
    chosen = (lost >= (lost.max() - _FEW_GAPS) / 10) & (layout.roughness > roughness)
    return np.flatnonzero(chosen & (table.n_labels == 0) & ~table.is_driver).tolist()
