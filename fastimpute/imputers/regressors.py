"""Other sensors as the inputs of a regression, for the baselines that fit one per column."""

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.models.neighbours import closest_columns, often_read_with
from fastimpute.tables.gaps import interpolate
from fastimpute.tables.table import Table


def completed_inputs(table: Table) -> Floats:
    """The table with no gap: interpolated where rows are in order, else at the column's mean."""
    if not table.ordered:
        return np.nan_to_num(table.values)
    complete = table.values.copy()
    complete[table.gaps] = interpolate(table.values, table.axis.at, table.spans)
    return np.nan_to_num(complete)


def axis_is_input(table: Table, is_real: bool, sensors: Ints) -> bool:
    """Row numbers start again in every new table, so they serve only where no sensor does."""
    return table.ordered and (is_real or not len(sensors))


def closest_sensors(table: Table, count: int) -> list[Ints]:
    """For each column, up to `count` other numeric sensors, the most correlated first.

    One that is seldom read with the column would enter mostly as stand-ins, so it comes last.
    """
    is_sensor, read = (table.n_labels == 0) & ~table.is_driver, ~table.missing
    screened = min(2 * count, len(is_sensor) - 1)
    closest = []
    for j, ranked in enumerate(closest_columns(table.values, screened, among=is_sensor)):
        own = ranked[is_sensor[ranked] & (table.origin[ranked] != table.origin[j])]
        closest.append(own[np.argsort(~often_read_with(read, j, own), kind="stable")][:count])
    return closest
