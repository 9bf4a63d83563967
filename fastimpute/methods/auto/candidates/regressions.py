"""The three regressions of a series, and their forecast of a stream's rows.

Each models a sensor as a regression on seasons and other sensors, plus a Gaussian process for the
residual. They differ in their inputs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, as_array
from fastimpute.kernels.series import streaming
from fastimpute.kernels.series.features import FEATURES, LEVEL, TRAILING, residual
from fastimpute.kernels.series.fitting import WORK_ROWS, Design, Regressions, fit_sensors
from fastimpute.kernels.series.prediction import (
    ISOLATION,
    MEAN,
    VARIANCE,
    VOLATILITY,
    predict_sensors,
)
from fastimpute.kernels.series.process import NOISE, WIDTH
from fastimpute.kernels.series.streaming import STAGES, Track, track_row
from fastimpute.kernels.series.tuning import DRIFT_MEMORY, FEWEST_READINGS, MOST_PULL, SHORT_RECORD
from fastimpute.kernels.threads import thread_count
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.candidates.base import Prediction, SeriesCandidate, Workspace
from fastimpute.methods.auto.panel import Neighbours, Panel, correlations

_NONE = np.empty((ISOLATION + 1, 0))


def _in_lanes(chosen: Bools, n_jobs: int | None) -> list[Ints]:
    """The chosen sensors in even groups of at most WIDTH. No result depends on the grouping."""
    sensors = chosen.nonzero()[0]
    count = max(-(-len(sensors) // WIDTH), min(thread_count(n_jobs), len(sensors) // 2))
    return [sensors[k::count].copy() for k in range(count)]


def fit_regressions(
    panel: Panel,
    inputs: Ints,
    shares: Floats,
    used: Bools,
    design: Design,
    chosen: Bools | bool = True,
) -> Regressions:
    """Fit each `chosen` sensor to those of its `inputs` (sensors, inputs) that are `used`."""
    sizes, signals, clock = used.sum(axis=1), panel.signals, panel.layout.clock
    p, width, terms = len(sizes), sizes.max(initial=0), len(signals.season)
    first = np.arange(p)[:, None], np.argsort(~used, axis=1, kind="stable")[:, :width]
    model = Regressions(
        fitted=np.zeros(p, bool),
        inputs=np.ascontiguousarray(inputs[first]),
        sizes=sizes,
        shares=np.ascontiguousarray((shares * used)[first]),
        response=np.zeros((p, width, FEATURES)),
        season=np.zeros((p, terms)),
        lags=np.zeros(signals.lags.shape[:2]),
        process=np.zeros((p, WIDTH)),
        covariance=np.zeros((p, terms + 2 * width, terms + 2 * width)),
    )
    features, C = panel.features(inputs[used]), clock.components

    def fit(sensors: Ints) -> None:
        fit_sensors(signals, features, clock.tau, C, clock.season_kinds, design, model, sensors)

    panel.each(fit, _in_lanes((panel.counts >= FEWEST_READINGS) & chosen, panel.n_jobs))
    return model


def predict(model: Regressions, panel: Panel, every: bool, alone: Floats | None = None) -> Floats:
    """Rows of MEAN, VARIANCE, VOLATILITY, SURPRISE and ISOLATION for the panel's gaps.

    Unless `every` gap needs a mean, sensors with none that is wanted are left out. `alone` is a
    prediction that needs no other sensor.
    """
    layout, (rows, sensors, before, after) = panel.layout, panel.bridges.spans
    signals, reach = panel.signals, panel.reach
    gaps = rows, before, after, *panel.by_sensor
    readings = np.maximum(layout.readings, 1)
    # A gap that is long beside the whole record may hold a drift that the record could not show.
    drift = ((1 + SHORT_RECORD / readings) / (readings * layout.spacing))[panel.origin]
    out = np.full((ISOLATION + 1, len(sensors)), np.nan)
    counts = np.bincount(sensors if every else sensors[panel.wanted], minlength=len(drift))
    alone = _NONE if alone is None else as_array(alone)

    def run(group: Ints) -> None:
        growth = drift, layout.clock.span
        predict_sensors(signals, gaps, panel.wanted, reach, model, group, growth, alone, out)

    panel.each(run, _in_lanes((counts > 0) & model.fitted, panel.n_jobs))
    return out


def relation_of(model: Regressions, panel: Panel, j: int) -> Floats:
    """The value of sensor j's regression in every row, without the process of its residual."""
    work = np.empty((WORK_ROWS, len(panel.t)))
    inputs = model.inputs[j, : model.sizes[j]]
    residual(panel.signals, j, inputs, model.response[j], model.season[j], model.lags[j], work)
    return work[4]


