"""The plain, standardised columns that a method sees, and the way to them from the user's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from fastimpute.kernels.columns import ColumnSummary, summarise
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.threads import over_rows
from fastimpute.kinds.base import Kind, Variable
from fastimpute.tables.axis import Axis
from fastimpute.tables.gaps import Variogram, variogram_of

_ROUNDING = 1e-14  # numbers that differ by less, for their size, are equal


@dataclass
class Encoding:
    """Plain column k comes from the user's column `origin[k]`; an angle gives two in a row.

    A plain value is `center + scale * standardised`, and a unit of it is about `slope` of the
    user's. `last`, at `last_at`, and the variogram are standardised.
    """

    origin: Annotated[Ints, "columns", "0 <= . < given"]
    center: Annotated[Floats, "columns"]
    scale: Annotated[Floats, "columns"]
    slope: Annotated[Floats, "columns"]
    n_labels: Annotated[Ints, "columns", "0 <= ."]
    last: Annotated[Floats, "columns"]
    last_at: Annotated[Floats, "columns"]
    variogram: Variogram

    @cached_property
    def places(self) -> dict[int, slice]:
        """The plain columns of each of the user's columns that has any."""
        users, starts, widths = np.unique(self.origin, return_index=True, return_counts=True)
        parts = zip(users.tolist(), starts.tolist(), widths.tolist(), strict=True)
        return {j: slice(start, start + width) for j, start, width in parts}

    def standardised(self, values: Floats, encoded: dict[int, Floats]) -> Floats:
        """From the user's `values`, and the plain columns of those that their kinds `encoded`."""
        plain, whole = (
            np.empty((len(values), len(self.origin))),
            len(self.places) == values.shape[1],
        )
        whole = whole and len(self.origin) == values.shape[1]

        def standardise(rows: slice) -> None:
            given = values[rows] if whole else values[rows].take(self.origin, axis=1)
            np.divide(np.subtract(given, self.center, out=plain[rows]), self.scale, out=plain[rows])

        over_rows(standardise, plain.shape)
        for j, parts in encoded.items():
            if own := self.places.get(j):
                plain[:, own] = (parts.T - self.center[own]) / self.scale[own]
        for k in self.n_labels.nonzero()[0].tolist():
            plain[plain[:, k] >= self.n_labels[k], k] = np.nan  # unseen at fit, so it says nothing
        return plain

    def restored(self, standard: Floats, columns: Ints | slice) -> Floats:
        """The plain values of standardised ones, whose last axis runs over `columns`."""
        center = self.center[columns]
        plain = standard * self.scale[columns] + center
        # Rounding must not turn a dry day into -1e-17.
        plain[np.abs(plain) < _ROUNDING * np.abs(center)] = 0.0
        return plain


def learn_encoding(
    values: Floats,
    summary: ColumnSummary,
    axis: Axis,
    kinds: Sequence[Kind],
    n_labels: Ints,
    wanted: Ints,
    variable: Callable[[int], Variable],
) -> tuple[Encoding, Floats]:
    """Encode those of the `wanted` columns that vary. Also returns the standardised values."""
    encoded: dict[int, Floats] = {}
    described: list[tuple[float, ...]] = []
    for j in wanted.tolist():
        kind, own, places, slope = kinds[j], summary, [j], 1.0
        if kind.encoded:
            encoded[j], slope = kind.encode(variable(j)), kind.slope(variable(j))
            own, places = summarise(encoded[j].T), list(range(kind.width))
        if count := n_labels[j] or kind.n_labels:
            described.append((j, 0, 1, 1, count, own.last[places[0]]))
        elif all(own.high[k] - own.low[k] > _ROUNDING * abs(own.mean[k]) for k in places):
            described += [(j, own.mean[k], own.sd[k], slope, 0, own.last[k]) for k in places]
    origin, center, scale, slopes, labels, last = np.array(described, float).reshape(-1, 6).T.copy()
    origin, labels, last = (part.astype(np.int64) for part in (origin, labels, last))
    unknown = Variogram(np.empty(0), np.empty(0))
    encoding = Encoding(origin, center, scale, slopes, labels, center, axis.at[last], unknown)
    standard = encoding.standardised(values, encoded)
    encoding.last = standard[last, np.arange(len(last))]
    encoding.variogram = variogram_of(standard, axis, np.ones(len(last)))
    return encoding, standard
