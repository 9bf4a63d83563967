"""Tell sensors from IDs, record numbers and text, and give each its type."""

import re
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.parsing import words
from fastimpute.files.parsing.cells import BLANKS, Kind, kind_of, spread, text_of
from fastimpute.files.parsing.grid import Grid, place, quoted
from fastimpute.files.parsing.numbers import Numbers, read_numbers
from fastimpute.files.wording import refusal
from fastimpute.messages import Option

_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}")
_CODE = re.compile(r"\s*(?:0\d+|\d{16,})\s*")


def type_columns(grid: Grid, names: list[str], known_labels: list[str]) -> dict[str, Any]:
    """Each column as an array (a sensor) or a Categorical (anything else)."""
    sensors = set(grid.named(grid.options.sensors, "sensors"))
    labels = set(grid.named(grid.options.labels, "labels"))
    if both := sensors & labels:
        raise refusal(
            f"{quoted(sorted(both))} is in both ",
            Option("sensors"),
            " and ",
            Option("labels"),
            ". Choose one.",
        )
    # A figure jotted beside the table would otherwise be copied into every row, as a fill.
    jotted = {n for n in grid.headless() if n in names and _is_sparse(grid.body[n])}
    labels |= {*known_labels, *jotted} - sensors
    columns, markers, units = {}, {}, {}
    for name in names:
        cells = grid.body[name]
        is_label = name in labels or (name not in sensors and _is_identifier(cells, grid))
        numbers = None if is_label else read_numbers(cells, grid)
        if name in sensors and numbers is None:
            is_text = cells.map(lambda cell: kind_of(cell) in (Kind.TEXT, Kind.DATE))
            _refuse_stray(cells, is_text.to_numpy(bool))
            numbers = read_numbers(cells.astype(object), grid)
        if numbers is None or (name not in sensors and _is_remarks(name, numbers)):
            columns[name] = as_labels(cells, grid)
            continue
        _refuse_stray(cells, numbers.strays)
        columns[name] = numbers.values if numbers.signs is None else _with_limits(numbers, cells)
        markers.update(dict.fromkeys(numbers.markers))
        units.update({name: numbers.unit} if numbers.unit else {})
    if markers:
        grid.log.notes.append(f"Text that counts as missing: {quoted(markers)}.")
    if units:
        grid.log.notes.append(f"Units typed beside the numbers were left out in {quoted(units)}.")
    return columns


def _with_limits(numbers: Numbers, cells: pd.Series) -> np.ndarray:
    """Numbers, and text such as "<0.05": as written, unless that is not how we write a number."""
    assert numbers.signs is not None
    column = numbers.values.astype(object)
    for row in np.flatnonzero(numbers.signs != ""):
        sign, limit, text = numbers.signs[row], column[row], str(cells.iloc[row]).strip()
        plain = re.fullmatch(r"[<>≤≥]=? ?(-?\d*\.?\d+(?:[eE][-+]?\d+)?)", text)
        column[row] = text if plain and float(plain[1]) == limit else f"{sign}{limit:.15g}"
    return column


def _refuse_stray(cells: pd.Series, strays: np.ndarray) -> None:
    if strays.any():
        row = int(np.argmax(strays))
        text = text_of(cells.iloc[row])[:60]
        raise refusal(
            f"Column {cells.name!r} holds numbers, but {place(cells, row)} has the text {text!r}. "
            f"Correct it, pass ",
            Option("missing", text),
            " if it marks a lost reading, or pass ",
            Option("labels", cells.name),
            " if the column is not a sensor.",
        )


def _is_sparse(cells: pd.Series) -> bool:
    return bool(cells.count() <= min(len(cells) / 4, 20))


def _is_remarks(name: str, numbers: Numbers) -> bool:
    return name in words.REMARK and bool(numbers.strays.any() or np.isnan(numbers.values).all())


def _is_identifier(cells: pd.Series, grid: Grid) -> bool:
    name = str(cells.name)
    if cells.dtype.kind == "f" and np.nansum(np.nan_to_num(cells.to_numpy()[:64], posinf=0) % 1):
        return False  # the quick way out for nearly every sensor
    present = cells.dropna()
    if present.empty:
        return False
    if cells.dtype.kind not in "iuf":
        sample = [text_of(cell) for cell in spread(present, 200)]
        if name in words.IDENTIFIER or (name in words.COUNTER and _are_numbered(sample)):
            return not any(re.fullmatch(r"-?\d+[.,]\d{2,}", text) for text in sample)
        codes = [text for text in sample if _CODE.fullmatch(text)]
        # Loggers also pad readings with zeros, but those do not count upwards.
        is_whole = bool(codes) and all(text.isdecimal() for text in sample)
        is_first = name == grid.fields[0].name
        if is_whole and (is_first or len(codes[0]) > 15 or sample == sorted(set(sample))):
            return True
        present = pd.to_numeric(present, errors="coerce") if _WHOLE.fullmatch(sample[0]) else None
        if present is None or present.hasnans:
            return False
    if present.dtype.kind == "f" and (present != present.round()).any():
        return False
    if name in words.IDENTIFIER or (present.dtype.kind != "f" and present.abs().max() > 2**53):
        return True
    steps = np.diff(present.to_numpy(np.float64))
    is_first = name == grid.fields[0].name
    if name in words.COUNTER or (is_first and not text_of(grid.fields[0].header)):
        counts = (steps == 1).mean() >= 0.8 if len(steps) else True
        return bool(counts or (is_first and present.is_unique and name != "NO"))
    is_whole = len(present) == len(cells) and len(steps) >= 19
    return bool(is_first and is_whole and present.iloc[0] in (0, 1) and (steps == 1).all())


def _are_numbered(texts: list[str]) -> bool:
    """Case numbers with a mark here and there, as in "1#", "2", "3a"."""
    marked = [text for text in texts if kind_of(text) is Kind.TEXT]
    return any(text[0].isdigit() for text in marked) and len(set(texts)) == len(texts)


def as_labels(cells: pd.Series, grid: Grid) -> pd.Categorical:
    """A column that passes through. Whole numbers stay numbers; all else stays as written."""
    codes, distinct = pd.factorize(cells)
    if distinct.dtype.kind == "f" and (np.abs(distinct) < 2**53).all():
        distinct = distinct.astype(np.int64) if (distinct % 1 == 0).all() else distinct
    if distinct.dtype.kind != "O":
        distinct = pd.Index(distinct.tolist()) if distinct.dtype.kind in "iu" else distinct
        return pd.Categorical.from_codes(codes, distinct, validate=False)
    stated, labels = grid.options.lost.texts, []
    for cell in distinct.tolist():
        if isinstance(cell, str):
            cell = cell.strip()
            cell = None if cell in BLANKS or cell.casefold() in stated else cell
        labels.append(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    present = [label for label in labels if label is not None]
    if all(_WHOLE.fullmatch(str(label)) for label in present):
        labels = [label if label is None else int(label) for label in labels]
    elif len(set(map(type, present))) > 1:
        labels = [label if label is None else str(label) for label in labels]
    merged, categories = pd.factorize(np.array([*labels, None], object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(categories.tolist()), validate=False)
