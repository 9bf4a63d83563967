"""What is missing from a table that was read: gaps, blackouts, absent dates and suspect codes."""

import numpy as np
import pandas as pd

from fastimpute.engine.notes import MOST_ADDED
from fastimpute.files.pace import between_readings, skipped_rows
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.record import Code, Reading, sensor_names
from fastimpute.files.roles import kinds_in
from fastimpute.files.wording import aligned, counted, listed, one_line, quoted
from fastimpute.kinds.metadata import METADATA
from fastimpute.kinds.recognition import Kinds
from fastimpute.messages import Message, Option, shortened, with_flags
from fastimpute.tables.gaps import runs_of

_SHOWN = 3


def gap_pattern(missing: np.ndarray) -> str:
    """Name the pattern of a sensor's gaps.

    >>> [gap_pattern(np.array(gaps, bool)) for gaps in ([0, 1, 0, 0, 1, 0], [1, 1, 0, 0])]
    ['points', 'starts late']
    """
    seen = np.flatnonzero(~missing)
    if len(seen) == 0:
        return "no readings"
    lengths = runs_of(missing[seen[0] : seen[-1]]).lengths
    kinds = []
    if len(lengths):
        alone = (lengths == 1).sum() / lengths.sum()
        kinds.append("points" if alone >= 0.7 else "runs" if alone <= 0.15 else "mixed")
    usual = np.median(lengths) if len(lengths) else 0
    kinds += ["starts late"] * bool(seen[0] > usual)
    kinds += ["ends early"] * bool(len(missing) - 1 - seen[-1] > usual)
    return ", ".join(kinds)


def describe(reading: Reading, declared: Kinds = "auto") -> list[str]:
    """The lines that `fastimpute inspect` prints."""
    table = reading.table
    kinds = kinds_in(reading, declared)
    sensors = [name for name in sensor_names(table) if kinds.get(name) not in METADATA]
    seen = table[sensors].notna()
    due = ~between_readings(reading)[sensors]
    if reading.has_axis and not reading.groups:
        seen, due = (cells.groupby(level=0).any() for cells in (seen, due))
    index = seen.index if reading.has_axis else pd.RangeIndex(1, len(seen) + 1)
    missing = ~seen.to_numpy()
    is_due = due.to_numpy()
    facts = dict(reading.how)
    span = f", from {_span(index.sort_values(), 0, len(index))}"
    facts["Rows"] = f"{len(table):,}" + span * reading.has_axis
    if reading.groups:
        facts["Sites"] = f"{len(reading.sites()):,}, by {quoted(reading.groups)}"
    facts["Sensors"] = f"{len(sensors):,}, with {_share(missing[is_due])} of their cells missing"
    if others := [name for name in table if name not in seen]:
        described = [repr(name) + f" ({kinds.get(name)})" * (name in kinds) for name in others]
        facts["Not sensors"] = listed(described, 12)
    findings = {
        "Blackouts": _blackouts(missing[:, ~seen.columns.isin(reading.joined)], index),
        "Absent rows": absent_rows(reading)[1],
        "Suspect codes": "none" if not reading.codes else "",
    }
    names = ", ".join(path.name for path in reading.paths)
    lines = [one_line(names), *aligned(list(facts.items()), left=(0, 1))]
    lines += [f"  {one_line(shortened(with_flags(note)))}" for note in reading.notes]
    named = [(name, kinds.get(name, "driver")) for name in sensors]
    lines += ["", *_sensor_lines(named, missing, is_due), ""]
    lines += [f"{topic}: {with_flags(text)}".rstrip() for topic, text in findings.items()]
    return lines + [f"  {_code_line(code)}" for code in reading.codes]


def _share(missing: np.ndarray) -> str:
    share = missing.sum() / max(missing.size, 1)
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def _span(index: pd.Index, start: int, length: int) -> str:
    ends = dict.fromkeys(text_of(index[k]) for k in (start, start + length - 1))
    return "row " * isinstance(index, pd.RangeIndex) + " to ".join(ends)


def _sensor_lines(
    sensors: list[tuple[str, str]], missing: np.ndarray, due: np.ndarray
) -> list[str]:
    rows = [["Sensor", "Kind", "Readings", "Missing", "Gaps", "Usual", "Longest", "Pattern"]]
    for (name, kind), column, is_due in zip(sensors, missing.T, due.T, strict=True):
        column = column[is_due]
        is_slower = not is_due.all()
        lengths = runs_of(column).lengths
        sizes = [f"{size(lengths):,.0f}" if len(lengths) else "" for size in (np.median, np.max)]
        counts = [f"{(~column).sum():,}", _share(column), f"{len(lengths):,}"]
        pattern = ", ".join(filter(None, ["read less often" * is_slower, gap_pattern(column)]))
        rows.append([one_line(name, 32), kind, *counts, *sizes, pattern])
    return [*aligned(rows, left=(0, 7), indent=""), "Usual and longest gaps are in readings."]


def _blackouts(missing: np.ndarray, index: pd.Index) -> str:
    starts, lengths = runs_of(np.asarray(missing.all(axis=1)))
    if len(starts) == 0:
        return "none"
    longest = np.argsort(-lengths, kind="stable")[:_SHOWN]
    spans = "; ".join(_span(index, starts[k], lengths[k]) for k in longest)
    rows = counted(int(lengths.sum()), "row")
    return f"{len(starts):,}, with no sensor read in {rows}. Longest: {spans}"


def absent_rows(reading: Reading) -> tuple[int, str]:
    """How many rows the file skips at its own logging rate, and an account of them."""
    if not reading.has_axis:
        return 0, "cannot tell without dates or positions"
    index = reading.table.index
    try:
        sites = [skipped_rows(index[rows], reading.offsets) for rows in reading.sites()]
    except ValueError:
        return 0, "too many to count; look for wrong dates"
    stamps, rates, are_whole = zip(*sites, strict=True)
    steps = list(dict.fromkeys(str(step) for site in rates for step in site))
    if not steps:
        return 0, "cannot tell, as the rows keep no regular step"
    absent = index[:0].append(list(stamps))
    if absent.empty:
        rate = f"the usual step of {steps[0]}" if len(steps) == 1 else f"steps of {listed(steps)}"
        return 0, f"none at {rate}"
    what = counted(len(absent), "position" if index.dtype.kind == "f" else "date")
    fact = f"{what}, first {listed([text_of(stamp) for stamp in absent[:_SHOWN]])}"
    if len(absent) > MOST_ADDED * len(index):
        return len(absent), f"{fact}. That is many times its rows, so look for wrong dates"
    every = Option("every", steps[0] if len(steps) == 1 and all(are_whole) else "auto")
    return len(absent), Message(f"{fact}. ", every, " adds them")


def _code_line(code: Code) -> str:
    fate = "counted as missing" if code.blanked else "far from the other readings, but kept"
    fate += "; pass --missing 0 or --keep-zeros" * (code.value == 0 and not code.blanked)
    return f"{one_line(code.column)}: {code.value:.10g} in {counted(code.cells, 'cell')}, {fate}"
