"""A fill for each gap of a table."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints

OBSERVED, UNFILLED, FALLBACK = range(3)
PLAIN_SOURCES = ("observed", "unfilled", "fallback")


@dataclass
class Fills:
    """Cells of an `Intake` in row-major order, in the user's units. `source` indexes `names`.

    `own` is each cell's place among the method's gaps, or -1; None if those are the same cells.
    `draws` is (imputations, cells).
    """

    rows: Ints
    columns: Ints
    values: Floats
    source: np.ndarray
    names: tuple[str, ...]
    own: Ints | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    draws: Floats | None = None
    sd: np.ndarray | None = None
    confidence: Floats | None = None
    weak: Bools | None = None
    extrapolated: Bools | None = None

    def cells(self, width: int) -> Ints:
        """Where each lies in a flattened table of `width` columns."""
        return self.rows * width + self.columns

    def take(self, cells: Bools | Ints) -> Self:
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        parts["own"] = np.arange(len(self.rows)) if self.own is None else self.own
        arrays = {name: x for name, x in parts.items() if isinstance(x, np.ndarray)}
        return replace(self, **{name: x[..., cells] for name, x in arrays.items()})  # type: ignore[arg-type]

    def leave(self, cells: Bools | Ints) -> None:
        self.source[cells] = UNFILLED
        for part in (self.values, self.lower, self.upper, self.draws, self.sd, self.confidence):
            if part is not None:
                part[..., cells] = np.nan
