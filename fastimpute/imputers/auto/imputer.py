"""AutoImputer."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastimpute.imputers.auto.account import WEAK, Tally, failure_notes, inputs_used, models_used
from fastimpute.imputers.auto.blend import cell_weights, completed, learn_weights, memberships
from fastimpute.imputers.auto.calibration import learn_calibration
from fastimpute.imputers.auto.candidates import Candidates, make_plan
from fastimpute.imputers.auto.evidence import Evidence
from fastimpute.imputers.auto.faults import Faults, learn_screen
from fastimpute.imputers.auto.holdout import validation_rows
from fastimpute.imputers.auto.limits import learn_limits
from fastimpute.imputers.auto.series import FEWEST_READINGS
from fastimpute.imputers.auto.validation import try_candidates
from fastimpute.imputers.stream import StreamingImputer, Tracker
from fastimpute.kernels.columns import largest_jumps, summarise
from fastimpute.kernels.policy import Floats
from fastimpute.models.missforest import Settings
from fastimpute.tables.axis import Axis
from fastimpute.tables.table import Estimate, Table

_TAIL_ROWS = 512
_FEWEST_ROWS = 8


class Cleaned(NamedTuple):
    """Rows without their faults, standardised anew: a table's value is `center + scale * value`."""

    values: Floats
    faults: dict[int, Faults]


