"""The candidates for rows in order. Each stage fills the inputs of the next.

1. `own`: a sensor's seasons and its own readings, with drivers and much denser sensors.
2. `joint`: a vector autoregression over the gaps of all sensors.
3. `near`: a regression on the changes of a few neighbours; `wide`: on the levels of many.
"""

from dataclasses import dataclass

import numpy as np

from fastimpute.imputers.auto.clock import Clock, learn_clock
from fastimpute.imputers.auto.evidence import CUES, Evidence
from fastimpute.imputers.auto.joint import LARGEST_GROUP, Joint, blocks, joint_fills, learn_joint
from fastimpute.imputers.auto.neighbours import Ranking, correlations, group_sensors, rank_inputs
from fastimpute.imputers.auto.panel import Panel
from fastimpute.imputers.auto.regression import Design, Fill, Regression, Training, fill_gaps, O
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.process import doubts
from fastimpute.kernels.responses import FEATURES, LEADING, LEVEL, TRAILING, echo
from fastimpute.kernels.roughness import fit_process
from fastimpute.kernels.threads import run_tasks
from fastimpute.tables.axis import Axis

CANDIDATES = (
    "interpolation",
    "own history",
    "autoregression",
    "near regression",
    "wide regression",
)
PRIOR_WEIGHTS = (0.02, 0.02, 0.08, 0.38, 0.5)
LINE, OWN, JOINT, NEAR, WIDE = range(5)
FEWEST_READINGS = 4
_NEAR, _DELAYED, _WIDE = 3, 6, 20  # inputs of `near`; of `wide` with all features; of `wide`
_DENSE = 0.25  # the share of rows that a sensor needs to join the autoregression


@dataclass
class SeriesModel:
    """`regressions[stage][j]` is None where the fit had too few readings, or failed."""

    clock: Clock
    spacing: Floats
    regressions: dict[int, list[Regression | None]]
    joints: list[Joint]
    ranking: Ranking
    failures: list[tuple[int, int]]


def _design(inputs: Ints, delayed: int, noise: float, prior: float = 0.03) -> Design:
    features = np.zeros((len(inputs), FEATURES), bool)
    features[:, LEVEL] = features[:delayed] = True
    if not O.get("lead"):
        features[:, LEADING] &= noise == 0  # so that a stream can run `wide`
    return Design(inputs, features, noise, prior)


