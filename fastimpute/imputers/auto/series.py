"""The candidates for rows in order. Each stage fills the inputs of the next.

1. `own`: a sensor's seasons and its own readings, with drivers and much denser sensors.
2. `joint`: a vector autoregression over the gaps of all sensors.
3. `near`: a regression on the changes of a few neighbours; `wide`: on the levels of many.
"""

from dataclasses import dataclass

import numpy as np

from fastimpute.imputers.auto.clock import Clock
from fastimpute.imputers.auto.evidence import Evidence
from fastimpute.imputers.auto.joint import Joint, blocks, joint_fills
from fastimpute.imputers.auto.neighbours import Ranking
from fastimpute.imputers.auto.panel import Gaps, Panel
from fastimpute.imputers.auto.regression import Regression, fill_gaps
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.series.responses import echo
from fastimpute.kernels.threads import chunks, run_tasks

CANDIDATES = (
    "interpolation",
    "own history",
    "autoregression",
    "near regression",
    "wide regression",
)
PRIOR_WEIGHTS = (0.01, 0.02, 0.07, 0.3, 0.6)
LINE, OWN, JOINT, NEAR, WIDE = range(5)
FEWEST_READINGS = 4
_WATCHED_INPUTS = 12
_OVERCONFIDENCE = 3.0  # of coefficients that are carried beyond the rows they were fitted on


@dataclass
class SeriesModel:
    """`spacing` is the usual number of steps between a sensor's `readings` at the fit.

    `regressions[stage][j]` is None where the fit had too few readings, or is among the `failures`.
    """

    clock: Clock
    spacing: Floats
    readings: Ints
    regressions: dict[int, list[Regression | None]]
    joints: list[Joint]
    ranking: Ranking
    failures: list[tuple[int, int]]