_RUNNING = ("clock", "sensors", "means", "filters", "features", "season", "decay")


def _stacked(parts: list[np.ndarray]) -> np.ndarray:
    """Arrays (sensors, inputs, ...) as one, padded to the most inputs."""
    width = max(part.shape[1] for part in parts)
    stack = np.zeros((len(parts), len(parts[0]), width, *parts[0].shape[2:]), parts[0].dtype)
    for whole, part in zip(stack, parts, strict=True):
        whole[:, : part.shape[1]] = part
    return stack


class SeriesTracker:
    """Forecasts each row from the past and its own readings, `quantile` SDs to either side.

    It finds its state by running through the `history`. `ranges` (2, columns) are the readings'.
    """

    def __init__(
        self,
        alone: "OwnHistory",
        wide: Regressions,
        history: Panel,
        ranges: Floats,
        quantile: float,
    ) -> None:
        self._layout = layout = history.layout
        clock, p, models = layout.clock, len(layout.origin), (alone.regressions, wide)
        most_pull = MOST_PULL if alone.cautious else np.inf
        t = (history.table.axis.at - clock.origin) / clock.step
        sensors = np.zeros((streaming.HISTORY_VARIANCE + 1, p))
        sensors[streaming.LOW], sensors[streaming.HIGH] = ranges[:, layout.origin]
        sensors[streaming.LAST] = start = history.inputs[:, 0]
        sensors[streaming.LAST_AT] = t[0] - clock.span
        filters = np.zeros((STAGES, p, streaming.FILTER_ROWS, WIDTH))
        filters[..., streaming.RECENT, streaming.VOLATILITY] = 1
        filters[..., streaming.RECENT, streaming.ELAPSED] = DRIFT_MEMORY
        process = np.array([model.process for model in models])
        process[~np.array([model.fitted for model in models]), NOISE] = 1
        self._track = Track(
            clock=np.array([t[0] - 1, clock.span, clock.anchored, quantile, most_pull]),
            scales=np.concatenate([clock.tau, (np.inf, np.inf), clock.memory]),
            waves=clock.waves,
            sensors=sensors,
            coefficients=np.array([model.season for model in models]),
            inputs=_stacked([model.inputs for model in models]),
            sizes=np.array([model.sizes for model in models]),
            response=_stacked([model.response for model in models]),
            process=process,
            means=np.tile(start[:, None], (STAGES, 1, len(clock.memory))),
            filters=filters,
            features=np.zeros((p, FEATURES)),
            season=np.ones(len(clock.season_kinds)),
            decay=np.zeros(WIDTH + len(clock.memory)),
        )
        self._out = np.empty((3, p))
        for row, at in zip(as_array(history.values), t.tolist(), strict=True):
            track_row(self._track, row, at, self._out)
        self._served = np.flatnonzero((layout.widened.code < 0) & alone.regressions.fitted)
        self._whole = layout.whole and len(self._served) == p

    def __copy__(self) -> "SeriesTracker":
        """A tracker with a copy of the running state, which shares the fitted models."""
        twin, track = object.__new__(SeriesTracker), self._track
        state = {name: getattr(track, name).copy() for name in _RUNNING}
        vars(twin).update(vars(self), _track=track._replace(**state), _out=self._out.copy())
        return twin

    def step(self, row: Floats, at: float, out: Floats) -> None:
        layout = self._layout
        t = (at - layout.clock.origin) / layout.clock.step
        if self._whole:
            track_row(self._track, row, t, out)
        else:
            self._out[:] = np.nan
            track_row(self._track, as_array(layout.sensors_of(row[None])[0]), t, self._out)
            out[:3, layout.origin[self._served]] = self._out[:, self._served]


