"""Readings to hide that look like a table's real gaps: those gaps, moved to other rows.

Masks are (rows, columns). Seeded experiments depend on the order of the random draws made here.
"""

from collections.abc import Callable

import numpy as np

from fastimpute.kernels.policy import Bools, Ints

_MOST_SHIFTS = 200

Outage = list[tuple[int, int]]  # the (column, length) of gaps that begin in the same row


def shift_gaps(gaps: Bools, shift: int | np.integer, allowed: Bools) -> Bools:
    """The `allowed` cells that `gaps` cover when moved down by `shift` rows, wrapping at the end.

    Each column keeps the lengths of its gaps, and columns that failed together still do.
    """
    return np.asarray(np.roll(gaps, shift, axis=0) & allowed)


def shift_gaps_to_share(
    gaps: Bools, readings: Bools, share: float, rng: np.random.Generator
) -> Bools:
    """Shift the `gaps` again and again, until they hide `share` of each column's `readings`."""
    hidden = np.zeros_like(gaps)
    room = (share * readings.sum(axis=0)).astype(int) * gaps.any(axis=0)
    for shift in rng.integers(1, len(gaps), _MOST_SHIFTS):
        if not len(columns := np.flatnonzero(room)):
            break
        fresh = shift_gaps(gaps[:, columns], shift, readings[:, columns] & ~hidden[:, columns])
        # Count from a random row, or the earliest gaps would take all the room.
        first = shift + rng.integers(len(gaps))
        fresh = np.roll(fresh, -first, axis=0)
        fresh &= fresh.cumsum(axis=0) <= room[columns]
        hidden[:, columns] |= np.roll(fresh, first, axis=0)
        room[columns] -= fresh.sum(axis=0)
    return hidden


def find_outages(gaps: Bools) -> list[Outage]:
    """Gaps at either end, as before a sensor was installed, count only if there are no others."""
    edges = np.diff(np.pad(gaps, ((1, 1), (0, 0))).astype(np.int8), axis=0).T
    columns, starts = np.nonzero(edges > 0)
    ends: Ints = np.nonzero(edges < 0)[1]
    inner = (starts > 0) & (ends < len(gaps))
    outages: dict[int, Outage] = {}
    for k in np.flatnonzero(inner | ~inner.any()):
        outages.setdefault(starts[k], []).append((int(columns[k]), int(ends[k] - starts[k])))
    return list(outages.values())


def place_outages(
    outages: list[Outage],
    readings: Bools,
    room: dict[int, int],
    cells: int,
    draw_start: Callable[[int, int], int],
    rng: np.random.Generator,
) -> Bools:
    """Hide exactly `cells` readings, by moving one random outage at a time.

    `draw_start(column, length)` gives its new first row. A gap stays in its column while that has
    `room`, which is used up.
    """
    hidden = np.zeros_like(readings)
    while cells:
        start = None
        for column, length in outages[rng.integers(len(outages))]:
            if not room.get(column):
                column = int(rng.choice([other for other, left in room.items() if left]))
            start = draw_start(column, length) if start is None else start
            window = np.s_[start : start + length, column]
            fresh = np.flatnonzero(readings[window] & ~hidden[window])[: min(cells, room[column])]
            hidden[start + fresh, column] = True
            room[column] -= len(fresh)
            if not (cells := cells - len(fresh)):
                break
    return hidden