class Series:
    """A model at work on some rows. `evidence` may be called from several threads."""

    def __init__(self, model: SeriesModel, panel: Panel, is_driver: Bools | None = None) -> None:
        """With `is_driver`, the model is learnt on the way, and `evidence` completes it."""
        self.model, self.panel, self._is_driver = model, panel, is_driver
        self._learning = is_driver is not None
        self.filled = panel.by_sensor()
        self._reach = np.zeros(self.filled.shape, np.float16)
        self._lines = panel.each(self._draw_lines)
        if self._learning:
            self._choose_anchors()
        self._own = panel.each(self._fill_own)
        for j, (fills, _) in enumerate(self._own):
            self.filled[j, panel.missing[j]] = np.where(np.isnan(fills), self._lines[j], fills)
        if self._learning:
            self._learn_joints()
        self._fill_jointly()
        if self._learning:
            self._training = Training(panel, self.filled, np.arange(len(self.filled)))
            model.ranking = rank_inputs(*self._correlations(self._training), is_driver)

    @classmethod
    def learn(cls, values: Floats, axis: Axis, is_driver: Bools, n_jobs: int | None) -> "Series":
        clock, p = learn_clock(axis, values), values.shape[1]
        panel = Panel(values, clock.timeline(clock.place(axis), values), n_jobs)
        regressions: dict[int, list[Regression | None]] = {s: [None] * p for s in (OWN, NEAR, WIDE)}
        unranked = Ranking(np.empty((p, 0), np.int64), np.empty((p, 0)))
        return cls(SeriesModel(clock, np.ones(p), regressions, [], unranked, []), panel, is_driver)

    def _draw_lines(self, j: int) -> Floats:
        """Interpolate the sensor's gaps, and note how far each is from a reading."""
        panel, y = self.panel, self.filled[j]
        gaps = panel.gaps(j)
        back, ahead = panel.distances(gaps)
        self._reach[j, gaps.rows] = np.minimum(2 * back * ahead / (back + ahead), 6e4)
        y[gaps.rows] = 0
        ends = y[gaps.before], y[np.minimum(gaps.after, len(y) - 1)]
        y[gaps.rows] = line = (ahead * ends[0] + back * ends[1]) / (back + ahead)
        if self._learning and panel.counts[j] > 1:
            t = panel.timeline.t[:65536][~panel.missing[j, :65536]]
            self.model.spacing[j] = max(np.median(np.diff(t)), 1) if len(t) > 1 else 1
        return line

    def _correlations(self, training: Training) -> tuple[Floats, Floats]:
        features = training.basis[:, : FEATURES * len(self.filled)]
        levels, swings = features[:, LEVEL::FEATURES], features[:, TRAILING + 1 :: FEATURES]
        return correlations(levels), correlations(swings)

    def _choose_anchors(self) -> None:
        """Give each sensor, as inputs of `own`, the drivers and the sensors read twice as often."""
        panel, is_driver = self.panel, self._is_driver
        counts = panel.counts
        allowed = (is_driver | (counts >= 2 * counts[:, None])) & ~is_driver[:, None]
        self._likeness = np.abs(correlations(self.filled[:, panel.training_rows].T))
        self._anchors = [np.flatnonzero(row) for row in allowed]
        for j in np.flatnonzero(allowed.sum(axis=1) > _DELAYED):
            score = allowed[j] * (1 + self._likeness[j] + is_driver)
            self._anchors[j] = np.argsort(-score, kind="stable")[:_DELAYED]
        self._training = Training(panel, self.filled, np.unique(np.concatenate(self._anchors)))

    def _learn_joints(self) -> None:
        panel = self.panel
        dense = np.flatnonzero(
            panel.counts >= max(O.get("dense", _DENSE) * panel.counts.max(), 4 * FEWEST_READINGS)
        )

        def learn(sensors: Ints) -> Joint | None:
            try:
                return learn_joint(panel, self.filled, sensors)
            except np.linalg.LinAlgError:
                self.model.failures += [(JOINT, int(j)) for j in sensors]
                return None

        groups = group_sensors(self._likeness, dense, LARGEST_GROUP)
        self.model.joints = [joint for joint in run_tasks(learn, groups, panel.n_jobs) if joint]

    def _fill_jointly(self) -> None:
        panel, filled = self.panel, self.filled
        tasks = [(joint, rows) for joint in self.model.joints for rows in blocks(filled.shape[1])]
        jobs = panel.n_jobs if filled.size > 50_000 else 1
        results = run_tasks(lambda task: joint_fills(task[0], panel, filled, task[1]), tasks, jobs)
        for (joint, rows), fills in zip(tasks, results, strict=True):
            place, row = np.nonzero(panel.missing[joint.sensors, rows])
            filled[joint.sensors[place], rows.start + row] = fills

    def _echoes(self, y: Floats) -> Floats:
        found = [echo(y, *arguments) for arguments in self.panel.timeline.echoes]
        return np.reshape(found, (-1, len(y)))

    def _learn(self, j: int, y: Floats, echoes: Floats, designs: dict[int, Design]) -> None:
        """Fit regressions that share the rough residual of the last design."""
        if self.panel.counts[j] < FEWEST_READINGS:
            return
        training, rows = self._training, self._training.rows
        y, echoes, timeline = y[rows], echoes[:, rows], training.timeline
        inputs = list(designs.values())[-1].inputs
        residual = training.rough_residual(y, self.filled[j, rows], inputs)
        process = fit_process(timeline.t, residual, timeline.tau, timeline.components)
        for stage, design in designs.items():
            try:
                fitted = training.fit(design, y, echoes, residual, process)
                self.model.regressions[stage][j] = fitted
            except np.linalg.LinAlgError:
                self.model.failures.append((stage, j))

    def _regress(
        self, stage: int, j: int, y: Floats, echoes: Floats, doubt: bool
    ) -> tuple[Floats, Floats]:
        """A regression's fills and its `doubts`, or NaN where it has no model."""
        regression, timeline = self.model.regressions[stage][j], self.panel.timeline
        gaps = np.flatnonzero(self.panel.missing[j])
        if regression is None or not (len(gaps) or self._learning):
            return np.full(len(gaps), np.nan), np.full((3, len(gaps)), np.nan)
        prediction = regression.predict(timeline, self.filled, echoes)
        fill: Fill = fill_gaps(regression, timeline, y, gaps, prediction, self._learning)
        return fill.values, doubts(
            timeline.decay, regression.process, fill.filtered, len(gaps)
        ) if doubt else None

    def _fill_own(self, j: int) -> tuple[Floats, Floats]:
        y = self.panel.readings(self.filled, j)
        echoes = self._echoes(y)
        if self._learning:
            self._learn(
                j,
                y,
                echoes,
                {OWN: _design(self._anchors[j], _DELAYED, O.get("ownnoise", 0.0), prior=0.3)},
            )
        fills, doubt = self._regress(OWN, j, y, echoes, True)
        return fills, doubt.astype(np.float32)

    def evidence(self, j: int) -> Evidence:
        panel, ranking = self.panel, self.model.ranking
        y, rows = panel.readings(self.filled, j), np.flatnonzero(panel.missing[j])
        echoes, inputs = self._echoes(y), ranking.inputs[j]
        if self._learning:
            delayed = len(inputs) if len(inputs) < 10 else _DELAYED
            near = _NEAR + min(int(self._is_driver[inputs].sum()), _NEAR)
            designs = {
                NEAR: _design(inputs[:near], near, 0.0),
                WIDE: _design(inputs[:_WIDE], delayed, O.get("noise", 1.0)),
            }
            self._learn(j, y, echoes, designs)
        own, own_doubt = self._own[j]
        near_fills, _ = self._regress(NEAR, j, y, echoes, False)
        wide, doubt = self._regress(WIDE, j, y, echoes, True)
        line = self._lines[j] if panel.counts[j] else np.full(len(rows), np.nan)
        fills = np.array([line, own, self.filled[j, rows], near_fills, wide])

        reach = self._reach[j, rows].astype(np.float64)
        best, shares = inputs[: 2 * _DELAYED], ranking.shares[j, : 2 * _DELAYED]
        lost = np.minimum(self._reach[np.ix_(best, rows)] / np.maximum(reach, 1e-3), 1)
        isolation = (shares @ lost + 1e-9) / (shares.sum() + 1e-9)
        logs = np.log(np.maximum(np.where(np.isnan(doubt), own_doubt, doubt), 1e-30))
        loss = np.nan_to_num(np.log(np.maximum(own_doubt, 1e-30)) - logs)
        loss[0] = np.maximum(loss[0], 0)
        logs = np.nan_to_num(logs + isolation**2 * loss)
        cues = np.empty((CUES, len(rows)))
        cues[0], cues[1] = np.logaddexp(logs[1], -4), np.logaddexp(logs[2], 0)
        cues[2] = isolation * (1 - isolation) * loss[0]
        return Evidence(
            rows,
            fills,
            np.exp(logs[0] + 0.4 * cues[0]),
            cues,
            reach / self.model.spacing[j],
            isolation,
        )
