"""What a method sees, and what it gives back."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastimpute.kernels.columns import gap_cells, gap_ends
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.axis import Axis
from fastimpute.tables.gaps import Spans, Variogram


@dataclass(frozen=True)
class StandardTable:
    """Readings sorted along a strictly increasing axis, with NaN for gaps.

    Numeric columns are standardised as at `fit`: a reading is `center + scale * value`. A label
    column holds codes below its `n_labels`, which is 0 for numbers. At `fit` every column varies;
    later rows may hold anything, down to one row with no reading. Never write to `values`.
    Unless the rows are `ordered`, their order says nothing and must not be used. Columns with one
    `origin` come from one of the user's, and are always lost together. `variogram` is that at
    `fit`, and `limits` (2, columns) are those that the user declared, for truncating draws.
    """

    values: Floats
    axis: Axis
    columns: Sequence[Hashable]
    center: Floats
    scale: Floats
    n_labels: Ints
    is_driver: Bools
    ordered: bool
    origin: Ints
    variogram: Variogram
    limits: Floats

    @cached_property
    def missing(self) -> Bools:
        return np.isnan(self.values)

    @cached_property
    def gaps(self) -> tuple[Ints, Ints]:
        """Rows and columns of the missing cells, in the order of `values[missing]`."""
        return gap_cells(self.values)

    @cached_property
    def spans(self) -> Spans:
        return Spans(*self.gaps, *gap_ends(self.values))


class HeldOut(NamedTuple):
    """Readings that validation hid, with the fill and the expected error that each got."""

    rows: Ints
    columns: Ints
    values: Floats
    sd: Floats

    def usual_sd(self, width: int) -> Floats:
        """The root mean square of `sd` in each of `width` columns; NaN where none was hidden."""
        counts = np.bincount(self.columns, minlength=width)
        squares = np.bincount(self.columns, self.sd**2, width)
        return np.sqrt(squares / np.where(counts > 0, counts, np.nan))


@dataclass
class Estimate:
    """A method's fills: one entry per gap, in the table's standardised units.

    A NaN value hands the cell to the fallback. `source` indexes `names`; without it the method's
    name is used. `draws` is (imputations, gaps). `per_column` (one entry per table column) and
    `per_gap` explain the fills in the user's units; `per_gap` is called only on demand, and
    must pickle.

    A method that validates itself also gives each fill's expected error `sd`, which fills are
    `weak` whatever that says, each column's `usual_sd` on hidden readings and, while it learns,
    those readings as `held_out`. `confidence` is the probability of each label that it chose.
    `no_draws` says why a method that draws must not on this table.
    """

    values: Floats
    lower: Floats | None = None
    upper: Floats | None = None
    source: np.ndarray | None = None
    names: Sequence[str] = ()
    draws: Floats | None = None
    per_column: Mapping[str, Any] = field(default_factory=dict)
    per_gap: Callable[[], Mapping[str, Any]] | None = None
    notes: Sequence[str] = ()
    sd: Floats | None = None
    weak: Bools | None = None
    usual_sd: Floats | None = None
    held_out: HeldOut | None = None
    confidence: Floats | None = None
    no_draws: str | None = None
