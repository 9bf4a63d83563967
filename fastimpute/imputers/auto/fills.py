"""From the candidates' evidence to the fills, their bounds and their explanation."""

from functools import partial
from typing import Any

import numpy as np

from fastimpute.imputers.auto.account import WEAK, Tally, failure_notes, inputs_used, models_used
from fastimpute.imputers.auto.blend import completed, memberships
from fastimpute.imputers.auto.evidence import Evidence
from fastimpute.imputers.auto.model import AutoModel, Scene
from fastimpute.imputers.auto.panel import cells_by_column
from fastimpute.imputers.auto.series import FEWEST_READINGS, JOINT, OWN
from fastimpute.kernels.columns import blank
from fastimpute.kernels.policy import Floats
from fastimpute.tables.table import Estimate, Table


def _explain_gaps(
    errors: np.ndarray, columns: np.ndarray, spread: Floats, confidence: Floats | None
) -> dict[str, Any]:
    found = {"expected_error": errors * spread[columns], "weak": errors > WEAK}
    return found if confidence is None else found | {"confidence": confidence}


class Blender:
    """Writes one entry per gap of the table, sensor by sensor. `errors` are in the sensor's SDs."""

    def __init__(self, model: AutoModel, scene: Scene, table: Table, level: float) -> None:
        self._model, self._scene, self._table = model, scene, table
        gaps, p = len(table.gaps[1]), len(table.columns)
        self._cells = cells_by_column(table.gaps[1], p)
        self._values, self._lower, self._upper = (blank(gaps) for _ in range(3))
        self._errors, self._source = np.full(gaps, np.nan, np.float32), np.zeros(gaps, np.int8)
        self._limits = model.limits.given(scene.cleaned.summary)
        self._prior = model.plan.prior
        self._tally = Tally.empty(p, len(self._prior))
        if model.verdict:
            self._factors = model.verdict.calibration.factors(level)

    def _blend(self, j: int, evidence: Evidence) -> None:
        model, cells, verdict = self._model, self._cells[j], self._model.verdict
        if not verdict or not len(cells) or model.readings[j] < FEWEST_READINGS:
            return
        if self._scene.skipped or j in self._scene.cleaned.faults:
            # The models also saw the history's gaps and the spikes, but no gap at a shield.
            rows = self._table.gaps[0][cells] + self._scene.skipped
            nearest = np.interp(rows, evidence.rows, np.arange(len(evidence.rows)))
            evidence = evidence.take(np.rint(nearest).astype(np.int64))
        offered, kinds = np.isfinite(evidence.fills), memberships(evidence)
        evidence = evidence._replace(fills=completed(evidence.fills, self._prior))
        weights, scale = verdict.weights[j].T @ kinds, model.screen.scale[j]
        value = (weights * evidence.fills).sum(axis=0)
        error = verdict.calibration.errors(evidence, value, j)
        value = value * scale + model.screen.center[j]
        variance = (error**2 + self._blindness(j, evidence)) * scale**2
        if faults := self._scene.cleaned.faults.get(j):
            shift, added = faults.shifts(self._table.axis.at[self._table.gaps[0][cells]])
            value, variance = value + shift, variance + added
        value, variance = self._limits.hold(j, value, variance)
        error = np.sqrt(variance) / scale
        margin = error * scale * (self._factors @ kinds)
        self._values[cells], self._errors[cells] = value, error
        self._lower[cells] = np.maximum(value - margin, self._limits.floor[j])
        self._upper[cells] = np.minimum(value + margin, self._limits.ceiling[j])
        weights = (weights + 1e-9) * offered
        if model.plan.series and np.array_equal(evidence.fills[JOINT], evidence.fills[OWN]):
            # A sparse sensor is in no autoregression, and that candidate only repeats `own`.
            weights[OWN], weights[JOINT] = weights[OWN] + weights[JOINT], 0
        self._source[cells] = weights.argmax(axis=0)
        self._tally.set(j, error, weights)

    def _blindness(self, j: int, evidence: Evidence) -> Floats:
        """A step that was levelled while this sensor was down may have been real, and shared."""
        series, faults = self._model.fitted.series, self._scene.cleaned.faults
        unseen = [(k, step) for k in faults for step in faults[k].steps if j in step.blind]
        if series is None or not unseen:
            return np.zeros(1)
        at = self._table.axis.at[self._table.gaps[0][self._cells[j]]]
        spacing = series.spacing[np.searchsorted(self._model.plan.origin, j)]
        unread = evidence.distance * spacing * series.clock.step / 2 + series.clock.step
        variance = np.zeros(len(at))
        for k, step in unseen:
            size = step.size / self._model.screen.scale[k]
            variance += (np.abs(at - step.after) <= unread) * size**2 / 3
        return variance

    def _choose_labels(self) -> Floats | None:
        """Fill the label columns by the forest, and return the share of its trees that agree."""
        rows, columns = self._scene.candidates.rows, np.flatnonzero(self._table.n_labels)
        if rows is None or not len(columns):
            return None
        confidence, forest = np.full(len(self._values), np.nan), len(self._prior) - 1
        for j in columns.tolist():
            cells = self._cells[j]
            codes, confidence[cells] = (part[len(part) - len(cells) :] for part in rows.labels(j))
            self._values[cells] = self._lower[cells] = self._upper[cells] = codes
            self._source[cells], self._tally.weights[j] = forest, np.arange(forest + 1) == forest
        return confidence

    def estimate(self) -> Estimate:
        model, table, faults = self._model, self._table, self._scene.cleaned.faults
        self._scene.candidates.each(self._blend)
        confidence, spread = self._choose_labels(), model.screen.scale * table.scale
        tally = self._tally.or_else(model.verdict.tally) if model.verdict else self._tally
        per_column = {
            "expected_error": tally.error * spread,
            "weak": tally.error > WEAK,
            "models": [models_used(weights, model.plan.names) for weights in tally.weights],
            "inputs": inputs_used(model.plan, model.fitted, table.columns),
        }
        if faults:
            per_column["spikes"], per_column["steps"] = counts = np.zeros(
                (2, len(spread)), np.int64
            )
            for j, found in faults.items():
                counts[:, j] = (
                    np.count_nonzero(found.spikes >= self._scene.skipped),
                    len(found.steps),
                )
        columns = table.gaps[1].astype(np.int32)
        return Estimate(
            self._values,
            self._lower,
            self._upper,
            self._source,
            model.plan.names,
            per_column=per_column,
            per_gap=partial(_explain_gaps, self._errors, columns, spread, confidence),
            notes=failure_notes(model.plan, model.fitted, table.columns),
        )
