"""A fill for each gap of a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.normal import normal_quantile

OBSERVED, UNFILLED, FALLBACK, FIRST_MODEL = range(4)
PLAIN_SOURCES = ("observed", "unfilled", "fallback")
WEAK = 0.8  # of a sensor's SD, which is the error of guessing its mean

# The arrays of `Fills` with an entry for each gap, along their last axis.
NUMBERS = ("values", "lower", "upper", "draws", "sd", "confidence")
MARKS = ("weak", "extrapolated")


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
class Fills:
    """An entry for each of some cells, in row-major order.

    A method gives one for every gap of its table, in standardised units; a NaN value hands the
    cell to the fallback. The pipeline takes them back to the user's columns and units.

    Attributes
    ----------
    source : indexes `names`, in which the models follow the plain sources
    draws : (imputations, cells)
    sd : the expected error; `confidence` is the probability of a label or state
    weak : little better than a guess; `extrapolated` is past an end of the record
    per_gap : called on demand, for more to say of the method's gaps. It must pickle
    places : each cell's place among those gaps, or -1; None if they are the same cells
    per_column : what the method says of each of its columns, in the user's units
    usual_sd, held_out : each column's error on hidden readings and, while learning, those readings
    no_draws : why a method that draws must not on this table
    """

    rows: Ints
    columns: Ints
    values: Floats
    lower: Floats | None = None
    upper: Floats | None = None
    source: np.ndarray = field(default_factory=lambda: np.empty(0, np.int8))
    names: tuple[str, ...] = PLAIN_SOURCES
    draws: Floats | None = None
    sd: np.ndarray | None = None
    confidence: Floats | None = None
    weak: Bools | None = None
    extrapolated: Bools | None = None
    per_gap: Callable[[], Mapping[str, Any]] | None = None
    places: Ints | None = None
    per_column: Mapping[str, Any] = field(default_factory=dict)
    usual_sd: Floats | None = None
    held_out: HeldOut | None = None
    no_draws: str | None = None
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if len(self.source) != len(self.rows):
            self.source = np.full(len(self.rows), FIRST_MODEL, np.int8)

    def cells(self, width: int) -> Ints:
        """Where each lies in a flattened table of `width` columns."""
        return self.rows * width + self.columns

    def arrays(self, names: Sequence[str] = (*NUMBERS, *MARKS)) -> dict[str, Any]:
        """Those of the named arrays that these fills have."""
        return {name: part for name in names if (part := getattr(self, name)) is not None}

    def details(self) -> pd.DataFrame:
        """A row for each cell, with what the method says of its fill."""
        cells = pd.RangeIndex(len(self.rows))
        if self.per_gap is None:
            return pd.DataFrame(index=cells)
        places = np.where(self.source > FALLBACK, cells if self.places is None else self.places, -1)
        return pd.DataFrame(dict(self.per_gap())).reindex(places).set_axis(cells)

    def take(self, cells: Bools | Ints) -> Self:
        arrays = self.arrays(("rows", "columns", "source", *NUMBERS, *MARKS))
        arrays["places"] = np.arange(len(self.rows)) if self.places is None else self.places
        return replace(self, **{name: part[..., cells] for name, part in arrays.items()})

    def put(self, cells: Ints | slice, other: "Fills") -> None:
        """Write other fills into these `cells`, adding any array or source that is new here."""
        for name, part in other.arrays().items():
            if getattr(self, name) is None:
                shape = *part.shape[:-1], len(self.rows)
                setattr(self, name, np.full(shape, name in NUMBERS and np.nan, part.dtype))
            getattr(self, name)[..., cells] = part
        self.names = tuple(dict.fromkeys([*self.names, *other.names]))
        self.source[cells] = np.array(list(map(self.names.index, other.names)))[other.source]

    def leave(self, cells: Bools | Ints) -> None:
        self.source[cells] = UNFILLED
        for part in self.arrays(NUMBERS).values():
            part[..., cells] = np.nan

    def fall_back(self, cells: Ints, values: Floats, sd: Floats, level: float) -> None:
        """Give these cells the fallback's values, in every draw too, with normal bounds."""
        margin = normal_quantile(level) * sd
        given = {"values": values, "draws": values, "sd": sd}
        given |= {"lower": values - margin, "upper": values + margin}
        for name, part in self.arrays(list(given)).items():
            part[..., cells] = given[name]
        self.source[cells] = FALLBACK


def unfilled(rows: Ints, columns: Ints) -> Fills:
    return Fills(
        rows, columns, np.full(len(rows), np.nan), source=np.full(len(rows), UNFILLED, np.int8)
    )


def normal_fills(gaps: tuple[Ints, Ints], values: Floats, variances: Floats, level: float) -> Fills:
    """Fills with normal bounds. The array of `variances` is used up."""
    margins = np.sqrt(variances, out=variances)
    margins *= normal_quantile(level)
    return Fills(*gaps, values, values - margins, np.add(values, margins, out=margins))
