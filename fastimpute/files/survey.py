"""What is missing from a table that was read: gaps, blackouts, absent dates and suspect codes."""

from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.every import absent_stamps
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.grid import quoted
from fastimpute.files.record import Code, Reading
from fastimpute.files.wording import counted, listed, one_line, text_width

_UNITS = {"W": 604_800, "D": 86_400, "h": 3600, "min": 60, "s": 1, "ms": 0.001}
_SHOWN = 3


class Runs(NamedTuple):
    starts: np.ndarray
    lengths: np.ndarray


def runs_of(mask: np.ndarray) -> Runs:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return Runs(edges[::2], edges[1::2] - edges[::2])


def gap_kind(missing: np.ndarray) -> str:
    """Name the pattern of a sensor's gaps.

    >>> gap_kind(np.array([0, 1, 0, 0, 1, 0, 0], bool)), gap_kind(np.array([1, 1, 0, 0], bool))
    ('points', 'starts late')
    """
    seen = np.flatnonzero(~missing)
    if len(seen) == 0:
        return "no readings"
    lengths = runs_of(missing[seen[0] : seen[-1]]).lengths
    kinds = []
    if len(seen) >= 5 and np.bincount(lengths, minlength=1).max() >= 0.45 * len(seen):
        kinds.append("read less often")
    elif len(lengths):
        alone = (lengths == 1).sum() / lengths.sum()
        kinds.append("points" if alone >= 0.7 else "runs" if alone <= 0.15 else "mixed")
    usual = np.median(lengths) if len(lengths) else 0
    kinds += ["starts late"] * bool(seen[0] > usual)
    kinds += ["ends early"] * bool(len(missing) - 1 - seen[-1] > usual)
    return ", ".join(kinds)


def usual_step(index: pd.Index) -> str | float | None:
    """The step that most rows keep, as `every` takes it, or None if they keep none."""
    if len(index) < 3:
        return None
    is_time = index.dtype.kind != "f"
    steps = np.asarray((index[1:] - index[:-1]) / (timedelta(seconds=1) if is_time else 1))
    step = float(np.quantile(steps, 0.5, method="lower"))
    is_near = np.abs(steps - step) <= 0.12 * step
    if is_near.mean() < 0.5:
        return None
    if not is_time:
        return float(f"{steps[is_near].mean():.4g}")
    for months in (1, 2, 3, 6, 12):
        is_month = (
            abs(step / (months * 30.44 * 86_400) - 1) < 0.09 and np.ptp(steps[is_near]) > 3600
        )
        if is_month and index.dtype.kind == "M":
            return f"{months}month"
    for unit, size in _UNITS.items():
        if step >= 0.97 * size and abs(step / size - round(step / size)) < 0.03:
            return f"{round(step / size)}{unit}"
    return f"{step:g}s"


def describe(reading: Reading) -> list[str]:
    """The lines that `fastimpute inspect` prints."""
    table = reading.table
    sensors = [name for name, dtype in table.dtypes.items() if dtype.kind == "f"]
    seen = table[sensors].notna()
    if not isinstance(table.index, pd.RangeIndex):
        seen = seen.groupby(level=0).any() if table.index.has_duplicates else seen.sort_index()
    missing, index = ~seen.to_numpy(), seen.index
    if isinstance(index, pd.RangeIndex):
        index = pd.RangeIndex(1, len(index) + 1)
    facts = dict(reading.how)
    facts["Rows"] = f"{len(table):,}" + f", from {_span(index, 0, len(index))}" * (
        not isinstance(index, pd.RangeIndex)
    )
    facts["Sensors"] = f"{len(sensors):,}, with {_share(missing)} of their cells missing"
    if labels := [name for name in table if name not in seen]:
        facts["Not sensors"] = quoted(labels, 8)
    findings = {
        "Blackouts": _blackouts(missing[:, : len(reading.sensors)], index),
        "Absent rows": _absent(index),
        "Suspect codes": "none" if not reading.codes else "",
    }
    lines = [one_line(reading.paths[0].name), *_aligned([[f"  {k}", v] for k, v in facts.items()])]
    lines += [f"  {one_line(note)}" for note in reading.notes]
    lines += ["", *_sensor_lines(sensors, missing), ""]
    lines += [f"{topic}: {text}".rstrip() for topic, text in findings.items()]
    return lines + [f"  {_code_line(code)}" for code in reading.codes]


def _share(missing: np.ndarray) -> str:
    share = missing.mean()
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def _span(index: pd.Index, start: int, length: int) -> str:
    ends = dict.fromkeys(text_of(index[k]) for k in (start, start + length - 1))
    return "row " * isinstance(index, pd.RangeIndex) + " to ".join(ends)


def _sensor_lines(sensors: list[str], missing: np.ndarray) -> list[str]:
    rows = [["Sensor", "Readings", "Missing", "Gaps", "Usual", "Longest", "Kind"]]
    for name, column in zip(sensors, missing.T, strict=True):
        lengths = runs_of(column).lengths
        sizes = [f"{size(lengths):,.0f}" if len(lengths) else "" for size in (np.median, np.max)]
        counts = [f"{(~column).sum():,}", _share(column), f"{len(lengths):,}"]
        rows.append([one_line(name, 32), *counts, *sizes, gap_kind(column)])
    return [*_aligned(rows), "Usual and longest gaps are in rows."]


def _aligned(rows: list[list[str]]) -> list[str]:
    """The first and last columns are text, and those between are numbers."""
    widths = [max(map(text_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for first, *middle, last in rows:
        numbers = [cell.rjust(width) for cell, width in zip(middle, widths[1:], strict=False)]
        padded = first + " " * (widths[0] - text_width(first))
        lines.append("  ".join([padded, *numbers, one_line(last)]).rstrip())
    return lines


def _blackouts(missing: np.ndarray, index: pd.Index) -> str:
    starts, lengths = runs_of(np.asarray(missing.all(axis=1)))
    if len(starts) == 0:
        return "none"
    longest = np.argsort(-lengths, kind="stable")[:_SHOWN]
    spans = "; ".join(_span(index, starts[k], lengths[k]) for k in longest)
    rows = counted(int(lengths.sum()), "row")
    return f"{len(starts):,}, with no sensor read in {rows}. Longest: {spans}"


def _absent(index: pd.Index) -> str:
    if isinstance(index, pd.RangeIndex):
        return "cannot tell without dates or positions"
    step: Any = usual_step(index)
    if step is None:
        return "cannot tell, as the rows keep no regular step"
    try:
        absent = absent_stamps(index, step, 0)
    except ValueError:
        return f"too many to count at the usual step of {step}; look for a wrong first or last row"
    if absent.empty:
        return f"none at the usual step of {step}"
    what = "position" if index.dtype.kind == "f" else "date"
    first = listed([text_of(stamp) for stamp in absent[:_SHOWN]])
    return f"{counted(len(absent), what)}, first {first}. --every {step} adds them"


def _code_line(code: Code) -> str:
    verdict = "counted as missing" if code.blanked else "far from the other readings, but kept"
    if code.value == 0 and not code.blanked:
        verdict = "far from the other readings; pass --missing 0 or --keep-zeros"
    return f"{one_line(code.column)}: {code.value:.10g} in {counted(code.cells, 'cell')}, {verdict}"
