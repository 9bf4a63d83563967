"""A model of how the sensors move together at each frequency, so with any lead or lag.

Each sensor is whitened by an autoregression D on its past. The whitened sensors have the
cross-spectrum S, which is constant within each band of frequencies. The gaps start at the best
fills so far, and move to minimise (Dx)ᴴ S⁻¹ (Dx).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastimpute.kernels.policy import Bools, Floats, Ints, Singles, as_array
from fastimpute.kernels.series.tuning import DENSE, LARGEST_GROUP
from fastimpute.kernels.threads import run_tasks
from fastimpute.methods.auto.candidates.base import Candidate, Prediction, Workspace, rough_sensors
from fastimpute.methods.auto.panel import Panel, group_sensors

LAGS = 12
_LAG_RIDGE = 10.0  # in squared changes between rows
_FILLED_ROW = 0.05  # the weight of a row whose value or first lag is a fill
# The bands lie evenly on a scale that is logarithmic at low frequencies, and linear at high ones.
_BANDS, _LINEAR_PART = 40, 3.0
_NARROW, _WIDE = 1.8, 9.0  # in bands: the smoothing of the spectrum, and of what it is shrunk to
_SHRINKAGE, _RIDGE = 3.0, 0.03  # in frequencies for each sensor; and beside the coherence
TETHER = 0.05  # the precision that ties a gap to its first fill
_STEPS, _TOLERANCE = 25, 0.01
_FEWEST_READINGS, _IRREGULAR = 200, 0.1  # the most rows that may be off the usual step
_ROUGH, _PROBED_ROWS = 0.02, 2000  # a smoother sensor has too little error in short gaps to gain
_LEAST_GAIN = 0.06  # the share of the variance that the lags past the second must take


class Spectra(NamedTuple):
    """`taps` (sensors, LAGS + 1) whiten the sensors, oldest row first, once `season` is out.

    Band b begins at `edges[b]` cycles a row. `precision` has the real and imaginary parts of S⁻¹.
    """

    sensors: Ints
    season: Floats
    taps: Floats
    edges: Floats
    precision: Singles


def _even(panel: Panel) -> Bools:
    """From row LAGS on, whether a row and its lags follow each other by one step."""
    jumps = np.cumsum(np.abs(panel.dt - 1) > 0.5)
    return np.asarray(jumps[LAGS:] == jumps[:-LAGS])


def _whitening(x: Floats, missing: Bools, even: Bools) -> tuple[Floats, float]:
    """The taps that give x errors of unit variance, and the gain over those of two lags."""
    weight = np.where(missing[LAGS:] | missing[LAGS - 1 : -1], _FILLED_ROW, 1) * even + 1e-9
    scaled = sliding_window_view(x, len(weight)) * np.sqrt(weight / weight.sum())
    G = scaled @ scaled.T
    change = max(G[-1, -1] - 2 * G[-1, -2] + G[-2, -2], 0)
    G[range(LAGS - 1), range(LAGS - 1)] += _LAG_RIDGE * change / weight.sum()
    G += 1e-10 * np.eye(LAGS + 1)
    long, short = np.linalg.inv(G)[-1], np.linalg.inv(G[-3:, -3:])[-1]
    return long / np.sqrt(long[-1]), 1 - short[-1] / long[-1]


def _errors(x: Floats, taps: Floats, even: Bools, size: int) -> Singles:
    """Dx about its mean, which a new zero would move, with zeros up to `size` rows."""
    errors = np.zeros((len(x), size), np.float32)
    for k, series in enumerate(x):
        found = np.correlate(series, taps[k])
        errors[k, LAGS : len(series)] = (found - found @ even / max(even.sum(), 1)) * even
    return errors


def _precision(errors: Singles) -> tuple[Floats, Singles]:
    """The `edges` and `precision` of the errors (sensors, rows)."""
    from scipy.fft import next_fast_len, rfft

    (p, n), size = errors.shape, next_fast_len(errors.shape[1], True)
    waves = rfft(errors, size)
    k = np.arange(waves.shape[1])
    scale = np.log(k + max(p / 2, 8)) + _LINEAR_PART * k / len(k)
    place = _BANDS * (scale - scale[0]) / np.ptp(scale)
    starts = np.unique(place.searchsorted(np.arange(_BANDS)))
    sums = np.array([part @ part.conj().T for part in np.split(waves, starts[1:], axis=1)])
    counts = np.diff(starts, append=len(k))
    middle = np.add.reduceat(place, starts) / counts

    def smoothed(width: float) -> tuple[np.ndarray, Floats, Floats]:
        """The coherence, the products of the SDs, and the effective number of frequencies."""
        near = np.exp(-0.5 * np.square((middle[:, None] - middle) / width))
        S = np.tensordot(near / (n * near @ counts)[:, None], sums, 1)
        sd = np.sqrt(S.diagonal(0, 1, 2).real + 1e-9)
        products, effective = sd[:, None] * sd[..., None], (near @ counts) ** 2 / (near**2 @ counts)
        return S / products, products, effective[:, None, None]

    coherence, products, effective = smoothed(_NARROW)
    coherence += (smoothed(_WIDE)[0] - coherence) / (1 + effective / (_SHRINKAGE * p))
    coherence += _RIDGE * np.sqrt(p / effective) * np.eye(p)
    inverse = np.linalg.inv(coherence) / products
    return starts / size, np.array([inverse.real, inverse.imag], np.float32)


def _preconditioner(model: Spectra, sensors: Ints, places: Ints) -> Callable[[Floats], Floats]:
    """The solution for gaps at these ascending `places`, were each sensor by itself."""
    from scipy.linalg import cho_solve_banded, cholesky_banded

    alone = model.precision[0].diagonal(0, 1, 2).mean(axis=0)
    ties = np.array([np.correlate(taps, taps, "full")[LAGS:] for taps in model.taps])
    ties = np.pad(ties * alone[:, None], ((0, 0), (0, 1)))
    later = sliding_window_view(np.append(places, np.full(LAGS, places[-1] + LAGS + 1)), LAGS + 1)
    band = ties[sensors[:, None], np.minimum(later - places[:, None], LAGS + 1)]
    band[:, 0] += TETHER + 1e-12 * band[:, 0]
    factor = cholesky_banded(band.T, lower=True, check_finite=False), True
    return lambda right: cho_solve_banded(factor, right, check_finite=False)


def moves_of(model: Spectra, x: Floats, missing: Bools, even: Bools) -> Floats:
    """How far each gap of x (sensors, rows) moves, by conjugate gradients."""
    from scipy.fft import irfft, next_fast_len, rfft

    size = next_fast_len(x.shape[1] * 9 // 8 + 2 * LAGS, True)  # or the ends would meet
    sensors, rows = missing.nonzero()
    places, spread = sensors * size + rows, np.zeros((len(x), size), np.float32)
    response = rfft(model.taps[:, ::-1].astype(np.float32), size)
    backward, inverse = response.conj(), model.precision[0] + 1j * model.precision[1]
    starts = np.rint(model.edges[1:] * size).astype(int).tolist()
    bands = [slice(*ends) for ends in zip([0, *starts], [*starts, None], strict=True)]

    def gradient(waves: np.ndarray) -> Floats:
        for band, precision in zip(bands, inverse, strict=True):
            waves[:, band] = precision @ waves[:, band]
        return np.asarray(irfft(waves * backward, size).take(places), float)

    solve = _preconditioner(model, sensors, places)
    left = -gradient(rfft(_errors(x, model.taps, even, size)))
    moves, direction = np.zeros(len(left)), solve(left)
    energy = first = left @ direction
    for _ in range(_STEPS):
        if not energy > _TOLERANCE**2 * first:
            break
        spread.put(places, direction)
        pull = gradient(rfft(spread) * response) + TETHER * direction
        step = energy / (direction @ pull)
        moves += step * direction
        left -= step * pull
        eased = solve(left)
        energy, before = left @ eased, energy
        direction = eased + energy / before * direction
    return moves


def _probed(work: Workspace) -> Ints:
    """The rough sensors whose longer past says much that the last two rows do not."""
    panel = work.panel
    rough = np.flatnonzero(np.isin(panel.origin, rough_sensors(work, _ROUGH)))
    rows, even = slice(_PROBED_ROWS + LAGS), _even(panel)[:_PROBED_ROWS]

    def passes(j: int) -> bool:
        gain = _whitening(panel.inputs[j, rows], np.isnan(panel.readings[j, rows]), even)[1]
        return gain > _LEAST_GAIN

    return np.array([j for j in rough.tolist() if passes(j)], np.int64)


@dataclass
class CrossSpectra(Candidate):
    """With the standard effort, it runs only for the sensors that pass a probe."""

    prior = 1.0

    groups: list[Spectra]

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        if work.layout is None or work.effort == "fast" or work.table.n_labels.all():
            return False
        panel = work.panel
        return panel.counts.max() >= _FEWEST_READINGS and _even(panel).mean() > 1 - _IRREGULAR

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self | None:
        panel = work.panel
        if work.effort == "thorough":
            sensors = np.arange(len(panel.origin))
        elif previous is None:
            sensors = _probed(work)
        else:
            sensors = np.sort(np.concatenate([group.sensors for group in previous.groups]))
        if not len(sensors := sensors[panel.counts[sensors] >= DENSE * panel.counts.max()]):
            return None
        panel.adopt(panel.from_table(work.consensus()))
        even, terms = _even(panel), panel.signals.season
        gram = terms @ terms.T + np.eye(len(terms))

        def learn(group: Ints) -> Spectra:
            season = as_array(np.linalg.solve(gram, terms @ panel.inputs[group].T).T)
            x, missing = panel.inputs[group] - season @ terms, np.isnan(panel.readings[group])
            taps = np.array([_whitening(*one, even)[0] for one in zip(x, missing, strict=True)])
            return Spectra(group, season, taps, *_precision(_errors(x, taps, even, x.shape[1])))

        return cls(run_tasks(learn, group_sensors(panel, sensors, LARGEST_GROUP), panel.n_jobs))

    def predict(self, work: Workspace) -> Prediction:
        panel = work.panel
        panel.adopt(panel.from_table(work.consensus()))
        fills = np.full(panel.inputs.shape, np.nan)

        def fill(group: Spectra) -> None:
            first, missing = panel.inputs[group.sensors], np.isnan(panel.readings[group.sensors])
            if missing.any():
                x = first - group.season @ panel.signals.season
                first[missing] += moves_of(group, x, missing, _even(panel))
                fills[group.sensors] = first

        panel.each(fill, self.groups if len(panel.t) > 2 * LAGS else [])
        spans = panel.bridges.spans
        found = fills[spans.columns, spans.rows]
        # Sensors that are lost together for long pull each other astray.
        is_long = panel.bridges.back + panel.bridges.ahead > 2 * LAGS
        together = np.bincount(spans.rows, is_long)[spans.rows] > 1
        found[is_long & together] = np.nan
        return Prediction(panel.in_table(found))
