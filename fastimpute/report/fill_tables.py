"""The tables of the report of a fill. Fills and bounds have the decimals of the readings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.filled import COUNTS, FilledTable, Trial
from fastimpute.files.marks import ANY_DECIMALS, fixed
from fastimpute.files.output_tables import NUMBERS, outages_of, period_of
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.wording import listed, shown
from fastimpute.report.html import HtmlTable, html_table
from fastimpute.report.traces import unit_of
from fastimpute.tables.sites import site_name
from fastimpute.tables.words import RISE, SUM

_MOST_OUTAGES = 2_000
_LONGEST_OUTAGES = 200  # listed when there are too many to list all
# Coverage this far under the level gets a warning. A sensor's few gaps make its figure rough.
_SHORT_FOR_ALL, _SHORT_FOR_ONE, _FEWEST_TO_BLAME = 0.03, 0.15, 30
_PERIODS = {
    "D": ("day", 45, "%Y-%m-%d"),
    "MS": ("month", 1500, "%Y-%m"),
    "YS": ("year", np.inf, "%Y"),
}
_HEADINGS = {
    "fallback": "by fallback",
    "unfilled": "left empty",
    "oob_error": "out-of-bag error",
    "r_hat": "R-hat",
    "r2": "R²",
    "r2_held_out": "held-out R²",
}


def _stamps(column: pd.Series) -> pd.Series:
    if column.dtype.kind != "M":
        return column.map(text_of)
    texts = column.astype(str)  # which gives every row the same parts of the time
    return texts.str.removesuffix(":00") if texts.str.fullmatch(r".{16}:00").all() else texts


def _table(filled: FilledTable, frame: pd.DataFrame, fills: Sequence[str] = ()) -> HtmlTable:
    """`frame` has a column `sensor`. Those named in `fills` are in its unit."""
    names = list(frame["sensor"])
    frame = frame.dropna(axis=1, how="all").reset_index(drop=True)
    decimals = [filled.decimals.get(name, ANY_DECIMALS) for name in names]
    fills = [name for name in fills if name in frame]
    for name in fills:
        frame[name] = list(map(fixed, frame[name], decimals))
    units = {name: unit_of(filled, name) for name in set(names)}
    if any(units.values()) and "fault" not in frame:
        frame.insert(list(frame).index("sensor") + 1, "unit", [units[name] for name in names])
    frame["sensor"] = list(map(str, names))
    if "site" in frame:
        frame["site"] = list(map(site_name, frame["site"]))
    for end in frame.columns.intersection(["start", "end"]):
        frame[end] = _stamps(frame[end])
    table = html_table(frame.rename(columns={"sensor": filled.noun}))
    return table._replace(is_number=list(table.is_number | frame.columns.isin(fills)))


def sensor_table(filled: FilledTable, has_panels: bool) -> HtmlTable:
    sensors = filled.sensors.copy()
    if has_panels:  # these long texts then stand above each chart
        sensors = sensors.drop(columns=["models", "inputs"], errors="ignore")
    if not filled.totals["fallback"]:
        del sensors["fallback"]
    rows = sensors["missing"] + sensors["observed"] + sensors.get("replaced", 0)
    sensors["% missing"] = (100 * sensors["missing"] / rows).round(1)
    if filled.result.level:
        gaps = filled.gaps
        margins = ((gaps["upper"] - gaps["lower"]) / 2).groupby(gaps["column"]).median()
        sensors["usual bound ±"] = [margins.get(name, np.nan) for name in sensors.index]
    first = ["kind", *COUNTS[:2], "% missing", *COUNTS[2:], "replaced", "between"]
    first = [name for name in (*first, "expected_error", "usual bound ±") if name in sensors]
    sensors = sensors[[*first, *sensors.columns.drop([*first, "spikes", "steps"], "ignore")]]
    sensors = sensors.rename(columns=lambda name: _HEADINGS.get(name, name.replace("_", " ")))
    sensors.insert(0, "sensor", sensors.index.to_flat_index())
    return _table(filled, sensors)


def trial_table(filled: FilledTable, trial: Trial) -> HtmlTable:
    scores = trial.scores
    columns = {
        "sensor": scores.index.to_flat_index(),
        "readings hidden": scores["hidden"],
        "RMSE": scores["rmse"],
        "mean error": scores["bias"],
        "usual bound ±": scores["margin"],
        "% within bounds": (100 * scores["coverage"]).round(1),
        "% of labels right": (100 * scores["right"]).round(1),
    }
    return _table(filled, pd.DataFrame(columns))


def outage_table(filled: FilledTable) -> tuple[HtmlTable, int] | None:
    """The table of outages, and their number, which may be more than it lists."""
    if (outages := outages_of(filled)).empty:
        return None
    count = len(outages)
    if count > _MOST_OUTAGES:
        outages = outages.nlargest(_LONGEST_OUTAGES, "rows")
    longest_first = outages.sort_values("rows", ascending=False, kind="stable")
    return _table(filled, longest_first, NUMBERS), count


def fault_table(filled: FilledTable) -> HtmlTable | None:
    if (faults := filled.faults[~filled.faults.index.duplicated()]).empty:
        return None
    ends = np.array([rows[[0, -1]] for rows in faults["rows"]])
    frame = filled.result.faults.assign(
        start=filled.places.labels(ends[:, 0]), end=filled.places.labels(ends[:, 1])
    )
    frame.insert(list(frame).index("end") + 1, "rows", faults["rows"].map(len))
    return _table(filled, frame, ["size"])


def findings_table(filled: FilledTable, findings: pd.DataFrame) -> HtmlTable | None:
    return _table(filled, findings, ["reading", "expected"]) if len(findings) else None


def shortfall(filled: FilledTable) -> str:
    """A warning if the trial's bounds held clearly fewer readings than they should, or ""."""
    trial, level = filled.trial, filled.result.level
    if trial is None or level is None or "held" not in trial.cells:
        return ""
    held, scores = trial.cells["held"].astype(float).mean(), trial.scores
    scores = scores[scores["hidden"] >= _FEWEST_TO_BLAME]
    worst = scores["coverage"][scores["coverage"] < level - _SHORT_FOR_ONE].sort_values()
    if held >= level - _SHORT_FOR_ALL and worst.empty:
        return ""
    names = listed([f"{name} ({share:.0%})" for name, share in worst.items()], 12)
    return (
        f"Bounds fall short: in the trial they held {held:.1%} of the hidden readings, and should "
        f"hold {100 * level:g}%." + f" They are too narrow for {names}." * bool(len(worst))
    )


