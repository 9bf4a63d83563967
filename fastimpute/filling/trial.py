"""Expected errors for a method that gives none of its own: hide readings, and fill them."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from fastimpute.experiments.masks import make_mask
from fastimpute.files.filled import Filled
from fastimpute.imputers.base import Imputer

_RATE = 0.1
_FEWEST_HIDDEN = 5  # readings of a sensor, below which its error is not stated
_CELLS, _MOST_TRIALS = 200_000, 5  # small tables are tried more often


def expected_errors(filled: Filled, imputer: Imputer, table: pd.DataFrame) -> pd.DataFrame | None:
    """The RMSE of each filled sensor in gaps like the table's own; None if too little is known."""
    counts = filled.sensors.loc[filled.numeric]
    names = list(counts.index[(counts["filled"] > 0) & (counts["observed"] > 2 * _FEWEST_HIDDEN)])
    if not names:
        return None
    truth = table[names]
    squares, hidden_cells = np.zeros(len(names)), np.zeros(len(names))
    for run in range(int(np.clip(_CELLS // table.size, 1, _MOST_TRIALS))):
        try:
            hidden = make_mask(truth, "copy", _RATE, run=run, missing=[])
            gappy = table.copy()
            gappy[names] = truth.mask(hidden)
            errors = (clone(imputer).fit_impute(gappy).filled[names] - truth).to_numpy()
        except ValueError:  # too few readings to spare; the real fill stands all the same
            return None
        scored = hidden & np.isfinite(errors)
        squares += (np.where(scored, errors, 0.0) ** 2).sum(axis=0)
        hidden_cells += scored.sum(axis=0)
    rmse = np.sqrt(squares / np.where(hidden_cells >= _FEWEST_HIDDEN, hidden_cells, np.nan))
    return pd.DataFrame({"expected_error": rmse}, names)
