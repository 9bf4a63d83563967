"""Which site each row of a table belongs to."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Ints
from fastimpute.tables.axis import Axis

Groups = Hashable | Sequence[Hashable] | None
NO_SITE = "no site, row"


@dataclass(frozen=True)
class Sites:
    """For each given row, its site in `codes` and its place on the `axis` and among the `stamps`.

    `keys` names the sites in order of appearance. They are `anonymous` if it only numbers them, so
    that site 0 of one table is not site 0 of the next. `groups` and `axis_name` find them again.
    With no axis, rows only follow one another, and those of two sites are not `aligned`.
    """

    codes: Ints
    keys: pd.Index
    axis: Axis
    stamps: pd.Index
    groups: tuple[Hashable, ...] = ()
    axis_name: Hashable = None
    anonymous: bool = False
    aligned: bool = True

    def row_name(self, row: int) -> str:
        return f"{self.stamps[row]} of {self.keys[self.codes[row]]}"


def site_name(key: Any) -> str:
    return "/".join(map(str, key)) if isinstance(key, tuple) else str(key)


def group_names(groups: Groups) -> list[Hashable]:
    if groups is None or isinstance(groups, bool):
        return []
    return [groups] if isinstance(groups, str) or not np.iterable(groups) else list(groups)


def sites_of_samples(samples: int, steps: int) -> Sites:
    """The sites of an array of samples × steps × features."""
    codes, step = np.divmod(np.arange(samples * steps), max(steps, 1))
    keys, axis = pd.RangeIndex(samples, name="sample"), Axis(step.astype(np.float64), "rows")
    return Sites(codes, keys, axis, pd.Index(step), anonymous=True)
