"""Each sensor as a regression on seasons and other sensors, plus a process for what is left."""

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, as_array
from fastimpute.kernels.series import tuning
from fastimpute.kernels.series.features import FEATURES, residual
from fastimpute.kernels.series.prediction import ISOLATION, predict_sensor
from fastimpute.kernels.series.process import WIDTH, Filtered
from fastimpute.kernels.series.regression import (
    WORK_ROWS,
    Design,
    Regressions,
    design_columns,
    fit_sensor,
)
from fastimpute.kernels.series.roughness import components
from fastimpute.methods.auto.series.panel import Panel

_NONE = np.empty((0, ISOLATION + 1))


def _work(rows: int) -> tuple[Floats, Filtered]:
    return np.empty((WORK_ROWS, rows + 2)), Filtered.empty(rows)


def fit_regressions(
    panel: Panel, inputs: Ints, shares: Floats, used: Bools, design: Design
) -> Regressions:
    """Fit each sensor to those of its `inputs` (sensors, inputs) that are `used`."""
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
        lags=np.zeros((p, len(clock.lag_periods))),
        process=np.zeros((p, WIDTH)),
        covariance=np.zeros((p, terms + 2 * width, terms + 2 * width)),
    )
    features, C, n = panel.features(inputs[used]), components(clock.tau), len(panel.t)
    kinds, lags = tuple(clock.season_kinds.tolist()), len(clock.lag_periods) * design.lags

    def fit(j: int) -> None:
        pilot = design_columns(int(sizes[j]), 0, 1, kinds, 0)
        columns = pilot, design_columns(int(sizes[j]), design.delayed, design.features, kinds, lags)
        fit_sensor(signals, features, clock.tau, C, design, columns, model, j, *_work(n))

    panel.each(fit, np.flatnonzero(panel.counts >= tuning.FEWEST_READINGS).tolist())
    return model


def predict(model: Regressions, panel: Panel, every: bool, alone: Floats | None = None) -> Floats:
    """Rows of MEAN, VARIANCE, VOLATILITY, SURPRISE and ISOLATION for the panel's gaps.

    Unless `every` gap needs a mean, sensors with none that is wanted are left out. `alone` is a
    prediction that needs no other sensor.
    """
    layout, sensors = panel.layout, panel.bridges.spans.columns
    signals, reach, cells = panel.signals, panel.reach, panel.by_sensor
    readings = np.maximum(layout.readings, 1)
    # A gap that is long beside the whole record may hold a drift that the record could not show.
    drift = ((1 + tuning.SHORT_RECORD / readings) / (readings * layout.spacing))[panel.origin]
    out, span = np.full((len(sensors), ISOLATION + 1), np.nan), layout.clock.span
    gaps = np.bincount(sensors if every else sensors[panel.wanted], minlength=len(cells))
    alone = _NONE if alone is None else as_array(alone.T)

    def run(j: int) -> None:
        work = _work(len(panel.t))
        predict_sensor(
            signals, panel.wanted, reach, model, j, cells[j], (drift[j], span), alone, *work, out
        )

    panel.each(run, np.flatnonzero(gaps * model.fitted).tolist())
    return out.T


def residuals(model: Regressions, panel: Panel, j: int) -> Floats:
    """Sensor j's readings less its regression, with NaN for gaps."""
    work, inputs = np.empty((WORK_ROWS, len(panel.t))), model.inputs[j, : model.sizes[j]]
    residual(panel.signals, j, inputs, model.response[j], model.season[j], model.lags[j], work)
    return work[5]