class AutoImputer(StreamingImputer):
    """Fills any table with no settings, by a blend of models that is validated on the table itself.

    Series get interpolation, a smoother with seasons, a vector autoregression and two regressions
    on other sensors. Rows in no order get a normal model and a forest. Readings are hidden in
    gaps like the real ones to learn the weights and to calibrate the bounds.

    `result.sensors` has each sensor's `expected_error` (RMSE in its unit), `models` and `inputs`,
    the `spikes` and `steps` set aside, and `weak` where the fill is little better than a guess.
    `result.cells` has each fill's `expected_error` and `weak`. `result.source` names the model
    with the most weight. The parameters are those of every imputer.

    Examples
    --------
    >>> from fastimpute import samples
    >>> result = AutoImputer(random_state=0).fit_impute(samples.dam(gaps=True))
    >>> bool(result.filled.notna().all().all() and (result.lower <= result.upper).all().all())
    True
    """

    method = "auto"
    has_bounds = True
    uses_labels = True

    def _learn(self, table: Table) -> None:
        self._learn_and_estimate(table)

    def _learn_and_estimate(self, table: Table) -> Estimate:
        (n, p), axis, seed = table.values.shape, table.axis, self._draw_seed()
        self.models_ = None
        if n < _FEWEST_ROWS:
            return self._estimate(table)
        rows = validation_rows(n, p)
        for j in np.flatnonzero(np.count_nonzero(~np.isnan(table.values[rows]), axis=0) < 64):
            rows = np.union1d(rows, np.flatnonzero(~table.missing[:, j])[:64])
        sample = table.values[rows]
        self.plan_ = plan = make_plan(sample, table.n_labels, table.is_driver)
        self.screen_ = learn_screen(sample, axis.at[rows])
        self.screen_.limit[(table.n_labels > 0) | (not plan.series)] = np.inf
        self.center_, self.scale_ = np.zeros(p), np.ones(p)
        values, faults = self._clean(table.values, axis.at, anchor=n - 1)
        summary = summarise(values)
        self.readings_ = summary.readings
        for j in faults:
            self.center_[j], self.scale_[j] = summary.mean[j], summary.sd[j] or 1.0
            values[:, j] = (values[:, j] - self.center_[j]) / self.scale_[j]
        self.limits_ = learn_limits(sample, summary, -table.center / table.scale)

        trial = try_candidates(
            plan, values[rows], Axis(axis.at[rows], axis.kind), seed, self.n_jobs
        )
        if trial is None and not table.n_labels.all():
            return self._estimate(table)
        self.tried_ = Tally.empty(p, len(plan.prior))
        if trial is not None:
            self.weights_ = learn_weights(trial, plan.prior, p)
            used = cell_weights(self.weights_, trial.sensors, trial.evidence)
            blended = (used * trial.evidence.fills).sum(axis=0)
            self.calibration_ = learn_calibration(trial, blended, p)
            errors = self.calibration_.errors(trial.evidence, blended, trial.sensors)
            self.tried_ = Tally.of(trial.sensors, errors, used, p)
            if (
                plan.forest
                and n > 1000
                and not table.n_labels.any()
                and self.tried_.rarely_used(-1)
            ):
                self.plan_ = plan = plan._replace(forest=False)

        candidates = Candidates.learn(plan, values, axis, Settings(), seed, self.n_jobs)
        self.models_ = candidates.models
        self.tail_ = table.values[-_TAIL_ROWS:].copy()
        self.tail_at_ = axis.at[-_TAIL_ROWS:].copy()
        return self._blend(table, candidates, faults, skipped=0)

    def _clean(self, values: Floats, at: Floats, anchor: int) -> Cleaned:
        rescaled = (self.scale_ != 1).any()
        if not rescaled and not (largest_jumps(values) > self.screen_.limit).any():
            return Cleaned(values, {})
        values = values.copy()
        faults = self.screen_.clean(values, at, anchor)
        if rescaled:
            values -= self.center_
            values /= self.scale_
        return Cleaned(values, faults)

    def _estimate(self, table: Table) -> Estimate:
        if self.models_ is None:
            note = "There are too few readings to validate a model on, so gaps are interpolated."
            gaps = len(table.gaps[0])
            return Estimate(np.full(gaps, np.nan), notes=[note] * bool(gaps))
        values, at, skipped = table.values, table.axis.at, 0
        series = self.models_.series
        continues = (
            "rows" not in (table.axis.kind, self.schema_.axis_kind) and at[0] > self.tail_at_[-1]
        )
        if series is not None and continues:
            values, at = np.vstack([self.tail_, values]), np.append(self.tail_at_, at)
            skipped = len(self.tail_)
        values, faults = self._clean(values, at, anchor=(skipped or len(at)) - 1)
        t = series.clock.place(Axis(at, table.axis.kind)) if series else at
        candidates = Candidates.apply(self.plan_, self.models_, values, t, self.n_jobs)
        return self._blend(table, candidates, faults, skipped)

    def _blend(
        self, table: Table, candidates: Candidates, faults: dict[int, Faults], skipped: int
    ) -> Estimate:
        """Blend the candidates in the table's gaps, whose rows follow `skipped` rows of history."""
        plan, (rows, columns) = self.plan_, table.gaps
        order = np.argsort(columns.astype(np.min_scalar_type(len(table.columns))), kind="stable")
        cells = np.split(order, np.cumsum(np.bincount(columns, minlength=len(table.columns)))[:-1])
        values, lower, upper = (np.full(len(rows), np.nan) for _ in range(3))
        errors, source = np.full(len(rows), np.nan, np.float32), np.zeros(len(rows), np.int8)
        limits = self.limits_.given(summarise(table.values))
        (lowest, highest), prior = limits.plausible, plan.prior
        tally = Tally.empty(len(table.columns), len(prior))

        def blend_sensor(j: int, evidence: Evidence) -> None:
            own = cells[j]
            if not len(own) or self.readings_[j] < FEWEST_READINGS:
                return
            if len(evidence.rows) > len(own):
                evidence = evidence.take(np.searchsorted(evidence.rows, rows[own] + skipped))
            offered, kinds = np.isfinite(evidence.fills), memberships(evidence)
            evidence = evidence._replace(fills=completed(evidence.fills, prior))
            weights = self.weights_[j].T @ kinds
            value = (weights * evidence.fills).sum(axis=0)
            error = self.calibration_.errors(evidence, value, j) * self.scale_[j]
            value = value * self.scale_[j] + self.center_[j]
            if j in faults:
                shift, variance = faults[j].shifts(evidence.rows)
                value, error = value + shift, np.sqrt(error**2 + variance)
            value = value.clip(lowest[j], highest[j])
            margin = error * (self.calibration_.factors(self.level) @ kinds)
            values[own], errors[own] = value, error
            lower[own] = np.maximum(value - margin, limits.floor[j])
            upper[own] = np.minimum(value + margin, limits.ceiling[j])
            weights = (weights + 1e-9) * offered
            source[own] = weights.argmax(axis=0)
            tally.set(j, error / self.scale_[j], weights)

        candidates.each(blend_sensor)
        if candidates.rows is not None:
            for j in np.flatnonzero(table.n_labels):
                codes, _ = candidates.rows.labels(j)
                own = cells[j]
                values[own] = lower[own] = upper[own] = codes[len(codes) - len(own) :]
                source[own] = len(prior) - 1
        tally = tally.or_else(self.tried_)
        found = [faults.get(j, Faults(rows[:0], [], 0)) for j in range(len(table.columns))]
        per_column = {
            "expected_error": tally.error * self.scale_ * table.scale,
            "weak": tally.error > WEAK,
            "models": [models_used(weights, plan.names) for weights in tally.weights],
            "inputs": inputs_used(plan, self.models_, table.columns),
        }
        if faults:
            per_column |= {
                "spikes": [len(f.spikes) for f in found],
                "steps": [len(f.steps) for f in found],
            }
        return Estimate(
            values,
            lower,
            upper,
            source,
            plan.names,
            per_column=per_column,
            per_gap=partial(_per_gap, errors, columns.astype(np.int32), table.scale, self.scale_),
            notes=failure_notes(plan, self.models_, table.columns),
        )

    def _tracker(self) -> Tracker:
        from fastimpute.imputers.auto.tracker import start_tracker

        return start_tracker(self)


def _per_gap(errors, columns, scale, spread):
    return {"expected_error": errors * scale[columns], "weak": errors > 0.8 * spread[columns]}