OWN_HISTORY, WIDE_REGRESSION = "own history", "wide regression"


@dataclass
class SeriesRegression(SeriesCandidate):
    """As a gap's inputs go missing too, its variance moves to that of `OwnHistory`."""

    regressions: Regressions

    def panel_of(self, work: Workspace) -> Panel:
        """The panel whose signals the regressions read."""
        return work.panel

    def predict(self, work: Workspace) -> Prediction:
        history, alone = work.predictions.get(OWN_HISTORY), None
        if history is not None and history.variance is not None and history.signs is not None:
            alone = work.panel.from_table(
                np.vstack([history.mean, history.variance, history.signs])
            )
        found = predict(self.regressions, self.panel_of(work), False, alone)
        fitted = work.fitted.get(OWN_HISTORY)
        if alone is not None and isinstance(fitted, OwnHistory) and fitted.cautious:
            # The kernel's move is geometric, which is too little where a lost input was exact.
            least = alone[VARIANCE] * np.square(np.square(found[ISOLATION]))
            np.fmax(found[VARIANCE], least, out=found[VARIANCE])
            _add_unseen_delays(self.regressions, work.panel, found[VARIANCE])
        return as_prediction(work, found)


def _add_unseen_delays(model: Regressions, panel: Panel, variance: Floats) -> None:
    """Add the variance of the inputs' delayed effect where later rows resume after an absence.

    Their recent past is then unknown. Near a reading, only the effect's change counts.
    """
    (rows, sensors, _, _), clock = panel.bridges.spans, panel.layout.clock
    if panel.t[-1] <= clock.span or panel.dt.max() <= clock.memory[1]:
        return
    resumed = np.maximum.accumulate(np.where(panel.dt > clock.memory[1], panel.t, -np.inf))
    is_early = ((panel.t - resumed < clock.memory[1]) & (panel.t > clock.span))[rows]
    for j in np.unique(sensors[is_early & panel.wanted]).tolist():
        inputs, cells = model.inputs[j, : model.sizes[j]], is_early & (sensors == j)
        response = model.response[j, : len(inputs), TRAILING:, None]
        effect = np.sum(panel.features(inputs)[inputs, :, TRAILING:] @ response, axis=0)[:, 0]
        change = np.square(np.diff(effect)).mean() * (panel.bridges.reach[cells] / 2) ** 2
        variance[cells] += np.minimum(change, np.square(effect).mean())


def as_prediction(work: Workspace, found: Floats) -> Prediction:
    found = work.panel.in_table(found)
    return Prediction(found[MEAN], found[VARIANCE], signs=found[VOLATILITY:])


def _inherited(model: Regressions, panel: Panel, variance: Floats) -> Floats:
    """What each gap takes over of the `variance` of its inputs that are lost too."""
    rows, sensors, _, _ = panel.bridges.spans
    by_cell = np.zeros(panel.inputs.shape)
    by_cell[sensors, rows] = np.nan_to_num(variance)
    slopes = model.response[sensors, :, LEVEL]
    return np.sum(np.square(slopes) * by_cell[model.inputs[sensors], rows[:, None]], axis=1)


