"""Which columns are worth the time of the costly candidates."""

import numpy as np

from fastimpute.kernels.policy import Bools
from fastimpute.methods.auto.candidates.base import Workspace

_WHITE = 0.6  # the roughness from which a column's own past says little
_FEW_GAPS = 0.01  # of a column


def unrelated_in_time(work: Workspace) -> Bools:
    """The columns that the rest of their row may fill better than the series models do."""
    if work.layout is None:
        return np.ones(len(work.table.columns), bool)
    return (work.table.n_labels > 0) | ((work.layout.roughness > _WHITE) & (not work.smooth))


def rough_sensors(work: Workspace, roughness: float) -> list[int]:
    """The numbers of a series that are this rough, and have a tenth of the most gaps that any has.

    Where all have few gaps, the fit is for later rows, and any sensor may have gaps in those.
    """
    table, layout = work.table, work.layout
    if layout is None:
        return []
    columns = table.gaps[1] if work.wanted is None else table.gaps[1][~work.wanted]
    lost = np.bincount(columns, minlength=len(table.columns)) / len(table.values)
    chosen = (lost >= (lost.max() - _FEW_GAPS) / 10) & (layout.roughness > roughness)
    return np.flatnonzero(chosen & (table.n_labels == 0) & ~table.is_driver).tolist()
