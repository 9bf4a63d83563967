"""The tables that a fill writes: the filled one, its bounds and sources, and a summary."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.filled import Filled
from fastimpute.files.long_form import long_sheet
from fastimpute.files.marks import LOOKS, Mark
from fastimpute.files.outages import NUMBERS, outages_of
from fastimpute.files.precision import ANY_DECIMALS
from fastimpute.files.record import Layout, Reading
from fastimpute.files.wording import shown
from fastimpute.files.writers.sheet import Sheet, plain_layout

Part = Callable[[Filled], Sheet | None]  # None: there is nothing to list
_FILLS = ("value", "lower", "upper", "published", *NUMBERS)
_NOTE_LENGTH = 30_000  # characters in a cell, past which a note goes on in the next row


def _as_in_file(filled: Filled, title: str, table: Any, shaded: bool) -> Sheet:
    layout = filled.reading.lay_out(filled.whole(table))
    is_cell = ~np.array(layout.is_axis)
    marks = np.zeros(layout.body.shape, np.int8)
    shades = filled.shades if shaded else filled.marks
    marks[:, is_cell] = filled.reading.lay_out(shades).body.loc[:, is_cell]
    return Sheet(title, layout, marks)


def _imputation(filled: Filled, number: int, arrange: Callable[..., Sheet]) -> Sheet:
    return arrange(filled, f"Imputation {number}", (filled.result.imputations or [])[number - 1])


def _plain_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Spell out the lists that a method may keep in a cell."""
    nested = [name for name, dtype in frame.dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    spell = lambda cell: shown(cell) if isinstance(cell, list | tuple) else cell  # noqa: E731
    return frame.assign(**{name: frame[name].map(spell) for name in nested})


def _decimals(filled: Filled, layout: Layout, sensors: pd.Series) -> dict[int, np.ndarray]:
    """Fills and bounds in a list are shown as finely as their sensors are read."""
    names = pd.Index(list(filled.decimals), tupleize_cols=False)
    decimals = np.array([*filled.decimals.values(), ANY_DECIMALS])[names.get_indexer(sensors)]
    finer = np.where(decimals == ANY_DECIMALS, decimals, decimals + 1)
    shown_to = dict.fromkeys(_FILLS, decimals) | {"expected_error": finer}
    cells = enumerate(zip(layout.header, layout.is_axis, strict=True))
    return {j: shown_to[name] for j, (name, is_label) in cells if name in shown_to and not is_label}


def _cell_list(filled: Filled, title: str, cells: pd.DataFrame, rows: np.ndarray) -> Sheet:
    """`cells` begins with the sensor's name. Before it go the stamp and the site of `rows`."""
    table, index = filled.reading.table, filled.reading.table.index
    numbered = index.equals(pd.RangeIndex(len(index))) and index.dtype.kind == "i"
    names = [name or ("data row" if numbered else "row") for name in index.names]
    places = (index[rows] + 1 if numbered else index[rows]).to_frame(
        False, list(range(len(names))) if len(names) > 1 else 0
    )
    parts = [places, table[filled.reading.groups].iloc[rows], _plain_cells(cells)]
    labels = [*names, *filled.reading.groups, "sensor"]
    layout = plain_layout(pd.concat([p.reset_index(drop=True) for p in parts], axis=1), len(labels))
    layout.header[: len(labels)] = labels
    return Sheet(title, layout, decimals=_decimals(filled, layout, cells["column"]))


def _gaps(filled: Filled) -> Sheet:
    cells = filled.gaps.drop(columns=["row", "site"], errors="ignore")
    return _cell_list(filled, "Gaps", cells, filled.gaps["row"].to_numpy())


def _outages(filled: Filled) -> Sheet | None:
    if (outages := outages_of(filled)).empty:
        return None
    layout = plain_layout(_plain_cells(outages), list(outages).index("start"))
    return Sheet("Outages", layout, decimals=_decimals(filled, layout, outages["sensor"]))


def _arrived(filled: Filled) -> Sheet | None:
    if (cells := filled.arrived) is None or cells.empty:
        return None
    return _cell_list(filled, "Arrived", cells.drop(columns="row"), cells["row"].to_numpy())


def fault_sheet(faults: pd.DataFrame) -> Sheet:
    return Sheet("Faults", plain_layout(_plain_cells(faults)))


def _faults(filled: Filled) -> Sheet | None:
    return fault_sheet(filled.result.faults) if len(filled.result.faults) else None


def period_of(text: str, reading: Reading) -> Any:
    """A period of time, or without dates a length."""
    is_timed = reading.table.index.dtype.kind in "Mm"
    try:
        return pd.tseries.frequencies.to_offset(text) if is_timed else float(text)
    except ValueError:
        kind = "a period such as D, W, MS or YS" if is_timed else "a length, as there are no dates"
        raise ValueError(f"--totals takes {kind}, not {text!r}.") from None


def _totals(filled: Filled, period: str) -> Sheet:
    totals = filled.with_amounts_between(0).aggregate(period_of(period, filled.reading))
    names = totals.value.columns.intersection(filled.numeric)
    frames = {"value": totals.value, "lower": totals.lower, "upper": totals.upper}
    parts = {
        name: frame[names].stack(future_stack=True)
        for name, frame in frames.items()
        if frame is not None
    }
    labels = [*(name or "period" for name in totals.value.index.names), "sensor"]
    table = pd.DataFrame(parts).reset_index(names=labels)
    table.insert(len(labels), "statistic", table["sensor"].map(totals.how))
    return Sheet("Totals", plain_layout(table, len(labels)))


def _summary(filled: Filled) -> Sheet:
    return Sheet("Summary", plain_layout(_plain_cells(filled.sensors.reset_index(names="sensor"))))


def _notes(filled: Filled) -> Sheet:
    level = filled.result.level
    bounds = (
        f"They should hold {level * 100:g}% of the true values."
        if level
        else "This method gives none."
    )
    key = [mark for mark in LOOKS if mark != Mark.OBSERVED]
    rows = [
        ("Result", filled.headline),
        *((LOOKS[mark].name, LOOKS[mark].meaning) for mark in key),
        ("Bounds", bounds),
        ("Filled by", "; ".join(f"{name}: {cells:,}" for name, cells in filled.sources.items())),
        *(("Note", note) for note in filled.notes),
        *filled.settings.items(),
        *filled.reading.how.items(),
    ]
    # A file's name may hold bytes that are no text.
    texts = [(topic, text.encode(errors="backslashreplace").decode()) for topic, text in rows]
    rows = [
        (topic, text[start : start + _NOTE_LENGTH])
        for topic, text in texts
        for start in range(0, len(text) or 1, _NOTE_LENGTH)
    ]
    marks = np.zeros((len(rows), 2), np.int8)
    marks[1 : 1 + len(key), 0] = key
    return Sheet("Notes", plain_layout(pd.DataFrame(rows, columns=["topic", "text"])), marks)


def parts_of(
    *,
    details: bool,
    bounds: bool,
    imputations: int,
    long: bool = False,
    totals: str | None = None,
    arrived: bool = False,
) -> dict[str, Part]:
    """The tables to write, in order, by the name that ends the file name of each."""
    arrange = partial(long_sheet if long else _as_in_file, shaded=details)
    parts: dict[str, Part] = {"": lambda f: arrange(f, "Filled", f.result.filled)}
    if details and bounds and not long:
        parts["lower"] = lambda f: arrange(f, "Lower bounds", f.result.lower)
        parts["upper"] = lambda f: arrange(f, "Upper bounds", f.result.upper)
    if details and not long:
        parts["sources"] = lambda f: arrange(f, "Sources", f.result.source)
    if totals is not None:
        parts["totals"] = partial(_totals, period=totals)
    if arrived:
        parts["arrived"] = _arrived
    if details:
        parts |= {"gaps": _gaps, "outages": _outages, "faults": _faults}
        parts |= {"summary": _summary, "notes": _notes}
    for number in range(1, imputations + 1):
        parts[f"imputation_{number}"] = partial(_imputation, number=number, arrange=arrange)
    return parts
