"""The table of tests, and the order in which they run."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fastimpute.faults import drift
from fastimpute.faults.far_values import far_values
from fastimpute.faults.frozen import frozen_runs
from fastimpute.faults.resets import resets
from fastimpute.faults.sensor import Fault, Readings, Sensor
from fastimpute.faults.shared_spikes import shared_spikes
from fastimpute.faults.spikes import spikes
from fastimpute.faults.steps import steps
from fastimpute.kernels.faults.thresholds import Thresholds
from fastimpute.kernels.threads import chunks, run_tasks

Period = tuple[int, int, int]  # a column, and the first and last row

# Each test sees a sensor without the faults that those before it found.
TESTS: tuple[Callable[[Sensor], Iterator[Fault]], ...] = (
    far_values,
    frozen_runs,
    resets,
    spikes,
    shared_spikes,
    steps,
)
_CELLS_PER_TASK = 1_000_000


def search(
    table: Readings,
    usual: Thresholds,
    columns: Sequence[int],
    vouched: Sequence[Period],
    with_drift: bool = True,
) -> list[Fault]:
    """Test these columns one by one, and then for drift from each other."""
    with_drift &= table.ordered and len(table.values) >= drift.FEWEST_ROWS and len(columns) > 1
    means = np.full((len(table.kinds), drift.BLOCKS), np.nan)

    def test_columns(some: slice) -> list[Fault]:
        faults = []
        for j in (j for j in columns[some] if table.kinds[j]):
            sensor = Sensor.of(table, usual, j)
            for test in TESTS:
                if found := list(test(sensor)):
                    sensor = sensor.without(found)
                    faults += found
            if with_drift:
                means[j] = drift.means_of(sensor)
        return faults

    tasks = chunks(len(columns), _CELLS_PER_TASK // (len(table.values) + 1) + 1)
    faults = [fault for found in run_tasks(test_columns, tasks) for fault in found]
    if with_drift:
        faults += drift.drifts(table, usual, means)
    return sorted(_outside(vouched, faults))


def _outside(vouched: Sequence[Period], faults: list[Fault]) -> list[Fault]:
    """A void fault keeps its rows outside the vouched periods; any other is dropped whole."""
    for column, start, end in vouched if faults else ():
        kept = []
        for fault in faults:
            if fault.column != column or fault.end < start or end < fault.start:
                kept.append(fault)
            elif fault.void:
                parts = fault._replace(end=start - 1), fault._replace(start=end + 1)
                kept += [part for part in parts if part.start <= part.end]
        faults = kept
    return faults
