"""Some sites as one table for an imputer, and the user's options as that imputer needs them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fastimpute.engine.review import review_frame
from fastimpute.imputers.sites.layout import moments_of
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.recognition import KINDS
from fastimpute.tables.axis import Axis, row_axis
from fastimpute.tables.containers import Container
from fastimpute.tables.sites import site_name
from fastimpute.tables.stack import Stack
from fastimpute.tables.stacking import Stacked

if TYPE_CHECKING:
    from fastimpute.imputers.base import Imputer

_MOST_DRIVERS = 12  # in one wide table; the further sites' are inputs like any sensor


class Part(Container):
    """Blocks of the table's `used` columns, side by side.

    `rows` (rows, blocks) has the row of the stacked table that each is, or -1. Cells of such rows
    are `absent`: they are gaps or history to the imputer, and no part of the result.
    """

    rows: Ints
    used: Ints
    members: Ints

    def _open(self, table: Stacked, rows: Ints, used: Ints, names: list[Any]) -> None:
        intake, blocks = table.intake, rows.shape[1]
        given = [intake.columns[j] for j in used] * blocks
        self.rows, self.used, self.columns, self.inert = rows, used, names, {}
        self.named, self.is_integer = (
            intake.container.named,
            np.tile(intake.is_integer[used], blocks),
        )
        labels = intake.container.labels
        self.labels = {  # a site that never gave a label has none to learn from
            names[k]: [] if np.isnan(self.values[:, k]).all() else labels[name]
            for k, name in enumerate(given)
            if name in labels
        }
        self.absent = np.repeat(rows < 0, len(used), axis=1) if (rows < 0).any() else None

    def cells(self, rows: Ints, columns: Ints) -> tuple[Ints, Ints]:
        """Where cells of this part are in the stacked table."""
        if self.rows.shape[1] == 1:
            return self.rows[rows, 0], self.used[columns]
        blocks, own = np.divmod(columns, len(self.used))
        return self.rows[rows, blocks], self.used[own]

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Any:
        return values


class WidePart(Part):
    """A block for each of `keys`, which is the table's site of that number in `sites`, or -1.

    Only the sites that are `wanted` are filled. The others help.
    """

    def __init__(
        self,
        table: Stacked,
        readings: Floats,
        used: Ints,
        keys: list[Any],
        sites: Ints,
        exact: bool,
        wanted: Bools | bool = True,
    ) -> None:
        self.keys, self.members, present = (
            keys,
            np.where(wanted, sites, -1),
            np.flatnonzero(sites >= 0),
        )
        rows, starts = table.stack.rows_of(sites[present])
        times, moments = moments_of(table, rows, exact)
        grid = np.full((len(times), len(sites)), -1)
        grid[moments, np.repeat(present, np.diff(starts))] = rows
        values = np.where(grid[..., None] >= 0, readings[grid[..., None], used], np.nan)
        self.values, self._axis = (
            values.reshape(len(grid), -1),
            replace(table.intake.axis, at=times),
        )
        self.index = table.stamps[grid.max(axis=1)]
        self.given = [table.intake.columns[j] for j in used]
        names = [
            name for column in zip(*map(self.names_of, self.given), strict=True) for name in column
        ]
        self._open(table, np.where(wanted, grid, -1), used, names)

    def names_of(self, column: Any) -> list[str]:
        return [f"{column} at {site_name(key)}" for key in self.keys]

    def axis(self, declared: bool = False) -> Axis:
        return self._axis

    def options(self, imputer: "Imputer", drivers: list[Any], ordered: bool) -> dict[str, Any]:
        """The options that name columns, for every site's copy of them."""
        options = {"drivers": self._drivers(drivers), "review": self._review(imputer.review)}
        for option in ("kinds", "limits"):
            if isinstance(by_column := getattr(imputer, option), Mapping):
                named = [column for column in self.given if column in by_column]
                options[option] = {n: by_column[c] for c in named for n in self.names_of(c)}
        return options | ({"ordered": True} if ordered else {})

    def _drivers(self, drivers: list[Any]) -> list[str] | None:
        """One that several sites share, such as a reservoir's level, is named once."""
        chosen: dict[bytes, str] = {}
        for block in range(len(self.keys)):
            if len(chosen) + len(drivers) <= max(_MOST_DRIVERS, len(drivers)):
                for name in (self.names_of(driver)[block] for driver in drivers):
                    if not np.isnan(column := self.values[:, self.columns.index(name)]).all():
                        chosen.setdefault(column.tobytes(), name)
        return list(chosen.values()) or None

    def _review(self, review: Any) -> pd.DataFrame | None:
        if review is None:
            return None
        own = []
        for block, key in enumerate(self.keys):
            listed = review_of_site(review, key)
            names = {str(column): self.names_of(column)[block] for column in self.given}
            own.append(listed.assign(sensor=listed["sensor"].astype(str).map(names)))
        return pd.concat(own)


def review_of_site(review: Any, key: Any) -> pd.DataFrame:
    """The rows that name the site, or none."""
    listed = review_frame(review)
    if "site" not in listed:
        return listed
    named = listed["site"].map(site_name)
    return listed[listed["site"].isna() | named.isin(["", site_name(key), str(key)])]


class SharedPart(Part):
    """Sites end to end in `stack`, whose `rows` in the table are -1 where they are history.

    The imputer takes them as rows in no order, so that nothing of its own runs across a seam.
    """

    def __init__(
        self, table: Stacked, stack: Stack, rows: Ints, used: Ints, roles: list[str]
    ) -> None:
        self.roles, self.counters = roles, used[np.array(roles) == "counter"]
        self.members = table.stack.series[rows[stack.starts[1:] - 1]]
        self.stack, self.values, self.index = stack, stack.values, pd.RangeIndex(len(rows))
        self._open(table, rows[:, None], used, [table.intake.columns[j] for j in used])

    def axis(self, declared: bool = False) -> Axis:
        return row_axis(len(self.values))

    def is_unread(self, table: Stack) -> Bools:
        """Which of the table's gaps are in a column that their site never read, here or before."""
        never = np.zeros((len(table.starts) - 1, table.values.shape[1]), bool)
        never[self.members[:, None], self.used] = self.stack.summary.readings == 0
        return np.asarray(never[table.gap_places])

    def options(self, imputer: "Imputer", drivers: list[Any]) -> dict[str, Any]:
        options: dict[str, Any] = {
            "drivers": drivers or None,
            "review": None,
            "ordered": False,
            "edges": "fill",
        }
        if isinstance(imputer.limits, Mapping):
            options["limits"] = {c: imputer.limits[c] for c in self.columns if c in imputer.limits}
        if imputer.kinds != "continuous":  # a counter's rate would run across the seams
            roles = zip(self.columns, self.roles, strict=True)
            options["kinds"] = {
                c: r.replace("counter", "continuous") for c, r in roles if r in KINDS
            }
        return options
