"""What the imputer will take each column of a table for, asked before the fill."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.parsing.grid import find_columns
from fastimpute.files.record import Reading, numbers_of
from fastimpute.kinds.metadata import bad_number, flag_columns, is_bad_word
from fastimpute.kinds.recognition import Kinds, recognise_kinds
from fastimpute.tables.intake import take_in
from fastimpute.tables.opening import open_container


class Flag(NamedTuple):
    """A column of quality flags, the sensors that it speaks for, and the rows it calls bad."""

    name: str
    sensors: list[str]
    is_bad: np.ndarray


def flags_in(table: pd.DataFrame, sensors: list[str]) -> list[Flag]:
    """The flags of these sensors, in a table with an axis."""
    names, found = list(table), []
    for j, owners in flag_columns(names, has_axis=True).items():
        column = table.iloc[:, j]
        codes, distinct = pd.factorize(column)
        numbers = np.append(numbers_of(pd.Series(distinct, dtype=object)), np.nan)[codes]
        if (own := [names[k] for k in owners if names[k] in sensors]) and not np.nansum(
            numbers % 1
        ):
            texts = [text for text in distinct if isinstance(text, str) and is_bad_word(text)]
            is_bad = column.isin(texts).to_numpy() | (numbers == bad_number(names[j], numbers))
            found.append(Flag(names[j], own, is_bad))
    return found


def kinds_in(reading: Reading, declared: Kinds = "auto") -> dict[str, str]:
    """The kind of each of the file's own sensors, by the readings of its longest site."""
    table = reading.table.iloc[max(reading.sites(), key=len)][reading.sensors]
    if isinstance(declared, Mapping):
        find_columns(list(map(str, declared)), list(reading.table), "kinds")
        declared = {name: kind for name, kind in declared.items() if name in table}
    intake = take_in(open_container(table, {}), missing=[])
    return dict(zip(table, recognise_kinds(intake, declared), strict=True))
