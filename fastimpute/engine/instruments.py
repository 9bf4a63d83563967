"""The instruments sheet: a row a column, whose cells declare what would otherwise be guessed."""

import csv
import difflib
import io
import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fastimpute.kernels.policy import Bools
from fastimpute.kinds.counter import Counter
from fastimpute.kinds.metadata import CODE, LABEL, METADATA
from fastimpute.kinds.recognition import KINDS
from fastimpute.messages import Message, Option, some_of
from fastimpute.methods.base import FillMethod
from fastimpute.tables.words import MEAN, RISE, SUM, statistic_of

HEADER = ("sensor", "kind", "total", "low", "high", "driver")
_YES = ("yes", "y", "true", "1.0", "x", "ja", "wahr", "oui", "vrai", "是")
_NO = ("no", "n", "false", "0.0", "nein", "falsch", "non", "faux", "否")
_CHOICES = {"kind": (*KINDS, *METADATA, LABEL), "total": (SUM, MEAN, RISE), "driver": _YES + _NO}


def _refusal(cause: str) -> ValueError:
    return ValueError(Message(Option("instruments"), f" {cause}"))


def _plain(cell: Any) -> str:
    """A cell less what typing or a spreadsheet changes: case, spaces, and how a number looks."""
    text = "" if pd.isna(cell) is True else unicodedata.normalize("NFKC", str(cell))
    text = " ".join(text.lstrip("'").split()).casefold()
    return repr(float(text)) if re.fullmatch(r"\d{1,15}(\.\d*)?", text) else text


def _cells_of(path: Path) -> list[list[Any]]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return _cells_of_frame(pd.read_parquet(path))
    if path.suffix.lower().startswith((".xls", ".ods")):
        sheet = pd.read_excel(path, header=None, dtype=object, na_filter=False, engine="calamine")
        return list(sheet.to_numpy().tolist())
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise _refusal("is not UTF-8 text. Save it as CSV UTF-8, or as a workbook.") from None
    header = next((line for line in text.splitlines() if "sensor" in line.lower()), "")
    separator = max(",;\t|", key=header.count)
    return list(csv.reader(io.StringIO(text, ""), delimiter=separator, skipinitialspace=True))


def _cells_of_frame(frame: pd.DataFrame) -> list[list[Any]]:
    if "sensor" not in map(_plain, frame):
        frame = frame.rename_axis("sensor").reset_index()
    return [list(frame), *frame.to_numpy(object).tolist()]


def _value(cell: Any, heading: str, sensor: Any) -> Any:
    if (text := _plain(cell)) in ("", "-", "none", "nan", "auto"):
        return None
    if text in _CHOICES.get(heading, ()):
        return text in _YES if heading == "driver" else text
    number = re.fullmatch(r"[-+]?(inf|(\d+[.,]?|[.,]\d)\d*(e[-+]?\d+)?)", text)
    if heading not in _CHOICES and number and not re.fullmatch(r"-?[1-9]\d{0,2},\d00", text):
        return float(text.replace(",", "."))
    choices = (_CHOICES | {"driver": ("yes", "no")}).get(heading, ["a number, like 1200.5"])
    raise _refusal(f"has {cell!r} as the {heading} of {sensor!r}. Write {' or '.join(choices)}.")


def _rows_of(sheet: Any, columns: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """The rows under the header, with None for a blank. A sensor is named as in `columns`."""
    is_path = isinstance(sheet, str | os.PathLike)
    cells = iter(_cells_of(Path(sheet)) if is_path else _cells_of_frame(pd.DataFrame(sheet)))
    header = next((row for row in (list(map(_plain, r)) for r in cells) if "sensor" in row), [])
    if not set(header) & set(HEADER[1:]):
        raise _refusal(f"needs a header with some of {', '.join(HEADER)}, as inspect writes it.")
    for heading in set(header) - set(HEADER):
        if meant := difflib.get_close_matches(heading, set(HEADER) - set(header), 1, 0.7):
            raise _refusal(f"has a column {heading!r}. Is it {meant[0]!r}?")
    names = {_plain(name): name for name in columns} | {str(name): name for name in columns}
    for row in cells:
        given = dict(zip(header, row, strict=False))
        name = given.get("sensor")
        values = {heading: _value(given.get(heading), heading, name) for heading in HEADER[1:]}
        if any(value is not None for value in values.values()):
            yield {"sensor": names.get(str(name), names.get(_plain(name), name)), **values}


def with_instruments(
    method: FillMethod, columns: Sequence[Any], is_number: Bools
) -> tuple[FillMethod, list[str]]:
    """The method with its sheet's kinds, limits and drivers among its options, and any notes.

    An option wins over the sheet. `instruments` becomes a list of the rows for these `columns`.
    """
    if method.instruments is None:
        return method, []
    listed = list(_rows_of(method.instruments, columns))
    sensors = pd.Index([row["sensor"] for row in listed], object, tupleize_cols=False)
    if sensors.has_duplicates:
        raise _refusal(f"has several rows for {sensors[sensors.duplicated()][0]!r}. Keep one.")
    rows = [row for row in listed if row["sensor"] in columns]
    # The reader of a file passes IDs by, so the model must remember which they are.
    passed = [row for row in listed if row["sensor"] not in columns and row["kind"] == LABEL]
    strangers = [
        row["sensor"] for row in listed if row["sensor"] not in columns and row not in passed
    ]
    fact = f"lists {some_of(strangers)}, but the columns are {some_of(list(columns), 20)}."
    if strangers and not rows:
        raise _refusal(fact)
    numbers = set(itertools.compress(columns, is_number))
    kinds, limits = {}, {}
    for row in rows:
        name, kind = row["sensor"], row["kind"]
        if kind and (kind != LABEL or name in numbers):
            kinds[name] = CODE if kind == LABEL else kind
        if (row["low"], row["high"]) != (None, None):
            limits[name] = row["low"], row["high"]
        chosen = method.kinds.get(name, kind) if isinstance(method.kinds, Mapping) else method.kinds
        if kind and chosen != "auto" and (chosen == Counter.name) != (kind == Counter.name):
            row["total"] = None  # it was that of the other kind
    drivers = [row["sensor"] for row in rows if row["driver"]] or None
    method = replace(
        method,
        kinds=_merged(kinds, method.kinds, "auto"),
        limits=_merged(limits, method.limits, None),
        drivers=drivers if method.drivers is None else method.drivers,
        instruments=rows + passed or None,
    )
    return method, [Message(Option("instruments"), f" {fact}")] if strangers else []


def declared_statistic(rows: Any, name: Any, kind: str, how: str = "auto") -> str | None:
    """What a period makes of a column: as `how` says, or else its row of the sheet."""
    totals = (row["total"] for row in rows or () if row["sensor"] == name and how == "auto")
    total = next(totals, None)
    return RISE if total == RISE else statistic_of(name, kind, total or how)


def _merged(of_sheet: dict[Any, Any], option: Any, default: Any) -> Any:
    if isinstance(option, Mapping):
        return of_sheet | dict(option)
    return of_sheet if of_sheet and type(option) is type(default) and option == default else option
