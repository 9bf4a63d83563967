"""The series candidates, learnt stage by stage as they fill the table."""

import numpy as np

from fastimpute.imputers.auto.clock import learn_clock
from fastimpute.imputers.auto.joint import LARGEST_GROUP, Joint, learn_joint
from fastimpute.imputers.auto.neighbours import Ranking, correlations, group_sensors, rank_inputs
from fastimpute.imputers.auto.panel import Panel
from fastimpute.imputers.auto.regression import Design, Regression, Training
from fastimpute.imputers.auto.series import (
    FEWEST_READINGS,
    JOINT,
    NEAR,
    OWN,
    WIDE,
    Series,
    SeriesModel,
)
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.series.responses import FEATURES, LEADING, LEVEL, TRAILING
from fastimpute.kernels.threads import run_tasks
from fastimpute.tables.axis import Axis

_NEAR, _DELAYED, _WIDE = 3, 6, 20  # inputs of `near`; of `wide` with all features; of `wide`
_LAPSE = 16  # readings that an input may be away from one and still count as in service
_DENSE = 0.25  # of the densest sensor's readings, to join the autoregression


def _features(used: Bools, delayed: int, leading: bool) -> Bools:
    """The level of each used input, and all features of the first `delayed` of them."""
    features = np.zeros((len(used), FEATURES), bool)
    features[used, LEVEL] = features[np.flatnonzero(used)[:delayed]] = True
    features[:, LEADING] &= leading
    return features


def _often_with(rows: Bools, in_service: Bools, share: float) -> Bools:
    """Which inputs serve in a sensor's `rows` at least `share` as often as the best one does."""
    counts = rows.astype(np.float32) @ in_service.T.astype(np.float32)
    np.fill_diagonal(counts, 0)
    best = counts.max(axis=1)
    best[best < 0.3 * rows.sum(axis=1)] = 0  # in a blackout, no input is worth preferring
    return np.asarray(counts >= share * best[:, None])


class LearningSeries(Series):
    """Its model is complete once `evidence` has been asked of every sensor."""

    learning = True

    def __init__(self, values: Floats, axis: Axis, is_driver: Bools, n_jobs: int | None) -> None:
        self._is_driver = is_driver
        clock, p = learn_clock(axis, values), values.shape[1]
        panel = Panel(values, clock.timeline(axis, values), n_jobs)
        regressions: dict[int, list[Regression | None]] = {s: [None] * p for s in (OWN, NEAR, WIDE)}
        unranked = Ranking(np.empty((p, 0), np.int64), np.empty((p, 0)))
        spacing = np.array([panel.spacing(j) for j in range(p)])
        model = SeriesModel(clock, spacing, panel.counts, regressions, [], unranked, [])
        super().__init__(model, panel)

    def _prepare(self, stage: int) -> None:
        {OWN: self._choose_anchors, JOINT: self._learn_joints, WIDE: self._rank_inputs}[stage]()

    def _choose_anchors(self) -> None:
        """Give each sensor, as inputs of `own`, the drivers and the sensors read twice as often."""
        panel, is_driver, counts = self.panel, self._is_driver, self.panel.counts
        allowed = (is_driver | (counts >= 2 * counts[:, None])) & ~is_driver[:, None]
        self._likeness = np.abs(correlations(self.filled[:, panel.training_rows].T))
        self._anchors = [np.flatnonzero(row) for row in allowed]
        for j in np.flatnonzero(allowed.sum(axis=1) > _DELAYED):
            score = np.round(allowed[j] * (1 + self._likeness[j] + is_driver), 6)
            self._anchors[j] = np.argsort(-score, kind="stable")[:_DELAYED]
        self._training = Training(panel, self.filled, np.unique(np.concatenate(self._anchors)))

    def _learn_joints(self) -> None:
        def learn(sensors: Ints) -> Joint | None:
            try:
                return learn_joint(self.panel, self.filled, sensors)
            except np.linalg.LinAlgError:
                self.model.failures += [(JOINT, int(j)) for j in sensors]
                return None

        counts = self.panel.counts
        dense = np.flatnonzero(counts >= max(_DENSE * counts.max(), 4 * FEWEST_READINGS))
        groups = group_sensors(self._likeness, dense, LARGEST_GROUP)
        self.model.joints = [j for j in run_tasks(learn, groups, self.panel.n_jobs) if j]

    def _rank_inputs(self) -> None:
        sensors = len(self.filled)
        self._training = Training(self.panel, self.filled, np.arange(sensors))
        features = self._training.basis[:, : FEATURES * sensors]
        levels, swings = (correlations(features[:, k::FEATURES]) for k in (LEVEL, TRAILING + 1))
        in_service = self._reach[:, self._training.rows] <= _LAPSE * self.model.spacing[:, None]
        # The fills of a dead input come from the sensor itself, and would pass for its best guide.
        usable = _often_with(~self.panel.missing[:, self._training.rows], in_service, 0.7)
        self.model.ranking = rank_inputs(levels, swings, usable | self._is_driver, self._is_driver)
        self._outlasts = _often_with(~in_service, in_service, 0.5) | self._is_driver

    def _designs(self, stage: int, j: int) -> dict[int, Design]:
        if stage == OWN:
            inputs = self._anchors[j]
            return {OWN: Design(inputs, _features(inputs >= 0, _DELAYED, False), True, 0.0, 0.3)}
        ranking = self.model.ranking
        wide = ranking.inputs[j, :_WIDE][ranking.shares[j, :_WIDE] > 0]
        near = wide[: _NEAR + min(int(self._is_driver[wide].sum()), _NEAR)]
        kept = self._outlasts[j, wide]
        if np.count_nonzero(~kept) > max(len(wide) / 3, 1):  # too few would be left for other gaps
            kept[:] = True
        delayed = len(wide) if len(wide) < 10 else _DELAYED
        return {
            # `wide` looks only back, so that a stream can run it. It leaves to `near` the inputs
            # that share the sensor's long outages, so that it has others to go by in those.
            WIDE: Design(wide, _features(kept, delayed, False), False, 1.0, 0.03),
            NEAR: Design(near, _features(near >= 0, len(near), True), True, 0.0, 0.03),
        }

    def _learn(self, stage: int, j: int, y: Floats, echoes: Floats) -> None:
        if self.panel.counts[j] < FEWEST_READINGS:
            return
        training, rows, designs = self._training, self._training.rows, self._designs(stage, j)
        y, echoes = y[rows], echoes[:, rows]
        rough = training.rough_fit(y, designs[stage].inputs)
        for name, design in designs.items():
            try:
                fitted = training.fit(design, y, echoes if design.echoes else echoes[:0], rough)
                self.model.regressions[name][j] = fitted
            except np.linalg.LinAlgError:
                self.model.failures.append((name, j))
