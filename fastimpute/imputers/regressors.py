"""Other sensors as the inputs of a regression, for the baselines that fit one per column."""

import numpy as np

from fastimpute.imputers.blank_rows import follows_row_order
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.tables.gaps import interpolated
from fastimpute.tables.table import Table


def completed_inputs(table: Table) -> Floats:
    """The table with no gap: interpolated where rows are in order, else at the column's mean."""
    complete = interpolated(table.values, table.axis.at)
    if table.axis.kind == "rows":
        complete = np.where(follows_row_order(table), complete, table.values)
    return np.nan_to_num(complete)


def closest_sensors(table: Table, count: int) -> list[Ints]:
    """For each column, up to `count` other numeric sensors, the most correlated first.

    Gaps count as no correlation, so a sensor that is seldom read with the column ranks low.
    """
    sensors = np.flatnonzero((table.n_labels == 0) & ~table.is_driver)
    values = np.nan_to_num(table.values)
    ranking = sensors[np.argsort(-np.abs(values.T @ values[:, sensors]).round(3), kind="stable")]
    return [ranked[ranked != j][:count] for j, ranked in enumerate(ranking)]