class Series:
    """A model at work on some rows. `evidence` may be called from several threads."""

    learning = False

    def __init__(self, model: SeriesModel, panel: Panel) -> None:
        self.model, self.panel, self.filled = model, panel, panel.by_sensor()
        # Steps to the nearest readings, as 2ab / (a + b); 0 at a reading.
        self._reach = np.zeros(self.filled.shape, np.uint16)
        self._lines = panel.each(self._draw_lines)
        self._prepare(OWN)
        self._own = panel.each(self._fill_own)
        panel.each(self._adopt_own)
        self._prepare(JOINT)
        self._fill_jointly()
        self._prepare(WIDE)

    def _prepare(self, stage: int) -> None:
        """Where a model that is learning gets ready for a stage."""

    def _learn(self, stage: int, j: int, y: Floats, echoes: Floats) -> None:
        """Where it fits a sensor's regressions."""

    def _draw_lines(self, j: int) -> tuple[Floats, Floats]:
        y, gaps = self.filled[j], self.panel.gaps(j)
        back, ahead = self.panel.distances(gaps)
        reach = 2 * back * ahead / (back + ahead)
        self._reach[j, gaps.rows] = np.minimum(reach + 0.99, 65535)
        y[gaps.rows] = 0
        ends = y[gaps.before], y[np.minimum(gaps.after, len(y) - 1)]
        y[gaps.rows] = line = (ahead * ends[0] + back * ends[1]) / (back + ahead)
        return line if self.panel.counts[j] else line + np.nan, reach.astype(np.float32)

    def _readings(self, j: int) -> tuple[Floats, Ints, Floats]:
        """The sensor's series, its gaps and its echoes."""
        y, gaps = self.filled[j].copy(), np.flatnonzero(self.panel.missing[j])
        y[gaps] = np.nan
        echoes = [echo(y, *arguments) for arguments in self.panel.timeline.echoes]
        return y, gaps, np.reshape(echoes, (-1, len(y)))

    def _regress(self, stage: int, j: int, y: Floats, gaps: Ints, echoes: Floats) -> Floats:
        """A row of fills and, but for `near`, three of `doubts`. NaN where there is no model."""
        regression, timeline = self.model.regressions[stage][j], self.panel.timeline
        if regression is None or not (len(gaps) or self.learning):
            return np.full((4, len(gaps)), np.nan)
        prediction = regression.predict(timeline, self.filled, echoes)
        return fill_gaps(regression, timeline, y, gaps, prediction, self.learning, stage != NEAR)

    def _fill_own(self, j: int) -> tuple[Floats, Floats]:
        y, gaps, echoes = self._readings(j)
        self._learn(OWN, j, y, echoes)
        found = self._regress(OWN, j, y, gaps, echoes)
        return found[0].copy(), np.log(found[1:] + 1e-30).astype(np.float32)

    def _adopt_own(self, j: int) -> None:
        if self.model.regressions[OWN][j] is not None:
            self.filled[j, self.panel.missing[j]] = self._own[j][0]

    def _fill_jointly(self) -> None:
        panel, filled = self.panel, self.filled
        tasks = [(joint, rows) for joint in self.model.joints for rows in blocks(filled.shape[1])]
        jobs = panel.n_jobs if filled.size > 50_000 else 1
        results = run_tasks(lambda task: joint_fills(task[0], panel, filled, task[1]), tasks, jobs)

        def adopt(k: int) -> None:
            joint, rows = tasks[k]
            block = filled[joint.sensors, rows]
            block[panel.missing[joint.sensors, rows]] = results[k]
            filled[joint.sensors, rows] = block

        run_tasks(adopt, range(len(tasks)), jobs)

    def _isolation(self, j: int, gaps: Ints, reach: Floats) -> Floats:
        """The share of the sensor's inputs that are as far from a reading as it is."""
        inputs, shares = (part[j, :_WATCHED_INPUTS] for part in self.model.ranking)
        lost = np.array([self._reach[k].take(gaps) for k in inputs], np.float32)
        lost = np.minimum(lost.reshape(len(inputs), len(gaps)) / np.maximum(reach, 1), 1)
        return np.asarray((shares @ lost + 1e-9) / (shares.sum() + 1e-9))

    def _extrapolation(self, j: int, reach: Floats, variance: Floats) -> Floats:
        """Add what a long gap cannot know: the coefficients, and drifts slower than the record."""
        regression, far = self.model.regressions[WIDE][j], np.flatnonzero(reach > 4)
        if regression is None or not len(far):
            return variance
        every, timeline = self.panel.gaps(j), self.panel.timeline
        readings = self.model.readings[j]
        lifetimes = np.minimum(reach[far], timeline.clock.span) / (readings * self.model.spacing[j])
        variance[far] *= 1 + lifetimes * (1 + 40 / readings)
        for part in chunks(len(far), 16384):
            gaps = Gaps(*(rows[far[part]] for rows in every))
            back, ahead = self.panel.distances(gaps)
            share = back / (back + ahead) if self.panel.counts[j] else np.full(len(back), np.nan)
            variance[far[part]] += _OVERCONFIDENCE * regression.leverage(
                timeline, self.filled, gaps, share
            )
        return variance

    def evidence(self, j: int) -> Evidence:
        y, gaps, echoes = self._readings(j)
        self._learn(WIDE, j, y, echoes)
        near, wide = (self._regress(stage, j, y, gaps, echoes) for stage in (NEAR, WIDE))
        (line, reach), (own, own_logs) = self._lines[j], self._own[j]
        fills = np.array([line, own, self.filled[j, gaps], near[0], wide[0]])
        isolation = self._isolation(j, gaps, reach)
        # The doubts of `wide` hold while its inputs are read, and those of `own` when none is.
        known = [logs for logs in (np.log(wide[1:] + 1e-30), own_logs) if not np.isnan(logs).any()]
        with_inputs, alone = (known[0], known[-1]) if known else np.zeros((2, 3, len(gaps)))
        loss = np.subtract(alone, with_inputs, dtype=np.float64)
        loss[0] = np.maximum(loss[0], 0)
        variance, volatility, surprise = np.exp(with_inputs + isolation**2 * loss)
        doubled = isolation * (1 - isolation) * loss[0]
        cues = np.array([np.log(volatility + 0.02), np.log1p(surprise), doubled])
        distance = reach / self.model.spacing[j]
        variance = self._extrapolation(j, reach, variance * np.exp(0.4 * cues[0]))
        return Evidence(gaps, fills, variance, cues, distance, isolation)
