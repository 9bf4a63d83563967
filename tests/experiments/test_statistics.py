import numpy as np
import pytest
from scipy import stats

from fastimpute.experiments.statistics import holm, mean_over_cases, paired_tests


def test_one_case_is_the_paired_t_test():
    values = np.random.default_rng(0).normal([0, 0.4], 1, (1, 30, 2))
    (pair,) = paired_tests(values, ["a", "b"]).itertuples()
    expected = stats.ttest_rel(values[0, :, 0], values[0, :, 1])
    assert pair.p_value == pytest.approx(expected.pvalue)
    assert (pair.low, pair.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_two_cases_agree_with_welch():
    a, b = np.random.default_rng(0).normal([[0.5], [0.2]], [[1], [3]], (2, 12))
    expected = stats.ttest_ind(a, -b, equal_var=False).pvalue
    assert mean_over_cases(np.stack([a, b])).p_value == pytest.approx(expected)


def test_intervals_cover_the_mean_of_unlike_cases():
    draws = np.random.default_rng(0).normal([[1], [10], [100]], [[0.1], [1], [3]], (2000, 3, 8))
    covered = [one.low < 37 < one.high for one in map(mean_over_cases, draws)]
    assert 0.935 < np.mean(covered) < 0.965


def test_equal_methods_are_seldom_told_apart():
    draws = np.random.default_rng(0).normal(size=(200, 2, 10, 5))
    false = [paired_tests(values, list("abcde"))["significant"].any() for values in draws]
    assert np.mean(false) < 0.08  # a third without the correction


def test_holm_steps_down_and_keeps_the_order():
    assert holm(np.array([0.04, 0.005, 0.6, 0.01])) == pytest.approx([0.08, 0.02, 0.6, 0.03])


def test_degenerate_samples():
    assert mean_over_cases(np.zeros((2, 5))) == (0, 0, 0, 1)
    assert np.isnan(mean_over_cases(np.ones((2, 1)))[1:]).all()
    assert mean_over_cases(np.array([[1, 3, np.nan], [np.nan] * 3])).mean == 2
