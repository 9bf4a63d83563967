"""Fill a row from the donor rows nearest to it, by the mean squared difference of shared columns.

Donors lie in groups of `GROUP` similar rows. A row is compared with the groups nearest to it until
it has met `SEARCHED` donors, so the search is exact in a smaller table and linear in a larger one.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, helper, kernel

GROUP, SEARCHED = 128, 8192
_DONORS_PER_NEIGHBOUR = 16  # the search goes on for a column that is seldom read
# Distances this close are equal. Otherwise the rounding of a change of unit would break ties.
_TIE, _ZERO = 1e-5, 1e-18


class DonorGroups(NamedTuple):
    """The donors, padded with NaN; and each group's means, and its number of readings."""

    values: Floats
    means: Floats
    readings: Ints


@helper()
def _distances(row: Floats, points: Floats, out: Floats, shared: Floats) -> None:
    """To each of `points` (columns, count); infinite if it shares no column with the row."""
    count = points.shape[1]
    for i in range(count):
        out[i] = shared[i] = 0.0
    for c in range(len(row)):
        x = row[c]
        if x == x:
            for i in range(count):
                d = points[c, i] - x
                out[i] += d * d if d == d else 0.0
                shared[i] += 1.0 if d == d else 0.0
    for i in range(count):
        out[i] = out[i] / shared[i] if shared[i] > 0 else np.inf


@helper()
def _search_order(row: Floats, donors: DonorGroups, k: int, order: Ints, shared: Floats) -> int:
    """Write the groups to search to `order`, nearest first, and return their number.

    After `SEARCHED` donors, groups are added only for a missing column that has `met` too few
    readings.
    """
    groups = len(donors.values)
    if groups * GROUP <= SEARCHED:
        for g in range(groups):
            order[g] = g
        return groups
    away, met, count = np.empty(groups), np.zeros(len(row), np.int64), 0
    _distances(row, donors.means, away, shared)
    while True:
        lacking = -1
        for c in range(len(row) if count * GROUP >= SEARCHED else 0):
            if row[c] != row[c] and 0 <= met[c] < _DONORS_PER_NEIGHBOUR * k:
                lacking = c
        if count * GROUP >= SEARCHED and lacking < 0:
            return count
        best, least = -1, np.inf
        for g in range(groups):
            if away[g] < least and (lacking < 0 or donors.readings[g, lacking] > 0):
                best, least = g, away[g]
        if best >= 0:
            order[count], away[best], count = best, np.inf, count + 1
            for c in range(len(row)):
                met[c] += donors.readings[best, c] if met[c] >= 0 else 0
        elif lacking >= 0:
            met[lacking] = -1  # no group is left for it
        else:
            return count


@helper()
def _mean_of_nearest(
    values: Floats, j: int, order: Ints, distances: Floats, nearest: Floats, by_distance: bool
) -> float:
    """Donors that tie for the last places share them. NaN if no donor of column j is comparable."""
    k = len(nearest)
    nearest.fill(np.inf)
    for g in range(len(order)):
        for i in range(GROUP):
            d = distances[g, i]
            if d < nearest[k - 1] and not np.isnan(values[order[g], j, i]):
                place = k - 1
                while place and nearest[place - 1] > d:
                    nearest[place], place = nearest[place - 1], place - 1
                nearest[place] = d
    while k and nearest[k - 1] == np.inf:
        k -= 1
    if k == 0:
        return np.nan
    last = nearest[0] if by_distance and nearest[0] <= _ZERO else nearest[k - 1]
    low, high = last * (1 - _TIE) - _ZERO, last * (1 + _TIE) + _ZERO
    inside = tied = sum_inside = sum_tied = weight_inside = weight_tied = 0.0
    for g in range(len(order)):
        for i in range(GROUP):
            d = distances[g, i]
            if d <= high and not np.isnan(values[order[g], j, i]):
                y = values[order[g], j, i]
                w = 1 / np.sqrt(max(d, _ZERO)) if by_distance else 1.0
                if d < low:
                    inside, sum_inside = inside + 1, sum_inside + w * y
                    weight_inside += w
                else:
                    tied, sum_tied, weight_tied = tied + 1, sum_tied + w * y, weight_tied + w
    share = (k - inside) / tied
    return (sum_inside + share * sum_tied) / (weight_inside + share * weight_tied)


@kernel()
def fill_from_nearest(donors: DonorGroups, rows: Floats, k: int, by_distance: bool) -> Floats:
    """`rows` with the mean of k donors in each gap, or their mean weighted by 1 / distance."""
    values, groups, out = donors.values, len(donors.values), rows.copy()
    nearest, order = np.empty(max(min(k, groups * GROUP), 1)), np.empty(groups, np.int64)
    distances, shared = np.empty((groups, GROUP)), np.empty(max(groups, GROUP))
    for r in range(len(rows)):
        near = order[: _search_order(rows[r], donors, len(nearest), order, shared)]
        for g in range(len(near)):
            _distances(rows[r], values[near[g]], distances[g], shared)
        for j in range(rows.shape[1]):
            if rows[r, j] != rows[r, j]:
                out[r, j] = _mean_of_nearest(values, j, near, distances, nearest, by_distance)
    return out