def _period(filled: FilledTable) -> tuple[Any, str, str | None]:
    """A period that gives a few dozen totals at most, its name, and the format of its dates."""
    stamps = filled.places.stamps
    span = stamps.max() - stamps.min()
    if stamps.dtype.kind == "M":
        return next((p, word, f) for p, (word, days, f) in _PERIODS.items() if span.days <= days)
    if stamps.dtype.kind == "m":
        days = 10 ** len(str(span.days // 5)) // 10
        return f"{days}D", "day" if days == 1 else f"{days} days", None
    length = 10 ** np.floor(np.log10(span / 3 or 1))
    return length, f"{shown(length)} along the axis", None


def totals_table(
    filled: FilledTable, asked: str | None, since: Any
) -> tuple[HtmlTable, str] | None:
    """The totals of every sensor by the period `asked` for, or else those of amounts and counters;
    from the one that holds the date `since`; and their period in words."""
    kinds = filled.sensors["kind"].loc[filled.numeric]
    names = [
        name
        for name, kind in kinds.items()
        if asked or filled.result.statistic_of(name, kind) in (SUM, RISE)
    ]
    if not names or not filled.is_series or filled.places.stamps.dtype.kind not in "iufmM":
        return None
    period, word, spelling = _period(filled)
    if asked:
        period = period_of(asked, filled.reading)
        word, _, spelling = _PERIODS.get(asked, (f"period of {asked}", 0, None))
    totals = filled.aggregate(period)
    index = totals.value.index
    starts = index.get_level_values(-1)
    labels = {"site": index.droplevel(-1).to_flat_index()} if index.nlevels > 1 else {}
    labels[word if spelling else "from"] = starts.strftime(spelling) if spelling else starts
    ends = {"total": totals.value, "lower": totals.lower, "upper": totals.upper}
    frames = [
        pd.DataFrame(
            {"sensor": [name] * len(index), **labels, "statistic": totals.how[name]}
            | {title: end[name].to_numpy() for title, end in ends.items() if end is not None}
            | {"% filled": (100 * totals.filled[name].to_numpy()).round(1)}
        )
        for name in names
        if name in totals.value
    ]
    is_shown = np.ones(len(index), bool)
    if since and isinstance(starts, pd.DatetimeIndex):
        earlier = starts[starts.tz_localize(None) <= pd.Timestamp(since).tz_localize(None)]
        is_shown = starts >= (earlier.max() if len(earlier) else starts.min())
    return _table(filled, pd.concat([frame[is_shown] for frame in frames]), list(ends)), word
