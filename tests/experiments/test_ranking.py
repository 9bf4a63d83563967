"""Ranks and tests across tables, on methods whose errors are set in advance."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fastimpute import compare
from fastimpute.experiments.statistics import signed_rank_tests
from fastimpute.report.pages import write_comparison_report
from fastimpute.report.score_plots import critical_difference_figure, tied_groups


def with_errors(errors, runs=2, tables=None):
    """Compare methods that miss by `errors[name][k]` on table k, a line whose column is named k."""

    def missing_by(misses):
        return lambda t: t.fillna(t.index.to_series().to_frame(t.columns[0]) + misses[t.columns[0]])

    count = len(next(iter(errors.values())))
    lines = [pd.DataFrame({k: np.arange(30.0)}) for k in range(count)]
    methods = {name: missing_by(misses) for name, misses in errors.items()}
    tables = dict(zip(tables or range(count), lines, strict=True))
    return compare(tables, methods, metric="mae", runs=runs)


def test_ranks_and_tests_are_those_of_scipy():
    errors = np.random.default_rng(0).lognormal([0, 0.7, 1.5], 0.5, (12, 3))
    result = with_errors({"c": errors[:, 2], "a": errors[:, 0], "b": errors[:, 1]})
    assert result.ranks["method"].tolist() == result.ranking["method"].tolist() == list("abc")
    assert result.ranks["mean_rank"].tolist() == pytest.approx(
        stats.rankdata(errors, axis=1).mean(0)
    )
    assert result.ranks["best"].tolist() == np.bincount(errors.argmin(1), minlength=3).tolist()
    assert result.friedman_p_value == pytest.approx(stats.friedmanchisquare(*errors.T).pvalue)
    raw = sorted(
        stats.wilcoxon(errors[:, a], errors[:, b]).pvalue for a, b in [(0, 1), (0, 2), (1, 2)]
    )
    holm = np.maximum.accumulate(np.multiply(raw, [3, 2, 1]))
    assert sorted(result.pairs["p_value"]) == pytest.approx(holm)
    interval = stats.ttest_1samp(errors[:, 0], 0).confidence_interval()
    assert result.ranking.loc[0, ["low", "high"]].tolist() == pytest.approx(list(interval))
    assert result.by_table().to_numpy() == pytest.approx(errors.T)


def test_tied_gains_are_tested_as_tied():
    gains = np.array([1.0] * 6 + [-1.0] * 2)
    pairs = signed_rank_tests(np.column_stack([5 - gains, np.full(8, 5.0)]), ["a", "b"], 1)
    assert pairs["p_value"][0] == pytest.approx(2 * (1 + 8 + 28) / 2**8)  # a test of the signs


@pytest.mark.parametrize("runs", [2, 20])
def test_a_few_large_wins_prove_nothing_however_many_masks_repeat_them(runs):
    result = with_errors({"steady": [1.0] * 8, "patchy": [0.1] * 3 + [1.1] * 5}, runs)
    (pair,) = result.pairs.itertuples()
    assert pair.p_value > 0.5
    assert {pair.wins, pair.losses} == {3, 5}
    assert result.conclusion.startswith("steady ranks first, but is not shown to beat patchy")


def test_six_wins_of_six_are_needed_and_enough():
    five, six = (with_errors({"a": [1] * n, "b": 2 + np.arange(n)}) for n in (5, 6))
    assert (five.pairs["significant"][0], six.pairs["significant"][0]) == (False, True)
    assert ("it takes 6" in five.notes[0], six.notes) == (True, ())


def test_equal_methods_tie_through_rounding():
    result = with_errors({"a": [1.0] * 7, "b": [1 + 1e-14] * 7, "c": [1.0] * 7})
    assert result.ranks["mean_rank"].tolist() == [2, 2, 2]
    assert [*result.pairs["p_value"], result.friedman_p_value] == [1] * 4


def test_the_table_of_a_paper():
    result = with_errors({"a_1|%": [0.5, 20], "[b]": [0.25, 30]}, tables=["x&y", "$z"])
    assert result.to_markdown().splitlines() == [
        r"| mae | x\&y | \$z | mean rank |",
        "| --- | ---: | ---: | ---: |",
        r"| a\_1\|% | 0.500 | **20.0** | **1.50** |",
        r"| \[b\] | **0.250** | 30.0 | **1.50** |",
    ]
    assert result.to_latex("mde", digits=2, transpose=True).splitlines()[2:6] == [
        r"mde & a\_1\textbar{}\% & {[}b] \\",
        r"\midrule",
        r"x\&y & 0.50 & \textbf{0.25} \\",
        r"\$z & \textbf{20} & 30 \\",
    ]
    assert "**" not in result.to_markdown("r2").splitlines()[2].split(" | ")[1]
    with pytest.raises(ValueError, match="Unknown metric"):
        result.by_table("beauty")


def test_the_diagram_joins_only_methods_that_tie(tmp_path):
    swing = np.array([1, -1] * 6) * np.linspace(0.1, 0.2, 12)
    result = with_errors({"a": 1 + swing, "b": 1 - swing, "<c>": 3 + swing, "d": 5 + swing})
    assert tied_groups(result) == [(0, 1)]
    axes = critical_difference_figure(result).axes[0]
    assert [list(line.get_xdata()) for line in axes.lines if line.get_gid()] == [[1.5, 1.5]]
    assert [text.get_text() for text in axes.texts][2:] == ["<c> (3.00)", "d (4.00)"]
    write_comparison_report(result, path := tmp_path / "page.html")
    page = path.read_text(encoding="utf-8")
    assert "mean rank across 12 tables" in page
    assert "gives p &lt; 0.001" in page
    assert "<c>" not in page
