"""What a comparison and a study return: plain tables, and the data of their charts."""

from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

CASE_COLUMNS = ["table", "pattern", "rate"]


@dataclass
class Comparison:
    """Scores of several methods on the same hidden readings.

    Attributes
    ----------
    runs : one row per run. `table`, `pattern`, `rate` and `run` name the mask; `method` filled it.
        Then `hidden`, `unfilled`, a column per metric, `seconds`, and `error` (empty unless
        the method raised).
    summary : one row per `table`, `pattern`, `rate` and `method`: the `mean` of `metric` with its
        interval `low` to `high`, mean `seconds`, and the counts of `runs` and `failed`.
    ranking : one row per `method`, best first, over all cases: `rank`, `mean`, `low`, `high`,
        `p_value` against the best, `coverage`, `seconds`, `unfilled` and `failed`.
    pairs : one row per pair of methods, `better` and `worse`: the mean `difference` with `low`
        and `high`, the corrected `p_value`, and whether it is `significant`.
    metric : the column of `runs` that is ranked.
    settings : what is needed to repeat the comparison, as plain values.
    notes : what a reader of the scores should know, a sentence each.
    """

    runs: pd.DataFrame
    summary: pd.DataFrame
    ranking: pd.DataFrame
    pairs: pd.DataFrame
    metric: str
    settings: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        ranking = self.ranking.to_string(index=False, float_format="{:.4g}".format, na_rep="")
        heading = f"Comparison of {len(self.runs):,} runs by {self.metric}"
        return "\n".join([heading, ranking, *self.notes])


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
