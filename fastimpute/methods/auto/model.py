"""All that AutoImputer learns, and how it fills a table."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fastimpute.kernels.columns import summarise
from fastimpute.kernels.policy import Bools, Floats, Ints, as_array
from fastimpute.kernels.series.tuning import BEYOND, FEWEST_READINGS
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.blend import Calibration, Evidence, evidence_of, weight_sums
from fastimpute.methods.auto.candidates import CANDIDATES
from fastimpute.methods.auto.candidates.base import Candidate, Workspace
from fastimpute.methods.auto.candidates.regressions import (
    OWN_HISTORY,
    WIDE_REGRESSION,
    OwnHistory,
    SeriesRegression,
    SeriesTracker,
)
from fastimpute.methods.auto.candidates.series_trees import SeriesTrees
from fastimpute.methods.auto.explanation import ColumnExplanation, inputs_read, inputs_used
from fastimpute.methods.auto.layout import Layout
from fastimpute.methods.auto.panel import FAR
from fastimpute.methods.base import Tracker
from fastimpute.tables.fills import FIRST_MODEL, PLAIN_SOURCES, Fills
from fastimpute.tables.table import StandardTable

CURVED = "curved regression"
TOO_FEW = "There are too few readings to validate a model on, so gaps get the plainest fill."


@dataclass
class AutoModel:
    """The fitted `candidates`, with their `weights` in each column and class of gap.

    `low` and `high` are the range of each column's `readings`. `usual_sd` and `usual_weights` are
    means over the hidden readings. The fit's `tail` leads into later rows. `implausible` is as in
    `Weighting`.
    """

    layout: Layout | None
    candidates: dict[str, Candidate]
    weights: dict[str, Floats]
    calibration: Calibration
    low: Floats
    high: Floats
    readings: Floats
    usual_sd: Floats
    usual_weights: dict[str, Floats]
    inputs: list[str]
    tail: Floats
    tail_at: Floats
    failed: list[str]
    implausible: float = np.inf

    @property
    def sensors(self) -> int:
        return len(self.layout.origin) if self.layout else 0

    @property
    def terms(self) -> int:
        return len(self.layout.clock.season_kinds) if self.layout else 0

    @property
    def lagged(self) -> int:
        return len(self.layout.clock.lag_periods) if self.layout else 0

    def check_state(self, sizes: Mapping[str, int]) -> None:
        if not self.candidates.keys() == self.weights.keys() == self.usual_weights.keys():
            raise ValueError("the weights are not those of the candidates")
        if not len(self.tail_at) or not (np.diff(self.tail_at) > 0).all():
            raise ValueError("the tail's rows are not in order")

    def learn_from_tail(self, tail: StandardTable) -> None:
        """Complete a model of format 1, given its tail with the faults taken out."""
        self.tail = tail.values
        work = Workspace(tail, self.layout, 1, fitted=self.candidates)
        if self.layout and (line := CANDIDATES["interpolation"].fit(work, None)):
            self.candidates["interpolation"] = line
        self.inputs = inputs_used(work)

    @cached_property
    def names(self) -> list[str]:
        return list(self.candidates)

    @cached_property
    def _blend(self) -> tuple[Floats, Floats]:
        weights = np.stack([self.weights[name] for name in self.names], axis=1)
        return as_array(weights), np.array([fitted.prior for fitted in self.candidates.values()])

    @cached_property
    def _validated(self) -> bool:
        return any(fitted.needs_validation for fitted in self.candidates.values())

    @cached_property
    def far(self) -> Floats:
        """The steps past an end of each column's record from which no fold is like a gap."""
        readings = np.maximum(tuning.FAR_BEYOND * self.readings, tuning.FAR_BEYOND_READINGS)
        return readings * self.layout.spacing if self.layout else readings

    def workspace(
        self, table: StandardTable, n_jobs: int | None, wanted: Bools | None = None
    ) -> Workspace:
        """The table with every candidate's prediction."""
        work = Workspace(table, self.layout, n_jobs, wanted=wanted)
        for name, candidate in self.candidates.items():
            work.add(name, candidate)
        return work

    def fill(self, work: Workspace, z: float) -> tuple[Fills, Floats]:
        """The wanted gaps with bounds that stand for z normal SDs, and the `weight_sums`."""
        evidence = evidence_of(work, self.names)
        blended = evidence.blended(*self._blend, self.implausible)
        columns, confidence = evidence.columns, None
        variance = self.calibration.variance(blended, columns)
        values = np.where(self.readings[columns] < FEWEST_READINGS, np.nan, blended.mean)
        self._widen_beyond(work, columns, values, variance)
        self._follow_curves(evidence, values)
        sd = np.sqrt(variance)
        margin = sd * (blended.classes @ self.calibration.factors(z))
        if work.table.n_labels.any():
            confidence = np.full(len(values), np.nan)
            for j, P in evidence.probabilities.items():
                cells = np.flatnonzero(columns == j)
                P = np.einsum("ck,kcl->cl", blended.weights[cells], np.where(P == P, P, 0))
                values[cells] = P.argmax(axis=1) + blended.mean[cells]  # 0, or NaN with no offer
                confidence[cells], sd[cells], margin[cells] = P.max(axis=1), np.nan, 0
        fills = Fills(
            rows=work.table.gaps[0][slice(None) if work.wanted is None else work.wanted],
            columns=columns,
            values=values,
            lower=values - margin,
            upper=values + margin,
            source=(FIRST_MODEL + blended.weights.argmax(axis=1)).astype(np.int8),
            sd=sd,
            confidence=confidence,
            weak=self._far_beyond(work, len(sd)),
        )
        return fills, weight_sums(columns, blended.weights, len(self.low))

    def _follow_curves(self, evidence: Evidence, values: Floats) -> None:
        """Where a relation is curved, let no fill pass both the readings and the curved regression.

        Only that candidate knows the slope at the end of the readings.
        """
        trees, columns = self.candidates.get("series trees"), evidence.columns
        if isinstance(trees, SeriesTrees) and CURVED in self.candidates:
            edge = values.clip(self.low[columns], self.high[columns])
            curved = evidence.means[self.names.index(CURVED)]
            limited = curved.clip(np.minimum(edge, values), np.maximum(edge, values))
            is_curved = np.isin(columns, list(trees.by_column))
            np.copyto(values, limited, where=is_curved & np.isfinite(limited))

    def _widen_beyond(
        self, work: Workspace, columns: Ints, values: Floats, variance: Floats
    ) -> None:
        """Add to the variance of the fills that lie outside all readings, at the fit and now."""
        if ((values < self.low[columns]) | (values > self.high[columns])).any():
            seen = summarise(work.table.values)
            low, high = np.fmin(self.low, seen.low), np.fmax(self.high, seen.high)
            beyond = values - values.clip(low[columns], high[columns])
            variance += (BEYOND * beyond) ** 2

    def _far_beyond(self, work: Workspace, count: int) -> Bools:
        """The gaps far past an end of their record, or as deep in a loss of all columns."""
        if self.layout is None:
            return np.zeros(count, bool)
        bridges = work.panel.table_bridges
        rows, columns, _, _ = bridges.spans
        far = np.minimum(bridges.back, bridges.ahead) > self.far[columns]
        far &= (bridges.back == FAR) != (bridges.ahead == FAR)
        if len(self.far) > 1:  # the outages of a lone sensor are validated
            deep = (bridges.reach > self.far[columns]) & (bridges.reach < FAR)
            far |= np.bincount(rows, deep)[rows] == len(self.far)
        return far if work.wanted is None else far[work.wanted]

    def series_tracker(self, tail: StandardTable, z: float) -> Tracker | None:
        """A running forecast from the end of the fit, whose `tail` is given as a table."""
        alone, wide = self.candidates.get(OWN_HISTORY), self.candidates.get(WIDE_REGRESSION)
        if not (isinstance(alone, OwnHistory) and isinstance(wide, SeriesRegression)):
            return None
        if z not in self._trackers:
            panel, ranges = Workspace(tail, self.layout, 1).panel, np.array([self.low, self.high])
            quantile = tuning.STREAM_MARGIN * z
            self._trackers[z] = SeriesTracker(alone, wide.regressions, panel, ranges, quantile)
        return copy.copy(self._trackers[z])

    @cached_property
    def _trackers(self) -> dict[float, Tracker]:
        return {}

    def explained(self, table: StandardTable, fills: Fills, sums: Floats) -> Fills:
        """The fills with their explanation."""
        notes = [
            f"The {name} failed on this table, so the others stand in." for name in self.failed
        ]
        if not self._validated and np.isnan(fills.values).any():
            notes.append(TOO_FEW)
        return replace(
            fills,
            names=(*PLAIN_SOURCES, *self.names),
            per_column=ColumnExplanation(
                {n: self.usual_weights[n] for n in self.names}, sums, self.inputs
            ),
            per_gap=partial(inputs_read, self.layout, self.candidates, table),
            notes=notes,
            usual_sd=self.usual_sd,
        )
