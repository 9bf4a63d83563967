"""All that AutoImputer learns, and how it fills a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.imputers.auto import tuning
from fastimpute.imputers.auto.blend import evidence_of, weight_sums
from fastimpute.imputers.auto.blocks import sample_size, take_rows, with_context
from fastimpute.imputers.auto.calibration import Calibration
from fastimpute.imputers.auto.candidates import CANDIDATES
from fastimpute.imputers.auto.candidates.base import Candidate, Workspace
from fastimpute.imputers.auto.explanation import models_used
from fastimpute.kernels.policy import Bools, Floats, as_array
from fastimpute.kernels.series.tuning import BEYOND, FEWEST_READINGS
from fastimpute.kernels.threads import chunks, run_tasks, thread_count
from fastimpute.models.series.layout import Layout
from fastimpute.models.series.panel import FAR
from fastimpute.tables.table import Estimate, Table

TOO_FEW = "There are too few readings to validate a model on, so gaps get the plainest fill."


class Fills(NamedTuple):
    """An entry for each gap. A label has a `confidence` in place of an `sd`."""

    values: Floats
    lower: Floats
    upper: Floats
    sd: Floats
    source: np.ndarray
    weak: Bools
    confidence: Floats | None


@dataclass
class AutoModel:
    """The fitted `candidates`, with their `weights` in each column and class of gap.

    `low` and `high` are the range of each column's `readings`. `usual_sd` and `usual_weights` are
    means over the hidden readings. The fit's `tail` leads into later rows.
    """

    layout: Layout | None
    candidates: Annotated[
        dict[str, Candidate], CANDIDATES, "sensors = sensors", "terms = terms", "lagged = lagged"
    ]
    weights: dict[str, Annotated[Floats, "columns 8"]]
    calibration: Calibration
    low: Annotated[Floats, "columns"]
    high: Annotated[Floats, "columns"]
    readings: Annotated[Floats, "columns"]
    usual_sd: Annotated[Floats, "columns"]
    usual_weights: dict[str, Annotated[Floats, "columns"]]
    inputs: Annotated[list[str], "columns"]
    tail: Annotated[Floats, "tail columns"]
    tail_at: Annotated[Floats, "tail"]
    failed: list[str]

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

    @cached_property
    def names(self) -> list[str]:
        return list(self.candidates)

    @cached_property
    def _blend(self) -> tuple[Floats, Floats]:
        weights = np.stack([self.weights[name] for name in self.names], axis=1)
        return as_array(weights), np.array([own.prior for own in self.candidates.values()])

    @cached_property
    def _validated(self) -> bool:
        return any(own.needs_validation for own in self.candidates.values())

    @cached_property
    def _usual_models(self) -> list[str]:
        weights = np.array([self.usual_weights[name] for name in self.names]).T.tolist()
        return [models_used(own, self.names) for own in weights]

    def workspace(self, table: Table, n_jobs: int | None, wanted: Bools | None = None) -> Workspace:
        """The table with every candidate's prediction."""
        work = Workspace(table, self.layout, n_jobs, wanted=wanted)
        for name, candidate in self.candidates.items():
            work.add(name, candidate)
        return work

    def fill(self, work: Workspace, z: float) -> tuple[Fills, Floats]:
        """The wanted gaps with bounds that stand for z normal SDs, and the `weight_sums`."""
        evidence = evidence_of(work, self.names)
        blended, columns, confidence = evidence.blended(*self._blend), evidence.columns, None
        variance = self.calibration.variance(blended, columns)
        values = np.where(self.readings[columns] < FEWEST_READINGS, np.nan, blended.mean)
        # A fill passes the range of all readings only as far as it is sure, and is less sure there.
        beyond = values - np.minimum(np.maximum(values, self.low[columns]), self.high[columns])
        withdrawn = beyond * variance / (variance + beyond**2 + 1e-300)
        values, sd = values - withdrawn, np.sqrt(variance + withdrawn**2 + (BEYOND * beyond) ** 2)
        margin = sd * (blended.classes @ self.calibration.factors(z))
        if work.table.n_labels.any():
            confidence = np.full(len(values), np.nan)
            for j, P in evidence.probabilities.items():
                cells = np.flatnonzero(columns == j)
                P = np.einsum("ck,kcl->cl", blended.weights[cells], np.where(P == P, P, 0))
                values[cells] = P.argmax(axis=1) + blended.mean[cells]  # 0, or NaN with no offer
                confidence[cells], sd[cells], margin[cells] = P.max(axis=1), np.nan, 0
        source, weak = blended.weights.argmax(axis=1).astype(np.int8), self._far_beyond(work)
        fills = Fills(values, values - margin, values + margin, sd, source, weak, confidence)
        return fills, weight_sums(columns, blended.weights, len(self.low))

    def _far_beyond(self, work: Workspace) -> Bools:
        """Which gaps lie so far past an end of their column's record that no fold is like them."""
        columns = work.table.gaps[1]
        if self.layout is None:
            far = np.zeros(len(columns), bool)
        else:
            bridges = work.panel.table_bridges
            readings = np.maximum(tuning.FAR_BEYOND * self.readings, tuning.FAR_BEYOND_READINGS)
            far = (
                np.minimum(bridges.back, bridges.ahead) > (readings * self.layout.spacing)[columns]
            )
            far &= (bridges.back == FAR) != (bridges.ahead == FAR)
        return far if work.wanted is None else far[work.wanted]

    def _fill_block(
        self, table: Table, rows: slice, n_jobs: int | None, z: float
    ) -> tuple[Fills, Floats]:
        """Fill some rows of a series in view of those around, and of the tail if it leads in."""
        part, at, (start, stop) = table, table.axis.at, (rows.start, rows.stop)
        if stop - start < len(at):
            taken = with_context(table.values, rows) if self.layout else np.arange(start, stop)
            part, skipped = take_rows(table, taken), int(np.searchsorted(taken, start))
            start, stop = skipped, skipped + stop - start
        anchored = self.layout and self.layout.clock.anchored and table.axis.kind != "rows"
        if anchored and at[0] > self.tail_at[-1]:
            axis = replace(part.axis, at=np.concatenate([self.tail_at, part.axis.at]))
            part = replace(part, values=np.concatenate([self.tail, part.values]), axis=axis)
            start, stop = start + len(self.tail), stop + len(self.tail)
        wanted = None if part is table else (part.gaps[0] >= start) & (part.gaps[0] < stop)
        return self.fill(self.workspace(part, n_jobs, wanted), z)

    def fill_table(self, table: Table, n_jobs: int | None, z: float) -> tuple[Fills, Floats]:
        """As `fill`. A long table is filled in blocks, so that memory does not grow with it."""
        (n, width), gap_rows = table.values.shape, table.gaps[0]
        blocks = chunks(n, sample_size(width, tuning.FIT_SAMPLE))
        if len(blocks) == 1:
            return self._fill_block(table, blocks[0], n_jobs, z)
        values, lower, upper, sd = (np.empty(len(gap_rows)) for _ in range(4))
        confidence = np.empty(len(sd)) if table.n_labels.any() else None
        source, weak = np.empty(len(sd), np.int8), np.empty(len(sd), bool)
        fills = Fills(values, lower, upper, sd, source, weak, confidence)

        def fill(rows: slice) -> Floats | float:
            cells = slice(*np.searchsorted(gap_rows, (rows.start, rows.stop)))
            if cells.start == cells.stop:
                return 0.0
            found, sums = self._fill_block(table, rows, n_jobs, z)
            for whole, part in zip(fills, found, strict=True):
                if whole is not None:
                    whole[cells] = part
            return sums

        threads = min(thread_count(n_jobs), max(len(blocks) // tuning.BLOCKS_A_THREAD, 2))
        return fills, sum(run_tasks(fill, blocks, threads), np.zeros((width, len(self.names))))

    def estimate(self, fills: Fills, sums: Floats) -> Estimate:
        """The fills with their explanation. A column with no gaps is explained by validation."""
        models = self._usual_models.copy()
        for j in np.flatnonzero(sums.any(axis=1)).tolist():
            models[j] = models_used(sums[j].tolist(), self.names)
        notes = [
            f"The {name} failed on this table, so the others stand in." for name in self.failed
        ]
        if not self._validated and np.isnan(fills.values).any():
            notes.append(TOO_FEW)
        return Estimate(
            **fills._asdict(),
            names=self.names,
            per_column={"models": models, "inputs": self.inputs},
            notes=notes,
            usual_sd=self.usual_sd,
        )
