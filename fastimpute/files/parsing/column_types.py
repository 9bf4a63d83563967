"""Give each column its type: a sensor's numbers, or labels such as IDs and text.

Numbers may be written with decimal commas, thousands marks, units and detection limits.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import (
    BLANKS,
    INFINITY,
    NUMBER,
    CellType,
    is_marker,
    kind_of,
    spread,
    text_of,
    tidy,
)
from fastimpute.files.parsing.raw_table import RawTable, place
from fastimpute.files.wording import advice, quoted, refusal
from fastimpute.tables import words
from fastimpute.tables.codes import LOGGER_CODES
from fastimpute.tables.text import CENSORED, NOT_DETECTED

MARK_NAMES = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
# One mark before exactly three digits, as in 10,851, may be a decimal or a thousands mark.
_EITHER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_ANNOTATED = re.compile(r"[<>≤≥≈~(]? ?-?\d+[.,]\d+\D{0,12}")
_GROUPS = re.compile(r"[1-9]\d{0,2}(?:([ '’.,])\d{3})(?:\1\d{3})*")
_PLAIN_LIMIT = re.compile(r"[<>≤≥]=? ?(-?\d*\.?\d+(?:[eE][-+]?\d+)?)")
_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}")
_CODE = re.compile(r"\s*(?:0\d+|\d{16,})\s*")
_Quote = Callable[[int], str]  # a distinct cell, and where it first stands


class Spelling(NamedTuple):
    """A number read from text. `mark` is the decimal mark that it uses or implies. If that may
    instead separate thousands, it is `grouped`. A limit has a `sign`, such as "<"."""

    value: float
    mark: str = ""
    grouped: float | None = None
    unit: str = ""
    sign: str = ""


def spell(text: str) -> Spelling | None:
    """Read tidy text as a number, if it is one.

    >>> spell("1.234,5 m").value, spell("10,851")[:3]
    (1234.5, (10.851, ',', 10851.0))
    """
    if (limit := CENSORED.fullmatch(text)) and (inner := spell(limit[2])):
        return inner._replace(sign=limit[1][:3])
    if not (found := NUMBER.fullmatch(text)):
        infinite = INFINITY.fullmatch(text)
        return infinite and Spelling(float(infinite[1] + "inf"))
    digits = found["digits"]
    unit = found["unit"] or found["letter"] or ""

    def value(plain: str) -> float:
        exponent = (found["exponent"] or "0").replace("−", "-")
        return float(f"{'-' * (found['sign'] not in '+')}{plain}e{exponent}")

    if (either := _EITHER.fullmatch(digits)) and not found["exponent"]:
        decimal, grouped = (value(digits.replace(either[1], mark)) for mark in (".", ""))
        return Spelling(decimal, either[1], grouped, unit)
    if not either and (groups := _GROUPS.fullmatch(digits)):
        return Spelling(value(digits.replace(groups[1], "")), _OTHER.get(groups[1], ""), unit=unit)
    cut = max(digits.rfind("."), digits.rfind(","))
    whole, mark, fraction = digits.rpartition(digits[cut]) if cut >= 0 else (digits, "", "")
    if whole and not whole.isdecimal():
        if not (groups := _GROUPS.fullmatch(whole)) or groups[1] == mark:
            return None
        whole = whole.replace(groups[1], "")
    return Spelling(value(f"{whole or 0}.{fraction}"), mark, unit=unit)


def marks_in(cells: Iterable[Any]) -> frozenset[str]:
    """The decimal marks that some cell shows beyond doubt."""
    texts = {cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)}
    spellings = (spell(tidy(text)) for text in texts)
    return frozenset(s.mark for s in spellings if s and s.mark and not (s.grouped or s.sign))


def reads_as_decimal(mark: str, seen: frozenset[str], separator: str, has_hundreds: bool) -> bool:
    """Whether `mark` is decimal in cells like 10,851. `seen` are the marks shown beyond doubt,
    and `has_hundreds` says that the column also has cells like 987."""
    if seen == {mark} or (not seen and mark == "." and separator == ","):
        return True
    if has_hundreds or seen == {_OTHER[mark]}:
        return False
    # Lists are separated by semicolons exactly where the comma is taken by decimals.
    return mark == "." or (separator == ";" and not seen)


class NumberColumn(NamedTuple):
    """A column read as numbers. `strays` marks the cells that are neither numbers nor missing.

    `cells` are the `values`, with text such as "<0.05" for those that are limits.
    """

    values: np.ndarray
    cells: np.ndarray
    strays: np.ndarray = np.zeros(0, bool)
    markers: Sequence[str] = ()
    has_unit: bool = False


def read_numbers(cells: pd.Series, raw: RawTable) -> NumberColumn | None:
    """Read a column, or return None if it is text rather than numbers."""
    if cells.dtype.kind in "iuf":
        return NumberColumn(*[cells.to_numpy(np.float64, na_value=np.nan)] * 2)
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.CategoricalDtype):
        return None
    codes, distinct = pd.factorize(cells)
    values = np.full(len(distinct) + 1, np.nan)
    spelt: dict[int, Spelling] = {}
    texts: dict[int, str] = {}
    stated = raw.options.lost.texts
    # One marker turns a whole column into text, so plain numbers get a fast path.
    mark = raw.options.decimal_mark or ("," if raw.marks == {","} else ".")
    is_sure = raw.options.decimal or reads_as_decimal(mark, raw.marks, raw.separator, True)
    decimals = rf"(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?" if is_sure else ""
    plain = re.compile(rf"-?\d+{decimals}").fullmatch
    for k, cell in enumerate(distinct.tolist()):
        if isinstance(cell, str) and plain(cell):
            values[k] = float(cell.replace(",", "."))
        elif isinstance(cell, float | Number) and not isinstance(cell, bool):
            values[k] = cell
        elif (text := tidy(str(cell))).casefold() not in stated and (spelling := spell(text)):
            spelt[k] = spelling
            values[k] = spelling.value
        else:
            texts[k] = text
            if len(texts) == k + 1 == 2000 and not _are_annotated(distinct):
                return None
    unknown = {k: text for k, text in texts.items() if text.casefold() not in stated}
    undetected = [k for k, text in unknown.items() if NOT_DETECTED.fullmatch(text)]
    strays = [k for k, text in unknown.items() if not is_marker(text) and k not in undetected]
    is_stray = np.isin(codes, strays)
    is_read = ~np.isnan(values)
    # Few distinct words among many numbers are notes on lost readings, however often they recur.
    is_text = len(strays) > is_read.sum() and is_stray.sum() > is_read[codes].sum()
    if is_text and not _are_annotated(distinct):
        return None
    signs = {k: spelling.sign for k, spelling in spelt.items() if spelling.sign}
    if 0 < len(signs) == is_read.sum() and (strays or {*"<>"} <= {s[0] for s in signs.values()}):
        return None  # classes, such as "<30", "30-60" and ">60"

    def quote(k: int) -> str:
        return f"{distinct[k]!r} at {place(cells, np.argmax(codes == k))}"

    _settle_marks(values, spelt, raw, cells.name, quote)
    has_unit = _check_units(values, spelt, cells.name, quote)
    # A column with negative readings has no detection limit.
    is_signed = (values[~np.isin(values, LOGGER_CODES)] < 0).any()
    are_gaps = is_signed and all(is_marker(texts[k]) for k in undetected)
    if undetected and not strays and not are_gaps:
        first = undetected[0]
        values[undetected] = _detection_limit(str(cells.name), texts[first], quote(first), raw)
        signs |= dict.fromkeys(undetected, "<")
    written = values.astype(object) if signs else values
    for k, sign in signs.items():  # a plainly written limit keeps its text
        limit = _PLAIN_LIMIT.fullmatch(text := distinct[k].strip())
        written[k] = text if limit and float(limit[1]) == values[k] else f"{sign}{values[k]:.15g}"
    markers = [text for k, text in texts.items() if text and k not in signs]
    return NumberColumn(values[codes], written[codes], is_stray, markers, has_unit)


def numbers_in(raw: RawTable, name: str) -> np.ndarray | None:
    """The column as numbers, unless it is text."""
    cells = raw.body[name]
    if cells.dtype.kind == "O" and CellType.NUMBER not in map(kind_of, spread(cells.dropna(), 20)):
        return None
    numbers = read_numbers(cells, raw)
    return None if numbers is None else numbers.values


def _detection_limit(name: str, text: str, where: str, raw: RawTable) -> float:
    stated = raw.options.detection_limits
    if (limit := stated.get(name, stated.get(""))) is None:
        raise refusal(
            f"Column {name!r} has {where}. If it means not detected, give the limit, as in ",
            advice("{detection_limit}. ", detection_limit=f"{name}=0.05"),
            advice("If it means no data, pass {missing}.", missing=text),
        )
    raw.log.notes.append(f"{text!r} in {name!r} is taken, and written, as <{limit:g}.")
    return limit


def _sizes(values: np.ndarray) -> np.ndarray:
    return np.abs(values[np.isfinite(values) & ~np.isin(values, LOGGER_CODES)])


def _check_units(values: np.ndarray, spelt: dict[int, Spelling], name: Any, quote: _Quote) -> bool:
    """Refuse readings in two units. Returns whether any has its unit typed beside it."""
    if not (typed := [k for k, spelling in spelt.items() if spelling.unit]):
        return False
    for k in (k for k in typed if spelt[k].unit != spelt[typed[0]].unit):
        raise refusal(
            f"Column {name!r} mixes units: {quote(typed[0])} and {quote(k)}. ",
            advice("Convert them to one unit, or pass the column to {labels}."),
        )
    sizes = [_sizes(group[group != 0]) for group in (values[typed], np.delete(values, typed))]
    are_enough = all(map(len, sizes)) and max(map(len, sizes)) >= 5
    if are_enough and max(map(np.min, sizes)) > 3 * min(map(np.max, sizes)):
        raise ValueError(
            f"Column {name!r} seems to mix units: {quote(typed[0])} is far from the readings that "
            "have no unit. Convert it to theirs, and leave out its unit."
        )
    return True


def _are_annotated(cells: pd.Index) -> bool:
    """Whether the text is mostly readings with a mark or an unknown unit, such as "~0.01"."""
    found = [_ANNOTATED.fullmatch(tidy(str(cell))) is not None for cell in cells[:50]]
    return sum(found) * 2 > len(found)


def _settle_marks(
    values: np.ndarray, spelt: dict[int, Spelling], raw: RawTable, name: Any, quote: _Quote
) -> None:
    """Decide the cells like 10,851 in place, and refuse those that cannot be decided."""
    stated = raw.options.decimal_mark
    shown = {k: s.mark for k, s in spelt.items() if s.mark and s.grouped is None}
    for k in (k for k in shown if stated and shown[k] != stated):
        remedy = advice("{decimal}. Correct the cell or the option.", decimal=MARK_NAMES[stated])
        raise refusal(f"Column {name!r} has {quote(k)}, which does not fit ", remedy)
    grouped = {k: s.grouped for k, s in spelt.items() if s.grouped is not None}
    sizes = _sizes(np.delete(values, list(grouped)))
    low, high = (sizes.min(), sizes.max()) if len(sizes) else (0, 0)
    seen = frozenset(shown.values()) or raw.marks
    may_be_grouped = high >= 100 and min(map(abs, grouped.values()), default=0) <= 10 * high
    for k in grouped:
        mark = spelt[k].mark
        is_among_others = high < 10 * low and low / 2 <= abs(values[k]) <= 2 * high
        if stated:
            values[k] = values[k] if mark == stated else grouped[k]
        elif is_among_others or reads_as_decimal(mark, seen, raw.separator, high >= 100):
            continue
        elif may_be_grouped and seen == {_OTHER[mark]}:
            values[k] = grouped[k]
        else:
            raise refusal(
                f"Column {name!r} is ambiguous: {quote(k)} is {values[k]:g} with ",
                advice(f"{{decimal}}, or {grouped[k]:g} with ", decimal=MARK_NAMES[mark]),
                advice("{decimal}. Pass one of them.", decimal=MARK_NAMES[_OTHER[mark]]),
            )


def type_columns(raw: RawTable, names: list[str], known_labels: list[str]) -> pd.DataFrame:
    """The table of these columns. All but its sensors are categorical."""
    sensors = set(raw.named("sensors"))
    labels = set(raw.named("labels"))
    if both := sensors & labels:
        remedy = advice(" is in both {sensors} and {labels}. Choose one.")
        raise refusal(quoted(sorted(both)), remedy)
    # A stray number typed beside the table must not be filled down its whole column.
    few = min(len(raw.body) / 4, 20)
    jotted = {name for name in raw.headless() if name in names and raw.body[name].count() <= few}
    labels |= {*known_labels, *jotted} - sensors
    columns = {}
    markers = {}
    units = []
    for name in names:
        cells = raw.body[name]
        is_label = name in labels or (name not in sensors and _is_identifier(cells, raw))
        numbers = None if is_label else read_numbers(cells, raw)
        if name in sensors and numbers is None:
            is_text = cells.map(lambda cell: kind_of(cell) in (CellType.TEXT, CellType.DATE))
            _refuse_stray(cells, is_text.to_numpy(bool))
            numbers = read_numbers(cells.astype(object), raw)
        if numbers and name in words.REMARK and name not in sensors:
            numbers = None if numbers.strays.any() or np.isnan(numbers.values).all() else numbers
        if numbers is None:
            columns[name] = as_labels(cells, raw)
            continue
        _refuse_stray(cells, numbers.strays)
        numbers.cells.flags.writeable = True  # pandas hands out read-only views of the raw table
        columns[name] = pd.Series(numbers.cells, dtype=numbers.cells.dtype, copy=False)
        markers.update(dict.fromkeys(numbers.markers))
        units += [name] * numbers.has_unit
    if markers:
        raw.log.notes.append(f"Text that counts as missing: {quoted(markers)}.")
    if units:
        raw.log.notes.append(f"Units typed beside the numbers were left out in {quoted(units)}.")
    return pd.DataFrame(columns, pd.RangeIndex(len(raw.body)), copy=False)


def _refuse_stray(cells: pd.Series, strays: np.ndarray) -> None:
    if strays.any():
        row = int(np.argmax(strays))
        text = text_of(cells.iloc[row])[:60]
        raise refusal(
            f"Column {cells.name!r} holds numbers, but {place(cells, row)} has the text {text!r}. ",
            advice("Correct it, pass {missing} if it marks a lost reading, or ", missing=text),
            advice("pass {labels} if the column is not a sensor.", labels=cells.name),
        )


def _is_identifier(cells: pd.Series, raw: RawTable) -> bool:
    """Whether the column holds IDs or record numbers."""
    name = str(cells.name)
    if cells.dtype.kind == "f" and np.nansum(np.nan_to_num(cells.to_numpy()[:64], posinf=0) % 1):
        return False  # fractions settle it at once for nearly every sensor
    present = cells.dropna()
    if present.empty:
        return False
    if cells.dtype.kind not in "iuf":
        sample = [text_of(cell) for cell in spread(present, 200)]
        if name in words.IDENTIFIER or (name in words.COUNTER and _are_numbered(sample)):
            return not any(re.fullmatch(r"-?\d+[.,]\d{2,}", text) for text in sample)
        codes = [text for text in sample if _CODE.fullmatch(text)]
        is_whole = bool(codes) and all(text.isdecimal() for text in sample)
        is_named = name == raw.fields[0].name or name in words.CODE or name in words.SITE
        # Loggers also pad readings with zeros, but those do not count upwards.
        is_code = is_named or sample == sorted(set(sample))
        if is_whole and (is_code or len(codes[0]) > 15 or _are_stations(cells, raw)):
            return True
        present = pd.to_numeric(present, errors="coerce") if _WHOLE.fullmatch(sample[0]) else None
        if present is None or present.hasnans:
            return False
    if present.dtype.kind == "f" and (present != present.round()).any():
        return False
    if name in words.IDENTIFIER or (present.dtype.kind != "f" and present.abs().max() > 2**53):
        return True
    steps = np.diff(present.to_numpy(np.float64))
    is_first = name == raw.fields[0].name
    if name in words.COUNTER or (is_first and not text_of(raw.fields[0].header)):
        counts = (steps == 1).mean() >= 0.8 if len(steps) else True
        return bool(counts or (is_first and present.is_unique and name != "NO"))
    is_whole = len(present) == len(cells) and len(steps) >= 19
    return bool(is_first and is_whole and present.iloc[0] in (0, 1) and (steps == 1).all())


def _are_stations(cells: pd.Series, raw: RawTable) -> bool:
    """Whether padded numbers are one station's code, or codes that recur in blocks or in turn."""
    turns = cells[cells != cells.shift()].map(text_of)
    if cells.hasnans or turns.str.fullmatch("0+|9+").any():
        return False
    is_stacked = raw.key is not None and not raw.body[raw.key[0]].is_unique
    is_regular = len(set(pairwise(turns))) <= turns.nunique() <= len(cells) / 2
    return len(turns) == 1 or (is_stacked and is_regular)


def _are_numbered(texts: list[str]) -> bool:
    """Whether these are case numbers, some with a suffix, as in "1#", "2", "3a"."""
    marked = [text for text in texts if kind_of(text) is CellType.TEXT]
    return any(text[0].isdigit() for text in marked) and len(set(texts)) == len(texts)


def as_labels(cells: pd.Series, raw: RawTable) -> pd.Categorical:
    """A column that passes through. Whole numbers stay numbers; all else stays as written."""
    codes, distinct = pd.factorize(cells)
    if distinct.dtype.kind == "f" and (np.abs(distinct) < 2**53).all():
        distinct = distinct.astype(np.int64) if (distinct % 1 == 0).all() else distinct
    if distinct.dtype.kind != "O":
        distinct = pd.Index(distinct.tolist()) if distinct.dtype.kind in "iu" else distinct
        return pd.Categorical.from_codes(codes, distinct, validate=False)
    stated = raw.options.lost.texts
    labels = []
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
