"""Label columns as 0/1 indicators, so that a model of numbers can use them and fill them."""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.columns import gap_cells
from fastimpute.kernels.policy import Floats, Ints

MOST_LABELS = 20
# The indicator of a label rarer than both is one far outlier. The data then say nothing about the
# other gaps of its rows, and chains that draw them never settle.
_FEWEST_READINGS, _LEAST_SHARE = 10, 0.02


class Indicators(NamedTuple):
    """The wide table: its column k comes from column `origin[k]`, and indicates `code[k]` there.

    Numbers pass through, with a code of -1. Indicators are standardised by their `share`. Each
    label column's `commonest` label has no indicator, and stands for the very rare ones too.
    """

    origin: Annotated[Ints, "widened", "0 <= . < columns"]
    code: Annotated[Ints, "widened", "-1 <= ."]
    share: Annotated[Floats, "widened"]
    commonest: Annotated[Floats, "columns"]

    def widen(self, values: Floats) -> Floats:
        """(rows, columns) -> (rows, wide columns). A missing label is a gap in each indicator."""
        if np.isnan(self.commonest).all():
            return values
        wide, labels = values[:, self.origin], np.flatnonzero(self.code >= 0)
        codes, share = wide[:, labels], self.share[labels]
        standard = ((codes == self.code[labels]) - share) / np.sqrt(share * (1 - share))
        wide[:, labels] = np.where(np.isnan(codes), np.nan, standard)
        return wide

    def narrow(self, values: Floats, fills: Floats, choose: bool = True) -> Floats:
        """From one entry per gap of the wide table to one per gap of `values`, both row by row.

        A label's gap gets the code with the highest indicator, or NaN if we do not `choose`.
        """
        if np.isnan(self.commonest).all():
            return fills
        columns = gap_cells(values)[1]
        widths = np.bincount(self.origin, minlength=values.shape[1])[columns]
        first, narrow = np.cumsum(widths) - widths, np.full(len(columns), np.nan)
        is_number = np.isnan(self.commonest)[columns]
        narrow[is_number] = fills[first[is_number]]
        for j in np.unique(columns[~is_number]) if choose else ():
            own, share = columns == j, self.share[self.origin == j]
            standard = fills[first[own, None] + np.arange(len(share))]
            chances = share + standard * np.sqrt(share * (1 - share))
            best = np.column_stack([1 - chances.sum(axis=1), chances]).argmax(axis=1)
            narrow[own] = np.append(self.commonest[j], self.code[self.origin == j])[best]
        return narrow


def learn_indicators(values: Floats, n_labels: Ints) -> Indicators:
    """`values` is (rows, columns) with NaN for gaps, and codes where `n_labels` is above 0."""
    wide, commonest = [], np.full(len(n_labels), np.nan)
    for j, column in enumerate(values.T):
        if not n_labels[j]:
            wide.append((j, -1, 0.0))
            continue
        counts = np.bincount(column[~np.isnan(column)].astype(np.int64), minlength=1)
        commonest[j], *others = np.argsort(-counts, kind="stable")[:MOST_LABELS]
        least = max(min(_FEWEST_READINGS, _LEAST_SHARE * counts.sum()), 1)
        wide += [(j, code, counts[code] / counts.sum()) for code in others if counts[code] >= least]
    origin, code, share = np.reshape(wide, (-1, 3)).T
    return Indicators(origin.astype(np.int64), code.astype(np.int64), share.copy(), commonest)