@dataclass
class OwnHistory(SeriesRegression):
    """A sensor's seasons and past readings, with the drivers and any much denser sensors.

    Its fills replace the interpolated gaps in the panel's inputs. If it is `cautious`, all the
    regressions allow for inputs that are lost too or have no recent past, and a stream's forecast
    lags by no more than its error. That of an older model file is not.
    """

    prior = 0.02

    cautious: bool = False

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        panel, most = work.panel, tuning.HISTORY_DESIGN.delayed
        is_driver, counts = work.table.is_driver[panel.origin], panel.counts
        is_denser = counts >= tuning.DENSER * counts[:, None]
        score = allowed = (is_driver | is_denser) & ~is_driver[:, None]
        if allowed.sum(axis=1).max() > most:
            score = np.round(allowed * (1 + np.abs(correlations(panel.inputs)) + is_driver), 6)
        inputs = np.argsort(-1.0 * score, axis=1, kind="stable")[:, :most]
        used = allowed[np.arange(len(inputs))[:, None], inputs]
        shares = np.zeros(used.shape)
        return cls(
            fit_regressions(panel, inputs, shares, used, tuning.HISTORY_DESIGN), cautious=True
        )

    def predict(self, work: Workspace) -> Prediction:
        found = predict(self.regressions, work.panel, every=True)
        if self.cautious and self.regressions.sizes.any():
            found[VARIANCE] += _inherited(self.regressions, work.panel, found[VARIANCE])
        work.panel.adopt(found[MEAN])
        return as_prediction(work, found)


@dataclass
class NearRegression(SeriesRegression):
    """A regression on the changes of a few neighbours, and of as many drivers.

    The panel's inputs move part of the way to its fills. With the thorough effort it adds nothing
    where every sensor has a curved regression.
    """

    prior = 0.3

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        if not super().applies(work) or work.effort == "fast" or len(work.table.columns) == 1:
            return False
        return work.effort == "standard" or work.panel.counts.min() < tuning.CURVED_READINGS

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        panel, (inputs, shares, _) = work.panel, work.neighbours
        drivers = work.table.is_driver[panel.origin][inputs].sum(axis=1, keepdims=True)
        count = tuning.NEAR_INPUTS + drivers.clip(0, tuning.NEAR_INPUTS)
        used = (shares > 0) & (np.arange(shares.shape[1]) < count)
        return cls(fit_regressions(panel, inputs, shares, used, tuning.NEAR_DESIGN))

    def predict(self, work: Workspace) -> Prediction:
        prediction = super().predict(work)
        work.panel.adopt(work.panel.from_table(prediction.mean), tuning.NEAR_SHARE)
        return prediction


@dataclass
class WideRegression(SeriesRegression):
    """A regression on the levels of many neighbours. It looks only back, so streams run it."""

    prior = 0.6

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        count, design = tuning.WIDE_INPUTS[work.effort], tuning.WIDE_DESIGN[work.effort]
        inputs, shares, outlasts = Neighbours._make(part[:, :count] for part in work.neighbours)
        usable = shares > 0
        # Inputs that are down in the sensor's long outages are left to the near regression, so that
        # this one still works in those outages. They stay if too few others would be left.
        spare = np.maximum(tuning.LOST_WITH_OUTAGES * usable.sum(axis=1), 1)
        used = usable & (outlasts | ((usable & ~outlasts).sum(axis=1) > spare)[:, None])
        return cls(fit_regressions(work.panel, inputs, shares, used, design))

    def explain(self, work: Workspace) -> dict[int, dict[str, float]]:
        model, origin, clock = self.regressions, work.panel.origin, work.panel.layout.clock
        terms = ["trend", *(cycle.name for cycle in clock.cycles)]
        sizes = (np.abs(model.response).sum(axis=2) + np.abs(model.response[..., LEVEL])) / 2
        effects = {}
        for k in np.flatnonzero(work.table.n_labels[origin] == 0).tolist():
            seasons = np.sqrt(np.bincount(clock.season_kinds, model.season[k] ** 2)[1:] / 2)
            names = [str(work.table.columns[j]) for j in origin[model.inputs[k]]]
            # A label's indicators share its name, and the largest comes last.
            found = zip([*sizes[k], *seasons], [*names, *terms], strict=True)
            effects[int(origin[k])] = {name: float(size) for size, name in sorted(found)}
        return effects
