import numpy as np
import pytest

from fastimpute.tables.codes import has_far_zeros, judge_codes, may_hold_codes

NOISE = np.random.default_rng(0).normal(size=300)


@pytest.mark.parametrize(
    ("readings", "extra", "expected"),
    [
        (20 + NOISE, [-9999, 7999], [-9999, 7999]),
        (20 + NOISE, [np.float32(-999.9)], [float(np.float32(-999.9))]),
        (20 + NOISE, [3e5, -9999], [-9999]),
        (np.abs(NOISE) * 2000, [-999], [-999]),
        ([], [-9999] * 5, [-9999]),
        ([], [1e6] * 5, []),
        (1005 + 3 * NOISE, [999], []),
        (NOISE * 600, [-999], []),
        (np.exp(NOISE) * 3, [99.9], []),
        (10.85 + NOISE / 1000, [0, -9999], [-9999, 0]),
        ([10.851, 10.852, 10.853], [0], [0]),
        (NOISE.clip(0), [], []),
        ([4.5, 5, 6.5], [0] * 20, []),
        ([1.0] * 40, [0] * 40, []),
        ([], [np.nan], []),
    ],
)
def test_only_far_values_are_codes(readings, extra, expected):
    column = np.array([*readings, *extra], float)
    lost = judge_codes(column).lost
    assert lost + [0] * has_far_zeros(column[~np.isin(column, lost)]) == expected
    assert may_hold_codes(column.min(), column.max()) or not lost


@pytest.mark.parametrize("seed", range(20))
def test_a_code_within_reach_of_a_heavy_tail_is_kept_and_one_above_a_light_tail_is_not(seed):
    rng = np.random.default_rng(seed)
    amounts, sun = rng.lognormal(8, 0.7, 250).round(), rng.uniform(0, 1200, 250).round()
    assert judge_codes(np.r_[np.zeros(2000), amounts, [99999] * 9]) == ([], [99999])
    assert judge_codes(np.r_[np.zeros(250), sun, [9999] * 9]) == ([9999], [])
