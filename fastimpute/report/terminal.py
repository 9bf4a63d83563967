"""The summary of a fill as plain text, the same on a terminal and in a log."""

import pandas as pd

from fastimpute.files.filled import FilledTable
from fastimpute.files.wording import aligned, counted, listed, one_line, shown_column
from fastimpute.messages import shortened

_MOST_SENSORS = 24
_MOST_NOTES = 12
_HEADINGS = {"fallback": "by fallback", "expected_error": "expected error"}


def _sensor_lines(sensors: pd.DataFrame, noun: str) -> list[str]:
    gappy = sensors[sensors["missing"] > 0]
    if gappy.empty:
        return []
    worst = gappy.nlargest(_MOST_SENSORS, ["unfilled", "fallback", "missing"])
    worst = gappy[gappy.index.isin(worst.index)]
    names = ["missing", "filled", "fallback", "unfilled"]
    names += [name for name in ("between", "expected_error") if name in sensors]
    rows = [[noun, *(_HEADINGS.get(name, name) for name in names)]]
    columns = [shown_column(worst[name]) for name in names]
    rows += [[one_line(n, 30), *cells] for n, *cells in zip(worst.index, *columns, strict=True)]
    rest = len(gappy) - len(worst)
    return ["", *aligned(rows), *[f"  and {counted(rest, 'more ' + noun)} with gaps"] * bool(rest)]


def _finding_lines(filled: FilledTable) -> list[str]:
    kinds = filled.sensors["kind"]
    faults = filled.result.faults
    special = kinds[kinds != "continuous"]
    by_kind = [f"{kind} ({listed(list(part.index), 6)})" for kind, part in special.groupby(special)]
    by_fault = [f"{name} {count:,}" for name, count in faults["fault"].value_counts().items()]
    lines = [f"Kinds: {'; '.join(by_kind)}."] * bool(by_kind)
    return lines + [f"Faults: {listed(by_fault)}. `fastimpute check` lists them."] * bool(by_fault)


def fill_summary(filled: FilledTable) -> list[str]:
    """What was read, what was filled and by what, and what was left, line by line."""
    reading = filled.reading
    notes = filled.notes
    size = f"{counted(len(reading.table), 'row')}, {counted(len(filled.sensors), filled.noun)}"
    lines = [f"Read {listed(reading.paths)}: {size}.", filled.headline]
    if filled.sources:
        by_source = [f"{name} {cells:,}" for name, cells in filled.sources.items()]
        lines.append(f"Filled by: {listed(by_source)}.")
    lines += [*_finding_lines(filled), *_sensor_lines(filled.sensors, filled.noun), ""]
    lines += [f"Note: {shortened(note)}" for note in notes[:_MOST_NOTES]]
    if len(notes) > _MOST_NOTES:
        rest = counted(len(notes) - _MOST_NOTES, "more note")
        lines.append(f"{rest}: a workbook, --details or --report has them all.")
    return lines
