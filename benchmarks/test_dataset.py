"""A generated Parquet folder of 20 columns on two workers: their memory, and how time grows.

FASTIMPUTE_DATASET_ROWS sets its size. The targets are for 20000000, which needs 7 GB of disk.
"""

import os
import resource
import shutil
import time

import distributed
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import fastimpute
from fastimpute.filling.folder import fill_dataset

ROWS = int(os.environ.get("FASTIMPUTE_DATASET_ROWS", 1_000_000))
COLUMNS, FILE_ROWS = 20, 100_000


def write_folder(folder, rows):
    """A reading a minute from sensors with three common causes; 5% lost, and an outage a file."""
    rng, state = np.random.default_rng(0), np.zeros((1, 3))
    loadings = rng.normal(size=(3, COLUMNS))
    folder.mkdir()
    for start in range(0, rows, FILE_ROWS):
        count = min(FILE_ROWS, rows - start)
        causes, state = lfilter([0.05], [1, -0.999], rng.normal(size=(count, 3)), axis=0, zi=state)
        values = 50 + causes @ loadings + rng.normal(0, 0.05, (count, COLUMNS))
        values[rng.random(values.shape) < 0.05] = np.nan
        values[-500:, rng.integers(COLUMNS)] = np.nan
        minutes = np.datetime64("2000-01-01T00:00") + np.arange(start, start + count)
        frame = pd.DataFrame(values, pd.Index(minutes, name="time")).add_prefix("sensor_")
        frame.to_parquet(folder / f"{start:09}.parquet")


def peak_bytes():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def test_a_folder_on_two_workers(figure, tmp_path):
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    seconds = []
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        for rows in (10_000, ROWS // 10, ROWS):  # the first only loads the kernels
            write_folder(tmp_path / "in", rows)
            filler, start = fastimpute.AutoImputer(random_state=0).filler(), time.perf_counter()
            report = fill_dataset(tmp_path / "in", tmp_path / "out", filler, scheduler=client)
            seconds.append(time.perf_counter() - start)
            assert (report.rows, report.unfilled) == (rows, 0)
            for name in ("in", "out"):
                shutil.rmtree(tmp_path / name)
        peak = max(client.run(peak_bytes).values())
    work = f"a Parquet folder of {ROWS:,} × {COLUMNS} on two workers"
    figure(f"`auto` on {work}, one run", f"{seconds[2]:.0f} s")
    figure("That time, over that of a tenth of the rows", f"{seconds[2] / seconds[1]:.1f}", "12")
    figure("Peak memory of a worker", f"{peak / 1e9:.2f} GB", "1.5 GB")
