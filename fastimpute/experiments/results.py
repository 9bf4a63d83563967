"""What a comparison and a study return: plain tables, and the data of their charts.

Scores can be typeset as Markdown and LaTeX. Users' names stay text in both.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastimpute.options import check_choice

CASE_COLUMNS = ["table", "pattern", "rate"]
_LATEX = {letter: "\\" + letter for letter in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, LaTeX would read [ or * as its argument
    "*": "{*}",
}
# Past either of these, a column is written with exponents.
_MOST_DECIMALS = 6
_LARGEST = 1e7


def _format(size: float, digits: int) -> str:
    """The format that shows `digits` of a number of this size."""
    decimals = max(digits - 1 - int(np.floor(np.log10(size))), 0) if 0 < size < np.inf else digits
    return f".{digits - 1}e" if decimals > _MOST_DECIMALS or size > _LARGEST else f".{decimals}f"


def markdown_text(text: object) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(str(text).split()))


def _latex_text(text: object) -> str:
    return " ".join(str(text).split()).translate(str.maketrans(_LATEX))


def _numbers(scores: pd.Series, sign: int, form: str, is_latex: bool) -> Iterator[str]:
    """`sign` is 1 if the least is best, -1 if the greatest, else 0. Scores printed alike tie."""
    texts = ["" if np.isnan(score) else format(score, form) for score in scores]
    best = min((sign * float(text) for text in texts if text), default=None)
    for text in texts:
        number = (text.replace("-", "$-$") or "--") if is_latex else text
        bold = rf"\textbf{{{number}}}" if is_latex else f"**{number}**"
        yield bold if sign and text and sign * float(text) == best else number


@dataclass
class Comparison:
    """Scores of several methods on the same hidden readings.

    Attributes
    ----------
    runs : one row per run. `table`, `pattern`, `rate` and `run` name the mask; `method` filled it.
        Then `hidden`, `unfilled`, a column per metric, `seconds`, `cpu_seconds`, and `error`
        (empty unless the method raised).
    summary : one row per `table`, `pattern`, `rate` and `method`: the `mean` of `metric` with its
        interval `low` to `high`, mean `seconds`, and the counts of `runs` and `failed`.
    ranking : one row per `method`, best first: `rank`, `mean`, `low`, `high`, `p_value` against
        the best, the means of further scores and of `seconds`, `unfilled` and `failed`. A method
        with no score, as when all its runs failed, has no rank. Several tables are ranked by
        `mean_rank`, and each counts once in the intervals and tests.
    pairs : one row per pair of ranked methods, `better` and `worse`: the mean `difference` with
        `low` and `high`, the corrected `p_value`, and whether it is `significant`.
    metric : the column of `runs` that is ranked.
    settings : what is needed to repeat the comparison, as plain values.
    notes : what a reader of the scores should know, a sentence each.
    ranks : one row per ranked `method`, best first: its `mean_rank` across the tables, the tables
        where it is `best`, and its `p_value` against the first.
    friedman_p_value : of all methods being alike across the tables. It needs three methods.
    greater_is_better : the metrics of which more is better.
    """

    runs: pd.DataFrame
    summary: pd.DataFrame
    ranking: pd.DataFrame
    pairs: pd.DataFrame
    metric: str
    settings: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    ranks: pd.DataFrame = field(default_factory=pd.DataFrame)
    friedman_p_value: float = math.nan
    greater_is_better: tuple[str, ...] = ("r2",)

    def by_table(self, metric: str | None = None) -> pd.DataFrame:
        """Mean scores, with a row per method, best first, and a column per table."""
        metric = metric or self.metric
        runs = self.runs
        known = runs.select_dtypes(float).columns.drop("rate")
        check_choice("metric", metric, list(known))
        cases = runs.groupby([*CASE_COLUMNS, "method"], observed=True)[metric].mean()
        means = cases.groupby(["method", "table"], observed=True).mean().unstack()
        ranking = self.ranking.set_index("method")
        means = means.reindex(ranking.index).rename(columns=str)
        return means.mask(ranking["failed"] == len(runs) // len(ranking), axis=0)

    def _typeset(self, metric: str | None, digits: int, transpose: bool, is_latex: bool) -> list:
        text = _latex_text if is_latex else markdown_text
        metric = metric or self.metric
        scores = self.by_table(metric)
        sign = 0 if metric == "coverage" else -1 if metric in self.greater_is_better else 1
        sizes = scores.abs().median()
        if sizes.max() < 10 * sizes.min():  # tables of like scores get the same decimals
            sizes[:] = sizes.median()
        columns = [list(map(text, [metric, *scores.index]))]
        for name, column in scores.items():
            form = _format(sizes[name], digits)
            columns.append([text(name), *_numbers(column, sign, form, is_latex)])
        if metric == self.metric and scores.shape[1] > 1:
            columns.append(["mean rank", *_numbers(self.ranking["mean_rank"], 1, ".2f", is_latex)])
        return columns if transpose else list(map(list, zip(*columns, strict=True)))

    def to_markdown(
        self, metric: str | None = None, *, digits: int = 3, transpose: bool = False
    ) -> str:
        """`by_table` with the mean ranks, and the best score of each table in bold."""
        rows = self._typeset(metric, digits, transpose, is_latex=False)
        rows.insert(1, ["---"] + ["---:"] * (len(rows[0]) - 1))
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)

    def to_latex(
        self, metric: str | None = None, *, digits: int = 3, transpose: bool = False
    ) -> str:
        """As `to_markdown`, as a `tabular` for the booktabs package."""
        cells = self._typeset(metric, digits, transpose, is_latex=True)
        header, *rows = (" & ".join(row) + r" \\" for row in cells)
        begin = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
        lines = [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        return "\n".join(lines) + "\n"

    @property
    def conclusion(self) -> str:
        """What the tests show, in a sentence."""
        if len(self.ranks) < 2:
            only = [f"Only {name} could be ranked." for name in self.ranks["method"]]
            return only[0] if only else "No method could be ranked."
        first, *others = self.ranks["method"]
        pairs = self.pairs
        tables = self.summary["table"].nunique()
        beaten = set(pairs["worse"][pairs["significant"] & (pairs["better"] == first)])
        rest = ", ".join(name for name in others if name not in beaten)
        outcome = f"ranks first, but is not shown to beat {rest}" if rest else "beats every other"
        tests = f"Wilcoxon tests across {tables} tables" if tables > 1 else "paired tests"
        return f"{first} {outcome} ({tests}, Holm-corrected, 5%)."

    def __repr__(self) -> str:
        shown = self.ranking.astype({"rank": float}).dropna(axis=1, how="all")
        ranking = shown.to_string(index=False, float_format="{:.4g}".format, na_rep="")
        heading = f"Comparison of {len(self.runs):,} runs by {self.metric}"
        return "\n".join([heading, ranking, self.conclusion, *self.notes])


@dataclass(frozen=True)
class Claim:
    """A published claim beside what was measured.

    `holds` is None if these data cannot tell: they lack the case, or the result is `within_noise`.
    """

    published: str
    measured: str
    holds: bool | None
    within_noise: bool = False

    @property
    def verdict(self) -> str:
        if self.within_noise:
            return "inconclusive"
        return {True: "holds", False: "does not hold", None: "not tested"}[self.holds]


@dataclass
class Chart:
    """The data of one figure, in long form.

    `data` has the columns `series`, `x` and `y`, and may have `low` and `high`. A "line" chart
    joins each series along x (numbers or dates), but draws those in `points` as bare markers.
    A "bar" chart groups the series by x (text). In a "heatmap", `series` is the row (a number,
    titled `series_label`), x the column and y the colour.
    """

    title: str
    kind: Literal["line", "bar", "heatmap"]
    data: pd.DataFrame
    x_label: str
    y_label: str
    series_label: str = ""
    points: tuple[str, ...] = ()
    log_y: bool = False


@dataclass
class StudyResult:
    """One published protocol, run on one table.

    Attributes
    ----------
    name : the study's name, such as "fibre".
    title : what it studies, in a line.
    data : which data it ran on. Says so if they were generated.
    claims : each published claim beside the measured value.
    tables : the study's tables by title, each with a plain index that need not be shown.
    charts : the data of its figures.
    runs : one row per run, from which the tables were made.
    settings : what is needed to repeat the study, as plain values.
    notes : what a reader should know, a sentence each.
    """

    name: str
    title: str
    data: str
    claims: list[Claim]
    tables: dict[str, pd.DataFrame]
    charts: list[Chart]
    runs: pd.DataFrame
    settings: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def verdicts(self) -> pd.DataFrame:
        """The claims as a table: `published`, `measured` and `verdict`."""
        rows = [(claim.published, claim.measured, claim.verdict) for claim in self.claims]
        return pd.DataFrame(rows, columns=["published", "measured", "verdict"])

    def __repr__(self) -> str:
        lines = [f"{c.published}\n  {c.verdict}: {c.measured}" for c in self.claims]
        return "\n".join([f"{self.title} ({self.data})", *lines, *self.notes])
