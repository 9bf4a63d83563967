"""Cycles that no calendar explains, such as tides or the daily rhythm of a bare array."""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats
from fastimpute.kernels.series import tuning
from fastimpute.kernels.threads import run_tasks


class Cycle(NamedTuple):
    """A period in steps. Rows with no axis take its phase from the sensor `leader`; `phase` is
    the one found at the fit.
    """

    name: str
    period: Annotated[float, "0 < . < inf"]
    harmonics: Annotated[int, "0 <= . <= 4"]
    leader: Annotated[int, "0 <= . < sensors"] = 0
    phase: float = 0.0

    def phase_in(self, t: Floats, values: Floats) -> float:
        turn = np.exp(2j * np.pi * t / self.period)
        return -float(np.angle(np.nan_to_num(values[:, self.leader]) @ turn))


def _spectra(t: Floats, values: Floats, size: int) -> tuple[Floats, Floats]:
    """Frequencies, and the power (sensors, frequencies) of the changes on an even grid."""
    grid, window = np.linspace(0, t[-1], size), np.hanning(size - 1)

    def spectrum(y: Floats) -> Floats:
        read = ~np.isnan(y)
        even = np.interp(grid, t[read], y[read]) if read.any() else np.zeros(size)
        return np.abs(np.fft.rfft(np.diff(even) * window, 2 << size.bit_length())) ** 2

    power = np.array(run_tasks(spectrum, values.T, None if size > 10**5 else 1))
    return np.linspace(0, 0.5 * (size - 1) / t[-1], power.shape[1]), power


def _background(power: Floats, line: int) -> Floats:
    """The mean power beside each frequency, on the side where it is higher."""
    near, reach, count = tuning.PEAK_WIDTH * line, tuning.BACKGROUND_WIDTH * line, power.shape[1]
    sums = np.pad(np.cumsum(power, axis=1), ((0, 0), (reach, reach)), "edge")
    below = sums[:, reach - near :][:, :count] - sums[:, :count]
    above = sums[:, 2 * reach :] - sums[:, reach + near :][:, :count]
    return np.maximum(below, above) / (reach - near)


def _harmonics(frequency: Floats, period: float, count: int, span: float) -> Bools:
    turns = frequency * period
    return np.abs(turns - np.rint(turns).clip(1, count)) < 2.5 * period / span


def find_cycles(t: Floats, values: Floats, known: list[float]) -> list[Cycle]:
    """Sharp peaks of the sensors' spectra that are no harmonic of a known period."""
    span, size = t[-1], min(int(t[-1]) + 1, 2 * len(t))
    if size < 64 or not values.shape[1]:
        return []
    sensors = np.unique(
        np.linspace(0, values.shape[1] - 1, 2 + tuning.SPECTRUM_CELLS // size).astype(int)
    )
    frequency, power = _spectra(t, values[:, sensors], size)
    line = int(np.ceil(1 / span / frequency[1]))  # one cycle more or less over the record
    floor = 1e-4 * power.max(axis=1, keepdims=True) + 1e-300
    height = power / (_background(power, line) + floor)
    height[:, (frequency < 2.5 / span) | (frequency > 1 / tuning.SHORTEST_PERIOD)] = 0
    for period in known:
        height[:, _harmonics(frequency, period, 2 * tuning.FOUND_HARMONICS, span)] = 0
    cycles: list[Cycle] = []
    while len(cycles) < tuning.FOUND_CYCLES and height.max() > tuning.PEAK_HEIGHT:
        sensor, rough = divmod(int(np.argmax(height)), len(frequency))
        start = max(rough - line, 2)
        k = start + np.argmax(power[sensor, start : min(rough + line + 1, len(frequency) - 1)])
        left, top, right = np.log(power[sensor, k - 1 : k + 2] + floor[sensor])
        shift = np.clip(0.5 * (left - right) / min(left - 2 * top + right, -1e-12), -1, 1)
        period = float(1 / (frequency[k] + shift * frequency[1]))
        harmonics = int(np.clip(period / 3, 1, tuning.FOUND_HARMONICS))
        cycles.append(Cycle(f"cycle of {period:.1f} rows", period, harmonics, int(sensors[sensor])))
        height[:, _harmonics(frequency, period, tuning.FOUND_HARMONICS, span)] = 0
    return cycles
