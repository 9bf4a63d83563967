import numpy as np
import pytest

from fastimpute.kernels import adjacent
from fastimpute.kernels.adjacent import from_adjacent_lines


def twin(lines, at, across, row):
    """For one lost reading of the middle of three lines, far from the ends of the record."""

    def details(k):
        return [y[k] - np.interp(at[k], at[[k - 1, k + 1]], y[[k - 1, k + 1]]) for y in lines]

    near = [row + side * k for k in range(2, 2 + adjacent.SAMPLES // 2) for side in (-1, 1)]
    samples, x = np.array([details(k) for k in near]), np.array(details(row))[[0, 2]]
    X, y, n = samples[:, [0, 2]], samples[:, 1], len(near)
    line = np.array([across[2] - across[1], across[1] - across[0]]) / np.ptp(across)
    ridge = adjacent.PRIOR_SAMPLES * (X**2).mean(axis=0).min()
    inverse = np.linalg.inv(X.T @ X + ridge * np.eye(2))
    beta = inverse @ (X.T @ y + ridge * line)
    squares = np.sum((y - X @ beta) ** 2)
    most = adjacent.USUAL_DETAIL * np.sqrt((X**2).mean(axis=0))
    usual = x.clip(-most, most)
    detail = beta @ usual + line @ (x - usual)
    variance = squares / (n - 4) * (1 + usual @ inverse @ usual)
    variance += (adjacent.PEAK_ERROR * np.diff(x - usual)[0]) ** 2
    straight = np.interp(at[row], at[[row - 1, row + 1]], lines[1, [row - 1, row + 1]])
    return straight + detail, variance


@pytest.mark.parametrize("peak", [0, 80])
def test_one_lost_reading_as_its_twin(peak):
    rng = np.random.default_rng(peak)
    at, across = rng.uniform(0.5, 2, 80).cumsum(), np.array([0, 1, 3.0])
    lines = rng.normal(size=80) + rng.normal(size=(3, 80))
    lines[:, 40] += peak * (1 + across / 10)
    truth, lines[1, 40], out = lines[1, 40], np.nan, np.empty((3, 1))
    from_adjacent_lines(
        lines, np.nan_to_num(lines), at, across, np.array([[1, 40, 39, 41, 0, 2]]), out
    )
    assert out[:2, 0] == pytest.approx(twin(lines, at, across, 40), rel=1e-6)
    assert out[0, 0] == pytest.approx(truth, abs=8)


def test_a_peak_at_the_end_of_a_long_gap_is_not_carried_into_it():
    at = np.arange(300.0)
    lines = np.outer([1, 1.5], np.sin(at / 9))
    truth, out = lines[1, 250], np.empty((3, 1))
    lines[1, 199], lines[1, 200:] = 50, np.nan
    cells = np.array([[1, 250, 199, 199, 0, -1]])
    from_adjacent_lines(lines, np.nan_to_num(lines), at, np.arange(2.0), cells, out)
    assert out[0, 0] == pytest.approx(truth, abs=0.25)
